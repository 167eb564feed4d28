// What Docker stores on a host, and what a cleanup would free.
import type { Context } from '../../context.ts';
import { bytes } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { environmentsFor, resolveEnvironment } from '../../toolkit/environments.ts';
import { surveyDocker } from '../../toolkit/locate.ts';
import { PARTIAL_VIEW, seesEverything } from './cleanup.ts';
import { CHOICES, type HostPlan, type Item, isSomething, planCleanup, shownName } from './cleanup-plan.ts';
import { diskSummary } from './disk-summary.ts';
import { largestLogs } from './largest-logs.ts';

/** Measuring is slow, so only a few hosts are measured unasked. */
const MOST_MEASURED = 5;

export async function diskUsage(ctx: Context, wanted: string | undefined): Promise<Result> {
  const hosts = await environmentsFor(ctx, wanted, 'docker');
  if (hosts.length > MOST_MEASURED) await resolveEnvironment(ctx, wanted, 'docker');
  const { found, where } = await surveyDocker(ctx, wanted, (each) => planCleanup(ctx, each, true));

  const logs = await Promise.all(
    found.map(({ environment, value }) =>
      largestLogs(
        ctx,
        environment,
        value.flatMap(({ disk }) => disk.containers),
      ),
    ),
  );
  return table(
    found.flatMap(({ environment, value }) => rowsOf(value).map((row) => ({ ...row, ...where(environment) }))),
    {
      whenEmpty: 'There is nothing to clean up.',
      notes: [
        !(await seesEverything(ctx)) && PARTIAL_VIEW,
        ...found.map(
          ({ environment, value }) => `On ${hosts.length > 1 ? environment.Name : 'disk'}: ${diskSummary(value)}`,
        ),
        ...logs,
        'Not seen: bind mounts and free space.',
      ],
    },
  );
}

const NOTABLE_BYTES = 2 ** 20;

function rowsOf(plans: readonly HostPlan[]): Row[] {
  const items = plans.flatMap((plan) => plan.items).filter(isSomething);
  const rank = ({ keptFor, choice }: Item): number => (keptFor ? CHOICES.length : CHOICES.indexOf(choice));
  const row = (item: Item): Row => ({
    cleanup: item.keptFor ? 'kept' : item.choice,
    kind: item.kind,
    name: shownName(item),
    size: item.size === undefined ? null : bytes(item.size),
    note: item.keptFor ?? item.remark,
    node: item.node,
  });
  // A volume is always listed, since even a small one may hold what matters.
  const shown = items.filter(
    ({ keptFor, size, kind }) =>
      !keptFor || (size ?? NOTABLE_BYTES) >= NOTABLE_BYTES || kind === 'volume' || kind === 'backup',
  );
  return shown.sort((a, b) => rank(a) - rank(b) || (b.size ?? 0) - (a.size ?? 0)).map(row);
}
