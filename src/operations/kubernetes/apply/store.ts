// Sending one object. A stored one gets a single patch, so that a workload rolls out once and never runs half a change.
import type { KubeObject } from '../../../model/kubernetes.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { type Address, applyAt } from '../../../portainer/kubernetes/manifest.ts';
import { MANAGER, mergePatch, patchObject } from '../managers.ts';
import { type Merged, mergeObject, toCreate } from './merge.ts';

export interface Stored extends Pick<Merged, 'kept' | 'spared'> {
  readonly before?: KubeObject;
  readonly after: KubeObject;
}

export async function storeObject(
  cluster: Cluster,
  address: Address,
  sent: KubeObject,
  live: KubeObject | undefined,
  { prune, dryRun }: { prune?: boolean; dryRun?: boolean },
): Promise<Stored> {
  if (!live || !address.resource)
    return {
      after: await applyAt(cluster, address, toCreate(sent), { manager: MANAGER, dryRun }),
      kept: [],
      spared: [],
    };
  const placed = { ...sent, metadata: { ...sent.metadata, namespace: address.namespace } };
  const patchOf = (stored: KubeObject): object => mergePatch(stored, mergeObject(placed, stored, prune).object);
  const { before, after } = await patchObject(cluster, address.resource, live, patchOf, dryRun);
  const { kept, spared } = mergeObject(placed, before, prune);
  return { before, after, kept, spared };
}
