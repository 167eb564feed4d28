// One environment's changes, from all sources, each told once.
import type { Context } from '../../../context.ts';
import { platformOf } from '../../../health/environment.ts';
import type { LoggedWrite } from '../../../toolkit/journal/write-log.ts';
import { snapshotReader } from '../snapshot.ts';
import type { Visit } from '../sweep.ts';
import type { Change, Period, Seen } from './change.ts';
import { dockerChanges } from './docker.ts';
import { clusterChanges } from './kubernetes.ts';
import { accountsFor, subjectsOf, writeChange } from './own-writes.ts';
import { stackReader } from './stacks.ts';

export function changeReader(
  ctx: Context,
  period: Period,
  writes: readonly LoggedWrite[],
): (visit: Visit) => Promise<Seen> {
  const [readStacks, readSnapshot] = [stackReader(ctx, period.since), snapshotReader(ctx)];
  return async (visit) => {
    const { environment } = visit;
    const sources = await Promise.all([
      readStacks(visit),
      platformOf(environment) === 'docker' ? dockerChanges(visit, period, readSnapshot) : clusterChanges(visit, period),
    ]);
    const here = writes
      .map((write) => ({ write, touched: subjectsOf(write, environment.Id) }))
      .filter(({ touched }) => touched.length > 0);
    const isNews = (change: Change): boolean =>
      change.at >= period.since && !here.some(({ write, touched }) => accountsFor(write, touched, change));
    return {
      subjects: sources.flatMap(({ subjects }) => subjects),
      changes: sources.flatMap(({ changes }) => changes.filter(isNews)),
    };
  };
}

/** The caller's writes to one environment, or with none to Portainer itself. They need no answer from it. */
export const writesOn = (writes: readonly LoggedWrite[], environmentId?: number): Change[] =>
  writes.flatMap((write) => writeChange(write, subjectsOf(write, environmentId)));
