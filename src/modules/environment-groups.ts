import { groupBy } from '../base/collections.ts';
import type { Context } from '../context.ts';
import type { EnvironmentGroup } from '../model/portainer.ts';
import { deleteGroup, saveGroup } from '../operations/environments/groups.ts';
import { some } from '../output/format.ts';
import type { Row } from '../output/result.ts';
import { names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { environmentGroups, environments, tags } from '../toolkit/nouns/built-in.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun, namer } from '../toolkit/nouns/noun.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'environment_group_list',
    {
      title: 'List environment groups',
      description: 'Environment groups with their environments and tags. For who reaches them, use access_list.',
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) => {
      const [groups, all, allTags] = await Promise.all([
        environmentGroups.list(ctx),
        environments.list(ctx),
        tags.list(ctx),
      ]);
      const byGroup = groupBy(all, ({ GroupId }) => GroupId);
      const tagNames = namer(tags, allTags);
      const members = ({ Id }: EnvironmentGroup): string[] => (byGroup.get(Id) ?? []).map(environments.name).sort();
      const row = (group: EnvironmentGroup): Row => ({
        name: group.Name,
        id: group.Id,
        description: group.Description,
        tags: tagNames(group.TagIds),
        count: members(group).length,
        environments: some(members(group), 5),
      });
      return listNoun(environmentGroups, groups, name, {
        row,
        detail: (group) => ({ ...row(group), environments: members(group) }),
      });
    },
  );

  server.registerTool(
    'environment_group_save',
    {
      title: 'Save environment group',
      description: 'Create or change an environment group. Its environments inherit its access and tags.',
      effect: 'write',
      input: {
        ...saveInputs,
        description: optional,
        add_environments: names,
        remove_environments: names,
        add_tags: names,
        remove_tags: names,
      },
    },
    (args) => saveGroup(ctx, args),
  );

  server.registerTool(
    'environment_group_delete',
    {
      title: 'Delete environment group',
      description: 'Delete an environment group. Its environments become unassigned.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteGroup(ctx, name),
  );
}
