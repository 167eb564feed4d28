// A chart's hooks and CRDs, which a release's manifest does not show.
import { currentSignal, within } from '../../base/call.ts';
import type { ChartExtras, Hook, Release } from '../../model/helm.ts';
import type { Resource } from '../../model/kubernetes.ts';
import { kindAndName } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';
import { archivedExtras } from '../../portainer/helm/archive.ts';
import { releaseRecord } from '../../portainer/helm/record.ts';
import { chartOf } from '../../portainer/helm/releases.ts';
import { type Cluster, METADATA_ONLY } from '../../portainer/kubernetes/cluster.ts';
import { archiveAddress } from './charts.ts';
import type { Payload, Plan } from './plan.ts';

type Moment = 'install' | 'upgrade' | 'rollback' | 'delete';

const ARCHIVE_LIMIT_MS = 15_000;
const DEFINITIONS: Resource = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

export const listing = (label: string, items: readonly string[]): string[] =>
  items.length > 0 ? [`${label}: ${some(items, 30)}.`] : [];

const hookName = ({ kind, name, path }: Hook): string => (name ? kindAndName({ kind, name }) : `a ${kind} in ${path}`);

export function hooksAt(hooks: readonly Hook[], moment: Moment): string[] {
  return hooks.flatMap((hook) => {
    const events = hook.events.filter((event) => event.endsWith(`-${moment}`));
    return events.length > 0 ? `${hookName(hook)} (${events.join(', ')})` : [];
  });
}

/** The lines of a preview. `next` is the revision that the plan would make. */
export async function previewExtras(cluster: Cluster, plan: Plan, next: Release): Promise<string[]> {
  if (plan.to) return listing('Runs the hooks', hooksAt((await releaseRecord(cluster, next))?.hooks ?? [], 'rollback'));
  const [recorded, archived] = await Promise.all([
    plan.from && releaseRecord(cluster, plan.from),
    readArchive(cluster, plan.payload, next),
  ]);
  const moment = plan.from ? 'upgrade' : 'install';
  if (!archived) {
    const isSameChart = recorded && plan.from && chartOf(plan.from) === chartOf(next);
    if (!isSameChart)
      cluster.ctx.note(
        `The hooks and CRDs of ${chartOf(next)} are not shown: Portainer leaves them out, and this server cannot fetch the chart. See them with helm template --include-crds.`,
      );
    return listing('The present revision has the hooks', hooksAt(recorded?.hooks ?? [], moment));
  }
  const hooks = archived.hooks.map((hook) => ({
    ...hook,
    name: hook.name ?? recorded?.hooks.find(({ path, kind }) => path === hook.path && kind === hook.kind)?.name,
  }));
  return [
    ...listing('Runs the hooks, unless values turn them off', hooksAt(hooks, moment)),
    ...(await crdLines(cluster, archived.crds, moment)),
  ];
}

async function readArchive({ ctx }: Cluster, payload: Payload, next: Release): Promise<ChartExtras | undefined> {
  try {
    return await within(ARCHIVE_LIMIT_MS, async () => {
      const address = await archiveAddress(ctx, payload.repo, payload.chart, next.chart?.metadata?.version);
      return address ? archivedExtras(ctx, payload.repo, address, payload.name) : undefined;
    });
  } catch {
    currentSignal().throwIfAborted();
    return undefined;
  }
}

async function crdLines(cluster: Cluster, crds: readonly string[], moment: Moment): Promise<string[]> {
  if (crds.length === 0) return [];
  const all = cluster.collect(DEFINITIONS, {}, ({ metadata }) => metadata.name, METADATA_ONLY);
  const present = new Set(await orMissing(all, 403));
  return [
    ...listing(
      moment === 'install' ? 'Installs the CRDs' : 'Does not install the CRDs, so apply them first with k8s_apply',
      crds.filter((name) => !present.has(name)),
    ),
    ...listing(
      'Leaves the CRDs as they are, since Helm never upgrades them',
      crds.filter((name) => present.has(name)),
    ),
  ];
}
