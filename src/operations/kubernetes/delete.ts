// k8s_delete: what goes with an object, what stays, and the deletion itself.

import { waitLimit } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import { isPod, isWorkload, podTemplateOf } from '../../health/kubernetes.ts';
import type { Claim, KubeObject, Pod, Service, Workload } from '../../model/kubernetes.ts';
import {
  CLAIMS,
  CONFIG_MAPS,
  isKind,
  NAMESPACES,
  NODES,
  PODS,
  SECRETS,
  SERVICES,
  VOLUMES,
  WORKLOADS,
} from '../../model/kubernetes-kinds.ts';
import { describeRef, fieldIs, kindAndName, refOf, selects } from '../../model/kubernetes-objects.ts';
import { sourcesOf } from '../../model/kubernetes-sources.ts';
import { plural, some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { orMissing } from '../../portainer/failure.ts';
import { listReleases } from '../../portainer/helm/releases.ts';
import { type Cluster, METADATA_ONLY } from '../../portainer/kubernetes/cluster.ts';
import { rememberSecrets } from '../../portainer/kubernetes/conceal.ts';
import { findResource } from '../../portainer/kubernetes/discovery.ts';
import { deleteObjects } from '../../portainer/kubernetes/manifest.ts';
import { podsOf } from '../../portainer/kubernetes/pods.ts';
import { guardLifeline, kubectl } from '../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../toolkit/locks.ts';
import { write } from '../../toolkit/write.ts';
import { claimsIn, replicaClaims, volumeFate } from './claims.ts';
import { readAgain } from './control/send-spec.ts';
import type { Located } from './locate.ts';
import { managerOf } from './managers.ts';

type Lines = (string | false | undefined)[];

const nameOf = ({ metadata }: KubeObject): string => metadata.name;

export interface Deletion {
  readonly force?: boolean;
  readonly timeout_seconds?: number;
}

/** Data or other objects go with it, which its own definition does not bring back. */
export const holdsMore = (object: KubeObject): boolean =>
  isKind(object, NAMESPACES, CLAIMS, VOLUMES, NODES) ||
  object.kind === 'CustomResourceDefinition' ||
  (isWorkload(object) && object.spec.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete');

export function deleteObject(
  located: Located,
  { force = false, timeout_seconds: timeoutSeconds }: Deletion,
): Promise<Result> {
  const { cluster, object } = located;
  const named = describeRef(refOf(object));
  const report = (...lines: Lines): Result => text(lines.filter(Boolean).join('\n'));
  return write(cluster.ctx, {
    locks: [objectLock(cluster.environment, refOf(object))],
    resource: `${named} on ${cluster.environment.Name}`,
    check: 'k8s_list',
    read: () => readAgain(located),
    plan: async (current) => [...(await consequences(cluster, current, force)), comesBack(current)],
    wayBack: (_, current) => (holdsMore(current) ? { cannot: 'what goes with it is not kept' } : undefined),
    preview: (lines) => report(`Would delete ${named}.`, ...lines),
    async apply(lines, current) {
      await rememberSecrets(cluster.ctx, cluster.environment.Id, [current]);
      cluster.ctx.progress(`waiting for ${named} to go`);
      const [left] = await deleteObjects(cluster, [refOf(object)], undefined, waitLimit(timeoutSeconds));
      if (!left) return report(`Deleted ${named}.`, ...lines);
      const finalizers = left.metadata.finalizers?.length
        ? `, and waits for ${left.metadata.finalizers.join(', ')}`
        : '';
      return report(`${named} is still terminating${finalizers}. Follow it with k8s_inspect.`, ...lines);
    },
  });
}

function comesBack(object: KubeObject): string | undefined {
  const manager = managerOf(object);
  if (manager) return `It belongs to ${manager.name}, which may make it again ${manager.when}.`;
  return isPod(object) ? 'No workload owns it, so nothing makes it again.' : undefined;
}

async function consequences(cluster: Cluster, object: KubeObject, force: boolean): Promise<Lines> {
  if (isKind(object, NAMESPACES)) return ofNamespace(cluster, object);
  guardLifeline([object], kubectl('delete', object));
  if (isWorkload(object)) {
    const pods = await podsOf(cluster, object);
    return [pods.length > 0 && `Goes: its ${plural(pods.length, 'pod')}.`, ...(await storageNotes(cluster, object))];
  }
  if (isKind(object, SECRETS, CONFIG_MAPS) && !force) await refuseInUse(cluster, object);
  if (isKind(object, CLAIMS, SECRETS, CONFIG_MAPS, SERVICES)) return ofDependency(cluster, object);
  if (isKind(object, VOLUMES) && object.status?.phase === 'Bound') {
    refuse(
      `The volume ${nameOf(object)} is bound, so it would be left terminating, which cannot be undone.`,
      'Delete its claim first.',
    );
  }
  if (isKind(object, NODES)) {
    const pods = await cluster.list<Pod>(PODS, { fields: fieldIs('spec.nodeName', nameOf(object)) });
    guardLifeline(pods, kubectl('delete', object));
    return [
      pods.length > 0 &&
        `Goes: its ${plural(pods.length, 'pod')}, without regard to disruption budgets; drain it first.`,
    ];
  }
  return definitionNotes(cluster, object);
}

/** The custom objects that go with a definition. */
export async function definitionNotes(cluster: Cluster, object: KubeObject): Promise<string[]> {
  if (object.kind !== 'CustomResourceDefinition') return [];
  const resource = await findResource(cluster, nameOf(object));
  const names = await cluster.collect(resource, {}, nameOf, METADATA_ONLY);
  return names.length > 0 ? [`Goes: every ${resource.kind} in the cluster (${some(names)}).`] : [];
}

/** What becomes of a workload's claims when it is deleted. `alsoDeleted` names those that go in any case. */
export async function storageNotes(
  cluster: Cluster,
  workload: Workload,
  alsoDeleted: readonly string[] = [],
): Promise<string[]> {
  const own = await replicaClaims(cluster, workload);
  const goWithIt = workload.spec.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete';
  const staying = [...claimsIn(podTemplateOf(workload)?.spec), ...(goWithIt ? [] : own.map(nameOf))].filter(
    (name) => !alsoDeleted.includes(name),
  );
  const fates = await Promise.all((goWithIt ? own : []).map((claim) => volumeFate(cluster, claim)));
  return staying.length > 0
    ? [...fates, `Stays: the ${staying.length > 1 ? 'claims' : 'claim'} ${some(staying)}, with the data.`]
    : fates;
}

function uses(pod: Pod, object: KubeObject): boolean {
  if (isKind(object, CLAIMS)) return claimsIn(pod.spec).includes(nameOf(object));
  if (!isKind(object, SERVICES))
    return sourcesOf(pod.spec).some(({ resource, name }) => isKind(object, resource) && name === nameOf(object));
  const matchLabels = (object as Service).spec.selector;
  return matchLabels !== undefined && selects({ matchLabels }, pod.metadata.labels);
}

/** A workload that runs no pod just now, such as a CronJob, needs it all the same. */
async function refuseInUse(cluster: Cluster, object: KubeObject): Promise<void> {
  const { namespace } = object.metadata;
  const lists = await Promise.all(
    [...WORKLOADS, PODS].map((resource) => cluster.list<Workload | Pod>(resource, { namespace })),
  );
  const users = lists.flat().filter((each) => {
    const spec = isPod(each) ? each.spec : podTemplateOf(each)?.spec;
    return spec && !each.metadata.ownerReferences?.length && uses({ ...each, spec } as Pod, object);
  });
  if (users.length > 0)
    refuse(
      `${describeRef(refOf(object))} is in use by ${some(users.map(refOf).map(kindAndName))}. Nothing was deleted.`,
      'Change or delete those first, or pass force.',
    );
}

async function ofDependency(cluster: Cluster, object: KubeObject): Promise<Lines> {
  const pods = await cluster.collect(PODS, { namespace: object.metadata.namespace }, (pod: Pod) =>
    uses(pod, object) ? pod : undefined,
  );
  guardLifeline(pods, kubectl('delete', object));
  const users = some(pods.map(nameOf), 5);
  if (isKind(object, SERVICES)) return [users && `Stays: the pods behind it (${users}).`];
  if (!isKind(object, CLAIMS))
    return [users && `Stays: the pods that read it (${users}), which may not start again without it.`];
  const mounting = some(pods.filter(({ spec }) => spec.nodeName).map(nameOf), 5);
  if (mounting) {
    refuse(
      `The claim ${nameOf(object)} is in use by ${mounting}, so it would be left terminating, which cannot be undone.`,
      'Delete those pods, or scale their workload to 0, first.',
    );
  }
  return [await volumeFate(cluster, object as Claim)];
}

async function ofNamespace(cluster: Cluster, object: KubeObject): Promise<Lines> {
  const { ctx, environment } = cluster;
  const namespace = nameOf(object);
  await refuseDoomedRequest(cluster, namespace);
  const count = async (resource: typeof PODS): Promise<string | []> => {
    const found = await cluster.collect(resource, { namespace }, nameOf, METADATA_ONLY);
    return found.length > 0 ? plural(found.length, resource.kind.toLowerCase()) : [];
  };
  const [workloads, claims, counts, releases, stacks] = await Promise.all([
    Promise.all(WORKLOADS.map((resource) => cluster.list(resource, { namespace }))).then((lists) => lists.flat()),
    cluster.list<Claim>(CLAIMS, { namespace }),
    Promise.all([PODS, SERVICES, SECRETS, CONFIG_MAPS].map(count)),
    orMissing(listReleases(ctx, environment, namespace), 403, 500),
    ctx.portainer.get<{ Name: string; EndpointId: number; Namespace?: string }[] | null>('/stacks'),
  ]);
  guardLifeline(workloads, kubectl('delete', object));
  const inside = (stacks ?? []).filter((stack) => stack.EndpointId === environment.Id && stack.Namespace === namespace);
  const contents = [...workloads.map((each) => kindAndName(refOf(each))), ...counts.flat()];
  return [
    `Goes: everything in it${contents.length > 0 ? `, including ${some(contents, 30)}` : ''}.`,
    releases?.length ? `Goes: the Helm releases ${some(releases.map(({ name }) => name))}.` : undefined,
    inside.length > 0 && `Goes: Portainer's stacks ${some(inside.map(({ Name }) => Name))}, with their files.`,
    ...(await Promise.all(claims.map((claim) => volumeFate(cluster, claim)))),
  ];
}

/** Portainer drops a namespace's stacks and access rules before it asks the cluster, so the cluster must be going to agree. */
async function refuseDoomedRequest({ api }: Cluster, name: string): Promise<void> {
  if (['default', 'kube-system', 'kube-public', 'portainer'].includes(name)) {
    refuse(
      `The namespace ${name} is one that ${name === 'portainer' ? 'Portainer' : 'Kubernetes'} needs.`,
      'Delete the objects in it instead.',
    );
  }
  const spec = { resourceAttributes: { verb: 'delete', resource: 'namespaces', name, namespace: name } };
  const { status } = await api.post<{ status: { allowed: boolean } }>(
    '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    { spec },
    { query: { dryRun: 'All' } },
  );
  if (!status.allowed) refuse(`This key may not delete the namespace ${name}.`, 'Ask a Portainer administrator.');
}
