import type { Pod } from '../model/kubernetes.ts';
import type { DataOutline, Source } from '../model/kubernetes-sources.ts';
import { statusesOf } from './kubernetes.ts';

/** When a running container that reads `source` started, if that was before the data last changed. */
export function outdatedSince(pod: Pod, source: Source, { changedAt }: DataOutline): string | undefined {
  if (source.way === 'pull') return undefined;
  return statusesOf(pod)
    .filter(({ name }) => source.container === undefined || name === source.container)
    .flatMap(({ state }) => state?.running?.startedAt ?? [])
    .find((startedAt) => Date.parse(startedAt) < Date.parse(changedAt));
}
