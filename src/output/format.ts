// Values in a person's words.

const AGE_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** "45s", "12m", "3h", "20d". It keeps the smaller unit until there are two of the larger. */
export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const unit = AGE_UNITS.find(([, size]) => seconds >= 2 * size);
  return unit ? `${Math.floor(seconds / unit[1])}${unit[0]}` : `${seconds}s`;
}

/** The time since an ISO time or Unix seconds. Upstream writes "never" as 0 or as the year 1. */
export function age(moment: string | number | null | undefined): string | undefined {
  const ms = typeof moment === 'string' ? Date.parse(moment) : (moment ?? 0) * 1000;
  return ms > 0 ? duration(Date.now() - ms) : undefined;
}

export function bytes(count: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(count))) / 10));
  const size = count / 1024 ** power;
  return `${Number(size.toFixed(Math.abs(size) < 10 ? 1 : 0))}${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const plural = (count: number, noun: string, many = `${noun}s`): string =>
  `${count} ${count === 1 ? noun : many}`;

/** "a, b, c and 4 more". */
export function some(items: readonly string[], most = 10): string {
  const more = items.length - most;
  return items.slice(0, most).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** "3 up, 1 down", in order of first appearance. */
export function tally(words: Iterable<string>): string {
  const counts = new Map<string, number>();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${count} ${word}`).join(', ');
}
