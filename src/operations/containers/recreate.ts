// Creating a container like an existing one. Portainer's own route for this drops anonymous volumes.

import type { Context } from '../../context.ts';
import type { Container, Decorated } from '../../model/docker.ts';
import { isPodmanContainer, takesAllNetworksAtOnce } from '../../model/docker-engines.ts';
import { asOnDocker, PODMAN_NETWORK } from '../../model/docker-podman.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Api } from '../../portainer/api.ts';
import { type ArchivedFile, putFiles } from '../../portainer/docker/archive.ts';
import { containerCount } from '../../portainer/docker/dialect.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { copyOwners } from '../../portainer/docker/owners.ts';
import { inspectImage, tagImage } from '../../portainer/docker/pull.ts';
import { route } from '../../portainer/route.ts';
import { type Blueprint, blueprintOf, hasOwnNetwork } from './blueprint.ts';
import { assertSettingsTook } from './faithful.ts';

export interface Design {
  readonly name: string;
  readonly blueprint: Blueprint;
  /** The image to run, even if its name has since moved to another. */
  readonly imageId: string;
  /** To be put into it before it starts. */
  readonly files?: readonly ArchivedFile[];
}

export async function designOf(ctx: Context, environment: Environment, container: Container): Promise<Design> {
  const image = await inspectImage(ctx, environment, container.Image, container);
  const seen = isPodmanContainer(container)
    ? asOnDocker(container, image, await containerCount(ctx, environment))
    : container;
  return { name: container.Name.slice(1), blueprint: blueprintOf(seen, image), imageId: container.Image };
}

/** Creates a container that is gone again, from its inspect data: same name, image, volumes and owners. Not started. */
export async function createAgain(ctx: Context, environment: Environment, container: Container): Promise<string> {
  return createLike(ctx, environment, container, await designOf(ctx, environment, container));
}

/** Creates `design` on the node of `original`, with the same owners, and returns its id. A failure leaves nothing. */
export async function createLike(
  ctx: Context,
  environment: Environment,
  original: Container,
  { name, blueprint, imageId, files = [] }: Design,
): Promise<string> {
  const engine = docker(ctx, environment, original);
  const { config, networks } = blueprint;
  const { body, others } = creationOf(blueprint, original);
  const create = (): Promise<{ Id: string } & Decorated> =>
    engine.post('/containers/create', body, { query: { name } });
  const now = await inspectImage(ctx, environment, config.Image, original);
  const created = await (now?.Id === imageId ? create() : withTag(engine, config.Image, imageId, now?.Id, create));
  try {
    for (const network of others) {
      const id = await networkId(engine, network);
      await engine.post(route`/networks/${id}/connect`, { Container: created.Id, EndpointConfig: networks[network] });
    }
    if (files.length > 0) await putFiles(engine.at(route`/containers/${created.Id}`), '/', files);
    if (isPodmanContainer(original))
      assertSettingsTook(blueprint, await engine.get<Container>(route`/containers/${created.Id}/json`));
    await copyOwners(ctx, { ...original, kind: 'container', name: original.Name.slice(1) }, created);
    return created.Id;
  } catch (error) {
    await engine.delete(route`/containers/${created.Id}`).catch(() => {});
    throw error;
  }
}

/** Where the engine creates a container on one network only, it is then connected to the `others`. */
export function creationOf(
  { config, host, networks }: Blueprint,
  original: Container,
): { body: object; others: string[] } {
  const names = primaryFirst(Object.keys(networks), original);
  const [primary] = names;
  const isAtOnce = takesAllNetworksAtOnce(original);
  const [earlier] = primaryFirst(Object.keys(original.NetworkSettings?.Networks ?? {}), original);
  const endpoints = (isAtOnce ? names : names.slice(0, 1)).map((name) => [
    name === 'bridge' && isPodmanContainer(original) ? PODMAN_NETWORK : name,
    networks[name],
  ]);
  const body = {
    ...config,
    // It is that of the first network, and Docker refuses it beside another for the same one.
    MacAddress: isAtOnce && primary !== earlier ? undefined : config.MacAddress,
    HostConfig: { ...host, NetworkMode: hasOwnNetwork(host) ? (primary ?? 'none') : host.NetworkMode },
    NetworkingConfig: { EndpointsConfig: Object.fromEntries(endpoints) },
  };
  return { body, others: isAtOnce ? [] : names.slice(1) };
}

function primaryFirst(names: readonly string[], { HostConfig, NetworkSettings }: Container): string[] {
  const mode = HostConfig.NetworkMode === 'default' ? 'bridge' : (HostConfig.NetworkMode ?? '');
  const isPrimary = (name: string): number =>
    Number(
      name === mode || (mode.length >= 12 && NetworkSettings?.Networks?.[name]?.NetworkID?.startsWith(mode) === true),
    );
  return names.toSorted((a, b) => isPrimary(b) - isPrimary(a));
}

/** Portainer keeps a network's owners under its id, and cannot route the name "edge". */
export async function networkId(engine: Api, name: string): Promise<string> {
  return (await engine.get<{ Id: string }>(route`/networks/${name}`)).Id;
}

/** Lends a name to an older image for a moment, so that a change of settings is not also an unasked upgrade. */
async function withTag<T>(
  engine: Api,
  image: string,
  wantedId: string,
  holderId: string | undefined,
  work: () => Promise<T>,
): Promise<T> {
  await tagImage(engine, wantedId, image);
  try {
    return await work();
  } finally {
    if (holderId) await tagImage(engine, holderId, image);
  }
}
