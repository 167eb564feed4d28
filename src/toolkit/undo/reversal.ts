// How one kind of thing is read, and put back. Any write that locks such a thing can be undone without code of its own.
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import type { Lock, LockKind } from '../locks.ts';
import type { Change, State, Thing, ToolCall } from './record.ts';

export interface Undoing {
  readonly ctx: Context;
  /** Runs another tool as a part of this call. */
  invoke(call: ToolCall): Promise<Result>;
  /** The choice about data: the caller's, or else that of the write which is undone. */
  readonly data?: string;
}

/** A recorded change, with the thing as it is now. */
export interface Present extends Change {
  readonly now: State | null;
  readonly environment: Environment;
}

export interface Reversal {
  /** What goes back may be written otherwise than it was, so its own writes are the judge of the outcome. */
  readonly isSpeltAnew?: boolean;
  /** Each of these things, which are in one environment or, like edge stacks, in none. Null for one that does not exist. */
  read(ctx: Context, environment: Environment, things: readonly Thing[]): Promise<(State | null)[]>;
  /** The part of a change that cannot be put back, if any. `args` are those of the write. */
  exception?(change: Change, args: ToolCall['args']): string | undefined;
  /** Makes the ordinary writes that lead from `now` to the state before. */
  putBack(undoing: Undoing, changes: readonly Present[]): Promise<Result[]>;
}

export type Reversals = Partial<Record<LockKind, Reversal>>;

const ofServer = new WeakMap<Context, Reversals>();

export const useReversals = (ctx: Context, reversals: Reversals): void => void ofServer.set(ctx, reversals);

export const reversalOf = (ctx: Context, kind: string): Reversal | undefined => ofServer.get(ctx)?.[kind as LockKind];

export const thingOf = ({ kind, name, environment, within }: Lock): Thing => ({
  kind,
  name,
  environmentId: environment?.Id,
  within,
});

export const keyOfThing = ({ kind, name, environmentId, within }: Thing): string =>
  JSON.stringify([kind, name, environmentId, within]);
