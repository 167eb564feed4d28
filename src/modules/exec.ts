import * as z from 'zod';
import { tryParseJson } from '../base/json.ts';
import type { Context } from '../context.ts';
import { execCommand } from '../operations/exec/run.ts';

import { flag, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const MOST_SECONDS = 3600;

export const argv = z.array(z.union([z.string(), z.number().transform(String)])).min(1);
const input = {
  command: z
    .union([required, argv], { error: 'expected a shell line' })
    .transform((given) => (typeof given === 'string' ? (argv.safeParse(tryParseJson(given)).data ?? given) : given))
    .meta({ type: 'string' }),
  container: optional,
  pod: optional,
  workload: optional,
  namespace: optional,
  environment: optional,
  user: optional,
  toolbox: flag.describe('Beside it, even if down, with curl'),
  timeout_seconds: z.int().min(1).max(MOST_SECONDS).optional(),
};

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'exec',
    {
      title: 'Run command',
      description: 'Run a shell line in a container, pod or workload (kind/name).',
      effect: 'write',
      hasNoDryRun: true,
      input,
    },
    (args) => execCommand(ctx, args),
  );
}
