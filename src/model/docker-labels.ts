// What Compose, Swarm and Portainer's agent write on the objects that they manage.

import type { Decorated, Labels } from './docker.ts';

/** Set only by an agent that serves a Swarm. */
export const nodeOf = (object: Decorated | undefined): string | undefined => object?.Portainer?.Agent?.NodeName;
export const onNode = (NodeName: string | undefined): Decorated => ({ Portainer: { Agent: { NodeName } } });

/** On a container that our helper made again on the host: the id of the one that it stands for. */
export const RESTORED_FROM = 'portainer-mcp.restored-from';
/** On a secret or config that holds new content during a rotation: the name that it is for. */
export const STANDS_IN_FOR = 'portainer-mcp.stands-in-for';
export const HELPER_LABEL = 'portainer-mcp.helper';
export const COMPOSE_PROJECT = 'com.docker.compose.project';
export const COMPOSE_SERVICE = 'com.docker.compose.service';
export const COMPOSE_VOLUME = 'com.docker.compose.volume';
export const replicaOf = (labels: Labelled): number => Number(labels?.['com.docker.compose.container-number'] ?? 1);
export const SWARM_STACK = 'com.docker.stack.namespace';
export const SWARM_SERVICE = 'com.docker.swarm.service.name';

type Labelled = Labels | null | undefined;

export const stackOf = (labels: Labelled): string | undefined => labels?.[COMPOSE_PROJECT] ?? labels?.[SWARM_STACK];
export const serviceOf = (labels: Labelled): string | undefined => labels?.[COMPOSE_SERVICE] ?? labels?.[SWARM_SERVICE];

/** The stack that made a container. An image built by Compose passes the project's label on to any container. */
export function owningStack(labels: Labelled): string | undefined {
  const oneOff = labels?.['com.docker.compose.oneoff'];
  const isMadeByCompose = oneOff ? oneOff !== 'True' : labels?.['com.docker.compose.config-hash'];
  return isMadeByCompose ? stackOf(labels) : labels?.[SWARM_STACK];
}

/** Compose labels each container with `service:condition:restart` for each service that it depends on. */
export function dependencies({ Labels }: { Labels?: Labelled }, ...conditions: string[]): string[] {
  const entries = (Labels?.['com.docker.compose.depends_on'] ?? '').split(',').map((entry) => entry.split(':'));
  return entries.flatMap(([service, needs = '']) =>
    service && (conditions.length === 0 || conditions.includes(needs)) ? service : [],
  );
}

/** What an update calls the container that it replaces, until the new one has proved itself. */
/** The name of a container that a stack has taken over, and that is kept as the way back. */
export const keptName = (name: string, stack: string): string => `${name}-before-${stack}`;

export const retiredName = (name: string, id: string): string => `${name}-old-${id.slice(0, 6)}`;
export const isRetiredName = (name: string, id: string): boolean => name.endsWith(retiredName('', id));

/** Labels that nearly every container has, from Compose or from its image's build. */
export const isBookkeeping = (key: string): boolean =>
  /^(com\.docker\.|org\.opencontainers\.|org\.label-schema\.|maintainer$|build_version$)/.test(key);
