// What the user configured for a container, told apart from what its image and Docker filled in.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../base/errors.ts';
import type { Container, ContainerConfig, Image, NetworkAttachment } from '../../model/docker.ts';
import { isPodmanContainer, lastingMac } from '../../model/docker-engines.ts';
import { owningStack } from '../../model/docker-labels.ts';
import { splitEnv } from '../../secrets/env.ts';

export interface Blueprint {
  readonly config: ContainerConfig;
  readonly host: Container['HostConfig'];
  /** By network name. Empty for a container that has no network of its own. */
  readonly networks: Readonly<Record<string, NetworkAttachment>>;
}

/** Fields that we do not model are carried along untouched. `image` is the one that the container runs. */
export function blueprintOf(container: Container, image: Image | undefined): Blueprint {
  const attached = hasOwnNetwork(container.HostConfig) ? Object.entries(container.NetworkSettings?.Networks ?? {}) : [];
  return {
    config: ownConfig(container, image?.Config ?? {}),
    // Podman reports "oci", which names no runtime.
    host: {
      ...container.HostConfig,
      ...mountsOf(container),
      ...(isPodmanContainer(container) && { Runtime: undefined }),
    },
    networks: Object.fromEntries(attached.map(([name, each]) => [name, ownAttachment(container, name, each)])),
  };
}

export const hasOwnNetwork = ({ NetworkMode = '' }: Container['HostConfig']): boolean =>
  !/^(container:|ns:|(host|none|pasta|slirp4netns)(:|$))/.test(NetworkMode);

/** Copying the old image's defaults would pin its command, PATH and version variables onto the new image. */
function ownConfig(container: Container, defaults: Partial<ContainerConfig>): ContainerConfig {
  const { Id, Config, HostConfig } = container;
  const own = <Key extends keyof ContainerConfig>(key: Key): ContainerConfig[Key] | undefined =>
    isDeepStrictEqual(Config[key] ?? null, defaults[key] ?? null) ? undefined : Config[key];
  const hasNoEntrypoint = !Config.Entrypoint?.length && Boolean(defaults.Entrypoint?.length);
  const Entrypoint = hasNoEntrypoint ? [''] : own('Entrypoint');
  const borrowsHostname = HostConfig.NetworkMode?.startsWith('container:') || HostConfig.UTSMode === 'host';
  const composeLabels = Object.fromEntries(
    Object.entries(Config.Labels ?? {}).filter(([key]) => key.startsWith('com.docker.compose.')),
  );
  const published = Object.fromEntries(Object.keys(HostConfig.PortBindings ?? {}).map((port) => [port, {}]));
  return {
    ...Config,
    Hostname: borrowsHostname || Config.Hostname === Id.slice(0, 12) ? undefined : Config.Hostname,
    Env: (Config.Env ?? []).filter((entry) => !defaults.Env?.includes(entry)),
    // Compose labels the images that it builds as it does their containers, and finds its own by them.
    Labels: { ...without(Config.Labels, defaults.Labels), ...(owningStack(Config.Labels) && composeLabels) },
    Volumes: without(Config.Volumes, defaults.Volumes),
    ExposedPorts: { ...without(Config.ExposedPorts, defaults.ExposedPorts), ...published },
    // Podman does not merge a part of a health check with the image's.
    Healthcheck:
      own('Healthcheck') && without(Config.Healthcheck, isPodmanContainer(container) ? {} : defaults.Healthcheck),
    Entrypoint,
    // A container with an entrypoint of its own inherits no command.
    Cmd: Entrypoint ? Config.Cmd : own('Cmd'),
    User: own('User'),
    WorkingDir: own('WorkingDir'),
    StopSignal: own('StopSignal'),
  };
}

type Dictionary<T> = Record<string, T> | null | undefined;

function without<T>(all: Dictionary<T>, defaults: Dictionary<T>): Record<string, T> {
  return Object.fromEntries(
    Object.entries(all ?? {}).filter(([key, value]) => !isDeepStrictEqual(value, defaults?.[key])),
  );
}

const cleanPath = (path = ''): string => posix.join(path, '.');

/** Anonymous volumes are mounted by their generated names; otherwise the new container would get empty ones. */
function mountsOf({ HostConfig, Mounts }: Container): Pick<Container['HostConfig'], 'Binds' | 'Mounts'> {
  const volumes = new Map(
    (Mounts ?? []).filter(({ Type }) => Type === 'volume').map((each) => [each.Destination, each]),
  );
  const Binds = HostConfig.Binds?.filter((bind) => bind.includes(':'));
  const declared = (HostConfig.Mounts ?? []).map((mount) =>
    mount.Type === 'volume' && !mount.Source ? { ...mount, Source: volumes.get(cleanPath(mount.Target))?.Name } : mount,
  );
  const taken = [...(Binds ?? []).map((bind) => bind.split(':')[1]), ...declared.map(({ Target }) => Target)];
  const anonymous = [...volumes.values()]
    .filter(({ Destination }) => !taken.map(cleanPath).includes(cleanPath(Destination)))
    .map(({ Name, Destination, RW }) => ({
      Type: 'volume',
      Source: Name,
      Target: Destination,
      ReadOnly: RW === false,
    }));
  return { Binds, Mounts: [...declared, ...anonymous] };
}

function ownAttachment(container: Container, network: string, attachment: NetworkAttachment): NetworkAttachment {
  const { IPAMConfig, Links, DriverOpts, GwPriority, Aliases } = attachment;
  return {
    IPAMConfig,
    Links,
    DriverOpts,
    GwPriority,
    Aliases: Aliases?.filter((alias) => alias !== container.Id.slice(0, 12)),
    MacAddress: lastingMac(container, network),
  };
}

export interface EnvChange {
  readonly set_env?: ReadonlyMap<string, string>;
  readonly unset_env?: readonly string[];
}

/** A container's or a service's variables after the change, in their old order. */
export function mergeEnv(env: readonly string[] | null | undefined, change: EnvChange): string[] {
  if (!change.set_env?.size && !change.unset_env?.length) return [...(env ?? [])];
  const entries = new Map((env ?? []).map((entry) => [splitEnv(entry)[0], entry]));
  for (const name of change.unset_env ?? []) {
    if (change.set_env?.has(name)) refuse(`${name} is in both set_env and unset_env.`, 'Leave it out of one.');
    if (!entries.delete(name))
      refuse(
        `${name.slice(0, 100)} is not among the variables that were set: ${[...entries.keys()].join(', ') || 'none'}.`,
        'Check the name. One that comes from the image can only be overridden, with set_env.',
      );
  }
  for (const [name, value] of change.set_env ?? []) {
    if (!/^[^=\s\0]+$/.test(name) || value.includes('\0'))
      refuse(
        `${JSON.stringify(name.slice(0, 100))} cannot be set.`,
        'Use a name without spaces, and a value without NUL.',
      );
    entries.set(name, `${name}=${value}`);
  }
  return [...entries.values()];
}
