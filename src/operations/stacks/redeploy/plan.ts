// What a change to an existing stack is going to do, before any of it is done.

import { byName } from '../../../base/collections.ts';
import { refuse } from '../../../base/errors.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { concealVariables } from '../../../portainer/stacks/stored.ts';
import { maskedFileDiff } from '../../../secrets/diff.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { withDiff } from '../../../toolkit/with-diff.ts';
import type { RevisionEvent } from '../history/format.ts';
import type { Pins } from '../history/revisions.ts';
import { keptReplicas, scaledSince } from '../runtime/replicas.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import type { GitTarget } from './git-target.ts';

export interface Target {
  /** What Portainer is to store. */
  readonly source: StackSource;
  readonly git?: GitTarget;
  /** The services whose images are pulled even though the host has them. */
  readonly pull?: 'all' | readonly string[];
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
  /** The services with a container webhook, which Business Edition ties to the container's id. */
  readonly hooked?: readonly string[];
}

/** The checks that need the environment. They change nothing. */
export async function planRedeploy(
  session: Session,
  target: Target,
  before: readonly ServiceState[],
): Promise<Redeploy> {
  const { ctx, environment, stack, runtime } = session;
  concealVariables(ctx, stack.Name, target.source);
  const [hooked] = await Promise.all([
    target.source.type === 'compose' ? withWebhooks(session, before) : [],
    target.source.type !== 'kubernetes' && guardStack(ctx, environment, stack.Name, 'recreate'),
    target.git?.isSeen !== false && runtime.check(target.git?.seen ?? target.source),
  ]);
  return { ...target, before, hooked };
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
  const [earlier, running] = [byName(servicesOf(source)), byName(plan.before)];
  const images = servicesOf(plan.source).flatMap(({ name, image }) => {
    const was = earlier.get(name);
    if (was?.image !== image) return `${name}: ${was ? `${was.image} -> ${image}` : `${image}, new`}`;
    return running.get(name)?.hasNewerImage ? `${name}: gets the newer ${image} that the host already has` : [];
  });
  const rest = [...images, ...(plan.pull ? [`pull: ${plan.pull === 'all' ? 'every image' : some(plan.pull)}`] : [])];
  const diff = [...(pushed ? [pushed] : []), ...plan.lines];
  return text(
    withDiff(ctx, `Would redeploy ${label}${diff.length + rest.length > 0 ? ':' : ' as it is.'}`, diff, rest),
    {
      notes: [
        ...plan.notes,
        ...keptReplicas(scaledSince(plan.before, source, plan.source)),
        plan.hooked?.length
          ? `The container webhook of ${some(plan.hooked)} is lost if its container is recreated.`
          : undefined,
      ],
    },
  );
}
