// Why one pod is unwell. The first check that answers is taken.

import type { ContainerStatus } from '../../model/kubernetes.ts';
import { plural } from '../../output/format.ts';
import { CRASH_LOOP_RESTARTS } from '../container.ts';
import { containersOf, statusesOf } from '../kubernetes.ts';
import { engineCause, exitGuess } from './causes.ts';
import { ago, type Finding } from './finding.ts';
import type { EventFacts, PodFacts } from './kubernetes-facts.ts';

/** The part of a finding that the pod tells. Its workload adds the rest. */
export type PodFault = Pick<Finding, 'problem' | 'evidence'> & Partial<Finding>;
type PodCheck = (pod: PodFacts, events: readonly EventFacts[]) => PodFault | undefined;

const RECENT_MS = 3_600_000;
const MISSING = /(secret|configmap) "([^"]+)" not found|couldn't find key (\S+) in (Secret|ConfigMap) (\S+)/i;

const eventOf = (events: readonly EventFacts[], reason: RegExp, message = /./): EventFacts | undefined =>
  events.find((event) => reason.test(event.reason) && message.test(event.message));

function statusOf({ pod, verdict }: PodFacts): ContainerStatus | undefined {
  const statuses = statusesOf(pod);
  return (
    statuses.find(({ name }) => name === verdict.container) ??
    statuses.toSorted((a, b) => b.restartCount - a.restartCount)[0]
  );
}

/** Only a pod of several containers needs to say which. */
const which = (facts: PodFacts): string | false =>
  containersOf(facts.pod.spec).length > 1 && `container ${statusOf(facts)?.name}`;

const evicted: PodCheck = ({ verdict }) => {
  if (verdict.state !== 'Evicted') return undefined;
  const resource = /low on resource: ([\w-]+)/.exec(verdict.reason ?? '')?.[1];
  const cause = /exceed/i.test(verdict.reason ?? '')
    ? 'it used more local storage than its limit'
    : 'its node was under pressure';
  return {
    problem: 'evicted',
    evidence: [verdict.reason],
    cause: resource ? `its node ran low on ${resource}` : cause,
  };
};

const unschedulable: PodCheck = ({ pod, verdict }) => {
  const { state, level, reason = '' } = verdict;
  if (state !== 'Pending' || level !== 'fault' || pod.spec.nodeName) return undefined;
  const claims = pod.spec.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);
  const isForClaim = /persistentvolumeclaim|persistent volumes/i.test(reason);
  const lacking = Array.from(reason.matchAll(/Insufficient ([\w./-]*\w)/g), ([, resource = '']) => {
    const amounts = pod.spec.containers.flatMap(({ resources }) => resources?.requests?.[resource] ?? []);
    return `no node has room for its ${resource} request${amounts.length > 0 ? ` of ${amounts.join(' + ')}` : ''}`;
  });
  const causes = [
    ...lacking,
    isForClaim && `its claim ${claims?.join(' or ')} is ${reason.includes('" not found') ? 'missing' : 'not bound'}`,
    /affinity|selector/.test(reason) && 'its node selector or affinity rules nodes out',
    /taint|were unschedulable/.test(reason) && 'nodes are tainted or cordoned',
    reason.includes('free ports') && 'its host port is taken',
  ];
  return {
    problem: 'unschedulable',
    evidence: [reason],
    cause: causes.filter(Boolean).join('; ') || 'no node fits it',
    isEffect: isForClaim,
  };
};

const imagePull: PodCheck = (facts, events) => {
  const { pod, verdict } = facts;
  if (!/Image/.test(verdict.state)) return undefined;
  const image = containersOf(pod.spec).find(({ name }) => name === verdict.container)?.image;
  const error = eventOf(events, /^Failed$/, /pull image/)?.message ?? verdict.reason ?? '';
  return {
    problem: 'image cannot be pulled',
    // The error repeats the image at each of its layers; the last says why.
    evidence: [
      `image ${image}`,
      error
        .split(`${image}`)
        .at(-1)
        ?.replace(/^"?:? ?/, '') || verdict.state,
    ],
    cause: verdict.state.endsWith('InvalidImageName')
      ? 'the image name is malformed'
      : (engineCause(error) ?? 'the registry does not give it'),
  };
};

const missingConfig: PodCheck = ({ pod, verdict }, events) => {
  // One that is mounted as a volume shows only in an event, while the pod waits.
  const unmounted = pod.status?.phase === 'Pending' && !verdict.container && eventOf(events, /^FailedMount$/, MISSING);
  const said = unmounted ? unmounted.message : verdict.state.endsWith('ConfigError') && verdict.reason;
  const [, kind, name, key, holderKind, holder] = MISSING.exec(said || '') ?? [];
  if (!name && !key) return undefined;
  const noun = /secret/i.test(kind ?? holderKind ?? '') ? 'Secret' : 'ConfigMap';
  return {
    severity: 'error',
    problem: `missing ${noun}${key ? ' key' : ''}`,
    evidence: [said],
    cause: key
      ? `the ${noun} ${holder} has no key ${key}`
      : `the ${noun} ${name} does not exist in ${pod.metadata.namespace}`,
  };
};

const crash: PodCheck = (facts, events) => {
  const { pod, verdict } = facts;
  const status = statusOf(facts);
  const last = status?.state?.terminated ?? status?.lastState?.terminated;
  if (!status || !last) return undefined;
  const isLoop = verdict.state.endsWith('CrashLoopBackOff');
  const hasEnded =
    verdict.level === 'fault' && verdict.container !== undefined && status.state?.terminated !== undefined;
  const restartsOften =
    status.restartCount >= CRASH_LOOP_RESTARTS && Date.now() - Date.parse(last.finishedAt ?? '') < RECENT_MS;
  const probe = status.restartCount > 0 ? eventOf(events, /^Unhealthy$/, /^(Liveness|Startup)/) : undefined;
  if (!isLoop && !hasEnded && !(restartsOften && verdict.level !== 'idle')) return undefined;
  const isForMemory = last.reason === 'OOMKilled';
  const limit = containersOf(pod.spec).find(({ name }) => name === status.name)?.resources?.limits?.memory;
  const problem = isLoop ? 'crash loop' : hasEnded ? 'crashed' : 'restarted recently';
  const fault: PodFault = {
    severity: isLoop || hasEnded ? 'error' : 'warning',
    problem,
    evidence: [
      which(facts),
      `exit ${last.exitCode}${isForMemory ? ' OOMKilled' : ''}`,
      last.message?.trim(),
      status.restartCount > 0 && plural(status.restartCount, 'restart'),
      `ended ${ago(last.finishedAt)}`,
      probe?.message,
    ],
    output: last.message,
    guess: exitGuess(last.exitCode),
    // While it waits or has ended, the current log is that of the run that failed.
    log: { pod, container: status.name, previous: status.state?.running !== undefined },
  };
  if (isForMemory)
    return {
      ...fault,
      problem: `${problem}: out of memory`,
      cause: limit ? `it needs more than its memory limit of ${limit}` : 'its node ran out of memory',
    };
  return probe
    ? {
        ...fault,
        problem: `${problem}: failing probe`,
        guess: 'it is killed for failing its liveness or startup probe',
      }
    : fault;
};

const failingProbe: PodCheck = (facts, events) => {
  const { pod, verdict } = facts;
  const probe = eventOf(events, /^Unhealthy$/);
  if (verdict.state !== 'NotReady' || !verdict.container || (!probe && verdict.level !== 'fault')) return undefined;
  return {
    problem: 'failing probe',
    evidence: [which(facts), probe?.text ?? verdict.reason],
    guess: 'the program does not answer its probe, or the probe has the wrong port or path',
    log: { pod, container: verdict.container },
  };
};

const slowInit: PodCheck = ({ pod, verdict }) => {
  const init = pod.status?.initContainerStatuses?.find(({ state, ready }) => state?.running && !ready);
  if (verdict.level !== 'fault' || !verdict.state.startsWith('Init:') || !init) return undefined;
  return {
    problem: 'init container does not finish',
    evidence: [`${init.name} started ${ago(init.state?.running?.startedAt)}`],
    guess: 'it waits for something',
    log: { pod, container: init.name },
  };
};

/** Whatever else the verdict calls a fault, such as a pod stuck in ContainerCreating or Terminating. */
const otherFault: PodCheck = ({ verdict }, events) => {
  if (verdict.level !== 'fault') return undefined;
  const event = eventOf(events, /^Failed|NotReady/);
  return {
    problem: `pod ${verdict.state}`,
    evidence: [verdict.reason, event?.text],
    cause:
      engineCause(`${verdict.reason} ${event?.message}`) ??
      (verdict.state === 'Terminating' ? 'a finalizer or its node holds it' : 'its node cannot run it'),
  };
};

const POD_CHECKS = [evicted, unschedulable, imagePull, missingConfig, crash, failingProbe, slowInit, otherFault];

export function podFault(pod: PodFacts, events: readonly EventFacts[]): PodFault | undefined {
  return POD_CHECKS.map((check) => check(pod, events)).find(Boolean);
}
