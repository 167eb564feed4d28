import { SERVICES } from '../../model/kubernetes-kinds.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { isOlder, isPod } from '../kubernetes.ts';
import { ago, type Check, type Finding, labelOf } from './finding.ts';
import {
  type ClusterFacts,
  inspectCall,
  nearestLabels,
  type ServiceFacts,
  type WorkloadFacts,
  workloadState,
  workloadsIn,
} from './kubernetes-facts.ts';
import { serviceNamed } from './kubernetes-links.ts';
import { podPort, whyUnreachable } from './kubernetes-network-policies.ts';
import { whyPortMisses } from './kubernetes-ports.ts';

type ServiceCheck = Check<ServiceFacts, ClusterFacts>;

const ADDRESS_DUE_MS = 30_000;

const about = ({ subject }: ServiceFacts): Pick<Finding, 'subject' | 'next'> => ({
  subject,
  next: inspectCall(subject),
});

const meantToServe = ({ selected }: ServiceFacts): WorkloadFacts[] =>
  selected.filter(({ verdict, object }) => verdict.level !== 'idle' && object.kind !== 'CronJob');

const wrongTargetPort: ServiceCheck = (service, cluster) => {
  const { ports = [], clusterIP } = service.object.spec;
  const servers = meantToServe(service);
  for (const each of ports) {
    const { port, targetPort = port, protocol = 'TCP' } = each;
    const isByName = typeof targetPort === 'string';
    // Nothing passes through a headless Service, and a name that only some pods have picks those.
    if (clusterIP === 'None' && !isByName) continue;
    const misses = servers.flatMap((server) => whyPortMisses(server, each, servers, cluster) ?? []);
    const [miss] = misses;
    if (!miss || (isByName && misses.length < servers.length)) continue;
    return {
      ...about(service),
      severity: isByName && service.readyEndpoints !== 0 ? 'warning' : 'error',
      problem:
        misses.length < servers.length
          ? 'Service also selects pods without its port'
          : 'Service leads to the wrong port',
      evidence: [`port ${port}`, `selector ${selectorText({ matchLabels: service.object.spec.selector })}`],
      cause: `its targetPort is ${targetPort}${protocol === 'TCP' ? '' : `/${protocol}`}, and ${miss}`,
    };
  }
  return undefined;
};

const noEndpoints: ServiceCheck = (service, cluster) => {
  const { subject, object, readyEndpoints, selected } = service;
  const meant = meantToServe(service);
  if (readyEndpoints !== 0 || (selected.length > 0 && meant.length === 0)) return undefined;
  const selector = { matchLabels: object.spec.selector };
  const found = {
    ...about(service),
    problem: 'Service has no endpoints',
    evidence: [`selector ${selectorText(selector)}`],
  };
  if (!object.spec.selector)
    return {
      ...found,
      severity: 'warning',
      evidence: [],
      cause: 'it has no selector, and nobody has given it endpoints',
    };
  if (meant.length === 0)
    return {
      ...found,
      severity: 'error',
      evidence: [...found.evidence, nearestLabels(selector, workloadsIn(cluster, subject.namespace))],
      cause: 'its selector matches no pod',
    };
  const behind = meant.find(({ verdict }) => verdict.level !== 'ok');
  if (!behind)
    return (
      wrongTargetPort(service, cluster) ?? {
        ...found,
        severity: 'error',
        cause: 'the running pods lack the labels of their template',
      }
    );
  return {
    ...found,
    severity: behind.pods.some(({ verdict }) => verdict.level === 'fault') ? 'error' : 'warning',
    peers: [{ subject: behind.subject, hosts: [], isNeeded: true, level: 'fault', state: workloadState(behind) }],
  };
};

const closedByPolicy: ServiceCheck = (service, cluster) => {
  const { ports = [] } = service.object.spec;
  const neighbours = workloadsIn(cluster, service.subject.namespace);
  const reasons = meantToServe(service).map((server) =>
    whyUnreachable(
      server,
      ports.map((port) => podPort(server, port)),
      neighbours,
      cluster,
    ),
  );
  if (!reasons[0] || !reasons.every(Boolean) || ports.length === 0 || !cluster.hasAllWorkloads) return undefined;
  return {
    ...about(service),
    severity: 'warning',
    problem: 'NetworkPolicy lets no pod in',
    evidence: [
      `no rule fits both a pod that exists and its targetPort ${ports.map(({ port, targetPort = port }) => targetPort).join(', ')}`,
    ],
    cause: reasons[0],
  };
};

const pendingLoadBalancer: ServiceCheck = (service, cluster) => {
  const { spec, status, metadata } = service.object;
  const [event] = cluster.eventsOf(service.object);
  if (spec.type !== 'LoadBalancer' || status?.loadBalancer?.ingress?.length || spec.externalIPs?.length)
    return undefined;
  if (!event && !isOlder(metadata.creationTimestamp, ADDRESS_DUE_MS)) return undefined;
  return {
    ...about(service),
    severity: event ? 'error' : 'warning',
    problem: 'LoadBalancer pending',
    evidence: [
      `no external address, created ${ago(metadata.creationTimestamp)}`,
      `node port ${spec.ports?.map(({ nodePort }) => nodePort ?? 'none').join(', ')}`,
    ],
    cause: event?.message ?? 'no load balancer controller has served it; without one, use NodePort or an Ingress',
  };
};

const aliasOfNothing: ServiceCheck = (service, cluster) => {
  const { externalName } = service.object.spec;
  const named = externalName ? serviceNamed(externalName, service.subject.namespace, cluster) : undefined;
  if (
    !named?.isExplicit ||
    !cluster.seesServicesIn(named.namespace) ||
    !cluster.inventory.lacks(SERVICES, named.name, named.namespace)
  )
    return undefined;
  return {
    ...about(service),
    severity: 'error',
    problem: 'missing Service',
    evidence: [`externalName ${externalName}`],
    cause: cluster.inventory.absence(SERVICES, named.name, named.namespace),
  };
};

/** Peers find each other under names that only a headless Service gives. */
const notHeadless: ServiceCheck = (service) => {
  const { subject, object, selected } = service;
  const set = selected.find(
    ({ object: each }) => !isPod(each) && each.spec.serviceName === subject.name && (each.spec.replicas ?? 1) > 1,
  );
  if (!set || object.spec.clusterIP === 'None') return undefined;
  return {
    ...about(service),
    severity: 'warning',
    problem: 'Service is not headless',
    evidence: [`it is the serviceName of ${labelOf(set.subject)}`],
    cause: "without clusterIP: None, its name stands for one shared address and not for the pods' own",
  };
};

export const deadEnd: ServiceCheck = (service, cluster) =>
  noEndpoints(service, cluster) ?? wrongTargetPort(service, cluster);

export const SERVICE_CHECKS = [deadEnd, closedByPolicy, pendingLoadBalancer, aliasOfNothing, notHeadless];
