// A container's ports, mounts and log limit, which only a new container can change.

import { posix } from 'node:path';
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import { parseSize } from '../../base/sizes.ts';
import type { Container, ContainerSummary } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { PublishedPort } from '../../model/ports.ts';
import { boundPorts, freePortFrom, HIGHEST_PORT, hostAddress, portText, publishedPorts } from '../../model/ports.ts';
import { isSystemPath, storageMounts } from '../../model/storage.ts';
import { bytes } from '../../output/format.ts';
import { containerName, isUp } from '../../portainer/docker/containers.ts';
import type { Move } from '../data/continuity.ts';
import { type Blueprint, hasOwnNetwork } from './blueprint.ts';

export interface Wiring {
  /** As `docker run -p` takes them, without ranges. */
  readonly add_ports?: readonly string[];
  readonly remove_ports?: readonly string[];
  /** As `docker run -v` takes them, with a source. */
  readonly add_mounts?: readonly string[];
  readonly log_limit?: string;
}

type Host = Blueprint['host'];

const LOG_FILES = 3;

export const isRewired = (from: Host, to: Host): boolean =>
  JSON.stringify(describeWiring(from)) !== JSON.stringify(describeWiring(to));

export function describeWiring({ PortBindings, Binds, LogConfig }: Host): object {
  const size = parseSize(LogConfig?.Config?.['max-size'] ?? '');
  return {
    ports: boundPorts(PortBindings).map(portText),
    mounts: Binds ?? [],
    log_limit: size && bytes(size * Number(LogConfig?.Config?.['max-file'] ?? 1)),
  };
}

export function withWiring(blueprint: Blueprint, wiring: Wiring): Blueprint {
  const { add_ports = [], remove_ports = [], add_mounts = [], log_limit } = wiring;
  const { config, host } =
    add_ports.length + remove_ports.length > 0 ? withPorts(blueprint, add_ports, remove_ports) : blueprint;
  const log = log_limit !== undefined && { LogConfig: limitedLog(host, log_limit) };
  return { ...blueprint, config, host: { ...add_mounts.reduce(withBind, host), ...log } };
}

function parsePort(text: string): PublishedPort {
  const [, address = '', port, target = port, protocol = 'tcp'] =
    /^(?:(\d+(?:\.\d+){3}):)?(\d+)(?::(\d+))?(?:\/(tcp|udp|sctp))?$/.exec(text.trim()) ?? [];
  if (![port, target].every((each) => Number(each) >= 1 && Number(each) <= HIGHEST_PORT))
    refuse(`"${text.slice(0, 60)}" is not a port.`, 'Write it as 8080:80, 53:53/udp or 127.0.0.1:8080:80.');
  return { address: hostAddress(address), port: Number(port), target: Number(target), protocol };
}

const clashes = (a: PublishedPort, b: PublishedPort): boolean =>
  a.port === b.port && a.protocol === b.protocol && (!a.address || !b.address || a.address === b.address);

function withPorts(blueprint: Blueprint, added: readonly string[], removed: readonly string[]): Blueprint {
  const { config, host } = blueprint;
  if (!hasOwnNetwork(host))
    refuse(`Its network mode is ${host.NetworkMode?.slice(0, 22)}, so it publishes no ports.`, 'Leave them out.');
  const [had, fresh, gone] = [boundPorts(host.PortBindings), added.map(parsePort), removed.map(parsePort)];
  for (const { port } of gone.filter((each) => !had.some((old) => clashes(old, each))))
    refuse(`It does not publish port ${port}, only ${had.map(portText).join(', ') || 'none'}.`, 'Name one of those.');
  const bindings = Object.entries(host.PortBindings ?? {}).flatMap(([key, own]) =>
    (own ?? [])
      .filter(
        (each) =>
          !boundPorts({ [key]: [each] }).some((old) => [...gone, ...fresh].some((other) => clashes(old, other))),
      )
      .map((binding) => ({ key, binding })),
  );
  for (const { address, port, target, protocol } of fresh)
    bindings.push({ key: `${target}/${protocol}`, binding: { HostIp: address, HostPort: String(port) } });
  const PortBindings = Object.fromEntries(
    [...groupBy(bindings, ({ key }) => key)].map(([key, own]) => [key, own.map(({ binding }) => binding)]),
  );
  const exposed = Object.fromEntries(Object.keys(PortBindings).map((key) => [key, {}]));
  return {
    ...blueprint,
    config: { ...config, ExposedPorts: { ...config.ExposedPorts, ...exposed } },
    host: { ...host, PortBindings },
  };
}

const isSamePath = (a = '', b = ''): boolean => posix.join(a, '.') === posix.join(b, '.');

/** It takes the place of whatever is mounted at its path. */
function withBind(host: Host, text: string): Host {
  const bind = text.trim();
  if (host.Binds?.includes(bind)) return host;
  const [, path] = /^(?:\/[^:]*|[a-z\d][\w.-]+):(\/[^:]+)(?::[a-zA-Z,]+)?$/i.exec(bind) ?? [];
  if (!path) refuse(`"${text.slice(0, 100)}" is not a mount.`, 'Write it as volume:/path or /host/folder:/path:ro.');
  return {
    ...host,
    Binds: [...(host.Binds ?? []).filter((each) => !isSamePath(each.split(':')[1], path)), bind],
    Mounts: host.Mounts?.filter(({ Target }) => !isSamePath(Target, path)),
  };
}

/** The paths at which `next` has other storage than the container has now. */
export function storageMoves(container: Container, { Binds, Mounts }: Host): Move[] {
  const node = nodeOf(container);
  const wanted = [
    ...(Binds ?? []).map((each) => each.split(':')),
    ...(Mounts ?? []).map(({ Source, Target }) => [Source, Target]),
  ];
  return storageMounts(container.Mounts, node).flatMap((from) => {
    const [name] = wanted.find(([, path]) => isSamePath(path, from.path)) ?? [];
    if (!name || isSamePath(name, from.name) || isSystemPath(from)) return [];
    const to = { kind: name.startsWith('/') ? 'folder' : 'volume', name, node } as const;
    return { service: container.Name.slice(1), from, to, isForReading: from.isReadOnly };
  });
}

function limitedLog({ LogConfig }: Host, limit: string): Host['LogConfig'] {
  const { Type = 'json-file', Config } = LogConfig ?? {};
  const size = parseSize(limit);
  if (!size || size < 2 ** 20)
    refuse(`log_limit "${limit.slice(0, 40)}" is not a size of 1m or more.`, 'Write it as 30m.');
  if (Type !== 'json-file' && Type !== 'local')
    refuse(`Its log goes to ${Type}, which has no limit of this kind.`, 'Set the limit there.');
  // With one file, Docker would empty the whole log each time that it is full.
  return {
    Type,
    Config: { ...Config, 'max-size': `${Math.ceil(size / LOG_FILES / 1024)}k`, 'max-file': String(LOG_FILES) },
  };
}

export function refuseTakenPorts(container: Container, next: Host, all: readonly ContainerSummary[]): void {
  const had = boundPorts(container.HostConfig.PortBindings).map(portText);
  const held = all
    .filter((each) => isUp(each) && each.Id !== container.Id && nodeOf(each) === nodeOf(container))
    .flatMap((holder) => publishedPorts(holder).map((port) => ({ ...port, holder })));
  for (const wanted of boundPorts(next.PortBindings).filter((each) => !had.includes(portText(each)))) {
    const taken = held.find((each) => clashes(each, wanted));
    if (taken)
      refuse(
        `The container ${containerName(taken.holder)} holds port ${taken.port}. Nothing was changed.`,
        `Free it, or choose another, such as ${freePortFrom(taken.port, new Set(held.map(({ port }) => port)))}.`,
      );
  }
}
