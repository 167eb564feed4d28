// Finding the object that a person means, in whichever environment and namespace it is.

import { NotFound, refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isWorkload } from '../../health/kubernetes.ts';
import type { KubeObject, Node, Pod, Ref, Resource } from '../../model/kubernetes.ts';
import { NODES, PODS, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import { describeRef, fieldIs, kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { type Cluster, kubernetes, METADATA_ONLY } from '../../portainer/kubernetes/cluster.ts';
import { findResource } from '../../portainer/kubernetes/discovery.ts';
import { podsOf } from '../../portainer/kubernetes/pods.ts';
import { resolveEnvironment } from '../../toolkit/environments.ts';
import { locate } from '../../toolkit/fan-out.ts';

export interface Where {
  readonly environment?: string;
  readonly namespace?: string;
}

export interface Located<T extends KubeObject = KubeObject> {
  readonly cluster: Cluster;
  readonly resource: Resource;
  readonly object: T;
}

interface Candidate {
  readonly resource: Resource;
  readonly ref: Ref;
  readonly object?: KubeObject;
}

/** The objects of exactly this name. Where there is none, the names of all, for a near match or a suggestion. */
async function candidates(
  cluster: Cluster,
  resources: readonly Resource[],
  name: string,
  namespace?: string,
): Promise<Candidate[]> {
  const across = async (find: (resource: Resource) => Promise<Candidate[]>): Promise<Candidate[]> =>
    (await Promise.all(resources.map(find))).flat();
  const fields = fieldIs('metadata.name', name);
  const exact = await across((resource) =>
    cluster.collect(resource, { namespace, fields }, (object) => ({ resource, ref: refOf(object), object })),
  );
  if (exact.length > 0) return exact;
  return across((resource) =>
    cluster.collect(resource, { namespace }, (object) => ({ resource, ref: refOf(object) }), METADATA_ONLY),
  );
}

/** One object. Without `kind`, it is a workload of any kind. */
export async function locateObject<T extends KubeObject>(
  ctx: Context,
  { environment, namespace }: Where,
  kind: string | undefined,
  name: string,
): Promise<Located<T>> {
  const naming: Naming<Candidate> = {
    noun: kind?.toLowerCase() ?? 'workload',
    listTool: `k8s_list${namespace ? `; only the namespace ${namespace} was searched` : ''}`,
    name: ({ ref }) => ref.name,
    id: ({ ref }) => kindAndName(ref),
    label: ({ ref }) => `${kindAndName(ref)}${ref.namespace ? ` in namespace ${ref.namespace}` : ''}`,
  };
  const found = await locate(ctx, { environment, platform: 'kubernetes' }, name, naming, async (each) => {
    const cluster = kubernetes(ctx, each);
    return candidates(cluster, kind ? [await findResource(cluster, kind)] : WORKLOADS, name, namespace);
  });
  const cluster = kubernetes(ctx, found.environment);
  const { resource, ref } = found.value;
  const object = found.value.object ?? (await cluster.get(resource, ref));
  if (!object) throw new NotFound(`${describeRef(ref)} has just been deleted.`, 'See what is there with k8s_list.');
  return { cluster, resource, object: object as T };
}

export interface ObjectTarget extends Where {
  readonly kind?: string;
  readonly name?: string;
  readonly pod?: string;
  /** "kind/name", or a bare name. */
  readonly workload?: string;
}

/** The object that a tool's arguments name. A name with no kind is a workload's, unless there is a `usualKind`. */
export function locateTarget<T extends KubeObject>(
  ctx: Context,
  target: ObjectTarget,
  usualKind?: string,
): Promise<Located<T>> {
  const [path, ...others] = [target.name, target.workload, target.pod].filter((each) => each !== undefined);
  if (!path || others.length > 0) refuse('Exactly one object must be named.', 'Name one, such as deployment/web.');
  const slash = path.indexOf('/');
  const kind = slash > 0 ? path.slice(0, slash) : (target.kind ?? (target.pod ? 'pod' : usualKind));
  return locateObject<T>(ctx, target, kind, path.slice(slash + 1));
}

/** The node named, or else a cluster's only one. */
export async function locateNode(ctx: Context, target: ObjectTarget): Promise<Located<Node>> {
  if (target.name ?? target.workload) return locateTarget(ctx, target, 'node');
  const cluster = kubernetes(ctx, await resolveEnvironment(ctx, target.environment, 'kubernetes'));
  const nodes = await cluster.list<Node>(NODES, {});
  const [object, other] = nodes;
  if (!object || other)
    refuse('No node was named.', `Pass one as name: ${some(nodes.map(({ metadata }) => metadata.name))}.`);
  return { cluster, resource: NODES, object };
}

export interface PodTarget extends Where, Pick<ObjectTarget, 'pod' | 'workload'> {
  readonly container?: string;
}

/** The pod named, or the pods of the workload named: at least one. */
export async function locatePods(ctx: Context, target: PodTarget): Promise<{ cluster: Cluster; pods: Pod[] }> {
  const { cluster, resource, object } = await locateTarget(ctx, target);
  if (resource === PODS) return { cluster, pods: [object as Pod] };
  const named = describeRef(refOf(object));
  if (!isWorkload(object))
    refuse(`${named} runs no pods of its own.`, 'Name a workload, such as deployment/web, or a pod.');
  const pods = await podsOf(cluster, object);
  if (pods.length === 0) refuse(`${named} has no pods.`, 'See why with k8s_inspect.');
  return { cluster, pods };
}
