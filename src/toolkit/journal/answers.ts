// The answers of writes whose callers had stopped waiting.
import { rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Config } from '../../config.ts';
import type { JournalFile } from './files.ts';
import { type KeptAnswer, readAnswer } from './format.ts';

export const DAYS_ANSWERS_ARE_KEPT = 7;

export interface Ended extends KeptAnswer {
  readonly id: string;
  readonly tool: string;
}

export class Answers {
  /** For a server that stores nothing. The key is the user's folder and the id. */
  private readonly inMemory = new LRUCache<string, Ended & { folder: string }>({ max: 100 });

  constructor(private readonly config: Config) {}

  async keep(folder: string, { id, tool, ...answer }: Ended, isUntold: boolean): Promise<void> {
    this.inMemory.set(join(folder, id), { id, tool, ...answer, folder });
    if (this.config.historySize === 0) return;
    const { default: writeFileAtomic } = await import('write-file-atomic');
    const path = join(folder, `${id}.${tool}${isUntold ? '.untold' : ''}.json`);
    await writeFileAtomic(path, JSON.stringify(answer), { mode: 0o600 });
  }

  /** Those in one user's `folder`, whose files are `files`. Newest first. */
  async among(folder: string, files: readonly JournalFile[], wantedId?: string): Promise<Ended[]> {
    const isWanted = ({ id }: { id: string }): boolean => id === (wantedId ?? id);
    const all = new Map<string, Ended>();
    for (const each of this.inMemory.values()) if (each.folder === folder && isWanted(each)) all.set(each.id, each);
    for (const { id, tool, path } of files.filter((each) => !each.owner && isWanted(each))) {
      const answer = await readAnswer(path);
      if (answer) all.set(id, { id, tool, ...answer });
    }
    return [...all.values()].sort((a, b) => b.startedAt.localeCompare(a.startedAt));
  }
}

/** Returns the answer to the one server that gets to tell it. */
export async function claimUntold({ id, tool, path }: JournalFile): Promise<Ended | undefined> {
  const told = path.replace(/\.untold\.json$/, '.json');
  const answer = await rename(path, told).then(
    () => readAnswer(told),
    () => undefined,
  );
  return answer && { id, tool, ...answer };
}

export async function removeExpired(files: readonly JournalFile[]): Promise<void> {
  for (const { path } of files.filter(({ owner }) => !owner)) {
    const { mtimeMs = Date.now() } = (await stat(path).catch(() => undefined)) ?? {};
    if (Date.now() - mtimeMs > DAYS_ANSWERS_ARE_KEPT * 86_400_000) await rm(path, { force: true });
  }
}
