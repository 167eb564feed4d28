import { ToolError } from '../base/errors.ts';
import type { Context } from '../context.ts';
import { isEdge } from '../health/environment.ts';
import type { Environment } from '../model/portainer.ts';
import { parseJson } from './api.ts';
import { createCache } from './cache.ts';
import type { Query } from './route.ts';

const PAGE_SIZE = 1000;
export const recent = createCache<Environment[]>(15_000);

/** Portainer would list an agent's old version until its next snapshot. Only an administrator may ask for one. */
export async function refreshSnapshot(ctx: Context, environment: Environment): Promise<void> {
  if (isEdge(environment)) return;
  await ctx.portainer.post(`/endpoints/${environment.Id}/snapshot`, undefined).catch((error: unknown) => {
    if (!(error instanceof ToolError)) throw error;
  });
}

/** Every environment that the key can see and that fits Portainer's own filters, read afresh. */
export async function fetchEnvironments(
  ctx: Context,
  filters: Exclude<Query, URLSearchParams> = {},
): Promise<Environment[]> {
  const found = new Map<number, Environment>();
  for (let start = 1; ; start += PAGE_SIZE) {
    const query = { excludeSnapshotRaw: true, ...filters, start, limit: PAGE_SIZE };
    const reply = await ctx.portainer.request('GET', '/endpoints', { query });
    const page = parseJson<Environment[] | null>(reply) ?? [];
    for (const environment of page) found.set(environment.Id, environment);
    if (page.length < PAGE_SIZE || start + PAGE_SIZE > Number(reply.headers['x-total-count']))
      return [...found.values()];
  }
}

/** The environments without their snapshots, for resolving names. A read may get a list that is seconds old. */
export function knownEnvironments(ctx: Context): Promise<Environment[]> {
  return recent.get(ctx, () => fetchEnvironments(ctx, { excludeSnapshots: true }));
}
