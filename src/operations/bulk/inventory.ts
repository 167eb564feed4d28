// The stacks and standalone containers of an environment, running or not.
import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { servicesOf } from '../../compose/services.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Labels, Service } from '../../model/docker.ts';
import { HELPER_LABEL, owningStack, SWARM_SERVICE, SWARM_STACK, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Stack, typeOf } from '../../model/stacks.ts';
import { containerName } from '../../portainer/docker/containers.ts';
import { nameInStack } from '../../portainer/docker/services.ts';
import { orMissing } from '../../portainer/failure.ts';
import { readStored, sourceOf } from '../../portainer/stacks/stored.ts';
import { AGENT, portainerRole } from '../../toolkit/lifeline/docker.ts';
import { type HostLists, type Running, readHost, runningImages } from '../images/updates.ts';
import { referenceOf } from '../stacks/runtime/swarm.ts';
import type { Subject } from './plan.ts';

/** A service of a stack, with all its replicas, or a standalone container. */
export interface Member {
  readonly name: string;
  /** The names that Docker knows it by. */
  readonly aliases: readonly string[];
  /** As it was asked for, without a digest that Swarm added. */
  readonly image: string;
  readonly labels?: Labels | null;
  /** Absent while it is stopped. */
  readonly running?: Running;
  /** What it is to Portainer, if anything. */
  readonly role?: string;
}

export interface Unit {
  readonly subject: Subject;
  readonly environment: Environment;
  readonly members: readonly Member[];
  readonly stack?: Stack;
  /** A standalone container. */
  readonly container?: ContainerSummary;
}

type Owned = Pick<Subject, 'kind'> & { readonly owner: string; readonly member: Member; container?: ContainerSummary };

export async function unitsOf(
  ctx: Context,
  environment: Environment,
  stacks: readonly Stack[],
): Promise<{ units: Unit[]; lists: HostLists }> {
  const lists = await readHost(ctx, environment);
  const [containers, services] = lists;
  const running = await runningImages(ctx, environment, lists);
  // A service that Swarm did not pin to a digest is known by its tasks.
  const byUser = new Map(running.map((each) => [each.container?.Labels?.[SWARM_SERVICE] ?? each.user, each]));
  const byId = new Map(running.map((each) => [each.container?.Id, each]));
  const own = stacks.filter((each) => each.EndpointId === environment.Id && typeOf(each) !== 'kubernetes');
  const managed = new Set(own.map(({ Name }) => Name));
  const owned = [
    ...services.map((each) => ofService(each, managed, byUser.get(each.Spec.Name))),
    ...containers
      .filter(({ Labels }) => !Labels?.[HELPER_LABEL] && !Labels?.[SWARM_SERVICE])
      .map((each) => ofContainer(each, byId.get(each.Id))),
  ];
  const groups = groupBy(owned, ({ kind, owner }) => `${kind} ${owner}`);
  const place = { environmentId: environment.Id, environmentName: environment.Name };
  const recorded = await pLimit(REQUESTS_AT_ONCE).map(own, async (stack): Promise<Unit> => {
    const group = groups.get(`project ${stack.Name}`);
    groups.delete(`project ${stack.Name}`);
    const members = group ? membersOf(group) : await declaredIn(ctx, stack);
    return { subject: { ...place, kind: 'stack', name: stack.Name }, environment, stack, members };
  });
  const others = [...groups.values()].map((group): Unit => {
    const [{ kind, owner, container }] = group as [Owned];
    return { subject: { ...place, kind, name: owner }, environment, container, members: membersOf(group) };
  });
  return { lists, units: [...recorded, ...others].sort((a, b) => a.subject.name.localeCompare(b.subject.name)) };
}

function ofService(service: Service, managed: ReadonlySet<string>, running?: Running): Owned {
  const { Name, Labels, TaskTemplate } = service.Spec;
  const [stack, image] = [Labels?.[SWARM_STACK], referenceOf(service)];
  const labels = { ...TaskTemplate.ContainerSpec?.Labels, ...Labels };
  const member = { name: nameInStack(service), aliases: [Name], image, labels, running, role: portainerRole(image) };
  // Agents are usually deployed by hand, in one stack with Portainer.
  const isAlone = !stack || (member.role === AGENT && !managed.has(stack));
  return isAlone ? { kind: 'service', owner: Name, member } : { kind: 'project', owner: stack, member };
}

function ofContainer(container: ContainerSummary, running?: Running): Owned {
  const { Labels: labels, Command } = container;
  const [name, stack, image] = [containerName(container), owningStack(labels), running?.image ?? container.Image];
  const member = { name, aliases: [name], image, labels, running, role: portainerRole(image, labels, Command) };
  return stack
    ? { kind: 'project', owner: stack, member: { ...member, name: serviceOf(labels) ?? name } }
    : { kind: 'container', owner: name, member, container };
}

function membersOf(group: readonly Owned[]): Member[] {
  const members = group.map(({ member }) => member).sort((a, b) => a.name.localeCompare(b.name));
  return [...groupBy(members, ({ name }) => name).values()].map((replicas) => ({
    ...(replicas.find(({ running }) => running) ?? (replicas[0] as Member)),
    aliases: replicas.flatMap(({ aliases }) => aliases),
  }));
}

/** One stopped stack whose file is lost must not hide its environment. */
async function declaredIn(ctx: Context, stack: Stack): Promise<Member[]> {
  const stored = await orMissing(readStored(ctx, stack, 0), 403, 404, 500);
  return (stored ? servicesOf(sourceOf(stored)) : []).map(({ name, image = '' }) => ({ name, image, aliases: [] }));
}
