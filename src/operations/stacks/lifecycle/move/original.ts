// A stack as it ran before a move: holding it still, bringing it back, and making a new deploy run as it did.

import { byName } from '../../../../base/collections.ts';
import { toolError } from '../../../../base/errors.ts';
import type { Attachment } from '../../../../compose/keep-storage.ts';
import { SWARM_STACK } from '../../../../model/docker-labels.ts';
import { isUp, listContainers } from '../../../../portainer/docker/containers.ts';
import { blockingFailure, isSwarmTaskFailure, setRunning } from '../../../../portainer/stacks/requests.ts';
import { halt } from '../../../data/hold.ts';
import { ComposeRuntime } from '../../runtime/compose.ts';
import { ComposeProject } from '../../runtime/compose-project.ts';
import { reattach } from '../../runtime/reattach.ts';
import { readBuilt, rebuild } from '../../runtime/rebuild.ts';
import { keptReplicas, scaledSince } from '../../runtime/replicas.ts';
import type { ServiceState } from '../../runtime/runtime.ts';
import { SwarmRuntime } from '../../runtime/swarm.ts';
import type { Session } from '../../session.ts';
import type { Verdict } from '../trial.ts';
import { awaitVerdict } from '../trial.ts';
import type { Site } from './site.ts';

export interface Original {
  /** Stops all of it, so that nothing acts on data that is about to be another's. */
  stop(): Promise<void>;
  /** Whether someone, or a reboot, has started a part of it since. Swarm starts no service that cannot be placed. */
  hasRunSince?(): Promise<boolean>;
  /** Has it run again under a record that has not moved, also where its containers or services have gone. */
  revive(): Promise<Verdict>;
  /** Gives a fresh deploy these anonymous volumes and the original's stops and replica counts, and judges it. */
  continueAt(site: Site, anonymous: readonly Attachment[]): Promise<Verdict>;
}

/** `anonymous` are the volumes that its file does not name. */
export function captureOriginal(
  session: Session,
  before: readonly ServiceState[],
  anonymous: readonly Attachment[],
): Promise<Original> {
  return session.source.type === 'swarm' ? captureSwarm(session, before, anonymous) : captureCompose(session, before);
}

async function captureCompose(session: Session, before: readonly ServiceState[]): Promise<Original> {
  const { ctx, environment, stack, source } = session;
  const project = new ComposeProject(ctx, environment, stack.Name);
  const built = await readBuilt(project, source);
  const stopped = await project.stoppedAmong(await project.containers());
  const idle = before.flatMap(({ name, running }) => (running === 0 ? name : []));
  const stoppedAt = new Map<string, string>();
  async function judge(site: Site, down: readonly string[]): Promise<Verdict> {
    const runtime = new ComposeRuntime(ctx, site.environment, site.name);
    return awaitVerdict(runtime, source, await runtime.settle(source, [], down), before);
  }
  return {
    async stop() {
      await project.control('stop', () => true);
      for (const { Id, State } of await project.inspect(await project.containers())) stoppedAt.set(Id, State.StartedAt);
    },
    async hasRunSince() {
      const now = await project.inspect(await project.containers());
      return now.some(({ Id, State }) => State.Running || (stoppedAt.get(Id) ?? State.StartedAt) !== State.StartedAt);
    },
    // Portainer's start would run it on empty anonymous volumes, and from a checkout that may be what has just failed.
    async revive() {
      await rebuild(project, built);
      return judge({ environment, name: stack.Name }, idle);
    },
    async continueAt(site, anonymous) {
      const moved = new ComposeProject(ctx, site.environment, site.name);
      await reattach(moved, source, anonymous);
      return judge(site, await moved.stopAgain(stopped));
    },
  };
}

async function captureSwarm(
  { ctx, environment, stack, source }: Session,
  before: readonly ServiceState[],
  own: readonly Attachment[],
): Promise<Original> {
  const home = new SwarmRuntime(ctx, environment, stack.Name);
  const restoreSpecs = await home.capture();
  const single = (anonymous: readonly Attachment[]): Attachment[] => anonymous.filter(({ mount }) => !mount.replica);
  const judge = async (runtime: SwarmRuntime): Promise<Verdict> =>
    awaitVerdict(runtime, source, await runtime.settle(source, []), before);

  async function continueAt(site: Site, anonymous: readonly Attachment[]): Promise<Verdict> {
    const runtime = new SwarmRuntime(ctx, site.environment, site.name);
    const scaled = scaledSince(before, source);
    for (const { name, live } of scaled) await runtime.scale(source, name, live);
    for (const note of keptReplicas(scaled)) ctx.note(note);
    const named = await runtime.namingVolumes();
    const lacking = single(anonymous).flatMap(({ service }) => (named.includes(service) ? [] : service));
    await runtime.recreate(source, lacking, single(anonymous));
    return judge(runtime);
  }

  return {
    async stop() {
      const tasks = await listContainers(ctx, environment, { label: [`${SWARM_STACK}=${stack.Name}`] });
      await halt(ctx, environment, tasks.filter(isUp), tasks);
    },
    async revive() {
      const now = byName(await home.observe(source));
      if (before.every(({ name, instance }) => !instance || now.get(name)?.instance)) {
        await restoreSpecs(source, single(own));
        return judge(home);
      }
      // Portainer starts only what it stopped itself.
      await setRunning(ctx, stack, 'stop');
      const failure = await blockingFailure(setRunning(ctx, stack, 'start'));
      if (failure && !isSwarmTaskFailure(failure)) toolError(failure, 'See stack_inspect.');
      return continueAt({ environment, name: stack.Name }, own);
    },
    continueAt,
  };
}
