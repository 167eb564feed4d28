import type { Environment } from '../model/portainer.ts';
import type { Verdict } from './verdict.ts';

export type Platform = 'docker' | 'kubernetes';

export const isEdge = ({ Type }: Environment): boolean => Type === 4 || Type === 7;
export const hasAgent = ({ Type }: Environment): boolean => [2, 4, 6, 7].includes(Type);

export function platformOf({ Type }: Environment): Platform | 'azure' {
  if (Type === 3) return 'azure';
  return Type >= 5 ? 'kubernetes' : 'docker';
}

/** What runs there and how Portainer reaches it, such as "swarm agent" or "kubernetes edge". */
export function kindOf(environment: Environment): string {
  let engine: string = platformOf(environment);
  if (environment.Snapshots?.[0]?.Swarm) engine = 'swarm';
  else if (environment.ContainerEngine === 'podman') engine = 'podman';
  if (isEdge(environment)) return `${engine} edge${environment.Edge?.AsyncMode ? ' async' : ''}`;
  return hasAgent(environment) ? `${engine} agent` : engine;
}

/** Unless it has never connected, or its last snapshot shows an engine that manages no Swarm. */
export const mayBeSwarm = (environment: Environment): boolean =>
  environment.Snapshots?.[0]?.Swarm !== false && environmentVerdict(environment).state !== 'never_connected';

/** An edge device's Status is 1 before it ever checks in, so only its heartbeat counts. */
export function environmentVerdict(environment: Environment): Verdict {
  if (isEdge(environment)) {
    if (!environment.LastCheckInDate) return { level: 'idle', state: 'never_connected' };
    return environment.Heartbeat ? { level: 'ok', state: 'up' } : { level: 'fault', state: 'down' };
  }
  if (environment.Status === 3) return { level: 'warning', state: 'provisioning' };
  return environment.Status === 1 ? { level: 'ok', state: 'up' } : { level: 'fault', state: 'down' };
}

/** In Unix seconds: an edge device's last check-in, or else the last snapshot that succeeded. */
export function lastContact(environment: Environment): number | undefined {
  if (isEdge(environment)) return environment.LastCheckInDate;
  return (environment.Snapshots?.[0] ?? environment.Kubernetes?.Snapshots?.[0])?.Time;
}
