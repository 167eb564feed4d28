import * as z from 'zod';
import type { Context } from '../context.ts';
import { cleanUp, diskUsage } from '../portainer/docker/cleanup.ts';
import { INCLUDES } from '../portainer/docker/cleanup-plan.ts';
import { flag, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'disk_usage',
    {
      title: 'Disk usage',
      description: 'What Docker stores, and what each choice of cleanup would free.',
      effect: 'read',
      input: { environment: optional },
    },
    (args) => diskUsage(ctx, args.environment),
  );

  server.registerTool(
    'cleanup',
    {
      title: 'Clean up',
      description:
        'Free dangling images and build cache; include adds unused ones. Keeps what stopped stacks or rollback need. Volumes go only by name.',
      effect: 'delete',
      input: { environment: optional, include: z.array(z.enum(INCLUDES)).optional(), volumes: names, dry_run: flag },
    },
    (args) => cleanUp(ctx, args),
  );
}
