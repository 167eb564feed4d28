import * as z from 'zod';
import type { Context } from '../context.ts';
import { configurations, updateSchedules, waitingDevices } from '../operations/edge/overview.ts';
import type { ToolServer } from '../tool/types.ts';

const LISTS = { waiting: waitingDevices, update_schedules: updateSchedules, configurations };

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'edge_list',
    {
      title: 'List edge devices, updates and configurations',
      description:
        'Edge devices waiting for trust; on Business Edition, agent update schedules and edge configurations.',
      effect: 'read',
      input: { kind: z.enum(['waiting', 'update_schedules', 'configurations']) },
    },
    ({ kind }) => LISTS[kind](ctx),
  );
}
