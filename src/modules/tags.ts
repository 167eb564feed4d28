import type { Context } from '../context.ts';
import { carrierNamer, deleteTag, saveTag } from '../operations/environments/tags.ts';
import { some } from '../output/format.ts';
import { flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { environmentGroups, environments, tags } from '../toolkit/nouns/built-in.ts';
import { deleteInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun } from '../toolkit/nouns/noun.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'tag_list',
    {
      title: 'List tags',
      description: 'Tags, and the environments and groups that carry each.',
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) => {
      const [allTags, all, groups] = await Promise.all([
        tags.list(ctx),
        environments.list(ctx),
        environmentGroups.list(ctx),
      ]);
      const [environmentsWith, groupsWith] = [carrierNamer(all), carrierNamer(groups)];
      return listNoun(tags, allTags, name, {
        row(tag) {
          const carriers = environmentsWith(tag);
          return {
            name: tag.Name,
            id: tag.ID,
            count: carriers.length,
            environments: some(carriers, 5),
            groups: groupsWith(tag),
          };
        },
        detail: (tag) => ({
          name: tag.Name,
          id: tag.ID,
          environments: environmentsWith(tag),
          groups: groupsWith(tag),
        }),
      });
    },
  );

  server.registerTool(
    'tag_save',
    {
      title: 'Save tag',
      description: 'Put a tag on environments or take it off; a new tag needs create. Portainer cannot rename one.',
      effect: 'write',
      input: { name: required, create: flag, add_environments: names, remove_environments: names },
    },
    (args) => saveTag(ctx, args),
  );

  server.registerTool(
    'tag_delete',
    {
      title: 'Delete tag',
      description: 'Delete a tag everywhere.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteTag(ctx, name),
  );
}
