// The guards and the order for starting and stopping containers, whichever tool asks.

import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { dependencies, SWARM_SERVICE, serviceOf, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { isAnonymous, storageMounts } from '../../model/storage.ts';
import type { ContainerAction } from '../../portainer/docker/containers.ts';
import {
  containerName,
  hasLostNetwork,
  inspectContainer,
  isUp,
  networkGuests,
  networkOwner,
} from '../../portainer/docker/containers.ts';
import { guardContainer, lifelineReason } from '../lifeline/docker.ts';
import type { Lock } from '../locks.ts';
import { containerLocks } from '../locks.ts';

export interface Step {
  readonly container: ContainerSummary;
  readonly action: ContainerAction;
  /** The container whose network it uses. */
  readonly owner?: ContainerSummary;
  /** It restarts Portainer or its agent. */
  readonly isLifeline?: boolean;
  /** A later step needs it to be well first. */
  readonly isAwaited?: boolean;
}

/** Groups of steps that run side by side. */
export type Waves = readonly (readonly Step[])[];

/** Refuses before anything is sent, so that a call never stops halfway for a reason that could be known. */
export async function planControl(
  ctx: Context,
  environment: Environment,
  targets: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
  action: ContainerAction,
): Promise<Waves> {
  for (const target of targets) await check(ctx, environment, target, targets, all, action);
  for (const owner of targets) {
    const unnamed = networkGuests(owner, all).filter((guest) => isUp(guest) && !targets.includes(guest));
    if (unnamed.length === 0) continue;
    if (getsNewNetwork(owner, action))
      ctx.note(`Those on the network of ${containerName(owner)} go after it, and so join its new one.`);
    else if (!bringsUp(action))
      ctx.note(
        `Still running, but cut off until ${containerName(owner)} is back, as they use its network: ${namesOf(unnamed)}.`,
      );
  }
  return orderControl(environment, targets, all, action);
}

/** Those that ran in its old network are then cut off until they restart. */
const getsNewNetwork = (owner: ContainerSummary, action: ContainerAction): boolean =>
  action === 'restart' || (action === 'start' && !isUp(owner));

export const locksOfWaves = (environment: Environment, waves: Waves): Lock[] =>
  waves.flat().flatMap(({ container }) => containerLocks(environment, container));
export const bringsUp = (action: ContainerAction): boolean => ['start', 'restart', 'unpause'].includes(action);
export const namesOf = (containers: readonly ContainerSummary[]): string => containers.map(containerName).join(', ');

async function check(
  ctx: Context,
  environment: Environment,
  target: ContainerSummary,
  targets: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
  action: ContainerAction,
): Promise<void> {
  const name = containerName(target);
  const service = target.Labels?.[SWARM_SERVICE];
  if (action === 'stop' || action === 'kill' || action === 'pause')
    await guardContainer(ctx, environment, target, all, action);
  if (action === 'pause' || action === 'unpause') return;
  if (action === 'stop' || action === 'kill') {
    const { HostConfig, Mounts } = await inspectContainer(ctx, environment, target);
    if (HostConfig.AutoRemove && storageMounts(Mounts).some(isAnonymous))
      refuse(
        `${name} removes itself when it stops, and with it the data in its anonymous volumes.`,
        'Use docker_remove with force, which keeps the volumes.',
      );
    if (service) ctx.note(`Swarm replaces ${name}. To stop ${service}, use service_update with replicas: 0.`);
    return;
  }
  if (service)
    refuse(
      `${name} is a task of the Swarm service ${service}.`,
      `Use service_update with service ${service} and action restart.`,
    );
  if (action === 'start' && target.State === 'paused') refuse(`${name} is paused.`, 'Use action unpause.');
  if (action === 'restart' && networkGuests(target, all).some(isUp))
    await guardContainer(ctx, environment, target, all, action);
  if (await hasLostNetwork(ctx, environment, target, all))
    refuse(
      `${name} uses the network of a container that was recreated or removed, so it could not start again.`,
      `Recreate it with ${stackOf(target.Labels) ? `stack_update of ${stackOf(target.Labels)}` : 'container_update, and add_networks: ["container:<the new one>"]'}.`,
    );
  const owner = networkOwner(target, all);
  if (owner && !isUp(owner) && !targets.includes(owner))
    refuse(`${name} uses the network of ${containerName(owner)}, which is not running.`, 'Name both in container.');
}

/** What others need comes up first and goes down last. Portainer goes last of all. */
export function orderControl(
  environment: Environment,
  targets: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
  action: ContainerAction,
): Step[][] {
  const actions = new Map(targets.map((target) => [target, action]));
  for (const owner of targets.filter((each) => getsNewNetwork(each, action)))
    for (const guest of networkGuests(owner, all).filter(isUp)) actions.set(guest, 'restart');
  const acted = [...actions.keys()];
  const stepsBefore = depthOf(acted);
  const awaited = new Set(
    acted.flatMap((each) => needsOf(each, acted, 'service_healthy', 'service_completed_successfully')),
  );
  const steps = [...actions].map(([container, each]): Step => {
    const owner = networkOwner(container, all);
    const isLifeline = each === 'restart' && Boolean(lifelineReason(environment, container, all));
    return {
      container,
      action: each,
      isLifeline,
      isAwaited: awaited.has(container),
      owner: owner && actions.has(owner) ? owner : undefined,
    };
  });
  const ordinary = steps.filter(({ isLifeline }) => !isLifeline);
  const waves = [...groupBy(ordinary, ({ container }) => stepsBefore(container))]
    .sort(([a], [b]) => a - b)
    .map(([, wave]) => wave);
  const lifelines = steps.filter(({ isLifeline }) => isLifeline).map((step) => [step]);
  return [...(bringsUp(action) ? waves : waves.reverse()), ...lifelines].filter((wave) => wave.length > 0);
}

/** Those of `among` that lend it their network, or that its Compose file makes it depend on. */
function needsOf(
  container: ContainerSummary,
  among: readonly ContainerSummary[],
  ...conditions: string[]
): ContainerSummary[] {
  const owner = networkOwner(container, among);
  const services = dependencies(container, ...conditions);
  const isNeeded = ({ Labels }: ContainerSummary): boolean =>
    stackOf(Labels) === stackOf(container.Labels) && services.includes(serviceOf(Labels) ?? '');
  return [...(owner ? [owner] : []), ...(services.length > 0 ? among.filter(isNeeded) : [])];
}

function depthOf(among: readonly ContainerSummary[]): (container: ContainerSummary) => number {
  const depths = new Map<ContainerSummary, number>();
  return function depth(container): number {
    if (!depths.has(container)) {
      // Set first, so that labels which form a cycle end.
      depths.set(container, 0);
      depths.set(container, 1 + Math.max(-1, ...needsOf(container, among).map(depth)));
    }
    return depths.get(container) ?? 0;
  };
}
