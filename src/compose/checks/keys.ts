// What to say about a key that does not belong where it is.

import { closest, distance } from 'fastest-levenshtein';

/** Keys of older formats, of `docker run` and of Compose alone, with what takes their place. */
const INSTEAD = new Map([
  ...['mem_limit', 'mem_reservation', 'memswap_limit', 'cpus', 'cpu_shares', 'cpu_quota', 'pids_limit'].map(
    (key) => [key, 'use deploy.resources'] as const,
  ),
  ['volumes_from', 'name the same volume in both services'],
  ['volume_driver', 'set driver on a top-level volume'],
  ['extends', 'use a YAML anchor'],
  ['net', 'use network_mode'],
  ['env', 'use environment'],
  ['log_driver', 'use logging.driver'],
  ['log_opt', 'use logging.options'],
]);

const letters = (key: string): string => [...key.toLowerCase().replace(/[-_]/g, '')].sort().join('');

/** The known key that this is a slip for, so surely that no later Compose can have added it. */
export function nearMiss(key: string, known: readonly string[]): string | undefined {
  return known.find((each) => distance(key, each) === 1 || letters(key) === letters(each));
}

export function adviceOn(key: string, known: readonly string[]): string | undefined {
  const nearest = known.length > 0 ? closest(key, known) : '';
  const meant = nearMiss(key, known) ?? (key.length > 5 && distance(key, nearest) === 2 ? nearest : undefined);
  return INSTEAD.get(key) ?? (meant && `${meant}?`);
}
