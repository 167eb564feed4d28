import { groupBy } from '../../base/collections.ts';
import type { Context } from '../../context.ts';
import type { Decorated, Named, Service } from '../../model/docker.ts';
import { COMPOSE_PROJECT, SWARM_SERVICE, SWARM_STACK, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { concealStackVariables, concealTasks, inspectForShowing } from '../../portainer/docker/conceal.ts';
import { concealEnv, containerName, listContainers } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listServices, nameInStack } from '../../portainer/docker/services.ts';
import type { Query } from '../../portainer/route.ts';
import { route } from '../../portainer/route.ts';
import type { LogSource, LogWindow } from './read.ts';

const logQuery = ({ tail, since }: LogWindow): Query => ({
  stdout: true,
  stderr: true,
  timestamps: true,
  tail,
  since: since === undefined ? undefined : (since / 1000).toFixed(3),
});

export function containerLog(
  ctx: Context,
  environment: Environment,
  container: Named & Decorated,
  label = containerName(container),
): LogSource {
  return {
    label,
    async read(window) {
      const [reply] = await Promise.all([
        docker(ctx, environment, container).request('GET', route`/containers/${container.Id}/logs`, {
          query: logQuery(window),
          onData: window.onData,
        }),
        inspectForShowing(ctx, environment, container),
      ]);
      return reply.body;
    },
  };
}

/** The manager gathers a service's log from every node, so this needs no agent on the workers. */
export function serviceLog(ctx: Context, environment: Environment, service: Service): LogSource {
  return {
    label: nameInStack(service),
    async read(window) {
      concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
      await Promise.all([
        concealStackVariables(ctx, environment, [service]),
        concealTasks(ctx, environment, service.ID, service.Spec.Name),
      ]);
      return (
        await docker(ctx, environment).request('GET', route`/services/${service.ID}/logs`, {
          query: logQuery(window),
          onData: window.onData,
        })
      ).body;
    },
  };
}

/** Every container, stopped ones too, and every Swarm service, which stands for its tasks. */
export async function engineLogs(ctx: Context, environment: Environment): Promise<LogSource[]> {
  const [containers, services] = await Promise.all([listContainers(ctx, environment), listServices(ctx, environment)]);
  const serviceNames = new Set<string | undefined>(services.map(({ Spec }) => Spec.Name));
  return [
    ...containers
      .filter(({ Labels, State }) => State !== 'created' && !serviceNames.has(Labels?.[SWARM_SERVICE]))
      .map((each) => containerLog(ctx, environment, each)),
    ...services.map((service) => ({ ...serviceLog(ctx, environment, service), label: service.Spec.Name })),
  ];
}

export interface LoggedStack {
  readonly name: string;
  /** One source for each container or Swarm service, with the name of the service that it belongs to. */
  readonly members: readonly { readonly service: string; readonly source: LogSource }[];
}

/** The stacks that run on an engine, found by label, so those started outside Portainer count too. */
export async function dockerStackLogs(ctx: Context, environment: Environment): Promise<LoggedStack[]> {
  const [containers, services] = await Promise.all([
    listContainers(ctx, environment, { label: [COMPOSE_PROJECT] }),
    listServices(ctx, environment),
  ]);
  const replicas = groupBy(containers, ({ Labels }) => `${Labels?.[COMPOSE_PROJECT]}/${serviceOf(Labels)}`);
  const members = [
    ...[...replicas.values()].flatMap((group) =>
      group.map((container) => {
        const service = serviceOf(container.Labels) ?? containerName(container);
        const source = containerLog(ctx, environment, container, group.length > 1 ? containerName(container) : service);
        return { stack: container.Labels?.[COMPOSE_PROJECT], service, source };
      }),
    ),
    ...services.map((service) => ({
      stack: service.Spec.Labels?.[SWARM_STACK],
      service: nameInStack(service),
      source: serviceLog(ctx, environment, service),
    })),
  ];
  return [...groupBy(members, ({ stack }) => stack)].flatMap(([name, group]) => (name ? { name, members: group } : []));
}
