// Containers and Swarm services that no longer match their stack's file.
import { groupBy } from '../../base/collections.ts';
import { differences, type Running, withUnseenVariables } from '../../compose/drift.ts';
import { projectOf } from '../../compose/project.ts';
import { servicesOf } from '../../compose/services.ts';
import type { ContainerFacts } from './docker-facts.ts';
import type { Evidence, Finding, NextCall } from './finding.ts';
import type { StackFacts } from './stacks.ts';
import type { ServiceFacts } from './swarm.ts';

export interface Member {
  readonly facts: ContainerFacts | ServiceFacts;
  /** Undefined where they were not read. */
  readonly settings?: Running;
}

export function checkDrift(
  { subject: { name: stack }, source: stored }: StackFacts,
  members: readonly Member[],
): Finding[] {
  if (!stored) return [];
  const source = withUnseenVariables(stored);
  const { services, partial, mayHaveMore } = projectOf(source);
  const wanted = new Map(servicesOf(source).map(({ name, replicas }) => [name, replicas]));
  return [...groupBy(members, ({ facts }) => facts.subject.service ?? '')].flatMap(([service, replicas]) => {
    if (partial.has(service) || (!services.has(service) && (mayHaveMore || services.size === 0))) return [];
    return replicas.flatMap(({ facts, settings }, index): Finding | Finding[] => {
      const common = { severity: 'warning', subject: facts.subject, replicaOf: `${stack}/${service}` } as const;
      if (!services.has(service))
        return 'summary' in facts && facts.summary.State !== 'running' ? [] : { ...common, ...stray(stack) };
      const count = 'service' in facts ? facts.service.Spec.Mode?.Replicated?.Replicas : replicas.length;
      const written = wanted.get(service);
      const scaled =
        index === 0 &&
        count !== undefined &&
        written &&
        count !== written &&
        `replicas: ${count}, but ${written} in the file`;
      const others = settings ? differences(settings, { stack, source }) : [];
      const repair: NextCall = ['stack_update', { stack, recreate: true, services: [service] }];
      const drifted = (problem: string, evidence: Evidence, next: NextCall): Finding => ({
        ...common,
        problem,
        evidence,
        cause: 'it was changed outside the file: write the change there to keep it',
        first: 'To discard it:',
        next,
      });
      // A redeploy keeps the count that a Swarm service was scaled to.
      const scaleBack: NextCall =
        'service' in facts ? ['service_update', { service: facts.subject.name, replicas: written }] : repair;
      return [
        ...(others.length > 0
          ? [
              drifted(
                "differs from its stack's file",
                others.map(({ setting, how }) => `${setting}: ${how}`),
                repair,
              ),
            ]
          : []),
        ...(scaled ? [drifted("scaled away from its stack's file", [scaled], scaleBack)] : []),
      ];
    });
  });
}

const stray = (stack: string): Pick<Finding, 'problem' | 'evidence' | 'cause' | 'next'> => ({
  problem: "not in its stack's file",
  evidence: [],
  cause: 'it was dropped from the file and left running, or added by hand',
  next: ['stack_inspect', { stack }],
});
