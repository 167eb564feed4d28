import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Tag } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { environmentGroups, environments, tags } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { pickEach } from '../../toolkit/pick.ts';
import { type Members, noteInheritedTags, storeMembers } from './change.ts';
import { changedIds, edgeGroupsSelecting, noteEdgeMoves } from './tag-selection.ts';

interface TagChange extends SaveArguments {
  readonly add_environments?: string[];
  readonly remove_environments?: string[];
}

interface Tagged {
  Name: string;
  TagIds?: number[] | null;
}

/** Those that carry the tag themselves. */
export function carrying<T extends Tagged>(items: readonly T[], { ID }: Tag): T[] {
  return items.filter(({ TagIds }) => TagIds?.includes(ID));
}

/** Returns what names those that carry a tag. */
export function carrierNamer(items: readonly Tagged[]): (tag: Tag) => string[] {
  const carried = items.flatMap(({ Name, TagIds }) => [...new Set(TagIds)].map((id) => ({ id, Name })));
  const byTag = groupBy(carried, ({ id }) => id);
  return ({ ID }) => (byTag.get(ID) ?? []).map(({ Name }) => Name).sort();
}

export async function saveTag(ctx: Context, args: TagChange): Promise<Result> {
  const [all, groups] = await Promise.all([environments.list(ctx), environmentGroups.list(ctx)]);
  const environmentNames = namer(environments, all);
  const blank = { ID: 0, Name: '', members: [] };
  const attach = (next: Tag & Members, current: Members): Promise<void> =>
    storeMembers(ctx, all, [next, current], ({ TagIds }, belongs) => ({
      TagIds: [...(TagIds ?? []).filter((id) => id !== next.ID), ...(belongs ? [next.ID] : [])],
    }));
  return saveNoun<Tag, Tag & Members>(ctx, tags, args, {
    blank,
    load: async (tag) => ({ ...tag, members: carrying(await environments.list(ctx), tag).map(({ Id }) => Id) }),
    async merge(current, Name) {
      const { add_environments: add, remove_environments: remove = [] } = args;
      for (const each of pickEach(all, remove, environments)) noteInheritedTags(ctx, groups, each, [current.ID]);
      const members = changeMembers(current.members, environments, all, { add, remove });
      const changed = new Set(changedIds(current.members, members));
      await noteEdgeMoves(
        ctx,
        all.filter(({ Id }) => changed.has(Id)),
        [current.ID],
      );
      return { ...current, Name, members };
    },
    describe: ({ Name, members }) => ({ name: Name, environments: environmentNames(members) }),
    create: async (next) =>
      attach({ ...next, ID: (await ctx.portainer.post<Tag>(tags.path, { Name: next.Name })).ID }, blank),
    update: attach,
  });
}

export function deleteTag(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, tags, name, {
    async effects(tag) {
      const [all, groups, selecting] = await Promise.all([
        environments.list(ctx),
        environmentGroups.list(ctx),
        edgeGroupsSelecting(ctx, [tag.ID]),
      ]);
      if (selecting.length > 0) {
        refuse(
          `These edge groups choose their devices by ${tag.Name}, so deleting it could start or remove edge stacks: ${some(selecting)}.`,
          'Remove the tag from them with edge_group_save first.',
        );
      }
      return Object.entries({ environments: all, groups }).map(
        ([noun, items]) =>
          carrying<Tagged>(items, tag).length > 0 && `Taken off ${noun}: ${some(carrierNamer(items)(tag), 30)}`,
      );
    },
  });
}
