import type { Autoscaler, Claim, DisruptionBudget, Ingress, KubeObject, Node } from '../../model/kubernetes.ts';
import {
  AUTOSCALERS,
  BUDGETS,
  CLAIMS,
  INGRESSES,
  isKind,
  NAMESPACES,
  NODES,
  WEBHOOKS,
} from '../../model/kubernetes-kinds.ts';
import { nodeVerdict, releaseVerdict } from '../kubernetes.ts';
import { engineCause } from './causes.ts';
import { ago, type Check, type Finding, labelOf, runChecks, type Subject } from './finding.ts';
import { unboundClaim } from './kubernetes-claims.ts';
import { warningsAbout } from './kubernetes-events.ts';
import { type ClusterFacts, inspectCall, subjectOf, type WorkloadFacts } from './kubernetes-facts.ts';
import { INGRESS_CHECKS } from './kubernetes-ingresses.ts';
import { deadWebhook, idleAutoscaler, unmetBudget } from './kubernetes-policies.ts';
import { danglingElsewhere } from './kubernetes-references.ts';
import { SERVICE_CHECKS } from './kubernetes-services.ts';
import { deletionStuck, ownStatus } from './kubernetes-status.ts';
import { checkWorkload } from './kubernetes-workloads.ts';

type Release = ClusterFacts['releases'][number];

const HELM_GIVES_UP_MS = 30 * 60_000;

const nodeTrouble: Check<Node> = (node) => {
  const { level, state, reason } = nodeVerdict(node);
  if (level !== 'fault') return undefined;
  const subject = subjectOf(node);
  const scarce = { MemoryPressure: 'memory', DiskPressure: 'disk space', PIDPressure: 'process ids' }[state];
  return {
    severity: 'critical',
    subject,
    problem: scarce ? `node pressure: ${state}` : `node ${state}`,
    evidence: [reason, node.spec?.unschedulable && 'cordoned'],
    cause: scarce ? `it is short of ${scarce}, and evicts pods` : 'its host, kubelet or network is down',
    next: inspectCall(subject),
  };
};

export const releaseSubject = ({ name, namespace }: Release): Subject => ({ kind: 'release', name, namespace });

const failedRelease: Check<Release> = (release) => {
  const { name, namespace, status, revision, chart, updated, description } = release;
  const { level } = releaseVerdict(status);
  const time = updated.replace(/^(\S+) (\S+) (\S+).*/, '$1T$2$3');
  const isStuck = level === 'warning' && Date.now() - Date.parse(time) > HELM_GIVES_UP_MS;
  if (level !== 'fault' && !isStuck) return undefined;
  return {
    severity: 'error',
    subject: releaseSubject(release),
    problem: isStuck ? `Helm release stuck in ${status}` : 'Helm release failed',
    evidence: [`revision ${revision} of ${chart}, ${ago(time)}`, description],
    cause: isStuck
      ? 'an operation was interrupted, and blocks the next'
      : (engineCause(description) ?? releaseGuess(description)),
    next: ['helm_list', { name, namespace }],
  };
};

const releaseGuess = (description = ''): string =>
  /timed out|deadline|not ready/.test(description)
    ? 'its workloads or hooks did not become ready'
    : 'the cluster rejected the chart, or a hook failed';

/** What is judged beside workloads, Services and releases. */
export const otherObjects = ({ inventory, custom, namespace }: ClusterFacts): KubeObject[] => [
  ...[INGRESSES, CLAIMS, AUTOSCALERS, BUDGETS, ...WEBHOOKS, ...(namespace ? [] : [NODES])].flatMap((kind) =>
    inventory.all(kind),
  ),
  ...inventory
    .all(NAMESPACES)
    .filter(({ metadata }) => metadata.deletionTimestamp && (namespace ?? metadata.name) === metadata.name),
  ...custom,
];

const involving = (finding: Finding, workloads: readonly WorkloadFacts[]): Finding => ({
  involves: workloads.map(({ subject }) => subject),
  ...finding,
});

export function checkCluster(cluster: ClusterFacts): Finding[] {
  const { inventory, services = [] } = cluster;
  const found = [
    ...runChecks([nodeTrouble], cluster.namespace ? [] : inventory.all<Node>(NODES), cluster),
    ...cluster.workloads.flatMap((workload) => checkWorkload(workload, cluster)),
    ...services.flatMap((service) =>
      runChecks(SERVICE_CHECKS, [service], cluster).map((each) => involving(each, service.selected)),
    ),
    ...danglingElsewhere(cluster),
    ...runChecks(INGRESS_CHECKS, inventory.all<Ingress>(INGRESSES), cluster),
    ...runChecks([unboundClaim], inventory.all<Claim>(CLAIMS), cluster),
    ...runChecks([unmetBudget], inventory.all<DisruptionBudget>(BUDGETS), cluster),
    ...runChecks(
      [deadWebhook],
      WEBHOOKS.flatMap((kind) => inventory.all(kind)),
      cluster,
    ),
    ...runChecks([ownStatus], cluster.custom, cluster),
    ...runChecks([failedRelease], cluster.releases, cluster),
  ];
  // The more general checks speak only of objects about which nothing has been said.
  const keyOf = (subject: Subject): string => `${subject.namespace}/${labelOf(subject)}`;
  const named = new Set(found.map(({ subject }) => keyOf(subject)));
  const others = [...otherObjects(cluster), ...services.map(({ object }) => object)];
  const general = (object: KubeObject): Finding | undefined =>
    deletionStuck(object) ??
    (isKind(object, AUTOSCALERS)
      ? idleAutoscaler(object as Autoscaler, cluster)
      : warningsAbout(object, subjectOf(object), cluster));
  return [
    ...found,
    ...runChecks(
      [general],
      others.filter((each) => !named.has(keyOf(subjectOf(each)))),
      cluster,
    ),
  ];
}
