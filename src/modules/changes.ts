import type { Context } from '../context.ts';
import { awaitChange } from '../operations/fleet/changes/await-write.ts';
import { timeline } from '../operations/fleet/changes/timeline.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'changes',
    {
      title: 'What changed',
      description: 'What changed and who did it (24h). With the id from "Still running": waits for that write.',
      effect: 'read',
      input: { since: optional, environment: optional, namespace: optional, name: optional, id: optional },
    },
    ({ id, ...question }) => (id ? awaitChange(ctx, id.trim().toLowerCase()) : timeline(ctx, question)),
  );
}
