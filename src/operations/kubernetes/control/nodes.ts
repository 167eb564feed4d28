// k8s_control on a node: cordon, uncordon and drain.

import pLimit from 'p-limit';
import { poll, waitLimit } from '../../../base/call.ts';
import { durableStep } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { hasEnded, nodeVerdict, workloadOf } from '../../../health/kubernetes.ts';
import type { DisruptionBudget, Node, Pod, Ref } from '../../../model/kubernetes.ts';
import { BUDGETS, isKind, NODES, PODS, WORKLOADS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, fieldIs, refOf, selects } from '../../../model/kubernetes-objects.ts';
import { plural, tally } from '../../../output/format.ts';
import { type Result, type Row, table, text } from '../../../output/result.ts';
import { hasStatus } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { rejection } from '../../../portainer/kubernetes/manifest.ts';
import { protectionOf } from '../../../portainer/limits/enforce.ts';
import { objectThings } from '../../../portainer/limits/kubernetes.ts';
import { lifelineRole } from '../../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { awaitRollouts, rolloutState } from '../../../toolkit/waiting/rollouts.ts';
import { write } from '../../../toolkit/write.ts';
import type { Located } from '../locate.ts';
import { patchSpec, readAgain } from './send-spec.ts';

export const NODE_ACTIONS = ['cordon', 'uncordon', 'drain'] as const;

export interface NodeRequest {
  readonly action: (typeof NODE_ACTIONS)[number];
  /** Also evicts pods whose data, or which themselves, would be lost. */
  readonly force?: boolean;
  readonly timeout_seconds?: number;
}

interface Resident {
  readonly pod: Pod;
  /** `stays`: it belongs on the node. `held`: it should leave, but we will not evict it. */
  readonly fate: 'evict' | 'stays' | 'held';
  readonly why?: string;
  readonly localData?: string;
  readonly budget?: DisruptionBudget;
}

export function controlNode(located: Located<Node>, request: NodeRequest): Promise<Result> {
  const { cluster, object } = located;
  const { action } = request;
  const named = describeRef(refOf(object));
  if (!isKind(object, NODES)) refuse(`${action} works on a node, not on ${named}.`, "Pass the node's name.");
  const unschedulable = action !== 'uncordon';
  return write(cluster.ctx, {
    locks: [objectLock(cluster.environment, refOf(object))],
    resource: `${named} on ${cluster.environment.Name}`,
    check: `k8s_list of pods with field_selector spec.nodeName=${object.metadata.name}`,
    read: () => readAgain<Node>(located),
    async plan(node) {
      if (unschedulable) await noteLastNode(cluster, node);
      return action === 'drain' ? residentsOf(cluster, node, request.force) : [];
    },
    preview(residents, node) {
      if (action !== 'drain')
        return text(
          `Would ${action} ${named}, which is ${node.spec?.unschedulable ? 'cordoned' : 'not cordoned'} now.`,
        );
      const rows = residents.map((each) => ({
        ...rowOf(each),
        plan: each.fate,
        budget: each.budget && `${each.budget.metadata.name} allows ${each.budget.status?.disruptionsAllowed ?? 0} now`,
        local_data: each.localData,
        why: each.why ?? (each.budget && !each.budget.status?.disruptionsAllowed ? 'stuck unless that changes' : null),
      }));
      return table(rows, {
        whenEmpty: `Would cordon ${named}. It has no pods.`,
        notes: [`Would cordon ${named} first.`],
      });
    },
    async apply(_, node) {
      const isSo = Boolean(node.spec?.unschedulable) === unschedulable;
      const after = isSo ? node : await patchSpec({ ...located, object: node }, { unschedulable });
      // Pods may have arrived between the plan and the cordon.
      if (action === 'drain') return drain(cluster, after, await residentsOf(cluster, after, request.force), request);
      const takes = after.spec?.unschedulable
        ? 'cordoned: it takes no new pods, and keeps those it has'
        : 'uncordoned: it takes new pods';
      return text(`${named} ${isSo ? 'was already' : 'is'} ${takes}. State: ${nodeVerdict(after).state}.`);
    },
  });
}

async function noteLastNode(cluster: Cluster, node: Node): Promise<void> {
  const others = await cluster.collect(
    NODES,
    {},
    (each: Node) => (each.metadata.name !== node.metadata.name && nodeVerdict(each).level === 'ok') || undefined,
  );
  if (others.length === 0)
    cluster.ctx.note('No other node is ready and schedulable, so new and evicted pods have nowhere to go.');
}

const podsOn = (cluster: Cluster, node: Node): Promise<Pod[]> =>
  cluster.list<Pod>(PODS, { fields: fieldIs('spec.nodeName', node.metadata.name) });

const rowOf = ({ pod }: Resident): Row => ({
  namespace: pod.metadata.namespace,
  pod: pod.metadata.name,
  workload: workloadOf(pod),
});

async function residentsOf(cluster: Cluster, node: Node, force = false): Promise<Resident[]> {
  const [pods, budgets] = await Promise.all([podsOn(cluster, node), cluster.list<DisruptionBudget>(BUDGETS)]);
  const kept = await pLimit(REQUESTS_AT_ONCE).map(pods, (pod) =>
    protectionOf(cluster.ctx, () => objectThings(cluster, pod)),
  );
  const residents = pods.map((pod, index): Resident => {
    const { namespace, labels } = pod.metadata;
    const budget = budgets.find(
      ({ metadata, spec }) => metadata.namespace === namespace && spec.selector && selects(spec.selector, labels),
    );
    const local = pod.spec.volumes?.flatMap(({ name, emptyDir, hostPath }) =>
      emptyDir ? `emptyDir ${name}` : hostPath ? `hostPath ${hostPath.path}` : [],
    );
    return {
      pod,
      ...fateOf(pod, force, kept[index]),
      localData: local?.join(', '),
      budget,
    };
  });
  return (['held', 'evict', 'stays'] as const).flatMap((fate) => residents.filter((each) => each.fate === fate));
}

function fateOf(pod: Pod, force: boolean, protection: string | undefined): Pick<Resident, 'fate' | 'why'> {
  const workload = workloadOf(pod);
  if (workload?.startsWith('daemonset/') || pod.metadata.annotations?.['kubernetes.io/config.mirror'])
    return { fate: 'stays', why: 'it belongs to the node' };
  if (protection) return { fate: 'held', why: `it is ${protection}` };
  if (hasEnded(pod)) return { fate: 'evict', why: 'it has finished' };
  const role = lifelineRole(pod);
  if (role) return { fate: 'held', why: `it runs ${role}, which carries this connection: finish with kubectl drain` };
  const loss = !workload
    ? 'nothing would recreate it'
    : pod.spec.volumes?.some(({ emptyDir }) => emptyDir) && 'its emptyDir data would be lost';
  return loss && !force
    ? { fate: 'held', why: `${loss}; force: true evicts it` }
    : { fate: 'evict', why: loss || undefined };
}

type Eviction =
  { readonly accepted: true } | { readonly accepted: false; readonly why: string; readonly mayPass: boolean };

async function evict(cluster: Cluster, { pod, budget }: Resident): Promise<Eviction> {
  const { name, namespace, uid } = pod.metadata;
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await cluster.api.post(cluster.path(PODS, pod.metadata, 'eviction'), body);
  } catch (error) {
    if (hasStatus(error, 429))
      return {
        accepted: false,
        why: `its disruption budget forbids it${budget ? ` (${budget.metadata.name})` : ''}`,
        mayPass: true,
      };
    if (!hasStatus(error, 404, 409)) return { accepted: false, why: rejection(error), mayPass: false };
  }
  return { accepted: true };
}

async function drain(
  cluster: Cluster,
  node: Node,
  residents: readonly Resident[],
  request: NodeRequest,
): Promise<Result> {
  const end = Date.now() + waitLimit(request.timeout_seconds);
  const leaving = residents.filter(({ fate }) => fate === 'evict');
  const evictions = new Map<Resident, Eviction>();
  const isOpen = (each: Resident): boolean => {
    const eviction = evictions.get(each);
    return !eviction || eviction.accepted || eviction.mayPass;
  };
  // A budget lets the next pod go once the last one's replacement is ready, so a refused eviction is tried again.
  const round = async (): Promise<Set<string | undefined>> => {
    const due = leaving.filter((each) => isOpen(each) && !evictions.get(each)?.accepted);
    await pLimit(REQUESTS_AT_ONCE).map(due, async (each) => evictions.set(each, await evict(cluster, each)));
    cluster.ctx.progress(`evicting ${plural(leaving.length, 'pod')}`);
    return new Set((await podsOn(cluster, node)).map(({ metadata }) => metadata.uid));
  };
  // An eviction names its pod's uid, so it is safe to repeat.
  const { remaining, results } = await durableStep('evictions', async () => {
    const isOver = (uids: Set<unknown>): boolean =>
      !leaving.some((each) => isOpen(each) && uids.has(each.pod.metadata.uid));
    const uids = await poll(round, isOver, end - Date.now());
    return { remaining: [...uids], results: leaving.map((each) => evictions.get(each)) };
  });
  const left = new Set(remaining);
  const gone = leaving.filter(({ pod }) => !left.has(pod.metadata.uid));
  const replacements = await replacementsOf(cluster, gone, end - Date.now());
  const rows = residents.map((each): Row => {
    const eviction = results[leaving.indexOf(each)];
    if (gone.includes(each))
      return { ...rowOf(each), outcome: 'evicted', why: replacements.get(homeOf(each.pod)) ?? each.why };
    if (eviction?.accepted) return { ...rowOf(each), outcome: 'stopping' };
    return { ...rowOf(each), outcome: each.fate === 'stays' ? 'stays' : 'stuck', why: eviction?.why ?? each.why };
  });
  return drainAnswer(node, rows);
}

function drainAnswer({ metadata }: Node, rows: readonly Row[]): Result {
  const ordered = ['stuck', 'stopping', 'evicted', 'stays'].flatMap((word) =>
    rows.filter(({ outcome }) => outcome === word),
  );
  const worst = ordered[0]?.outcome;
  const next =
    worst === 'stuck'
      ? 'Clear what holds the stuck pods, then drain again.'
      : worst === 'stopping'
        ? 'Drain again to see the rest go.'
        : 'It is drained; uncordon it after the maintenance.';
  return table(ordered, {
    whenEmpty: `${metadata.name} has no pods.`,
    failed: worst === 'stuck',
    notes: [
      `${metadata.name} is cordoned. Pods: ${tally(ordered.map(({ outcome }) => String(outcome))) || 'none'}. ${next}`,
    ],
  });
}

const homeOf = (pod: Pod): string => `${workloadOf(pod)} in ${pod.metadata.namespace}`;

/** How each workload that lost a running pod is doing now. */
async function replacementsOf(
  cluster: Cluster,
  gone: readonly Resident[],
  limitMs: number,
): Promise<Map<string, string>> {
  const refs = new Map<string, Ref>();
  for (const { pod } of gone.filter((each) => !hasEnded(each.pod))) {
    const [kind, name = ''] = workloadOf(pod)?.split('/') ?? [];
    const resource = WORKLOADS.find((each) => each.kind.toLowerCase() === kind);
    if (resource)
      refs.set(homeOf(pod), {
        apiVersion: resource.apiVersion,
        kind: resource.kind,
        name,
        namespace: pod.metadata.namespace,
      });
  }
  const rollouts = await awaitRollouts(cluster, [...refs.values()], { limitMs, isNewSpec: false });
  return new Map(rollouts.map((rollout) => [describeRef(rollout.ref), rolloutState(rollout)]));
}
