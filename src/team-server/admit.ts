// Who may come in: the right host and origin, over TLS where that was promised, with the gate token and a working key.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import { LRUCache } from 'lru-cache';
import { readAs } from '../base/call.ts';
import { messageOf } from '../base/errors.ts';
import type { Context } from '../context.ts';
import { hasStatus } from '../portainer/failure.ts';
import { currentUser } from '../portainer/version.ts';
import { type HttpSettings, LOCAL_HOSTS } from './settings.ts';

export class Rejection extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: Readonly<Record<string, string>> = {},
  ) {
    super(message);
  }
}

const matchesHost = (allowed: readonly string[], host: string): boolean =>
  allowed.includes(host) || allowed.includes(`${host.replace(/:\d+$/, '')}:*`);

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** HTTP requires a challenge with every 401, and RFC 6750 names an error only for a token that was sent. */
function unauthorized(message: string, isTokenWrong = false): Rejection {
  const error = isTokenWrong ? ', error="invalid_token"' : '';
  return new Rejection(401, message, {
    'www-authenticate': `Bearer realm="portainer-mcp"${error}, error_description="${message}"`,
  });
}

export const isLocalPage = (origin: string): boolean => matchesHost(LOCAL_HOSTS, origin.replace(/^https?:\/\//, ''));

/** Checks all that needs no request to Portainer, and returns the caller's API key. */
export function admit({ headers, socket }: IncomingMessage, { allowedHosts, tlsProxies, gate }: HttpSettings): string {
  if (!matchesHost(allowedHosts, headers.host?.toLowerCase() ?? '')) {
    throw new Rejection(421, 'This Host is not allowed. The operator can add it to PORTAINER_MCP_ALLOWED_HOSTS.');
  }
  if (headers.origin !== undefined && !isLocalPage(headers.origin)) {
    throw new Rejection(
      403,
      'Requests from a web page are refused, unless it is served from localhost. Use an MCP client.',
    );
  }
  const isEncrypted =
    socket instanceof TLSSocket || (tlsProxies?.has(socket.remoteAddress) && headers['x-forwarded-proto'] === 'https');
  if (tlsProxies && !isEncrypted) {
    throw new Rejection(
      426,
      'Connect over HTTPS, through a proxy in PORTAINER_MCP_FORWARDED_ALLOW_IPS that sets X-Forwarded-Proto.',
    );
  }
  if ('proxies' in gate) {
    if (!gate.proxies.has(socket.remoteAddress)) throw new Rejection(403, 'Connect through the sign-in proxy.');
  } else if (!timingSafeEqual(digest(headers.authorization?.replace(/^bearer +/i, '') ?? ''), digest(gate.token))) {
    throw unauthorized(
      'The gate token is missing or wrong. Send it in Authorization, after the word Bearer.',
      Boolean(headers.authorization),
    );
  }
  // A gateway in between may use the common name for a key of its own.
  const apiKey = headers['x-portainer-api-key'] || headers['x-api-key'];
  if (typeof apiKey !== 'string' || !apiKey)
    throw unauthorized('Send your own Portainer access token in X-Portainer-API-Key or X-API-Key.');
  return apiKey;
}

const KEY_CHECK_LIMIT_MS = 15_000;

/** Makes the look-up of whose key it is. Only successes are remembered; Portainer still checks the key on every request. */
export function userLookup(ctx: Context, cacheMs: number): (apiKey: string) => Promise<string> {
  const users = new LRUCache<string, Promise<string>>({ max: 1000, ttl: Math.max(1, cacheMs) });
  const ask = async (apiKey: string): Promise<string> => {
    try {
      return (await readAs(apiKey, KEY_CHECK_LIMIT_MS, () => currentUser(ctx))).Username;
    } catch (error) {
      users.delete(apiKey);
      if (hasStatus(error, 401))
        throw unauthorized('Portainer rejected the key that you sent. Create an access token under My account.');
      ctx.log.error('could not check a key', { error: messageOf(error) });
      throw new Rejection(502, "Portainer could not be asked about your key. The server's log has the cause.");
    }
  };
  return (apiKey) => {
    const known = users.get(apiKey);
    if (known) return known;
    const user = ask(apiKey);
    users.set(apiKey, user);
    return user;
  };
}
