import * as z from 'zod';
import type { Context } from '../context.ts';
import { imageUpdates } from '../portainer/docker/image-updates.ts';
import { listObjects } from '../portainer/docker/list.ts';
import { REMOVABLE, removeObject } from '../portainer/docker/remove.ts';
import { SAVABLE, saveObject } from '../portainer/docker/save.ts';
import { containerStats, SORTS } from '../portainer/docker/stats.ts';
import { assignments, detail, flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const KINDS = ['images', 'volumes', 'networks', 'services', 'tasks', 'nodes', 'secrets', 'configs', 'events'] as const;

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'container_stats',
    {
      title: 'Container stats',
      description: 'Memory, CPU, network and disk use of running containers, highest first, against the host.',
      effect: 'read',
      input: {
        environment: optional,
        container: optional,
        stack: optional,
        sort: z.enum(SORTS).optional().describe('Also shows only that'),
      },
    },
    (args) => containerStats(ctx, args),
  );

  server.registerTool(
    'docker_list',
    {
      title: 'List Docker objects',
      description: 'Docker and Swarm objects, with what uses them. An exact name shows detail.',
      effect: 'read',
      input: { kind: z.enum(KINDS), environment: optional, name: optional, since: optional, detail },
    },
    (args) => listObjects(ctx, args),
  );

  server.registerTool(
    'image_updates',
    {
      title: 'Image updates',
      description: 'Which running images are outdated or have newer tags. Pulls nothing.',
      effect: 'read',
      input: { environment: optional, stack: optional, image: optional },
    },
    (args) => imageUpdates(ctx, args),
  );

  server.registerTool(
    'docker_save',
    {
      title: 'Save Docker object',
      description: 'Pull an image; create a volume, network, secret or config; drain or label a Swarm node.',
      effect: 'write',
      input: {
        kind: z.enum(SAVABLE),
        name: required,
        environment: optional,
        create: flag,
        content: optional,
        driver: optional,
        options: assignments,
        subnet: optional,
        gateway: optional,
        internal: flag,
        add_labels: assignments.describe('key=value'),
        remove_labels: names,
        availability: z.enum(['active', 'pause', 'drain']).optional(),
        node: optional,
        dry_run: flag,
      },
    },
    (args) => saveObject(ctx, args),
  );

  server.registerTool(
    'docker_remove',
    {
      title: 'Remove Docker object',
      description: 'Remove one thing, unless it is in use. force takes a running container.',
      effect: 'delete',
      input: {
        kind: z.enum(REMOVABLE),
        name: required,
        environment: optional,
        node: optional,
        force: flag,
        dry_run: flag,
      },
    },
    (args) => removeObject(ctx, args),
  );
}
