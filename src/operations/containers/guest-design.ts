// Docker ties a container that uses another's network to that one's id, so only a copy of it can join a new one.

import { refuse } from '../../base/errors.ts';
import { injectedFiles } from '../../compose/mounts.ts';
import type { Context } from '../../context.ts';
import type { Container, ContainerSummary } from '../../model/docker.ts';
import { owningStack, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type ArchivedFile, getFile } from '../../portainer/docker/archive.ts';
import { containerName, hasLostNetwork, isUp } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { route } from '../../portainer/route.ts';
import { listStacks, readStored, sourceOf } from '../../portainer/stacks/stored.ts';
import { containerNaming } from '../../toolkit/locate.ts';
import { pick } from '../../toolkit/pick.ts';
import type { Blueprint } from './blueprint.ts';
import { type Design, designOf } from './recreate.ts';
import type { Settings } from './settings.ts';

export const onNetworkOf = (blueprint: Blueprint, ownerId: string | undefined): Blueprint => ({
  ...blueprint,
  host: { ...blueprint.host, NetworkMode: `container:${ownerId}` },
});

/** What `container:<name>` in add_networks names, for a container whose owner is gone. */
export async function newOwner(
  ctx: Context,
  environment: Environment,
  guest: ContainerSummary,
  all: readonly ContainerSummary[],
  { add_networks = [] }: Settings,
): Promise<ContainerSummary | undefined> {
  const wanted = add_networks.length === 1 ? /^container:(.+)/.exec(add_networks[0] ?? '')?.[1] : undefined;
  if (!wanted || !(await hasLostNetwork(ctx, environment, guest, all))) return undefined;
  const owner = pick(
    all.filter((each) => each !== guest),
    wanted,
    containerNaming,
  );
  if (isUp(guest) && owner.State !== 'running')
    refuse(
      `${containerName(owner)} is not running, so it has no network to share.`,
      'Start it with container_control.',
    );
  return owner;
}

/** `guest` as it is, on the network of the container with `ownerId`. */
export async function guestDesign(
  ctx: Context,
  environment: Environment,
  guest: Container,
  ownerId: string | undefined,
): Promise<Design> {
  const design = await designOf(ctx, environment, guest);
  return {
    ...design,
    blueprint: onNetworkOf(design.blueprint, ownerId),
    files: await filesOf(ctx, environment, guest),
  };
}

/** The configs and secrets that its stack's deploy wrote into it. */
async function filesOf(ctx: Context, environment: Environment, guest: Container): Promise<ArchivedFile[]> {
  const { Labels } = guest.Config;
  const name = owningStack(Labels);
  const stacks = name ? await listStacks(ctx) : [];
  const stack = stacks.find(({ Name, EndpointId }) => Name === name && EndpointId === environment.Id);
  if (!stack) return [];
  const paths = injectedFiles(sourceOf(await readStored(ctx, stack, 0)), serviceOf(Labels) ?? '');
  const api = docker(ctx, environment, guest).at(route`/containers/${guest.Id}`);
  return (await Promise.all(paths.map(({ path }) => getFile(api, path)))).filter((file) => file !== undefined);
}
