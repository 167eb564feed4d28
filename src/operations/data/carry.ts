// Carrying out the copies of a plan, while nothing writes.

import { posix } from 'node:path';
import { messageOf, ToolError, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { describeStorage } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import type { Place } from './copy.ts';
import { clear, copyOnHost, createVolume, removeVolume, setAside } from './copy.ts';
import type { Copy } from './decide.ts';
import { awaitHealthAgain, halt, whilePaused, writersOf } from './hold.ts';
import { measure, volumeExists } from './measure.ts';
import { transfer } from './transfer.ts';

export interface Carry {
  readonly environment: Environment;
  readonly target?: Environment;
  readonly copies: readonly Copy[];
  /** The stack, the one Swarm service or the container, by its id, that moves to the copies. It is stopped, and it is for the deploy to start it. */
  readonly stack?: string;
  readonly service?: string;
  readonly container?: string;
  /** Is given the ways to take back the copies, the last first, once all are made. */
  readonly onUndoable?: (undos: readonly Undo[]) => unknown;
}

export type Undo = () => Promise<void>;

/** Returns the way to start the stack's services again, for a write that goes no further. A failure does so itself. */
export async function carry(ctx: Context, job: Carry): Promise<() => Promise<unknown>> {
  const { environment, copies, stack, service, container } = job;
  if (copies.length === 0) return async () => {};
  const all = await listContainers(ctx, environment);
  const writers = writersOf(
    environment,
    copies.map(({ from }) => from),
    all,
  );
  const isOwn = ({ Id, Labels }: ContainerSummary): boolean =>
    Id === container ||
    (service ? Labels?.[SWARM_SERVICE] === service : stack !== undefined && stackOf(Labels) === stack);
  const resume = await halt(ctx, environment, writers.filter(isOwn), all);
  const distinct = new Map(copies.map((copy) => [describeStorage(copy.to), copy]));
  const undos: Undo[] = [];
  const { containers: paused } = await whilePaused(
    ctx,
    environment,
    writers.filter((each) => !isOwn(each)),
    async () => {
      for (const copy of distinct.values()) await copyOne(ctx, job, copy, undos);
    },
  ).catch(async (error: unknown) => {
    await resume();
    // Half a copy must not pass for data.
    for (const undo of undos)
      await undo().catch((failure: unknown) => ctx.note(`A part of the copy may be left: ${messageOf(failure)}`));
    return toolError(
      `The data could not be copied. ${messageOf(error)} The services run on their old storage again.`,
      error instanceof ToolError ? error.next : 'Call again.',
    );
  });
  job.onUndoable?.(undos);
  if (paused.length > 0)
    ctx.note(`Paused during the copy, and running on the same storage as before: ${some(paused.map(containerName))}.`);
  await awaitHealthAgain(ctx, environment, paused, 0);
  return resume;
}

async function copyOne(ctx: Context, job: Carry, copy: Copy, undos: Undo[]): Promise<void> {
  const { environment, target = environment } = job;
  const { isFile } = copy.contents;
  const [from, to] = [
    { environment, storage: copy.from },
    { environment: target, storage: copy.to },
  ];
  const isNew = copy.to.kind === 'volume' && !(await volumeExists(ctx, target, copy.to));
  if (isNew) await createVolume(ctx, to, copy.settings ?? { Labels: {} });
  if (isNew) undos.unshift(() => removeVolume(ctx, to));
  // A new volume may be a share that holds data, even the very data that is to be copied.
  const there = await measure(ctx, target, copy.to);
  if (!there.isEmpty && there.identity === (await measure(ctx, environment, copy.from)).identity) return;
  const aside = there.isEmpty ? undefined : await setAside(ctx, to, there.isFile);
  undos.unshift(() => takeBack(ctx, to, aside, isFile));
  ctx.progress(`copying the ${describeStorage(copy.from)}`);
  await (target === environment
    ? copyOnHost(ctx, environment, copy.from, copy.to, isFile)
    : transfer(ctx, from, to, isFile));
  if (aside) ctx.note(`What the ${describeStorage(copy.to)} held is now in the volume ${aside.name}.`);
}

/** Empties `place`, and gives it back what was set aside. */
async function takeBack(ctx: Context, place: Place, aside: Storage | undefined, isFile = false): Promise<void> {
  const { environment, storage } = place;
  try {
    if (!isFile) await clear(ctx, place);
    if (!aside) return;
    const from = isFile ? { ...aside, subpath: posix.basename(storage.name) } : aside;
    await copyOnHost(ctx, environment, from, storage, isFile);
  } catch (error) {
    if (aside) ctx.note(`What the ${describeStorage(storage)} held is in the volume ${aside.name}.`);
    throw error;
  }
  await removeVolume(ctx, { environment, storage: aside });
}
