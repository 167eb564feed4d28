// Keeping containers from writing while their data is copied or replaced.

import { poll, sleep } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { durableValue } from '../../base/durable.ts';
import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { summaryVerdict } from '../../health/container.ts';
import type { ContainerSummary, Service, ServiceSpec } from '../../model/docker.ts';
import { nodeOf, SWARM_SERVICE } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { isSystemPath, overlaps, storageMounts } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import {
  containerName,
  inspectContainer,
  isUp,
  listContainers,
  STOP_LIMIT_MS,
  sendAction,
} from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { sendSpec } from '../../portainer/docker/swarm.ts';
import { hasStatus, orMissing } from '../../portainer/failure.ts';
import { orderControl } from '../../toolkit/control/plan.ts';
import type { Controlled } from '../../toolkit/control/run.ts';
import { runWaves } from '../../toolkit/control/run.ts';
import { HELPER_LABEL } from '../../toolkit/helper.ts';
import { lifelineReason } from '../../toolkit/lifeline/docker.ts';
import { type Converged, convergeServices } from '../../toolkit/waiting/services.ts';

export const writesTo = (container: ContainerSummary, storages: readonly Storage[]): boolean =>
  storageMounts(container.Mounts, nodeOf(container)).some(
    (mount) =>
      !mount.isReadOnly &&
      !isSystemPath(mount) &&
      storages.some((each) => overlaps(each, mount) && each.node === mount.node),
  );

/** The containers that are up and can change any of this storage. Portainer's agent only browses what it mounts. */
export function writersOf(
  environment: Environment,
  storages: readonly Storage[],
  all: readonly ContainerSummary[],
): ContainerSummary[] {
  return all.filter(
    (each) =>
      isUp(each) && !each.Labels?.[HELPER_LABEL] && writesTo(each, storages) && !lifelineReason(environment, each, all),
  );
}

export interface Held {
  readonly containers: readonly ContainerSummary[];
  readonly heldMs: number;
}

/** Runs `work` while these containers are paused. It fails if one of them went on meanwhile. */
export async function whilePaused(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
  work: () => Promise<void>,
): Promise<Held> {
  const now = (): number => Number(durableValue('time of a pause', () => String(Date.now())));
  const held = new Map<ContainerSummary, 'unpause' | 'start'>();
  const escaped: string[] = [];
  const startedAt = now();
  try {
    for (const each of containers.filter(({ State }) => State !== 'paused')) {
      const release = await pause(ctx, environment, each);
      if (release) held.set(each, release);
    }
    await work();
  } finally {
    // One at a time, over the connection that is open: the name server may be among them.
    for (const [each, release] of held)
      await sendAction(ctx, environment, each, release).catch((error: unknown) => {
        if (!hasStatus(error, 404, 409, 500)) throw error;
        if (release === 'unpause') escaped.push(containerName(each));
      });
  }
  if (escaped.length > 0) toolError(`${some(escaped)} did not stay paused during the copy.`, 'Call again.');
  return { containers: [...held.keys()], heldMs: now() - startedAt };
}

// With cgroup v1, a container that keeps starting processes often cannot be frozen at the first try.
const MOST_TRIES = 10;

/** Returns what lets it go on. One that crashes in a loop cannot be paused, so it is stopped. */
async function pause(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  tries = 1,
): Promise<'unpause' | 'start' | undefined> {
  try {
    await sendAction(ctx, environment, container, 'pause');
    return 'unpause';
  } catch (error) {
    if (!hasStatus(error, 404, 409, 500)) throw error;
    const status = (await orMissing(inspectContainer(ctx, environment, container)))?.State.Status;
    if (status !== 'restarting' && status !== 'running') return undefined;
    if (status === 'running' && tries === MOST_TRIES) throw error;
    if (status === 'running') return await sleep(100).then(() => pause(ctx, environment, container, tries + 1));
    await sendAction(ctx, environment, container, 'stop');
    return 'start';
  }
}

const HEALTH_LIMIT_MS = 120_000;

/**
 * Docker calls a container unhealthy from a pause until its next check, and Compose then fails whatever depends on it.
 * `containers` are as they were listed before the pause.
 */
export async function awaitHealthAgain(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
  limitMs = HEALTH_LIMIT_MS,
): Promise<void> {
  const wereWell = containers.filter((each) => ['healthy', 'starting'].includes(summaryVerdict(each).health ?? ''));
  if (wereWell.length === 0) return;
  const unwell = async (): Promise<string[]> => {
    const now = await listContainers(ctx, environment, { id: wereWell.map(({ Id }) => Id) });
    const names = now
      .filter((each) => wereWell.some(({ Id }) => Id === each.Id) && summaryVerdict(each).health === 'unhealthy')
      .map(containerName);
    ctx.progress(`waiting for the next health check of ${some(names)}`);
    return names;
  };
  const left = await poll(unwell, (names) => names.length === 0, limitMs);
  if (left.length > 0)
    ctx.note(
      `After a pause, Docker shows a container as unhealthy until its next health check. So far: ${some(left)}.`,
    );
}

/** Stops containers and the Swarm services of tasks. Returns the way to start them again. */
export async function halt(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
): Promise<() => Promise<Controlled[]>> {
  if (containers.length === 0) return async () => [];
  const tasks = groupBy(containers, ({ Labels }) => Labels?.[SWARM_SERVICE]);
  const plain = tasks.get(undefined) ?? [];
  const services = (tasks.size > Number(plain.length > 0) ? await listServices(ctx, environment) : []).filter(
    ({ Spec }) => tasks.has(Spec.Name),
  );
  for (const { ID } of services) await sendSpec(ctx, environment, ID, unplaceable);
  await runWaves(ctx, environment, orderControl(environment, plain, all, 'stop'));
  const isRunning = async (): Promise<boolean> =>
    (await listContainers(ctx, environment)).some((now) => isUp(now) && containers.some(({ Id }) => Id === now.Id));
  const resume = async (): Promise<Controlled[]> => {
    for (const { ID, Spec } of services) await sendSpec(ctx, environment, ID, () => Spec);
    const now = await listContainers(ctx, environment);
    const stopped = now.filter((each) => plain.some(({ Id }) => Id === each.Id));
    return runWaves(ctx, environment, orderControl(environment, stopped, now, 'start'));
  };
  if (await poll(isRunning, (running) => !running, STOP_LIMIT_MS)) {
    await resume();
    toolError('A service that writes to the data did not stop, so nothing was copied.', 'See container_list.');
  }
  return resume;
}

/** Waits for the Swarm services that `halt` stopped, once they were told to run again. */
export async function settleTasksOf(
  ctx: Context,
  environment: Environment,
  stopped: readonly ContainerSummary[],
  limitMs?: number,
): Promise<Converged[]> {
  const names = stopped.flatMap(({ Labels }) => Labels?.[SWARM_SERVICE] ?? []);
  if (names.length === 0) return [];
  const converged = await convergeServices(ctx, environment, ({ Spec }) => names.includes(Spec.Name), { limitMs });
  // Otherwise Swarm's own rollback would lead to the spec that kept them stopped.
  for (const { service } of converged) await sendSpec(ctx, environment, service.ID, ({ Spec }) => Spec);
  return converged;
}

/** Unlike scaling to 0, this also stops a global service, and Swarm keeps the containers with their volumes. */
function unplaceable({ Spec }: Service): ServiceSpec {
  const UpdateConfig = { Parallelism: 0, Order: 'stop-first', FailureAction: 'continue' };
  const TaskTemplate = { ...Spec.TaskTemplate, Placement: { Constraints: ['node.id==none'] } };
  return { ...Spec, UpdateConfig, TaskTemplate };
}
