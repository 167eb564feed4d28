import type { Context } from '../../context.ts';
import type { Api } from '../api.ts';
import { UNROUTABLE } from '../kubernetes/cluster.ts';
import type { Environment } from '../types.ts';
import type { ReleaseSummary } from './types.ts';

export function helm(ctx: Context, environment: Environment): Api {
  return ctx.portainer.at(`/endpoints/${environment.Id}/kubernetes/helm`, { environment: environment.Name });
}

/** Releases in any state, in one namespace or in all. */
export async function listReleases(
  ctx: Context,
  environment: Environment,
  namespace?: string,
): Promise<ReleaseSummary[]> {
  const query = { namespace: namespace === UNROUTABLE ? undefined : namespace };
  const releases = await helm(ctx, environment).get<ReleaseSummary[] | null>('', { query });
  return (releases ?? []).filter((release) => !namespace || release.namespace === namespace);
}
