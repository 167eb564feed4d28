// What Docker's versions, its two image stores and Podman report differently. Each object tells which of them made it,
// which holds on a Swarm of mixed versions too. What takes a request is in portainer/docker/dialect.ts, and
// Podman's view of a container in docker-podman.ts.

import type { Container, EngineInfo, Image } from './docker.ts';

export const isPodmanInfo = ({ BuildahVersion }: EngineInfo): boolean => BuildahVersion !== undefined;

export const isPodmanContainer = ({ HostConfig }: Container): boolean =>
  HostConfig.Runtime === 'oci' || HostConfig.Annotations?.['io.container.manager'] === 'libpod';

/** Podman spells out Docker Hub's names, which Docker lists short. */
export const familiarName = (image: string): string => image.replace(/^docker\.io\/(library\/(?=[^/]+$))?/, '');

export const hasContainerdStore = ({ DriverStatus }: EngineInfo): boolean =>
  (DriverStatus ?? []).flat().some((word) => word.includes('containerd.snapshotter'));

/** That store names an image by its digest. */
export const isInContainerdStore = ({ Id, RepoDigests }: Image): boolean =>
  (RepoDigests ?? []).some((digest) => digest.endsWith(`@${Id}`));

/** From Docker 25, a container can be created on several networks. Before 29.3, only that sets a MAC address on each. */
export const takesAllNetworksAtOnce = (container: Container): boolean =>
  isPodmanContainer(container) ||
  Object.values(container.NetworkSettings?.Networks ?? {}).some((each) => 'DNSNames' in each || 'GwPriority' in each);

/** Docker 25 to 28 give the fixed MAC address of the first network in Config.MacAddress. No other engine tells one. */
const tellsFixedMac = (container: Container, network: string): boolean =>
  network === container.HostConfig.NetworkMode &&
  'Bridge' in (container.NetworkSettings ?? {}) &&
  !isPodmanContainer(container);

/**
 * The MAC address to keep. Docker derives one from the IP address, which another container may get next: before 28 on
 * every network, and since then on overlays. A random one that cannot be told from a chosen one is safe to keep.
 */
export function lastingMac(container: Container, network: string): string | undefined {
  const attachment = container.NetworkSettings?.Networks?.[network] ?? {};
  const { MacAddress, IPAddress = '', NetworkID = '' } = attachment;
  if (!MacAddress || MacAddress === container.Config.MacAddress) return MacAddress || undefined;
  const isOverlay = /^[a-z\d]{25}$/.test(NetworkID);
  if ('GwPriority' in attachment && !isOverlay)
    return tellsFixedMac(container, network) && !MacAddress.startsWith('02:42') ? undefined : MacAddress;
  const derived = ['02:42', ...IPAddress.split('.').map((part) => Number(part).toString(16).padStart(2, '0'))];
  return MacAddress === derived.join(':') ? undefined : MacAddress;
}

/** From Docker 25, a stopped container's networks show no MAC address. */
export const hidesMacWhenStopped = (container: Container, network: string): boolean =>
  takesAllNetworksAtOnce(container) && !tellsFixedMac(container, network);

/** Podman answers 500, not 404, for a container that goes while it is being read. */
export const hasVanished = (path: string, reason: string): boolean =>
  /\/docker\/containers\/[^/]+\/json$/.test(path) && /no such container$|has already been removed$/.test(reason);

/** Docker 28 gives a removed overlay's subnet to the next at once. A node refuses tasks until it has let go of the old. */
export const isSubnetStillHeld = (taskError = ''): boolean => taskError.includes('Pool overlaps');

const PORT_CLASHES = [
  // Docker 28 adds the container's side: 0.0.0.0:8080:172.19.0.2:80/tcp.
  /failed to bind host port for (?:\[[^\]]*\]|[\d.]*):(\d+)[:/].*address already in use/,
  /failed to bind host port (\d+) for .*address already in use/,
  /:(\d+)(?:\/\w+)?(?: failed: port is already allocated|: (?:bind: )?address already in use)/,
];

/** The host port that an engine's error says is taken. */
export const clashingPort = (error: string): string | undefined =>
  PORT_CLASHES.map((wording) => wording.exec(error)?.[1]).find(Boolean);
