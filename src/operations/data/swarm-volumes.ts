// Each Swarm task gets new anonymous volumes, and Swarm deletes them with the task's container.

import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Attachment } from '../../compose/keep-storage.ts';
import type { Context } from '../../context.ts';
import { isWanted } from '../../health/service.ts';
import type { ContainerSummary, Service, ServiceSpec, Task } from '../../model/docker.ts';
import { nodeOf, SWARM_SERVICE } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { ServiceMount, Storage } from '../../model/storage.ts';
import { distinctMounts, isAnonymous, storageMounts } from '../../model/storage.ts';
import { isUp, listContainers } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import { orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { requireHelpers, withHelper } from '../../toolkit/helper.ts';
import type { Loss } from './decide.ts';
import { measure } from './measure.ts';

/** What the running tasks mount, or else what the spec says. */
export function serviceMounts({ Spec }: Service, tasks: readonly ContainerSummary[]): ServiceMount[] {
  if (tasks.length === 0) return specMounts(Spec).filter(({ name }) => name);
  return distinctMounts(
    tasks.map((task, index) => ({ mounts: storageMounts(task.Mounts, nodeOf(task)), replica: index + 1 })),
  );
}

/** An anonymous volume has no name here. */
export function specMounts({ TaskTemplate }: ServiceSpec): ServiceMount[] {
  return (TaskTemplate.ContainerSpec?.Mounts ?? []).flatMap(({ Type, Source = '', Target: path, ReadOnly }) =>
    Type === 'volume' || Type === 'bind'
      ? { kind: Type === 'bind' ? 'folder' : 'volume', name: Source, path, isReadOnly: ReadOnly }
      : [],
  );
}

export async function runningMounts(ctx: Context, environment: Environment, service: Service): Promise<ServiceMount[]> {
  const tasks = await listContainers(ctx, environment, {
    label: [`${SWARM_SERVICE}=${service.Spec.Name}`],
    status: ['running'],
  });
  return serviceMounts(
    service,
    tasks.filter(({ Labels }) => Labels?.[SWARM_SERVICE] === service.Spec.Name),
  );
}

export function withVolumesNamed(spec: ServiceSpec, mounts: readonly ServiceMount[]): ServiceSpec {
  const { ContainerSpec: container } = spec.TaskTemplate;
  if (!container || mounts.length === 0) return spec;
  const others = (container.Mounts ?? []).filter(({ Target }) => !mounts.some(({ path }) => path === Target));
  const named = mounts.map(({ name, path, isReadOnly }) => ({
    Type: 'volume',
    Source: name,
    Target: path,
    ReadOnly: isReadOnly,
  }));
  return {
    ...spec,
    TaskTemplate: { ...spec.TaskTemplate, ContainerSpec: { ...container, Mounts: [...others, ...named] } },
  };
}

/**
 * Sorts anonymous volumes into those that the next task can be given, and those that are lost with their task: one name
 * cannot stand for a volume of each replica, and the next task may run on another node.
 */
export async function sortForSwarm(
  ctx: Context,
  environment: Environment,
  attachments: readonly Attachment[],
  canName: (service: string) => boolean = () => true,
): Promise<{ attachments: Attachment[]; losses: Loss[] }> {
  if (attachments.length === 0) return { attachments: [], losses: [] };
  const hasOneNode = (await orMissing(listNodes(ctx, environment), 403))?.length === 1;
  const canKeep = ({ service, mount }: Attachment): boolean => hasOneNode && !mount.replica && canName(service);
  requireKeeping(
    ctx,
    attachments.filter(canKeep).map(({ mount }) => mount),
  );
  const losses = await pLimit(REQUESTS_AT_ONCE).map(
    attachments.filter((each) => !canKeep(each)),
    async (each): Promise<Loss> => ({
      ...each,
      contents: await measure(ctx, environment, each.mount),
      cause: 'Swarm gives the next task an empty one, and deletes this one',
      remedy: 'To keep it, give the path a named volume and the service a fixed node, with data: "copy".',
    }),
  );
  return { attachments: attachments.filter(canKeep), losses };
}

/** Refuses beforehand what `keepingVolumes` could not do. */
export function requireKeeping(ctx: Context, volumes: readonly Storage[]): void {
  if (volumes.some(isAnonymous)) requireHelpers(ctx, "Keeping Swarm from deleting a service's anonymous volume");
}

const TASK_END_LIMIT_MS = 120_000;

/** Keeps Swarm from deleting these volumes, while `work` replaces or removes their tasks and afterwards. */
export async function keepingVolumes<T>(
  ctx: Context,
  environment: Environment,
  volumes: readonly Storage[],
  work: () => Promise<T>,
): Promise<T> {
  const anonymous = volumes.filter(isAnonymous);
  const [first] = anonymous;
  if (!first) return work();
  const here = anonymous.filter(({ node }) => node === first.node);
  const usersNow = async (): Promise<ContainerSummary[]> =>
    (await listContainers(ctx, environment, { label: [SWARM_SERVICE] })).filter(({ Mounts }) =>
      Mounts?.some(({ Name }) => here.some(({ name }) => name === Name)),
    );
  const old = await usersNow();
  const rest = (): Promise<T> =>
    keepingVolumes(
      ctx,
      environment,
      anonymous.filter((each) => !here.includes(each)),
      work,
    );
  if (!old[0]) return rest();
  requireKeeping(ctx, here);
  // A container that is never started holds them, so any image on the node will do.
  const job = {
    name: 'hold',
    script: '',
    image: old[0].ImageID,
    mounts: here.map((storage, index) => ({ storage, at: `/held/${index}` })),
  };
  return withHelper(ctx, environment, job, async () => {
    const result = await rest();
    const isGoing = async (task: ContainerSummary): Promise<boolean> => {
      const id = task.Labels?.['com.docker.swarm.task.id'] ?? '';
      const record = await orMissing(docker(ctx, environment).get<Task>(route`/tasks/${id}`));
      return !record || !isWanted(record);
    };
    for (const task of old) {
      if (!(await isGoing(task))) continue;
      await poll(usersNow, (now) => !now.some((each) => each.Id === task.Id && isUp(each)), TASK_END_LIMIT_MS);
      // Swarm would remove it later, and the volume with it once nothing else mounts that.
      await orMissing(docker(ctx, environment, task).delete(route`/containers/${task.Id}`), 404, 409);
      await poll(usersNow, (now) => !now.some(({ Id }) => Id === task.Id), TASK_END_LIMIT_MS);
    }
    return result;
  });
}
