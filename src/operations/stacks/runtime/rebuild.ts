// Making a stack's containers again ourselves. It is the last resort, for what Portainer cannot be asked to deploy: an
// earlier commit, or a volume that a file in git does not name.

import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { injectedFiles } from '../../../compose/mounts.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Container, ContainerSummary, Decorated, Network } from '../../../model/docker.ts';
import { COMPOSE_PROJECT, RESTORED_FROM } from '../../../model/docker-labels.ts';
import type { Api } from '../../../portainer/api.ts';
import type { ArchivedFile } from '../../../portainer/docker/archive.ts';
import { getFile, putFiles } from '../../../portainer/docker/archive.ts';
import { containerName } from '../../../portainer/docker/containers.ts';
import { isSubnetTaken } from '../../../portainer/docker/dialect.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { followStack } from '../../../portainer/docker/objects.ts';
import { route } from '../../../portainer/route.ts';
import { createAgain } from '../../containers/recreate.ts';
import type { ComposeProject } from './compose-project.ts';
import { composeService } from './compose-project.ts';

/** All that Compose made of a project. */
export interface Built {
  readonly containers: readonly Container[];
  /** The configs and secrets that it wrote into each container, by the container's id. */
  readonly files: Readonly<Record<string, readonly ArchivedFile[]>>;
  readonly networks: readonly Network[];
}

export async function readBuilt(project: ComposeProject, source: StackSource): Promise<Built> {
  const [containers, networks] = await Promise.all([
    project.containers().then((all) => project.inspect(all)),
    networksOf(project),
  ]);
  const files = await pLimit(REQUESTS_AT_ONCE).map(containers, async (container) => {
    const paths = injectedFiles(source, composeService(container.Config.Labels));
    const found = await Promise.all(paths.map(({ path }) => getFile(apiOf(project, container, container.Id), path)));
    return [container.Id, found.filter((file) => file !== undefined)] as const;
  });
  return { containers, networks, files: Object.fromEntries(files) };
}

const apiOf = ({ ctx, environment }: ComposeProject, near: Container, id: string): Api =>
  docker(ctx, environment, near).at(route`/containers/${id}`);

async function networksOf({ ctx, environment, name }: ComposeProject): Promise<Network[]> {
  const query = { filters: JSON.stringify({ label: [`${COMPOSE_PROJECT}=${name}`] }) };
  return (await docker(ctx, environment).get<Network[] | null>('/networks', { query })) ?? [];
}

/** Makes the project consist of `built`, and touches no container that is so already. */
export async function rebuild(
  project: ComposeProject,
  built: Built,
  outdated: ReadonlySet<string> = new Set(),
): Promise<void> {
  const { ctx, environment } = project;
  const all = await project.containers();
  const byId = new Map(built.containers.map((each) => [each.Id, each]));
  const ids = standIns(project, built, all);
  const present = new Set([...all.map(({ Id }) => Id), ...ids.keys()]);
  const isStandIn = (id: string): boolean => [...ids.values()].includes(id);
  const remade = new Set([...byId.keys()].filter((id) => outdated.has(id) || !present.has(id)));
  for (const id of remade) for (const each of built.containers) if (tiesOf(each).includes(id)) remade.add(each.Id);
  await project.remove(({ Id }) => remade.has(Id) || !(byId.has(Id) || isStandIn(Id)));
  const remaining = new Set((await networksOf(project)).map(({ Name }) => Name));
  for (const network of built.networks.filter(({ Name }) => !remaining.has(Name)))
    await followStack(ctx, await createNetworkAgain(docker(ctx, environment), network, built.containers));

  const make = async (id: string): Promise<void> => {
    const container = byId.get(id);
    if (!container || !remade.delete(id)) return;
    for (const owner of tiesOf(container)) await make(owner);
    const created = await createAgain(ctx, environment, retied(container, ids));
    ids.set(id, created);
    const files = built.files[id] ?? [];
    if (files.length > 0) await putFiles(apiOf(project, container, created), '/', files);
  };
  for (const id of byId.keys()) await make(id);
  const running = new Set(built.containers.filter(({ State }) => State.Running).map(({ Id }) => ids.get(Id) ?? Id));
  await project.control('start', ({ Id }) => running.has(Id));
}

/** Docker may have given its subnet to another network meanwhile. Any other will do, unless an address is fixed. */
export async function createNetworkAgain(
  engine: Api,
  network: Network,
  containers: readonly Container[],
): Promise<Decorated> {
  try {
    return await engine.post('/networks/create', network);
  } catch (error) {
    const isFixed = containers.some(({ NetworkSettings }) =>
      Object.values(NetworkSettings?.Networks?.[network.Name]?.IPAMConfig ?? {}).some(Boolean),
    );
    if (isFixed || !isSubnetTaken(error)) throw error;
    return engine.post('/networks/create', { ...network, IPAM: { ...network.IPAM, Config: [] } });
  }
}

/** By the id of an old container, the one that stays in its place: our helper made it, or we need it to go on. */
function standIns(project: ComposeProject, built: Built, all: readonly ContainerSummary[]): Map<string, string> {
  const byName = new Map(all.map((each) => [`/${containerName(each)}`, each]));
  return new Map(
    built.containers.flatMap(({ Id, Name }) => {
      const now = byName.get(Name);
      return now && now.Id !== Id && (now.Labels?.[RESTORED_FROM] === Id || project.isSpared(now))
        ? [[Id, now.Id]]
        : [];
    }),
  );
}

const CONTAINER_ID = /\b[\da-f]{64}\b/;

/** The containers whose namespaces or volumes it shares. */
export function tiesOf({ HostConfig: { NetworkMode, IpcMode, PidMode, VolumesFrom } }: Container): string[] {
  return [NetworkMode, IpcMode, PidMode, ...(VolumesFrom ?? [])].flatMap(
    (each) => CONTAINER_ID.exec(each ?? '')?.[0] ?? [],
  );
}

export function retied(container: Container, ids: ReadonlyMap<string, string>): Container {
  const { NetworkMode, IpcMode, PidMode, VolumesFrom } = container.HostConfig;
  const renewed = (text = ''): string => text.replace(CONTAINER_ID, (id) => ids.get(id) ?? id);
  const ties = {
    NetworkMode: renewed(NetworkMode),
    IpcMode: renewed(IpcMode),
    PidMode: renewed(PidMode),
    VolumesFrom: VolumesFrom?.map(renewed),
  };
  return { ...container, HostConfig: { ...container.HostConfig, ...ties } };
}
