// Finding the one thing that a person means by a name.

import { currentCall } from '../base/call.ts';
import { groupBy } from '../base/collections.ts';
import { NotFound, refuse } from '../base/errors.ts';
import type { Naming } from '../base/names.ts';
import { exactMatches, includesText, isSameName, mayStartId, nearest } from '../base/names.ts';
import { some } from '../output/format.ts';

/** The one item that `wanted` names. A read tool also takes a part of a name that fits just one; a write never does. */
export function pick<T>(items: readonly T[], wanted: string, naming: Naming<T>): T {
  const { noun, listTool } = naming;
  const call = currentCall();
  const exact = exactMatches(items, wanted, naming);
  const isPart = (item: T): boolean =>
    includesText(naming.name(item), wanted) || (wanted.length >= 4 && String(naming.id(item)).startsWith(wanted));
  const partial = exact.length === 0 && call.effect === 'read' && !/^\d+$/.test(wanted) ? items.filter(isPart) : [];
  const [only, ...others] = [...exact, ...partial];
  if (only === undefined) {
    const { group } = naming;
    const members = items.filter((item) => isSameName(group?.name(item), wanted)).map(naming.name);
    if (group && members.length > 0)
      throw new NotFound(
        `No ${noun} is named "${wanted}". That is a ${group.noun}, with ${some(members, 30)}.`,
        `Name the ${noun}, or ${group.advice}.`,
      );
    const near = nearest(wanted, items.map(naming.name));
    throw new NotFound(
      `No ${noun} is named "${wanted.slice(0, 100)}".${near.length > 0 ? ` Nearest: ${near.join(', ')}.` : ''}`,
      `Use an exact name from ${listTool}.`,
    );
  }
  if (others.length > 0) {
    const labels = [only, ...others].map(
      (item) => naming.label?.(item) ?? `${naming.name(item)} (id ${naming.id(item)})`,
    );
    refuse(
      `"${wanted}" fits more than one ${noun}: ${some(labels, 30)}.`,
      'Name one by its exact name or id, and its environment if they differ.',
    );
  }
  if (partial.length > 0) call.notes.add(`Took "${wanted}" as the ${noun} ${naming.name(only)}.`);
  return only;
}

/** `pick` for each of many names, without a walk through all items for each. */
export function pickEach<T>(items: readonly T[], wanted: readonly string[] | undefined, naming: Naming<T>): T[] {
  const byName = groupBy(items, (item) => naming.name(item).toLowerCase());
  const byId = groupBy(items, (item) => String(naming.id(item)).toLowerCase());
  return (wanted ?? []).map((name) => {
    const folded = name.toLowerCase();
    const likely = new Set([...(byName.get(folded) ?? []), ...(byId.get(folded) ?? [])]);
    const isSure = likely.size > 0 && name === name.trim() && !mayStartId(folded);
    return pick(isSure ? [...likely] : items, name, naming);
  });
}
