import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { NoSuchRoute } from '../../portainer/failure.ts';
import { isAtLeast } from '../../portainer/version.ts';
import type { Visit } from './sweep.ts';

/** A snapshot also holds the variables of each container that was running. */
export type SnapshotContainer = ContainerSummary & { Env?: string[] | null };
export type SnapshotReader = (visit: Visit) => Promise<SnapshotContainer[] | undefined>;

const RAW_SNAPSHOTS_GONE = '2.37';

/**
 * Reads an edge device's containers as of its last snapshot. Before 2.37 they come with the environment; since then only
 * Business Edition gives them. Kubernetes snapshots hold no workloads. Where there are none, that is noted as a gap.
 */
export function snapshotReader(ctx: Context): SnapshotReader {
  let isOld: Promise<boolean> | undefined;
  // Asking for the edition can take seconds. The first device tries the route instead, and the others wait for that.
  let hasRoute: Promise<boolean> | undefined;

  async function containersOf({ Id }: Environment): Promise<SnapshotContainer[] | undefined> {
    isOld ??= isAtLeast(ctx, RAW_SNAPSHOTS_GONE).then((isNew) => !isNew);
    if (await isOld) {
      const { Snapshots } = await ctx.portainer.get<Environment>(`/endpoints/${Id}`);
      return (Snapshots?.[0]?.DockerSnapshotRaw?.Containers ?? undefined) as SnapshotContainer[] | undefined;
    }
    if (hasRoute && !(await hasRoute)) return undefined;
    const read = ctx.portainer.get<SnapshotContainer[] | null>(`/docker/${Id}/snapshot/containers`);
    hasRoute ??= read.then(
      () => true,
      (error: unknown) => !(error instanceof NoSuchRoute),
    );
    return (await hasRoute) ? ((await read) ?? undefined) : undefined;
  }

  return async (visit) => {
    const { environment, gaps } = visit;
    const snapshot = environment.Snapshots?.[0];
    const containers =
      snapshot && platformOf(environment) === 'docker'
        ? await visit.optional('its snapshot', containersOf(environment))
        : undefined;
    if (snapshot?.Swarm) gaps.add('Swarm services: not in a snapshot');
    if (containers || snapshot?.ContainerCount === 0) return containers ?? [];
    gaps.add(snapshot ? 'containers: its snapshot gives only counts' : 'workloads: no snapshot of them');
    return undefined;
  };
}
