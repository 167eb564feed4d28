// The rules for every request to Portainer: credentials, no change outside a write, and retries for GETs alone.

import { currentCall, isLooking, refuseStrayChange, sleep } from '../base/call.ts';
import { messageOf, ToolError } from '../base/errors.ts';
import type { Config } from '../config.ts';
import type { Log } from '../log.ts';
import type { Method, RequestOptions, Send } from './api.ts';
import { forgetCachedReads } from './cache.ts';
import { exchange, portainerDispatcher, type Reply } from './exchange.ts';
import { connectionFailure, isDropped, isGatewayTimeout, isWebPage, LostReply, replyFailure } from './failure.ts';
import { searchParams } from './route.ts';

const RETRY_PAUSES_MS = [50, 400];

export function createClient(config: Config, log: Log): Send {
  const { origin, prefix } = config.url;

  async function sendOnce(method: Method, path: string, options: RequestOptions): Promise<Reply> {
    const call = currentCall();
    const query = searchParams(options.query);
    const changes = !onlyReads(method, path, query);
    if (changes) refuseStrayChange(`${method} ${path}`);
    const { body, type } = isForm(options.body) ? await encodeForm(options.body) : encode(options.body);
    const commits = changes && !isLooking();
    let sent = false;
    let reply: Reply;
    try {
      reply = await exchange(await portainerDispatcher(config), {
        origin,
        path: `${prefix}/api${path}${query.size > 0 ? `?${query}` : ''}`,
        method,
        headers: { ...(type && { 'content-type': type }), ...options.headers, ...credentials(config) },
        body,
        timeoutMs: options.timeoutMs ?? config.timeoutMs,
        onData: options.onData,
        onSending() {
          sent = true;
          call.committed ||= commits;
        },
      });
    } catch (error) {
      throw changes && sent ? new LostReply(method, path, messageOf(error)) : error;
    } finally {
      if (changes) forgetCachedReads();
    }
    log.debug('request', { method, path, status: reply.status, bytes: reply.body.length });
    if (changes && isGatewayTimeout(reply)) throw new LostReply(method, path, `a gateway answered ${reply.status}`);
    return reply;
  }

  return async (method, path, options) => {
    for (let attempt = 0; ; attempt++) {
      const pause = method === 'GET' && !options.onData ? RETRY_PAUSES_MS[attempt] : undefined;
      try {
        const reply = await sendOnce(method, path, options);
        if (reply.status < 300 && !isWebPage(reply)) return reply;
        const gatewayBusy = [502, 503].includes(reply.status) && isWebPage(reply);
        if (pause === undefined || !gatewayBusy)
          throw replyFailure(reply, { method, path, environment: options.environment });
      } catch (error) {
        if (error instanceof ToolError) throw error;
        if (pause === undefined || !isDropped(error)) throw connectionFailure(error, origin);
      }
      await sleep(pause);
    }
  };
}

/** The headers that let the current call in: the gateway's, and the caller's own key. */
export function credentials(config: Config): Record<string, string> {
  return { ...config.headers, 'x-api-key': currentCall().apiKey };
}

const READING_POSTS = /^\/(templates\/\d+\/file|gitops\/repo\/file\/preview|gitops\/sources\/(\d+\/)?test)$/;
const HELM = /^\/endpoints\/\d+\/kubernetes\/helm$/;
const KUBERNETES = /^\/endpoints\/\d+\/kubernetes\/apis?\//;
const NAMESPACE = /\/namespaces(\/[^/]+)?\/?$/;

function onlyReads(method: Method, path: string, query: URLSearchParams): boolean {
  if (method === 'GET' || method === 'HEAD') return true;
  if (method === 'POST' && (READING_POSTS.test(path) || (HELM.test(path) && query.get('dryRun') === 'true')))
    return true;
  // Portainer removes a namespace's stacks before it forwards the DELETE, dry run or not.
  return KUBERNETES.test(path) && query.get('dryRun') === 'All' && !(method === 'DELETE' && NAMESPACE.test(path));
}

interface Encoded {
  body?: string | Uint8Array;
  type?: string;
}

function encode(body: unknown): Encoded {
  if (body === undefined) return {};
  return {
    body: typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body),
    type: 'application/json',
  };
}

// Naming the FormData global would load Node's whole fetch stack.
const isForm = (body: unknown): body is FormData => Object.prototype.toString.call(body) === '[object FormData]';

async function encodeForm(form: FormData): Promise<Encoded> {
  const encoded = new Response(form);
  return { body: new Uint8Array(await encoded.arrayBuffer()), type: encoded.headers.get('content-type') ?? undefined };
}
