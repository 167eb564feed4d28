// Requests are recorded by the client. Whatever else a write depends on, and could differ in a replay, goes through here.
import { randomBytes } from 'node:crypto';
import { currentCall, currentTape, onTape } from './call.ts';
import { ToolError } from './errors.ts';
import type { Recorded } from './journal.ts';

/** A random name or the like, which a replay must get again. */
export function durableValue(key: string, make: () => string): string {
  const tape = currentTape();
  const earlier = tape?.recall(key)?.value;
  if (typeof earlier === 'string') return earlier;
  const value = make();
  tape?.record({ key, value });
  return value;
}

export const durableRandom = (key: string, bytes: number): string =>
  durableValue(key, () => randomBytes(bytes).toString('hex'));

/**
 * Records the result of `work`, which must survive JSON, and nothing that happens within it. Interrupted work runs
 * again from its start, so it may send only what is safe to repeat. `key` tells it from steps that run beside it.
 */
export async function durableStep<T>(key: string, work: () => Promise<T>, change?: Recorded['change']): Promise<T> {
  const tape = currentTape();
  if (!tape) return work();
  const call = currentCall();
  call.journal?.assertActive();
  const earlier = tape.recall(key);
  if (earlier) return replay(earlier) as T;
  const [notes, concealed] = [call.notes.size, call.concealed.size];
  const record = (outcome: Pick<Recorded, 'value' | 'error'>): void =>
    tape.record({
      key,
      ...outcome,
      change,
      notes: past(call.notes, notes),
      concealed: past(call.concealed, concealed),
    });
  try {
    const value = await onTape(undefined, work);
    record({ value });
    return value;
  } catch (error) {
    if (error instanceof ToolError) record({ error: { problem: error.problem, next: error.next } });
    throw error;
  }
}

/** A step that must never run twice. If it was interrupted, `whenInterrupted` takes its place. */
export function durableOnce<T>(key: string, work: () => Promise<T>, whenInterrupted: () => Promise<T>): Promise<T> {
  const tape = currentTape();
  const wasStarted = tape?.recall(`start ${key}`) !== undefined;
  if (!wasStarted) tape?.record({ key: `start ${key}` });
  return durableStep(key, wasStarted ? whenInterrupted : work);
}

const past = (all: ReadonlySet<string>, count: number): string[] | undefined =>
  all.size > count ? [...all].slice(count) : undefined;

function replay({ value, error, notes = [], concealed = [] }: Recorded): unknown {
  const call = currentCall();
  for (const note of notes) call.notes.add(note);
  for (const secret of concealed) call.concealed.add(secret);
  if (error) throw new ToolError(error.problem, error.next);
  return value;
}
