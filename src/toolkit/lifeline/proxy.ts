// Telling whether PORTAINER_URL goes through a container. Names and ports only suggest it, so we send some traffic and
// see whether the container's counters move with it.
import { randomBytes } from 'node:crypto';
import { durableStep } from '../../base/durable.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary, Stats } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { route } from '../../portainer/route.ts';

const PROXIES =
  /traefik|caddy|nginx|openresty|npmplus|swag|haproxy|envoy|httpd|apache|zoraxy|bunkerweb|proxy|gateway|ingress|cloudflared|tailscale|tunnel|newt|gerbil|frpc|ngrok|wireguard|socat/i;

const PROBES = 16;
// Well below the 8 KiB that proxies allow a header.
const PROBE_BYTES = 3000;
const LEAST_NANOSECONDS = 300_000;

export const isProxyName = (text: string): boolean => PROXIES.test(text);

export function urlPort({ config }: Context): number {
  const { port, protocol } = new URL(config.url.origin);
  return Number(port || (protocol === 'https:' ? 443 : 80));
}

const publishesOurPort = (ctx: Context, { Ports }: ContainerSummary): boolean =>
  (Ports ?? []).some(({ PublicPort, Type }) => PublicPort === urlPort(ctx) && Type === 'tcp');

export const mayBeProxy = (ctx: Context, container: ContainerSummary): boolean =>
  container.State === 'running' &&
  (publishesOurPort(ctx, container) ||
    isProxyName(
      `${parseImage(container.Image)?.repository} ${container.Names?.[0]} ${container.Command?.split(' ')[0]}`,
    ));

/** `isNearPortainer` decides for one that is too busy to tell by its counters, unless it has our port. */
export function carriesOurLink(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
  isNearPortainer: boolean,
): Promise<boolean> {
  return durableStep(`probe ${container.Id}`, async () => {
    const verdict = await probe(ctx, environment, container).catch(() => undefined);
    return verdict ?? (publishesOurPort(ctx, container) || (isNearPortainer && [80, 443].includes(urlPort(ctx))));
  });
}

async function probe(
  ctx: Context,
  environment: Environment,
  container: ContainerSummary,
): Promise<boolean | undefined> {
  // On the host's network it has no counters of its own, and only its processor time tells.
  const isOnHost = container.HostConfig?.NetworkMode === 'host';
  const counter = async (): Promise<number> => {
    const query = { stream: false, 'one-shot': true };
    const stats = await docker(ctx, environment, container).get<Stats>(route`/containers/${container.Id}/stats`, {
      query,
    });
    if (isOnHost) return stats.cpu_stats?.cpu_usage?.total_usage || Number.NaN;
    return stats.networks ? Object.values(stats.networks).reduce((sum, each) => sum + each.rx_bytes, 0) : 0;
  };
  const ask = (): Promise<unknown> =>
    ctx.portainer.get('/system/status', {
      headers: { 'x-portainer-mcp-probe': randomBytes(PROBE_BYTES / 2).toString('hex') },
    });
  const [first, idle] = [await counter(), await counter()];
  for (let count = 0; count < PROBES; count++) await ask();
  const [grown, usual] = [(await counter()) - idle, idle - first];
  // Half of hexadecimal text survives compression.
  const least = isOnHost ? LEAST_NANOSECONDS : (PROBES * PROBE_BYTES) / 2;
  if (grown < least) return false;
  return usual < least / 2 || (isOnHost && grown > 3 * usual) ? true : undefined;
}
