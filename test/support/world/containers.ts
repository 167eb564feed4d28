// Containers, stored as inspect shows them. `joinedRun` is the run of the container whose network one started in.
import { reply } from '../fake-portainer.ts';
import { add, copy, drop, fail, mapValues, newHex, nextId, now, splitPair, without } from './core.ts';
import { fileCommand } from './files.ts';
import { packed, work } from './helpers.ts';
import { dockerRoutes, filtered, frame, isOn } from './hosts.ts';
import { findImage, imageNamed } from './images.ts';
import { findNetwork, networkNamed } from './networks.ts';
import { disown, own, withOwners } from './owners.ts';
import { isAnonymous, mountAll, mounts, usersOfVolume } from './volumes.ts';

const NEVER = '0001-01-01T00:00:00Z';

export const findContainer = ({ containers }, name) =>
  containers.find(({ Name }) => Name === `/${name}`) ??
  containers.find(({ Id }) => name.length >= 12 && Id.startsWith(name));
export const containerNamed = (host, name) => findContainer(host, name) ?? fail(404, `No such container: ${name}`);
export const networkOwnerId = ({ HostConfig }) => /^container:(.+)/.exec(HostConfig.NetworkMode)?.[1];

function checkName(host, name) {
  if (!/^[a-z\d][\w.-]+$/i.test(name)) fail(400, `Invalid container name (${name})`);
  if (host.containers.some(({ Name }) => Name === `/${name}`))
    fail(409, `Conflict. The container name "/${name}" is already in use`);
}

function withImageDefaults(Id, config, defaults) {
  const variables = [...(config.Env ?? []), ...defaults.Env];
  const names = variables.map((entry) => splitPair(entry)[0]);
  return {
    ...config,
    Hostname: config.Hostname || Id.slice(0, 12),
    Env: variables.filter((_, index) => names.indexOf(names[index]) === index),
    Cmd: config.Cmd ?? (config.Entrypoint ? null : defaults.Cmd),
    Labels: config.Labels ?? {},
    Healthcheck: { ...defaults.Healthcheck, ...config.Healthcheck },
    Volumes: { ...defaults.Volumes, ...config.Volumes },
  };
}

const attachment = (host, name, { Aliases, IPAMConfig } = {}) => ({
  NetworkID: findNetwork(host, name)?.Id ?? '',
  Aliases: Aliases ?? null,
  IPAMConfig: IPAMConfig ?? null,
});

export function createContainer(at, name, body) {
  const { state, host } = at;
  const { HostConfig: given, NetworkingConfig, ...config } = copy(body);
  const [Id, image] = [newHex(state), imageNamed(host, config.Image)];
  const Name = name || `unnamed_${Id.slice(0, 6)}`;
  checkName(host, Name);
  const HostConfig = { NetworkMode: 'default', RestartPolicy: { Name: 'no', MaximumRetryCount: 0 }, ...given };
  const owner = networkOwnerId({ HostConfig });
  if (owner && Object.keys(HostConfig.PortBindings ?? {}).length > 0)
    fail(400, 'conflicting options: port publishing and the container type network mode');
  if (owner) HostConfig.NetworkMode = `container:${findContainer(host, owner)?.Id ?? owner}`;
  const first = HostConfig.NetworkMode === 'default' ? 'bridge' : HostConfig.NetworkMode;
  const networks = owner ? {} : { [findNetwork(host, first)?.Name ?? first]: {}, ...NetworkingConfig?.EndpointsConfig };
  const Config = withImageDefaults(Id, config, image.Config);
  return add(host.containers, {
    ...{ Id, Name: `/${Name}`, Image: image.Id, Created: now(state), RestartCount: 0, Config, HostConfig },
    State: { Status: 'created', Running: false, ExitCode: 0, Error: '', StartedAt: NEVER, FinishedAt: NEVER },
    Mounts: mountAll(at, HostConfig, Config.Volumes),
    NetworkSettings: { Networks: mapValues(networks, (each, key) => attachment(host, key, each ?? {})), Ports: {} },
  });
}

const portsIn = (bindings) =>
  Object.entries(bindings ?? {}).flatMap(([port, each]) =>
    (each ?? []).map(({ HostIp, HostPort }) => ({
      IP: HostIp || '0.0.0.0',
      PublicPort: Number(HostPort),
      PrivatePort: Number.parseInt(port, 10),
      Type: port.split('/')[1] ?? 'tcp',
    })),
  );

function whyNotStartable(host, container) {
  const ownerId = networkOwnerId(container);
  const owner = ownerId && findContainer(host, ownerId);
  if (ownerId && !owner) return [404, `No such container: ${ownerId}`];
  if (owner && owner.State.Status !== 'running')
    return [409, `cannot join network of a non running container: ${ownerId}`];
  const lost = Object.entries(container.NetworkSettings.Networks).find(
    ([name, { NetworkID }]) => !findNetwork(host, NetworkID || name),
  );
  if (lost) return [404, `network ${lost[0]} not found`];
  const held = host.containers.flatMap(({ NetworkSettings }) => portsIn(NetworkSettings.Ports));
  const ingress = (host.swarm?.services ?? []).flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []);
  for (const { IP, PublicPort, Type } of portsIn(container.HostConfig.PortBindings)) {
    const overlaps = (other) => other.IP === IP || [other.IP, IP].includes('0.0.0.0');
    if (held.some((other) => other.PublicPort === PublicPort && other.Type === Type && overlaps(other)))
      return [500, `Bind for ${IP}:${PublicPort} failed: port is already allocated`];
    if (host.busyPorts.includes(PublicPort) || ingress.some(({ PublishedPort }) => PublishedPort === PublicPort))
      return [500, `listen ${Type} ${IP}:${PublicPort}: bind: address already in use`];
  }
  const isBroken = buildOf(host, container).includes('broken');
  return isBroken ? [400, 'OCI runtime create failed: executable file not found'] : undefined;
}

export const buildOf = (host, { Image }) => findImage(host, Image)?.build ?? '';

/**
 * `broken` cannot start, `crash` exits with 1 and `oneshot` with 0. Any other image is healthy at once, but for a
 * container whose MODE is `crash-at-` and the name of its host or project.
 */
export function start(at, container) {
  const { state, host } = at;
  const { State, HostConfig, NetworkSettings } = container;
  if (State.Running) return;
  const problem = whyNotStartable(host, container);
  Object.assign(State, problem ? { ExitCode: 128, Error: problem[1] } : { ExitCode: 0, Error: '' });
  if (problem) fail(...problem);
  Object.assign(State, { Status: 'running', Running: true, StartedAt: now(state), Health: { Status: 'healthy' } });
  container.RestartCount = 0;
  container.joinedRun = findContainer(host, networkOwnerId(container) ?? '')?.State.StartedAt ?? null;
  NetworkSettings.Ports = mapValues(HostConfig.PortBindings, (bindings) =>
    (bindings ?? []).map(({ HostIp, HostPort }) => ({
      HostIp: HostIp || '0.0.0.0',
      HostPort: HostPort || String(32_767 + nextId(state, 'ports')),
    })),
  );
  const build = buildOf(host, container);
  if (work(host, container) || build.includes('oneshot')) stop(at, container);
  const places = [host.name, container.Config.Labels?.['com.docker.compose.project']];
  const isMisplaced = places.some((place) => container.Config.Env?.includes(`MODE=crash-at-${place}`));
  if (!build.includes('crash') && !isMisplaced) return;
  stop(at, container, 1);
  if (['', 'no'].includes(HostConfig.RestartPolicy.Name)) return;
  Object.assign(State, { Status: 'restarting', Running: true });
  container.RestartCount = 5;
}

export function stop(at, container, ExitCode = 0) {
  if (!container.State.Running) return;
  const ended = { Status: 'exited', Running: false, Paused: false, ExitCode, Health: { Status: 'unhealthy' } };
  Object.assign(container.State, ended, { FinishedAt: now(at.state) });
  container.NetworkSettings.Ports = {};
  if (container.HostConfig.AutoRemove) removeContainer(at, container, true);
}

/** `withVolumes` takes the anonymous ones too, but not one that the container mounted by its name. */
export function removeContainer({ host }, container, withVolumes = false) {
  drop(host.containers, (each) => each === container);
  const isOwn = ({ Name }) =>
    isAnonymous(Name) && mounts(container, Name) && !JSON.stringify(container.HostConfig).includes(Name);
  if (withVolumes) drop(host.volumes, (each) => isOwn(each) && usersOfVolume(host, each).length === 0);
}

function statusText({ Status, ExitCode }) {
  const up = { running: 'Up 1 minute (healthy)', paused: 'Up 1 minute (Paused)', created: 'Created' }[Status];
  return up ?? `${Status === 'exited' ? 'Exited' : 'Restarting'} (${ExitCode}) 1 minute ago`;
}

export function containerSummary(at, { Id, Name, Image, Created, State, Config, HostConfig, Mounts, NetworkSettings }) {
  const summary = {
    ...{ Id, Names: [Name], ImageID: Image, Labels: Config.Labels, Mounts, Command: (Config.Cmd ?? []).join(' ') },
    // Docker lists the id once the name has moved to another image.
    Image: findImage(at.host, Config.Image)?.Id === Image ? Config.Image : Image,
    Created: Math.floor(Date.parse(Created) / 1000),
    State: State.Status,
    Status: statusText(State),
    Ports: portsIn(NetworkSettings.Ports),
    HostConfig: { NetworkMode: HostConfig.NetworkMode },
    NetworkSettings: { Networks: NetworkSettings.Networks },
  };
  return withOwners(at, 'container', Id, summary, Config.Labels);
}

function listContainers(at) {
  const isHidden = ({ Config }) =>
    at.state.settings.BlackListedLabels.some(({ name, value }) => Config.Labels[name] === value);
  const shown = at.host.containers.filter((each) => (isOn(at.query, 'all') || each.State.Running) && !isHidden(each));
  return filtered(shown.map((each) => containerSummary(at, each)).reverse(), at.query, {
    status: ({ State }, status) => State === status,
    name: ({ Names }, pattern) => new RegExp(pattern).test(Names[0]),
    id: ({ Id }, start) => Id.startsWith(start),
    volume: ({ Mounts }, name) => Mounts.some(({ Name, Destination }) => name === Name || name === Destination),
    network: ({ NetworkSettings }, name) => findNetwork(at.host, name)?.Name in NetworkSettings.Networks,
  });
}

const on = (handle) => (at) => handle(at, containerNamed(at.host, at.params.id));

function requireStatus({ Id, State }, ...allowed) {
  if (!allowed.includes(State.Status)) fail(409, `Container ${Id} is ${State.Status}, not ${allowed[0]}`);
}

const turn = (from, to) =>
  on((_, container) => {
    if (from === 'paused' && !container.State.Paused) fail(500, `Container ${container.Id} is not paused`);
    requireStatus(container, from);
    Object.assign(container.State, { Status: to, Paused: to === 'paused' });
  });

export const routes = dockerRoutes({
  'GET /containers/json': listContainers,
  'GET /containers/:id/json': on((at, found) => {
    if (work(at.host, found)) stop(at, found);
    return withOwners(at, 'container', found.Id, without(found, 'joinedRun', 'layer', 'output'), found.Config.Labels);
  }),
  'GET /containers/:id/logs': on((_, { State, output }) =>
    State.StartedAt === NEVER
      ? ''
      : frame(output ?? `${State.StartedAt} ${State.ExitCode === 1 ? 'fatal error' : 'ready'}`),
  ),
  'GET /containers/:id/changes': on((_, { layer = {} }) => Object.keys(layer).map((Path) => ({ Path, Kind: 1 }))),
  'GET /containers/:id/top': on((_, found) => {
    requireStatus(found, 'running', 'paused');
    return { Titles: ['PID', 'CMD'], Processes: [['1', 'serve']] };
  }),
  'POST /containers/create'(at) {
    const { Id } = createContainer(at, at.query.get('name'), at.body);
    return reply(201, { Id, Portainer: { ResourceControl: own(at.state, 'container', Id) } });
  },
  'POST /containers/:id/start': on((at, found) => {
    if (found.State.Paused) fail(409, 'cannot start a paused container, try unpause instead');
    return found.State.Running ? reply(304) : start(at, found);
  }),
  'POST /containers/:id/stop': on((at, found) => (found.State.Running ? stop(at, found) : reply(304))),
  'POST /containers/:id/restart': on((at, found) => {
    Object.assign(found.State, { Status: 'exited', Running: false, Paused: false });
    found.NetworkSettings.Ports = {};
    start(at, found);
  }),
  'POST /containers/:id/kill': on((at, found) => {
    requireStatus(found, 'running', 'paused', 'restarting');
    if (/KILL|TERM|INT|^(9|15)$/.test(at.query.get('signal') ?? 'KILL')) stop(at, found, 137);
  }),
  'POST /containers/:id/pause': turn('running', 'paused'),
  'POST /containers/:id/unpause': turn('paused', 'running'),
  'POST /containers/:id/rename': on(({ host, query }, found) => {
    const name = query.get('name');
    if (found.Name === `/${name}`) fail(400, 'Renaming a container with the same name as its current name');
    checkName(host, name);
    found.Name = `/${name}`;
  }),
  'POST /containers/:id/update': on(({ body }, { HostConfig }) => {
    // Docker reads a zero as "leave it", so no limit can be lifted in place.
    for (const [key, value] of Object.entries(body)) if (value) HostConfig[key] = value;
    return { Warnings: [] };
  }),
  'DELETE /containers/:id': on((at, found) => {
    if (found.State.Running && !isOn(at.query, 'force')) fail(409, `You cannot remove a running container ${found.Id}`);
    removeContainer(at, found, isOn(at.query, 'v'));
    disown(at.state, 'container', found.Id);
  }),
  'POST /networks/:name/connect'({ host, params, body }) {
    const [{ Name }, container] = [networkNamed(host, params.name), containerNamed(host, body.Container)];
    const { Networks } = container.NetworkSettings;
    if (networkOwnerId(container)) fail(400, 'a container that shares a network cannot be connected to another');
    if (Networks[Name] && container.State.Running) fail(403, `the endpoint already exists in network ${Name}`);
    Networks[Name] = attachment(host, Name, body.EndpointConfig ?? {});
    return reply(200);
  },
  'POST /networks/:name/disconnect'({ host, params, body }) {
    const { Name } = networkNamed(host, params.name);
    const { Networks } = containerNamed(host, body.Container).NetworkSettings;
    if (!Networks[Name]) fail(500, `container ${body.Container} is not connected to network ${Name}`);
    delete Networks[Name];
    return reply(200);
  },
  // Nothing is run: `host.execs` records each command, and whether it was started.
  'POST /containers/:id/exec': on(({ state, host, body }, found) => {
    requireStatus(found, 'running');
    const { Id } = add(host.execs, {
      Id: newHex(state),
      container: found.Name.slice(1),
      Cmd: body.Cmd,
      Env: body.Env,
      hasRun: false,
    });
    return reply(201, { Id });
  }),
  'POST /exec/:id/start'({ host, params }) {
    const exec = execNamed(host, params.id);
    if (exec.hasRun) fail(409, `exec command ${exec.Id} has already run`);
    exec.hasRun = true;
    const container = containerNamed(host, exec.container);
    const job = container.Config.Labels['portainer-mcp.helper'];
    if (job === 'files') return fileCommand(host, container, exec);
    return job === 'pack' ? packed(host, container, exec.Cmd.slice(4)) : frame('done');
  },
  'GET /exec/:id/json': ({ host, params }) => ({
    ContainerID: containerNamed(host, execNamed(host, params.id).container).Id,
    Running: false,
    ExitCode: execNamed(host, params.id).hasRun ? 0 : null,
  }),
});

const execNamed = (host, id) => host.execs.find(({ Id }) => Id === id) ?? fail(404, `No such exec instance: ${id}`);
