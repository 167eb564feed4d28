import type { Context } from '../context.ts';
import { bulkUpdate } from '../operations/bulk/update.ts';
import { assignments, names, optional, variables } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'bulk_update',
    {
      title: 'Update many',
      description: 'Update all that is outdated, or images (old=new) or set_env wherever used.',
      effect: 'write',
      input: { environment: optional, stacks: names, exclude: names, images: assignments, set_env: variables },
    },
    (args) => bulkUpdate(ctx, args),
  );
}
