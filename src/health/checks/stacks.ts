import { unsetVariables } from '../../compose/check.ts';
import { servicesOf } from '../../compose/services.ts';
import { slotsOf } from '../../compose/slots.ts';
import { readTree } from '../../compose/tree.ts';
import type { StackSource } from '../../compose/variables.ts';
import { some } from '../../output/format.ts';
import type { Verdict } from '../verdict.ts';
import { engineCause } from './causes.ts';
import type { ContainerFacts } from './docker-facts.ts';
import { awaitedJobs } from './docker-peers.ts';
import { type Check, type Finding, type NextCall, runChecks, type Subject } from './finding.ts';
import type { ServiceFacts } from './swarm.ts';
import { storedMask, type Variables } from './variables.ts';

export interface StackFacts {
  readonly subject: Subject;
  readonly verdict: Verdict;
  /** Why its last deploy failed. */
  readonly error?: string;
  /** For an edge stack, whose agent reports only when it deploys: its containers were seen, and are well. */
  readonly runsNow?: boolean;
  readonly variables: Variables;
  /** When its record last changed, and by whom. */
  readonly lastChange?: string;
  /** Where its file was read. */
  readonly source?: StackSource;
  /** Its containers or Swarm services. Undefined where they were not seen. */
  readonly members?: readonly (ContainerFacts | ServiceFacts)[];
}

const inspectCall = ({ kind, name }: Subject): NextCall =>
  kind === 'stack' ? ['stack_inspect', { stack: name }] : ['edge_stack_list', { name }];
const containersIn = ({ members = [] }: StackFacts): ContainerFacts[] => members.filter((each) => 'summary' in each);

const failedDeploy: Check<StackFacts> = ({ subject, verdict, error, runsNow }) => {
  if (verdict.level !== 'fault') return undefined;
  const redeploy: NextCall = ['edge_stack_save', { name: subject.name, redeploy: true }];
  if (runsNow)
    return {
      ...{ severity: 'warning', subject, problem: 'deploy reported as failed', evidence: [error] },
      cause: 'containers of it run now, perhaps of an earlier version; its agent reports again only when it deploys',
      next: redeploy,
    };
  return {
    severity: 'error',
    subject,
    problem: 'deploy failed',
    evidence: [error],
    cause: engineCause(error) ?? 'the engine rejected the stack',
    ...(subject.kind === 'stack'
      ? { next: inspectCall(subject) }
      : { first: 'Once that is put right:', next: redeploy }),
  };
};

const missingServices: Check<StackFacts> = (stack) => {
  const { subject, verdict, source, members } = stack;
  if (verdict.level !== 'ok' || !members) return undefined;
  // A job that has done its work may well have been pruned.
  const accounted = new Set([
    ...members.map((each) => each.subject.service),
    ...containersIn(stack).flatMap(awaitedJobs),
  ]);
  const wanted = source ? servicesOf(source).filter(({ replicas }) => replicas > 0) : undefined;
  const missing = wanted?.flatMap(({ name }) => (accounted.has(name) ? [] : name));
  if (missing ? missing.length === 0 : members.length > 0) return undefined;
  return {
    severity: 'error',
    subject,
    problem: 'services missing',
    evidence: [
      missing ? `not there: ${some(missing)} (${missing.length} of ${wanted?.length})` : 'none is there',
      'Portainer has the stack as active',
    ],
    cause: 'they were removed, by hand or by an update that failed',
    next: inspectCall(subject),
  };
};

/** A repository may hold a .env that we cannot see, so a git stack's variable counts only if it arrived empty. */
function emptyVariables(stack: StackFacts, source: StackSource): string[] {
  const unset = unsetVariables(source);
  if (!source.isFileFixed || unset.length === 0) return unset;
  const arrivedEmpty = slotsOf(readTree(source.file), source.type).filter(({ service, name }) =>
    stack.members?.some(
      ({ subject, variables }) =>
        subject.service === service && variables.some(([key, value]) => key === name && !value),
    ),
  );
  return unset.filter((name) => arrivedEmpty.some(({ text }) => text === `\${${name}}` || text === `$${name}`));
}

const unsetVariable: Check<StackFacts> = (stack) => {
  const names = stack.source ? emptyVariables(stack, stack.source) : [];
  if (names.length === 0) return undefined;
  return {
    severity: 'warning',
    subject: stack.subject,
    problem: 'a variable resolves to nothing',
    evidence: [`the file uses ${some(names.map((name) => `\${${name}}`))} with no value and no default`],
    cause: 'it was never set, or an update dropped the variables',
    next: inspectCall(stack.subject),
  };
};

const maskInVariables: Check<StackFacts> = ({ subject, variables, source }) => {
  const slots = source?.file.includes('REDACTED') ? slotsOf(readTree(source.file), source.type) : [];
  const written = slots.map(({ name = 'image', text = '' }) => [name, text] as const);
  return storedMask(subject, [...variables, ...written], inspectCall(subject));
};

export function checkStacks(stacks: readonly StackFacts[]): Finding[] {
  return runChecks([failedDeploy, missingServices, unsetVariable, maskInVariables], stacks, undefined);
}
