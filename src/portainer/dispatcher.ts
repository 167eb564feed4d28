// Keep-alive connections, direct or through a proxy. Each pool is made on first use, which keeps the start quick.
import { unescape as decode } from 'node:querystring';
import type { Dispatcher } from 'undici';
import { version } from '../../package.json';
import type { Config } from '../config.ts';
import { proxyFor } from './forward-proxy.ts';

export const USER_AGENT = { 'user-agent': `portainer-mcp/${version}` };

const CONNECT_LIMIT_MS = 10_000;

interface Destination {
  readonly origin: string;
  readonly tls?: { readonly ca?: string; readonly rejectUnauthorized: boolean };
  /** Many proxies allow CONNECT to port 443 only, so plain HTTP is forwarded. But few forward an upgrade. */
  readonly isUpgraded?: boolean;
}

const dispatchers = new WeakMap<Config, Map<string, Promise<Dispatcher>>>();

export function dispatcherTo(config: Config, destination: Destination): Promise<Dispatcher> {
  const known = dispatchers.get(config) ?? new Map<string, Promise<Dispatcher>>();
  const key = `${destination.origin} ${Boolean(destination.tls)} ${Boolean(destination.isUpgraded)}`;
  const dispatcher = known.get(key) ?? createDispatcher(config, destination);
  dispatchers.set(config, known.set(key, dispatcher));
  return dispatcher;
}

export function portainerDispatcher(config: Config, isUpgraded = false): Promise<Dispatcher> {
  const tls = { ca: config.ca, rejectUnauthorized: config.tlsVerify };
  return dispatcherTo(config, { origin: config.url.origin, tls, isUpgraded });
}

async function createDispatcher(config: Config, { origin, tls, isUpgraded = false }: Destination): Promise<Dispatcher> {
  const proxy = proxyFor(config, origin)?.url;
  const { Pool, ProxyAgent } = await import('./lazy-undici.ts');
  const connect = { ...tls, timeout: CONNECT_LIMIT_MS };
  // An Agent closes its new pool whenever a socket of an earlier one ends, which under load defeats keep-alive.
  if (!proxy) return new Pool(origin, { connect });
  const login = Buffer.from(`${decode(proxy.username)}:${decode(proxy.password)}`).toString('base64');
  return new ProxyAgent({
    uri: proxy.href,
    token: proxy.username ? `Basic ${login}` : undefined,
    headers: USER_AGENT,
    requestTls: connect,
    proxyTunnel: isUpgraded,
    clientFactory: (to, options) => new Pool(to, { ...options, headersTimeout: CONNECT_LIMIT_MS }),
  });
}
