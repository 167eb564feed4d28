// Edge groups, stacks and jobs. Devices check in after every write, and a host's `edge` is what its agent was last told.
import { composeDown, composeUp } from './compose.ts';
import { byId, drop, fail, failureOf, insert, mapValues, need, refuseTaken, seconds, sent, without } from './core.ts';
import { hostOf, isEdge } from './hosts.ts';

const [FAILED, RUNNING, COLLECTED] = [[3, 8, 2], [3, 8, 1, 7], { LogsStatus: 3 }];

export function membersOf(state, { Dynamic, PartialMatch, TagIds, Endpoints }) {
  if (!Dynamic) return Endpoints;
  const fits = (device) => {
    const carried = [...device.TagIds, ...(state.groups.find(({ Id }) => Id === device.GroupId)?.TagIds ?? [])];
    return TagIds.length > 0 && TagIds[PartialMatch ? 'some' : 'every']((tag) => carried.includes(tag));
  };
  return state.environments.filter((each) => isEdge(each) && fits(each)).map(({ Id }) => Id);
}

const devicesOf = (state, groupIds) =>
  state.edgeGroups.filter(({ Id }) => groupIds.includes(Id)).flatMap((group) => membersOf(state, group));

function runStacks(at) {
  const { state, host, environment } = at;
  const wanted = state.edgeStacks.filter(({ EdgeGroups }) => devicesOf(state, EdgeGroups).includes(environment.Id));
  for (const [id, { Name }] of Object.entries(host.edge.stacks)) {
    if (wanted.some(({ Id }) => Id === Number(id))) continue;
    composeDown(at, `edge_${Name}`);
    delete host.edge.stacks[id];
  }
  for (const { Id, Name, Version, Status, file } of wanted) {
    if (host.edge.stacks[Id]?.Version === Version) continue;
    const project = { Name: `edge_${Name}`, EntryPoint: 'file', ProjectPath: `/data/edge/${Name}`, files: { file } };
    const failure = failureOf(() => composeUp(at, project));
    const report = (Type) => ({ Type, Version, Time: seconds(), Error: Type === 2 ? failure : '' });
    Status[environment.Id] = { Status: (failure ? FAILED : RUNNING).map(report) };
    host.edge.stacks[Id] = { Name, Version };
  }
}

/** Portainer caches what it tells a device, so one that has a job keeps it as it was until `refresh` clears that. */
function runJobs({ state, host, environment: { Id } }) {
  const wanted = state.edgeJobs.filter((job) => job.Endpoints[Id] || devicesOf(state, job.EdgeGroups).includes(Id));
  const told = ({ Id, CronExpression, script }) => [Id, host.edge.jobs[Id] ?? { CronExpression, script }];
  host.edge.jobs = Object.fromEntries(wanted.map(told));
}

function refresh(state, ids) {
  for (const environment of state.environments.filter(({ Id, device }) => device && ids.includes(Id)))
    hostOf(state, environment).edge.jobs = {};
}

export function checkIn(state) {
  for (const environment of state.environments.filter(({ device }) => device)) {
    const at = { state, environment, host: hostOf(state, environment) };
    at.host.edge ??= { stacks: {}, jobs: {} };
    runStacks(at);
    runJobs(at);
  }
}

const groupIn = ({ state, params }) => byId(state.edgeGroups, params.id, 'edge group');
const stackIn = ({ state, params }) => byId(state.edgeStacks, params.id, 'edge stack');
const jobIn = ({ state, params }) => byId(state.edgeJobs, params.id, 'edge job');
const showGroup = (state, group) => ({ ...group, Endpoints: membersOf(state, group) });
const knownGroups = (state, ids) => (ids ?? []).map((id) => byId(state.edgeGroups, id, 'edge group').Id);

/** An environment that is not an edge device is dropped in silence. */
const onlyDevices = (state, ids) => (ids ?? []).filter((id) => isEdge(byId(state.environments, id, 'environment')));

/** A request without Dynamic and Endpoints leaves an empty static group. */
function groupFields(state, body, stored = { TagIds: [], PartialMatch: false }) {
  const { Dynamic = false, Name = stored.Name, PartialMatch = stored.PartialMatch } = body;
  refuseTaken(state.edgeGroups, 'Name', Name, 400, stored);
  if (Dynamic) need(body, 'TagIDs');
  const members = Dynamic ? { TagIds: body.TagIDs, Endpoints: [] } : { Endpoints: onlyDevices(state, body.Endpoints) };
  return { ...stored, Name, Dynamic, PartialMatch, ...members };
}

function stackFields(state, body) {
  need(body, 'StackFileContent', 'EdgeGroups');
  const { DeploymentType = 0, UseManifestNamespaces = false } = body;
  return { EdgeGroups: knownGroups(state, body.EdgeGroups), DeploymentType, UseManifestNamespaces };
}

function jobFields(state, body, stored = { Endpoints: {} }) {
  const named = onlyDevices(state, body.Endpoints).map((id) => [id, stored.Endpoints[id] ?? { LogsStatus: 0 }]);
  return {
    ...sent({ ...body, script: body.FileContent }, 'Name', 'CronExpression', 'Recurring', 'script'),
    EdgeGroups: knownGroups(state, body.EdgeGroups),
    Endpoints: body.Endpoints ? Object.fromEntries(named) : stored.Endpoints,
  };
}

const edgeRoutes = {
  'GET /edge_groups': ({ state }) => state.edgeGroups.map((each) => showGroup(state, each)),
  'GET /edge_groups/:id': (request) => showGroup(request.state, groupIn(request)),
  'POST /edge_groups'({ state, body }) {
    need(body, 'Name');
    return insert(state, 'edgeGroups', groupFields(state, body));
  },
  'PUT /edge_groups/:id': (request) =>
    Object.assign(groupIn(request), groupFields(request.state, request.body, groupIn(request))),
  'DELETE /edge_groups/:id'(request) {
    const [{ state }, group] = [request, groupIn(request)];
    if ([...state.edgeStacks, ...state.edgeJobs].some(({ EdgeGroups }) => EdgeGroups.includes(group.Id)))
      fail(409, 'The edge group is in use');
    drop(state.edgeGroups, group);
  },

  'GET /edge_stacks': ({ state }) => state.edgeStacks.map((each) => without(each, 'file')),
  'GET /edge_stacks/:id': (request) => without(stackIn(request), 'file'),
  'GET /edge_stacks/:id/file': (request) => ({ StackFileContent: stackIn(request).file }),
  'POST /edge_stacks/create/string'({ state, body }) {
    need(body, 'Name');
    refuseTaken(state.edgeStacks, 'Name', body.Name, 409);
    const fields = {
      Name: body.Name,
      ...stackFields(state, body),
      Version: 1,
      Status: {},
      file: body.StackFileContent,
    };
    return without(insert(state, 'edgeStacks', fields), 'file');
  },
  'PUT /edge_stacks/:id'(request) {
    const [{ state, body }, stack] = [request, stackIn(request)];
    Object.assign(stack, stackFields(state, body));
    // Without this flag the file is thrown away.
    if (body.UpdateVersion)
      Object.assign(stack, { file: body.StackFileContent, Version: stack.Version + 1, Status: {} });
    return without(stack, 'file');
  },
  'DELETE /edge_stacks/:id': (request) => drop(request.state.edgeStacks, stackIn(request)),

  'GET /edge_jobs': ({ state }) => state.edgeJobs.map((each) => without(each, 'script')),
  'GET /edge_jobs/:id': (request) => without(jobIn(request), 'script'),
  'GET /edge_jobs/:id/file': (request) => ({ FileContent: jobIn(request).script }),
  // Two jobs may have one name.
  'POST /edge_jobs/create/string'({ state, body }) {
    need(body, 'Name', 'CronExpression', 'FileContent');
    return without(
      insert(state, 'edgeJobs', { Recurring: false, GroupLogsCollection: {}, ...jobFields(state, body) }),
      'script',
    );
  },
  'PUT /edge_jobs/:id'(request) {
    const [{ state, body }, job] = [request, jobIn(request)];
    const next = jobFields(state, body, job);
    const joined = next.EdgeGroups.filter((id) => !job.EdgeGroups.includes(id));
    refresh(state, [...Object.keys({ ...job.Endpoints, ...next.Endpoints }).map(Number), ...devicesOf(state, joined)]);
    return without(Object.assign(job, next), 'script');
  },
  'DELETE /edge_jobs/:id': (request) => drop(request.state.edgeJobs, jobIn(request)),
  'POST /edge_jobs/:id/tasks/:device/logs'(request) {
    const [{ state, params }, job] = [request, jobIn(request)];
    const { Id, device } = byId(state.environments, params.device, 'environment');
    const logs = devicesOf(state, job.EdgeGroups).includes(Id) ? job.GroupLogsCollection : job.Endpoints;
    logs[Id] = device ? { ...COLLECTED } : { LogsStatus: 2 };
    refresh(state, [Id]);
  },
  'GET /edge_jobs/:id/tasks/:device/logs': () => ({ FileContent: 'done\n' }),
};

export const routes = mapValues(
  edgeRoutes,
  (handle) => (request) =>
    request.state.settings.EnableEdgeComputeFeatures
      ? handle(request)
      : fail(503, 'Edge compute features are disabled'),
);
