const numbersOf = (tag: string): number[] => (tag.match(/\d+/g) ?? []).map(Number);
const formOf = (tag: string): string => tag.replace(/\d+/g, '#');

/** A commit hash may start with a digit too. */
export const isVersionTag = (tag: string): boolean => /^(?!sha-)([a-z]+[.-]|v)?\d+(?![\da-f])/i.test(tag);

/** Where two lists of numbers first differ, and whether the second is higher there. */
function compare(from: readonly number[], to: readonly number[]): { at: number; isHigher: boolean } {
  const at = from.findIndex((number, index) => number !== to[index]);
  return { at, isHigher: (to[at] ?? 0) > (from[at] ?? 0) };
}

/**
 * The newest patch, minor and major version after `tag`, in that order, among tags of the same form:
 * 1.25.3-alpine is followed by 1.27.0-alpine, but not by 1.27.0 or 1.27.0-rc1-alpine.
 */
export function newerTags(tag: string, tags: readonly string[]): string[] {
  const [form, current] = [formOf(tag), numbersOf(tag)];
  // A date or build number is not the next version after 16.
  const ceiling = Math.max(100, 10 * (current[0] ?? 0));
  const newest = new Map<number, string>();
  for (const candidate of tags.filter((each) => formOf(each) === form)) {
    const numbers = numbersOf(candidate);
    const { at, isHigher } = compare(current, numbers);
    const level = Math.min(at, 2);
    if (isHigher && (numbers[0] ?? 0) < ceiling && compare(numbersOf(newest.get(level) ?? tag), numbers).isHigher)
      newest.set(level, candidate);
  }
  return [2, 1, 0].flatMap((level) => newest.get(level) ?? []);
}
