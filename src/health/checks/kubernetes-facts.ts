// What the Kubernetes checks look at: objects, already joined to their pods, Services and events.

import { distance } from 'fastest-levenshtein';
import { groupBy } from '../../base/collections.ts';
import type { ReleaseSummary } from '../../model/helm.ts';
import type {
  Container,
  KubeObject,
  Labels,
  Pod,
  PodSpec,
  Selector,
  Service,
  Workload,
} from '../../model/kubernetes.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import type { PodVerdict, WorkloadVerdict } from '../kubernetes.ts';
import { containersOf, readyOf } from '../kubernetes.ts';
import { labelOf, remembered, type Subject } from './finding.ts';
import type { Inventory } from './kubernetes-inventory.ts';
import type { LogStudy } from './log-leads.ts';
import type { LoggedLine } from './obstacles.ts';
import type { Variables } from './variables.ts';

/** Enough of a pod to judge its events. Times are epoch milliseconds. */
export interface ReadyPod {
  readonly uid?: string;
  readonly createdAt: number;
  readonly readyAt: number;
}

export interface PodFacts {
  readonly pod: Pod;
  readonly verdict: PodVerdict;
}

/** A workload, a pod that stands alone, or the pods of a controller that we do not know. A CronJob includes its Jobs. */
export interface WorkloadFacts {
  readonly subject: Subject;
  readonly object: Workload | Pod;
  readonly verdict: WorkloadVerdict;
  readonly spec: PodSpec;
  readonly podLabels: Labels;
  readonly variables: Variables;
  /** Those of its template, and any other that its pods still run. */
  readonly images: readonly string[];
  /** Newest first. Pods that run well and have not restarted are left out. */
  readonly pods: readonly PodFacts[];
  /** Of its pods that run, the oldest. */
  readonly running?: Pod;
  readonly readyPods: readonly ReadyPod[];
  readonly podCount: number;
  /** The names of its pods that are ready; for a job, of those that its last run completed. */
  readonly wellPods: readonly string[];
  /** Newest first: a Job itself, or a CronJob's runs. */
  readonly jobs: readonly Workload[];
}

export interface ServiceFacts {
  readonly subject: Subject;
  readonly object: Service;
  /** Undefined where endpoints were not read, or are not Kubernetes' to keep. */
  readonly readyEndpoints?: number;
  readonly selected: readonly WorkloadFacts[];
}

export interface EventFacts {
  readonly reason: string;
  readonly message: string;
  /** With its age and count. */
  readonly text: string;
  readonly count: number;
  /** Epoch milliseconds. */
  readonly first: number;
  readonly last: number;
  /** The container of a pod that it is about. */
  readonly container?: string;
}

export interface Running {
  readonly workloads: readonly WorkloadFacts[];
  /** False where a kind of workload could not be read, so that a selector may seem to match nothing. */
  readonly hasAllWorkloads: boolean;
  /** Undefined where they could not be read. */
  readonly services?: readonly ServiceFacts[];
}

export interface ClusterFacts extends Running {
  /** Every other kind that was read. Of Secrets and ConfigMaps, it has outlines. */
  readonly inventory: Inventory;
  /** By namespace/name: the ConfigMaps that give variables to the workloads that the call is about. */
  readonly configMapData: ReadonlyMap<string, Labels>;
  /** The same for Secrets, of which only this is kept: the keys whose value is one line and a line break. */
  readonly keysWithLineBreak: ReadonlyMap<string, readonly string[]>;
  /** Objects of kinds that are judged by their own status alone. */
  readonly custom: readonly KubeObject[];
  readonly releases: readonly (ReleaseSummary & { readonly description?: string })[];
  /** The one that the call is about, if any. */
  readonly namespace?: string;
  /** Whether the inventory has the Services of that namespace. */
  seesServicesIn(namespace: string | undefined): boolean;
  /** An object's warnings, and all events of a claim, newest first. */
  eventsOf(object: {
    readonly kind?: string;
    readonly metadata: Partial<KubeObject['metadata']>;
  }): readonly EventFacts[];
  /** A workload's last rollout, where the call named it. */
  rolloutOf(workload: WorkloadFacts): string | undefined;
  /** The masked end of the log of a workload that looks well, where it was read. */
  logOf(workload: WorkloadFacts): readonly LoggedLine[] | undefined;
  /** What stands out in the logs of a workload that the call is about, by its name or namespace. */
  studiesOf(workload: WorkloadFacts): readonly LogStudy[] | undefined;
}

const indexOf = remembered(({ workloads, services = [] }: Running) => ({
  workloads: groupBy(workloads, ({ subject }) => subject.namespace),
  services: new Map(services.map((each) => [`${each.subject.namespace}/${each.subject.name}`, each])),
  inFront: groupBy(
    services.flatMap((service) => service.selected.map((workload) => ({ service, workload }))),
    ({ workload }) => workload,
  ),
}));

export const workloadsIn = (cluster: Running, namespace: string | undefined): readonly WorkloadFacts[] =>
  indexOf(cluster).workloads.get(namespace) ?? [];

export const findService = (cluster: Running, name: string, namespace: string | undefined): ServiceFacts | undefined =>
  indexOf(cluster).services.get(`${namespace}/${name}`);

export const servicesOf = (cluster: Running, workload: WorkloadFacts): ServiceFacts[] =>
  indexOf(cluster)
    .inFront.get(workload)
    ?.map(({ service }) => service) ?? [];

export const portsOf = (spec: PodSpec): NonNullable<Container['ports']> =>
  containersOf(spec).flatMap(({ ports = [] }) => ports);

/** The workload whose pods come nearest to a selector that matches none, with the labels that they have. */
export function nearestLabels({ matchLabels = {} }: Selector, workloads: readonly WorkloadFacts[]): string | undefined {
  const gap = ({ podLabels }: WorkloadFacts): number =>
    Object.entries(matchLabels).reduce((total, [key, value]) => {
      const own = podLabels[key];
      if (own === undefined) return total + (Object.values(podLabels).includes(value) ? 0.5 : 2);
      return total + distance(value, own) / Math.max(1, value.length, own.length);
    }, 0);
  const [best] = workloads.map((workload) => ({ workload, gap: gap(workload) })).sort((a, b) => a.gap - b.gap);
  if (!best) return 'its namespace has no pods';
  return `nearest: ${labelOf(best.workload.subject)} with ${selectorText({ matchLabels: best.workload.podLabels }) || 'no labels'}`;
}

export const subjectOf = ({ kind, metadata }: KubeObject): Subject => ({
  kind: kind.toLowerCase(),
  name: metadata.name,
  namespace: metadata.namespace,
});

export const inspectCall = ({
  kind,
  name,
  namespace,
}: Subject): ['k8s_inspect', Record<string, string | undefined>] => ['k8s_inspect', { kind, name, namespace }];

/** "Ready 2/2", or the state of the pod that keeps it from that. */
export function workloadState({ verdict, pods }: WorkloadFacts): string {
  const faulty = verdict.level === 'fault' ? pods.find((each) => each.verdict.level === 'fault') : undefined;
  return [(faulty?.verdict ?? verdict).state, readyOf(verdict.replicas)].filter(Boolean).join(' ');
}

export function serviceState({ object, readyEndpoints }: ServiceFacts): string {
  return readyEndpoints === undefined ? (object.spec.type ?? 'ClusterIP') : `${readyEndpoints} ready endpoints`;
}
