// Unpacking an archive on a host. It is sent in parts: an agent ends an upload after two minutes, and a gateway may cap
// its size.

import { durableStep } from '../../base/durable.ts';
import type { Context } from '../../context.ts';
import { bytes } from '../../output/format.ts';
import { archiveOf, putArchive, putFiles } from '../../portainer/docker/archive.ts';
import type { OnData } from '../../portainer/exchange.ts';
import type { Helper } from '../../toolkit/helper.ts';
import { withHelper } from '../../toolkit/helper.ts';
import type { Place } from './copy.ts';
import { COPY_LIMIT_MS, throughParent } from './copy.ts';
import { APPLY_EXTRAS, LIST_FILES } from './listings.ts';

export interface Archive {
  /** The name of the one folder or file that it holds. */
  readonly top: string;
  readonly isFile?: boolean;
  read(onData: OnData): Promise<void>;
  /** What `list_extras` printed for it. */
  extras(): Promise<Uint8Array | undefined>;
  /** That ran within `top`, and not beside it. */
  readonly hasExtrasWithin?: boolean;
}

const PART_BYTES = 12 * 2 ** 20;
const ROOM_FOR_HEADERS = 8192;

// It gives up after ten minutes without a part, so that it cannot outlive a server that died.
const UNPACK = `set -o pipefail
${LIST_FILES}
${APPLY_EXTRAS}
cd /data
next=0 idle=0
while [ "$idle" -lt 12000 ]; do
  if [ -e "/tmp/$next.whole" ]; then cat "/tmp/$next"; rm "/tmp/$next"; next=$((next + 1)) idle=0
  elif [ -e /tmp/end ] && [ ! -e "/tmp/$next.whole" ]; then exit 0
  else sleep 0.05; idle=$((idle + 1)); [ "$idle" -lt 12000 ] || exit 1
  fi
done | tar -x --numeric-owner
(cd "./$2" && apply_extras) < /tmp/extras
list_files "./$1" | md5sum
sync`;

/** Returns a digest of the list of files that are then there. */
export function unpack(ctx: Context, to: Place, archive: Archive): Promise<string> {
  const { top, isFile } = archive;
  const extrasFrom = archive.hasExtrasWithin ? top : '';
  const target = isFile
    ? { storage: throughParent(to.storage), at: '/data' }
    : { storage: to.storage, at: `/data/${top}` };
  const job = { name: 'unpack', script: UNPACK, args: [top, extrasFrom], mounts: [{ ...target, isWritable: true }] };
  return withHelper(ctx, to.environment, job, async (writer) => {
    await writer.start();
    // The writer skips the parts that it has had already.
    await durableStep(`unpack ${to.storage.name}`, async () => {
      const parts = new Parts(writer, (sent) => ctx.progress(`copied ${bytes(sent)} to ${to.environment.Name}`));
      await archive.read((chunk) => parts.add(chunk));
      await parts.end();
      await putFiles(writer.api, '/tmp', [
        { path: '/extras', content: (await archive.extras()) ?? NOTHING },
        { path: '/end', content: NOTHING },
      ]);
    });
    return writer.output(COPY_LIMIT_MS);
  });
}

const NOTHING = new Uint8Array();

/** Parts are of one exact size, so that a transfer that is taken up again cuts them in the same places. */
class Parts {
  // One fills while the other is sent. Using them again keeps our memory level.
  private readonly part = Buffer.allocUnsafe(PART_BYTES);
  private readonly envelope = Buffer.allocUnsafe(PART_BYTES + ROOM_FOR_HEADERS);
  private filled = 0;
  private count = 0;
  private upload: Promise<void> = Promise.resolve();

  constructor(
    private readonly writer: Helper,
    private readonly onSent: (bytes: number) => void,
  ) {}

  add(chunk: Buffer): Promise<void> | undefined {
    const taken = chunk.copy(this.part, this.filled);
    this.filled += taken;
    return this.filled < PART_BYTES ? undefined : this.send().then(() => this.add(chunk.subarray(taken)));
  }

  async end(): Promise<void> {
    await this.send();
    await this.upload;
  }

  private async send(): Promise<void> {
    await this.upload;
    const number = this.count++;
    const files = [
      { path: `/${number}`, content: this.part.subarray(0, this.filled) },
      { path: `/${number}.whole`, content: NOTHING },
    ];
    const packed = await archiveOf(files, this.envelope);
    this.filled = 0;
    this.upload = this.put(packed, number * PART_BYTES);
    // It is awaited before the next part.
    this.upload.catch(() => {});
  }

  private async put(packed: Uint8Array, earlier: number): Promise<void> {
    await putArchive(this.writer.api, '/tmp', packed);
    this.onSent(earlier + packed.length);
    // A writer that has failed, as on a full disk, would leave every further part lying there.
    if (this.count % 8 === 0 && !(await this.writer.isRunning())) await this.writer.output(0);
  }
}
