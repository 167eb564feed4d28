// A container's ports, networks and ties to other containers in Compose's words.

import { posix } from 'node:path';
import { refuse } from '../../../base/errors.ts';
import type { WrittenMap } from '../../../compose/new-file.ts';
import type { Network, PortBindings } from '../../../model/docker.ts';
import { containerName, networkOwner } from '../../../portainer/docker/containers.ts';
import { hasOwnNetwork } from '../../containers/blueprint.ts';
import type { Fields } from './fields.ts';
import { isUnset, unlessEmpty } from './fields.ts';
import type { Original, Scene } from './original.ts';
import { ownLabels } from './original.ts';

export function portSettings(config: Fields, host: Fields, { container }: Original): WrittenMap {
  const bindings = host.take<PortBindings>('PortBindings') ?? {};
  const exposed = Object.keys(config.take<object>('ExposedPorts') ?? {}).filter((port) => !(port in bindings));
  const plain = (port: string): string => port.replace(/\/tcp$/, '');
  const published = Object.entries(bindings).flatMap(([port, each]) =>
    (each?.length ? each : [{}]).map(({ HostIp = '', HostPort = '' }) => {
      const address = HostIp.includes(':') ? `[${HostIp}]` : HostIp;
      return [address, HostPort === '0' ? '' : HostPort, plain(port)].join(':').replace(/^:+/, '');
    }),
  );
  const isAll = host.take<boolean>('PublishAllPorts');
  const others = isAll ? Object.keys(container.Config.ExposedPorts ?? {}).filter((port) => !(port in bindings)) : [];
  return {
    ports: unlessEmpty([...published, ...others.map(plain)]),
    expose: isAll ? undefined : unlessEmpty(exposed),
  };
}

/** `keyOf` declares a network and gives its key. */
export function networkSettings(
  config: Fields,
  host: Fields,
  original: Original,
  scene: Scene,
  keyOf: (network: string) => string,
): WrittenMap {
  const { blueprint, container, name } = original;
  const [names, mac] = [Object.keys(blueprint.networks), config.take<string>('MacAddress')];
  if (names.includes('bridge') && names.length > 1)
    refuse(
      `${name} is on the default network bridge and on others, which Compose cannot combine. Nothing was changed.`,
      'Take it off that one first, by container_update with remove_networks: ["bridge"].',
    );
  const given = sharing(host.take('NetworkMode'), scene);
  const mode = hasOwnNetwork(container.HostConfig)
    ? names.length === 0
      ? 'none'
      : names.find((each) => each === 'bridge')
    : given;
  const first = names.toSorted()[0];
  const attachments = (mode ? [] : names).map((network): [string, WrittenMap] => {
    const priority = network === given && network !== first ? 1 : undefined;
    return [keyOf(network), { ...attachment(host, network, original, scene), priority }];
  });
  const isPlain = attachments.every(([, each]) => !unlessEmpty(each));
  const keys = attachments.map(([key]) => key);
  const ipc = host.take<string>('IpcMode');
  return {
    network_mode: mode,
    networks: isPlain ? (keys.join() === 'default' ? undefined : unlessEmpty(keys)) : Object.fromEntries(attachments),
    mac_address: mac,
    ipc: ipc === 'private' ? undefined : sharing(ipc, scene),
    pid: sharing(host.take('PidMode'), scene),
    ...links(host, original, scene),
  };
}

function attachment(host: Fields, network: string, original: Original, scene: Scene): WrittenMap {
  const fields = host.part(`Networks.${network}`, original.blueprint.networks[network]);
  const addresses = fields.part('IPAMConfig');
  fields.skip('Links');
  const aliases = fields
    .take<string[]>('Aliases')
    ?.filter((each) => each !== original.name && each !== original.service);
  const mac = fields.take<string>('MacAddress');
  // Docker 28 draws one by lot at each start. It matters only where the outside network sees it.
  const isDrawn =
    /^(?!02:42).[26ae]:/.test(mac ?? '') && scene.networks.find(({ Name }) => Name === network)?.Driver !== 'macvlan';
  return {
    aliases: unlessEmpty([...new Set(aliases)]),
    ipv4_address: addresses.take<string>('IPv4Address'),
    ipv6_address: addresses.take<string>('IPv6Address'),
    link_local_ips: addresses.take<string[]>('LinkLocalIPs'),
    mac_address: isDrawn || mac === original.container.Config.MacAddress ? undefined : mac,
    driver_opts: fields.take<WrittenMap>('DriverOpts'),
    gw_priority: fields.take<number>('GwPriority'),
  };
}

/** Docker keeps `container:<id>`, which would not outlast that container. */
function sharing(mode: string | undefined, { all, originals }: Scene): string | undefined {
  const owner = networkOwner({ HostConfig: { NetworkMode: mode } }, all);
  const service = originals.find(({ container }) => container.Id === owner?.Id)?.service;
  return service ? `service:${service}` : owner ? `container:${containerName(owner)}` : mode;
}

function links(host: Fields, { blueprint }: Original, { originals }: Scene): WrittenMap {
  const all = [host.take<string[]>('Links'), ...Object.values(blueprint.networks).map(({ Links }) => Links)];
  const [own, external] = [new Set<string>(), new Set<string>()];
  for (const link of all.flatMap((each) => each ?? [])) {
    const [target = '', alias = target] = link.split(':').map((part) => posix.basename(part));
    const service = originals.find(({ name }) => name === target)?.service;
    (service ? own : external).add(`${service ?? target}:${alias}`);
  }
  return { links: unlessEmpty([...own].sort()), external_links: unlessEmpty([...external].sort()) };
}

/** How to make one of the project's own networks again, since Portainer removes it when the stack stops. */
export function networkDefinition(network: Network, key: string, { project, originals }: Scene): WrittenMap {
  const { Name, Driver, Internal, Attachable, EnableIPv6, IPAM, Options, Labels } = network;
  const hasAddresses =
    Driver !== 'bridge' || originals.some(({ blueprint }) => !isUnset(blueprint.networks[Name]?.IPAMConfig));
  const ranges = (hasAddresses && IPAM?.Config) || [];
  // Docker writes these two itself.
  const options = Object.entries(Options ?? {}).filter(([option]) => !/\.enable_ipv[46]$/.test(option));
  return {
    name: Name === `${project}_${key}` ? undefined : Name,
    driver: Driver === 'bridge' ? undefined : Driver,
    driver_opts: unlessEmpty(Object.fromEntries(options)),
    internal: Internal || undefined,
    attachable: Attachable || undefined,
    enable_ipv6: EnableIPv6 || undefined,
    ipam: unlessEmpty(ranges) && {
      config: ranges.map(({ Subnet, Gateway, IPRange }) => ({ subnet: Subnet, gateway: Gateway, ip_range: IPRange })),
    },
    labels: unlessEmpty(ownLabels(Labels)),
  };
}
