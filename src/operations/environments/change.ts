// Changing one stored environment, whichever tool asks for it.

import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../context.ts';
import type { Environment, EnvironmentGroup } from '../../model/portainer.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import { environments, inspectEnvironment } from '../../toolkit/nouns/built-in.ts';
import { lockOf, pathOf } from '../../toolkit/nouns/noun.ts';

export const UNASSIGNED = 1;

const updatable = ({ Name, URL, PublicURL, GroupId, TagIds }: Environment): Record<string, unknown> => ({
  Name,
  URL,
  PublicURL,
  GroupID: GroupId,
  TagIDs: TagIds ?? [],
});

/** Sends only what differs. Portainer keeps the rest, whereas resending TLS settings can delete certificates. */
export function updateEnvironment(ctx: Context, next: Environment, current: Environment): Promise<unknown> {
  const stored = updatable(current);
  const changed = Object.entries(updatable(next)).filter(([key, value]) => !isDeepStrictEqual(value, stored[key]));
  return ctx.portainer.put(pathOf(environments, current), Object.fromEntries(changed));
}

/** Taking a tag off an environment does nothing while its group carries it. */
export function noteInheritedTags(
  ctx: Context,
  groups: readonly EnvironmentGroup[],
  environment: Environment,
  removed: readonly number[],
): void {
  const group = groups.find(({ Id }) => Id === environment.GroupId);
  if (group?.TagIds?.some((id) => removed.includes(id))) {
    ctx.note(`The group ${group.Name} carries a removed tag, so its environments keep it. See environment_group_save.`);
  }
}

export interface Members {
  /** The environments that belong. */
  readonly members: readonly number[];
}

/** Puts environments into a group or tag and takes others out, each under its own lock. */
export async function storeMembers(
  ctx: Context,
  all: readonly Environment[],
  [next, current]: readonly [Members, Members],
  change: (environment: Environment, belongs: boolean) => Partial<Environment>,
): Promise<void> {
  const [after, before] = [new Set(next.members), new Set(current.members)];
  for (const environment of all.filter(({ Id }) => after.has(Id) !== before.has(Id))) {
    await mergingWrite<Environment>(ctx, {
      locks: [lockOf(environments, environment)],
      check: environments.listTool,
      read: () => inspectEnvironment(ctx, environment),
      merge: (stored) => ({ ...stored, ...change(stored, after.has(stored.Id)) }),
      describe: updatable,
      send: (changed, stored) => updateEnvironment(ctx, changed, stored),
    });
  }
}
