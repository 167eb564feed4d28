// The one adapter between the registry and the MCP SDK.
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { version } from '../../package.json';
import { INSTRUCTIONS } from '../guide/instructions.ts';
import type { Registry } from './registry.ts';

export function createMcpServer(registry: Registry, apiKey?: string): Server {
  const server = new Server(
    { name: 'portainer-mcp', version },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS },
  );
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: registry.list() }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, sendNotification }) => {
    const progressToken = params._meta?.progressToken;
    const onProgress =
      progressToken === undefined
        ? undefined
        : (progress: number, message: string): void => {
            sendNotification({ method: 'notifications/progress', params: { progressToken, progress, message } }).catch(
              () => {},
            );
          };
    const { blocks, isError } = await registry.call(params.name, params.arguments ?? {}, {
      apiKey,
      signal,
      onProgress,
    });
    return { content: blocks.map((text) => ({ type: 'text', text })), ...(isError && { isError }) };
  });
  return server;
}

export function serveStdio(registry: Registry): Promise<void> {
  return createMcpServer(registry).connect(new StdioServerTransport());
}
