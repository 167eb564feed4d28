import * as z from 'zod';
import type { Context } from '../context.ts';
import { cleanUp } from '../operations/docker/cleanup.ts';
import { INCLUDES } from '../operations/docker/cleanup-plan.ts';
import { diskUsage } from '../operations/docker/disk-usage.ts';
import { listObjects } from '../operations/docker/list.ts';
import { REMOVABLE, removeObject } from '../operations/docker/remove.ts';
import { SAVABLE, saveObject } from '../operations/docker/save.ts';
import { imageUpdates } from '../operations/images/updates.ts';
import { fileChangeInputs } from '../operations/stacks/inputs.ts';
import { assignments, detail, flag, names, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const KINDS = [
  'images',
  'volumes',
  'backups',
  'networks',
  'services',
  'tasks',
  'nodes',
  'secrets',
  'configs',
  'events',
] as const;

export function register(server: ToolServer, ctx: Context): void {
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
      description: 'Running images that are outdated or have newer tags.',
      effect: 'read',
      input: { environment: optional, stack: optional, image: optional },
    },
    (args) => imageUpdates(ctx, args),
  );

  server.registerTool(
    'docker_save',
    {
      title: 'Save Docker object',
      description:
        'Pull an image; create a volume or network; create or rotate a secret or config; drain or label a Swarm node.',
      effect: 'write',
      input: {
        kind: z.enum(SAVABLE),
        name: required,
        environment: optional,
        create: flag,
        content: optional,
        edits: fileChangeInputs.edits,
        driver: optional,
        options: assignments,
        subnet: optional,
        gateway: optional,
        internal: flag,
        add_labels: assignments,
        remove_labels: names,
        availability: z.enum(['active', 'pause', 'drain']).optional(),
        node: optional,
      },
      restoresMasks: ['content', 'edits'],
    },
    (args) => saveObject(ctx, args),
  );

  server.registerTool(
    'docker_remove',
    {
      title: 'Remove Docker object',
      description: 'Remove one thing, unless in use. force takes a running container.',
      effect: 'delete',
      input: {
        kind: z.enum(REMOVABLE),
        name: required,
        environment: optional,
        node: optional,
        force: flag,
      },
    },
    (args) => removeObject(ctx, args),
  );

  server.registerTool(
    'disk_usage',
    {
      title: 'Disk usage',
      description: 'What Docker stores, logs too; what cleanup frees.',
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
        'Free dangling images and build cache; include adds unused ones. Keeps what stacks or undo need. Volumes only by name.',
      effect: 'delete',
      input: { environment: optional, include: z.array(z.enum(INCLUDES)).optional(), volumes: names },
    },
    (args) => cleanUp(ctx, args),
  );
}
