import type { Context } from '../../context.ts';
import { plural } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { parseSince } from '../../tool/inputs.ts';
import type { LogLine } from '../../toolkit/logs/lines.ts';
import { foldRepeats, inTimeOrder, maskLog, searchLog } from '../../toolkit/logs/lines.ts';
import type { LogSource } from '../../toolkit/logs/read.ts';
import {
  DEFAULT_TAIL,
  EXTRA_LINES,
  fetchAll,
  MOST_LINES,
  MOST_LINES_IN_ALL,
  withCount,
} from '../../toolkit/logs/read.ts';

export interface LogRequest {
  readonly tail?: number;
  readonly since?: string;
  readonly search?: string;
  readonly context?: number;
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
