// The storage and the backup that go with an earlier revision.

import { refuse } from '../../../base/errors.ts';
import { withVolumesPinned } from '../../../compose/pin-volumes.ts';
import { engineName, projectOf } from '../../../compose/project.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Backup, Part } from '../../../model/backups.ts';
import { partsOf } from '../../../model/backups.ts';
import { isFromGit } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { listBackups } from '../../data/backups/store.ts';
import { compareMounts } from '../../data/continuity.ts';
import type { Revision } from '../history/format.ts';
import { choices, sourceOfRevision } from '../history/revisions.ts';
import type { Chosen } from '../redeploy/backup.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { knownMounts, versionOf, withoutVanished } from '../redeploy/stack-data.ts';
import { isSameImage } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';

/**
 * For each storage, its data as it was left at that revision: from the newest backup that was made then, or else from
 * that of a later write, as long as its services still ran the same images.
 */
export function dataAt(
  wanted: Revision,
  revisions: readonly Revision[],
  backups: readonly Backup[],
  services?: readonly string[],
): Chosen[] {
  const chosen: Chosen[] = [];
  const upgraded = new Set<string>();
  const placeOf = ({ name, uses: [use] }: Part): string[] => [name, JSON.stringify(use)];
  const taken = new Set<string>();
  for (const revision of revisions.filter(({ number }) => number >= wanted.number)) {
    for (const [service, image] of Object.entries(revision.images))
      if (!isSameImage(image, wanted.images[service] ?? image)) upgraded.add(service);
    for (const backup of backups.filter((each) => each.revision === revision.savedAt)) {
      if (revision.number > wanted.number && backup.reason !== 'update') continue;
      const parts = partsOf(backup).filter(
        (part) =>
          !placeOf(part).some((place) => taken.has(place)) &&
          !part.uses.some(({ service }) => upgraded.has(service)) &&
          part.uses.some(({ service }) => services?.includes(service) ?? true),
      );
      for (const place of parts.flatMap(placeOf)) taken.add(place);
      if (parts.length > 0) chosen.push({ backup, parts });
    }
    // Data that was replaced since is no longer that revision's.
    if (backups.some((each) => each.revision === revision.savedAt && each.reason === 'restore')) break;
  }
  return chosen;
}

/** Where `isNeeded`, it refuses a revision that has none. */
export async function backupsFor(
  { ctx, environment, stack, source, history }: Session,
  revision: Revision,
  services: readonly string[] | undefined,
  isNeeded: boolean,
): Promise<Chosen[]> {
  if (source.type === 'kubernetes' || (!isNeeded && Object.values(revision.mounts).flat().length === 0)) return [];
  const [backups, revisions] = await Promise.all([listBackups(ctx, environment), history.revisions(stack)]);
  const chosen = dataAt(revision, revisions, backups, services);
  if (chosen.length > 0 || !isNeeded) return chosen;
  const others = revisions.filter((each) => dataAt(each, revisions, backups, services).length > 0);
  return refuse(
    `No backup holds the data of ${services ? `${some(services)} at ` : ''}revision ${revision.number}, so nothing was changed.`,
    `${others.length > 0 ? `Choose a revision that has one: ${choices(others)}. Or call` : 'Call'} without data, to go back with the data as it is.`,
  );
}

/**
 * The revision's source, with those of its anonymous volumes named that the file names by now, or that its services have
 * left. Where the data has been copied on, the copy is the one that counts.
 */
export async function withItsVolumes(
  session: Session,
  revision: Revision,
  before: readonly ServiceState[],
): Promise<StackSource> {
  const { ctx, environment, stack, history } = session;
  const stored = { ...sourceOfRevision(revision), isFileFixed: isFromGit(stack), overrides: session.source.overrides };
  const source = revision.name === stack.Name ? stored : withVolumesPinned(stored, revision.name);
  if (source.type === 'kubernetes' || source.isFileFixed || revision.environmentId !== environment.Id) return source;
  const version = versionOf(session, source);
  const recorded = await withoutVanished(ctx, environment, new Map(Object.entries(revision.mounts)));
  const now = [...(await knownMounts(session, before)).values()].flat();
  const copies = Object.values((await history.latest(stack))?.mounts ?? {})
    .flat()
    .filter((copy) => now.some(({ name }) => name === copy.name));
  const named = new Set([...projectOf(session.source).volumes].map(([key, each]) => engineName(stack.Name, key, each)));
  const left = compareMounts(recorded, version, version).attachments.flatMap(({ service, mount }) => {
    if (now.some(({ name }) => name === mount.name)) return named.has(mount.name) ? { service, mount } : [];
    const { kind, name } = copies.find(({ copyOf }) => copyOf?.includes(mount.name)) ?? mount;
    return { service, mount: { ...mount, kind, name } };
  });
  return withStorageInFile(ctx, source, left);
}
