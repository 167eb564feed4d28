// Putting a stack back after a deploy that failed. What Portainer leaves behind differs by version and by type.

import { byName } from '../../../base/collections.ts';
import { durableStep } from '../../../base/durable.ts';
import { messageOf } from '../../../base/errors.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import { describeStorage } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { Result } from '../../../output/result.ts';
import { text } from '../../../output/result.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { cloneAdvice } from '../../../portainer/stacks/git.ts';
import { setRunning } from '../../../portainer/stacks/requests.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { baseRevision, readStored } from '../../../portainer/stacks/stored.ts';
import type { Pulled } from '../runtime/host-images.ts';
import { serviceLines, undecided } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import type { Attempt, Deployer } from './deployer.ts';
import { hasSameRecord } from './deployer.ts';
import { keepOverwritten, reportOvertaken } from './other-writers.ts';
import type { Redeploy } from './plan.ts';
import { strayedMounts } from './stack-data.ts';

export interface Failure {
  readonly reason: string;
  /** What Portainer holds after it. */
  readonly stored: Stored;
  readonly deployer: Deployer;
  readonly pulled: Pulled;
}

export async function restore(
  session: Session,
  { before, data, source: tried }: Redeploy,
  failure: Failure,
): Promise<Result> {
  const { ctx, stack, runtime, label } = session;
  ctx.progress(`the deploy failed; putting ${stack.Name} back`);
  const troubles: string[] = [];
  const attempt: Attempt = (step) =>
    step.then(
      () => true,
      (error) => !troubles.push(messageOf(error)),
    );
  await attempt(failure.pulled.undo());
  const source = await failure.deployer.putBack(failure.stored, attempt);
  let now = await session.authorship.read();
  if (session.authorship.isOvertaken) return reportOvertaken(session, tried, now, failure.reason);
  const overwritten = await keepOverwritten(session);
  if (stack.Status === STATUS.stopped && now.stack.Status !== STATUS.stopped) {
    await attempt(setRunning(ctx, stack, 'stop'));
    now = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  }
  // A Swarm service or a workload that has its old spec again looks untouched while its tasks are still starting.
  const after = await runtime.settle(source, source.type === 'compose' ? before : []);
  const strayed = strayedMounts({ ...data, moves: [] }, after);
  const isBack = hasSameRecord(now, session, source) && runsAgain(after, before) && strayed.length === 0;
  if (isBack && source.file !== session.content && overwritten.length === 0)
    await attempt(durableStep('amend revision', () => amendFile(session, now)));
  const verdict = isBack
    ? `It was put back as it was${stack.Status === STATUS.stopped ? ', stopped' : ''}:`
    : `It could not be put back in full${troubles.length > 0 ? ` (${troubles.join('; ')})` : ''}:`;
  return text(
    [
      `The deploy of the ${label} failed: ${failure.reason.trim()}`,
      verdict,
      ...serviceLines(after, before),
      ...strayed,
      ...overwritten,
    ].join('\n'),
    {
      failed: true,
      notes: [
        isFromGit(stack) &&
          now.content !== session.content &&
          'Portainer cannot go back a commit, so its checkout stays at the one that failed: revert or fix it in git before the next start or redeploy.',
        data.copies.length > 0 &&
          `The copy in the ${some(data.copies.map(({ to }) => describeStorage(to)))} remains, unused.`,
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

/** Naming a volume in the old file makes no new state, and must not look like someone else's change. */
async function amendFile({ history, stack }: Session, { content }: Stored): Promise<void> {
  const latest = await history.latest(stack);
  if (latest) await history.save(stack, { ...latest, file: content });
}

function runsAgain(after: readonly ServiceState[], before: readonly ServiceState[]): boolean {
  const present = byName(after);
  return before.every(
    ({ name, level }) => level !== 'ok' || ['ok', 'warning'].includes(present.get(name)?.level ?? ''),
  );
}
