// Constructed fleets for the fake Portainer: Docker hosts and clusters described in a few words each.
import { createHash } from 'node:crypto';
import { environment, reply, serve } from '../../support/fake-portainer.ts';

export const minutesAgo = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
export const secondsAgo = (seconds) => Math.floor(Date.now() / 1000) - seconds;

export const edgeDevice = (Id, Name, more = {}, snapshot = {}) =>
  environment(Id, Name, {
    Type: 4,
    Heartbeat: true,
    LastCheckInDate: secondsAgo(3),
    Snapshots: [{ Time: secondsAgo(600), ContainerCount: 2, RunningContainerCount: 2, ...snapshot }],
    ...more,
  });

/** A container as the list, inspect and logs show it. `of` is its Compose "project/service". */
export function container(name, given = {}) {
  const { exit, state = exit === undefined ? 'running' : 'exited', health, output = '', of, env = [] } = given;
  const { image = 'app:1', created = 7200, ports = [], up = 60, ended = 5 } = given;
  const [project, service] = of?.split('/') ?? [];
  const Id = createHash('sha256').update(name).digest('hex');
  const Labels = {
    ...(of && { 'com.docker.compose.project': project, 'com.docker.compose.service': service }),
    ...given.labels,
  };
  const Status = {
    running: `Up ${up} minutes${health ? ` (${health})` : ''}`,
    exited: `Exited (${exit}) ${ended} minutes ago`,
    restarting: `Restarting (${exit}) 5 seconds ago`,
    created: 'Created',
  }[state];
  const networks = Object.entries(given.networks ?? { [given.network ?? project ?? 'bridge']: undefined });
  const NetworkSettings = { Networks: Object.fromEntries(networks.map(([name, IPAddress]) => [name, { IPAddress }])) };
  const ExposedPorts = Object.fromEntries((given.exposed ?? []).map((port) => [`${port}/tcp`, {}]));
  return {
    log: given.log ?? [],
    recent: given.recent,
    summary: {
      Id,
      Names: [`/${name}`],
      Image: given.listedImage ?? image,
      Created: secondsAgo(created),
      State: state,
      Status,
      Labels,
      Ports:
        state === 'running'
          ? ports.map((port) => ({ IP: '0.0.0.0', PublicPort: port, PrivatePort: 80, Type: 'tcp' }))
          : [],
      Mounts: [
        ...(given.volumes ?? []).map((Name) => ({ Type: 'volume', Name, Destination: '/data' })),
        ...(given.mounts ?? []).map((path) => ({ Type: 'bind', Source: path, Destination: path })),
      ],
      HostConfig: { NetworkMode: given.networkMode },
      NetworkSettings,
    },
    inspected: {
      Id,
      Name: `/${name}`,
      RestartCount: given.restarts ?? 0,
      State: {
        Status: state,
        Running: state === 'running' || state === 'restarting',
        ExitCode: exit ?? 0,
        OOMKilled: given.oom ?? false,
        Error: given.error ?? '',
        StartedAt: minutesAgo(up),
        FinishedAt: minutesAgo(ended),
        Health: health && { Status: health, FailingStreak: 4, Log: [{ ExitCode: 1, Output: output }] },
      },
      NetworkSettings,
      Config: { Image: image, Env: env, Labels, ExposedPorts, Cmd: given.command },
      HostConfig: {
        NetworkMode: given.networkMode,
        ...given.host,
        Memory: given.memory,
        RestartPolicy: { Name: given.policy ?? 'no' },
        PortBindings: { '80/tcp': ports.map((port) => ({ HostPort: String(port) })) },
      },
    },
  };
}

/** A Swarm service with a task for each of `states`, which may be "state: error". */
export function swarmService(Name, states, { env = [], image = 'app:1', template, ...more } = {}) {
  const TaskTemplate = { ContainerSpec: { Image: image, Env: env }, Networks: [{ Target: 'net' }], ...template };
  const Labels = Name.includes('_') ? { 'com.docker.stack.namespace': Name.split('_')[0] } : {};
  return {
    service: {
      ID: Name,
      UpdatedAt: minutesAgo(9),
      Spec: { Name, Labels, TaskTemplate, Mode: { Replicated: { Replicas: states.length } } },
      ...more,
    },
    tasks: states.map((text, index) => {
      const [, State, Err] = /^(\w+)(?:: (.*))?/.exec(text);
      return {
        ID: `${Name}.${index}`,
        ServiceID: Name,
        Slot: index + 1,
        CreatedAt: minutesAgo(9),
        DesiredState: ['failed', 'rejected'].includes(State) ? 'shutdown' : 'running',
        Spec: TaskTemplate,
        Status: {
          State,
          Err,
          Timestamp: minutesAgo(9),
          ContainerStatus: { ContainerID: container(`${Name}.${index}`).summary.Id },
        },
      };
    }),
  };
}

const logText = (lines = []) =>
  lines.map((line) => `${line.time ?? '2026-01-01T00:00:00.000000000Z'} ${line.text ?? line}\n`).join('');

/** A line each second, up to now. */
const recentText = (lines) =>
  lines.map((line, index) => `${minutesAgo((lines.length - index) / 60)} ${line}\n`).join('');

/** `hosts` maps an environment's id to { containers, services, nodes }, or to a route's answer for every request. */
export function dockerRoutes(hosts) {
  const on = (answer) => (request) => {
    const host = hosts[request.params.id] ?? {};
    return typeof host === 'function' ? host(request) : answer(host, request.params);
  };
  const find = ({ containers }, { container }) => containers.find(({ summary }) => summary.Id === container);
  const ofSwarm = (answer) =>
    on((host) => (host.services ? answer(host) : reply(503, { message: 'This node is not a swarm manager.' })));
  const at = 'GET /endpoints/:id/docker';
  return {
    [`${at}/containers/json`]: on(({ containers = [] }) => containers.map(({ summary }) => summary)),
    [`${at}/containers/:container/json`]: on((host, params) => find(host, params).inspected),
    [`${at}/containers/:container/logs`]: on((host, params) => {
      const { log, recent } = find(host, params);
      return recent ? recentText(recent) : logText(log);
    }),
    [`${at}/services`]: ofSwarm(({ services }) => services.map(({ service }) => service)),
    [`${at}/services/:service/logs`]: on(({ services }, params) =>
      logText(services.find(({ service }) => service.ID === params.service).log),
    ),
    [`${at}/tasks`]: ofSwarm(({ services }) => services.flatMap(({ tasks }) => tasks)),
    [`${at}/nodes`]: ofSwarm(({ nodes = [] }) => nodes),
  };
}

export const object = (name, more = {}, metadata = {}) => ({
  metadata: {
    name,
    namespace: 'prod',
    uid: `${name}-${Math.random()}`,
    creationTimestamp: minutesAgo(30),
    ...metadata,
  },
  ...more,
});

const podSpec = ({ image = 'app:1', env, ports, volumes } = {}) => ({
  restartPolicy: 'Always',
  containers: [{ name: 'app', image, env, ports, resources: { limits: { memory: '64Mi' } } }],
  volumes,
});

export function deployment(name, { wanted = 1, ready = wanted, status, ...spec } = {}) {
  return object(name, {
    spec: {
      replicas: wanted,
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: podSpec(spec) },
    },
    status: { replicas: wanted, updatedReplicas: wanted, readyReplicas: ready, availableReplicas: ready, ...status },
  });
}

/** A pod of `owner`, as "Deployment/web". `container` overrides its one container's status. */
export function pod(name, owner, { container, status, ...spec } = {}) {
  const [kind, ownerName] = owner?.split('/') ?? [];
  const reference =
    kind === 'Deployment' ? { kind: 'ReplicaSet', name: `${ownerName}-abc` } : { kind, name: ownerName };
  const containerStatuses = [{ name: 'app', ready: !container, restartCount: 0, state: { running: {} }, ...container }];
  return object(
    name,
    { spec: podSpec(spec), status: { phase: 'Running', containerStatuses, ...status } },
    {
      labels: { app: ownerName, 'pod-template-hash': 'abc' },
      ownerReferences: owner && [{ ...reference, controller: true }],
    },
  );
}

export const crashing = (exitCode = 1) => ({
  container: {
    restartCount: 7,
    state: { waiting: { reason: 'CrashLoopBackOff' } },
    lastState: { terminated: { exitCode, reason: 'Error', finishedAt: minutesAgo(3) } },
  },
});

export const job = (name, outcome, metadata) =>
  object(
    name,
    {
      spec: { template: { spec: podSpec() } },
      status: {
        conditions: [{ type: outcome, status: 'True', message: 'Job has reached the specified backoff limit' }],
      },
    },
    metadata,
  );

export const service = (name, app = name, spec = {}) =>
  object(name, { spec: { selector: { app }, ports: [{ port: 80 }], ...spec } });
export const endpoints = (name) =>
  object(
    `${name}-slice`,
    { ports: [{ port: 80 }], endpoints: [{ conditions: { ready: true } }] },
    { labels: { 'kubernetes.io/service-name': name } },
  );
export const event = (about, reason, message) =>
  object('event', {
    type: 'Warning',
    reason,
    message,
    lastTimestamp: minutesAgo(1),
    involvedObject: { uid: about.metadata.uid },
  });

/** Serves `objects`, which maps a plural to its items or to a `reply()`. `logs` is by pod name. */
export function clusterRoutes({ releases = [], logs = {}, customKinds = [], ...objects }) {
  const stored = releases.map(({ name, status }) => object(name, {}, { labels: { name, status } }));
  const list = ({ params: { plural, namespace }, query }) => {
    const items = query.get('labelSelector')?.includes('owner=helm') ? stored : (objects[plural] ?? []);
    return Array.isArray(items)
      ? { items: items.filter(({ metadata }) => !namespace || metadata.namespace === namespace) }
      : items;
  };
  const resources = customKinds.map((kind) => ({
    resource: `${kind.toLowerCase()}s`,
    responseKind: { kind },
    scope: 'Namespaced',
  }));
  const at = 'GET /endpoints/:id/kubernetes';
  return {
    [`${at}/helm`]: releases,
    [`${at}/apis`]: { items: [{ metadata: { name: 'example.com' }, versions: [{ version: 'v1', resources }] }] },
    [`${at}/helm/:name`]: ({ params }) => ({ info: releases.find(({ name }) => name === params.name) }),
    [`${at}/api/v1/:plural`]: list,
    [`${at}/apis/:group/:version/:plural`]: list,
    [`${at}/api/v1/namespaces/:namespace/:plural`]: list,
    [`${at}/apis/:group/:version/namespaces/:namespace/:plural`]: list,
    [`${at}/api/v1/namespaces/:namespace/pods/:pod/log`]: ({ params }) => logText(logs[params.pod]),
    [`${at}/api/v1/namespaces/:namespace/:plural/:name`]: ({ params }) =>
      objects[params.plural]?.find?.(({ metadata }) => metadata.name === params.name) ??
      reply(404, { message: 'not found' }),
  };
}

export const NO_STACKS = { 'GET /stacks': [], 'GET /edge_stacks': [], 'GET /edge_groups': [] };

export const serveHost = (t, host, routes = {}) => serve(t, { ...NO_STACKS, ...dockerRoutes({ 1: host }), ...routes });

export const serveCluster = (t, objects, routes = {}) =>
  serve(t, {
    ...NO_STACKS,
    'GET /endpoints': [environment(1, 'k8s', { Type: 5 })],
    ...clusterRoutes(objects),
    ...routes,
  });

/** A diagnosis as { name: row }. */
export async function findings(mcp, args) {
  const { rows } = await mcp.ok('diagnose', args);
  return Object.fromEntries(rows.map((row) => [row.name || row.environment, row]));
}
