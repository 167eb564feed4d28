import * as z from 'zod';
import type { Context } from '../context.ts';
import { backupChoice, dataOrRestore, WHEN_ASKED } from '../operations/data/inputs.ts';
import { updateService } from '../operations/swarm/update-service.ts';
import { flag, names, optional, required, variables } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const MOST_REPLICAS = 10_000;

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'service_update',
    {
      title: 'Update service',
      description: 'Scale, change, restart or roll back a Swarm service.',
      effect: 'write',
      input: {
        service: required,
        environment: optional,
        replicas: z.int().min(0).max(MOST_REPLICAS).optional(),
        image: optional,
        pull: flag,
        set_env: variables,
        unset_env: names,
        memory: optional,
        cpus: z.number().min(0).optional(),
        add_secrets: names.describe('name[=target]'),
        remove_secrets: names,
        add_configs: names,
        remove_configs: names,
        action: z.enum(['restart', 'rollback']).optional(),
        data: dataOrRestore.describe(WHEN_ASKED),
      },
      unlisted: { backup: backupChoice },
    },
    (args) => updateService(ctx, args),
  );
}
