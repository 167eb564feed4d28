// The volumes that a workload keeps its data on.
import { podTemplateOf } from '../../health/kubernetes.ts';
import type { Claim, PersistentVolume, PodSpec, Workload } from '../../model/kubernetes.ts';
import { CLAIMS, VOLUMES } from '../../model/kubernetes-kinds.ts';
import { orMissing } from '../../portainer/failure.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';

export const claimsIn = (spec: PodSpec | undefined): string[] =>
  spec?.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []) ?? [];

/** A claim of the workload that only one writer may use. One that cannot be read counts as such. */
export async function singleWriterClaim(cluster: Cluster, workload: Workload): Promise<string | undefined> {
  for (const { persistentVolumeClaim: use } of podTemplateOf(workload)?.spec.volumes ?? []) {
    if (!use || use.readOnly) continue;
    const place = { name: use.claimName, namespace: workload.metadata.namespace };
    const claim = await orMissing(cluster.get<Claim>(CLAIMS, place), 403);
    if (!claim?.spec.accessModes?.some((mode) => mode.endsWith('Many'))) return use.claimName;
  }
  return undefined;
}

/** The claims that a StatefulSet has made for its replicas. */
export async function replicaClaims(cluster: Cluster, { metadata, spec }: Workload): Promise<Claim[]> {
  const stems = spec.volumeClaimTemplates?.map((template) => `${template.metadata.name}-${metadata.name}`) ?? [];
  const claims = stems.length > 0 ? await cluster.list<Claim>(CLAIMS, { namespace: metadata.namespace }) : [];
  return claims.filter((claim) => stems.includes(claim.metadata.name.replace(/-\d+$/, '')));
}

/** What becomes of the data when a claim is deleted. */
export async function volumeFate(cluster: Cluster, { metadata, spec }: Claim): Promise<string> {
  const name = spec.volumeName;
  if (!name) return `Goes: the claim ${metadata.name}, which has no volume.`;
  const volume = await orMissing(cluster.get<PersistentVolume>(VOLUMES, { name }), 403);
  const policy = volume?.spec.persistentVolumeReclaimPolicy;
  return policy === 'Retain'
    ? `Stays: the volume ${name} of the claim ${metadata.name}, with its data (Retain).`
    : `${policy ? 'Goes' : 'May go'}: the volume ${name} of the claim ${metadata.name}, and its data for good (${policy ?? 'its policy cannot be read'}).`;
}
