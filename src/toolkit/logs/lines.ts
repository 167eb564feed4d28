// From timestamped log streams to the lines that answer the question.
import { withoutControls } from '../../output/plain.ts';
import { frameReader, HEADER_BYTES, isFramed, splitFrames } from '../../portainer/docker/frames.ts';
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

const BATCH_BYTES = 100_000;

/** The same for a log that arrives in chunks. `onLines` gets whole lines, a batch at a time. */
export function lineReader(
  source: string,
  onLines: (lines: LogLine[]) => void,
): { take(chunk: Buffer): undefined; end(): void } {
  const readFrames = frameReader();
  // Rows are cut from each piece as it comes. Cut from a whole batch, any row that is kept would keep that batch alive.
  const [stdout, stderr] = [
    { rows: [] as string[], unfinished: '' },
    { rows: [] as string[], unfinished: '' },
  ];
  let [head, waiting] = [Buffer.alloc(0), 0];
  let hasFrames: boolean | undefined;
  function flush(): void {
    waiting = 0;
    onLines(inTimeOrder([stdout, stderr].flatMap(({ rows }) => parseRows(rows.splice(0), source))));
  }
  function add(bytes: Buffer): void {
    for (const { isStderr, payload } of hasFrames ? readFrames(bytes) : [{ isStderr: false, payload: bytes }]) {
      const stream = isStderr ? stderr : stdout;
      const pieces = payload.toString('latin1').split('\n');
      pieces[0] = stream.unfinished + pieces[0];
      stream.unfinished = pieces.pop() ?? '';
      for (const row of pieces) stream.rows.push(row);
    }
    waiting += bytes.length;
    if (waiting >= BATCH_BYTES) flush();
  }
  return {
    take(chunk) {
      if (hasFrames !== undefined) return void add(chunk);
      head = Buffer.concat([head, chunk]);
      if (head.length < HEADER_BYTES) return undefined;
      hasFrames = isFramed(head);
      return void add(head);
    },
    end() {
      if (hasFrames === undefined) add(head);
      for (const { rows, unfinished } of [stdout, stderr]) if (unfinished) rows.push(unfinished);
      flush();
    },
  };
}

function parseStream(stream: string, source: string): LogLine[] {
  const rows = stream.split('\n');
  if (rows.at(-1) === '') rows.pop();
  return parseRows(rows, source);
}

function parseRows(rows: readonly string[], source: string): LogLine[] {
  let time = '';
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
