// Reading the things that a write touches, and telling whether they have changed.
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { differs, maskedChanges } from '../../secrets/diff.ts';
import type { State, Thing } from './record.ts';
import { reversalOf } from './reversal.ts';

/** In the order of `things`. `environments` has each one's environment. */
export async function readStates(
  ctx: Context,
  things: readonly Thing[],
  environments: readonly (Environment | undefined)[],
): Promise<(State | null)[]> {
  const states = new Map<Thing, State | null | undefined>();
  for (const group of groupBy(things, ({ kind, environmentId }) => `${kind} ${environmentId}`).values()) {
    const [{ kind, environmentId }] = group as [Thing];
    const environment = environments.find((each) => each?.Id === environmentId) as Environment;
    const read = await reversalOf(ctx, kind)?.read(ctx, environment, group);
    for (const [index, thing] of group.entries()) states.set(thing, read?.[index]);
  }
  // As they would come back from the disk.
  return JSON.parse(JSON.stringify(things.map((thing) => states.get(thing) ?? null)));
}

export function differences(ctx: Context, from: State | null, to: State | null): string[] {
  if (from && to) return maskedChanges(from.settings, to.settings, ctx.policy());
  return from === to ? [] : [to ? 'it exists again' : 'it no longer exists'];
}

export const hasChanged = (before: State | null, after: State | null): boolean =>
  before && after ? differs(before.settings, after.settings) || differs(before.course, after.course) : before !== after;

const MOST_DIFFERENCES = 12;

/** `lines` are what differs between the state that the write left and the present one. */
export function refuseOvertaken(what: string, lines: readonly string[]): void {
  if (lines.length === 0) return;
  refuse(
    [
      `The ${what} has been changed since, and an undo would overwrite that:`,
      ...lines.slice(0, MOST_DIFFERENCES),
      '',
    ].join('\n'),
    'If later writes of yours did that, undo those first. Otherwise make the change back with the tool that made it.',
  );
}
