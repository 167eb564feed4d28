import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { environmentVerdict, hasAgent, isEdge, kindOf, lastContact } from '../../health/environment.ts';
import type { EdgeGroup } from '../../model/edge.ts';
import type { Environment, EnvironmentGroup, Tag } from '../../model/portainer.ts';
import { age } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';
import { currentScope, type Scope } from '../../portainer/limits/scope.ts';

export type EnvironmentRow = ReturnType<Awaited<ReturnType<typeof environmentDescriber>>>;

function writable(scope: Scope, { Id }: Environment): string {
  const allowed = scope.allowedOn(Id);
  if (allowed === 'all') return 'yes';
  return allowed.length > 0 ? `only in ${allowed.join(', ')}` : 'no';
}

/** By environment. Only administrators see them, and only while Edge Compute is on. */
export async function edgeGroupNames(
  ctx: Context,
  all: readonly Environment[],
): Promise<(each: Environment) => string[]> {
  const groups = all.some(isEdge)
    ? await orMissing(ctx.portainer.get<EdgeGroup[] | null>('/edge_groups'), 403, 503)
    : [];
  const members = (groups ?? []).flatMap(({ Name, Endpoints }) => (Endpoints ?? []).map((id) => ({ id, Name })));
  const byId = groupBy(members, ({ id }) => id);
  return ({ Id }) => byId.get(Id)?.map(({ Name }) => Name) ?? [];
}

/** Fetches the names of groups and tags, and returns what turns an environment into a row. */
export async function environmentDescriber(ctx: Context) {
  const [groups, tags, scope] = await Promise.all([
    ctx.portainer.get<EnvironmentGroup[] | null>('/endpoint_groups'),
    ctx.portainer.get<Tag[] | null>('/tags'),
    currentScope(ctx),
  ]);
  const groupsById = new Map(groups?.map((group) => [group.Id, group]));
  const tagNames = new Map(tags?.map((tag) => [tag.ID, tag.Name]));
  return (environment: Environment) => {
    const group = groupsById.get(environment.GroupId);
    const snapshot = environment.Snapshots?.[0];
    // Portainer's own tag filter counts the group's tags as the environment's.
    const tagIds = new Set([...(environment.TagIds ?? []), ...(group?.TagIds ?? [])]);
    return {
      name: environment.Name,
      id: environment.Id,
      kind: kindOf(environment),
      health: environmentVerdict(environment).state,
      last_contact: age(lastContact(environment)) ?? null,
      group: group?.Name ?? null,
      tags: [...tagIds].map((id) => tagNames.get(id) ?? String(id)),
      agent: (hasAgent(environment) && environment.Agent?.Version) || null,
      running: snapshot?.RunningContainerCount ?? null,
      stopped: snapshot?.StoppedContainerCount ?? null,
      unhealthy: snapshot?.UnhealthyContainerCount ?? null,
      stacks: snapshot?.StackCount ?? null,
      nodes: (snapshot ?? environment.Kubernetes?.Snapshots?.[0])?.NodeCount || null,
      ...(scope && { writable: writable(scope, environment) }),
    };
  };
}
