import pLimit from 'p-limit';
import { currentCall } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { listOf, mappingOf, textAt } from '../../../compose/plain.ts';
import { engineName, isExternal, projectOf } from '../../../compose/project.ts';
import { hasOwnAddresses, type PublishedPorts, portsOverlap, servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { SWARM_STACK, stackOf } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { freePortFrom, hostAddress } from '../../../model/ports.ts';
import { some } from '../../../output/format.ts';
import { containerName, containersToCheck, isUp } from '../../../portainer/docker/containers.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { listServices } from '../../../portainer/docker/services.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';

const EXTERNALS = ['networks', 'volumes', 'secrets', 'configs'] as const;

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
  replaced: readonly string[] = [],
): Promise<void> {
  const unpublished = await checkExternals(ctx, environment, stack, source);
  const services = servicesOf(source)
    .map((service) => (unpublished.has(service.name) ? { ...service, ports: [] } : service))
    .filter(({ replicas, ports, containerName }) => replicas > 0 && (ports.length > 0 || containerName));
  if (services.length === 0) return;
  const [containers, swarmServices] = await Promise.all([
    containersToCheck(ctx, environment),
    listServices(ctx, environment),
  ]);
  const others = containers.filter(({ Id, Labels }) => stackOf(Labels) !== stack && !replaced.includes(Id));
  // An agent on a Swarm lists the containers of every node, and those of one node do not clash with another's.
  const isOneHost = new Set(containers.map(({ Portainer }) => Portainer?.Agent?.NodeName)).size <= 1;
  const holders = [
    // Podman also lists the ports of a stopped container, which holds none.
    ...(isOneHost ? others.filter(isUp) : []).flatMap((container) =>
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
  const used = new Set(
    [...holders.map(({ port }) => port), ...services.flatMap(({ ports }) => ports)].map(({ from }) => from),
  );
  const clashes = services.flatMap((service) => [
    ...service.ports.flatMap((wanted) => {
      const taken = holders.find(({ port }) => portsOverlap(port, wanted));
      if (!taken) return [];
      const { port, holder } = taken;
      return `${service.name} publishes port ${port.from}, which ${holder} holds (${freePortFrom(port.from, used) ?? 'none'} is free)`;
    }),
    ...(takenNames.has(service.containerName ?? '')
      ? [`${service.name} has container_name ${service.containerName}, which is taken`]
      : []),
  ]);
  const { tool } = currentCall();
  const choices: Record<string, string> = {
    stack_deploy: ' or choose another (with from, by edits or set_env)',
    stack_update: ' or choose another',
  };
  if (clashes.length > 0)
    refuse(
      `On ${environment.Name}: ${some(clashes)}.`,
      `Nothing was changed. Free it${choices[tool] ?? ''}, then call ${tool} again.`,
    );
}

/**
 * Refuses an external network, volume, secret or config that the environment lacks. Returns the services that publish
 * no port because their external networks give them addresses of their own.
 */
async function checkExternals(
  ctx: Context,
  environment: Environment,
  stack: string,
  source: StackSource,
): Promise<Set<string>> {
  const project = projectOf(source);
  const active = servicesOf(source).filter(({ name, replicas }) => replicas > 0 && !project.partial.has(name));
  const keysOf = (name: string, section: (typeof EXTERNALS)[number]): string[] => {
    const service = project.services.get(name);
    if (section !== 'networks') return listOf(service?.[section]).flatMap((each) => textAt(each, 'source') ?? []);
    return service?.network_mode ? [] : Object.keys(mappingOf(service?.networks ?? { default: null }));
  };
  // Swarm makes a volume that is missing, and Compose has no external secrets or configs.
  const sections = EXTERNALS.filter(
    (section) => section === 'networks' || (section === 'volumes') === (source.type === 'compose'),
  );
  const wanted = sections.flatMap((section) =>
    [...new Set(active.flatMap(({ name }) => keysOf(name, section)))]
      .filter((key) => isExternal(project[section].get(key)))
      .map((key) => ({ section, key, name: engineName(stack, key, project[section].get(key)) })),
  );
  const found = await pLimit(REQUESTS_AT_ONCE).map(wanted, async (each) => {
    // One that this key may not see exists all the same. Portainer cannot route the name "edge".
    if (each.name === 'edge' || !/^[\w.-]+$/.test(each.name)) return { ...each, object: {} };
    const request = docker(ctx, environment).get<{ Driver?: string }>(route`/${each.section}/${each.name}`);
    return { ...each, object: await orMissing(orMissing(request, 403, 500).then((object) => object ?? {})) };
  });
  const missing = found.filter(({ object }) => !object).map(({ section, name }) => `${section.slice(0, -1)} ${name}`);
  if (missing.length > 0)
    refuse(
      `The file takes the ${some(missing)} as external, and ${environment.Name} has none of that name.`,
      'Nothing was changed. Create it with docker_save, or leave out external so that the stack makes its own.',
    );
  const direct = new Set(
    found.flatMap(({ section, key, object }) =>
      section === 'networks' && hasOwnAddresses((object as { Driver?: string }).Driver) ? key : [],
    ),
  );
  const isDirect = (keys: string[]): boolean => keys.length > 0 && keys.every((key) => direct.has(key));
  return new Set(active.flatMap(({ name }) => (isDirect(keysOf(name, 'networks')) ? name : [])));
}
