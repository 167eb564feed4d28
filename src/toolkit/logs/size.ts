// Docker does not tell how large a log is, but it can start one at any number of lines from the end.
import { sum } from '../../base/collections.ts';
import { NOTABLE_LOG } from '../../health/checks/docker-risks.ts';
import type { Container } from '../../model/docker.ts';
import { bytes } from '../../output/format.ts';
import type { Api } from '../../portainer/api.ts';
import { parseLog } from './lines.ts';

const SAMPLE_BYTES = 32_768;
/** What the json-file driver stores around each line. */
const LINE_OVERHEAD = 70;
const FEWEST_LINES = 64;
const MOST_LINES = 2 ** 26;
const STEP = 8;
const HALVINGS = 5;
const MOST_NAMED = 5;

export interface LogSize {
  readonly name: string;
  readonly logBytes?: number;
}

/** Other drivers hand the log to a program outside Docker's folder. */
export const logsToDisk = (container?: Container): boolean =>
  /^(json-file|local)$/.test(container?.HostConfig.LogConfig?.Type ?? '');

/** Undefined where no log is large. */
export function largestLogsNote(host: string, sizes: readonly LogSize[]): string | undefined {
  const largest = sizes
    .map(({ name, logBytes = 0 }) => ({ name, logBytes }))
    .filter(({ logBytes }) => logBytes >= NOTABLE_LOG)
    .sort((a, b) => b.logBytes - a.logBytes)
    .slice(0, MOST_NAMED)
    .map(({ name, logBytes }) => `${name} ${bytes(logBytes)}`);
  return largest.length > 0 ? `Largest logs on ${host}, estimated: ${largest.join(', ')}.` : undefined;
}

interface Sample {
  readonly start?: string;
  readonly lineBytes: number;
}

/** Hangs up after the first lines. */
async function sampleAt(container: Api, tail: number | 'all'): Promise<Sample> {
  const chunks: Buffer[] = [];
  const onData = (chunk: Buffer): false | undefined => {
    chunks.push(Buffer.from(chunk));
    return sum(chunks.map(({ length }) => length)) > SAMPLE_BYTES ? false : undefined;
  };
  await container.request('GET', '/logs', { query: { stdout: true, stderr: true, timestamps: true, tail }, onData });
  const lines = parseLog(Buffer.concat(chunks), '');
  const start = lines.find(({ time }) => time)?.time;
  return { start, lineBytes: LINE_OVERHEAD + sum(lines.map(({ text }) => text.length)) / (lines.length || 1) };
}

/** Finds the count of lines that reaches back to the first one. `onEstimate` hears each better guess at the size. */
export async function measureLog(container: Api, onEstimate: (bytes: number) => void): Promise<void> {
  const first = await sampleAt(container, 'all');
  if (!first.start) return;
  const lengths: number[] = [];
  const sizeOf = (lines: number): number => Math.round((lines * sum(lengths)) / lengths.length);
  const holdsAll = async (lines: number): Promise<boolean> => {
    const { start, lineBytes } = await sampleAt(container, lines);
    lengths.push(lineBytes);
    if (start !== first.start) onEstimate(sizeOf(lines));
    return start === first.start;
  };
  let [fewer, enough] = [1, FEWEST_LINES];
  while (enough < MOST_LINES && !(await holdsAll(enough))) [fewer, enough] = [enough, enough * STEP];
  const middle = (): number => Math.round(Math.sqrt(fewer * enough));
  for (let round = 0; round < HALVINGS && sizeOf(enough) > NOTABLE_LOG; round++) {
    const lines = middle();
    if (await holdsAll(lines)) enough = lines;
    else fewer = lines;
  }
  onEstimate(sizeOf(middle()));
}
