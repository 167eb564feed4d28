import { timeLeft, within } from '../../base/call.ts';
import { sum } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { plural, some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { parseSince } from '../../tool/inputs.ts';
import type { LogLine } from '../../toolkit/logs/lines.ts';
import { foldRepeats, inTimeOrder, maskLog, parseLog } from '../../toolkit/logs/lines.ts';
import type { LogSource } from '../../toolkit/logs/read.ts';
import {
  DEFAULT_TAIL,
  EXTRA_LINES,
  MOST_LINES,
  MOST_LINES_IN_ALL,
  readEach,
  withCount,
} from '../../toolkit/logs/read.ts';
import { type LogSearch, type Searched, searchSource } from '../../toolkit/logs/search.ts';

export interface LogRequest {
  readonly tail?: number;
  readonly since?: string;
  readonly search?: string;
  readonly context?: number;
}

interface Picked {
  /** In time order. */
  readonly lines: readonly LogLine[];
  readonly hasOlder: boolean;
  readonly notes: readonly (string | false)[];
}

async function newestLines(
  ctx: Context,
  sources: readonly LogSource[],
  tail: number,
  since: number | undefined,
): Promise<Picked> {
  const window = { tail: tail + EXTRA_LINES, since };
  const logs = await readEach(ctx, sources, async (source) => parseLog(await source.read(window), source.label));
  // Every source has concealed its secrets by now, and one service may well print another's.
  const policy = ctx.policy();
  const lines = inTimeOrder(logs.flatMap((log) => foldRepeats(maskLog(log, policy))));
  return { lines, hasOlder: logs.some((log) => log.length >= window.tail), notes: [] };
}

const MOST_SEARCHED = 1000;

async function matchingLines(
  ctx: Context,
  all: readonly LogSource[],
  wanted: LogSearch,
  since: number | undefined,
): Promise<Picked> {
  const sources = all.slice(0, MOST_SEARCHED);
  const tail = Math.min(MOST_LINES, Math.ceil(MOST_LINES_IN_ALL / sources.length));
  // A first short read has each source conceal its secrets, since one service may well print another's.
  const readable = await within(timeLeft() / 2, () =>
    readEach(ctx, sources, (source) => source.read({ tail: 1 }).then(() => source)),
  );
  const policy = ctx.policy();
  async function searchBack(source: LogSource): Promise<Searched & { isCut: boolean }> {
    const newest = await searchSource(source, { tail, since }, wanted, policy);
    const isCut = newest.scanned >= tail;
    if (!isCut || since === undefined) return { ...newest, isCut };
    // The rest may be too long to read in time, and the newest lines still answer then.
    return within(timeLeft() / 2, () => searchSource(source, { since }, wanted, policy)).then(
      (whole) => ({ ...whole, isCut: false }),
      () => ({ ...newest, isCut }),
    );
  }
  let lines: LogLine[] = [];
  const counts = await within(timeLeft(), () =>
    readEach(ctx, readable, async (source) => {
      const { lines: own, ...count } = await searchBack(source);
      lines = inTimeOrder([...lines, ...own]).slice(-wanted.most);
      return { ...count, label: source.label };
    }),
  );
  const total = (key: 'matches' | 'scanned'): number => sum(counts.map((each) => each[key]));
  const cut = counts.flatMap(({ isCut, label }) => (isCut ? label : []));
  const further = since === undefined ? 'With since, all of that time is' : 'The rest could not be read';
  const where = counts.length > 1 ? ` of ${counts.length} logs` : '';
  const around = wanted.context > 0 && lines.length > 0 ? ', shown with their neighbours (context: 0 for none)' : '';
  return {
    lines,
    hasOlder: false,
    notes: [
      `${plural(total('matches'), 'match', 'matches')} in ${plural(total('scanned'), 'line')}${where}${around}.`,
      cut.length > 0 && `Only the newest ${tail} lines of ${some(cut, 5)} were searched. ${further}.`,
      all.length > sources.length &&
        `Only ${sources.length} of ${all.length} logs were searched. Name a stack or namespace.`,
    ],
  };
}

/** The logs of several sources, merged in time order. */
export async function readLogs(ctx: Context, sources: readonly LogSource[], request: LogRequest): Promise<Result> {
  const { tail = DEFAULT_TAIL, search, context = 1 } = request;
  const since = request.since === undefined ? undefined : parseSince(request.since);
  // One more than is shown tells that there are more.
  const { lines, hasOlder, notes } = await (search
    ? matchingLines(ctx, sources, { search, context, most: tail + 1 }, since)
    : newestLines(ctx, sources, tail, since));
  const shown = lines.slice(-tail);
  const day = shown[0]?.time.slice(0, 10);
  const isOneDay = day === shown.at(-1)?.time.slice(0, 10);
  const print = (line: LogLine): string =>
    `${line.time.slice(isOneDay ? 11 : 0, 19)} ${sources.length > 1 ? `${line.source} | ` : ''}${withCount(line)}`;
  const nothing = search ? 'No line matches.' : `No log lines${since === undefined ? '' : ' in that time'}.`;
  return text(shown.length > 0 ? shown.map(print).join('\n') : nothing, {
    keep: 'end',
    whenCut: 'Narrow it with search or since.',
    notes: [
      shown.length > 0 && `Times are UTC${isOneDay ? `, on ${day}` : ''}.`,
      ...notes,
      (lines.length > tail || hasOlder) && 'Older lines were left out: raise tail, or use search.',
    ],
  });
}
