// Containers as a person wants to read them.

import { shortImage } from '../../base/image-reference.ts';
import { containerVerdict } from '../../health/container.ts';
import type { Container, ContainerSummary, Labels } from '../../model/docker.ts';
import { isBookkeeping, serviceOf, stackOf } from '../../model/docker-labels.ts';
import { boundPorts, portText, publishedPorts } from '../../model/ports.ts';
import { age, bytes, plural } from '../../output/format.ts';
import type { Row } from '../../output/result.ts';
import { containerName, type JudgedContainer } from '../../portainer/docker/containers.ts';

export function containerRow({ summary, verdict }: JudgedContainer): Row {
  return {
    name: containerName(summary),
    state: verdict.state,
    health: verdict.health ?? null,
    exit_code: verdict.exitCode ?? null,
    since: sinceOf(summary.Status) ?? null,
    image: shortImage(summary.Image),
    ports: publishedPorts(summary).map(portText),
    stack: stackOf(summary.Labels) ?? null,
    node: summary.Portainer?.Agent?.NodeName,
  };
}

/** Docker's "Up 3 hours" or "Exited (1) About a minute ago", as "3h" or "1m". */
function sinceOf(status: string): string | undefined {
  const [, count = '', unit] = /(\d+|an?) (second|minute|hour|day|week|month|year)/.exec(status) ?? [];
  return unit && `${Number(count) || 1}${unit === 'month' ? 'mo' : unit[0]}`;
}

export interface Processes {
  Titles: string[];
  Processes: string[][] | null;
}

const MOST_PROCESSES = 15;

/** `carrier` is the name of the container whose network it uses. */
export function describeContainer(
  container: Container,
  summary: ContainerSummary,
  top?: Processes,
  carrier?: string,
): object {
  const { State, Config, HostConfig } = container;
  const verdict = containerVerdict(container);
  const lastCheck = State.Health?.Log?.at(-1);
  return {
    name: container.Name.slice(1),
    id: container.Id.slice(0, 12),
    state: verdict.state,
    since: age(State.Status === 'running' || State.Status === 'paused' ? State.StartedAt : State.FinishedAt),
    exit_code: verdict.exitCode,
    out_of_memory: State.OOMKilled || undefined,
    error: State.Error || undefined,
    health: verdict.health,
    failed_checks: (verdict.health && State.Health?.FailingStreak) || undefined,
    health_output: (verdict.health && lastCheck?.Output.trim()) || undefined,
    restarts: container.RestartCount,
    restart_policy: HostConfig.RestartPolicy?.Name || 'no',
    image: shortImage(Config.Image),
    stack: stackOf(Config.Labels),
    service: serviceOf(Config.Labels),
    node: summary.Portainer?.Agent?.NodeName,
    command: [container.Path, ...(container.Args ?? [])],
    user: Config.User || undefined,
    privileged: HostConfig.Privileged || undefined,
    cap_add: unlessEmpty(HostConfig.CapAdd ?? []),
    cap_drop: unlessEmpty(HostConfig.CapDrop ?? []),
    read_only: HostConfig.ReadonlyRootfs || undefined,
    devices: unlessEmpty((HostConfig.Devices ?? []).map((each) => `${each.PathOnHost}:${each.PathInContainer}`)),
    limits: limitsOf(HostConfig),
    logging: loggingOf(HostConfig),
    ports: unlessEmpty((State.Running ? publishedPorts(summary) : boundPorts(HostConfig.PortBindings)).map(portText)),
    exposed_ports: unlessEmpty(Object.keys(Config.ExposedPorts ?? {}).map((port) => port.replace('/tcp', ''))),
    mounts: unlessEmpty(
      (container.Mounts ?? []).map(
        (mount) => `${mount.Name ?? (mount.Source || mount.Type)}:${mount.Destination}${mount.RW ? '' : ':ro'}`,
      ),
    ),
    networks: carrier ? [`container:${carrier}`] : networksOf(container),
    labels: labelsOf(container),
    processes: top && describeProcesses(top),
    env: unlessEmpty(Config.Env ?? []),
  };
}

/** Without those that tools and image builders write on everything. */
function labelsOf({ Config }: Container): Labels | undefined {
  const own = Object.entries(Config.Labels ?? {}).filter(([key]) => !isBookkeeping(key));
  return own.length > 0 ? Object.fromEntries(own) : undefined;
}

function loggingOf({ LogConfig }: Container['HostConfig']): object | undefined {
  const isEndless = LogConfig?.Type === 'json-file' && !LogConfig.Config?.['max-size'];
  return LogConfig && { driver: LogConfig.Type, ...LogConfig.Config, ...(isEndless && { 'max-size': 'none' }) };
}

export const DEFAULT_CPU_PERIOD = 100_000;

export function limitsOf({ Memory, NanoCpus, CpuQuota = 0, CpuPeriod }: Container['HostConfig']): object {
  const cpus = NanoCpus ? NanoCpus / 1e9 : Math.max(0, CpuQuota) / (CpuPeriod || DEFAULT_CPU_PERIOD);
  return { memory: Memory ? bytes(Memory) : 'none', cpus: cpus || 'none' };
}

const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

export function networksOf({ HostConfig, NetworkSettings }: Container): string[] {
  if (HostConfig.NetworkMode?.startsWith('container:'))
    return [HostConfig.NetworkMode.replace(/([\da-f]{12})[\da-f]{52}$/, '$1')];
  if (/^(pasta|slirp4netns)/.test(HostConfig.NetworkMode ?? '')) return [HostConfig.NetworkMode ?? ''];
  return Object.entries(NetworkSettings?.Networks ?? {}).map(([name, { IPAddress }]) =>
    `${name} ${IPAddress ?? ''}`.trim(),
  );
}

function describeProcesses({ Processes }: Processes): string[] {
  const commands = (Processes ?? []).map((columns) => columns.at(-1) ?? '');
  const more = commands.length - MOST_PROCESSES;
  return more > 0 ? [...commands.slice(0, MOST_PROCESSES), `and ${plural(more, 'other')}`] : commands;
}
