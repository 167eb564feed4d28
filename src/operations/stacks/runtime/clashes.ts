import { currentCall } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { type PublishedPorts, portsOverlap, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { SWARM_STACK, stackOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { hostAddress } from '../../../model/ports.ts';
import { some } from '../../../output/format.ts';
import { containerName, listContainers } from '../../../portainer/docker/containers.ts';
import { listServices } from '../../../portainer/docker/services.ts';

const one = (port: number, protocol: string, address?: string): PublishedPorts => ({
  address: hostAddress(address),
  from: port,
  to: port,
  protocol,
});

/** Refuses a host port or a container name that something outside the stack holds. Host processes cannot be seen. */
export async function refuseClashes(
  ctx: Context,
  environment: Environment,
  stack: string,
  source: StackSource,
): Promise<void> {
  const services = servicesOf(source).filter(
    ({ replicas, ports, containerName }) => replicas > 0 && (ports.length > 0 || containerName),
  );
  if (services.length === 0) return;
  const [containers, swarmServices] = await Promise.all([
    listContainers(ctx, environment),
    listServices(ctx, environment),
  ]);
  const others = containers.filter(({ Labels }) => stackOf(Labels) !== stack);
  // An agent on a Swarm lists the containers of every node, and those of one node do not clash with another's.
  const isOneHost = new Set(containers.map(({ Portainer }) => Portainer?.Agent?.NodeName)).size <= 1;
  const holders = [
    ...(isOneHost ? others : []).flatMap((container) =>
      (container.Ports ?? []).map(({ PublicPort = 0, Type, IP }) => ({
        port: one(PublicPort, Type, IP),
        holder: `the container ${containerName(container)}`,
      })),
    ),
    ...swarmServices
      .filter(({ Spec }) => Spec.Labels?.[SWARM_STACK] !== stack)
      .flatMap(({ Spec, Endpoint }) =>
        (Endpoint?.Ports ?? [])
          .filter((port) => isOneHost || (port as { PublishMode?: string }).PublishMode !== 'host')
          .map(({ PublishedPort = 0, Protocol }) => ({
            port: one(PublishedPort, Protocol),
            holder: `the service ${Spec.Name}`,
          })),
      ),
  ];
  const takenNames = new Set(isOneHost && source.type === 'compose' ? others.map(containerName) : []);
  const clashes = services.flatMap((service) => [
    ...service.ports.flatMap((wanted) => {
      const taken = holders.find(({ port }) => portsOverlap(port, wanted));
      return taken ? `${service.name} publishes port ${taken.port.from}, which ${taken.holder} holds` : [];
    }),
    ...(takenNames.has(service.containerName ?? '')
      ? [`${service.name} has container_name ${service.containerName}, which is taken`]
      : []),
  ]);
  const { tool } = currentCall();
  if (clashes.length > 0)
    refuse(
      `On ${environment.Name}: ${some(clashes)}.`,
      `Nothing was changed. Free ${tool === 'stack_deploy' || tool === 'stack_update' ? 'it or choose another' : 'it'}, then call ${tool} again.`,
    );
}
