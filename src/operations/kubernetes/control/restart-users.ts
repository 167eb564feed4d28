// k8s_control restart on a Secret or ConfigMap: restarts whatever runs on it.
import { waitLimit } from '../../../base/call.ts';
import { refuse, ToolError } from '../../../base/errors.ts';
import { isWorkload, whyHeldBack } from '../../../health/kubernetes.ts';
import type { Workload } from '../../../model/kubernetes.ts';
import { isKind, WORKLOADS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, kindAndName, refOf } from '../../../model/kubernetes-objects.ts';
import { plural, some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { LostReply } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { concealObject } from '../../../portainer/kubernetes/conceal.ts';
import { ROLLING_KINDS } from '../../../portainer/kubernetes/revisions.ts';
import { lifelineRole } from '../../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { awaitRollouts, describeRollout } from '../../../toolkit/waiting/rollouts.ts';
import { write } from '../../../toolkit/write.ts';
import type { Located } from '../locate.ts';
import { describeUser, readsAtStart, type User, usersOf } from '../users.ts';
import { planTemplate } from './control.ts';
import { readAgain, sendWorkloadSpec } from './send-spec.ts';

interface Restart {
  readonly located: Located<Workload>;
  readonly spec: Workload['spec'];
  readonly oneAtATime: boolean;
}

interface Plan {
  readonly restarts: readonly Restart[];
  /** For each user that stays on the old data, why. */
  readonly left: readonly string[];
}

async function planUser(cluster: Cluster, { object }: User): Promise<Restart | string> {
  const left = (why: string): string => `${kindAndName(refOf(object))}: not restarted; ${why}`;
  const resource = WORKLOADS.find((each) => isKind(object, each));
  if (!resource || !isWorkload(object) || !ROLLING_KINDS.includes(object.kind))
    return left(object.kind === 'Job' ? 'a run under way is left to finish' : 'a pod has to be deleted and made again');
  const role = lifelineRole(object);
  if (role) return left(`it runs ${role}, so restart it in a call of its own`);
  const held = whyHeldBack(object);
  if (held) return left(held);
  const { spec, exclusive } = await planTemplate(cluster, object, { action: 'restart' });
  return { located: { cluster, resource, object }, spec, oneAtATime: exclusive !== undefined };
}

export function restartUsers(located: Located, timeoutSeconds: number | undefined): Promise<Result> {
  const { cluster, object } = located;
  const named = describeRef(refOf(object));
  concealObject(cluster.ctx, object);
  return write(cluster.ctx, {
    locks: [objectLock(cluster.environment, refOf(object))],
    resource: `the users of ${named} on ${cluster.environment.Name}`,
    check: 'k8s_inspect',
    read: async () => usersOf(cluster, await readAgain(located)),
    async plan(users): Promise<Plan> {
      const running = users.filter(readsAtStart);
      if (running.length === 0)
        refuse(
          `No pod runs on ${named}, so nothing was restarted.${users.length > 0 ? ` These read it afresh: ${some(users.map(describeUser))}.` : ''}`,
          'See its users with k8s_inspect.',
        );
      const plans = await Promise.all(running.map((user) => planUser(cluster, user)));
      return {
        restarts: plans.filter((each) => typeof each !== 'string'),
        left: plans.filter((each) => typeof each === 'string'),
      };
    },
    alsoLocks: ({ restarts }) =>
      restarts.map(({ located: each }) => objectLock(cluster.environment, refOf(each.object))),
    preview: ({ restarts, left }) =>
      text(
        [
          `Would restart ${plural(restarts.length, 'user')} of ${named}`,
          ...restarts.map(({ located: each }) => kindAndName(refOf(each.object))),
          ...left,
        ].join('\n'),
      ),
    async apply({ restarts, left }) {
      const [sent, unsent] = [[] as Workload[], [...left]];
      for (const { located: each, spec, oneAtATime } of restarts) {
        try {
          sent.push(await sendWorkloadSpec(each, spec, oneAtATime));
        } catch (error) {
          if (!(error instanceof ToolError) || error instanceof LostReply) throw error;
          unsent.push(`${kindAndName(refOf(each.object))}: ${error.problem}`);
        }
      }
      const rollouts = await awaitRollouts(cluster, sent.map(refOf), { limitMs: waitLimit(timeoutSeconds) });
      const outcomes = new Set(rollouts.map(({ outcome }) => outcome));
      const count =
        unsent.length > 0
          ? `${sent.length} of ${plural(sent.length + unsent.length, 'user')}`
          : plural(sent.length, 'user');
      return text([`Restarted ${count} of ${named}`, ...rollouts.map(describeRollout), ...unsent].join('\n'), {
        failed: outcomes.has('failed') || sent.length === 0 || sent.length < restarts.length,
        notes: [
          outcomes.has('failed') && 'See more with logs or k8s_inspect.',
          outcomes.has('pending') && 'The rollout goes on; follow it with k8s_inspect.',
        ],
      });
    },
  });
}
