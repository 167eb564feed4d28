// The backup before a stack's images change, and the restore that goes with a rollback.

import { byName } from '../../../base/collections.ts';
import { canonicalImage } from '../../../base/image-reference.ts';
import { mountsFor } from '../../../compose/keep-storage.ts';
import { withNeeded } from '../../../compose/needs.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Backup, Part } from '../../../model/backups.ts';
import { looksLikeDatabase } from '../../../model/databases.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { serviceOf } from '../../../model/docker-labels.ts';
import type { Mounts, ServiceMount, Storage } from '../../../model/storage.ts';
import { isWithin } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { Precaution } from '../../data/backups/automatic.ts';
import { isWanted, previewPrecaution, takePrecaution } from '../../data/backups/automatic.ts';
import { isNoServiceData } from '../../data/backups/choose.ts';
import { checkOrigin } from '../../data/backups/origin.ts';
import type { RestorePlan } from '../../data/backups/restore-plan.ts';
import { notRestored, planRestore } from '../../data/backups/restore-plan.ts';
import type { Holdings } from '../../data/backups/subject.ts';
import { stackHoldings } from '../../data/backups/subject.ts';
import { declaredStorage } from '../../data/continuity.ts';
import { awaitHealthAgain } from '../../data/hold.ts';
import { HostImages } from '../runtime/host-images.ts';
import { isSameImage } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';
import type { Redeploy } from './plan.ts';
import { seenOf } from './plan.ts';
import { versionOf } from './stack-data.ts';

function holdingsOf({ before, data }: Redeploy, { environment, stack, history }: Session): Holdings {
  return {
    ...stackHoldings(environment, stack.Name, before, data.mounts),
    revision: async () => (await history.latest(stack))?.savedAt,
  };
}

function precautionFor(plan: Redeploy, session: Session, changing: readonly string[]): Precaution {
  const wish = plan.backup === 'auto' ? undefined : (plan.backup ?? false);
  const all = wish && changing.length === 0 ? [...plan.data.mounts.keys()] : changing;
  // What the old version needed and what the new one will touch.
  const services = [...withNeeded(session.source, all), ...withNeeded(seenOf(plan), all)];
  return { holdings: holdingsOf(plan, session), services, wish };
}

/** The services that may get another image. With `host`, once all is pulled, only those that will. */
function upgraded(plan: Redeploy, { source: stored }: Session, host?: HostImages): string[] {
  const { before, pull = [], renamedImages = [], git } = plan;
  const [had, has] = [byName(servicesOf(stored)), byName(servicesOf(seenOf(plan)))];
  const refreshed = new Set(
    [...(pull === 'all' ? has.keys() : pull), ...renamedImages].map((name) => has.get(name)?.image),
  );
  const hasNewcomer = [...has.keys()].some((name) => !had.has(name));
  const tagOf = (image: string): string => canonicalImage(image.replace(/@.*/, ''));
  function changes({ name, image: running }: ServiceState): boolean {
    const { image, isPullable } = has.get(name) ?? {};
    // A commit that could not be read, or that is built, may bring any image.
    if (git && (!git.isSeen || !isPullable)) return true;
    // A new service may be this one under another name.
    if (had.has(name) && !has.has(name)) return hasNewcomer;
    if (!image) return pull === 'all' || pull.includes(name);
    const isNamedAsBefore = image === had.get(name)?.image && tagOf(running?.reference ?? image) === tagOf(image);
    if (isNamedAsBefore && !refreshed.has(image)) return false;
    const next = { reference: image, id: host?.find(image)?.Id, digest: host?.digestOf(image) };
    return !(running && next.id && isSameImage(running, next));
  }
  return before.filter(changes).map(({ name }) => name);
}

export function previewBackup(plan: Redeploy, session: Session): Promise<string | undefined> {
  return previewPrecaution(session.ctx, precautionFor(plan, session, upgraded(plan, session)));
}

/** Returns the containers that were paused for it. */
export async function backUpFirst(plan: Redeploy, session: Session): Promise<readonly ContainerSummary[]> {
  const { ctx, environment, stack, source, history } = session;
  if (source.type === 'kubernetes') return [];
  if (!isWanted(ctx, precautionFor(plan, session, upgraded(plan, session)))) return [];
  const changing = upgraded(plan, session, await HostImages.read(ctx, environment));
  const wayBack = history.isEnabled
    ? 'stack_rollback with data: "restore" goes back to it.'
    : 'data_restore puts it back.';
  const precaution = precautionFor(plan, session, changing);
  const paused = await takePrecaution(ctx, precaution, wayBack);
  const apart = servicesOf(source).flatMap(({ name, image = '' }) =>
    looksLikeDatabase(name, image) && !precaution.services.includes(name) && plan.data.mounts.get(name)?.length
      ? name
      : [],
  );
  if (apart.length > 0 && isWanted(ctx, precaution))
    ctx.note(`Not backed up, as the file ties them only to other services: ${some(apart)}.`);
  const isReplaced = ({ Labels }: ContainerSummary): boolean =>
    changing.some((name) => [name, `${stack.Name}_${name}`].includes(serviceOf(Labels) ?? ''));
  await awaitHealthAgain(
    ctx,
    environment,
    paused.filter((each) => !isReplaced(each)),
  );
  return paused;
}

/** A backup, and those of its parts that are to be restored. */
export interface Chosen {
  readonly backup: Backup;
  readonly parts: readonly Part[];
}

/** `downgraded` are the services that go back to another image. Any of their data that stays as it is gets named. */
export async function planRestoreOf(
  plan: Redeploy,
  session: Session,
  chosen: readonly [Chosen, ...Chosen[]],
  downgraded: readonly string[],
): Promise<RestorePlan> {
  const { ctx, environment } = session;
  for (const { backup } of chosen) await checkOrigin(ctx, { backup, environment });
  const [parts, mounts] = [chosen.flatMap((each) => each.parts), mountsAfter(plan, session)];
  const backup = { ...chosen[0].backup, pieces: chosen.flatMap((each) => each.backup.pieces), skipped: [] };
  const restore = await planRestore(ctx, { backup, environment }, holdingsOf(plan, session), { mounts, parts });
  const isFilled = ({ kind, name }: Storage): boolean =>
    restore.fills.some(({ to }) => to.kind === kind && isWithin(name, to.name));
  const untouched = [...withNeeded(seenOf(plan), downgraded)].flatMap((service) =>
    (mounts.get(service) ?? []).flatMap((mount) =>
      mount.isReadOnly || isNoServiceData(mount) || isFilled(mount) ? [] : `${mount.path} of ${service}`,
    ),
  );
  return { ...restore, notes: [...restore.notes, ...notRestored(untouched)] };
}

/** What each service will mount, where that is storage with a name. */
function mountsAfter(plan: Redeploy, session: Session): Mounts {
  const { mounts, moves, attachments } = plan.data;
  const version = versionOf(session, seenOf(plan));
  const all = servicesOf(version.source).map(({ name }): [string, ServiceMount[]] => {
    const stays = (mount: ServiceMount): boolean =>
      !moves.some(({ service, from }) => service === name && from.path === mount.path);
    const known = [...mountsFor(attachments, name), ...(mounts.get(name) ?? []).filter(stays)];
    return [
      name,
      [...known, ...declaredStorage(version, name).filter(({ path }) => !known.some((each) => each.path === path))],
    ];
  });
  return new Map(all);
}
