// Taking turns with the other servers that share the state folder.
import { mkdir, readdir, rmdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { currentCall, sleep } from '../base/call.ts';
import { shortHash } from '../base/hash.ts';
import type { Config } from '../config.ts';
import type { Context } from '../context.ts';
import { HEARTBEAT_MS, unwritable } from './journal/files.ts';
import { journalsOf } from './journal/journals.ts';

// The lock of a process that died goes first to whoever finishes its write.
const STALE_MS = { resumed: 2000, fresh: 12_000 };

// One Portainer can have several addresses, so all share this folder.
const folderOf = ({ stateDir }: Config): string => join(stateDir, 'locks');

/** Waits for the lock, and returns the way to let go. */
export async function lockFile(ctx: Context, key: string, what: string): Promise<() => Promise<void>> {
  const { default: lockfile } = await import('proper-lockfile');
  const call = currentCall();
  const stale = call.journal?.isResumed ? STALE_MS.resumed : STALE_MS.fresh;
  // A lock lost while the machine slept must not end the process in the middle of a deploy.
  const options = { stale, update: HEARTBEAT_MS, realpath: false, onCompromised: () => {} };
  for (let pause = 25; ; pause = Math.min(pause * 1.5, 250)) {
    try {
      await mkdir(folderOf(ctx.config), { recursive: true, mode: 0o700 });
      const release = await lockfile.lock(join(folderOf(ctx.config), shortHash(key)), options);
      return () => release().catch(() => {});
    } catch (error) {
      const isHeld = (error as NodeJS.ErrnoException).code === 'ELOCKED';
      // Stopping half-way is worse than going on without.
      if (!isHeld && call.committed) return async () => {};
      if (!isHeld) throw unwritable(ctx.config, error);
    }
    ctx.progress(`waiting for another server's write to ${what}`);
    await journalsOf(ctx).resumeOrphans(call.apiKey);
    await sleep(pause);
  }
}

/** Removes the locks of processes that died long ago. */
export async function removeDeadLocks(config: Config): Promise<void> {
  for (const name of await readdir(folderOf(config)).catch(() => [])) {
    const path = join(folderOf(config), name);
    await stat(path)
      .then(({ mtimeMs }) => (Date.now() - mtimeMs > 5 * STALE_MS.fresh ? rmdir(path) : undefined))
      .catch(() => {});
  }
}
