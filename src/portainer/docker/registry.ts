// Asking a registry what a tag stands for now, without pulling.

import pLimit from 'p-limit';
import { currentSignal, timeLeft, within } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { messageOf } from '../../base/errors.ts';
import type { ImageReference } from '../../base/image-reference.ts';
import { isRecord, tryParseJson } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { dispatcherTo } from '../dispatcher.ts';
import { exchange, type Reply } from '../exchange.ts';
import { HttpError, hasStatus } from '../failure.ts';
import { segments } from '../route.ts';
import { docker } from './engine.ts';
import { needsLogin } from './pull.ts';

/** Where a registry's API is, and where it hands out anonymous tokens if that is elsewhere. */
export type KnownRegistries = ReadonlyMap<string, { readonly origin: string; readonly tokens?: string }>;

/** The only hosts besides Portainer that are ever contacted: an image's name cannot send us anywhere else. */
const PUBLIC_REGISTRIES: KnownRegistries = new Map([
  ['docker.io', { origin: 'https://registry-1.docker.io', tokens: 'https://auth.docker.io' }],
  ['ghcr.io', { origin: 'https://ghcr.io' }],
  ['lscr.io', { origin: 'https://ghcr.io' }],
  ['quay.io', { origin: 'https://quay.io' }],
  ['gcr.io', { origin: 'https://gcr.io' }],
  ['mcr.microsoft.com', { origin: 'https://mcr.microsoft.com' }],
  ['public.ecr.aws', { origin: 'https://public.ecr.aws' }],
  ['registry.gitlab.com', { origin: 'https://registry.gitlab.com', tokens: 'https://gitlab.com' }],
  ['codeberg.org', { origin: 'https://codeberg.org' }],
]);

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');
const ASKED_AT_ONCE = 16;
const DIRECT_LIMIT_MS = 5000;
const LOOKUP_LIMIT_MS = 20_000;
const TAGS_LIMIT_MS = 15_000;
const MOST_TAG_PAGES = 50;

export type Lookup =
  | { readonly digest: string; readonly problem?: undefined }
  | {
      readonly digest?: undefined;
      readonly problem: 'missing' | 'private' | 'unasked' | 'failed';
      readonly reason: string;
    };

export interface Tags {
  readonly tags: readonly string[];
  readonly isComplete: boolean;
}

/** One call's questions to registries. Each is asked once, however many containers or hosts run the image. */
export class Registries {
  private readonly answers = new Map<string, Promise<unknown>>();
  private readonly tokens = new Map<string, string>();
  private readonly unreachable = new Set<string>();
  private readonly limit = pLimit(ASKED_AT_ONCE);

  constructor(
    private readonly ctx: Context,
    private readonly known = PUBLIC_REGISTRIES,
  ) {}

  /** What the image's digest, or else its tag, stands for in its registry. */
  async lookUp(environment: Environment, image: ImageReference): Promise<Lookup> {
    const name = image.digest ? `${image.name}@${image.digest}` : `${image.name}:${image.tag}`;
    // A name such as localhost:5000 is another registry on each host.
    const scope = /^(127\.|\[::1\]|[^.]+$)/.test(image.registry) ? environment.Id : '';
    const ask = (key: string | number, how: () => Promise<Lookup>): Promise<Lookup> =>
      this.once(`digest ${key} ${name}`, async () => {
        try {
          return await within(Math.min(LOOKUP_LIMIT_MS, timeLeft()), how);
        } catch (error) {
          currentSignal().throwIfAborted();
          return lookupFailure(error);
        }
      });
    const shared = await ask(scope, async () => (await this.headManifest(image)) ?? this.askEngine(environment, name));
    // That a Podman host could not ask says nothing of this one.
    return shared.problem === 'unasked' ? ask(environment.Id, () => this.askEngine(environment, name)) : shared;
  }

  /** Undefined where they cannot be seen. */
  tagsOf(image: ImageReference): Promise<Tags | undefined> {
    return this.once(`tags ${image.name}`, async () => {
      const pages: string[][] = [];
      const end = Date.now() + Math.min(TAGS_LIMIT_MS, timeLeft() - DIRECT_LIMIT_MS);
      let query: string | undefined = 'n=1000';
      while (query !== undefined && pages.length < MOST_TAG_PAGES && Date.now() < end) {
        const reply: Reply | undefined = await this.direct(image, 'GET', `tags/list?${query}`);
        const page = reply?.status === 200 ? tryParseJson(reply.body.toString()) : undefined;
        if (!isRecord(page) || !Array.isArray(page.tags)) break;
        pages.push(page.tags.map(String));
        query = /^<[^?>]*\?([!-;=?-~]*)>/.exec(String(reply?.headers.link))?.[1];
      }
      return pages.length > 0 ? { tags: pages.flat(), isComplete: query === undefined } : undefined;
    });
  }

  private once<T>(key: string, ask: () => Promise<T>): Promise<T> {
    if (!this.answers.has(key))
      this.answers.set(
        key,
        this.limit(() => durableStep(`registry ${key}`, ask)),
      );
    return this.answers.get(key) as Promise<T>;
  }

  /** A HEAD does not count against a pull limit, as the engine's GET does. */
  private async headManifest(image: ImageReference): Promise<Lookup | undefined> {
    const reply = await this.direct(image, 'HEAD', `manifests/${image.digest ?? image.tag}`);
    const digest = String(reply?.headers['docker-content-digest']);
    return reply?.status === 200 && /^\w+:[\da-f]+$/.test(digest) ? { digest } : undefined;
  }

  private async askEngine(environment: Environment, name: string): Promise<Lookup> {
    const path = `/distribution/${segments(name)}/json`;
    const { Descriptor } = await docker(this.ctx, environment).get<{ Descriptor: { digest: string } }>(path);
    return { digest: Descriptor.digest };
  }

  /** An anonymous request to a known registry. Undefined for any other, and when it cannot be reached. */
  private async direct(image: ImageReference, method: string, path: string): Promise<Reply | undefined> {
    const registry = this.known.get(image.registry);
    if (!registry || this.unreachable.has(registry.origin)) return undefined;
    const url = new URL(`/v2/${image.repository}/${path}`, registry.origin);
    const ask = (token = this.tokens.get(image.name)): Promise<Reply> =>
      send(this.ctx, url, method, {
        accept: `${MANIFEST_TYPES}, application/json`,
        ...(token && { authorization: `Bearer ${token}` }),
      });
    try {
      const reply = await ask();
      const token =
        reply.status === 401 && (await fetchToken(this.ctx, reply, image, registry.tokens ?? registry.origin));
      if (!token) return reply;
      this.tokens.set(image.name, token);
      return await ask();
    } catch {
      currentSignal().throwIfAborted();
      // Behind a firewall that drops packets, every further image would wait as long.
      if (method === 'HEAD') this.unreachable.add(registry.origin);
      return undefined;
    }
  }
}

async function send(
  { config }: Context,
  url: URL,
  method: string,
  headers: Record<string, string> = {},
): Promise<Reply> {
  return exchange(await dispatcherTo(config, { origin: url.origin }), {
    origin: url.origin,
    path: url.pathname + url.search,
    method,
    headers,
    timeoutMs: DIRECT_LIMIT_MS,
  });
}

async function fetchToken(
  ctx: Context,
  challenge: Reply,
  image: ImageReference,
  allowedOrigin: string,
): Promise<string | undefined> {
  const field = (name: string): string =>
    new RegExp(`${name}="([^"]*)"`).exec(String(challenge.headers['www-authenticate']))?.[1] ?? '';
  const url = URL.canParse(field('realm')) ? new URL(field('realm')) : undefined;
  if (url?.origin !== allowedOrigin) return undefined;
  url.searchParams.set('service', field('service'));
  url.searchParams.set('scope', `repository:${image.repository}:pull`);
  const body = tryParseJson((await send(ctx, url, 'GET')).body.toString());
  const token = isRecord(body) ? (body.token ?? body.access_token) : undefined;
  return typeof token === 'string' ? token : undefined;
}

function lookupFailure(error: unknown): Lookup {
  const reason = (error instanceof HttpError ? error.reason : messageOf(error)).replace(/\s+/g, ' ').slice(0, 200);
  if (hasStatus(error, 404) && reason.trim() === 'Not Found')
    return {
      problem: 'unasked',
      reason: 'Podman cannot ask its registry: stack_update or container_update with pull fetches any newer build',
    };
  if (/manifest unknown|name unknown|no such manifest|: not found$/i.test(reason))
    return { problem: 'missing', reason: 'its registry does not have it' };
  if (needsLogin(reason))
    return {
      problem: 'private',
      reason: 'private or not published: Portainer lends no registry credentials for this check',
    };
  return { problem: 'failed', reason };
}
