import { posix } from 'node:path';
import { currentCall } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { Container } from '../../../model/docker.ts';
import { nodeOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { isSystemPath, isWithin, type Storage } from '../../../model/storage.ts';
import { inspectForShowing } from '../../../portainer/docker/conceal.ts';
import { containerName, listContainers } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { secretValues } from '../../../portainer/kubernetes/conceal.ts';
import { route } from '../../../portainer/route.ts';
import { locateContainer, locateReplica } from '../../../toolkit/locate.ts';
import { containerLocks } from '../../../toolkit/locks.ts';
import { ArchiveDisk } from '../disks/archive.ts';
import { type Disk, type Entry, onFirst, orUnserved } from '../disks/disk.ts';
import { containerShell, helperShell } from '../disks/docker-shells.ts';
import { shellDisk } from '../disks/shell.ts';
import type { Visit } from '../disks/visit.ts';
import { isSecretPath } from '../withheld.ts';
import { mountsOf, secretStorage } from './container-mounts.ts';
import { followMounts, identityAt, type Mounted, mountAt, type Place, type Spot } from './place.ts';

const LARGEST_SECRET = 16 * 1024;

/** A volume or bound path, through a helper that mounts nothing else. */
export function storageDisk(
  ctx: Context,
  visit: Visit,
  environment: Environment,
  { storage, base, isWritable }: { storage: Storage; base?: string; isWritable: boolean },
): Disk {
  const shell = helperShell(ctx, visit, environment, { mounts: [{ storage, at: '/storage', isWritable }] });
  return shellDisk(ctx, shell, { root: posix.join('/storage', storage.subpath ?? ''), base, isFenced: true });
}

export async function containerPlace(
  ctx: Context,
  visit: Visit,
  where: string | undefined,
  wanted: string,
): Promise<Place> {
  // A write to one replica would leave the others as they are.
  const isRead = currentCall().effect === 'read';
  const { environment, value: summary } = await (isRead ? locateReplica : locateContainer)(ctx, where, wanted);
  const label = `${containerName(summary)} on ${environment.Name}`;
  const [container, all] = await Promise.all([
    inspectForShowing(ctx, environment, summary),
    listContainers(ctx, environment),
  ]);
  const declared = await mountsOf(ctx, environment, container, nodeOf(summary));
  const engine = docker(ctx, environment, summary);
  const stored = declared.filter(({ storage }) => storage);
  const boundAt = async (path: string): Promise<Entry | undefined> =>
    stored.some((mount) => mount.path === path) ? find(path).catch(orUnserved) : undefined;
  const archive = new ArchiveDisk(ctx, engine.at(route`/containers/${container.Id}`), '', boundAt);
  const isRunning = container.State.Status === 'running';
  const hasOwnProcesses = ['', 'private'].includes(container.HostConfig.PidMode ?? '');

  /** These see all that the container sees, but only while it runs. */
  const inside = isRunning ? [shellDisk(ctx, containerShell(visit, engine, container.Id, label), { root: '' })] : [];
  const beside = { container: summary, shares: 'processes' } as const;
  const throughProcess =
    isRunning && hasOwnProcesses
      ? [shellDisk(ctx, helperShell(ctx, visit, environment, { mounts: [], beside }), { root: '/proc/1/root' })]
      : [];
  const live = (path: string): Disk[] => {
    if (!isRunning) refuse(`${path} exists only while ${label} runs.`, 'Start it with container_control.');
    return [...inside, ...throughProcess];
  };

  const throughMount = (mount: Mounted | undefined, isWritable: boolean): Disk[] =>
    mount?.storage
      ? [
          storageDisk(ctx, visit, environment, {
            storage: mount.storage,
            base: mount.path.replace(/^\/$/, ''),
            isWritable,
          }),
        ]
      : [];
  const disksTo = (path: string): Disk[] => [archive, ...throughMount(mountAt(stored, path), false)];
  const find = (path: string): Promise<Entry> => onFirst(disksTo(path), (disk) => disk.find(path));

  return {
    label,
    environment,
    locks: containerLocks(environment, summary),
    home: container.Config.WorkingDir || '/',
    reload: reloadAdvice(container),
    async locate(path) {
      archive.forget();
      let entry = await find(path);
      const mounts = await followMounts(declared, entry.path, find);
      const secrets = mounts.filter((each) => each.kind === 'secret' || isSecretPath(each.path));
      const sources = mounts.filter(({ kind }) => kind !== 'secret');
      const isUnseen = isLiveOnly(mountAt(sources, entry.path)) && !isSecretPath(entry.path);
      if (isUnseen) entry = await onFirst(live(entry.path), (disk) => disk.find(path));
      for (const { path: secret } of secrets) await concealSecretFile(ctx, disksTo(secret), secret, container);
      const identity = identityAt(mounts, entry.path) ?? `container:${container.Id}${entry.path}`;
      const hidden = [...secretStorage(all), ...secrets.flatMap((each) => identityAt(mounts, each.path) ?? [])];
      const isSecret = mountAt(secrets, entry.path) !== undefined || hidden.some((each) => isWithin(identity, each));
      return { entry, mount: mountAt(sources, entry.path), identity, isSecret };
    },
    disks({ entry, mount }, purpose) {
      if (isLiveOnly(mount)) return live(entry.path);
      const isWritable = purpose === 'write';
      const helper = mount?.storage ? throughMount(mount, isWritable) : throughProcess;
      if (!isWritable) return [...(purpose === 'glance' ? [archive.briefly] : []), ...inside, ...helper, archive];
      if (!mount?.storage) return [...inside, ...helper, archive];
      // A helper comes first, since it does not end when the container crashes. The archive cannot replace a mount.
      return [...helper, ...(mount.isReadOnly ? [] : [...inside, ...(mount.path === entry.path ? [] : [archive])])];
    },
    async forWriting(spot) {
      refuseUnwritable(spot, container, label);
      const needsOwner = !isRunning && !spot.mount?.storage;
      return needsOwner ? { ...spot, entry: { ...spot.entry, owner: await archive.ownerOf(spot.entry) } } : spot;
    },
  };
}

/** Docker's archive shows an empty folder or file in its place. */
const isLiveOnly = (mount: Mounted | undefined): boolean => mount?.kind === 'memory' || mount?.kind === 'config';

/** Its value may also stand in a config, a log or a hard link. One that cannot be read does not stop the call. */
async function concealSecretFile(
  ctx: Context,
  disks: readonly Disk[],
  path: string,
  { Name, Config }: Container,
): Promise<void> {
  const read = async (disk: Disk): Promise<Buffer | undefined> => {
    const file = await disk.find(path);
    return file.kind === 'file' && file.size > 0 && file.size <= LARGEST_SECRET
      ? disk.read(file, 0, file.size)
      : undefined;
  };
  const value = await onFirst(disks, read).catch(orUnserved);
  if (value) ctx.conceal(secretValues([[posix.basename(path), value.toString().trim()]], [Name, Config.Image], true));
}

function refuseUnwritable({ entry, mount }: Spot, { HostConfig }: Container, label: string): void {
  if (mount?.isReadOnly && mount.storage && isSystemPath(mount.storage))
    refuse(`${entry.path} belongs to the host's own system, which ${label} may only read.`, 'Change it on the host.');
  if (HostConfig.ReadonlyRootfs && (!mount || mount.kind === 'copy'))
    refuse(
      `${entry.path} is outside any mount, and ${label} is read-only there.`,
      'Mount a file in its place with stack_update.',
    );
}

function reloadAdvice({ State }: Container): string {
  if (State.Status === 'restarting')
    return 'It is restarting by itself; to try the file now, restart it with container_control.';
  return State.Running
    ? 'The program may need a restart to read it: use container_control.'
    : 'The container is not running: start it with container_control.';
}
