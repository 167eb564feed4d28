import { sharedRead } from '../../../base/call.ts';
import { ToolError, toolError } from '../../../base/errors.ts';
import { canonicalImage, parseImage } from '../../../base/image-reference.ts';
import type { Service } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import type { Decorated, ImageSummary as Image } from '../../../model/docker.ts';
import { nodeOf, onNode } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { managerName } from '../../../portainer/docker/dialect.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { listImages } from '../../../portainer/docker/objects.ts';
import { inspectImage, PullFailure, pullImage, tagImage } from '../../../portainer/docker/pull.ts';
import { lock, withLocks } from '../../../toolkit/locks.ts';
import { refuseMissingImages } from '../../../toolkit/missing-images.ts';

/** The images on a host at one moment, by id, tag and digest. */
export class HostImages {
  private readonly images = new Map<string, Image>();

  /** On a Swarm, `manager` is where Compose runs, and so where we pull and tag. Its images go before other nodes'. */
  constructor(
    images: readonly Image[],
    readonly manager: Decorated = {},
  ) {
    for (const image of images.toSorted((a, b) => Number(this.isOwn(a)) - Number(this.isOwn(b))))
      for (const name of [image.Id, ...(image.RepoTags ?? []), ...(image.RepoDigests ?? [])])
        this.images.set(canonicalImage(name), image);
  }

  static async read(ctx: Context, environment: Environment): Promise<HostImages> {
    const images = await listImages(ctx, environment);
    return new HostImages(images, images.some(nodeOf) ? onNode(await managerName(ctx, environment)) : {});
  }

  private isOwn(image: Image): boolean {
    return !nodeOf(this.manager) || nodeOf(image) === nodeOf(this.manager);
  }

  /** Unlike `find`, not on another node. */
  findOwn(reference: string): Image | undefined {
    const image = this.find(reference);
    return image && this.isOwn(image) ? image : undefined;
  }

  find(reference: string): Image | undefined {
    return this.images.get(canonicalImage(reference));
  }

  /** The digest under which the repository of `reference` serves the image `id`. */
  digestOf(reference: string, id = reference): string | undefined {
    const wanted = parseImage(reference);
    const known = this.find(id)?.RepoDigests?.map(parseImage);
    return wanted?.digest ?? known?.find((each) => each?.name === wanted?.name)?.digest;
  }
}

export async function refuseUnpullable(
  ctx: Context,
  environment: Environment,
  services: readonly Service[],
): Promise<void> {
  const wanted = services.flatMap(({ name, image, isPullable, replicas }) =>
    image && isPullable && replicas > 0 ? { name, image } : [],
  );
  if (wanted.length === 0) return;
  const host = await sharedRead(`images of ${environment.Id}`, () => HostImages.read(ctx, environment));
  await refuseMissingImages(ctx, environment, wanted, async (image) => host.find(image));
}

export interface Pulled {
  /** The digest that each refreshed image has now. */
  readonly digests: ReadonlyMap<string, string>;
  /** Points each tag that moved at its old image again, so that a later redeploy does not upgrade unasked. */
  undo(): Promise<void>;
}

export const NOTHING_PULLED: Pulled = { digests: new Map(), undo: async () => {} };

/** Fetches the images that the host lacks, then those of the services in `refresh`. A failure changes nothing. */
export async function pullFor(
  ctx: Context,
  environment: Environment,
  services: readonly Service[],
  refresh: readonly string[],
  isSwarm: boolean,
): Promise<Pulled> {
  const wanted = services.filter(
    ({ image, isPullable, replicas }) => image && parseImage(image) && isPullable && replicas > 0,
  );
  if (wanted.length === 0) return NOTHING_PULLED;
  const host = await HostImages.read(ctx, environment);
  const isMissing = ({ image = '' }: Service): boolean => !(isSwarm ? host.find(image) : host.findOwn(image));
  const queue = [...wanted.filter(isMissing), ...wanted.filter(({ name }) => refresh.includes(name))];
  const digests = new Map<string, string>();
  const tried: string[] = [];
  const undo = async (): Promise<void> => {
    for (const image of tried) {
      const old = host.findOwn(image);
      if (old) await tagImage(docker(ctx, environment, host.manager), old.Id, image);
    }
  };
  for (const [image, { name, platform }] of new Map(queue.map((service) => [service.image ?? '', service]))) {
    try {
      const { digest } = await pullImage(ctx, environment, image, { platform, node: host.manager });
      tried.push(image);
      if (digest) digests.set(image, digest);
    } catch (error) {
      // Another node of the Swarm may have the platform that the image is for.
      if (isSwarm && error instanceof PullFailure && /no matching manifest|operating system/.test(error.reason))
        continue;
      await undo();
      if (!(error instanceof ToolError)) throw error;
      toolError(`${name}: ${error.problem} The stack was not changed.`, error.next);
    }
  }
  return { digests, undo };
}

/**
 * Runs `work` while each tag means the image given for it. Compose moves a service to whatever its tag means on the
 * host, which another stack's pull may have changed.
 */
export function withTagsHeld<T>(ctx: Context, environment: Environment, wanted: Tags, work: Holding<T>): Promise<T> {
  // Another deploy must not see a tag that is only lent. Portainer runs one deploy at a time anyway.
  return withLocks(ctx, [lock('tags', '', environment)], () => holdTags(ctx, environment, wanted, work));
}

/** The id of the image that each tag means. */
type Tags = ReadonlyMap<string, string>;
type Holding<T> = (host: HostImages, held: Tags) => Promise<T>;

async function holdTags<T>(ctx: Context, environment: Environment, wanted: Tags, work: Holding<T>): Promise<T> {
  const host = await HostImages.read(ctx, environment);
  const engine = docker(ctx, environment, host.manager);
  const moved = [...wanted].filter(
    ([tag, id]) => !tag.includes('@') && host.findOwn(id) && host.findOwn(tag)?.Id !== id,
  );
  try {
    for (const [tag, id] of moved) await tagImage(engine, id, tag);
    return await work(host, new Map(moved));
  } finally {
    for (const [tag] of moved) {
      const newer = host.findOwn(tag);
      // A pull in the meantime has the last word.
      if (newer && (await inspectImage(ctx, environment, tag, host.manager))?.Id === wanted.get(tag))
        await tagImage(engine, newer.Id, tag);
    }
  }
}
