// Taking an existing stack to another state: pull, keep the old state, deploy, and then report or put back.
import { type Service, servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { maskedFileDiff } from '../../secrets/diff.ts';
import { messageOf, refuse } from '../../tool/errors.ts';
import { guardStack } from '../docker/lifeline.ts';
import { LostReply } from '../failure.ts';
import { describeRef } from '../kubernetes/objects.ts';
import { shortCommit, shortReference } from './git.ts';
import { type GitTarget, saveGitTarget } from './git-target.ts';
import type { RevisionEvent } from './history-format.ts';
import { NOTHING_PULLED, type Pulled, pullFor } from './host-images.ts';
import { droppedObjects } from './kubernetes-runtime.ts';
import { newFaults, outcome } from './report.ts';
import { deployFile, deployFromGit, isSwarmTaskFailure } from './requests.ts';
import { restore } from './restore.ts';
import { AS_FOUND, keep, type Pins } from './revisions.ts';
import { byName, type ServiceState } from './runtime.ts';
import type { Session } from './session.ts';
import { concealVariables, DEPLOY_LIMIT_MS, readStored, type Stored, sourceOf } from './stored.ts';

export interface Target {
  /** What Portainer is to store. */
  readonly source: StackSource;
  readonly git?: GitTarget;
  /** The services whose images are pulled even though the host has them. */
  readonly pull?: 'all' | readonly string[];
  readonly pins?: Pins;
  /** Removes the services that the new file lacks, whatever the stack's prune setting. */
  readonly removesDropped?: boolean;
  readonly event: RevisionEvent;
  readonly verb: string;
  /** What changes, masked. */
  readonly lines: readonly string[];
  readonly notes: readonly (string | false | undefined)[];
}

export interface Redeploy extends Target {
  readonly before: readonly ServiceState[];
}

/** The checks that need the environment. They change nothing. */
export async function planRedeploy(
  session: Session,
  target: Target,
  before: readonly ServiceState[],
): Promise<Redeploy> {
  const { ctx, environment, stack, runtime } = session;
  concealVariables(ctx, stack.Name, target.source);
  await Promise.all([
    target.source.type !== 'kubernetes' && guardStack(ctx, environment, stack.Name, 'recreate'),
    target.git?.isSeen !== false && runtime.check(target.git?.seen ?? target.source),
  ]);
  return { ...target, before };
}

export function refuseStopped({ label, stack }: Session): never {
  return refuse(
    `The ${label} is stopped, and Portainer would start it to store this change. Nothing was changed.`,
    `Pass start: true to change and start ${stack.Name}.`,
  );
}

export async function previewRedeploy(plan: Redeploy, { ctx, label, source }: Session): Promise<Result> {
  const pushed = plan.git && (await maskedFileDiff(source.file, plan.git.file, ctx.policy()));
  const earlier = byName(servicesOf(source));
  const images = servicesOf(plan.source).flatMap(({ name, image }) => {
    const was = earlier.get(name);
    return was?.image === image ? [] : `${name}: ${was ? `${was.image} -> ${image}` : `${image}, new`}`;
  });
  const pulls = plan.pull ? [`pull: ${plan.pull === 'all' ? 'every image' : some(plan.pull)}`] : [];
  const lines = [...(pushed ? [pushed] : []), ...plan.lines, ...images, ...pulls];
  return text([`Would redeploy ${label}${lines.length > 0 ? ':' : ' as it is.'}`, ...lines].join('\n'), {
    notes: plan.notes,
  });
}

export async function redeploy(plan: Redeploy, session: Session): Promise<Result> {
  const { ctx, runtime, history, source } = session;
  const { before } = plan;
  const base = await keep(history, session, before, AS_FOUND);
  const pulled = await pull(plan, session);
  const revive = await runtime.capture(source);
  let sent: Awaited<ReturnType<typeof send>>;
  try {
    sent = await send(plan, session, pulled);
  } catch (error) {
    if (!(error instanceof LostReply)) await pulled.undo();
    throw error;
  }
  const { stored, after, failure } = sent;
  const rejected = newFaults(after, before).filter(({ isRejected }) => isRejected);
  if (rejected.length > 0 || (failure && !isSwarmTaskFailure(failure))) {
    const reason = rejected.map(({ name, image, state }) => `${name} (${image?.reference}): ${state}`).join('; ');
    return restore(session, plan, {
      reason: reason || (failure ?? ''),
      stored,
      undo: () => pulled.undo().then(() => revive(plan.git ? sourceOf(stored) : plan.source)),
    });
  }
  const revision = await keep(history, stored, after, plan.event, plan.pins).catch(
    (error) => void ctx.note(messageOf(error)),
  );
  const isUndoable = base !== undefined && revision !== undefined && revision !== base;
  return outcome({
    done: `${plan.verb} ${session.label}${isUndoable ? ` (revision ${base} -> ${revision})` : ''}`,
    lines: [...commitLines(session, stored), ...plan.lines],
    before,
    after,
    notes: [
      ...plan.notes,
      !plan.removesDropped && leftovers(session, sourceOf(stored), after),
      failure &&
        `Portainer marks this deploy as failed${plan.git ? '' : ' and went back to the old file'}, while the services keep the new settings${plan.git ? '' : ': the next stack_update starts from that file'}.`,
    ],
    whenUnwell: `It was not rolled back, since data may have migrated. See logs, then fix it with stack_update${isUndoable ? ' or undo it with stack_rollback' : ''}.`,
  });
}

/** Portainer's own pull recreates every container, and its failure can remove them all. Ours does neither. */
async function pull({ source, git, pull: wanted = [] }: Redeploy, session: Session): Promise<Pulled> {
  if (source.type === 'kubernetes') return NOTHING_PULLED;
  const services = servicesOf(git?.seen ?? source);
  const isSure = git?.isSeen !== false;
  const refresh = wanted !== 'all' ? wanted : isSure ? services.map(({ name }) => name) : [];
  const earlier = byName(servicesOf(session.source));
  // Without the repository's files, the last deployed one is a guess that holds only for what the caller named.
  const isNamed = ({ name, image }: Service): boolean => refresh.includes(name) || image !== earlier.get(name)?.image;
  return pullFor(
    session.ctx,
    session.environment,
    isSure ? services : services.filter(isNamed),
    refresh,
    source.type === 'swarm',
  );
}

async function send(
  plan: Redeploy,
  session: Session,
  pulled: Pulled,
): Promise<{ stored: Stored; after: ServiceState[]; failure?: string }> {
  const { ctx, stack, runtime } = session;
  const { source, git, before, pull: wanted = [] } = plan;
  const repository = git && (await saveGitTarget(session, git, session.source));
  const deploy = (): Promise<string | undefined> =>
    repository
      ? deployFromGit(ctx, stack, source, repository, wanted === 'all' && !git?.isSeen)
      : deployFile(ctx, stack, source);
  let failure = await deploy();
  let stored = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  if (failure && !isSwarmTaskFailure(failure)) return { stored, after: [], failure };
  const deployed = git ? { ...(git.seen ?? source), file: stored.content } : source;
  if (plan.removesDropped) await runtime.removeDropped(session.source, deployed);
  await runtime.runPulled?.(pulled.digests, wanted === 'all' ? before.map(({ name }) => name) : wanted, before);
  const after = await runtime.settle(deployed, before);
  // Portainer may blame a task that failed long ago. Once the services run, the same deploy is accepted and stored.
  if (failure && after.every(({ level }) => level === 'ok' || level === 'idle')) {
    failure = await deploy();
    stored = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  }
  return { stored, after, failure };
}

function commitLines({ stack: { GitConfig: was } }: Stored, { stack: { GitConfig: now } }: Stored): string[] {
  if (!was || !now) return [];
  const commit =
    was.ConfigHash === now.ConfigHash
      ? `${shortCommit(now.ConfigHash)}, as before`
      : `${shortCommit(was.ConfigHash)} -> ${shortCommit(now.ConfigHash)}`;
  return [`commit on ${shortReference(now.ReferenceName)}: ${commit}`];
}

function leftovers({ source, stack }: Session, now: StackSource, after: readonly ServiceState[]): string | undefined {
  const [had, has] = [byName(servicesOf(source)), byName(servicesOf(now))];
  const left =
    now.type === 'kubernetes'
      ? droppedObjects(source, now, stack.Namespace).map(describeRef)
      : after.filter(({ name, instance }) => instance && had.has(name) && !has.has(name)).map(({ name }) => name);
  const tool = now.type === 'kubernetes' ? 'k8s_delete' : 'docker_remove';
  return left.length > 0
    ? `No longer in the file, but not removed by Portainer: ${some(left)}. Use ${tool}.`
    : undefined;
}
