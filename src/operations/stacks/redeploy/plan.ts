// What a change to an existing stack is going to do, before any of it is done.

import { refuse } from '../../../base/errors.ts';
import { changedServices, withOtherFiles, withTied } from '../../../compose/recreated.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { some } from '../../../output/format.ts';
import { containerName } from '../../../portainer/docker/containers.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { placeOf } from '../../../portainer/limits/stack-contents.ts';
import { concealVariables } from '../../../portainer/stacks/stored.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { checkStackLimits } from '../../../toolkit/limits.ts';
import type { RestorePlan } from '../../data/backups/restore-plan.ts';
import type { DataChoice } from '../../data/decide.ts';
import type { RevisionEvent } from '../history/format.ts';
import type { Pins } from '../history/revisions.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import { type ByHand, changedByHand } from './by-hand.ts';
import type { GitTarget } from './git-target.ts';
import { refuseCuttingProxy, withProxiesRecreated } from './own-proxy.ts';
import type { StackData } from './stack-data.ts';
import { planStackData } from './stack-data.ts';

export interface Target {
  /** What Portainer is to store. */
  readonly source: StackSource;
  readonly git?: GitTarget;
  /** The services whose images are pulled even though the host has them. */
  readonly pull?: 'all' | readonly string[];
  /** The services that get new containers although nothing of them changes. */
  readonly recreate?: 'all' | readonly string[];
  /** The services whose image the caller named. They get what its tag means on the host. */
  readonly renamedImages?: readonly string[];
  readonly choice?: DataChoice;
  /** `auto` backs up what fits before an image changes, and true insists. By default there is none. */
  readonly backup?: boolean | 'auto';
  /** `only`: what is stored is started, with no new commit. `too`: services that were stopped are started as well. */
  readonly starts?: 'only' | 'too';
  readonly pins?: Pins;
  /** Removes the services that the new file lacks, whatever the stack's prune setting. */
  readonly removesDropped?: boolean;
  readonly event: RevisionEvent;
  readonly verb: string;
  /** What changes, masked. */
  readonly lines: readonly string[];
  readonly notes: readonly (string | false | undefined)[];
}

export interface Redeploy extends Target {
  readonly before: readonly ServiceState[];
  readonly recreate?: readonly string[];
  readonly data: StackData;
  readonly byHand?: ByHand;
  /** The services with a container webhook, which Business Edition ties to the container's id. */
  readonly hooked?: readonly string[];
  /** The services that our own connection goes through. */
  readonly proxies?: readonly string[];
  /** The data that goes back with it. */
  readonly restore?: RestorePlan;
}

/** The checks that need the environment. They change nothing. */
export async function planRedeploy(
  session: Session,
  target: Target,
  before: readonly ServiceState[],
): Promise<Redeploy> {
  const { ctx, environment, stack, runtime } = session;
  concealVariables(ctx, stack.Name, target.source);
  await checkStackLimits(ctx, placeOf(stack), seenOf(target));
  const [byHand, hooked, proxies] = await Promise.all([
    target.source.type === 'compose' ? changedByHand(session) : undefined,
    target.source.type === 'compose' ? withWebhooks(session, before) : [],
    target.source.type === 'kubernetes' ? ([] as string[]) : guardStack(ctx, environment, stack.Name, 'recreate'),
    target.git?.isSeen !== false && runtime.check(target.git?.seen ?? target.source),
  ]);
  const source = seenOf(target);
  if (source.type === 'compose') await refusePaused(session, source);
  const among = (chosen: Target['pull'] = []): readonly string[] =>
    chosen === 'all' ? before.map(({ name }) => name) : chosen;
  const recreate = among(target.recreate);
  const forced = [...recreate, ...among(target.pull)];
  const data = await planStackData(session, before, {
    source,
    choice: target.choice,
    clones: Boolean(target.git),
    forced,
  });
  if (proxies.length === 0) return { ...target, before, byHand, hooked, recreate, data };
  refuseCuttingProxy(session, proxies, source, data);
  const stale = [...recreate, ...withOtherFiles(session.source, source)].filter((name) => proxies.includes(name));
  return {
    ...target,
    source: withProxiesRecreated(session, target.source, stale),
    before,
    byHand,
    hooked,
    recreate,
    data,
    proxies,
  };
}

/** The source as far as it can be known that Compose will see it. */
export const seenOf = ({ git, source }: Target): StackSource => git?.seen ?? source;

/** Compose fails on a paused container that it does not replace, and up to 2.40 Portainer then removes them all. */
async function refusePaused({ ctx, environment, stack, source: stored }: Session, source: StackSource): Promise<void> {
  const paused = (await new ComposeProject(ctx, environment, stack.Name).containers()).filter(
    ({ State }) => State === 'paused',
  );
  if (paused.length === 0 || source.isFileFixed) return;
  const replaced = withTied(source, changedServices(stored, source));
  const blocking = paused.filter(({ Labels }) => !replaced.has(composeService(Labels))).map(containerName);
  if (blocking.length > 0)
    refuse(
      `Compose cannot deploy while ${some(blocking)} is paused. Nothing was changed.`,
      'Unpause or stop it with container_control, then call again.',
    );
}

async function withWebhooks({ ctx, environment }: Session, services: readonly ServiceState[]): Promise<string[]> {
  const query = { filters: JSON.stringify({ EndpointID: environment.Id }) };
  const webhooks = await orMissing(
    ctx.portainer.get<{ ResourceId: string }[] | null>('/webhooks', { query }),
    403,
    404,
  );
  return services.flatMap(({ name, containerIds }) =>
    webhooks?.some(({ ResourceId }) => ResourceId && containerIds?.some((id) => id.startsWith(ResourceId))) ? name : [],
  );
}

export function refuseStopped({ label, stack }: Session): never {
  return refuse(
    `The ${label} is stopped, and Portainer would start it to store this change. Nothing was changed.`,
    `Pass start: true to change and start ${stack.Name}.`,
  );
}
