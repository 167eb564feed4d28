// One act leaves many traces: a deploy makes containers, and a reboot starts them all. Each becomes one entry.
import { groupBy } from '../../../base/collections.ts';
import { labelOf } from '../../../health/checks/finding.ts';
import { some } from '../../../output/format.ts';
import type { Change } from './change.ts';

export interface Entry extends Change {
  /** All that it is about, as kind/name. */
  readonly names: readonly string[];
}

const ONE_ACT_MS = 60_000;

const isDeploy = ({ subject, id }: Change): boolean => ['stack', 'release'].includes(subject.kind) && !id;

/** Newest first. */
export function fold(changes: readonly Change[]): Entry[] {
  const deploys = groupBy(changes.filter(isDeploy), ({ subject }) => subject.name);
  const deployOf = (change: Change): Change | undefined =>
    isDeploy(change) || change.id || change.nature === 'state'
      ? undefined
      : deploys
          .get(change.subject.stack ?? '')
          ?.filter((deploy) => isPartOf(change, deploy))
          .sort((a, b) => Math.abs(a.at - change.at) - Math.abs(b.at - change.at))[0];
  const parts = groupBy(changes, deployOf);
  const own = (parts.get(undefined) ?? []).map((each) => withParts(each, parts.get(each) ?? []));
  const alike = groupBy(
    own,
    (each) =>
      each.id ??
      (each.nature === 'altered' && each.details?.length ? each : `${each.subject.namespace} ${each.what} ${each.by}`),
  );
  return [...alike.values()]
    .flatMap(runsOf)
    .map(together)
    .sort((a, b) => b.at - a.at);
}

/** A change that names its client is part of a deploy only at the same moment: anyone may have followed it. */
const isPartOf = (change: Change, deploy: Change): boolean =>
  Math.abs(change.at - deploy.at) <= (change.by?.startsWith('kubectl-') ? 0 : ONE_ACT_MS) &&
  (change.nature === 'first' || deploy.nature !== 'first');

function withParts(deploy: Change, parts: readonly Change[]): Change {
  if (parts.length === 0 || deploy.nature === 'first') return deploy;
  const told = parts.map(({ subject, what, details = [] }) =>
    [`${labelOf(subject)} ${what}`, details.join(', ')].filter(Boolean).join(': '),
  );
  return { ...deploy, details: [...(deploy.details ?? []), ...told] };
}

function runsOf(changes: readonly Change[]): Change[][] {
  const runs: Change[][] = [];
  for (const each of changes.toSorted((a, b) => b.at - a.at)) {
    const run = runs.at(-1);
    if (run?.[0] && run[0].at - each.at <= ONE_ACT_MS) run.push(each);
    else runs.push([each]);
  }
  return runs;
}

function together(run: readonly Change[]): Entry {
  const details = [...new Set(run.flatMap((each) => each.details ?? []))];
  return {
    ...(run[0] as Change),
    names: [...new Set(run.map(({ subject }) => labelOf(subject)))],
    details: run.length > 1 && details.length > 0 ? [some(details, 3)] : details,
  };
}

const MOST_DETAILS = 8;

export function describeChange({ what, details = [] }: Change, most = MOST_DETAILS): string {
  const more = details.length > most ? [`and ${details.length - most} more`] : [];
  return [what, [...details.slice(0, most), ...more].join('; ')].filter(Boolean).join(': ');
}
