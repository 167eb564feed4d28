// Containers as a person wants to read them.
import { containerVerdict } from '../../health/container.ts';
import { age, bytes, plural } from '../../output/format.ts';
import type { Row } from '../../output/result.ts';
import { containerName, type JudgedContainer, publishedPorts } from './containers.ts';
import { serviceOf, shortImage, stackOf } from './engine.ts';
import type { Container, ContainerSummary } from './types.ts';

export function containerRow({ summary, verdict }: JudgedContainer): Row {
  return {
    name: containerName(summary),
    state: verdict.state,
    health: verdict.health ?? null,
    exit_code: verdict.exitCode ?? null,
    since: sinceOf(summary.Status) ?? null,
    image: shortImage(summary.Image),
    ports: publishedPorts(summary),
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

export function describeContainer(container: Container, summary: ContainerSummary, top?: Processes): object {
  const { State, Config, HostConfig } = container;
  const verdict = containerVerdict(container);
  const lastCheck = State.Health?.Log?.at(-1);
  const cpus = HostConfig.NanoCpus
    ? HostConfig.NanoCpus / 1e9
    : Math.max(0, HostConfig.CpuQuota ?? 0) / (HostConfig.CpuPeriod || 100_000);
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
    limits: { memory: HostConfig.Memory ? bytes(HostConfig.Memory) : 'none', cpus: cpus || 'none' },
    ports: unlessEmpty(State.Running ? publishedPorts(summary) : configuredPorts(container)),
    mounts: unlessEmpty(
      (container.Mounts ?? []).map(
        (mount) => `${mount.Name ?? (mount.Source || mount.Type)}:${mount.Destination}${mount.RW ? '' : ':ro'}`,
      ),
    ),
    networks: networksOf(container),
    processes: top && describeProcesses(top),
    env: unlessEmpty(Config.Env ?? []),
  };
}

const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

function configuredPorts({ HostConfig }: Container): string[] {
  const Ports = Object.entries(HostConfig.PortBindings ?? {}).flatMap(([port, bindings]) =>
    (bindings ?? []).map(({ HostIp, HostPort }) => ({
      IP: HostIp,
      PublicPort: Number(HostPort),
      PrivatePort: Number.parseInt(port, 10),
      Type: port.split('/')[1] ?? 'tcp',
    })),
  );
  return publishedPorts({ Ports });
}

function networksOf({ HostConfig, NetworkSettings }: Container): string[] {
  if (HostConfig.NetworkMode?.startsWith('container:'))
    return [HostConfig.NetworkMode.replace(/([\da-f]{12})[\da-f]{52}$/, '$1')];
  return Object.entries(NetworkSettings?.Networks ?? {}).map(([name, { IPAddress }]) =>
    `${name} ${IPAddress ?? ''}`.trim(),
  );
}

function describeProcesses({ Processes }: Processes): string[] {
  const commands = (Processes ?? []).map((columns) => columns.at(-1) ?? '');
  const more = commands.length - MOST_PROCESSES;
  return more > 0 ? [...commands.slice(0, MOST_PROCESSES), `and ${plural(more, 'other')}`] : commands;
}
