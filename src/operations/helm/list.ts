// What helm_list answers about releases.

import { toolError } from '../../base/errors.ts';
import { includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { isWorkload, readyOf, releaseVerdict, workloadVerdict } from '../../health/kubernetes.ts';
import { problemsFirst } from '../../health/verdict.ts';
import type { ReleaseName } from '../../model/helm.ts';
import { kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { age } from '../../output/format.ts';
import { data, type Result, table } from '../../output/result.ts';
import {
  chartOf,
  getRelease,
  hasFullHelm,
  listReleases,
  objectsOf,
  pickRevision,
  releaseHistory,
} from '../../portainer/helm/releases.ts';
import { storedValues } from '../../portainer/helm/values.ts';
import { type Cluster, kubernetes, UNROUTABLE } from '../../portainer/kubernetes/cluster.ts';
import { existingObjects, withoutDumps } from '../../portainer/kubernetes/manifest.ts';
import { survey } from '../../toolkit/fan-out.ts';
import type { Where } from '../kubernetes/locate.ts';
import { goTime } from './charts.ts';

export interface ReleaseQuery extends Where {
  readonly name?: string;
  readonly revision?: number;
}

const MOST_REVISIONS = 10;

export async function showReleases(ctx: Context, query: ReleaseQuery): Promise<Result> {
  const { found, missed } = await survey(ctx, query.environment, 'kubernetes', (each) =>
    listReleases(ctx, each, query.namespace),
  );
  if (found.length === 0) toolError('No environment answered.', 'See their health with environment_list.');
  const all = found.flatMap(({ environment, value }) =>
    value.filter(({ name }) => includesText(name, query.name)).map((release) => ({ environment, release })),
  );
  const [only, ...others] = all.filter(({ release }) => release.name === query.name?.toLowerCase());
  if (only && others.length === 0) {
    const isReadable = only.release.namespace !== UNROUTABLE && (await hasFullHelm(ctx));
    if (isReadable) return data(await describe(kubernetes(ctx, only.environment), only.release, query.revision));
    ctx.note(`Portainer shows values and history from 2.33 on, and not in a namespace named ${UNROUTABLE}.`);
  }
  const sorted = problemsFirst(
    all,
    ({ release }) => releaseVerdict(release.status).level,
    ({ release }) => release.name,
  );
  const rows = sorted.map(({ environment, release }) => ({
    name: release.name,
    namespace: release.namespace,
    status: release.status,
    revision: Number(release.revision),
    chart: release.chart,
    app_version: release.appVersion,
    updated: age(goTime(release.updated)),
    environment: found.length + missed.length > 1 ? environment.Name : undefined,
  }));
  return table(rows, { whenEmpty: 'No release matches. To search charts instead, pass chart.' });
}

async function describe(cluster: Cluster, named: ReleaseName, revision?: number): Promise<object> {
  const history = await releaseHistory(cluster, named);
  const release = await getRelease(cluster, named, revision && pickRevision(history, revision).version);
  const refs = objectsOf(release).filter(isWorkload).map(refOf);
  const live = (await existingObjects(cluster, refs, named.namespace)).filter(isWorkload);
  const workloads = refs.map((ref) => {
    const workload = live.find(({ kind, metadata }) => kind === ref.kind && metadata.name === ref.name);
    const verdict = workload && workloadVerdict(workload);
    return `${kindAndName(ref)}: ${verdict ? [verdict.state, readyOf(verdict.replicas)].filter(Boolean).join(' ') : 'missing'}`;
  });
  const { name, version, appVersion } = release.chart?.metadata ?? {};
  return {
    name: release.name,
    namespace: release.namespace,
    environment: cluster.environment.Name,
    status: release.info?.status,
    reason: release.info?.status === 'failed' ? withoutDumps(release.info.description ?? '') : undefined,
    revision: release.version,
    chart: name,
    version,
    app_version: appVersion,
    repository: release.chartReference?.repoURL,
    workloads,
    values: storedValues(release),
    history: history
      .slice(0, MOST_REVISIONS)
      .map((each) => `${each.version}: ${each.info?.status}, ${chartOf(each)}, ${age(each.info?.last_deployed)} ago`),
  };
}
