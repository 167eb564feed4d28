// The rule for data, applied to a stack.

import { posix } from 'node:path';
import pLimit from 'p-limit';
import { byName } from '../../../base/collections.ts';
import { parseImage } from '../../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { declaredMounts } from '../../../compose/mounts.ts';
import { changedServices } from '../../../compose/recreated.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Mounts, ServiceMount } from '../../../model/storage.ts';
import { describeStorage, isAnonymous, isSystemPath } from '../../../model/storage.ts';
import { inspectImage } from '../../../portainer/docker/pull.ts';
import type { Stored } from '../../../portainer/stacks/stored.ts';
import type { Move, StackVersion } from '../../data/continuity.ts';
import { compareMounts, declaredStorage } from '../../data/continuity.ts';
import type { DataChoice, DataPlan } from '../../data/decide.ts';
import { decideData, NO_DATA } from '../../data/decide.ts';
import { volumeExists } from '../../data/measure.ts';
import { folderLosses, folderOf, relativeBindNote } from '../../data/stack-folder.ts';
import { sortForSwarm } from '../../data/swarm-volumes.ts';
import { ComposeProject } from '../runtime/compose-project.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { SwarmRuntime } from '../runtime/swarm.ts';
import type { Session } from '../session.ts';

export const versionOf = ({ stack }: Stored, source: StackSource): StackVersion => ({
  stack: stack.Name,
  source,
  folder: folderOf(stack),
});

/** What each service mounts, or mounted when it last ran. */
export async function knownMounts(
  session: Omit<Session, 'label' | 'runtime' | 'authorship'>,
  states: readonly ServiceState[],
): Promise<Mounts> {
  const { ctx, environment, stack, source, history } = session;
  const latest = states.every(({ running }) => running > 0) ? undefined : await history.latest(stack);
  const recorded = latest?.environmentId === environment.Id ? latest.mounts : {};
  const version = versionOf(session, source);
  const all = states.map(({ name, mounts, running }): [string, ServiceMount[]] => {
    const known = mounts ?? declaredStorage(version, name);
    const isLost = (old: ServiceMount): boolean => isAnonymous(old) && !known.some(({ path }) => path === old.path);
    return [name, [...known, ...(running > 0 ? [] : (recorded[name]?.filter(isLost) ?? []))]];
  });
  return latest ? withoutVanished(ctx, environment, new Map(all)) : new Map(all);
}

/** Someone may have pruned a volume since it was recorded. By default, only anonymous ones are known to have existed. */
export async function withoutVanished(
  ctx: Context,
  environment: Environment,
  mounts: Mounts,
  hasExisted: (mount: ServiceMount) => boolean = isAnonymous,
): Promise<Mounts> {
  const kept = await pLimit(REQUESTS_AT_ONCE).map(mounts, async ([service, own]): Promise<[string, ServiceMount[]]> => {
    const exists = await Promise.all(own.map((mount) => !hasExisted(mount) || volumeExists(ctx, environment, mount)));
    for (const mount of own.filter((_, index) => !exists[index]))
      ctx.note(
        `${mount.path} of ${service} starts empty: its ${describeStorage(mount)} has been removed from the host.`,
      );
    return [service, own.filter((_, index) => exists[index])];
  });
  return new Map(kept);
}

export interface StackData extends DataPlan {
  readonly mounts: Mounts;
  /** Every path that is known to get other storage, empty ones too. */
  readonly moves: readonly Move[];
}

export interface DataWish {
  readonly source: StackSource;
  readonly choice?: DataChoice;
  /** Portainer clones the repository again. */
  readonly clones: boolean;
  /** The services that get new containers whatever the file says. */
  readonly forced: readonly string[];
}

export async function planStackData(
  session: Session,
  before: readonly ServiceState[],
  wish: DataWish,
): Promise<StackData> {
  const { ctx, environment, stack } = session;
  const { source, choice } = wish;
  if (source.type === 'kubernetes') return { ...NO_DATA, mounts: new Map(), moves: [] };
  const mounts = await knownMounts(session, before);
  const [from, to] = [versionOf(session, session.source), versionOf(session, source)];
  const { attachments, moves } = compareMounts(
    mounts,
    from,
    to,
    await imageVolumes(ctx, environment, mounts, from, to),
  );
  const inFolder = wish.clones
    ? await folderLosses(ctx, environment, stack, mounts, 'redeploy', () => oldestContainer(session))
    : [];
  const sorted =
    source.type === 'swarm' ? await sortSwarmStack(session, before, wish, attachments) : { attachments, losses: [] };

  const plan = await decideData(ctx, {
    environment,
    choice,
    moves,
    attachments: sorted.attachments,
    losses: [...inFolder, ...sorted.losses],
  });
  return {
    ...plan,
    mounts,
    moves: [...moves, ...sorted.losses.map(({ service, mount }): Move => ({ service, from: mount, to: 'unnamed' }))],
    notes: [...plan.notes, relativeBindNote(to, session.source) ?? []].flat(),
  };
}

/** A Swarm service that does not change keeps its tasks, and with them their volumes. */
async function sortSwarmStack(
  { ctx, environment, stack, source: stored }: Session,
  before: readonly ServiceState[],
  { source, forced }: DataWish,
  attachments: readonly Attachment[],
): ReturnType<typeof sortForSwarm> {
  if (attachments.length === 0) return { attachments: [], losses: [] };
  const changing = new Set([
    ...changedServices(stored, source),
    ...forced,
    ...before.flatMap(({ name, running }) => (running > 0 ? [] : name)),
    ...(await new SwarmRuntime(ctx, environment, stack.Name).namingVolumes()),
  ]);
  return sortForSwarm(
    ctx,
    environment,
    attachments.filter(({ service }) => changing.has(service)),
    editableIn(source),
  );
}

/** Asked only for services that lose a mount from their file: the image may still want a volume there. */
export async function imageVolumes(
  ctx: Context,
  environment: Environment,
  mounts: Mounts,
  from: StackVersion,
  to: StackVersion,
): Promise<Map<string, string[]>> {
  const [before, after] = [byName(servicesOf(from.source)), byName(servicesOf(to.source))];
  const pathsIn = ({ source, stack }: StackVersion, service: string): string[] =>
    declaredMounts(source, stack, service).map(({ path }) => path);
  const losing = [...mounts.keys()].filter((service) => {
    const kept = pathsIn(to, service);
    return pathsIn(from, service).some((path) => !kept.includes(path));
  });
  const found = await pLimit(REQUESTS_AT_ONCE).map(losing, async (service): Promise<[string, string[]]> => {
    for (const image of [after.get(service)?.image, before.get(service)?.image]) {
      const local = image && parseImage(image) && (await inspectImage(ctx, environment, image));
      if (local) return [service, Object.keys(local.Config?.Volumes ?? {}).map((path) => posix.join(path, '.'))];
    }
    return [service, []];
  });
  return new Map(found);
}

export async function oldestContainer({ ctx, environment, stack }: Session): Promise<number> {
  const project = new ComposeProject(ctx, environment, stack.Name);
  const containers = await project.inspect(await project.containers());
  return Math.min(...containers.map(({ Created }) => Date.parse(Created)));
}

/** The paths that have other storage although the plan did not say so, as a file that could not be read may cause. */
export function strayedMounts({ mounts, moves }: StackData, after: readonly ServiceState[]): string[] {
  return after.flatMap(({ name, mounts: now, running }) =>
    (now && running > 0 ? (mounts.get(name) ?? []) : []).flatMap((old) => {
      const there = now?.filter(({ path }) => path === old.path) ?? [];
      const isPlanned = moves.some(({ from }) => from.name === old.name && from.path === old.path);
      // A folder may go by another path on the host than in the file.
      const isKept = now?.some(
        (each) =>
          each.name === old.name || (old.kind === 'folder' && each.kind === 'folder' && each.name.endsWith(old.name)),
      );
      const isScaledDown = old.replica !== undefined && there.length > 0 && there.length < old.replica;
      if (isPlanned || isKept || isScaledDown || old.isReadOnly || isSystemPath(old) || !there[0]) return [];
      return `${old.path} of ${name} now has the ${describeStorage(there[0])}; its data is in the ${describeStorage(old)}`;
    }),
  );
}
