// Docker stores `network_mode: container:<name>` as an id. When that container is recreated, its guests run on with no
// network, and Compose sees nothing to change in them.

import { byName } from '../../../base/collections.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { COMPOSE_PROJECT } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { some } from '../../../output/format.ts';
import {
  containerName,
  inspectContainer,
  isUp,
  listContainers,
  networkOwner,
  sendAction,
} from '../../../portainer/docker/containers.ts';
import { createAgain } from '../../containers/recreate.ts';
import { type ComposeProject, isServiceContainer, networkOwnerId, serviceOf } from './compose-project.ts';

/** Recreates the project's guests whose owner is gone, and names others' guests of the containers in `replaced`. */
export async function rejoinGuests(
  ctx: Context,
  environment: Environment,
  project: ComposeProject,
  source: StackSource,
  replaced: readonly { Id: string }[] = [],
): Promise<void> {
  const all = await listContainers(ctx, environment);
  const cutOff = all.filter((each) => networkOwnerId(each) && !networkOwner(each, all) && isServiceContainer(each));
  const declared = byName(servicesOf(source));
  const isOurs = ({ Labels }: ContainerSummary): boolean => Labels?.[COMPOSE_PROJECT] === project.name;
  for (const guest of cutOff.filter(isOurs)) {
    const ownerName = declared.get(serviceOf(guest))?.networkOwner;
    const owner = all.find((each) => containerName(each) === ownerName);
    if (!owner || !isUp(owner)) continue;
    const old = await inspectContainer(ctx, environment, guest);
    await project.remove(guest);
    const Id = await createAgain(ctx, environment, {
      ...old,
      HostConfig: { ...old.HostConfig, NetworkMode: `container:${owner.Id}` },
    });
    await sendAction(ctx, environment, { ...guest, Id }, 'start');
    ctx.note(`${serviceOf(guest)} was recreated to join the network of the new ${ownerName}.`);
  }
  const repairs = cutOff
    .filter((each) => !isOurs(each) && replaced.some(({ Id }) => Id === networkOwnerId(each)))
    .map((each) => {
      const stack = each.Labels?.[COMPOSE_PROJECT];
      return `${containerName(each)} (${stack ? `stack_update stack=${stack}` : 'run it again with the same --network container:<name>'})`;
    });
  if (repairs.length > 0)
    ctx.note(
      `These shared the network of a recreated container, and have none until they are recreated too: ${some(repairs, 30)}.`,
    );
}
