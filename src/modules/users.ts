import * as z from 'zod';
import type { Context } from '../context.ts';
import { groupBy } from '../json.ts';
import type { Row } from '../output/result.ts';
import { reachedNames, readEstate } from '../portainer/admin/access/grants.ts';
import { holderOf } from '../portainer/admin/access/list.ts';
import { describeKeys } from '../portainer/admin/api-keys.ts';
import { deleteInputs, saveInputs } from '../portainer/admin/inputs.ts';
import { listNoun, namer } from '../portainer/admin/noun.ts';
import { teams, users } from '../portainer/admin/nouns.ts';
import { leading, readPeople, roleOf, teamIds } from '../portainer/admin/people.ts';
import { deleteUser, saveUser } from '../portainer/admin/users.ts';
import type { User } from '../portainer/types.ts';
import { names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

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
        password: optional,
        role: z.enum(['standard', 'administrator']).optional(),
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
