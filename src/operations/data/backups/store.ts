// The backups of a host: making one, finding them, and removing them.

import { groupBy } from '../../../base/collections.ts';
import { durableRandom, durableValue } from '../../../base/durable.ts';
import type { Context } from '../../../context.ts';
import type { Backup, Description, Part, Piece } from '../../../model/backups.ts';
import { BACKUP_FORMAT, BACKUP_LABEL, backupsAmong, bytesOf, volumeOf } from '../../../model/backups.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Storage } from '../../../model/storage.ts';
import { shortVolumeName } from '../../../model/storage.ts';
import { age, some } from '../../../output/format.ts';
import { containerName, isUp, listContainers } from '../../../portainer/docker/containers.ts';
import { listVolumes } from '../../../portainer/docker/objects.ts';
import type { Helper } from '../../../toolkit/helper.ts';
import { withHelper } from '../../../toolkit/helper.ts';
import { lifelineOf } from '../../../toolkit/lifeline/docker.ts';
import { COPY_LIMIT_MS, createVolume, removeVolume } from '../copy.ts';
import type { Held } from '../hold.ts';
import { awaitHealthAgain, whilePaused, writersOf } from '../hold.ts';
import { STAMP } from '../listings.ts';
import { SEAL } from './checks.ts';
import type { Host, Skipped } from './choose.ts';
import { describeCandidate, isUserOf } from './choose.ts';
import type { Sized } from './sizes.ts';
import type { Holdings } from './subject.ts';
import { labelOf } from './subject.ts';

export interface Order {
  readonly holdings: Holdings;
  readonly reason: Backup['reason'];
  readonly parts: readonly Sized[];
  readonly skipped: readonly Skipped[];
}

const COPIED = 'copied';

// The services go on once it has printed that line. Nobody but root may enter the copy, whatever modes it holds.
const SCRIPT = `${STAMP}
cd /backup
for part in $3; do stamp "/from/$part"; done
free=$(df -Pk . | awk 'END { print $4 }')
[ "$2" -lt "$free" ] || { echo "it takes $2 KiB, and $free KiB are free" >&2; exit 1; }
chmod 700 .
cp -a /from data
echo ${COPIED}
${SEAL}`;

export interface Made {
  readonly backup: Backup;
  readonly held: Held;
  /** Of the storage that a restore is about to replace, as it was copied. */
  readonly stamps: ReadonlyMap<Part, string | undefined>;
}

/** Copies all parts while `writers` are paused. A failure leaves nothing behind. */
export async function makeBackup(ctx: Context, order: Order, writers: readonly ContainerSummary[]): Promise<Made> {
  const { environment } = order.holdings;
  const backup = await outline(order);
  const { pieces, isWhole: _, ...common } = backup;
  const helpers: Helper[] = [];
  const stamps = new Map<Part, string | undefined>();
  const stamped = (piece?: Piece): readonly Part[] => (piece && order.reason === 'restore' ? piece.parts : []);
  async function copy(): Promise<Held> {
    ctx.progress(`backing up ${labelOf(order.holdings)}`);
    const held = await whilePaused(ctx, environment, writers, async () => {
      for (const helper of helpers) await helper.start();
      for (const helper of helpers) await helper.printed(COPIED, COPY_LIMIT_MS);
    });
    for (const [at, helper] of helpers.entries()) {
      const lines = (await helper.output(COPY_LIMIT_MS)).split('\n');
      for (const [index, part] of stamped(pieces[at]).entries()) stamps.set(part, lines[index]);
    }
    return held;
  }
  // Every node's helper is ready before anything is paused.
  async function prepare([piece, ...others]: readonly Piece[]): Promise<Held> {
    if (!piece) return copy();
    const { node, parts } = piece;
    const about = JSON.stringify({ ...common, parts, pieces: pieces.length } satisfies Description);
    const storage = volumeOf(piece);
    await createVolume(ctx, { environment, storage }, { Labels: { [BACKUP_LABEL]: about } }, 'private');
    const mounts = [
      { storage, at: '/backup', isWritable: true },
      ...parts.map(({ kind, name }, index) => ({ storage: { kind, name, node }, at: `/from/${index}` })),
    ];
    const args = [about, String(bytesOf(parts) / 1024), [...stamped(piece).keys()].join(' ')];
    const job = { name: 'backup', script: SCRIPT, args, mounts };
    return withHelper(ctx, environment, job, (helper) => {
      helpers.push(helper);
      return prepare(others);
    });
  }
  try {
    return { backup, stamps, held: await prepare(pieces) };
  } catch (error) {
    await removeBackup(ctx, environment, backup);
    await awaitHealthAgain(ctx, environment, writers);
    throw error;
  }
}

async function outline({ holdings, reason, parts, skipped }: Order): Promise<Backup> {
  const { subject, images } = holdings;
  const createdAt = durableValue('time of a backup', () => new Date().toISOString());
  const moment = createdAt.replace(/[-:]|\..*/g, '').replace('T', '-');
  const name = `backup-${shortVolumeName(subject.name)}-${moment}-${durableRandom('backup name', 2)}`;
  return {
    format: BACKUP_FORMAT,
    ...{ name, subject, createdAt, reason, images, isWhole: true },
    revision: await holdings.revision?.(),
    skipped: skipped.flatMap(({ candidate, isNoData }) => (isNoData ? [] : describeCandidate(candidate))),
    pieces: [...groupBy(parts, ({ node }) => node)].map(([node, own]) => ({
      name,
      node,
      parts: own.map(({ node: _node, isEmpty: _isEmpty, ...part }) => part),
    })),
  };
}

/** Newest first. */
export async function listBackups(ctx: Context, environment: Environment): Promise<Backup[]> {
  return backupsAmong(await listVolumes(ctx, environment));
}

export async function removeBackup(ctx: Context, environment: Environment, backup: Backup): Promise<void> {
  for (const piece of backup.pieces) await removeVolume(ctx, { environment, storage: volumeOf(piece) });
}

export async function readHost(ctx: Context, environment: Environment): Promise<Host> {
  const [containers, volumes] = await Promise.all([listContainers(ctx, environment), listVolumes(ctx, environment)]);
  return { containers, volumes };
}

/** Those that can write to the parts, less any that carries our own connection: nothing could unpause that. */
export async function pausableWriters(
  ctx: Context,
  environment: Environment,
  parts: readonly Storage[],
): Promise<ContainerSummary[]> {
  const all = await listContainers(ctx, environment);
  const writers = writersOf(environment, parts, all);
  const users = all.filter((each) => isUp(each) && parts.some((part) => isUserOf(each, part)));
  const spared = new Set<ContainerSummary>();
  for (const each of new Set([...writers, ...users])) {
    const { reason } = (await lifelineOf(ctx, environment, each, all)) ?? {};
    if (!reason) continue;
    spared.add(each);
    ctx.note(`${containerName(each)} ${reason}, so it is not paused, and may write during the copy.`);
  }
  return writers.filter((each) => !spared.has(each));
}

export const describeBackup = ({ name, createdAt }: Backup): string => `${name}, made ${age(createdAt)} ago`;

export const describeHeld = ({ containers, heldMs }: Held): string =>
  containers.length > 0
    ? `Paused for ${(heldMs / 1000).toFixed(1)} s: ${some(containers.map(containerName))}.`
    : 'Nothing had to be paused.';
