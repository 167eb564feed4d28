import { refuse, toolError } from '../../../base/errors.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import { STATUS, type Stack, typeOf } from '../../../model/stacks.ts';
import type { Mounts } from '../../../model/storage.ts';
import { type Result, text } from '../../../output/result.ts';
import { listNodes } from '../../../portainer/docker/swarm.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { blockingFailure, onEnvironment } from '../../../portainer/stacks/requests.ts';
import { readStored, stackPath } from '../../../portainer/stacks/stored.ts';
import { resolveEnvironment } from '../../../toolkit/environments.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { lock } from '../../../toolkit/locks.ts';
import { write } from '../../../toolkit/write.ts';
import { carry } from '../../data/carry.ts';
import { compareMounts, movesToOtherHost } from '../../data/continuity.ts';
import type { DataChoice, DataPlan } from '../../data/decide.ts';
import { decideData } from '../../data/decide.ts';
import { keepingVolumes } from '../../data/swarm-volumes.ts';
import { type Located, projectNamed } from '../find.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { planRedeploy } from '../redeploy/plan.ts';
import { redeploy } from '../redeploy/redeploy.ts';
import { knownMounts, versionOf } from '../redeploy/stack-data.ts';
import { ComposeRuntime } from '../runtime/compose.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import { pullFor } from '../runtime/host-images.ts';
import { reattach } from '../runtime/reattach.ts';
import { outcome } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { runtimeOf } from '../runtime/runtimes.ts';
import { changeStack, type Session, stackLabel } from '../session.ts';
import { checkNewStack, requireSwarmId, stackAt } from './create.ts';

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
    preview: ({ data }, { label }) =>
      text(`Would deploy ${label} on ${target.Name}, then remove it where it is.`, {
        notes: data.notes.map((note) => `Once applied: ${note}`),
      }),
    apply: (plan, session) => migrate(session, target, plan),
  });
}

interface Migration {
  readonly before: readonly ServiceState[];
  readonly mounts: Mounts;
  readonly data: DataPlan;
  /** The anonymous volumes that are copied, each under its old name. */
  readonly anonymous: readonly Attachment[];
}

async function planMigration(session: Session, target: Environment, choice?: DataChoice): Promise<Migration> {
  const { ctx, environment, stack, source, runtime, label } = session;
  if (target.Id === environment.Id) refuse(`The ${label} is there already.`, 'Name another target_environment.');
  if (stack.Status === STATUS.stopped)
    refuse(`The ${label} is stopped, and a migration would start it.`, 'Start it first.');
  await guardStack(ctx, environment, stack.Name, 'remove');
  await checkNewStack(ctx, { environment: target, name: stack.Name, source, seen: source });
  const before = await runtime.observe(source);
  const mounts = await knownMounts(session, before);
  const version = versionOf(session, source);
  const { attachments } = compareMounts(mounts, version, version);
  const isSpread = source.type === 'swarm' && choice === 'copy' && (await listNodes(ctx, target)).length > 1;
  const whyNoCopy = isSpread ? `Swarm may run it on any node of ${target.Name}` : undefined;
  const data = await decideData(ctx, {
    environment,
    target,
    choice,
    whyNoCopy,
    moves: movesToOtherHost(mounts, version),
  });
  const anonymous = attachments.filter(({ mount }) => data.copies.some(({ from }) => from.name === mount.name));
  const isEditable = editableIn(source);
  if (source.type === 'swarm' && anonymous.some(({ service, mount }) => mount.replica || !isEditable(service)))
    refuse(
      'Swarm cannot be given a copy of an anonymous volume that the file does not name. Nothing was changed.',
      'First give the path a named volume, by stack_update with data: "copy".',
    );
  return { before, mounts, data, anonymous };
}

/** Portainer moves the file as it is stored, so the volumes are named in it first, by a deploy where the stack is. */
async function withVolumesInFile(session: Session, { before, anonymous }: Migration): Promise<Session | Result> {
  const { ctx, stack } = session;
  const source = anonymous.length > 0 ? withStorageInFile(ctx, session.source, anonymous) : session.source;
  if (source.file === session.content) return session;
  const event = { event: 'update', summary: 'named its volumes' } as const;
  const plan = await planRedeploy(
    session,
    { source, event, verb: 'Prepared the move of', lines: [], notes: [] },
    before,
  );
  const result = await redeploy(plan, session);
  if (result.failed || session.authorship.isOvertaken) return { ...result, failed: true };
  return { ...session, ...(await readStored(ctx, stack, DEPLOY_LIMIT_MS)), source };
}

async function migrate(given: Session, target: Environment, plan: Migration): Promise<Result> {
  const { ctx, environment, stack, runtime, history, label } = given;
  const { data, mounts } = plan;
  await keep(history, given, plan.before, AS_FOUND);
  // A git stack's images may come from files that we cannot read.
  if (!given.source.isFileFixed)
    await pullFor(ctx, target, servicesOf(given.source), [], given.source.type === 'swarm');
  const session = await withVolumesInFile(given, plan);
  if (!('stack' in session)) return session;
  const { source } = session;
  const there = runtimeOf(ctx, target, source.type, stack);
  const body = {
    EndpointID: target.Id,
    SwarmID: source.type === 'swarm' ? await requireSwarmId(ctx, target) : undefined,
  };
  const project = new ComposeProject(ctx, environment, stack.Name);
  const stopped = source.type === 'compose' ? await project.stoppedAmong(await project.containers()) : [];
  await keepingVolumes(ctx, environment, source.type === 'swarm' ? [...mounts.values()].flat() : [], async () => {
    const resume = await carry(ctx, { environment, target, stack: stack.Name, copies: data.copies });
    const before = await runtime.observe(source);
    ctx.progress(`Portainer is deploying ${stack.Name} on ${target.Name}`);
    const request = ctx.portainer.post(`${stackPath(stack)}/migrate`, body, onEnvironment(environment.Id));
    const failure = await blockingFailure(request, 400, 403, 409);
    if (!failure) return;
    // Portainer may have failed only at removing the original, and then the copy can be all that runs.
    const isIntact = (await runtime.observe(source)).every(({ name, instance }) =>
      before.some((was) => was.name === name && was.instance === instance),
    );
    if (isIntact) await there.removeDropped(source, { ...source, file: '' }).finally(resume);
    toolError(
      `The migration to ${target.Name} failed: ${failure}\n${isIntact ? `The ${label} runs as before.` : `Parts of it may now run on both.`}`,
      isIntact ? 'Remove the cause and call again.' : 'See both with stack_list.',
    );
  });
  const moved = new ComposeProject(ctx, target, stack.Name);
  if (source.type === 'compose') await reattach(moved, source, plan.anonymous);
  const after = await (there instanceof ComposeRuntime
    ? there.settle(source, [], await moved.stopAgain(stopped))
    : there.settle(source, []));
  await keep(history, await readStored(ctx, stack, DEPLOY_LIMIT_MS), after, {
    event: 'update',
    summary: `moved to ${target.Name}`,
  });
  return outcome(ctx, {
    done: `Moved ${label} to ${target.Name}`,
    before: plan.before,
    after,
    notes: data.notes,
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
