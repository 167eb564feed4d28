import * as z from 'zod';
import type { Context } from '../context.ts';
import { diagnose } from '../operations/fleet/diagnose.ts';
import { FIELDS, parseQuery } from '../operations/fleet/match.ts';
import { search } from '../operations/fleet/search.ts';
import { where } from '../operations/kubernetes/inputs.ts';
import { flag, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'diagnose',
    {
      title: 'Diagnose',
      description:
        'Start here: what is broken or differs from its stack file, and why. No arguments: the whole fleet. name (stack, container, service, workload) goes deeper.',
      effect: 'read',
      input: { ...where, name: optional, risks: flag.describe('Instead: what is exposed or will hurt later') },
    },
    (args) => diagnose(ctx, { ...args, name: args.name?.trim() || undefined }),
  );

  server.registerTool(
    'fleet_search',
    {
      title: 'Search the fleet',
      description: 'Where something runs, fleet-wide; environment=all wakes edge. Also finds a free port.',
      effect: 'read',
      input: {
        query: required,
        by: z.enum(FIELDS).optional(),
        version_below: optional.describe('Image tag, as 1.25'),
        environment: optional,
      },
    },
    async (args) => search(ctx, parseQuery(args), args.environment),
  );
}
