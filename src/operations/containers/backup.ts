// The backup before a container's image changes, and the restore that goes with an earlier image.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isOf } from '../../model/backups.ts';
import type { Container } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { inspectImage } from '../../portainer/docker/pull.ts';
import { AGENT } from '../../toolkit/lifeline/docker.ts';
import type { Precaution } from '../data/backups/automatic.ts';
import { checkOrigin } from '../data/backups/origin.ts';
import { replaceData } from '../data/backups/replace.ts';
import type { RestorePlan } from '../data/backups/restore-plan.ts';
import { keptAside, planRestore } from '../data/backups/restore-plan.ts';
import { describeBackup, listBackups } from '../data/backups/store.ts';
import { containerHoldings } from '../data/backups/subject.ts';
import type { UpdatePlan } from './update-plan.ts';

export function precautionFor(environment: Environment, { container, role }: UpdatePlan, wish?: boolean): Precaution {
  const holdings = containerHoldings(environment, container);
  // An agent mounts the host's volumes only to browse them.
  return { holdings, services: role === AGENT ? [] : [holdings.subject.name], wish };
}

/** The data as it last was under that image. */
export async function planDataBack(
  ctx: Context,
  environment: Environment,
  container: Container,
  image: string | undefined,
): Promise<RestorePlan> {
  const holdings = containerHoldings(environment, container);
  const { name } = holdings.subject;
  const id = image && (await inspectImage(ctx, environment, image, container))?.Id;
  const backups = (await listBackups(ctx, environment)).filter(
    (each) => isOf(each, holdings.subject) && (each.reason !== 'restore' || each.revision),
  );
  const backup = backups.find(({ images }) => (id ? images[name]?.id === id : images[name]?.reference === image));
  if (!image || !backup) {
    const known = new Set(backups.flatMap(({ images }) => images[name]?.reference ?? []));
    refuse(
      `data: "restore" needs an image under which ${name} was backed up${known.size > 0 ? `: ${some([...known])}` : ', and there is none'}. Nothing was changed.`,
      'Give that in image. To restore only data, use data_restore.',
    );
  }
  const origin = { backup, environment };
  const revision = id === container.Image ? undefined : async (): Promise<string> => container.Id;
  const plan = await planRestore(ctx, origin, { ...holdings, revision }, {});
  await checkOrigin(ctx, origin);
  return plan;
}

/** Runs `swap` on the restored data. If it fails, the container is back on the data that it had. */
export async function onRestoredData<T>(ctx: Context, plan: RestorePlan, swap: () => Promise<T>): Promise<T> {
  const { undo, resume, revert } = await replaceData(ctx, plan);
  const result = await swap().catch(async (error: unknown) => {
    await revert();
    await resume();
    ctx.note('The data is as it was before this call.');
    throw error;
  });
  for (const note of [`Its data is that of ${describeBackup(plan.origin.backup)}.`, ...plan.notes]) ctx.note(note);
  if (undo) ctx.note(keptAside(undo));
  return result;
}
