import * as z from 'zod';
import type { Context } from '../context.ts';
import { RESTART_POLICIES } from '../portainer/docker/container-settings.ts';
import { controlContainers } from '../portainer/docker/control.ts';
import { updateContainer } from '../portainer/docker/update-container.ts';
import { assignments, flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const MOST_CONTAINERS = 200;
const LONGEST_GRACE_SECONDS = 600;

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'container_control',
    {
      title: 'Control containers',
      description: 'Start, stop or restart containers, and see their health. Those sharing their network restart too.',
      effect: 'write',
      input: {
        container: z.array(required).min(1).max(MOST_CONTAINERS),
        action: z.enum(['start', 'stop', 'restart', 'kill', 'pause', 'unpause']),
        environment: optional,
        timeout_seconds: z.int().min(0).max(LONGEST_GRACE_SECONDS).optional().describe('Grace to stop'),
        dry_run: flag,
      },
    },
    (args) => controlContainers(ctx, args),
  );

  server.registerTool(
    'container_update',
    {
      title: 'Update container',
      description:
        'Change a standalone container, keeping all else; the old one returns if the new one fails. In a stack: stack_update.',
      effect: 'write',
      input: {
        container: required,
        environment: optional,
        image: optional,
        pull: flag,
        set_env: assignments.describe('KEY=value'),
        unset_env: names,
        add_networks: names.describe('name or name=ip'),
        remove_networks: names,
        memory: optional.describe('512m; 0 lifts'),
        cpus: z.number().min(0).optional(),
        restart_policy: z.enum(RESTART_POLICIES).optional(),
        dry_run: flag,
      },
    },
    (args) => updateContainer(ctx, args),
  );
}
