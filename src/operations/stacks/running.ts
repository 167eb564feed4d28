// A container's or a Swarm service's settings, as they are compared with a file.
import type { Layered, Running } from '../../compose/drift.ts';
import type { Container, Service } from '../../model/docker.ts';
import { boundPorts, type PublishedPort } from '../../model/ports.ts';
import { storageMounts } from '../../model/storage.ts';
import { nameInStack } from '../../portainer/docker/services.ts';
import { type Blueprint, hasOwnNetwork } from '../containers/blueprint.ts';
import { variablesOf } from './takeover/original.ts';
import { restartOf } from './takeover/service-settings.ts';

/** Compose passes on its client's proxy settings, and Podman sets the rest. */
const ADDED_VARIABLE = /^((https?|ftp|all|no)_proxy|container|HOME|HOSTNAME|TERM)=/i;
const PODMAN_PIDS = 2048;

const hostPort = ({ address, port, protocol }: Omit<PublishedPort, 'target'>): string =>
  `${address && `${address}:`}${port}/${protocol}`;

export function containerSettings(service: string, container: Container, { config, networks }: Blueprint): Running {
  const { Config, HostConfig: host } = container;
  return {
    service,
    name: container.Name.slice(1),
    image: Config.Image,
    variables: {
      all: variablesOf(Config.Env),
      own: variablesOf(config.Env?.filter((each) => !ADDED_VARIABLE.test(each))),
    },
    labels: { all: Config.Labels ?? {}, own: config.Labels ?? {} },
    command: { all: Config.Cmd ?? [], own: config.Cmd ?? [] },
    entrypoint: { all: Config.Entrypoint ?? [], own: config.Entrypoint ?? [] },
    user: { all: Config.User ?? '', own: config.User ?? '' },
    mounts: storageMounts(container.Mounts),
    ports: hasOwnNetwork(host) ? boundPorts(host.PortBindings).map(hostPort) : undefined,
    networks:
      host.NetworkMode === 'host' && container.NetworkSettings?.Networks?.host ? ['host'] : Object.keys(networks),
    networkMode: host.NetworkMode,
    isPrivileged: Boolean(host.Privileged),
    capabilities: host.CapAdd ?? [],
    isReadOnly: Boolean(host.ReadonlyRootfs),
    restart: restartOf(host) ?? 'no',
    limits: {
      memory: host.Memory ?? 0,
      cpus: (host.NanoCpus ?? 0) / 1e9,
      'reserved memory': host.MemoryReservation ?? 0,
      pids: host.PidsLimit === PODMAN_PIDS ? undefined : Math.max(0, host.PidsLimit ?? 0),
      cpu_shares: host.CpuShares ?? 0,
      // Podman turns cpus into a quota.
      cpu_quota: host.NanoCpus ? undefined : Math.max(0, host.CpuQuota ?? 0),
    },
  };
}

/** A service's spec holds nothing of its image. */
const whole = <T>(all: T): Layered<T> => ({ all, own: all });

export function serviceSettings(service: Service, networkNames: ReadonlyMap<string, string>): Running {
  const { TaskTemplate: task, Labels, EndpointSpec } = service.Spec;
  const spec = task.ContainerSpec;
  const networks = (task.Networks ?? service.Spec.Networks ?? []).map(({ Target }) => networkNames.get(Target));
  const mounts = spec?.Mounts?.filter(({ Type }) => Type === 'bind' || Type === 'volume') ?? [];
  return {
    service: nameInStack(service),
    image: spec?.Image ?? '',
    variables: whole(variablesOf(spec?.Env)),
    labels: whole(spec?.Labels ?? {}),
    serviceLabels: Labels ?? {},
    command: whole(spec?.Args ?? []),
    entrypoint: whole(spec?.Command ?? []),
    user: whole(spec?.User ?? ''),
    mounts: mounts.map(({ Type, Source = '', Target, ReadOnly }) => ({
      kind: Type === 'bind' ? 'folder' : 'volume',
      name: Source,
      path: Target.replace(/(?<=.)\/$/, ''),
      isReadOnly: ReadOnly,
    })),
    ports: (EndpointSpec?.Ports ?? []).flatMap(({ PublishedPort: port, Protocol: protocol }) =>
      port ? hostPort({ address: '', port, protocol }) : [],
    ),
    networks: networks.every((name) => name !== undefined) ? networks : undefined,
    capabilities: spec?.CapabilityAdd ?? [],
    isReadOnly: Boolean(spec?.ReadOnly),
    restart: task.RestartPolicy?.Condition || 'any',
    constraints: task.Placement?.Constraints ?? [],
    limits: {
      memory: task.Resources?.Limits?.MemoryBytes ?? 0,
      cpus: (task.Resources?.Limits?.NanoCPUs ?? 0) / 1e9,
      'reserved memory': task.Resources?.Reservations?.MemoryBytes ?? 0,
    },
  };
}
