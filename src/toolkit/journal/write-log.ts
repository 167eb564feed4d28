// A line for each write that changed something, in a file for each day. It names what was asked, and holds no value.
import { appendFile, mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { tryParseJson } from '../../base/json.ts';
import { JOURNAL_FORMAT } from './format.ts';

export const DAYS_WRITES_ARE_LOGGED = 30;
const DAY_MS = 86_400_000;

const loggedWrite = z.object({
  format: z.literal(JOURNAL_FORMAT),
  id: z.string(),
  tool: z.string(),
  startedAt: z.iso.datetime(),
  endedAt: z.iso.datetime(),
  isError: z.boolean(),
  resource: z.string().optional(),
  asked: z.string(),
  /** Whether it left something that `undo` can take back, or else why not. Absent where there is nothing to undo. */
  undo: z.union([z.literal(true), z.object({ cannot: z.string() })]).optional(),
  /** What it touched, the target first. */
  things: z.array(z.object({ kind: z.string(), name: z.string(), environmentId: z.number().optional() })),
});
export type LoggedWrite = z.infer<typeof loggedWrite>;

const fileOfDay = (ms: number): string => `${new Date(ms).toISOString().slice(0, 10)}.log`;

async function dayFiles(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(() => [])).filter((name) => /^\d{4}-\d\d-\d\d\.log$/.test(name)).sort();
}

export async function logWrite(folder: string, write: LoggedWrite): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  // The break comes first, so that a line cut short by a power cut spoils no other.
  await appendFile(join(folder, fileOfDay(Date.parse(write.endedAt))), `\n${JSON.stringify(write)}`, { mode: 0o600 });
  const oldest = fileOfDay(Date.now() - DAYS_WRITES_ARE_LOGGED * DAY_MS);
  for (const name of await dayFiles(folder)) if (name < oldest) await rm(join(folder, name), { force: true });
}

/** Those that ended at `since` or later, oldest first. */
export async function loggedWrites(folder: string, since = 0): Promise<LoggedWrite[]> {
  const names = (await dayFiles(folder)).filter((name) => name >= fileOfDay(since));
  const texts = await Promise.all(names.map((name) => readFile(join(folder, name), 'utf8').catch(() => '')));
  return texts
    .flatMap((text) => text.split('\n'))
    .flatMap((line) => loggedWrite.safeParse(tryParseJson(line)).data ?? [])
    .filter(({ endedAt }) => Date.parse(endedAt) >= since);
}
