// A Swarm that converges within the request. Only tasks on the first node, the engine itself, have containers.
import { isDeepStrictEqual } from 'node:util';
import { reply } from '../fake-portainer.ts';
import { createContainer, findContainer, removeContainer, start } from './containers.ts';
import { add, copy, drop, fail, failureOf, newHex, nextId, now, without } from './core.ts';
import { dockerRoutes, filtered, frame } from './hosts.ts';
import { findImage, lookUp, pull } from './images.ts';
import { disown, own, withOwners } from './owners.ts';

const newId = (state) => newHex(state).slice(0, 25);
const stamp = (state) => ({ Version: { Index: nextId(state, 'raft') }, UpdatedAt: now(state) });
const record = (state, fields) => ({ ID: newId(state), CreatedAt: now(state), ...stamp(state), ...copy(fields) });

export function initSwarm(state, host) {
  const node = (Hostname, Role, State) =>
    record(state, {
      Description: { Hostname },
      Spec: { Role, Availability: 'active', Labels: {} },
      Status: { State },
      ManagerStatus: Role === 'manager' ? { Leader: true, Reachability: 'reachable' } : undefined,
    });
  const nodes = [
    node('node-1', 'manager', 'ready'),
    node('node-2', 'worker', 'ready'),
    node('node-3', 'worker', 'down'),
  ];
  host.swarm = { ID: newId(state), nodes, services: [], tasks: [], secrets: [], configs: [] };
}

export const swarmOf = (host) => host.swarm ?? fail(503, 'This node is not a swarm manager.');
export const tasksOf = (host, { ID }) => host.swarm.tasks.filter(({ ServiceID }) => ServiceID === ID);
export const findNamed = (list, name) =>
  list.find(({ ID, Spec, Description }) => [ID, Spec.Name, Description?.Hostname].includes(name));

function suits(node, { Placement }) {
  const facts = { 'node.role': node.Spec.Role, 'node.hostname': node.Description.Hostname };
  const meets = (constraint) => {
    const [, key, operator, value] = /^(\S+?)\s*([=!]=)\s*(.*)$/.exec(constraint);
    return ((facts[key] ?? node.Spec.Labels?.[key.replace('node.labels.', '')]) === value) === (operator === '==');
  };
  return (
    node.Status.State === 'ready' && node.Spec.Availability !== 'drain' && (Placement?.Constraints ?? []).every(meets)
  );
}

/** A task's status once it has been tried. */
function run(at, service, task) {
  const { Image, Env, Args, Labels, Mounts } = task.Spec.ContainerSpec;
  const isLocal = task.NodeID === at.host.swarm.nodes[0].ID;
  const [remote, local] = [lookUp(at.state, Image), isLocal && findImage(at.host, Image)];
  if (!remote && !local) return { State: 'rejected', Err: `No such image: ${Image}` };
  const { build } = local || remote;
  if (isLocal && !local) pull(at, Image);
  if (build.includes('broken')) return { State: 'failed', Err: 'starting container failed: executable file not found' };
  if (build.includes('crash')) return { State: 'failed', Err: 'task: non-zero exit (1)' };
  if (!isLocal) return { State: 'running' };
  const labels = {
    ...Labels,
    'com.docker.swarm.service.id': service.ID,
    'com.docker.swarm.service.name': service.Spec.Name,
  };
  const name = `${service.Spec.Name}.${task.Slot ?? task.NodeID}.${task.ID}`;
  const Err = failureOf(() =>
    start(at, createContainer(at, name, { Image, Env, Cmd: Args, Labels: labels, HostConfig: { Mounts } })),
  );
  if (Err) return { State: 'rejected', Err };
  return { State: 'running', ContainerStatus: { ContainerID: findContainer(at.host, name).Id } };
}

function launch(at, service, place) {
  const { nodes, tasks } = at.host.swarm;
  const Spec = service.Spec.TaskTemplate;
  const NodeID = place.NodeID ?? nodes.find((each) => suits(each, Spec) && each.Spec.Availability === 'active')?.ID;
  const task = add(tasks, record(at.state, { ServiceID: service.ID, Spec, ...place, NodeID }));
  const status = NodeID ? run(at, service, task) : { State: 'pending', Err: 'no suitable node' };
  task.Status = { ...status, Timestamp: now(at.state) };
  task.DesiredState = ['running', 'pending'].includes(status.State) ? 'running' : 'shutdown';
  return task;
}

function retire(at, task) {
  const container = findContainer(at.host, task.Status.ContainerStatus?.ContainerID ?? '');
  if (container) removeContainer(at, container, true);
  drop(at.host.swarm.tasks, task);
}

/** Replaces tasks one by one, old first. An update stops at its first failure, and leaves the other tasks as they were. */
function converge(at, service, isUpdate = false) {
  const { nodes } = at.host.swarm;
  const { TaskTemplate, Mode } = service.Spec;
  const places = Mode?.Global
    ? nodes.filter((each) => suits(each, TaskTemplate)).map(({ ID }) => ({ NodeID: ID }))
    : Array.from({ length: Mode?.Replicated?.Replicas ?? 1 }, (_, index) => ({ Slot: index + 1 }));
  const isAt = (task, { Slot, NodeID }) => (Slot ? task.Slot === Slot : task.NodeID === NodeID);
  for (const task of tasksOf(at.host, service)) if (!places.some((place) => isAt(task, place))) retire(at, task);
  const outcome = { hasReplaced: false, hasFailed: service.UpdateStatus?.State === 'paused' };
  for (const place of places) {
    const last = tasksOf(at.host, service).findLast((task) => isAt(task, place));
    const node = nodes.find(({ ID }) => ID === last?.NodeID);
    const isCurrent = isDeepStrictEqual(last?.Spec, TaskTemplate);
    // Docker writes equal specs in the same order, and clients compare them as text.
    if (isCurrent) last.Spec = copy(TaskTemplate);
    if (node && suits(node, TaskTemplate) && (isCurrent || outcome.hasFailed)) continue;
    if (last?.DesiredState === 'running') retire(at, last);
    const task = launch(at, service, place);
    outcome.hasReplaced ||= Boolean(last);
    outcome.hasFailed ||= isUpdate && Boolean(last) && task.DesiredState === 'shutdown';
  }
  return outcome;
}

function checkSpec({ host }, spec, self) {
  const others = host.swarm.services.filter((each) => each !== self);
  if (findNamed(others, spec.Name)) fail(409, `name conflicts with an existing object: service ${spec.Name}`);
  const taken = others.flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []).map(({ PublishedPort }) => PublishedPort);
  const clash = spec.EndpointSpec?.Ports?.find(({ PublishedPort }) => PublishedPort && taken.includes(PublishedPort));
  if (clash) fail(400, `port '${clash.PublishedPort}' is already in use by another service as an ingress port`);
}

export function createService(at, Spec) {
  checkSpec(at, Spec);
  const service = add(at.host.swarm.services, record(at.state, { Spec }));
  converge(at, service);
  return service;
}

/** Even the same spec takes the place of the one that a rollback returns to. */
export function updateService(at, service, spec, isRollback = false) {
  checkSpec(at, spec, service);
  delete service.UpdateStatus;
  Object.assign(service, { PreviousSpec: service.Spec, Spec: copy(spec) }, stamp(at.state));
  const { hasReplaced, hasFailed } = converge(at, service, true);
  if (hasFailed && !isRollback && spec.UpdateConfig?.FailureAction === 'rollback') {
    updateService(at, service, service.PreviousSpec, true);
    delete service.PreviousSpec;
  } else if (hasReplaced || isRollback) {
    const State = `${isRollback ? 'rollback_' : ''}${hasFailed ? 'paused' : 'completed'}`;
    service.UpdateStatus = { State, Message: `update ${State}` };
  }
}

export function removeService(at, service) {
  for (const task of tasksOf(at.host, service)) retire(at, task);
  drop(at.host.swarm.services, service);
}

export function createFile({ state, host }, kind, Spec) {
  if (findNamed(host.swarm[`${kind}s`], Spec.Name)) fail(409, `${kind} ${Spec.Name} already exists`);
  return add(host.swarm[`${kind}s`], record(state, { Spec }));
}

function show(at, kind, object) {
  const Spec = kind === 'secret' ? without(object.Spec, 'Data') : object.Spec;
  const Endpoint = kind === 'service' ? { Ports: Spec.EndpointSpec?.Ports } : undefined;
  return withOwners(at, kind, object.ID, { ...object, Spec, Endpoint }, Spec.Labels ?? {});
}

/** The routes that services, nodes, secrets and configs share. */
function collection(kind, { create, update, remove }) {
  const all = (at) => swarmOf(at.host)[`${kind}s`];
  const one = (at) => findNamed(all(at), at.params.id) ?? fail(404, `${kind} ${at.params.id} not found`);
  return {
    [`GET /${kind}s`]: (at) =>
      filtered(all(at), at.query, { name: ({ Spec }, start) => Spec.Name.startsWith(start) }).map((each) =>
        show(at, kind, each),
      ),
    [`GET /${kind}s/:id`]: (at) => show(at, kind, one(at)),
    [`POST /${kind}s/:id/update`](at) {
      const found = one(at);
      if (Number(at.query.get('version')) !== found.Version.Index) fail(500, 'rpc error: update out of sequence');
      update(at, found);
      Object.assign(found, stamp(at.state));
      return {};
    },
    [`DELETE /${kind}s/:id`](at) {
      const found = one(at);
      remove(at, found);
      disown(at.state, kind, found.ID);
      return reply(['service', 'node'].includes(kind) ? 200 : 204);
    },
    ...(create && {
      [`POST /${kind}s/create`](at) {
        swarmOf(at.host);
        const { ID } = create(at);
        return reply(201, { ID, Portainer: { ResourceControl: own(at.state, kind, ID) } });
      },
    }),
  };
}

const files = (kind) =>
  collection(kind, {
    create: (at) => createFile(at, kind, at.body),
    update({ body }, { Spec }) {
      if (body.Name !== Spec.Name || (body.Data ?? Spec.Data) !== Spec.Data) fail(400, 'only labels can be updated');
      Spec.Labels = body.Labels ?? {};
    },
    remove({ host }, file) {
      if (JSON.stringify(host.swarm.services.map(({ Spec }) => Spec)).includes(file.ID))
        fail(400, `${kind} '${file.Spec.Name}' is in use by a service`);
      drop(host.swarm[`${kind}s`], file);
    },
  });

export const routes = dockerRoutes({
  'GET /tasks': ({ host, query }) =>
    filtered(swarmOf(host).tasks, query, {
      service: ({ ServiceID }, name) =>
        ServiceID === (findNamed(host.swarm.services, name) ?? fail(404, `service ${name} not found`)).ID,
      node: ({ NodeID }, name) => NodeID === findNamed(host.swarm.nodes, name)?.ID,
      'desired-state': ({ DesiredState }, wanted) => DesiredState === wanted,
    }),
  'GET /services/:id/logs': () => frame(`${new Date().toISOString()} starting`),
  ...collection('service', {
    create: (at) => createService(at, at.body),
    update(at, service) {
      const isRollback = at.query.get('rollback') === 'previous';
      if (isRollback && !service.PreviousSpec) fail(400, `service ${service.ID} does not have a previous spec`);
      updateService(at, service, isRollback ? service.PreviousSpec : at.body, isRollback);
    },
    remove: removeService,
  }),
  ...collection('node', {
    update(at, node) {
      node.Spec = at.body;
      for (const service of at.host.swarm.services) converge(at, service);
    },
    remove({ host }, node) {
      if (node.Status.State !== 'down') fail(400, `node ${node.ID} is not down and can't be removed`);
      drop(host.swarm.nodes, node);
    },
  }),
  ...files('secret'),
  ...files('config'),
});
