// The backup before an image changes.

import { ToolError, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Backup } from '../../../model/backups.ts';
import { AUTOMATIC_BACKUPS_KEPT, bytesOf, isExpired, isOf } from '../../../model/backups.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import type { Environment } from '../../../model/portainer.ts';
import { bytes } from '../../../output/format.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { NoHelper } from '../../../toolkit/helper.ts';
import { describeSkipped, isNoServiceData } from './choose.ts';
import { planWhatFits, planWhole } from './plan.ts';
import { describeHeld, listBackups, makeBackup, pausableWriters, removeBackup } from './store.ts';
import type { Holdings } from './subject.ts';

export interface Precaution {
  readonly holdings: Holdings;
  /** Those whose data is at risk. */
  readonly services: readonly string[];
  /** The caller's `backup`: true insists, and false skips. */
  readonly wish?: boolean;
}

/** Whether one is to be tried at all. */
export const isWanted = (ctx: Context, { holdings, services, wish }: Precaution): boolean =>
  (wish ?? (ctx.config.backupLimit > 0 && ctx.config.helperImage !== undefined)) &&
  services.some((service) =>
    holdings.mounts.get(service)?.some((mount) => !mount.isReadOnly && !isNoServiceData(mount)),
  );

/** For a dry run. One that insists is refused as the write would be. */
export async function previewPrecaution(ctx: Context, precaution: Precaution): Promise<string | undefined> {
  if (!isWanted(ctx, precaution)) return undefined;
  const { holdings, services, wish } = precaution;
  if (wish) return `Its data (${bytes(bytesOf((await planWhole(ctx, holdings, services)).parts))}) is backed up first.`;
  return `If an image changes, its data is backed up first, up to ${bytes(ctx.config.backupLimit)}.`;
}

/** It says in notes what it did. Only one that insists can fail. `wayBack` words the undo. */
export async function takePrecaution(
  ctx: Context,
  precaution: Precaution,
  wayBack: string,
): Promise<readonly ContainerSummary[]> {
  if (!isWanted(ctx, precaution)) return [];
  const { holdings, services, wish } = precaution;
  const { environment } = holdings;
  const limit = { bytes: ctx.config.backupLimit, liftedBy: 'backup: true' };
  try {
    const order = await (wish ? planWhole(ctx, holdings, services) : planWhatFits(ctx, holdings, limit, services));
    const missed = order.skipped.filter(({ isNoData }) => !isNoData);
    if (missed.length > 0) ctx.note(`Not backed up: ${missed.map(describeSkipped).join('; ')}.`);
    if (!wish && order.parts.every(({ isEmpty }) => isEmpty)) return [];
    const writers = await pausableWriters(ctx, environment, order.parts);
    const { backup, held } = await makeBackup(ctx, { ...order, reason: 'update' }, writers);
    ctx.note(
      `Its data (${bytes(bytesOf(order.parts))}) was backed up first, as ${backup.name}. ${describeHeld(held)} ${wayBack}`,
    );
    await dropOld(ctx, environment, backup);
    return held.containers;
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    if (wish)
      toolError(
        `The update was not made, since its backup failed. ${error.problem}`,
        `${error.next} Or pass backup: false.`,
      );
    ctx.note(`No backup of its data could be made first. ${error instanceof NoHelper ? error.message : error.problem}`);
    return [];
  }
}

async function dropOld(ctx: Context, environment: Environment, newest: Backup): Promise<void> {
  const others = (await listBackups(ctx, environment)).filter(
    ({ name, reason }) => reason === 'update' && name !== newest.name,
  );
  const surplus = others.filter((each) => isOf(each, newest.subject)).slice(AUTOMATIC_BACKUPS_KEPT - 1);
  for (const backup of new Set([...surplus, ...others.filter(isExpired)]))
    await orMissing(removeBackup(ctx, environment, backup), 409, 500);
}
