// What uses each of an environment's images, volumes, networks, secrets and configs.

import { durableStep } from '../../base/durable.ts';
import { canonicalImage, isImageId, parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import { isBackupVolume } from '../../model/backups.ts';
import type {
  ContainerSummary,
  ImageSummary,
  Labels,
  Network,
  Service,
  ServiceSpec,
  SwarmFile,
  Volume,
} from '../../model/docker.ts';
import { nodeOf, SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { containerName, isUp, listContainers } from '../../portainer/docker/containers.ts';
import { digestsOf, tagsOf } from '../../portainer/docker/objects.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { imagesForUndo } from '../../toolkit/undo/record.ts';
import { sourceOfRevision } from '../stacks/history/revisions.ts';
import type { DeletedStack } from '../stacks/history/store.ts';
import { stackHistory } from '../stacks/history/store.ts';
import { declaredNames, type StackNeeds, stoppedStackNeeds } from './stack-needs.ts';

/** Something that uses an image, a volume or the like, or will need it again. */
export interface Holder {
  readonly kind:
    | 'container'
    | 'service'
    | 'stack'
    | 'stopped stack'
    | 'deleted stack'
    | 'rollback history'
    | 'backup'
    | 'helpers'
    | 'unknown'
    | 'other';
  readonly name?: string;
}

export const describeHolder = ({ kind, name }: Holder): string =>
  (kind === 'container' || kind === 'other' ? name : name && `${kind} ${name}`) ?? kind;

const HISTORY: Holder = { kind: 'rollback history' };

export async function readUsage(ctx: Context, environment: Environment): Promise<Usage> {
  const [containers, services, history, forUndo] = await Promise.all([
    listContainers(ctx, environment),
    listServices(ctx, environment),
    stackHistory(ctx).keptOn(environment.Id),
    durableStep(`images for undo ${environment.Id}`, () => imagesForUndo(ctx.config, environment.Id)),
  ]);
  const present = new Set(
    [...containers.filter(isUp), ...services.map(({ Spec }) => Spec)].map(({ Labels }) => stackOf(Labels)),
  );
  return new Usage(
    containers,
    services,
    await stoppedStackNeeds(ctx, environment, present),
    history,
    forUndo,
    ctx.config.helperImage,
  );
}

/** Each method gives the holders of one thing. */
export class Usage {
  /** From a key such as "volume data" to its users. A container's keys start with its node. */
  private readonly users = new Map<string, Holder[]>();
  /** Stopped stacks that may need more than is known. */
  readonly unreadStacks: readonly string[];

  constructor(
    readonly containers: readonly ContainerSummary[],
    readonly services: readonly Service[],
    stacks: readonly StackNeeds[],
    history: readonly DeletedStack[],
    imagesForUndo: readonly string[],
    helperImage: string | undefined,
  ) {
    if (helperImage) this.add({ kind: 'helpers' }, 'image', [imageKey(helperImage)]);
    this.add(HISTORY, 'image', imagesForUndo.map(imageKey));
    for (const container of containers) this.addContainer(container);
    for (const { Spec, PreviousSpec } of services) {
      this.addService(Spec);
      this.add(HISTORY, 'image', [imageKey(PreviousSpec?.TaskTemplate.ContainerSpec?.Image)]);
    }
    for (const { name, isSwarm, images, volumes, networks, secrets, configs } of stacks) {
      if (isSwarm) this.add({ kind: 'stopped stack', name }, 'image', images.map(untaggedKey));
      const needs = { stack: [name], image: images.map(imageKey), volume: volumes, network: networks };
      for (const [kind, names] of Object.entries({ ...needs, secret: secrets, config: configs }))
        this.add({ kind: 'stopped stack', name }, kind, names);
    }
    const stopped = new Set(stacks.map(({ name }) => name));
    for (const kept of history) this.addHistory(kept, stopped.has(kept.last.name));
    this.unreadStacks = stacks.filter(({ isComplete }) => !isComplete).map(({ name }) => name);
  }

  ofImage(image: ImageSummary): Holder[] {
    const untagged = tagsOf(image).length === 0 ? digestsOf(image).map(untaggedKey) : [];
    const keys = [image.Id, ...tagsOf(image), ...digestsOf(image)].map(imageKey);
    return this.find('image', [...keys, ...untagged], nodeOf(image));
  }

  ofVolume(volume: Volume): Holder[] {
    if (isBackupVolume(volume)) return [{ kind: 'backup' }];
    const holders = this.find('volume', [volume.Name], nodeOf(volume), volume.Labels);
    // Nearly every volume in use is in a revision too, which is then not worth saying.
    return holders.length > 1 ? holders.filter((each) => each !== HISTORY) : holders;
  }

  ofNetwork(network: Network): Holder[] {
    return this.find('network', [network.Id, network.Name], nodeOf(network), network.Labels);
  }

  ofFile(kind: 'secret' | 'config', { Spec }: SwarmFile): Holder[] {
    return this.find(kind, [Spec.Name], undefined, Spec.Labels);
  }

  private addHistory({ revisions, last }: DeletedStack, isStopped: boolean): void {
    const kind = last.event === 'delete' ? 'deleted stack' : isStopped ? 'stopped stack' : undefined;
    for (const revision of revisions) {
      const holder = revision === last && kind ? ({ kind, name: last.name } as const) : HISTORY;
      this.add(
        HISTORY,
        'image',
        Object.values(revision.images).flatMap(({ id }) => (id ? imageKey(id) : [])),
      );
      this.add(
        holder,
        'volume',
        Object.values(revision.mounts).flatMap((mounts) => mounts.map(({ name }) => name)),
      );
      // Format 1 recorded no mounts, but its file tells the named volumes.
      if (revision.format === 1 && revision.type !== 'kubernetes')
        this.add(holder, 'volume', declaredNames(last.name, sourceOfRevision(revision), 'volumes'));
    }
  }

  private addContainer(container: ContainerSummary): void {
    const service = container.Labels?.[SWARM_SERVICE];
    const user: Holder = service
      ? { kind: 'service', name: service }
      : { kind: 'container', name: containerName(container) };
    const attached = Object.entries(container.NetworkSettings?.Networks ?? {});
    const uses = {
      image: [imageKey(container.ImageID)],
      volume: (container.Mounts ?? []).map(({ Name }) => Name),
      network: attached.flatMap(([name, { NetworkID }]) => [name, NetworkID]),
    };
    for (const [kind, names] of Object.entries(uses)) this.add(user, `${nodeOf(container) ?? ''}/${kind}`, names);
    this.add(
      user,
      'network',
      attached.map(([, { NetworkID }]) => NetworkID),
    );
  }

  private addService({ Name, Networks, TaskTemplate: { ContainerSpec: spec, Networks: own } }: ServiceSpec): void {
    const user: Holder = { kind: 'service', name: Name };
    this.add(user, 'image', [imageKey(spec?.Image)]);
    this.add(
      user,
      'volume',
      (spec?.Mounts ?? []).map(({ Source }) => Source),
    );
    this.add(
      user,
      'network',
      [...(Networks ?? []), ...(own ?? [])].map(({ Target }) => Target),
    );
    this.add(
      user,
      'secret',
      (spec?.Secrets ?? []).map(({ SecretName }) => SecretName),
    );
    this.add(
      user,
      'config',
      (spec?.Configs ?? []).map(({ ConfigName }) => ConfigName),
    );
  }

  private add(user: Holder, kind: string, names: readonly (string | undefined)[]): void {
    for (const key of names.filter(Boolean).map((name) => `${kind} ${name}`))
      if (!this.users.get(key)?.push(user)) this.users.set(key, [user]);
  }

  private find(kind: string, names: readonly string[], node = '', labels?: Labels | null): Holder[] {
    const keys = [...names.map((name) => `${node}/${kind} ${name}`), ...names.map((name) => `${kind} ${name}`)];
    const holders = [...keys, `stack ${stackOf(labels)}`].flatMap((key) => this.users.get(key) ?? []);
    return [...new Map(holders.map((each) => [describeHolder(each), each])).values()];
  }
}

/** A stack's file may give an image as a short id. */
const imageKey = (image = ''): string =>
  isImageId(image) ? image.replace(/^sha256:/, '').slice(0, 12) : canonicalImage(image);

const untaggedKey = (image: string): string => `untagged ${parseImage(image)?.name}`;
