// Environments, their groups, and tags. An edge environment also holds `device`, the name of the host that calls in.
import { reply } from '../fake-portainer.ts';
import { byId, drop, fail, insert, isAtLeast, need, newUuid, refuseTaken, seconds, sent, without } from './core.ts';
import { addHost, hostNameIn, hostOf, isEdge, isKubernetes } from './hosts.ts';

const POLICIES = ['UserAccessPolicies', 'TeamAccessPolicies'];
const blank = () => ({ TagIds: [], UserAccessPolicies: {}, TeamAccessPolicies: {} });

export const addGroup = (state, fields) => insert(state, 'groups', { Description: '', ...blank(), ...fields });

/** Any address without `missing` in it answers, as a new and empty host if need be. */
function snapshot(state, environment) {
  const { URL } = environment;
  environment.Status = URL.includes('missing') ? 2 : 1;
  if (environment.Status === 2 || isKubernetes(environment)) return;
  const { containers, swarm } = hostOf(state, environment) ?? addHost(state, hostNameIn(URL));
  const running = containers.filter(({ State }) => State.Running).length;
  const counts = { ContainerCount: containers.length, RunningContainerCount: running };
  environment.Snapshots = [
    { Time: seconds(), Swarm: Boolean(swarm), ...counts, StoppedContainerCount: containers.length - running },
  ];
}

export function addEnvironment(state, fields) {
  const environment = insert(state, 'environments', {
    PublicURL: '',
    GroupId: 1,
    Status: 1,
    Snapshots: [],
    ...blank(),
    ...fields,
  });
  if (!isEdge(environment)) snapshot(state, environment);
  return environment;
}

function show(environment) {
  const shown = without(environment, 'device');
  if (!isEdge(environment)) return shown;
  return { ...shown, Heartbeat: Boolean(environment.device), LastCheckInDate: environment.device ? seconds() : 0 };
}

/** The fields of a multipart form. A test may pass them as an object. */
function formFields(body) {
  if (typeof body !== 'string') return body;
  return Object.fromEntries([...body.matchAll(/name="(\w+)"\r\n\r\n(.*?)\r\n--/gs)].map((match) => match.slice(1)));
}

function create({ state, body }) {
  const form = formFields(body);
  need(form, 'Name', 'EndpointCreationType');
  refuseTaken(state.environments, 'Name', form.Name, 409);
  const { Name, URL = 'unix:///var/run/docker.sock', ContainerEngine = '', PublicURL = '' } = form;
  const kind = Number(form.EndpointCreationType);
  const Type = kind === 4 && !ContainerEngine && isAtLeast(state, 43) ? 7 : kind;
  if (kind !== 4 && URL.includes('missing')) fail(500, `Unable to reach ${URL}`);
  const place = { GroupId: Number(form.GroupID ?? 1), TagIds: JSON.parse(form.TagIds ?? '[]') };
  const edge = kind === 4 && { EdgeID: newUuid(state), EdgeKey: newUuid(state), UserTrusted: true, PublicURL: '' };
  return show(addEnvironment(state, { Name, Type, URL, ContainerEngine, PublicURL, ...place, ...edge }));
}

/** A list that is sent replaces the stored one. */
function assign(state, record, body, ...keys) {
  const TagIds = body.TagIDs?.map((id) => byId(state.tags, id, 'tag').ID);
  return Object.assign(record, sent({ ...body, TagIds, GroupId: body.GroupID }, 'TagIds', ...POLICIES, ...keys));
}

const environmentIn = ({ state, params }) => byId(state.environments, params.id, 'environment');
const groupIn = ({ state, params }) => byId(state.groups, params.id, 'environment group');

function regroup(state, { Id }, members) {
  for (const each of state.environments) {
    if (members.includes(each.Id)) each.GroupId = Id;
    else if (each.GroupId === Id) each.GroupId = 1;
  }
}

export const routes = {
  'GET /endpoints'({ state, query }) {
    const types = query.getAll('types[]').map(Number);
    const all = query.get('edgeDeviceUntrusted') === 'true' ? [] : state.environments;
    const matching = all.filter(({ Type }) => types.length === 0 || types.includes(Type));
    const page = matching.slice(Math.max(0, query.get('start') - 1)).slice(0, Number(query.get('limit')) || undefined);
    return reply(200, page.map(show), { 'x-total-count': matching.length });
  },
  'GET /endpoints/:id': (request) => show(environmentIn(request)),
  'POST /endpoints': create,
  'PUT /endpoints/:id'(request) {
    const [{ state, body }, environment] = [request, environmentIn(request)];
    if (body.Name) refuseTaken(state.environments, 'Name', body.Name, 409, environment);
    return show(assign(state, environment, body, 'Name', 'URL', 'PublicURL', 'GroupId'));
  },
  'POST /endpoints/:id/snapshot'(request) {
    if (isEdge(environmentIn(request))) fail(400, 'Snapshots are not supported for this environment');
    snapshot(request.state, environmentIn(request));
  },
  // Its stacks stay as orphans, and its host runs on.
  'DELETE /endpoints/:id'(request) {
    const [{ state }, environment] = [request, environmentIn(request)];
    drop(state.environments, environment);
    for (const { RegistryAccesses } of state.registries) delete RegistryAccesses[environment.Id];
    for (const { Endpoints } of state.edgeGroups) drop(Endpoints, (id) => id === environment.Id);
    for (const { Endpoints } of state.edgeJobs) delete Endpoints[environment.Id];
    for (const { Status } of state.edgeStacks) delete Status[environment.Id];
  },

  'GET /endpoint_groups': ({ state }) => state.groups,
  'GET /endpoint_groups/:id': groupIn,
  // Two groups may have one name.
  'POST /endpoint_groups'({ state, body }) {
    need(body, 'Name');
    const group = addGroup(state, assign(state, {}, body, 'Name', 'Description'));
    regroup(state, group, body.AssociatedEndpoints ?? []);
    return group;
  },
  'PUT /endpoint_groups/:id'(request) {
    const [{ state, body }, group] = [request, groupIn(request)];
    assign(
      state,
      group,
      { ...body, Name: body.Name || null, Description: body.Description || null },
      'Name',
      'Description',
    );
    if (body.AssociatedEndpoints) regroup(state, group, body.AssociatedEndpoints);
    return group;
  },
  'DELETE /endpoint_groups/:id'(request) {
    const group = groupIn(request);
    if (group.Id === 1) fail(403, 'The default group cannot be removed');
    regroup(request.state, group, []);
    drop(request.state.groups, group);
  },

  'GET /tags': ({ state }) => state.tags,
  'POST /tags'({ state, body }) {
    need(body, 'Name');
    refuseTaken(state.tags, 'Name', body.Name, 409);
    return insert(state, 'tags', { Name: body.Name }, 'ID');
  },
  'DELETE /tags/:id'({ state, params }) {
    const tag = byId(state.tags, params.id, 'tag');
    drop(state.tags, tag);
    for (const { TagIds } of [...state.environments, ...state.groups, ...state.edgeGroups])
      drop(TagIds, (id) => id === tag.ID);
  },
};
