// A workload's pods, and the secrets that a pod could print.

import { type Call, currentCall } from '../../base/call.ts';
import type { Context } from '../../context.ts';
import { containersOf, isPod, workloadOf } from '../../health/kubernetes.ts';
import type { DataObject, KubeObject, Pod, Resource, Workload } from '../../model/kubernetes.ts';
import { CRON_JOBS, isKind, JOBS, PODS, SECRETS } from '../../model/kubernetes-kinds.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { type Source, sourcesOf } from '../../model/kubernetes-sources.ts';
import type { Environment } from '../../model/portainer.ts';
import { variableEntry } from '../../secrets/concealed.ts';
import { ownSecrets, secretFlags } from '../../secrets/env.ts';
import { isSecretName } from '../../secrets/names.ts';
import { variableEntries } from '../../secrets/own.ts';
import { orMissing } from '../failure.ts';
import { concealRemembered } from '../remembered.ts';
import { type Cluster, kubernetes } from './cluster.ts';
import { entriesOf, type Pair, secretValues } from './conceal.ts';

export const isOwnedBy = ({ metadata }: KubeObject, owner: KubeObject): boolean =>
  metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;

/** The objects of one kind that a workload has made, such as a Deployment's ReplicaSets. */
export async function ownedBy<T extends KubeObject>(
  cluster: Cluster,
  owner: Workload,
  resource: Resource,
): Promise<T[]> {
  const filter = {
    namespace: owner.metadata.namespace,
    labels: owner.spec.selector && selectorText(owner.spec.selector),
  };
  return cluster.collect(resource, filter, (each: T) => (isOwnedBy(each, owner) ? each : undefined));
}

/** A workload's pods; for a CronJob, those of its latest run. */
export async function podsOf(cluster: Cluster, workload: Workload | Pod): Promise<Pod[]> {
  if (isPod(workload)) return [workload];
  if (isKind(workload, CRON_JOBS)) {
    const [latest] = newestFirst(await ownedBy<Workload>(cluster, workload, JOBS));
    return latest ? podsOf(cluster, latest) : [];
  }
  if (workload.kind !== 'Deployment') return ownedBy<Pod>(cluster, workload, PODS);
  // Two Deployments may have overlapping selectors, but each names its ReplicaSets after itself.
  const { name, namespace } = workload.metadata;
  return cluster.collect(PODS, { namespace, labels: selectorText(workload.spec.selector ?? {}) }, (pod: Pod) =>
    workloadOf(pod) === `deployment/${name}` ? pod : undefined,
  );
}

export function newestFirst<T extends KubeObject>(objects: readonly T[]): T[] {
  const created = ({ metadata }: T): string => metadata.creationTimestamp ?? '';
  return objects.toSorted((a, b) => created(b).localeCompare(created(a)));
}

// Replicas share their Secrets, so one call reads each once.
const readInCall = new WeakMap<Call, Map<string, Promise<DataObject | undefined>>>();

function readOnce(cluster: Cluster, { resource, name }: Source, namespace?: string): Promise<DataObject | undefined> {
  const known = readInCall.get(currentCall()) ?? new Map<string, Promise<DataObject | undefined>>();
  const key = [cluster.environment.Id, resource.kind, namespace, name].join('/');
  const object = known.get(key) ?? orMissing(cluster.get<DataObject>(resource, { name, namespace }), 403);
  readInCall.set(currentCall(), known.set(key, object));
  return object;
}

/** The entries that conceal what a pod takes from a Secret or a ConfigMap. */
async function entriesFrom(
  cluster: Cluster,
  source: Source,
  publicWords: string[],
  namespace?: string,
): Promise<string[]> {
  const object = await readOnce(cluster, source, namespace);
  const entries = object ? entriesOf(object).filter(([key]) => !source.key || key === source.key) : [];
  const named = entries.map(([key, value]): Pair => [source.as ?? key, value]);
  if (source.resource !== SECRETS) return ownSecrets(named, publicWords);
  // By name alone, since the pod may hold a value from before the Secret changed.
  const variables = source.as ? [source.as] : source.way === 'variables' ? entries.map(([key]) => key) : [];
  return [
    // A name such as DB would otherwise vouch for a Secret's value as a public word.
    ...ownSecrets(
      named.filter(([name]) => isSecretName(name)),
      publicWords,
    ),
    ...secretValues(entries, publicWords, true),
    ...variables.map((name) => variableEntry(name)),
  ];
}

/** Hides, in this call's answer, the secret values among a pod's variables and in the Secrets that it reads. */
export async function concealPodSecrets(
  ctx: Context,
  environment: Environment,
  { metadata, spec }: Pick<Pod, 'metadata' | 'spec'>,
): Promise<void> {
  const cluster = kubernetes(ctx, environment);
  const containers = containersOf(spec);
  const written = containers.flatMap(({ env = [] }) => env.map(({ name, value = '' }): Pair => [name, value]));
  const flags = containers.flatMap(({ command = [], args = [] }) => secretFlags([...command, ...args]));
  const publicWords = [
    metadata.name,
    metadata.namespace ?? '',
    ...containers.flatMap(({ name, image }) => [name, image]),
  ];
  const sources = sourcesOf(spec).filter(({ way }) => way !== 'pull');
  const referenced = await Promise.all(
    sources.map((each) => entriesFrom(cluster, each, publicWords, metadata.namespace)),
  );
  ctx.conceal([...variableEntries([...written, ...flags], publicWords), ...referenced.flat()]);
  const secrets = new Set(sources.flatMap(({ resource, name }) => (resource === SECRETS ? name : [])));
  const namespace = metadata.namespace ?? 'default';
  await concealRemembered(
    ctx,
    [...secrets].map((name) => ['kubernetes', environment.Id, namespace, name] as const),
  );
}
