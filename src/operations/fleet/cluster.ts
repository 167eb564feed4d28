// Reads all else that the Kubernetes checks need. Details are read only where something looks wrong or is asked about.
import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Subject } from '../../health/checks/finding.ts';
import { otherObjects, releaseSubject } from '../../health/checks/kubernetes.ts';
import { isTelling } from '../../health/checks/kubernetes-events.ts';
import type { ClusterFacts, EventFacts, Running, WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import { subjectOf } from '../../health/checks/kubernetes-facts.ts';
import { behindIngress, hostsOf } from '../../health/checks/kubernetes-ingresses.ts';
import { Inventory, type Listing } from '../../health/checks/kubernetes-inventory.ts';
import { calledBy } from '../../health/checks/kubernetes-links.ts';
import { isPod, objectVerdict, releaseVerdict } from '../../health/kubernetes.ts';
import type { KubeEvent } from '../../model/kubernetes.ts';
import { CLAIMS, EVENTS, INGRESSES, isKind, NODES, SERVICES, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import { age } from '../../output/format.ts';
import { getRelease, listReleases } from '../../portainer/helm/releases.ts';
import { describeEvent, lastSeen } from '../../portainer/kubernetes/events.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import { imagesOf, type Revision, revisionsOf } from '../../portainer/kubernetes/revisions.ts';
import type { CloseLooks } from './close-look.ts';
import { readLogs } from './cluster-logs.ts';
import { listPointedTo, listUsual, lookClosely } from './cluster-objects.ts';
import { recentOf } from './cluster-recent.ts';
import { readVariables } from './cluster-variables.ts';
import type { Visit } from './sweep.ts';
import { bestFits, type Thing } from './thing.ts';
import { readRunning, runningThings } from './workloads.ts';

const MOST_ASKED = 12;

export interface SeenCluster extends ClusterFacts {
  /** The workloads that the call names, by their own name or through a Service. */
  readonly asked: ReadonlySet<WorkloadFacts>;
}

export async function readCluster(
  visit: Visit,
  name: string | undefined,
  closeLooks: CloseLooks,
): Promise<SeenCluster> {
  const { namespace } = visit.scope;
  // Portainer is slow to list releases, so nothing else waits for them.
  const releases = readReleases(visit);
  const [running, usual, warnings] = await Promise.all([
    readRunning(visit),
    listUsual(visit),
    readEvents(visit, 'type=Warning'),
  ]);
  const { workloads, services } = running;
  const subjects = [...workloads, ...(services ?? [])].map(({ subject }) => subject);
  const named = new Set(name === undefined ? [] : bestFits(subjects, name));
  const behind = new Set(services?.flatMap(({ subject, selected }) => (named.has(subject) ? selected : [])));
  const asked = workloads.filter((each) => named.has(each.subject) || behind.has(each));
  const called = asked.flatMap((each) => calledBy(each, running));
  // The name may be that of a custom object, which only a close look finds.
  const isClose = closeLooks.isSmall(visit) || closeLooks.isGiven(visit, subjects);
  // The cluster's own parts log much that does no harm.
  const isWorthReading = ({ subject }: WorkloadFacts): boolean =>
    isClose && (namespace !== undefined || subject.namespace !== 'kube-system');
  const hasWarning = ({ uid }: { uid?: string }): boolean => warnings.get(uid)?.some(isTelling) ?? false;
  const hasUnbound = usual.some(
    ({ resource, objects }) => resource === CLAIMS && objects?.some(({ status }) => status?.phase !== 'Bound'),
  );
  const [pointedTo, close, claimEvents, rollouts, logs, variables] = await Promise.all([
    listPointedTo(visit, running, usual),
    isClose ? lookClosely(visit) : undefined,
    hasUnbound ? readEvents(visit, `involvedObject.kind=${CLAIMS.kind}`) : undefined,
    readRollouts(visit, asked.slice(0, MOST_ASKED)),
    readLogs(visit, name === undefined ? workloads.filter(isWorthReading) : [...new Set([...asked, ...called])], name),
    readVariables(visit, name === undefined && namespace !== undefined ? workloads : asked),
    concealSecrets(
      visit,
      workloads.filter(({ pods, readyPods }) => pods.length > 0 || readyPods.some(hasWarning)),
    ),
  ]);
  const ofServices: Listing = {
    resource: SERVICES,
    objects: close?.allServices ?? services?.map(({ object }) => object),
  };
  return {
    ...running,
    asked: new Set(asked),
    inventory: new Inventory([
      ...usual,
      ...pointedTo,
      ...(close?.listings ?? []),
      ofServices,
      ...workloadListings(running),
    ]),
    ...variables,
    custom: close?.custom ?? [],
    releases: await releases,
    namespace,
    // A key that has only some namespaces lists no Service of the others.
    seesServicesIn: (each) =>
      each === namespace ||
      (!visit.cluster.isConfined && (namespace === undefined || close?.allServices !== undefined)) ||
      workloads.some(({ subject }) => subject.namespace === each),
    eventsOf: ({ kind, metadata }) =>
      claimEvents?.get(metadata.uid) ?? warnings.get(kind === NODES.kind ? metadata.name : metadata.uid) ?? [],
    rolloutOf: (workload) => rollouts.get(workload),
    logOf: (workload) => logs.ends.get(workload),
    studiesOf: (workload) => logs.studies.get(workload),
  };
}

const workloadListings = ({ workloads, hasAllWorkloads }: Running): Listing[] =>
  (hasAllWorkloads ? WORKLOADS : []).map((resource) => ({
    resource,
    objects: workloads.flatMap(({ object }) => (isKind(object, resource) ? object : [])),
  }));

export function clusterThings(cluster: SeenCluster): Thing[] {
  const lately = new Map(
    cluster.workloads.map((each): [Subject, Partial<Thing>] => [
      each.subject,
      {
        studies: cluster.studiesOf(each),
        ...(cluster.asked.has(each) && {
          recent: recentOf(each, cluster),
          calls: calledBy(each, cluster).map(({ subject }) => subject),
        }),
      },
    ]),
  );
  return [
    ...runningThings(cluster).map((thing) => ({ ...thing, ...lately.get(thing.subject) })),
    ...otherObjects(cluster).map((each) => ({
      subject: { ...subjectOf(each), aliases: isKind(each, INGRESSES) ? hostsOf(each) : undefined },
      state: objectVerdict(each).state,
      behind: isKind(each, INGRESSES) ? behindIngress(each, cluster) : undefined,
    })),
    ...cluster.releases.map((each) => ({ subject: releaseSubject(each), state: each.status })),
  ];
}

/** By the uid of what they are about. The kubelet reports a node's under its name. */
async function readEvents(visit: Visit, fields: string): Promise<Map<string | undefined, EventFacts[]>> {
  const read = visit.cluster.collect(EVENTS, { namespace: visit.scope.namespace, fields }, (event: KubeEvent) => {
    const { involvedObject: about, reason = '', message = '', firstTimestamp, eventTime } = event;
    return {
      key: about.kind === NODES.kind ? about.name : about.uid,
      reason,
      message: message.trim(),
      text: describeEvent(event),
      count: event.series?.count ?? event.count ?? 1,
      first: Date.parse(firstTimestamp ?? eventTime ?? lastSeen(event)),
      last: Date.parse(lastSeen(event)),
      container: /\{(.+)\}/.exec(about.fieldPath ?? '')?.[1],
    };
  });
  const events = (await visit.optional('events', read)) ?? [];
  return groupBy(
    events.reverse().sort((a, b) => b.last - a.last),
    ({ key }) => key,
  );
}

/** A probe's output or a termination message may repeat a secret of the pod. */
async function concealSecrets(visit: Visit, suspects: readonly WorkloadFacts[]): Promise<void> {
  const started = suspects.flatMap(
    ({ pods, running }) => pods.find(({ verdict }) => verdict.restarts !== undefined)?.pod ?? running ?? [],
  );
  await pLimit(REQUESTS_AT_ONCE).map(started, (pod) =>
    visit.optional('Secrets to mask', concealPodSecrets(visit.ctx, visit.environment, pod)),
  );
}

async function readReleases(visit: Visit): Promise<ClusterFacts['releases']> {
  const { ctx, environment, scope } = visit;
  const releases = (await visit.optional('Helm releases', listReleases(ctx, environment, scope.namespace))) ?? [];
  return pLimit(REQUESTS_AT_ONCE).map(releases, async (release) => {
    if (releaseVerdict(release.status).level !== 'fault') return release;
    const read = getRelease(visit.cluster, release);
    return { ...release, description: (await visit.optional('why a Helm release failed', read))?.info?.description };
  });
}

async function readRollouts(
  visit: Visit,
  workloads: readonly WorkloadFacts[],
): Promise<Map<WorkloadFacts, string | undefined>> {
  const described = await pLimit(REQUESTS_AT_ONCE).map(workloads, async (workload) => {
    const { object } = workload;
    const revisions = isPod(object) ? [] : await visit.optional('rollouts', revisionsOf(visit.cluster, object));
    return [workload, describeRollout(revisions ?? [])] as const;
  });
  return new Map(described);
}

function describeRollout([now, before]: readonly Revision[]): string | undefined {
  if (!now) return undefined;
  const [images, earlier] = [now, before].map((revision) => revision && imagesOf(revision.template));
  const change = earlier === images ? ', unchanged' : `, was ${earlier}`;
  return `rollout: revision ${now.number}, made ${age(now.created)} ago, image ${images}${before ? change : ''}`;
}
