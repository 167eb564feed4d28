// Why a claim has no volume.
import type { Claim, PersistentVolume } from '../../model/kubernetes.ts';
import { STORAGE_CLASSES, VOLUMES } from '../../model/kubernetes-kinds.ts';
import { quantity } from '../../model/kubernetes-quantity.ts';
import { some } from '../../output/format.ts';
import { objectVerdict } from '../kubernetes.ts';
import { ago, type Check } from './finding.ts';
import { type ClusterFacts, inspectCall, subjectOf, workloadsIn } from './kubernetes-facts.ts';

function misfits({ spec: wanted }: Claim, { spec: offered }: PersistentVolume): string[] {
  const { storageClassName = '', capacity, accessModes = [] } = offered;
  return [
    storageClassName !== (wanted.storageClassName ?? '') && `class ${storageClassName || 'none'}`,
    quantity(capacity?.storage) < quantity(wanted.resources?.requests?.storage) && `only ${capacity?.storage}`,
    wanted.accessModes?.some((mode) => !accessModes.includes(mode)) && `only ${accessModes.join(', ')}`,
  ].filter((each) => typeof each === 'string');
}

/** The volumes that no claim holds, nearest first, each with what keeps it from this one. */
function freeVolumes(claim: Claim, { inventory }: ClusterFacts): string[] {
  return inventory
    .all<PersistentVolume>(VOLUMES)
    .filter(({ status }) => status?.phase !== 'Bound')
    .map((volume) => ({
      name: volume.metadata.name,
      why: [
        ...misfits(claim, volume),
        ...(volume.status?.phase === 'Available' ? [] : [`phase ${volume.status?.phase}`]),
      ],
    }))
    .filter(({ why }) => why.length > 0)
    .sort((a, b) => a.why.length - b.why.length)
    .map(({ name, why }) => `${name} has ${why.join(' and ')}`);
}

function whyPending(claim: Claim, said: string, { inventory }: ClusterFacts): string {
  const { storageClassName, volumeName } = claim.spec;
  if (volumeName && inventory.lacks(VOLUMES, volumeName)) return inventory.absence(VOLUMES, volumeName);
  // A class may be only a label that pairs claims with volumes made by hand.
  const isPaired = inventory
    .all<PersistentVolume>(VOLUMES)
    .some(({ spec }) => spec.storageClassName === storageClassName);
  if (isPaired || volumeName) return 'no free volume fits it';
  if (!storageClassName) return 'it names no storage class, the cluster has no default one, and no free volume fits it';
  const isMissing = inventory.lacks(STORAGE_CLASSES, storageClassName) || /storageclass.* not found/.test(said);
  return isMissing
    ? inventory.absence(STORAGE_CLASSES, storageClassName)
    : `the provisioner of the class ${storageClassName} has made no volume`;
}

export const unboundClaim: Check<Claim, ClusterFacts> = (claim, cluster) => {
  const { state } = objectVerdict(claim);
  const [event] = cluster.eventsOf(claim);
  if (state !== 'Pending' && state !== 'Lost') return undefined;
  // Many storage classes make a volume only once a pod needs it.
  if (/^WaitFor/.test(event?.reason ?? '')) return undefined;
  const subject = subjectOf(claim);
  const { resources, accessModes } = claim.spec;
  const users = workloadsIn(cluster, subject.namespace).filter(({ pods }) =>
    pods.some(({ pod }) =>
      pod.spec.volumes?.some((volume) => volume.persistentVolumeClaim?.claimName === subject.name),
    ),
  );
  const free = state === 'Pending' ? freeVolumes(claim, cluster) : [];
  return {
    severity: state === 'Lost' || /Failed|Mismatch/.test(event?.reason ?? '') ? 'error' : 'warning',
    subject,
    involves: users.map((each) => each.subject),
    problem: 'claim not bound',
    evidence: [
      `${state}, created ${ago(claim.metadata.creationTimestamp)}`,
      resources?.requests && `asks for ${resources.requests.storage} ${accessModes?.join(', ')}`,
      free.length > 0 && `of the free volumes, ${some(free, 2)}`,
      event?.message,
    ],
    cause: state === 'Lost' ? 'its volume was deleted' : whyPending(claim, event?.message ?? '', cluster),
    next: inspectCall(subject),
  };
};
