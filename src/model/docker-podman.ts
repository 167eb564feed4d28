// Podman reports a container with what it filled in itself, in forms that its own create route refuses or misreads.

import { constants } from 'node:os';
import type { Container, ContainerConfig, Image, NetworkAttachment } from './docker.ts';

type Host = Container['HostConfig'];

/** Podman's default network, which its network routes call "bridge". */
export const PODMAN_NETWORK = 'podman';
export const HIDDEN_SECRET = '*******';

const USER_NAMESPACE = 'io.podman.annotations.userns';
const OWN_ANNOTATION = /^(io\.(podman|container)\.|org\.systemd\.property\.|org\.opencontainers\.image\.stopSignal$)/;
const HEALTH_DEFAULTS = { Interval: 30e9, Timeout: 30e9, Retries: 3 };

/** The container as Docker would report it. `crowd` is how many containers its host has. */
export function asOnDocker(container: Container, image: Image | undefined, crowd: number): Container {
  const attached = Object.entries(container.NetworkSettings?.Networks ?? {}).map(([name, attachment]) => [
    name === PODMAN_NETWORK ? 'bridge' : name,
    withAddress(attachment, name === PODMAN_NETWORK ? crowd : 0),
  ]);
  return {
    ...container,
    Config: configOnDocker(container.Config, image?.Config ?? {}),
    HostConfig: hostOnDocker(container.HostConfig),
    NetworkSettings: { ...container.NetworkSettings, Networks: Object.fromEntries(attached) },
  };
}

/**
 * Podman does not tell a fixed address from one that it chose, so each counts as fixed. The exception is the lowest
 * `crowd` addresses, which it hands out after a boot to whichever container comes first.
 */
function withAddress(attachment: NetworkAttachment, crowd: number): NetworkAttachment {
  const { IPAMConfig, IPAddress, GlobalIPv6Address } = attachment;
  const [, , third = 0, fourth = 0] = (IPAddress ?? '').split('.').map(Number);
  if (IPAMConfig || !IPAddress || (crowd > 0 && third * 256 + fourth <= crowd + 1)) return attachment;
  return {
    ...attachment,
    IPAMConfig: { IPv4Address: IPAddress, ...(GlobalIPv6Address && { IPv6Address: GlobalIPv6Address }) },
  };
}

function configOnDocker(config: ContainerConfig, defaults: Partial<ContainerConfig>): ContainerConfig {
  const { Env, Hostname, Entrypoint, WorkingDir, StopSignal, Healthcheck } = config;
  const added = ['container=podman', `HOSTNAME=${Hostname}`];
  const inherited: Record<string, unknown> = { ...HEALTH_DEFAULTS, ...defaults.Healthcheck };
  const hasOwnCheck = Object.entries(Healthcheck ?? {}).some(([key, value]) => `${value}` !== `${inherited[key]}`);
  return {
    ...config,
    Env: Env?.filter((entry) => !added.includes(entry)),
    Entrypoint: Entrypoint?.length ? Entrypoint : defaults.Entrypoint?.length ? [] : defaults.Entrypoint,
    WorkingDir: WorkingDir === (defaults.WorkingDir || '/') ? defaults.WorkingDir : WorkingDir,
    StopSignal: StopSignal === signalNumber(defaults.StopSignal || 'SIGTERM') ? defaults.StopSignal : StopSignal,
    Healthcheck: hasOwnCheck || !Healthcheck ? Healthcheck : defaults.Healthcheck,
  };
}

const signalNumber = (name: string): string =>
  String((constants.signals as Record<string, number | undefined>)[name.replace(/^(SIG)?/, 'SIG')] ?? name);

export function hostOnDocker(host: Host): Host {
  const { Annotations, Ulimits, SecurityOpt, CpuQuota, Memory, MemorySwappiness, UsernsMode } = host;
  return {
    ...host,
    PidMode: host.PidMode === 'private' ? undefined : host.PidMode,
    UTSMode: host.UTSMode === 'private' ? undefined : host.UTSMode,
    Devices: host.Devices?.map((device) => ({ ...device, CgroupPermissions: device.CgroupPermissions || 'rwm' })),
    Annotations: Object.fromEntries(Object.entries(Annotations ?? {}).filter(([key]) => !OWN_ANNOTATION.test(key))),
    Ulimits: Ulimits?.map((limit) => ({ ...limit, Name: limit.Name.replace(/^RLIMIT_/, '').toLowerCase() })),
    SecurityOpt: SecurityOpt?.flatMap((option) => option.split(/,(?=label=)/)),
    UsernsMode: Annotations?.[USER_NAMESPACE] ?? UsernsMode,
    // It gives a CPU limit in both forms, and takes only one.
    NanoCpus: CpuQuota ? 0 : host.NanoCpus,
    // Without a memory limit it says 0, which would forbid swapping.
    MemorySwappiness: MemorySwappiness === -1 || (!Memory && !MemorySwappiness) ? null : MemorySwappiness,
  };
}

/** Podman's update ignores NanoCpus, and drops a restart policy that it is not sent. */
export function updateOnPodman(host: Host, { NanoCpus, ...changes }: Host): Host {
  const quota = NanoCpus ? { CpuPeriod: 100_000, CpuQuota: Math.round(NanoCpus / 10_000) } : {};
  return { RestartPolicy: host.RestartPolicy, ...changes, ...quota };
}

/** What a container has that no request to Podman's Docker API can give another. */
export type Uncopyable = 'pod' | 'systemd unit' | 'user namespace' | 'image mount';

export function uncopyablePart({ Config, HostConfig, Mounts }: Container): Uncopyable | undefined {
  const inPod =
    HostConfig.Annotations?.['io.kubernetes.cri-o.SandboxID'] ?? /libpod_pod_/.exec(HostConfig.CgroupParent ?? '');
  if (inPod) return 'pod';
  if (Config.Labels?.PODMAN_SYSTEMD_UNIT) return 'systemd unit';
  if (/^(private|auto)/.test(hostOnDocker(HostConfig).UsernsMode ?? '')) return 'user namespace';
  return Mounts?.some(({ Type }) => Type === 'image') ? 'image mount' : undefined;
}
