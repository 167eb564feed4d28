import { groupBy } from '../base/collections.ts';
import type { Context } from '../context.ts';
import { reachedNames, readEstate } from '../operations/access/grants.ts';
import { deleteTeam, saveTeam } from '../operations/people/teams.ts';
import { some } from '../output/format.ts';
import type { Row } from '../output/result.ts';
import { names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { type Team, teams, users } from '../toolkit/nouns/built-in.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';
import { listNoun, namer } from '../toolkit/nouns/noun.ts';
import { leading, userIds, visiblePeople } from '../toolkit/nouns/people.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'team_list',
    {
      title: 'List teams',
      description: 'Teams with members and leaders; one name adds its environments.',
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) => {
      const people = await visiblePeople(ctx);
      const byTeam = groupBy(people.memberships, ({ TeamID }) => TeamID);
      const userNames = namer(users, people.users);
      const members = ({ Id }: Team): string[] => userNames(userIds(byTeam.get(Id)));
      const row = (team: Team): Row => ({
        name: team.Name,
        id: team.Id,
        leaders: userNames(userIds(leading(byTeam.get(team.Id)))),
        users: some(members(team)),
      });
      return listNoun(teams, people.teams, name, {
        row,
        detail: async (team) => ({
          ...row(team),
          users: members(team),
          reaches: reachedNames(await readEstate(ctx), { teamIds: [team.Id] }),
        }),
      });
    },
  );

  server.registerTool(
    'team_save',
    {
      title: 'Save team',
      description: 'Create or rename a team, or change its members. A removed leader stays a member.',
      effect: 'write',
      input: { ...saveInputs, add_users: names, remove_users: names, add_leaders: names, remove_leaders: names },
    },
    (args) => saveTeam(ctx, args),
  );

  server.registerTool(
    'team_delete',
    {
      title: 'Delete team',
      description: 'Delete a team and its access entries. Its users stay.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteTeam(ctx, name),
  );
}
