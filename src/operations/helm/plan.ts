// What helm_deploy will send: an install, an upgrade over the stored values, or a rollback.

import { refuse } from '../../base/errors.ts';
import type { Release, ReleaseName, ReleaseSummary } from '../../model/helm.ts';
import { NAMESPACES } from '../../model/kubernetes-kinds.ts';
import { some } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';
import {
  getRelease,
  hasFullHelm,
  hasWorked,
  objectsOf,
  pickRevision,
  releaseHistory,
} from '../../portainer/helm/releases.ts';
import { parseValues, storedValues, type Values } from '../../portainer/helm/values.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { concealValues, hiddenKeys } from '../../portainer/kubernetes/conceal.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import { restoreData } from '../../secrets/restore.ts';
import { guardLifeline } from '../../toolkit/lifeline/kubernetes.ts';
import { chartRepositoryOf, repositoriesOffering } from './charts.ts';
import { checkRepositoryUrl } from './repositories.ts';
import { mergeValues, refuseDottedPaths } from './values.ts';

export interface DeployRequest {
  readonly name: string;
  readonly chart?: string;
  readonly repository?: string;
  readonly version?: string;
  readonly values?: string;
  readonly revision?: number;
}

/** The body of Portainer's install route, which also upgrades. Without `version`, it takes the newest. */
export interface Payload extends ReleaseName {
  readonly chart: string;
  readonly repo: string;
  readonly version?: string;
  readonly values: string;
}

export type Plan = {
  /** The revision that it starts from. An install has none. */
  readonly from?: Release;
  /** The last revision that was deployed: the one to return to. */
  readonly lastGood?: number;
  readonly valueChanges: readonly string[];
  /** Whether the caller wrote out a value that is hidden. */
  readonly sendsSecret?: boolean;
  readonly needsNamespace?: boolean;
} & ({ readonly payload: Payload; readonly newest?: number; readonly to?: undefined } | { readonly to: Release });

const versionOf = (wanted: string | undefined): string | undefined => (wanted === 'latest' ? undefined : wanted);

function withValues(
  { ctx }: Cluster,
  stored: Values,
  sent: Values,
  publicWords: string[],
): Pick<Plan, 'valueChanges' | 'sendsSecret'> & { values: string } {
  const merged = mergeValues(stored, restoreData(sent, stored, ctx.policy()) as Values);
  concealValues(ctx, merged, publicWords);
  const hidden = hiddenKeys(sent, ctx.policy());
  // Given no values at all, Helm keeps the old ones.
  const isEmptied = Object.keys(merged).length === 0 && Object.keys(stored).length > 0;
  return {
    values: JSON.stringify(isEmptied ? { global: {} } : merged),
    valueChanges: maskedChanges({ values: stored }, { values: merged }, ctx.policy(), hidden),
    sendsSecret: hidden.length > 0,
  };
}

export async function planInstall(
  cluster: Cluster,
  named: ReleaseName,
  existing: ReleaseSummary | undefined,
  request: DeployRequest,
): Promise<Plan> {
  const { ctx } = cluster;
  const chart = request.chart ?? refuse('install needs chart.', 'Find one with helm_list.');
  if (existing && existing.status !== 'uninstalled') {
    refuse(
      `The release ${named.name} already exists in ${named.namespace} (${existing.chart}, ${existing.status}).`,
      'Pass action: upgrade to change it, or choose another name.',
    );
  }
  const version = versionOf(request.version);
  if (version && !(await hasFullHelm(ctx)))
    refuse('Before 2.33, Portainer always installs the newest version.', 'Leave out version, or upgrade Portainer.');
  const { values, ...changes } = withValues(cluster, {}, parseValues(request.values), [
    named.name,
    named.namespace,
    chart,
  ]);
  const repo = request.repository ? checkRepositoryUrl(request.repository) : await chartRepositoryOf(ctx, chart);
  // A user who may not read namespaces cannot create one either.
  const isMissing = await orMissing(
    cluster.get(NAMESPACES, { name: named.namespace }).then((found) => !found),
    403,
  );
  return { payload: { ...named, chart, repo, version, values }, ...changes, needsNamespace: isMissing };
}

/** The revisions, and the one to build on: the last that was deployed, so that a failed upgrade's values are not kept. */
async function currentState(
  cluster: Cluster,
  named: ReleaseName,
  verb: string,
): Promise<{ history: Release[]; from: Release; lastGood?: number }> {
  if (!(await hasFullHelm(cluster.ctx)))
    refuse(
      `Before 2.33, Portainer has no Helm ${verb}.`,
      `Upgrade Portainer, or run helm ${verb} against the cluster itself.`,
    );
  const history = await releaseHistory(cluster, named);
  const lastGood = history.find(hasWorked)?.version;
  const from = await getRelease(cluster, named, lastGood);
  guardLifeline(objectsOf(from), `helm -n ${named.namespace} ${verb} ${named.name}`);
  if (from.stackID) cluster.ctx.note('A git stack deploys this release, and may overwrite this at its next deploy.');
  return { history, from, lastGood };
}

/**
 * A rollback to a revision of the helm command's brings back its lack of a repository, so other revisions are asked.
 * Before 2.43, the history names none.
 */
async function lastRepository(
  cluster: Cluster,
  from: Release,
  history: readonly Release[],
): Promise<string | undefined> {
  if (from.chartReference?.repoURL) return from.chartReference.repoURL;
  for (const { chart, chartReference, version } of history) {
    if (version === from.version || chart?.metadata?.name !== from.chart?.metadata?.name) continue;
    const url = chartReference?.repoURL || (await getRelease(cluster, from, version)).chartReference?.repoURL;
    if (url) return url;
  }
  return undefined;
}

/** The helm command records no repository. */
async function likelyRepository({ ctx }: Cluster, from: Release): Promise<string> {
  const [only, ...others] = await repositoriesOffering(ctx, from);
  const chart = `${from.chart?.metadata?.name} ${from.chart?.metadata?.version}`;
  if (!only || others.length > 0) {
    refuse(
      `${from.name} does not record its chart's repository, and ${chart} was found in ${only ? some([only, ...others]) : 'no known one'}.`,
      'Pass repository.',
    );
  }
  ctx.note(`${from.name} records no repository, so this uses ${only}, which has its chart ${chart}.`);
  return only;
}

export async function planUpgrade(cluster: Cluster, named: ReleaseName, request: DeployRequest): Promise<Plan> {
  const { history, from, lastGood } = await currentState(cluster, named, 'upgrade');
  const [newest = from] = history;
  if (newest.info?.status?.startsWith('pending')) {
    refuse(
      `Revision ${newest.version} of ${named.name} is ${newest.info.status}.`,
      'Wait for it; or if it was interrupted, use action: rollback.',
    );
  }
  if (newest.version !== from.version)
    cluster.ctx.note(`Revision ${newest.version} failed, so this builds on revision ${from.version}.`);
  const storedChart = from.chartReference?.chartPath || (from.chart?.metadata?.name ?? '');
  const repo = request.repository
    ? checkRepositoryUrl(request.repository)
    : ((await lastRepository(cluster, from, history)) ?? (await likelyRepository(cluster, from)));
  const chart = request.chart ?? storedChart;
  const version = versionOf(request.version ?? (chart === storedChart ? from.chart?.metadata?.version : undefined));
  const sent = parseValues(request.values);
  refuseDottedPaths(sent, from);
  const { values, ...changes } = withValues(cluster, storedValues(from), sent, [named.name, named.namespace, chart]);
  return { from, lastGood, newest: newest.version, payload: { ...named, chart, repo, version, values }, ...changes };
}

export async function planRollback(cluster: Cluster, named: ReleaseName, { revision }: DeployRequest): Promise<Plan> {
  const { history, lastGood } = await currentState(cluster, named, 'rollback');
  const target = pickRevision(history, revision);
  if (!hasWorked(target)) cluster.ctx.note(`Revision ${target.version} was never deployed in full.`);
  const [from, to] = await Promise.all([getRelease(cluster, named), getRelease(cluster, named, target.version)]);
  return {
    from,
    to,
    lastGood,
    valueChanges: maskedChanges({ values: storedValues(from) }, { values: storedValues(to) }, cluster.ctx.policy()),
  };
}
