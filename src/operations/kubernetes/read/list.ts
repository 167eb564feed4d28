// What k8s_list answers: kubectl's columns, problems first.

import { groupBy } from '../../../base/collections.ts';
import { refuse } from '../../../base/errors.ts';
import { includesText, nearest } from '../../../base/names.ts';
import { isProblem, objectVerdict, podVerdict, readyOf, workloadOf } from '../../../health/kubernetes.ts';
import { problemsFirst, type Verdict } from '../../../health/verdict.ts';
import type { KubeEvent, KubeObject, Pod, Resource } from '../../../model/kubernetes.ts';
import {
  AUTOSCALERS,
  CONFIG_MAPS,
  isKind,
  NAMESPACES,
  PODS,
  REVISIONS,
  SECRETS,
  SERVICES,
  WORKLOADS,
} from '../../../model/kubernetes-kinds.ts';
import { kindAndName, refOf, withoutManagedFields } from '../../../model/kubernetes-objects.ts';
import { age, plural, tally } from '../../../output/format.ts';
import { data, type Result, type Row, table } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { type Cluster, type Filter, METADATA_ONLY } from '../../../portainer/kubernetes/cluster.ts';
import { concealObject } from '../../../portainer/kubernetes/conceal.ts';
import { findResource } from '../../../portainer/kubernetes/discovery.ts';
import { lastSeen } from '../../../portainer/kubernetes/events.ts';

export interface Listing extends Filter {
  /** Part of a name. */
  readonly name?: string;
  /** "problem", or a state such as "Running". */
  readonly state?: string;
  /** Told the state of each object that only `state` filters out. */
  readonly onOtherState?: (state: string) => void;
}

interface Entry {
  readonly level: Verdict['level'];
  readonly state: string;
  /** What it is sorted by within its level. */
  readonly order: string;
}

interface ServerTable {
  columnDefinitions?: { name: string; priority?: number }[] | null;
  rows?: { cells: unknown[]; object: KubeObject }[] | null;
  /** An extension server that renders no tables sends a plain list. */
  items?: KubeObject[] | null;
}

const TABLE = 'application/json;as=Table;v=v1;g=meta.k8s.io,application/json';
const ALL = [...WORKLOADS, PODS, SERVICES, AUTOSCALERS];
const LONG_LIST = 20;
const LONGEST_REASON = 200;
const MOST_FULL_OBJECTS = 5000;

const sorted = <T extends Entry>(entries: readonly T[]): T[] =>
  problemsFirst(
    entries,
    ({ level }) => level,
    ({ order }) => order,
  );

/** The object's place in the list, or undefined where it is filtered out. */
function entryOf(object: KubeObject, { level, state }: Verdict, listing: Listing): Entry | undefined {
  const { name, namespace = '' } = object.metadata;
  const wanted = listing.state?.toLowerCase();
  const isInState = wanted === 'problem' ? isProblem({ level }) : !wanted || state.toLowerCase() === wanted;
  if (!includesText(name, listing.name)) return undefined;
  if (!isInState) {
    listing.onOtherState?.(state || 'without a state');
    return undefined;
  }
  // Events read best newest first.
  const order =
    object.kind === 'Event' ? String(9e12 - Date.parse(lastSeen(object as KubeEvent))) : `${namespace} ${name}`;
  return { level, state, order };
}

function answer(
  resources: readonly Resource[],
  { namespace }: Listing,
  rows: readonly Row[],
  ...notes: (string | false)[]
): Result {
  const what = resources.length === 1 ? resources[0]?.plural : 'objects';
  const where = resources.some(({ namespaced }) => namespaced) && namespace ? ` in the namespace ${namespace}` : '';
  return table(rows, { whenEmpty: `No ${what} match${where}. Try fewer filters.`, notes });
}

export async function listObjects(cluster: Cluster, resource: Resource, listing: Listing): Promise<Result> {
  return explainingEmpty(cluster, [resource], listing, (watched) =>
    isKind(resource, PODS) ? listPods(cluster, watched) : listTable(cluster, resource, watched),
  );
}

/** Several kinds in one table, with the columns that they share. */
export function listKinds(cluster: Cluster, resources: readonly Resource[], listing: Listing): Promise<Result> {
  return explainingEmpty(cluster, resources, listing, async (watched) => {
    const entryWithRow = (object: KubeObject): (Entry & { row: Row }) | undefined => {
      const verdict = objectVerdict(object);
      const entry = entryOf(object, verdict, watched);
      const row = {
        namespace: listing.namespace ? undefined : object.metadata.namespace,
        name: kindAndName(refOf(object)),
        ready: readyOf(verdict.replicas),
        status: verdict.state,
        age: age(object.metadata.creationTimestamp),
        reason: verdict.reason?.slice(0, LONGEST_REASON),
      };
      return entry && { ...entry, order: `${object.metadata.namespace} ${row.name}`, row };
    };
    const entries = await Promise.all(resources.map((resource) => cluster.collect(resource, watched, entryWithRow)));
    return answer(
      resources,
      listing,
      sorted(entries.flat()).map(({ row }) => row),
    );
  });
}

/** An empty list must not pass for "there are none" when the namespace or the state was misnamed. */
async function explainingEmpty(
  cluster: Cluster,
  resources: readonly Resource[],
  listing: Listing,
  list: (listing: Listing) => Promise<Result>,
): Promise<Result> {
  const states: string[] = [];
  const result = await list({ ...listing, onOtherState: (state) => states.push(state) });
  if (result.kind !== 'table' || result.rows.length > 0) return result;
  if (states.length > 0) cluster.ctx.note(`Without state, there are ${tally(states)}.`);
  else if (listing.namespace && resources.some(({ namespaced }) => namespaced))
    await refuseUnknownNamespace(cluster, listing.namespace);
  return result;
}

/** The kinds in a list such as "deploy,svc". As for kubectl, "all" is what runs, and its Services. */
export async function findResources(cluster: Cluster, kinds: string): Promise<[Resource, ...Resource[]]> {
  const names = new Set(kinds.split(',').map((each) => each.trim()));
  const found: Resource[] = [];
  for (const name of names) found.push(...(name.toLowerCase() === 'all' ? ALL : [await findResource(cluster, name)]));
  return [...new Set(found)] as [Resource, ...Resource[]];
}

/** The API server lists a namespace that does not exist as empty. */
async function refuseUnknownNamespace(cluster: Cluster, namespace: string): Promise<void> {
  const names = await orMissing(
    cluster.collect(NAMESPACES, {}, ({ metadata }) => metadata.name, METADATA_ONLY),
    403,
    404,
  );
  if (!names || names.includes(namespace)) return;
  refuse(
    `No namespace is named "${namespace.slice(0, 100)}". Nearest: ${nearest(namespace, names).join(', ')}.`,
    'Use one of those, or leave it out.',
  );
}

export async function listFullObjects(cluster: Cluster, resource: Resource, listing: Listing): Promise<Result> {
  let count = 0;
  const entries = await cluster.collect(resource, listing, (object) => {
    const entry = entryOf(object, objectVerdict(object), listing);
    if (entry && ++count > MOST_FULL_OBJECTS) {
      refuse(
        `More than ${MOST_FULL_OBJECTS} ${resource.plural} match, too many to hold in full.`,
        'Filter them, or leave out detail.',
      );
    }
    if (entry && isKind(object, SECRETS)) concealObject(cluster.ctx, object);
    return entry && { ...entry, object: withoutManagedFields(object) };
  });
  return data(sorted(entries).map(({ object }) => object));
}

/** The API server renders the columns, so custom resources get their own too. */
async function listTable(cluster: Cluster, resource: Resource, listing: Listing): Promise<Result> {
  // These have no status to judge, and may be large.
  const isBulky = isKind(resource, SECRETS, CONFIG_MAPS, REVISIONS) || resource.kind === 'CustomResourceDefinition';
  const entries: (Entry & { row: Row })[] = [];
  const options = { accept: TABLE, includeObject: isBulky ? 'Metadata' : 'Object' };
  await cluster.eachPage<ServerTable>(resource, listing, options, ({ columnDefinitions, rows, items }) => {
    for (const { cells, object } of rows ?? items?.map((each) => ({ cells: undefined, object: each })) ?? []) {
      const verdict = objectVerdict(Object.assign(object, { apiVersion: resource.apiVersion, kind: resource.kind }));
      const entry = entryOf(object, verdict, listing);
      if (!entry) continue;
      const { name, namespace, creationTimestamp } = object.metadata;
      const columns = cells
        ? columnsOf(columnDefinitions ?? [], cells)
        : { name, ready: readyOf(verdict.replicas), age: age(creationTimestamp) };
      const said = [
        !Object.values(columns).includes(verdict.state) && verdict.state,
        verdict.reason?.slice(0, LONGEST_REASON),
      ];
      const problem = isProblem(verdict) ? said.filter(Boolean).join(': ') : undefined;
      entries.push({ ...entry, row: { namespace: listing.namespace ? undefined : namespace, ...columns, problem } });
    }
  });
  return answer(
    [resource],
    listing,
    sorted(entries).map(({ row }) => row),
  );
}

/** The columns that kubectl shows by default, and images. */
function columnsOf(definitions: NonNullable<ServerTable['columnDefinitions']>, cells: readonly unknown[]): Row {
  return Object.fromEntries(
    definitions.flatMap(({ name, priority }, index) => {
      if (priority && name !== 'Images') return [];
      const cell = cells[index] ?? '<none>';
      const value = /^<(none|unset)>$/.test(String(cell))
        ? undefined
        : typeof cell === 'object'
          ? JSON.stringify(cell)
          : cell;
      return [[name.toLowerCase().replace(/[()]/g, '').replace(/\W+/g, '_'), value as Row[string]]];
    }),
  );
}

interface PodEntry extends Entry {
  /** Replicas with the same key may share a row. */
  readonly group: string;
  readonly restarts: number;
  readonly row: Row;
}

function podEntry(pod: Pod, listing: Listing): PodEntry | undefined {
  const verdict = podVerdict(pod);
  const entry = entryOf(pod, verdict, listing);
  if (!entry) return undefined;
  const { name, namespace, creationTimestamp } = pod.metadata;
  const { state, restarts, reason } = verdict;
  const ready = readyOf(verdict.replicas);
  const images = pod.spec.containers.map(({ image }) => image);
  const row = {
    namespace: listing.namespace ? undefined : namespace,
    name,
    pods: undefined,
    ready,
    status: state,
    restarts: restarts ?? 'never started',
    age: age(creationTimestamp),
    node: pod.spec.nodeName,
    reason: reason?.slice(0, LONGEST_REASON),
  };
  const group = [namespace, workloadOf(pod) ?? name, entry.level, state, ready, images].join(' ');
  return { ...entry, group, restarts: restarts ?? 0, row };
}

async function listPods(cluster: Cluster, listing: Listing): Promise<Result> {
  const pods = sorted(await cluster.collect(PODS, listing, (pod: Pod) => podEntry(pod, listing)));
  const isLong = pods.length > LONG_LIST;
  const rows =
    isLong && !listing.name
      ? [...groupBy(pods, ({ group }) => group).values()].map(sharedRow)
      : pods.map(({ row }) => row);
  return answer(
    [PODS],
    listing,
    rows,
    isLong && `${plural(pods.length, 'pod')}: ${tally(pods.map(({ state }) => state))}.`,
    rows.length < pods.length &&
      'Replicas in one state share the row of the most restarted. To see each, pass part of their name.',
  );
}

function sharedRow(replicas: readonly PodEntry[]): Row {
  const { row } = replicas.reduce((worst, each) => (each.restarts > worst.restarts ? each : worst));
  const nodes = new Set(replicas.map((each) => each.row.node));
  return { ...row, pods: replicas.length, node: nodes.size > 1 ? `${nodes.size} nodes` : row.node };
}
