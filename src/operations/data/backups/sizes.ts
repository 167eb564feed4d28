// How much there is to copy, and how much room, found without walking a whole media library.

import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { refuse } from '../../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Context } from '../../../context.ts';
import type { Part } from '../../../model/backups.ts';
import { bytesOf } from '../../../model/backups.ts';
import type { Environment } from '../../../model/portainer.ts';
import { bytes } from '../../../output/format.ts';
import { NoHelper } from '../../../toolkit/helper.ts';
import { COPY_LIMIT_MS } from '../copy.ts';
import { lookAtAll } from '../measure.ts';
import type { Candidate, Skipped } from './choose.ts';

export interface Sized extends Candidate, Pick<Part, 'bytes' | 'isFile'> {
  readonly isEmpty: boolean;
}

export interface Sizes {
  readonly sized: Sized[];
  readonly skipped: Skipped[];
  /** Free bytes where Docker stores its data, by node. */
  readonly free: ReadonlyMap<string | undefined, number>;
  /** Why something could not be looked at. */
  readonly unseen?: NoHelper;
}

export interface Bounds {
  /** Counting ends past this, and always past the free space. */
  readonly bytes: number;
  readonly seconds: number;
}

export const UNBOUNDED: Bounds = { bytes: Number.MAX_SAFE_INTEGER, seconds: 3600 };

// A copy fills in sparse files, so their whole length counts. Once awk has seen enough, the others end on the closed pipe.
const SCRIPT = `free=$(df -Pk / | awk 'END { print $4 }') most=$(($1 < free ? $1 : free)) seconds=$2
echo "$free"
shift 2
for place; do
  if [ -d "$place" ]; then echo folder; elif [ -f "$place" ]; then echo file; else echo other; fi > /tmp/kind
  count=$({ timeout "$seconds" find "$place" -print0 || [ $? != 143 ] || echo slow > /tmp/kind; } |
    { xargs -0 -r stat -c %s || true; } |
    awk -v most="$most" '{ kib += int(($1 + 4095) / 4096) * 4; if (kib > most + 0) exit } END { printf "%.0f %d", kib, NR }')
  echo "$(cat /tmp/kind) $count"
done 2> /dev/null`;

/** A size past the bounds is only known to be at least that. */
export async function sizeAll(
  ctx: Context,
  environment: Environment,
  candidates: readonly Candidate[],
  bounds: Bounds,
): Promise<Sizes> {
  ctx.progress('measuring the data');
  const [sized, skipped, free] = [[] as Sized[], [] as Skipped[], new Map<string | undefined, number>()];
  let unseen: NoHelper | undefined;
  // A folder may be missing, or forbidden to this user, so each has a helper of its own.
  const groups = [...groupBy(candidates, ({ kind, name, node }) => `${node} ${kind === 'folder' && name}`).values()];
  const outputs = await pLimit(REQUESTS_AT_ONCE).map(groups, (group) => {
    const mounts = group.map(({ kind, name, node }, index) => ({
      storage: { kind, name, node },
      at: `/storage/${index}`,
    }));
    const args = [Math.floor(bounds.bytes / 1024), bounds.seconds, ...mounts.map(({ at }) => at)].map(String);
    return lookAtAll(ctx, environment, { name: 'size', script: SCRIPT, args, mounts }, COPY_LIMIT_MS);
  });
  for (const [at, group] of groups.entries()) {
    const output = outputs[at] ?? '';
    if (output instanceof NoHelper) unseen = output;
    const [kibibytesFree, ...lines] = output instanceof NoHelper ? [] : output.split('\n');
    for (const [index, candidate] of group.entries()) {
      const [kind, kibibytes, entries] = lines[index]?.split(' ') ?? [];
      const skip = (reason: string, isNoData?: true): number => skipped.push({ candidate, reason, isNoData });
      if (output instanceof NoHelper) skip(output.problem.replace(/\.$/, ''));
      else if (!kind) skip('it does not exist', true);
      else if (kind === 'other') skip('a socket or device', true);
      else if (kind === 'slow') skip(`too many files to size in ${bounds.seconds} s`);
      else {
        const isFile = kind === 'file' || undefined;
        sized.push({ ...candidate, isFile, bytes: Number(kibibytes) * 1024, isEmpty: !isFile && entries === '1' });
        free.set(candidate.node, Number(kibibytesFree) * 1024);
      }
    }
  }
  return { sized, skipped, free, unseen };
}

/** Services on a disk that a copy has filled would fail. */
const RESERVE_BYTES = 256 * 2 ** 20;

/** Refuses unless each node has room for what `needs` puts on it. `next` is the way on. */
export function requireRoom(
  { Name }: Environment,
  needs: readonly Pick<Sized, 'node' | 'bytes'>[],
  free: Sizes['free'],
  next: string,
): void {
  for (const [node, own] of groupBy(needs, (each) => each.node)) {
    const [need, room] = [bytesOf(own), free.get(node) ?? Number.POSITIVE_INFINITY];
    if (need + RESERVE_BYTES > room)
      refuse(
        `There is no room on ${node ?? Name}: it takes ${bytes(need)} or more, ${bytes(room)} are free, and ${bytes(RESERVE_BYTES)} must stay so. Nothing was changed.`,
        next,
      );
  }
}
