// How a number moves along a log, in a few stretches however long the log is.

export interface Place {
  /** The line's number in the log. */
  readonly index: number;
  /** RFC 3339. */
  readonly time: string;
}

interface Stretch extends Place {
  sum: number;
  count: number;
  most: number;
}

export interface Shift extends Place {
  readonly from: number;
  readonly to: number;
  /** It grew in every stretch, as with a leak. */
  readonly isSteady: boolean;
  /** It has since come back. */
  readonly isOver: boolean;
}

const MOST_STRETCHES = 64;
const FEWEST_STRETCHES = 6;
const RISE = 3;
const PLAIN_RISE = 10;
const FALL = 2;
const BURST_FROM = 10;

const meanOf = ({ sum, count }: Stretch): number => sum / count;
const middleOf = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0;

export class Series {
  #stretches: Stretch[] = [];
  #first = 0;
  #last = 0;
  /** The values in a row that are far above those at the start: the present run, and the longest. */
  #run?: Stretch;
  #burst?: Stretch;
  #usual = 0;

  constructor(private length = 3) {}

  add(value: number, { index, time }: Place): void {
    if (this.#stretches.length === 0) this.#first = value;
    this.#last = value;
    this.#follow(value, { index, time });
    const open = this.#stretches.at(-1);
    if (open && open.count < this.length) {
      open.sum += value;
      open.count++;
      open.most = Math.max(open.most, value);
      return;
    }
    if (this.#stretches.length === MOST_STRETCHES) this.#halve();
    this.#stretches.push({ index, time: structuredClone(time), sum: value, count: 1, most: value });
  }

  #follow(value: number, place: Place): void {
    if (this.#usual === 0 && this.#stretches.length === FEWEST_STRETCHES)
      this.#usual = middleOf(this.#stretches.map(meanOf));
    if (this.#usual === 0 || value < this.#usual * PLAIN_RISE) {
      this.#run = undefined;
      return;
    }
    this.#run ??= { ...place, sum: 0, count: 0, most: 0 };
    this.#run.sum += value;
    if (++this.#run.count >= (this.#burst?.count ?? BURST_FROM)) this.#burst = this.#run;
  }

  /** A spell too short to move a stretch of a long log. */
  burst(): Shift | undefined {
    const burst = this.#burst;
    return (
      burst && {
        index: burst.index,
        time: burst.time,
        from: this.#usual,
        to: meanOf(burst),
        isSteady: false,
        isOver: burst !== this.#run,
      }
    );
  }

  #halve(): void {
    this.#stretches = this.#stretches.flatMap((one, at, all) => {
      const next = all[at + 1];
      return at % 2 === 0 && next
        ? { ...one, sum: one.sum + next.sum, count: one.count + next.count, most: Math.max(one.most, next.most) }
        : [];
    });
    this.length *= 2;
  }

  /** Where it left the level that it had at first. One stretch alone is an outlier, and does not count. */
  shift(direction: 'rise' | 'fall'): Shift | undefined {
    const stretches = this.#stretches;
    if (stretches.length < FEWEST_STRETCHES) return undefined;
    const means = stretches.map(meanOf);
    const levels = means.slice(2).map((_, at) => middleOf(means.slice(at, at + 3)));
    const [from = 0, now = 0] = [levels[0], levels.at(-1)];
    const isAway = (value: number): boolean => (direction === 'rise' ? value > from * RISE : value < from / FALL);
    const away = levels.filter(isAway);
    const start = stretches[means.findIndex((mean, at) => isAway(mean) && isAway(levels[Math.max(0, at - 1)] ?? now))];
    if (away.length === 0 || !start) return undefined;
    const to = isAway(now) && direction === 'rise' ? Math.max(now, middleOf(away)) : middleOf(away);
    const usualMost = Math.max(...stretches.slice(0, 3).map(({ most }) => most));
    const isSteady = means.every((mean, at) => at === 0 || mean >= (means[at - 1] ?? 0)) && new Set(means).size > 5;
    const { index, time } = start;
    if (isSteady) return { index, time, from: this.#first, to: this.#last, isSteady, isOver: false };
    if (direction === 'rise' && to <= usualMost && to < from * PLAIN_RISE) return undefined;
    return { index, time, from, to, isSteady, isOver: !isAway(now) };
  }
}
