// Finding a container or a service by the name that a person gives it.

import { poll } from '../base/call.ts';
import { toolError } from '../base/errors.ts';
import { exactMatches, type Naming } from '../base/names.ts';
import type { Context } from '../context.ts';
import type { ContainerSummary, Service } from '../model/docker.ts';
import { isRetiredName, retiredName, SWARM_SERVICE, serviceOf, stackOf } from '../model/docker-labels.ts';
import type { Environment } from '../model/portainer.ts';
import type { Row } from '../output/result.ts';
import { containerName, isUp, listContainers } from '../portainer/docker/containers.ts';
import { listServices, nameInStack } from '../portainer/docker/services.ts';
import type { Found } from './fan-out.ts';
import { locate, survey } from './fan-out.ts';

function serviceNames({ Labels }: ContainerSummary): (string | undefined)[] {
  const [stack, service] = [stackOf(Labels), serviceOf(Labels)];
  return [service, ...(stack && service ? ['-', '_', '/'].map((joint) => stack + joint + service) : [])];
}

export const containerNaming: Naming<ContainerSummary> = {
  noun: 'container',
  listTool: 'container_list',
  name: containerName,
  id: ({ Id }) => Id,
  // Swarm keeps a service's dead tasks around, and nobody means those by the service's name.
  aliases: (container) => [
    ...(container.Labels?.[SWARM_SERVICE] && !isUp(container) ? [] : serviceNames(container)),
    `/${containerName(container)}`,
  ],
  label: (container) => `${containerName(container)} (${container.State})`,
  group: {
    noun: 'stack',
    advice: 'pass stack to a tool that takes it, such as stack_control',
    name: ({ Labels }) => stackOf(Labels),
  },
};

export function locateContainer(
  ctx: Context,
  environment: string | undefined,
  wanted: string,
): Promise<Found<ContainerSummary>> {
  return locate(ctx, { environment, platform: 'docker' }, wanted, containerNaming, (each) =>
    listToLocate(ctx, each, [wanted]),
  );
}

/** As `locateContainer`, but the name of a Swarm service stands for one of its running replicas. */
export async function locateReplica(
  ctx: Context,
  environment: string | undefined,
  wanted: string,
): Promise<Found<ContainerSummary>> {
  return locate(ctx, { environment, platform: 'docker' }, wanted, containerNaming, async (each) => {
    const all = await listToLocate(ctx, each, [wanted]);
    const [first, ...others] = exactMatches(all, wanted, containerNaming);
    const service = first?.Labels?.[SWARM_SERVICE];
    if (!first || !service || others.length === 0 || others.some(({ Labels }) => Labels?.[SWARM_SERVICE] !== service))
      return all;
    ctx.note(`This is one of the ${others.length + 1} replicas of ${service}.`);
    return [first];
  });
}

const RENAMES_WITHIN_MS = 5000;

/** For a moment during an update, the old container has given up its name and the new one does not have it yet. */
export function listToLocate(
  ctx: Context,
  environment: Environment,
  wanted: readonly string[],
): Promise<ContainerSummary[]> {
  const isWhole = (all: readonly ContainerSummary[]): boolean => {
    const retired = all.filter((each) => isRetiredName(containerName(each), each.Id));
    const isVacant = (name: string): boolean =>
      retired.some((each) => containerName(each) === retiredName(name, each.Id)) &&
      !all.some((each) => containerName(each) === name);
    return !wanted.some(isVacant);
  };
  return poll(() => listContainers(ctx, environment), isWhole, RENAMES_WITHIN_MS);
}

export const serviceNaming: Naming<Service> = {
  noun: 'Swarm service',
  listTool: 'docker_list with kind "services"',
  name: ({ Spec }) => Spec.Name,
  id: ({ ID }) => ID,
  aliases: (service) => [nameInStack(service)],
};

export function locateService(ctx: Context, environment: string | undefined, wanted: string): Promise<Found<Service>> {
  const where = { environment, platform: 'docker', onlySwarms: true } as const;
  return locate(ctx, where, wanted, serviceNaming, (each) => listServices(ctx, each));
}

/** Asks the Docker environment named, or all. `where` gives a row's environment column, which one alone does not need. */
export async function surveyDocker<T>(
  ctx: Context,
  wanted: string | undefined,
  ask: (environment: Environment) => Promise<T>,
): Promise<{ found: Found<T>[]; where(environment: Environment): Row }> {
  const { found, missed } = await survey(ctx, wanted, 'docker', ask);
  if (found.length === 0) toolError('No environment answered.', 'See their health with environment_list.');
  return { found, where: ({ Name }) => ({ environment: found.length + missed.length > 1 ? Name : undefined }) };
}
