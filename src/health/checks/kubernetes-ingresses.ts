// Ingresses that no controller serves, that collide, or that lead to nothing.
import { groupBy } from '../../base/collections.ts';
import type { Ingress, IngressBackend } from '../../model/kubernetes.ts';
import { INGRESS_CLASSES, INGRESSES, SERVICES } from '../../model/kubernetes-kinds.ts';
import { some } from '../../output/format.ts';
import { type Check, labelOf, remembered, type Subject } from './finding.ts';
import { type ClusterFacts, findService, inspectCall, type Running, subjectOf } from './kubernetes-facts.ts';
import { deadEnd } from './kubernetes-services.ts';

const backendsOf = ({ spec: { defaultBackend, rules = [] } = {} }: Ingress): (IngressBackend | undefined)[] => [
  defaultBackend,
  ...rules.flatMap(({ http }) => http?.paths?.map(({ backend }) => backend)),
];

export const hostsOf = ({ spec }: Ingress): string[] => spec?.rules?.flatMap(({ host }) => host ?? []) ?? [];

/** The Services that an Ingress leads to, and the workloads behind them. */
export const behindIngress = (ingress: Ingress, cluster: Running): Subject[] =>
  backendsOf(ingress)
    .flatMap((backend) => findService(cluster, backend?.service?.name ?? '', ingress.metadata.namespace) ?? [])
    .flatMap((service) => [service, ...service.selected].map(({ subject }) => subject));

const ingressToNothing: Check<Ingress, ClusterFacts> = (ingress, cluster) => {
  if (!cluster.services) return undefined;
  const subject = subjectOf(ingress);
  const backends = backendsOf(ingress);
  const effects = new Set<string>();
  const causes = backends.flatMap((backend) => {
    const { name, port } = backend?.service ?? {};
    // AWS's controller reads such a backend from an annotation.
    if (!name || port?.name === 'use-annotation') return [];
    const service = findService(cluster, name, subject.namespace);
    if (!service) return cluster.inventory.absence(SERVICES, name, subject.namespace);
    const { type, ports = [] } = service.object.spec;
    const hasPort = ports.some((each) => (port?.name ? each.name === port.name : each.port === port?.number));
    if (!hasPort && type !== 'ExternalName')
      return `the Service ${name} has no port ${port?.name ?? port?.number} (it has ${ports.map((each) => (port?.name && each.name) || each.port).join(', ')})`;
    const fault = deadEnd(service, cluster);
    if (fault?.severity !== 'error') return [];
    const effect = `it depends on ${labelOf(service.subject)}: ${service.readyEndpoints === 0 ? 'no endpoints' : 'wrong targetPort'}`;
    effects.add(effect);
    return effect;
  });
  if (causes.length === 0) return undefined;
  return {
    severity: 'error',
    subject,
    involves: behindIngress(ingress, cluster),
    problem: 'Ingress leads to nothing',
    evidence: [`${causes.length} of ${backends.filter(Boolean).length} backends`],
    cause: [...new Set(causes)].join('; '),
    isEffect: causes.every((cause) => effects.has(cause)),
    next: inspectCall(subject),
  };
};

const classOf = ({ spec, metadata }: Ingress): string | undefined =>
  spec?.ingressClassName ?? metadata.annotations?.['kubernetes.io/ingress.class'];

export const hasAddress = ({ status }: Ingress): boolean => Boolean(status?.loadBalancer?.ingress?.length);

const classless: Check<Ingress, ClusterFacts> = (ingress, cluster) => {
  const classes = cluster.inventory.all(INGRESS_CLASSES).map(({ metadata }) => metadata);
  const hasDefault = classes.some(
    ({ annotations }) => annotations?.['ingressclass.kubernetes.io/is-default-class'] === 'true',
  );
  if (classOf(ingress) || hasAddress(ingress) || hasDefault || classes.length === 0) return undefined;
  const subject = subjectOf(ingress);
  return {
    severity: 'warning',
    subject,
    involves: behindIngress(ingress, cluster),
    problem: 'Ingress has no class',
    evidence: ['no controller has given it an address'],
    cause: `it has no ingressClassName, and none of ${some(
      classes.map(({ name }) => name),
      5,
    )} is the default`,
    next: inspectCall(subject),
  };
};

/** A canary shares its route on purpose. */
const routesOf = (ingress: Ingress): { key: string; url: string; target: string; ingress: Ingress }[] =>
  Object.keys(ingress.metadata.annotations ?? {}).some((key) => /canary|conditions\./.test(key))
    ? []
    : (ingress.spec?.rules ?? []).flatMap(({ host, http }) =>
        (host ? (http?.paths ?? []) : []).map(({ path = '/', pathType, backend }) => ({
          key: `${classOf(ingress)} ${pathType === 'Exact'} ${host}${path}`,
          url: `${host}${path}`,
          target: `${ingress.metadata.namespace}/${backend.service?.name}`,
          ingress,
        })),
      );

const byRoute = remembered(({ inventory }: ClusterFacts) =>
  groupBy(inventory.all<Ingress>(INGRESSES).flatMap(routesOf), ({ key }) => key),
);

const collision: Check<Ingress, ClusterFacts> = (ingress, cluster) => {
  for (const { key, url, target } of routesOf(ingress)) {
    const [first] = byRoute(cluster).get(key) ?? [];
    if (!first || first.ingress === ingress || first.target === target) continue;
    const [subject, rival] = [subjectOf(ingress), subjectOf(first.ingress)];
    return {
      severity: 'warning',
      subject,
      involves: [rival, ...[ingress, first.ingress].flatMap((each) => behindIngress(each, cluster))],
      problem: 'two Ingresses claim one route',
      evidence: [url],
      cause: `${labelOf(rival)} sends it to ${first.target} and this one to ${target}; only one of them is served`,
      next: inspectCall(subject),
    };
  }
  return undefined;
};

export const INGRESS_CHECKS = [ingressToNothing, classless, collision];
