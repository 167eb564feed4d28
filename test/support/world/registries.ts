// The registries that Portainer stores logins for, and who may use them where.
import { byId, drop, fail, insert, need, refuseTaken, sent, without } from './core.ts';
import { isKubernetes } from './hosts.ts';

const show = (registry) => without(registry, 'Password');
const registryIn = ({ state, params }) => byId(state.registries, params.id, 'registry');

function checked(state, registry, self = undefined) {
  refuseTaken(state.registries, 'Name', registry.Name, 409, self);
  if (
    state.registries.some((each) => each !== self && each.URL === registry.URL && each.Username === registry.Username)
  )
    fail(409, 'A registry with that address and login exists');
  return registry;
}

/** A blank password keeps the stored one. Switching authentication off erases the login and the region. */
function loginIn(body, stored = {}) {
  if (body.Authentication === false) return { Authentication: false, Username: '', Password: '', Ecr: { Region: '' } };
  if (!body.Authentication) return {};
  const Password = body.Password || stored.Password;
  return { Authentication: true, Username: body.Username || stored.Username, Password, ...sent(body, 'Ecr') };
}

export const routes = {
  'GET /registries': ({ state }) => state.registries.map(show),
  'GET /registries/:id': (request) => show(registryIn(request)),
  'GET /endpoints/:environment/registries': ({ state }) => state.registries.map(show),
  'POST /registries'({ state, body }) {
    need(body, 'Name', 'Type', 'URL', ...(body.Authentication ? ['Username', 'Password'] : []));
    const fields = { ...sent(body, 'Name', 'Type', 'URL', 'BaseURL', 'Quay', 'Github'), RegistryAccesses: {} };
    return show(
      insert(state, 'registries', checked(state, { ...fields, ...loginIn({ Authentication: false, ...body }) })),
    );
  },
  'PUT /registries/:id'(request) {
    const [{ state, body }, stored] = [request, registryIn(request)];
    const next = { ...stored, ...sent(body, 'Name', 'URL', 'BaseURL', 'Quay', 'Github'), ...loginIn(body, stored) };
    return show(Object.assign(stored, checked(state, next, stored)));
  },
  'DELETE /registries/:id'({ state, params }) {
    const registry = state.registries.find(({ Id }) => Id === Number(params.id));
    // The handler panics on an unknown id, which gives an empty 200.
    return registry ? drop(state.registries, registry) : '';
  },
  'PUT /endpoints/:environment/registries/:id'(request) {
    const { state, params, body } = request;
    const environment = byId(state.environments, params.environment, 'environment');
    registryIn(request).RegistryAccesses[environment.Id] = isKubernetes(environment)
      ? { Namespaces: body.Namespaces ?? [] }
      : { UserAccessPolicies: body.UserAccessPolicies ?? {}, TeamAccessPolicies: body.TeamAccessPolicies ?? {} };
  },
};
