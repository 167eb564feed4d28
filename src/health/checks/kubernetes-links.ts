// How workloads reach each other: the hosts that one names, against the Services, ports and policies that exist.
import { SERVICES } from '../../model/kubernetes-kinds.ts';
import { selectorText } from '../../model/kubernetes-objects.ts';
import { isIp } from './addresses.ts';
import { labelOf, type Subject } from './finding.ts';
import { addressesInSpec, addressesOf, type Mention } from './kubernetes-addresses.ts';
import {
  type ClusterFacts,
  findService,
  type Running,
  type ServiceFacts,
  servicesOf,
  type WorkloadFacts,
  workloadsIn,
} from './kubernetes-facts.ts';
import { podPort, whyNoDns, whyShutOut } from './kubernetes-network-policies.ts';

export interface BrokenLink {
  readonly problem: string;
  readonly cause: string;
  /** The Service that it names, and the workloads behind that. */
  readonly involves?: readonly Subject[];
  /** A bare name that nothing here resembles may be a host outside the cluster, or a setting that is not in use. */
  readonly isDoubtful?: boolean;
}

const IN_CLUSTER = /^(?:[\w-]+\.)?([\w-]+)\.([\w-]+)\.svc(?:\.|$)/;

/** The Service that a host name stands for, as seen from `home`. Undefined for a host outside the cluster. */
export function serviceNamed(
  host: string,
  home: string | undefined,
  { inventory }: ClusterFacts,
): { name: string; namespace?: string; isExplicit: boolean } | undefined {
  const [, name, namespace] = IN_CLUSTER.exec(host) ?? [];
  if (name) return { name, namespace, isExplicit: true };
  const [first = '', second, ...rest] = host.split('.');
  if (second === undefined) return { name: first, namespace: home, isExplicit: false };
  const isNamespace = rest.length === 0 && inventory.within(SERVICES, second).length > 0;
  return isNamespace
    ? { name: first, namespace: second, isExplicit: inventory.find(SERVICES, first, second) !== undefined }
    : undefined;
}

function missingService(address: Mention, client: WorkloadFacts, cluster: ClusterFacts): BrokenLink | undefined {
  const { inventory } = cluster;
  const named = serviceNamed(address.host, client.subject.namespace, cluster);
  const isAlias = client.spec.hostAliases?.some(({ hostnames }) => hostnames?.includes(address.host));
  if (
    !named ||
    isAlias ||
    !cluster.seesServicesIn(named.namespace) ||
    !inventory.lacks(SERVICES, named.name, named.namespace)
  )
    return undefined;
  const namesake = workloadsIn(cluster, named.namespace).find(
    (each) => each !== client && each.subject.name === named.name && servicesOf(cluster, each).length === 0,
  );
  const hint = namesake
    ? `${labelOf(namesake.subject)} has no Service`
    : inventory.likelyMeant(SERVICES, named.name, named.namespace);
  return {
    problem: 'names a missing Service',
    cause: address.isHidden
      ? `${address.origin} names a host that is no Service${hint ? ` (${hint})` : ''}`
      : `${address.origin} names ${address.host}, and ${inventory.absence(SERVICES, named.name, named.namespace, hint)}`,
    isDoubtful: !named.isExplicit && !hint,
  };
}

function closedService(
  address: Mention,
  client: WorkloadFacts,
  service: ServiceFacts,
  cluster: ClusterFacts,
): BrokenLink | undefined {
  const { type, clusterIP, ports = [] } = service.object.spec;
  const target = labelOf(service.subject);
  const used = ports.filter(({ port }) => address.port === undefined || port === address.port);
  if (type === 'ExternalName' || service.selected.includes(client)) return undefined;
  // A headless Service gives the pods' own addresses, on any port.
  if (used.length === 0 && ports.length > 0 && clusterIP !== 'None') {
    const given = address.isHidden ? 'another port' : `port ${address.port}`;
    const has = ports
      .map(({ port, targetPort = port }) => `${port}${targetPort === port ? '' : ` (to ${targetPort})`}`)
      .join(', ');
    return {
      problem: 'wrong port of a Service',
      cause: `${address.origin} names ${target} on ${given}, and it has only ${has}`,
    };
  }
  const refusals = service.selected.flatMap((server) =>
    used.map((port) => whyShutOut(client, server, podPort(server, port), cluster)),
  );
  const why = refusals.every(Boolean) ? refusals[0] : undefined;
  const problem = `NetworkPolicy keeps it from ${target}`;
  if (why)
    return {
      problem,
      cause: `${why}; its own pods have ${selectorText({ matchLabels: client.podLabels }) || 'no labels'}`,
      isDoubtful: address.isShared,
    };
  const noDns = address.host === clusterIP ? undefined : whyNoDns(client, cluster);
  return noDns ? { problem, cause: noDns, isDoubtful: address.isShared } : undefined;
}

/** Whatever it names, inside the cluster or out, it must first look up. */
function unresolvable(
  { host, origin, isHidden }: Mention,
  client: WorkloadFacts,
  cluster: ClusterFacts,
): BrokenLink | undefined {
  const why = isIp(host) ? undefined : whyNoDns(client, cluster);
  if (!why) return undefined;
  return {
    problem: 'NetworkPolicy keeps it from DNS',
    cause: `${origin} names ${isHidden ? 'a host' : host}, and ${why}`,
    isDoubtful: isHidden,
  };
}

export function serviceAt({ host }: Mention, client: WorkloadFacts, cluster: ClusterFacts): ServiceFacts | undefined {
  if (isIp(host)) return cluster.services?.find(({ object }) => object.spec.clusterIP === host);
  const named = serviceNamed(host, client.subject.namespace, cluster);
  return named && findService(cluster, named.name, named.namespace);
}

/** The workloads behind the Services that its variables and commands name. */
export const calledBy = ({ spec, subject }: WorkloadFacts, running: Running): WorkloadFacts[] =>
  addressesInSpec(spec).flatMap(({ host }) => {
    const [name = '', namespace = subject.namespace] = host.split('.');
    return findService(running, name, namespace)?.selected ?? [];
  });

/** What is wrong with each of the addresses; by default, with those in its variables and commands. */
export function brokenLinks(
  client: WorkloadFacts,
  cluster: ClusterFacts,
  addresses: readonly Mention[] = addressesOf(client, cluster),
): BrokenLink[] {
  return addresses.flatMap((address) => {
    const service = serviceAt(address, client, cluster);
    if (!service)
      return [unresolvable(address, client, cluster) ?? [], missingService(address, client, cluster) ?? []].flat();
    const link = closedService(address, client, service, cluster);
    return link ? { ...link, involves: [service, ...service.selected].map(({ subject }) => subject) } : [];
  });
}
