import pLimit from 'p-limit';
import { type Service, servicesOf } from '../../compose/services.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { ContainerVerdict } from '../../health/container.ts';
import { problemsFirst } from '../../health/verdict.ts';
import { isImageId } from '../../image-reference.ts';
import { groupBy } from '../../json.ts';
import {
  inspectContainer,
  judgeContainers,
  listContainers,
  publishedPorts,
  REQUESTS_AT_ONCE,
  sendAction,
} from '../docker/containers.ts';
import { COMPOSE_PROJECT, COMPOSE_SERVICE, docker } from '../docker/engine.ts';
import { lifelineReason } from '../docker/lifeline.ts';
import { createAgain } from '../docker/recreate.ts';
import { describeSettled, settleContainers } from '../docker/settle.ts';
import type { Container, ContainerSummary, Decorated, Labels } from '../docker/types.ts';
import { orMissing } from '../failure.ts';
import { route } from '../route.ts';
import type { Environment } from '../types.ts';
import { refuseClashes } from './clashes.ts';
import { HostImages } from './host-images.ts';
import { absentService, byName, type Revive, type Runtime, type ServiceState } from './runtime.ts';
import { DEPLOY_LIMIT_MS } from './stored.ts';

interface Judged {
  readonly summary: ContainerSummary;
  readonly verdict: ContainerVerdict;
  readonly evidence?: readonly string[];
}

interface Network {
  Name: string;
}

type Member = { Id: string; Labels?: Labels | null } & Decorated;

const serviceOf = ({ Labels }: Pick<Member, 'Labels'>): string => Labels?.[COMPOSE_SERVICE] ?? '';
/** Containers of `docker compose run` belong to no service. */
export const isServiceContainer = ({ Labels }: ContainerSummary): boolean =>
  Labels?.['com.docker.compose.oneoff'] !== 'True';

/** The state of each service, from its containers and from what the file wants. */
export function composeStates(
  containers: readonly Judged[],
  wanted: readonly Service[],
  host?: HostImages,
): ServiceState[] {
  const groups = groupBy(containers, ({ summary }) => serviceOf(summary));
  const declared = byName(wanted);
  return [...new Set([...declared.keys(), ...groups.keys()])].map((name) => {
    const service = declared.get(name);
    const group = problemsFirst(
      groups.get(name) ?? [],
      ({ verdict }) => verdict.level,
      ({ summary }) => summary.Id,
    );
    const [worst] = group;
    if (!worst) return absentService(name, service?.replicas ?? 0);
    const { Image, ImageID: id } = worst.summary;
    // Once a newer pull has taken the tag, Docker lists the image by its id.
    const reference = isImageId(Image) ? (service?.image ?? Image) : Image;
    const isShort = group.length < (service?.replicas ?? 0) && worst.verdict.level === 'ok';
    return {
      name,
      image: { reference, id, digest: host?.digestOf(reference, id) },
      running: group.filter(({ summary }) => summary.State === 'running').length,
      wanted: Math.max(group.length, service?.replicas ?? 0),
      level: isShort ? 'warning' : worst.verdict.level,
      state: describeSettled({ name: '', verdict: worst.verdict, evidence: [] }).replace(/^: /, ''),
      instance: group
        .map(({ summary }) => summary.Id)
        .sort()
        .join(),
      ports: group.flatMap(({ summary }) => publishedPorts(summary)),
      hasNewerImage: (host?.find(reference)?.Id ?? id) !== id,
      evidence: worst.evidence,
    };
  });
}

export class ComposeRuntime implements Runtime {
  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly project: string,
  ) {}

  async observe(source: StackSource): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [containers, host] = await Promise.all([this.containers(), HostImages.read(ctx, environment)]);
    return composeStates(await judgeContainers(ctx, environment, containers), servicesOf(source), host);
  }

  async settle(source: StackSource, before: readonly ServiceState[]): Promise<ServiceState[]> {
    const { ctx, environment } = this;
    const [containers, host] = await Promise.all([this.containers(), HostImages.read(ctx, environment)]);
    const steady = new Set(
      before.flatMap(({ instance, running, wanted }) => (running === wanted ? instance.split(',') : [])),
    );
    const fresh = containers.filter(({ Id }) => !steady.has(Id));
    const settled = await settleContainers(ctx, environment, fresh);
    const judged = await judgeContainers(
      ctx,
      environment,
      containers.filter(({ Id }) => steady.has(Id)),
    );
    const waited = fresh.flatMap((summary, index): Judged[] => {
      const { verdict, evidence, container, outcome } = settled[index] ?? {};
      if (!verdict) return [];
      const State = container?.State.Status ?? 'removed';
      const level = outcome === 'pending' ? 'warning' : verdict.level;
      return [{ summary: { ...summary, State }, verdict: { ...verdict, level }, evidence }];
    });
    return composeStates([...waited, ...judged], servicesOf(source), host);
  }

  check(source: StackSource): Promise<void> {
    return refuseClashes(this.ctx, this.environment, this.project, source);
  }

  /** Deploying the old file again would not do: it gives new, empty anonymous volumes, and a git stack has no way to. */
  async capture(): Promise<Revive> {
    const [containers, networks] = await Promise.all([this.containers(), this.networks()]);
    const inspected = await pLimit(REQUESTS_AT_ONCE).map(containers, (each) =>
      orMissing(inspectContainer(this.ctx, this.environment, each)),
    );
    return () =>
      this.revive(
        inspected.filter((each) => each !== undefined),
        networks,
      );
  }

  async removeDropped(from: StackSource, to: StackSource): Promise<void> {
    const [had, has] = [byName(servicesOf(from)), byName(servicesOf(to))];
    for (const container of await this.containers())
      if (had.has(serviceOf(container)) && !has.has(serviceOf(container))) await this.remove(container);
  }

  async restart(): Promise<void> {
    // A job that has finished, such as a migration, is not run again.
    const containers = await this.containers();
    const jobs = new Set(containers.flatMap((each) => dependencies(each, 'service_completed_successfully')));
    const lasting = containers.filter((each) => !jobs.has(serviceOf(each)));
    // Restarting Portainer or its agent cuts the connection, so that comes last.
    const lifelines = lasting.filter((each) => lifelineReason(this.environment, each, containers));
    await this.inOrder(
      lasting.filter((each) => !lifelines.includes(each)),
      'restart',
    );
    await this.inOrder(lifelines, 'restart');
  }

  private async revive(old: readonly Container[], networks: readonly Network[]): Promise<void> {
    const { ctx, environment } = this;
    const present = await this.containers();
    for (const container of present) if (!old.some(({ Id }) => Id === container.Id)) await this.remove(container);
    const remaining = new Set((await this.networks()).map(({ Name }) => Name));
    for (const network of networks) if (!remaining.has(network.Name)) await this.createNetwork(network);
    const ids = new Map(present.map(({ Id }) => [Id, Id]));
    const toStart: Member[] = [];
    for (const container of startOrder(old.map((each) => ({ ...each, Labels: each.Config.Labels })))) {
      const NetworkMode = container.HostConfig.NetworkMode?.replace(/(?<=^container:).*/, (id) => ids.get(id) ?? id);
      const Id =
        ids.get(container.Id) ??
        (await createAgain(ctx, environment, { ...container, HostConfig: { ...container.HostConfig, NetworkMode } }));
      ids.set(container.Id, Id);
      const isUp = present.some((each) => each.Id === Id && each.State !== 'exited' && each.State !== 'created');
      if (container.State.Running && !isUp) toStart.push({ ...container, Id });
    }
    await this.inOrder(toStart, 'start');
  }

  private async createNetwork(network: Network): Promise<void> {
    const created = await docker(this.ctx, this.environment).post<Decorated>('/networks/create', network);
    // Portainer makes it private to its creator, where it should follow the stack's owners.
    const owners = created.Portainer?.ResourceControl;
    if (owners) await orMissing(this.ctx.portainer.delete(route`/resource_controls/${owners.Id}`), 403, 404);
  }

  private async inOrder(containers: readonly Member[], action: 'start' | 'restart'): Promise<void> {
    const { ctx, environment } = this;
    const awaited = new Set(containers.flatMap((each) => dependencies(each, 'service_healthy')));
    for (const container of startOrder(containers)) {
      ctx.progress(`waiting for ${serviceOf(container)} to ${action}`);
      await sendAction(ctx, environment, container, action);
      if (awaited.has(serviceOf(container))) await settleContainers(ctx, environment, [container], DEPLOY_LIMIT_MS);
    }
  }

  private async remove(container: Member): Promise<void> {
    const api = docker(this.ctx, this.environment, container);
    await orMissing(sendAction(this.ctx, this.environment, container, 'stop'));
    await orMissing(api.delete(route`/containers/${container.Id}`, { query: { force: true } }));
  }

  private async containers(): Promise<ContainerSummary[]> {
    const listed = await listContainers(this.ctx, this.environment, { label: [`${COMPOSE_PROJECT}=${this.project}`] });
    return listed.filter((each) => each.Labels?.[COMPOSE_PROJECT] === this.project && isServiceContainer(each));
  }

  private async networks(): Promise<Network[]> {
    const query = { filters: JSON.stringify({ label: [`${COMPOSE_PROJECT}=${this.project}`] }) };
    return (await docker(this.ctx, this.environment).get<Network[] | null>('/networks', { query })) ?? [];
  }
}

/** Compose labels each container with `service:condition:restart` for each service that it depends on. */
function dependencies({ Labels }: Member, condition?: string): string[] {
  const entries = (Labels?.['com.docker.compose.depends_on'] ?? '').split(',').map((entry) => entry.split(':'));
  return entries.flatMap(([service, needs]) => (service && (!condition || needs === condition) ? service : []));
}

function startOrder<T extends Member>(containers: readonly T[]): T[] {
  const groups = groupBy(containers, serviceOf);
  const visit = (service: string): T[] => {
    const group = groups.get(service) ?? [];
    groups.delete(service);
    return [...group.flatMap((each) => dependencies(each)).flatMap(visit), ...group];
  };
  return [...groups.keys()].flatMap(visit);
}
