import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { chooseStorage, describeSkipped, outermost } from './choose.ts';
import { requireRoom, sizeAll, UNBOUNDED } from './sizes.ts';
import type { Order } from './store.ts';
import { readHost } from './store.ts';
import type { Holdings } from './subject.ts';
import { labelOf } from './subject.ts';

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
