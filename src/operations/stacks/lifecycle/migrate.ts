// Moving a stack to another environment.

import { refuse, toolError } from '../../../base/errors.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import { STATUS, type Stack, typeOf } from '../../../model/stacks.ts';
import { isSameStorage } from '../../../model/storage.ts';
import { type Result, text } from '../../../output/result.ts';
import { listNodes } from '../../../portainer/docker/swarm.ts';
import { stackPath } from '../../../portainer/stacks/stored.ts';
import { resolveEnvironment } from '../../../toolkit/environments.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { movesToOtherHost } from '../../data/continuity.ts';
import type { DataChoice } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { type Located, projectNamed } from '../find.ts';
import type { Pinned } from '../history/pins.ts';
import { versionOf } from '../redeploy/stack-data.ts';
import { pullFor, refuseUnpullable } from '../runtime/host-images.ts';
import { outcome } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { changeStack, type Session, stackLabel } from '../session.ts';
import { checkNewStack, requireSwarmId, stackAt } from './create.ts';
import { reachableAt } from './deploy.ts';
import { isPlain, moveToNewRecord } from './move/new-record.ts';
import { checkoutLosses, planDeparture, withRunningImages } from './move/plan.ts';
import { keepsData, UNWELL_BEFORE } from './move/relocate.ts';
import type { RecordMove } from './move/same-record.ts';
import { moveRecord, planPreparation } from './move/same-record.ts';
import { remainsOf } from './remains.ts';

interface Migration extends RecordMove {
  readonly pinned: Pinned;
  /** A new stack takes its place, rather than Portainer moving its record. */
  readonly isMadeAnew: boolean;
  readonly notes: readonly string[];
}

export async function migrateStack(
  ctx: Context,
  located: Located,
  wanted: string,
  choice?: DataChoice,
): Promise<Result> {
  const target = await resolveEnvironment(ctx, wanted, 'docker');
  if (!located.environment) return adopt(ctx, located.stack, target);
  return changeStack(ctx, located, {
    plan: (session) => planMigration(session, target, choice),
    alsoLocks: () => [lock('stack', located.stack.Name, target)],
    preview,
    apply: migrate,
  });
}

async function planMigration(session: Session, target: Environment, choice?: DataChoice): Promise<Migration> {
  const { ctx, environment, stack, source, label } = session;
  if (target.Id === environment.Id) refuse(`The ${label} is there already.`, 'Name another target_environment.');
  const { before, mounts, anonymous } = await planDeparture(session, 'migration');
  const to = { environment: target, name: stack.Name };
  await checkNewStack(ctx, { ...to, source, seen: source });
  const isSpread = source.type === 'swarm' && choice === 'copy' && (await listNodes(ctx, target)).length > 1;
  const losses = await checkoutLosses(session, mounts);
  const decided = await decideData(ctx, {
    environment,
    target,
    choice,
    losses,
    whyNoCopy: isSpread ? `Swarm may run it on any node of ${target.Name}` : undefined,
    moves: movesToOtherHost(mounts, versionOf(session, source)).filter(
      ({ from }) => !losses.some(({ mount }) => isSameStorage(mount, from)),
    ),
  });
  // Each is copied under its old name.
  const attachments = anonymous.filter(({ mount }) => decided.copies.some(({ from }) => from.name === mount.name));
  const isEditable = editableIn(source);
  if (source.type === 'swarm' && attachments.some(({ service, mount }) => mount.replica || !isEditable(service)))
    refuse(
      'Swarm cannot be given a copy of an anonymous volume that the file does not name. Nothing was changed.',
      'First give the path a named volume, by stack_update with data: "copy".',
    );
  const pinned = await withRunningImages(session, target, before, source);
  await refuseUnpullable(ctx, target, servicesOf(pinned.source));
  const isMadeAnew = isPlain(session, mounts);
  const preparation = isMadeAnew ? undefined : await planPreparation(session, before, pinned, attachments);
  const remains = keepsData(mounts) ? await remainsOf(session, mounts, losses) : [];
  const notes = [...decided.notes, ...pinned.notes, ...remains.map((note) => `On ${environment.Name}: ${note}`)];
  return { to, before, mounts, anonymous, data: { ...decided, attachments }, pinned, isMadeAnew, preparation, notes };
}

function preview({ to, mounts, data, isMadeAnew, preparation, notes }: Migration, { label }: Session): Result {
  const steps = [
    preparation && 'deploy it once where it is, to name its volumes or images in the file',
    keepsData(mounts) && 'stop it',
    data.copies.length > 0 && 'copy its data',
    isMadeAnew
      ? 'deploy it there, and remove the original once that is healthy'
      : 'have Portainer move it, and move it back unless it comes up healthy',
  ];
  return text(`Would move ${label} to ${to.environment.Name}: ${steps.filter(Boolean).join(', ')}.`, {
    notes: notes.map((note) => `Once applied: ${note}`),
  });
}

async function migrate(plan: Migration, session: Session): Promise<Result> {
  const { ctx, source, label } = session;
  const { pinned, before, notes } = plan;
  const target = plan.to.environment;
  // The original runs on meanwhile. A git stack's images may come from files that we cannot read.
  if (!source.isFileFixed) await pullFor(ctx, target, servicesOf(pinned.source), [], source.type === 'swarm');
  const summary = `moved to ${target.Name}`;
  const report = (after: ServiceState[]): Result =>
    outcome(ctx, {
      done: `Moved ${label} to ${target.Name}`,
      before,
      after,
      notes: [reachableAt(ctx, target, after), ...notes],
      whenUnwell: UNWELL_BEFORE,
    });
  return plan.isMadeAnew
    ? report(await moveToNewRecord(session, plan, pinned, summary))
    : moveRecord(session, plan, summary, report);
}

/** An orphan has nowhere to move from. It is tied to the environment, where it may be running still. */
function adopt(ctx: Context, stack: Stack, target: Environment): Promise<Result> {
  const label = stackLabel(stack.Name, target);
  const state = (isRunning: boolean): string =>
    isRunning ? 'with the containers that run there under its name' : 'stopped';
  return write<undefined, boolean>(ctx, {
    locks: [lock('stack', stack.Name, target), lock('stack', String(stack.Id))],
    check: 'stack_inspect',
    read: async () => undefined,
    async plan() {
      if (await stackAt(ctx, { environment: target, name: stack.Name }))
        refuse(`There is a ${label} already.`, 'Choose another environment.');
      return Boolean(await projectNamed(ctx, target, stack.Name));
    },
    preview: (isRunning) => text(`Would make the orphan the ${label}, ${state(isRunning)}.`),
    async apply(orphanedRunning) {
      const swarmId = typeOf(stack) === 'swarm' ? await requireSwarmId(ctx, target) : undefined;
      await ctx.portainer.put(
        `${stackPath(stack)}/associate`,
        {},
        { query: { endpointId: target.Id, swarmId, orphanedRunning } },
      );
      const now = await stackAt(ctx, { environment: target, name: stack.Name });
      if (!now) toolError(`Portainer accepted it, but lists no ${label}.`, 'See stack_list.');
      return text(`The orphan is now the ${label}, ${state(now.Status !== STATUS.stopped)}.`, {
        notes: ['Volumes do not move.'],
      });
    },
  });
}
