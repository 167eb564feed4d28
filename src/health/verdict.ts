/** Worst first: broken, not yet known to be well, deliberately not running, well. */
export const LEVELS = ['fault', 'warning', 'idle', 'ok'] as const;
export type Level = (typeof LEVELS)[number];

export interface Verdict {
  readonly level: Level;
  /** The state in a word or two. */
  readonly state: string;
}

/** Sorts a list for the reader: worst first, and by name within a level. */
export function problemsFirst<T>(items: readonly T[], levelOf: (item: T) => Level, nameOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, rank: LEVELS.indexOf(levelOf(item)), name: nameOf(item) }))
    .sort((a, b) => a.rank - b.rank || (a.name < b.name ? -1 : Number(a.name > b.name)))
    .map(({ item }) => item);
}
