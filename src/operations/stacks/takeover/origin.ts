// What `from` names.

import { NotFound, refuse } from '../../../base/errors.ts';
import type { Naming } from '../../../base/names.ts';
import type { Context } from '../../../context.ts';
import { platformOf } from '../../../health/environment.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { SWARM_STACK } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { containerName, listContainers } from '../../../portainer/docker/containers.ts';
import { shortId } from '../../../portainer/docker/objects.ts';
import { listServices } from '../../../portainer/docker/services.ts';
import { locate } from '../../../toolkit/fan-out.ts';
import type { Located } from '../find.ts';
import { hasStackNamed, pickStack, stacksIn } from '../find.ts';
import { makerOf } from './original.ts';

/** A Compose project that was started outside Portainer, or a container. */
export interface Running {
  readonly kind: 'project' | 'container' | 'swarm';
  readonly name: string;
  /** A container's id, or else the name. */
  readonly id: string;
  readonly environment: Environment;
}

/** A stack comes first, then a project, then a container. What is in the environment `near` comes before all others. */
export async function findOrigin(ctx: Context, from: string, near: string | undefined): Promise<Located | Running> {
  const slash = from.lastIndexOf('/');
  const [place, name] = [from.slice(0, Math.max(slash, 0)).trim(), from.slice(slash + 1).trim()];
  if (!name) refuse('from names nothing.', 'Give a container, a project or a stack, as name or environment/name.');
  const where = place || near;
  const stacks = await stacksIn(ctx, where);
  if (hasStackNamed(stacks, name)) return pickStack(stacks, name);
  try {
    const { environment, value } = await locate(ctx, { environment: where }, name, naming, (each) =>
      runningOn(ctx, each),
    );
    return { ...value, environment };
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
    const elsewhere = place ? [] : await stacksIn(ctx, undefined);
    if (hasStackNamed(elsewhere, name)) return pickStack(elsewhere, name);
    return refuse(error.problem, 'Give from an exact name from stack_list or container_list, or environment/name.');
  }
}

type Candidate = Omit<Running, 'environment'>;

const naming: Naming<Candidate> = {
  noun: 'stack, project or container',
  listTool: 'container_list',
  name: ({ name }) => name,
  id: ({ id }) => id,
};

async function runningOn(ctx: Context, environment: Environment): Promise<Candidate[]> {
  if (platformOf(environment) !== 'docker') return [];
  const [containers, services] = await Promise.all([listContainers(ctx, environment), listServices(ctx, environment)]);
  const projects = new Map<string | undefined, Running['kind']>([
    ...containers.map(({ Labels }) => [makerOf(Labels), Labels?.[SWARM_STACK] ? 'swarm' : 'project'] as const),
    ...services.map(({ Spec }) => [Spec.Labels?.[SWARM_STACK], 'swarm'] as const),
  ]);
  return [
    ...[...projects].flatMap(([name, kind]) => (name ? { kind, name, id: name } : [])),
    ...containers.map((each): Candidate => {
      const name = containerName(each);
      // One that has the name of a project answers to its id.
      return { kind: 'container', name: projects.has(name) ? shortId(each.Id) : name, id: each.Id };
    }),
  ];
}

export const membersOf = ({ kind, id }: Running, all: readonly ContainerSummary[]): ContainerSummary[] =>
  all.filter(({ Id, Labels }) => (kind === 'container' ? Id === id : makerOf(Labels) === id));
