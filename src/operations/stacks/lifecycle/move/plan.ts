// What planning a migration and a rename have in common.

import { refuse } from '../../../../base/errors.ts';
import type { Attachment } from '../../../../compose/keep-storage.ts';
import type { StackSource } from '../../../../compose/variables.ts';
import type { Environment } from '../../../../model/portainer.ts';
import { STATUS } from '../../../../model/stacks.ts';
import type { Mounts } from '../../../../model/storage.ts';
import { some } from '../../../../output/format.ts';
import { guardStack } from '../../../../toolkit/lifeline/docker.ts';
import { compareMounts } from '../../../data/continuity.ts';
import type { Loss } from '../../../data/decide.ts';
import { folderLosses } from '../../../data/stack-folder.ts';
import type { Pinned } from '../../history/pins.ts';
import { pinMovedTags } from '../../history/pins.ts';
import { snapshotOf } from '../../history/revisions.ts';
import { allLostByHand } from '../../redeploy/by-hand.ts';
import { knownMounts, oldestContainer, versionOf } from '../../redeploy/stack-data.ts';
import { strandedWithout } from '../../runtime/outside-guests.ts';
import type { ServiceState } from '../../runtime/runtime.ts';
import type { Session } from '../../session.ts';

export interface Departure {
  readonly before: readonly ServiceState[];
  readonly mounts: Mounts;
  /** The anonymous volumes that its file does not name. */
  readonly anonymous: readonly Attachment[];
}

/** Refuses a stack that cannot be taken down and proved well elsewhere. `deed` is "migration" or "rename". */
export async function planDeparture(session: Session, deed: string): Promise<Departure> {
  const { ctx, environment, stack, source, runtime, label } = session;
  const before = await runtime.observe(source);
  if (stack.Status === STATUS.stopped || before.every(({ instance, level }) => !instance || level === 'idle'))
    refuse(`The ${label} is stopped, and a ${deed} would start it.`, 'Start it first.');
  if (!source.file)
    refuse(`Portainer has lost the checkout of the ${label}.`, 'Deploy it again with stack_update first.');
  await guardStack(ctx, environment, stack.Name, 'remove');
  const stranded = await strandedWithout(session);
  if (stranded.length > 0)
    refuse(
      `A ${deed} of the ${label} would take the network from ${some(stranded)}, outside the stack.`,
      'Make those part of the stack, or give them another network with container_update, and call again.',
    );
  const lost = await allLostByHand(session);
  if (lost) ctx.note(lost);
  const mounts = await knownMounts(session, before);
  const version = versionOf(session, source);
  return { before, mounts, anonymous: compareMounts(mounts, version, version).attachments };
}

/** `source`, with a digest on each image whose tag would give a new service on `environment` another than it runs. */
export function withRunningImages(
  session: Session,
  environment: Environment,
  before: readonly ServiceState[],
  source: StackSource,
): Promise<Pinned> {
  const pulled = before.filter(({ image }) => image?.digest);
  return pinMovedTags(session.ctx, environment, snapshotOf(session, pulled), source, []);
}

/** Business Edition's relative paths are in a folder that goes when the stack leaves its host or its name. */
export async function checkoutLosses(session: Session, mounts: Mounts): Promise<Loss[]> {
  const { ctx, environment, stack } = session;
  if (!stack.SupportRelativePath) return [];
  return folderLosses(ctx, environment, stack, mounts, 'delete', () => oldestContainer(session));
}
