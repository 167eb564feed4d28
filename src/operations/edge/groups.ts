import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isEdge } from '../../health/environment.ts';
import type { EdgeGroup, EdgeJob, EdgeStack } from '../../model/edge.ts';
import type { EnvironmentGroup, Tag } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Result, Row } from '../../output/result.ts';
import { environmentGroups, environments, tags } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { listNoun, namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import {
  changeDevices,
  deviceCount,
  deviceNames,
  devicesOf,
  directIds,
  type EdgeDevices,
  edgeGroups,
  edgeJobs,
  edgeStacks,
  isOnline,
  readEdgeDevices,
  without,
} from './devices.ts';

interface Users {
  readonly stacks: EdgeStack[];
  readonly jobs: EdgeJob[];
}

async function readUsers(ctx: Context): Promise<(group: EdgeGroup) => Users> {
  const [stacks, jobs] = await Promise.all([edgeStacks.list(ctx), edgeJobs.list(ctx)]);
  return ({ Id }) => ({
    stacks: stacks.filter(({ EdgeGroups }) => EdgeGroups.includes(Id)),
    jobs: jobs.filter(({ EdgeGroups }) => EdgeGroups?.includes(Id)),
  });
}

function membership({ Dynamic, TagIds, PartialMatch }: EdgeGroup, allTags: readonly Tag[]): Row {
  if (!Dynamic) return { kind: 'static' };
  return { kind: 'dynamic', tags: namer(tags, allTags)(TagIds), match: PartialMatch ? 'any' : 'all' };
}

export async function showEdgeGroups(ctx: Context, name: string | undefined): Promise<Result> {
  const [edge, allTags, usersOf] = await Promise.all([readEdgeDevices(ctx), tags.list(ctx), readUsers(ctx)]);
  const row = (group: EdgeGroup): Row => {
    const devices = devicesOf(edge, [group.Id]);
    return {
      name: group.Name,
      id: group.Id,
      ...membership(group, allTags),
      devices: devices.length,
      offline: devices.filter((device) => !isOnline(device)).length,
      edge_stacks: usersOf(group).stacks.map(edgeStacks.name),
      edge_jobs: usersOf(group).jobs.map(edgeJobs.name),
    };
  };
  return listNoun(edgeGroups, edge.groups, name, {
    row,
    detail(group) {
      const devices = devicesOf(edge, [group.Id]);
      const online = devices.filter(isOnline);
      const offline = without(devices, online);
      return { ...row(group), offline: offline.map(environments.name), online: online.map(environments.name) };
    },
  });
}

interface GroupChanges extends SaveArguments {
  readonly add_environments?: string[];
  readonly remove_environments?: string[];
  readonly add_tags?: string[];
  readonly remove_tags?: string[];
  readonly match?: 'all' | 'any';
  readonly dynamic?: boolean;
}

export async function saveEdgeGroup(ctx: Context, args: GroupChanges): Promise<Result> {
  const [edge, allTags, parents, usersOf] = await Promise.all([
    readEdgeDevices(ctx),
    tags.list(ctx),
    environmentGroups.list(ctx),
    readUsers(ctx),
  ]);
  return saveNoun<EdgeGroup, EdgeGroup>(ctx, edgeGroups, args, {
    blank: { Id: 0, Name: '', Dynamic: Boolean(args.add_tags?.length), PartialMatch: false },
    load: (group) => group,
    merge(current, Name) {
      const next = { ...mergeMembership(current, args, edge, allTags), Name };
      if (next.Dynamic && (args.add_tags || args.remove_tags || args.match || !current.Dynamic)) {
        next.Endpoints = selectedByTags(next, edge, parents);
      }
      for (const note of consequences(current, next, edge, usersOf(current))) ctx.note(note);
      return next;
    },
    describe: (group) => ({
      name: group.Name,
      ...membership(group, allTags),
      devices: namer(environments, edge.environments)(group.Endpoints),
    }),
    create: (next) => ctx.portainer.post(edgeGroups.path, bodyOf(next)),
    update: (next) => ctx.portainer.put(pathOf(edgeGroups, next), bodyOf(next)),
  });
}

// An update that leaves out Dynamic or Endpoints empties the group, which takes its stacks off every device.
function bodyOf({ Name, Dynamic, PartialMatch, TagIds, Endpoints }: EdgeGroup): object {
  return { Name, Dynamic, PartialMatch, TagIDs: TagIds ?? [], Endpoints: Dynamic ? [] : (Endpoints ?? []) };
}

function mergeMembership(
  current: EdgeGroup,
  args: GroupChanges,
  edge: EdgeDevices,
  allTags: readonly Tag[],
): EdgeGroup {
  const Dynamic = args.dynamic ?? current.Dynamic;
  const devices = { add: args.add_environments, remove: args.remove_environments };
  if (!Dynamic) {
    if (args.add_tags?.length || args.remove_tags?.length || args.match) {
      refuse('A static group lists its devices, and has no tags.', 'Use add_environments, or pass dynamic: true.');
    }
    return { ...current, Dynamic, Endpoints: changeDevices(current.Endpoints, edge, devices) };
  }
  if (devices.add?.length || devices.remove?.length) {
    refuse(
      'A dynamic group takes its devices from their tags.',
      'Tag them with environment_save, or pass dynamic: false to keep its present devices as a list.',
    );
  }
  // A static group may still hold the tags of an earlier dynamic life.
  const kept = current.Dynamic ? current.TagIds : [];
  const TagIds = changeMembers(kept, tags, allTags, { add: args.add_tags, remove: args.remove_tags });
  if (TagIds.length === 0) refuse('A dynamic group needs at least one tag.', 'Name one in add_tags.');
  return { ...current, Dynamic, TagIds, PartialMatch: args.match ? args.match === 'any' : current.PartialMatch };
}

/** A device has its own tags and those of its environment group. */
function selectedByTags(group: EdgeGroup, edge: EdgeDevices, parents: readonly EnvironmentGroup[]): number[] {
  const inherited = new Map(parents.map(({ Id, TagIds }) => [Id, TagIds ?? []]));
  const selected = edge.environments.filter(isEdge).filter(({ TagIds, GroupId }) => {
    const has = (tag: number): boolean => Boolean(TagIds?.includes(tag) || inherited.get(GroupId)?.includes(tag));
    return group.PartialMatch ? group.TagIds?.some(has) : group.TagIds?.every(has);
  });
  return selected.map(({ Id }) => Id);
}

/** Where the group's stacks and jobs start and stop. A device that another of their groups holds is not affected. */
function consequences(current: EdgeGroup, next: EdgeGroup, edge: EdgeDevices, { stacks, jobs }: Users): string[] {
  const withGroup = (group: EdgeGroup): EdgeDevices => ({
    ...edge,
    groups: edge.groups.map((each) => (each.Id === group.Id ? group : each)),
  });
  const users = [
    ...stacks.map(({ Name, EdgeGroups }) => ({ what: `Edge stack ${Name}`, EdgeGroups, direct: [] })),
    ...jobs.map((job) => ({ what: `Edge job ${job.Name}`, EdgeGroups: job.EdgeGroups, direct: directIds(job) })),
  ];
  return users.flatMap(({ what, EdgeGroups, direct }) => {
    const before = devicesOf(withGroup(current), EdgeGroups, direct);
    const after = devicesOf(withGroup(next), EdgeGroups, direct);
    const [gained, lost] = [without(after, before), without(before, after)];
    return [
      ...(gained.length > 0 ? [`${what} goes to ${deviceCount(gained)}: ${deviceNames(gained)}.`] : []),
      ...(lost.length > 0 ? [`${what} is removed from ${deviceCount(lost)}: ${deviceNames(lost)}.`] : []),
    ];
  });
}

export function deleteEdgeGroup(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, edgeGroups, name, {
    async effects(group) {
      const { stacks, jobs } = (await readUsers(ctx))(group);
      const users = [...stacks.map(({ Name }) => `edge stack ${Name}`), ...jobs.map(({ Name }) => `edge job ${Name}`)];
      if (users.length > 0) {
        refuse(
          `The edge group ${group.Name} is used by ${some(users)}.`,
          'Take it off those with remove_groups first.',
        );
      }
      return ['Its devices stay in Portainer.'];
    },
  });
}
