// The answer to "who can reach this?" and "what can they reach, and through what?".

import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import { includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Environment, User } from '../../model/portainer.ts';
import { ADMINISTRATOR, EDGE_ADMINISTRATOR } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { orMissing } from '../../portainer/failure.ts';
import { environmentGroups, environments, teams, users } from '../../toolkit/nouns/built-in.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import { type People, readPeople, teamIds, userIds } from '../../toolkit/nouns/people.ts';
import { pick } from '../../toolkit/pick.ts';
import { describeKeys } from './api-keys.ts';
import { type Estate, environmentGrants, type Grant, type Grantee, grantsIn, reached, readEstate } from './grants.ts';
import { entriesOf, type Guarded } from './guarded.ts';
import { enforcedRoles, type Role, roleName, roleNames } from './roles.ts';
import { searchGuarded } from './search.ts';

interface Question {
  readonly user?: string;
  readonly team?: string;
  readonly environment?: string;
  readonly name?: string;
}

export function holderOf(people: People, user: User): Grantee {
  return { user, teamIds: teamIds(people.memberships.filter(({ UserID }) => UserID === user.Id)) };
}

/** Returns what names the user or team of a grant, such as "team ops". */
export function granteeNamer(people: People): (grant: Grant) => string {
  const names = { users: namer(users, people.users), teams: namer(teams, people.teams) };
  return ({ side, id }) => `${side.slice(0, -1)} ${names[side]([id])}`;
}

export async function listAccess(ctx: Context, question: Question): Promise<Result> {
  if (question.user && question.team) refuse('Both a user and a team were named.', 'Ask about one at a time.');
  const [people, estate, roles] = await Promise.all([readPeople(ctx), readEstate(ctx), enforcedRoles(ctx)]);
  const user = question.user ? pick(people.users, question.user, users) : undefined;
  const team = question.team ? pick(people.teams, question.team, teams) : undefined;
  const holder = user ? holderOf(people, user) : team && { teamIds: [team.Id] };
  const only = question.environment ? pick(estate.environments, question.environment, environments) : undefined;
  const asked = only ? [only] : holder ? reached(estate, holder) : [];
  const { things } = await searchGuarded(ctx, estate, asked);
  const cells = grantCells(people, roles, !holder);
  const rows = [
    ...environmentRows(estate, only, holder, cells),
    ...(user && roles.length > 0 ? await policyRows(ctx, user, only) : []),
    ...things
      .filter((each) => !only || each.environment?.Id === only.Id)
      .flatMap((each) => thingRows(each, holder, cells)),
  ];
  const open = new Set(holder ? reached(estate, holder).map(({ Name }) => Name) : []);
  const hasIdleEntry = holder && rows.some(({ environment }) => environment && !open.has(String(environment)));
  const having = (role: number): string[] => people.users.filter(({ Role }) => Role === role).map(users.name);
  const [administrators, edgeAdministrators] = [having(ADMINISTRATOR), having(EDGE_ADMINISTRATOR)];
  return table(
    rows.filter(({ name }) => includesText(String(name), question.name)),
    {
      whenEmpty: 'No access entry matches. What has none is open to administrators only; access_save grants more.',
      notes: [
        user && `${user.Username}'s teams: ${some(namer(teams, people.teams)(holder?.teamIds), 30) || 'none'}.`,
        user && `${user.Username}'s API keys: ${await describeKeys(ctx, user)}.`,
        user?.Role === ADMINISTRATOR &&
          `${user.Username} is an administrator, and reaches everything without an entry.`,
        user?.Role === EDGE_ADMINISTRATOR &&
          `${user.Username} is an edge administrator, a role that gives access to environments without an entry.`,
        holder && 'They also reach what is public on their environments.',
        hasIdleEntry &&
          user?.Role !== ADMINISTRATOR &&
          user?.Role !== EDGE_ADMINISTRATOR &&
          `An entry counts only in an environment that they reach: ${some([...open]) || 'none'}.`,
        !holder && `Administrators reach everything: ${some(administrators)}.`,
        !holder &&
          edgeAdministrators.length > 0 &&
          `Edge administrators need no entry either: ${some(edgeAdministrators)}.`,
        !holder && !only && 'Name an environment, user or team to include containers, volumes and namespaces.',
        roles.length > 0
          ? `Roles: ${roleNames(roles)}.`
          : 'Community Edition has one role: standard, which can create and change workloads.',
      ],
    },
  );
}

type Cells = (grant: Grant, withRole?: boolean) => Row;

function grantCells(people: People, roles: readonly Role[], withMembers: boolean): Cells {
  const [grantee, userNames] = [granteeNamer(people), namer(users, people.users)];
  const members = groupBy(people.memberships, ({ TeamID }) => TeamID);
  return (grant, withRole) => ({
    granted_to: grantee(grant),
    through_group: grant.group,
    role: withRole ? roleName(roles, grant.roleId) : undefined,
    members: withMembers && grant.side === 'teams' ? some(userNames(userIds(members.get(grant.id)))) : undefined,
  });
}

function environmentRows(
  estate: Estate,
  only: Environment | undefined,
  holder: Grantee | undefined,
  cells: Cells,
): Row[] {
  const row = (kind: string, name: string, grant: Grant): Row => ({
    kind,
    name,
    environment: undefined,
    ...cells(grant, true),
  });
  return [
    ...(only ? [only] : estate.environments).flatMap((each) =>
      environmentGrants(estate, each, holder).map((grant) => row(environments.noun, each.Name, grant)),
    ),
    ...(only ? [] : [...estate.groups.values()]).flatMap((group) =>
      grantsIn(entriesOf(group), holder).map((grant) => row(environmentGroups.noun, group.Name, grant)),
    ),
  ];
}

function thingRows({ kind, name, environment, entries }: Guarded, holder: Grantee | undefined, cells: Cells): Row[] {
  const others = [
    ...(entries.public ? ['everyone'] : []),
    ...(entries.namespaces ?? []).map((each) => `namespace ${each}`),
  ];
  return [
    ...grantsIn(entries, holder).map((grant) => cells(grant)),
    ...(holder ? [] : others.map((granted_to) => ({ granted_to }))),
  ].map((each) => ({ kind, name, environment: environment?.Name, ...each }));
}

/** Business can also grant access by a policy, which leaves no entry on the environment. */
async function policyRows(ctx: Context, user: User, only: Environment | undefined): Promise<Row[]> {
  type Effective = { endpointId: number; endpointName: string; policyName?: string; roleName: string };
  const effective = await orMissing(ctx.portainer.get<Effective[] | null>(`/users/${user.Id}/effective-access`));
  return (effective ?? [])
    .filter(({ policyName, endpointId }) => policyName && (!only || only.Id === endpointId))
    .map((each) => ({
      kind: environments.noun,
      name: each.endpointName,
      granted_to: `policy ${each.policyName}`,
      role: each.roleName,
    }));
}
