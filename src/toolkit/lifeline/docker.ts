// Every request goes through Portainer and its agent. Once they are stopped, nothing here can start them again.

import { refuse } from '../../base/errors.ts';
import { isImageId, parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Labels, Service } from '../../model/docker.ts';
import { COMPOSE_PROJECT, SWARM_STACK, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { containerName, isUp, listContainers, networkGuests } from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';

export type Cut = 'stop' | 'restart' | 'kill' | 'pause' | 'recreate' | 'remove';

export const SERVER = 'Portainer';
const AGENT = "Portainer's agent";

/** What an image is to us, if anything. The labels and command tell once a newer pull has taken its tag away. */
export function portainerRole(image: string, labels?: Labels | null, command = ''): string | undefined {
  const repository = parseImage(image)?.repository ?? '';
  if (/(^|\/)portainer(\/portainer|-ce|-ee)$/.test(repository) || labels?.['io.portainer.server']) return SERVER;
  if (/(^|\/)portainer[/-]agent$/.test(repository) || labels?.['io.portainer.agent']) return AGENT;
  if (!isImageId(image)) return undefined;
  return /^\/portainer( |$)/.test(command) ? SERVER : /^\.\/agent( |$)/.test(command) ? AGENT : undefined;
}

/** Why our connection depends on this container, if it does. `all` is every container of the environment. */
export function lifelineReason(
  environment: Environment,
  container: ContainerSummary,
  all: readonly ContainerSummary[],
): string | undefined {
  if (!isUp(container)) return undefined;
  const roleOf = ({ Image, Labels, Command }: ContainerSummary): string | undefined =>
    portainerRole(Image, Labels, Command);
  const role = roleOf(container);
  if (role) return `is ${role}`;
  const host = /^tcp:\/\/([^:/]+)/.exec(environment.URL)?.[1];
  if (host && host === (serviceOf(container.Labels) ?? containerName(container)) && hasDockerSocket(container))
    return "is Portainer's way to Docker";
  const guest = networkGuests(container, all).find((each) => isUp(each) && roleOf(each));
  return guest && `carries the network of ${roleOf(guest)} (${containerName(guest)})`;
}

const hasDockerSocket = ({ Mounts }: ContainerSummary): boolean =>
  (Mounts ?? []).some(({ Source }) => Source?.endsWith('docker.sock'));

export function guardContainer(
  environment: Environment,
  container: ContainerSummary,
  all: readonly ContainerSummary[],
  cut: Cut,
): void {
  const reason = lifelineReason(environment, container, all);
  if (!reason) return;
  const name = containerName(container);
  const command = {
    recreate: `docker pull <image> && docker stop ${name} && docker rm ${name}, then its docker run command again`,
    remove: `docker rm -f ${name}`,
    restart: `docker restart ${[container, ...networkGuests(container, all).filter(isUp)].map(containerName).join(' ')}`,
  }[cut as string];
  refuseCut(environment, `${name} ${reason}`, cut, command ?? `docker ${cut} ${name}`);
}

/** `command` is what to run on a manager instead. */
export function guardService(environment: Environment, { Spec }: Service, cut: Cut, command: string): void {
  const role = portainerRole(Spec.TaskTemplate.ContainerSpec?.Image ?? '');
  if (role) refuseCut(environment, `The service ${Spec.Name} is ${role}`, cut, command);
}

/** Refuses to stop, redeploy (`recreate`) or remove a Compose or Swarm stack that our connection depends on. */
export async function guardStack(ctx: Context, environment: Environment, stack: string, cut: Cut): Promise<void> {
  const [all, services] = await Promise.all([listContainers(ctx, environment), listServices(ctx, environment)]);
  for (const service of services.filter(({ Spec }) => Spec.Labels?.[SWARM_STACK] === stack)) {
    const command = cut === 'recreate' ? `docker stack deploy -c <file> ${stack}` : `docker stack rm ${stack}`;
    guardService(environment, service, cut, command);
  }
  for (const container of all.filter(({ Labels }) => Labels?.[COMPOSE_PROJECT] === stack)) {
    const reason = lifelineReason(environment, container, all);
    const verb = { recreate: '-f <file> up -d --pull always', remove: 'down' }[cut as string] ?? cut;
    const what = `The stack ${stack} holds ${containerName(container)}, which ${reason}`;
    if (reason) refuseCut(environment, what, cut, `docker compose -p ${stack} ${verb}`);
  }
}

function refuseCut(environment: Environment, what: string, cut: Cut, command: string): never {
  refuse(
    `${what}. To ${cut} it would cut the connection that the next step needs, so nothing was changed.`,
    `Run this on the host of ${environment.Name}: ${command}`,
  );
}
