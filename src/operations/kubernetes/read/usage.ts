// container_stats on a cluster: what each container uses against what it requests, and how full the nodes are.
import pLimit from 'p-limit';
import { groupBy, sum } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { includesText, isSameName } from '../../../base/names.ts';
import { hasEnded, sidecarsOf } from '../../../health/kubernetes.ts';
import type { Container, KubeObject, Labels, Node, Pod, Resource } from '../../../model/kubernetes.ts';
import { NODES, PODS } from '../../../model/kubernetes-kinds.ts';
import { quantity } from '../../../model/kubernetes-quantity.ts';
import { bytes, plural, some } from '../../../output/format.ts';
import { type Result, table } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';

/** In cores and bytes. */
interface Amounts {
  readonly cpu: number;
  readonly memory: number;
}

/** By "namespace/pod/container". */
type Usage = Map<string, Amounts>;

interface PodMetrics extends KubeObject {
  containers?: { name: string; usage?: Labels }[];
}

interface Summary {
  pods?: {
    podRef: { name: string; namespace: string };
    containers?: { name: string; cpu?: { usageNanoCores?: number }; memory?: { workingSetBytes?: number } }[] | null;
  }[];
}

/** All that is kept of a pod. */
interface Placed {
  readonly name: string;
  readonly namespace?: string;
  readonly node?: string;
  readonly requested: Amounts;
  readonly containers: readonly Pick<Container, 'name' | 'resources'>[];
}

export interface UsageRequest {
  readonly namespace?: string;
  /** Part of a pod's name, or a container's name. */
  readonly container?: string;
  readonly sort: keyof Amounts;
}

const POD_METRICS: Resource = {
  apiVersion: 'metrics.k8s.io/v1beta1',
  kind: 'PodMetrics',
  plural: 'pods',
  namespaced: true,
};
const MOST_NODES = 10;
const MOST_KUBELETS = 50;

const amountsOf = (given: Labels = {}): Amounts => ({ cpu: quantity(given.cpu), memory: quantity(given.memory) });
const total = (all: readonly Amounts[]): Amounts => ({
  cpu: sum(all.map(({ cpu }) => cpu)),
  memory: sum(all.map(({ memory }) => memory)),
});
const cores = (count: number): string => (count < 1 ? `${Math.round(count * 1000)}m` : `${Number(count.toFixed(2))}`);
const percent = (part: number, whole: number): number => Math.round((100 * part) / whole);

/** The scheduler sets aside what the lasting containers ask for, or what one init container does if that is more. */
function placed(pod: Pod): Placed | undefined {
  const { metadata, spec } = pod;
  if (hasEnded(pod) || !spec.nodeName) return undefined;
  const containers = [...spec.containers, ...sidecarsOf(pod)].map(({ name, resources }) => ({ name, resources }));
  const asked = ({ resources }: Pick<Container, 'resources'>): Amounts => amountsOf(resources?.requests);
  const stages = [total(containers.map(asked)), ...(spec.initContainers ?? []).map(asked)];
  const requested = {
    cpu: Math.max(...stages.map(({ cpu }) => cpu)),
    memory: Math.max(...stages.map(({ memory }) => memory)),
  };
  return { name: metadata.name, namespace: metadata.namespace, node: spec.nodeName, requested, containers };
}

async function fromMetricsServer(cluster: Cluster): Promise<Usage | undefined> {
  const read = cluster.collect(POD_METRICS, {}, ({ metadata, containers = [] }: PodMetrics) =>
    containers.map(({ name, usage }) => [`${metadata.namespace}/${metadata.name}/${name}`, amountsOf(usage)] as const),
  );
  const pods = await orMissing(read, 403, 404, 503);
  return pods && new Map(pods.flat());
}

async function fromKubelets(cluster: Cluster, nodes: readonly string[]): Promise<Usage> {
  const summaries = await pLimit(REQUESTS_AT_ONCE).map(nodes.slice(0, MOST_KUBELETS), (name) =>
    orMissing(
      cluster.api.get<Summary>(cluster.path(NODES, { name }, 'proxy/stats/summary'), {
        query: { only_cpu_and_memory: true },
      }),
      403,
      404,
      500,
      502,
      503,
    ),
  );
  const silent = nodes.filter((_, index) => !summaries[index]);
  if (silent.length > 0)
    cluster.ctx.note(
      `Use is unknown on ${some(silent)}: this key gets it from neither a metrics server nor the kubelet.`,
    );
  return new Map(
    summaries
      .flatMap((summary) => summary?.pods ?? [])
      .flatMap(({ podRef, containers }) =>
        (containers ?? []).map(
          ({ name, cpu, memory }) =>
            [
              `${podRef.namespace}/${podRef.name}/${name}`,
              { cpu: (cpu?.usageNanoCores ?? 0) / 1e9, memory: memory?.workingSetBytes ?? 0 },
            ] as const,
        ),
      ),
  );
}

/** Fullest first. */
function allocations(nodes: readonly Node[], pods: readonly Placed[], usedBy: (pod: Placed) => Amounts[]): string[] {
  const byNode = groupBy(pods, ({ node }) => node);
  const lines = nodes
    .map(({ metadata: { name }, status }) => {
      const own = byNode.get(name) ?? [];
      const [room, requested, used] = [
        amountsOf(status?.allocatable),
        total(own.map((pod) => pod.requested)),
        own.flatMap(usedBy),
      ];
      const share = (what: keyof Amounts, say: (amount: number) => string): string =>
        `${what} ${say(requested[what])} requested of ${say(room[what])} (${percent(requested[what], room[what])}%)${used.length > 0 ? `, ${say(total(used)[what])} used` : ''}`;
      return {
        fullness: Math.max(requested.cpu / room.cpu, requested.memory / room.memory),
        line: `Node ${name}: ${share('cpu', cores)}; ${share('memory', bytes)}; ${own.length} of ${status?.allocatable?.pods} pods.`,
      };
    })
    .sort((a, b) => b.fullness - a.fullness)
    .map(({ line }) => line);
  return lines.length > MOST_NODES
    ? [...lines.slice(0, MOST_NODES), `And ${plural(lines.length - MOST_NODES, 'less full node')}.`]
    : lines;
}

export async function clusterUsage(cluster: Cluster, { namespace, container, sort }: UsageRequest): Promise<Result> {
  const [pods, nodes = [], metrics] = await Promise.all([
    cluster.collect(PODS, {}, placed),
    orMissing(cluster.list<Node>(NODES), 403),
    fromMetricsServer(cluster),
  ]);
  const usage = metrics ?? (await fromKubelets(cluster, [...new Set(pods.flatMap(({ node }) => node ?? []))]));
  const useOf = (pod: Placed, name: string): Amounts | undefined => usage.get(`${pod.namespace}/${pod.name}/${name}`);
  const rows = pods
    .filter((pod) => isSameName(pod.namespace, namespace))
    .flatMap((pod) =>
      pod.containers.map((each) => ({
        pod,
        ...each,
        use: useOf(pod, each.name),
        asked: amountsOf(each.resources?.requests),
      })),
    )
    .filter(({ pod, name }) => includesText(pod.name, container) || isSameName(name, container))
    .sort((a, b) => (b.use?.[sort] ?? 0) - (a.use?.[sort] ?? 0) || b.asked[sort] - a.asked[sort])
    .map(({ pod, name, resources, use, asked }) => {
      const limits = amountsOf(resources?.limits);
      const columns = (
        what: keyof Amounts,
        say: (amount: number) => string,
      ): Record<string, string | number | null> => ({
        [what]: use ? say(use[what]) : null,
        [`${what}_request`]: asked[what] ? say(asked[what]) : null,
        [`${what}_limit`]: limits[what] ? say(limits[what]) : null,
        [`${what}_percent_of_request`]: use && asked[what] ? percent(use[what], asked[what]) : null,
      });
      return {
        pod: pod.name,
        container: name,
        namespace: pod.namespace,
        ...columns('memory', bytes),
        ...columns('cpu', cores),
        node: nodes.length > 1 ? pod.node : undefined,
      };
    });
  return table(rows, {
    whenEmpty: 'No running pod matches. See them with k8s_list.',
    notes: [
      ...allocations(nodes, pods, (pod) => pod.containers.flatMap(({ name }) => useOf(pod, name) ?? [])),
      rows.length > 0 && 'Memory is the working set. cpu is in cores; 1000m is one.',
    ],
  });
}
