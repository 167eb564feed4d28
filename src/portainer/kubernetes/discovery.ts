// From a kind, as a manifest or a person writes it, to where the API keeps it.
import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { NotFound, refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { nearest } from '../../base/names.ts';
import type { Ref, Resource } from '../../model/kubernetes.ts';
import { BUILT_IN, groupOf } from '../../model/kubernetes-kinds.ts';
import { createCache } from '../cache.ts';
import { orMissing } from '../failure.ts';
import { type Cluster, versionPath } from './cluster.ts';

interface Listed {
  name: string;
  kind: string;
  namespaced: boolean;
  shortNames?: string[];
}

interface Aggregated {
  resource: string;
  responseKind?: { kind: string };
  scope: string;
  shortNames?: string[];
}

/** The aggregated form has `items`. Clusters before 1.27 answer with `groups`, or `versions` for the core group. */
interface Discovery {
  items?: { metadata: { name?: string }; versions?: { version: string; resources?: Aggregated[] }[] }[];
  groups?: { preferredVersion: { groupVersion: string } }[];
  versions?: string[];
}

const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList,`)
  .join('')
  .concat('application/json');

const discovered = createCache<Resource[]>(60_000);

async function resourcesIn(cluster: Cluster, apiVersion: string): Promise<Resource[]> {
  // An extension server that is down answers 503, and must not hide the other kinds.
  const reply = await orMissing(cluster.api.get<{ resources?: Listed[] }>(versionPath(apiVersion)), 404, 503);
  return (reply?.resources ?? [])
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced, shortNames }) => ({ apiVersion, kind, plural: name, namespaced, shortNames }));
}

async function discover(cluster: Cluster, root: string): Promise<Resource[]> {
  const { items, groups, versions } = await cluster.api.get<Discovery>(root, { headers: { accept: AGGREGATED } });
  if (!items) {
    const apiVersions = groups?.map(({ preferredVersion }) => preferredVersion.groupVersion) ?? versions ?? [];
    return (await pLimit(REQUESTS_AT_ONCE).map(apiVersions, (each) => resourcesIn(cluster, each))).flat();
  }
  return items.flatMap(({ metadata, versions = [] }) =>
    versions.flatMap(({ version, resources = [] }) =>
      resources.map(({ resource, responseKind, scope, shortNames }) => ({
        apiVersion: metadata.name ? `${metadata.name}/${version}` : version,
        kind: responseKind?.kind ?? resource,
        plural: resource,
        namespaced: scope === 'Namespaced',
        shortNames,
      })),
    ),
  );
}

/** "deployments.apps": the name that no other kind has. */
const fullName = ({ plural, apiVersion }: Resource): string => [plural, groupOf(apiVersion)].filter(Boolean).join('.');

/** Discovery lists the preferred version of a kind first. */
const preferred = (resources: readonly Resource[]): Resource[] =>
  [...groupBy(resources, fullName).values()].flatMap(([first]) => first ?? []);

/** Every kind that the cluster serves, each in its preferred version. */
export function allResources(cluster: Cluster): Promise<Resource[]> {
  const load = async (): Promise<Resource[]> =>
    preferred((await Promise.all(['/api', '/apis'].map((root) => discover(cluster, root)))).flat());
  return discovered.get(cluster.ctx, load, cluster.environment.Id);
}

// Kubernetes' own groups, less those that are installed as custom kinds.
const OWN_GROUP = /^(\w*|(?!gateway\.|snapshot\.|autoscaling\.)[\w.]+\.k8s\.io)$/;

/** The kinds that were added to the cluster, as they are now. */
export async function customResources(cluster: Cluster): Promise<Resource[]> {
  return preferred(await discover(cluster, '/apis')).filter(({ apiVersion }) => !OWN_GROUP.test(groupOf(apiVersion)));
}

function named(resources: readonly Resource[], wanted: string): Resource[] {
  const [name = '', ...group] = wanted.trim().toLowerCase().split('.');
  return resources.filter(
    ({ kind, plural, shortNames = [], apiVersion }) =>
      [kind.toLowerCase(), plural, ...shortNames].includes(name) &&
      (group.length === 0 || groupOf(apiVersion) === group.join('.')),
  );
}

/** The kind that a person means: by its name, plural or short name, with `.group` where two kinds share one. */
export async function findResource(cluster: Cluster, wanted: string): Promise<Resource> {
  let matches = named(BUILT_IN, wanted);
  if (matches.length === 0) matches = named(await allResources(cluster), wanted);
  if (matches.length === 0 && discovered.forget(cluster.ctx, cluster.environment.Id)) {
    matches = named(await allResources(cluster), wanted);
  }
  const [only] = matches;
  if (!only) {
    const plurals = (await allResources(cluster)).map(({ plural }) => plural);
    throw new NotFound(
      `${cluster.environment.Name} has no kind "${wanted.slice(0, 100)}". Nearest: ${nearest(wanted, plurals).join(', ')}.`,
      'For custom kinds, call k8s_list with kind: crd.',
    );
  }
  if (matches.length > 1) refuse(`"${wanted}" fits several kinds: ${matches.map(fullName).join(', ')}.`, 'Name one.');
  return only;
}

/** The kind that a manifest or an owner names, or undefined where the cluster does not serve it. */
export async function resourceOf(
  cluster: Cluster,
  { apiVersion, kind }: Pick<Ref, 'apiVersion' | 'kind'>,
): Promise<Resource | undefined> {
  const fits = (each: Resource): boolean => each.apiVersion === apiVersion && each.kind === kind;
  return BUILT_IN.find(fits) ?? (await resourcesIn(cluster, apiVersion)).find(fits);
}
