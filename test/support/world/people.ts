// Users, teams, memberships and API keys. Deleting a user or a team leaves its access entries behind.
import { byId, drop, fail, insert, need, refuseTaken, sent, without } from './core.ts';

const showUser = (user) => without(user, 'Password');
const userIn = ({ state, params }) => byId(state.users, params.id, 'user');
const teamIn = ({ state, params }) => byId(state.teams, params.id, 'team');
const membershipIn = ({ state, params }) => byId(state.memberships, params.id, 'team membership');

function checkPassword({ settings }, password = '') {
  if (settings.AuthenticationMethod === 1 && password.length < settings.InternalAuthSettings.RequiredPasswordLength)
    fail(400, 'The password does not meet the requirements');
}

export const routes = {
  'GET /users': ({ state }) => state.users.map(showUser),
  'GET /users/me': ({ state }) => showUser(state.users[0]),
  'GET /users/:id': (request) => showUser(userIn(request)),
  'POST /users'({ state, body }) {
    need(body, 'Username', 'Role');
    refuseTaken(state.users, 'Username', body.Username, 409);
    checkPassword(state, body.Password);
    return showUser(
      insert(state, 'users', { ...sent(body, 'Role', 'Password'), Username: body.Username.toLowerCase() }),
    );
  },
  'PUT /users/:id'(request) {
    const [{ state, body }, user] = [request, userIn(request)];
    const Username = (body.Username || user.Username).toLowerCase();
    refuseTaken(state.users, 'Username', Username, 409, user);
    if (body.NewPassword) checkPassword(state, body.NewPassword);
    return showUser(Object.assign(user, sent(body, 'Role'), { Username, Password: body.NewPassword || user.Password }));
  },
  'DELETE /users/:id'(request) {
    const [{ state }, user] = [request, userIn(request)];
    if (user.Id === 1) fail(403, 'The first administrator cannot be removed');
    drop(state.users, user);
    drop(state.memberships, ({ UserID }) => UserID === user.Id);
    drop(state.apiKeys, ({ userId }) => userId === user.Id);
  },
  'GET /users/:id/memberships': (request) =>
    request.state.memberships.filter(({ UserID }) => UserID === userIn(request).Id),
  'GET /users/:id/tokens': (request) => request.state.apiKeys.filter(({ userId }) => userId === userIn(request).Id),
  'DELETE /users/:id/tokens/:key'({ state, params }) {
    drop(state.apiKeys, state.apiKeys.find(({ id }) => id === Number(params.key)) ?? fail(500, 'API key not found'));
  },

  'GET /teams': ({ state }) => state.teams,
  'GET /teams/:id': teamIn,
  'POST /teams'({ state, body }) {
    need(body, 'Name');
    refuseTaken(state.teams, 'Name', body.Name, 409);
    return insert(state, 'teams', { Name: body.Name });
  },
  // A rename is not checked against other teams.
  'PUT /teams/:id': (request) => Object.assign(teamIn(request), sent(request.body, 'Name')),
  'DELETE /teams/:id'(request) {
    const team = teamIn(request);
    drop(request.state.teams, team);
    drop(request.state.memberships, ({ TeamID }) => TeamID === team.Id);
  },

  'GET /team_memberships': ({ state }) => state.memberships,
  'POST /team_memberships'({ state, body }) {
    need(body, 'UserID', 'TeamID', 'Role');
    if (state.memberships.some(({ UserID, TeamID }) => UserID === body.UserID && TeamID === body.TeamID))
      fail(409, 'The user is in that team already');
    return insert(state, 'memberships', sent(body, 'UserID', 'TeamID', 'Role'));
  },
  'PUT /team_memberships/:id'(request) {
    need(request.body, 'UserID', 'TeamID', 'Role');
    return Object.assign(membershipIn(request), sent(request.body, 'UserID', 'TeamID', 'Role'));
  },
  'DELETE /team_memberships/:id': (request) => drop(request.state.memberships, membershipIn(request)),
  'GET /roles': () => [],
};
