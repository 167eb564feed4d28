// Why one pod is unwell. The first check that answers is taken.

import type { ContainerStatus } from '../../model/kubernetes.ts';
import { CONFIG_MAPS, NODES, SECRETS } from '../../model/kubernetes-kinds.ts';
import { type DataOutline, sourcesOf } from '../../model/kubernetes-sources.ts';
import { plural } from '../../output/format.ts';
import { CRASH_LOOP_RESTARTS } from '../container.ts';
import { containersOf, isOlder, statusesOf } from '../kubernetes.ts';
import { engineCause, exitGuess } from './causes.ts';
import { ago, type Finding } from './finding.ts';
import { isTelling } from './kubernetes-events.ts';
import type { EventFacts, PodFacts } from './kubernetes-facts.ts';
import type { Inventory } from './kubernetes-inventory.ts';
import { probeCause } from './kubernetes-probes.ts';
import { keyAbsence } from './kubernetes-references.ts';
import { isForClaim, whyUnschedulable } from './kubernetes-scheduling.ts';

/** The part of a finding that the pod tells. Its workload adds the rest. */
export type PodFault = Pick<Finding, 'problem' | 'evidence'> & Partial<Finding>;
type PodCheck = (pod: PodFacts, events: readonly EventFacts[], inventory: Inventory) => PodFault | undefined;

const RECENT_MS = 3_600_000;
const DUE_MS = 30_000;
const STUCK_FROM = 3;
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

const unschedulable: PodCheck = ({ pod, verdict }, _, inventory) => {
  const { state, level, reason = '' } = verdict;
  const { nodeName } = pod.spec;
  if (state === 'Pending' && nodeName && !pod.status?.conditions && inventory.lacks(NODES, nodeName))
    return {
      problem: 'bound to no node',
      evidence: [`nodeName ${nodeName}`],
      cause: inventory.absence(NODES, nodeName),
    };
  if (state !== 'Pending' || nodeName) return undefined;
  if (level === 'fault' && reason)
    return {
      problem: 'unschedulable',
      evidence: [reason],
      cause: whyUnschedulable(pod, reason, inventory),
      isEffect: isForClaim(reason),
    };
  if (!isOlder(pod.metadata.creationTimestamp, DUE_MS)) return undefined;
  const { schedulingGates, schedulerName } = pod.spec;
  return {
    problem: 'not scheduled',
    evidence: [`created ${ago(pod.metadata.creationTimestamp)}`],
    cause: schedulingGates?.length
      ? `it waits at the scheduling gate ${schedulingGates.map(({ name }) => name).join(', ')}`
      : `its scheduler ${schedulerName} has not looked at it, and may not be running`,
  };
};

const imagePull: PodCheck = (facts, events, inventory) => {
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
      ...(pod.spec.imagePullSecrets ?? []).map(
        ({ name = '' }) =>
          inventory.lacks(SECRETS, name, pod.metadata.namespace) &&
          `for imagePullSecrets, ${inventory.absence(SECRETS, name, pod.metadata.namespace)}`,
      ),
    ],
    cause: verdict.state.endsWith('InvalidImageName')
      ? 'the image name is malformed'
      : verdict.state.endsWith('NeverPull')
        ? 'its imagePullPolicy is Never, and the node does not have it'
        : (engineCause(error) ?? 'the registry does not give it'),
  };
};

const missingConfig: PodCheck = ({ pod, verdict }, events, inventory) => {
  // One that is mounted as a volume shows only in an event, while the pod waits.
  const unmounted = pod.status?.phase === 'Pending' && !verdict.container && eventOf(events, /^FailedMount$/, MISSING);
  const said = unmounted ? unmounted.message : verdict.state.endsWith('ConfigError') && verdict.reason;
  const [, kind, name, key, holderKind, holder = ''] = MISSING.exec(said || '') ?? [];
  const resource = /secret/i.test(kind ?? holderKind ?? '') ? SECRETS : CONFIG_MAPS;
  const { namespace } = pod.metadata;
  const fault = {
    severity: 'error',
    problem: `missing ${resource.kind}${key ? ' key' : ''}`,
    evidence: [said],
  } as const;
  if (!key) return name ? { ...fault, cause: inventory.absence(resource, name, namespace) } : undefined;
  const own = holder.replace(/.*\//, '');
  return {
    ...fault,
    cause: keyAbsence(resource, own, key, inventory.find<DataOutline>(resource, own, namespace)?.keys),
  };
};

const refusedAsRoot: PodCheck = (facts) => {
  const { reason = '' } = facts.verdict;
  if (!/runAsNonRoot|non-root policy/.test(reason)) return undefined;
  return {
    problem: 'may not run as root',
    evidence: [which(facts), reason.replace(/ \(pod: .*/, '')],
    cause: reason.includes('non-numeric')
      ? 'runAsNonRoot is set, and its image names its user by a name; set runAsUser to the number'
      : 'runAsNonRoot is set, and it would run as root; set another runAsUser, or use an image that does',
  };
};

const notText: PodCheck = (facts) => {
  const { reason = '', container } = facts.verdict;
  const secrets = sourcesOf(facts.pod.spec).filter(
    (each) => each.resource === SECRETS && each.way === 'variables' && each.container === container,
  );
  if (secrets.length === 0 || !/invalid UTF-8|nul byte/i.test(reason)) return undefined;
  return {
    problem: 'a variable is not text',
    evidence: [which(facts), reason],
    cause: `a value in the Secret ${[...new Set(secrets.map(({ name }) => name))].join(' or ')} is binary, as when plain text is put under data without base64`,
  };
};

const crash: PodCheck = (facts, events) => {
  const { pod, verdict } = facts;
  const status = statusOf(facts);
  const last = status?.state?.terminated ?? status?.lastState?.terminated;
  if (!status || !last) return undefined;
  const isLoop = /(CrashLoopBackOff|RunContainerError|PostStartHookError)$/.test(verdict.state);
  const hasEnded =
    verdict.level === 'fault' && verdict.container !== undefined && status.state?.terminated !== undefined;
  const own = events.filter(({ container = status.name }) => container === status.name);
  const probe = status.restartCount > 0 ? eventOf(own, /^Unhealthy$/, /^(Liveness|Startup)/) : undefined;
  const isForMemory = last.reason === 'OOMKilled';
  // A crash or two may be a wait for a database. Being killed is not.
  const restartsOften =
    (status.restartCount >= CRASH_LOOP_RESTARTS || probe !== undefined || isForMemory) &&
    !isOlder(last.finishedAt, RECENT_MS);
  if (!isLoop && !hasEnded && !(restartsOften && verdict.level !== 'idle')) return undefined;
  const reading = probe && probeCause(pod.spec, probe);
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
      reading?.probe,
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
  const hook = eventOf(own, /^FailedPostStartHook$/);
  if (hook)
    return {
      ...fault,
      evidence: [...fault.evidence, hook.message],
      cause: 'its postStart hook fails, so it is killed',
    };
  return probe
    ? {
        ...fault,
        problem: `${problem}: failing probe`,
        cause: reading?.cause,
        guess: reading?.guess ?? 'it is killed for failing its liveness or startup probe',
      }
    : fault;
};

const failingProbe: PodCheck = (facts, events) => {
  const { pod, verdict } = facts;
  const probe = eventOf(events, /^Unhealthy$/);
  if (verdict.state !== 'NotReady' || !verdict.container || (!probe && verdict.level !== 'fault')) return undefined;
  const reading = probeCause(pod.spec, probe ?? { message: '', container: verdict.container });
  return {
    problem: 'failing probe',
    evidence: [which(facts), reading?.probe, probe?.text ?? verdict.reason],
    cause: reading?.cause,
    guess: reading?.guess ?? 'the program does not answer its probe, or the probe has the wrong port or path',
    log: { pod, container: verdict.container },
  };
};

const slowInit: PodCheck = ({ pod, verdict }) => {
  const init = pod.status?.initContainerStatuses?.find(({ state, ready }) => state?.running && !ready);
  if (!verdict.state.startsWith('Init:') || !init || !isOlder(init.state?.running?.startedAt, DUE_MS)) return undefined;
  const { command = [], args = [] } = pod.spec.initContainers?.find(({ name }) => name === init.name) ?? {};
  return {
    problem: 'init container does not finish',
    evidence: [
      `${init.name} started ${ago(init.state?.running?.startedAt)}`,
      `it runs ${[...command, ...args].join(' ') || "its image's command"}`,
    ],
    guess: 'it waits for something',
    log: { pod, container: init.name },
  };
};

/** Whatever else the verdict calls a fault, such as a pod stuck in ContainerCreating or Terminating. */
const otherFault: PodCheck = ({ pod, verdict }, events) => {
  const event = eventOf(events.filter(isTelling), /^Failed(?!Scheduling)|NotReady/);
  const isStuck = pod.status?.phase === 'Pending' && event !== undefined && event.count >= STUCK_FROM;
  const isHeld = Boolean(pod.metadata.finalizers?.length) && isOlder(pod.metadata.deletionTimestamp, DUE_MS);
  if (verdict.level !== 'fault' && !isStuck && !isHeld) return undefined;
  const volume = /for volume "([^"]+)"/.exec(event?.message ?? '')?.[1];
  const otherwise = verdict.state === 'Terminating' ? 'a finalizer or its node holds it' : 'its node cannot run it';
  return {
    problem: `pod ${verdict.state}`,
    evidence: [verdict.reason, event?.text],
    cause: volume
      ? `its volume ${volume} cannot be mounted`
      : (engineCause(`${verdict.reason} ${event?.message}`) ??
        (verdict.container ? 'the runtime refuses its settings' : otherwise)),
  };
};

const POD_CHECKS = [
  evicted,
  unschedulable,
  imagePull,
  missingConfig,
  refusedAsRoot,
  notText,
  crash,
  failingProbe,
  slowInit,
  otherFault,
];

export function podFault(pod: PodFacts, events: readonly EventFacts[], inventory: Inventory): PodFault | undefined {
  for (const check of POD_CHECKS) {
    const fault = check(pod, events, inventory);
    if (fault) return fault;
  }
  return undefined;
}
