import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { messageOf } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { some } from '../../output/format.ts';
import type { OnData } from '../../portainer/exchange.ts';
import { type LogLine, maskLog, parseLog } from './lines.ts';

export interface LogWindow {
  /** By default, all. */
  readonly tail?: number;
  /** Epoch milliseconds. */
  readonly since?: number;
  /** Takes the log as it arrives, which then is not returned. */
  readonly onData?: OnData;
}

export interface LogSource {
  readonly label: string;
  /** Fetches the log with timestamps, and conceals the source's own secrets. */
  read(window: LogWindow): Promise<Buffer>;
}

export const MOST_LINES = 10_000;
export const DEFAULT_TAIL = 100;
export const MOST_LINES_IN_ALL = 200_000;
const SOURCES_AT_ONCE = 8;
// Read beyond `tail`, so that a private key's first line is seen and repeats leave room for other lines.
export const EXTRA_LINES = 60;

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

export const withCount = ({ text, count }: LogLine): string => (count ? `${text} (×${count})` : text);

/** One source that cannot be read, such as a pod that never started, does not hide the others. */
export async function readEach<T>(
  ctx: Context,
  sources: readonly LogSource[],
  read: (source: LogSource) => Promise<T>,
): Promise<T[]> {
  const limit = pLimit(SOURCES_AT_ONCE);
  const outcomes = await Promise.allSettled(sources.map((source) => limit(read, source)));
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
