// From the scheduler's count of nodes to the setting that rules them out.
import type { Node, Pod, Selector } from '../../model/kubernetes.ts';
import { CLAIMS, NODES } from '../../model/kubernetes-kinds.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { quantity } from '../../model/kubernetes-quantity.ts';
import { bytes, some } from '../../output/format.ts';
import type { Inventory } from './kubernetes-inventory.ts';

export const isForClaim = (reason: string): boolean => /persistentvolumeclaim|persistent volumes/i.test(reason);

function noRoom({ spec }: Pod, resource: string, nodes: readonly Node[]): string {
  const amounts = spec.containers.flatMap(({ resources }) => resources?.requests?.[resource] ?? []);
  const sizes = nodes.flatMap(({ status }) => (status?.allocatable ? (status.allocatable[resource] ?? '0') : []));
  const [largest] = sizes.sort((a, b) => quantity(b) - quantity(a));
  const wouldFit = amounts.reduce((sum, each) => sum + quantity(each), 0) <= quantity(largest);
  const crowded = `, but other pods have requested too much of it${spec.priority ? '' : ', and without a priorityClassName it displaces none'}`;
  return `no node has room for its ${resource} request${amounts.length > 0 ? ` of ${amounts.join(' + ')}` : ''}${largest ? ` (the largest has ${largest.endsWith('Ki') ? bytes(quantity(largest)) : largest}${wouldFit ? crowded : ''})` : ''}`;
}

function noSuchNode({ spec }: Pod, nodes: readonly Node[]): string {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const selectors: Selector[] = [{ matchLabels: spec.nodeSelector }, ...terms];
  const keys = selectors.flatMap(({ matchLabels = {}, matchExpressions = [] }) => [
    ...Object.keys(matchLabels),
    ...matchExpressions.map(({ key }) => key),
  ]);
  const offered = new Set(
    nodes.flatMap(({ metadata: { labels = {} } }) =>
      keys.flatMap((key) => (key in labels ? `${key}=${labels[key]}` : [])),
    ),
  );
  const hint = offered.size > 0 ? `nodes have ${some([...offered], 4)}` : 'no node has such a label';
  return `its ${spec.nodeSelector ? 'nodeSelector' : 'node affinity'} asks for ${selectors.map(selectorText).filter(Boolean).join(', ')}${nodes.length > 0 ? ` (${hint})` : ''}`;
}

function tainted(nodes: readonly Node[]): string {
  const taints = nodes.flatMap(({ spec }) => spec?.taints ?? []).filter(({ effect }) => effect !== 'PreferNoSchedule');
  const named = new Set(taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`));
  return `nodes have taints that it does not tolerate${named.size > 0 ? `: ${some([...named], 3)}` : ''}`;
}

function waitsForClaim({ spec, metadata: { namespace } }: Pod, reason: string, inventory: Inventory): string {
  const claims = spec.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []) ?? [];
  const missing = /persistentvolumeclaim "([^"]+)" not found/.exec(reason)?.[1];
  if (missing) return inventory.absence(CLAIMS, missing, namespace);
  const unbound = claims.filter((name) => inventory.find(CLAIMS, name, namespace)?.status?.phase !== 'Bound');
  return `its claim ${(unbound.length > 0 ? unbound : claims).join(' or ')} ${unbound.length > 0 ? 'is not bound' : 'is not free to use'}`;
}

export function whyUnschedulable(pod: Pod, reason: string, inventory: Inventory): string {
  const nodes = inventory.all<Node>(NODES);
  const causes = [
    ...Array.from(reason.matchAll(/Insufficient ([\w./-]*\w)/g), ([, resource = '']) => noRoom(pod, resource, nodes)),
    isForClaim(reason) && waitsForClaim(pod, reason, inventory),
    /node affinity\/selector|node selector/.test(reason) && noSuchNode(pod, nodes),
    /volume node affinity|PersistentVolume's node affinity/.test(reason) && 'its volume is tied to another node',
    /anti-affinity/.test(reason) &&
      'pod anti-affinity allows no second such pod on a node, and there are too few nodes',
    /pod affinity/.test(reason) && 'no node runs the pod that its pod affinity asks for',
    /topology spread/.test(reason) && 'its topology spread constraints cannot be met',
    /taint/.test(reason) && tainted(nodes),
    /were unschedulable/.test(reason) && 'nodes are cordoned',
    /Too many pods/.test(reason) && 'nodes run as many pods as they may',
    reason.includes('free ports') && 'its host port is taken',
  ];
  return causes.filter(Boolean).join('; ') || 'no node fits it';
}
