import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { bytesOf } from '../../../model/backups.ts';
import { bytes } from '../../../output/format.ts';
import { chooseStorage, describeSkipped, outermost } from './choose.ts';
import { requireRoom, type Sized, sizeAll, UNBOUNDED } from './sizes.ts';
import type { Order } from './store.ts';
import { readHost } from './store.ts';
import type { Holdings } from './subject.ts';
import { labelOf } from './subject.ts';

const SIZING_SECONDS = 3;
const NO_ROOM = 'Free some space (see disk_usage), or back up single volumes.';

/** All that there is, whatever its size, or a refusal. `services` narrows it. */
export async function planWhole(ctx: Context, holdings: Holdings, services?: readonly string[]): Promise<Order> {
  const { environment } = holdings;
  const chosen = chooseStorage(holdings, await readHost(ctx, environment), services);
  const { sized, free, unseen, ...rest } = await sizeAll(ctx, environment, outermost(chosen.candidates), UNBOUNDED);
  const skipped = [...chosen.skipped, ...rest.skipped];
  if (sized.length === 0 && unseen)
    refuse(`No backup can be made. ${unseen.problem} Nothing was changed.`, unseen.next);
  if (sized.length === 0)
    refuse(
      [
        `The ${labelOf(holdings)} has no volume or writable folder of its own to back up.`,
        ...skipped.map((each) => `Skipped ${describeSkipped(each)}.`),
      ].join('\n'),
      skipped.some(({ candidate }) => candidate.kind === 'volume')
        ? 'Give a shared volume to data_backup as volume.'
        : "Files in a container's own layer are not backed up: give their path a volume.",
    );
  requireRoom(environment, sized, free, NO_ROOM);
  return { holdings, reason: 'request', parts: sized, skipped };
}

/** The smallest first, so that one large mount does not cost all the others. */
export async function planWhatFits(
  ctx: Context,
  holdings: Holdings,
  limit: { readonly bytes: number; readonly liftedBy: string },
  services?: readonly string[],
): Promise<Order> {
  const { environment } = holdings;
  const chosen = chooseStorage(holdings, await readHost(ctx, environment), services);
  const sizes = await sizeAll(ctx, environment, chosen.candidates, { bytes: limit.bytes, seconds: SIZING_SECONDS });
  if (sizes.sized.length === 0 && sizes.unseen) throw sizes.unseen;
  const skipped = [...chosen.skipped, ...sizes.skipped];
  let parts: Sized[] = [];
  for (const candidate of sizes.sized.toSorted((a, b) => a.bytes - b.bytes)) {
    const tried = outermost([...parts, candidate]);
    const tenth = (sizes.free.get(candidate.node) ?? 0) / 10;
    if (bytesOf(tried) > limit.bytes)
      skipped.push({
        candidate,
        reason: `too large for the limit of ${bytes(limit.bytes)}, which ${limit.liftedBy} lifts`,
      });
    else if (bytesOf(tried.filter(({ node }) => node === candidate.node)) > tenth)
      skipped.push({ candidate, reason: `too large for a tenth of the free space (${bytes(tenth)})` });
    else parts = tried;
  }
  return { holdings, reason: 'request', parts, skipped };
}
