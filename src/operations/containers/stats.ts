import pLimit from 'p-limit';
import { sum } from '../../base/collections.ts';
import { isSameName } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { ContainerSummary, EngineInfo, Stats } from '../../model/docker.ts';
import { nodeOf, stackOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { bytes, plural, some } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import { sampleStats } from '../../portainer/docker/dialect.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import { orMissing } from '../../portainer/failure.ts';
import { kubernetes } from '../../portainer/kubernetes/cluster.ts';
import { environmentById, environmentsFor, resolveEnvironment } from '../../toolkit/environments.ts';
import { locateContainer, surveyDocker } from '../../toolkit/locate.ts';
import { clusterUsage } from '../kubernetes/read/usage.ts';

interface Capacity {
  readonly cpus: number;
  readonly memory: number;
}

interface Sample {
  /** What it can be sorted by. */
  readonly use: { readonly memory: number; readonly cpu: number; readonly network: number; readonly disk: number };
  readonly row: Row;
}

// Docker holds each request for a second or two, at no cost, to have two readings to compare.
const SAMPLES_AT_ONCE = 128;
const HOSTS_AT_ONCE = 16;
const MOST_TOTALS = 10;
const percent = (part: number, whole: number): number => Math.round((1000 * part) / whole) / 10;

export const SORTS = ['memory', 'cpu', 'network', 'disk'] as const;

/** The columns of each resource, and how to read them. */
const RESOURCES = {
  memory: [['memory', 'limit', 'host_memory_percent'], 'Memory leaves out file cache.'],
  cpu: [['cpu_percent', 'pids'], 'cpu_percent 100 is one core.'],
  network: [['net_in', 'net_out'], 'Network counts from its start.'],
  disk: [['disk_read', 'disk_write'], 'Disk counts from its start.'],
} as const;

export interface StatsRequest {
  readonly environment?: string;
  readonly namespace?: string;
  readonly container?: string;
  readonly stack?: string;
  readonly sort?: (typeof SORTS)[number];
}

export async function containerStats(ctx: Context, request: StatsRequest): Promise<Result> {
  const { container, stack, namespace, sort = 'memory' } = request;
  const cluster = await clusterMeant(ctx, request);
  if (cluster) {
    if (stack) ctx.refuse('On a cluster, container_stats takes no stack.', 'Pass namespace or container.');
    if (sort !== 'memory' && sort !== 'cpu')
      ctx.refuse(`On a cluster there are no ${sort} figures.`, 'Sort by memory or cpu.');
    return clusterUsage(kubernetes(ctx, cluster), { namespace, container, sort });
  }
  const named = container ? await locateContainer(ctx, request.environment, container) : undefined;
  const isWanted = ({ State, Labels }: ContainerSummary): boolean =>
    ['running', 'paused'].includes(State) && isSameName(stackOf(Labels), stack);
  const { found, where } = await surveyDocker(
    ctx,
    named ? environmentById(named.environment.Id) : request.environment,
    async (each) => (named ? [named.value] : await listContainers(ctx, each)).filter(isWanted),
  );
  // Sampling comes after the survey, whose time limit is meant for quick questions.
  const hosts = await pLimit(HOSTS_AT_ONCE).map(
    found.filter(({ value }) => value.length > 0),
    async ({ environment, value }) => ({ environment, ...(await sampleContainers(ctx, environment, value)) }),
  );
  const asked = request.sort ? [request.sort] : SORTS;
  const unasked = new Set<string>(SORTS.flatMap((each) => (asked.includes(each) ? [] : RESOURCES[each][0])));
  const rows = hosts
    .flatMap(({ environment, samples }) =>
      samples.map(({ use, row }) => ({ use, row: { ...row, ...where(environment) } })),
    )
    .sort((a, b) => b.use[sort] - a.use[sort])
    .map(({ row }) => Object.fromEntries(Object.entries(row).filter(([column]) => !unasked.has(column))));
  return table(rows, {
    whenEmpty: 'No running container matches. See their states with container_list.',
    notes: [
      ...hosts.slice(0, MOST_TOTALS).map(({ totals }) => totals),
      rows.length > 0 && asked.map((each) => RESOURCES[each][1]).join(' '),
    ],
  });
}

/** The cluster that is named, or that must be meant since there is a namespace or no Docker host. */
async function clusterMeant(ctx: Context, { environment, namespace }: StatsRequest): Promise<Environment | undefined> {
  const isCluster = (each: Environment): boolean => platformOf(each) === 'kubernetes';
  const isMeant = namespace !== undefined || (await environmentsFor(ctx, environment)).every(isCluster);
  return isMeant ? resolveEnvironment(ctx, environment, 'kubernetes') : undefined;
}

/** Samples the containers side by side. `totals` sets them against the host. */
async function sampleContainers(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
): Promise<{ samples: Sample[]; totals: string }> {
  const read = (container: ContainerSummary): Promise<Stats | undefined> =>
    orMissing(sampleStats(ctx, environment, container), 404, 409, 500, 502);
  const [hosts, readings] = await Promise.all([
    capacities(ctx, environment, containers),
    pLimit(SAMPLES_AT_ONCE).map(containers, read),
  ]);
  const cpus = sum([...hosts.values()].map((host) => host.cpus));
  const memory = sum([...hosts.values()].map((host) => host.memory));
  const samples = containers.flatMap((container, index) => {
    const stats = readings[index];
    return stats ? toSample(container, stats, hosts.get(nodeOf(container))?.memory ?? memory) : [];
  });
  const missed = containers.filter((_, index) => !readings[index]).map(containerName);
  if (missed.length > 0) ctx.note(`Gave no sample on ${environment.Name}: ${some(missed)}.`);
  if (samples.length > 0 && samples.every(({ row }) => row.memory === null))
    ctx.note(`${environment.Name} reports no memory use: its kernel's memory cgroup is off.`);
  const used = sum(samples.map(({ use }) => use.memory));
  const busy = sum(samples.map(({ use }) => use.cpu));
  const totals = `${environment.Name}: ${plural(samples.length, 'container')} using ${bytes(used)} of ${bytes(memory)} (${percent(used, memory)}%) and ${(busy / 100).toFixed(2)} of ${plural(cpus, 'core')}.`;
  return { samples, totals };
}

/** By node name on a Swarm that an agent serves; otherwise the one host. */
async function capacities(
  ctx: Context,
  environment: Environment,
  containers: readonly ContainerSummary[],
): Promise<Map<string | undefined, Capacity>> {
  const nodes = containers.some(nodeOf) ? await listNodes(ctx, environment) : [];
  if (nodes.length === 0) {
    const { NCPU, MemTotal } = await docker(ctx, environment).get<EngineInfo>('/info');
    return new Map([[undefined, { cpus: NCPU, memory: MemTotal }]]);
  }
  return new Map(
    nodes
      .filter(({ Status }) => Status.State === 'ready')
      .map(({ Description: { Hostname, Resources } = {} }) => [
        Hostname,
        { cpus: (Resources?.NanoCPUs ?? 0) / 1e9, memory: Resources?.MemoryBytes ?? 0 },
      ]),
  );
}

function toSample(container: ContainerSummary, stats: Stats, hostMemory: number): Sample {
  const [cpu, memory] = [cpuPercent(stats), memoryInUse(stats)];
  const { limit = hostMemory } = stats.memory_stats ?? {};
  const interfaces = Object.values(stats.networks ?? {});
  const [received, sent] = [sum(interfaces.map((each) => each.rx_bytes)), sum(interfaces.map((each) => each.tx_bytes))];
  // cgroup v1 capitalises the operations, and adds totals among them.
  const io = (op: string): number =>
    sum(
      (stats.blkio_stats?.io_service_bytes_recursive ?? []).map((each) =>
        each.op.toLowerCase() === op ? each.value : 0,
      ),
    );
  return {
    use: { cpu: cpu ?? 0, memory: memory ?? 0, network: received + sent, disk: io('read') + io('write') },
    row: {
      name: containerName(container),
      memory: memory === undefined ? null : bytes(memory),
      limit: limit < hostMemory ? bytes(limit) : null,
      host_memory_percent: memory === undefined ? null : percent(memory, hostMemory),
      cpu_percent: cpu ?? null,
      net_in: stats.networks ? bytes(received) : null,
      net_out: stats.networks ? bytes(sent) : null,
      disk_read: bytes(io('read')),
      disk_write: bytes(io('write')),
      pids: stats.pids_stats?.current ?? null,
      stack: stackOf(container.Labels) ?? null,
      node: nodeOf(container),
    },
  };
}

/** 100 is one core, as in `docker stats`. */
function cpuPercent({ cpu_stats: now, precpu_stats: before }: Stats): number | undefined {
  if (!now?.system_cpu_usage || !before?.system_cpu_usage) return undefined;
  const elapsed = now.system_cpu_usage - before.system_cpu_usage;
  const used = Math.max(0, (now.cpu_usage?.total_usage ?? 0) - (before.cpu_usage?.total_usage ?? 0));
  return elapsed > 0 ? percent(used * (now.online_cpus || now.cpu_usage?.percpu_usage?.length || 1), elapsed) : 0;
}

/** Less the file cache that the kernel can drop, as in `docker stats`. cgroup v1 names it total_inactive_file. */
function memoryInUse({ memory_stats: { usage, stats, privateworkingset } = {} }: Stats): number | undefined {
  if (usage === undefined) return privateworkingset;
  const cache = stats?.total_inactive_file ?? stats?.inactive_file ?? 0;
  return cache < usage ? usage - cache : usage;
}
