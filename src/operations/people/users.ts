import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { User } from '../../model/portainer.ts';
import { ADMINISTRATOR, EDGE_ADMINISTRATOR } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { currentUser, isBusiness } from '../../portainer/version.ts';
import { MASK } from '../../secrets/mask.ts';
import { teams, users } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import {
  listMemberships,
  MEMBER,
  type Membership,
  readPeople,
  roleOf,
  STANDARD,
  storeMemberships,
  teamIds,
  USER_ROLES,
} from '../../toolkit/nouns/people.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { neverReturned } from '../../toolkit/undo/merges.ts';
import { type ApiKey, describeKeys, keyLabel, keysPath, listKeys, withoutKeys } from '../access/api-keys.ts';
import { reachedNames, readEstate } from '../access/grants.ts';
import { deletionWithEntries } from '../access/removal.ts';

interface UserChange extends SaveArguments {
  readonly password?: string;
  readonly role?: keyof typeof USER_ROLES;
  readonly add_teams?: string[];
  readonly remove_teams?: string[];
  readonly remove_api_keys?: string[];
}

interface Account extends User {
  memberships: Membership[];
  keys: ApiKey[];
  password?: string;
}

const FIRST_ADMINISTRATOR = 1;
const INTERNAL_AUTHENTICATION = 1;

export async function saveUser(ctx: Context, args: UserChange): Promise<Result> {
  const [allTeams, estate] = await Promise.all([teams.list(ctx), readEstate(ctx)]);
  const teamNames = namer(teams, allTeams);
  return saveNoun<User, Account>(ctx, users, args, {
    blank: { Id: 0, Username: '', Role: STANDARD, memberships: [], keys: [] },
    alwaysSet: args.password ? ['password'] : [],
    whyNoUndo: () =>
      args.remove_api_keys?.length ? 'a revoked API key is gone' : args.password && neverReturned('password'),
    load: async (user) => ({
      ...user,
      memberships: (await listMemberships(ctx)).filter(({ UserID }) => UserID === user.Id),
      keys: args.remove_api_keys ? await listKeys(ctx, user) : [],
    }),
    async merge(current, name) {
      if (/\s/.test(name)) refuse('A user name cannot hold spaces.', 'Use another.');
      await checkPassword(ctx, args);
      const Role = args.role ? USER_ROLES[args.role] : current.Role;
      if (args.role === 'edge_administrator' && !(await isBusiness(ctx)))
        refuse('Only Business Edition has edge administrators.', 'Choose standard or administrator.');
      if (current.Role === ADMINISTRATOR && Role !== ADMINISTRATOR) await refuseLockout(ctx, current, 'demoted');
      const additions = { add: args.add_teams, remove: args.remove_teams };
      const memberships = changeMembers(teamIds(current.memberships), teams, allTeams, additions).map(
        (TeamID) =>
          current.memberships.find((each) => each.TeamID === TeamID) ?? { UserID: current.Id, TeamID, Role: MEMBER },
      );
      const keys = withoutKeys(current.keys, args.remove_api_keys);
      // Portainer stores user names in lower case.
      const Username = name === current.Username ? name : name.toLowerCase();
      return { ...current, Username, Role, memberships, keys, ...(args.password && { password: args.password }) };
    },
    describe: (account) => ({
      name: account.Username,
      role: roleOf(account),
      password: account.password && MASK,
      teams: teamNames(teamIds(account.memberships)),
      reaches: reachedNames(estate, { user: account, teamIds: teamIds(account.memberships) }),
      api_keys: account.keys.map(keyLabel),
    }),
    async create({ Username, Role, password, memberships }) {
      // Portainer makes an edge administrator only of a user that exists.
      const first = Role === EDGE_ADMINISTRATOR ? STANDARD : Role;
      const user = await ctx.portainer.post<User>(users.path, { Username, Role: first, Password: password });
      if (Role !== first) await ctx.portainer.put(pathOf(users, user), { Role });
      await storeMemberships(
        ctx,
        memberships.map((each) => ({ ...each, UserID: user.Id })),
        [],
      );
    },
    update: (next, current) => updateAccount(ctx, next, current),
  });
}

async function updateAccount(ctx: Context, next: Account, current: Account): Promise<void> {
  // Sending Role, even unchanged, logs the user out.
  const changed = {
    ...(next.Username !== current.Username && { Username: next.Username }),
    ...(next.Role !== current.Role && { Role: next.Role }),
    ...(next.password && { NewPassword: next.password }),
  };
  if (Object.keys(changed).length > 0) await ctx.portainer.put(pathOf(users, current), changed);
  await storeMemberships(ctx, next.memberships, current.memberships);
  for (const key of current.keys) {
    if (!next.keys.includes(key)) await ctx.portainer.delete(`${keysPath(current)}/${key.id}`);
  }
}

async function checkPassword(ctx: Context, { create, password = '' }: UserChange): Promise<void> {
  if (!create && !password) return;
  const settings = await ctx.portainer.get<{ AuthenticationMethod: number; RequiredPasswordLength: number }>(
    '/settings/public',
  );
  if (settings.AuthenticationMethod !== INTERNAL_AUTHENTICATION) {
    if (create && password) refuse('Users log in through LDAP or OAuth here.', 'Leave out password.');
  } else if (!password || Buffer.byteLength(password) < settings.RequiredPasswordLength) {
    refuse(`The user needs a password of ${settings.RequiredPasswordLength} characters or more.`, 'Pass password.');
  }
}

async function refuseLockout(ctx: Context, user: User, verb: string): Promise<void> {
  const [caller, all] = await Promise.all([currentUser(ctx), users.list(ctx)]);
  if (user.Role === ADMINISTRATOR && !all.some(({ Id, Role }) => Role === ADMINISTRATOR && Id !== user.Id)) {
    refuse(`${user.Username} is the last administrator, and cannot be ${verb}.`, 'Make another administrator first.');
  }
  if (caller.Id === user.Id) {
    refuse(
      `${user.Username} owns the key that this server uses, and cannot be ${verb} with it.`,
      "Use another administrator's key.",
    );
  }
}

export function deleteUser(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(
    ctx,
    users,
    name,
    deletionWithEntries(ctx, users, 'users', async (user) => {
      await refuseLockout(ctx, user, 'deleted');
      if (user.Id === FIRST_ADMINISTRATOR) {
        refuse('Portainer never deletes its first administrator.', 'Change the password with user_save instead.');
      }
      const [people, estate, keys] = await Promise.all([readPeople(ctx), readEstate(ctx), describeKeys(ctx, user)]);
      const ids = teamIds(people.memberships.filter(({ UserID }) => UserID === user.Id));
      return [
        `Environments: ${some(reachedNames(estate, { user, teamIds: ids }), 30) || 'none'}`,
        `Teams: ${some(namer(teams, people.teams)(ids), 30) || 'none'}`,
        `API keys that go with it: ${keys}`,
      ];
    }),
  );
}
