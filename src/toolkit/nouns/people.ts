// Users, teams, and who belongs to which.

import type { Context } from '../../context.ts';
import type { User } from '../../model/portainer.ts';
import { ADMINISTRATOR, EDGE_ADMINISTRATOR } from '../../model/portainer.ts';
import { orMissing } from '../../portainer/failure.ts';
import { type Team, teams, users } from './built-in.ts';

export const STANDARD = 2;
export const LEADER = 1;
export const MEMBER = 2;

export interface Membership {
  /** Absent until Portainer has stored it. */
  Id?: number;
  UserID: number;
  TeamID: number;
  Role: number;
}

export interface People {
  readonly users: User[];
  readonly teams: Team[];
  readonly memberships: Membership[];
}

const MEMBERSHIPS = '/team_memberships';

export const USER_ROLES = { standard: STANDARD, administrator: ADMINISTRATOR, edge_administrator: EDGE_ADMINISTRATOR };

export const roleOf = ({ Role }: User): string =>
  Object.entries(USER_ROLES)
    .find(([, id]) => id === Role)?.[0]
    .replace('_', ' ') ?? `role ${Role}`;

export async function listMemberships(ctx: Context): Promise<Membership[]> {
  return (await ctx.portainer.get<Membership[] | null>(MEMBERSHIPS)) ?? [];
}

export async function readPeople(ctx: Context): Promise<People> {
  const [allUsers, allTeams, memberships] = await Promise.all([users.list(ctx), teams.list(ctx), listMemberships(ctx)]);
  return { users: allUsers, teams: allTeams, memberships };
}

/** For tools that a standard user can use too: Portainer shows them their teams, and nothing about other users. */
export async function visiblePeople(ctx: Context): Promise<People> {
  const people = await orMissing(readPeople(ctx), 403);
  if (people) return people;
  ctx.note('Portainer shows users and members only to administrators and team leaders.');
  return { users: [], teams: await teams.list(ctx), memberships: [] };
}

export const teamIds = (memberships: readonly Membership[] = []): number[] => memberships.map(({ TeamID }) => TeamID);
export const userIds = (memberships: readonly Membership[] = []): number[] => memberships.map(({ UserID }) => UserID);
export const leading = (memberships: readonly Membership[] = []): Membership[] =>
  memberships.filter(({ Role }) => Role === LEADER);

/** Sends the difference, one membership at a time, so that no other is touched. */
export async function storeMemberships(
  ctx: Context,
  next: readonly Membership[],
  current: readonly Membership[],
): Promise<void> {
  const keyOf = ({ UserID, TeamID }: Membership): string => `${UserID} ${TeamID}`;
  const left = new Map(current.map((each) => [keyOf(each), each]));
  for (const { Id: _, ...body } of next) {
    const stored = left.get(keyOf(body));
    if (!stored) await ctx.portainer.post(MEMBERSHIPS, body);
    else if (stored.Role !== body.Role) await ctx.portainer.put(`${MEMBERSHIPS}/${stored.Id}`, body);
    left.delete(keyOf(body));
  }
  for (const { Id } of left.values()) await ctx.portainer.delete(`${MEMBERSHIPS}/${Id}`);
}
