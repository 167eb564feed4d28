// What each file held before we changed it. The copies hold secrets, so only their owner may read them.

import { mkdir, readdir, readFile, rm, rmdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { messageOf, refuse } from '../../base/errors.ts';
import { shortHash } from '../../base/hash.ts';
import { tryParseJson } from '../../base/json.ts';
import type { Config } from '../../config.ts';

const FORMAT_VERSION = 1;
export const DAYS_FILES_ARE_KEPT = 30;
const DAY_MS = 86_400_000;

const earlierFile = z.object({
  format: z.literal(FORMAT_VERSION),
  savedAt: z.iso.datetime(),
  /** The id of the write that replaced it, and the arguments of file_write that lead to it. */
  change: z.string().optional(),
  target: z.record(z.string(), z.string().optional()),
  /** In base64. Null where the write made the file. */
  content: z.string().nullable(),
});
export type EarlierFile = z.infer<typeof earlierFile>;

/** One file's history. Having reached the file is the permission to use it. */
export class FileHistory {
  private readonly root: string;
  private readonly folder: string;

  constructor(
    private readonly config: Config,
    environmentId: number,
    identity: string,
  ) {
    this.root = join(config.stateDir, 'files', shortHash(config.url.origin + config.url.prefix));
    this.folder = join(this.root, shortHash(`${environmentId} ${identity}`, 32));
  }

  /** Oldest first. */
  async numbers(): Promise<number[]> {
    const names = (await namesIn(this.folder)).filter((name) => /^\d+\.json$/.test(name));
    return names.map((name) => Number.parseInt(name, 10)).sort((a, b) => a - b);
  }

  /** Undefined for one that has expired, is damaged, or is in a format that we do not know. */
  async read(number: number): Promise<EarlierFile | undefined> {
    const { data } = earlierFile.safeParse(tryParseJson(await readFile(this.file(number), 'utf8').catch(() => '')));
    return data && !isExpired(Date.parse(data.savedAt)) ? data : undefined;
  }

  /** Returns its number, or undefined where history is switched off. Call it while holding the place's lock. */
  async record(earlier: Omit<EarlierFile, 'format' | 'savedAt'>): Promise<number | undefined> {
    const { historySize, stateDir } = this.config;
    if (historySize === 0) return undefined;
    const { default: writeFileAtomic } = await import('write-file-atomic');
    const numbers = await this.numbers();
    const number = (numbers.at(-1) ?? 0) + 1;
    const text = JSON.stringify({ format: FORMAT_VERSION, savedAt: new Date().toISOString(), ...earlier });
    try {
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      await writeFileAtomic(this.file(number), text, { mode: 0o600 });
    } catch (error) {
      refuse(
        `Cannot keep the earlier file in ${stateDir}: ${messageOf(error)}. Nothing was changed.`,
        'Set PORTAINER_MCP_STATE_DIR to a writable folder, or PORTAINER_MCP_HISTORY=0 to work without a way back.',
      );
    }
    for (const old of [...numbers, number].slice(0, -historySize)) await this.forget(old);
    await this.removeExpired();
    return number;
  }

  forget(number: number): Promise<void> {
    return rm(this.file(number), { force: true });
  }

  /** Of every file, since we never learn that a container or volume is gone. */
  private async removeExpired(): Promise<void> {
    for (const folder of (await namesIn(this.root)).map((name) => join(this.root, name))) {
      for (const path of (await namesIn(folder)).map((name) => join(folder, name))) {
        const found = await stat(path).catch(() => undefined);
        if (!found || !isExpired(found.mtimeMs)) continue;
        await rm(path, { force: true });
        await rmdir(folder).catch(() => {});
      }
    }
  }

  private file(number: number): string {
    return join(this.folder, `${number}.json`);
  }
}

const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);
const isExpired = (savedAt: number): boolean => Date.now() - savedAt > DAYS_FILES_ARE_KEPT * DAY_MS;
