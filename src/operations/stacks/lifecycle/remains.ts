// What is left of a Docker stack when its containers go.
import { poll } from '../../../base/call.ts';
import { COMPOSE_PROJECT, SWARM_STACK } from '../../../model/docker-labels.ts';
import { listContainers } from '../../../portainer/docker/containers.ts';
import { listVolumes } from '../../../portainer/docker/objects.ts';
import { isAnonymous } from '../runtime/compose-project.ts';
import type { Session } from '../session.ts';

export interface Volumes {
  readonly named: string[];
  /** With where each was mounted, since the name says nothing. */
  readonly anonymous: string[];
  readonly folders: string[];
}

/** The volumes that the stack made or mounts, and the host folders that it writes to. */
export async function volumesOf({ ctx, environment, stack, source }: Session): Promise<Volumes> {
  const key = source.type === 'swarm' ? SWARM_STACK : COMPOSE_PROJECT;
  const [containers, volumes] = await Promise.all([
    listContainers(ctx, environment, { label: [`${key}=${stack.Name}`] }),
    listVolumes(ctx, environment),
  ]);
  const mounts = containers.flatMap(({ Mounts }) => Mounts ?? []);
  const names = [...volumes.filter(({ Labels }) => Labels?.[key] === stack.Name), ...mounts].flatMap(
    ({ Name }) => Name || [],
  );
  const unique = (words: string[]): string[] => [...new Set(words)].sort();
  return {
    named: unique(names.filter((name) => !isAnonymous({ Name: name }))),
    anonymous: unique(
      mounts.flatMap(({ Name = '', Destination }) =>
        isAnonymous({ Name }) ? `${Name.slice(0, 12)} (${Destination})` : [],
      ),
    ),
    folders: unique(
      mounts.flatMap(({ Type, RW, Source = '' }) => (Type === 'bind' && RW && !Source.endsWith('.sock') ? Source : [])),
    ),
  };
}

/** Waits for the stack's services to go, and returns those that have not. */
export async function awaitRemoval({ runtime, source }: Session): Promise<string[]> {
  const read = async (): Promise<string[]> =>
    (await runtime.observe(source)).flatMap(({ name, instance }) => (instance ? name : []));
  return poll(read, (left) => left.length === 0);
}
