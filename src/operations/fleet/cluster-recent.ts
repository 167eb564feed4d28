// What has lately happened to workloads that look well, and what they have written.
import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { ago, type Evidence, type Finding, labelOf } from '../../health/checks/finding.ts';
import { isTelling } from '../../health/checks/kubernetes-events.ts';
import { type ClusterFacts, servicesOf, type WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import { changedSources } from '../../health/checks/kubernetes-references.ts';
import { remarksOn, trafficOf } from '../../health/checks/kubernetes-settings.ts';
import { hasTrouble, leadsIn, leavesRoomForLeads, weightOf } from '../../health/checks/log-leads.ts';
import { isOlder, statusesOf } from '../../health/kubernetes.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { plural, some } from '../../output/format.ts';
import { DEPTHS, shortened } from './report.ts';
import type { Visit } from './sweep.ts';

const MOST_EVENTS = 3;

/** Its last change, restarts and warnings. */
export function recentOf(workload: WorkloadFacts, cluster: ClusterFacts): Evidence {
  const { object, pods, readyPods, running, verdict, jobs } = workload;
  const warnings = [object, ...readyPods.map((metadata) => ({ metadata }))]
    .flatMap((each) => cluster.eventsOf(each).filter(isTelling))
    .sort((a, b) => b.last - a.last);
  const [restarted] = pods.flatMap(({ pod }) => statusesOf(pod)).filter(({ lastState }) => lastState?.terminated);
  const { exitCode, reason, finishedAt } = restarted?.lastState?.terminated ?? {};
  const changed = new Set(changedSources(workload, cluster).map(({ outline }) => outline));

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
    ...remarksOn(workload, cluster),
    ...servicesOf(cluster, workload).map((service) => trafficOf(service, cluster)),
  ];
}

const LATELY_MS = 86_400_000;
const MOST_NOTED = 4;
const MOST_REMARKS = 6;

function noteSettings(ctx: Context, cluster: ClusterFacts): void {
  const remarks = cluster.workloads.flatMap((each) =>
    remarksOn(each, cluster).map((text) => ({ text, name: labelOf(each.subject) })),
  );
  const said = [
    ...Array.from(
      groupBy(remarks, ({ text }) => text),
      ([text, alike]) =>
        `${some(
          alike.map(({ name }) => name),
          3,
        )}: ${text}`,
    ),
    ...(cluster.services ?? []).flatMap((service) => trafficOf(service, cluster) ?? []),
  ];
  if (said.length > 0)
    ctx.note(
      `May matter: ${said.slice(0, MOST_REMARKS).join('; ')}${said.length > MOST_REMARKS ? '; for more, pass a name' : ''}`,
    );
}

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
  // Beside something that is plainly broken, the rest would only distract.
  const isBroken = findings.some(({ severity }) => severity !== 'warning');
  if (!isBroken) noteSettings(ctx, cluster);
  const explained = new Set(findings.flatMap((each) => (leavesRoomForLeads(each) ? [] : each.subject)));
  const telling = cluster.workloads.flatMap((workload) => {
    const studies = (cluster.studiesOf(workload) ?? []).map((study) => ({
      ...study,
      leads: study.leads.filter(({ last }) => !isOlder(last.time, LATELY_MS)),
    }));
    const weight = isBroken && !hasTrouble(studies) ? 0 : weightOf(studies);
    return weight > 0 && !explained.has(workload.subject) ? { subject: workload.subject, studies, weight } : [];
  });
  const noted = telling.sort((a, b) => b.weight - a.weight).slice(0, MOST_NOTED);
  for (const { subject, studies } of noted) {
    const said = leadsIn(studies, noted.length).map((text) => shortened(text, ctx.policy(), DEPTHS.narrowed.longest));
    ctx.note(`Lately, ${labelOf(subject)}: ${said.join('; ')}`);
  }
  const others = telling.slice(MOST_NOTED).flatMap(({ subject, weight }) => (weight > 1 ? labelOf(subject) : []));
  if (others.length > 0) ctx.note(`Less stands out in the logs of ${some(others, 5)}; pass one as name.`);
}
