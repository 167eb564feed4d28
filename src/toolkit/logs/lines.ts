// From timestamped log streams to the lines that answer the question.
import { withoutControls } from '../../output/plain.ts';
import { splitFrames } from '../../portainer/docker/frames.ts';
import type { Policy } from '../../secrets/mask.ts';
import { maskText } from '../../secrets/text.ts';

export interface LogLine {
  /** RFC 3339 in UTC with nine decimals, so that times sort as text. */
  readonly time: string;
  readonly source: string;
  readonly text: string;
  /** How often the line occurred, where repeats were folded into it. */
  readonly count?: number;
}

const TIMESTAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ?/;

/** Reads a Docker or Kubernetes log that was requested with timestamps. */
export function parseLog(bytes: Buffer, source: string): LogLine[] {
  const frames = splitFrames(bytes);
  const streams = [false, true].map((stderr) =>
    // Latin-1 keeps the bytes as they are: Docker splits a long line anywhere, even inside a character.
    Buffer.concat(frames.filter(({ isStderr }) => isStderr === stderr).map(({ payload }) => payload)).toString(
      'latin1',
    ),
  );
  return inTimeOrder(streams.flatMap((stream) => parseStream(stream, source)));
}

function parseStream(stream: string, source: string): LogLine[] {
  let time = '';
  const rows = stream.split('\n');
  if (rows.at(-1) === '') rows.pop();
  return rows.map((row) => {
    const [stamp, seconds = '', fraction = '', zone] = TIMESTAMP.exec(row) ?? [];
    if (stamp) time = `${zone === 'Z' ? seconds : inUtc(seconds + zone)}.${fraction.padEnd(9, '0')}Z`;
    // Each 16 KiB part of a long line repeats the line's timestamp.
    const whole = stamp ? row.replaceAll(stamp, '') : row;
    const decoded = /[\x80-\xff]/.test(whole) ? Buffer.from(whole, 'latin1').toString() : whole;
    return { time, source, text: withoutControls(decoded.replace(/\r(?=[^\r])/g, ' ')) };
  });
}

const inUtc = (time: string): string => new Date(time).toJSON()?.slice(0, 19) ?? '';

export function inTimeOrder(lines: LogLine[]): LogLine[] {
  return lines.sort((a, b) => (a.time < b.time ? -1 : Number(a.time > b.time)));
}

/** Masks one source's lines as a whole, since a private key spans many. */
export function maskLog(lines: readonly LogLine[], policy: Policy): LogLine[] {
  const masked = maskText(lines.map(({ text }) => text).join('\n'), policy).split('\n');
  return lines.map((line, index) => ({ ...line, text: masked[index] ?? '' }));
}

/** Folds each run of one line into its last occurrence. */
export function foldRepeats(lines: readonly LogLine[]): LogLine[] {
  const folded: LogLine[] = [];
  for (const line of lines) {
    const last = folded.at(-1);
    if (last?.text === line.text) folded[folded.length - 1] = { ...line, count: (last.count ?? 1) + 1 };
    else folded.push(line);
  }
  return folded;
}

/** The lines that hold one of the `|`-separated words, with their neighbours. A repeated match is shown once, at its last. */
export function searchLog(
  lines: readonly LogLine[],
  search: string,
  context: number,
): { lines: LogLine[]; matches: number } {
  const words = search.toLowerCase().split('|').filter(Boolean);
  const lastOf = new Map<string, { index: number; count: number }>();
  const matching = new Set<number>();
  for (const [index, { text }] of lines.entries()) {
    const folded = text.toLowerCase();
    if (!words.some((word) => folded.includes(word))) continue;
    matching.add(index);
    lastOf.set(text, { index, count: (lastOf.get(text)?.count ?? 0) + 1 });
  }
  const shown = new Map<number, number | undefined>();
  for (const { index, count } of lastOf.values()) {
    for (let near = index - context; near <= index + context; near++)
      if (!matching.has(near)) shown.set(near, undefined);
    shown.set(index, count > 1 ? count : undefined);
  }
  return {
    lines: lines.flatMap((line, index) => (shown.has(index) ? { ...line, count: shown.get(index) } : [])),
    matches: matching.size,
  };
}
