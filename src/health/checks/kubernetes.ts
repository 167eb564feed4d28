import type { Claim, Node } from '../../model/kubernetes.ts';
import { nodeVerdict, objectVerdict, releaseVerdict } from '../kubernetes.ts';
import { engineCause } from './causes.ts';
import { ago, type Check, type Finding, labelOf, runChecks, type Subject } from './finding.ts';
import {
  type ClusterFacts,
  type Ingress,
  inspectCall,
  type ServiceFacts,
  subjectOf,
  workloadState,
} from './kubernetes-facts.ts';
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

const noEndpoints: Check<ServiceFacts> = ({ subject, object, readyEndpoints, selected }) => {
  const meant = selected.filter(({ verdict, object }) => verdict.level !== 'idle' && object.kind !== 'CronJob');
  if (readyEndpoints !== 0 || (selected.length > 0 && meant.length === 0)) return undefined;
  const selector = Object.entries(object.spec.selector ?? {}).map((pair) => pair.join('='));
  const found = {
    subject,
    problem: 'Service has no endpoints',
    evidence: [`selector ${selector}`],
    next: inspectCall(subject),
  };
  const behind = meant.find(({ verdict }) => verdict.level !== 'ok');
  if (!behind)
    return {
      ...found,
      severity: 'error',
      cause: meant.length > 0 ? 'its pods have no port of the name in targetPort' : 'its selector matches no pod',
    };
  const state = workloadState(behind);
  return {
    ...found,
    severity: behind.pods.some(({ verdict }) => verdict.level === 'fault') ? 'error' : 'warning',
    peers: [{ subject: behind.subject, hosts: [], isNeeded: true, level: 'fault', state }],
  };
};

const ingressToNothing: Check<Ingress, ClusterFacts> = (ingress, { services }) => {
  if (!services) return undefined;
  const subject = subjectOf(ingress);
  const { defaultBackend, rules = [] } = ingress.spec ?? {};
  const backends = [defaultBackend, ...rules.flatMap(({ http }) => http?.paths?.map(({ backend }) => backend))];
  const effects = new Set<string>();
  const causes = backends.flatMap((backend) => {
    const { name, port } = backend?.service ?? {};
    // AWS's controller reads such a backend from an annotation.
    if (!name || port?.name === 'use-annotation') return [];
    const service = services.find((each) => each.subject.name === name && each.subject.namespace === subject.namespace);
    if (!service) return `the Service ${name} does not exist`;
    const { type, ports = [] } = service.object.spec;
    const hasPort = ports.some((each) => (port?.name ? each.name === port.name : each.port === port?.number));
    if (!hasPort && type !== 'ExternalName') return `the Service ${name} has no port ${port?.name ?? port?.number}`;
    if (noEndpoints(service, undefined)?.severity !== 'error') return [];
    const effect = `it depends on ${labelOf(service.subject)}: no endpoints`;
    effects.add(effect);
    return effect;
  });
  if (causes.length === 0) return undefined;
  return {
    severity: 'error',
    subject,
    problem: 'Ingress leads to nothing',
    evidence: [`${causes.length} of ${backends.filter(Boolean).length} backends`],
    cause: [...new Set(causes)].join('; '),
    isEffect: causes.every((cause) => effects.has(cause)),
    next: inspectCall(subject),
  };
};

const unboundClaim: Check<Claim, ClusterFacts> = (claim, cluster) => {
  const { state } = objectVerdict(claim);
  const [event] = cluster.eventsOf(claim);
  if (state !== 'Pending' && state !== 'Lost') return undefined;
  // Many storage classes make a volume only once a pod needs it.
  if (/^WaitFor/.test(event?.reason ?? '')) return undefined;
  const subject = subjectOf(claim);
  const hasFailed = state === 'Lost' || /Failed/.test(event?.reason ?? '');
  const pending = /storageclass.* not found/.test(event?.message ?? '')
    ? 'its storage class does not exist'
    : 'no volume fits it, and none was provisioned';
  return {
    severity: hasFailed ? 'error' : 'warning',
    subject,
    problem: 'claim not bound',
    evidence: [`${state}, created ${ago(claim.metadata.creationTimestamp)}`, event?.message],
    cause: state === 'Lost' ? 'its volume was deleted' : pending,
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

export function checkCluster(cluster: ClusterFacts): Finding[] {
  return [
    ...runChecks([nodeTrouble], cluster.nodes, cluster),
    ...cluster.workloads.flatMap((workload) => checkWorkload(workload, cluster)),
    ...runChecks([noEndpoints], cluster.services ?? [], cluster),
    ...runChecks([ingressToNothing], cluster.ingresses, cluster),
    ...runChecks([unboundClaim], cluster.claims, cluster),
    ...runChecks([failedRelease], cluster.releases, cluster),
  ];
}
