// Dynamic edge groups choose their devices by tag, so a change of tags can start or remove edge stacks.
import type { Context } from '../../context.ts';
import { isEdge } from '../../health/environment.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';

type Ids = readonly number[] | null | undefined;

/** The ids that are in just one of the two lists. */
export function changedIds(before: Ids, after: Ids): number[] {
  const [old, fresh] = [new Set(before), new Set(after)];
  return [...old, ...fresh].filter((id) => old.has(id) !== fresh.has(id));
}

export async function edgeGroupsSelecting(ctx: Context, tagIds: readonly number[]): Promise<string[]> {
  // 503: edge features are switched off.
  const groups = await orMissing(
    ctx.portainer.get<{ Name: string; Dynamic: boolean; TagIds: Ids }[] | null>('/edge_groups'),
    503,
  );
  return (groups ?? [])
    .filter(({ Dynamic, TagIds }) => Dynamic && TagIds?.some((id) => tagIds.includes(id)))
    .map(({ Name }) => Name);
}

/** Says so when these environments, in gaining or losing these tags, may join or leave an edge group. */
export async function noteEdgeMoves(ctx: Context, affected: readonly Environment[], tagIds: Ids): Promise<void> {
  if (!tagIds?.length || !affected.some(isEdge)) return;
  const groups = await edgeGroupsSelecting(ctx, tagIds);
  if (groups.length > 0)
    ctx.note(`Devices may join or leave these edge groups, and so gain or lose their stacks: ${some(groups)}.`);
}
