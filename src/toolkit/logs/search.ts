// Searches a log as it arrives, so that memory depends on what is shown and not on what is read.
import { MASK, type Policy } from '../../secrets/mask.ts';
import { inTimeOrder, type LogLine, lineReader, maskLog } from './lines.ts';
import type { LogSource, LogWindow } from './read.ts';

export interface LogSearch {
  /** Words between `|`. */
  readonly search: string;
  readonly context: number;
  /** How many different matches to keep: the newest. */
  readonly most: number;
}

export interface Searched {
  /** The matches with their neighbours. A repeated match is shown once, at its last. */
  readonly lines: LogLine[];
  readonly matches: number;
  readonly scanned: number;
}

interface Placed extends LogLine {
  readonly index: number;
}

interface Match {
  line: Placed;
  near: Placed[];
  count: number;
  isCopied?: boolean;
}

/** Enough to hold the start of a private key that a batch ends in. */
const OVERLAP_CHARACTERS = 16_384;

export async function searchSource(
  source: LogSource,
  window: LogWindow,
  wanted: LogSearch,
  policy: Policy,
): Promise<Searched> {
  const matcher = new Matcher(wanted);
  let overlap: LogLine[] = [];
  const reader = lineReader(source.label, (batch) => {
    const lines = [...overlap, ...batch];
    matcher.take(maskedAround(lines, wanted, overlap.length, policy));
    overlap = lines.slice(leadIn(lines, lines.length));
  });
  await source.read({ ...window, onData: reader.take });
  reader.end();
  return matcher.result();
}

/** Where masking must start in order to mask the line at `index` rightly. */
export function leadIn(lines: readonly LogLine[], index: number): number {
  let [start, room] = [index, OVERLAP_CHARACTERS];
  while (start > 0 && room > 0) room -= (lines[--start]?.text.length ?? 0) + 1;
  return start;
}

const wordsOf = (search: string): string[] => search.toLowerCase().split('|').filter(Boolean);

function holdsAny({ text }: LogLine, words: readonly string[]): boolean {
  const folded = text.toLowerCase();
  return words.some((word) => folded.includes(word));
}

/** The lines after the first `skipped`. Masking is slow, so a line that can be neither a match nor near one is emptied instead. */
function maskedAround(
  lines: readonly LogLine[],
  { search, context }: LogSearch,
  skipped: number,
  policy: Policy,
): LogLine[] {
  const words = wordsOf(search);
  const mayMatchMask = words.some((word) => MASK.toLowerCase().includes(word) || /[[\]]/.test(word));
  const hits = lines.flatMap((line, index) =>
    index >= skipped && (mayMatchMask || holdsAny(line, words)) ? index : [],
  );
  const runs: { from: number; to: number }[] = [];
  // A match in the batch before or after has its neighbours here.
  for (const index of [skipped - 1, ...hits, lines.length]) {
    const [first, to, last] = [Math.max(0, index - context), index + context + 1, runs.at(-1)];
    const from = last && first <= last.to ? first : leadIn(lines, first);
    if (last && from <= last.to) last.to = to;
    else runs.push({ from, to });
  }
  const result = lines.map((line) => ({ ...line, text: '' }));
  for (const { from, to } of runs)
    for (const [at, line] of maskLog(lines.slice(from, to), policy).entries()) result[from + at] = line;
  return result.slice(skipped);
}

/** A slice of a string keeps the whole of its batch alive. */
const copied = (line: Placed): Placed => ({
  ...line,
  text: structuredClone(line.text),
  time: structuredClone(line.time),
});
const byTime = ({ line: a }: Match, { line: b }: Match): number => (a.time < b.time ? -1 : Number(a.time > b.time));

class Matcher {
  readonly #words: string[];
  #found = new Map<string, Match>();
  /** The last lines, and the matches that still lack neighbours after them. */
  #before: Placed[] = [];
  #open: Match[] = [];
  #matches = 0;
  #scanned = 0;

  constructor(private readonly wanted: LogSearch) {
    this.#words = wordsOf(wanted.search);
  }

  take(lines: readonly LogLine[]): void {
    const { context, most } = this.wanted;
    for (const each of lines) {
      const line = { index: this.#scanned++, ...each };
      const isNear = ({ index }: Placed): boolean => line.index - index <= context;
      this.#open = this.#open.filter((match) => isNear(match.line));
      this.#before = this.#before.filter(isNear);
      if (holdsAny(line, this.#words)) this.#match(line);
      else {
        for (const match of this.#open) Object.assign(match, { isCopied: false }).near.push(line);
        this.#before.push(line);
      }
    }
    const kept = [...this.#found.values()].sort(byTime).slice(-most);
    for (const match of kept)
      if (!match.isCopied)
        Object.assign(match, { line: copied(match.line), near: match.near.map(copied), isCopied: true });
    this.#found = new Map(kept.map((match) => [match.line.text, match]));
  }

  #match(line: Placed): void {
    this.#matches++;
    const earlier = this.#found.get(line.text);
    // A Swarm service's tasks come one after the other, so the last to arrive need not be the newest.
    if (earlier && earlier.line.time > line.time) earlier.count++;
    else {
      const match = { line, near: [...this.#before], count: (earlier?.count ?? 0) + 1 };
      this.#found.set(line.text, match);
      this.#open.push(match);
    }
  }

  result(): Searched {
    const shown = [...this.#found.values()].flatMap(({ line, near, count }) => [
      ...near,
      { ...line, count: count > 1 ? count : undefined },
    ]);
    const once = [...new Map(shown.map((line) => [line.index, line])).values()];
    return {
      lines: inTimeOrder(once.sort((a, b) => a.index - b.index)),
      matches: this.#matches,
      scanned: this.#scanned,
    };
  }
}
