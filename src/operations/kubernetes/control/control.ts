// k8s_control on a workload: change one thing in its spec, then see the rollout through.

import { isDeepStrictEqual } from 'node:util';
import { waitLimit } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { parseMemory } from '../../../base/sizes.ts';
import { isWorkload, podTemplateOf } from '../../../health/kubernetes.ts';
import type { PodTemplate, Workload } from '../../../model/kubernetes.ts';
import { describeRef, refOf } from '../../../model/kubernetes-objects.ts';
import { type Result, text } from '../../../output/result.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { imagesOf, type Revision, ROLLING_KINDS, revisionsOf } from '../../../portainer/kubernetes/revisions.ts';
import { maskedChanges } from '../../../secrets/diff.ts';
import { guardLifeline, kubectl, lifelineRole } from '../../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { awaitRollouts, describeRollout, type Rollout } from '../../../toolkit/waiting/rollouts.ts';
import { write } from '../../../toolkit/write.ts';
import { singleWriterClaim } from '../claims.ts';
import type { Located } from '../locate.ts';
import { autoscalerOf, describeAutoscaler, noteOverwriters, type ReplicaRange } from '../managers.ts';
import { exclusiveClaim, oneWriterNote } from '../one-writer.ts';
import { leftOnOldImage, restarted, withEnv, withImage, withLimits, withTemplate } from './edits.ts';
import { noteOverridden } from './overridden.ts';
import { readAgain, sendWorkloadSpec } from './send-spec.ts';

const ACTIONS = {
  scale: {
    kinds: ['Deployment', 'StatefulSet', 'ReplicaSet'],
    verb: 'scale',
    done: 'Scaled',
    command: 'scale --replicas=0',
  },
  restart: { kinds: ROLLING_KINDS, verb: 'restart', done: 'Restarted', command: 'rollout restart' },
  set_image: { kinds: [...ROLLING_KINDS, 'CronJob'], verb: 'change', done: 'Changed', command: 'set image' },
  set_env: { kinds: [...ROLLING_KINDS, 'CronJob'], verb: 'change', done: 'Changed', command: 'set env' },
  set_limits: { kinds: [...ROLLING_KINDS, 'CronJob'], verb: 'change', done: 'Changed', command: 'set resources' },
  suspend: { kinds: ['CronJob'], verb: 'suspend', done: 'Suspended', command: 'patch' },
  resume: { kinds: ['CronJob'], verb: 'resume', done: 'Resumed', command: 'patch' },
  rollback: { kinds: ROLLING_KINDS, verb: 'roll back', done: 'Rolled back', command: 'rollout undo' },
};
export type WorkloadAction = keyof typeof ACTIONS;

export interface ControlRequest {
  readonly action: WorkloadAction;
  readonly replicas?: number;
  readonly image?: string;
  readonly container?: string;
  readonly set_env?: ReadonlyMap<string, string>;
  readonly unset_env?: readonly string[];
  readonly memory?: string;
  readonly cpus?: number;
  readonly revision?: number;
  readonly timeout_seconds?: number;
}

interface Plan {
  readonly spec: Workload['spec'];
  /** The change in words. */
  readonly lines: string[];
  /** The single-writer claim on which the old pod must stop before the new one starts. */
  readonly exclusive?: string;
  readonly autoscaler?: ReplicaRange;
}

const PLANNERS: Partial<Record<WorkloadAction, typeof planTemplate>> = {
  scale: planScale,
  suspend: planSuspension,
  resume: planSuspension,
};

export function controlWorkload(located: Located, request: ControlRequest): Promise<Result> {
  const { cluster, object } = located;
  const named = describeRef(refOf(object));
  const { kinds, verb } = ACTIONS[request.action];
  if (!isWorkload(object) || !kinds.includes(object.kind)) {
    refuse(
      `${request.action} works on a ${kinds.join(', ')}, not on ${named}.`,
      'Name one of those, or use k8s_apply or k8s_delete.',
    );
  }
  return write(cluster.ctx, {
    locks: [objectLock(cluster.environment, refOf(object))],
    resource: `${named} on ${cluster.environment.Name}`,
    check: 'k8s_inspect',
    read: () => readAgain<Workload>(located),
    plan: (workload) => (PLANNERS[request.action] ?? planTemplate)(cluster, workload, request),
    preview: ({ lines }) => text([`Would ${verb} ${named}`, ...lines].join('\n')),
    apply: (plan, workload) => carryOut({ ...located, object: workload }, plan, request),
  });
}

export async function planTemplate(cluster: Cluster, workload: Workload, request: ControlRequest): Promise<Plan> {
  const { action } = request;
  const { spec } = workload;
  if (spec.paused && (action === 'restart' || action === 'rollback')) {
    refuse(
      `The rollout of ${workload.metadata.name} is paused.`,
      'Resume it first: k8s_apply with spec.paused: false.',
    );
  }
  const exclusive = await exclusiveClaim(cluster, workload);
  // A plain restart is one request, so even Portainer can take it.
  if (action !== 'restart' || exclusive) guardLifeline([workload], kubectl(ACTIONS[action].command, workload));
  const { template, heading } = await nextTemplate(cluster, workload, request);
  if (exclusive) cluster.ctx.note(oneWriterNote(exclusive));
  if (action === 'restart') return { spec: withTemplate(spec, template), lines: [], exclusive };
  await noteOverwriters(cluster, workload, false);
  if (action === 'set_env')
    await noteOverridden(cluster, workload.metadata.namespace, podTemplateOf(workload) as PodTemplate, template);
  const behind = action === 'set_image' ? leftOnOldImage(podTemplateOf(workload) as PodTemplate, template) : [];
  if (behind.length > 0)
    cluster.ctx.note(
      `Still on the old image: ${behind.join(', ')}. Without container, the whole image changes them all.`,
    );
  const [before, after] = [podTemplateOf(workload), template].map((each) => ({
    ...each?.spec,
    metadata: each?.metadata,
  }));
  const changes = maskedChanges(before, after, cluster.ctx.policy(), [...(request.set_env?.keys() ?? [])]);
  return { spec: withTemplate(spec, template), lines: heading ? [heading, ...changes] : changes, exclusive };
}

async function planScale(cluster: Cluster, workload: Workload, { replicas }: ControlRequest): Promise<Plan> {
  const { spec } = workload;
  if (replicas === undefined) refuse('scale needs replicas.', 'Pass it.');
  if (replicas === 0) guardLifeline([workload], kubectl(ACTIONS.scale.command, workload));
  // An autoscaler leaves a workload with no replicas alone.
  const autoscaler = replicas > 0 ? await autoscalerOf(cluster, workload) : undefined;
  if (autoscaler && (replicas < autoscaler.min || replicas > autoscaler.max)) {
    refuse(
      `The autoscaler ${describeAutoscaler(autoscaler)} would undo a count of ${replicas} within seconds. Nothing was changed.`,
      howToHold(workload, autoscaler, replicas),
    );
  }
  await noteOverwriters(cluster, workload, false);
  if (autoscaler) {
    cluster.ctx.note(
      `The autoscaler ${describeAutoscaler(autoscaler)} will overwrite the replica count. ${howToHold(workload, autoscaler, replicas)}`,
    );
  }
  const claim = replicas > 1 && (await singleWriterClaim(cluster, workload));
  if (claim)
    cluster.ctx.note(
      `The replicas share the claim ${claim}, which takes one writer: they may not start, or may damage its data.`,
    );
  if (replicas < (spec.replicas ?? 1) && spec.persistentVolumeClaimRetentionPolicy?.whenScaled === 'Delete') {
    cluster.ctx.note('Its retention policy deletes the claims of the replicas that go.');
  }
  return { spec: { ...spec, replicas }, lines: [`replicas: ${spec.replicas ?? 1} → ${replicas}`], autoscaler };
}

async function planSuspension(cluster: Cluster, workload: Workload, { action }: ControlRequest): Promise<Plan> {
  await noteOverwriters(cluster, workload, false);
  if (action === 'resume') cluster.ctx.note('A run that was missed meanwhile may start at once.');
  else if (workload.status?.active) cluster.ctx.note('A run that is under way goes on.');
  return { spec: { ...workload.spec, suspend: action === 'suspend' }, lines: [] };
}

function howToHold({ metadata: { namespace } }: Workload, { name, max }: ReplicaRange, replicas: number): string {
  const spec = `minReplicas: ${replicas}${replicas > max ? `, maxReplicas: ${replicas}` : ''}`;
  return `For at least ${replicas}, call k8s_apply with content: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: "${name}", namespace: "${namespace}"}, spec: {${spec}}}`;
}

async function nextTemplate(
  cluster: Cluster,
  workload: Workload,
  request: ControlRequest,
): Promise<{ template: PodTemplate; heading?: string }> {
  const { action, image, container, set_env = new Map(), unset_env = [] } = request;
  const current = podTemplateOf(workload) as PodTemplate;
  if (action === 'restart') return { template: restarted(current) };
  if (action === 'set_image')
    return { template: withImage(current, image ?? refuse('set_image needs image.', 'Pass it.'), container) };
  if (action === 'set_env') {
    if (set_env.size + unset_env.length === 0) refuse('set_env needs set_env or unset_env.', 'Pass one.');
    return { template: withEnv(current, set_env, unset_env, container) };
  }
  if (action === 'set_limits') {
    const { memory, cpus } = request;
    if ((memory ?? cpus) === undefined) refuse('set_limits needs memory or cpus.', 'Pass one.');
    return { template: withLimits(current, memory === undefined ? undefined : parseMemory(memory), cpus, container) };
  }
  const revisions = await revisionsOf(cluster, workload);
  const describe = ({ number, template }: Revision): string => `${number} (${imagesOf(template)})`;
  const target = request.revision ? revisions.find(({ number }) => number === request.revision) : revisions[1];
  if (!target) {
    refuse(
      `${workload.metadata.name} has no ${request.revision ? `revision ${request.revision}` : 'earlier revision'}; it has ${revisions.map(describe).join(', ') || 'none'}.`,
      'Name one of those, or use set_image.',
    );
  }
  return {
    template: target.template,
    heading: `from revision ${describe(revisions[0] ?? target)} back to ${describe(target)}`,
  };
}

async function carryOut(located: Located<Workload>, plan: Plan, request: ControlRequest): Promise<Result> {
  const { cluster, object: before } = located;
  const { action } = request;
  const named = describeRef(refOf(before));
  const isSame = isDeepStrictEqual(before.spec, plan.spec);
  const stored = isSame ? before : await sendWorkloadSpec(located, plan.spec, plan.exclusive !== undefined);
  if (action === 'restart' && lifelineRole(before)) {
    return text(
      `Restarting ${named}, which runs ${lifelineRole(before)}. Calls fail until it is back; check with system_status.`,
    );
  }
  const settle = async (): Promise<Rollout> =>
    (
      await awaitRollouts(cluster, [refOf(before)], { limitMs: waitLimit(request.timeout_seconds), before: [before] })
    )[0] as Rollout;
  const rollout = await settle();
  const lines = isSame
    ? [`Nothing to change: ${named} is already so.`]
    : [`${ACTIONS[action].done} ${named}`, ...plan.lines];
  lines.push(describeRollout(rollout));
  const failed = rollout.outcome === 'failed';
  const object = await readAgain<Workload>(located);
  const partOf = (each: Workload): unknown => (action === 'scale' ? each.spec.replicas : podTemplateOf(each));
  if (!isDeepStrictEqual(partOf(object), partOf(stored)))
    return text(
      [
        ...lines.slice(0, -1),
        plan.autoscaler
          ? `The count has been changed since, to ${object.spec.replicas}:`
          : 'Someone else has changed it since, and this rollout is theirs:',
        describeRollout(rollout),
      ].join('\n'),
      {
        failed: true,
        notes: [!plan.autoscaler && 'See k8s_inspect, and call again if the change is still wanted.'],
      },
    );
  // An image that cannot be pulled never ran, so going back is safe.
  if (failed && !isSame && action === 'set_image' && rollout.neverStarted === 'image') {
    await sendWorkloadSpec(
      { ...located, object },
      { ...object.spec, template: before.spec.template },
      plan.exclusive !== undefined,
    );
    lines.push(`The earlier image was put back. ${describeRollout(await settle())}`);
    return text(lines.join('\n'), {
      failed,
      notes: ['Check the name and tag of the image, and access to its registry.'],
    });
  }
  const [now, earlier] = action === 'scale' || isSame ? [] : await revisionsOf(cluster, before);
  const undo = earlier && action !== 'restart' ? `; to undo, rollback to ${earlier.number}` : '';
  return text(lines.join('\n'), {
    failed,
    notes: [
      now && `It is now at revision ${now.number}${undo}.`,
      failed && 'See more with logs or k8s_inspect.',
      rollout.outcome === 'pending' && 'The rollout goes on; follow it with k8s_inspect.',
    ],
  });
}
