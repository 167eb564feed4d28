// The names that stand behind a thing on a Docker host: its own, its stack's, and those of the data that it can write.

import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import type { Container, ContainerSummary, Labels, Service, Volume } from '../../model/docker.ts';
import { owningStack, serviceOf, stackOf } from '../../model/docker-labels.ts';
import type { Api } from '../api.ts';
import { containerName } from '../docker/containers.ts';
import { orMissing } from '../failure.ts';
import { type Query, route } from '../route.ts';
import { isOnAt, textsAt, valuesAt } from './sent.ts';
import { named, type Thing } from './touch.ts';

type Mounting = Pick<ContainerSummary, 'Mounts'>;

/** The volume in whose folder a path of the host lies. */
export const volumeAt = (path = ''): string[] => /\/volumes\/([^/]+)\/_data(\/|$)/.exec(path)?.slice(1, 2) ?? [];

const volumesOf = ({ Mounts }: Mounting): string[] =>
  (Mounts ?? []).flatMap(({ Name, Source, RW }) => (RW === false ? [] : (Name ?? volumeAt(Source))));

/** The volumes that a list of `Mounts` in a request lets a container write to. */
export const writableAmong = (mounts: readonly unknown[]): string[] =>
  mounts
    .filter((mount) => !isOnAt(mount, 'ReadOnly'))
    .flatMap((mount) => [
      ...textsAt(mount, 'Source'),
      ...textsAt(mount, 'VolumeOptions', 'DriverConfig', 'Options', 'device'),
    ])
    .flatMap(volumeBehind);

export const volumeBehind = (source: string): string[] => (source.includes('/') ? volumeAt(source) : [source]);

export const containerNames = (name: string | undefined, labels: Labels | null | undefined): Thing[] => [
  ...named('container', name?.replace(/^\//, '')),
  ...named('stack', owningStack(labels)),
  ...named('service', serviceOf(labels)),
];

const ownNames = (container: ContainerSummary): Thing[] => containerNames(containerName(container), container.Labels);

/** One look at a host. Each list is read at most once. */
export class Host {
  private readonly api: Api;
  private readonly replies = new Map<string, Promise<unknown>>();
  private writers?: Map<string, { container: ContainerSummary }[]>;

  constructor(
    ctx: Context,
    readonly id: number,
    headers: Readonly<Record<string, string>> = {},
  ) {
    this.api = ctx.portainer.at(`/endpoints/${id}/docker`, { headers });
  }

  /** Undefined for what does not exist, which Portainer tells a standard user with a 403. */
  look<T>(path: string, query?: Query): Promise<T | undefined> {
    const reply = this.replies.get(path) ?? orMissing(this.api.get(path, { query }), 403, 404);
    this.replies.set(path, reply);
    return reply as Promise<T | undefined>;
  }

  async thing(kind: string, name: string): Promise<Thing[]> {
    if (kind === 'container') return this.container(name);
    if (kind === 'service') return this.service(name);
    if (kind === 'volume' || kind === 'backup') return this.volumes([name]);
    if (kind === 'network' || kind === 'secret' || kind === 'config') return this.accessory(kind, name);
    return kind === 'stack' ? named(kind, name) : [];
  }

  /** Docker itself says which container a name, an id or the start of one means. */
  async container(reference: string): Promise<Thing[]> {
    const name = reference.replace(/^\//, '');
    const found = await this.look<Container>(route`/containers/${name}/json`);
    if (found) return [...containerNames(found.Name, found.Config.Labels), ...(await this.volumes(volumesOf(found)))];
    // An agent inspects on one node of a Swarm, and lists those of all.
    const elsewhere = (await this.containers()).filter((each) => containerName(each) === name || each.Id === name);
    return [
      ...named('container', name),
      ...elsewhere.flatMap(ownNames),
      ...(await this.volumes(elsewhere.flatMap(volumesOf))),
    ];
  }

  async volumes(names: readonly string[]): Promise<Thing[]> {
    if (names.length === 0) return [];
    const [listed, containers] = await Promise.all([this.allVolumes(), this.containers()]);
    this.writers ??= groupBy(
      containers.flatMap((container) => volumesOf(container).map((volume) => ({ volume, container }))),
      ({ volume }) => volume,
    );
    const wanted = new Set(names);
    return [
      ...named('volume', ...wanted),
      ...listed
        .filter(({ Name }) => wanted.has(Name))
        .flatMap(({ Labels, Options }) => [
          ...named('stack', stackOf(Labels)),
          ...named('volume', ...volumeAt(Options?.device)),
        ]),
      ...[...wanted].flatMap((name) => this.writers?.get(name) ?? []).flatMap(({ container }) => ownNames(container)),
    ];
  }

  async service(reference: string): Promise<Thing[]> {
    const found = await this.look<Service>(route`/services/${reference}`);
    return found ? this.serviceSpec(found.Spec) : named('service', reference);
  }

  async serviceSpec(spec: unknown): Promise<Thing[]> {
    const container = valuesAt(spec, 'TaskTemplate', 'ContainerSpec');
    const labels = [...valuesAt(spec, 'Labels'), ...valuesAt(container, 'Labels')] as Labels[];
    return [
      ...named('service', ...textsAt(spec, 'Name')),
      ...named('stack', ...labels.map(stackOf)),
      ...(await this.volumes(writableAmong(valuesAt(container, 'Mounts')))),
    ];
  }

  /** A stack with all that it has on the host. */
  async stack(name: string, isSwarm: boolean): Promise<Thing[]> {
    const [containers, services] = await Promise.all([this.containers(), isSwarm ? this.services() : []]);
    const members = containers.filter(({ Labels }) => owningStack(Labels) === name);
    const specs = services.map(({ Spec }) => Spec).filter(({ Labels }) => stackOf(Labels) === name);
    return [
      ...named('stack', name),
      ...members.flatMap(ownNames),
      ...(await this.volumes(members.flatMap(volumesOf))),
      ...(await this.serviceSpec(specs)),
    ];
  }

  /** A network, a secret or a config goes with its stack. */
  async accessory(kind: string, reference: string): Promise<Thing[]> {
    const found = await this.look<{ Labels?: Labels; Spec?: { Labels?: Labels } }>(route`/${`${kind}s`}/${reference}`);
    return named('stack', stackOf((found?.Spec ?? found)?.Labels));
  }

  async services(): Promise<Service[]> {
    return (await this.look<Service[] | null>('/services')) ?? [];
  }

  private async containers(): Promise<ContainerSummary[]> {
    return (await this.look<ContainerSummary[] | null>('/containers/json', { all: true })) ?? [];
  }

  private async allVolumes(): Promise<Volume[]> {
    return (await this.look<{ Volumes?: Volume[] | null }>('/volumes'))?.Volumes ?? [];
  }
}
