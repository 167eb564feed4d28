import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../base/errors.ts';
import { SettingError, type Variables } from '../config.ts';
import type { Context } from '../context.ts';
import type { Registry } from '../tool/registry.ts';
import { isLocalPage, Rejection } from './admit.ts';
import { mcpEndpoint } from './endpoint.ts';
import { type HttpSettings, loadHttpSettings } from './settings.ts';

// For receiving a request. The answer has deadlines of its own.
const TIMEOUTS = { headersTimeout: 15_000, requestTimeout: 30_000, keepAliveTimeout: 65_000 };

// After a 401, a client that knows OAuth drops our answer and tries these. It shows its user only what they say.
const SIGN_IN_PATHS = new Set<string | undefined>(['/register', '/authorize', '/token']);

/** Starts the team server. The function that it returns stops taking requests, and waits for those in flight. */
export async function serveHttp(registry: Registry, ctx: Context, variables: Variables): Promise<() => Promise<void>> {
  const settings = loadHttpSettings(variables);
  const mcp = mcpEndpoint(registry, ctx, settings);

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.replace(/\/?(\?.*)?$/, '');
    const isSignIn = SIGN_IN_PATHS.has(path);
    try {
      if (allowLocalPage(request, response) && request.method === 'OPTIONS') answerPreflight(request, response);
      else if (path === '/mcp' || isSignIn) await mcp(request, response, isSignIn);
      else if (path === '/health') response.writeHead(200, { 'content-type': 'text/plain' }).end('ok\n');
      else throw new Rejection(404, 'There is no such route. The MCP endpoint is /mcp.');
    } catch (error) {
      const { status, message, headers } =
        error instanceof Rejection ? error : new Rejection(500, 'The request failed. Try again.');
      if (status !== 404 && status !== 405) {
        ctx.log.warning('rejected', { status, address: request.socket.remoteAddress, reason: messageOf(error) });
      }
      if (!response.headersSent) response.writeHead(status, { 'content-type': 'application/json', ...headers });
      const body = isSignIn
        ? { error: 'access_denied', error_description: `${message} This server has no OAuth sign-in.` }
        : { jsonrpc: '2.0', id: null, error: { code: -32000, message } };
      response.end(JSON.stringify(body));
    }
  }

  const server = await listen(settings, handle);
  const { address, port } = server.address() as AddressInfo;
  ctx.log.info('listening', { address, port, tls: settings.tls !== undefined, tools: registry.list().length });
  return async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    // A connection that was busy becomes idle later, and close() would wait out its keep-alive.
    const sweep = setInterval(() => server.closeIdleConnections(), 50);
    await closed;
    clearInterval(sweep);
  };
}

/** Without these headers, a browser keeps every answer from the page. */
function allowLocalPage({ headers: { origin } }: IncomingMessage, response: ServerResponse): boolean {
  response.setHeader('vary', 'origin');
  if (origin === undefined || !isLocalPage(origin)) return false;
  response.setHeader('access-control-allow-origin', origin);
  response.setHeader('access-control-expose-headers', 'www-authenticate, retry-after');
  return true;
}

/** A browser asks this before it sends any token. */
function answerPreflight({ headers }: IncomingMessage, response: ServerResponse): void {
  response.writeHead(204, {
    'access-control-allow-methods': 'GET, POST, DELETE',
    'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
    'access-control-max-age': '600',
  });
  response.end();
}

async function listen(
  { tls, host, port }: HttpSettings,
  handle: (request: IncomingMessage, response: ServerResponse) => void,
): Promise<Server> {
  try {
    const server = tls ? createTlsServer({ ...TIMEOUTS, ...tls }, handle) : createServer(TIMEOUTS, handle);
    await once(server.listen(port, host), 'listening');
    return server;
  } catch (error) {
    throw new SettingError(
      `Could not serve on ${host}:${port} (${messageOf(error)}). Check PORTAINER_MCP_HTTP_HOST and PORTAINER_MCP_HTTP_PORT${tls ? ', and that PORTAINER_MCP_TLS_KEY fits the certificate' : ''}.`,
    );
  }
}
