// Sending a planned start or stop, and seeing what became of each container.

import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { messageOf } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { containerVerdict } from '../../health/container.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import {
  type ContainerAction,
  containerName,
  inspectContainer,
  isUp,
  sendAction,
} from '../../portainer/docker/containers.ts';
import { orMissing } from '../../portainer/failure.ts';
import type { Settled } from '../waiting/containers.ts';
import { settleContainers } from '../waiting/containers.ts';
import type { Step, Waves } from './plan.ts';
import { bringsUp } from './plan.ts';

export interface Controlled extends Settled {
  readonly summary: ContainerSummary;
}

// A later step waits for the health of what it needs, even past the answer.
const AWAITED_LIMIT_MS = 5 * 60_000;

/** The outcomes are in the order of the steps. */
export async function runWaves(
  ctx: Context,
  environment: Environment,
  waves: Waves,
  graceSeconds?: number,
): Promise<Controlled[]> {
  const finish = await sendWaves(ctx, environment, waves, graceSeconds);
  return finish();
}

/** Sends every step, waiting only for what a later one needs. Returns the way to wait for the rest. */
export async function sendWaves(
  ctx: Context,
  environment: Environment,
  waves: Waves,
  graceSeconds?: number,
): Promise<() => Promise<Controlled[]>> {
  const outcomes = new Map<ContainerSummary | undefined, Settled>();
  const untouched = new Set(
    waves
      .flat()
      .flatMap(({ container, action }) => (action === 'start' && container.State === 'running' ? container : [])),
  );
  const settle = async (steps: readonly Step[], limitMs?: number): Promise<void> => {
    const started = steps.map(({ container }) => container).filter((each) => !outcomes.has(each));
    for (const [index, each] of (await settleContainers(ctx, environment, started, limitMs, untouched)).entries())
      outcomes.set(started[index], each);
  };
  for (const wave of waves) {
    await pLimit(REQUESTS_AT_ONCE).map(wave, async (step) => {
      const { container, action, owner } = step;
      // Without its owner, a container would not come back, or would run outside the VPN that it relies on.
      if (outcomes.get(owner)?.outcome === 'failed')
        return void outcomes.set(container, failure(container, 'left as it was, without a network'));
      const error = await send(ctx, environment, step, graceSeconds).then(() => undefined, messageOf);
      if (error !== undefined || !bringsUp(action))
        outcomes.set(container, await stateOf(ctx, environment, container, action, error));
    });
    await settle(
      wave.filter(({ isAwaited }) => isAwaited),
      AWAITED_LIMIT_MS,
    );
  }
  return async () => {
    await settle(waves.flat());
    return waves.flat().map(({ container }) => ({ ...(outcomes.get(container) as Settled), summary: container }));
  };
}

function failure(container: ContainerSummary, state: string, ...evidence: string[]): Settled {
  return { name: containerName(container), outcome: 'failed', verdict: { level: 'fault', state }, evidence };
}

async function send(ctx: Context, environment: Environment, step: Step, graceSeconds?: number): Promise<void> {
  const { container, action } = step;
  const isPaused = container.State === 'paused';
  if ((action === 'kill' && !isUp(container)) || (action === 'pause' && isPaused)) return;
  if (action === 'unpause' && container.State === 'running') return;
  ctx.progress(`waiting for ${containerName(container)} to ${action}`);
  await sendAction(ctx, environment, container, action, graceSeconds);
}

const STOP_SHOWS_WITHIN_MS = 5000;

async function stateOf(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  action: ContainerAction,
  error: string | undefined,
): Promise<Settled> {
  const name = containerName(container);
  const wanted = action === 'pause' ? /^paused$/ : /^(exited|created|dead)$/;
  try {
    const now = await poll(
      () => orMissing(inspectContainer(ctx, environment, container)),
      (each) => !each || error !== undefined || (wanted.test(each.State.Status) && !each.HostConfig.AutoRemove),
      action === 'pause' ? 0 : STOP_SHOWS_WITHIN_MS,
    );
    const hasFailed = now ? error !== undefined || !wanted.test(now.State.Status) : bringsUp(action);
    return {
      name,
      container: now,
      outcome: hasFailed ? 'failed' : 'ok',
      verdict: now ? containerVerdict(now) : { level: 'idle', state: 'stopped, and removed itself' },
      evidence: now && error ? [error] : [],
    };
  } catch (unread) {
    return failure(container, 'state unknown', error ?? messageOf(unread));
  }
}
