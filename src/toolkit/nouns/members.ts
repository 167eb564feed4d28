// Applying `add_<things>` and `remove_<things>` to a stored list of ids.
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import { pickEach } from '../pick.ts';

export interface Additions {
  readonly add?: readonly string[] | undefined;
  readonly remove?: readonly string[] | undefined;
}

/** The ids of the items that `wanted` names. */
export function idsOf<T>(naming: Naming<T>, items: readonly T[], wanted: readonly string[] = []): number[] {
  return pickEach(items, wanted, naming).map((item) => Number(naming.id(item)));
}

/** `current` with the named items added and removed. Every other id stays, in its place. */
export function changeMembers<T>(
  current: readonly number[] | null | undefined,
  naming: Naming<T>,
  items: readonly T[],
  { add, remove }: Additions,
): number[] {
  const added = idsOf(naming, items, add);
  const removed = new Set(idsOf(naming, items, remove));
  const both = added.findIndex((id) => removed.has(id));
  if (both >= 0) refuse(`The ${naming.noun} "${add?.[both]}" is both added and removed.`, 'Name it once.');
  return [...new Set([...(current ?? []), ...added])].filter((id) => !removed.has(id));
}
