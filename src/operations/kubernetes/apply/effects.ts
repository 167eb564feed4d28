// What an applied object does to things that are not in the manifest.
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { poll, waitLimit } from '../../../base/call.ts';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { conditionOf, hasEnded, podVerdict, workloadOf } from '../../../health/kubernetes.ts';
import type { KubeObject, Pod, Service } from '../../../model/kubernetes.ts';
import { isKind, PODS, SERVICES } from '../../../model/kubernetes-kinds.ts';
import { fieldIs, kindAndName, refOf, selectorText } from '../../../model/kubernetes-objects.ts';
import { sourcesOf } from '../../../model/kubernetes-sources.ts';
import { plural } from '../../../output/format.ts';
import { orMissing } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { hasOtherData, holdsData } from '../users.ts';
import type { Stored } from './store.ts';

/** The kubelet tries a pod again about every 15 s. */
const RETRY_WITHIN_MS = 25_000;

const isReady = (pod: Pod): boolean => conditionOf(pod, 'Ready')?.status === 'True';

/** The pods behind each Service whose spec changed, and behind a new one if there are none. */
export async function serviceLines(cluster: Cluster, stored: readonly Stored[]): Promise<string[]> {
  const changed = stored.filter(
    ({ before, after }) => isKind(after, SERVICES) && !isDeepStrictEqual(before?.spec, after.spec),
  );
  const lines = await pLimit(REQUESTS_AT_ONCE).map(changed, async ({ before, after }) => {
    const { metadata, spec } = after as Service;
    const labels = selectorText({ matchLabels: spec.selector });
    const readiness = (pod: Pod): boolean | undefined =>
      hasEnded(pod) || pod.metadata.deletionTimestamp ? undefined : isReady(pod);
    const pods =
      labels && (await orMissing(cluster.collect(PODS, { namespace: metadata.namespace, labels }, readiness), 403));
    if (!pods || (!before && pods.length > 0)) return [];
    const selected = pods.length > 0 ? `${plural(pods.length, 'pod')}, ${pods.filter(Boolean).length} ready` : 'no pod';
    return `${kindAndName(refOf(after))} selects ${selected}`;
  });
  return lines.flat();
}

interface Unblocked {
  /** "deployment/web". */
  readonly owner: string;
  readonly state: string;
}

/** Pods that could not start for want of a Secret or ConfigMap do so by themselves, once it is there. */
export async function awaitUnblocked(
  cluster: Cluster,
  stored: readonly Stored[],
  seconds?: number,
): Promise<Unblocked[]> {
  const given = stored.flatMap(({ before, after }) =>
    holdsData(after) && (!before || hasOtherData(before, after)) ? after : [],
  );
  const applied = new Set(stored.map(({ after }) => kindAndName(refOf(after))));
  const blocked = await pLimit(REQUESTS_AT_ONCE).map(
    groupBy(given, ({ metadata }) => metadata.namespace),
    ([namespace, data]) => blockedPods(cluster, namespace, data),
  );
  const firsts = [...groupBy(blocked.flat(), ownerOf)].flatMap(([owner, [pod]]) => (!applied.has(owner) && pod) || []);
  const now = await poll(
    () => pLimit(REQUESTS_AT_ONCE).map(firsts, (pod) => cluster.get<Pod>(PODS, refOf(pod))),
    (pods) => pods.every((pod) => !pod || isReady(pod) || hasEnded(pod)),
    Math.min(RETRY_WITHIN_MS, waitLimit(seconds)),
  );
  return now.flatMap((pod) =>
    pod ? { owner: ownerOf(pod), state: isReady(pod) ? 'ready' : podVerdict(pod).state } : [],
  );
}

const ownerOf = (pod: Pod): string => workloadOf(pod) ?? kindAndName(refOf(pod));

async function blockedPods(
  cluster: Cluster,
  namespace: string | undefined,
  data: readonly KubeObject[],
): Promise<Pod[]> {
  const needsOne = ({ spec }: Pod): boolean =>
    sourcesOf(spec).some(({ name, resource }) =>
      data.some((each) => each.metadata.name === name && isKind(each, resource)),
    );
  const keep = (pod: Pod): Pod | undefined =>
    /CreateContainerConfigError|ContainerCreating/.test(podVerdict(pod).state) && needsOne(pod) ? pod : undefined;
  return (
    (await orMissing(cluster.collect(PODS, { namespace, fields: fieldIs('status.phase', 'Pending') }, keep), 403)) ?? []
  );
}
