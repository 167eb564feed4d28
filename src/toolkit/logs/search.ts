// Searches a log as it arrives, so that memory depends on what is shown and not on what is read.
import type { Policy } from '../../secrets/mask.ts';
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
    matcher.take(maskLog(lines, policy).slice(overlap.length));
    let room = OVERLAP_CHARACTERS;
    const tooFarBack = lines.findLastIndex(({ text }) => {
      room -= text.length + 1;
      return room < 0;
    });
    overlap = lines.slice(tooFarBack + 1);
  });
  await source.read({ ...window, onData: reader.take });
  reader.end();
  return matcher.result();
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
    this.#words = wanted.search.toLowerCase().split('|').filter(Boolean);
  }

  take(lines: readonly LogLine[]): void {
    const { context, most } = this.wanted;
    for (const each of lines) {
      const line = { ...each, index: this.#scanned++ };
      const isNear = ({ index }: Placed): boolean => line.index - index <= context;
      this.#open = this.#open.filter((match) => isNear(match.line));
      this.#before = this.#before.filter(isNear);
      const folded = line.text.toLowerCase();
      if (this.#words.some((word) => folded.includes(word))) this.#match(line);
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
