import * as z from 'zod';
import { groupBy } from '../base/collections.ts';
import type { Context } from '../context.ts';
import type { User } from '../model/portainer.ts';
import { describeKeys } from '../operations/access/api-keys.ts';
import { reachedNames, readEstate } from '../operations/access/grants.ts';
import { holderOf } from '../operations/access/list.ts';
import { deleteUser, saveUser } from '../operations/people/users.ts';
import type { Row } from '../output/result.ts';
import { names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { teams, users } from '../toolkit/nouns/built-in.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun, namer } from '../toolkit/nouns/noun.ts';
import { leading, readPeople, roleOf, teamIds } from '../toolkit/nouns/people.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'user_list',
    {
      title: 'List users',
      description: 'Users with role and teams; one name adds API keys and environments.',
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) => {
      const people = await readPeople(ctx);
      const byUser = groupBy(people.memberships, ({ UserID }) => UserID);
      const teamNames = namer(teams, people.teams);
      const row = (user: User): Row => ({
        name: user.Username,
        id: user.Id,
        role: roleOf(user),
        teams: teamNames(teamIds(byUser.get(user.Id))),
        leads: teamNames(teamIds(leading(byUser.get(user.Id)))),
      });
      return listNoun(users, people.users, name, {
        row,
        async detail(user) {
          const [estate, api_keys] = await Promise.all([readEstate(ctx), describeKeys(ctx, user)]);
          return { ...row(user), reaches: reachedNames(estate, holderOf(people, user)), api_keys };
        },
      });
    },
  );

  server.registerTool(
    'user_save',
    {
      title: 'Save user',
      description: 'Create or change a user, or revoke their API keys. To grant environments, use access_save.',
      effect: 'write',
      input: {
        ...saveInputs,
        password: optional.describe('Needed to create, unless LDAP or OAuth'),
        role: z.enum(['standard', 'administrator', 'edge_administrator']).optional(),
        add_teams: names,
        remove_teams: names,
        remove_api_keys: names.describe('Ids or descriptions'),
      },
    },
    (args) => saveUser(ctx, args),
  );

  server.registerTool(
    'user_delete',
    {
      title: 'Delete user',
      description: 'Delete a user with their keys, memberships and every access entry. dry_run lists them.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteUser(ctx, name),
  );
}
