// Changing limits, the restart policy and networks, for which Docker needs no new container.
import { isDeepStrictEqual } from 'node:util';
import { messageOf, toolError } from '../../base/errors.ts';
import { shortImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Container } from '../../model/docker.ts';
import { isPodmanContainer } from '../../model/docker-engines.ts';
import { updateOnPodman } from '../../model/docker-podman.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { inspectContainer } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { route } from '../../portainer/route.ts';
import { describeSettled, settleContainers } from '../../toolkit/waiting/containers.ts';
import type { Blueprint } from './blueprint.ts';
import { designOf, networkId } from './recreate.ts';
import { LIMIT_KEYS } from './settings.ts';
import type { ContainerUpdate, UpdatePlan } from './update-plan.ts';
import { NOTHING_ASKED, settingChanges } from './update-plan.ts';

export async function changeInPlace(
  ctx: Context,
  environment: Environment,
  plan: UpdatePlan,
  request: ContainerUpdate,
): Promise<Result> {
  const { container, current, next } = plan;
  const { name, blueprint } = current;
  const isCurrent = request.pull && `${name} already runs the newest ${shortImage(next.config.Image)}.`;
  if (isDeepStrictEqual(blueprint, next)) return text(isCurrent || `Nothing to change on ${name}. ${NOTHING_ASKED}`);
  const changed = await applyInPlace(ctx, environment, container, blueprint, next);
  // A lower memory limit can end a process at once.
  const settled =
    changed.includes('Memory') && container.State.Running ? await settleContainers(ctx, environment, [container]) : [];
  const now = await designOf(ctx, environment, await inspectContainer(ctx, environment, container));
  const failed = settled.some(({ outcome }) => outcome === 'failed');
  const lines = [...settingChanges(ctx, blueprint, now.blueprint, request), ...settled.map(describeSettled)];
  return text([`Changed ${name} on ${environment.Name} in place, without a restart.`, ...lines].join('\n'), {
    failed,
    notes: [isCurrent, failed && 'If the new limit is the cause, raise memory again.'],
  });
}

/** Returns the limits that it changed. */
export async function applyInPlace(
  ctx: Context,
  environment: Environment,
  container: Container,
  blueprint: Blueprint,
  next: Blueprint,
): Promise<readonly string[]> {
  await moveNetworks(ctx, environment, container, blueprint.networks, next.networks);
  const changed = LIMIT_KEYS.filter((key) => !isDeepStrictEqual(blueprint.host[key], next.host[key]));
  if (changed.length === 0) return changed;
  // Docker checks a memory limit against the swap limit that comes with it.
  const keys = changed.includes('Memory') ? [...changed, 'MemorySwap' as const] : changed;
  // It takes a policy without a name, which means none, for no change.
  const host = {
    ...next.host,
    RestartPolicy: { ...next.host.RestartPolicy, Name: next.host.RestartPolicy?.Name || 'no' },
  };
  const changes = Object.fromEntries(keys.map((key) => [key, host[key]]));
  await docker(ctx, environment, container)
    .post(
      route`/containers/${container.Id}/update`,
      isPodmanContainer(container) ? updateOnPodman(blueprint.host, changes) : changes,
    )
    .catch(async (error) => {
      await moveNetworks(ctx, environment, container, next.networks, blueprint.networks);
      throw error;
    });
  return changed;
}

/** Joins before it leaves where it can, and takes every step back if one fails. */
async function moveNetworks(
  ctx: Context,
  environment: Environment,
  container: Container,
  from: Blueprint['networks'],
  to: Blueprint['networks'],
): Promise<void> {
  const engine = docker(ctx, environment, container);
  const send = async (name: string, EndpointConfig: object | undefined): Promise<unknown> => {
    const path = route`/networks/${await networkId(engine, name)}/${EndpointConfig ? 'connect' : 'disconnect'}`;
    // Podman's answer is not JSON.
    return engine.request('POST', path, { body: { Container: container.Id, EndpointConfig } });
  };
  // A connect that fails can leave its address in the settings, where it breaks the next start. Only one that works replaces it.
  const leave = async (name: string): Promise<void> => {
    for (const attachment of [{}, undefined]) await send(name, attachment).catch(() => {});
  };
  const undo: (() => Promise<unknown>)[] = [];
  try {
    for (const name of new Set([...Object.keys(to), ...Object.keys(from)])) {
      if (isDeepStrictEqual(from[name], to[name])) continue;
      if (from[name]) await send(name, undefined).then(() => undo.push(() => send(name, from[name])));
      if (to[name]) undo.push(() => leave(name));
      if (to[name]) await send(name, to[name]);
    }
  } catch (error) {
    for (const step of undo.reverse()) await step();
    toolError(`${messageOf(error)} Its networks are as before.`, 'Check the network with docker_list, and try again.');
  }
}
