// References to what does not exist, and pods that hold an older copy of what does.

import type { Autoscaler, Ingress, KubeObject, Resource } from '../../model/kubernetes.ts';
import {
  AUTOSCALERS,
  CLAIMS,
  INGRESS_CLASSES,
  INGRESSES,
  isKind,
  ROLE_BINDINGS,
  ROLES,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  WORKLOADS,
} from '../../model/kubernetes-kinds.ts';
import { kindAndName } from '../../model/kubernetes-objects.ts';
import type { RoleBinding } from '../../model/kubernetes-policies.ts';
import { type DataOutline, type Source, sourcesOf } from '../../model/kubernetes-sources.ts';
import { some } from '../../output/format.ts';
import { isPod } from '../kubernetes.ts';
import { outdatedSince } from '../kubernetes-config.ts';
import { ago, type Check, type Finding, type Severity, type Subject } from './finding.ts';
import { type ClusterFacts, inspectCall, subjectOf, type WorkloadFacts } from './kubernetes-facts.ts';
import { behindIngress, hasAddress } from './kubernetes-ingresses.ts';
import type { Inventory } from './kubernetes-inventory.ts';

interface Reference {
  readonly resource: Resource;
  readonly name: string | undefined;
  readonly key?: string;
  /** What follows if it is missing. */
  readonly effect: string;
  readonly severity?: Severity;
}

/** Why a Secret or ConfigMap does not give a key. */
export function keyAbsence({ kind }: Resource, name: string, key: string, keys: readonly string[] = []): string {
  return `the ${kind} ${name} has no key ${key}${keys.length > 0 ? ` (it has ${some(keys, 8)})` : ''}`;
}

function dangling(subject: Subject, references: readonly Reference[], inventory: Inventory): Finding[] {
  return references.flatMap(({ resource, name, key, effect, severity = 'error' }) => {
    if (!name) return [];
    const found = { severity, subject, evidence: [effect], next: inspectCall(subject) };
    if (inventory.lacks(resource, name, subject.namespace))
      return {
        ...found,
        problem: `missing ${resource.kind}`,
        cause: inventory.absence(resource, name, subject.namespace),
      };
    const holder = key ? inventory.find<DataOutline>(resource, name, subject.namespace) : undefined;
    if (!key || !holder?.keys.length || holder.keys.includes(key)) return [];
    return { ...found, problem: `missing ${resource.kind} key`, cause: keyAbsence(resource, name, key, holder.keys) };
  });
}

function referencesOfWorkload({ spec, object, running }: WorkloadFacts): Reference[] {
  const effect = running
    ? 'it runs on what it read earlier, and its next pod will not start'
    : 'its next pod will not start';
  const sources = sourcesOf(spec).filter(({ isOptional, way }) => !isOptional && way !== 'pull');
  const needed = [
    ...new Map(sources.map((each) => [`${each.resource.kind}/${each.name}/${each.key}`, each])).values(),
    ...(spec.volumes ?? []).map((volume) => ({ resource: CLAIMS, name: volume.persistentVolumeClaim?.claimName })),
    { resource: SERVICE_ACCOUNTS, name: spec.serviceAccountName },
  ];
  // One replica has no peers to find.
  const governing = isPod(object) || (object.spec.replicas ?? 1) < 2 ? undefined : object.spec.serviceName;
  return [
    ...needed.map((each) => ({ ...each, effect })),
    {
      resource: SERVICES,
      name: governing,
      effect: 'it is the serviceName, so its pods have no DNS names',
      severity: 'warning',
    },
  ];
}

/** What is switched off or finished needs nothing. */
export function danglingInWorkload(workload: WorkloadFacts, { inventory }: ClusterFacts): Finding[] {
  const isOver = workload.verdict.level === 'idle' || workload.verdict.state === 'Failed';
  const found = isOver ? [] : dangling(workload.subject, referencesOfWorkload(workload), inventory);
  return [...new Map(found.map((each) => [each.cause, each])).values()];
}

function referencesOfIngress(ingress: Ingress): Reference[] {
  const { spec = {} } = ingress;
  // Some controllers serve a class by its name alone, and then publish an address.
  const isServed = hasAddress(ingress);
  return [
    {
      resource: INGRESS_CLASSES,
      name: isServed ? undefined : spec.ingressClassName,
      effect: 'no controller has given it an address',
    },
    ...(spec.tls ?? []).map(({ secretName }) => ({
      resource: SECRETS,
      name: secretName,
      effect: 'it is named under tls, so its hosts lack their certificate',
    })),
  ];
}

function referencesOfAutoscaler({ spec: { scaleTargetRef } }: Autoscaler): Reference[] {
  const resource = WORKLOADS.find((each) => isKind({ ...each, ...scaleTargetRef }, each));
  return resource ? [{ resource, name: scaleTargetRef.name, effect: 'it is the target, so nothing is scaled' }] : [];
}

const referencesOfBinding = ({ roleRef }: RoleBinding): Reference[] =>
  roleRef.kind === ROLES.kind
    ? [{ resource: ROLES, name: roleRef.name, effect: 'it grants nothing', severity: 'warning' }]
    : [];

export function danglingElsewhere(cluster: ClusterFacts): Finding[] {
  const { inventory } = cluster;
  const among = <T extends KubeObject>(resource: Resource, referencesOf: (object: T) => Reference[]): Finding[] =>
    inventory.all<T>(resource).flatMap((object) => dangling(subjectOf(object), referencesOf(object), inventory));
  return [
    ...inventory.all<Ingress>(INGRESSES).flatMap((ingress) =>
      dangling(subjectOf(ingress), referencesOfIngress(ingress), inventory).map((each) => ({
        ...each,
        involves: behindIngress(ingress, cluster),
      })),
    ),
    ...among(AUTOSCALERS, referencesOfAutoscaler),
    ...among(ROLE_BINDINGS, referencesOfBinding),
  ];
}

/** The Secrets and ConfigMaps that changed after its oldest pod read them. */
export function changedSources(
  { running }: WorkloadFacts,
  { inventory }: ClusterFacts,
): { outline: DataOutline; source: Source; startedAt: string }[] {
  return (running ? sourcesOf(running.spec) : []).flatMap((source) => {
    const outline = inventory.find<DataOutline>(source.resource, source.name, running?.metadata.namespace);
    const startedAt = running && outline && outdatedSince(running, source, outline);
    return outline && startedAt ? { outline, source, startedAt } : [];
  });
}

export const outdatedConfig: Check<WorkloadFacts, ClusterFacts> = (workload, cluster) => {
  const { subject, jobs } = workload;
  const stale = changedSources(workload, cluster).find(({ source }) => source.way !== 'files');
  if (!stale || jobs.length > 0) return undefined;
  const { outline, source, startedAt } = stale;
  const named = kindAndName({ kind: outline.kind, name: source.name });
  return {
    severity: 'warning',
    subject,
    problem: `runs on an old ${outline.kind}`,
    evidence: [
      `${named} changed ${ago(outline.changedAt)}`,
      `its container ${source.container} started ${ago(startedAt)}`,
    ],
    cause: `it reads ${named} ${source.way === 'subPath' ? 'through a subPath' : 'into variables'}, which only a restart renews`,
    next: isPod(workload.object)
      ? inspectCall(subject)
      : ['k8s_control', { action: 'restart', workload: kindAndName(subject), namespace: subject.namespace }],
  };
};
