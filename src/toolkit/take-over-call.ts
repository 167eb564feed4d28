import type { Environment } from '../model/portainer.ts';

/** The call that makes a stack of a container or of an external Compose project, for a refusal to name. */
export function takeOverCall(name: string, environment: Environment): string {
  const stack = name
    .toLowerCase()
    .replace(/[^a-z0-9_-]+/g, '-')
    .slice(0, 63);
  return `stack_deploy ${JSON.stringify({ stack, from: name, environment: environment.Name })}`;
}
