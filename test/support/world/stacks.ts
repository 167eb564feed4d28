// Portainer's stacks. A record also holds its folder as `files`, its `git`, and from 2.41 the `job` that is deploying it.
import { composeDown, composePull, composeUp, projectContainers } from './compose.ts';
import { add, byId, drop, fail, failureOf, isAtLeast, need, nextId, sameName, seconds, sent, without } from './core.ts';
import { checkOut, clone, connectionOf, gitConfig, linkTo, loginIn, sourceById } from './git.ts';
import { engineAt } from './hosts.ts';
import { applyManifest, deleteManifest } from './manifests.ts';
import { controlOf, disown, own, stackResource } from './owners.ts';
import { stackServices, swarmDown, swarmUp, taskError } from './swarm-stacks.ts';

const [SWARM, COMPOSE, KUBERNETES] = [1, 2, 3];
const [ACTIVE, STOPPED, DEPLOYING, FAILED] = [1, 2, 3, 4];
const TYPES = { swarm: SWARM, standalone: COMPOSE, kubernetes: KUBERNETES };

const isAsync = (state) => isAtLeast(state, 41);

function show(state, stack) {
  const sourceId = stack.git?.sourceId;
  return {
    ...without(stack, 'files', 'git', 'job', ...(isAsync(state) ? [] : ['DeploymentStatus'])),
    GitConfig: gitConfig(state, stack.git),
    ...(sourceId && { GitSourceId: sourceId, WorkflowID: stack.Id }),
    ResourceControl: controlOf(state, 'stack', stackResource(stack)) ?? null,
  };
}

function up(state, stack, options = {}) {
  if (stack.Type === KUBERNETES) {
    const marks = {
      stackid: String(stack.Id),
      stack: stack.Name,
      name: stack.Name,
      kind: stack.git ? 'git' : 'content',
    };
    const labels = Object.entries(marks).map(([key, value]) => [`io.portainer.kubernetes.application.${key}`, value]);
    const file = stack.files[stack.EntryPoint] ?? fail(500, `open ${stack.EntryPoint}: no such file or directory`);
    return applyManifest(state, file, stack.Namespace, 'portainer', { labels: Object.fromEntries(labels) });
  }
  const at = engineAt(state, stack.EndpointId);
  if (stack.Type === SWARM) {
    swarmUp(at, stack, options);
    const error = isAtLeast(state, 43) && taskError(at.host, stack.Name);
    return error && fail(500, `deployment failed: ${error}`);
  }
  if (options.pull) composePull(at, stack);
  const failure = failureOf(() => composeUp(at, stack, { ...options, prune: options.prune && isAtLeast(state, 40) }));
  if (failure && !isAsync(state) && !options.keepsRemains) composeDown(at, stack.Name);
  return failure && fail(500, `failed to deploy a stack: ${failure}`);
}

function down(state, stack, environmentId) {
  if (stack.Type !== KUBERNETES)
    return (stack.Type === SWARM ? swarmDown : composeDown)(engineAt(state, environmentId), stack.Name);
  // 2.39 deletes nothing. 2.43 looks in `default` for an object that names no namespace, whatever the stack's is.
  return isAtLeast(state, 43) && deleteManifest(state, stack.files[stack.EntryPoint] ?? '', 'default');
}

function mark(stack, Status, Message = undefined) {
  Object.assign(stack, { Status, DeploymentStatus: [{ Status, Time: seconds(), ...(Message && { Message }) }] });
}

/**
 * Deploys the stack with `changes`. Up to 2.40 that blocks, and a failure stores none of them. From 2.41 all are stored
 * at once, the work comes later, and a failure takes back only `undo`.
 */
function deploy(state, stack, changes, options, undo = {}) {
  if (!isAsync(state)) up(state, { ...stack, ...changes }, options);
  else stack.job = { ...options, undo, wait: state.deployReads };
  mark(Object.assign(stack, changes), isAsync(state) ? DEPLOYING : ACTIVE);
}

/** Ends the background deploys. With `onlyDue`, one is left until enough requests have met it in progress. */
export function finishDeploys(state, onlyDue = false) {
  for (const stack of state.stacks.filter(({ job }) => job)) {
    const { job } = stack;
    if (onlyDue && job.wait-- > 0) continue;
    delete stack.job;
    const failure = failureOf(() => {
      if (job.downFirst && stack.Type !== KUBERNETES) down(state, stack, stack.EndpointId);
      up(state, stack, job);
    });
    if (failure && job.undo.files) stack.files = job.undo.files;
    if (failure && job.undo.hash && stack.git) stack.git.ConfigHash = job.undo.hash;
    mark(stack, failure ? FAILED : ACTIVE, failure);
  }
}

const namesake = (state, { Id, Name, EndpointId }) =>
  state.stacks.find((each) => each.Id !== Id && each.EndpointId === EndpointId && sameName(each.Name, Name));

function refuseTakenName(state, stack) {
  const { host } = engineAt(state, stack.EndpointId);
  const running = [...projectContainers(host, stack.Name), ...(stack.SwarmId ? stackServices(host, stack.Name) : [])];
  if (namesake(state, stack) || running.length > 0) fail(409, `A stack named ${stack.Name} is already running`);
}

function forget(state, stack) {
  drop(state.stacks, stack);
  disown(state, 'stack', stackResource(stack));
  for (const { folders, holdsPortainerData } of Object.values(state.hosts))
    for (const path of holdsPortainerData ? Object.keys(folders) : [])
      if (`${path}/`.startsWith(`${stack.ProjectPath}/`)) folders[path] = {};
}

/** Any other environment than the stack's own is obeyed. */
const aimedAt = ({ state, query }) =>
  byId(state.environments, query.get('endpointId') ?? fail(400, 'Invalid query parameter: endpointId'), 'environment')
    .Id;

function create(request) {
  const { state, params, body } = request;
  const Type = TYPES[params.type] ?? fail(400, 'Invalid stack type');
  const isGit = params.method === 'repository';
  need(body, ...(isGit ? [] : ['StackFileContent']), ...[[], ['Name', 'SwarmID'], ['Name'], []][Type]);
  const Name = Type === KUBERNETES ? (body.StackName ?? '') : body.Name.toLowerCase().replace(/[^a-z\d_-]/g, '');
  const place = {
    Name,
    Type,
    EndpointId: aimedAt(request),
    SwarmId: body.SwarmID ?? '',
    Namespace: body.Namespace ?? '',
  };
  if (Type === SWARM) refuseTakenName(state, place);
  // A Compose stack takes over a project of its name, and deletes the record of a Swarm stack that has it.
  const other = Type === COMPOSE && namesake(state, place);
  if (other?.Type === COMPOSE) fail(409, `A stack named ${Name} already exists`);
  if (other) forget(state, other);
  const EntryPoint = (Type === KUBERNETES ? body.ManifestFile : body.ComposeFile) || 'docker-compose.yml';
  const source = isGit
    ? checkOut(state, body, EntryPoint)
    : { files: { [EntryPoint]: body.StackFileContent }, git: null };
  const Id = nextId(state, 'stacks');
  const stack = {
    ...{ Id, ...place, EntryPoint, ProjectPath: `/data/compose/${Id}`, ...source, Env: body.Env ?? [], Option: null },
    ...{ AutoUpdate: (isGit && body.AutoUpdate) || null, CreationDate: seconds(), CreatedBy: 'admin', UpdateDate: 0 },
  };
  deploy(state, stack, {}, { pull: Type === SWARM });
  add(state.stacks, stack);
  if (Type === KUBERNETES) return { Output: '' };
  own(state, 'stack', stackResource(stack), { AdministratorsOnly: true });
  return show(state, stack);
}

function refuseBusy({ Status }) {
  if (Status === DEPLOYING) fail(409, 'The stack is being deployed');
}

const touched = (request) => ({ EndpointId: aimedAt(request), UpdateDate: seconds(), UpdatedBy: 'admin' });
const pulls = (body) => Boolean(body.RepullImageAndRedeploy || body.PullImage);

function update(request, stack) {
  const { state, body } = request;
  refuseBusy(stack);
  if (stack.Type === KUBERNETES && stack.git) {
    // Nothing is deployed, so from 2.41 the status stays for good.
    stack.git.ReferenceName = body.RepositoryReferenceName ?? '';
    stack.AutoUpdate = body.AutoUpdate ?? null;
    connectionOf(state, stack.git).Authentication = loginIn(body, connectionOf(state, stack.git).Authentication);
    return mark(stack, isAsync(state) ? DEPLOYING : stack.Status);
  }
  need(body, 'StackFileContent');
  const changes = { ...touched(request), files: { ...stack.files, [stack.EntryPoint]: body.StackFileContent } };
  if (stack.Type === KUBERNETES) {
    state.isDeadlocked = body.StackName !== stack.Name;
    return state.isDeadlocked ? fail(504, 'The database is deadlocked') : deploy(state, stack, changes, {});
  }
  const prune = body.Prune ?? false;
  const Option = stack.Type === SWARM || isAtLeast(state, 40) ? { Prune: prune } : stack.Option;
  Object.assign(changes, { Env: body.Env ?? [], Option, git: null, AutoUpdate: null });
  return deploy(state, stack, changes, { prune, pull: pulls(body), force: pulls(body) }, { files: stack.files });
}

function saveGit(request, stack) {
  const { state, body } = request;
  const stored = connectionOf(state, stack.git ?? fail(500, 'The stack is not from git'));
  const token = body.AutoUpdate?.Webhook;
  if (body.AutoUpdate && !token && !body.AutoUpdate.Interval) fail(400, 'Auto-update needs a webhook or an interval');
  if (token && state.stacks.some((each) => each !== stack && each.AutoUpdate?.Webhook === token))
    fail(409, 'The webhook id is taken');
  const [changes, ReferenceName] = [touched(request), body.RepositoryReferenceName ?? ''];
  if (isAtLeast(state, 43) && body.SourceID) stack.git.sourceId = sourceById(state, body.SourceID).id;
  else {
    const URL = (isAtLeast(state, 40) && body.RepositoryURL) || stored.URL;
    const next = {
      URL,
      Authentication: loginIn(body, stored.Authentication),
      TLSSkipVerify: body.TLSSkipVerify ?? false,
    };
    if (next.Authentication) clone(state, next, ReferenceName);
    // On a source, this changes the login of every stack that shares it.
    if (URL === stored.URL) Object.assign(stored, next);
    else Object.assign(stack.git, linkTo(state, next));
  }
  stack.git.ReferenceName = ReferenceName;
  Object.assign(stack, changes, { Env: body.Env ?? [], AutoUpdate: body.AutoUpdate ?? null });
  if (stack.Type === SWARM) stack.Option = { Prune: body.Prune ?? false };
}

function redeploy(request, stack) {
  const { state, body } = request;
  const stored = connectionOf(state, stack.git ?? fail(400, 'The stack is not from git'));
  refuseBusy(stack);
  const kept = isAsync(state) ? { ...stack, ...stack.git, ...stack.Option } : {};
  const [changes, ReferenceName] = [touched(request), body.RepositoryReferenceName || (kept.ReferenceName ?? '')];
  // The old checkout goes before the clone is known to work.
  if (isAtLeast(state, 43)) stack.files = {};
  const { files, hash } = clone(
    state,
    { ...stored, Authentication: loginIn(body, stored.Authentication) },
    ReferenceName,
  );
  stack.files = files;
  const prune = body.Prune ?? kept.Prune ?? false;
  Object.assign(changes, { Env: body.Env ?? kept.Env ?? [], git: { ...stack.git, ReferenceName, ConfigHash: hash } });
  if (stack.Type === KUBERNETES) changes.Name = body.StackName || (kept.Name ?? '');
  else if (stack.Type === SWARM || isAsync(state)) changes.Option = { Prune: prune };
  const options = { prune, pull: pulls(body), force: true, downFirst: stack.Status === FAILED };
  deploy(state, stack, changes, options, { hash: stack.git.ConfigHash });
}

function refuseKubernetes({ Type }) {
  if (Type === KUBERNETES) fail(400, 'That is not supported for a Kubernetes stack');
}

function start(request, stack) {
  const { state } = request;
  refuseKubernetes(stack);
  if (isAsync(state) && stack.Status !== STOPPED) fail(409, 'Unable to start the stack: it is not stopped');
  const aimed = { ...stack, EndpointId: aimedAt(request) };
  refuseTakenName(state, aimed);
  if (stack.Status === ACTIVE) fail(400, 'The stack is already active');
  const isSwarm = stack.Type === SWARM;
  const failure = failureOf(() => up(state, aimed, { prune: isSwarm, pull: isSwarm, keepsRemains: true }));
  if (!failure || isAsync(state)) mark(stack, failure ? FAILED : ACTIVE, failure);
  if (failure) fail(500, `Unable to start the stack: ${failure}`);
}

function stop(request, stack) {
  refuseKubernetes(stack);
  refuseBusy(stack);
  if (stack.Status === STOPPED) fail(400, 'The stack is already inactive');
  down(request.state, stack, aimedAt(request));
  mark(stack, STOPPED);
}

function migrate({ state, body }, stack) {
  refuseKubernetes(stack);
  need(body, 'EndpointID');
  engineAt(state, stack.EndpointId);
  const moved = {
    ...stack,
    EndpointId: body.EndpointID,
    SwarmId: body.SwarmID || stack.SwarmId,
    ...sent(body, 'Name'),
  };
  refuseTakenName(state, moved);
  up(state, moved, { prune: true, pull: stack.Type === SWARM });
  down(state, stack, stack.EndpointId);
  rebind(state, stack, moved);
}

function rebind(state, stack, changes) {
  const control = controlOf(state, 'stack', stackResource(stack));
  Object.assign(stack, changes);
  if (control) control.ResourceId = stackResource(stack);
}

function associate(request, stack) {
  rebind(request.state, stack, { EndpointId: aimedAt(request), SwarmId: request.query.get('swarmId') ?? '' });
  mark(stack, request.query.get('orphanedRunning') === 'true' ? ACTIVE : STOPPED);
}

const stackIn = ({ state, params }) => byId(state.stacks, params.id, 'stack');

const changing = (change) => (request) => {
  const stack = stackIn(request);
  change(request, stack);
  return show(request.state, stack);
};

export const routes = {
  'GET /stacks': ({ state }) => state.stacks.map((each) => show(state, each)),
  'GET /stacks/:id': (request) => show(request.state, stackIn(request)),
  'GET /stacks/:id/file'(request) {
    const { files, EntryPoint } = stackIn(request);
    return { StackFileContent: files[EntryPoint] ?? fail(500, 'Unable to read the stack file') };
  },
  'POST /stacks/create/:type/:method': create,
  'PUT /stacks/:id': changing(update),
  'POST /stacks/:id/git': changing(saveGit),
  'PUT /stacks/:id/git/redeploy': changing(redeploy),
  'POST /stacks/:id/start': changing(start),
  'POST /stacks/:id/stop': changing(stop),
  'POST /stacks/:id/migrate': changing(migrate),
  'PUT /stacks/:id/associate': changing(associate),
  'DELETE /stacks/:id'(request) {
    const stack = stackIn(request);
    down(request.state, stack, aimedAt(request));
    forget(request.state, stack);
  },
};
