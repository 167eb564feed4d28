import { compareVersions } from '../../base/versions.ts';
import type { Environment } from '../../model/portainer.ts';
import { age, plural } from '../../output/format.ts';
import { environmentVerdict, hasAgent, isEdge, kindOf, lastContact } from '../environment.ts';
import { ago, type Check, type Finding, type Subject } from './finding.ts';

const subjectOf = ({ Name }: Environment): Subject => ({ kind: 'environment', name: Name });

/** For an environment that was asked just now and did not answer. */
export function down(environment: Environment, reason: string): Finding {
  const contact = ago(lastContact(environment));
  return {
    severity: 'critical',
    subject: subjectOf(environment),
    problem: 'down',
    evidence: [reason, contact ? `last contact ${contact}` : 'never reached'],
    cause: `its host or ${hasAgent(environment) ? 'agent' : 'engine'} is stopped, overloaded or cut off from Portainer`,
    next: ['environment_list', { name: environment.Name }],
  };
}

const staleHeartbeat: Check<Environment> = (environment) => {
  if (!isEdge(environment) || environmentVerdict(environment).state !== 'down') return undefined;
  return {
    severity: 'critical',
    subject: subjectOf(environment),
    problem: 'down: stale heartbeat',
    evidence: [`last check-in ${ago(lastContact(environment))}`],
    cause: 'the device is off or offline, or its edge agent is stopped',
    next: ['environment_list', { health: 'down' }],
  };
};

const neverConnected: Check<Environment> = (environment) => {
  if (environmentVerdict(environment).state !== 'never_connected') return undefined;
  return {
    severity: 'warning',
    subject: subjectOf(environment),
    problem: 'never connected',
    evidence: [],
    cause: 'its edge agent is not installed, or cannot reach Portainer',
    next: ['environment_list', { health: 'never_connected' }],
  };
};

const oldAgent: Check<Environment, { serverVersion: string }> = (environment, { serverVersion }) => {
  const version = hasAgent(environment) && environment.Agent?.Version;
  if (!version || compareVersions(version, serverVersion) >= 0) return undefined;
  return {
    severity: 'warning',
    subject: subjectOf(environment),
    problem: `agent older than the server (${serverVersion})`,
    evidence: [`agent ${version}`],
    cause: 'it was not upgraded with Portainer',
    next: ['environment_list', { version_below: 'server' }],
  };
};

export const ENVIRONMENT_CHECKS = [staleHeartbeat, neverConnected, oldAgent];

/** All that can be told from a snapshot that holds counts and no containers. */
export function troubleInCounts(environment: Environment): Finding | undefined {
  const snapshot = environment.Snapshots?.[0];
  const {
    ContainerCount: all = 0,
    RunningContainerCount: running = 0,
    StoppedContainerCount: stopped = 0,
    UnhealthyContainerCount: unhealthy = 0,
  } = snapshot ?? {};
  const others = all - running - stopped;
  if (unhealthy === 0 && others <= 0) return undefined;
  // Docker marks a container unhealthy when it stops, and Portainer counts those too, except on Swarm.
  const isCertain = unhealthy > (kindOf(environment).startsWith('swarm') ? 0 : stopped);
  return {
    severity: isCertain ? 'error' : 'warning',
    subject: subjectOf(environment),
    problem: isCertain ? 'unhealthy containers' : 'containers may be failing',
    evidence: [
      unhealthy > 0 && `${unhealthy} of ${plural(all, 'container')} unhealthy${isCertain ? '' : ' or stopped'}`,
      others > 0 && `${others} restarting, paused or never started`,
      `snapshot ${age(snapshot?.Time)} old`,
    ],
    cause: 'unknown: the snapshot holds only counts',
    next: ['diagnose', { environment: environment.Name }],
  };
}
