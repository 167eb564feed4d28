// Changing Swarm services that our own connection goes through.
import type { Context } from '../../context.ts';
import type { Service } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import { route } from '../../portainer/route.ts';
import { type Watchdog, withWatchdog } from '../../toolkit/lifeline/watchdog.ts';

// Another node may have to pull the image first.
const SECONDS_TO_CONNECT = 90;

/** While `work` runs, a helper on a manager gives these services their present specs again if we stop getting through. */
export async function watchingServices<T>(
  ctx: Context,
  environment: Environment,
  services: readonly Service[],
  work: (watchdog: Watchdog) => Promise<T>,
): Promise<T> {
  const manager = (await listNodes(ctx, environment)).find(({ ManagerStatus }) => ManagerStatus?.Leader);
  const back = services.map(({ ID, Spec }) => [
    { method: 'POST', path: route`/services/${ID}/update`, query: { version: '' }, body: Spec } as const,
  ]);
  const patience = { short: SECONDS_TO_CONNECT, long: SECONDS_TO_CONNECT, filters: {} };
  return withWatchdog(ctx, environment, { node: manager?.Description?.Hostname, back, patience }, work);
}
