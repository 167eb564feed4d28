import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { containersOf, podVerdict, statusesOf, worstPodsFirst } from '../../health/kubernetes.ts';
import type { Pod } from '../../model/kubernetes.ts';
import { PODS } from '../../model/kubernetes-kinds.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import { chooseContainer } from '../pod-containers.ts';
import type { LogSource } from './read.ts';

export interface LogChoice {
  readonly container?: string;
  /** The run before the last restart. */
  readonly previous?: boolean;
}

const MOST_PODS = 20;

/** One container's log. By default, that of the container at fault, or else of the pod's main one. */
export function podLog(cluster: Cluster, pod: Pod, choice: LogChoice = {}, label = pod.metadata.name): LogSource {
  const container = choice.container ?? podVerdict(pod).container ?? chooseContainer([pod], undefined);
  return {
    label,
    async read({ tail, since, onData }) {
      refuseMissingLog(pod, container, choice.previous);
      const sinceTime = since === undefined ? undefined : new Date(since).toISOString();
      const query = { container, previous: choice.previous, timestamps: true, tailLines: tail, sinceTime };
      const [{ body }] = await Promise.all([
        cluster.api.request('GET', cluster.path(PODS, pod.metadata, 'log'), { query, onData }),
        concealPodSecrets(cluster.ctx, cluster.environment, pod),
      ]);
      // The kubelet says this with a 200.
      if (body.toString('utf8', 0, 40).startsWith('unable to retrieve container logs')) {
        refuse(`The node no longer has that log of ${pod.metadata.name}.`, 'Try again, with or without previous.');
      }
      return body;
    },
  };
}

function hasRun(pod: Pod, container: string, previous = false): boolean {
  const { state, lastState } = statusesOf(pod).find(({ name }) => name === container) ?? {};
  return Boolean(lastState?.terminated ?? (!previous && (state?.running ?? state?.terminated)));
}

function refuseMissingLog(pod: Pod, container: string, previous?: boolean): void {
  if (hasRun(pod, container, previous)) return;
  const named = `The container ${container} of ${pod.metadata.name}`;
  if (hasRun(pod, container)) refuse(`${named} has not restarted, so it has no previous log.`, 'Leave out previous.');
  const { state, reason } = podVerdict(pod);
  refuse(
    `${named} never started, so it has no log: ${state}${reason ? ` (${reason})` : ''}.`,
    'See its events with k8s_inspect.',
  );
}

/** The logs of several pods: of the container named, or else of each that has run. */
export function podLogs(cluster: Cluster, all: readonly Pod[], { container, previous }: LogChoice): LogSource[] {
  const chosen = container && chooseContainer(all, container);
  const having = all.filter((pod) => !chosen || containersOf(pod.spec).some(({ name }) => name === chosen));
  const pods = worstPods(cluster.ctx, having);
  return pods.flatMap((pod) => {
    const ran = containersOf(pod.spec).flatMap(({ name }) => (hasRun(pod, name, previous) ? name : []));
    const names = chosen ? [chosen] : ran.length > 0 ? ran : [undefined];
    return names.map((name) => {
      const label = [pods.length > 1 && pod.metadata.name, names.length > 1 && name].filter(Boolean).join('/');
      return podLog(cluster, pod, { container: name, previous }, label || pod.metadata.name);
    });
  });
}

/** Every container that has run, in a namespace or in the whole cluster. */
export async function clusterLogs(
  cluster: Cluster,
  namespace: string | undefined,
  { previous }: LogChoice,
): Promise<LogSource[]> {
  return worstPodsFirst(await cluster.list<Pod>(PODS, { namespace })).flatMap((pod) => {
    const names = containersOf(pod.spec).flatMap(({ name }) => (hasRun(pod, name, previous) ? name : []));
    return names.map((container) => {
      const label = [!namespace && pod.metadata.namespace, pod.metadata.name, names.length > 1 && container];
      return podLog(cluster, pod, { container, previous }, label.filter(Boolean).join('/'));
    });
  });
}

function worstPods(ctx: Context, pods: readonly Pod[]): Pod[] {
  if (pods.length > MOST_PODS)
    ctx.note(`Read ${MOST_PODS} of ${pods.length} pods, problems first. For another, pass pod.`);
  return worstPodsFirst(pods).slice(0, MOST_PODS);
}
