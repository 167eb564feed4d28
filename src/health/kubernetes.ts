// The state of a pod, a workload or any other Kubernetes object, in kubectl's words.
import type {
  Condition,
  ContainerStatus,
  KubeEvent,
  KubeObject,
  Node,
  Pod,
  PodSpec,
  Termination,
  Workload,
} from '../model/kubernetes.ts';
import { problemsFirst, type Verdict } from './verdict.ts';

export interface KubeVerdict extends Verdict {
  readonly reason?: string;
}

export interface Counts {
  readonly ready: number;
  readonly wanted: number;
}

/** "1/2". */
export const readyOf = (counts: Counts | undefined): string | undefined => counts && `${counts.ready}/${counts.wanted}`;

export interface PodVerdict extends KubeVerdict {
  /** Of its containers. */
  readonly replicas: Counts;
  /** Undefined while no container has ever started. */
  readonly restarts?: number;
  /** The container that `reason` is about. */
  readonly container?: string;
}

export interface WorkloadVerdict extends KubeVerdict {
  /** Jobs have none. */
  readonly replicas?: Counts;
}

const STARTING = ['ContainerCreating', 'PodInitializing'];
const CRASH_LOOP_RESTARTS = 3;
const SETTLED_AFTER_MS = 60_000;
const STUCK_AFTER_MS = 5 * 60_000;

export const isOlder = (time: string | undefined, ms: number): boolean => Date.now() - Date.parse(time ?? '') > ms;
/** What is normal for a moment is a fault once it lasts. */
const levelSince = (time: string | undefined): Verdict['level'] =>
  isOlder(time, STUCK_AFTER_MS) ? 'fault' : 'warning';

export function conditionOf({ status }: KubeObject, type: string): Condition | undefined {
  // A custom resource may keep anything under this key.
  return Array.isArray(status?.conditions) ? status.conditions.find((each) => each?.type === type) : undefined;
}

const holding = (object: KubeObject, type: string): Condition | undefined =>
  [conditionOf(object, type)].find((condition) => condition?.status === 'True');

export const containersOf = (spec: PodSpec): PodSpec['containers'] => [
  ...spec.containers,
  ...(spec.initContainers ?? []),
];

export const statusesOf = ({ status }: Pod): ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

export const hasEnded = ({ status }: Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const podTemplateOf = ({ spec }: Workload): Workload['spec']['template'] =>
  spec.template ?? spec.jobTemplate?.spec.template;

/** The workload that a pod belongs to, as "deployment/web". A Deployment's name is its ReplicaSet's less the hash. */
export function workloadOf({ metadata }: KubeObject): string | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  const hash = metadata.labels?.['pod-template-hash'];
  if (owner?.kind === 'ReplicaSet' && hash && owner.name.endsWith(`-${hash}`)) {
    return `deployment/${owner.name.slice(0, -hash.length - 1)}`;
  }
  return owner && `${owner.kind.toLowerCase()}/${owner.name}`;
}

export function podVerdict(pod: Pod): PodVerdict {
  const statuses = statusesOf(pod);
  const lasting = [...pod.spec.containers, ...sidecarsOf(pod)].map(({ name }) => name);
  const ready = statuses.filter(({ name, ready }) => ready && lasting.includes(name)).length;
  const hasStarted = statuses.some(
    ({ state, lastState }) => state?.running ?? state?.terminated ?? lastState?.terminated,
  );
  return {
    ...judgePod(pod),
    replicas: { ready, wanted: lasting.length },
    restarts: hasStarted ? statuses.reduce((sum, { restartCount }) => sum + restartCount, 0) : undefined,
  };
}

export const isProblem = ({ level }: Pick<Verdict, 'level'>): boolean => level === 'fault' || level === 'warning';

export const worstPodsFirst = (pods: readonly Pod[]): Pod[] =>
  problemsFirst(
    pods,
    (pod) => podVerdict(pod).level,
    (pod) => pod.metadata.name,
  );

export const sidecarsOf = ({ spec }: Pod): PodSpec['containers'] =>
  spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];

type Judgement = KubeVerdict & { container?: string };

function judgePod(pod: Pod): Judgement {
  const { metadata, status = {} } = pod;
  if (status.phase === 'Succeeded') return { level: 'idle', state: 'Completed' };
  if (metadata.deletionTimestamp) return terminating(pod);
  if (status.reason) return { level: 'fault', state: status.reason, reason: status.message };
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    const reason = scheduled.message?.replace(/\s*(no new claims to deallocate, )?preemption:.*/, '');
    return { level: scheduled.reason === 'Unschedulable' ? 'fault' : 'warning', state: 'Pending', reason };
  }
  const inits = status.initContainerStatuses ?? [];
  for (const container of statusesOf(pod)) {
    const fault = containerFault(pod, container);
    if (!fault) continue;
    const stage = status.phase !== 'Running' && inits.includes(container) ? 'Init:' : '';
    return { level: 'fault', state: stage + fault.state, reason: fault.reason, container: container.name };
  }
  if (status.phase === 'Failed' || status.phase === 'Unknown') return { level: 'fault', state: status.phase };
  return status.phase === 'Running' ? runningPod(pod) : startingPod(pod);
}

function terminating({ metadata }: KubeObject): KubeVerdict {
  const reason = metadata.finalizers?.length ? `waits for ${metadata.finalizers.join(', ')}` : undefined;
  return { level: levelSince(metadata.deletionTimestamp), state: 'Terminating', reason };
}

function startingPod(pod: Pod): Judgement {
  const inits = pod.status?.initContainerStatuses ?? [];
  const done = inits.filter(({ state, ready }) => ready || state?.terminated).length;
  const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
  const state = done < inits.length ? `Init:${done}/${inits.length}` : (waiting?.reason ?? 'Pending');
  return { level: levelSince(pod.metadata.creationTimestamp), state };
}

function runningPod(pod: Pod): Judgement {
  const ready = conditionOf(pod, 'Ready');
  const unready = pod.status?.containerStatuses?.find((each) => !each.ready && each.state?.running);
  if (ready?.status === 'True' || (!ready && !unready)) return { level: 'ok', state: 'Running' };
  return {
    level: levelSince(ready?.lastTransitionTime),
    state: 'NotReady',
    reason: unready ? 'its readiness check does not pass' : ready?.message,
    container: unready?.name,
  };
}

function containerFault(pod: Pod, container: ContainerStatus): Omit<KubeVerdict, 'level'> | undefined {
  const { state: { waiting, terminated } = {}, lastState, restartCount } = container;
  const last = terminated ?? lastState?.terminated;
  const isInit = pod.status?.initContainerStatuses?.includes(container);
  const hasFinished = terminated?.exitCode === 0 && (isInit || pod.spec.restartPolicy !== 'Always');
  if (hasFinished) return undefined;
  if (waiting?.reason && ![...STARTING, 'CrashLoopBackOff'].includes(waiting.reason)) {
    return { state: waiting.reason, reason: shortPullError(waiting.message) };
  }
  // Between two back-offs, a looping container shows as running or as just ended.
  const isLooping =
    pod.status?.phase !== 'Failed' &&
    restartCount >= CRASH_LOOP_RESTARTS &&
    last !== undefined &&
    (terminated !== undefined || !isOlder(last.finishedAt, SETTLED_AFTER_MS));
  const reason = last && describeExit(pod, container.name, last);
  if (waiting?.reason === 'CrashLoopBackOff' || isLooping) return { state: 'CrashLoopBackOff', reason };
  return terminated && { state: terminated.reason ?? 'Error', reason };
}

/** The runtime wraps a failed pull in layers that each repeat the image; the cause follows the last. */
function shortPullError(message: string | undefined): string | undefined {
  const names = [...(message ?? '').matchAll(/(?:pulling|unpack) image "([^"]+)"/g)].map(([, name]) => name);
  // The last is the full name. A short one also occurs within the registry's URL.
  const [image, full] = [names[0], names.at(-1)];
  if (!message || !full) return message;
  return `cannot pull ${image}${message.slice(message.lastIndexOf(full) + full.length).replace(/^"/, '')}`;
}

function describeExit({ spec }: Pod, container: string, { exitCode, reason, message }: Termination): string {
  if (reason !== 'OOMKilled') return `exit code ${exitCode}${message ? `: ${message.trim()}` : ''}`;
  const limit = containersOf(spec).find(({ name }) => name === container)?.resources?.limits?.memory;
  return `OOMKilled${limit ? ` at its limit of ${limit}` : ''}`;
}

export interface Replicas {
  readonly wanted: number;
  readonly present: number;
  readonly updated: number;
  readonly ready: number;
  readonly available: number;
}

export function replicasOf({ kind, spec, status = {} }: Workload): Replicas {
  const isDaemon = kind === 'DaemonSet';
  const present = (isDaemon ? status.currentNumberScheduled : status.replicas) ?? 0;
  return {
    wanted: isDaemon ? (status.desiredNumberScheduled ?? 0) : (spec.replicas ?? 1),
    present,
    updated: kind === 'ReplicaSet' ? present : (status.updatedNumberScheduled ?? status.updatedReplicas ?? 0),
    ready: status.numberReady ?? status.readyReplicas ?? 0,
    available: status.numberAvailable ?? status.availableReplicas ?? 0,
  };
}

/** Why a change to the pod template reaches no pod, or not all, until someone acts. */
export function whyHeldBack({ spec }: Workload): string | undefined {
  if (spec.paused) return 'its rollout is paused';
  if (spec.updateStrategy?.type === 'OnDelete') return 'its strategy is OnDelete, so a pod changes only when deleted';
  const partition = spec.updateStrategy?.rollingUpdate?.partition;
  return partition ? `its partition keeps pods below ${partition} as they were` : undefined;
}

/** A workload by its own status. Its pods' verdicts say why it is not ready. */
export function workloadVerdict(workload: Workload): WorkloadVerdict {
  if (workload.kind === 'Job' || workload.kind === 'CronJob') return jobVerdict(workload);
  const counts = replicasOf(workload);
  return { ...judgeReplicas(workload, counts), replicas: { ready: counts.ready, wanted: counts.wanted } };
}

function judgeReplicas(workload: Workload, { wanted, present, updated, available }: Replicas): KubeVerdict {
  const { metadata, status } = workload;
  if (metadata.deletionTimestamp) return terminating(workload);
  if ((status?.observedGeneration ?? 0) < (metadata.generation ?? 0)) return { level: 'warning', state: 'Updating' };
  const progress = conditionOf(workload, 'Progressing');
  const failure = holding(workload, 'ReplicaFailure') ?? (progress?.status === 'False' ? progress : undefined);
  if (failure) return { level: 'fault', state: failure.reason ?? 'Failed', reason: failure.message };
  if (wanted === 0)
    return { level: present > 0 ? 'warning' : 'idle', state: present > 0 ? 'Updating' : 'ScaledToZero' };
  if (available === 0) return { level: 'fault', state: 'Unavailable' };
  const held = updated < wanted ? whyHeldBack(workload) : undefined;
  if (!held && (updated < wanted || present > wanted)) return { level: 'warning', state: 'Updating' };
  return available < wanted ? { level: 'warning', state: 'Degraded' } : { level: 'ok', state: 'Ready', reason: held };
}

function jobVerdict(job: Workload): KubeVerdict {
  const failed = holding(job, 'Failed');
  if (failed) return { level: 'fault', state: 'Failed', reason: failed.message ?? failed.reason };
  if (holding(job, 'Complete')) return { level: 'idle', state: 'Complete' };
  if (job.spec.suspend) return { level: 'idle', state: 'Suspended' };
  return { level: 'ok', state: job.kind === 'Job' ? 'Running' : 'Scheduled' };
}

export function nodeVerdict(node: Node): KubeVerdict {
  const ready = conditionOf(node, 'Ready');
  if (ready?.status !== 'True') return { level: 'fault', state: 'NotReady', reason: ready?.message };
  const pressure = node.status?.conditions?.find(
    ({ type, status }) => /Pressure$|Unavailable$/.test(type) && status === 'True',
  );
  if (pressure) return { level: 'fault', state: pressure.type, reason: pressure.message };
  return node.spec?.unschedulable ? { level: 'warning', state: 'SchedulingDisabled' } : { level: 'ok', state: 'Ready' };
}

const WORKLOAD = /^(apps\/\w+ (Deployment|StatefulSet|DaemonSet|ReplicaSet)|batch\/\w+ (Job|CronJob))$/;

export const isWorkload = (object: Pick<KubeObject, 'apiVersion' | 'kind'>): object is Workload =>
  WORKLOAD.test(`${object.apiVersion} ${object.kind}`);

export const isPod = (object: Pick<KubeObject, 'apiVersion' | 'kind'>): object is Pod =>
  object.apiVersion === 'v1' && object.kind === 'Pod';

/** Any object. A kind that we do not know is judged by the usual phase and conditions; `state` is empty without them. */
export function objectVerdict(object: KubeObject): WorkloadVerdict {
  if (isPod(object)) return podVerdict(object);
  if (isWorkload(object)) return workloadVerdict(object);
  if (object.metadata.deletionTimestamp) return terminating(object);
  if (object.apiVersion === 'v1' && object.kind === 'Node') return nodeVerdict(object);
  if (object.kind === 'Event') {
    const { type = '' } = object as KubeEvent;
    return { level: type === 'Warning' ? 'warning' : 'ok', state: type };
  }
  const condition = ['Ready', 'Available', 'ScalingActive'].map((type) => conditionOf(object, type)).find(Boolean);
  if (condition && condition.status !== 'True') {
    const level = condition.status === 'False' ? 'fault' : 'warning';
    return { level, state: condition.reason ?? `Not${condition.type}`, reason: condition.message };
  }
  const state = String(object.status?.phase ?? condition?.type ?? '');
  return { level: /^(Failed|Lost|Error)$/.test(state) ? 'fault' : state === 'Pending' ? 'warning' : 'ok', state };
}

/** A Helm release, by its status. */
export function releaseVerdict(state: string): Verdict {
  if (state === 'deployed') return { level: 'ok', state };
  return { level: state === 'failed' ? 'fault' : state === 'uninstalled' ? 'idle' : 'warning', state };
}
