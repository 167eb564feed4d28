// Where a stack runs: on an environment, under a name.

import { poll } from '../../../../base/call.ts';
import { toolError } from '../../../../base/errors.ts';
import type { Context } from '../../../../context.ts';
import type { ContainerSummary, Network, Service, Task } from '../../../../model/docker.ts';
import { owningStack, SWARM_SERVICE, SWARM_STACK, stackOf } from '../../../../model/docker-labels.ts';
import type { Environment } from '../../../../model/portainer.ts';
import type { StackType } from '../../../../model/stacks.ts';
import type { Storage } from '../../../../model/storage.ts';
import { containerName, isUp, listContainers } from '../../../../portainer/docker/containers.ts';
import { docker } from '../../../../portainer/docker/engine.ts';
import { listNetworks, listVolumes } from '../../../../portainer/docker/objects.ts';
import { listServices } from '../../../../portainer/docker/services.ts';
import { listTasks } from '../../../../portainer/docker/swarm.ts';
import { orMissing } from '../../../../portainer/failure.ts';
import { route } from '../../../../portainer/route.ts';
import { ComposeProject } from '../../runtime/compose-project.ts';

export interface Site {
  readonly environment: Environment;
  readonly name: string;
}

const TASK_END_LIMIT_MS = 120_000;

export interface OwnNetwork {
  readonly network: Network;
  /** The containers and services on it that are not the stack's. */
  readonly guests: readonly string[];
}

export async function ownNetworks(ctx: Context, { environment, name }: Site): Promise<OwnNetwork[]> {
  const [networks, containers, services] = await Promise.all([
    listNetworks(ctx, environment),
    listContainers(ctx, environment),
    listServices(ctx, environment),
  ]);
  const isOn = ({ Id, Name }: Network, { Spec }: Service): boolean =>
    (Spec.TaskTemplate.Networks ?? Spec.Networks ?? []).some(({ Target }) => Target === Id || Target === Name);
  const strangers = containers.filter(({ Labels }) => owningStack(Labels) !== name && !Labels?.[SWARM_SERVICE]);
  return networks
    .filter(({ Labels }) => stackOf(Labels) === name)
    .map((network) => ({
      network,
      guests: [
        ...strangers.filter((each) => each.NetworkSettings?.Networks?.[network.Name]).map(containerName),
        ...services.flatMap((each) =>
          stackOf(each.Spec.Labels) !== name && isOn(network, each) ? each.Spec.Name : [],
        ),
      ],
    }));
}

/** Removes a stack's containers or services, and the networks that only they used. Its record and volumes stay. */
export async function vacate(ctx: Context, site: Site, type: StackType): Promise<void> {
  const { environment, name } = site;
  if (type === 'compose') await new ComposeProject(ctx, environment, name).remove(() => true);
  else await removeServices(ctx, site);
  const removed: string[] = [];
  for (const { network, guests } of await ownNetworks(ctx, site)) {
    if (guests.length > 0) continue;
    const request = docker(ctx, environment, network).delete(route`/networks/${network.Id}`);
    // Something that this key does not see may be on it.
    if (
      await orMissing(
        request.then(() => true),
        400,
        403,
        404,
        409,
        500,
      )
    )
      removed.push(network.Id);
  }
  // A node gives up an overlay network a moment after the Swarm does.
  if (type === 'swarm')
    await poll(
      () => listNetworks(ctx, environment),
      (left) => !left.some(({ Id }) => removed.includes(Id)),
      TASK_END_LIMIT_MS,
    );
}

async function removeServices(ctx: Context, { environment, name }: Site): Promise<void> {
  const services = (await listServices(ctx, environment)).filter(({ Spec }) => Spec.Labels?.[SWARM_STACK] === name);
  for (const { ID } of services) await orMissing(docker(ctx, environment).delete(route`/services/${ID}`));
  const read = (): Promise<[ContainerSummary[], Task[]]> =>
    Promise.all([listContainers(ctx, environment, { label: [`${SWARM_STACK}=${name}`] }), listTasks(ctx, environment)]);
  const isGone = ([containers, tasks]: [ContainerSummary[], Task[]]): boolean =>
    !containers.some(isUp) && !tasks.some(({ ServiceID }) => services.some(({ ID }) => ID === ServiceID));
  const [left] = await poll(read, isGone, TASK_END_LIMIT_MS);
  if (left.some(isUp)) toolError(`The tasks of ${name} on ${environment.Name} did not stop.`, 'See container_list.');
}

/** Returns the way to remove the volumes that a deploy makes from now on. It is given those that were mounted. */
export async function watchVolumes(
  ctx: Context,
  { environment, name }: Site,
): Promise<(mounted: readonly Storage[]) => Promise<void>> {
  const old = new Set((await listVolumes(ctx, environment)).map(({ Name }) => Name));
  return async (mounted) => {
    const made = (await listVolumes(ctx, environment)).filter(
      ({ Name, Labels }) => !old.has(Name) && (stackOf(Labels) === name || mounted.some((each) => each.name === Name)),
    );
    for (const volume of made) await orMissing(docker(ctx, environment, volume).delete(route`/volumes/${volume.Name}`));
  };
}
