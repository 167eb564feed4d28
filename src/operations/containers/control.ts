// Starting and stopping containers, in the order that shared networks need.
import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { messageOf, refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { containerVerdict } from '../../health/container.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { nodeOf, SWARM_SERVICE, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Result, text } from '../../output/result.ts';
import {
  type ContainerAction,
  containerName,
  hasLostNetwork,
  inspectContainer,
  isUp,
  listContainers,
  networkGuests,
  networkOwner,
  sendAction,
} from '../../portainer/docker/containers.ts';
import { hasStatus, LostReply, orMissing } from '../../portainer/failure.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { guardContainer, lifelineReason } from '../../toolkit/lifeline/docker.ts';
import { containerNaming } from '../../toolkit/locate.ts';
import { pick } from '../../toolkit/pick.ts';
import { describeSettled, settleContainers } from '../../toolkit/waiting/containers.ts';
import { write } from '../../toolkit/write.ts';

export interface Control {
  readonly container: readonly string[];
  readonly environment?: string;
  readonly action: ContainerAction;
  readonly timeout_seconds?: number;
}

interface Step {
  readonly container: ContainerSummary;
  readonly action: ContainerAction;
  /** The container whose network it uses. */
  readonly owner?: ContainerSummary;
  readonly isLifeline?: boolean;
}

interface Report {
  readonly id: string;
  readonly line: string;
  readonly failed: boolean;
  readonly isPending?: boolean;
}

// Those that share a network wait for its owner's health, even past the answer.
const OWNER_LIMIT_MS = 5 * 60_000;
const bringsUp = (action: ContainerAction): boolean => ['start', 'restart', 'unpause'].includes(action);
const namesOf = (containers: readonly ContainerSummary[]): string => containers.map(containerName).join(', ');

export async function controlContainers(ctx: Context, request: Control): Promise<Result> {
  const { environment, named } = await locateAll(ctx, request);
  let all: ContainerSummary[] = [];
  return write(ctx, {
    resource: `container ${namesOf(named)} on ${environment.Name}`,
    check: 'container_list',
    async read() {
      all = await listContainers(ctx, environment);
      return named.map((old) =>
        pick(
          all.filter((each) => nodeOf(each) === nodeOf(old)),
          containerName(old),
          containerNaming,
        ),
      );
    },
    async plan(targets) {
      for (const target of targets) await check(ctx, environment, target, targets, all, request.action);
      return wavesOf(ctx, environment, targets, all, request.action);
    },
    preview: (waves) =>
      text(
        `Would ${waves.map((wave) => wave.map((step) => `${step.action} ${containerName(step.container)}`).join(', ')).join('; then ')}.`,
      ),
    apply: (waves) => run(ctx, environment, waves, request),
  });
}

async function locateAll(
  ctx: Context,
  request: Control,
): Promise<{ environment: Environment; named: ContainerSummary[] }> {
  const lists = new Map<number, Promise<ContainerSummary[]>>();
  const list = (each: Environment): Promise<ContainerSummary[]> => {
    const containers = lists.get(each.Id) ?? listContainers(ctx, each);
    lists.set(each.Id, containers);
    return containers;
  };
  const where = { environment: request.environment, platform: 'docker' } as const;
  const found = [];
  for (const name of request.container) found.push(await locate(ctx, where, name, containerNaming, list));
  const [environment, other] = new Map(found.map((each) => [each.environment.Id, each.environment])).values();
  if (!environment || other)
    refuse(`They are on both ${environment?.Name} and ${other?.Name}.`, 'Make one call for each environment.');
  return { environment, named: [...new Map(found.map(({ value }) => [value.Id, value])).values()] };
}

/** Refuses before anything is sent, so that a call never stops halfway for a reason that could be known. */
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
  if (action === 'stop' || action === 'kill' || action === 'pause') guardContainer(environment, target, all, action);
  if (action === 'pause' || action === 'unpause') return;
  if (action === 'stop' || action === 'kill') {
    const { HostConfig, Mounts } = await inspectContainer(ctx, environment, target);
    if (HostConfig.AutoRemove && Mounts?.some(({ Name }) => /^[\da-f]{64}$/.test(Name ?? '')))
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
  if (action === 'restart' && networkGuests(target, all).some(isUp)) guardContainer(environment, target, all, action);
  if (await hasLostNetwork(ctx, environment, target, all))
    refuse(
      `${name} uses the network of a container that was recreated or removed, so it could not start again.`,
      `Recreate it${stackOf(target.Labels) ? ` with stack_update of ${stackOf(target.Labels)}` : ' on the new container'}.`,
    );
  const owner = networkOwner(target, all);
  if (owner && !isUp(owner) && !targets.includes(owner))
    refuse(`${name} uses the network of ${containerName(owner)}, which is not running.`, 'Name both in container.');
}

/** Groups of steps that run side by side. A network's owner comes up first and goes down last; Portainer goes last of all. */
function wavesOf(
  ctx: Context,
  environment: Environment,
  targets: readonly ContainerSummary[],
  all: readonly ContainerSummary[],
  action: ContainerAction,
): Step[][] {
  const actions = new Map(targets.map((target) => [target, action]));
  for (const owner of targets) {
    const guests = networkGuests(owner, all).filter(isUp);
    const unnamed = guests.filter((guest) => !targets.includes(guest));
    // A container that starts gets a new network, and those that ran in the old one are cut off until they restart.
    if (action === 'restart' || (action === 'start' && !isUp(owner))) {
      for (const guest of guests) actions.set(guest, 'restart');
      if (unnamed.length > 0)
        ctx.note(`Those that use the network of ${containerName(owner)} restart once it is well.`);
    } else if (!bringsUp(action) && unnamed.length > 0) {
      ctx.note(
        `Still running, but cut off until ${containerName(owner)} is back, as they use its network: ${namesOf(unnamed)}.`,
      );
    }
  }
  const steps = [...actions].map(([container, each]): Step => {
    const owner = networkOwner(container, all);
    const isLifeline = each === 'restart' && Boolean(lifelineReason(environment, container, all));
    return { container, action: each, isLifeline, owner: owner && actions.has(owner) ? owner : undefined };
  });
  const ordinary = steps.filter(({ isLifeline }) => !isLifeline);
  const waves = [ordinary.filter(({ owner }) => !owner), ordinary.filter(({ owner }) => owner)];
  const lifelines = steps.filter(({ isLifeline }) => isLifeline).map((step) => [step]);
  return [...(bringsUp(action) ? waves : waves.reverse()), ...lifelines].filter((wave) => wave.length > 0);
}

async function run(
  ctx: Context,
  environment: Environment,
  waves: readonly Step[][],
  request: Control,
): Promise<Result> {
  const reports: Report[] = [];
  const owners = new Set(waves.flat().map(({ owner }) => owner));
  for (const wave of waves) {
    // Without its owner, a container would not come back, or would run outside the VPN that it relies on.
    const isHeld = ({ owner }: Step): boolean => reports.some(({ id, failed }) => failed && id === owner?.Id);
    const held = wave.filter(isHeld).map(({ container }) => ({
      id: container.Id,
      line: `${containerName(container)}: left as it was, without a network`,
      failed: true,
    }));
    const limitMs = wave.some(({ container }) => owners.has(container)) ? OWNER_LIMIT_MS : undefined;
    reports.push(
      ...held,
      ...(await runWave(
        ctx,
        environment,
        wave.filter((step) => !isHeld(step)),
        request,
        limitMs,
      )),
    );
  }
  const failed = reports.some((report) => report.failed);
  return text(reports.map(({ line }) => line).join('\n'), {
    failed,
    notes: [
      reports.some(({ isPending }) => isPending) && 'Not settled yet: check again with container_list.',
      failed && 'Look closer with container_inspect and logs.',
    ],
  });
}

async function runWave(
  ctx: Context,
  environment: Environment,
  wave: readonly Step[],
  { action, timeout_seconds }: Control,
  limitMs: number | undefined,
): Promise<Report[]> {
  const started: ContainerSummary[] = [];
  const others = await pLimit(REQUESTS_AT_ONCE).map(wave, async (step): Promise<Report[]> => {
    const error = await send(ctx, environment, step, timeout_seconds).then(() => undefined, messageOf);
    if (error !== undefined || !bringsUp(action))
      return [{ id: step.container.Id, ...(await stateOf(ctx, environment, step.container, action, error)) }];
    started.push(step.container);
    return [];
  });
  const inOrder = wave.map(({ container }) => container).filter((each) => started.includes(each));
  const settled = (await settleContainers(ctx, environment, inOrder, limitMs)).map((each, index) => ({
    id: inOrder[index]?.Id ?? '',
    line: describeSettled(each),
    failed: each.outcome === 'failed',
    isPending: each.outcome === 'pending',
  }));
  return [...others.flat(), ...settled];
}

async function send(ctx: Context, environment: Environment, step: Step, graceSeconds?: number): Promise<void> {
  const { container, action, isLifeline } = step;
  const isPaused = container.State === 'paused';
  if ((action === 'kill' && !isUp(container)) || (action === 'pause' && isPaused)) return;
  if (action === 'unpause' && container.State === 'running') return;
  ctx.progress(`waiting for ${containerName(container)} to ${action}`);
  if (!isLifeline) return sendAction(ctx, environment, container, action, graceSeconds);
  // The restart takes its own reply with it.
  const startedAt = async (): Promise<string> => (await inspectContainer(ctx, environment, container)).State.StartedAt;
  const before = await startedAt();
  await sendAction(ctx, environment, container, action, graceSeconds).catch((error: unknown) => {
    if (!(error instanceof LostReply) && !hasStatus(error, 500, 502, 503)) throw error;
  });
  const after = await poll(
    () => startedAt().catch(() => before),
    (now) => now !== before,
  );
  if (after === before) throw new Error('The restart was sent, but it does not answer yet. Do not repeat it.');
}

const STOP_SHOWS_WITHIN_MS = 5000;

async function stateOf(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  action: ContainerAction,
  error: string | undefined,
): Promise<Omit<Report, 'id'>> {
  const name = containerName(container);
  const wanted = action === 'pause' ? /^paused$/ : /^(exited|created|dead)$/;
  try {
    const now = await poll(
      () => orMissing(inspectContainer(ctx, environment, container)),
      (each) => !each || error !== undefined || (wanted.test(each.State.Status) && !each.HostConfig.AutoRemove),
      action === 'pause' ? 0 : STOP_SHOWS_WITHIN_MS,
    );
    if (!now) return { line: `${name}: stopped, and removed itself`, failed: bringsUp(action) };
    const line = describeSettled({ name, verdict: containerVerdict(now), evidence: error ? [error] : [] });
    return { line, failed: error !== undefined || !wanted.test(now.State.Status) };
  } catch (unread) {
    return { line: `${name}: state unknown. ${error ?? messageOf(unread)}`, failed: true };
  }
}
