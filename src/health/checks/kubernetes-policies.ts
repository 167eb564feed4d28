// Autoscalers, disruption budgets and admission webhooks that cannot do their job.
import { groupBy } from '../../base/collections.ts';
import { remembering } from '../../compose/remembering.ts';
import type { Autoscaler, DisruptionBudget, KubeObject, Selector } from '../../model/kubernetes.ts';
import { BUDGETS, SERVICES } from '../../model/kubernetes-kinds.ts';
import { kindAndName, selectorAmong, selectorText } from '../../model/kubernetes-objects.ts';
import type { WebhookConfiguration } from '../../model/kubernetes-policies.ts';
import { plural } from '../../output/format.ts';
import { conditionOf } from '../kubernetes.ts';
import { type Check, type Finding, labelOf } from './finding.ts';
import {
  type ClusterFacts,
  findService,
  inspectCall,
  nearestLabels,
  subjectOf,
  type WorkloadFacts,
  workloadsIn,
} from './kubernetes-facts.ts';
import { ownStatus } from './kubernetes-status.ts';

const about = (object: KubeObject): Pick<Finding, 'subject' | 'next'> => ({
  subject: subjectOf(object),
  next: inspectCall(subjectOf(object)),
});

export const idleAutoscaler: Check<Autoscaler, ClusterFacts> = (autoscaler, cluster) => {
  const { scaleTargetRef, metrics = [], maxReplicas } = autoscaler.spec;
  const named = kindAndName(scaleTargetRef);
  const target = workloadsIn(cluster, autoscaler.metadata.namespace).find(({ subject }) => labelOf(subject) === named);
  if (target?.verdict.level === 'idle') return undefined;
  const told = ownStatus(autoscaler);
  const found = {
    ...about(autoscaler),
    involves: target && [target.subject],
    severity: 'error',
    problem: 'autoscaler cannot scale',
  } as const;
  for (const { resource } of conditionOf(autoscaler, 'ScalingActive')?.status === 'True' ? [] : metrics) {
    if (resource?.target?.type !== 'Utilization') continue;
    // A limit alone sets the request too.
    const bare = target?.spec.containers.find(
      ({ resources }) => !(resources?.requests?.[resource.name] ?? resources?.limits?.[resource.name]),
    );
    const isDefaulted = target?.running?.spec.containers.every(({ resources }) => resources?.requests?.[resource.name]);
    if (bare && !isDefaulted)
      return {
        ...found,
        evidence: [told?.cause],
        cause: `it scales on ${resource.name} use against requests, and the container ${bare.name} of ${named} requests no ${resource.name}`,
      };
  }
  if (told) {
    const lacksServer =
      /could not find the requested resource|unable to handle the request|no known available metric/.test(
        told.cause ?? '',
      );
    return lacksServer
      ? {
          ...found,
          evidence: [`target ${named}`, told.cause],
          cause: 'the cluster serves no such metrics: its metrics server or adapter is missing or down',
        }
      : { ...told, ...found, evidence: [`target ${named}`, ...told.evidence] };
  }
  const limited = conditionOf(autoscaler, 'ScalingLimited');
  if (limited?.status !== 'True' || limited.reason !== 'TooManyReplicas') return undefined;
  return {
    ...found,
    severity: 'warning',
    problem: 'autoscaler at its maximum',
    evidence: [`target ${named}`],
    cause: `the load asks for more than maxReplicas ${maxReplicas}`,
  };
};

interface Coverage {
  coveredBy(selector: Selector): WorkloadFacts[];
  readonly budgets: ReadonlyMap<WorkloadFacts, readonly { readonly budget: DisruptionBudget }[]>;
}

const coverages = new WeakMap<ClusterFacts, (namespace: string | undefined) => Coverage>();

/** Which budget covers which workload, worked out once for all budgets of a namespace. */
function coverageIn(cluster: ClusterFacts, namespace: string | undefined): Coverage {
  const of =
    coverages.get(cluster) ??
    remembering((place: string | undefined): Coverage => {
      const coveredBy = selectorAmong(workloadsIn(cluster, place), ({ podLabels }) => podLabels);
      const pairs = cluster.inventory
        .within<DisruptionBudget>(BUDGETS, place)
        .flatMap((budget) =>
          (budget.spec.selector ? coveredBy(budget.spec.selector) : []).map((workload) => ({ budget, workload })),
        );
      return { coveredBy, budgets: groupBy(pairs, ({ workload }) => workload) };
    });
  coverages.set(cluster, of);
  return of(namespace);
}

export const unmetBudget: Check<DisruptionBudget, ClusterFacts> = (budget, cluster) => {
  const { metadata, spec, status: { expectedPods = 0, desiredHealthy = 0 } = {} } = budget;
  const { selector, minAvailable, maxUnavailable } = spec;
  // An operator keeps such a budget on purpose, and moves the pod itself.
  if (!selector || metadata.ownerReferences?.length) return undefined;
  const { coveredBy, budgets } = coverageIn(cluster, metadata.namespace);
  const covered = coveredBy(selector);
  const found = { ...about(budget), involves: covered.map(({ subject }) => subject), severity: 'warning' } as const;
  if (expectedPods === 0) {
    if (covered.length > 0 || !cluster.hasAllWorkloads || !budget.status) return undefined;
    return {
      ...found,
      problem: 'budget protects nothing',
      evidence: [
        `selector ${selectorText(selector)}`,
        nearestLabels(selector, workloadsIn(cluster, metadata.namespace)),
      ],
      cause: 'its selector matches no pod',
    };
  }
  const rule = minAvailable === undefined ? `maxUnavailable ${maxUnavailable}` : `minAvailable ${minAvailable}`;
  const evidence = [`covers ${covered.map(({ subject }) => labelOf(subject)).join(', ') || selectorText(selector)}`];
  if (desiredHealthy >= expectedPods)
    return {
      ...found,
      problem: desiredHealthy > expectedPods ? 'budget can never be met' : 'budget allows no eviction',
      evidence,
      cause: `${rule} with ${plural(expectedPods, 'pod')} lets none go, so a node drain waits for ever`,
    };
  const rival = covered
    .flatMap((workload) => budgets.get(workload) ?? [])
    .find((other) => other.budget.metadata.name > metadata.name)?.budget;
  return (
    rival && {
      ...found,
      problem: 'budgets overlap',
      evidence,
      cause: `${rival.metadata.name} covers the same pods, and a pod with two budgets cannot be evicted`,
    }
  );
};

export const deadWebhook: Check<WebhookConfiguration, ClusterFacts> = (configuration, cluster) => {
  for (const {
    name,
    failurePolicy,
    clientConfig: { service },
  } of configuration.webhooks ?? []) {
    if (!service) continue;
    const isMissing = cluster.inventory.lacks(SERVICES, service.name, service.namespace);
    if (!isMissing && findService(cluster, service.name, service.namespace)?.readyEndpoints !== 0) continue;
    const isSkipped = failurePolicy === 'Ignore';
    return {
      ...about(configuration),
      severity: isSkipped ? 'warning' : 'error',
      problem: 'webhook leads to nothing',
      evidence: [`${name} ${isSkipped ? 'is skipped' : 'refuses every change that it covers'}`],
      cause: isMissing
        ? cluster.inventory.absence(SERVICES, service.name, service.namespace)
        : `the Service ${service.name} in ${service.namespace} has no endpoints`,
      isEffect: !isMissing,
    };
  }
  return undefined;
};
