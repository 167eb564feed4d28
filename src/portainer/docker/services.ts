import type { Context } from '../../context.ts';
import type { Service } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { swarmList } from './dialect.ts';

/** A service's name as its stack file has it. */
export function nameInStack({ Spec }: Service): string {
  const stack = Spec.Labels?.[SWARM_STACK];
  return stack && Spec.Name.startsWith(`${stack}_`) ? Spec.Name.slice(stack.length + 1) : Spec.Name;
}

/** Empty on an engine that is not a Swarm manager. */
export function listServices(ctx: Context, environment: Environment): Promise<Service[]> {
  return swarmList(ctx, environment, '/services');
}
