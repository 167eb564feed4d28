import * as z from 'zod';
import { addressMatcher } from '../base/subnets.ts';
import {
  commaList,
  converted,
  flag,
  pemFile,
  SettingError,
  settingReader,
  type Variables,
  wholeNumber,
} from '../config.ts';

export interface Addresses {
  readonly admitsAll: boolean;
  has(address: string | undefined): boolean;
}

function addresses(text: string): Addresses {
  const entries = commaList(text).flatMap((entry) => (entry === '*' ? ['0.0.0.0/0', '::/0'] : entry));
  const isListed = addressMatcher(entries);
  return {
    admitsAll: entries.some((entry) => /\/0+$/.test(entry)),
    has: (address) => address !== undefined && isListed(address),
  };
}

const addressList = converted(addresses).optional().describe("the proxy's addresses or subnets, such as 172.18.0.0/16");
export const LOCAL_HOSTS = ['127.0.0.1:*', 'localhost:*', '[::1]:*'];

const settings = {
  PORTAINER_MCP_HTTP_HOST: z.string().default('127.0.0.1'),
  PORTAINER_MCP_HTTP_PORT: wholeNumber(0, 65_535, 17_717),
  PORTAINER_MCP_AUTH_TOKEN: z
    .string()
    .regex(/^[\x21-\x7e]{32,}$/)
    .optional()
    .describe('32 or more random characters, as from: openssl rand -hex 32'),
  PORTAINER_MCP_AUTH_CACHE_TTL: wholeNumber(0, 3600, 60),
  PORTAINER_MCP_ALLOWED_HOSTS: converted((text) => commaList(text.toLowerCase())).default(LOCAL_HOSTS),
  PORTAINER_MCP_TLS_CERT: pemFile.optional().describe('the path of a readable PEM certificate, such as tls/cert.pem'),
  PORTAINER_MCP_TLS_KEY: pemFile.optional().describe('the path of a readable PEM key, such as tls/key.pem'),
  PORTAINER_MCP_TRUST_PROXY_TLS: flag(false),
  PORTAINER_MCP_FORWARDED_ALLOW_IPS: addressList,
  PORTAINER_MCP_TRUST_PROXY_AUTH: flag(false),
  PORTAINER_MCP_TRUSTED_PROXY_AUTH_IPS: addressList,
  PORTAINER_MCP_DANGEROUSLY_ALLOW_PLAINTEXT_HTTP: flag(false),
};

export interface HttpSettings {
  readonly host: string;
  readonly port: number;
  readonly allowedHosts: readonly string[];
  readonly tls?: { readonly cert: string; readonly key: string };
  /** The proxies that end TLS for us. Where set, every request must come through one, over HTTPS. */
  readonly tlsProxies?: Addresses;
  /** What admits a request: the shared token, or having come through a proxy that signs users in. */
  readonly gate: { readonly token: string } | { readonly proxies: Addresses };
  readonly keyCacheMs: number;
}

function stop(message: string): never {
  throw new SettingError(message);
}

export function loadHttpSettings(variables: Variables): HttpSettings {
  const read = settingReader(settings, variables);
  if (variables.PORTAINER_API_KEY?.trim()) {
    stop(
      'PORTAINER_API_KEY must not be set for a team server. Unset it: each user sends their own in X-Portainer-API-Key.',
    );
  }
  const host = read('PORTAINER_MCP_HTTP_HOST');
  const [cert, key] = [read('PORTAINER_MCP_TLS_CERT'), read('PORTAINER_MCP_TLS_KEY')];
  if (!cert !== !key) stop('PORTAINER_MCP_TLS_CERT and PORTAINER_MCP_TLS_KEY go together. Set both or neither.');
  const tlsProxies = read('PORTAINER_MCP_TRUST_PROXY_TLS')
    ? (read('PORTAINER_MCP_FORWARDED_ALLOW_IPS') ??
      stop(
        `PORTAINER_MCP_TRUST_PROXY_TLS needs PORTAINER_MCP_FORWARDED_ALLOW_IPS. Set it to ${addressList.description}.`,
      ))
    : undefined;
  const isLoopback = host === 'localhost' || addresses('127.0.0.0/8,::1').has(host);
  if (!isLoopback && !cert && !tlsProxies && !read('PORTAINER_MCP_DANGEROUSLY_ALLOW_PLAINTEXT_HTTP')) {
    stop(
      'PORTAINER_MCP_HTTP_HOST is not loopback, so keys would travel in plain text. Set PORTAINER_MCP_TLS_CERT and PORTAINER_MCP_TLS_KEY, or PORTAINER_MCP_TRUST_PROXY_TLS=1 behind a proxy, or PORTAINER_MCP_DANGEROUSLY_ALLOW_PLAINTEXT_HTTP=1.',
    );
  }
  const token = read('PORTAINER_MCP_AUTH_TOKEN');
  return {
    host,
    port: read('PORTAINER_MCP_HTTP_PORT'),
    allowedHosts: read('PORTAINER_MCP_ALLOWED_HOSTS'),
    tls: cert && key ? { cert, key } : undefined,
    tlsProxies,
    gate: read('PORTAINER_MCP_TRUST_PROXY_AUTH')
      ? proxyGate(read('PORTAINER_MCP_TRUSTED_PROXY_AUTH_IPS') ?? tlsProxies, token)
      : {
          token:
            token ??
            stop(`PORTAINER_MCP_AUTH_TOKEN is not set. Set it to ${settings.PORTAINER_MCP_AUTH_TOKEN.description}`),
        },
    keyCacheMs: read('PORTAINER_MCP_AUTH_CACHE_TTL') * 1000,
  };
}

function proxyGate(proxies: Addresses | undefined, token: string | undefined): HttpSettings['gate'] {
  if (token) stop('PORTAINER_MCP_TRUST_PROXY_AUTH replaces PORTAINER_MCP_AUTH_TOKEN. Set only one of them.');
  if (!proxies || proxies.admitsAll) {
    stop(
      `PORTAINER_MCP_TRUST_PROXY_AUTH must know the proxy, and not by a wildcard. Set PORTAINER_MCP_TRUSTED_PROXY_AUTH_IPS to ${addressList.description}.`,
    );
  }
  return { proxies };
}
