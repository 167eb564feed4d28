import { messageOf, refuse, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { isEdge } from '../../../health/environment.ts';
import type { KubeObject } from '../../../model/kubernetes.ts';
import { describeRef, refOf } from '../../../model/kubernetes-objects.ts';
import type { Environment } from '../../../model/portainer.ts';
import { type Stack, typeOf } from '../../../model/stacks.ts';
import type { Storage } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { kubernetes } from '../../../portainer/kubernetes/cluster.ts';
import { deleteObjects } from '../../../portainer/kubernetes/manifest.ts';
import { deleteRecord } from '../../../portainer/stacks/requests.ts';
import { stackPath } from '../../../portainer/stacks/stored.ts';
import { currentUser } from '../../../portainer/version.ts';
import { environmentsFor } from '../../../toolkit/environments.ts';
import { fanOut } from '../../../toolkit/fan-out.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import type { DataChoice } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { folderLosses } from '../../data/stack-folder.ts';
import { keepingVolumes, requireKeeping } from '../../data/swarm-volumes.ts';
import { findStack, projectNamed, type StackName } from '../find.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { DAYS_DELETED_STACKS_ARE_KEPT } from '../history/store.ts';
import { knownMounts, oldestContainer } from '../redeploy/stack-data.ts';
import { strandedWithout } from '../runtime/outside-guests.ts';
import { serviceLines } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { changeStack, type Session } from '../session.ts';
import { risksUnseenClash, stackAt, swarmIdOf } from './create.ts';
import { doomedObjects } from './delete-kubernetes.ts';
import { awaitRemoval, remainsOf } from './remains.ts';
import { deletedStacks } from './undelete.ts';

interface Deletion {
  readonly before: readonly ServiceState[];
  /** A Kubernetes stack's own objects. */
  readonly objects: readonly KubeObject[];
  /** The volumes that Swarm would delete with its tasks. */
  readonly anonymous?: readonly Storage[];
  /** The caller could not bring it back. */
  readonly needsAdministrator?: boolean;
  /** What happens to the data. */
  readonly notes: readonly (string | false)[];
}

export async function deleteStack(ctx: Context, args: StackName & { readonly data?: DataChoice }): Promise<Result> {
  const located = await findStack(ctx, args);
  if (!located.environment) return deleteOrphan(ctx, located.stack);
  return changeStack(ctx, located, {
    plan: (session) =>
      session.source.type === 'kubernetes' ? planForKubernetes(session) : planForDocker(session, args.data),
    preview: ({ before, objects, notes }, { label }) =>
      text([`Would delete ${label}:`, ...serviceLines(before), ...objects.map(refOf).map(describeRef)].join('\n'), {
        notes,
      }),
    apply,
  });
}

async function planForKubernetes(session: Session): Promise<Deletion> {
  return { before: await session.runtime.observe(session.source), ...(await doomedObjects(session)) };
}

async function planForDocker(session: Session, choice?: DataChoice): Promise<Deletion> {
  const { ctx, environment, stack, runtime, source, history } = session;
  await guardStack(ctx, environment, stack.Name, 'remove');
  const before = await runtime.observe(source);
  const mounts = await knownMounts(session, before);
  // A folder that a service has left may be all that there is of its earlier data.
  const earlier = (await history.revisions(stack)).flatMap((revision) =>
    revision.environmentId === environment.Id ? Object.entries(revision.mounts) : [],
  );
  const copied = new Set(earlier.flatMap(([, own]) => own.flatMap(({ copyOf = [] }) => copyOf)));
  const ever = new Map(mounts);
  for (const [service, own] of earlier)
    ever.set(service, [...own.filter(({ name }) => !copied.has(name)), ...(ever.get(service) ?? [])]);
  const losses = await folderLosses(ctx, environment, stack, ever, 'delete', () => oldestContainer(session));
  const { notes } = await decideData(ctx, { environment, losses, choice });
  const anonymous = source.type === 'swarm' ? [...mounts.values()].flat() : [];
  requireKeeping(ctx, anonymous);
  const needsAdministrator =
    history.isEnabled && source.type === 'compose' && (await risksUnseenClash(ctx, environment));
  const noWayBack =
    needsAdministrator &&
    `This key cannot bring it back: on a Swarm manager only an administrator's may create a Compose stack, with stack_rollback on this server within ${DAYS_DELETED_STACKS_ARE_KEPT} days.`;
  const remains = await remainsOf(session, mounts, losses);
  const stranded = await strandedWithout(session);
  const offline =
    stranded.length > 0 &&
    `Left without a network, also if the stack is brought back: ${some(stranded)}. container_update with add_networks gives them one.`;
  return { before, objects: [], anonymous, needsAdministrator, notes: [...notes, ...remains, offline, noWayBack] };
}

async function apply(deletion: Deletion, session: Session): Promise<Result> {
  const { before, objects, anonymous = [], needsAdministrator, notes } = deletion;
  const { ctx, environment, stack, history, label, source } = session;
  const [user] = await Promise.all([currentUser(ctx), session.authorship.expectUnchanged()]);
  await keep(history, session, before, AS_FOUND);
  ctx.progress(`Portainer is removing ${stack.Name}`);
  await keepingVolumes(ctx, environment, anonymous, async () => {
    await removeRecord(ctx, stack, environment);
    await keep(history, session, before, { event: 'delete', summary: 'deleted', deletedBy: user.Id }).catch((error) =>
      ctx.note(messageOf(error)),
    );
  });
  const left =
    source.type === 'kubernetes'
      ? (await deleteObjects(kubernetes(ctx, environment), objects.map(refOf))).map(refOf).map(describeRef)
      : await awaitRemoval(session);
  await deletedStacks(ctx);
  const removed =
    source.type === 'kubernetes'
      ? objects.map(refOf).map(describeRef)
      : before.flatMap(({ name, instance }) => (instance ? name : []));
  const gone = removed.filter((name) => !left.includes(name));
  return text(`Deleted ${label}${gone.length > 0 ? `, with ${some(gone, 30)}` : ''}.`, {
    notes: [
      left.length > 0 && `Not gone yet: ${some(left)}.`,
      ...notes,
      history.isEnabled &&
        !needsAdministrator &&
        `stack_rollback brings it back for ${DAYS_DELETED_STACKS_ARE_KEPT} days.`,
    ],
  });
}

async function removeRecord(ctx: Context, stack: Stack, environment: Environment): Promise<void> {
  await deleteRecord(ctx, stack, environment.Id);
  if (await orMissing(ctx.portainer.get(stackPath(stack))))
    toolError(`Portainer accepted the deletion of ${stack.Name}, but still has it.`, 'See stack_inspect.');
}

/** Portainer wants a living environment, and takes down whatever has the stack's name there. */
async function deleteOrphan(ctx: Context, stack: Stack): Promise<Result> {
  const type = typeOf(stack);
  const what = `the orphaned stack ${stack.Name}. Whatever ran on its deleted environment is not touched`;
  if (type === 'kubernetes')
    refuse(
      "Portainer deletes an orphaned Kubernetes stack only by deleting its manifest's objects in another cluster.",
      'Leave it, or remove it in Portainer.',
    );
  return write<undefined, Environment>(ctx, {
    locks: [lock('stack', String(stack.Id))],
    check: 'stack_list',
    read: async () => undefined,
    async plan() {
      const isEmpty = async (environment: Environment): Promise<boolean> =>
        !(await projectNamed(ctx, environment, stack.Name)) &&
        !(await stackAt(ctx, { environment, name: stack.Name })) &&
        (type !== 'swarm' || Boolean(await swarmIdOf(ctx, environment)));
      const { found } = await fanOut(
        ctx,
        (await environmentsFor(ctx, undefined, 'docker')).filter((each) => !isEdge(each)).slice(0, 5),
        isEmpty,
      );
      return (
        found.find(({ value }) => value)?.environment ??
        refuse(
          `Portainer needs a ${type} environment on which nothing is named ${stack.Name}.`,
          'Adopt the orphan with stack_control, action migrate, and then delete it.',
        )
      );
    },
    preview: () => text(`Would delete ${what}.`, { notes: ['This cannot be undone.'] }),
    async apply(environment) {
      await removeRecord(ctx, stack, environment);
      return text(`Deleted ${what}.`);
    },
  });
}
