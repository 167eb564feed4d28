// Where each of a container's files comes from, and which of them are secrets.

import { posix } from 'node:path';
import { declaredFiles } from '../../../compose/mounts.ts';
import type { Context } from '../../../context.ts';
import type { Container, ContainerSummary, TaskSpec } from '../../../model/docker.ts';
import { COMPOSE_SERVICE, owningStack } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { isFromGit } from '../../../model/stacks.ts';
import { describeStorage, type Storage, storageMounts } from '../../../model/storage.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';
import { listStacks, readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { splitEnv } from '../../../secrets/env.ts';
import { isSecretPath, secretsNamedBy } from '../withheld.ts';
import type { Mounted } from './place.ts';

const SWARM_TASK = 'com.docker.swarm.task.id';
const KERNEL_FOLDERS = ['/proc', '/sys', '/dev'];

/** A volume can also be bound by its folder on the host. */
export function identityOf({ kind, name, subpath = '' }: Storage): string {
  const [, volume, rest = ''] = (kind === 'folder' && /\/volumes\/([^/]+)\/_data(\/.*)?$/.exec(name)) || [];
  return volume ? posix.join('volume:', volume, rest) : posix.join(`${kind}:`, name, subpath);
}

/** What any of these containers mounts as a secret. It is one by whichever path it is reached. */
export function secretStorage(containers: readonly ContainerSummary[]): string[] {
  return containers.flatMap(({ Mounts }) =>
    storageMounts(Mounts)
      .filter(({ path }) => isSecretPath(path))
      .map(identityOf),
  );
}

export async function mountsOf(
  ctx: Context,
  environment: Environment,
  container: Container,
  node?: string,
): Promise<Mounted[]> {
  const { Mounts, HostConfig, Config } = container;
  const [fromSwarm, fromStack] = await Promise.all([
    swarmFiles(ctx, environment, container),
    stackFiles(ctx, environment, container),
  ]);
  const stored = storageMounts(Mounts, node).map(({ path, isReadOnly, ...place }): Mounted => {
    const subpath = HostConfig.Mounts?.find(({ Target }) => Target === path)?.VolumeOptions?.Subpath;
    const storage = { ...place, subpath };
    const source = describeStorage(storage).replace(/^folder/, "host's");
    return { path: posix.resolve(path), kind: 'storage', source, identity: identityOf(storage), storage, isReadOnly };
  });
  const inMemory = [
    ...KERNEL_FOLDERS,
    ...Object.keys(HostConfig.Tmpfs ?? {}),
    ...(Mounts ?? []).filter(({ Type }) => Type === 'tmpfs').map(({ Destination }) => Destination),
  ].map((path): Mounted => ({ path: posix.resolve(path), kind: 'memory', source: 'memory' }));
  return [...stored, ...inMemory, ...fromSwarm, ...fromStack, ...secretsNamedBy((Config.Env ?? []).map(splitEnv))];
}

/** Docker does not list them among a task's mounts. */
async function swarmFiles(ctx: Context, environment: Environment, { Config }: Container): Promise<Mounted[]> {
  const id = Config.Labels?.[SWARM_TASK];
  if (!id) return [];
  // A worker on its own cannot be asked.
  const task = await orMissing(docker(ctx, environment).get<{ Spec: TaskSpec }>(route`/tasks/${id}`), 404, 503);
  const { Secrets, Configs } = task?.Spec.ContainerSpec ?? {};
  return [
    ...(Secrets ?? []).map(({ SecretName, File }): Mounted => {
      return {
        path: posix.resolve('/run/secrets', File?.Name ?? SecretName),
        kind: 'secret',
        source: `Swarm secret ${SecretName}`,
      };
    }),
    ...(Configs ?? []).map(({ ConfigName, File }): Mounted => {
      const instead = `Give the same edits or content to docker_save, with kind "config" and name ${ConfigName}. Its services restart.`;
      return {
        path: posix.resolve('/', File?.Name ?? ConfigName),
        kind: 'config',
        source: `Swarm config ${ConfigName}`,
        instead,
      };
    }),
  ];
}

async function stackFiles(
  ctx: Context,
  environment: Environment,
  { Config: { Labels } }: Container,
): Promise<Mounted[]> {
  const [name, service] = [owningStack(Labels), Labels?.[COMPOSE_SERVICE]];
  const stack =
    name && service && (await listStacks(ctx)).find((each) => each.Name === name && each.EndpointId === environment.Id);
  if (!stack) return [];
  const instead = `Change it in ${isFromGit(stack) ? "the stack's git repository" : 'the stack with stack_update'}.`;
  return declaredFiles(sourceOf(await readStored(ctx, stack, 0)), service).flatMap(
    ({ path, section, key, isInjected }): Mounted[] => {
      if (section === 'secrets')
        return [{ path, kind: 'secret', source: `secret ${key} of the stack ${name}`, instead }];
      return isInjected ? [{ path, kind: 'copy', source: `config ${key} of the stack ${name}`, instead }] : [];
    },
  );
}
