// A Compose project's containers, handled directly where Portainer's deployer cannot do what is needed.

import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Context } from '../../../context.ts';
import type { Container, ContainerSummary, Decorated, Labels, Mount } from '../../../model/docker.ts';
import { COMPOSE_PROJECT, COMPOSE_SERVICE, dependencies } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { inspectContainer, listContainers, sendAction } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/stored.ts';
import { settleContainers } from '../../../toolkit/waiting/containers.ts';
import { createAgain } from '../../containers/recreate.ts';

type Member = { Id: string; Labels?: Labels | null; HostConfig?: { NetworkMode?: string } } & Decorated;
type Inspected = Container & Member;

interface Network {
  Name: string;
}

export const serviceOf = ({ Labels }: Member): string => Labels?.[COMPOSE_SERVICE] ?? '';
/** Containers of `docker compose run` belong to no service. */
export const isServiceContainer = ({ Labels }: ContainerSummary): boolean =>
  Labels?.['com.docker.compose.oneoff'] !== 'True';
export const isAnonymous = ({ Name = '' }: Pick<Mount, 'Name'>): boolean => /^[\da-f]{64}$/.test(Name);
export const networkOwnerId = ({ HostConfig }: Member): string | undefined =>
  /^container:(.*)/.exec(HostConfig?.NetworkMode ?? '')?.[1];

export class ComposeProject {
  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    readonly name: string,
  ) {}

  async containers(): Promise<ContainerSummary[]> {
    const listed = await listContainers(this.ctx, this.environment, { label: [`${COMPOSE_PROJECT}=${this.name}`] });
    return listed.filter((each) => this.holds(each));
  }

  holds(container: ContainerSummary): boolean {
    return container.Labels?.[COMPOSE_PROJECT] === this.name && isServiceContainer(container);
  }

  async inspectAll(): Promise<Inspected[]> {
    const inspected = await pLimit(REQUESTS_AT_ONCE).map(await this.containers(), (each) =>
      orMissing(inspectContainer(this.ctx, this.environment, each)),
    );
    return inspected.flatMap((each) => (each ? { ...each, Labels: each.Config.Labels } : []));
  }

  async networks(): Promise<Network[]> {
    const query = { filters: JSON.stringify({ label: [`${COMPOSE_PROJECT}=${this.name}`] }) };
    return (await docker(this.ctx, this.environment).get<Network[] | null>('/networks', { query })) ?? [];
  }

  /** Makes the project consist of `wanted`, and touches no container that is so already. */
  async become(wanted: readonly Inspected[], networks: readonly Network[] = []): Promise<void> {
    const present = await this.containers();
    for (const container of present) if (!wanted.some(({ Id }) => Id === container.Id)) await this.remove(container);
    const remaining = new Set((await this.networks()).map(({ Name }) => Name));
    for (const network of networks) if (!remaining.has(network.Name)) await this.createNetwork(network);
    const ids = new Map(present.map(({ Id }) => [Id, Id]));
    const toStart: Member[] = [];
    for (const container of startOrder(wanted)) {
      const owner = ids.get(networkOwnerId(container) ?? '');
      const HostConfig = { ...container.HostConfig, ...(owner && { NetworkMode: `container:${owner}` }) };
      const Id = ids.get(container.Id) ?? (await createAgain(this.ctx, this.environment, { ...container, HostConfig }));
      ids.set(container.Id, Id);
      const isUp = present.some((each) => each.Id === Id && each.State !== 'exited' && each.State !== 'created');
      if (container.State.Running && !isUp) toStart.push({ ...container, Id, HostConfig });
    }
    await this.inOrder(toStart, 'start');
  }

  /**
   * Unlike the docker compose command, Portainer gives a recreated container new, empty anonymous volumes. This puts
   * the old ones back, and returns the services that it did so for.
   */
  async carryVolumes(old: readonly Inspected[]): Promise<string[]> {
    if (!old.some(({ Mounts }) => Mounts?.some(isAnonymous))) return [];
    const now = await this.inspectAll();
    const fresh = now.filter(({ Id }) => !old.some((each) => each.Id === Id));
    const swaps = new Map(
      fresh.flatMap((container) =>
        volumeSwaps(
          container,
          old.find(({ Name }) => Name === container.Name),
        ),
      ),
    );
    const emptied = fresh.filter(({ Mounts }) => Mounts?.some(({ Name = '' }) => swaps.has(Name)));
    if (emptied.length === 0) return [];
    // Whatever started against the empty volumes, a migration above all, has to start again.
    const affected = withDependents(emptied, fresh);
    for (const container of startOrder(affected).reverse())
      await sendAction(this.ctx, this.environment, container, 'stop');
    const sharesNetwork = (container: Container): boolean => emptied.some(({ Id }) => Id === networkOwnerId(container));
    for (const container of fresh)
      if (emptied.includes(container) || sharesNetwork(container)) await this.remove(container);
    await this.become(
      now.map((container) => ({
        ...container,
        State: { ...container.State, Running: container.State.Running || affected.includes(container) },
        Mounts: container.Mounts?.map((mount) => ({ ...mount, Name: swaps.get(mount.Name ?? '') ?? mount.Name })),
      })),
    );
    for (const empty of swaps.keys())
      await orMissing(docker(this.ctx, this.environment, emptied[0]).delete(route`/volumes/${empty}`), 403, 404, 409);
    return [...new Set(emptied.map(serviceOf))];
  }

  /** Each after what it depends on, and after that is healthy or has finished where the file says so. */
  async inOrder(containers: readonly Member[], action: 'start' | 'restart'): Promise<void> {
    const { ctx, environment } = this;
    const awaited = new Set(
      containers.flatMap((each) => dependencies(each, 'service_healthy', 'service_completed_successfully')),
    );
    for (const container of startOrder(containers)) {
      ctx.progress(`waiting for ${serviceOf(container)} to ${action}`);
      await sendAction(ctx, environment, container, action);
      if (awaited.has(serviceOf(container))) await settleContainers(ctx, environment, [container], DEPLOY_LIMIT_MS);
    }
  }

  async remove(container: Member): Promise<void> {
    await orMissing(sendAction(this.ctx, this.environment, container, 'stop'));
    await orMissing(
      docker(this.ctx, this.environment, container).delete(route`/containers/${container.Id}`, {
        query: { force: true },
      }),
    );
  }

  private async createNetwork(network: Network): Promise<void> {
    const created = await docker(this.ctx, this.environment).post<Decorated>('/networks/create', network);
    // Portainer makes it private to its creator, where it should follow the stack's owners.
    const owners = created.Portainer?.ResourceControl;
    if (owners) await orMissing(this.ctx.portainer.delete(route`/resource_controls/${owners.Id}`), 403, 404);
  }
}

/** Each new anonymous volume, with the one that the old container had in the same place. */
function volumeSwaps(container: Container, old: Container | undefined): [string, string][] {
  return (container.Mounts ?? []).filter(isAnonymous).flatMap(({ Name = '', Destination }) => {
    const earlier = old?.Mounts?.find((mount) => isAnonymous(mount) && mount.Destination === Destination)?.Name;
    return earlier && earlier !== Name ? [[Name, earlier] as [string, string]] : [];
  });
}

function withDependents<T extends Member>(roots: readonly T[], all: readonly T[]): T[] {
  const services = new Set(roots.map(serviceOf));
  for (const container of startOrder(all))
    if (dependencies(container).some((name) => services.has(name))) services.add(serviceOf(container));
  return all.filter((container) => services.has(serviceOf(container)));
}

function startOrder<T extends Member>(containers: readonly T[]): T[] {
  const groups = groupBy(containers, serviceOf);
  const services = new Map(containers.map((each) => [each.Id, serviceOf(each)]));
  const needs = (container: T): string[] => [
    ...dependencies(container),
    services.get(networkOwnerId(container) ?? '') ?? '',
  ];
  const visit = (service: string): T[] => {
    const group = groups.get(service) ?? [];
    groups.delete(service);
    return [...group.flatMap(needs).flatMap(visit), ...group];
  };
  return [...groups.keys()].flatMap(visit);
}
