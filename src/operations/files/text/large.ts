// Part of a file that is too large to mask whole. Lines are masked together with those around them, which may hold the
// start of a key or the name of a value, and only then counted or searched.

import { withoutControls } from '../../../output/plain.ts';
import type { Policy } from '../../../secrets/mask.ts';
import { maskLines } from '../../../secrets/text.ts';
import type { Disk, Entry, Window } from '../disks/disk.ts';
import { holdsAny, LONGEST_LINE, splitter } from '../disks/lines.ts';

export interface NumberedLine {
  /** Unknown near the end of a large file. */
  readonly number?: number;
  readonly text: string;
}

export interface Excerpt {
  readonly lines: readonly NumberedLine[];
  /** Of all lines, or all matches, where that is known. */
  readonly total?: number;
  readonly isTimedOut?: boolean;
}

/** Longer than any key. */
const AROUND = 400;
const BLOCK = { lines: 2000, characters: 2 ** 20 };
const LEAD_BYTES = 256 * 1024;
export const END_BYTES = { plain: 256 * 1024, searched: 8 * 2 ** 20 };
const SHOWN_OF_LINE = 2000;
/** A line that was cut may end inside a secret, which is then not recognised. This much of its end is dropped once masked. */
const DOUBTFUL_END = 8192;

/** Takes raw lines, and passes on masked those that `isWanted` picks, until `onLine` has had enough. */
class Masker {
  private held: { number: number; text: string; isCut: boolean; isWanted: boolean }[] = [];
  private characters = 0;
  private isOpen = true;

  constructor(
    private readonly policy: Policy,
    private readonly isWanted: (number: number, text: string) => boolean,
    private readonly onLine: (number: number, text: string) => boolean,
  ) {}

  readonly add = (number: number, raw: string): boolean => {
    if (number !== (this.held.at(-1)?.number ?? 0) + 1) this.end();
    const text = withoutControls(raw);
    this.held.push({ number, text, isCut: isCut(raw), isWanted: this.isWanted(number, text) });
    this.characters += text.length;
    const fresh = this.held.length - 2 * AROUND;
    if (fresh >= BLOCK.lines || (fresh >= AROUND && this.characters >= BLOCK.characters)) this.pass(AROUND);
    return this.isOpen;
  };

  /** Of a scan that was cut short, the last lines lack what follows them, and are dropped. */
  end(isCutShort = false): void {
    this.pass(isCutShort ? Math.min(AROUND / 2, this.held.length) : 0);
    this.held = [];
  }

  /** The last `waiting` lines have too little after them yet. */
  private pass(waiting: number): void {
    const due = this.held.slice(0, this.held.length - waiting);
    if (this.isOpen && due.some(({ isWanted }) => isWanted)) {
      const masked = maskLines(this.held.map(({ text }) => text).join('\n'), this.policy).split('\n');
      for (const [index, line] of due.entries()) {
        const text = (masked[index] ?? '').slice(0, line.isCut ? -DOUBTFUL_END : undefined);
        if (line.isWanted && this.isOpen) this.isOpen = this.onLine(line.number, text);
        line.isWanted = false;
      }
    }
    this.held = this.held.slice(-2 * AROUND);
    this.characters = 0;
  }
}

const isCut = (raw: string): boolean => raw.length > DOUBTFUL_END && Buffer.byteLength(raw) >= LONGEST_LINE - 32;

/** A long line's start, or the part around its first match. */
export function shortened(text: string, words: readonly string[] | undefined, most = SHOWN_OF_LINE): string {
  // A copy, since a slice would keep the whole block of masked text alive.
  if (text.length <= most) return Buffer.from(text).toString();
  const folded = text.toLowerCase();
  const match = words?.map((word) => folded.indexOf(word)).find((at) => at >= 0) ?? 0;
  const start = Math.max(0, match - most / 2);
  return Buffer.from(`${start > 0 ? '…' : ''}${text.slice(start, start + most)}…`).toString();
}

export function excerptOfLarge(disk: Disk, file: Entry, window: Window, policy: Policy): Promise<Excerpt> {
  return (window.isFromEnd ? fromEnd : fromStart)(disk, file, window, policy);
}

async function fromStart(disk: Disk, file: Entry, { words, offset, limit }: Window, policy: Policy): Promise<Excerpt> {
  const lines: NumberedLine[] = [];
  let seen = words ? 0 : offset;
  const masker = new Masker(
    policy,
    (number, text) => (words ? holdsAny(text, words) : number > offset),
    (number, text) => {
      if ((!words || holdsAny(text, words)) && ++seen > offset && lines.length < limit)
        lines.push({ number, text: shortened(text, words) });
      return seen <= offset + limit;
    },
  );
  const from = Math.max(1, offset + 1 - AROUND);
  const wanted = words ? { words, around: AROUND } : { from, count: offset + limit + AROUND + 1 - from };
  const isInTime = await disk.scan(file, wanted, masker.add);
  masker.end(!isInTime);
  const isComplete = isInTime && seen <= offset + limit && (words !== undefined || lines.length > 0);
  return { lines, total: isComplete ? seen : undefined, isTimedOut: !isInTime };
}

async function fromEnd(disk: Disk, file: Entry, { words, limit }: Window, policy: Policy): Promise<Excerpt> {
  const from = Math.max(0, file.size - LEAD_BYTES - END_BYTES[words ? 'searched' : 'plain']);
  const bytes = await disk.read(file, from, file.size - from);
  let lines: NumberedLine[] = [];
  let firstShown = from > 0 ? Number.POSITIVE_INFINITY : 0;
  const masker = new Masker(
    policy,
    (number, text) => number >= firstShown && (!words || holdsAny(text, words)),
    (_number, text) => {
      if (!words || holdsAny(text, words)) lines.push({ text: shortened(text, words) });
      if (lines.length > 2 * limit) lines = lines.slice(-limit);
      return true;
    },
  );
  let last = 0;
  const split = splitter((text, number) => {
    last = number;
    return masker.add(number, text);
  });
  split.add(bytes.subarray(0, LEAD_BYTES));
  // The first line may have begun before what was read.
  firstShown = Math.min(firstShown, Math.max(2, last + 1));
  split.add(bytes.subarray(LEAD_BYTES));
  split.end();
  masker.end();
  return { lines: lines.slice(-limit) };
}
