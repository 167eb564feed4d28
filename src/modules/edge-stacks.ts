import * as z from 'zod';
import type { Context } from '../context.ts';
import { dataChoice } from '../operations/data/inputs.ts';
import { ROLLOUT_STATES } from '../operations/edge/rollout.ts';
import { saveEdgeStack } from '../operations/edge/stack-save.ts';
import { deleteEdgeStack, showEdgeStacks } from '../operations/edge/stacks.ts';
import { gitInputs } from '../operations/git-sources/inputs.ts';
import { fileChangeInputs, MASKED_INPUTS } from '../operations/stacks/inputs.ts';
import { count, flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs } from '../toolkit/nouns/inputs.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'edge_stack_list',
    {
      title: 'List edge stacks',
      description:
        'Edge stacks with devices counted by rollout state. A name shows failures by device, and the file; with state, a row for each device.',
      effect: 'read',
      input: { name: optional, state: z.enum(ROLLOUT_STATES).optional() },
    },
    (args) => showEdgeStacks(ctx, args),
  );

  server.registerTool(
    'edge_stack_save',
    {
      title: 'Save edge stack',
      description:
        'Change or create a stack on edge groups, and watch the rollout. A change goes to all its devices at once: dry_run counts them. To upgrade in stages, send images with pilot, then without. To stage a new stack, create it on one group, then add_groups.',
      effect: 'write',
      restoresMasks: MASKED_INPUTS,
      input: {
        name: required,
        create: flag,
        add_groups: names,
        remove_groups: names.describe('Removes the stack from their devices'),
        pilot: names.describe('Edge groups or devices that alone get images, in place'),
        ...fileChangeInputs,
        base_revision: optional.describe('With content: the version that was read'),
        template: optional,
        ...gitInputs,
        data: dataChoice,
        redeploy: flag,
        force: flag.describe('Widen despite failures'),
        timeout_seconds: count,
      },
    },
    (args) => saveEdgeStack(ctx, args),
  );

  server.registerTool(
    'edge_stack_delete',
    {
      title: 'Delete edge stack',
      description: 'Delete an edge stack, and remove it from all its devices.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteEdgeStack(ctx, name),
  );
}
