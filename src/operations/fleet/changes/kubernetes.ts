// What a cluster remembers: which client last wrote to an object and when, workloads' earlier templates, Helm's revisions.
import pLimit from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import type { Subject } from '../../../health/checks/finding.ts';
import { subjectOf } from '../../../health/checks/kubernetes-facts.ts';
import type { FieldSet, KubeEvent, KubeObject, Metadata, Resource, Workload } from '../../../model/kubernetes.ts';
import * as kinds from '../../../model/kubernetes-kinds.ts';
import { STACK_LABEL } from '../../../model/kubernetes-objects.ts';
import { some } from '../../../output/format.ts';
import { METADATA_ONLY } from '../../../portainer/kubernetes/cluster.ts';
import { concealObject } from '../../../portainer/kubernetes/conceal.ts';
import { lastSeen } from '../../../portainer/kubernetes/events.ts';
import { imagesOf, ROLLING_KINDS, revisionsOf } from '../../../portainer/kubernetes/revisions.ts';
import { maskedChanges } from '../../../secrets/diff.ts';
import type { Visit } from '../sweep.ts';
import { type Change, momentOf, type Period, type Seen } from './change.ts';

const MAIN_KINDS = [...kinds.WORKLOADS, kinds.SERVICES, kinds.INGRESSES, kinds.CONFIG_MAPS, kinds.SECRETS];
const FURTHER_KINDS = [
  kinds.CLAIMS,
  kinds.AUTOSCALERS,
  kinds.BUDGETS,
  kinds.NETWORK_POLICIES,
  kinds.ROLES,
  kinds.ROLE_BINDINGS,
];
const CONTROL_PLANE = /^kube(let|-(apiserver|controller-manager|scheduler))$/;
const MOST_HISTORIES = 30;
/** Times in a cluster are whole seconds, and a controller acts a moment after a client. */
const SAME_MOMENT_MS = 3000;
const ROLLOUT_MS = 120_000;
const MOST_FIELDS_NAMED = 6;

interface Found {
  readonly resource: Resource;
  readonly uid?: string;
  readonly subject: Subject;
  readonly changes: readonly Change[];
}

export async function clusterChanges(visit: Visit, { since, isClose }: Period): Promise<Seen> {
  const { cluster, scope } = visit;
  if (!visit.isLive) {
    visit.gaps.add('workloads: no snapshot of them');
    return { changes: [], subjects: [] };
  }
  const resources = [
    ...MAIN_KINDS,
    ...(isClose ? FURTHER_KINDS : []),
    ...(isClose && !scope.namespace ? [kinds.NODES] : []),
  ];
  const filter = { namespace: scope.namespace, fields: 'reason=ScalingReplicaSet' };
  const scalings = visit.optional('events', cluster.list<KubeEvent>(kinds.EVENTS, filter));
  const lists = await Promise.all(
    resources.map((resource) => {
      const see = (object: KubeObject): Found | undefined => found(resource, object, since);
      return visit.optional(
        resource.plural,
        cluster.collect(resource, { namespace: scope.namespace }, see, METADATA_ONLY),
      );
    }),
  );
  const all = lists.flatMap((list) => list ?? []);
  const latest = ({ changes }: Found): number => Math.max(...changes.map(({ at }) => at));
  const rolled = all
    .filter(({ resource, changes }) => ROLLING_KINDS.includes(resource.kind) && changes.some(isAlteration))
    .sort((a, b) => latest(b) - latest(a))
    .slice(0, MOST_HISTORIES);
  const detailed = new Map(
    await pLimit(REQUESTS_AT_ONCE).map(rolled, async (each) => {
      return [each, await visit.optional('earlier templates', withRollouts(visit, each))] as const;
    }),
  );
  const scalingsOf = groupBy((await scalings) ?? [], ({ involvedObject }) => involvedObject.uid);
  return {
    subjects: all.map(({ subject }) => subject),
    changes: all.flatMap((each) =>
      withScaling(each.subject, detailed.get(each) ?? each.changes, scalingsOf.get(each.uid)),
    ),
  };
}

/** Scaling leaves only an event, and so does each step of a rollout. */
function withScaling(
  subject: Subject,
  changes: readonly Change[],
  events: readonly KubeEvent[] = [],
): readonly Change[] {
  const [last] = events.toSorted((a, b) => momentOf(lastSeen(b)) - momentOf(lastSeen(a)));
  const at = last ? momentOf(lastSeen(last)) : 0;
  if (!last || changes.some((each) => at - each.at < ROLLOUT_MS)) return changes;
  return [...changes, { at, subject, nature: 'altered', what: 'scaled', details: [last.message ?? ''] }];
}

const isAlteration = ({ nature }: Change): boolean => nature === 'altered';

function found(resource: Resource, object: KubeObject, since: number): Found | undefined {
  const { metadata } = object;
  const { labels = {}, annotations = {}, ownerReferences = [] } = metadata;
  if (resource !== kinds.SECRETS && ownerReferences.some(({ controller }) => controller)) return undefined;
  const isRelease = resource === kinds.SECRETS && labels.owner === 'helm';
  const subject = isRelease
    ? { kind: 'release', name: labels.name ?? '', namespace: metadata.namespace, stack: labels.name }
    : { ...subjectOf(object), stack: annotations['meta.helm.sh/release-name'] ?? labels[STACK_LABEL] };
  const changes = isRelease ? [releaseChange(subject, metadata)] : writesTo(subject, metadata);
  return { resource, uid: metadata.uid, subject, changes: changes.filter(({ at }) => at >= since) };
}

function releaseChange(subject: Subject, { labels = {}, creationTimestamp }: Metadata): Change {
  const { version, status } = labels;
  return {
    ...{ at: momentOf(creationTimestamp), subject, nature: version === '1' ? 'first' : 'altered' },
    what: `revision ${version}${status === 'superseded' ? '' : `, ${status}`}`,
  };
}

function writesTo(subject: Subject, { managedFields = [], creationTimestamp }: Metadata): Change[] {
  const createdAt = momentOf(creationTimestamp);
  const entries = managedFields.filter(
    ({ manager, subresource }) => subresource !== 'status' && !CONTROL_PLANE.test(manager),
  );
  if (entries.length === 0 && managedFields.length > 0) return [];
  const first = entries.find(({ time }) => momentOf(time) === createdAt);
  // A client that wrote again within the second of the creation is told by its being another.
  const later = entries.filter((each) => each !== first && each.time);
  return [
    { at: createdAt, subject, nature: 'first', what: 'created', by: first?.manager },
    ...later.map(({ time, manager, fieldsV1 = {} }): Change => {
      const fields = leavesOf(fieldsV1);
      const named = fields.length > MOST_FIELDS_NAMED ? [] : [`${fields.length > 1 ? 'among ' : ''}${some(fields)}`];
      return { at: momentOf(time), subject, nature: 'altered', what: 'changed', details: named, by: manager };
    }),
  ];
}

/** The fields that a client holds, which are those that it has ever set. */
function leavesOf(fields: FieldSet, path: readonly string[] = []): string[] {
  const steps = Object.entries(fields).filter(([step]) => step.startsWith('f:') || step.startsWith('k:'));
  if (steps.length === 0) return [shortPath(path.join('.'))];
  return steps.flatMap(([step, below]) => {
    const name = step.startsWith('f:') ? step.slice(2) : Object.values(JSON.parse(step.slice(2))).join('/');
    return leavesOf(below, [...path, name]);
  });
}

const shortPath = (path: string): string => path.replace(/^(spec\.template\.)?spec\.(containers\.)?/, '');

/** Puts what differs between a workload's templates in the place of the writes that made them. */
async function withRollouts(
  { ctx, cluster }: Visit,
  { resource, subject, changes }: Found,
): Promise<readonly Change[]> {
  const workload = await cluster.get<Workload>(resource, subject);
  if (!workload) return changes;
  const revisions = await revisionsOf(cluster, workload);
  for (const { template } of revisions) concealObject(ctx, { ...workload, spec: { template } });
  const explained = new Set<Change>();
  const writes = changes.filter(isAlteration).sort((a, b) => b.at - a.at);
  const lastWrite = (from: number, to: number): Change | undefined =>
    writes.find((each) => !explained.has(each) && each.at >= from && each.at <= to);
  const rollouts = revisions.flatMap(({ number, created, template }, index): Change[] => {
    const earlier = revisions[index + 1];
    if (number <= 1) return [];
    // Going back to a template gives its old record a new number, and leaves its time.
    const isReturn = momentOf(created) < momentOf(earlier?.created);
    const write = isReturn
      ? lastWrite(momentOf(earlier?.created), momentOf(revisions[index - 1]?.created) || Number.POSITIVE_INFINITY)
      : lastWrite(momentOf(created) - SAME_MOMENT_MS, momentOf(created));
    if (write) explained.add(write);
    const at = isReturn ? (write?.at ?? 0) : momentOf(created);
    const details = earlier
      ? maskedChanges(earlier.template, template, ctx.policy()).map(shortPath)
      : [imagesOf(template)];
    return [{ at, subject, nature: 'altered', what: `new revision ${number}`, details, by: write?.by }];
  });
  return [...rollouts, ...changes.filter((each) => !explained.has(each))];
}
