// Finding the one thing that a person means by a name.
import { distance } from 'fastest-levenshtein';
import { some } from '../output/format.ts';
import { currentCall } from '../tool/call.ts';
import { Refusal, refuse } from '../tool/errors.ts';

export interface Naming<T> {
  /** What the things are, in the singular. */
  readonly noun: string;
  /** The tool that lists them. */
  readonly listTool: string;
  name(item: T): string;
  id(item: T): string | number;
  /** Other exact names, which count when nothing has the name itself: a container's Compose service. */
  aliases?(item: T): readonly (string | undefined)[];
  /** How to tell the item from others of the same name. By default, its name and id. */
  label?(item: T): string;
}

export class NotFound extends Refusal {}

// Docker's short ids have this length; a shorter prefix is only a partial match.
const SHORT_ID = 12;

/** The items that have exactly this name or id, in any letter case. The best kind of match shuts out the others. */
export function exactMatches<T>(items: readonly T[], wanted: string, naming: Naming<T>): T[] {
  const folded = wanted.trim().toLowerCase();
  const hasId = (item: T): boolean => {
    const id = String(naming.id(item)).toLowerCase();
    return id === folded || (folded.length >= SHORT_ID && /^[\da-f]+$/.test(folded) && id.startsWith(folded));
  };
  const tests: ((item: T) => boolean)[] = [
    (item) => naming.name(item) === wanted || hasId(item),
    (item) => naming.name(item).toLowerCase() === folded,
    (item) => naming.aliases?.(item).some((alias) => alias?.toLowerCase() === folded) ?? false,
  ];
  for (const test of tests) {
    const matches = items.filter(test);
    if (matches.length > 0) return matches;
  }
  return [];
}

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

/** Whether `text` holds `part`, in any letter case. No `part` means no filter. */
export function includesText(text: string | undefined, part: string | undefined): boolean {
  return part === undefined || (text ?? '').toLowerCase().includes(part.toLowerCase());
}

export function nearest(wanted: string, names: readonly string[]): string[] {
  const folded = wanted.slice(0, 100).toLowerCase();
  return [...new Set(names)]
    .map((name) => ({ name, score: includesText(name, folded) ? 0 : distance(folded, name.toLowerCase()) }))
    .sort((a, b) => a.score - b.score)
    .slice(0, 5)
    .map(({ name }) => name);
}
