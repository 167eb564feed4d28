import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../base/errors.ts';
import { SettingError, type Variables } from '../config.ts';
import type { Context } from '../context.ts';
import type { Registry } from '../tool/registry.ts';
import { Rejection } from './admit.ts';
import { mcpEndpoint } from './endpoint.ts';
import { type HttpSettings, loadHttpSettings } from './settings.ts';

// For receiving a request. The answer has deadlines of its own.
const TIMEOUTS = { headersTimeout: 15_000, requestTimeout: 30_000, keepAliveTimeout: 65_000 };

/** Starts the team server. The function that it returns stops taking requests, and waits for those in flight. */
export async function serveHttp(registry: Registry, ctx: Context, variables: Variables): Promise<() => Promise<void>> {
  const settings = loadHttpSettings(variables);
  const mcp = mcpEndpoint(registry, ctx, settings);

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.replace(/\/?(\?.*)?$/, '');
    try {
      if (path === '/mcp') await mcp(request, response);
      else if (path === '/health') response.writeHead(200, { 'content-type': 'text/plain' }).end('ok\n');
      else throw new Rejection(404, 'There is no such route. The MCP endpoint is /mcp.');
    } catch (error) {
      const { status, message, headers } =
        error instanceof Rejection ? error : new Rejection(500, 'The request failed. Try again.');
      if (status !== 404 && status !== 405) {
        ctx.log.warning('rejected', { status, address: request.socket.remoteAddress, reason: messageOf(error) });
      }
      if (!response.headersSent) response.writeHead(status, { 'content-type': 'application/json', ...headers });
      response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: -32000, message } }));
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
