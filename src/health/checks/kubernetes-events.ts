// Warnings that keep coming about something in which no other check found a fault.
import type { KubeObject } from '../../model/kubernetes.ts';
import { engineCause } from './causes.ts';
import type { Finding, Subject } from './finding.ts';
import { type ClusterFacts, type EventFacts, inspectCall, type WorkloadFacts } from './kubernetes-facts.ts';
import { probeCause } from './kubernetes-probes.ts';

const REPEATED = 3;
const JUST_NOW_MS = 90_000;
// After 25 events about one object, Kubernetes records one in five minutes.
const BURST = 25;
const THROTTLED_MS = 6 * 60_000;
const STARTING_MS = 5 * 60_000;
/** These come for pods that work, and for a CronJob that was run by hand. */
const HARMLESS = /DNS|FailedToRetrieveImagePullSecret|UnexpectedJob/;

export const isTelling = ({ reason }: EventFacts): boolean => !HARMLESS.test(reason);

/** It has come several times, and at its pace it has not stopped. */
function goesOn(event: EventFacts): boolean {
  const { count, first, last } = event;
  const patience = count >= BURST ? THROTTLED_MS : Math.max(JUST_NOW_MS, (2 * (last - first)) / (count - 1));
  return count >= REPEATED && isTelling(event) && Date.now() - last < patience;
}

/** When its status last turned for the better. What came before that is over. */
function settledAt({ status }: KubeObject): number {
  if (status?.phase === 'Bound') return Number.POSITIVE_INFINITY;
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  return Math.max(
    0,
    ...conditions.map((each) => (each?.status === 'True' && Date.parse(each.lastTransitionTime ?? '')) || 0),
  );
}

function repeating(subject: Subject, event: EventFacts, cause?: string): Finding {
  return {
    severity: 'warning',
    subject,
    problem: `repeated warning: ${event.reason}`,
    evidence: [event.text],
    cause: cause ?? engineCause(event.message) ?? 'see the event',
    next: inspectCall(subject),
  };
}

export function warningsAbout(object: KubeObject, subject: Subject, cluster: ClusterFacts): Finding | undefined {
  const isOver = (event: EventFacts): boolean => event.last <= settledAt(object) && !/Resize/.test(event.reason);
  const event = cluster.eventsOf(object).find((each) => goesOn(each) && !isOver(each));
  return event && repeating(subject, event);
}

export function warningsAboutWorkload(workload: WorkloadFacts, cluster: ClusterFacts): Finding | undefined {
  const { subject, object, spec, verdict, readyPods } = workload;
  if (verdict.level === 'idle') return undefined;
  for (const { uid, createdAt, readyAt } of readyPods) {
    // A pod that flaps is ready again after each failure, so only a failure at its start is over by that.
    const isOver = ({ last, reason }: EventFacts): boolean =>
      last <= readyAt && (reason !== 'Unhealthy' || last - createdAt < STARTING_MS);
    const event = cluster.eventsOf({ metadata: { uid } }).find((each) => goesOn(each) && !isOver(each));
    if (event)
      return repeating(subject, event, event.reason === 'Unhealthy' ? probeCause(spec, event)?.cause : undefined);
  }
  const hasItsPods = verdict.level === 'ok' && verdict.replicas !== undefined;
  return hasItsPods ? undefined : warningsAbout(object, subject, cluster);
}
