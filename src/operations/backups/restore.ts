// data_restore.

import { NotFound, refuse } from '../../base/errors.ts';
import { canonicalImage, shortImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import { bytesOf } from '../../model/backups.ts';
import type { Environment } from '../../model/portainer.ts';
import { bytes, some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import { environmentById, findEnvironment, resolveEnvironment } from '../../toolkit/environments.ts';
import { lock } from '../../toolkit/locks.ts';
import { undoneBy } from '../../toolkit/undo/trail.ts';
import { describeSettled } from '../../toolkit/waiting/containers.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';
import type { Origin } from '../data/backups/origin.ts';
import { checkOrigin, findOrigin, newestOf } from '../data/backups/origin.ts';
import { replaceData } from '../data/backups/replace.ts';
import type { RestorePlan } from '../data/backups/restore-plan.ts';
import { fillLines, keptAside, planRestore, toStop } from '../data/backups/restore-plan.ts';
import { describeBackup } from '../data/backups/store.ts';
import type { Holdings, Subject, SubjectName } from '../data/backups/subject.ts';
import { labelOf, refuseClaims } from '../data/backups/subject.ts';
import { settleTasksOf } from '../data/hold.ts';
import { isSameImage } from '../stacks/runtime/report.ts';
import { settleLimit } from '../stacks/runtime/runtime.ts';
import { findSubject } from './find-subject.ts';

export interface RestoreRequest extends SubjectName {
  readonly backup?: string;
  readonly data?: 'discard';
}

export async function restoreBackup(ctx: Context, request: RestoreRequest): Promise<Result> {
  const given = request.environment ? await findEnvironment(ctx, request.environment) : undefined;
  if (given && platformOf(given) === 'kubernetes') refuseClaims();
  const named = await findSubject(ctx, request);
  const origin = request.backup ? await findOrigin(ctx, request.backup, named?.environment ?? given) : undefined;
  const subject =
    named ??
    (origin
      ? await ownerOf(ctx, origin, given)
      : refuse('Nothing is named to restore.', 'Give backup, or one of stack, container and volume for its newest.'));
  const { environment } = subject;
  let replaced: string | undefined;
  return write<Holdings, RestorePlan>(ctx, {
    wayBack: ({ undo }) =>
      undo
        ? undoneBy('data_restore', { backup: replaced, environment: environment.Name })
        : { cannot: 'what it replaces is not backed up' },
    locks: subject.locks,
    check: 'docker_list with kind "backups"',
    read: subject.read,
    async plan(holdings) {
      const from = origin ?? (await newestOf(ctx, holdings));
      const byName = holdings.mounts.size === 0;
      const plan = await planRestore(
        ctx,
        from,
        { ...holdings, revision: undefined },
        { byName, discards: request.data === 'discard' },
      );
      await checkOrigin(ctx, from);
      return plan;
    },
    async preview(plan) {
      const stopping = toStop(plan, await listContainers(ctx, environment)).map(containerName);
      return text([`Would restore ${headline(plan)}:`, ...fillLines(plan)].join('\n'), {
        notes: [
          stopping.length > 0 && `Stopped meanwhile: ${some(stopping)}.`,
          plan.undo && `What it replaces (${bytes(bytesOf(plan.undo.parts))}) is backed up first.`,
          ...remarks(plan),
        ],
      });
    },
    async apply(plan) {
      const stopping = toStop(plan, await listContainers(ctx, environment));
      const { undo, resume } = await replaceData(ctx, plan);
      replaced = undo?.name;
      const containers = await resume();
      const services = await settleTasksOf(ctx, environment, stopping, settleLimit());
      const failed = [...containers, ...services].some(({ outcome }) => outcome === 'failed');
      const lines = [...fillLines(plan), ...containers.map(describeSettled), ...services.map(describeService)];
      return text(
        [`Restored ${headline(plan)}${failed ? ', but not all came up healthy on it' : ''}.`, ...lines].join('\n'),
        {
          failed,
          notes: [undo && `${keptAside(undo)} data_restore with that backup undoes this.`, ...remarks(plan)],
        },
      );
    },
  });
}

const headline = ({ holdings, origin: { backup } }: RestorePlan): string =>
  `${labelOf(holdings)} from ${describeBackup(backup)}`;

function remarks({ holdings, origin, notes }: RestorePlan): (string | false)[] {
  const { backup } = origin;
  // Engines with different image stores give one image different ids.
  const isSure =
    ('environment' in origin && origin.environment.Id === holdings.environment.Id) ||
    Object.entries(backup.images).some(
      ([service, { reference }]) =>
        canonicalImage(holdings.images[service]?.reference ?? reference) !== canonicalImage(reference),
    );
  const changed = Object.entries(backup.images).flatMap(([service, then]) => {
    const now = holdings.images[service];
    return now && !isSameImage(then, now) ? `${service} ran ${shortImage(then.reference)} then` : [];
  });
  const { kind } = holdings.subject;
  const wayBack = kind === 'stack' ? 'stack_rollback' : `${kind}_update with that image and`;
  return [
    ...notes,
    changed.length > 0 &&
      `The image ${isSure ? 'has changed since' : 'may be another build of that tag'}, and may migrate the data again: ${some(changed)}. To go back with both, use ${wayBack} data: "restore".`,
    holdings.mounts.size === 0 &&
      `The ${labelOf(holdings)} does not exist, so the data has its old names. Deploy what mounts those.`,
  ];
}

/** What the backup is of, where it is to be restored. That need not exist any more, or yet. */
async function ownerOf(ctx: Context, origin: Origin, given: Environment | undefined): Promise<Subject> {
  const { subject } = origin.backup;
  const home = given ?? ('environment' in origin ? origin.environment : undefined);
  try {
    return await (findSubject(ctx, {
      [subject.kind]: subject.name,
      environment: home && environmentById(home.Id),
    }) as Promise<Subject>);
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
    const environment = home ?? (await resolveEnvironment(ctx, undefined, 'docker'));
    return {
      environment,
      locks: [lock(subject.kind, subject.name, environment)],
      read: async () => ({ environment, subject, mounts: new Map(), images: {} }),
    };
  }
}
