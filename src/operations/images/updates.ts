import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { canonicalImage, type ImageReference, isImageId, parseImage, shortImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { includesText, isSameName } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, ImageSummary, Service } from '../../model/docker.ts';
import { owningStack, SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { some, tally } from '../../output/format.ts';
import { type Result, table } from '../../output/result.ts';
import { containerName, inspectContainer, isUp, listContainers } from '../../portainer/docker/containers.ts';
import { digestsOf, listImages, tagsOf } from '../../portainer/docker/objects.ts';
import { originOf } from '../../portainer/docker/origin.ts';
import { type Lookup, Registries } from '../../portainer/docker/registry.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { orMissing } from '../../portainer/failure.ts';
import { portainerRole, SERVER } from '../../toolkit/lifeline/docker.ts';
import { surveyDocker } from '../../toolkit/locate.ts';
import { isVersionTag, newerTags } from './newer-tags.ts';
import { type Release, releaseOf } from './release.ts';

export interface UpdateCheck {
  readonly environment?: string;
  readonly stack?: string;
  readonly image?: string;
}

/** One container or service, and the image that it runs. */
export interface Running {
  readonly user: string;
  readonly container?: ContainerSummary;
  readonly service?: Service;
  readonly stack?: string;
  /** As it was asked for, with the digest that Swarm pins. */
  readonly image: string;
  /** What registries called it when it was pulled. */
  readonly digests: readonly string[];
  /** The image on the host that the tag has since moved to. */
  readonly successor?: ImageSummary;
  /** The host's copy. Undefined for a service, whose digest a registry gave. */
  readonly local?: ImageSummary;
  readonly release: Release;
  readonly isPortainer: boolean;
}

export interface Status {
  readonly status: 'outdated' | 'unknown' | 'current';
  readonly newer_tags?: readonly string[];
  /** It has a version tag, and its registry's other tags cannot be listed. */
  readonly hidesTags?: boolean;
  readonly reason?: string;
  /** A pull would replace what was made on the host. */
  readonly isLocal?: boolean;
  /** What its registry says of the tag, where that was asked and the image came from there. */
  readonly remote?: Lookup;
}

export async function imageUpdates(
  ctx: Context,
  request: UpdateCheck,
  registries = new Registries(ctx),
): Promise<Result> {
  const { found, where } = await surveyDocker(ctx, request.environment, (environment) =>
    runningImages(ctx, environment),
  );
  const isWanted = ({ stack, image }: Running): boolean =>
    includesText(image, request.image) && isSameName(stack, request.stack);
  const wanted = found.flatMap(({ environment, value }) =>
    value.filter(isWanted).map((each) => ({ ...each, environment })),
  );
  ctx.progress('asking registries');
  const judged = await Promise.all(
    wanted.map(async (each) => ({ ...each, ...(await withNewerTags(ctx, registries, each.environment, each)) })),
  );
  const alike = groupBy(
    judged,
    (each) =>
      `${each.environment.Id} ${canonicalImage(shortImage(each.image))} ${each.status} ${each.reason} ${each.release.version}`,
  );
  const rows = [...alike.values()].map((users) => {
    const { image, status, newer_tags = [], reason, environment, release } = users[0] as (typeof judged)[number];
    // Nothing follows from a current image, so many users of one are only counted.
    const isBrief = status === 'current' && newer_tags.length === 0 && users.length > 3;
    const stacks = isBrief ? [] : [...new Set(users.flatMap(({ stack }) => stack ?? []))];
    const used_by = isBrief ? `${users.length} workloads` : some(users.map(({ user }) => user));
    return {
      image: shortImage(image),
      version: release.version,
      status,
      newer_tags,
      used_by,
      stacks,
      reason,
      source: release.source,
      ...where(environment),
    };
  });
  const rank = ({ status, newer_tags }: (typeof rows)[number]): number =>
    status === 'outdated' ? 0 : newer_tags.length > 0 ? 1 : status === 'unknown' ? 2 : 3;
  rows.sort((a, b) => rank(a) - rank(b) || a.image.localeCompare(b.image));
  const own = wanted.filter(({ isPortainer }) => isPortainer).map(({ user }) => user);
  const hasWork = judged.some(
    ({ status, newer_tags, isLocal }) => (status === 'outdated' && !isLocal) || newer_tags?.length,
  );
  const unlisted = new Set(judged.flatMap(({ hidesTags, image }) => (hidesTags && parseImage(image)?.registry) || []));
  return table(rows, {
    whenEmpty: 'No running image matches. Try without stack and image.',
    notes: [
      rows.length > 0 && `${tally(rows.map(({ status }) => status))}. Current means the newest build of its own tag.`,
      unlisted.size > 0 &&
        `For images of ${some([...unlisted])}, newer tags cannot be seen: only the large public registries are asked for them, from this machine.`,
      hasWork && 'bulk_update updates what is outdated, or with images moves to a newer tag.',
      hasWork && own.length > 0 && `Portainer itself can be updated only on the host: ${some([...new Set(own)])}.`,
    ],
  });
}

export type HostLists = readonly [readonly ContainerSummary[], readonly Service[], readonly ImageSummary[]];

export const readHost = (ctx: Context, environment: Environment): Promise<HostLists> =>
  Promise.all([listContainers(ctx, environment), listServices(ctx, environment), listImages(ctx, environment)]);

export async function runningImages(ctx: Context, environment: Environment, lists?: HostLists): Promise<Running[]> {
  const [containers, services, images] = lists ?? (await readHost(ctx, environment));
  const byId = new Map(images.map((image) => [image.Id, image]));
  const byTag = new Map(images.flatMap((image) => tagsOf(image).map((tag) => [canonicalImage(tag), image])));
  const byDigest = new Map(images.flatMap((image) => digestsOf(image).map((each) => [each.split('@')[1], image])));
  // A service pinned to a digest speaks for its tasks, also those on nodes that we cannot see.
  const pinned = services.flatMap((service): Running[] => {
    const { Spec } = service;
    const image = Spec.TaskTemplate.ContainerSpec?.Image ?? '';
    const digest = parseImage(image)?.digest;
    if (!digest || Spec.Mode?.Replicated?.Replicas === 0) return [];
    return [
      {
        user: Spec.Name,
        service,
        stack: stackOf(Spec.Labels),
        image,
        digests: [digest],
        release: releaseOf(image, byDigest.get(digest)?.Labels),
        isPortainer: portainerRole(image) === SERVER,
      },
    ];
  });
  const spokenFor = new Set<string | undefined>(pinned.map(({ user }) => user));
  const others = containers.filter((each) => isUp(each) && !spokenFor.has(each.Labels?.[SWARM_SERVICE]));
  const running = await pLimit(REQUESTS_AT_ONCE).map(others, async (container): Promise<Running> => {
    const { Labels, ImageID } = container;
    // The list gives an id in place of a name that has moved on.
    const inspected = isImageId(container.Image)
      ? await orMissing(inspectContainer(ctx, environment, container))
      : undefined;
    const image = inspected?.Config.Image ?? container.Image;
    const local = byId.get(ImageID);
    const digests = (local ? digestsOf(local) : []).filter(
      (each) => parseImage(each)?.name === parseImage(image)?.name,
    );
    return {
      user: containerName(container),
      container,
      stack: owningStack(Labels),
      image,
      digests: digests.map((each) => each.slice(each.indexOf('@') + 1)),
      local,
      successor: inspected && byTag.get(canonicalImage(image)),
      // A container that was copied from an older one may still carry that image's labels.
      release: releaseOf(image, local?.Labels ?? Labels),
      isPortainer: portainerRole(image, Labels) === SERVER,
    };
  });
  return [...pinned, ...running];
}

export async function statusOf(
  ctx: Context,
  registries: Registries,
  environment: Environment,
  running: Running,
): Promise<Status> {
  const { image, local, successor } = running;
  const reference = parseImage(image);
  if (!reference?.tag) return { status: 'unknown', reason: 'pinned to an id or digest, with no tag to follow' };
  const originAt = (copy: ImageSummary): ReturnType<typeof originOf> =>
    originOf(ctx, registries, environment, copy, image);
  if (successor && (await originAt(successor)) === 'local')
    return { status: 'outdated', reason: 'a newer build is on the host: do not pull over it', isLocal: true };
  const digests = reference.digest ? [reference.digest] : running.digests;
  const superseded = successor && ({ status: 'outdated', reason: 'a newer image is on the host already' } as const);
  if (digests.length === 0)
    return superseded ?? { status: 'unknown', reason: 'built or loaded on the host, not pulled' };
  const remote = await registries.lookUp(environment, { ...reference, digest: undefined });
  const isCurrent = !remote.problem && digests.includes(remote.digest);
  const isInDoubt = !isCurrent && local && !successor && !reference.digest && remote.problem !== 'private';
  const origin = isInDoubt ? await originAt(local) : 'pulled';
  if (origin === 'local')
    return { status: 'unknown', reason: 'built or loaded on the host, or withdrawn: its registry does not have it' };
  const status: Status = remote.problem
    ? (superseded ?? { status: 'unknown', reason: remote.reason })
    : { status: isCurrent ? 'current' : 'outdated' };
  if (origin === 'unknown')
    return { status: 'unknown', reason: status.reason ?? 'its registry has another, but it may be built on the host' };
  return { ...status, remote };
}

async function withNewerTags(
  ctx: Context,
  registries: Registries,
  environment: Environment,
  running: Running,
): Promise<Status> {
  const status = await statusOf(ctx, registries, environment, running);
  const reference = parseImage(running.image);
  if (!reference?.tag || !isVersionTag(reference.tag) || !status.remote || status.remote.problem === 'private')
    return status;
  const later = await laterVersions(registries, environment, reference, reference.tag);
  if (!later) return { ...status, hidesTags: true };
  return { ...status, newer_tags: later.tags, reason: status.reason ?? later.gap };
}

async function laterVersions(
  registries: Registries,
  environment: Environment,
  reference: ImageReference,
  tag: string,
): Promise<{ tags: readonly string[]; gap?: string } | undefined> {
  const listed = await registries.tagsOf(reference);
  if (!listed) return undefined;
  const { sure, doubtful } = newerTags(tag, listed.tags);
  const digestOf = async (other: string): Promise<string | undefined> =>
    (await registries.lookUp(environment, { ...reference, tag: other, digest: undefined })).digest;
  // No stray is what latest stands for.
  const latest = doubtful && listed.tags.includes('latest') && (await digestOf('latest'));
  const isLatest = doubtful && latest && latest === (await digestOf(doubtful));
  return {
    tags: isLatest ? [...sure, doubtful] : sure,
    gap: listed.isComplete ? undefined : 'too many tags to see them all',
  };
}
