// Copying to another host. The archive passes through this process in parts: an agent ends an upload after two minutes,
// and a gateway may cap its size.

import { posix } from 'node:path';
import { durableStep } from '../../base/durable.ts';
import type { Context } from '../../context.ts';
import { bytes } from '../../output/format.ts';
import type { Api } from '../../portainer/api.ts';
import type { ArchivedFile } from '../../portainer/docker/archive.ts';
import { getFile, putFiles } from '../../portainer/docker/archive.ts';
import { withHelper } from '../../toolkit/helper.ts';
import type { Place } from './copy.ts';
import { COPY_LIMIT_MS, throughParent } from './copy.ts';

const PART_BYTES = 16 * 2 ** 20;

// It gives up after ten minutes without a part, so that it cannot outlive a server that died.
const UNPACK = `set -o pipefail
next=0 idle=0
while [ "$idle" -lt 6000 ]; do
  if [ -e "/tmp/$next.whole" ]; then cat "/tmp/$next"; rm "/tmp/$next"; next=$((next + 1)) idle=0
  elif [ -e "/tmp/$next.end" ]; then exit 0
  else sleep 0.1; idle=$((idle + 1)); [ "$idle" -lt 6000 ] || exit 1
  fi
done | tar -x --numeric-owner -C /data
while IFS= read -r line; do touch -c -d "@\${line%% *}" "\${line#* }" || true; done < "$(ls /tmp/*.end)"
sync`;

// Busybox's tar does not restore the times of folders.
const LIST_FOLDERS = `find "$1" -type d -exec stat -c '%Y %n' {} + > /tmp/folders`;

/** Adds what `from` holds to `to`. Neither may be a part of a volume. */
export function transfer(ctx: Context, from: Place, to: Place, isFile = false): Promise<void> {
  const path = `/data/${isFile ? posix.basename(to.storage.name) : 'storage'}`;
  const reading = { name: 'pack', script: LIST_FOLDERS, args: [path], mounts: [{ storage: from.storage, at: path }] };
  const target = isFile ? { storage: throughParent(to.storage), at: '/data' } : { storage: to.storage, at: path };
  const writing = { name: 'unpack', script: UNPACK, mounts: [{ ...target, isWritable: true }] };
  return withHelper(ctx, from.environment, reading, (reader) =>
    withHelper(ctx, to.environment, writing, async (writer) => {
      await Promise.all([reader.start(), writer.start()]);
      await reader.output(COPY_LIMIT_MS);
      const parts = new Parts(writer.api, (sent) => ctx.progress(`copied ${bytes(sent)} to ${to.environment.Name}`));
      // The writer skips the parts that it has had already.
      await durableStep(`transfer ${from.storage.name}`, async () => {
        await reader.api.request('GET', '/archive', {
          query: { path },
          timeoutMs: COPY_LIMIT_MS,
          onData: (chunk) => parts.add(chunk),
        });
        await parts.end((await getFile(reader.api, '/tmp/folders'))?.content);
      });
      await writer.output(COPY_LIMIT_MS);
    }),
  );
}

class Parts {
  private chunks: Buffer[] = [];
  private waiting = 0;
  private sent = 0;
  private count = 0;
  private last: Promise<void> = Promise.resolve();

  constructor(
    private readonly writer: Api,
    private readonly onSent: (bytes: number) => void,
  ) {}

  add(chunk: Buffer): Promise<void> | undefined {
    this.chunks.push(chunk);
    this.waiting += chunk.length;
    return this.waiting >= PART_BYTES ? this.send() : undefined;
  }

  end(folders: Uint8Array = new Uint8Array()): Promise<void> {
    return this.send({ path: `/${this.count + 1}.end`, content: folders });
  }

  /** Parts are of one exact size, so that a transfer that is taken up again cuts them in the same places. */
  private send(...more: ArchivedFile[]): Promise<void> {
    const all = Buffer.concat(this.chunks);
    const [content, rest, number] = [all.subarray(0, PART_BYTES), all.subarray(PART_BYTES), this.count++];
    [this.chunks, this.waiting] = [[rest], rest.length];
    const files = [{ path: `/${number}`, content }, { path: `/${number}.whole`, content: new Uint8Array() }, ...more];
    this.last = this.last.then(async () => {
      await putFiles(this.writer, '/tmp', files);
      this.sent += content.length;
      this.onSent(this.sent);
    });
    return this.last;
  }
}
