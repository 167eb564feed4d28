// The objects that a manifest names: reading, checking and deleting them.
import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { messageOf, Refusal, refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { KubeObject, Ref, Resource } from '../../model/kubernetes.ts';
import { groupOf, isKind, NAMESPACES } from '../../model/kubernetes-kinds.ts';
import { describeRef, refOf } from '../../model/kubernetes-objects.ts';
import { own } from '../../secrets/restore.ts';
import { HttpError, hasStatus, orMissing } from '../failure.ts';
import { type Cluster, UNROUTABLE } from './cluster.ts';
import { resourceOf } from './discovery.ts';
import { readDocuments, readLeniently } from './yaml.ts';

/** An object's full address. `resource` is undefined where the cluster does not serve its kind. */
export interface Address extends Ref {
  readonly resource?: Resource;
}

const unpack = (value: unknown): unknown[] =>
  isRecord(value) && /List$/.test(String(value.kind)) && Array.isArray(value.items) ? value.items : [value].flat();

function missingFields(value: unknown): string[] {
  const needed = {
    apiVersion: own(value, 'apiVersion'),
    kind: own(value, 'kind'),
    'metadata.name': own(own(value, 'metadata'), 'name'),
  };
  return Object.entries(needed).flatMap(([key, each]) => (typeof each === 'string' && each ? [] : key));
}

/** The objects of a multi-document text, with each List unpacked. */
export function parseManifest(text: string, what = 'The manifest'): KubeObject[] {
  const objects = readDocuments(text, what).flatMap(unpack);
  for (const [index, object] of objects.entries()) {
    const missing = missingFields(object).join(', ');
    if (missing)
      refuse(
        `${what}: object ${index + 1} lacks ${missing}.`,
        'Give each object apiVersion, kind and metadata.name, as text.',
      );
  }
  return objects as KubeObject[];
}

/** The objects of a text that Helm has accepted, which may repeat a key or leave an object unnamed. */
export function renderedObjects(text: string): KubeObject[] {
  return readLeniently(text)
    .flatMap(unpack)
    .filter((value) => missingFields(value).length === 0) as KubeObject[];
}

/** Where each object lives. One that names no namespace goes in `namespace`. */
export function addressesOf(cluster: Cluster, refs: readonly Ref[], namespace = 'default'): Promise<Address[]> {
  const lookups = new Map<string, Promise<Resource | undefined>>();
  return pLimit(REQUESTS_AT_ONCE).map(refs, async (ref) => {
    const key = `${ref.apiVersion} ${ref.kind}`;
    if (!lookups.has(key)) lookups.set(key, resourceOf(cluster, ref));
    const resource = await lookups.get(key);
    return { ...ref, resource, namespace: resource?.namespaced === false ? undefined : ref.namespace || namespace };
  });
}

export async function getAt<T extends KubeObject>(cluster: Cluster, address: Address): Promise<T | undefined> {
  return address.resource && cluster.get<T>(address.resource, address);
}

/** Those of the objects that exist, as the cluster has them now. */
export async function existingObjects(
  cluster: Cluster,
  refs: readonly Ref[],
  namespace?: string,
): Promise<KubeObject[]> {
  const addresses = await addressesOf(cluster, refs, namespace);
  const objects = await pLimit(REQUESTS_AT_ONCE).map(addresses, (address) => getAt(cluster, address));
  return objects.filter((object) => object !== undefined);
}

/**
 * Deletes the objects and what they own, last first, and returns those still there after the wait. Deleting a
 * Namespace makes Portainer drop the record of every stack in it.
 */
export async function deleteObjects(
  cluster: Cluster,
  refs: readonly Ref[],
  namespace?: string,
  limitMs?: number,
): Promise<KubeObject[]> {
  const deleted = new Set<string | undefined>();
  for (const { resource, ...ref } of (await addressesOf(cluster, refs, namespace)).reverse()) {
    const object = resource && (await cluster.get(resource, ref));
    if (!object) continue;
    const { uid } = object.metadata;
    deleted.add(uid);
    const body = { propagationPolicy: 'Background', preconditions: { uid } };
    await orMissing(cluster.api.delete(cluster.path(resource, ref), { body }));
  }
  return awaitGone(cluster, refs, deleted, namespace, limitMs);
}

/** Waits for objects to go. A controller may make another of the same name at once, so they are known by `uids`. */
export function awaitGone(
  cluster: Cluster,
  refs: readonly Ref[],
  uids: ReadonlySet<string | undefined>,
  namespace?: string,
  limitMs?: number,
): Promise<KubeObject[]> {
  let waiting = refs;
  const read = async (): Promise<KubeObject[]> => {
    const left = (await existingObjects(cluster, waiting, namespace)).filter(({ metadata }) => uids.has(metadata.uid));
    waiting = left.map(refOf);
    return left;
  };
  return poll(read, (left) => left.length === 0, limitMs);
}

export interface ApplyOptions {
  readonly manager: string;
  readonly dryRun?: boolean;
  /** False makes a field of another manager's a conflict. */
  readonly force?: boolean;
}

/** Server-side apply. It takes over fields from other managers, and rejects a field that the kind lacks. */
export function applyAt(
  cluster: Cluster,
  { resource, ...ref }: Address,
  object: KubeObject,
  { manager, dryRun, force = true }: ApplyOptions,
): Promise<KubeObject> {
  if (!resource) {
    refuse(`The cluster has no kind ${ref.kind} in ${ref.apiVersion}.`, 'Correct it, or install its definition first.');
  }
  const body = { ...object, metadata: { ...object.metadata, namespace: ref.namespace } };
  return cluster.api.patch<KubeObject>(cluster.path(resource, ref), body, {
    headers: { 'content-type': 'application/apply-patch+yaml' },
    query: { fieldManager: manager, force, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined },
  });
}

/** Whether a failed dry run only shows that the manifest's own Namespace or custom kind does not exist yet. */
export function awaitsSibling(error: unknown, address: Address, manifest: readonly KubeObject[]): boolean {
  if (address.resource) {
    const isHome = (each: KubeObject): boolean => isKind(each, NAMESPACES) && each.metadata.name === address.namespace;
    return hasStatus(error, 404) && manifest.some(isHome);
  }
  return manifest.some(({ kind, spec }) => {
    const defined = spec as { group?: string; names?: { kind?: string } } | undefined;
    const isOurs = defined?.group === groupOf(address.apiVersion) && defined.names?.kind === address.kind;
    return kind === 'CustomResourceDefinition' && isOurs;
  });
}

const statusOf = (error: unknown): unknown =>
  error instanceof HttpError && own(error.body, 'kind') === 'Status' ? error.body : undefined;

export const isRejection = (error: unknown): boolean => error instanceof Refusal || statusOf(error) !== undefined;

/** Why one object was turned down. Any other failure, such as a lost connection, is thrown on. */
export function rejection(error: unknown): string {
  if (!isRejection(error)) throw error;
  return withoutDumps(String(own(statusOf(error), 'message') ?? messageOf(error)));
}

/** The API server quotes whole specs, variables and all, when it turns a change down. */
export function withoutDumps(message: string): string {
  return (message.split(/\n(?=@@|\s)/, 1)[0] ?? '')
    .replace(/Invalid value: (?:[\w.&[\]]*\{|"\{).*\}"?\]?: /, '')
    .replace(/, got &?value\.\w+\{Value:[^}]*\}/g, '')
    .slice(0, 600);
}

/** Runs a stack's manifest past the API server without storing it. Returns one line for each object that it rejects. */
export async function dryRunManifest(cluster: Cluster, text: string, namespace?: string): Promise<string[]> {
  const objects = parseManifest(text);
  const addresses = await addressesOf(cluster, objects.map(refOf), namespace);
  const problems = await pLimit(REQUESTS_AT_ONCE).map(addresses, async (address, index) => {
    // Portainer deploys a stack from inside, so it reaches a namespace that we cannot.
    if (address.namespace === UNROUTABLE) return [];
    try {
      await applyAt(cluster, address, objects[index] as KubeObject, { manager: 'portainer', dryRun: true });
      return [];
    } catch (error) {
      return awaitsSibling(error, address, objects) ? [] : `${describeRef(address)}: ${rejection(error)}`;
    }
  });
  return problems.flat();
}
