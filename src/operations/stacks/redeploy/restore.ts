// Putting a stack back after a deploy that failed. What Portainer leaves behind differs by version and by type.
import { isDeepStrictEqual } from 'node:util';
import { byName } from '../../../base/collections.ts';
import { messageOf } from '../../../base/errors.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import { type Result, text } from '../../../output/result.ts';
import { canPreview, cloneAdvice, fetchFile, repositoryOf } from '../../../portainer/stacks/git.ts';
import { deployFile, deployFromGit, isSwarmTaskFailure, setRunning } from '../../../portainer/stacks/requests.ts';
import { baseRevision, DEPLOY_LIMIT_MS, readStored, type Stored } from '../../../portainer/stacks/stored.ts';
import { keptReplicas, scaledSince, workloadName } from '../runtime/replicas.ts';
import { serviceLines, undecided } from '../runtime/report.ts';
import type { Captured, ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { restoreGitSettings } from './git-target.ts';

export interface Failure {
  readonly reason: string;
  /** What Portainer holds after it. */
  readonly stored: Stored;
  readonly captured: Captured;
  /** Brings back the old image tags and the old services. */
  undo(): Promise<void>;
}

export async function restore(
  session: Session,
  { before }: { readonly before: readonly ServiceState[] },
  failure: Failure,
): Promise<Result> {
  const { ctx, stack, source, runtime, label } = session;
  ctx.progress(`the deploy failed; putting ${stack.Name} back`);
  const troubles: string[] = [];
  // One step's failure must not keep the others from being tried.
  const attempt = (step: Promise<unknown>): Promise<unknown> => step.catch((error) => troubles.push(messageOf(error)));
  await attempt(failure.undo());
  const isDamaged = troubles.length > 0 || isMissingAny(await runtime.observe(source), before);
  await attempt(
    isFromGit(stack) ? restoreGit(session, failure.stored) : restoreFile(session, failure.stored, isDamaged),
  );
  await mend(session, failure.captured, source, before);
  let now = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  if (stack.Status === STATUS.stopped && now.stack.Status !== STATUS.stopped) {
    await attempt(setRunning(ctx, stack, 'stop'));
    now = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  }
  // A Swarm service or a workload that has its old spec again looks untouched while its tasks are still starting.
  const after = await runtime.settle(source, source.type === 'compose' ? before : []);
  const isBack = hasSameRecord(now, session) && runsAgain(after, before);
  const verdict = isBack
    ? `It was put back as it was${stack.Status === STATUS.stopped ? ', stopped' : ''}:`
    : `It could not be put back in full${troubles.length > 0 ? ` (${troubles.join('; ')})` : ''}:`;
  return text(
    [`The deploy of the ${label} failed: ${failure.reason.trim()}`, verdict, ...serviceLines(after, before)].join('\n'),
    {
      failed: true,
      notes: [
        isFromGit(stack) &&
          now.content !== session.content &&
          'Portainer cannot go back a commit, so its checkout stays at the one that failed: revert or fix it in git before the next start or redeploy.',
        undecided(after),
        now.stack.Status === STATUS.error && 'Portainer shows the stack as failed until its next successful deploy.',
        !isFromGit(stack) && `Its base_revision is now ${baseRevision(now)}.`,
        isBack
          ? (cloneAdvice(failure.reason) ?? 'Remove the cause and call again.')
          : 'See stack_inspect; stack_rollback with a revision deploys a kept state.',
      ],
    },
  );
}

/** Repairs what any deploy of `deployed` breaks. Returns `before` without the services that are now scaling back. */
export async function mend(
  { ctx, runtime, source }: Session,
  captured: Captured,
  deployed: StackSource,
  before: readonly ServiceState[],
): Promise<ServiceState[]> {
  const scaled = scaledSince(before, source, deployed);
  try {
    await captured.mend?.(deployed);
    for (const { name, live } of scaled) await runtime.scale?.(deployed, name, live);
    for (const note of keptReplicas(scaled)) ctx.note(note);
  } catch (error) {
    ctx.note(`Anonymous volumes, shared networks or replica counts may not be as they were: ${messageOf(error)}`);
  }
  return before.filter((state) => !scaled.some(({ name }) => name === workloadName(state.name)));
}

function isMissingAny(now: readonly ServiceState[], before: readonly ServiceState[]): boolean {
  const present = byName(now);
  return before.some(({ name, instance }) => instance && !present.get(name)?.instance);
}

function runsAgain(after: readonly ServiceState[], before: readonly ServiceState[]): boolean {
  const present = byName(after);
  return before.every(
    ({ name, level }) => level !== 'ok' || ['ok', 'warning'].includes(present.get(name)?.level ?? ''),
  );
}

export function hasSameRecord(a: Stored, b: Stored): boolean {
  const record = ({ stack, content }: Stored): unknown => [stack.Env ?? [], stack.GitConfig?.ReferenceName ?? content];
  return isDeepStrictEqual(record(a), record(b));
}

/** The services are back already, so deploying the old file restarts nothing. */
async function restoreFile(session: Session, left: Stored, isDamaged: boolean): Promise<void> {
  const { ctx, stack, source, runtime } = session;
  const isMarkedFailed = left.stack.Status === STATUS.error && stack.Status === STATUS.active;
  if (hasSameRecord(left, session) && !isMarkedFailed && !isDamaged && source.type !== 'kubernetes') return;
  // Portainer would find the failed tasks, and refuse the old file for them.
  if (source.type === 'swarm') await runtime.settle(source, []);
  const failure = await deployFile(ctx, stack, source);
  if (failure && !isSwarmTaskFailure(failure)) throw new Error(`the old file does not deploy either: ${failure}`);
}

/** A redeploy restarts everything, so it is used only to bring back the checkout of another reference. */
async function restoreGit(session: Session, left: Stored): Promise<void> {
  const { ctx, stack, source, content } = session;
  await restoreGitSettings(session, left.stack);
  const repository = repositoryOf(stack);
  if (!repository || left.content === content || !canPreview(repository) || stack.Status === STATUS.stopped) return;
  const { file } = await fetchFile(ctx, repository, [repository.ReferenceName]);
  if (file === content) await deployFromGit(ctx, stack, source, repository);
}
