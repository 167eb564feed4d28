// What each of the three kinds of bulk update would do to the members of one stack or container.
import { canonicalImage, isImageId, parseImage, shortImage } from '../../base/image-reference.ts';
import { Usage } from '../../compose/usage.ts';
import type { Context } from '../../context.ts';
import { inspectContainer } from '../../portainer/docker/containers.ts';
import type { Registries } from '../../portainer/docker/registry.ts';
import { readStored, sourceOf } from '../../portainer/stacks/stored.ts';
import { splitEnv } from '../../secrets/env.ts';
import { designOf } from '../containers/recreate.ts';
import { newerTags } from '../images/newer-tags.ts';
import { releaseOf } from '../images/release.ts';
import { type Running, statusOf } from '../images/updates.ts';
import type { Member, Unit } from './inventory.ts';
import { type NewImage, namesTag } from './matching.ts';
import type { Move } from './plan.ts';
import type { RolledBack } from './rolled-back.ts';

/** A member that the call is about. With neither `move` nor `obstacle`, it is as it should be. */
export interface Wish {
  readonly member: Member;
  readonly move?: Omit<Move, 'service'>;
  readonly obstacle?: string;
}

export interface Wishes {
  readonly wishes: readonly Wish[];
  readonly variables?: readonly string[];
}

export const STOPPED = 'stopped';
export const OPTED_OUT = "it has Watchtower's opt-out label";
const PINNED = 'pinned to a digest';

const optsOut = ({ labels }: Member): boolean =>
  /^(false|f|0)$/i.test(labels?.['com.centurylinklabs.watchtower.enable'] ?? '') ||
  /^(true|t|1)$/i.test(labels?.['com.centurylinklabs.watchtower.monitor-only'] ?? '');

const buildName = (version?: string, digest?: string): string =>
  [version, digest?.replace(/^\w+:/, '').slice(0, 12)].filter(Boolean).join(' ');

export const describeBuild = ({ release, digests, local }: Running): string =>
  buildName(release.version, digests[0] ?? local?.Id);

export async function pullWishes(
  ctx: Context,
  { environment, stack, members }: Unit,
  registries: Registries,
  rolledBack: RolledBack,
): Promise<Wishes> {
  async function wishOf(member: Member): Promise<Wish> {
    const { name, image, running } = member;
    if (!running) return { member, obstacle: STOPPED };
    const isPinned = image.includes('@') || isImageId(image);
    if (isPinned && !(stack && rolledBack.isPinnedByUs(stack, name, image))) return { member, obstacle: PINNED };
    // A rollback's pin on an image without a tag stands for latest.
    const tagged = canonicalImage(image.replace(/@.*/, ''));
    const followed =
      isPinned && !isImageId(image) ? { ...running, image: `${tagged}@${image.split('@')[1]}` } : running;
    const { status, reason, isLocal, remote } = await statusOf(ctx, registries, environment, followed);
    if (status === 'current') return { member };
    if (status === 'unknown' || isLocal) return { member, obstacle: reason };
    if (optsOut(member)) return { member, obstacle: OPTED_OUT };
    const { successor } = running;
    const build = remote?.digest ?? successor?.Id;
    const from = rolledBack.builds.get(build ?? '');
    if (from)
      return { member, obstacle: `the newest build, ${buildName(undefined, build)}, was rolled back in ${from}` };
    // The labels of a build that has not been pulled are not known.
    const isOnHost = !remote?.digest || successor?.RepoDigests?.some((each) => each.endsWith(remote.digest));
    const version = isOnHost ? releaseOf(image, successor?.Labels).version : undefined;
    return { member, move: { from: `${tagged} ${describeBuild(running)}`, to: buildName(version, build) } };
  }
  return { wishes: await Promise.all(members.map(wishOf)) };
}

/** What follows the version, such as -alpine. */
const variantOf = (tag: string): string =>
  tag.replace(/^(v?\d[\d.]*|latest|stable|lts|sts)-?/, '').replace(/[\d.]+/g, '');

export function imageWishes({ members }: Unit, wanted: ReadonlyMap<Member, NewImage>): Wishes {
  const wishes = members.flatMap((member): Wish[] => {
    const { name = '', image } = wanted.get(member) ?? {};
    if (!image) return [];
    if (canonicalImage(image) === canonicalImage(member.image)) return [{ member }];
    const move = { from: shortImage(member.image), to: shortImage(image), image };
    return [{ member, move, obstacle: imageObstacle(member, name, image) }];
  });
  return { wishes };
}

function imageObstacle(member: Member, name: string, image: string): string | undefined {
  if (optsOut(member)) return OPTED_OUT;
  if (member.image.includes('@')) return PINNED;
  const [has, gets] = [parseImage(member.image), parseImage(image)];
  if (namesTag(name) || !has?.tag || !gets?.tag || has.name !== gets.name) return undefined;
  const remedy = `to change it, put ${has.name}:${has.tag} before the =`;
  if (variantOf(has.tag) !== variantOf(gets.tag)) return `it runs another variant; ${remedy}`;
  const { sure, doubtful } = newerTags(gets.tag, [has.tag]);
  return sure.length > 0 || doubtful ? `it runs a newer version; ${remedy}` : undefined;
}

/** A variable is changed where it is set, and added nowhere. Its value is not compared, which would test a guess. */
export async function variableWishes(ctx: Context, unit: Unit, names: readonly string[]): Promise<Wishes> {
  const { environment, stack, members } = unit;
  if (stack) {
    const source = sourceOf(await readStored(ctx, stack, 0));
    const usage = new Usage(source, names, false);
    const variables = names.filter(
      (name) => usage.entriesNamed(name).length > 0 || source.variables?.some((each) => each.name === name),
    );
    const reaches = variables.map((name) => usage.reachedBy(name, usage.entriesNamed(name)));
    const reached = members.filter(({ name }) => reaches.some((reach) => reach.has(name)));
    // A git stack may read it in a file that is not stored with the stack.
    const users = reached.length > 0 || variables.length === 0 ? reached : members;
    return { variables, wishes: users.map((member) => ({ member, move: {} })) };
  }
  const [wishes, variables] = [[] as Wish[], new Set<string>()];
  for (const member of members) {
    const container = unit.container ?? member.running?.container;
    const entries = container
      ? (await designOf(ctx, environment, await inspectContainer(ctx, environment, container))).blueprint.config.Env
      : member.running?.service?.Spec.TaskTemplate.ContainerSpec?.Env;
    const own = names.filter((name) => entries?.some((entry) => splitEnv(entry)[0] === name));
    for (const name of own) variables.add(name);
    if (own.length > 0) wishes.push({ member, move: {} });
  }
  return { wishes, variables: [...variables] };
}
