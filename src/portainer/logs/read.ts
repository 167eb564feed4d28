import pLimit from 'p-limit';
import type { Context } from '../../context.ts';
import { groupBy } from '../../json.ts';
import { plural, some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { messageOf } from '../../tool/errors.ts';
import { parseSince } from '../../tool/inputs.ts';
import { foldRepeats, inTimeOrder, type LogLine, maskLog, parseLog, searchLog } from './lines.ts';

export interface LogWindow {
  readonly tail: number;
  /** Epoch milliseconds. */
  readonly since?: number;
}

export interface LogSource {
  readonly label: string;
  /** Fetches the log with timestamps, and conceals the source's own secrets. */
  read(window: LogWindow): Promise<Buffer>;
}

export interface LogRequest {
  readonly tail?: number;
  readonly since?: string;
  readonly search?: string;
  readonly context?: number;
}

export const MOST_LINES = 10_000;
const DEFAULT_TAIL = 100;
const MOST_LINES_IN_ALL = 200_000;
const SOURCES_AT_ONCE = 8;
// Read beyond `tail`, so that a private key's first line is seen and repeats leave room for other lines.
const EXTRA_LINES = 60;

/** A source's last lines, masked, as evidence for a verdict. */
export async function lastLines(ctx: Context, source: LogSource, count: number): Promise<string[]> {
  const lines = maskLog(parseLog(await source.read({ tail: count + EXTRA_LINES }), source.label), ctx.policy());
  // A crash loop prints the same few lines on every start.
  const written = lines.filter((line) => line.text.trim());
  const repeats = groupBy(written, (line) => line.text);
  return written
    .flatMap((line) => {
      const alike = repeats.get(line.text) ?? [];
      return alike.at(-1) === line ? withCount({ ...line, count: alike.length > 1 ? alike.length : undefined }) : [];
    })
    .slice(-count);
}

/** The logs of several sources, merged in time order. */
export async function readLogs(ctx: Context, sources: readonly LogSource[], request: LogRequest): Promise<Result> {
  const { tail = DEFAULT_TAIL, search, context = 1 } = request;
  const since = request.since === undefined ? undefined : parseSince(request.since);
  const depth = search ? Math.min(MOST_LINES, Math.ceil(MOST_LINES_IN_ALL / sources.length)) : tail + EXTRA_LINES;
  const logs = await fetchAll(ctx, sources, { tail: depth, since });
  // Every source has concealed its secrets by now, and one service may well print another's.
  const policy = ctx.policy();
  const picked = logs.map((log) => {
    const masked = maskLog(log, policy);
    return search ? searchLog(masked, search, context) : { lines: foldRepeats(masked), matches: 0 };
  });
  const merged = inTimeOrder(picked.flatMap(({ lines }) => lines));
  const shown = merged.slice(-tail);
  const scanned = logs.reduce((sum, log) => sum + log.length, 0);
  const matches = picked.reduce((sum, each) => sum + each.matches, 0);
  const hasOlder = logs.some((log) => log.length >= depth);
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
      search && `${plural(matches, 'match', 'matches')} in ${plural(scanned, 'line')}.`,
      search && hasOlder && `Only the newest ${depth} lines of each source were searched.`,
      (merged.length > tail || (!search && hasOlder)) && 'Older lines were left out: raise tail, or use search.',
    ],
  });
}

const withCount = ({ text, count }: LogLine): string => (count ? `${text} (×${count})` : text);

/** One source that cannot be read, such as a pod that never started, does not hide the others. */
async function fetchAll(ctx: Context, sources: readonly LogSource[], window: LogWindow): Promise<LogLine[][]> {
  const limit = pLimit(SOURCES_AT_ONCE);
  const outcomes = await Promise.allSettled(
    sources.map((source) => limit(async () => parseLog(await source.read(window), source.label))),
  );
  const failures = outcomes.flatMap((outcome, index) =>
    outcome.status === 'rejected' ? { label: sources[index]?.label, error: outcome.reason as unknown } : [],
  );
  if (failures[0] && failures.length === sources.length) throw failures[0].error;
  if (failures.length > 0)
    ctx.note(
      `Not read: ${some(
        failures.map(({ label, error }) => `${label} (${messageOf(error)})`),
        3,
      )}`,
    );
  return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
}
