// Resource controls: who owns a stack, a template or a Docker object.
import { byId, drop, fail, insert, need } from './core.ts';
import { NAMESPACE, PROJECT } from './hosts.ts';

/** By Portainer's number for each. */
const OWNED_KINDS = ['', 'container', 'service', 'volume', 'network', 'secret', 'stack', 'config', 'template'];

export const stackResource = ({ EndpointId, Name }) => `${EndpointId}_${Name}`;
export const volumeResource = (host, name) => `${name}_${host.name}`;

export const controlOf = (state, kind, id) =>
  state.controls.find(({ Type, ResourceId }) => OWNED_KINDS[Type] === kind && ResourceId === String(id));

const accessIn = ({ Users, Teams, Public = false, AdministratorsOnly = false }) => ({
  UserAccesses: (Users ?? []).map((UserId) => ({ UserId, AccessLevel: 1 })),
  TeamAccesses: (Teams ?? []).map((TeamId) => ({ TeamId, AccessLevel: 1 })),
  Public,
  AdministratorsOnly,
});

/** By default the thing is private to its creator, as is whatever is made through the proxy. */
export const own = (state, kind, id, access = { Users: [1] }) =>
  insert(state, 'controls', { ResourceId: String(id), Type: OWNED_KINDS.indexOf(kind), ...accessIn(access) });

export function disown(state, kind, id) {
  const control = controlOf(state, kind, id);
  if (control) drop(state.controls, control);
}

/** A Docker object as the proxy shows it: with its own owners, or else its service's or its stack's. */
export function withOwners({ state, environment }, kind, id, object, labels = {}) {
  const ResourceControl =
    controlOf(state, kind, id) ??
    controlOf(state, 'service', labels['com.docker.swarm.service.id']) ??
    controlOf(state, 'stack', `${environment.Id}_${labels[PROJECT] ?? labels[NAMESPACE]}`);
  return ResourceControl ? { ...object, Portainer: { ResourceControl } } : object;
}

function checked(body) {
  const isOpen = body.Public || body.Users?.length || body.Teams?.length;
  if (!isOpen && !body.AdministratorsOnly) fail(400, 'Invalid request payload: it names nobody');
  if (body.Public && body.AdministratorsOnly) fail(400, 'Invalid request payload: public and administrators only');
  return body;
}

export const routes = {
  'POST /resource_controls'({ state, body }) {
    need(body, 'ResourceID', 'Type');
    if (controlOf(state, OWNED_KINDS[body.Type], body.ResourceID)) fail(409, 'The resource has owners already');
    return own(state, OWNED_KINDS[body.Type], body.ResourceID, checked(body));
  },
  'PUT /resource_controls/:id': ({ state, params, body }) =>
    Object.assign(byId(state.controls, params.id, 'resource control'), accessIn(checked(body))),
  'DELETE /resource_controls/:id': ({ state, params }) =>
    drop(state.controls, byId(state.controls, params.id, 'resource control')),
};
