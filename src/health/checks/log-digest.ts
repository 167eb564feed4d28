// A log of any length, boiled down as it arrives to its kinds of line and the course of its numbers.
import { isAlarming } from './causes.ts';
import { durationOf, type Gravity, isFrame, type LineReading, readLine, shapeOf } from './log-lines.ts';
import { type Place, Series } from './log-series.ts';
import type { LoggedLine } from './obstacles.ts';

/** The lines that differ only in their numbers and fields. */
export interface LineKind {
  readonly gravity: Gravity;
  readonly reading: LineReading;
  /** The first of them, masked. */
  readonly text: string;
  readonly first: Place;
  /** The lines just before that, nearest first. */
  readonly before: readonly KeptLine[];
  /** The line after the first of them. */
  after?: KeptLine;
  last: Place;
  count: number;
  /** The sum of the durations that they state. */
  milliseconds: number;
  /** Many others differ from it by a word, such as a name. */
  isVaried: boolean;
}

export interface KeptLine extends Place {
  readonly text: string;
  readonly kind?: LineKind;
}

export interface Gauge {
  readonly name: string;
  readonly unit: string;
  readonly series: Series;
}

/** For each gravity, and for requests apart from other lines, so that no flood crowds out the rest. */
const MOST_KINDS = 150;
const MOST_SHAPES = 5000;
const MOST_GAUGES = 40;
const LINES_BEFORE = 5;
const SETBACK =
  /\b(can(no|')t|could not|unable|timed out|timeout|refus(ed|ing)|rejected|declined|aborted|dropped|lost|expired|invalid|exceeded|exhausted|(un|not )(available|reachable|healthy|found))\b/i;
const VARIED_FROM = 2;

function differInAWord(one: LineReading, other: LineReading): boolean {
  const { words } = one;
  if (one.status !== other.status || one.route !== other.route || words.length !== other.words.length) return false;
  return words.filter((word, at) => word !== other.words[at]).length <= words.length / 4;
}

function gravityOf({ stated, words, status }: LineReading): Gravity {
  if (stated === 'error' || stated === 'warning' || status) return stated ?? 'routine';
  const sentence = words.filter((word) => !word.startsWith('/')).join(' ');
  if (isAlarming(sentence)) return stated ? 'warning' : 'error';
  return SETBACK.test(sentence) ? 'warning' : 'routine';
}

export class LogDigest {
  lineCount = 0;
  /** 1 for each error, and 0 for each other line. */
  readonly errors = new Series(10);
  readonly #groups = new Map<string, LineKind[]>();
  readonly #byShape = new Map<string, LineKind | undefined>();
  /** Undefined for a number that masking hides. */
  readonly #gauges = new Map<string, Gauge | undefined>();
  #before: (Omit<KeptLine, 'text'> & { readonly text: () => string })[] = [];

  get kinds(): LineKind[] {
    return [...this.#groups.values()].flat().sort((a, b) => a.first.index - b.first.index);
  }

  /** Newest first. */
  get lastLines(): KeptLine[] {
    return this.#before.map((line) => ({ ...line, time: structuredClone(line.time), text: line.text() }));
  }

  get gauges(): Gauge[] {
    return [...this.#gauges.values()].flatMap((gauge) => gauge ?? []);
  }

  /** Masking is slow, so `masked` is asked only for the few lines that are kept. */
  take(lines: readonly LoggedLine[], masked = (at: number): string => lines[at]?.text ?? ''): this {
    for (const [at, { text, time }] of lines.entries()) {
      if (!text.trim() || isFrame(text)) continue;
      const place = { index: this.lineCount++, time };
      const reading = readLine(text);
      // A slice of a string keeps the whole of its batch alive.
      const shown = (): string => structuredClone(masked(at));
      const kind = this.#kindOf(reading, place, shown);
      if (kind) {
        kind.count++;
        kind.last = place;
        kind.milliseconds += durationOf(reading);
      }
      this.errors.add(Number((kind?.gravity ?? reading.stated) === 'error'), place);
      this.#measure(reading, place, shown);
      const previous = this.#before[0]?.kind;
      if (previous?.gravity === 'error' && !previous.after)
        previous.after = { ...structuredClone(place), text: shown(), kind };
      this.#before = [{ ...place, text: shown, kind }, ...this.#before.slice(0, LINES_BEFORE - 1)];
    }
    for (const kind of [...this.#groups.values()].flat())
      if (kind.last.index >= this.lineCount - lines.length) kind.last = structuredClone(kind.last);
    return this;
  }

  #kindOf(reading: LineReading, place: Place, shown: () => string): LineKind | undefined {
    const shape = shapeOf(reading);
    if (this.#byShape.has(shape)) return this.#byShape.get(shape);
    const gravity = gravityOf(reading);
    const groupName = `${gravity} ${reading.route === undefined}`;
    const group = this.#groups.get(groupName) ?? [];
    this.#groups.set(groupName, group);
    const alike = group.filter((each) => differInAWord(each.reading, reading));
    let kind = alike.length >= VARIED_FROM ? alike[0] : undefined;
    if (kind) for (const each of alike) each.isVaried = true;
    else if (group.length < MOST_KINDS) {
      const [text, first] = [shown(), structuredClone(place)];
      const before = this.lastLines;
      const counts = { last: first, count: 0, milliseconds: 0, isVaried: false };
      kind = { gravity, reading: structuredClone(reading), text, first, before, ...counts };
      group.push(kind);
    }
    if (this.#byShape.size < MOST_SHAPES) this.#byShape.set(structuredClone(shape), kind);
    return kind;
  }

  #measure({ measures }: LineReading, place: Place, shown: () => string): void {
    for (const { name, unit, value } of measures) {
      const key = `${name} ${unit}`;
      if (!this.#gauges.has(key) && this.#gauges.size < MOST_GAUGES) {
        const visible = readLine(shown()).measures.find((each) => each.name === name && each.unit === unit);
        this.#gauges.set(structuredClone(key), visible && { ...visible, series: new Series() });
      }
      this.#gauges.get(key)?.series.add(value, place);
    }
  }
}
