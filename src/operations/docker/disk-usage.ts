// What Docker stores on a host, and what a cleanup would free.
import { sum } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import { isBackupVolume } from '../../model/backups.ts';
import { bytes, plural } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { environmentsFor, resolveEnvironment } from '../../toolkit/environments.ts';
import { surveyDocker } from '../../toolkit/locate.ts';
import { PARTIAL_VIEW, seesEverything } from './cleanup.ts';
import {
  CHOICES,
  type Choice,
  type HostPlan,
  type Item,
  isSomething,
  planCleanup,
  shownName,
  sizeOf,
} from './cleanup-plan.ts';
import { largestLogs } from './largest-logs.ts';

/** Measuring is slow, so only a few hosts are measured unasked. */
const MOST_MEASURED = 5;

export async function diskUsage(ctx: Context, wanted: string | undefined): Promise<Result> {
  const hosts = await environmentsFor(ctx, wanted, 'docker');
  if (hosts.length > MOST_MEASURED) await resolveEnvironment(ctx, wanted, 'docker');
  const { found, where } = await surveyDocker(ctx, wanted, (each) => planCleanup(ctx, each, true));
  const reports = found.map(({ environment, value }) => ({ environment, ...usageOf(value) }));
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
    reports.flatMap(({ environment, rows }) => rows.map((row) => ({ ...row, ...where(environment) }))),
    {
      whenEmpty: 'There is nothing to clean up.',
      notes: [
        !(await seesEverything(ctx)) && PARTIAL_VIEW,
        ...reports.map(
          ({ environment, used, freed }) => `On ${hosts.length > 1 ? environment.Name : 'disk'}: ${used}. ${freed}`,
        ),
        ...logs,
        'Not seen: bind mounts and free space.',
      ],
    },
  );
}

const NOTABLE_BYTES = 2 ** 20;

function usageOf(plans: readonly HostPlan[]): { rows: Row[]; used: string; freed: string } {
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
  const takenBy = (choice: Choice): Item[] => items.filter((item) => item.choice === choice && !item.keptFor);
  const frees = (choice: Choice): string => bytes(sizeOf(takenBy(choice)));
  const adds = (['images', 'containers', 'networks'] as const)
    .filter((choice) => takenBy(choice).length > 0)
    .map((choice) =>
      choice === 'networks' ? plural(takenBy(choice).length, 'network') : `${choice} ${frees(choice)}`,
    );
  // A volume is always listed, since even a small one may hold what matters.
  const shown = items.filter(
    ({ keptFor, size, kind }) =>
      !keptFor || (size ?? NOTABLE_BYTES) >= NOTABLE_BYTES || kind === 'volume' || kind === 'backup',
  );
  return {
    rows: shown.sort((a, b) => rank(a) - rank(b) || (b.size ?? 0) - (a.size ?? 0)).map(row),
    used: totals(plans),
    freed: [
      `cleanup frees ${frees('default')} by default.`,
      adds.length > 0 && `include adds: ${adds.join(', ')}.`,
      takenBy('volumes').length > 0 && `Unused volumes hold ${frees('volumes')}; each goes only when named in volumes.`,
    ]
      .filter(Boolean)
      .join(' '),
  };
}

function totals(plans: readonly HostPlan[]): string {
  const disks = plans.map(({ disk }) => disk);
  const volumeSizes = (isBackup: boolean): number[] =>
    disks
      .flatMap(({ volumes }) => volumes.filter((each) => isBackupVolume(each) === isBackup))
      .map(({ UsageData }) => Math.max(0, UsageData?.Size ?? 0));
  const sizes = {
    images: disks.map(({ imageBytes }) => imageBytes),
    containers: disks.flatMap(({ containers }) => containers.map(({ SizeRw }) => SizeRw ?? 0)),
    volumes: volumeSizes(false),
    ...(volumeSizes(true).length > 0 && { backups: volumeSizes(true) }),
    'build cache': disks.flatMap(({ cache }) => cache.map(({ Size, Shared }) => (Shared ? 0 : Size))),
  };
  return Object.entries(sizes)
    .map(([kind, each]) => `${kind} ${bytes(sum(each))}`)
    .join(', ');
}
