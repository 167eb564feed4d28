import type { Context } from '../../context.ts';
import { orMissing } from '../failure.ts';
import { type Found, locate } from '../fan-out.ts';
import type { Naming } from '../pick.ts';
import type { Environment } from '../types.ts';
import { docker, SWARM_STACK } from './engine.ts';
import type { Service } from './types.ts';

export const NOT_A_MANAGER = 503;

/** A service's name as its stack file has it. */
export function nameInStack({ Spec }: Service): string {
  const stack = Spec.Labels?.[SWARM_STACK];
  return stack && Spec.Name.startsWith(`${stack}_`) ? Spec.Name.slice(stack.length + 1) : Spec.Name;
}

export const serviceNaming: Naming<Service> = {
  noun: 'Swarm service',
  listTool: 'docker_list with kind "services"',
  name: ({ Spec }) => Spec.Name,
  id: ({ ID }) => ID,
  aliases: (service) => [nameInStack(service)],
};

/** Empty on an engine that is not a Swarm manager. */
export async function listServices(ctx: Context, environment: Environment): Promise<Service[]> {
  return (await orMissing(docker(ctx, environment).get<Service[] | null>('/services'), NOT_A_MANAGER)) ?? [];
}

export function locateService(ctx: Context, environment: string | undefined, wanted: string): Promise<Found<Service>> {
  return locate(ctx, { environment, platform: 'docker' }, wanted, serviceNaming, (each) => listServices(ctx, each));
}
