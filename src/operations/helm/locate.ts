import type { Context } from '../../context.ts';
import type { ReleaseName, ReleaseSummary } from '../../model/helm.ts';
import { listReleases, naming, storedReleases } from '../../portainer/helm/releases.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { kubernetes, refuseUnroutable, UNROUTABLE } from '../../portainer/kubernetes/cluster.ts';
import { locate } from '../../toolkit/fan-out.ts';
import type { Where } from '../kubernetes/locate.ts';

export interface LocatedRelease {
  readonly cluster: Cluster;
  readonly named: ReleaseName;
}

export async function locateRelease(ctx: Context, where: Where, wanted: string): Promise<LocatedRelease> {
  const found = await locate(ctx, { environment: where.environment, platform: 'kubernetes' }, wanted, naming, (each) =>
    where.namespace ? listReleases(ctx, each, where.namespace) : storedReleases(kubernetes(ctx, each)),
  );
  const { name, namespace } = found.value;
  if (namespace === UNROUTABLE) refuseUnroutable();
  return { cluster: kubernetes(ctx, found.environment), named: { name, namespace } };
}

export async function findRelease(
  { ctx, environment }: Cluster,
  { name, namespace }: ReleaseName,
): Promise<ReleaseSummary | undefined> {
  return (await listReleases(ctx, environment, namespace)).find((each) => each.name === name);
}
