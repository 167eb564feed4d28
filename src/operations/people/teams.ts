import type { Context } from '../../context.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { type Team, teams, users } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import {
  LEADER,
  leading,
  listMemberships,
  MEMBER,
  type Membership,
  readPeople,
  storeMemberships,
  userIds,
} from '../../toolkit/nouns/people.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { reachedNames, readEstate } from '../access/grants.ts';
import { deletionWithEntries } from '../access/removal.ts';

interface TeamChange extends SaveArguments {
  readonly add_users?: string[];
  readonly remove_users?: string[];
  readonly add_leaders?: string[];
  readonly remove_leaders?: string[];
}

interface Roster {
  team: Team;
  memberships: Membership[];
}

export async function saveTeam(ctx: Context, args: TeamChange): Promise<Result> {
  const allUsers = await users.list(ctx);
  const userNames = namer(users, allUsers);
  return saveNoun<Team, Roster>(ctx, teams, args, {
    blank: { team: { Id: 0, Name: '' }, memberships: [] },
    load: async (team) => ({
      team,
      memberships: (await listMemberships(ctx)).filter(({ TeamID }) => TeamID === team.Id),
    }),
    merge({ team, memberships }, Name) {
      const joining = { add: [...(args.add_users ?? []), ...(args.add_leaders ?? [])], remove: args.remove_users };
      const promotions = { add: args.add_leaders, remove: args.remove_leaders };
      const leaders = new Set(changeMembers(userIds(leading(memberships)), users, allUsers, promotions));
      const stored = new Map(memberships.map((each) => [each.UserID, each]));
      return {
        team: { ...team, Name },
        memberships: changeMembers(userIds(memberships), users, allUsers, joining).map((UserID) => ({
          ...stored.get(UserID),
          UserID,
          TeamID: team.Id,
          Role: leaders.has(UserID) ? LEADER : MEMBER,
        })),
      };
    },
    describe: ({ team, memberships }) => ({
      name: team.Name,
      users: userNames(userIds(memberships)),
      leaders: userNames(userIds(leading(memberships))),
    }),
    async create({ team, memberships }) {
      const { Id } = await ctx.portainer.post<Team>(teams.path, { Name: team.Name });
      const joined = memberships.map((each) => ({ ...each, TeamID: Id }));
      await storeMemberships(ctx, joined, []);
    },
    async update(next, current) {
      if (next.team.Name !== current.team.Name) await ctx.portainer.put(pathOf(teams, current.team), next.team);
      await storeMemberships(ctx, next.memberships, current.memberships);
    },
  });
}

export function deleteTeam(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(
    ctx,
    teams,
    name,
    deletionWithEntries(ctx, teams, 'teams', async (team) => {
      const [people, estate] = await Promise.all([readPeople(ctx), readEstate(ctx)]);
      const members = userIds(people.memberships.filter(({ TeamID }) => TeamID === team.Id));
      return [
        `Members, who keep their accounts: ${some(namer(users, people.users)(members), 30) || 'none'}`,
        `Environments no longer reached through it: ${some(reachedNames(estate, { teamIds: [team.Id] }), 30) || 'none'}`,
      ];
    }),
  );
}
