// Comparing the names that people type with the names that things have.
import { distance } from 'fastest-levenshtein';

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
  /** What holds several of them, whose name people also give: a container's stack. */
  readonly group?: { readonly noun: string; readonly advice: string; name(item: T): string | undefined };
}

// Docker's short ids have this length; a shorter prefix is only a partial match.
const SHORT_ID = 12;

export const mayStartId = (folded: string): boolean => folded.length >= SHORT_ID && /^[\da-f]+$/.test(folded);

/** The items that have exactly this name or id, in any letter case. The best kind of match shuts out the others. */
export function exactMatches<T>(
  items: readonly T[],
  wanted: string,
  naming: Pick<Naming<T>, 'name'> & Partial<Naming<T>>,
): T[] {
  const folded = wanted.trim().toLowerCase();
  const hasId = (item: T): boolean => {
    if (!naming.id) return false;
    const id = String(naming.id(item)).toLowerCase();
    return id === folded || (mayStartId(folded) && id.startsWith(folded));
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

/** Whether a thing has the name that a person typed, in any letter case. No `wanted` means no filter. */
export function isSameName(name: string | null | undefined, wanted: string | undefined): boolean {
  return wanted === undefined || name?.toLowerCase() === wanted.trim().toLowerCase();
}

/** Whether `text` holds `part`, in any letter case. No `part` means no filter. */
export function includesText(text: string | undefined, part: string | undefined): boolean {
  return part === undefined || (text ?? '').toLowerCase().includes(part.toLowerCase());
}

/** The name that a slip of the keys, or a part added or left out, would explain. */
export function nearMiss(wanted: string, names: readonly string[]): string | undefined {
  const isPart = (part: string, whole: string): boolean =>
    part.length > 1 && `-${whole}-`.includes(`-${part}${part.length > 3 ? '' : '-'}`);
  const isNear = (name: string): boolean =>
    distance(wanted, name) <= Math.min(2, Math.max(wanted.length, name.length) / 2.5) ||
    isPart(wanted, name) ||
    isPart(name, wanted);
  return nearest(wanted, names.filter(isNear))[0];
}

export function nearest(wanted: string, names: readonly string[]): string[] {
  const folded = wanted.slice(0, 100).toLowerCase();
  return [...new Set(names)]
    .map((name) => ({ name, score: includesText(name, folded) ? 0 : distance(folded, name.toLowerCase()) }))
    .sort((a, b) => a.score - b.score)
    .slice(0, 5)
    .map(({ name }) => name);
}
