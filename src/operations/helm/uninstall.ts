// helm_uninstall: what goes with a release, what stays, and proof that it went.

import { refuse, toolError } from '../../base/errors.ts';
import { isWorkload } from '../../health/kubernetes.ts';
import type { ReleaseSummary } from '../../model/helm.ts';
import type { Claim, KubeObject } from '../../model/kubernetes.ts';
import { CLAIMS, isKind } from '../../model/kubernetes-kinds.ts';
import { kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { releaseRecord } from '../../portainer/helm/record.ts';
import { BLOCKING, describeRelease, getRelease, hasFullHelm, helm, objectsOf } from '../../portainer/helm/releases.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { awaitGone, existingObjects } from '../../portainer/kubernetes/manifest.ts';
import { route } from '../../portainer/route.ts';
import { guardLifeline } from '../../toolkit/lifeline/kubernetes.ts';
import { lock } from '../../toolkit/locks.ts';
import { write } from '../../toolkit/write.ts';
import { volumeFate } from '../kubernetes/claims.ts';
import { definitionNotes, storageNotes } from '../kubernetes/delete.ts';
import { hooksAt, listing } from './extras.ts';
import { findRelease, type LocatedRelease } from './locate.ts';

interface Plan {
  readonly going: readonly KubeObject[];
  readonly lines: readonly string[];
}

const listed = (objects: readonly KubeObject[]): string =>
  some(
    objects.map((each) => kindAndName(refOf(each))),
    30,
  );
const isKept = ({ metadata }: KubeObject): boolean => metadata.annotations?.['helm.sh/resource-policy'] === 'keep';

export function uninstallRelease({ cluster, named }: LocatedRelease): Promise<Result> {
  const { ctx, environment } = cluster;
  const { name, namespace } = named;
  const resource = describeRelease(cluster, named);
  return write(ctx, {
    locks: [lock('release', `${namespace}/${name}`, environment)],
    resource,
    check: 'helm_list',
    read: () => findRelease(cluster, named),
    plan: (current) => planUninstall(cluster, current ?? refuse(`${resource} is already gone.`, 'See helm_list.')),
    wayBack: () => ({ cannot: "the release's history goes with it" }),
    preview: ({ lines }) => text([`Would uninstall ${resource}.`, ...lines].join('\n')),
    async apply({ going, lines }) {
      await helm(ctx, environment).delete(route`/${name}`, { ...BLOCKING, query: { namespace } });
      if (await findRelease(cluster, named))
        toolError(`Portainer accepted the uninstall, but still lists ${resource}.`, 'Look with helm_list.');
      const left = await awaitGone(cluster, going.map(refOf), new Set(going.map(({ metadata }) => metadata.uid)));
      return text([`Uninstalled ${resource}.`, ...lines].join('\n'), {
        notes: [left.length > 0 && `Still terminating: ${listed(left)}. Follow them with k8s_inspect.`],
      });
    },
  });
}

async function planUninstall(cluster: Cluster, summary: ReleaseSummary): Promise<Plan> {
  const { name, namespace } = summary;
  const command = `helm -n ${namespace} uninstall ${name}`;
  if (!(await hasFullHelm(cluster.ctx))) {
    if (summary.chart.startsWith('portainer-'))
      refuse(`${name} is Portainer's own release.`, `Run this against the cluster itself: ${command}`);
    return { going: [], lines: ['Goes: its objects, which Portainer cannot list before 2.33.'] };
  }
  const release = await getRelease(cluster, summary);
  const rendered = objectsOf(release);
  guardLifeline(rendered, command);
  const existing = (objects: KubeObject[]): Promise<KubeObject[]> =>
    existingObjects(cluster, objects.map(refOf), namespace);
  // Helm reads the policy from what it rendered, not from the cluster.
  const [going, kept] = await Promise.all([
    existing(rendered.filter((each) => !isKept(each))),
    existing(rendered.filter(isKept)),
  ]);
  const claimsAmong = (objects: KubeObject[]): Claim[] => objects.filter((each) => isKind(each, CLAIMS)) as Claim[];
  const ownClaims = claimsAmong([...going, ...kept]).map(({ metadata }) => metadata.name);
  const storage = await Promise.all([
    ...claimsAmong(going).map((claim) => volumeFate(cluster, claim)),
    ...going.filter(isWorkload).map((workload) => storageNotes(cluster, workload, ownClaims)),
    ...going.map((each) => definitionNotes(cluster, each)),
  ]);
  const { hooks = [], crds = [] } = (await releaseRecord(cluster, release)) ?? {};
  const leftovers = await existing(hooks.flatMap(({ object }) => object ?? []));
  const lines = [
    `Goes: ${going.length > 0 ? `${listed(going)}, and ` : ''}its values and history.`,
    ...(kept.length > 0 ? [`Stays, as the chart asks: ${listed(kept)}.`] : []),
    ...storage.flat(),
    ...listing('Runs the hooks', hooksAt(hooks, 'delete')),
    ...(leftovers.length > 0 ? [`Stays, as what hooks have made: ${listed(leftovers)}.`] : []),
    ...listing('Stays, as Helm never deletes a CRD of the crds folder, nor its objects', crds),
  ];
  return { going, lines };
}
