import * as z from 'zod';
import type { Context } from '../context.ts';
import { containerStats, SORTS } from '../operations/containers/stats.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'container_stats',
    {
      title: 'Container stats',
      description: 'Memory, CPU, network and disk use of containers or pods, against limits and hosts.',
      effect: 'read',
      input: {
        environment: optional,
        namespace: optional,
        container: optional,
        stack: optional,
        sort: z.enum(SORTS).optional(),
      },
    },
    (args) => containerStats(ctx, args),
  );
}
