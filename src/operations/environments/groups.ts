import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { EnvironmentGroup } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { environmentGroups, environments, tags } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { readPeople } from '../../toolkit/nouns/people.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { type Estate, grantsIn, readEstate } from '../access/grants.ts';
import { entriesOf } from '../access/guarded.ts';
import { granteeNamer } from '../access/list.ts';
import { type Members, storeMembers, UNASSIGNED } from './change.ts';
import { changedIds, noteEdgeMoves } from './tag-selection.ts';

interface GroupChange extends SaveArguments {
  readonly description?: string;
  readonly add_environments?: string[];
  readonly remove_environments?: string[];
  readonly add_tags?: string[];
  readonly remove_tags?: string[];
}

type Group = EnvironmentGroup & Members;

const fields = ({ Name, Description, TagIds }: Group): object => ({ Name, Description, TagIDs: TagIds });

export async function saveGroup(ctx: Context, args: GroupChange): Promise<Result> {
  const [estate, allTags] = await Promise.all([readEstate(ctx), tags.list(ctx)]);
  const all = estate.environments;
  const [environmentNames, tagNames] = [namer(environments, all), namer(tags, allTags)];
  const blank: Group = { Id: 0, Name: '', members: [] };
  const move = (next: Group, current: Group): Promise<void> =>
    storeMembers(ctx, all, [next, current], (_, belongs) => ({ GroupId: belongs ? next.Id : UNASSIGNED }));
  return saveNoun<EnvironmentGroup, Group>(ctx, environmentGroups, args, {
    blank,
    load: async (group) => ({
      ...group,
      TagIds: group.TagIds ?? [],
      members: (await environments.list(ctx)).filter(({ GroupId }) => GroupId === group.Id).map(({ Id }) => Id),
    }),
    async merge(current, Name) {
      if (current.Id === UNASSIGNED && args.remove_environments?.length) {
        refuse(`An environment leaves ${current.Name} only by joining another group.`, 'Add it to that group.');
      }
      const members = changeMembers(current.members, environments, all, {
        add: args.add_environments,
        remove: args.remove_environments,
      });
      const TagIds = changeMembers(current.TagIds, tags, allTags, { add: args.add_tags, remove: args.remove_tags });
      const next = { ...current, Name, ...(args.description && { Description: args.description }), TagIds, members };
      await noteConsequences(ctx, estate, next, current);
      return next;
    },
    describe: (group) => ({
      name: group.Name,
      description: group.Description || undefined,
      tags: tagNames(group.TagIds),
      environments: environmentNames(group.members),
    }),
    whyNoUndo: ({ Id, Description }) =>
      Id > 0 && args.description && !Description && 'Portainer cannot empty a description',
    // An environment that leaves a group goes to Unassigned, which may not be where it came from.
    alsoUndo: (before, after) =>
      all
        .filter(
          ({ Id, GroupId }) => GroupId !== UNASSIGNED && after.members.includes(Id) && !before.members.includes(Id),
        )
        .map(({ Name, GroupId }) => ({ tool: 'environment_save', args: { name: Name, group: String(GroupId) } })),
    async create(next) {
      const { Id } = await ctx.portainer.post<EnvironmentGroup>(environmentGroups.path, fields(next));
      await move({ ...next, Id }, blank);
    },
    async update(next, current) {
      // AssociatedEndpoints is never sent: older versions ignore it, and newer ones evict whoever it leaves out.
      await ctx.portainer.put(pathOf(environmentGroups, current), fields(next));
      await move(next, current);
    },
  });
}

async function noteConsequences(ctx: Context, estate: Estate, next: Group, current: Group): Promise<void> {
  const movedIds = new Set(changedIds(current.members, next.members));
  const moved = estate.environments.filter(({ Id }) => movedIds.has(Id));
  const taken = moved.filter(({ GroupId }) => ![UNASSIGNED, current.Id].includes(GroupId)).map(environments.name);
  if (taken.length > 0) ctx.note(`Leaving another group, and the access that it gives: ${some(taken)}.`);
  const tagsLeft = moved.flatMap(({ GroupId }) => estate.groups.get(GroupId)?.TagIds ?? []);
  await noteEdgeMoves(ctx, moved, [...tagsLeft, ...(next.TagIds ?? [])]);
  await noteEdgeMoves(
    ctx,
    estate.environments.filter(({ GroupId }) => GroupId === current.Id),
    changedIds(current.TagIds, next.TagIds),
  );
}

export function deleteGroup(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, environmentGroups, name, {
    async effects(group) {
      if (group.Id === UNASSIGNED) refuse(`${group.Name} is the default group, which always stays.`, 'Name another.');
      const [estate, people] = await Promise.all([readEstate(ctx), readPeople(ctx)]);
      const inside = estate.environments.filter(({ GroupId }) => GroupId === group.Id);
      const members = inside.map(environments.name);
      await noteEdgeMoves(ctx, inside, group.TagIds);
      const grantees = (of?: EnvironmentGroup): string => some(grantsIn(entriesOf(of)).map(granteeNamer(people)), 30);
      const [lost, gained] = [grantees(group), grantees(estate.groups.get(UNASSIGNED))];
      return [
        members.length > 0 && `Environments moved to the default group: ${some(members, 30)}`,
        lost && `Access through it ends for: ${lost}`,
        members.length > 0 && gained && `Access through the default group begins for: ${gained}`,
      ];
    },
  });
}
