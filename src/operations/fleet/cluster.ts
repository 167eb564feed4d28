// Reads all else that the Kubernetes checks need. Events and details are read only where something looks wrong.
import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { ClusterFacts, EventFacts, Ingress, WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import { isPod, releaseVerdict } from '../../health/kubernetes.ts';
import type { Claim, KubeEvent, KubeObject, Node } from '../../model/kubernetes.ts';
import { CLAIMS, EVENTS, INGRESSES, NODES } from '../../model/kubernetes-kinds.ts';
import { age } from '../../output/format.ts';
import { getRelease, listReleases } from '../../portainer/helm/releases.ts';
import { describeEvent, lastSeen } from '../../portainer/kubernetes/events.ts';
import { concealPodSecrets } from '../../portainer/kubernetes/pods.ts';
import { imagesOf, type Revision, revisionsOf } from '../../portainer/kubernetes/revisions.ts';
import type { Visit } from './sweep.ts';
import { nameFit } from './thing.ts';
import { listKind, readRunning } from './workloads.ts';

export async function readCluster(visit: Visit, name: string | undefined): Promise<ClusterFacts> {
  // Portainer is slow to list releases, so nothing else waits for them.
  const releases = readReleases(visit);
  const [running, ingresses = [], claims = [], nodes = []] = await Promise.all([
    readRunning(visit),
    listKind<Ingress>(visit, INGRESSES),
    listKind<Claim>(visit, CLAIMS),
    visit.scope.namespace === undefined ? listKind<Node>(visit, NODES) : [],
  ]);
  const suspects = running.workloads.filter(
    ({ verdict, pods }) =>
      ['fault', 'warning'].includes(verdict.level) || verdict.state === 'Running' || pods.length > 0,
  );
  const unbound = claims.filter(({ status }) => status?.phase !== 'Bound');
  const [warnings, claimEvents, rollouts] = await Promise.all([
    readEvents(
      visit,
      'type=Warning',
      suspects.flatMap(({ object, jobs, pods }) => [object, ...jobs, ...pods.map(({ pod }) => pod)]),
    ),
    readEvents(visit, `involvedObject.kind=${CLAIMS.kind}`, unbound),
    readRollouts(
      visit,
      suspects.filter(({ subject }) => name && nameFit(subject, name)),
    ),
    concealSecrets(visit, suspects),
  ]);
  return {
    ...running,
    ingresses,
    claims,
    nodes,
    releases: await releases,
    eventsOf: ({ metadata: { uid } }) => warnings.get(uid) ?? claimEvents.get(uid) ?? [],
    rolloutOf: (workload) => rollouts.get(workload),
  };
}

async function readEvents(
  visit: Visit,
  fields: string,
  about: readonly KubeObject[],
): Promise<Map<string | undefined, EventFacts[]>> {
  if (about.length === 0) return new Map();
  const uids = new Set(about.map(({ metadata }) => metadata.uid));
  const read = visit.cluster.collect(EVENTS, { namespace: visit.scope.namespace, fields }, (event: KubeEvent) => {
    const {
      involvedObject: { uid },
      reason = '',
      message = '',
    } = event;
    return uids.has(uid)
      ? { uid, reason, message: message.trim(), text: describeEvent(event), time: lastSeen(event) }
      : undefined;
  });
  const events = (await visit.optional('events', read)) ?? [];
  return groupBy(
    events.reverse().sort((a, b) => b.time.localeCompare(a.time)),
    ({ uid }) => uid,
  );
}

/** A probe's output or a termination message may repeat a secret of the pod. */
async function concealSecrets(visit: Visit, suspects: readonly WorkloadFacts[]): Promise<void> {
  const started = suspects.flatMap(({ pods }) => pods.find(({ verdict }) => verdict.restarts !== undefined)?.pod ?? []);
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
