// What is left of a Docker stack when its containers go.

import { poll } from '../../../base/call.ts';
import { COMPOSE_PROJECT, SWARM_STACK } from '../../../model/docker-labels.ts';
import type { Mounts, Storage } from '../../../model/storage.ts';
import { isAnonymousName, isSameStorage, isSystemPath, shortVolumeName } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { listVolumes } from '../../../portainer/docker/objects.ts';
import type { Loss } from '../../data/decide.ts';
import { SwarmRuntime } from '../runtime/swarm.ts';
import type { Session } from '../session.ts';

/** The volumes that the stack made or mounts, and the host folders that it writes to, in words. */
export async function remainsOf(
  { ctx, environment, stack, source }: Session,
  mounts: Mounts,
  lost: readonly Loss[],
): Promise<string[]> {
  const key = source.type === 'swarm' ? SWARM_STACK : COMPOSE_PROJECT;
  const all = [...mounts.values()].flat();
  const volumes = (await listVolumes(ctx, environment)).flatMap(({ Name, Labels }) => {
    const mount = all.find(({ name }) => name === Name);
    if (!mount && Labels?.[key] !== stack.Name) return [];
    return isAnonymousName(Name) && mount ? `${shortVolumeName(Name)} (${mount.path})` : Name;
  });
  const isLost = (mount: Storage): boolean => lost.some((each) => isSameStorage(each.mount, mount));
  const folders = all.filter(
    (mount) => mount.kind === 'folder' && !mount.isReadOnly && !isSystemPath(mount) && !isLost(mount),
  );
  const unique = (words: string[]): string[] => [...new Set(words)].sort();
  return [
    volumes.length > 0
      ? `These volumes remain, with their data: ${some(unique(volumes), 30)}. docker_remove with force deletes them.`
      : 'It has no volumes.',
    ...(folders.length > 0 ? [`These host folders remain: ${some(unique(folders.map(({ name }) => name)))}.`] : []),
  ];
}

/** Waits for the stack's services to go, and returns those that have not. */
export async function awaitRemoval({ runtime, source }: Pick<Session, 'runtime' | 'source'>): Promise<string[]> {
  const read = async (): Promise<string[]> =>
    (await runtime.observe(source)).flatMap(({ name, instance }) => (instance ? name : []));
  const left = await poll(read, (names) => names.length === 0);
  if (left.length === 0 && runtime instanceof SwarmRuntime) await runtime.awaitLastTasks();
  return left;
}
