import { refuse } from '../../base/errors.ts';
import { exactMatches, isSameName } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { COMPOSE_PROJECT, owningStack, SWARM_SERVICE, SWARM_STACK } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Stack, stackNaming } from '../../model/stacks.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { knownEnvironments } from '../../portainer/environments.ts';
import { listStacks } from '../../portainer/stacks/stored.ts';
import { findEnvironment } from '../../toolkit/environments.ts';
import { survey } from '../../toolkit/fan-out.ts';
import { pick } from '../../toolkit/pick.ts';
import { takeOverCall } from '../../toolkit/take-over-call.ts';

export interface StackName {
  readonly stack: string;
  readonly environment?: string;
}

export interface Located {
  readonly stack: Stack;
  /** Undefined for an orphan, whose environment was deleted. */
  readonly environment?: Environment;
}

/** A Compose project or Swarm stack that runs without a record in Portainer. */
export interface Project {
  readonly name: string;
  readonly type: 'compose' | 'swarm';
  readonly environment: Environment;
}

/** The stacks of the environment named, or of all. */
export async function stacksIn(ctx: Context, wanted: string | undefined): Promise<Located[]> {
  const [stacks, environments] = await Promise.all([
    listStacks(ctx),
    wanted === undefined ? knownEnvironments(ctx) : findEnvironment(ctx, wanted).then((one) => [one]),
  ]);
  const byId = new Map(environments.map((environment) => [environment.Id, environment]));
  const located = stacks.map((stack) => ({ stack, environment: byId.get(stack.EndpointId) }));
  return wanted === undefined ? located : located.filter(({ environment }) => environment);
}

export function hasStackNamed(all: readonly Located[], name: string): boolean {
  return (
    exactMatches(
      all.map(({ stack }) => stack),
      name,
      stackNaming,
    ).length > 0
  );
}

export function pickStack(all: readonly Located[], name: string): Located {
  return pick(all, name, {
    ...stackNaming,
    name: ({ stack }) => stack.Name,
    id: ({ stack }) => stack.Id,
    aliases: undefined,
    group: undefined,
    label: ({ stack, environment }) =>
      `${stack.Name} (id ${stack.Id}${stack.Namespace ? `, namespace ${stack.Namespace}` : ''}) on ${environment?.Name ?? 'a deleted environment'}`,
  });
}

/** The stack that a write is about. */
export async function findStack(ctx: Context, wanted: StackName): Promise<Located> {
  const all = await stacksIn(ctx, wanted.environment);
  const [project] = hasStackNamed(all, wanted.stack) ? [] : await findProjects(ctx, wanted);
  if (project) {
    refuse(
      `${project.name} on ${project.environment.Name} was started outside Portainer, which has no file for it, so it cannot be changed as it is.`,
      project.type === 'swarm'
        ? 'Use docker stack on the host, or act on its services with service_update.'
        : `Make a stack of it first, with its data: ${takeOverCall(project.name, project.environment)}. Or start and stop its containers with container_control.`,
    );
  }
  if (!hasStackNamed(all, wanted.stack)) await refuseContainer(ctx, wanted);
  return pickStack(all, wanted.stack);
}

/** The environments on which the name is that of a standalone container. */
export async function hostsOfStandalone(ctx: Context, { stack: name, environment }: StackName): Promise<Environment[]> {
  const { found } = await survey(ctx, environment, undefined, async (each) =>
    platformOf(each) === 'docker' ? listContainers(ctx, each) : [],
  );
  const isStandalone = (each: ContainerSummary): boolean =>
    isSameName(containerName(each), name) && !owningStack(each.Labels) && !each.Labels?.[SWARM_SERVICE];
  return found.flatMap((each) => (each.value.some(isStandalone) ? each.environment : []));
}

export async function refuseContainer(ctx: Context, wanted: StackName, advice?: string): Promise<void> {
  const { stack: name } = wanted;
  const [host] = await hostsOfStandalone(ctx, wanted);
  if (host)
    refuse(
      `${name} on ${host.Name} is a standalone container, not a stack.`,
      advice ?? `Use container_update or container_control, or make a stack of it: ${takeOverCall(name, host)}.`,
    );
}

export async function findProjects(ctx: Context, wanted: StackName): Promise<Project[]> {
  const { found } = await survey(ctx, wanted.environment, undefined, (environment) =>
    projectNamed(ctx, environment, wanted.stack.toLowerCase()),
  );
  return found.flatMap(({ value }) => value ?? []);
}

/** Whatever runs under this name, with or without a record. The containers with the ids in `except` do not count. */
export async function projectNamed(
  ctx: Context,
  environment: Environment,
  name: string,
  except: readonly string[] = [],
): Promise<Project | undefined> {
  if (platformOf(environment) !== 'docker') return undefined;
  const [containers, services] = await Promise.all([
    listContainers(ctx, environment, { label: [`${COMPOSE_PROJECT}=${name}`] }),
    listServices(ctx, environment),
  ]);
  if (services.some(({ Spec }) => Spec.Labels?.[SWARM_STACK] === name)) return { name, type: 'swarm', environment };
  return containers.some(({ Id, Labels }) => Labels?.[COMPOSE_PROJECT] === name && !except.includes(Id))
    ? { name, type: 'compose', environment }
    : undefined;
}

/** Portainer silently drops other characters, which could make the name that of another stack. */
export function newStackName(given: string): string {
  const name = given.trim().toLowerCase();
  const usable = name.replace(/[^a-z0-9_-]+/g, '-').replace(/^[_-]+/, '');
  if (usable !== name || name.length > 63)
    refuse(
      `${JSON.stringify(given.slice(0, 100))} cannot name a stack.`,
      `Use up to 63 lower-case letters, digits, - and _, such as ${usable.slice(0, 63) || 'my-app'}.`,
    );
  return name;
}
