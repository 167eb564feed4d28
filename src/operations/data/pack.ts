// Reading files from a host as a tar archive. A helper makes it, since Podman's own archives lose the owners, and Docker's
// have the size of a very large file in a form that busybox does not read.

import { toolError } from '../../base/errors.ts';
import type { Frame } from '../../portainer/docker/frames.ts';
import { frameReader } from '../../portainer/docker/frames.ts';
import type { OnData } from '../../portainer/exchange.ts';
import { resumable } from '../../portainer/link.ts';
import type { Helper } from '../../toolkit/helper.ts';
import { COPY_LIMIT_MS } from './copy.ts';

/** Ends a helper's script. It waits for `pack`, and gives up after ten idle minutes, so as not to outlive a server that died. */
export const AWAIT_PACKING = `echo ready
idle=0
while [ "$idle" -lt 600 ]; do sleep 1; if pidof tar > /dev/null; then idle=0; else idle=$((idle + 1)); fi; done`;

const PACK = 'cd /data && tar -c -f - -- "$@"; echo "status $?" >&2';
const MOST_TRIES = 6;

/** Passes on an archive of these paths below /data. Nothing may change them, since a broken stream is read again. */
export async function pack(helper: Helper, paths: readonly string[], onData: OnData): Promise<void> {
  const fromWhereItBroke = resumable(onData);
  for (let tries = 1; tries <= MOST_TRIES; tries++) {
    const [framesOf, pass] = [frameReader(), fromWhereItBroke()];
    let said = '';
    let pending: Promise<void> | undefined;
    const take = (frames: readonly Frame[]): Promise<void> | undefined => {
      for (const [index, { isStderr, payload }] of frames.entries()) {
        if (isStderr) said = (said + payload).slice(-600);
        const taken = isStderr ? undefined : pass(payload);
        if (taken instanceof Promise) return taken.then(() => take(frames.slice(index + 1)));
      }
      return undefined;
    };
    const onChunk: OnData = (chunk) => {
      pending = take(framesOf(chunk));
      return pending;
    };
    const isWhole = await helper.exec(PACK, paths, onChunk, COPY_LIMIT_MS);
    await pending;
    const status = /status (\d+)\n$/.exec(said)?.[1];
    if (status === '0' && isWhole) return;
    if (status && status !== '0')
      toolError(`The files could not be read: ${said.trim()}.`, 'Remove the cause and call again.');
  }
  toolError(`The link broke ${MOST_TRIES} times while the files were read.`, 'Call again when it is steady.');
}
