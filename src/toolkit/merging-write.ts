import { isDeepStrictEqual } from 'node:util';
import { omit } from '../base/json.ts';
import type { Context } from '../context.ts';
import type { Result } from '../output/result.ts';
import { text } from '../output/result.ts';
import { maskedChanges } from '../secrets/diff.ts';
import { assertStored } from './not-stored.ts';
import { mergeBack, mergeOf, neverReturned } from './undo/merges.ts';
import type { Merge as MergeMade } from './undo/record.ts';
import { currentTrail, type WayBack } from './undo/trail.ts';
import type { Target } from './write.ts';
import { resourceIn, write } from './write.ts';

export interface Merge<Stored extends object> extends Target {
  read(): Promise<Stored>;
  /** The whole object as it should be afterwards. Spread `current`, so that unknown fields go back untouched. */
  merge(current: Stored): Stored | Promise<Stored>;
  send(next: Stored, current: Stored): Promise<unknown>;
  /** The object in a person's words, for diffs and for checking the outcome. By default, the object itself. */
  describe?(stored: Stored): object;
  /** Keys of write-only values that the caller sent, such as a password. They show as set, and cannot be checked. */
  readonly alwaysSet?: readonly string[];
  /** Keys that are checked like any other, and that the answer leaves for the caller to describe. */
  readonly unlisted?: readonly string[];
  /** Words the answer for a thing that did not exist before. */
  readonly creates?: boolean;
  /** By default, `undo` runs the same call again and gives it the state before. */
  wayBack?(merge: MergeMade): WayBack | undefined;
}

/** A write to a plain stored object, which takes effect at once. */
export function mergingWrite<Stored extends object>(ctx: Context, steps: Merge<Stored>): Promise<Result> {
  const { locks, check, alwaysSet = [] } = steps;
  const resource = resourceIn(steps);
  const describe = (stored: Stored): Record<string, unknown> => ({ ...(steps.describe?.(stored) ?? stored) });
  const diff = (from: Stored, to: object): string[] => maskedChanges(describe(from), to, ctx.policy(), alwaysSet);
  const listed = (described: object): object =>
    Object.fromEntries(Object.entries(described).filter(([key]) => !steps.unlisted?.includes(key)));
  const report = (heading: string, from: Stored, to: object): Result =>
    diff(from, to).length > 0
      ? text([heading, ...maskedChanges(listed(describe(from)), listed(to), ctx.policy(), alwaysSet)].join('\n'))
      : unchanged;
  const unchanged = text(`Nothing to change: ${resource} is already so.`);
  const back = mergeBack(ctx, resource, describe);
  let stored: Stored | undefined;
  return write(ctx, {
    locks,
    resource,
    check,
    read: steps.read,
    plan: back ?? steps.merge,
    wayBack(next, current) {
      const merge = mergeOf(current, next, stored ?? next);
      if (steps.wayBack) return steps.wayBack(merge);
      if (alwaysSet.length > 0) return { cannot: neverReturned(alwaysSet.join(' or ')) };
      return { steps: [{ replay: currentTrail().running, merges: [merge] }] };
    },
    preview: (next, current) =>
      report(`Would ${steps.creates ? 'create' : 'change'} ${resource}:`, current, describe(next)),
    async apply(next, current) {
      if (alwaysSet.length === 0 && isDeepStrictEqual(next, current)) return unchanged;
      await steps.send(next, current);
      stored = await steps.read();
      const [before, wanted, now] = [describe(current), describe(next), describe(stored)];
      const writeOnly = Object.fromEntries(alwaysSet.filter((key) => key in wanted).map((key) => [key, wanted[key]]));
      const changes = diff(current, { ...now, ...writeOnly });
      const readable = omit(wanted, ...alwaysSet);
      assertStored(ctx, { before, wanted: readable, now }, { resource, check, changes });
      return report(`${steps.creates ? 'Created' : 'Saved'} ${resource}:`, current, { ...now, ...writeOnly });
    },
  });
}
