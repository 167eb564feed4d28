// Copying a volume or a folder on the host, with owners, modes, links and times.

import { posix } from 'node:path';
import { uncancelled } from '../../base/call.ts';
import { durableRandom } from '../../base/durable.ts';
import type { Context } from '../../context.ts';
import type { Decorated } from '../../model/docker.ts';
import { onNode } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { shortVolumeName } from '../../model/storage.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { followStack } from '../../portainer/docker/objects.ts';
import { orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { runHelper } from '../../toolkit/helper.ts';
import { STAMP } from './listings.ts';

export interface Place {
  readonly environment: Environment;
  readonly storage: Storage;
}

export const COPY_LIMIT_MS = 12 * 3_600_000;

const COPY = `${STAMP}
from="/from\${1:+/$1}" to="/to\${2:+/$2}"
[ -e "$from" ]
[ -z "$4" ] || [ "$(stamp "$to")" = "$4" ] || { echo changed; exit 0; }
[ -z "$3" ] || [ ! -d "$to" ] || find "$to" -mindepth 1 -maxdepth 1 -exec rm -rf {} +
need=$(du -sk "$from" | cut -f 1) free=$(df -Pk /to | awk 'END { print $4 }')
[ "$need" -lt "$free" ] || { echo "it takes $need KiB, and $free KiB are free" >&2; exit 1; }
if [ -d "$from" ]; then mkdir -p "$to"; cp -a "$from/." "$to"; else rmdir "$to" 2>/dev/null || true; cp -a "$from" "$to"; fi
sync`;

const CLEAR = `find "/to\${1:+/$1}" -mindepth 1 -maxdepth 1 -exec rm -rf {} +`;

/** A single file cannot be mounted before it exists, so it is reached through its folder. */
export function throughParent(storage: Storage): Storage {
  if (storage.kind === 'volume' || storage.subpath) return storage;
  return { ...storage, name: posix.dirname(storage.name), subpath: posix.basename(storage.name) };
}

/**
 * Adds what `from` holds to `to`, which is on the same host. With `replacing`, what was there goes first. False where
 * that no longer has the stamp given, and was left alone.
 */
export async function copyOnHost(
  ctx: Context,
  environment: Environment,
  from: Storage,
  to: Storage,
  isFile = false,
  replacing?: { readonly stamp?: string },
): Promise<boolean> {
  const target = isFile ? throughParent(to) : to;
  const mounts = [
    { storage: from, at: '/from' },
    { storage: target, at: '/to', isWritable: true },
  ];
  const args = [from.subpath ?? '', target.subpath ?? '', replacing ? 'replace' : '', replacing?.stamp ?? ''];
  const output = await runHelper(ctx, environment, { name: 'copy', script: COPY, args, mounts }, COPY_LIMIT_MS);
  return output.trim() !== 'changed';
}

export async function clear(ctx: Context, { environment, storage }: Place): Promise<void> {
  const mounts = [{ storage, at: '/to', isWritable: true }];
  await runHelper(
    ctx,
    environment,
    { name: 'clear', script: CLEAR, args: [storage.subpath ?? ''], mounts },
    COPY_LIMIT_MS,
  );
}

/** Moves what is there into a new volume, and returns that. */
export async function setAside(ctx: Context, place: Place, isFile = false): Promise<Storage> {
  const { environment, storage } = place;
  const stem = shortVolumeName(posix.basename(storage.name))
    .replace(/[^\w.-]/g, '_')
    .replace(/^[^a-z\d]+/i, '');
  const aside: Storage = {
    kind: 'volume',
    name: `${stem || 'data'}-replaced-${durableRandom(`aside ${storage.name}`, 3)}`,
    node: storage.node,
  };
  await createVolume(ctx, { environment, storage: aside });
  await copyOnHost(
    ctx,
    environment,
    storage,
    isFile ? { ...aside, subpath: posix.basename(storage.name) } : aside,
    isFile,
  );
  if (!isFile) await clear(ctx, place);
  return aside;
}

export async function createVolume(
  ctx: Context,
  { environment, storage }: Place,
  settings: object = {},
  owners: 'private' | 'stack' = 'Labels' in settings ? 'stack' : 'private',
): Promise<void> {
  const engine = docker(ctx, environment, onNode(storage.node));
  // Portainer checks a new volume's name against this header, not the body.
  const headers = { 'x-portainer-volumename': storage.name };
  const created = await engine.post<Decorated>('/volumes/create', { ...settings, Name: storage.name }, { headers });
  if (owners === 'stack') await followStack(ctx, created);
}

/** For a volume of our own making. A standard user is denied one that no longer exists. */
export async function removeVolume(ctx: Context, { environment, storage: { name, node } }: Place): Promise<void> {
  await uncancelled(() => orMissing(docker(ctx, environment, onNode(node)).delete(route`/volumes/${name}`), 403, 404));
}
