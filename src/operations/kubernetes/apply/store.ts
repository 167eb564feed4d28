// Sending one object. A stored one gets a single patch, so that a workload rolls out once and never runs half a change.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../../base/json.ts';
import type { KubeObject } from '../../../model/kubernetes.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { type Address, applyAt } from '../../../portainer/kubernetes/manifest.ts';
import { own } from '../../../secrets/restore.ts';
import { MANAGER, patchObject } from '../managers.ts';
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

/** The JSON merge patch that makes `to` of `from`. */
function mergePatch(from: object, to: object): object {
  const entries = [...new Set([...Object.keys(from), ...Object.keys(to)])].flatMap((key) => {
    const [old, fresh] = [own(from, key), own(to, key)];
    if (isDeepStrictEqual(old, fresh)) return [];
    return [[key, isRecord(old) && isRecord(fresh) ? mergePatch(old, fresh) : (fresh ?? null)]];
  });
  return Object.fromEntries(entries);
}
