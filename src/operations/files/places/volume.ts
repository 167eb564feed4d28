import { posix } from 'node:path';
import { refuse } from '../../../base/errors.ts';
import type { Naming } from '../../../base/names.ts';
import type { Context } from '../../../context.ts';
import { isBackupVolume } from '../../../model/backups.ts';
import type { ContainerSummary, Volume } from '../../../model/docker.ts';
import { nodeOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { describeStorage, isWithin, type Storage, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { inspectForShowing } from '../../../portainer/docker/conceal.ts';
import { containerName, listContainers } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { listVolumes } from '../../../portainer/docker/objects.ts';
import { route } from '../../../portainer/route.ts';
import { locate } from '../../../toolkit/fan-out.ts';
import { containerLocks, lock } from '../../../toolkit/locks.ts';
import { ArchiveDisk } from '../disks/archive.ts';
import { type Disk, onFirst } from '../disks/disk.ts';
import type { Visit } from '../disks/visit.ts';
import { storageDisk } from './container.ts';
import { identityOf, mountsOf, secretStorage } from './container-mounts.ts';
import { identityAt, type Mounted, type Place } from './place.ts';

const withNode = (volume: Volume): string => [nodeOf(volume), volume.Name].filter(Boolean).join('/');

/** On a Swarm, each node has its own volume of a name. */
const naming: Naming<Volume> = {
  noun: 'volume',
  listTool: 'docker_list with kind "volumes"',
  name: ({ Name }) => Name,
  id: withNode,
  aliases: (volume) => [withNode(volume)],
  label: withNode,
};

export async function volumePlace(
  ctx: Context,
  visit: Visit,
  where: string | undefined,
  wanted: string,
): Promise<Place> {
  const { environment, value: volume } = await locate(
    ctx,
    { environment: where, platform: 'docker' },
    wanted,
    naming,
    (each) => listVolumes(ctx, each),
  );
  const storage: Storage = { kind: 'volume', name: volume.Name, node: nodeOf(volume) };
  const all = await listContainers(ctx, environment);
  const users = all.filter(
    (each) =>
      nodeOf(each) === storage.node &&
      storageMounts(each.Mounts).some((mount) => isWithin(identityOf(mount), identityOf(storage))),
  );
  const viewed = await Promise.all(users.map((user) => viewOf(ctx, environment, user, identityOf(storage))));
  const hidden = [...secretStorage(all), ...viewed.flatMap(({ secrets }) => secrets)];
  const borrowed = viewed.flatMap(({ disk }) => disk ?? []).slice(0, 1);
  const helper = (isWritable: boolean): Disk => storageDisk(ctx, visit, environment, { storage, isWritable });
  const mount: Mounted = { path: '/', kind: 'storage', source: describeStorage(storage), storage };
  return {
    label: `${mount.source} on ${[storage.node, environment.Name].filter(Boolean).join(' of ')}`,
    environment,
    locks: [lock('volume', volume.Name, environment), ...users.flatMap((each) => containerLocks(environment, each))],
    home: '/',
    reload:
      users.length > 0
        ? `${some(users.map(containerName), 5)} may need a restart to read it: use container_control.`
        : '',
    async locate(path) {
      const entry = await onFirst([helper(false), ...borrowed], (disk) => disk.find(path));
      const identity = posix.join(identityOf(storage), entry.path);
      // A volume may stand for a folder of the host.
      const names = [
        identity,
        identityOf({ kind: 'folder', name: volume.Options?.device ?? '-', subpath: entry.path }),
      ];
      return { entry, mount, identity, isSecret: hidden.some((each) => names.some((name) => isWithin(name, each))) };
    },
    disks: (_spot, purpose) => (purpose === 'write' ? [helper(true)] : [helper(false), ...borrowed]),
    async forWriting(spot) {
      if (isBackupVolume(volume))
        refuse(`${volume.Name} is a backup, which a change would spoil.`, 'Restore it with data_restore.');
      return spot;
    },
  };
}

/** The secrets of a container that mounts the volume. Its archive route serves where no helper can run. */
async function viewOf(
  ctx: Context,
  environment: Environment,
  user: ContainerSummary,
  identity: string,
): Promise<{ secrets: string[]; disk?: Disk }> {
  const mounts = await mountsOf(ctx, environment, await inspectForShowing(ctx, environment, user));
  const secrets = mounts.flatMap(({ kind, path }) => (kind === 'secret' && identityAt(mounts, path)) || []);
  const isCovered = (mount: Mounted): boolean =>
    mounts.some((each) => each !== mount && each.storage && isWithin(each.path, mount.path));
  const whole = mounts.find((each) => each.identity === identity && !isCovered(each));
  const api = docker(ctx, environment, user).at(route`/containers/${user.Id}`);
  return { secrets, disk: whole && new ArchiveDisk(ctx, api, whole.path) };
}
