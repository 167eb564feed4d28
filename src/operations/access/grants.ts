// Who reaches which environment, and through what.

import type { Context } from '../../context.ts';
import type { Environment, EnvironmentGroup, User } from '../../model/portainer.ts';
import { ADMINISTRATOR } from '../../model/portainer.ts';
import { environmentGroups, environments } from '../../toolkit/nouns/built-in.ts';
import { type Entries, entriesOf, type Side } from './guarded.ts';

export interface Estate {
  readonly environments: Environment[];
  readonly groups: Map<number, EnvironmentGroup>;
}

/** A user with their teams, or a team alone. */
export interface Grantee {
  readonly user?: User;
  readonly teamIds: readonly number[];
}

export interface Grant {
  readonly side: Side;
  readonly id: number;
  readonly roleId: number;
  /** The environment group that it is inherited from. */
  readonly group?: string;
}

export async function readEstate(ctx: Context): Promise<Estate> {
  const [all, groups] = await Promise.all([environments.list(ctx), environmentGroups.list(ctx)]);
  return { environments: all, groups: new Map(groups.map((group) => [group.Id, group])) };
}

/** The entries that let `holder` in. Without one, all of them. */
export function grantsIn(entries: Entries, holder?: Grantee): Grant[] {
  const own = holder && {
    users: holder.user ? [holder.user.Id] : [],
    teams: [...new Set(holder.teamIds)].sort((a, b) => a - b),
  };
  return (['users', 'teams'] as const).flatMap((side) =>
    (own?.[side] ?? Object.keys(entries[side]).map(Number)).flatMap((id) => {
      const entry = entries[side][id];
      return entry ? { side, id, roleId: entry.RoleId } : [];
    }),
  );
}

export function environmentGrants(estate: Estate, environment: Environment, holder?: Grantee): Grant[] {
  const group = estate.groups.get(environment.GroupId);
  const inherited = grantsIn(entriesOf(group), holder).map((grant) => ({ ...grant, group: group?.Name }));
  return [...grantsIn(entriesOf(environment), holder), ...inherited];
}

export function reached(estate: Estate, holder: Grantee): Environment[] {
  return estate.environments.filter((each) => environmentGrants(estate, each, holder).length > 0);
}

export function reachedNames(estate: Estate, holder: Grantee): string[] {
  return holder.user?.Role === ADMINISTRATOR ? ['all'] : reached(estate, holder).map(environments.name).sort();
}
