// What a change to an existing stack is going to do, before any of it is done.

import { byName } from '../../../base/collections.ts';
import { refuse } from '../../../base/errors.ts';
import { changedServices, withOtherFiles, withTied } from '../../../compose/recreated.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { containerName } from '../../../portainer/docker/containers.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { concealVariables } from '../../../portainer/stacks/stored.ts';
import { maskedFileDiff } from '../../../secrets/diff.ts';
import { guardStack, PROXY } from '../../../toolkit/lifeline/docker.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import type { DataChoice } from '../../data/decide.ts';
import type { RevisionEvent } from '../history/format.ts';
import type { Pins } from '../history/revisions.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import { whatToWrite } from '../runtime/reattach.ts';
import { keptReplicas, scaledSince } from '../runtime/replicas.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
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
  /** The services with a container webhook, which Business Edition ties to the container's id. */
  readonly hooked?: readonly string[];
  /** The services that our own connection goes through. */
  readonly proxies?: readonly string[];
}

/** The checks that need the environment. They change nothing. */
export async function planRedeploy(
  session: Session,
  target: Target,
  before: readonly ServiceState[],
): Promise<Redeploy> {
  const { ctx, environment, stack, runtime } = session;
  concealVariables(ctx, stack.Name, target.source);
  const [hooked, proxies] = await Promise.all([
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
  if (proxies.length === 0) return { ...target, before, hooked, recreate, data };
  refuseCuttingProxy(session, proxies, source, data);
  const stale = [...recreate, ...withOtherFiles(session.source, source)].filter((name) => proxies.includes(name));
  return {
    ...target,
    source: withProxiesRecreated(session, target.source, stale),
    before,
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

export async function previewRedeploy(plan: Redeploy, { ctx, label, source }: Session): Promise<Result> {
  const pushed = plan.git && (await maskedFileDiff(source.file, plan.git.file, ctx.policy()));
  const earlier = byName(servicesOf(source));
  const images = servicesOf(plan.source).flatMap(({ name, image }) => {
    const was = earlier.get(name);
    return was?.image === image ? [] : `${name}: ${was ? `${was.image} -> ${image}` : `${image}, new`}`;
  });
  const recreated = plan.recreate?.length ? [`recreate: ${some(plan.recreate)}`] : [];
  const rest = [
    ...images,
    ...recreated,
    ...(plan.pull ? [`pull: ${plan.pull === 'all' ? 'every image' : some(plan.pull)}`] : []),
  ];
  const diff = [...(pushed ? [pushed] : []), ...plan.lines];
  return text(
    withDiff(ctx, `Would redeploy ${label}${diff.length + rest.length > 0 ? ':' : ' as it is.'}`, diff, rest),
    {
      notes: [
        ...plan.notes,
        ...plan.data.notes.map((note) => `Once applied: ${note}`),
        attachmentsPreview(plan, source),
        plan.proxies &&
          `${some(plan.proxies)} is ${PROXY}: a helper on the host puts it back unless we get through again.`,
        ...keptReplicas(scaledSince(plan.before, source, plan.source)),
        plan.hooked?.length
          ? `The container webhook of ${some(plan.hooked)} is lost if its container is recreated.`
          : undefined,
      ],
    },
  );
}

function attachmentsPreview(plan: Redeploy, stored: StackSource): string | undefined {
  const source = seenOf(plan);
  if (plan.data.attachments.length === 0) return undefined;
  const absent = plan.before.flatMap(({ name, instance }) => (instance ? [] : name));
  const changing = withTied(source, [
    ...changedServices(stored, source),
    ...withOtherFiles(stored, source),
    ...(plan.recreate ?? []),
    ...absent,
  ]);
  const kept = plan.data.attachments.filter(({ service }) => plan.git || plan.pull || changing.has(service));
  if (kept.length === 0) return undefined;
  const paths = some(kept.map(({ service, mount }) => `${mount.path} of ${service}`));
  return source.isFileFixed
    ? `Portainer starts ${paths} on an empty volume, and the old one is then swapped back in. ${whatToWrite(source, kept) ?? ''}`
    : `The anonymous volume at ${paths} stays attached, and is named in the file for that.`;
}
