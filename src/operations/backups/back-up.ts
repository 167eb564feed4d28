// data_backup.

import { asPart, currentSignal, timeLeft } from '../../base/call.ts';
import { ToolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import { bytesOf } from '../../model/backups.ts';
import { bytes, some } from '../../output/format.ts';
import { joinResults } from '../../output/join.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { containerName } from '../../portainer/docker/containers.ts';
import { foresee } from '../../portainer/limits/enforce.ts';
import { findEnvironment, resolveEnvironment } from '../../toolkit/environments.ts';
import { requireHelpers } from '../../toolkit/helper.ts';
import { checkLimits } from '../../toolkit/limits.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { NOTHING_TO_UNDO } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import { describeCandidate, describeSkipped } from '../data/backups/choose.ts';
import { download } from '../data/backups/download.ts';
import { planWhatFits, planWhole } from '../data/backups/plan.ts';
import type { Order } from '../data/backups/store.ts';
import { describeHeld, makeBackup, pausableWriters } from '../data/backups/store.ts';
import type { Holdings, Subject, SubjectName } from '../data/backups/subject.ts';
import { labelOf, refuseClaims } from '../data/backups/subject.ts';
import { awaitHealthAgain } from '../data/hold.ts';
import { findSubject, namesWithData } from './find-subject.ts';

export interface BackupRequest extends SubjectName {
  readonly download?: boolean;
}

export async function backUp(ctx: Context, request: BackupRequest): Promise<Result> {
  if (request.environment && platformOf(await findEnvironment(ctx, request.environment)) === 'kubernetes')
    refuseClaims();
  const subject = await findSubject(ctx, request, true);
  return subject ? backUpOne(ctx, subject, request, planWhole) : backUpAll(ctx, request);
}

/** A media library must not be copied, with its services paused, because it happens to be on the host. */
const LEAST_LIMIT = 5 * 2 ** 30;

/** Each stack and standalone container that has data, one at a time. One that fails does not stop the others. */
async function backUpAll(ctx: Context, request: BackupRequest): Promise<Result> {
  requireHelpers(ctx, 'A backup');
  const environment = await resolveEnvironment(ctx, request.environment, 'docker');
  const limit = { bytes: Math.max(ctx.config.backupLimit, LEAST_LIMIT), liftedBy: 'a backup of it alone' };
  const results: Result[] = [];
  for (const name of await namesWithData(ctx, environment)) {
    const label = name.stack ?? name.container ?? name.service;
    const backUpNext = async (): Promise<Result> =>
      backUpOne(ctx, (await findSubject(ctx, name)) as Subject, request, (_, holdings) =>
        planWhatFits(ctx, holdings, limit),
      );
    const result = await asPart(JSON.stringify(name), {}, backUpNext).catch((error: unknown) => {
      currentSignal().throwIfAborted();
      if (!(error instanceof ToolError)) throw error;
      return text(`Not backed up: ${label}. ${error.message}`, { failed: true });
    });
    results.push(result);
  }
  return results.length > 0
    ? joinResults(
        ctx.policy(),
        results.toSorted((a, b) => Number(b.failed ?? false) - Number(a.failed ?? false)),
      )
    : text(`Nothing on ${environment.Name} has a volume or writable folder to back up.`);
}

function backUpOne(
  ctx: Context,
  subject: Subject,
  request: BackupRequest,
  choose: (ctx: Context, holdings: Holdings) => Promise<Order>,
): Promise<Result> {
  const { environment } = subject;
  return write<Holdings, Order>(ctx, {
    // Something protected may be backed up, as long as that pauses nothing protected.
    locks: subject.locks.map((each) => ({ ...each, isOnlyRead: true })),
    check: 'docker_list with kind "backups"',
    read: subject.read,
    async plan(holdings) {
      await foresee(ctx, () => [{ place: environment.Id }]);
      const order = await choose(ctx, holdings);
      const paused = ctx.config.protect ? await pausableWriters(ctx, environment, order.parts) : [];
      await checkLimits(
        ctx,
        paused.flatMap((each) => containerLocks(environment, each)),
      );
      return order;
    },
    wayBack: () => NOTHING_TO_UNDO,
    async preview(order) {
      if (order.parts.length === 0) return nothingOf(order);
      const writers = await pausableWriters(ctx, environment, order.parts);
      const pause = writers.length > 0 ? `, with ${some(writers.map(containerName))} paused meanwhile` : '';
      return text([`Would back up ${labelOf(order.holdings)}${pause}:`, ...partLines(order)].join('\n'));
    },
    async apply(order) {
      if (order.parts.length === 0) return nothingOf(order);
      const { backup, held } = await makeBackup(ctx, order, await pausableWriters(ctx, environment, order.parts)).catch(
        (error: unknown) => {
          ctx.note(`No backup of ${labelOf(order.holdings)} was kept, and its services run as before.`);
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

const nothingOf = (order: Order): Result =>
  text([`Nothing to back up of ${labelOf(order.holdings)}.`, ...partLines(order)].join('\n'));

function partLines({ parts, skipped }: Order): string[] {
  return [
    ...parts.map(
      (part) =>
        `${describeCandidate(part)}: ${part.isEmpty ? 'empty' : bytes(part.bytes)}${part.node ? `, on ${part.node}` : ''}`,
    ),
    ...skipped.map((each) => `Skipped ${describeSkipped(each)}.`),
  ];
}
