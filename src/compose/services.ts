import { canonicalImage } from '../base/image-reference.ts';
import { hostAddress } from '../model/ports.ts';
import type { Mapping, Plain } from './plain.ts';
import { isMapping, listOf, mappingOf, textAt } from './plain.ts';
import { projectOf } from './project.ts';
import { objectNodes, serviceNodes } from './slots.ts';
import { readTree } from './tree.ts';
import { type StackSource, variableValues } from './variables.ts';

/** Host ports `from` to `to`. `address` is empty for all of the host's addresses. */
export interface PublishedPorts {
  address: string;
  from: number;
  to: number;
  protocol: string;
}

/** A Compose service or a Kubernetes container, with variables filled in. */
export interface Service {
  name: string;
  image?: string;
  /** False when the image is built, or must be on the host already. */
  isPullable: boolean;
  platform?: string;
  containerName?: string;
  /** The container whose network it joins, by name. */
  networkOwner?: string;
  /** Containers that should exist: 0 when its profile is off. */
  replicas: number;
  ports: PublishedPorts[];
  hasRestartPolicy: boolean;
}

export interface ManifestObject {
  apiVersion: string;
  kind: string;
  name: string;
  namespace?: string;
}

const known = new WeakMap<StackSource, readonly Service[]>();

/** Reads what it can: a file with errors gives fewer services, not a failure. */
export function servicesOf(source: StackSource): readonly Service[] {
  const services = known.get(source) ?? readServices(source);
  known.set(source, services);
  return services;
}

function readServices(source: StackSource): Service[] {
  if (source.type === 'kubernetes') {
    const tree = readTree(source.file);
    const common = { isPullable: true, replicas: 1, ports: [], hasRestartPolicy: false };
    return serviceNodes(tree, source.type).map(({ name, node }) => ({
      ...common,
      name,
      image: tree.text(node, 'image'),
    }));
  }
  const { services, networks } = projectOf(source);
  const isActive = activeIn(source);
  const built = new Set(
    [...services.values()].flatMap((each) => (each.build ? canonicalImage(textAt(each, 'image') ?? '') : [])),
  );
  return [...services].map(([name, service]) => {
    const read = (...keys: string[]): string | undefined => textAt(service, ...keys);
    const joined = Object.keys(mappingOf(service.networks ?? { default: null }));
    const publishes =
      !/^(host|none)$/.test(read('network_mode') ?? '') &&
      !joined.every((key) => hasOwnAddresses(textAt(networks.get(key), 'driver')));
    const isBuilt = Boolean(service.build) || built.has(canonicalImage(read('image') ?? ''));
    return {
      name,
      image: read('image'),
      isPullable: !isBuilt && !['never', 'build'].includes(read('pull_policy') ?? ''),
      platform: read('platform'),
      containerName: read('container_name'),
      networkOwner: /^container:(.+)/.exec(read('network_mode') ?? '')?.[1],
      replicas: isActive(service) ? Number(read('deploy', 'replicas') ?? read('scale') ?? 1) : 0,
      ports: publishes || joined.length === 0 ? listOf(service.ports).flatMap(publishedPorts) : [],
      hasRestartPolicy: Boolean(service.restart ?? mappingOf(service.deploy).restart_policy),
    };
  });
}

/** Tells whether a service is deployed: it has no profile, or one that is switched on. */
export function activeIn(source: StackSource): (service: Mapping) => boolean {
  const profiles = (variableValues(source).get('COMPOSE_PROFILES') ?? '').split(',').map((profile) => profile.trim());
  return (service) => {
    const needs = listOf(service.profiles);
    return needs.length === 0 || [...needs, '*'].some((profile) => profiles.includes(String(profile)));
  };
}

/** On such a network each container has an address of the outside network, and Docker publishes no port for it. */
export const hasOwnAddresses = (driver: string | undefined): boolean => driver === 'macvlan' || driver === 'ipvlan';

/** The count that a deploy sets, by Swarm service or by workload. One that it leaves alone is left out. */
export function declaredReplicas(source: StackSource): Map<string, number> {
  const tree = readTree(source.file);
  if (source.type === 'kubernetes')
    return new Map(
      objectNodes(tree)
        .filter(
          (node) =>
            /^(Deployment|StatefulSet)$/.test(tree.text(node, 'kind') ?? '') && tree.text(node, 'spec', 'replicas'),
        )
        .map((node) => [tree.text(node, 'metadata', 'name') ?? '', Number(tree.text(node, 'spec', 'replicas'))]),
    );
  const replicated = serviceNodes(tree, source.type).filter(
    ({ node }) => (tree.text(node, 'deploy', 'mode') ?? 'replicated') === 'replicated',
  );
  const names = new Set(replicated.map(({ name }) => name));
  return new Map(servicesOf(source).flatMap(({ name, replicas }) => (names.has(name) ? [[name, replicas]] : [])));
}

export function manifestObjects(file: string): ManifestObject[] {
  const tree = readTree(file);
  return objectNodes(tree).map((node) => ({
    apiVersion: tree.text(node, 'apiVersion') ?? '',
    kind: tree.text(node, 'kind') ?? '',
    name: tree.text(node, 'metadata', 'name') ?? '',
    namespace: tree.text(node, 'metadata', 'namespace'),
  }));
}

export function isManifest(file: string): boolean {
  return manifestObjects(file).some(({ apiVersion, kind }) => apiVersion && kind);
}

/** A setting in the file that only Swarm acts on. `deploy.replicas` and `deploy.resources` work in Compose too. */
export function swarmOnlySetting(file: string): string | undefined {
  const tree = readTree(file);
  for (const { node } of serviceNodes(tree, 'swarm')) {
    const key = ['placement', 'update_config', 'rollback_config', 'endpoint_mode', 'mode'].find((name) =>
      tree.get(node, 'deploy', name),
    );
    if (key) return `deploy.${key}`;
  }
  const declared = (section: string, key: string): (string | undefined)[] =>
    [...tree.entries(tree.get(tree.roots[0], section)).values()].map(({ value }) => tree.text(value, key));
  if (declared('secrets', 'external').includes('true')) return 'an external secret';
  const overlays = declared('networks', 'driver').filter((driver) => driver === 'overlay').length;
  return overlays > declared('networks', 'attachable').filter(Boolean).length ? 'an overlay network' : undefined;
}

export function portsOverlap(a: PublishedPorts, b: PublishedPorts): boolean {
  const isSameAddress = !a.address || !b.address || a.address === b.address;
  return isSameAddress && a.protocol === b.protocol && a.from <= b.to && b.from <= a.to;
}

function publishedPorts(port: Plain): PublishedPorts[] {
  const read = (...keys: string[]): string | undefined => textAt(port, ...keys);
  const [, address, published = '', target = '', protocol = 'tcp'] = isMapping(port)
    ? ['', read('host_ip'), read('published'), read('target'), read('protocol')]
    : (/^(?:\[?(.*?)\]?:)?([\d-]+):([\d-]+)(?:\/(\w+))?$/.exec(read() ?? '') ?? []);
  const [from = 0, to = from] = published.split('-').map(Number);
  // A range for one container port lets Docker pick whichever is free.
  if (!from || (to !== from && !target.includes('-'))) return [];
  return [{ address: hostAddress(address), from, to, protocol: protocol.toLowerCase() }];
}
