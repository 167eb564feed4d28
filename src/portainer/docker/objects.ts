// Listing Docker's images, volumes, networks, secrets and configs. An agent on a Swarm lists those of every node.

import type { Context } from '../../context.ts';
import type { Decorated, Image, ImageSummary, Network, SwarmFile, Volume } from '../../model/docker.ts';
import { familiarName } from '../../model/docker-engines.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { orMissing } from '../failure.ts';
import { route } from '../route.ts';
import { despiteRemovals, swarmList } from './dialect.ts';
import { docker } from './engine.ts';
import { mergedList } from './nodes.ts';

/** With `all`, also the untagged steps that a classic build leaves under its image. */
export async function listImages(ctx: Context, environment: Environment, all?: true): Promise<ImageSummary[]> {
  const reply = await despiteRemovals(() =>
    docker(ctx, environment).request('GET', '/images/json', { query: { all } }),
  );
  return mergedList(ctx, environment, reply);
}

export async function listVolumes(ctx: Context, environment: Environment): Promise<Volume[]> {
  const reply = await docker(ctx, environment).request('GET', '/volumes');
  return mergedList(ctx, environment, reply, ({ Volumes }: { Volumes: Volume[] | null }) => Volumes);
}

/** Each network once, though every node lists those of the Swarm. With `near`, only those that its node can use. */
export async function listNetworks(ctx: Context, environment: Environment, near?: Decorated): Promise<Network[]> {
  const listed = await mergedList<Network>(
    ctx,
    environment,
    await docker(ctx, environment).request('GET', '/networks'),
  );
  const networks = listed.map((each) =>
    each.Scope === 'swarm' && nodeOf(each) ? { ...each, Portainer: { ...each.Portainer, Agent: undefined } } : each,
  );
  const usable = networks.filter((each) => !near || !nodeOf(each) || nodeOf(each) === nodeOf(near));
  return [...new Map(usable.map((each) => [each.Id, each])).values()];
}

export function listSwarmFiles(
  ctx: Context,
  environment: Environment,
  kind: 'secret' | 'config',
): Promise<SwarmFile[]> {
  return swarmList(ctx, environment, `/${kind}s`);
}

const real = (names: readonly string[] | null | undefined): string[] =>
  (names ?? []).filter((name) => !name.startsWith('<none>')).map(familiarName);

export const tagsOf = ({ RepoTags }: Image): string[] => real(RepoTags).filter((tag) => !tag.includes('@'));
/** As name@sha256:…, one for each repository that the image was pulled from or pushed to. */
export const digestsOf = ({ RepoDigests }: Image): string[] => real(RepoDigests);
export const shortId = (id: string): string => id.replace(/^sha256:/, '').slice(0, 12);

/** Its first tag. An image that lost its tag is known by its id, and by where it came from. */
export function imageName(image: Image): string {
  const origin = digestsOf(image)[0]?.split('@')[0];
  return tagsOf(image)[0] ?? `${shortId(image.Id)}${origin ? ` (was ${origin})` : ''}`;
}

export const isBuiltIn = ({ Name, Ingress }: Network): boolean =>
  Ingress === true || ['bridge', 'host', 'none', 'docker_gwbridge', 'nat', 'podman'].includes(Name);

/** Portainer makes a new volume or network private to its creator, where one of a stack should follow the stack's owners. */
export async function followStack(ctx: Context, created: Decorated): Promise<void> {
  const owners = created.Portainer?.ResourceControl;
  if (owners) await orMissing(ctx.portainer.delete(route`/resource_controls/${owners.Id}`), 403, 404);
}
