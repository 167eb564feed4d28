// Who uses a Secret or ConfigMap.
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../base/collections.ts';
import { hasEnded, isPod, podTemplateOf, workloadOf, workloadVerdict } from '../../health/kubernetes.ts';
import { outdatedSince } from '../../health/kubernetes-config.ts';
import type { Ingress, KubeObject, Pod, PodSpec, Ref, Workload } from '../../model/kubernetes.ts';
import { CONFIG_MAPS, INGRESSES, isKind, PODS, SECRETS, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import { describeRef, kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { outlineOf, type Source, sourcesOf, type Way } from '../../model/kubernetes-sources.ts';
import { some } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { own } from '../../secrets/restore.ts';

export interface User {
  /** A workload, an Ingress, or a pod that no workload stands for. */
  readonly object: KubeObject;
  readonly ways: readonly (Way | 'tls')[];
  /** Whether it has pods that have not ended. */
  readonly isRunning: boolean;
  /** One of them started before the data last changed. */
  readonly isOutdated: boolean;
}

export const holdsData = (object: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean =>
  isKind(object, SECRETS, CONFIG_MAPS);

export const hasOtherData = (before: KubeObject, after: KubeObject): boolean =>
  holdsData(after) && ['data', 'binaryData'].some((part) => !isDeepStrictEqual(own(before, part), own(after, part)));

/** Whatever in its namespace names the Secret or ConfigMap, less what has finished for good. */
export async function usersOf(cluster: Cluster, data: KubeObject): Promise<User[]> {
  const { name, namespace } = data.metadata;
  const uses = (spec: PodSpec | undefined): Source[] =>
    (spec ? sourcesOf(spec) : []).filter((source) => source.name === name && isKind(data, source.resource));
  const [workloads, pods, ingresses = []] = await Promise.all([
    Promise.all(WORKLOADS.map((kind) => cluster.list<Workload>(kind, { namespace }))),
    cluster.collect(PODS, { namespace }, (pod: Pod) =>
      !hasEnded(pod) && !pod.metadata.deletionTimestamp && uses(pod.spec).length > 0 ? pod : undefined,
    ),
    isKind(data, SECRETS) ? orMissing(cluster.list<Ingress>(INGRESSES, { namespace }), 403) : [],
  ]);
  const outline = outlineOf(data);
  const user = (object: KubeObject, spec: PodSpec | undefined, its: readonly Pod[]): User => ({
    object,
    ways: [...new Set(uses(spec).map(({ way }) => way))],
    isRunning: its.length > 0,
    isOutdated: its.some((pod) => uses(pod.spec).some((source) => outdatedSince(pod, source, outline))),
  });
  const podsOf = groupBy(pods, workloadOf);
  const ofWorkloads = workloads
    .flat()
    .filter((each) => each.kind !== 'Job' || !['Complete', 'Failed'].includes(workloadVerdict(each).state))
    .map((each) => user(each, podTemplateOf(each)?.spec, podsOf.get(kindAndName(refOf(each))) ?? []))
    .filter(({ ways }) => ways.length > 0);
  const covered = new Set<string | undefined>(ofWorkloads.map(({ object }) => kindAndName(refOf(object))));
  return [
    ...ofWorkloads,
    ...pods.filter((pod) => !covered.has(workloadOf(pod))).map((pod) => user(pod, pod.spec, [pod])),
    ...ingresses
      .filter(({ spec }) => spec?.tls?.some(({ secretName }) => secretName === name))
      .map((object): User => ({ object, ways: ['tls'], isRunning: false, isOutdated: false })),
  ];
}

const WAYS = {
  variables: 'as variables',
  files: 'as files',
  subPath: 'as a subPath',
  pull: 'to pull images',
  tls: 'for TLS',
};

/** The kubelet renews whole volumes by itself, and nothing else. */
const keepsCopy = ({ ways }: User): boolean => ways.includes('variables') || ways.includes('subPath');

export const readsAtStart = (user: User): boolean => user.isRunning && (keepsCopy(user) || user.ways.includes('files'));

/** "deployment/web as variables; still runs the old one". */
export function describeUser(user: User): string {
  const age = keepsCopy(user) ? '; still runs the old one' : '; started before its last change';
  return `${kindAndName(refOf(user.object))} ${user.ways.map((way) => WAYS[way]).join(' and ')}${user.isOutdated ? age : ''}`;
}

interface Change {
  readonly isPreview?: boolean;
  readonly appliedToo?: readonly Ref[];
  /** The workloads that had not started before it, as kind/name. */
  readonly unstarted?: readonly string[];
}

/** After a change to its data: who does not see that yet, and the call that makes them. */
export async function noteOldCopies(
  cluster: Cluster,
  data: KubeObject,
  { isPreview = false, appliedToo = [], unstarted = [] }: Change,
): Promise<void> {
  const all = (await orMissing(usersOf(cluster, data), 403)) ?? [];
  // One that was rolled out along with the change has it.
  const applied = new Set(appliedToo.map(describeRef));
  const mayBeNew = (ref: Ref): boolean => applied.has(describeRef(ref)) || unstarted.includes(kindAndName(ref));
  const users = all.filter((user) => readsAtStart(user) && (user.isOutdated || !mayBeNew(refOf(user.object))));
  if (users.length === 0) return;
  const named = kindAndName(refOf(data));
  const namesOf = (keeps: boolean): string =>
    some(users.filter((each) => keepsCopy(each) === keeps).map(({ object }) => kindAndName(refOf(object))));
  const [keeping, mounting] = [namesOf(true), namesOf(false)];
  const sentences = [
    keeping &&
      `${isPreview ? 'After a change, these would still run' : 'These still run'} the old ${named}: ${keeping}.`,
    mounting &&
      `The files of ${named} change within about a minute in ${mounting}, but a program that has read them keeps the old ones.`,
    users.some(({ object }) => !isPod(object)) &&
      `To restart its users: k8s_control action=restart workload=${named} namespace=${data.metadata.namespace}.`,
  ];
  cluster.ctx.note(sentences.filter(Boolean).join(' '));
}
