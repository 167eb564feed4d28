// How far an edge stack's current version has come on each of its devices.
import { groupBy } from '../../base/collections.ts';
import type { EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { age, plural } from '../../output/format.ts';
import type { Row } from '../../output/result.ts';
import { deviceNames, isOnline } from './devices.ts';

/** Worst first. */
export const ROLLOUT_STATES = ['failed', 'offline', 'pending', 'running'] as const;
export type RolloutState = (typeof ROLLOUT_STATES)[number];

export interface Progress {
  readonly device: Environment;
  readonly state: RolloutState;
  /** The error, or how far the device has come. */
  readonly detail?: string;
  /** Why `running` is only its agent's word. */
  readonly whyUnseen?: string;
}

/** What an agent's report means, by its type. */
const REPORTS: Record<number, readonly [RolloutState, string?]> = {
  1: ['pending', 'starting'],
  2: ['failed', 'no reason given'],
  3: ['pending', 'acknowledged'],
  5: ['running'],
  6: ['pending', 'images pulled'],
  7: ['running'],
  8: ['pending', 'deploying'],
  9: ['pending', 'removing'],
  10: ['pending', 'paused'],
  11: ['failed', 'rolling back'],
  12: ['failed', 'rolled back'],
  13: ['running', 'ran to completion'],
};
/** An agent quotes a container's log raw. Without its frame headers and times, one cause reads the same on every device. */
const LOG_PREFIX = /\p{Cc}\0{3}.{0,4}?\d{4}-\d\d-\d\dT[\d:.]+Z /gsu;
const LONGEST_ERROR = 400;
const MOST_ERRORS = 10;
const MOST_NAMES = 25;

/** Only the last report counts: an error stays in the list after the device has recovered. */
export function rolloutOf(stack: EdgeStack, devices: readonly Environment[]): Progress[] {
  return devices.map((device) => {
    const reports = stack.Status?.[device.Id]?.Status ?? [];
    const last = reports.findLast(({ Version }) => !Version || Version >= stack.Version);
    const [state, detail] = REPORTS[last?.Type ?? 0] ?? ['pending'];
    if (state === 'pending' && !isOnline(device)) return { device, state: 'offline', detail };
    const error = state === 'failed' && reports.findLast((report) => report.Error)?.Error;
    return { device, state, detail: error ? error.replace(LOG_PREFIX, '') : detail };
  });
}

export function devicesIn(rollout: readonly Progress[], wanted: RolloutState): Environment[] {
  return rollout.flatMap(({ device, state }) => (state === wanted ? device : []));
}

export function countsOf(rollout: readonly Progress[]): Record<RolloutState, number> {
  const count = (state: RolloutState): number => devicesIn(rollout, state).length;
  return { running: count('running'), pending: count('pending'), failed: count('failed'), offline: count('offline') };
}

/** "197 running, 2 failed, 1 offline". */
export function countsInWords(rollout: readonly Progress[]): string {
  const counts = Object.entries(countsOf(rollout)).filter(([, count]) => count > 0);
  const unseen = rollout.filter(({ whyUnseen }) => whyUnseen).length;
  const doubt = (state: string): string => (state === 'running' && unseen > 0 ? ` (${unseen} only by report)` : '');
  return counts.map(([state, count]) => `${count} ${state}${doubt(state)}`).join(', ') || 'no devices';
}

/** Names the devices that are not running, with one line for each distinct error. `mask` runs before an error is cut. */
export function problemLines(rollout: readonly Progress[], mask: (error: string) => string): string[] {
  const failed = rollout.filter(({ state }) => state === 'failed');
  const byError = [...groupBy(failed, ({ detail = '' }) => brief(mask(detail)))];
  const named = (devices: readonly Environment[], label: string): string[] =>
    devices.length > 0 ? [`${label}: ${deviceNames(devices, MOST_NAMES)}`] : [];
  const devices = (some: readonly Progress[]): Environment[] => some.map(({ device }) => device);
  const offline = devicesIn(rollout, 'offline');
  const hasConnected = ({ LastCheckInDate }: Environment): boolean => Boolean(LastCheckInDate);
  const rest = byError.slice(MOST_ERRORS).flatMap(([, group]) => group);
  return [
    ...byError
      .slice(0, MOST_ERRORS)
      .map(([error, group]) => `failed on ${deviceNames(devices(group), MOST_NAMES)}: ${error}`),
    ...named(devices(rest), `failed with ${plural(byError.length - MOST_ERRORS, 'other error')}`),
    ...named(offline.filter(hasConnected), 'offline, will deploy at the next check-in'),
    ...named(
      offline.filter((device) => !hasConnected(device)),
      'never connected, so its edge agent may not be installed',
    ),
    ...named(devicesIn(rollout, 'pending'), 'pending'),
    ...[...groupBy(rollout, ({ whyUnseen }) => whyUnseen)].flatMap(([why, group]) =>
      why ? named(devices(group), `reported running, but not confirmed (${why})`) : [],
    ),
    ...named(
      devicesIn(rollout, 'running').filter((device) => !isOnline(device)),
      'reported running, and offline now',
    ),
  ];
}

/** A long error says what failed at its start, and why at its end, as in a container's last log lines. */
function brief(error: string): string {
  const line = error.replace(/\s+/g, ' ').trim();
  return line.length > LONGEST_ERROR
    ? `${line.slice(0, LONGEST_ERROR / 4)}…${line.slice(-0.75 * LONGEST_ERROR)}`
    : line;
}

export function progressRow({ device, state, detail }: Progress): Row {
  return { environment: device.Name, state, last_check_in: age(device.LastCheckInDate) ?? 'never', detail };
}
