import type { KubeEvent, KubeObject } from '../../model/kubernetes.ts';
import { EVENTS } from '../../model/kubernetes-kinds.ts';
import { fieldIs } from '../../model/kubernetes-objects.ts';
import { age } from '../../output/format.ts';
import { orMissing } from '../failure.ts';
import type { Cluster } from './cluster.ts';

export const lastSeen = ({ series, lastTimestamp, eventTime, metadata }: KubeEvent): string =>
  series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '';

/** An object's events, newest first. A key that may not read events gets none. */
export async function eventsOf(cluster: Cluster, { kind, metadata }: KubeObject): Promise<KubeEvent[]> {
  // The kubelet reports a node's events under its name, not its uid.
  const fields =
    kind === 'Node'
      ? `involvedObject.kind=Node,${fieldIs('involvedObject.name', metadata.name)}`
      : fieldIs('involvedObject.uid', metadata.uid ?? '');
  const events = await orMissing(
    cluster.list<KubeEvent>(EVENTS, { namespace: metadata.namespace ?? 'default', fields }),
    403,
  );
  return (events ?? []).reverse().sort((a, b) => lastSeen(b).localeCompare(lastSeen(a)));
}

/** "2m ago Warning BackOff ×12: Back-off restarting failed container". */
export function describeEvent(event: KubeEvent): string {
  const count = event.series?.count ?? event.count ?? 1;
  const what = `${event.type === 'Warning' ? 'Warning ' : ''}${event.reason}${count > 1 ? ` ×${count}` : ''}`;
  return `${age(lastSeen(event))} ago ${what}: ${event.message?.trim().replace(/ in pod \S+\([\da-f-]{36}\)/, '')}`;
}

/** The newest warning about an object: often the only place that says why it waits. */
export async function lastWarning(cluster: Cluster, object: KubeObject): Promise<string | undefined> {
  const events = await eventsOf(cluster, object);
  // The kubelet repeats its DNS warnings for every pod, and they hold nothing up.
  return events.find(({ type, reason = '' }) => type === 'Warning' && !reason.includes('DNS'))?.message?.trim();
}
