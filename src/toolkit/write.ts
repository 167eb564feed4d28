import { currentCall, currentSignal, sleep } from '../base/call.ts';
import { messageOf, toolError } from '../base/errors.ts';
import type { Context } from '../context.ts';
import type { Result } from '../output/result.ts';
import { LostReply } from '../portainer/failure.ts';
import { maskedChanges } from '../secrets/diff.ts';

export interface Target {
  /** Names the thing, such as "stack web on local". Writes to one resource run one at a time. */
  readonly resource: string;
  /** The read that shows the outcome, such as "stack_inspect". */
  readonly check: string;
}

export interface Write<State, Plan> extends Target {
  /** The current state, read while no other write of ours can touch the resource. */
  read(): Promise<State>;
  /** Merges the request into the state, or refuses. It changes nothing. */
  plan(state: State): Plan | Promise<Plan>;
  /** The answer to `dry_run`. A tool without that argument leaves this out. */
  preview?(plan: Plan, state: State): Result | Promise<Result>;
  /** Sends the change, waits, reads again, and reports what is true now. It throws if that is a failure. */
  apply(plan: Plan, state: State): Promise<Result>;
}

/** Runs one write. A call with `dry_run: true` stops at the preview, and cannot send a change in any case. */
export async function write<State, Plan>(ctx: Context, steps: Write<State, Plan>): Promise<Result> {
  const call = currentCall();
  if (!call.mayWrite) {
    if (!steps.preview) throw new Error(`${call.tool} has no preview`);
    const state = await steps.read();
    const preview = await steps.preview(await steps.plan(state), state);
    ctx.note('Dry run: nothing was changed.');
    return preview;
  }
  call.check = steps.check;
  return oneAtATime(steps.resource, async () => {
    const state = await steps.read();
    const plan = await steps.plan(state);
    const audit = (outcome: string, error?: string): void =>
      ctx.log.audit('write', { user: call.user, tool: call.tool, resource: steps.resource, outcome, error });
    try {
      const result = await steps.apply(plan, state);
      audit(result.failed ? 'failed' : 'done');
      return result;
    } catch (error) {
      audit(error instanceof LostReply ? 'unknown' : 'failed', messageOf(error).slice(0, 300));
      throw error instanceof LostReply ? await reportLostReply(ctx, error, steps, state) : error;
    }
  });
}

const queues = new Map<string, Promise<unknown>>();

async function oneAtATime<T>(resource: string, work: () => Promise<T>): Promise<T> {
  const earlier = queues.get(resource);
  const call = currentCall();
  if (earlier) call.doing = `waiting for an earlier write to ${resource}`;
  const turn = (earlier ?? Promise.resolve()).then(() => {
    currentSignal().throwIfAborted();
    if (earlier) call.doing = undefined;
    return work();
  });
  const finished = turn.catch(() => {});
  queues.set(resource, finished);
  try {
    return await turn;
  } finally {
    if (queues.get(resource) === finished) queues.delete(resource);
  }
}

async function reportLostReply<State>(
  ctx: Context,
  lost: LostReply,
  steps: Pick<Write<State, unknown>, 'read' | 'resource' | 'check'>,
  before: State,
): Promise<never> {
  await sleep(1000);
  const now = await steps.read().then((after) => {
    const changes = maskedChanges(before ?? {}, after ?? {}, ctx.policy());
    return changes.length > 0 ? `it has changed:\n${changes.slice(0, 15).join('\n')}\n` : 'it is unchanged so far.';
  }, messageOf);
  return toolError(
    `${lost.problem} The change was not sent again. Reading ${steps.resource} now: ${now}`,
    `Confirm with ${steps.check} before repeating it.`,
  );
}
