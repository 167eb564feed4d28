import { podVerdict, statusesOf } from '../../health/kubernetes.ts';
import type { Pod } from '../../model/kubernetes.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';

export const isRunningIn = (pod: Pod, container: string): boolean =>
  statusesOf(pod).some(({ name, state }) => name === container && state?.running);

/** A healthy pod, or else one in which the container runs, or else the first. */
export function bestPod(pods: readonly Pod[], container: string): Pod {
  const running = pods.filter((pod) => isRunningIn(pod, container));
  return running.find((pod) => podVerdict(pod).level === 'ok') ?? running[0] ?? (pods[0] as Pod);
}

export const describeContainer = ({ environment }: Cluster, { metadata }: Pod, container: string): string =>
  `${container} of pod ${metadata.name} in ${metadata.namespace} on ${environment.Name}`;
