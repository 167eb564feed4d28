// Taking an existing stack to another state: keep the old state, pull, deploy, and then report or put back.

import { isDeepStrictEqual } from 'node:util';
import { byName } from '../../../base/collections.ts';
import { Refusal, ToolError } from '../../../base/errors.ts';
import { projectOf } from '../../../compose/project.ts';
import { type Service, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import type { Result } from '../../../output/result.ts';
import { DEPLOY_LIMIT_MS } from '../../../portainer/stacks/deploying.ts';
import { isSwarmTaskFailure } from '../../../portainer/stacks/requests.ts';
import { readStored, type Stored, sourceOf } from '../../../portainer/stacks/stored.ts';
import type { Watchdog } from '../../../toolkit/lifeline/watchdog.ts';
import { StartOver } from '../../../toolkit/write.ts';
import type { Replaced } from '../../data/backups/replace.ts';
import { replaceData } from '../../data/backups/replace.ts';
import { keptAside } from '../../data/backups/restore-plan.ts';
import { awaitHealthAgain } from '../../data/hold.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { ComposeRuntime } from '../runtime/compose.ts';
import { NOTHING_PULLED, type Pulled, pullFor } from '../runtime/host-images.ts';
import { newFaults } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { backUpFirst } from './backup.ts';
import { composeDeployer } from './compose-deployer.ts';
import { conclude } from './conclude.ts';
import type { Deployed, Deployer } from './deployer.ts';
import { hasSameRecord } from './deployer.ts';
import { saveGitTarget } from './git-target.ts';
import { orchestratedDeployer } from './orchestrated-deployer.ts';
import { reportOvertaken, withTheirChanges } from './other-writers.ts';
import { watchingProxies } from './own-proxy.ts';
import type { Redeploy } from './plan.ts';
import { planRedeploy, seenOf } from './plan.ts';
import { restore } from './restore.ts';

export async function redeploy(plan: Redeploy, session: Session): Promise<Result> {
  const base = await keep(session.history, session, plan.before, AS_FOUND);

  const pulled = await pull(plan, session);
  let isSent = false;
  try {
    const paused = await backUpFirst(plan, session);
    return await watchingProxies(session, plan.proxies ?? [], seenOf(plan), async (watchdog) => {
      const deployer = await prepare(plan, session);
      const replaced = plan.restore && (await replaceData(session.ctx, plan.restore));
      isSent = true;
      return deploy(plan, session, { base, pulled, watchdog, deployer: withData(session, deployer, paused, replaced) });
    });
  } catch (error) {
    if (!isSent) await pulled.undo();
    throw error;
  }
}

/** A put-back must find the data, and the health of what was paused, as they were. */
function withData(
  { ctx, environment }: Session,
  deployer: Deployer,
  paused: readonly ContainerSummary[],
  replaced?: Replaced,
): Deployer {
  return {
    async deploy(pulled) {
      const deployed = await deployer.deploy(pulled);
      if (replaced?.undo && !deployed.failure) ctx.note(keptAside(replaced.undo));
      return deployed;
    },
    async putBack(left, attempt) {
      if (replaced && (await attempt(replaced.revert()))) ctx.note('The data is as it was before this call.');
      else if (replaced?.undo) ctx.note(keptAside(replaced.undo));
      await awaitHealthAgain(ctx, environment, paused);
      return deployer.putBack(left, attempt);
    },
  };
}

interface Prepared {
  /** The revision that holds the state before. */
  readonly base?: number;
  readonly pulled: Pulled;
  readonly deployer: Deployer;
  readonly watchdog?: Watchdog;
}

const CUT_OFF = 'our connection did not come back through the proxy, so a helper on the host brought the old one back';

async function deploy(
  plan: Redeploy,
  session: Session,
  { base, pulled, deployer, watchdog }: Prepared,
): Promise<Result> {
  const deployed = await deployer.deploy(pulled).catch(async (error: unknown): Promise<Deployed> => {
    if (!(error instanceof ToolError) || error instanceof StartOver) throw error;
    // Services may have been stopped or removed for a request that Portainer then turned down.
    const [stored, now] = await Promise.all([
      readStored(session.ctx, session.stack, DEPLOY_LIMIT_MS),
      session.runtime.observe(session.source),
    ]);
    const facts = (states: readonly ServiceState[]): unknown =>
      states.map(({ instance, running }) => [instance, running]);
    if (
      plan.restore ||
      !hasSameRecord(stored, session, session.source) ||
      !isDeepStrictEqual(facts(now), facts(plan.before))
    )
      return { stored, after: [], failure: error.problem };
    await pulled.undo();
    throw error;
  });
  const { stored, after, failure = '' } = deployed;
  const now = await (failure ? session.authorship.read() : session.authorship.confirm());
  if (session.authorship.isOvertaken) return reportOvertaken(session, plan.source, now, deployed.failure);
  if (await watchdog?.hasActed())
    return restore(session, plan, { reason: failure || CUT_OFF, stored, deployer, pulled });
  const rejected = newFaults(after, plan.before).filter(({ isRejected }) => isRejected);
  if (rejected.length === 0 && (!failure || isSwarmTaskFailure(failure))) {
    const theirs = session.authorship.overwritten.at(-1);
    const result = await conclude(plan, session, deployed, base);
    return (theirs && !result.failed && (await restoreTheirs(plan, session, deployed, theirs))) || result;
  }
  const reason =
    rejected.map(({ name, image, state }) => `${name} (${image?.reference}): ${state}`).join('; ') || failure;
  return restore(session, plan, { reason, stored, deployer, pulled });
}

/** Deploys both changes, where ours replaced one that it does not clash with. */
async function restoreTheirs(
  plan: Redeploy,
  session: Session,
  { stored, after }: Deployed,
  theirs: Stored,
): Promise<Result | undefined> {
  const ours = sourceOf(stored);
  const source = withTheirChanges(session.source, ours, sourceOf(theirs));
  if (!source) return undefined;
  const next = { ...session, ...stored, source: ours };
  const lines = [...plan.lines, 'Someone else saved the stack at the same moment. It now holds both changes.'];
  const event = { event: 'update', summary: "someone else's change, restored" } as const;
  const merged = await planRedeploy(next, { source, lines, event, verb: plan.verb, notes: plan.notes }, after).catch(
    (error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
    },
  );
  return merged ? redeploy(merged, next) : undefined;
}

/** Portainer's own pull recreates every container, and its failure can remove them all. Ours does neither. */
async function pull({ source, git, before, starts, pull: wanted = [] }: Redeploy, session: Session): Promise<Pulled> {
  if (starts === 'only' && source.isFileFixed) return NOTHING_PULLED;
  if (source.type === 'kubernetes') return NOTHING_PULLED;
  const services = withUnreadServices(git?.seen ?? source, before);
  const isSure = git?.isSeen !== false;
  const refresh = wanted !== 'all' ? wanted : isSure ? services.map(({ name }) => name) : [];
  const earlier = byName(servicesOf(session.source));
  // Without the repository's files, the last deployed one is a guess that holds only for what the caller named.
  const isNamed = ({ name, image }: Service): boolean => refresh.includes(name) || image !== earlier.get(name)?.image;
  return pullFor(
    session.ctx,
    session.environment,
    isSure ? services : services.filter(isNamed),
    refresh,
    source.type === 'swarm',
  );
}

/** Where a part of the stack is in a file that cannot be read, what runs tells its services and their images. */
function withUnreadServices(source: StackSource, states: readonly ServiceState[]): Service[] {
  const services = byName(servicesOf(source));
  if (projectOf(source).unread.length === 0) return [...services.values()];
  for (const { name, image } of states) {
    const known = services.get(name) ?? { name, replicas: 1, ports: [], hasRestartPolicy: false };
    if (image && !services.get(name)?.image)
      services.set(name, { ...known, image: image.reference, isPullable: Boolean(image.digest) });
  }
  return [...services.values()];
}

async function prepare(plan: Redeploy, session: Session): Promise<Deployer> {
  const { runtime, source, authorship } = session;
  // A pull can take minutes.
  await authorship.expectUnchanged();
  const repository = plan.git && (await saveGitTarget(session, plan.git, source));
  return runtime instanceof ComposeRuntime
    ? composeDeployer(session, plan, repository)
    : orchestratedDeployer(session, plan, runtime, repository);
}
