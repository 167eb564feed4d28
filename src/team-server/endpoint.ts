// The /mcp route: limits, each user's calls under their own key, and an audit line for each.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isRecord, tryParseJson } from '../base/json.ts';
import type { Context } from '../context.ts';
import type { Registry } from '../tool/registry.ts';
import { answerPost, type CallTool } from '../tool/sdk.ts';
import { admit, Rejection, userLookup } from './admit.ts';
import type { HttpSettings } from './settings.ts';

const MAX_BODY_MIB = 4;
const MOST_IN_FLIGHT = 256;
const MOST_FOR_ONE_KEY = 32;

interface Flight {
  readonly apiKey: string;
  readonly aborter: AbortController;
  requestId?: unknown;
}

export function mcpEndpoint(
  registry: Registry,
  ctx: Context,
  settings: HttpSettings,
): (request: IncomingMessage, response: ServerResponse, isSignIn: boolean) => Promise<void> {
  const userOf = userLookup(ctx, settings.keyCacheMs);
  const flights = new Set<Flight>();
  const flightsOf = (apiKey: string): Flight[] => [...flights].filter((flight) => flight.apiKey === apiKey);

  /** With no session, only the key and the id say which call is meant. Where two fit, neither is cancelled. */
  function cancel(apiKey: string, requestId: unknown): void {
    const [only, ...others] = flightsOf(apiKey).filter((flight) => flight.requestId === requestId);
    if (others.length === 0) only?.aborter.abort();
  }

  return async (request, response, isSignIn) => {
    const apiKey = admit(request, settings);
    if (request.method !== 'POST')
      throw new Rejection(405, 'This server keeps no session and no open stream. Use POST.', { allow: 'POST' });
    if (flights.size >= MOST_IN_FLIGHT || flightsOf(apiKey).length >= MOST_FOR_ONE_KEY) {
      throw new Rejection(
        429,
        `Too many requests at once (${MOST_FOR_ONE_KEY} for each key, ${MOST_IN_FLIGHT} in all). Wait for some to end.`,
        { 'retry-after': '1' },
      );
    }
    const flight: Flight = { apiKey, aborter: new AbortController() };
    flights.add(flight);
    response.once('close', () => {
      flights.delete(flight);
      if (!response.writableFinished) flight.aborter.abort();
    });
    const user = await userOf(apiKey);
    if (isSignIn) throw new Rejection(400, 'Your headers are right. Connect to /mcp.');
    const message = await readMessage(request);
    const params = isRecord(message.params) ? message.params : {};
    if (message.method === 'notifications/cancelled' && params.requestId !== undefined)
      cancel(apiKey, params.requestId);

    const callTool: CallTool = async (tool, args, { onProgress }, requestId) => {
      flight.requestId = requestId;
      const startedAt = Date.now();
      const answer = await registry.call(tool, args, { apiKey, user, onProgress, signal: flight.aborter.signal });
      const outcome = answer.isError ? 'error' : 'ok';
      ctx.log.audit('call', {
        user,
        address: request.socket.remoteAddress,
        tool: tool.slice(0, 80),
        outcome,
        ms: Date.now() - startedAt,
      });
      return answer;
    };
    const streams = isRecord(params._meta) && params._meta.progressToken !== undefined;
    await answerPost(registry, callTool, { request, response, message, streams });
  };
}

async function readMessage(request: IncomingMessage): Promise<Record<string, unknown>> {
  const isTooLarge = (size: number): boolean => size > MAX_BODY_MIB * 2 ** 20;
  const refuseSize = (): never => {
    // The rest is read and dropped: a client that is cut off while it sends sees a broken pipe, and no reason.
    request.resume();
    throw new Rejection(413, `The request is larger than ${MAX_BODY_MIB} MiB. Send less in one call.`);
  };
  if (isTooLarge(Number(request.headers['content-length']))) refuseSize();
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (isTooLarge(size)) break;
    chunks.push(chunk);
  }
  if (isTooLarge(size)) refuseSize();
  const message = tryParseJson(Buffer.concat(chunks).toString());
  // A batch would slip many calls past the limit on requests in flight, and MCP has dropped batches.
  if (!isRecord(message))
    throw new Rejection(400, 'The body is not one JSON-RPC message. Send one JSON object in each request.');
  return message;
}
