// Waiting until workloads run what they were told to, or until it is clear why they do not.

import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Counts } from '../../health/kubernetes.ts';
import {
  hasEnded,
  isPod,
  isProblem,
  isWorkload,
  objectVerdict,
  type PodVerdict,
  podVerdict,
  readyOf,
  whyHeldBack,
  worstPodsFirst,
} from '../../health/kubernetes.ts';
import type { KubeObject, Pod, Ref, Workload } from '../../model/kubernetes.ts';
import { kindAndName } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { lastWarning } from '../../portainer/kubernetes/events.ts';
import { type Address, addressesOf, getAt } from '../../portainer/kubernetes/manifest.ts';
import { concealPodSecrets, podsOf } from '../../portainer/kubernetes/pods.ts';
import { revisionsOf } from '../../portainer/kubernetes/revisions.ts';
import { podLog } from '../logs/kubernetes.ts';
import { lastLines } from '../logs/read.ts';
import type { Outcome } from './outcome.ts';

export interface Rollout {
  readonly ref: Ref;
  readonly outcome: Exclude<Outcome, 'finished'>;
  /** Absent for what has no replicas, such as a Job. */
  readonly replicas?: Counts;
  /** Why it is not further, in words. */
  readonly why?: string;
  /** What a new pod lacks, where that kept all of its code from running. */
  readonly neverStarted?: 'image' | 'configuration';
}

interface Reading {
  readonly ref: Address;
  readonly outcome: Rollout['outcome'];
  readonly workload?: Workload | Pod;
  /** The worst off among the pods of the newest revision, unless all are well. */
  readonly culprit?: { readonly pod: Pod; readonly verdict: PodVerdict };
}

// A container without a readiness check is ready from its start until it crashes.
const SETTLE_MS = 2500;
// One crash, while a database comes up, is ordinary.
const RESTARTS_TO_FAIL = 2;
/** By the reason that the kubelet gives for a waiting container. */
const NEVER_STARTED: Readonly<Record<string, Rollout['neverStarted']>> = {
  ImagePullBackOff: 'image',
  ErrImagePull: 'image',
  ErrImageNeverPull: 'image',
  InvalidImageName: 'image',
  ImageInspectError: 'image',
  CreateContainerConfigError: 'configuration',
};
const NEEDS_A_FIX = /ImagePullBackOff|InvalidImageName|ErrImageNeverPull|CreateContainer(Config)?Error/;

interface Waiting {
  /** For a ref that names none. */
  readonly namespace?: string;
  readonly limitMs?: number;
  readonly isNewSpec?: boolean;
  /** The objects as the write found them. One whose spec it left alone need not show that it stays ready. */
  readonly before?: readonly KubeObject[];
}

/** Waits for those of `refs` that run pods. */
export async function awaitRollouts(
  cluster: Cluster,
  refs: readonly Ref[],
  { namespace, limitMs, isNewSpec = true, before = [] }: Waiting = {},
): Promise<Rollout[]> {
  const running = refs.filter((ref) => isWorkload(ref) || isPod(ref));
  if (running.length === 0) return [];
  const addresses = await addressesOf(cluster, running, namespace);
  const limit = pLimit(REQUESTS_AT_ONCE);
  const untouched = new Set(before.flatMap((object) => specVersion(object) ?? []));
  const mayYetFail = ({ workload }: Reading): boolean =>
    workload !== undefined && !isAtRest(workload) && !untouched.has(specVersion(workload) ?? '');
  let readySince: number | undefined;
  const isOver = (all: readonly Reading[]): boolean => {
    const pending = all.flatMap(({ outcome, ref }) => (outcome === 'pending' ? kindAndName(ref) : []));
    cluster.ctx.progress(`waiting for ${some(pending, 3) || 'the pods to settle'}`);
    readySince = pending.length > 0 ? undefined : (readySince ?? Date.now());
    for (const { outcome, workload } of all)
      if (outcome === 'pending' && workload) untouched.delete(specVersion(workload) ?? '');
    const settleMs = all.some(mayYetFail) ? SETTLE_MS : 0;
    return all.some(hasFailed) || (readySince !== undefined && Date.now() - readySince >= settleMs);
  };
  const readings = await durableStep(`roll out ${cluster.environment.Id} ${running.map(kindAndName)[0]}`, () =>
    poll(() => limit.map(addresses, (address) => read(cluster, address)), isOver, limitMs),
  );
  const ranItsCourse = !readings.some(hasFailed);
  return limit.map(readings, async (reading) => {
    const { resource: _, ...ref } = reading.ref;
    const { level, state = '' } = reading.culprit?.verdict ?? {};
    // A fault that may pass, such as no room on any node, has had all the time there is.
    const outcome = ranItsCourse && level === 'fault' ? 'failed' : reading.outcome;
    const replicas = reading.workload && objectVerdict(reading.workload).replicas;
    const neverStarted = NEVER_STARTED[state.replace(/^Init:/, '')];
    return { ref, outcome, replicas, neverStarted, why: await explainReading(cluster, reading, isNewSpec) };
  });
}

const hasFailed = ({ outcome }: Reading): boolean => outcome === 'failed';

/** Changes with the spec. A pod may have none. */
const specVersion = ({ metadata: { uid, generation } }: KubeObject): string | undefined =>
  generation === undefined ? undefined : `${uid} ${generation}`;

/** It has finished, or has no pod to run now. */
const isAtRest = (workload: Workload | Pod): boolean =>
  workload.kind === 'CronJob' || objectVerdict(workload).level === 'idle';

async function read(cluster: Cluster, ref: Address): Promise<Reading> {
  const workload = await getAt<Workload | Pod>(cluster, ref);
  // A Job may be removed as soon as it has finished.
  if (!workload) return { ref, outcome: ref.kind === 'Job' ? 'ok' : 'failed' };
  const { level, state } = objectVerdict(workload);
  if (isAtRest(workload)) return { ref, workload, outcome: 'ok' };
  const pods = worstPodsFirst(await currentPods(cluster, workload)).map((pod) => ({ pod, verdict: podVerdict(pod) }));
  const hopeless = pods.find(({ verdict }) => isHopeless(verdict));
  const culprit = hopeless ?? pods.find(({ verdict }) => isProblem(verdict));
  const gaveUp = isPod(workload) ? workload.status?.phase === 'Failed' : state === 'Failed' || state === 'FailedCreate';
  const hasStarted = pods.length > 0 || ref.kind !== 'Job';
  const isReady = level === 'ok' && !culprit && hasStarted;
  return { ref, workload, culprit, outcome: hopeless || gaveUp ? 'failed' : isReady ? 'ok' : 'pending' };
}

export function isHopeless({ level, state, restarts = 0 }: PodVerdict): boolean {
  return level === 'fault' && (NEEDS_A_FIX.test(state) || restarts >= RESTARTS_TO_FAIL);
}

/** The pods made from the template as it is now: the faults of older ones say nothing about this rollout. */
async function currentPods(cluster: Cluster, workload: Workload | Pod): Promise<Pod[]> {
  if (isPod(workload)) return [workload];
  const isSeen =
    workload.kind === 'Job' || (workload.status?.observedGeneration ?? 0) >= (workload.metadata.generation ?? 0);
  if (!isSeen) return [];
  const [pods, [label, value]] = await Promise.all([podsOf(cluster, workload), revisionLabel(cluster, workload)]);
  // An evicted pod lingers long after it was replaced.
  const isLeftOver = (pod: Pod): boolean =>
    Boolean(pod.metadata.deletionTimestamp) || (workload.kind !== 'Job' && hasEnded(pod));
  return pods.filter((pod) => !isLeftOver(pod) && (!label || pod.metadata.labels?.[label] === value));
}

async function revisionLabel(cluster: Cluster, workload: Workload): Promise<[label?: string, value?: string]> {
  const { kind, metadata, status } = workload;
  if (kind === 'StatefulSet') return ['controller-revision-hash', status?.updateRevision];
  if (kind === 'DaemonSet')
    return ['pod-template-generation', metadata.annotations?.['deprecated.daemonset.template.generation']];
  if (kind !== 'Deployment') return [];
  const [newest] = await revisionsOf(cluster, workload);
  return ['pod-template-hash', newest?.hash];
}

async function explainReading(
  cluster: Cluster,
  { workload, outcome, culprit }: Reading,
  isNewSpec: boolean,
): Promise<string | undefined> {
  if (!workload) return 'it does not exist';
  const { replicas, state, reason } = objectVerdict(workload);
  const held = isPod(workload) || !isNewSpec ? undefined : whyHeldBack(workload);
  if (outcome === 'ok') return held ?? (replicas ? undefined : state);
  const why = culprit ? await explain(cluster, culprit) : (reason ?? held ?? (await lastWarning(cluster, workload)));
  return why ?? (outcome === 'failed' ? state : 'still rolling out');
}

async function explain(cluster: Cluster, { pod, verdict }: NonNullable<Reading['culprit']>): Promise<string> {
  const { ctx, environment } = cluster;
  await concealPodSecrets(ctx, environment, pod);
  const isVague = !verdict.reason || verdict.state === 'NotReady';
  const reason = (isVague && (await lastWarning(cluster, pod))) || verdict.reason;
  const hasCrashed = verdict.level === 'fault' && verdict.restarts !== undefined && verdict.container;
  const log = hasCrashed
    ? await lastLines(ctx, podLog(cluster, pod, { container: hasCrashed }), 3).catch(() => [])
    : [];
  return `new pod ${pod.metadata.name} is ${verdict.state}${reason ? ` (${reason})` : ''}${log.length > 0 ? `; its log ends: ${log.join(' | ')}` : ''}`;
}

/** "deployment/web: 2/2 ready", or the same with why it is not. */
export const describeRollout = (rollout: Rollout): string => `${kindAndName(rollout.ref)}: ${rolloutState(rollout)}`;

export function rolloutState({ outcome, replicas, why }: Rollout): string {
  const words = [replicas && `${readyOf(replicas)} ready`, why]
    .filter(Boolean)
    .join(outcome === 'ok' ? ', but ' : '; ');
  return `${{ ok: '', failed: 'failed, ', pending: 'not ready yet, ' }[outcome]}${words}`;
}
