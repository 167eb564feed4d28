import { StringDecoder } from 'node:string_decoder';
import { durableStep } from '../../base/durable.ts';
import { ToolError } from '../../base/errors.ts';
import { type ImageReference, parseImage, registryHost, requireImage } from '../../base/image-reference.ts';
import { isRecord, tryParseJson } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { Decorated, Image } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Api } from '../api.ts';
import { createCache } from '../cache.ts';
import { hasStatus, NoSuchRoute, orMissing } from '../failure.ts';
import { route, segments } from '../route.ts';
import { docker } from './engine.ts';

interface Registry {
  Id: number;
  URL: string;
  Authentication: boolean;
  Username?: string;
  Gitlab?: { ProjectPath?: string };
  Quay?: { OrganisationName?: string };
  Github?: { OrganisationName?: string };
}

const PULL_LIMIT_MS = 30 * 60_000;
const LONGEST_PROGRESS_LINE = 64 * 1024;
const registries = createCache<Registry[] | null>(15_000);

/** The header that makes Portainer add its stored credentials for the image's registry. Empty where it has none. */
export async function registryAuth(
  ctx: Context,
  environment: Environment,
  image: ImageReference,
): Promise<Record<string, string>> {
  const best = await registryFor(ctx, environment, image);
  return best ? { 'x-registry-auth': Buffer.from(JSON.stringify({ registryId: best.Id })).toString('base64') } : {};
}

/** The stored registry whose credentials fit the image. */
export async function registryFor(
  ctx: Context,
  environment: Environment,
  image: ImageReference,
): Promise<Registry | undefined> {
  // Unlike /registries, this route is open to standard users, and lists what they may use here.
  const load = (): Promise<Registry[] | null> => ctx.portainer.get(`/endpoints/${environment.Id}/registries`);
  const [best] = ((await registries.get(ctx, load, environment.Id)) ?? [])
    .filter(({ Authentication, URL }) => Authentication && registryHost(URL) === image.registry)
    .sort((a, b) => closeness(b, image) - closeness(a, image));
  return best;
}

/** Among several accounts on one host, the one that owns the longest part of the image's path is meant. */
function closeness({ URL, Username, Gitlab, Quay, Github }: Registry, { repository }: ImageReference): number {
  const path = URL.replace(/^(https?:\/\/)?[^/]*\/?|\/$/gi, '');
  const owned = [path, Gitlab?.ProjectPath, Quay?.OrganisationName, Github?.OrganisationName, Username];
  return Math.max(
    ...owned.map((each = '') => (`${repository}/`.startsWith(`${each.toLowerCase()}/`) ? each.length : 0)),
  );
}

/** The image that a name or id stands for on the host, if it is there. */
export function inspectImage(
  ctx: Context,
  environment: Environment,
  image: string,
  node?: Decorated,
): Promise<Image | undefined> {
  // Portainer cannot route a path with a part named "edge", but the list finds such an image's id.
  return docker(ctx, environment, node)
    .get<Image>(`/images/${segments(image)}/json`)
    .catch(async (error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
      if (!(error instanceof NoSuchRoute) || !/(^|\/)edge\//.test(image)) return undefined;
      const { name, tag, digest } = requireImage(image);
      const query = { filters: JSON.stringify({ reference: [digest ? `${name}@${digest}` : `${name}:${tag}`] }) };
      const [found] = (await orMissing(docker(ctx, environment, node).get<Image[]>('/images/json', { query }))) ?? [];
      return found && inspectImage(ctx, environment, found.Id, node);
    });
}

export class PullFailure extends ToolError {
  constructor(
    /** Docker's own words. */
    readonly reason: string,
    problem: string,
    next: string,
  ) {
    super(problem, next);
  }
}

export interface PullOptions {
  /** Such as linux/arm64. By default, the host's. */
  readonly platform?: string;
  /** Any object on the Swarm node that should pull. */
  readonly node?: Decorated;
}

/** Pulls with Portainer's stored credentials. A failure throws a ToolError that names the image. */
export async function pullImage(
  ctx: Context,
  environment: Environment,
  image: string,
  { platform, node }: PullOptions = {},
): Promise<{ digest?: string }> {
  const reference = requireImage(image);
  const headers = await registryAuth(ctx, environment, reference);
  ctx.progress(`pulling ${image}`);
  const on = nodeOf(node) ? `${nodeOf(node)} of ` : '';
  const { error, digest } = await durableStep(`pull ${on}${environment.Id} ${image}`, async () => {
    const progress = new PullProgress();
    try {
      await docker(ctx, environment, node).request('POST', '/images/create', {
        // Without a tag, Docker would pull every tag of the repository.
        query: { fromImage: reference.name, tag: reference.digest ?? reference.tag, platform },
        headers,
        body: {},
        timeoutMs: PULL_LIMIT_MS,
        onData: (chunk) => progress.read(chunk),
      });
      progress.read(Buffer.from('\n'));
    } catch (failure) {
      if (!hasStatus(failure, 400, 404, 500) || /tunnel/i.test(failure.reason)) throw failure;
      progress.error = failure.reason;
    }
    return { error: progress.error, digest: progress.digest };
  });
  if (error === undefined) return { digest };
  throw new PullFailure(
    error,
    `Could not pull ${image} on ${on}${environment.Name}: ${error.replace(/\.$/, '')}.`,
    pullAdvice(error, reference, 'x-registry-auth' in headers),
  );
}

/** Docker answers 200 and then streams lines of JSON, any of which may be the failure. */
class PullProgress {
  error?: string;
  digest?: string;

  private readonly decoder = new StringDecoder();
  private partial = '';

  read(chunk: Buffer): undefined {
    const lines = (this.partial + this.decoder.write(chunk)).split('\n');
    this.partial = (lines.pop() ?? '').slice(0, LONGEST_PROGRESS_LINE);
    for (const line of lines.map(tryParseJson).filter(isRecord)) {
      const failure = isRecord(line.errorDetail) ? line.errorDetail.message : line.error;
      if (failure) this.error = String(failure).slice(0, 1000);
      this.digest ??= /^Digest: (\S+)/.exec(String(line.status))?.[1];
    }
  }
}

export const needsLogin = (reason: string): boolean =>
  /unauthorized|denied|auth(entication| credentials)/i.test(reason);

function pullAdvice(reason: string, { registry }: ImageReference, hadCredentials: boolean): string {
  if (/no space left/i.test(reason)) return 'Free some space: see disk_usage.';
  if (/toomanyrequests|rate limit/i.test(reason)) return `Wait, or store an account for ${registry} in Portainer.`;
  if (!needsLogin(reason)) return `Check the name and tag, and that the host can reach ${registry}.`;
  return hadCredentials
    ? `Check the name, and the credentials that Portainer stores for ${registry}.`
    : `Check the name. If it is private, add ${registry} to Portainer's registries, with access for this user.`;
}

/** Points the name at the image `id`. A digest or an id cannot be moved, and is left alone. */
export async function tagImage(engine: Api, id: string, image: string): Promise<void> {
  const { name, tag, digest } = parseImage(image) ?? {};
  // Podman's answer is not JSON.
  if (name && !digest) await engine.request('POST', route`/images/${id}/tag`, { body: {}, query: { repo: name, tag } });
}
