// From what a person names to the logs behind it.

import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { Pod, Workload } from '../../model/kubernetes.ts';
import { PODS, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import { STACK_ID_LABEL, STACK_LABEL } from '../../model/kubernetes-objects.ts';
import type { Environment } from '../../model/portainer.ts';
import { kubernetes } from '../../portainer/kubernetes/cluster.ts';
import { podsOf } from '../../portainer/kubernetes/pods.ts';
import { resolveEnvironment } from '../../toolkit/environments.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { locateContainer, locateService } from '../../toolkit/locate.ts';
import { containerLog, dockerStackLogs, engineLogs, serviceLog } from '../../toolkit/logs/docker.ts';
import { clusterLogs, type LogChoice, podLogs } from '../../toolkit/logs/kubernetes.ts';
import type { LogSource } from '../../toolkit/logs/read.ts';
import { pick } from '../../toolkit/pick.ts';
import { locatePods, type PodTarget } from '../kubernetes/locate.ts';

export interface LogTarget extends PodTarget, LogChoice {
  readonly stack?: string;
  readonly service?: string;
  readonly search?: string;
}

interface RunningStack {
  readonly name: string;
  readonly namespace?: string;
  /** Its services, or on Kubernetes its workloads. */
  readonly services: readonly string[];
  sources(service: string | undefined): LogSource[] | Promise<LogSource[]>;
}

export async function logSources(ctx: Context, target: LogTarget): Promise<LogSource[]> {
  const { environment, container, stack, service } = target;
  if (target.pod ?? target.workload) {
    const { cluster, pods } = await locatePods(ctx, target);
    return podLogs(cluster, pods, target);
  }
  if (stack) return stackSources(ctx, stack, target);
  if (target.search && !container && !service) return environmentSources(ctx, target);
  refusePodOptions(target);
  if (container) {
    const found = await locateContainer(ctx, environment, container);
    return [containerLog(ctx, found.environment, found.value)];
  }
  if (!service)
    refuse(
      'Nothing was named to read logs from.',
      'Pass container, stack, service, pod or workload. Or pass search, to search a whole environment.',
    );
  const found = await locateService(ctx, environment, service);
  return [serviceLog(ctx, found.environment, found.value)];
}

async function environmentSources(ctx: Context, target: LogTarget): Promise<LogSource[]> {
  const environment = await resolveEnvironment(ctx, target.environment, target.namespace ? 'kubernetes' : undefined);
  const isCluster = platformOf(environment) === 'kubernetes';
  if (!isCluster) refusePodOptions(target);
  const sources = await (isCluster
    ? clusterLogs(kubernetes(ctx, environment), target.namespace, target)
    : engineLogs(ctx, environment));
  if (sources.length === 0) refuse(`Nothing has a log there, on ${environment.Name}.`, 'See what runs with diagnose.');
  if (sources.length === 1) ctx.note(`The only log there is that of ${sources[0]?.label}.`);
  return sources;
}

function refusePodOptions({ namespace, previous }: LogTarget): void {
  if (namespace || previous) {
    refuse(
      "namespace and previous are for Kubernetes; a Docker container's log already spans its restarts.",
      'Pass pod or workload, or leave them out.',
    );
  }
}

async function stackSources(ctx: Context, stack: string, target: LogTarget): Promise<LogSource[]> {
  const naming: Naming<RunningStack> = {
    noun: 'running stack',
    listTool: 'stack_list',
    name: ({ name }) => name,
    id: ({ name }) => name,
    label: ({ name, namespace }) => (namespace ? `${name} in namespace ${namespace}` : name),
  };
  const where = { environment: target.environment, platform: target.namespace ? ('kubernetes' as const) : undefined };
  const { value } = await locate(ctx, where, stack, naming, (each) =>
    (platformOf(each) === 'kubernetes' ? kubernetesStacks : dockerStacks)(ctx, each, target),
  );
  // On Docker, a container of a stack goes by its service's name.
  const wanted = target.service ?? (value.namespace ? undefined : target.container);
  const noun = `service of ${value.name}`;
  return value.sources(
    wanted &&
      pick(value.services, wanted, { noun, listTool: 'stack_inspect', name: String, id: String, label: String }),
  );
}

async function dockerStacks(ctx: Context, environment: Environment, target: LogTarget): Promise<RunningStack[]> {
  return (await dockerStackLogs(ctx, environment)).map(({ name, members }) => ({
    name,
    services: [...new Set(members.map(({ service }) => service))],
    sources(service) {
      refusePodOptions(target);
      return members.filter((member) => !service || member.service === service).map(({ source }) => source);
    },
  }));
}

/** Found by label. Two stacks may have one name. */
async function kubernetesStacks(ctx: Context, environment: Environment, target: LogTarget): Promise<RunningStack[]> {
  const cluster = kubernetes(ctx, environment);
  const filter = { namespace: target.namespace, labels: STACK_LABEL };
  const lists = await Promise.all([...WORKLOADS, PODS].map((kind) => cluster.list<Workload | Pod>(kind, filter)));
  const deployed = lists.flat().filter(({ metadata }) => !metadata.ownerReferences);
  return [...groupBy(deployed, ({ metadata }) => metadata.labels?.[STACK_ID_LABEL]).values()].map((workloads) => ({
    name: workloads[0]?.metadata.labels?.[STACK_LABEL] ?? '',
    namespace: workloads[0]?.metadata.namespace,
    services: [...new Set(workloads.map(({ metadata }) => metadata.name))],
    async sources(service) {
      const chosen = workloads.filter(({ metadata }) => !service || metadata.name === service);
      const pods = (await Promise.all(chosen.map((workload) => podsOf(cluster, workload)))).flat();
      if (pods.length === 0) refuse('That stack has no pods.', 'See why with stack_inspect.');
      return podLogs(cluster, pods, target);
    },
  }));
}
