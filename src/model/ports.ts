import type { ContainerSummary, PortBindings, Service } from './docker.ts';

export interface PublishedPort {
  /** Empty for all of the host's addresses. */
  readonly address: string;
  readonly port: number;
  readonly target: number;
  readonly protocol: string;
}

export function hostAddress(address = ''): string {
  return ['0.0.0.0', '::'].includes(address) ? '' : address;
}

/** "8080:80" or "127.0.0.1:53:53/udp". */
export const portText = ({ address, port, target, protocol }: PublishedPort): string =>
  `${address && `${address}:`}${port}:${target}${protocol === 'tcp' ? '' : `/${protocol}`}`;

/** In order, and once for IPv4 and IPv6. */
export function publishedPorts({ Ports }: Pick<ContainerSummary, 'Ports'>): PublishedPort[] {
  const ports = (Ports ?? []).flatMap(({ IP, PublicPort: port, PrivatePort: target, Type: protocol }) =>
    port ? { address: hostAddress(IP), port, target, protocol } : [],
  );
  return [...new Map(ports.map((each) => [portText(each), each])).values()].sort((a, b) => a.port - b.port);
}

/** What a container publishes when it runs. */
export function boundPorts(ports: PortBindings | null | undefined): PublishedPort[] {
  const Ports = Object.entries(ports ?? {}).flatMap(([port, bindings]) =>
    (bindings ?? []).map(({ HostIp, HostPort }) => ({
      IP: HostIp,
      PublicPort: Number(HostPort),
      PrivatePort: Number.parseInt(port, 10),
      Type: port.split('/')[1] ?? 'tcp',
    })),
  );
  return publishedPorts({ Ports });
}

export const HIGHEST_PORT = 65_535;
const FIRST_UNPRIVILEGED = 1024;

/** The port itself, or else the next that is not among those used. */
export function freePortFrom(asked: number, used: ReadonlySet<number>): number | undefined {
  let port = used.has(asked) && asked < FIRST_UNPRIVILEGED ? FIRST_UNPRIVILEGED : asked;
  for (let tries = 0; used.has(port); tries++) {
    if (tries > HIGHEST_PORT) return undefined;
    port = port < HIGHEST_PORT ? port + 1 : FIRST_UNPRIVILEGED;
  }
  return port;
}

export function servicePorts({ Endpoint }: Service): PublishedPort[] {
  const Ports = Endpoint?.Ports?.map(({ Protocol, TargetPort, PublishedPort }) => ({
    Type: Protocol,
    PrivatePort: TargetPort,
    PublicPort: PublishedPort,
  }));
  return publishedPorts({ Ports });
}
