// The one adapter between the registry and the MCP SDK.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import {
  CallToolRequestSchema,
  ErrorCode,
  GetPromptRequestSchema,
  ListPromptsRequestSchema,
  ListToolsRequestSchema,
  McpError,
  type RequestId,
} from '@modelcontextprotocol/sdk/types.js';
import { version } from '../../package.json';
import { INSTRUCTIONS } from '../guide/instructions.ts';
import { PROMPTS } from '../guide/prompts.ts';
import type { Arguments } from './arguments.ts';
import type { Registry } from './registry.ts';
import type { Answer, Caller } from './run.ts';
import { limitLines } from './size-limit.ts';

export type CallTool = (name: string, args: Arguments, caller: Caller, id: RequestId) => Promise<Answer>;

export function createMcpServer(
  registry: Registry,
  callTool: CallTool = (name, args, caller) => registry.call(name, args, caller),
): Server {
  const server = new Server(
    { name: 'portainer-mcp', version },
    { capabilities: { tools: {}, prompts: {} }, instructions: INSTRUCTIONS },
  );
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: registry.list() }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, sendNotification, requestId }) => {
    const progressToken = params._meta?.progressToken;
    const onProgress: Caller['onProgress'] =
      progressToken === undefined
        ? undefined
        : (progress, message) => {
            sendNotification({ method: 'notifications/progress', params: { progressToken, progress, message } }).catch(
              () => {},
            );
          };
    const { blocks, isError } = await callTool(params.name, params.arguments ?? {}, { signal, onProgress }, requestId);
    return { content: blocks.map((text) => ({ type: 'text', text })), ...(isError && { isError }) };
  });

  const prompts = PROMPTS.filter(({ needs }) => needs.every((tool) => registry.effectOf(tool)));
  server.setRequestHandler(ListPromptsRequestSchema, () => ({
    prompts: prompts.map(({ name, title, description, argument }) => ({
      name,
      title,
      description,
      arguments: [argument],
    })),
  }));
  server.setRequestHandler(GetPromptRequestSchema, ({ params }) => {
    const prompt = prompts.find(({ name }) => name === params.name);
    if (!prompt)
      throw new McpError(
        ErrorCode.InvalidParams,
        `No such prompt. There are: ${prompts.map(({ name }) => name).join(', ')}.`,
      );
    const text = prompt.text(params.arguments?.[prompt.argument.name]);
    return { messages: [{ role: 'user', content: { type: 'text', text } }] };
  });
  return server;
}

const LONGEST_MESSAGE_MIB = 10;

export function serveStdio(registry: Registry): Promise<void> {
  // The SDK's own limit would end the connection without a word.
  const input = limitLines(LONGEST_MESSAGE_MIB * 2 ** 20, (id) => {
    const message = `The message is larger than ${LONGEST_MESSAGE_MIB} MiB, so it was not read. Send less in one call.`;
    void transport.send({ jsonrpc: '2.0', id, error: { code: ErrorCode.InvalidRequest, message } });
  });
  const transport = new StdioServerTransport(process.stdin.pipe(input), process.stdout, { maxBufferSize: Infinity });
  return createMcpServer(registry).connect(transport);
}

/** Answers one POST of Streamable HTTP. Nothing outlives it, so there is no session. */
export async function answerPost(
  registry: Registry,
  callTool: CallTool,
  exchange: { request: IncomingMessage; response: ServerResponse; message: unknown; streams: boolean },
): Promise<void> {
  const { StreamableHTTPServerTransport } = await import('@modelcontextprotocol/sdk/server/streamableHttp.js');
  const server = createMcpServer(registry, callTool);
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: undefined,
    enableJsonResponse: !exchange.streams,
  });
  exchange.response.once('close', () => void server.close());
  await server.connect(transport);
  await transport.handleRequest(exchange.request, exchange.response, exchange.message);
}
