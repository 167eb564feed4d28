// Where the journal is on disk. The names tell all that a look at the folder needs:
//   <user>/<id>.<tool>.<owner>.jsonl   a write that has not ended, and the process that runs it
//   <user>/<id>.<tool>.json            the answer of one that ended after its caller had stopped waiting
//   <user>/<id>.<tool>.untold.json     the same, for one that nobody knows to ask about
//   <user>/<day>.log                   a line for each write that changed something
import { readdir, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { messageOf, Refusal } from '../../base/errors.ts';
import { shortHash } from '../../base/hash.ts';
import type { Config } from '../../config.ts';

export interface JournalFile {
  readonly path: string;
  readonly userId: number;
  readonly id: string;
  readonly tool: string;
  /** Absent for an answer. */
  readonly owner?: string;
  readonly isUntold: boolean;
}

export const NO_OWNER = 'free';
export const HEARTBEAT_MS = 1000;
const SILENT_FOR_MS = 10_000;

const thisHost = (): string => shortHash(hostname(), 8);
export const thisOwner = (): string => `${thisHost()}-${process.pid}`;

const rootOf = ({ stateDir, url }: Config): string => join(stateDir, 'journal', shortHash(url.origin + url.prefix));

export const userFolder = (config: Config, userId: number): string => join(rootOf(config), String(userId));

/** Of every user of this Portainer. */
export async function listFiles(config: Config): Promise<JournalFile[]> {
  const root = rootOf(config);
  return (await readdir(root, { recursive: true }).catch(() => [])).flatMap((name) => {
    const [, user, id, tool, owner, untold] =
      /^(\d+)[\\/](\w+)\.(\w+)(?:\.([\w-]+)\.jsonl|(\.untold)?\.json)$/.exec(name) ?? [];
    return id && tool
      ? { path: join(root, name), userId: Number(user), id, tool, owner, isUntold: Boolean(untold) }
      : [];
  });
}

/** Whether it is a write that no process runs. One on another host is known by its heartbeat alone. */
export async function isOrphan({ path, owner }: JournalFile): Promise<boolean> {
  if (owner === undefined) return false;
  const [host, pid] = owner.split('-');
  if (owner === NO_OWNER || (host === thisHost() && !isAlive(Number(pid)))) return true;
  return stat(path).then(
    ({ mtimeMs }) => Date.now() - mtimeMs > SILENT_FOR_MS,
    () => false,
  );
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

export const unwritable = ({ stateDir }: Config, error: unknown): Refusal =>
  new Refusal(
    `A write needs to store its progress in ${stateDir}, which failed: ${messageOf(error)}. Nothing was changed.`,
    'Make that folder writable, or set PORTAINER_MCP_STATE_DIR to one that is.',
  );
