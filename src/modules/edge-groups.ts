import * as z from 'zod';
import type { Context } from '../context.ts';
import { deleteEdgeGroup, saveEdgeGroup, showEdgeGroups } from '../operations/edge/groups.ts';
import { flag, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'edge_group_list',
    {
      title: 'List edge groups',
      description: 'Edge groups with device counts and their edge stacks and jobs. An exact name shows its devices.',
      effect: 'read',
      input: { name: optional },
    },
    ({ name }) => showEdgeGroups(ctx, name),
  );

  server.registerTool(
    'edge_group_save',
    {
      title: 'Save edge group',
      description:
        'Change or create an edge group: static (environments) or dynamic (tags). Devices that join get its edge stacks and jobs; those that leave lose them.',
      effect: 'write',
      input: {
        ...saveInputs,
        add_environments: names,
        remove_environments: names,
        add_tags: names,
        remove_tags: names,
        match: z.enum(['all', 'any']).optional().describe('Of the tags'),
        dynamic: flag.describe('Converts the group'),
      },
    },
    (args) => saveEdgeGroup(ctx, args),
  );

  server.registerTool(
    'edge_group_delete',
    {
      title: 'Delete edge group',
      description: 'Delete an edge group that no edge stack or job uses.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteEdgeGroup(ctx, name),
  );
}
