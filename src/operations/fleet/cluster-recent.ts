// What workloads that look well have lately written, and what has lately happened to them.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { isAlarming } from '../../health/checks/causes.ts';
import { ago, type Evidence, type Finding, labelOf } from '../../health/checks/finding.ts';
import { isTelling } from '../../health/checks/kubernetes-events.ts';
import type { ClusterFacts, WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import { changedSources } from '../../health/checks/kubernetes-references.ts';
import type { LoggedLine } from '../../health/checks/obstacles.ts';
import { isOlder, statusesOf } from '../../health/kubernetes.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { plural, some } from '../../output/format.ts';
import { podLog } from '../../toolkit/logs/kubernetes.ts';
import { type LogLine, maskLog, parseLog } from '../../toolkit/logs/lines.ts';
import { MOST_LINES_IN_ALL } from '../../toolkit/logs/read.ts';
import { type Searched, searchSource } from '../../toolkit/logs/search.ts';
import { inTime } from './cluster-objects.ts';
import { errorsIn } from './recent.ts';
import { DEPTHS, shortened } from './report.ts';
import type { Visit } from './sweep.ts';

const MOST_LOGS = 40;
const MOST_CONTAINERS = 3;
const FEWEST_LINES = 200;
const MOST_LINES = 3000;
const LINES_IN_ALL = 8000;
const MOST_EVENTS = 3;
/** With no more workloads than this, a log that was cut is searched for earlier errors. */
const MOST_SEARCHED = 5;
const ERRORS = { search: 'error|fatal|critical|panic|exception', context: 0, most: 50 };

/** The log of each workload's oldest pod, for as many as one call can afford. */
export async function readLogs(
  visit: Visit,
  workloads: readonly WorkloadFacts[],
): Promise<Map<WorkloadFacts, LoggedLine[]>> {
  const read = new Map<WorkloadFacts, LogLine[][]>();
  // The fewer logs there are, the further back each is read.
  const tail = Math.min(
    MOST_LINES,
    Math.max(FEWEST_LINES, Math.floor(LINES_IN_ALL / (workloads.length * visit.scope.environments.length))),
  );
  const readOne = async (workload: WorkloadFacts): Promise<void> => {
    const { running: pod } = workload;
    if (!pod) return;
    const logs = pod.spec.containers
      .slice(0, MOST_CONTAINERS)
      .map(async ({ name: container }) =>
        parseLog(await podLog(visit.cluster, pod, { container }).read({ tail }), container),
      );
    await Promise.all(logs).then(
      (all) => read.set(workload, all),
      () => undefined,
    );
  };
  await inTime(visit, () => pLimit(REQUESTS_AT_ONCE).map(workloads.slice(0, MOST_LOGS), readOne));
  const unread = workloads.filter((each) => !read.has(each)).map(({ subject }) => labelOf(subject));
  if (unread.length > 0) visit.unchecked.add(`the log of ${some(unread, 3)}`);
  const cut = [...read].flatMap(([workload, logs]) => (logs.some((log) => log.length >= tail) ? workload : []));
  const isFew = workloads.length * visit.scope.environments.length <= MOST_SEARCHED;
  const searched = isFew ? await Promise.all(cut.map((workload) => errorsOf(visit, workload))) : [];
  const earlier = new Map(cut.map((workload, index) => [workload, searched[index]]));
  const unsearched = cut.filter((workload) => !earlier.get(workload)).map(({ subject }) => labelOf(subject));
  if (unsearched.length > 0)
    visit.unchecked.add(`the log of ${some(unsearched, 3)} before its last ${tail} lines; logs with search reads on`);
  const policy = visit.ctx.policy();
  return new Map(
    Array.from(read, ([workload, logs]) => {
      const end = logs.flatMap((log) => maskLog(log, policy)).sort((a, b) => a.time.localeCompare(b.time));
      const before = earlier.get(workload)?.filter(({ time }) => time < (end[0]?.time ?? '')) ?? [];
      return [workload, [...before.map((line) => ({ ...line, isApart: true })), ...end]];
    }),
  );
}

/** The newest errors in the whole log of its main container. Undefined where there was no time to read it. */
async function errorsOf(visit: Visit, { running }: WorkloadFacts): Promise<LogLine[] | undefined> {
  if (!running) return undefined;
  const search = (): Promise<Searched> =>
    searchSource(podLog(visit.cluster, running), { tail: MOST_LINES_IN_ALL }, ERRORS, visit.ctx.policy());
  return (await inTime(visit, search).catch(() => undefined))?.lines;
}

/** Its last change, restarts, warnings and errors. */
export function recentOf(workload: WorkloadFacts, cluster: ClusterFacts): Evidence {
  const { object, pods, readyPods, running, verdict, jobs } = workload;
  const warnings = [object, ...readyPods.map((metadata) => ({ metadata }))]
    .flatMap((each) => cluster.eventsOf(each).filter(isTelling))
    .sort((a, b) => b.last - a.last);
  const [restarted] = pods.flatMap(({ pod }) => statusesOf(pod)).filter(({ lastState }) => lastState?.terminated);
  const { exitCode, reason, finishedAt } = restarted?.lastState?.terminated ?? {};
  const changed = new Set(changedSources(workload, cluster).map(({ outline }) => outline));
  const log = cluster.logOf(workload);
  return [
    cluster.rolloutOf(workload) ?? `created ${ago(object.metadata.creationTimestamp)}`,
    verdict.reason,
    verdict.state === 'ScaledToZero' && 'it is scaled to 0 replicas, so nothing of it runs',
    object.kind === 'CronJob' &&
      (jobs[0] ? `last run ${ago(jobs[0].metadata.creationTimestamp)}` : 'no run is on record'),
    running && `oldest pod created ${ago(running.metadata.creationTimestamp)}`,
    restarted &&
      `${plural(restarted.restartCount, 'restart')}, the last ${ago(finishedAt)} (exit ${exitCode} ${reason})`,
    ...[...changed].map(
      ({ kind, metadata, changedAt }) => `its ${kind} ${metadata.name} changed ${ago(changedAt)}, after it started`,
    ),
    ...warnings.slice(0, MOST_EVENTS).map(({ text }) => `event: ${text}`),
    warnings.length === 0 && 'no warning event',
    ...(log ? errorsIn(log) : []),
  ];
}

const LATELY_MS = 3_600_000;
const MOST_NOTED = 3;

/** For a call about a namespace: what is no fault by itself, and may yet be what the caller is after. */
export function noteLeads({ ctx, environment }: Visit, cluster: ClusterFacts, findings: readonly Finding[]): void {
  const faulty = new Set(findings.map(({ subject }) => subject));
  const quiet = cluster.workloads.filter(({ subject }) => !faulty.has(subject));
  const off = quiet.flatMap(({ subject, verdict, spec }) => {
    const isUnplaced = subject.kind === 'daemonset' && verdict.state === 'ScaledToZero';
    const how = isUnplaced
      ? `on no node${spec.nodeSelector ? `; nodeSelector ${selectorText({ matchLabels: spec.nodeSelector })}` : ''}`
      : { ScaledToZero: '0 replicas', Suspended: 'suspended' }[verdict.state];
    return how ? `${labelOf(subject)} (${how})` : [];
  });
  if (off.length > 0) ctx.note(`Switched off on ${environment.Name}: ${some(off)}.`);
  const erring = quiet.flatMap((workload) => {
    const errors = (cluster.logOf(workload) ?? []).filter(
      ({ time, text }) => !isOlder(time, LATELY_MS) && isAlarming(text),
    );
    return errors.length > 0 ? { subject: workload.subject, errors } : [];
  });
  for (const { subject, errors } of erring.sort((a, b) => b.errors.length - a.errors.length).slice(0, MOST_NOTED)) {
    const said = errorsIn(errors).map((text) => shortened(text, ctx.policy(), DEPTHS.narrowed.longest));
    ctx.note(`Lately, ${labelOf(subject)}: ${said.join('; ')}`);
  }
}
