// Replacing data with a backup's, so that it ends up either all old or all new.

import { durableRandom } from '../../../base/durable.ts';
import { messageOf, ToolError, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Backup } from '../../../model/backups.ts';
import { volumeOf } from '../../../model/backups.ts';
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Storage } from '../../../model/storage.ts';
import { listContainers } from '../../../portainer/docker/containers.ts';
import type { Controlled } from '../../../toolkit/control/run.ts';
import { describeSettled } from '../../../toolkit/waiting/containers.ts';
import { clear, copyOnHost, createVolume, removeVolume } from '../copy.ts';
import { halt, whilePaused } from '../hold.ts';
import { volumeExists } from '../measure.ts';
import { bring, isAtHand } from './origin.ts';
import type { Fill, RestorePlan } from './restore-plan.ts';
import { isSamePlace, toStop } from './restore-plan.ts';
import type { Made } from './store.ts';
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

const MOST_TRIES = 3;

/** The backup must have been checked. After a failure the old data is in place, and its services run. */
export async function replaceData(ctx: Context, plan: RestorePlan): Promise<Replaced> {
  const replacement = new Replacement(ctx, plan);
  const resume = await withPiecesAtHand(ctx, plan, (sourceOf) =>
    whileStopped(ctx, plan, () => replacement.run(sourceOf)),
  ).catch((error: unknown) => {
    if (!replacement.hasBegun) ctx.note('The data was not touched.');
    throw error;
  });
  return { undo: replacement.undo, resume, revert: () => replacement.revert() };
}

class Replacement {
  undo?: Backup;
  hasBegun = false;
  private readonly environment: Environment;

  constructor(
    private readonly ctx: Context,
    private readonly plan: RestorePlan,
  ) {
    this.environment = plan.holdings.environment;
  }

  /** A reboot, or a person, may start a service in mid-restore. It is then stopped, and what it wrote is kept too. */
  async run(sourceOf: (fill: Fill) => Storage): Promise<void> {
    const { ctx, environment } = this;
    let failure = new ToolError('Something keeps writing to the data.', 'Stop that, and call again.');
    for (let tries = 1; tries <= MOST_TRIES; tries++) {
      const outcome = await this.keepAndFill(sourceOf).catch((error: unknown) => {
        if (!(error instanceof ToolError)) throw error;
        return error;
      });
      const all = await listContainers(ctx, environment);
      const started = toStop(this.plan, all);
      if (outcome === 'filled' && started.length === 0) return;
      await halt(ctx, environment, started, all);
      if (outcome instanceof ToolError) failure = outcome;
      if (outcome instanceof ToolError && started.length === 0) break;
    }
    if (!this.hasBegun) throw failure;
    const { undo } = this;
    const fate = await this.putBack().then(
      () => (undo ? 'The data is as it was before.' : 'The storage is left empty.'),
      (error: unknown) =>
        `Putting the earlier data back failed too: ${messageOf(error)}${undo ? ` It is in the backup ${undo.name}.` : ''}`,
    );
    toolError(`The restore failed. ${failure.problem} ${fate}`, failure.next);
  }

  /** What has run on the restored data may have written to it. */
  async revert(): Promise<() => Promise<Controlled[]>> {
    const hasRun = toStop(this.plan, await listContainers(this.ctx, this.environment)).length > 0;
    return whileStopped(this.ctx, this.plan, async () => {
      if (hasRun) await this.keep();
      await this.putBack();
    });
  }

  private async keepAndFill(sourceOf: (fill: Fill) => Storage): Promise<'filled' | 'disturbed'> {
    const { ctx, environment, plan } = this;
    const made = await this.keep();
    const kept = fillsFrom(made?.backup);
    ctx.progress(`restoring ${labelOf(plan.holdings)}`);
    for (const each of plan.fills) {
      const { to } = each;
      const { part } = kept.find((old) => isSamePlace(old.to, to)) ?? {};
      if (to.kind === 'volume' && !part && !(await volumeExists(ctx, environment, to)))
        await createVolume(ctx, { environment, storage: to }, labelsFor(plan.holdings, to));
      const hadBegun = this.hasBegun;
      this.hasBegun = true;
      if (await this.fill(sourceOf(each), each, part && made?.stamps.get(part))) continue;
      this.hasBegun = hadBegun;
      return 'disturbed';
    }
    return 'filled';
  }

  /** Until something has been replaced, the newest copy is the one to go back to. */
  private async keep(): Promise<Made | undefined> {
    const { ctx, environment, plan, undo: earlier } = this;
    if (!plan.undo) return undefined;
    const order = this.hasBegun ? { ...plan.undo, holdings: { ...plan.holdings, revision: undefined } } : plan.undo;
    const made = await makeBackup(ctx, order, []);
    if (this.hasBegun) ctx.note(`A service ran in between. What it wrote is kept in the backup ${made.backup.name}.`);
    else {
      this.undo = made.backup;
      if (earlier) await removeBackup(ctx, environment, earlier);
    }
    return made;
  }

  private async putBack(): Promise<void> {
    const { ctx, environment, undo } = this;
    const kept = fillsFrom(undo);
    for (const each of kept) await this.fill(volumeOf(each.piece), each);
    // The others held nothing, or what the caller has given up.
    for (const { part, to } of this.plan.fills)
      if (!part.isFile && !kept.some((each) => isSamePlace(each.to, to)))
        await clear(ctx, { environment, storage: to });
    if (undo) await removeBackup(ctx, environment, undo);
  }

  private fill(backup: Storage, { piece, part, to }: Fill, stamp?: string): Promise<boolean> {
    const from = { ...backup, subpath: `data/${piece.parts.indexOf(part)}` };
    return copyOnHost(this.ctx, this.environment, from, to, part.isFile, { stamp });
  }
}

/** Each part to where it came from. */
const fillsFrom = (backup: Backup | undefined): Fill[] =>
  (backup?.pieces ?? []).flatMap((piece) =>
    piece.parts.map((part) => ({ piece, part, to: { kind: part.kind, name: part.name, node: piece.node } })),
  );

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
      : volumeOf(each.piece);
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
