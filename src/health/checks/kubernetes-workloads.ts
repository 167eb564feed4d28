import { groupBy } from '../../base/collections.ts';
import type { Workload } from '../../model/kubernetes.ts';
import { some } from '../../output/format.ts';
import { isPod, isProblem, readyOf, replicasOf, workloadOf, workloadVerdict } from '../kubernetes.ts';
import { worthKeeping } from './causes.ts';
import { ago, type Check, type Finding, labelOf, type Peer, runChecks } from './finding.ts';
import { addressesOf } from './kubernetes-addresses.ts';
import { isTelling, warningsAboutWorkload } from './kubernetes-events.ts';
import {
  type ClusterFacts,
  inspectCall,
  type PodFacts,
  serviceState,
  servicesOf,
  type WorkloadFacts,
  workloadState,
} from './kubernetes-facts.ts';
import { brokenLinks } from './kubernetes-links.ts';
import { causeInLog, failingInLog } from './kubernetes-logs.ts';
import { podFault } from './kubernetes-pods.ts';
import { danglingInWorkload, outdatedConfig } from './kubernetes-references.ts';
import { slipsIn } from './kubernetes-slips.ts';
import { failingLog } from './log-leads.ts';
import { storedMask } from './variables.ts';

type WorkloadCheck = Check<WorkloadFacts, ClusterFacts>;

const MOST_EVENTS = 3;

function findingOf(
  workload: WorkloadFacts,
  cluster: ClusterFacts,
  more: Pick<Finding, 'problem' | 'evidence'> & Partial<Finding>,
): Finding {
  const { subject, verdict, images } = workload;
  const own = servicesOf(cluster, workload);
  return {
    severity: 'error',
    subject,
    next: inspectCall(subject),
    ...more,
    evidence: [verdict.replicas && `${readyOf(verdict.replicas)} ready`, ...more.evidence],
    details: [
      ...(more.details ?? []),
      ...own.map((service) => `${labelOf(service.subject)} has ${serviceState(service)}`),
      cluster.rolloutOf(workload) ?? `image ${images.join(', ')}`,
    ],
  };
}

function podFinding(facts: PodFacts, workload: WorkloadFacts, cluster: ClusterFacts): Finding | undefined {
  const events = cluster.eventsOf(facts.pod).filter(isTelling);
  const fault = podFault(facts, events, cluster.inventory);
  if (!fault) return undefined;
  const { name, namespace } = facts.pod.metadata;
  const newestOfEachReason = [...groupBy(events, ({ reason }) => reason).values()].flatMap(([newest]) => newest ?? []);
  const log = fault.log && 'pod' in fault.log && !fault.cause ? fault.log : undefined;
  return findingOf(workload, cluster, {
    severity: facts.verdict.level === 'fault' ? 'error' : 'warning',
    causeInLog: (lines) => causeInLog(lines, workload, cluster),
    ...fault,
    problem: isHalfRolledOut(workload) ? `rollout stuck: ${fault.problem}` : fault.problem,
    details: [`pod ${name}`, ...newestOfEachReason.slice(0, MOST_EVENTS).map(({ text }) => `event: ${text}`)],
    ...(log && { next: ['logs', { pod: name, namespace, previous: log.previous || undefined }] }),
  });
}

/** Pods of the version before are still there, beside new ones. */
function isHalfRolledOut({ object, jobs }: WorkloadFacts): boolean {
  if (isPod(object) || object.kind === 'CronJob' || jobs.length > 0) return false;
  const { present, updated } = replicasOf(object);
  return updated > 0 && present > updated;
}

/** The Services that it names in its variables or commands, and any other that is down. */
function peersOf(workload: WorkloadFacts, cluster: ClusterFacts): Peer[] {
  const { services = [] } = cluster;
  const addressed = new Set(addressesOf(workload, cluster).map(({ host }) => host));
  const peers = services
    .filter(({ selected, readyEndpoints }) => readyEndpoints !== undefined && !selected.includes(workload))
    .map((service): Peer => {
      const { name, namespace } = service.subject;
      const hosts = ['', '.svc', '.svc.cluster.local'].map((domain) => `${name}.${namespace}${domain}`);
      if (namespace === workload.subject.namespace) hosts.push(name);
      const [behind] = service.selected;
      const isUp = service.readyEndpoints !== 0;
      return {
        subject: (!isUp && behind?.subject) || service.subject,
        hosts,
        isNeeded: hosts.some((host) => addressed.has(host)),
        level: isUp ? 'ok' : behind?.verdict.level === 'idle' ? 'idle' : 'fault',
        state: !isUp && behind ? workloadState(behind) : serviceState(service),
      };
    });
  return worthKeeping(peers);
}

const podsOfJob = ({ pods }: WorkloadFacts, job: Workload): PodFacts[] =>
  pods.filter(({ pod }) => workloadOf(pod) === `job/${job.metadata.name}`);

/** Only the last run that ended counts. */
const failedJob: WorkloadCheck = (workload, cluster) => {
  const runs = workload.jobs.map((job) => ({ job, verdict: workloadVerdict(job) }));
  const last = runs.find(({ verdict }) => verdict.state === 'Failed' || verdict.state === 'Complete');
  if (last?.verdict.state !== 'Failed' || workload.verdict.state === 'Suspended') return undefined;
  const { job, verdict } = last;
  const lastSuccess = isPod(workload.object) ? undefined : workload.object.status?.lastSuccessfulTime;
  if ((lastSuccess ?? '') > (job.metadata.creationTimestamp ?? '') || hasSuccessor(job, cluster)) return undefined;
  const [pod] = podsOfJob(workload, job);
  const told =
    (pod && podFinding(pod, workload, cluster)) ??
    findingOf(workload, cluster, { problem: '', evidence: [], cause: verdict.reason });
  const run = `${job === workload.object ? 'started' : `run ${job.metadata.name},`} ${ago(job.metadata.creationTimestamp)}`;
  return { ...told, severity: 'error', problem: 'Job failed', evidence: [verdict.reason, run, ...told.evidence] };
};

/** Pipelines make a Job for each run, all named from one prefix. */
function hasSuccessor({ metadata }: Workload, { workloads }: ClusterFacts): boolean {
  const prefixOf = (of: object): unknown => 'generateName' in of && of.generateName;
  return workloads.some(
    ({ object: { metadata: other }, verdict }) =>
      verdict.state === 'Complete' &&
      prefixOf(metadata) &&
      prefixOf(other) === prefixOf(metadata) &&
      other.namespace === metadata.namespace &&
      (other.creationTimestamp ?? '') >= (metadata.creationTimestamp ?? ''),
  );
}

/** A pod that failed for good is history once its workload has made up for it. */
function currentPods(workload: WorkloadFacts): readonly PodFacts[] {
  const { pods, jobs, verdict } = workload;
  const isMadeUp = verdict.level !== 'fault' && verdict.state !== 'Degraded';
  if (jobs.length === 0) return isMadeUp ? pods.filter(({ pod }) => pod.status?.phase !== 'Failed') : pods;
  return jobs
    .filter((job) => workloadVerdict(job).state === 'Running')
    .flatMap((job) => podsOfJob(workload, job).slice(0, 1));
}

const REFUSERS: readonly (readonly [sign: RegExp, cause: string])[] = [
  [/quota.*must specify/i, "the namespace's quota demands requests or limits that they do not set"],
  [/quota/i, "the namespace's quota does not allow them"],
  [/PodSecurity/, "they break the namespace's Pod Security level"],
  [/(maximum|minimum) \S+ usage per|limit to request ratio/, "they are outside the namespace's LimitRange"],
  [/service ?account/i, 'their ServiceAccount does not exist'],
  [/no PriorityClass|RuntimeClass .* not found/, 'the class that they name does not exist'],
  [/failed calling webhook/, 'an admission webhook does not answer'],
  [/admission webhook|AdmissionPolicy/, 'an admission policy denies them'],
];

/** A Deployment says so in its status; other kinds only in events. */
const cannotCreatePods: WorkloadCheck = (workload, cluster) => {
  const { object, verdict } = workload;
  const isShort = isProblem(verdict) && verdict.state !== 'Failed';
  const isJobWithoutPods = verdict.state === 'Running' && workload.podCount === 0;
  const event =
    isShort || isJobWithoutPods ? cluster.eventsOf(object).find(({ reason }) => reason === 'FailedCreate') : undefined;
  const said = verdict.state === 'FailedCreate' ? verdict.reason : event?.message;
  if (!said) return undefined;
  const cause = REFUSERS.find(([sign]) => sign.test(said))?.[1] ?? 'the cluster refuses them';
  return findingOf(workload, cluster, { problem: 'pods cannot be created', evidence: [said], cause });
};

/** For a fault that no other check explains. */
const stalled: WorkloadCheck = (workload, cluster) => {
  const { verdict, jobs, pods } = workload;
  if (verdict.level !== 'fault' || jobs.length > 0) return undefined;
  if (verdict.state === 'Unavailable')
    return findingOf(workload, cluster, {
      severity: 'warning',
      problem: 'no replica is ready',
      evidence: [
        pods[0] && `pod ${pods[0].verdict.state}, created ${ago(pods[0].pod.metadata.creationTimestamp)}`,
        pods[0]?.verdict.reason,
      ],
      cause: workload.spec.readinessGates?.length
        ? 'it may wait for the controller behind its readiness gate'
        : 'it may still be starting',
    });
  return findingOf(workload, cluster, {
    problem: verdict.state === 'Terminating' ? 'deletion stuck' : 'rollout stuck',
    evidence: [verdict.reason],
    cause: verdict.state === 'Terminating' ? 'a finalizer holds it' : 'its new pods do not become ready in time',
  });
};

const pausedMidway: WorkloadCheck = (workload, cluster) => {
  const { object } = workload;
  if (isPod(object) || !object.spec.paused) return undefined;
  const { updated, wanted } = replicasOf(object);
  if (updated >= wanted) return undefined;
  return findingOf(workload, cluster, {
    severity: 'warning',
    problem: 'rollout paused',
    evidence: [`${updated} of ${wanted} pods run its present template`],
    cause: 'spec.paused holds its last change back',
  });
};

const failuresInLog: WorkloadCheck = (workload, cluster) => {
  const { subject } = workload;
  const { kind, name, namespace } = subject;
  const target = kind === 'pod' ? { pod: name } : { workload: labelOf(subject) };
  return failingLog(subject, cluster.studiesOf(workload) ?? [], ['logs', { ...target, namespace }]);
};

const maskInVariables: WorkloadCheck = ({ subject, variables }) => storedMask(subject, variables, inspectCall(subject));

/** One finding for each kind of problem. A name that may be a host elsewhere counts only once something fails. */
function linkFindings(workload: WorkloadFacts, cluster: ClusterFacts, isFailing: boolean): Finding[] {
  if (workload.verdict.level === 'idle') return [];
  const links = brokenLinks(workload, cluster).filter(({ isDoubtful }) => isFailing || !isDoubtful);
  return Array.from(
    groupBy(links, ({ problem }) => problem),
    ([problem, alike]) =>
      findingOf(workload, cluster, {
        severity: 'warning',
        problem,
        evidence: [],
        involves: alike.flatMap(({ involves = [] }) => involves),
        cause: some([...new Set(alike.map(({ cause }) => cause))], 2),
      }),
  );
}

/** What is wrong although its pods say nothing of it. A log or an event that only repeats another finding is left out. */
function whileRunning(workload: WorkloadFacts, cluster: ClusterFacts): Finding[] {
  const logged = failingInLog(workload, cluster);
  const links = linkFindings(workload, cluster, false);
  const [link, ...more] = links;
  const confirmed: Finding[] =
    link && logged && link.cause === logged.cause
      ? [{ ...link, severity: 'error', evidence: logged.evidence }, ...more]
      : [...links, ...(logged ? [logged] : [])];
  const found = [...danglingInWorkload(workload, cluster), ...slipsIn(workload, cluster), ...confirmed];
  return found.length > 0 ? found : runChecks([stalled, warningsAboutWorkload, failuresInLog], [workload], cluster);
}

export function checkWorkload(workload: WorkloadFacts, cluster: ClusterFacts): Finding[] {
  const failures = [
    ...currentPods(workload).flatMap((pod) => podFinding(pod, workload, cluster) ?? []),
    ...runChecks([failedJob, cannotCreatePods], [workload], cluster),
  ];
  const always = runChecks([outdatedConfig, pausedMidway, maskInVariables], [workload], cluster);
  if (failures.length === 0) return [...whileRunning(workload, cluster), ...always];
  const peers = peersOf(workload, cluster);
  const links = linkFindings(
    workload,
    cluster,
    failures.some(({ log, cause }) => log && !cause),
  );
  const dangling = [...danglingInWorkload(workload, cluster), ...slipsIn(workload, cluster)];
  // A pod stops at the first thing that it lacks. The others would come up one by one.
  const explained = failures.map((failure): Finding => {
    const further = [...dangling, ...links].filter(({ cause }) => cause && !failure.cause?.includes(cause));
    const isWaiting = failure.log !== undefined && 'pod' in failure.log && failure.log.pod.status?.phase === 'Pending';
    return {
      ...failure,
      peers,
      guess: (isWaiting && links[0]?.cause) || failure.guess,
      evidence: [...failure.evidence, ...further.map(({ cause }) => `also, ${cause}`)],
    };
  });
  return [...explained, ...always];
}
