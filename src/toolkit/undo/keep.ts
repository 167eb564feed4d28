// What the write path does for undo: it reads the things that a write locks, before and after.
import { currentCall } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { describeLock, type Lock } from '../locks.ts';
import type { State } from './record.ts';
import { keyOfThing, reversalOf, thingOf } from './reversal.ts';
import { differences, hasChanged, readStates, refuseOvertaken } from './states.ts';
import { cannotUndo, currentTrail, NOTHING_TO_UNDO, type WayBack } from './trail.ts';

const BY_KIND: Partial<Record<Lock['kind'], string>> = {
  volume: 'no copy of the data is kept',
  secret: 'Docker never returns its content',
  disk: 'what is removed is not kept',
  image: 'the earlier image is not kept',
  webhook: 'its URL is not kept',
};

/** Undefined where the things that it locks are put back. */
export function wayBackOf(ctx: Context, [target]: readonly Lock[], own: WayBack | undefined): WayBack | undefined {
  if (currentTrail().isCovered) return NOTHING_TO_UNDO;
  if (own || (target && reversalOf(ctx, target.kind))) return own;
  return { cannot: (target && BY_KIND[target.kind]) ?? '' };
}

/** Runs `apply`, and keeps the way back from whatever it did, also if it failed. */
export async function withWayBack<T>(
  ctx: Context,
  locks: readonly Lock[],
  own: () => WayBack | undefined,
  apply: () => Promise<T>,
): Promise<T> {
  const [trail, call] = [currentTrail(), currentCall()];
  if (trail.isCovered || ctx.config.historySize === 0) return apply();
  const keep = wayBackOf(ctx, locks, own()) ? ownKeeper(ctx, locks, own) : await stateKeeper(ctx, locks);
  let hasWorked = false;
  try {
    const result = await apply();
    hasWorked = true;
    return result;
  } finally {
    trail.isCovered = false;
    if (call.committed) await keep(hasWorked);
  }
}

type Keeper = (hasWorked: boolean) => Promise<void>;

function ownKeeper(ctx: Context, locks: readonly Lock[], own: () => WayBack | undefined): Keeper {
  const trail = currentTrail();
  trail.isCovered = true;
  return async (hasWorked) => {
    const wayBack = wayBackOf(ctx, locks, own()) ?? NOTHING_TO_UNDO;
    if (!hasWorked) trail.cannot ??= 'it failed';
    else if ('cannot' in wayBack) cannotUndo(ctx, wayBack);
    else trail.add(wayBack.steps);
  };
}

async function stateKeeper(ctx: Context, locks: readonly Lock[]): Promise<Keeper> {
  const trail = currentTrail();
  const known = new Map(
    locks.filter(({ kind }) => reversalOf(ctx, kind)).map((each) => [keyOfThing(thingOf(each)), each]),
  );
  const things = [...known.values()].map(thingOf);
  const environments = locks.map(({ environment }) => environment);
  const read = (moment: string): Promise<(State | null)[] | undefined> =>
    durableStep(`state ${moment} ${[...known.keys()][0]}`, () => readStates(ctx, things, environments)).catch(
      (error: unknown) => {
        if (!(error instanceof ToolError)) throw error;
        return void cannotUndo(ctx, { cannot: `its state ${moment} could not be read` });
      },
    );
  const before = await read('before');
  for (const [index, [key, lock]] of [...known].entries()) {
    const expected = trail.expected.get(key);
    if (before && expected !== undefined)
      refuseOvertaken(describeLock(lock), differences(ctx, expected, before[index] ?? null));
    trail.expected.delete(key);
  }
  return async () => {
    const after = before && (await read('after'));
    if (!before || !after) return;
    const all = things.map((thing, index) => ({
      ...{ thing, before: before[index] ?? null, after: after[index] ?? null },
      aim: trail.aims.get(keyOfThing(thing)),
    }));
    for (const each of all) {
      const exception = reversalOf(ctx, each.thing.kind)?.exception?.(each, trail.running.args);
      if (exception) ctx.note(`This cannot be undone in full: ${exception}.`);
    }
    // An undo that leaves a thing spelt as it was still says what that now stands for.
    const changed = all.filter(
      ({ before, after, aim }) =>
        hasChanged(before, after) || (aim && differences(ctx, { settings: aim }, after).length > 0),
    );
    const stacks = new Set(changed.flatMap(({ thing }) => (thing.kind === 'stack' ? thing.name : [])));
    const changes = changed.filter(({ before, after }) => !stacks.has((before ?? after)?.stack ?? ''));
    const { data } = trail.running.args;
    if (changes.length > 0) trail.add([{ changes, data: typeof data === 'string' ? data : undefined }]);
  };
}
