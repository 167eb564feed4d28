import * as z from 'zod';
import type { Context } from '../context.ts';
import type { Registry } from '../model/portainer.ts';
import { grantedOn } from '../operations/access/registry-access.ts';
import { describeRegistry, REGISTRY_TYPES, saveRegistry } from '../operations/registries/registries.ts';
import { some } from '../output/format.ts';
import { flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { environments, registries } from '../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../toolkit/nouns/delete.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun } from '../toolkit/nouns/noun.ts';
import { pick } from '../toolkit/pick.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'registry_list',
    {
      title: 'List registries',
      description: 'Image registries and where each is granted. A standard user must name an environment.',
      effect: 'read',
      input: { name: optional, environment: optional },
    },
    async ({ name, environment }) => {
      const all = await environments.list(ctx);
      const path = environment ? `/endpoints/${pick(all, environment, environments).Id}/registries` : registries.path;
      return listNoun(registries, (await ctx.portainer.get<Registry[] | null>(path)) ?? [], name, {
        row: (registry) => ({
          ...describeRegistry(registry),
          id: registry.Id,
          granted_on: some(grantedOn(ctx, registry, all)),
        }),
      });
    },
  );

  server.registerTool(
    'registry_save',
    {
      title: 'Save registry',
      description: 'Add or change an image registry; its password stays unless sent. To grant it, use access_save.',
      effect: 'write',
      input: {
        ...saveInputs,
        type: z.enum(REGISTRY_TYPES).optional(),
        url: optional,
        username: optional,
        password: optional,
        anonymous: flag.describe('Drop the login'),
        region: optional,
        organisation: optional,
      },
    },
    (args) => saveRegistry(ctx, args),
  );

  server.registerTool(
    'registry_delete',
    {
      title: 'Delete registry',
      description: 'Remove a registry and its login from Portainer. Its images stay.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) =>
      deleteNoun(ctx, registries, name, {
        async effects(registry) {
          const granted = grantedOn(ctx, registry, await environments.list(ctx));
          return [
            registry.Authentication && `Pulls from ${registry.URL} lose the login of ${registry.Username}.`,
            granted.length > 0 && `Its grants and pull secrets end on: ${some(granted, 30)}`,
          ];
        },
      }),
  );
}
