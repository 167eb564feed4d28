// One environment's Kubernetes API.

import pLimit from 'p-limit';
import { refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { KubeObject, Resource } from '../../model/kubernetes.ts';
import { fieldIs } from '../../model/kubernetes-objects.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Api } from '../api.ts';
import { hasStatus, NoSuchRoute } from '../failure.ts';
import { route, segments } from '../route.ts';

export interface Filter {
  /** Left out, all namespaces. */
  readonly namespace?: string;
  readonly labels?: string;
  readonly fields?: string;
}

interface Format {
  readonly accept?: string;
  readonly includeObject?: string;
}

/** An object's place within its kind. A Ref or an object's metadata will do. */
export interface Place {
  readonly name: string;
  readonly namespace?: string;
}

/** Portainer hands every path that holds `/edge/` to its edge agent routes. */
export const UNROUTABLE = 'edge';
/** Asks for objects without their spec, status or data. */
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,application/json';
const PAGE_SIZE = 500;

export const kubernetes = (ctx: Context, environment: Environment): Cluster => new Cluster(ctx, environment);

export const versionPath = (apiVersion: string): string =>
  `/${apiVersion.includes('/') ? 'apis' : 'api'}/${segments(apiVersion)}`;

export class Cluster {
  /** The raw API, for paths such as `/api/v1/nodes`. */
  readonly api: Api;
  private granted?: Promise<string[]>;

  constructor(
    readonly ctx: Context,
    readonly environment: Environment,
  ) {
    this.api = ctx.portainer.at(`/endpoints/${environment.Id}/kubernetes`, { environment: environment.Name });
  }

  /** Whether a list of all namespaces has been refused, so that lists hold only those granted. */
  get isConfined(): boolean {
    return this.granted !== undefined;
  }

  /** The path of one object, or of its subresource, such as "log". */
  path(resource: Resource, { name, namespace = 'default' }: Place, subresource?: string): string {
    const path = `${collectionPath(resource, namespace)}${route`/${name}`}${subresource ? `/${subresource}` : ''}`;
    if (path.includes(`/${UNROUTABLE}/`)) refuseUnroutable();
    return path;
  }

  /** The object, or undefined where there is none. */
  async get<T extends KubeObject>(resource: Resource, place: Place): Promise<T | undefined> {
    if (resource.namespaced && place.namespace === UNROUTABLE) {
      return (await this.list<T>(resource, { namespace: UNROUTABLE, fields: fieldIs('metadata.name', place.name) }))[0];
    }
    return this.api.get<T>(this.path(resource, place)).catch((error: unknown) => {
      if (hasStatus(error, 404) && !(error instanceof NoSuchRoute)) return undefined;
      throw error;
    });
  }

  /** Every object that fits, all in memory. For a whole cluster's pods, use `collect`. */
  list<T extends KubeObject>(resource: Resource, filter: Filter = {}, accept?: string): Promise<T[]> {
    return this.collect(resource, filter, (object: T) => object, accept);
  }

  /** What `keep` makes of each object, less undefined. Only one page of objects is in memory at a time. */
  async collect<T extends KubeObject, Kept>(
    resource: Resource,
    filter: Filter,
    keep: (object: T) => Kept | undefined,
    accept?: string,
  ): Promise<Kept[]> {
    const { apiVersion, kind } = resource;
    const kept: Kept[] = [];
    await this.eachPage<{ items?: T[] | null }>(resource, filter, { accept }, ({ items }) => {
      for (const item of items ?? []) {
        // The items of a list do not say what they are.
        const value = keep(Object.assign(item, { apiVersion, kind }));
        if (value !== undefined) kept.push(value);
      }
    });
    return kept;
  }

  /** For a user who has only some namespaces, "all" means those. */
  async eachPage<Page>(resource: Resource, filter: Filter, format: Format, visit: (page: Page) => void): Promise<void> {
    try {
      await this.pageThrough(resource, filter, format, visit);
    } catch (error) {
      if (!hasStatus(error, 403) || !resource.namespaced || filter.namespace) throw error;
      const namespaces = await this.grantedNamespaces();
      if (namespaces.length === 0) throw error;
      await pLimit(REQUESTS_AT_ONCE).map(namespaces, (namespace) =>
        this.pageThrough(resource, { ...filter, namespace }, format, visit),
      );
      this.ctx.note(`On ${this.environment.Name}, this key sees only the namespaces ${some(namespaces)}.`);
    }
  }

  private grantedNamespaces(): Promise<string[]> {
    this.granted ??= this.ctx.portainer
      .get<{ Name: string }[] | null>(`/kubernetes/${this.environment.Id}/namespaces`)
      .then((all) => (all ?? []).map(({ Name }) => Name).filter((name) => name !== UNROUTABLE));
    return this.granted;
  }

  private async pageThrough<Page>(
    resource: Resource,
    { namespace, labels, fields }: Filter,
    { accept, includeObject }: Format,
    visit: (page: Page) => void,
  ): Promise<void> {
    const byField = resource.namespaced && namespace === UNROUTABLE;
    const path = collectionPath(resource, byField ? undefined : namespace);
    const fieldSelector = [fields, byField && fieldIs('metadata.namespace', namespace)].filter(Boolean).join(',');
    const query = { labelSelector: labels, fieldSelector: fieldSelector || undefined, includeObject, limit: PAGE_SIZE };
    const headers = accept ? { accept } : undefined;
    let next: string | undefined;
    do {
      const page: Page & { metadata?: { continue?: string } } = await this.api.get(path, {
        query: { ...query, continue: next },
        headers,
      });
      visit(page);
      next = page.metadata?.continue;
    } while (next);
  }
}

function collectionPath({ apiVersion, plural, namespaced }: Resource, namespace: string | undefined): string {
  return `${versionPath(apiVersion)}${namespaced && namespace ? route`/namespaces/${namespace}` : ''}${route`/${plural}`}`;
}

export function refuseUnroutable(): never {
  return refuse(
    `Portainer cannot route requests for what is in a namespace named "${UNROUTABLE}", or below an object of that name; only lists, k8s_inspect and exec reach it.`,
    'Use kubectl or helm against the cluster itself.',
  );
}
