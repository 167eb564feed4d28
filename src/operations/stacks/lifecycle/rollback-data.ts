// The storage and the backup that go with an earlier revision.

import { refuse } from '../../../base/errors.ts';
import { withVolumesPinned } from '../../../compose/pin-volumes.ts';
import { engineName, projectOf } from '../../../compose/project.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Backup } from '../../../model/backups.ts';
import { isFromGit } from '../../../model/stacks.ts';
import { listBackups } from '../../data/backups/store.ts';
import { compareMounts } from '../../data/continuity.ts';
import type { Revision } from '../history/format.ts';
import { choices, sourceOfRevision } from '../history/revisions.ts';
import { withStorageInFile } from '../redeploy/deployer.ts';
import { knownMounts, versionOf, withoutVanished } from '../redeploy/stack-data.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session } from '../session.ts';

/** The newest that was made while the stack was at that revision. */
export async function backupFor(session: Session, revision: Revision, isNeeded: boolean): Promise<Backup | undefined> {
  const { ctx, environment, stack, source, history } = session;
  if (source.type === 'kubernetes' || (!isNeeded && Object.values(revision.mounts).flat().length === 0))
    return undefined;
  const backups = await listBackups(ctx, environment);
  const madeAt = ({ savedAt }: Revision): Backup | undefined => backups.find((each) => each.revision === savedAt);
  if (madeAt(revision) || !isNeeded) return madeAt(revision);
  const others = (await history.revisions(stack)).filter(madeAt);
  return refuse(
    `No backup holds the data of revision ${revision.number}, so nothing was changed.`,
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
