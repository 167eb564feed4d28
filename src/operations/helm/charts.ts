// The charts in a repository.

import { within } from '../../base/call.ts';
import { refuse, toolError } from '../../base/errors.ts';
import { includesText } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Release } from '../../model/helm.ts';
import { age, some } from '../../output/format.ts';
import { type Result, type Row, table, text } from '../../output/result.ts';
import { hasStatus } from '../../portainer/failure.ts';
import { markValues, maskFile } from '../../secrets/file.ts';
import { checkRepositoryUrl, helmRepositories, trimUrl } from './repositories.ts';

interface ChartVersion {
  name: string;
  version: string;
  appVersion?: string;
  description?: string;
  deprecated?: boolean;
  created?: string;
  urls?: string[] | null;
}

interface Chart {
  readonly repository: string;
  readonly name: string;
  /** Newest first. */
  readonly versions: readonly ChartVersion[];
}

const INDEX_LIMIT_MS = 25_000;

async function chartsIn(ctx: Context, repository: string): Promise<Chart[]> {
  const { entries } = await ctx.portainer
    .get<{ entries?: Record<string, ChartVersion[]> | null }>('/templates/helm', { query: { repo: repository } })
    .catch((error: unknown) => {
      if (!hasStatus(error, 500)) throw error;
      return toolError(
        `Portainer could not read a chart index at ${repository}.`,
        'Check the URL, and that Portainer can reach it.',
      );
    });
  return Object.entries(entries ?? {}).map(([name, versions]) => ({ repository, name, versions }));
}

/** The charts of one repository, or else of all that are known. Those that gave no answer are in `missed`. */
async function chartsOf(ctx: Context, repository: string | undefined): Promise<{ charts: Chart[]; missed: string[] }> {
  const known = async (): Promise<string[]> => [
    ...new Set((await helmRepositories.list(ctx)).map(({ URL }) => trimUrl(URL))),
  ];
  if (repository) {
    const url = checkRepositoryUrl(repository);
    if (ctx.config.readOnly && !(await known()).includes(url)) {
      refuse(
        'This server is read-only, so Portainer is not made to fetch an address that it does not know.',
        'Leave out repository.',
      );
    }
    return { charts: await chartsIn(ctx, url), missed: [] };
  }
  const urls = await known();
  const lists = await Promise.all(
    urls.map((url) => within(INDEX_LIMIT_MS, () => chartsIn(ctx, url)).catch(() => undefined)),
  );
  return { charts: lists.flatMap((list) => list ?? []), missed: urls.filter((_, index) => !lists[index]) };
}

/** The one known repository that has this chart. */
export async function chartRepositoryOf(ctx: Context, chart: string): Promise<string> {
  const { charts, missed } = await chartsOf(ctx, undefined);
  const [only, ...others] = charts.filter(({ name }) => name === chart).map(({ repository }) => repository);
  if (only && others.length + missed.length === 0) return only;
  const found = only
    ? `The chart ${chart} is in ${some([only, ...others])}`
    : `No known repository has the chart ${chart}`;
  return refuse(`${found}${missed.length > 0 ? `; ${some(missed)} could not be searched` : ''}.`, 'Pass repository.');
}

/** The known repositories that offer the very chart that a release runs. A name alone may be another publisher's. */
export async function repositoriesOffering(ctx: Context, { chart }: Release): Promise<string[]> {
  const { name, version, appVersion = '' } = chart?.metadata ?? {};
  const isIt = (each: ChartVersion): boolean => each.version === version && (each.appVersion ?? '') === appVersion;
  const { charts } = await chartsOf(ctx, undefined);
  return charts.filter((each) => each.name === name && each.versions.some(isIt)).map(({ repository }) => repository);
}

/** Where a version of a chart is to be had, as its repository's index puts it. */
export async function archiveAddress(
  ctx: Context,
  repository: string,
  chart: string,
  version: string | undefined,
): Promise<string | undefined> {
  const found = (await chartsIn(ctx, repository)).find(({ name }) => name === chart);
  return found?.versions.find((each) => each.version === version)?.urls?.[0];
}

export interface ChartSearch {
  readonly chart?: string;
  readonly repository?: string;
  readonly version?: string;
}

/** Charts by part of their name or description; every version for an exact name; and with `version`, its default values. */
export async function searchCharts(ctx: Context, { chart, repository, version }: ChartSearch): Promise<Result> {
  const { charts, missed } = await chartsOf(ctx, repository);
  if (missed.length > 0) ctx.note(`Not searched, so unknown: ${some(missed)}.`);
  const exact = charts.filter(({ name }) => name === chart?.toLowerCase());
  if (version) return defaultValues(ctx, exact, version);
  const row = (each: Chart, { version, appVersion, deprecated }: ChartVersion): Row => ({
    chart: each.name,
    version,
    app_version: appVersion,
    deprecated: deprecated || undefined,
    repository: repository ? undefined : each.repository,
  });
  const similar = charts.filter(
    (each) => !exact.includes(each) && includesText(`${each.name} ${each.versions[0]?.description}`, chart),
  );
  const rows =
    exact.length > 0
      ? exact.flatMap((each) => each.versions.map((one) => ({ ...row(each, one), age: age(goTime(one.created)) })))
      : similar.flatMap((each) =>
          each.versions.slice(0, 1).map((one) => ({ ...row(each, one), description: one.description?.slice(0, 100) })),
        );
  return table(rows, {
    whenEmpty: 'No chart matches. Try another word, or pass repository.',
    notes: [exact.length > 0 && similar.length > 0 && `Similar charts: ${some(similar.map(({ name }) => name))}.`],
  });
}

async function defaultValues(ctx: Context, [chart, ...others]: readonly Chart[], version: string): Promise<Result> {
  if (!chart || others.length > 0)
    refuse('version needs exactly one chart.', 'Pass its exact name in chart, and repository.');
  const query = { repo: chart.repository, chart: chart.name, version: version === 'latest' ? undefined : version };
  const { body } = await ctx.portainer.request('GET', '/templates/helm/values', { query });
  return text(markValues(maskFile(body.toString(), ctx.policy())), {
    whenCut: "See the chart's own documentation for the rest.",
  });
}

/** Go's "2026-05-01 12:00:00.5 +0200 CEST" as an ISO time. */
export const goTime = (time: string | undefined): string | undefined =>
  time?.replace(/^(\S+) (\S+) ([+-]\d\d)(\d\d).*/, '$1T$2$3:$4');
