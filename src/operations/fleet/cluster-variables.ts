// Reads the ConfigMaps and Secrets from which workloads take variables.
import pLimit from 'p-limit';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { ClusterFacts, WorkloadFacts } from '../../health/checks/kubernetes-facts.ts';
import type { KubeObject, Labels, Resource } from '../../model/kubernetes.ts';
import { CONFIG_MAPS, SECRETS } from '../../model/kubernetes-kinds.ts';
import { sourcesOf } from '../../model/kubernetes-sources.ts';
import { plural } from '../../output/format.ts';
import { inTime } from './cluster-objects.ts';
import type { Visit } from './sweep.ts';

const MOST_OF_A_KIND = 40;

/** By namespace/name. */
async function readKind<Kept>(
  visit: Visit,
  workloads: readonly WorkloadFacts[],
  kind: Resource,
  keep: (data: Labels) => Kept,
): Promise<Map<string, Kept>> {
  const places = new Map(
    workloads.flatMap(({ spec, subject: { namespace } }) =>
      sourcesOf(spec)
        .filter(({ resource, way }) => resource === kind && way === 'variables')
        .map(({ name }) => [`${namespace}/${name}`, { name, namespace }] as const),
    ),
  );
  const read = new Map<string, Kept>();
  await inTime(visit, () =>
    pLimit(REQUESTS_AT_ONCE).map([...places].slice(0, MOST_OF_A_KIND), async ([key, place]) => {
      const found = await visit.cluster.get<KubeObject & { data?: Labels }>(kind, place).catch(() => null);
      if (found !== null) read.set(key, keep(found?.data ?? {}));
    }),
  );
  if (read.size < places.size) visit.unchecked.add(`the variables from ${plural(places.size - read.size, kind.kind)}`);
  return read;
}

const withLineBreak = (data: Labels): string[] =>
  Object.entries(data).flatMap(([key, value]) =>
    /^[^\n]+\n$/.test(Buffer.from(value, 'base64').toString()) ? key : [],
  );

export async function readVariables(
  visit: Visit,
  workloads: readonly WorkloadFacts[],
): Promise<Pick<ClusterFacts, 'configMapData' | 'keysWithLineBreak'>> {
  const [configMapData, keysWithLineBreak] = await Promise.all([
    readKind(visit, workloads, CONFIG_MAPS, (data) => data),
    readKind(visit, workloads, SECRETS, withLineBreak),
  ]);
  return { configMapData, keysWithLineBreak };
}
