import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import type { Recorded } from '../../base/journal.ts';
import { isRecord, tryParseJson } from '../../base/json.ts';

export const JOURNAL_FORMAT = 1;

const summary = z.object({
  format: z.literal(JOURNAL_FORMAT),
  startedAt: z.iso.datetime(),
  /** What it changes, in words. */
  resource: z.string().optional(),
});

/** The first line of a write's file. Each further line is a record. */
const header = summary.extend({ args: z.record(z.string(), z.unknown()) });

const keptAnswer = summary.extend({
  blocks: z.array(z.string()).readonly(),
  isError: z.boolean(),
  /** It was written for a server that discloses values. */
  isExposed: z.boolean(),
  /** Only plain values were. An earlier release reads `isExposed` alone, which is then set too. */
  isOnlyPlain: z.boolean().optional(),
});

export type Header = z.infer<typeof header>;
export type KeptAnswer = z.infer<typeof keptAnswer>;

export interface Contents {
  /** Absent in a format that we do not know, and where not even this line was written. */
  readonly header?: Header;
  readonly records: readonly Recorded[];
  /** The bytes of the lines that are whole. A power cut can leave more. */
  readonly length: number;
}

export async function readEntry(path: string): Promise<Contents> {
  const bytes = await readFile(path);
  const lines: unknown[] = [];
  let length = 0;
  for (let end = bytes.indexOf('\n'); end >= 0; end = bytes.indexOf('\n', length)) {
    const line = tryParseJson(bytes.toString('utf8', length, end));
    if (!isRecord(line)) break;
    lines.push(line);
    length = end + 1;
  }
  return { header: header.safeParse(lines[0]).data, records: lines.slice(1) as Recorded[], length };
}

export async function readAnswer(path: string): Promise<KeptAnswer | undefined> {
  return keptAnswer.safeParse(tryParseJson(await readFile(path, 'utf8').catch(() => ''))).data;
}
