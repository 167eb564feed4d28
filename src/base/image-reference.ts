import { refuse } from './errors.ts';

export const DOCKER_HUB = 'docker.io';

export interface ImageReference {
  /** The host, with its port. Docker Hub is docker.io. */
  readonly registry: string;
  /** The path within the registry, such as library/nginx. */
  readonly repository: string;
  /** Registry and repository in the short form that Docker lists, such as nginx or ghcr.io/org/app. */
  readonly name: string;
  /** Absent only beside a digest. Otherwise it defaults to latest. */
  readonly tag?: string;
  readonly digest?: string;
}

const LONGEST_REFERENCE = 500;
const REFERENCE = /^(.+?)(?::(\w[\w.-]{0,127}))?(?:@(\w+:[\da-f]{32,}))?$/;
const HOST = /^(?:[a-z\d][a-z\d.-]*|\[[\da-f:]+\])(?::\d+)?$/i;
const PATH_PART = /^[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*$/;

export const isImageId = (image: string): boolean => /^(sha256:[\da-f]{12,64}|[\da-f]{12}|[\da-f]{64})$/.test(image);

/** Undefined for a bare image id, and for text that is no reference. */
export function parseImage(image: string): ImageReference | undefined {
  if (image.length > LONGEST_REFERENCE || isImageId(image)) return undefined;
  const [, path = '', tag, digest] = REFERENCE.exec(image) ?? [];
  const [first = '', ...rest] = path.split('/');
  const hasHost = rest.length > 0 && /[.:A-Z]|^localhost$/.test(first);
  const parts = hasHost ? rest : [first, ...rest];
  if ((hasHost && !HOST.test(first)) || !parts.every((part) => PATH_PART.test(part))) return undefined;
  const registry = hasHost ? registryHost(first) : DOCKER_HUB;
  const isHub = registry === DOCKER_HUB;
  const repository = (isHub && parts.length === 1 ? ['library', ...parts] : parts).join('/');
  const name = isHub ? repository.replace(/^library\/(?=[^/]+$)/, '') : `${registry}/${repository}`;
  return { registry, repository, name, tag: tag ?? (digest ? undefined : 'latest'), digest };
}

export function requireImage(image: string): ImageReference {
  return (
    parseImage(image) ??
    refuse(
      `${JSON.stringify(image.slice(0, 200))} is not an image reference.`,
      'Write it as [registry/]name[:tag], with the name in lower case.',
    )
  );
}

/** One spelling for each image, so that nginx and docker.io/library/nginx:latest compare equal. */
export function canonicalImage(image: string): string {
  const reference = parseImage(image);
  if (!reference) return image;
  return reference.digest ? `${reference.name}@${reference.digest}` : `${reference.name}:${reference.tag}`;
}

/** The host of a registry's address, which may have a scheme and a path. */
export function registryHost(address: string): string {
  const [host = ''] = address.replace(/^https?:\/\//i, '').split('/');
  return /^(index|registry-1)\.docker\.io$/i.test(host) ? DOCKER_HUB : host;
}

/** An image as a person would write it: Swarm pins a digest to each tag, and a bare id is long. */
export function shortImage(image: string): string {
  return image.replace(/(:[\w.-]+)@sha256:[\da-f]+$/, '$1').replace(/(sha256:[\da-f]{12})[\da-f]+$/, '$1');
}
