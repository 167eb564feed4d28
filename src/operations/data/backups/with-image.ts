// The restore that goes with an earlier image of a container or a Swarm service.

import { refuse } from '../../../base/errors.ts';
import { shortImage } from '../../../base/image-reference.ts';
import type { Context } from '../../../context.ts';
import type { Backup } from '../../../model/backups.ts';
import { isOf } from '../../../model/backups.ts';
import { some } from '../../../output/format.ts';
import { checkOrigin } from './origin.ts';
import { replaceData } from './replace.ts';
import type { RestorePlan } from './restore-plan.ts';
import { keptAside, planRestore } from './restore-plan.ts';
import { describeBackup, listBackups } from './store.ts';
import type { Holdings } from './subject.ts';

/** The data as it last was under the image wanted. `id` is the subject's own, which marks the state that it leaves. */
export async function planDataUnder(
  ctx: Context,
  holdings: Holdings,
  id: string,
  isWanted: (image: Backup['images'][string]) => boolean,
): Promise<RestorePlan> {
  const { environment, subject } = holdings;
  const backups = (await listBackups(ctx, environment)).filter(
    (each) => isOf(each, subject) && (each.reason !== 'restore' || each.revision),
  );
  const ranWanted = ({ images: { [subject.name]: image } }: Pick<Backup, 'images'>): boolean =>
    image !== undefined && isWanted(image);
  const backup = backups.find(ranWanted);
  if (!backup) {
    const known = new Set(backups.flatMap(({ images }) => images[subject.name]?.reference ?? []).map(shortImage));
    refuse(
      `data: "restore" needs an image under which ${subject.name} was backed up${known.size > 0 ? `: ${some([...known])}` : ', and there is none'}. Nothing was changed.`,
      'Give that in image. To restore only data, use data_restore.',
    );
  }
  const origin = { backup, environment };
  const revision = ranWanted(holdings) ? undefined : async (): Promise<string> => id;
  const plan = await planRestore(ctx, origin, { ...holdings, revision }, {});
  await checkOrigin(ctx, origin);
  return plan;
}

/** Runs `swap` on the restored data. If it fails, the subject is back on the data that it had. */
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
