import { refuse, toolError } from '../../base/errors.ts';
import { canonicalImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Backup } from '../../model/backups.ts';
import { isBackupVolume } from '../../model/backups.ts';
import type { ContainerSummary, Image, Service, SwarmNode, Volume } from '../../model/docker.ts';
import { nodeOf, onNode, owningStack } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { shortVolumeName } from '../../model/storage.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import type { Api } from '../../portainer/api.ts';
import { containerName, isUp, listContainers, networkGuests } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listImages, tagsOf } from '../../portainer/docker/objects.ts';
import { orMissing } from '../../portainer/failure.ts';
import { route, segments } from '../../portainer/route.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { guardContainer, guardService } from '../../toolkit/lifeline/docker.ts';
import { containerLocks, lock } from '../../toolkit/locks.ts';
import { write } from '../../toolkit/write.ts';
import { removeBackup } from '../data/backups/store.ts';
import { type Entry, entryNaming, LISTERS } from './entries.ts';
import type { Holder } from './usage.ts';
import { describeHolder } from './usage.ts';

export const REMOVABLE = [
  'container',
  'image',
  'volume',
  'backup',
  'network',
  'secret',
  'config',
  'service',
  'node',
] as const;

export interface Removal {
  readonly kind: (typeof REMOVABLE)[number];
  readonly name: string;
  readonly environment?: string;
  readonly node?: string;
  readonly force?: boolean;
}

async function containerEntries(ctx: Context, environment: Environment): Promise<Entry[]> {
  const all = await listContainers(ctx, environment);
  return all.map((raw) => ({ name: containerName(raw), id: raw.Id, node: nodeOf(raw), users: [], row: {}, raw }));
}

export async function removeObject(ctx: Context, request: Removal): Promise<Result> {
  const { kind } = request;
  const list = async (environment: Environment): Promise<Entry[]> => {
    const entries = await (kind === 'container' ? containerEntries : LISTERS[`${kind}s`])(ctx, environment);
    return entries.filter(({ node }) => !request.node || !node || node === request.node);
  };
  const wanted = kind === 'image' && !/^[\da-f]{12,}$/.test(request.name) ? canonicalImage(request.name) : request.name;
  const where = { environment: request.environment, platform: 'docker' } as const;
  const { environment, value: found } = await locate(ctx, where, wanted, entryNaming(kind), list);
  const tags = kind === 'image' ? tagsOf(found.raw as Image) : [];
  // Like `docker rmi`, removing one of an image's several tags leaves the image.
  const tag = tags.length > 1 ? tags.find((each) => each === wanted) : undefined;
  const what = `${tag ? `tag ${tag}` : `${kind} ${found.name}`} on ${environment.Name}`;
  const engine = docker(ctx, environment, onNode(found.node));
  const read = async (): Promise<Entry | undefined> =>
    (await list(environment)).find(
      ({ id, node, aliases }) => id === found.id && node === found.node && (!tag || aliases?.includes(tag)),
    );
  return write(ctx, {
    locks:
      kind === 'container'
        ? containerLocks(environment, found.raw as ContainerSummary)
        : [lock(kind === 'backup' ? 'volume' : kind, tag ?? found.name, environment)],
    resource: what,
    check: entryNaming(kind).listTool,
    read,
    async plan(entry) {
      if (!entry) refuse(`The ${what} is already gone.`, 'Nothing is left to do.');
      await refuseInUse(ctx, environment, entry, request);
      return entry;
    },
    wayBack: () => (kind === 'node' ? { cannot: 'the node must join again' } : undefined),
    preview: (entry) => text(`Would remove the ${what}.`, { notes: [consequence(kind, entry)] }),
    async apply(entry) {
      if (tag) await engine.delete(`/images/${segments(tag)}`);
      else if (kind === 'backup') await removeBackup(ctx, environment, entry.raw as Backup);
      else if (kind === 'image') await deleteImage(engine, entry.raw as Image);
      else
        await engine.delete(route`/${kind}s/${entry.id}`, { query: { force: kind === 'container' && request.force } });
      if (await read())
        toolError(`Docker accepted the removal of the ${what}, but it is still there.`, 'Check again shortly.');
      return text(`Removed the ${what}.`, { notes: [consequence(kind, entry)] });
    },
  });
}

/** Never by force, so Docker itself still protects an image that a container has begun to use. */
export async function deleteImage(engine: Api, image: Image): Promise<void> {
  const names = [...tagsOf(image).slice(1), ...(tagsOf(image).length > 0 ? [] : (image.RepoDigests ?? []).slice(1))];
  for (const name of names) await engine.delete(`/images/${segments(name)}`);
  const [last] = tagsOf(image);
  // By id it would be refused where it has digests from several repositories.
  if (last && !/(^|\/)edge\//.test(last)) await engine.delete(`/images/${segments(last)}`);
  await orMissing(engine.delete(route`/images/${image.Id}`));
}

async function refuseInUse(
  ctx: Context,
  environment: Environment,
  entry: Entry,
  { kind, force }: Removal,
): Promise<void> {
  if (kind === 'container') return refuseBusyContainer(ctx, environment, entry.raw as ContainerSummary, force);
  if (kind === 'service')
    await guardService(ctx, environment, entry.raw as Service, 'remove', `docker service rm ${entry.name}`);
  if (kind === 'node' && (entry.raw as SwarmNode).Status.State !== 'down')
    refuse(
      `The node ${entry.name} is still part of the Swarm.`,
      'Drain it with docker_save, and run on it: docker swarm leave',
    );
  if (kind === 'volume' && !force && isBackupVolume(entry.raw as Volume))
    refuse(`The volume ${entry.name} is a backup. Nothing was removed.`, 'Remove it with kind "backup".');
  const yieldsToForce = (user: Holder): boolean =>
    ['rollback history', 'deleted stack', 'helpers', 'unknown'].includes(user.kind);
  const users = entry.users.filter((user) => !(force && (yieldsToForce(user) || user.kind === 'backup')));
  // Docker would take its tags away, and only then refuse.
  const images = kind === 'image' ? await listImages(ctx, environment, true) : [];
  if (images.some((each) => each.ParentId === `sha256:${entry.id}` && nodeOf(each) === entry.node))
    users.push({ kind: 'other', name: 'an image built on it' });
  if (users.length === 0) return;
  const next = users.some((user) => user.kind === 'stack' || user.kind === 'stopped stack')
    ? 'Change the stack with stack_update, or remove it with stack_delete.'
    : users.every(yieldsToForce)
      ? 'Pass force to give that up.'
      : 'Remove or change those first.';
  refuse(`The ${kind} ${entry.name} is in use by ${some(users.map(describeHolder), 20)}. Nothing was removed.`, next);
}

async function refuseBusyContainer(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  force = false,
): Promise<void> {
  const name = containerName(container);
  const all = await listContainers(ctx, environment);
  await guardContainer(ctx, environment, container, all, 'remove');
  const guests = networkGuests(container, all).map(containerName);
  if (guests.length > 0) refuse(`The network of ${name} is in use by ${some(guests)}.`, 'Remove those first.');
  if (force) return;
  const stack = owningStack(container.Labels);
  if (stack) refuse(`${name} is in use by the stack ${stack}.`, 'Use stack_update or stack_delete, or pass force.');
  if (isUp(container)) refuse(`${name} is ${container.State}.`, 'Stop it with container_control, or pass force.');
}

function consequence(kind: Removal['kind'], { raw }: Entry): string | undefined {
  if (kind === 'backup') return 'No rollback can use it any more. A downloaded file of it stays.';

  const volumes =
    kind === 'container' ? ((raw as ContainerSummary).Mounts ?? []).flatMap(({ Name }) => Name ?? []) : [];
  const shown = volumes.map(shortVolumeName);
  return volumes.length > 0 ? `Its volumes stay: ${some(shown)}.` : undefined;
}
