import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Release, ReleaseName, ReleaseSummary } from '../../model/helm.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { SECRETS } from '../../model/kubernetes-kinds.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import type { Api } from '../api.ts';
import { type Cluster, kubernetes, METADATA_ONLY, UNROUTABLE } from '../kubernetes/cluster.ts';
import { concealObject, concealValues, rememberSecrets } from '../kubernetes/conceal.ts';
import { renderedObjects } from '../kubernetes/manifest.ts';
import { route } from '../route.ts';
import { isAtLeast } from '../version.ts';
import { storedValues } from './values.ts';

export function helm(ctx: Context, environment: Environment): Api {
  return ctx.portainer.at(`/endpoints/${environment.Id}/kubernetes/helm`, { environment: environment.Name });
}

/** Each release's newest revision, from the labels of the Secrets in which Helm keeps them. They do not name the chart. */
export async function storedReleases(cluster: Cluster, namespace?: string): Promise<ReleaseSummary[]> {
  const summarise = ({ metadata: { labels = {}, namespace = '' } }: KubeObject): ReleaseSummary => ({
    name: labels.name ?? '',
    namespace,
    revision: labels.version ?? '',
    status: labels.status ?? '',
    chart: '',
    updated: '',
  });
  const filter = { namespace, labels: 'owner=helm,status!=superseded' };
  const revisions = await cluster.collect(SECRETS, filter, summarise, METADATA_ONLY);
  revisions.sort((a, b) => Number(a.revision) - Number(b.revision));
  return [...new Map(revisions.map((each) => [naming.id(each), each])).values()];
}

/** Releases in any state, in one namespace or in all. Given no namespace, Portainer itself lists only `default`. */
export async function listReleases(
  ctx: Context,
  environment: Environment,
  namespace?: string,
): Promise<ReleaseSummary[]> {
  const listIn = async (namespace: string): Promise<ReleaseSummary[]> =>
    (await helm(ctx, environment).get<ReleaseSummary[] | null>('', { query: { namespace } })) ?? [];
  if (namespace && namespace !== UNROUTABLE) return listIn(namespace);
  const stored = groupBy(await storedReleases(kubernetes(ctx, environment), namespace), (each) => each.namespace);
  const lists = await pLimit(REQUESTS_AT_ONCE).map(stored, ([home, releases]) =>
    home === UNROUTABLE ? releases : listIn(home),
  );
  return lists.flat();
}

export const naming: Naming<ReleaseName> = {
  noun: 'release',
  listTool: 'helm_list',
  name: ({ name }) => name,
  id: ({ name, namespace }) => `${namespace}/${name}`,
  label: ({ name, namespace }) => `${name} in namespace ${namespace}`,
};

/** Before 2.33, Portainer can only install, list and delete, and installs for real when asked for a dry run. */
export const hasFullHelm = (ctx: Context): Promise<boolean> => isAtLeast(ctx, '2.33');

/** The `resource` of a write to a release. */
export const describeRelease = ({ environment }: Cluster, { name, namespace }: ReleaseName): string =>
  `the release ${name} in ${namespace} on ${environment.Name}`;

export const chartOf = ({ chart }: Release): string => `${chart?.metadata?.name} ${chart?.metadata?.version}`;

/** One revision, by default the newest. From here on, the call's answer hides its secrets. */
export async function getRelease(
  cluster: Cluster,
  { name, namespace }: ReleaseName,
  revision?: number,
): Promise<Release> {
  const release = await helm(cluster.ctx, cluster.environment).get<Release>(route`/${name}`, {
    query: { namespace, revision },
  });
  concealRelease(cluster.ctx, release);
  await rememberSecrets(cluster.ctx, cluster.environment.Id, objectsOf(release), namespace);
  return release;
}

/** Newest first. A rollback that fails marks the revision before it superseded, even one that failed too. */
export async function releaseHistory(cluster: Cluster, named: ReleaseName): Promise<Release[]> {
  const { name, namespace } = named;
  const api = helm(cluster.ctx, cluster.environment);
  const history: Release[] = [];
  for (const each of await api.get<Release[]>(route`/${name}/history`, { query: { namespace } })) {
    const isDoubtful = each.info?.status === 'superseded' && history.at(-1)?.info?.status === 'failed';
    const description = isDoubtful && (await getRelease(cluster, named, each.version)).info?.description;
    history.push(
      description && UNFINISHED.test(description) ? { ...each, info: { ...each.info, status: 'failed' } } : each,
    );
  }
  return history;
}

const UNFINISHED = /^(\w+ "[^"]*" failed|Preparing upgrade|Initial install underway)/;

export const hasWorked = ({ info }: Release): boolean => info?.status === 'deployed' || info?.status === 'superseded';

/** The revision of that number, or else the last one before the newest that was deployed. */
export function pickRevision(history: readonly Release[], revision: number | undefined): Release {
  const found = revision ? history.find(({ version }) => version === revision) : history.slice(1).find(hasWorked);
  if (found) return found;
  const known = history.map(({ version, info }) => `${version} (${info?.status})`);
  return refuse(
    `The release has no ${revision ? `revision ${revision}` : 'earlier revision that was deployed'}; it has ${some(known)}.`,
    revision
      ? 'Name one that was deployed or superseded.'
      : 'Upgrade it instead, with other values or another version.',
  );
}

const parsed = new WeakMap<Release, KubeObject[]>();

/** The objects that a revision renders. */
export function objectsOf(release: Release): KubeObject[] {
  const objects = parsed.get(release) ?? renderedObjects(release.manifest ?? '');
  parsed.set(release, objects);
  return objects;
}

/** A chart may put a value anywhere, such as in its notes, and what it puts in a Secret is one whatever its key. */
export function concealRelease(ctx: Context, release: Release): void {
  concealValues(ctx, storedValues(release), [release.name, release.namespace, chartOf(release)]);
  for (const object of objectsOf(release)) concealObject(ctx, object);
}

/** Helm answers once a chart's hooks have run, which Portainer gives 15 minutes. */
export const BLOCKING = { timeoutMs: 16 * 60_000 };
