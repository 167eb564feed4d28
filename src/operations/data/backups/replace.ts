// Replacing data with a backup's, so that it ends up either all old or all new.

import { durableRandom } from '../../../base/durable.ts';
import { messageOf, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Backup } from '../../../model/backups.ts';
import { volumeOf } from '../../../model/backups.ts';
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Storage } from '../../../model/storage.ts';
import { isSameStorage } from '../../../model/storage.ts';
import { listContainers } from '../../../portainer/docker/containers.ts';
import type { Controlled } from '../../../toolkit/control/run.ts';
import { describeSettled } from '../../../toolkit/waiting/containers.ts';
import { clear, copyOnHost, createVolume, removeVolume } from '../copy.ts';
import { halt, whilePaused } from '../hold.ts';
import { volumeExists } from '../measure.ts';
import { bring, isAtHand } from './origin.ts';
import type { Fill, RestorePlan } from './restore-plan.ts';
import { toStop } from './restore-plan.ts';
import { makeBackup, pausableWriters, removeBackup } from './store.ts';
import type { Holdings } from './subject.ts';
import { isOwn, labelOf } from './subject.ts';

export interface Replaced {
  /** What was there. */
  readonly undo?: Backup;
  /** Starts the subject's own containers again. Others that use the data run again already. */
  resume(): Promise<Controlled[]>;
  /** Puts back what was there. Returns the way to start the own containers that this had to stop. */
  revert(): Promise<() => Promise<Controlled[]>>;
}

/** The backup must have been checked. After a failure the old data is in place, and its services run. */
export async function replaceData(ctx: Context, plan: RestorePlan): Promise<Replaced> {
  const { holdings, fills } = plan;
  const { environment } = holdings;
  let undo: Backup | undefined;
  const putBack = async (): Promise<void> => {
    const kept = (undo?.pieces ?? []).flatMap((piece) =>
      piece.parts.map((part) => ({ piece, part, to: { ...part, node: piece.node } })),
    );
    for (const { piece, part, to } of kept)
      await fill(ctx, environment, volumeOf(undo as Backup, piece), { piece, part, to });
    // The others held nothing, or what the caller has given up.
    for (const { part, to } of fills)
      if (!part.isFile && !kept.some((each) => isSameStorage(each.to, to)))
        await clear(ctx, { environment, storage: to });
    if (undo) await removeBackup(ctx, environment, undo);
  };
  const resume = await withPiecesAtHand(ctx, plan, (sourceOf) =>
    whileStopped(ctx, plan, async () => {
      undo = plan.undo && (await makeBackup(ctx, plan.undo, [])).backup;
      ctx.progress(`restoring ${labelOf(holdings)}`);
      try {
        for (const each of fills) await fill(ctx, environment, sourceOf(each), each, holdings);
      } catch (error) {
        const fate = await putBack().then(
          () => (undo ? 'The data is as it was before.' : 'The storage is left empty.'),
          (failure: unknown) =>
            `Putting the earlier data back failed too: ${messageOf(failure)}${undo ? ` It is in the backup ${undo.name}.` : ''}`,
        );
        toolError(`The restore failed. ${messageOf(error)} ${fate}`, 'See disk_usage, and call again.');
      }
    }),
  );
  return { undo, resume, revert: () => whileStopped(ctx, plan, putBack) };
}

async function fill(
  ctx: Context,
  environment: Environment,
  backup: Storage,
  { piece, part, to }: Fill,
  holdings?: Holdings,
): Promise<void> {
  const storage = { kind: to.kind, name: to.name, node: to.node };
  if (holdings && to.kind === 'volume' && !(await volumeExists(ctx, environment, storage)))
    await createVolume(ctx, { environment, storage }, labelsFor(holdings, storage));
  const from = { ...backup, subpath: `data/${piece.parts.indexOf(part)}` };
  await copyOnHost(ctx, environment, from, storage, part.isFile, true);
}

/** So that the stack takes the volume for its own. */
function labelsFor({ subject: { kind, name: stack } }: Holdings, { name }: Storage): object {
  if (kind !== 'stack' || !name.startsWith(`${stack}_`)) return {};
  return { Labels: { [COMPOSE_PROJECT]: stack, [COMPOSE_VOLUME]: name.slice(stack.length + 1) } };
}

/** Brings the pieces that are elsewhere to the host first, for as long as `work` takes. */
async function withPiecesAtHand<T>(
  ctx: Context,
  { origin, holdings: { environment }, fills }: RestorePlan,
  work: (sourceOf: (fill: Fill) => Storage) => Promise<T>,
): Promise<T> {
  const stem = `portainer-mcp-restoring-${durableRandom('restoring', 4)}`;
  const isAway = ({ piece, to }: Fill): boolean => !isAtHand(origin, piece, { environment, storage: to });
  const sourceOf = (each: Fill): Storage =>
    isAway(each)
      ? { kind: 'volume', name: `${stem}-${origin.backup.pieces.indexOf(each.piece)}`, node: each.to.node }
      : volumeOf(origin.backup, each.piece);
  const away = [...new Map(fills.filter(isAway).map((each) => [JSON.stringify(sourceOf(each)), each])).values()];
  try {
    for (const each of away) await bring(ctx, origin, each.piece, { environment, storage: sourceOf(each) });
    return await work(sourceOf);
  } finally {
    for (const each of away) await removeVolume(ctx, { environment, storage: sourceOf(each) });
  }
}

/** Returns the way to start the subject's own containers. If `work` fails, they are started here. */
async function whileStopped(
  ctx: Context,
  plan: RestorePlan,
  work: () => Promise<void>,
): Promise<() => Promise<Controlled[]>> {
  const { environment, subject } = plan.holdings;
  const all = await listContainers(ctx, environment);
  const users = toStop(plan, all);
  const own = users.filter((each) => isOwn(subject, each));
  const others = users.filter((each) => !own.includes(each));
  const resumeOwn = await halt(ctx, environment, own, all);
  const resumeOthers = await halt(ctx, environment, others, all);
  try {
    const above = await pausableWriters(
      ctx,
      environment,
      plan.fills.map(({ to }) => to),
    );
    await whilePaused(ctx, environment, above, work);
  } catch (error) {
    await resumeOwn();
    throw error;
  } finally {
    const started = await resumeOthers();
    if (started.length > 0)
      ctx.note(`Restarted too, as they use the data: ${started.map(describeSettled).join('; ')}.`);
  }
  return resumeOwn;
}
