// Compose as Portainer runs it. Unlike the command, it gives a recreated container new anonymous volumes.
import { loadProject } from './compose-file.ts';
import { createContainer, findContainer, removeContainer, start } from './containers.ts';
import { fail, sha, without } from './core.ts';
import { PROJECT } from './hosts.ts';
import { ensureImage, pull } from './images.ts';
import { createNetwork, findNetwork, removeNetworks } from './networks.ts';
import { ensureVolume, findVolume } from './volumes.ts';

const label = (name) => `com.docker.compose.${name}`;
const serviceOf = ({ Config }) => Config.Labels[label('service')];
const ownerOf = ({ network_mode }) => /^service:(.+)/.exec(network_mode ?? '')?.[1];

export const projectContainers = (host, name) =>
  host.containers.filter(({ Config }) => Config.Labels[PROJECT] === name);

/** Compose sees only the containers that carry its hash. */
const managed = (host, name, service) =>
  projectContainers(host, name).filter(
    (each) => each.Config.Labels[label('config-hash')] && (!service || serviceOf(each) === service),
  );

const needsOf = (service) => ({
  ...(ownerOf(service) && { [ownerOf(service)]: 'service_started' }),
  ...service.depends_on,
});

function inOrder(services) {
  const ordered = new Set();
  const visit = (key, path) => {
    if (path.includes(key)) fail(500, `dependency cycle detected: ${path.join(' -> ')}`);
    const service = services[key] ?? fail(500, `a service depends on undefined service ${key}`);
    for (const needed of Object.keys(needsOf(service))) visit(needed, [...path, key]);
    ordered.add(service);
  };
  for (const key of Object.keys(services)) if (!services[key].profiles) visit(key, []);
  return [...ordered];
}

function provide(at, project, services) {
  for (const { name, key, external, driver } of services.flatMap(({ networks }) => networks)) {
    if (findNetwork(at.host, name)) continue;
    if (external) fail(500, `network ${name} declared as external, but could not be found`);
    createNetwork(at, { Name: name, Driver: driver, Labels: { [PROJECT]: project.name, [label('network')]: key } });
  }
  const mounted = services.flatMap(({ volumes }) => volumes.map(({ Source }) => Source));
  for (const { name, key, external } of Object.values(project.volumes).filter(({ name }) => mounted.includes(name))) {
    if (external && !findVolume(at.host, name)) fail(500, `external volume "${name}" not found`);
    ensureVolume(at, { Name: name, Labels: { [PROJECT]: project.name, [label('volume')]: key } });
  }
}

function bodyOf(at, stack, service, number) {
  const { key, volumes, networks, ports } = service;
  const owner = ownerOf(service) && managed(at.host, stack.Name, ownerOf(service))[0];
  const NetworkMode = owner ? `container:${owner.Id}` : (service.network_mode ?? networks[0].name);
  const PortBindings = {};
  for (const { ip = '', published = '', target, protocol } of ports) {
    const port = `${target}/${protocol}`;
    PortBindings[port] = [...(PortBindings[port] ?? []), { HostIp: ip, HostPort: String(published) }];
  }
  const needs = Object.entries(needsOf(service)).map(([name, condition]) => `${name}:${condition}:false`);
  const Labels = {
    ...service.labels,
    [PROJECT]: stack.Name,
    [label('service')]: key,
    [label('container-number')]: String(number),
    [label('oneoff')]: 'False',
    [label('depends_on')]: needs.join(),
    [label('image')]: ensureImage(at, service.image).Id,
    [label('config-hash')]: sha(
      JSON.stringify([without(service, 'replicas', 'deploy', 'depends_on'), NetworkMode], sorted),
    ),
  };
  return {
    ...{ Image: service.image, Env: service.environment, Cmd: service.command, Labels },
    HostConfig: {
      ...{ NetworkMode, PortBindings, RestartPolicy: { Name: service.restart ?? 'no', MaximumRetryCount: 0 } },
      Binds: volumes.flatMap(({ Source, Target, ReadOnly }) =>
        Source ? `${Source}:${Target}:${ReadOnly ? 'ro' : 'rw'}` : [],
      ),
      Mounts: volumes.filter(({ Source }) => !Source),
    },
    NetworkingConfig: { EndpointsConfig: Object.fromEntries(networks.map(({ name }) => [name, { Aliases: [key] }])) },
  };
}

/** The order of keys in the file is no change. */
const sorted = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

function converge(at, stack, service, force) {
  const numberOf = ({ Config }) => Number(Config.Labels[label('container-number')]);
  const present = managed(at.host, stack.Name, service.key).sort((a, b) => numberOf(a) - numberOf(b));
  for (const surplus of present.splice(service.replicas)) removeContainer(at, surplus);
  for (let number = 1; number <= service.replicas; number++) {
    const [old, body] = [present[number - 1], bodyOf(at, stack, service, number)];
    const isSame = (key) => old?.Config.Labels[label(key)] === body.Labels[label(key)];
    if (!force && isSame('config-hash') && isSame('image')) continue;
    const name = service.container_name ?? `${stack.Name}-${service.key}-${number}`;
    if (old && (findContainer(at.host, name) ?? old) === old) removeContainer(at, old);
    createContainer(at, name, body);
    if (old) removeContainer(at, old);
  }
}

export function composePull(at, stack) {
  for (const { image } of inOrder(loadProject(stack).services)) pull(at, image);
}

/** Creates all that changed, and only then starts. So a failed start leaves later services created and not running. */
export function composeUp(at, stack, { force = false, prune = false } = {}) {
  const project = loadProject(stack);
  const services = inOrder(project.services);
  for (const { image } of services) ensureImage(at, image);
  provide(at, project, services);
  const orphans = managed(at.host, stack.Name).filter((each) => !project.services[serviceOf(each)]);
  if (prune) for (const orphan of orphans) removeContainer(at, orphan);
  for (const service of services) converge(at, stack, service, force);
  for (const service of services) {
    for (const [needed, condition] of Object.entries(service.depends_on)) {
      const isBad = ({ State }) =>
        condition === 'service_healthy' ? State.Status !== 'running' : State.ExitCode !== 0;
      if (condition !== 'service_started' && managed(at.host, stack.Name, needed).some(isBad))
        fail(500, `dependency failed to start: ${needed}`);
    }
    for (const container of managed(at.host, stack.Name, service.key)) start(at, container);
  }
}

export function composeDown(at, name) {
  for (const container of managed(at.host, name)) removeContainer(at, container);
  removeNetworks(at.host, PROJECT, name);
}
