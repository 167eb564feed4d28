// Registries list names without dates, and old repositories hold strays from earlier schemes, such as the base image's
// 20.04.1 beside 5.1.0. So a version counts only where the project's own numbering leads to it.
import { groupBy } from '../../base/collections.ts';

const numbersOf = (tag: string): number[] => (tag.match(/\d+/g) ?? []).map(Number);
const majorOf = (tag: string): number => numbersOf(tag)[0] ?? 0;
const formOf = (tag: string): string => tag.replace(/\d+/g, '#');
const versionIn = (tag: string): string[] => /\d+(\.\d+)*/.exec(tag)?.[0].split('.') ?? [];

/** A commit hash may start with a digit too. */
export const isVersionTag = (tag: string): boolean => /^(?!sha-)([a-z]+[.-]|v)?\d+(?![\da-f])/i.test(tag);

/** Where two tags' numbers first differ, and whether the second is higher there. */
function compare(from: string, to: string): { at: number; isHigher: boolean } {
  const [a, b] = [numbersOf(from), numbersOf(to)];
  const at = a.findIndex((number, index) => number !== b[index]);
  return { at, isHigher: (b[at] ?? 0) > (a[at] ?? 0) };
}

const highest = (tags: readonly string[]): string | undefined =>
  tags.reduce<string | undefined>((best, tag) => (!best || compare(best, tag).isHigher ? tag : best), undefined);

export interface NewerTags {
  /** The newest patch, minor and major version, in that order. */
  readonly sure: readonly string[];
  /** The highest tag, where that is either a stray or a new scheme, such as years. */
  readonly doubtful?: string;
}

/** Among tags of the same form: 1.25.3-alpine is followed by 1.27.0-alpine, but not by 1.27.0 or 1.27.0-rc1-alpine. */
export function newerTags(tag: string, tags: readonly string[]): NewerTags {
  const form = formOf(tag);
  const higher = tags.filter((each) => formOf(each) === form && compare(tag, each).isHigher);
  const alike = higher.filter((each) => !hasOtherScheme(tag, each));
  const last = lastMajor(majorOf(tag), alike);
  const levels = groupBy(
    alike.filter((each) => majorOf(each) <= last),
    (each) => Math.min(compare(tag, each).at, 2),
  );
  const sure = [2, 1, 0].flatMap((level) => highest(levels.get(level) ?? []) ?? []);
  const top = highest(higher);
  return { sure, doubtful: top === sure.at(-1) ? undefined : top };
}

const DATE_DIGITS = 6;

/** A month such as 04 where the tag has 4, or a date where it has a count. */
function hasOtherScheme(tag: string, candidate: string): boolean {
  const own = versionIn(tag);
  return versionIn(candidate).some((part, at) => {
    const { length } = own[at] ?? part;
    return (length === 1 && /^0\d/.test(part)) || (length < DATE_DIGITS - 1 && part.length >= DATE_DIGITS);
  });
}

const USUAL_STEP = 3;
const LONGEST_STEP = 10;
const LEAST_YEAR = 1000;

/** Some projects skip numbers, as from 5.5 to 10.0, but then the new series has its first release. */
function lastMajor(current: number, tags: readonly string[]): number {
  const isFirstRelease = (tag: string): boolean => /^(0(\.\d+)*|1(\.0)*|)$/.test(versionIn(tag).slice(1).join('.'));
  let last = current;
  for (const [major, series] of [...groupBy(tags, majorOf)].sort(([a], [b]) => a - b)) {
    const maySkip = current >= LEAST_YEAR || series.some(isFirstRelease);
    if (major - last <= (maySkip ? Math.max(LONGEST_STEP, last) : USUAL_STEP)) last = major;
  }
  return last;
}
