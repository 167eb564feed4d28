// A backup as a file on this machine: a plain tar archive of its volume, which only its owner can read.

import { appendFileSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { durableStep } from '../../../base/durable.ts';
import { messageOf, ToolError, toolError } from '../../../base/errors.ts';
import { shortHash } from '../../../base/hash.ts';
import type { Context } from '../../../context.ts';
import type { Backup } from '../../../model/backups.ts';
import { volumeOf } from '../../../model/backups.ts';
import type { Environment } from '../../../model/portainer.ts';
import { bytes } from '../../../output/format.ts';
import { currentUser } from '../../../portainer/version.ts';
import type { Helper } from '../../../toolkit/helper.ts';
import { withHelper } from '../../../toolkit/helper.ts';
import { AWAIT_PACKING, pack } from '../pack.ts';

import { checkArchive, TOP } from './archive-file.ts';

/** The description comes first, so that it is quick to find. */
const MEMBERS = ['about.json', 'extras', 'checks', 'data'].map((name) => `${TOP}/${name}`);

/** Apart for each Portainer and user. */
export async function downloadFolder(ctx: Context): Promise<string> {
  const { stateDir, url } = ctx.config;
  return join(stateDir, 'backups', `${shortHash(url.origin + url.prefix, 8)}-${(await currentUser(ctx)).Id}`);
}

/** Returns a line for each file. A Swarm's backup has one for each node. */
export async function download(ctx: Context, environment: Environment, backup: Backup): Promise<string[]> {
  const folder = await downloadFolder(ctx);
  const lines: string[] = [];
  for (const [index, piece] of backup.pieces.entries()) {
    const path = join(folder, `${backup.name}${backup.pieces.length > 1 ? `.${index + 1}` : ''}.tar`);
    const mounts = [{ storage: volumeOf(piece), at: `/data/${TOP}` }];
    const size = await withHelper(ctx, environment, { name: 'pack', script: AWAIT_PACKING, mounts }, async (helper) => {
      await helper.start();
      return durableStep(`download ${path}`, () => save(ctx, helper, path));
    });
    lines.push(`Downloaded to ${path} (${bytes(size)}, owner-only, every file's checksum verified).`);
  }
  return lines;
}

async function save(ctx: Context, helper: Helper, path: string): Promise<number> {
  const partial = `${path}.partial`;
  const failed = (error: unknown): never =>
    toolError(`The download failed: ${messageOf(error)}`, `Check that ${dirname(path)} can be written and has room.`);
  let size = 0;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const file = await open(partial, 'w', 0o600);
    // Writing in step with the download keeps memory flat. Holding the reply back after each chunk would not.
    const write = (chunk: Buffer): undefined => {
      try {
        appendFileSync(file.fd, chunk);
      } catch (error) {
        // Any other error would be taken for a fault of the link.
        failed(error);
      }
      size += chunk.length;
      ctx.progress(`downloaded ${bytes(size)}`);
    };
    await pack(helper, MEMBERS, write)
      .then(() => file.sync())
      .finally(() => file.close());
    await checkArchive(partial).catch(() => toolError('The archive did not arrive whole.', 'Call again.'));
    await rename(partial, path);
    return size;
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    if (error instanceof ToolError) throw error;
    return failed(error);
  }
}
