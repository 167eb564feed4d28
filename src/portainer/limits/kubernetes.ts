// What a request to Kubernetes, or a manifest, touches.

import pLimit from 'p-limit';
import { isRecord } from '../../base/json.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { KubeObject, Ref } from '../../model/kubernetes.ts';
import { CLAIMS, isKind, NAMESPACES, PODS, SERVICES, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import { refOf, STACK_LABEL } from '../../model/kubernetes-objects.ts';
import type { Environment } from '../../model/portainer.ts';
import { orMissing } from '../failure.ts';
import { type Cluster, kubernetes } from '../kubernetes/cluster.ts';
import { addressesOf, existingObjects, getAt } from '../kubernetes/manifest.ts';
import { segments } from '../route.ts';
import { type Sent, textsAt } from './sent.ts';
import { anythingOn, looksIntoClusters, named, type Thing, type Touch } from './touch.ts';

export const clusterOf = (ctx: Context, Id: number): Cluster =>
  kubernetes(ctx, { Id, Name: `environment ${Id}` } as Environment);

/** The claims that a pod's spec, at any depth of an object or a patch, mounts for writing. */
function claimsIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(claimsIn);
  if (!isRecord(value)) return [];
  const claim = String(value.path).endsWith('/claimName') ? value.value : !value.readOnly && value.claimName;
  return typeof claim === 'string' ? [claim] : Object.values(value).flatMap(claimsIn);
}

const namesIn = (object: unknown): Thing[] => [
  ...named(textsAt(object, 'kind')[0]?.toLowerCase() ?? 'object', ...textsAt(object, 'metadata', 'name')),
  ...named('stack', ...textsAt(object, 'metadata', 'labels', STACK_LABEL)),
  ...named('release', ...textsAt(object, 'metadata', 'annotations', 'meta.helm.sh/release-name')),
  ...named(
    'volume',
    ...claimsIn(object),
    ...textsAt(object, 'spec', 'volumeName'),
    ...textsAt(object, 'spec', 'claimRef', 'name'),
  ),
  ...named('namespace', ...textsAt(object, 'spec', 'claimRef', 'namespace')),
];

const MOST_OWNERS = 4;

/** The names of a live object, and of the objects that it belongs to. */
export async function objectThings(cluster: Cluster, object: KubeObject | undefined, depth = 0): Promise<Thing[]> {
  if (!object) return [];
  const { namespace, ownerReferences = [] } = object.metadata;
  const refs = ownerReferences.map(({ apiVersion, kind, name }) => ({ apiVersion, kind, name }));
  const owners = depth < MOST_OWNERS ? await orMissing(existingObjects(cluster, refs, namespace), 403) : [];
  const inherited = await Promise.all((owners ?? []).map((owner) => objectThings(cluster, owner, depth + 1)));
  return [
    ...named('namespace', namespace),
    ...namesIn(object),
    ...namesIn(refs.map((ref) => ({ metadata: ref }))),
    ...inherited.flat(),
  ];
}

/** Deleting a namespace deletes all that is in it, and takes an entry for the whole environment. */
export async function namespaceRemoval(cluster: Cluster, namespace: string): Promise<Touch> {
  const kinds = cluster.ctx.config.protect ? [...WORKLOADS, PODS, SERVICES, CLAIMS] : [];
  const contents = await Promise.all(kinds.map((kind) => cluster.collect(kind, { namespace }, namesIn)));
  return { place: cluster.environment.Id, things: [...named('namespace', namespace), ...contents.flat(2)] };
}

/** What applying or deleting these objects touches. Those that name no namespace go in `home`. */
export async function objectTouches(
  cluster: Cluster,
  objects: readonly KubeObject[],
  home: string | undefined,
  isRemoval = false,
): Promise<Touch[]> {
  const place = cluster.environment.Id;
  const addresses = await addressesOf(cluster, objects.map(refOf), home || undefined);
  return pLimit(REQUESTS_AT_ONCE).map(addresses, async (address, index): Promise<Touch> => {
    if (isRemoval && isKind(address, NAMESPACES)) return namespaceRemoval(cluster, address.name);
    if (isRemoval && address.kind === 'CustomResourceDefinition') return anythingOn(place);
    if (address.kind.endsWith('List') && !address.resource) return anythingOn(place);
    const live = cluster.ctx.config.protect && (await orMissing(getAt(cluster, address), 403));
    const namespace = homeOf(address);
    const things = [
      ...named('namespace', namespace),
      ...namesIn(objects[index]),
      ...(await objectThings(cluster, live)),
    ];
    // A kind that the cluster does not list yet may turn out to have no namespace.
    return { place, namespace: address.resource && namespace, things };
  });
}

export const homeOf = ({ kind, name, namespace }: Omit<Ref, 'apiVersion'>): string | undefined =>
  namespace || (kind === NAMESPACES.kind ? name : undefined);

const API = /^(\/api\/v1|\/apis\/[^/]+\/[^/]+)\/(.+)$/;
const REVIEW = /^\/apis\/auth(oriz|entic)ation\.k8s\.io\/[^/]+\/selfsubject\w+reviews$/;
/** Deleting one of these deletes objects in any namespace. */
const HOLDERS = ['nodes', 'customresourcedefinitions'];

export async function kubernetesTouches(ctx: Context, place: number, sent: Sent): Promise<Touch[]> {
  const { method, path, body } = sent;
  if (REVIEW.test(path)) return [];
  if (!looksIntoClusters(ctx.config)) return [{ place }];
  const [, version, rest] = API.exec(path) ?? [];
  if (!version || !rest) return [anythingOn(place)];
  const cluster = clusterOf(ctx, place);
  const parts = rest.split('/');
  // As the API server reads it: after a namespace's name come its own two subresources, or a kind.
  const isWithin = parts[0] === 'namespaces' && !['status', 'finalize', undefined].includes(parts[2]);
  const [plural = '', name, subresource] = isWithin ? parts.slice(2) : parts;
  if (version === '/api/v1' && !isWithin && plural === 'namespaces') {
    const names = name ? [name] : textsAt(body, 'metadata', 'name');
    if (method === 'DELETE' && name) return [await namespaceRemoval(cluster, name)];
    if (method === 'DELETE' || names.length === 0 || (!name && sent.isAmbiguous)) return [anythingOn(place)];
    return names.map((namespace) => ({ place, namespace, things: named('namespace', namespace) }));
  }
  const namespace = isWithin ? parts[1] : undefined;
  if (subresource === 'proxy') return [anythingOn(place)];
  if (!ctx.config.protect) return [{ place, namespace }];
  const own = `${version}/${segments(parts.slice(0, isWithin ? 4 : 2).join('/'))}`;
  const live = name ? await orMissing(cluster.api.get<KubeObject>(own), 403, 404) : undefined;
  const things = [
    ...named('namespace', namespace),
    ...(await objectThings(cluster, live)),
    ...named('object', name),
    ...namesIn(body),
  ];
  const isSweeping = method === 'DELETE' && (!name || HOLDERS.includes(plural));
  const evicts = plural === 'nodes' && JSON.stringify(body ?? '').includes('NoExecute');
  return [{ place, namespace, things, isOpenEnded: isSweeping || evicts || sent.isAmbiguous }];
}
