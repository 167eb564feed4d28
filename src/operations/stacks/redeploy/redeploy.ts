// Taking an existing stack to another state: keep the old state, pull, deploy, and then report or put back.

import { byName } from '../../../base/collections.ts';
import { messageOf, refuse } from '../../../base/errors.ts';
import { portsOverlap, type Service, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { describeRef } from '../../../model/kubernetes-objects.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { LostReply } from '../../../portainer/failure.ts';
import { type Repository, shortCommit, shortReference } from '../../../portainer/stacks/git.ts';
import { deployFile, deployFromGit, isSwarmTaskFailure } from '../../../portainer/stacks/requests.ts';
import { DEPLOY_LIMIT_MS, readStored, type Stored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { NOTHING_PULLED, type Pulled, pullFor } from '../runtime/host-images.ts';
import { droppedObjects } from '../runtime/kubernetes.ts';
import { newFaults, outcome } from '../runtime/report.ts';
import { type Captured, isWell, type ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { saveGitTarget } from './git-target.ts';
import type { Redeploy } from './plan.ts';
import { hasSameRecord, mend, restore } from './restore.ts';

interface Prepared {
  readonly captured: Captured;
  readonly repository?: Repository;
}

/** How a deploy went. `after` is empty when Portainer gave up before the services were its concern. */
interface Deployed {
  readonly stored: Stored;
  readonly after: readonly ServiceState[];
  readonly failure?: string;
}

export async function redeploy(plan: Redeploy, session: Session): Promise<Result> {
  const { runtime, history, source } = session;
  const base = await keep(history, session, plan.before, AS_FOUND);
  const pulled = await pull(plan, session);
  const prepared = await prepare(plan, session).catch(async (error: unknown) => {
    if (!(error instanceof LostReply)) await pulled.undo();
    throw error;
  });
  const seen = plan.git?.seen ?? plan.source;
  if (takesOverFromDropped(source, seen)) await runtime.removeDropped(source, seen);
  const deployed = await deploy(plan, session, pulled, prepared);
  const { stored, after, failure = '' } = deployed;
  const rejected = newFaults(after, plan.before).filter(({ isRejected }) => isRejected);
  if (rejected.length === 0 && (!failure || isSwarmTaskFailure(failure))) return report(plan, session, deployed, base);
  return restore(session, plan, {
    reason: rejected.map(({ name, image, state }) => `${name} (${image?.reference}): ${state}`).join('; ') || failure,
    stored,
    captured: prepared.captured,
    undo: () => pulled.undo().then(() => prepared.captured.revive(plan.git ? sourceOf(stored) : plan.source)),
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

async function prepare({ git }: Redeploy, session: Session): Promise<Prepared> {
  const { ctx, stack, runtime, source, label } = session;
  const captured = await runtime.capture(source);
  // A pull can take minutes, and Portainer has no version check of its own.
  if (!hasSameRecord(await readStored(ctx, stack, DEPLOY_LIMIT_MS), session))
    refuse(`Someone else changed the ${label} just now, so this change was not sent.`, 'Call again.');
  return { captured, repository: git && (await saveGitTarget(session, git, source)) };
}

/** Portainer leaves a renamed service running under its old name, where it holds the port that the new one needs. */
function takesOverFromDropped(from: StackSource, to: StackSource): boolean {
  const [had, has] = [servicesOf(from), byName(servicesOf(to))];
  const collide = (old: Service, fresh: Service): boolean =>
    (old.containerName !== undefined && old.containerName === fresh.containerName) ||
    old.ports.some((held) => fresh.ports.some((wanted) => portsOverlap(held, wanted)));
  return had.some((old) => !has.has(old.name) && [...has.values()].some((fresh) => collide(old, fresh)));
}

async function deploy(
  plan: Redeploy,
  session: Session,
  pulled: Pulled,
  { captured, repository }: Prepared,
): Promise<Deployed> {
  const { ctx, stack, runtime } = session;
  const { source, git, before, pull: wanted = [] } = plan;
  const send = async (): Promise<Omit<Deployed, 'after'>> => ({
    failure: await (repository
      ? deployFromGit(ctx, stack, source, repository, wanted === 'all' && !git?.isSeen)
      : deployFile(ctx, stack, source)),
    stored: await readStored(ctx, stack, DEPLOY_LIMIT_MS),
  });
  const sent = await send();
  if (sent.failure && !isSwarmTaskFailure(sent.failure)) return { ...sent, after: [] };
  const deployed = git ? { ...(git.seen ?? source), file: sent.stored.content } : source;
  if (plan.removesDropped) await runtime.removeDropped(session.source, deployed);
  await runtime.runPulled?.(pulled.digests, wanted === 'all' ? before.map(({ name }) => name) : wanted, before);
  const unscaled = await mend(session, captured, deployed, before);
  const after = await runtime.settle(deployed, unscaled);
  if (!sent.failure || !after.every(isWell)) return { ...sent, after };
  // Portainer may blame a task that failed long ago. Once the services run, the same deploy is accepted and stored.
  const resent = await send();
  return { ...resent, after: await runtime.settle(deployed, await mend(session, captured, deployed, before)) };
}

async function report(
  plan: Redeploy,
  session: Session,
  { stored, after, failure }: Deployed,
  base?: number,
): Promise<Result> {
  const { ctx, history, label } = session;
  const revision = await keep(history, stored, after, plan.event, plan.pins).catch(
    (error) => void ctx.note(messageOf(error)),
  );
  const isUndoable = base !== undefined && revision !== undefined && revision !== base;
  const [earlier, now] = [byName(plan.before), byName(after)];
  const unhooked = plan.hooked?.filter((name) => earlier.get(name)?.instance !== now.get(name)?.instance) ?? [];
  return outcome(ctx, {
    done: `${plan.verb} ${label}${isUndoable ? ` (revision ${base} -> ${revision})` : ''}`,
    lines: [...commitLines(session, stored), ...plan.lines],
    before: plan.before,
    after,
    notes: [
      ...plan.notes,
      !plan.removesDropped && leftovers(session, sourceOf(stored), after),
      unhooked.length > 0 && `The container webhook of ${some(unhooked)} went with its old container: create it again.`,
      failure &&
        !plan.git &&
        'Portainer went back to the old file while the services keep the new settings, so the next stack_update starts from the old file.',
    ],
    whenUnwell: `It was not rolled back, since data may have migrated. See logs, then fix it with stack_update${isUndoable ? ' or undo it with stack_rollback' : ''}.`,
  });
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
