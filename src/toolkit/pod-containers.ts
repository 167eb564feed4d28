import { containersOf } from '../health/kubernetes.ts';
import type { Pod } from '../model/kubernetes.ts';
import { pick } from './pick.ts';

/** The container named, or else the one that kubectl would take. */
export function chooseContainer(pods: readonly Pod[], wanted: string | undefined): string {
  const [{ metadata, spec }] = pods as [Pod];
  if (!wanted)
    return metadata.annotations?.['kubectl.kubernetes.io/default-container'] ?? spec.containers[0]?.name ?? '';
  const names = new Set(pods.flatMap((pod) => containersOf(pod.spec).map(({ name }) => name)));
  return pickContainer([...names], wanted);
}

export const pickContainer = (names: readonly string[], wanted: string): string =>
  pick(names, wanted, { noun: 'container of the pod', listTool: 'k8s_inspect', name: String, id: String });
