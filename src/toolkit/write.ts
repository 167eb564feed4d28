import { applying, currentCall, sleep } from '../base/call.ts';
import { messageOf, Refusal, toolError } from '../base/errors.ts';
import type { Context } from '../context.ts';
import type { Result } from '../output/result.ts';
import { text } from '../output/result.ts';
import { LostReply } from '../portainer/failure.ts';
import { maskedChanges } from '../secrets/diff.ts';
import { checkLimits } from './limits.ts';
import type { Lock } from './locks.ts';
import { describeLock, isHeld, withLocks } from './locks.ts';

import { wayBackOf, withWayBack } from './undo/keep.ts';
import { cannotUndo, type WayBack } from './undo/trail.ts';

export interface Target {
  /** Each thing that the write touches. Writes that share one take turns. */
  readonly locks: readonly Lock[];
  /** What is changed, in words, for answers and the audit line. By default, the first lock: "container web on local". */
  readonly resource?: string;
  /** The read that shows the outcome, such as "stack_inspect". */
  readonly check: string;
}

export interface Write<State, Plan> extends Target {
  /** The current state, read while no other write of ours can touch the resource. */
  read(): Promise<State>;
  /** Merges the request into the state, or refuses. It changes nothing. */
  plan(state: State): Plan | Promise<Plan>;
  /** Things that only the plan shows it to touch. The write then starts again with their locks too. */
  alsoLocks?(plan: Plan, state: State): readonly Lock[];
  /** The answer to `dry_run`. By default it only names the resource. */
  preview?(plan: Plan, state: State): Result | Promise<Result>;
  /** How `undo` takes it back, if not by putting back the things that it locks. It is asked before and after `apply`. */
  wayBack?(plan: Plan, state: State): WayBack | undefined;
  /** Sends the change, waits, reads again, and reports what is true now. It throws if that is a failure. */
  apply(plan: Plan, state: State): Promise<Result>;
}

/** Thrown by an `apply` that has changed nothing yet, and finds that someone else has: the write reads and plans again. */
export class StartOver extends Refusal {
  constructor() {
    super('Someone else keeps changing it, so this change was not sent.', 'Call again.');
  }
}

const MOST_STARTS = 4;

export function resourceIn({ resource, locks }: Target): string {
  return resource ?? locks.slice(0, 1).map(describeLock).join();
}

/** Names these things in the write's line of the timeline. What it locks is named already. */
export function recordTouched(things: readonly Lock[]): void {
  const call = currentCall();
  call.touched ??= [];
  for (const { kind, name, environment } of things) call.touched.push({ kind, name, environmentId: environment?.Id });
}

/** Runs one write. A dry run stops at the preview. Only `apply` can send a change: the client refuses any other. */
export async function write<State, Plan>(ctx: Context, steps: Write<State, Plan>): Promise<Result> {
  const call = currentCall();
  if (!call.mayWrite) {
    await checkLimits(ctx, steps.locks);
    const state = await steps.read();
    const plan = await steps.plan(state);
    if (steps.alsoLocks) await checkLimits(ctx, [...steps.locks, ...steps.alsoLocks(plan, state)]);
    const preview = (await steps.preview?.(plan, state)) ?? text(`Would change ${resourceIn(steps)}.`);
    const wayBack = wayBackOf(ctx, steps.locks, steps.wayBack?.(plan, state));
    if (wayBack && 'cannot' in wayBack) cannotUndo(ctx, wayBack);
    ctx.note('Dry run: nothing was changed.');
    return preview;
  }
  call.check = steps.check;
  call.resource ??= resourceIn(steps);
  const locks = [...steps.locks];
  for (let starts = 1; ; ) {
    const result = await withLocks(ctx, locks, async () => {
      await checkLimits(ctx, locks);
      const state = await steps.read();
      const plan = await steps.plan(state);
      const missing = steps.alsoLocks?.(plan, state).filter((each) => !isHeld(each)) ?? [];
      locks.push(...missing);
      if (missing.length > 0) return undefined;
      recordTouched(locks);
      const wayBack = (): WayBack | undefined => steps.wayBack?.(plan, state);
      return withWayBack(ctx, locks, wayBack, () => applyAudited(ctx, steps, plan, state));
    }).catch((error: unknown) => {
      if (!(error instanceof StartOver) || ++starts > MOST_STARTS) throw error;
      ctx.note(`Someone else changed ${resourceIn(steps)} just before, so this builds on their change.`);
    });
    if (result) return result;
  }
}

async function applyAudited<State, Plan>(
  ctx: Context,
  steps: Write<State, Plan>,
  plan: Plan,
  state: State,
): Promise<Result> {
  const { user, tool } = currentCall();
  const audit = (outcome: string, error?: string): void =>
    ctx.log.audit('write', { user, tool, resource: resourceIn(steps), outcome, error });
  try {
    const result = await applying(() => steps.apply(plan, state));
    audit(result.failed ? 'failed' : 'done');
    return result;
  } catch (error) {
    audit(error instanceof LostReply ? 'unknown' : 'failed', messageOf(error).slice(0, 300));
    throw error instanceof LostReply && state !== undefined ? await reportLostReply(ctx, error, steps, state) : error;
  }
}

async function reportLostReply<State>(
  ctx: Context,
  lost: LostReply,
  steps: Target & Pick<Write<State, unknown>, 'read'>,
  before: State,
): Promise<never> {
  await sleep(1000);
  const now = await steps.read().then((after) => {
    const changes = maskedChanges(before, after ?? {}, ctx.policy());
    return changes.length > 0
      ? `it has changed:\n${changes.slice(0, 15).join('\n')}\n`
      : 'what was read of it is unchanged so far.';
  }, messageOf);
  return toolError(
    `${lost.problem} The change was not sent again. Reading ${resourceIn(steps)} now: ${now}`,
    `Confirm with ${steps.check} before repeating it.`,
  );
}
