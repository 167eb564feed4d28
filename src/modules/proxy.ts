import * as z from 'zod';
import type { Context } from '../context.ts';
import { rawGet, rawWrite } from '../operations/proxy/raw.ts';
import { documentText, optional, queryParams, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const PROXIES = [
  ['portainer', 'Portainer', '/stacks'],
  ['docker', 'Docker', '/info'],
  ['kubernetes', 'Kubernetes', '/api/v1/pods'],
] as const;

// The official server's spellings.
const unlisted = {
  environment: optional,
  environment_id: optional,
  method: z
    .string()
    .regex(/^GET$/i, 'this tool only sends GET; other methods need proxy_write, in the RAW profile')
    .optional(),
};

export function register(server: ToolServer, ctx: Context): void {
  if (ctx.config.noProxy) return;
  for (const [api, product, example] of PROXIES) {
    server.registerTool(
      `${api}_proxy`,
      {
        title: `${product} GET`,
        description: `Last resort: raw GET, such as ${example}.`,
        effect: 'read',
        input: { ...(api !== 'portainer' && { environment: optional }), path: required, query_params: queryParams },
        unlisted,
      },
      ({ environment, environment_id, path, query_params }) =>
        rawGet(ctx, { api, environment: environment ?? environment_id, path, query_params }),
    );
  }
}

export function registerWrite(server: ToolServer, ctx: Context): void {
  if (ctx.config.noProxy) return;
  server.registerTool(
    'proxy_write',
    {
      title: 'Raw write',
      description: 'Raw API write, a last resort: nothing is merged, and many routes erase what they are not sent.',
      effect: 'write',
      hasNoDryRun: true,
      input: {
        api: z.enum(['portainer', 'docker', 'kubernetes']),
        method: z.enum(['POST', 'PUT', 'PATCH', 'DELETE']),
        path: required,
        environment: optional,
        query_params: queryParams,
        body: documentText,
        content_type: z
          .string()
          .regex(/^[\x20-\x7e]+$/)
          .optional(),
      },
    },
    (args) => rawWrite(ctx, args),
  );
}
