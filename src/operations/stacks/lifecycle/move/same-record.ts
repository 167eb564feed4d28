// Moving a stack by Portainer's own route. That keeps its id, folder, git settings and webhook, but deploys the file as
// it is stored, and removes the original as soon as the new containers exist.

import { sleep } from '../../../../base/call.ts';
import { messageOf, toolError } from '../../../../base/errors.ts';
import { canonicalImage, parseImage } from '../../../../base/image-reference.ts';
import type { Attachment } from '../../../../compose/keep-storage.ts';
import { editableIn } from '../../../../compose/keep-storage.ts';
import { isSubnetStillHeld } from '../../../../model/docker-engines.ts';
import type { Result } from '../../../../output/result.ts';
import { reachableNodes } from '../../../../portainer/docker/nodes.ts';
import { DEPLOY_LIMIT_MS } from '../../../../portainer/stacks/deploying.ts';
import { blockingFailure, onEnvironment } from '../../../../portainer/stacks/requests.ts';
import type { Stored } from '../../../../portainer/stacks/stored.ts';
import { readStored, sourceOf, stackPath } from '../../../../portainer/stacks/stored.ts';
import type { Pinned } from '../../history/pins.ts';
import { AS_FOUND, keep } from '../../history/revisions.ts';
import type { Redeploy } from '../../redeploy/plan.ts';
import { planRedeploy } from '../../redeploy/plan.ts';
import { redeploy } from '../../redeploy/redeploy.ts';
import { withTagsHeld } from '../../runtime/host-images.ts';
import type { ServiceState } from '../../runtime/runtime.ts';
import type { Session } from '../../session.ts';
import { requireSwarmId } from '../create.ts';
import type { Passage, Relocation } from './relocate.ts';
import { AGAIN, relocate } from './relocate.ts';
import type { Site } from './site.ts';
import { vacate } from './site.ts';

export interface RecordMove extends Relocation {
  /** The deploy that stores the file which the new site needs. */
  readonly preparation?: Redeploy;
}

const MOST_TRIES = 6;

type Report = (after: ServiceState[]) => Result;

/** Plans to store `source`, with those of the anonymous volumes named in it that can be. */
export async function planPreparation(
  session: Session,
  before: readonly ServiceState[],
  { source, pins }: Pick<Pinned, 'source' | 'pins'>,
  anonymous: readonly Attachment[],
): Promise<Redeploy | undefined> {
  const isEditable = editableIn(source);
  const recreate = anonymous.flatMap(({ service, mount }) => (isEditable(service) && !mount.replica ? service : []));
  if (source.file === session.content && recreate.length === 0) return undefined;
  const event = { event: 'update', summary: 'prepared for a move' } as const;
  return planRedeploy(session, { source, pins, recreate, event, verb: 'Prepared', lines: [], notes: [] }, before);
}

/** `summary` is for the revision. */
export async function moveRecord(given: Session, plan: RecordMove, summary: string, report: Report): Promise<Result> {
  const { ctx, stack, history, authorship } = given;
  await keep(history, given, plan.before, AS_FOUND);
  if (!plan.preparation) return report(await relocate(given, plan, passageFor(given, plan, summary)));
  const result = await redeploy(plan.preparation, given);
  if (result.failed || authorship.isOvertaken)
    return { ...result, failed: true, notes: ['It keeps its name and its place.', ...(result.notes ?? [])] };
  const stored = await readStored(ctx, stack, DEPLOY_LIMIT_MS);
  const session = { ...given, ...stored, source: sourceOf(stored) };
  return report(await relocate(session, plan, passageFor(session, plan, summary)));
}

function passageFor(session: Session, plan: RecordMove, summary: string): Passage {
  const { ctx, environment, stack, source, history } = session;
  const home = { environment, name: stack.Name };
  const read = (): Promise<Stored> => readStored(ctx, stack, DEPLOY_LIMIT_MS);

  // Portainer fails to remove a network that several nodes are on, and then leaves its record at the old site.
  const isSpread = async (site: Site): Promise<boolean> =>
    source.type === 'swarm' && (await reachableNodes(ctx, site.environment)).length > 1;

  async function send(from: Site, to: Site): Promise<void> {
    const body = {
      EndpointID: to.environment.Id,
      SwarmID: source.type === 'swarm' ? await requireSwarmId(ctx, to.environment) : undefined,
      Name: to.name === from.name ? undefined : to.name,
    };
    ctx.progress(`Portainer is deploying ${to.name} on ${to.environment.Name}`);
    const post = (): Promise<string | undefined> =>
      blockingFailure(
        ctx.portainer.post(`${stackPath(stack)}/migrate`, body, onEnvironment(from.environment.Id)),
        400,
        403,
        409,
      );
    const isLocal = source.type === 'compose' && to.environment === environment;
    let failure = await (isLocal ? withTagsHeld(ctx, environment, runningTags(plan.before), post) : post());
    for (let tries = 1; tries < MOST_TRIES && isSubnetStillHeld(failure); tries++) {
      // Portainer gave up at the first refused task, and will not migrate to a name whose services exist.
      await vacate(ctx, to, source.type);
      await sleep(tries * 1000);
      failure = await post();
    }
    if (failure) toolError(`Portainer failed: ${failure}`, AGAIN);
  }

  return {
    async deploy() {
      // Its ports, container names and subnets must be free.
      if (plan.to.environment === environment || (await isSpread(home))) await vacate(ctx, home, source.type);
      await send(home, plan.to);
    },
    async retreat() {
      const { stack: now } = await read();
      if (now.EndpointId === environment.Id && now.Name === stack.Name) return false;
      await vacate(ctx, home, source.type);
      if (await isSpread(plan.to)) await vacate(ctx, plan.to, source.type);
      await send(plan.to, home);
      return true;
    },
    async finish(after) {
      await keep(history, await read(), after, { event: 'update', summary }).catch((error) =>
        ctx.note(messageOf(error)),
      );
    },
  };
}

/** A pull for another stack may have given a tag to a newer image. */
const runningTags = (states: readonly ServiceState[]): Map<string, string> =>
  new Map(
    states.flatMap(({ image }) =>
      image?.id && image.digest && parseImage(image.reference) ? [[canonicalImage(image.reference), image.id]] : [],
    ),
  );
