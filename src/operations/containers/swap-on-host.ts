// Swapping a container that carries our own connection: once it stops, only a helper on the host can go on.

import { toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isEdge } from '../../health/environment.ts';
import type { Container } from '../../model/docker.ts';
import { nodeOf, retiredName } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { inspectContainer } from '../../portainer/docker/containers.ts';
import { route } from '../../portainer/route.ts';
import { type HostRequest, withWatchdog } from '../../toolkit/lifeline/watchdog.ts';
import { containerEvidence } from '../../toolkit/waiting/containers.ts';

export interface Swap {
  readonly old: Container;
  readonly name: string;
  /** What the new container is called until it takes over. */
  readonly draftName: string;
  newId?: string;
}

const act = (id = '', action: string, query?: HostRequest['query']): HostRequest => ({
  method: 'POST',
  path: route`/containers/${id}/${action}`,
  query,
});

const SECONDS_IF_DOWN = 10;
const SECONDS_TO_CONNECT = 45;

/** The network's owner comes first in `swaps`. If `prove` throws, or we do not get through, the old ones run again. */
export function swapOnHost<T>(
  ctx: Context,
  environment: Environment,
  swaps: readonly Swap[],
  prove: () => Promise<T>,
): Promise<T> {
  const [{ old, newId: ownerId = '' }] = swaps as [Swap];
  const running = swaps.filter((each) => each.old.State.Running);
  const first = [
    ...swaps
      .toReversed()
      .flatMap((each) => [
        act(each.old.Id, 'rename', { name: retiredName(each.name, each.old.Id) }),
        act(each.newId, 'rename', { name: each.name }),
        act(each.old.Id, 'stop'),
      ]),
    ...running.map(({ newId }) => act(newId, 'start')),
  ];
  const back = [
    ...swaps
      .toReversed()
      .flatMap(({ newId, draftName }) => [act(newId, 'stop'), act(newId, 'rename', { name: draftName })]),
    ...swaps.map((each) => act(each.old.Id, 'rename', { name: each.name })),
    ...running.map((each) => act(each.old.Id, 'start')),
  ].map((request) => [request]);
  // An edge agent opens its tunnel only after a check-in or two.
  const long = SECONDS_TO_CONNECT + (isEdge(environment) ? 6 * (environment.EdgeCheckinInterval || 5) : 0);
  const patience = { short: SECONDS_IF_DOWN, long, filters: { id: [ownerId], status: ['running'] } };
  return withWatchdog(ctx, environment, { node: nodeOf(old), first, back, patience }, async (watchdog) => {
    const [proof] = await Promise.allSettled([prove()]);
    if (await watchdog.hasActed()) {
      const evidence = await containerEvidence(
        ctx,
        environment,
        await inspectContainer(ctx, environment, { ...old, Id: ownerId }),
      );
      toolError(['Our connection did not come back through the new container.', ...evidence].join('\n  '), '');
    }
    if (proof.status === 'fulfilled') return proof.value;
    await watchdog.putBack();
    throw proof.reason;
  });
}
