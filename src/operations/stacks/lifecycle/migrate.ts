import { refuse, toolError } from '../../../base/errors.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import { STATUS, type Stack, typeOf } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { blockingFailure, onEnvironment } from '../../../portainer/stacks/requests.ts';
import { DEPLOY_LIMIT_MS, readStored, stackPath } from '../../../portainer/stacks/stored.ts';
import { resolveEnvironment } from '../../../toolkit/environments.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { type Located, projectNamed } from '../find.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { pullFor } from '../runtime/host-images.ts';
import { outcome } from '../runtime/report.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { changeStack, type Session, stackLabel } from '../session.ts';
import { checkNewStack, requireSwarmId, stackAt } from './create.ts';
import { volumesOf } from './remains.ts';

export async function migrateStack(ctx: Context, located: Located, wanted: string): Promise<Result> {
  const target = await resolveEnvironment(ctx, wanted, 'docker');
  if (!located.environment) return adopt(ctx, located.stack, target);
  return changeStack(ctx, located, {
    plan: (session) => planMigration(session, target),
    alsoLocks: () => [lock('stack', located.stack.Name, target)],
    preview: (note, { label }) =>
      text(`Would deploy ${label} on ${target.Name}, then remove it where it is.`, { notes: [note] }),
    apply: (note, session) => migrate(session, target, note),
  });
}

/** Returns what to say about the data. */
async function planMigration(session: Session, target: Environment): Promise<string> {
  const { ctx, environment, stack, source, label } = session;
  if (target.Id === environment.Id) refuse(`The ${label} is there already.`, 'Name another target_environment.');
  if (stack.Status === STATUS.stopped)
    refuse(`The ${label} is stopped, and a migration would start it.`, 'Start it first.');
  await guardStack(ctx, environment, stack.Name, 'remove');
  await checkNewStack(ctx, { environment: target, name: stack.Name, source, seen: source });
  const staying = Object.values(await volumesOf(session)).flat();
  return `Volumes do not move${staying.length > 0 ? `: ${some(staying)} stay on ${environment.Name}, and the stack starts on ${target.Name} without their data` : ''}.`;
}

async function migrate(session: Session, target: Environment, note: string): Promise<Result> {
  const { ctx, environment, stack, source, runtime, history, label } = session;
  const before = await runtime.observe(source);
  await keep(history, session, before, AS_FOUND);
  // A git stack's images may come from files that we cannot read.
  if (!source.isFileFixed) await pullFor(ctx, target, servicesOf(source), [], source.type === 'swarm');
  const there = runtimeOf(ctx, target, source.type, stack);
  const body = {
    EndpointID: target.Id,
    SwarmID: source.type === 'swarm' ? await requireSwarmId(ctx, target) : undefined,
  };
  ctx.progress(`Portainer is deploying ${stack.Name} on ${target.Name}`);
  const failure = await blockingFailure(
    ctx.portainer.post(`${stackPath(stack)}/migrate`, body, onEnvironment(environment.Id)),
  );
  if (failure) {
    // Portainer may have failed only at removing the original, and then the copy can be all that runs.
    const isIntact = (await runtime.observe(source)).every(({ name, instance }) =>
      before.some((was) => was.name === name && was.instance === instance),
    );
    if (isIntact) await there.removeDropped(source, { ...source, file: '' });
    toolError(
      `The migration to ${target.Name} failed: ${failure}\n${isIntact ? `The ${label} runs as before.` : `Parts of it may now run on both.`}`,
      isIntact ? 'Remove the cause and call again.' : 'See both with stack_list.',
    );
  }
  const after = await there.settle(source, []);
  await keep(history, await readStored(ctx, stack, DEPLOY_LIMIT_MS), after, {
    event: 'update',
    summary: `moved to ${target.Name}`,
  });
  return outcome(ctx, {
    done: `Moved ${label} to ${target.Name}`,
    before,
    after,
    notes: [note],
    whenUnwell: `See logs, or migrate it back to ${environment.Name}.`,
  });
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
