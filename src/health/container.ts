import type { Container, ContainerState, ContainerSummary } from '../model/docker.ts';
import type { Verdict } from './verdict.ts';

export interface ContainerVerdict extends Verdict {
  readonly health?: string;
  readonly exitCode?: number;
}

// What `docker stop` and Ctrl-C leave: SIGINT, SIGKILL after the grace period, SIGTERM.
const STOPPED_BY_SIGNAL = [130, 137, 143];
export const CRASH_LOOP_RESTARTS = 3;
const SETTLED_AFTER_MS = 60_000;

/** Whether the list's view of a container leaves its verdict open, so that it is worth inspecting. */
export function needsInspection({ State, Status }: ContainerSummary): boolean {
  return State === 'created' || /^Exited \((?!(0|130|143)\))|^Up (Less than a|\d+) second/.test(Status);
}

export function summaryVerdict({ State, Status }: ContainerSummary): ContainerVerdict {
  const exitCode = /^\w+ \((-?\d+)\)/.exec(Status)?.[1];
  const health = /\((?:health: )?(healthy|unhealthy|starting)\)/.exec(Status)?.[1];
  return judge(State, health, exitCode === undefined ? undefined : Number(exitCode));
}

/** A pause marks a container unhealthy until its next check, though none has failed. */
export function healthOf({ Health }: ContainerState): string | undefined {
  return Health?.Status === 'unhealthy' && Health.FailingStreak === 0 ? 'starting' : Health?.Status;
}

export function containerVerdict({ State, RestartCount, HostConfig }: Container): ContainerVerdict {
  const { Status, ExitCode } = State;
  const health = Status === 'running' ? healthOf(State) : undefined;
  const isDown = Status !== 'running' && Status !== 'paused';
  if (isDown && State.Error) return { level: 'fault', state: 'failed_to_start', exitCode: ExitCode };
  // Docker would have restarted it, so someone stopped it, whatever code it left with.
  if (Status === 'exited' && ['always', 'unless-stopped'].includes(HostConfig.RestartPolicy?.Name ?? ''))
    return { level: 'idle', state: Status, exitCode: ExitCode };
  // The flag is also set when only a child process was killed.
  if (Status === 'exited' && State.OOMKilled && ExitCode !== 0)
    return { level: 'fault', state: 'out_of_memory', exitCode: ExitCode };
  const justRestarted =
    RestartCount >= CRASH_LOOP_RESTARTS && Date.now() - Date.parse(State.StartedAt) < SETTLED_AFTER_MS;
  if (Status === 'running' && justRestarted && health !== 'healthy')
    return { level: 'fault', state: 'restarting', health };
  return judge(Status, health, isDown && Status !== 'created' ? ExitCode : undefined);
}

function judge(state: string, health: string | undefined, exitCode: number | undefined): ContainerVerdict {
  if (state === 'running') {
    if (health === 'unhealthy') return { level: 'fault', state, health };
    return { level: health === 'starting' ? 'warning' : 'ok', state, health };
  }
  const crashed = state === 'exited' && exitCode !== 0 && !STOPPED_BY_SIGNAL.includes(exitCode ?? 0);
  return { level: crashed || state === 'restarting' || state === 'dead' ? 'fault' : 'idle', state, exitCode };
}
