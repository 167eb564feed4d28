// A rolling update runs the old and the new pod side by side, which damages data that takes one writer.
import { isDeepStrictEqual } from 'node:util';
import { isWorkload } from '../../health/kubernetes.ts';
import type { KubeObject, Workload } from '../../model/kubernetes.ts';
import { DEPLOYMENTS, isKind } from '../../model/kubernetes-kinds.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { own } from '../../secrets/restore.ts';
import { singleWriterClaim } from './claims.ts';
import { patchSpec, sendWorkloadSpec } from './control/send-spec.ts';

const surges = (object: KubeObject): object is Workload =>
  isWorkload(object) &&
  isKind(object, DEPLOYMENTS) &&
  object.spec.strategy?.type !== 'Recreate' &&
  object.spec.replicas === 1;

/** The claim on which this object's next rollout would run two pods. */
export const exclusiveClaim = async (cluster: Cluster, object: KubeObject): Promise<string | undefined> =>
  surges(object) && !object.spec.paused ? singleWriterClaim(cluster, object) : undefined;

export const oneWriterNote = (claim: string): string =>
  `The claim ${claim} takes one writer, so the old pod stops before the new one starts.`;

export const rollsOut = (before: KubeObject, after: KubeObject): boolean =>
  !isDeepStrictEqual(own(before.spec, 'template'), own(after.spec, 'template'));

/** Resumes a Deployment that was changed while we had it paused. Returns what is stored, unless it is gone. */
export async function resumeAlone(cluster: Cluster, before: KubeObject, claim: string): Promise<Workload | undefined> {
  const object = await cluster.get<Workload>(DEPLOYMENTS, before.metadata);
  if (!object?.spec.paused) return object;
  const isExclusive = surges(object) && rollsOut(before, object);
  if (isExclusive) cluster.ctx.note(oneWriterNote(claim));
  return sendWorkloadSpec({ cluster, resource: DEPLOYMENTS, object }, { ...object.spec, paused: false }, isExclusive);
}

/**
 * For a change that Helm or Portainer sends, whose manifest may set any strategy. The Deployments at risk are paused
 * during `work`, so that it starts no pod. `declared` gives the objects of that manifest.
 */
export async function withOneWriter<T>(
  cluster: Cluster,
  live: readonly KubeObject[],
  declared: () => Promise<readonly KubeObject[]>,
  work: () => Promise<T>,
): Promise<T> {
  const atRisk: [KubeObject, string][] = [];
  for (const object of live) {
    const claim = await exclusiveClaim(cluster, object);
    if (claim) atRisk.push([object, claim]);
  }
  if (atRisk.length === 0) return work();
  const staysPaused = (await declared()).filter((each) => isKind(each, DEPLOYMENTS) && own(each.spec, 'paused'));
  const held = atRisk.filter(([object]) => !staysPaused.some(({ metadata }) => metadata.name === object.metadata.name));
  try {
    for (const [object] of held) await patchSpec({ cluster, resource: DEPLOYMENTS, object }, { paused: true });
    return await work();
  } finally {
    for (const [object, claim] of held) await resumeAlone(cluster, object, claim);
  }
}
