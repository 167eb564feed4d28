import type { Context } from '../context.ts';
import { awaitChange, listChanges } from '../operations/changes/changes.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'changes',
    {
      title: 'Follow writes',
      description:
        'With the id from "Still running": waits for that write and returns its answer. Else lists such writes.',
      effect: 'read',
      input: { id: optional },
    },
    ({ id }) => (id ? awaitChange(ctx, id.trim().toLowerCase()) : listChanges(ctx)),
  );
}
