import * as z from 'zod';
import type { Context } from '../context.ts';
import { where } from '../operations/kubernetes/inputs.ts';
import { readLogs } from '../operations/logs/read.ts';
import { logSources } from '../operations/logs/sources.ts';
import { flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { MOST_LINES } from '../toolkit/logs/read.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'logs',
    {
      title: 'Logs',
      description: 'Logs of a container, stack, Swarm service, pod or workload. search alone covers an environment.',
      effect: 'read',
      returnsText: true,
      input: {
        container: optional,
        stack: optional,
        service: optional,
        pod: optional,
        workload: optional.describe('deployment/web'),
        ...where,
        previous: flag,
        tail: z.int().min(1).max(MOST_LINES).optional(),
        since: optional.describe('1h or ISO time'),
        search: optional.describe('error|fatal'),
        context: z.int().min(0).max(50).optional(),
      },
    },
    async (args) => readLogs(ctx, await logSources(ctx, args), args),
  );
}
