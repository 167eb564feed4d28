// A Portainer that remembers what it is sent, and like the real one replaces whole fields and forgets nothing on a delete.
import { environment, reply, serve } from './fake-portainer.ts';

const FIELDS = { GroupID: 'GroupId', TagIDs: 'TagIds' };
const asStored = (body) => Object.fromEntries(Object.entries(body).map(([key, value]) => [FIELDS[key] ?? key, value]));

function collection(path, items) {
  const one = (answer) => (request) => {
    const item = items.find(({ Id, ID }) => String(Id ?? ID) === request.params.id);
    return item ? answer(item, request.body) : reply(404, { message: 'No such object' });
  };
  return {
    [`GET ${path}`]: () => items,
    [`GET ${path}/:id`]: one((item) => item),
    [`PUT ${path}/:id`]: one((item, body) => Object.assign(item, asStored(body))),
    [`DELETE ${path}/:id`]: one((item) => items.splice(items.indexOf(item), 1) && reply(204)),
    [`POST ${path}`]: ({ body }) => items[items.push({ ...asStored(body), Id: 100 + items.length }) - 1],
  };
}

export const BUSINESS = {
  'GET /system/version': { ServerVersion: '2.44.0', ServerEdition: 'EE' },
  'GET /roles': [
    { Id: 1, Name: 'Environment administrator' },
    { Id: 3, Name: 'Standard user' },
    { Id: 4, Name: 'Read-only user' },
  ],
};

export const role = (RoleId) => ({ RoleId });

/** admin, ann (in the team ops) and bob; the environments prod and staging. `data` replaces any collection. */
export async function serveAdmin(t, data = {}, routes = {}, settings = {}) {
  const db = {
    users: [
      { Id: 1, Username: 'admin', Role: 1 },
      { Id: 2, Username: 'ann', Role: 2 },
      { Id: 3, Username: 'bob', Role: 2 },
    ],
    teams: [{ Id: 1, Name: 'ops' }],
    team_memberships: [{ Id: 1, UserID: 2, TeamID: 1, Role: 2 }],
    endpoints: [environment(1, 'prod'), environment(2, 'staging')],
    endpoint_groups: [{ Id: 1, Name: 'Unassigned' }],
    tags: [],
    registries: [],
    stacks: [],
    custom_templates: [],
    ...data,
  };
  const all = Object.assign(
    {
      'GET /roles': [],
      'GET /gitops/sources': [],
      'GET /users/:id/tokens': [],
      'GET /settings/public': { AuthenticationMethod: 1, RequiredPasswordLength: 12 },
      'GET /endpoints/:id/docker/containers/json': [],
      'GET /endpoints/:id/docker/:kind': [],
    },
    ...Object.entries(db).map(([name, items]) => collection(`/${name}`, items)),
    routes,
  );
  const served = await serve(t, all, settings);
  const sent = () => served.portainer.writes().map(({ method, path, body }) => [`${method} ${path}`, body]);
  return { ...served, db, sent };
}
