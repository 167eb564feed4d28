// data_backup.

import { timeLeft } from '../../base/call.ts';
import { refuse, ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import { bytesOf } from '../../model/backups.ts';
import { bytes, some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { containerName } from '../../portainer/docker/containers.ts';
import { findEnvironment } from '../../toolkit/environments.ts';
import { write } from '../../toolkit/write.ts';
import { awaitHealthAgain } from '../data/hold.ts';
import { chooseStorage, describeCandidate, describeSkipped, outermost } from './choose.ts';
import { download } from './download.ts';
import { findSubject, refuseClaims } from './find-subject.ts';
import { requireRoom, sizeAll, UNBOUNDED } from './sizes.ts';
import type { Order } from './store.ts';
import { describeHeld, makeBackup, pausableWriters, readHost } from './store.ts';
import type { Holdings, SubjectName } from './subject.ts';
import { labelOf } from './subject.ts';

export interface BackupRequest extends SubjectName {
  readonly download?: boolean;
}

export const NO_ROOM = 'Free some space (see disk_usage), or back up single volumes.';

export async function backUp(ctx: Context, request: BackupRequest): Promise<Result> {
  if (request.environment && platformOf(await findEnvironment(ctx, request.environment)) === 'kubernetes')
    refuseClaims();
  const subject = await (findSubject(ctx, request) ??
    refuse('Nothing is named to back up.', 'Give one of stack, container and volume.'));
  const { environment } = subject;
  return write<Holdings, Order>(ctx, {
    locks: subject.locks,
    check: 'docker_list with kind "backups"',
    read: subject.read,
    plan: (holdings) => planWhole(ctx, holdings),
    async preview(order) {
      const writers = await pausableWriters(ctx, environment, order.parts);
      const pause = writers.length > 0 ? `, with ${some(writers.map(containerName))} paused meanwhile` : '';
      return text([`Would back up ${labelOf(order.holdings)}${pause}:`, ...partLines(order)].join('\n'));
    },
    async apply(order) {
      const { backup, held } = await makeBackup(ctx, order, await pausableWriters(ctx, environment, order.parts)).catch(
        (error: unknown) => {
          ctx.note('No backup was kept, and the services run as before.');
          throw error;
        },
      );
      const lines = [
        `Backed up ${labelOf(order.holdings)} as ${backup.name} (${bytes(bytesOf(order.parts))}). ${describeHeld(held)}`,
        ...partLines(order),
      ];
      const files = await (request.download ? download(ctx, environment, backup) : Promise.resolve([])).catch(
        (error: unknown) => {
          if (!(error instanceof ToolError)) throw error;
          return error;
        },
      );
      await awaitHealthAgain(ctx, environment, held.containers, timeLeft());
      const failed = files instanceof ToolError;
      return text(
        [...lines, ...(failed ? [`It is on the host, but was not downloaded. ${files.problem}`] : files)].join('\n'),
        {
          failed,
          notes: [
            failed && files.next,
            'data_restore puts it back. It stays on the host until docker_remove takes it.',
          ],
        },
      );
    },
  });
}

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

function partLines({ parts, skipped }: Order): string[] {
  return [
    ...parts.map(
      (part) =>
        `${describeCandidate(part)}: ${part.isEmpty ? 'empty' : bytes(part.bytes)}${part.node ? `, on ${part.node}` : ''}`,
    ),
    ...skipped.map((each) => `Skipped ${describeSkipped(each)}.`),
  ];
}
