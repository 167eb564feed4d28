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
import { foresee } from '../../portainer/limits/enforce.ts';
import { findEnvironment } from '../../toolkit/environments.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { NOTHING_TO_UNDO } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import { describeCandidate, describeSkipped } from '../data/backups/choose.ts';
import { download } from '../data/backups/download.ts';
import { planWhole } from '../data/backups/plan.ts';
import type { Order } from '../data/backups/store.ts';
import { describeHeld, makeBackup, pausableWriters } from '../data/backups/store.ts';
import type { Holdings, SubjectName } from '../data/backups/subject.ts';
import { labelOf, refuseClaims } from '../data/backups/subject.ts';
import { awaitHealthAgain } from '../data/hold.ts';
import { findSubject } from './find-subject.ts';

export interface BackupRequest extends SubjectName {
  readonly download?: boolean;
}

export async function backUp(ctx: Context, request: BackupRequest): Promise<Result> {
  if (request.environment && platformOf(await findEnvironment(ctx, request.environment)) === 'kubernetes')
    refuseClaims();
  const subject = await (findSubject(ctx, request, true) ??
    refuse('Nothing is named to back up.', 'Give one of stack, container and volume.'));
  const { environment } = subject;
  return write<Holdings, Order>(ctx, {
    // Something protected may be backed up, as long as that pauses nothing protected.
    locks: subject.locks.map((each) => ({ ...each, isOnlyRead: true })),
    check: 'docker_list with kind "backups"',
    read: subject.read,
    async plan(holdings) {
      await foresee(ctx, () => [{ place: environment.Id }]);
      const order = await planWhole(ctx, holdings);
      const paused = ctx.config.protect ? await pausableWriters(ctx, environment, order.parts) : [];
      await checkLimits(
        ctx,
        paused.flatMap((each) => containerLocks(environment, each)),
      );
      return order;
    },
    wayBack: () => NOTHING_TO_UNDO,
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

function partLines({ parts, skipped }: Order): string[] {
  return [
    ...parts.map(
      (part) =>
        `${describeCandidate(part)}: ${part.isEmpty ? 'empty' : bytes(part.bytes)}${part.node ? `, on ${part.node}` : ''}`,
    ),
    ...skipped.map((each) => `Skipped ${describeSkipped(each)}.`),
  ];
}
