import type { Context } from '../../context.ts';
import type { Api } from '../api.ts';
import type { Environment } from '../types.ts';
import type { Decorated, Labels } from './types.ts';

/** Set only by an agent that serves a Swarm. */
export const nodeOf = (object: Decorated | undefined): string | undefined => object?.Portainer?.Agent?.NodeName;
export const onNode = (NodeName: string | undefined): Decorated => ({ Portainer: { Agent: { NodeName } } });

/** An environment's Docker API. On a Swarm of several nodes, `object` sends requests to the node that holds it. */
export function docker(ctx: Context, environment: Environment, object?: Decorated): Api {
  const node = nodeOf(object);
  return ctx.portainer.at(`/endpoints/${environment.Id}/docker`, {
    environment: environment.Name,
    headers: node ? { 'x-portaineragent-target': node } : undefined,
  });
}

export const COMPOSE_PROJECT = 'com.docker.compose.project';
export const COMPOSE_SERVICE = 'com.docker.compose.service';
export const SWARM_STACK = 'com.docker.stack.namespace';
export const SWARM_SERVICE = 'com.docker.swarm.service.name';

type Labelled = Labels | null | undefined;

export const stackOf = (labels: Labelled): string | undefined => labels?.[COMPOSE_PROJECT] ?? labels?.[SWARM_STACK];
export const serviceOf = (labels: Labelled): string | undefined => labels?.[COMPOSE_SERVICE] ?? labels?.[SWARM_SERVICE];

/** An image as a person would write it: Swarm pins a digest to each tag, and a bare id is long. */
export function shortImage(image: string): string {
  return image.replace(/(:[\w.-]+)@sha256:[\da-f]+$/, '$1').replace(/(sha256:[\da-f]{12})[\da-f]+$/, '$1');
}

/** The stack that made a container. An image built by Compose passes the project's label on to any container. */
export function owningStack(labels: Labelled): string | undefined {
  const oneOff = labels?.['com.docker.compose.oneoff'];
  const isMadeByCompose = oneOff ? oneOff !== 'True' : labels?.['com.docker.compose.config-hash'];
  return isMadeByCompose ? stackOf(labels) : labels?.[SWARM_STACK];
}
