// What the Kubernetes checks look at: objects, already joined to their pods, Services and events.

import type { ReleaseSummary } from '../../model/helm.ts';
import type { Claim, KubeObject, Labels, Node, Pod, PodSpec, Service, Workload } from '../../model/kubernetes.ts';
import type { PodVerdict, WorkloadVerdict } from '../kubernetes.ts';
import { readyOf } from '../kubernetes.ts';
import type { Subject } from './finding.ts';
import type { Variables } from './variables.ts';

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
  readonly podCount: number;
  /** Newest first: a Job itself, or a CronJob's runs. */
  readonly jobs: readonly Workload[];
}

export interface ServiceWithPorts extends Service {
  spec: Service['spec'] & { ports?: { name?: string; port: number; nodePort?: number; protocol?: string }[] };
}

export interface ServiceFacts {
  readonly subject: Subject;
  readonly object: ServiceWithPorts;
  /** Undefined where endpoints were not read, or are not Kubernetes' to keep. */
  readonly readyEndpoints?: number;
  readonly selected: readonly WorkloadFacts[];
}

interface Backend {
  service?: { name: string; port?: { name?: string; number?: number } };
}

export interface Ingress extends KubeObject {
  spec?: { defaultBackend?: Backend; rules?: { http?: { paths?: { backend: Backend }[] } }[] };
}

export interface EventFacts {
  readonly reason: string;
  readonly message: string;
  /** With its age and count. */
  readonly text: string;
}

export interface ClusterFacts {
  readonly workloads: readonly WorkloadFacts[];
  /** Undefined where they could not be read. */
  readonly services?: readonly ServiceFacts[];
  readonly ingresses: readonly Ingress[];
  readonly claims: readonly Claim[];
  readonly nodes: readonly Node[];
  readonly releases: readonly (ReleaseSummary & { readonly description?: string })[];
  /** An object's warnings, and all events of a claim, newest first. */
  eventsOf(object: KubeObject): readonly EventFacts[];
  /** A workload's last rollout, where the call named it. */
  rolloutOf(workload: WorkloadFacts): string | undefined;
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
