// Things for the administration tests to work on, made through Portainer's own API and removed when the test `t` ends.
import { API_KEY, api, IMAGE, startLive, uniqueName } from './live.ts';

export const PASSWORD = 'CANARY-long-enough-1';

const nameOf = (item) => item.Name ?? item.Username;
const idOf = (item) => item.Id ?? item.ID;

/** The item of this name in a collection, or undefined. */
export const stored = async (path, name) => (await api('GET', path)).find((item) => nameOf(item) === name);

/** A name for something that a tool will create, under that name or with "-2" after it. */
export function reserve(t, path, word) {
  const name = uniqueName(word);
  t.after(async () => {
    const mine = (await api('GET', path)).filter((item) => nameOf(item).startsWith(name));
    for (const item of mine) await api('DELETE', `${path}/${idOf(item)}`);
  });
  return name;
}

export const makeUser = (t, Role = 2) =>
  api('POST', '/users', { Username: reserve(t, '/users', 'user'), Password: PASSWORD, Role });
export const makeTag = (t) => api('POST', '/tags', { Name: reserve(t, '/tags', 'tag') });
export const makeGroup = (t, more) =>
  api('POST', '/endpoint_groups', { Name: reserve(t, '/endpoint_groups', 'group'), ...more });

export async function makeTeam(t, ...members) {
  const team = await api('POST', '/teams', { Name: reserve(t, '/teams', 'team') });
  for (const { Id } of members) await api('POST', '/team_memberships', { UserID: Id, TeamID: team.Id, Role: 2 });
  return team;
}

export function makeRegistry(t) {
  const Name = reserve(t, '/registries', 'registry');
  const login = { Authentication: true, Username: 'robot', Password: PASSWORD };
  return api('POST', '/registries', { Name, Type: 3, URL: `${Name}.invalid`, ...login });
}

/** A second environment for the same Docker socket as `socket`. */
export function makeEnvironment(t, socket) {
  const body = new FormData();
  const fields = { Name: reserve(t, '/endpoints', 'env'), EndpointCreationType: 1, URL: socket.URL };
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return api('POST', '/endpoints', body);
}

export const stackBody = (Name) => ({
  Name,
  StackFileContent: `services:\n  app:\n    image: ${IMAGE}\n    command: sleep 3600\n    init: true\n    network_mode: none\n`,
});

export const policies = (...holders) => Object.fromEntries(holders.map(({ Id }) => [Id, { RoleId: 0 }]));
export const idsIn = (map) => Object.keys(map ?? {}).map(Number);

export async function connect(t, apiKey = API_KEY, settings = {}) {
  const mcp = await startLive({ PORTAINER_API_KEY: apiKey, ...settings });
  t.after(() => mcp.close());
  return mcp;
}
