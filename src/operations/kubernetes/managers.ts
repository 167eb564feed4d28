// Who else writes to an object, and will undo a change made by hand.

import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../base/json.ts';
import type { Autoscaler, KubeObject, Resource } from '../../model/kubernetes.ts';
import { AUTOSCALERS } from '../../model/kubernetes-kinds.ts';
import { kindAndName, refOf, STACK_LABEL } from '../../model/kubernetes-objects.ts';
import { hasStatus, orMissing } from '../../portainer/failure.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { own } from '../../secrets/restore.ts';

/** Our name in an object's managedFields. */
export const MANAGER = 'portainer-mcp';
export const HELM_RELEASE = 'meta.helm.sh/release-name';

export interface Manager {
  readonly name: string;
  /** When it writes the object again. */
  readonly when: string;
  /** Where a lasting change is made. */
  readonly instead: string;
}

/** The tool that deployed the object, going by the marks that each leaves. */
export function deployerOf({ metadata: { labels = {}, annotations = {} } }: KubeObject): Manager | undefined {
  const argo = annotations['argocd.argoproj.io/tracking-id']?.split(':')[0] ?? labels['argocd.argoproj.io/instance'];
  const flux = labels['kustomize.toolkit.fluxcd.io/name'] ?? labels['helm.toolkit.fluxcd.io/name'];
  const [release, stack] = [annotations[HELM_RELEASE], labels[STACK_LABEL]];
  if (argo || flux)
    return { name: argo ? `Argo CD (${argo})` : `Flux (${flux})`, when: 'at its next sync', instead: 'git' };
  if (release) return { name: `the Helm release ${release}`, when: 'at its next upgrade', instead: 'helm_deploy' };
  if (!stack) return undefined;
  const isGit = labels['io.portainer.kubernetes.application.kind'] === 'git';
  return {
    name: `the ${isGit ? 'git ' : ''}stack ${stack}`,
    when: 'at its next deploy',
    instead: isGit ? 'git' : 'stack_update',
  };
}

export function managerOf(object: KubeObject): Manager | undefined {
  const owner = object.metadata.ownerReferences?.find(({ controller }) => controller);
  return owner ? { name: kindAndName(owner), when: 'soon', instead: kindAndName(owner) } : deployerOf(object);
}

export interface ReplicaRange {
  readonly name: string;
  readonly min: number;
  readonly max: number;
}

export async function autoscalerOf(
  cluster: Cluster,
  { kind, metadata }: KubeObject,
): Promise<ReplicaRange | undefined> {
  const all = await orMissing(cluster.list<Autoscaler>(AUTOSCALERS, { namespace: metadata.namespace }), 403, 404);
  const found = all?.find(
    ({ spec }) => spec.scaleTargetRef.kind === kind && spec.scaleTargetRef.name === metadata.name,
  );
  return found && { name: found.metadata.name, min: found.spec.minReplicas ?? 1, max: found.spec.maxReplicas };
}

export const describeAutoscaler = ({ name, min, max }: ReplicaRange): string => `${name} (${min} to ${max} replicas)`;

export async function noteOverwriters(cluster: Cluster, object: KubeObject, changesReplicas: boolean): Promise<void> {
  const named = kindAndName(refOf(object));
  const manager = managerOf(object);
  if (manager) {
    const { name, when, instead } = manager;
    cluster.ctx.note(
      `${named} belongs to ${name}, which may overwrite this ${when}. To keep it, change it through ${instead}.`,
    );
  }
  const autoscaler = changesReplicas && (await autoscalerOf(cluster, object));
  if (autoscaler)
    cluster.ctx.note(`The autoscaler ${describeAutoscaler(autoscaler)} will overwrite the replica count of ${named}.`);
}

export const isHelms = ({ metadata }: KubeObject): boolean => Boolean(metadata.annotations?.[HELM_RELEASE]);

/** Gives up our claim on the fields of a release's object. Helm 4 fails an upgrade that meets another manager's. */
export async function yieldToHelm(cluster: Cluster, resource: Resource, object: KubeObject): Promise<void> {
  if (!isHelms(object) || !object.metadata.managedFields?.some(({ manager }) => manager === MANAGER)) return;
  await patchObject(cluster, resource, object, ({ metadata }) => {
    const others = metadata.managedFields?.filter(({ manager }) => manager !== MANAGER) ?? [];
    // An empty list would be ignored.
    return { metadata: { managedFields: others.length > 0 ? others : [{}] } };
  });
}

/** The JSON merge patch that makes `to` of `from`. */
export function mergePatch(from: object, to: object): object {
  const entries = [...new Set([...Object.keys(from), ...Object.keys(to)])].flatMap((key) => {
    const [old, fresh] = [own(from, key), own(to, key)];
    if (isDeepStrictEqual(old, fresh)) return [];
    return [[key, isRecord(old) && isRecord(fresh) ? mergePatch(old, fresh) : (fresh ?? null)]];
  });
  return Object.fromEntries(entries);
}

const MOST_SENDS = 8;

/** Sends the merge patch that `patchOf` makes for an object, and makes it anew if the object has changed meanwhile. */
export async function patchObject(
  cluster: Cluster,
  resource: Resource,
  object: KubeObject,
  patchOf: (stored: KubeObject) => object,
  dryRun = false,
): Promise<{ before: KubeObject; after: KubeObject }> {
  const path = cluster.path(resource, object.metadata);
  const options = {
    headers: { 'content-type': 'application/merge-patch+json' },
    query: { fieldManager: MANAGER, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined },
  };
  for (let [before, sends] = [object, 1]; ; sends++) {
    const patch = patchOf(before);
    const metadata = { ...(own(patch, 'metadata') as object), resourceVersion: before.metadata.resourceVersion };
    try {
      return { before, after: await cluster.api.patch<KubeObject>(path, { ...patch, metadata }, options) };
    } catch (error) {
      if (sends === MOST_SENDS || !hasStatus(error, 409)) throw error;
      before = await cluster.api.get<KubeObject>(path);
    }
  }
}
