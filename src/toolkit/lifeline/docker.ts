// Every request goes through Portainer, its agent and any proxy in front. Once they are stopped, nothing here can start
// them again.

import { refuse } from '../../base/errors.ts';
import { isImageId, parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Labels, Service } from '../../model/docker.ts';
import { COMPOSE_PROJECT, SWARM_SERVICE, SWARM_STACK, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import {
  containerName,
  containersToCheck,
  isUp,
  listContainers,
  networkGuests,
} from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { carriesOurLink, isProxyName, mayBeProxy, urlPort } from './proxy.ts';

export type Cut = 'stop' | 'restart' | 'kill' | 'pause' | 'recreate' | 'remove';

export const SERVER = 'Portainer';
export const AGENT = "Portainer's agent";
export const PROXY = 'the proxy that PORTAINER_URL goes through';

export interface Lifeline {
  /** Why our connection depends on it, such as "is Portainer". */
  readonly reason: string;
  /** Set where a helper on the host can replace it, and put it back if we do not get through again. */
  readonly role?: typeof AGENT | typeof PROXY;
}

const asLifeline = ({ config }: Context, reason: string, role: Lifeline['role']): Lifeline => ({
  reason,
  role: config.helperImage ? role : undefined,
});

/** What an image is to us, if anything. The labels and command tell once a newer pull has taken its tag away. */
export function portainerRole(image: string, labels?: Labels | null, command = ''): string | undefined {
  const repository = parseImage(image)?.repository ?? '';
  if (/(^|\/)portainer(\/portainer|-ce|-ee)$/.test(repository) || labels?.['io.portainer.server']) return SERVER;
  if (/(^|\/)portainer[/-]agent$/.test(repository) || labels?.['io.portainer.agent']) return AGENT;
  if (!isImageId(image)) return undefined;
  return /^\/portainer( |$)/.test(command) ? SERVER : /^\.\/agent( |$)/.test(command) ? AGENT : undefined;
}

const roleOf = ({ Image, Labels, Command }: ContainerSummary): string | undefined =>
  portainerRole(Image, Labels, Command);

/** Why Portainer's own work depends on this container, if it does. `all` is every container of the environment. */
export function lifelineReason(
  environment: Environment,
  container: ContainerSummary,
  all: readonly ContainerSummary[],
): string | undefined {
  if (!isUp(container)) return undefined;
  const role = roleOf(container);
  if (role) return `is ${role}`;
  const host = /^tcp:\/\/([^:/]+)/.exec(environment.URL)?.[1];
  if (host && host === (serviceOf(container.Labels) ?? containerName(container)) && dockerSocketOf(container))
    return "is Portainer's way to Docker";
  const guest = networkGuests(container, all).find((each) => isUp(each) && roleOf(each));
  return guest && `carries the network of ${roleOf(guest)} (${containerName(guest)})`;
}

export const dockerSocketOf = ({ Mounts }: ContainerSummary): string | undefined =>
  Mounts?.find(({ Source }) => /(docker|podman)\.sock$/.test(Source ?? ''))?.Source;

/** Undefined where our connection does not depend on the container. */
export async function lifelineOf(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  all: readonly ContainerSummary[],
): Promise<Lifeline | undefined> {
  const reason = lifelineReason(environment, container, all);
  if (reason) return asLifeline(ctx, reason, roleOf(container) === AGENT ? AGENT : undefined);
  const isNearPortainer = environment.URL.startsWith('unix:') || all.some((each) => roleOf(each) === SERVER);
  for (const each of [container, ...networkGuests(container, all)].filter((some) => mayBeProxy(ctx, some))) {
    if (!(await carriesOurLink(ctx, environment, each, isNearPortainer))) continue;
    return asLifeline(ctx, each === container ? `is ${PROXY}` : `carries the network of ${PROXY}`, PROXY);
  }
  return undefined;
}

export async function guardContainer(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  all: readonly ContainerSummary[],
  cut: Cut,
): Promise<void> {
  const { reason } = (await lifelineOf(ctx, environment, container, all)) ?? {};
  if (!reason) return;
  const name = containerName(container);
  const command = {
    recreate: `docker pull <image> && docker stop ${name} && docker rm ${name}, then its docker run command again`,
    remove: `docker rm -f ${name}`,
    restart: `docker restart ${[container, ...networkGuests(container, all).filter(isUp)].map(containerName).join(' ')}`,
  }[cut as string];
  refuseCut(environment, `${name} ${reason}`, cut, command ?? `docker ${cut} ${name}`);
}

/** Undefined where our connection does not depend on the service. */
export async function serviceLifeline(
  ctx: Context,
  environment: Environment,
  { Spec, Endpoint }: Service,
): Promise<Lifeline | undefined> {
  const role = portainerRole(Spec.TaskTemplate.ContainerSpec?.Image ?? '');
  if (role) return asLifeline(ctx, `is ${role}`, role === AGENT ? AGENT : undefined);
  // A published port spreads requests over the tasks, so no single one need show our traffic.
  const hasOurPort = Endpoint?.Ports?.some(({ PublishedPort }) => PublishedPort === urlPort(ctx));
  if (!hasOurPort && !isProxyName(`${Spec.Name} ${Spec.TaskTemplate.ContainerSpec?.Image}`)) return undefined;
  const all = await listContainers(ctx, environment);
  const isNearPortainer = environment.URL.startsWith('unix:') || all.some((each) => roleOf(each) === SERVER);
  const proxy = asLifeline(ctx, `is ${PROXY}`, PROXY);
  if (hasOurPort && isNearPortainer) return proxy;
  for (const task of all.filter((each) => isUp(each) && each.Labels?.[SWARM_SERVICE] === Spec.Name))
    if (await carriesOurLink(ctx, environment, task, isNearPortainer)) return proxy;
  return undefined;
}

/** `command` is what to run on a manager instead. */
export async function guardService(
  ctx: Context,
  environment: Environment,
  service: Service,
  cut: Cut,
  command: string,
): Promise<void> {
  const lifeline = await serviceLifeline(ctx, environment, service);
  if (lifeline) refuseCut(environment, `The service ${service.Spec.Name} ${lifeline.reason}`, cut, command);
}

/**
 * Refuses to stop, redeploy (`recreate`) or remove a Compose or Swarm stack that our connection depends on. Portainer
 * needs no proxy to deploy, so a redeploy only returns the services that are one.
 */
export async function guardStack(ctx: Context, environment: Environment, stack: string, cut: Cut): Promise<string[]> {
  const [all, services] = await Promise.all([containersToCheck(ctx, environment), listServices(ctx, environment)]);
  const proxies = new Set<string>();
  for (const service of services.filter(({ Spec }) => Spec.Labels?.[SWARM_STACK] === stack)) {
    const { Name } = service.Spec;
    const lifeline = await serviceLifeline(ctx, environment, service);
    const command = cut === 'recreate' ? `docker stack deploy -c <file> ${stack}` : `docker stack rm ${stack}`;
    if (lifeline?.role === PROXY && cut === 'recreate') proxies.add(Name.slice(stack.length + 1));
    else if (lifeline)
      refuseCut(
        environment,
        `The service ${Name} ${lifeline.reason}`,
        cut,
        command,
        lifeline.role && cut === 'recreate' ? 'service_update' : undefined,
      );
  }
  for (const container of all.filter(({ Labels }) => Labels?.[COMPOSE_PROJECT] === stack)) {
    const lifeline = await lifelineOf(ctx, environment, container, all);
    const verb = { recreate: '-f <file> up -d --pull always', remove: 'down' }[cut as string] ?? cut;
    const what = `The stack ${stack} holds ${containerName(container)}, which ${lifeline?.reason}`;
    if (lifeline?.role === PROXY && cut === 'recreate') proxies.add(serviceOf(container.Labels) ?? '');
    else if (lifeline)
      refuseCut(
        environment,
        what,
        cut,
        `docker compose -p ${stack} ${verb}`,
        lifeline.role && cut === 'recreate' ? 'container_update' : undefined,
      );
  }
  return [...proxies];
}

function refuseCut(environment: Environment, what: string, cut: Cut, command: string, tool?: string): never {
  refuse(
    `${what}. To ${cut} it would cut the connection that the next step needs, so nothing was changed.`,
    `${tool ? `Update the agent alone with ${tool}, or run` : 'Run'} this on the host of ${environment.Name}: ${command}`,
  );
}
