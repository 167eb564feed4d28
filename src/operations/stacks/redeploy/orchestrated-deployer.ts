// Deploying a Swarm or Kubernetes stack, whose services are rejected only after Portainer has accepted them.

import { byName } from '../../../base/collections.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { isFromGit, STATUS } from '../../../model/stacks.ts';
import type { Repository } from '../../../portainer/stacks/git.ts';
import { repositoryOf } from '../../../portainer/stacks/git.ts';
import { isSwarmTaskFailure } from '../../../portainer/stacks/requests.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import { sourceOf } from '../../../portainer/stacks/stored.ts';
import { carry } from '../../data/carry.ts';
import { compareMounts } from '../../data/continuity.ts';
import { keepingVolumes } from '../../data/swarm-volumes.ts';
import type { Pulled } from '../runtime/host-images.ts';
import { scaleAgain, scaledSince, workloadName } from '../runtime/replicas.ts';
import type { Orchestrator, ServiceState } from '../runtime/runtime.ts';
import { isWell } from '../runtime/runtime.ts';
import { SwarmRuntime } from '../runtime/swarm.ts';
import type { Session } from '../session.ts';
import type { Attempt, Deployed, Deployer } from './deployer.ts';
import {
  hasSameRecord,
  isStillNewest,
  readDeployed,
  sendDeploy,
  sendOld,
  takesOverFromDropped,
  undisturbed,
  withStorageInFile,
} from './deployer.ts';
import { restoreGitSettings } from './git-target.ts';
import type { Redeploy } from './plan.ts';
import { seenOf } from './plan.ts';
import { versionOf } from './stack-data.ts';

export async function orchestratedDeployer(
  session: Session,
  plan: Redeploy,
  runtime: Orchestrator,
  repository?: Repository,
): Promise<Deployer> {
  const { ctx, environment, stack } = session;
  const { data, before, pull = [], recreate = [] } = plan;
  const revive = await runtime.capture(session.source);
  const seen = seenOf(plan);
  // A stopped stack's services are gone, and only its history knows how they were scaled.
  const { scales = {} } = (stack.Status === STATUS.stopped && (await session.history.latest(stack))) || {};
  const counted = before.map((state) => ({ ...state, scale: state.scale ?? scales[state.name] }));
  const holding = <T>(work: () => Promise<T>): Promise<T> =>
    keepingVolumes(ctx, environment, [...data.mounts.values()].flat(), work);

  const guarding = <T>(to: StackSource, work: () => Promise<T>): Promise<T> =>
    runtime.guarding ? runtime.guarding(session.source, to, work) : work();

  /** Returns `before` without the services that are now scaling back. */
  async function scaleBack(deployed: StackSource): Promise<ServiceState[]> {
    const scaled = scaledSince(counted, session.source, deployed);
    await scaleAgain(ctx, runtime, deployed, scaled);
    return undisturbed(plan).filter((state) => !scaled.some(({ name }) => name === workloadName(state.name)));
  }

  async function recreateUntouched(deployed: StackSource): Promise<void> {
    if (recreate.length === 0) return;
    const now = byName(await runtime.observe(deployed));
    const untouched = before.filter(
      ({ name, instance }) => recreate.includes(name) && now.get(name)?.instance === instance,
    );
    await runtime.recreate(
      deployed,
      untouched.map(({ name }) => name),
    );
  }

  async function deploy(pulled: Pulled): Promise<Deployed> {
    const source = data.attachments.length > 0 ? withStorageInFile(ctx, plan.source, data.attachments) : plan.source;
    const send = (): Promise<Omit<Deployed, 'after'>> =>
      guarding(seen, async () => ({
        failure: await sendDeploy(session, plan, source, repository),
        stored: await readDeployed(session, plan),
      }));
    await carry(ctx, { environment, stack: stack.Name, copies: data.copies });
    if (takesOverFromDropped(session, plan, seen)) await runtime.removeDropped(session.source, seen);
    const sent = await send();
    if (sent.failure && !isSwarmTaskFailure(sent.failure)) return { ...sent, after: [] };
    const deployed = plan.git ? { ...seen, file: sent.stored.content } : source;
    if (plan.removesDropped) await runtime.removeDropped(session.source, deployed);
    await runtime.runPulled?.(pulled.digests, pull === 'all' ? before.map(({ name }) => name) : pull, before);
    await recreateUntouched(deployed);
    const after = await runtime.settle(deployed, await scaleBack(deployed));
    if (runtime instanceof SwarmRuntime && after.every(isWell))
      await runtime.forgetPrevious(
        [...data.copies, ...(plan.restore?.fills.flatMap(({ part }) => part.uses) ?? [])].map(({ service }) => service),
      );
    if (!sent.failure || !after.every(isWell) || plan.starts === 'only') return { ...sent, after };
    // Portainer may blame a task that failed long ago. Once the services run, the same deploy is accepted and stored.
    const resent = await send();
    return { ...resent, after: await runtime.settle(deployed, await scaleBack(deployed)) };
  }

  /** The services are back first, so that deploying the old file restarts nothing. */
  async function putBack(left: Stored, attempt: Attempt): Promise<StackSource> {
    const version = versionOf(session, session.source);
    const now = byName(await runtime.observe(session.source));
    const isTouched = (service: string): boolean =>
      now.get(service)?.instance !== byName(before).get(service)?.instance;
    const kept = compareMounts(data.mounts, version, version).attachments.filter(
      ({ service, mount }) => !mount.replica && isTouched(service),
    );
    const isRevived = await attempt(revive(plan.git ? sourceOf(left) : plan.source, kept));
    const present = byName(await runtime.observe(session.source));
    const isDamaged = !isRevived || before.some(({ name, instance }) => instance && !present.get(name)?.instance);
    const source = kept.length > 0 ? withStorageInFile(ctx, session.source, kept) : session.source;
    if (!isFromGit(stack)) await attempt(restoreFile(source, left, isDamaged));
    else if (plan.git) await attempt(restoreGit(left));
    await scaleBack(source);
    return source;
  }

  async function restoreFile(source: StackSource, left: Stored, isDamaged: boolean): Promise<void> {
    const isMarkedFailed = left.stack.Status === STATUS.error && stack.Status === STATUS.active;
    if (hasSameRecord(left, session, source) && !isMarkedFailed && !isDamaged && source.type !== 'kubernetes') return;
    // Portainer would find the failed tasks, and refuse the old file for them.
    if (source.type === 'swarm') await runtime.settle(source, []);
    const failure = await guarding(source, () => sendOld(session, source));
    if (failure && !isSwarmTaskFailure(failure)) throw new Error(`the old file does not deploy either: ${failure}`);
  }

  /** A redeploy is used only to bring back the checkout of another reference. */
  async function restoreGit(left: Stored): Promise<void> {
    await restoreGitSettings(session, left.stack);
    const old = repositoryOf(stack);
    if (old && left.content !== session.content && stack.Status !== STATUS.stopped && (await isStillNewest(session)))
      await guarding(session.source, () => sendOld(session, session.source, old));
  }

  return { deploy: (pulled) => holding(() => deploy(pulled)), putBack: (...how) => holding(() => putBack(...how)) };
}
