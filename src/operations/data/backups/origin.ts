// The backup that a restore takes its data from: on a host, or in a downloaded file.

import { stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { currentCall } from '../../../base/call.ts';
import { durableStep } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import type { Naming } from '../../../base/names.ts';
import { exactMatches } from '../../../base/names.ts';
import type { Context } from '../../../context.ts';
import type { Backup, Piece } from '../../../model/backups.ts';
import { bytesOf, isOf, partsOf, volumeOf } from '../../../model/backups.ts';
import type { Environment } from '../../../model/portainer.ts';
import { isSameStorage } from '../../../model/storage.ts';
import { locate } from '../../../toolkit/fan-out.ts';
import type { Place } from '../copy.ts';
import { createVolume } from '../copy.ts';
import { transfer } from '../transfer.ts';
import { unpack } from '../unpack.ts';
import { archiveAt, checkArchive, describeArchive } from './archive-file.ts';
import { verify } from './checks.ts';
import { downloadFolder } from './download.ts';
import { listBackups } from './store.ts';
import type { Holdings } from './subject.ts';
import { labelOf } from './subject.ts';

export type Origin = { readonly backup: Backup } & ({ readonly environment: Environment } | { readonly path: string });

const backupNaming: Naming<Backup> = {
  noun: 'backup',
  listTool: 'docker_list with kind "backups"',
  name: ({ name }) => name,
  id: ({ name }) => name,
};

/** `wanted` is a name or a file. A name is looked for on `near`, then among the downloads, then on every host. */
export async function findOrigin(ctx: Context, wanted: string, near: Environment | undefined): Promise<Origin> {
  const isFile = /[\\/]|\.tar$/.test(wanted);
  const [backup] = near && !isFile ? exactMatches(await listBackups(ctx, near), wanted, backupNaming) : [];
  if (near && backup) return { backup, environment: near };
  if (isFile) return fileOrigin(ctx, wanted);
  try {
    const where = { environment: undefined, platform: 'docker' } as const;
    const { environment, value } = await locate(ctx, where, wanted, backupNaming, (each) => listBackups(ctx, each));
    return { backup: value, environment };
  } catch (error) {
    // The host that held it may be the one that was lost.
    return fileOrigin(ctx, `${wanted}.tar`).catch(() => Promise.reject(error));
  }
}

async function fileOrigin(ctx: Context, given: string): Promise<Origin> {
  const folder = await downloadFolder(ctx);
  // A team server's disk is not its users' own.
  const path = ctx.config.transport === 'stdio' ? resolve(folder, given) : join(folder, basename(given));
  const about = await durableStep(`describe ${path}`, async () => {
    if (!(await stat(path).catch(() => undefined))?.isFile())
      refuse(`There is no file ${path}.`, 'Give the path that data_backup answered with, or the name of a backup.');
    return describeArchive(path);
  });
  if (about.pieces > 1)
    ctx.note(`This file holds one node's part of a backup of ${about.pieces}. Restore the others too.`);
  return { path, backup: { ...about, pieces: [{ name: about.name, parts: about.parts }], isWhole: true } };
}

/**
 * Also one from before a rename or a takeover, which has the same storage. What a restore replaced is not meant: a
 * repeated call would swap the two back and forth.
 */
export async function newestOf(ctx: Context, holdings: Holdings): Promise<Origin> {
  const { environment, subject } = holdings;
  const mounts = [...holdings.mounts.values()].flat();
  const hasItsStorage = (each: Backup): boolean =>
    (each.subject.kind !== 'volume' || subject.kind === 'volume') &&
    partsOf(each).some((part) => mounts.some((mount) => isSameStorage(mount, part)));
  const all = (await listBackups(ctx, environment)).filter(({ reason }) => reason !== 'restore');
  const backup = all.find((each) => isOf(each, subject)) ?? all.find(hasItsStorage);
  if (!backup)
    refuse(
      `The ${labelOf(holdings)} has no backup there.`,
      'Name one in backup: from docker_list with kind "backups", or a downloaded file.',
    );
  return { backup, environment };
}

/** A dry run must answer in time. */
const MOST_CHECKED_IN_A_PREVIEW = 2 ** 30;

/** Refuses a damaged one. It changes nothing. */
export async function checkOrigin(ctx: Context, origin: Origin): Promise<void> {
  const { backup } = origin;

  if (!backup.isWhole)
    refuse(
      `A part of the backup ${backup.name} is missing, or on a node that is down. Nothing was changed.`,
      'Bring that node back, or choose another backup.',
    );
  if (!currentCall().mayWrite && bytesOf(partsOf(backup)) > MOST_CHECKED_IN_A_PREVIEW)
    return ctx.note('The backup is large, so its checksums are checked only when this is applied, before any change.');
  if ('path' in origin) return durableStep(`check ${origin.path}`, () => checkArchive(origin.path));
  for (const piece of backup.pieces) await verify(ctx, { environment: origin.environment, storage: volumeOf(piece) });
}

export const isAtHand = (origin: Origin, { node }: Piece, place: Place): boolean =>
  'environment' in origin && origin.environment.Id === place.environment.Id && node === place.storage.node;

/** Fills a new volume with a piece of the backup, and checks it there. */
export async function bring(ctx: Context, origin: Origin, piece: Piece, to: Place): Promise<void> {
  await createVolume(ctx, to);
  if ('path' in origin) await unpack(ctx, to, archiveAt(origin.path));
  else await transfer(ctx, { environment: origin.environment, storage: volumeOf(piece) }, to);
  await verify(ctx, to, origin.backup.name);
}
