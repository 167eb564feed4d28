// Granting and revoking. Everyone who is not named keeps their entry, and its role.

import { currentCall } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { AccessPolicies } from '../../model/portainer.ts';
import { ADMINISTRATOR, EDGE_ADMINISTRATOR } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { currentUser } from '../../portainer/version.ts';
import { mergingWrite } from '../../toolkit/merging-write.ts';
import { teams, users } from '../../toolkit/nouns/built-in.ts';
import { type Additions, changeMembers, idsOf } from '../../toolkit/nouns/members.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import { type People, readPeople, teamIds, visiblePeople } from '../../toolkit/nouns/people.ts';
import { environmentGrants, type Grantee, reached, readEstate } from './grants.ts';
import { type Entries, type Guarded, idsIn, labelOf, takesRole, writeTarget } from './guarded.ts';
import { granteeNamer } from './list.ts';
import { findNamespaces } from './namespaces.ts';
import { enforcedRoles, type Role, roleId, roleName, roleNames } from './roles.ts';
import { findTargets, type Targets } from './targets.ts';

interface AccessChange extends Targets {
  readonly add_users?: string[];
  readonly remove_users?: string[];
  readonly add_teams?: string[];
  readonly remove_teams?: string[];
  readonly add_namespaces?: string[];
  readonly remove_namespaces?: string[];
  readonly role?: string;
  readonly public?: boolean;
}

interface Plan {
  readonly change: AccessChange;
  readonly people: People;
  readonly roles: readonly Role[];
}

const namedUsers = (change: AccessChange): string[] => [...(change.add_users ?? []), ...(change.remove_users ?? [])];
const namedTeams = (change: AccessChange): string[] => [...(change.add_teams ?? []), ...(change.remove_teams ?? [])];

export async function saveAccess(ctx: Context, change: AccessChange): Promise<Result> {
  const [targets, people, roles] = await Promise.all([
    findTargets(ctx, change),
    namedUsers(change).length > 0 ? readPeople(ctx) : visiblePeople(ctx),
    enforcedRoles(ctx),
  ]);
  const plan = { change, people, roles };
  // A request that one target would refuse changes none of them.
  if (targets.length > 1) for (const target of targets) await merge(ctx, plan, target, await target.read());
  const reports: string[] = [];
  try {
    for (const target of targets) reports.push(await changeTarget(ctx, plan, target));
  } catch (error) {
    if (reports.length > 0) ctx.note(`Done before that: ${some(targets.slice(0, reports.length).map(labelOf), 30)}.`);
    throw error;
  }
  const notes =
    currentCall().mayWrite && namedUsers(change).length + namedTeams(change).length > 0
      ? await effectiveAccess(ctx, plan, targets)
      : [];
  return text(reports.join('\n'), { notes });
}

async function changeTarget(ctx: Context, plan: Plan, target: Guarded): Promise<string> {
  const result = await mergingWrite<Entries>(ctx, {
    ...writeTarget(target),
    read: target.read,
    merge: (current) => merge(ctx, plan, target, current),
    send: target.send,
    describe(entries) {
      const described = describe(plan, target, entries);
      // A registry's lock, and so its heading, does not name the environment.
      return target.lock && target.environment ? { [`on ${target.environment.Name}`]: described } : described;
    },
  });
  return result.kind === 'text' ? String(result.text) : '';
}

function refuseMisfits(change: AccessChange, target: Guarded, current: Entries): void {
  const namesPeople = namedUsers(change).length + namedTeams(change).length > 0;
  const namesNamespaces = Boolean(change.add_namespaces?.length || change.remove_namespaces?.length);
  const misfit =
    (change.role && !takesRole(target) && 'role, which is for environments and groups') ||
    (change.public !== undefined && current.public === undefined && 'public, which is for stacks and containers') ||
    (namesNamespaces && !current.namespaces && 'namespaces, which are for a registry on Kubernetes') ||
    (namesPeople && current.namespaces && 'users or teams: on Kubernetes it is granted with add_namespaces');
  if (misfit) refuse(`The ${labelOf(target)} takes no ${misfit}. Nothing was granted.`, 'Leave that out.');
  if (!namesPeople && !namesNamespaces && change.public === undefined) {
    refuse('No change was named.', 'Pass add_users, remove_users, add_teams or remove_teams.');
  }
}

async function merge(ctx: Context, plan: Plan, target: Guarded, current: Entries): Promise<Entries> {
  const { change, people, roles } = plan;
  refuseMisfits(change, target, current);
  const role = takesRole(target) ? roleId(roles, change.role) : 0;
  const policyFor = (stored: AccessPolicies[string] | undefined): AccessPolicies[string] => {
    if (stored && !(change.role && roles.length > 0)) return stored;
    return {
      ...stored,
      RoleId: role ?? refuse('On Business Edition, access needs a role.', `Pass role: ${roleNames(roles)}.`),
    };
  };
  const next = {
    ...current,
    users: changePolicies(
      current.users,
      users,
      people.users,
      { add: change.add_users, remove: change.remove_users },
      policyFor,
    ),
    teams: changePolicies(
      current.teams,
      teams,
      people.teams,
      { add: change.add_teams, remove: change.remove_teams },
      policyFor,
    ),
    ...(change.public !== undefined && { public: change.public }),
  };
  if (next.public && change.public === undefined) {
    ctx.note(`The ${labelOf(target)} is public, so owners restrict nothing until public: false.`);
  }
  if (next.public === false) return asOwnerMayShare(ctx, target, next);
  if (!current.namespaces || !target.environment) return next;
  const added = await findNamespaces(ctx, target.environment, change.add_namespaces ?? []);
  const removed = new Set(change.remove_namespaces?.map((name) => name.toLowerCase()));
  return { ...next, namespaces: [...new Set([...current.namespaces, ...added])].filter((name) => !removed.has(name)) };
}

/** From a standard user, Portainer takes their team as the owner, but not their team beside themselves. */
async function asOwnerMayShare(ctx: Context, target: Guarded, next: Entries): Promise<Entries> {
  const [userIds, teamIds] = [idsIn(next.users), idsIn(next.teams)];
  if (userIds.length !== 1 || teamIds.length !== 1) return next;
  const { Id, Role } = await currentUser(ctx);
  if (Role === ADMINISTRATOR || userIds[0] !== Id) return next;
  ctx.note(
    `The team takes this key's user's place as the owner of the ${labelOf(target)}. Its members all have access.`,
  );
  return { ...next, users: {} };
}

function changePolicies<T>(
  current: AccessPolicies,
  naming: Naming<T>,
  items: readonly T[],
  { add, remove = [] }: Additions,
  policyFor: (stored: AccessPolicies[string] | undefined) => AccessPolicies[string],
): AccessPolicies {
  // The entry of a deleted user or team has only its id left to be named by.
  const isLeftover = (name: string): boolean =>
    /^\d+$/.test(name) && !items.some((item) => [naming.name(item), String(naming.id(item))].includes(name));
  const stored = Object.keys(current).filter((id) => !(remove.includes(id) && isLeftover(id)));
  const ids = changeMembers(stored.map(Number), naming, items, {
    add,
    remove: remove.filter((name) => !isLeftover(name)),
  });
  const added = new Set(idsOf(naming, items, add));
  return Object.fromEntries(ids.map((id) => [id, (!added.has(id) && current[id]) || policyFor(current[id])]));
}

function describe({ people, roles }: Plan, target: Guarded, entries: Entries): object {
  const words = (policies: AccessPolicies, names: ReturnType<typeof namer>): object =>
    takesRole(target) && roles.length > 0
      ? Object.entries(policies).map(([id, { RoleId }]) => `${names([id])}=${roleName(roles, RoleId)}`)
      : names(Object.keys(policies));
  const owners = Object.keys({ ...entries.users, ...entries.teams }).length;
  return {
    users: words(entries.users, namer(users, people.users)),
    teams: words(entries.teams, namer(teams, people.teams)),
    namespaces: entries.namespaces,
    open_to:
      entries.public === undefined
        ? undefined
        : entries.public
          ? 'everyone'
          : owners > 0
            ? 'its owners'
            : 'administrators only',
  };
}

/** What each user or team that was named reaches now, by any way: a revoked entry may not have been the only one. */
async function effectiveAccess(
  ctx: Context,
  { change, people, roles }: Plan,
  targets: readonly Guarded[],
): Promise<string[]> {
  // A key that sees no users sees only a part of what anyone else reaches.
  if (people.users.length === 0) return [];
  const estate = await readEstate(ctx);
  const grantee = granteeNamer(people);
  const folded = (names: string[]): Set<string> => new Set(names.map((name) => name.trim().toLowerCase()));
  const [wantedUsers, wantedTeams] = [folded(namedUsers(change)), folded(namedTeams(change))];
  const isNamed = (wanted: Set<string>, name: string, id: number): boolean =>
    wanted.has(name.toLowerCase()) || wanted.has(String(id));
  const memberships = groupBy(people.memberships, ({ UserID }) => UserID);
  const [addedUsers, addedTeams] = [folded(change.add_users ?? []), folded(change.add_teams ?? [])];
  const summary = (name: string, holder: Grantee, isAdded: boolean): string => {
    if (holder.user?.Role === ADMINISTRATOR) return `${name} is an administrator, and reaches everything regardless.`;
    const open = reached(estate, holder);
    const closed = new Set(
      targets.flatMap(({ environment }) =>
        environment && !open.some(({ Id }) => Id === environment.Id) ? environment.Name : [],
      ),
    );
    if (isAdded && closed.size > 0 && holder.user?.Role !== EDGE_ADMINISTRATOR)
      return `${name} does not reach ${some([...closed])}, so this has no effect there yet. For that, call access_save with only environments ${JSON.stringify([...closed])} and ${holder.user ? 'add_users' : 'add_teams'}.`;
    const ways = open.map((environment) => {
      const through = environmentGrants(estate, environment, holder).map((grant) => {
        const way = [grant.side === 'teams' && holder.user && grantee(grant), grant.group && `group ${grant.group}`];
        return `${way.filter(Boolean).join(' in ') || 'direct'}${roles.length > 0 ? ` as ${roleName(roles, grant.roleId)}` : ''}`;
      });
      return `${environment.Name} (${through.join('; ')})`;
    });
    return ways.length > 0
      ? `${name} now reaches ${some(ways, 20)}.`
      : `${name} reaches no environment, and so nothing that runs in one.`;
  };
  return [
    ...people.users
      .filter((user) => isNamed(wantedUsers, user.Username, user.Id))
      .map((user) =>
        summary(
          user.Username,
          { user, teamIds: teamIds(memberships.get(user.Id)) },
          isNamed(addedUsers, user.Username, user.Id),
        ),
      ),
    ...people.teams
      .filter((team) => isNamed(wantedTeams, team.Name, team.Id))
      .map((team) => summary(`The team ${team.Name}`, { teamIds: [team.Id] }, isNamed(addedTeams, team.Name, team.Id))),
  ];
}
