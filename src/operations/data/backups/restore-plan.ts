// Where each part of a backup goes, and what that replaces. It changes nothing.

import { posix } from 'node:path';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Backup, Part, Piece } from '../../../model/backups.ts';
import { partsOf } from '../../../model/backups.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { dependencies, nodeOf, owningStack, SWARM_SERVICE, serviceOf, stackOf } from '../../../model/docker-labels.ts';
import type { Mounts, Storage } from '../../../model/storage.ts';
import { describeStorage, isAnonymous, isSameStorage, overlaps, storageMounts } from '../../../model/storage.ts';
import { bytes, some } from '../../../output/format.ts';
import { containerName, inspectContainer, isUp } from '../../../portainer/docker/containers.ts';
import { listServices } from '../../../portainer/docker/services.ts';
import { HELPER_LABEL, requireHelpers } from '../../../toolkit/helper.ts';
import { guardContainer } from '../../../toolkit/lifeline/docker.ts';
import { volumeExists } from '../measure.ts';
import { specMounts } from '../swarm-volumes.ts';
import { describeCandidate, isNoServiceData, isUserOf } from './choose.ts';
import type { Origin } from './origin.ts';
import { isAtHand } from './origin.ts';
import { requireRoom, sizeAll, UNBOUNDED } from './sizes.ts';
import type { Order } from './store.ts';
import { readHost } from './store.ts';
import type { Holdings } from './subject.ts';
import { isOwn, labelOf } from './subject.ts';

export interface Fill {
  readonly piece: Piece;
  readonly part: Part;
  readonly to: Storage;
}

export interface RestorePlan {
  readonly origin: Origin;
  readonly holdings: Holdings;
  readonly fills: readonly Fill[];
  /** The backup of what is replaced. Absent where that is nothing, or is discarded. */
  readonly undo?: Order;
  readonly notes: readonly string[];
}

export interface RestoreWish {
  /** What each service will mount. By default, what it does now. */
  readonly mounts?: Mounts;
  /** Only these of the backup's parts. */
  readonly parts?: readonly Part[];
  /** Where a part has no place among the mounts, it goes to storage of its old name. */
  readonly byName?: boolean;
  readonly discards?: boolean;
}

const NO_ROOM =
  'Free some space (see disk_usage), or call data_restore with data: "discard" to keep no copy of what it replaces.';

export async function planRestore(
  ctx: Context,
  origin: Origin,
  holdings: Holdings,
  wish: RestoreWish,
): Promise<RestorePlan> {
  requireHelpers(ctx, 'A restore');
  const { environment } = holdings;
  const { backup } = origin;
  const placed = backup.pieces.flatMap((piece) =>
    (wish.parts ? piece.parts.filter((part) => wish.parts?.includes(part)) : piece.parts).map((part) => ({
      piece,
      part,
      to: placeFor(origin, piece, part, holdings, wish),
    })),
  );
  const fills = placed.flatMap(({ to, ...rest }) => (to ? { ...rest, to } : []));
  const left = placed.flatMap(({ part, to }) => (to ? [] : describeCandidate(part)));
  if (fills.length === 0)
    refuse(
      `The backup ${backup.name} holds ${some(left)}, for which the ${labelOf(holdings)} has no place. Nothing was changed.`,
      'Name what mounts those paths, or give data_restore only the backup, to restore each under its old name.',
    );
  refuseUnsafe(fills);
  const host = await readHost(ctx, environment);
  if (wish.byName) refuseTaken(fills, host.containers);
  await refuseUnstoppable(ctx, holdings, fills, host.containers);
  const exists = ({ kind, name, node }: Storage): boolean =>
    kind === 'folder' || host.volumes.some((each) => each.Name === name && nodeOf(each) === node);
  for (const { to } of fills)
    if (!exists(to) && (await volumeExists(ctx, environment, to)))
      refuse(`This key may not use the ${describeStorage(to)}. Nothing was changed.`, 'Ask a Portainer administrator.');
  const present = fills
    .filter(({ to }) => exists(to))
    .map(({ part, to }) => ({ ...to, uses: usesOf(to, part, holdings) }));
  const { sized, skipped, free, unseen } = await sizeAll(ctx, environment, present, UNBOUNDED);
  if (unseen) refuse(`Nothing can be restored. ${unseen.problem} Nothing was changed.`, unseen.next);
  for (const { part, to } of fills) {
    const there = sized.find((each) => isSamePlace(each, to));
    if (there && Boolean(there.isFile) !== Boolean(part.isFile) && !there.isEmpty)
      refuse(
        `The ${describeStorage(to)} is a ${there.isFile ? 'file' : 'folder'}, unlike in the backup. Nothing was changed.`,
        'Move it away on the host first.',
      );
  }
  const keepsCopy = !wish.discards && sized.some(({ isEmpty }) => !isEmpty);
  const freed = keepsCopy ? [] : sized.map(({ node, bytes: size }) => ({ node, bytes: -size }));
  // What is replaced moves into the new backup, so only the restored data, and any copy on its way here, take more room.
  const needs = fills.map(({ piece, part, to }) => ({
    node: to.node,
    bytes: part.bytes * (isAtHand(origin, piece, { environment, storage: to }) ? 1 : 2),
  }));
  requireRoom(environment, [...needs, ...freed], free, NO_ROOM);
  if (keepsCopy) requireRoom(environment, sized, free, NO_ROOM);
  const untouched = [...left, ...backup.skipped];
  return {
    ...{ origin, holdings, fills },
    undo: keepsCopy ? { holdings, reason: 'restore', parts: sized, skipped } : undefined,
    notes: notRestored(untouched),
  };
}

export const notRestored = (paths: readonly string[]): string[] =>
  paths.length > 0 ? [`Not restored, so still as it is now: ${some(paths)}.`] : [];

export const isSamePlace = (a: Storage, b: Storage): boolean => isSameStorage(a, b) && a.node === b.node;

function usesOf(storage: Storage, part: Part, { mounts }: Holdings): Part['uses'] {
  const uses = [...mounts].flatMap(([service, own]) =>
    own.filter((each) => isSameStorage(each, storage)).map(({ path, replica }) => ({ service, path, replica })),
  );
  return uses.length > 0 ? uses : part.uses;
}

/** What the same service has at the same path, or else the very storage that it came from. */
function placeFor(
  origin: Origin,
  piece: Piece,
  part: Part,
  holdings: Holdings,
  wish: RestoreWish,
): Storage | undefined {
  const { mounts = holdings.mounts } = wish;
  const all = [...mounts].flatMap(([service, own]) => own.map((mount) => ({ service, mount })));
  const { kind } = holdings.subject;
  const isAtUse = ({ service, mount }: (typeof all)[number]): boolean =>
    part.uses.some(
      (use) =>
        use.path === mount.path &&
        (use.replica ?? 1) === (mount.replica ?? 1) &&
        // A container's data fits any container, and the stack that was made of it.
        (use.service === service || kind === 'container' || origin.backup.subject.kind === 'container'),
    );
  const isItself = ({ mount }: (typeof all)[number]): boolean => isSameStorage(mount, part);
  const isOnlyPart = kind === 'volume' && partsOf(origin.backup).length === 1 && !part.isFile;
  const atUse = all.filter(isAtUse);
  const fitting = [...atUse.filter(isItself), ...atUse, ...all.filter((each) => isOnlyPart || isItself(each))];
  const node = 'environment' in origin && origin.environment.Id === holdings.environment.Id ? piece.node : undefined;
  const { mount } = fitting.find((each) => each.mount.node === node) ?? fitting[0] ?? {};
  if (mount) return { kind: mount.kind, name: mount.name, node: mount.node ?? node };
  return wish.byName ? { kind: part.kind, name: part.name, node } : undefined;
}

/** Storage of the old name may be something else's here. */
function refuseTaken(fills: readonly Fill[], all: readonly ContainerSummary[]): void {
  for (const { to } of fills) {
    const user = all.find((each) => isUserOf(each, to));
    const stack = user && owningStack(user.Labels);
    if (user)
      refuse(
        `The ${describeStorage(to)} is in use by ${containerName(user)}, which the backup is not of. Nothing was changed.`,
        `To replace its data, pass ${stack ? `stack ${stack}` : `container ${containerName(user)}`}.`,
      );
  }
}

/** A downloaded file says itself where its parts go. */
function refuseUnsafe(fills: readonly Fill[]): void {
  for (const [index, { to, part }] of fills.entries()) {
    const isPlain = to.kind === 'volume' ? /^[a-z\d][\w.-]+$/i.test(to.name) : posix.resolve(to.name) === to.name;
    const problem =
      (!isPlain || isNoServiceData(to) ? 'is no place for data' : undefined) ??
      (part.isFile && to.kind === 'volume' ? 'cannot take a single file' : undefined) ??
      (fills.slice(0, index).some((other) => overlaps(other.to, to) && other.to.node === to.node)
        ? 'would get two parts of the backup'
        : undefined);
    if (problem) refuse(`The ${describeStorage(to)} ${problem}. Nothing was changed.`, 'Name another target.');
  }
}

/**
 * Those that have the storage itself start afresh on it, also if they only read. So do the subject's containers that
 * depend on them: an application may hold much of its database in memory.
 */
export function toStop(
  { holdings, fills }: Pick<RestorePlan, 'holdings' | 'fills'>,
  all: readonly ContainerSummary[],
): ContainerSummary[] {
  const up = all.filter((each) => isUp(each) && !each.Labels?.[HELPER_LABEL]);
  const isTask = (each: ContainerSummary): boolean =>
    holdings.subject.kind === 'service' && isOwn(holdings.subject, each);
  const stopping = new Set(up.filter((each) => isTask(each) || fills.some(({ to }) => isUserOf(each, to))));
  for (const { Labels } of holdings.subject.kind === 'stack' ? stopping : [])
    for (const each of up)
      if (stackOf(each.Labels) === stackOf(Labels) && dependencies(each).includes(serviceOf(Labels) ?? ''))
        stopping.add(each);
  return [...stopping];
}

export const keptAside = ({ name }: Backup): string =>
  `What was there, with all that was written since, is kept as the backup ${name}.`;

async function refuseUnstoppable(
  ctx: Context,
  holdings: Holdings,
  fills: readonly Fill[],
  all: readonly ContainerSummary[],
): Promise<void> {
  const { environment } = holdings;
  const users = toStop({ holdings, fills }, all);
  const services = users.some(({ Labels }) => Labels?.[SWARM_SERVICE]) ? await listServices(ctx, environment) : [];
  for (const user of users) {
    await guardContainer(ctx, environment, user, all, 'stop');
    const service = services.find(({ Spec }) => Spec.Name === user.Labels?.[SWARM_SERVICE]);
    const named = service ? specMounts(service.Spec).map(({ name }) => name) : [];
    const unnamed =
      service && storageMounts(user.Mounts).find((each) => isAnonymous(each) && !named.includes(each.name));
    if (unnamed)
      refuse(
        `Swarm would start ${service.Spec.Name} again with an empty volume at ${unnamed.path}. Nothing was changed.`,
        'First give that path a named volume, with data: "copy".',
      );
    if (!service && (await inspectContainer(ctx, environment, user)).HostConfig.AutoRemove)
      refuse(
        `${containerName(user)} uses the data, and removes itself when it stops. Nothing was changed.`,
        'Remove it with docker_remove first, and run it again afterwards.',
      );
  }
}

export const fillLines = ({ fills }: RestorePlan): string[] =>
  fills.map(({ part, to }) => `${describeCandidate({ ...part, ...to })}: ${bytes(part.bytes)}`);
