// Carrying out the copies of a plan, while nothing writes.

import { poll } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { messageOf, ToolError, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Service, ServiceSpec } from '../../model/docker.ts';
import { nodeOf, SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { describeStorage, isSystemPath, overlaps, storageMounts } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import { containerName, isUp, listContainers, STOP_LIMIT_MS, sendAction } from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { sendSpec } from '../../portainer/docker/swarm.ts';
import { orMissing } from '../../portainer/failure.ts';
import { lifelineReason } from '../../toolkit/lifeline/docker.ts';
import { orderControl } from '../containers/control-plan.ts';
import { runWaves } from '../containers/control-run.ts';
import { clear, copyOnHost, createVolume, setAside } from './copy.ts';
import type { Copy } from './decide.ts';
import { measure, volumeExists } from './measure.ts';
import { transfer } from './transfer.ts';

export interface Carry {
  readonly environment: Environment;
  readonly target?: Environment;
  readonly copies: readonly Copy[];
  /** The stack, or the one Swarm service, that moves to the copies. It is stopped, and it is for the deploy to start it. */
  readonly stack?: string;
  readonly service?: string;
}

const usersOf = (copies: readonly Copy[], all: readonly ContainerSummary[]): ContainerSummary[] =>
  all.filter(
    (container) =>
      isUp(container) &&
      storageMounts(container.Mounts, nodeOf(container)).some(
        (mount) =>
          !mount.isReadOnly &&
          !isSystemPath(mount) &&
          copies.some(({ from }) => overlaps(from, mount) && from.node === mount.node),
      ),
  );

/** Returns the way to start the stack's services again, for a write that goes no further. A failure does so itself. */
export async function carry(ctx: Context, job: Carry): Promise<() => Promise<void>> {
  const { environment, copies, stack, service } = job;
  if (copies.length === 0) return async () => {};
  const all = await listContainers(ctx, environment);
  // Portainer's agent mounts the folder of all volumes to browse them, and writes nothing there unasked.
  const users = usersOf(copies, all).filter((each) => !lifelineReason(environment, each, all));
  const own = users.filter(({ Labels }) => (service ? Labels?.[SWARM_SERVICE] === service : stackOf(Labels) === stack));
  const others = users.filter((each) => !own.includes(each) && each.State === 'running');
  const resume = await halt(ctx, environment, own, all);
  try {
    for (const each of others) await sendAction(ctx, environment, each, 'pause');
    const distinct = new Map(copies.map((copy) => [describeStorage(copy.to), copy]));
    for (const copy of distinct.values()) await copyOne(ctx, job, copy);
  } catch (error) {
    await resume();
    return toolError(
      `The data could not be copied. ${messageOf(error)} The services run on their old storage again.`,
      error instanceof ToolError ? error.next : 'Call again.',
    );
  } finally {
    for (const each of others) await orMissing(sendAction(ctx, environment, each, 'unpause'), 404, 409, 500);
  }
  if (others.length > 0)
    ctx.note(`Paused during the copy, and still on the old storage: ${some(others.map(containerName))}.`);
  return resume;
}

async function halt(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
): Promise<() => Promise<void>> {
  const tasks = groupBy(containers, ({ Labels }) => Labels?.[SWARM_SERVICE]);
  const plain = tasks.get(undefined) ?? [];
  const services = (tasks.size > Number(plain.length > 0) ? await listServices(ctx, environment) : []).filter(
    ({ Spec }) => tasks.has(Spec.Name),
  );
  for (const { ID } of services) await sendSpec(ctx, environment, ID, unplaceable);
  await runWaves(ctx, environment, orderControl(environment, plain, all, 'stop'));
  const isRunning = async (): Promise<boolean> =>
    (await listContainers(ctx, environment)).some((now) => isUp(now) && containers.some(({ Id }) => Id === now.Id));
  const resume = async (): Promise<void> => {
    for (const { ID, Spec } of services) await sendSpec(ctx, environment, ID, () => Spec);
    const now = await listContainers(ctx, environment);
    const stopped = now.filter((each) => plain.some(({ Id }) => Id === each.Id));
    await runWaves(ctx, environment, orderControl(environment, stopped, now, 'start'));
  };
  if (await poll(isRunning, (running) => !running, STOP_LIMIT_MS)) {
    await resume();
    toolError('A service that writes to the data did not stop, so nothing was copied.', 'See container_list.');
  }
  return resume;
}

/** Unlike scaling to 0, this also stops a global service, and Swarm keeps the containers with their volumes. */
function unplaceable({ Spec }: Service): ServiceSpec {
  const UpdateConfig = { Parallelism: 0, Order: 'stop-first', FailureAction: 'continue' };
  const TaskTemplate = { ...Spec.TaskTemplate, Placement: { Constraints: ['node.id==none'] } };
  return { ...Spec, UpdateConfig, TaskTemplate };
}

async function copyOne(ctx: Context, { environment, target = environment }: Carry, copy: Copy): Promise<void> {
  const { isFile } = copy.contents;
  const [from, to] = [
    { environment, storage: copy.from },
    { environment: target, storage: copy.to },
  ];
  const isNew = copy.to.kind === 'volume' && !(await volumeExists(ctx, target, copy.to));
  if (isNew) await createVolume(ctx, to, copy.settings ?? { Labels: {} });
  // A new volume may be a share that holds data, even the very data that is to be copied.
  const there = await measure(ctx, target, copy.to);
  if (!there.isEmpty) {
    if (there.identity === (await measure(ctx, environment, copy.from)).identity) return;
    const aside = await setAside(ctx, to, there.isFile);
    ctx.note(`What the ${describeStorage(copy.to)} held is now in the volume ${aside.name}.`);
  }
  ctx.progress(`copying the ${describeStorage(copy.from)}`);
  try {
    await (target === environment
      ? copyOnHost(ctx, environment, copy.from, copy.to, isFile)
      : transfer(ctx, from, to, isFile));
  } catch (error) {
    // Half a copy must not pass for data.
    if (!isFile) await clear(ctx, to).catch(() => {});
    throw error;
  }
}
