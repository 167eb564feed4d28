// A host's disk in two sentences: what is stored, and what each choice of a cleanup frees.
import { sum } from '../../base/collections.ts';
import { isBackupVolume } from '../../model/backups.ts';
import { bytes, plural } from '../../output/format.ts';
import { type Choice, type HostPlan, INCLUDES, type Item, isSomething, sizeOf } from './cleanup-plan.ts';

export function diskSummary(plans: readonly HostPlan[]): string {
  const items = plans.flatMap((plan) => plan.items).filter(isSomething);
  const takenBy = (choice: Choice): Item[] => items.filter((item) => item.choice === choice && !item.keptFor);
  const frees = (choice: Choice): string => bytes(sizeOf(takenBy(choice)));
  const adds = INCLUDES.filter((choice) => takenBy(choice).length > 0).map((choice) =>
    choice === 'networks' ? plural(takenBy(choice).length, 'network') : `${choice} ${frees(choice)}`,
  );
  return [
    `${totals(plans)}. cleanup frees ${frees('default')} by default.`,
    adds.length > 0 && `include adds: ${adds.join(', ')}.`,
    takenBy('volumes').length > 0 && `Unused volumes hold ${frees('volumes')}; each goes only when named in volumes.`,
  ]
    .filter(Boolean)
    .join(' ');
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
