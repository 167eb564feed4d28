// What k8s_inspect answers: a verdict, what surrounds the object, and the object without its noise.

import { isRecord } from '../../../base/json.ts';
import {
  isPod,
  isProblem,
  isWorkload,
  objectVerdict,
  podTemplateOf,
  podVerdict,
  readyOf,
  worstPodsFirst,
} from '../../../health/kubernetes.ts';
import type { EndpointSlice, KubeObject, Pod, Service, Workload } from '../../../model/kubernetes.ts';
import { ENDPOINT_SLICES, isKind, NODES, PODS, SERVICES } from '../../../model/kubernetes-kinds.ts';
import { contentOf, kindAndName, refOf, selectorText } from '../../../model/kubernetes-objects.ts';
import { age } from '../../../output/format.ts';
import { orMissing } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { describeEvent, eventsOf, lastWarning } from '../../../portainer/kubernetes/events.ts';
import { existingObjects } from '../../../portainer/kubernetes/manifest.ts';
import { concealPodSecrets, podsOf } from '../../../portainer/kubernetes/pods.ts';
import { imagesOf, revisionsOf } from '../../../portainer/kubernetes/revisions.ts';
import { autoscalerOf, deployerOf, describeAutoscaler } from '../managers.ts';
import { describeUser, holdsData, usersOf } from '../users.ts';

const MOST_EVENTS = 10;
const MOST_PODS = 10;
const MOST_REVISIONS = 5;
const MOST_OWNERS = 5;

export async function describeObject(cluster: Cluster, object: KubeObject): Promise<object> {
  const { state, replicas, reason } = objectVerdict(object);
  const ready = readyOf(replicas);
  const [owners, events, related] = await Promise.all([
    ownersOf(cluster, object),
    eventsOf(cluster, object),
    orMissing(relatedTo(cluster, object), 403),
  ]);
  return {
    environment: cluster.environment.Name,
    state: state || undefined,
    ready,
    reason,
    age: age(object.metadata.creationTimestamp),
    owners: owners.length > 0 ? owners.map((owner) => kindAndName(refOf(owner))) : undefined,
    managed_by: deployerOf(owners.at(-1) ?? object)?.name,
    ...related,
    events: events.slice(0, MOST_EVENTS).map(describeEvent),
    object: withoutNoise(object),
  };
}

/** The chain of owners, nearest first. One that this key may not read ends it. */
async function ownersOf(cluster: Cluster, { metadata }: KubeObject, room = MOST_OWNERS): Promise<KubeObject[]> {
  const ref = metadata.ownerReferences?.find(({ controller }) => controller) ?? metadata.ownerReferences?.[0];
  if (!ref || room === 0) return [];
  const [owner] = (await orMissing(existingObjects(cluster, [ref], metadata.namespace), 403)) ?? [];
  if (!owner) return [{ apiVersion: ref.apiVersion, kind: ref.kind, metadata: { name: ref.name } }];
  return [owner, ...(await ownersOf(cluster, owner, room - 1))];
}

async function relatedTo(cluster: Cluster, object: KubeObject): Promise<object> {
  if (isWorkload(object)) return aroundWorkload(cluster, object);
  if (isKind(object, SERVICES)) return behindService(cluster, object as Service);
  if (holdsData(object)) return { used_by: (await usersOf(cluster, object)).map(describeUser) };
  if (isPod(object)) await concealPodSecrets(cluster.ctx, cluster.environment, object);
  return {};
}

async function aroundWorkload(cluster: Cluster, workload: Workload): Promise<object> {
  const spec = podTemplateOf(workload)?.spec;
  const [pods, revisions, autoscaler] = await Promise.all([
    podsOf(cluster, workload),
    orMissing(revisionsOf(cluster, workload), 403),
    autoscalerOf(cluster, workload).then((found) => found && describeAutoscaler(found)),
    spec && concealPodSecrets(cluster.ctx, cluster.environment, { metadata: workload.metadata, spec }),
  ]);
  const history = revisions
    ?.slice(0, MOST_REVISIONS)
    .map(({ number, created, template }) => `${number}: ${imagesOf(template)}, made ${age(created)} ago`);
  return { autoscaler, pods: await describePods(cluster, pods), revisions: history?.length ? history : undefined };
}

async function behindService(cluster: Cluster, { metadata, spec }: Service): Promise<object> {
  if (spec.type === 'ExternalName') return {};
  const { name, namespace } = metadata;
  const [slices, pods] = await Promise.all([
    cluster.list<EndpointSlice>(ENDPOINT_SLICES, { namespace, labels: `kubernetes.io/service-name=${name}` }),
    spec.selector && cluster.list<Pod>(PODS, { namespace, labels: selectorText({ matchLabels: spec.selector }) }),
  ]);
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  const ready = endpoints.filter(({ conditions }) => conditions?.ready !== false);
  return {
    endpoints: `${ready.length} ready of ${endpoints.length}`,
    pods: pods && (await describePods(cluster, pods)),
  };
}

async function describePods(cluster: Cluster, pods: readonly Pod[]): Promise<string[]> {
  const worst = worstPodsFirst(pods).slice(0, MOST_PODS);
  const lines = await Promise.all(
    worst.map(async (pod) => {
      const { level, state, replicas, restarts, reason } = podVerdict(pod);
      const ready = readyOf(replicas);
      const why = reason ?? (isProblem({ level }) ? await lastWarning(cluster, pod) : undefined);
      return `${pod.metadata.name}: ${state} ${ready}${restarts ? `, ${restarts} restarts` : ''}${why ? `, ${why}` : ''}`;
    }),
  );
  return pods.length > MOST_PODS ? [...lines, `and ${pods.length - MOST_PODS} more`] : lines;
}

const STATUS_NOISE = new Set([
  ...['lastProbeTime', 'lastUpdateTime', 'lastHeartbeatTime', 'observedGeneration', 'containerID', 'imageID'],
  ...['hostIPs', 'podIPs', 'images', 'runtimeHandlers', 'volumeMounts', 'allocatedResources', 'resources', 'user'],
]);
// What the API server fills in when a manifest says nothing.
const DEFAULTS: Readonly<Record<string, unknown>> = {
  terminationMessagePath: '/dev/termination-log',
  terminationMessagePolicy: 'File',
  dnsPolicy: 'ClusterFirst',
  schedulerName: 'default-scheduler',
  enableServiceLinks: true,
  preemptionPolicy: 'PreemptLowerPriority',
  priority: 0,
  serviceAccount: 'default',
  progressDeadlineSeconds: 600,
  revisionHistoryLimit: 10,
  sessionAffinity: 'None',
  internalTrafficPolicy: 'Cluster',
};

type IsNoise = (key: string, value: unknown) => boolean;

function without(value: unknown, isNoise: IsNoise): unknown {
  if (Array.isArray(value)) return value.filter((item) => !isNoise('', item)).map((item) => without(item, isNoise));
  if (!isRecord(value)) return value;
  const kept = Object.entries(value).filter(([key, item]) => !isNoise(key, item));
  return Object.fromEntries(kept.map(([key, item]) => [key, without(item, isNoise)]));
}

const isEmpty = (value: unknown): boolean => isRecord(value) && Object.keys(value).length === 0;

/** The token volume and the two tolerations that every pod is given. */
const isInjected = (item: unknown): boolean =>
  isRecord(item) && (String(item.name).startsWith('kube-api-access-') || item.tolerationSeconds === 300);

const isSpecNoise: IsNoise = (key, value) =>
  value === null || DEFAULTS[key] === value || (/^(resources|securityContext)$/.test(key) && isEmpty(value));

const isPodNoise: IsNoise = (key, value) =>
  isSpecNoise(key, value) || isInjected(value) || (Array.isArray(value) && value.every(isInjected));

const isStatusNoise: IsNoise = (key, value) => value === null || isEmpty(value) || STATUS_NOISE.has(key);

/** A custom resource's fields may mean anything, so only the kinds that we know are thinned. */
function withoutNoise(object: KubeObject): object {
  const { spec, status } = object;
  const isKnown = isPod(object) || isWorkload(object) || isKind(object, SERVICES, NODES);
  const content = contentOf(object);
  const { ownerReferences: _, ...metadata } = content.metadata;
  const thinned = isKnown && {
    spec: without(spec, isPod(object) ? isPodNoise : isSpecNoise),
    status: without(status, isStatusNoise),
  };
  return { ...content, metadata, status, ...thinned };
}
