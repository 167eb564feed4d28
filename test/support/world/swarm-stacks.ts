// Deploying a Compose file as Swarm services.
import { asLabels, loadProject } from './compose-file.ts';
import { drop, fail } from './core.ts';
import { NAMESPACE } from './hosts.ts';
import { lookUp } from './images.ts';
import { createNetwork, findNetwork, removeNetworks } from './networks.ts';
import { createFile, createService, findNamed, removeService, swarmOf, tasksOf, updateService } from './swarm.ts';

const IMAGE = 'com.docker.stack.image';

export const stackServices = (host, name) =>
  (host.swarm?.services ?? []).filter(({ Spec }) => Spec.Labels?.[NAMESPACE] === name);

function specOf(at, project, service) {
  const { key, image, deploy = {} } = service;
  const Labels = { [NAMESPACE]: project.name };
  const listed = (items) => (items.length > 0 ? items : undefined);
  const network = ({ name, external }) =>
    findNetwork(at.host, name) ??
    (external
      ? fail(500, `network "${name}" is declared as external, but could not be found`)
      : createNetwork(at, { Name: name, Driver: 'overlay', Labels }));
  const references = (kind, Kind) =>
    (service[`${kind}s`] ?? []).map((entry) => {
      const { name, external, file } = project[`${kind}s`][entry.source ?? entry] ?? fail(500, `undefined ${kind}`);
      const text = external ? undefined : project.beside(file ?? '');
      const { ID } =
        findNamed(at.host.swarm[`${kind}s`], name) ??
        createFile(at, kind, { Name: name, Labels, Data: btoa(text ?? fail(500, `${kind} not found: ${name}`)) });
      return { [`${Kind}ID`]: ID, [`${Kind}Name`]: name };
    });
  const ContainerSpec = {
    ...{
      Image: image,
      Labels: { ...service.labels, ...Labels },
      Args: service.command,
      Env: listed(service.environment),
    },
    Mounts: listed(
      service.volumes.map((each) => (each.Type === 'volume' ? { ...each, VolumeOptions: { Labels } } : each)),
    ),
    Secrets: listed(references('secret', 'Secret')),
    Configs: listed(references('config', 'Config')),
  };
  const Ports = service.ports.map(({ published = 0, target, protocol }) => ({
    ...{ Protocol: protocol, TargetPort: Number(target), PublishedPort: Number(published), PublishMode: 'ingress' },
  }));
  return {
    Name: `${project.name}_${key}`,
    Labels: { ...asLabels(deploy.labels), ...Labels, [IMAGE]: image },
    TaskTemplate: {
      ContainerSpec,
      Placement: { Constraints: deploy.placement?.constraints },
      Networks: service.networks.map((each) => ({ Target: network(each).Id, Aliases: [key] })),
      ForceUpdate: 0,
    },
    Mode: deploy.mode === 'global' ? { Global: {} } : { Replicated: { Replicas: service.replicas } },
    UpdateConfig: deploy.update_config && { FailureAction: deploy.update_config.failure_action ?? 'pause' },
    EndpointSpec: { Ports: listed(Ports) },
  };
}

/** Sets every service to the file, replica count included. Without `pull`, an unchanged tag keeps its digest. */
export function swarmUp(at, stack, { prune = false, pull = false } = {}) {
  const { services } = swarmOf(at.host);
  const project = loadProject(stack);
  const specs = Object.values(project.services).map((service) => specOf(at, project, service));
  for (const service of prune ? stackServices(at.host, stack.Name) : [])
    if (!specs.some(({ Name }) => Name === service.Spec.Name)) removeService(at, service);
  for (const spec of specs) {
    const [old, { ContainerSpec }] = [findNamed(services, spec.Name), spec.TaskTemplate];
    const digest = pull && !ContainerSpec.Image.includes('@') && lookUp(at.state, ContainerSpec.Image)?.digest;
    if (digest) ContainerSpec.Image += `@${digest}`;
    else if (old?.Spec.Labels?.[IMAGE] === ContainerSpec.Image)
      ContainerSpec.Image = old.Spec.TaskTemplate.ContainerSpec.Image;
    spec.TaskTemplate.ForceUpdate = old?.Spec.TaskTemplate.ForceUpdate ?? 0;
    if (old) updateService(at, old, spec);
    else createService(at, spec);
  }
}

/** Why a task of the stack could not start. One that started and then exited is not noticed. */
export function taskError(host, name) {
  const newest = stackServices(host, name).flatMap((service) => {
    const tasks = tasksOf(host, service);
    return tasks.filter((task) => tasks.findLast(({ Slot }) => Slot === task.Slot) === task);
  });
  return newest.find(({ DesiredState, Status }) => DesiredState === 'shutdown' && !Status.Err.includes('non-zero'))
    ?.Status.Err;
}

export function swarmDown(at, name) {
  const { secrets, configs } = swarmOf(at.host);
  for (const service of stackServices(at.host, name)) removeService(at, service);
  for (const files of [secrets, configs]) drop(files, ({ Spec }) => Spec.Labels?.[NAMESPACE] === name);
  removeNetworks(at.host, NAMESPACE, name);
}
