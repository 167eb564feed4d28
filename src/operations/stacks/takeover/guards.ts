// What cannot be taken over, and why.

import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { COMPOSE_PROJECT, keptName, owningStack, SWARM_SERVICE } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { ADMINISTRATOR } from '../../../model/portainer.ts';
import { isWithin } from '../../../model/storage.ts';
import { containerName, networkGuests } from '../../../portainer/docker/containers.ts';
import { listStacks } from '../../../portainer/stacks/stored.ts';
import { currentUser } from '../../../portainer/version.ts';
import { namesOf } from '../../../toolkit/control/plan.ts';
import { lifelineOf } from '../../../toolkit/lifeline/docker.ts';
import { takeOverCall } from '../../../toolkit/take-over-call.ts';
import type { Running } from './origin.ts';
import type { Scene } from './original.ts';
import { isOriginal, makerOf } from './original.ts';
import { isKeptFor } from './step-aside.ts';

/** Refuses what something else manages. */
export async function refuseManaged(
  ctx: Context,
  origin: Running,
  members: readonly ContainerSummary[],
): Promise<void> {
  const { kind, name, environment } = origin;
  if (kind === 'swarm')
    refuse(
      `${name} is a Swarm stack that was started outside Portainer, and those cannot be taken over.`,
      'Change its services with service_update, or run docker stack rm on a manager and deploy its file as content.',
    );
  const [first] = members;
  if (!first) refuse(`${name} has just been removed.`, 'See container_list.');
  const [owner, service] = [makerOf(first.Labels), first.Labels?.[SWARM_SERVICE]];
  if (service) refuse(`${name} is a task of the Swarm service ${service}.`, 'Change it with service_update.');
  if (first.Labels?.['io.portainer.edge_stack_id'])
    refuse(`${name} is managed as an edge stack.`, 'Change it with edge_stack_save.');
  const stacks = await listStacks(ctx);
  const here = stacks.filter(({ EndpointId }) => EndpointId === environment.Id);
  if (kind === 'container' && owner)
    refuse(
      `${name} is a part of ${owner}, and cannot be taken out of it.`,
      here.some(({ Name }) => Name === owner)
        ? `That is a stack already: change it with stack_update, or copy it by stack_deploy with from: "${owner}".`
        : `Take over the whole project: ${takeOverCall(owner, environment)}.`,
    );
  const heir = here.find(({ Name }) => isKeptFor(first, Name));
  if (heir)
    refuse(
      `${name} was taken over by the stack ${heir.Name}, which uses its data. It is only kept as the way back.`,
      `To copy that stack, pass from: "${heir.Name}".`,
    );
  const folder = first.Labels?.[`${COMPOSE_PROJECT}.working_dir`] ?? '';
  const record = stacks.find(({ Name, ProjectPath }) => Name === owner && ProjectPath && isWithin(folder, ProjectPath));
  if (record)
    refuse(
      `Portainer has ${name} as a stack already (id ${record.Id}), under another or a deleted environment.`,
      'See it with stack_list. One that is orphaned gets an environment by stack_control, action migrate.',
    );
}

/** Refuses what would break by being stopped and made anew, or could not be put back. */
export async function refuseFragile(
  ctx: Context,
  environment: Environment,
  scene: Scene,
  stack: string,
): Promise<void> {
  const { all, project, originals } = scene;
  const outsiders = all.filter((each) => !isOriginal(scene, each));
  for (const { name, summary, container } of originals) {
    const stop = (problem: string, next: string): never => refuse(`${name} ${problem}. Nothing was changed.`, next);
    const lifeline = await lifelineOf(ctx, environment, summary, all);
    if (lifeline)
      stop(
        `${lifeline.reason}, so stopping it would cut the connection that makes the stack`,
        `Leave it outside Portainer, and change it on the host of ${environment.Name}.`,
      );
    if (container.HostConfig.AutoRemove)
      stop(
        'removes itself and its anonymous volumes when it stops',
        'Run it without --rm on the host, then call again.',
      );
    if (summary.State === 'paused') stop('is paused', 'Unpause it first, with container_control.');
    const guests = networkGuests(summary, outsiders.concat(summary));
    const linkers = outsiders.filter((each) =>
      summary.Names?.some((alias) => alias.startsWith(`/${containerName(each)}/`)),
    );
    const tied = [...guests, ...linkers];
    if (tied.length > 0)
      stop(
        `${guests.length > 0 ? 'lends its network to' : 'is the target of a --link from'} ${namesOf(tied)}, which would be cut off`,
        `Note their settings with container_inspect and remove them with docker_remove. Then call again, and add them to the stack with stack_update.`,
      );
    if (project !== stack && all.some((each) => containerName(each) === keptName(name, stack)))
      stop(`would be kept as ${keptName(name, stack)}, which exists`, 'Remove that one with docker_remove.');
  }
  // Portainer removes whatever has a stack's name as its project, when a deploy fails or the stack is deleted.
  if (project !== stack && all.some((each) => isOriginal(scene, each) && each.Labels?.[COMPOSE_PROJECT] === stack))
    refuse(
      `It carries the label of a project named ${stack}, so a stack of that name could remove it.`,
      'Choose another name.',
    );
  if (project === stack && originals.some(({ summary }) => !owningStack(summary.Labels)))
    refuse(
      `Portainer's Compose would not know the containers of ${project} for its own, and would run others beside them.`,
      'Give the stack another name.',
    );
  if (project === stack && (await currentUser(ctx)).Role !== ADMINISTRATOR)
    refuse(
      `Under the same name, a failed deploy removes the containers of ${project}, and only an administrator is sure to be allowed to make them again.`,
      'Give the stack another name, which keeps them, or ask an administrator.',
    );
}
