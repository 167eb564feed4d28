import type { Environment } from '../model/portainer.ts';

export const stackNameFor = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9_-]+/g, '-')
    .slice(0, 63);

/** The call that makes a stack of a container or of an external Compose project, for a refusal to name. */
export function takeOverCall(name: string, environment: Environment): string {
  return `stack_deploy ${JSON.stringify({ stack: stackNameFor(name), from: name, environment: environment.Name })}`;
}
