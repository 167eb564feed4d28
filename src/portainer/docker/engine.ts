import type { Context } from '../../context.ts';
import type { Decorated } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Api } from '../api.ts';

/** An environment's Docker API. On a Swarm of several nodes, `object` sends requests to the node that holds it. */
export function docker(ctx: Context, environment: Environment, object?: Decorated): Api {
  const node = nodeOf(object);
  return ctx.portainer.at(`/endpoints/${environment.Id}/docker`, {
    environment: environment.Name,
    headers: node ? { 'x-portaineragent-target': node } : undefined,
  });
}
