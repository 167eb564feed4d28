// A merge is undone by its own tool, which runs again and is given the earlier state in place of a new one.
import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { MASK } from '../../secrets/mask.ts';
import { own } from '../../secrets/restore.ts';
import type { Merge } from './record.ts';
import { refuseOvertaken } from './states.ts';
import { currentTrail } from './trail.ts';

/** In an undo, what takes the place of the next merge. */
export function mergeBack<Stored extends object>(
  ctx: Context,
  resource: string,
  describe: (stored: Stored) => object,
): ((current: Stored) => Stored) | undefined {
  const { merges, isCovered } = currentTrail();
  if (!merges || isCovered) return undefined;
  const { before, after, keys } =
    merges.shift() ??
    refuse(`The write did not reach the ${resource}.`, 'Make the change back with the tool that made it.');
  // A mask only stands for a value that a save has read or sent.
  const comparable = (stored: Stored): object =>
    Object.fromEntries(Object.entries(describe(stored)).filter(([, value]) => value !== MASK));
  return (current) => {
    refuseOvertaken(resource, maskedChanges(comparable(after as Stored), comparable(current), ctx.policy()));

    return { ...current, ...Object.fromEntries(keys.map((key) => [key, before[key]])) };
  };
}

export const neverReturned = (what: string): string => `Portainer never returns the earlier ${what}`;

export function mergeOf(before: object, planned: object, after: object): Merge {
  const keys = Object.keys({ ...before, ...planned }).filter(
    (key) => !isDeepStrictEqual(own(before, key), own(planned, key)),
  );
  return JSON.parse(JSON.stringify({ before, after, keys }));
}
