// Copying to another host. The archive passes through this process.

import { posix } from 'node:path';
import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { describeStorage } from '../../model/storage.ts';
import { getFile } from '../../portainer/docker/archive.ts';
import type { OnData } from '../../portainer/exchange.ts';
import type { Helper } from '../../toolkit/helper.ts';
import { withHelper } from '../../toolkit/helper.ts';
import type { Place } from './copy.ts';
import { COPY_LIMIT_MS } from './copy.ts';
import { LIST_EXTRAS, LIST_FILES } from './listings.ts';
import { unpack } from './unpack.ts';

// Docker writes the size of a file of 8 GiB or more in a form that busybox's tar does not read.
const PACK = `${LIST_FILES}
${LIST_EXTRAS}
cd /data
huge=$(find "./$1" -type f -size +8388607k | head -n 1)
[ -z "$huge" ] || { echo "\${huge#./$1/} is 8 GiB or more, and must be copied by hand" >&2; exit 1; }
list_extras "./$1" > /tmp/extras
list_files "./$1" | md5sum`;

/** Adds what `from` holds to `to`, which holds no file. Neither may be a part of a volume. */
export function transfer(ctx: Context, from: Place, to: Place, isFile = false): Promise<void> {
  const top = isFile ? posix.basename(to.storage.name) : 'storage';
  const mounts = [{ storage: from.storage, at: `/data/${top}` }];
  return withHelper(ctx, from.environment, { name: 'pack', script: PACK, args: [top], mounts }, async (reader) => {
    await reader.start();
    const sent = await reader.output(COPY_LIMIT_MS);
    const arrived = await unpack(ctx, to, {
      top,
      isFile,
      read: (onData) => readArchive(reader, `/data/${top}`, onData),
      extras: async () => (await getFile(reader.api, '/tmp/extras'))?.content,
    });
    if (arrived !== sent)
      toolError(
        `The files of the ${describeStorage(from.storage)} arrived on ${to.environment.Name} with other sizes, modes or owners.`,
        'Check that nothing writes to it, and that the storage there can keep owners and modes.',
      );
  });
}

export async function readArchive({ api }: Helper, path: string, onData: OnData): Promise<void> {
  await api.request('GET', '/archive', { query: { path }, timeoutMs: COPY_LIMIT_MS, onData });
}
