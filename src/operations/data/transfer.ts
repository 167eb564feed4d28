// Copying to another host. The archive passes through this process.

import { posix } from 'node:path';
import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { describeStorage } from '../../model/storage.ts';
import { getFile } from '../../portainer/docker/archive.ts';
import { withHelper } from '../../toolkit/helper.ts';
import type { Place } from './copy.ts';
import { COPY_LIMIT_MS } from './copy.ts';
import { LIST_EXTRAS, LIST_FILES } from './listings.ts';
import { AWAIT_PACKING, pack } from './pack.ts';
import { unpack } from './unpack.ts';

const DESCRIBE = `${LIST_FILES}
${LIST_EXTRAS}
cd /data
list_extras "./$1" > /tmp/extras
list_files "./$1" | md5sum
${AWAIT_PACKING}`;

/** Adds what `from` holds to `to`, which holds no file. Neither may be a part of a volume. */
export function transfer(ctx: Context, from: Place, to: Place, isFile = false): Promise<void> {
  const top = isFile ? posix.basename(to.storage.name) : 'storage';
  const mounts = [{ storage: from.storage, at: `/data/${top}` }];
  return withHelper(ctx, from.environment, { name: 'pack', script: DESCRIBE, args: [top], mounts }, async (reader) => {
    await reader.start();
    await reader.printed('ready', COPY_LIMIT_MS);
    const arrived = await unpack(ctx, to, {
      top,
      isFile,
      read: (onData) => pack(reader, [top], onData),
      extras: async () => (await getFile(reader.api, '/tmp/extras'))?.content,
    });
    if ((await reader.log()).stdout !== `${arrived}ready\n`)
      toolError(
        `The files of the ${describeStorage(from.storage)} arrived on ${to.environment.Name} with other sizes, modes or owners.`,
        'Check that nothing writes to it, and that the storage there can keep owners and modes.',
      );
  });
}
