// Everything on an engine that no container uses, and whether it may go. disk_usage shows this; cleanup acts on it.

import pLimit from 'p-limit';
import { sum } from '../../base/collections.ts';
import { parseImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { backupsAmong, isBackupVolume, isExpired } from '../../model/backups.ts';
import type { ImageSummary, Network } from '../../model/docker.ts';
import { keptName, nodeOf, onNode, owningStack, SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { shortVolumeName } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import type { Api } from '../../portainer/api.ts';
import { containerName, isUp, networkGuests } from '../../portainer/docker/containers.ts';
import { digestsProvePull } from '../../portainer/docker/dialect.ts';
import { type Disk, readDisk } from '../../portainer/docker/disk.ts';
import { digestsOf, imageName, isBuiltIn, listImages, listNetworks, tagsOf } from '../../portainer/docker/objects.ts';
import { Registries } from '../../portainer/docker/registry.ts';
import { protectionOf } from '../../portainer/limits/enforce.ts';
import { Host } from '../../portainer/limits/host.ts';
import { route } from '../../portainer/route.ts';
import { portainerRole } from '../../toolkit/lifeline/docker.ts';
import { freedByImages } from './layers.ts';
import { deleteImage } from './remove.ts';
import type { Holder } from './usage.ts';
import { describeHolder, readUsage, type Usage } from './usage.ts';

export const INCLUDES = ['images', 'containers', 'networks'] as const;
export const CHOICES = ['default', ...INCLUDES, 'volumes'] as const;
export type Choice = (typeof CHOICES)[number];

export interface Item {
  readonly kind: 'image' | 'build cache' | 'container' | 'network' | 'volume' | 'backup';
  readonly name: string;
  /** The choice of cleanup that takes it, unless it is kept. */
  readonly choice: Choice;
  /** Undefined where it takes no space, or its driver does not tell. */
  readonly size?: number;
  readonly keptFor?: string;
  readonly remark?: string;
  readonly node?: string;
  remove(engine: Api): Promise<unknown>;
}

export interface HostPlan {
  readonly node?: string;
  readonly disk: Disk;
  readonly items: readonly Item[];
}

/** One plan for each node that an agent serves, or else one. Without `withTagged`, tagged images are left out. */
export async function planCleanup(ctx: Context, environment: Environment, withTagged: boolean): Promise<HostPlan[]> {
  const [usage, images, networks] = await Promise.all([
    readUsage(ctx, environment),
    listImages(ctx, environment, true),
    listNetworks(ctx, environment),
  ]);
  const planner = new Planner(ctx, environment, usage, images);
  const nodes = images.length > 0 ? [...new Set(images.map(nodeOf))] : [undefined];
  return Promise.all(
    nodes.map(async (node, index) => {
      const disk = await readDisk(ctx, environment, onNode(node));
      const ownNetworks = networks.filter((each) => (nodeOf(each) ? nodeOf(each) === node : index === 0));
      const items = [
        ...planner.containers(disk, node),
        ...(await planner.images(disk, withTagged)),
        ...planner.networks(ownNetworks),
        ...planner.volumes(disk),
      ];
      const host = new Host(ctx, environment.Id, node ? { 'x-portaineragent-target': node } : {});
      const limited = await pLimit(REQUESTS_AT_ONCE).map(items, async (item) => ({
        ...item,
        keptFor: item.keptFor ?? (await protectionOf(ctx, () => host.thing(item.kind, item.name))),
      }));
      return { node, disk, items: [cacheItem(disk), ...limited].map((item) => ({ ...item, node })) };
    }),
  );
}

function cacheItem({ cache }: Disk): Item {
  const size = sum(cache.filter(({ InUse, Shared }) => !InUse && !Shared).map(({ Size }) => Size));
  // Podman has no build cache, and no route for it.
  const remove = async (engine: Api): Promise<unknown> =>
    cache.length > 0 && engine.post('/build/prune', {}, { query: { all: true } });
  return { kind: 'build cache', name: 'unused', choice: 'default', size, remove };
}

const reasonFrom = (users: readonly Holder[]): string | undefined =>
  users.length > 0 ? `needed by ${some(users.map(describeHolder), 3)}` : undefined;

class Planner {
  private readonly registries: Registries;
  private readonly parents: ReadonlySet<string | undefined>;
  private readonly unread: string | undefined;

  constructor(
    private readonly ctx: Context,
    private readonly environment: Environment,
    private readonly usage: Usage,
    images: readonly ImageSummary[],
  ) {
    this.registries = new Registries(ctx);
    this.parents = new Set(images.map(({ ParentId }) => ParentId));
    const stacks = some(usage.unreadStacks, 3);
    this.unread = stacks ? `stopped stack ${stacks} may need it: its files cannot all be read` : undefined;
  }

  async images(disk: Disk, withTagged: boolean): Promise<Item[]> {
    const isTagged = (image: ImageSummary): boolean => tagsOf(image).length > 0;
    const unused = disk.images
      .filter((image) => (image.Containers ?? 0) <= 0 && (withTagged || !isTagged(image)))
      .sort((a, b) => Number(isTagged(a)) - Number(isTagged(b)));
    const reasons = await Promise.all(unused.map((image) => this.whyKeep(image)));
    const doomed = unused.filter((_, index) => !reasons[index]);
    const freed = await freedByImages(this.ctx, this.environment, disk.images, doomed);
    const sizes = new Map(doomed.map((image, index) => [image, freed[index]]));
    return unused.map((image, index) => ({
      kind: 'image',
      name: imageName(image),
      choice: isTagged(image) ? 'images' : 'default',
      size: sizes.get(image) ?? image.Size - Math.max(0, image.SharedSize ?? 0),
      keptFor: reasons[index],
      remove: (engine) => deleteImage(engine, image),
    }));
  }

  private async whyKeep(image: ImageSummary): Promise<string | undefined> {
    const needed =
      reasonFrom(this.usage.ofImage(image)) ??
      (this.parents.has(image.Id) ? 'another image is built on it' : undefined);
    const names = tagsOf(image).map((tag) => parseImage(tag)?.name);
    if (needed || names.length === 0) return needed;
    if (this.unread) return this.unread;
    const origins = digestsOf(image).flatMap((digest) => parseImage(digest) ?? []);
    const [origin] = origins.filter(({ name }) => names.includes(name));
    if (!origin || names.some((name) => !origins.some((each) => each.name === name))) return 'no registry has it';
    const { problem } = await this.registries.lookUp(this.environment, origin);
    if (problem === 'missing') return 'no registry has it';
    const isProven = !problem || (await digestsProvePull(this.ctx, this.environment, image));
    return isProven ? undefined : 'no registry is known to have it';
  }

  /** Only those that Portainer lists: an administrator may have hidden others. Swarm clears away its own. */
  containers(disk: Disk, node: string | undefined): Item[] {
    const all = this.usage.containers.filter((each) => nodeOf(each) === node);
    const stacks = [...new Set(all.flatMap(({ Labels }) => owningStack(Labels) ?? []))];
    const sizes = new Map(disk.containers.map(({ Id, SizeRw }) => [Id, SizeRw]));
    return all
      .filter((each) => !isUp(each) && each.State !== 'removing' && !each.Labels?.[SWARM_SERVICE])
      .map((container) => {
        const { Id, Image, Labels, Command } = container;
        const stack = owningStack(Labels);
        const users = networkGuests(container, all).map(
          (guest): Holder => ({ kind: 'container', name: containerName(guest) }),
        );
        if (stack) users.unshift({ kind: 'stack', name: stack });
        const heir = stacks.find((each) => containerName(container).endsWith(keptName('', each)));
        if (heir) users.push({ kind: 'other', name: `the undo of ${heir}'s takeover` });
        const role = portainerRole(Image, Labels, Command);
        return {
          kind: 'container',
          name: containerName(container),
          choice: 'containers',
          size: sizes.get(Id) ?? 0,
          keptFor: reasonFrom(users) ?? (role && `it is ${role}`),
          remark: container.Status,
          remove: (engine) => engine.delete(route`/containers/${Id}`),
        };
      });
  }

  networks(networks: readonly Network[]): Item[] {
    return networks
      .filter((network) => !isBuiltIn(network) && !network.ConfigOnly)
      .map((network) => ({ network, users: this.usage.ofNetwork(network) }))
      .filter(({ users }) => users.every(({ kind }) => kind === 'stopped stack'))
      .map(({ network, users }) => ({
        kind: 'network',
        name: network.Name,
        choice: 'networks',
        keptFor: reasonFrom(users) ?? this.unread,
        remove: (engine) => engine.delete(route`/networks/${network.Id}`),
      }));
  }

  /** Those in use are listed too: they are often where the space went. */
  volumes(disk: Disk): Item[] {
    return disk.volumes.map((volume): Item => {
      const { Size = -1, RefCount = 0 } = volume.UsageData ?? {};
      const stack = stackOf(volume.Labels);
      const remove = (engine: Api): Promise<unknown> => engine.delete(route`/volumes/${volume.Name}`);
      const common = { name: volume.Name, size: Size < 0 ? undefined : Size, remove };
      if (isBackupVolume(volume)) {
        const isOld = backupsAmong([volume]).some(isExpired);
        const keptFor = isOld ? undefined : 'a backup, which docker_remove takes';
        return { ...common, kind: 'backup', choice: 'default', keptFor, remark: 'expired' };
      }
      return {
        ...common,
        kind: 'volume',
        choice: 'volumes',
        keptFor:
          reasonFrom(this.usage.ofVolume(volume)) ??
          (RefCount > 0 ? 'needed by a container that is not listed' : undefined),
        remark: stack ? `left by the stack ${stack}` : this.unread,
      };
    });
  }
}

export const sizeOf = (items: readonly Item[]): number => sum(items.map(({ size }) => size ?? 0));
export const isSomething = ({ kind, size }: Item): boolean => kind !== 'build cache' || Boolean(size);
export const shownName = ({ name }: Item): string => shortVolumeName(name);
