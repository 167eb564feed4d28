// The link to Portainer: one attempt at a request, and waiting out a link that is down.
import { currentCall, currentSignal, isLooking, sleep, Timeout } from '../base/call.ts';
import { ToolError } from '../base/errors.ts';
import { isRecord, tryParseJson } from '../base/json.ts';
import type { Config } from '../config.ts';
import type { Log } from '../log.ts';
import type { Method, RequestOptions } from './api.ts';
import { forgetCachedReads } from './cache.ts';
import { portainerDispatcher } from './dispatcher.ts';
import { exchange, type OnData, type Reply } from './exchange.ts';
import { connectionFailure, isDropped, isEnvironmentLost, isWebPage, replyFailure } from './failure.ts';
import { proxyFor } from './forward-proxy.ts';

export interface Request extends Omit<RequestOptions, 'query'> {
  readonly method: Method;
  readonly path: string;
  readonly query: URLSearchParams;
}

/** No reply of Portainer's came. `reply` is what came in its place, such as a gateway's. */
export interface Broken {
  readonly cause: ToolError;
  readonly reply?: Reply;
  /** False where no connection could be made. */
  readonly mayHaveArrived: boolean;
  /** Worth another try at once. */
  readonly isBrief: boolean;
}

export const isBroken = (attempt: Reply | Broken): attempt is Broken => 'cause' in attempt;

const RETRY_PAUSES_MS = [50, 400];
const LONGEST_OUTAGE_MINUTES = 10;
const STATUS: Request = { method: 'GET', path: '/system/status', query: new URLSearchParams(), timeoutMs: 10_000 };

/** The headers that let the current call in: the gateway's, and the caller's own key. */
export function credentials(config: Config): Record<string, string> {
  return { ...config.headers, 'x-api-key': currentCall().apiKey };
}

export class Link {
  /** For each call, the environments that have answered. One that never did is down, and not waited for. */
  private readonly answered = new WeakMap<object, Set<string | undefined>>();

  constructor(
    private readonly config: Config,
    private readonly log: Log,
  ) {}

  /** A request that changes nothing. Once the call has sent a change, this waits for the link. */
  async read(request: Request): Promise<Reply> {
    const call = currentCall();
    const [startedAt, earlierOutages] = [Date.now(), call.outageMs ?? 0];
    const stream = request.onData && resumable(request.onData);
    for (let tries = 0, waitedMs = 0; ; tries++) {
      const attempt = await this.attempt(stream ? { ...request, onData: stream() } : request);
      if (!isBroken(attempt)) return attempt;
      if (call.journal?.hasBegun) {
        if (waitedMs > LONGEST_OUTAGE_MINUTES * 60_000) call.journal.suspend(attempt.cause);
        call.doing = 'waiting for the link to Portainer';
        await sleep(Math.min(100 * 2 ** tries, 2000));
        waitedMs = Date.now() - startedAt;
        call.outageMs = Math.max(call.outageMs ?? 0, earlierOutages + waitedMs);
        continue;
      }
      const pause = !stream && attempt.isBrief ? RETRY_PAUSES_MS[tries] : undefined;
      if (pause === undefined && attempt.reply) return attempt.reply;
      if (pause === undefined) throw attempt.cause;
      await sleep(pause);
    }
  }

  /** Returns once Portainer answers. */
  async awaitPortainer(): Promise<void> {
    await this.read(STATUS);
  }

  async attempt(request: Request, isChange = false): Promise<Reply | Broken> {
    const { config } = this;
    const { method, path, query, headers, onData } = request;
    const call = currentCall();
    call.journal?.assertActive();
    const { body, type } = isForm(request.body) ? await encodeForm(request.body) : encode(request.body);
    const commits = isChange && !isLooking();
    let mayHaveArrived = false;
    let reply: Reply;
    try {
      reply = await exchange(await portainerDispatcher(config), {
        origin: config.url.origin,
        path: `${config.url.prefix}/api${path}${query.size > 0 ? `?${query}` : ''}`,
        method,
        headers: { ...(type && { 'content-type': type }), ...headers, ...credentials(config) },
        body,
        timeoutMs: request.timeoutMs ?? config.timeoutMs,
        onData,
        onSending() {
          mayHaveArrived = true;
          call.committed ||= commits;
        },
      });
    } catch (error) {
      currentSignal().throwIfAborted();
      if (error instanceof Timeout) return { cause: error, mayHaveArrived, isBrief: false };
      if (error instanceof ToolError) throw error;
      const cause = connectionFailure(error, config.url.origin, proxyFor(config, config.url.origin));
      return { cause, mayHaveArrived, isBrief: isDropped(error) };
    } finally {
      if (isChange) forgetCachedReads();
    }
    this.log.debug('request', { method, path, status: reply.status, bytes: reply.body.length });
    if (!(await this.isInPlaceOfAnswer(reply, request))) return reply;
    // A write should not be planned around what a gateway failed to pass on.
    const isBrief = call.journal !== undefined || ([502, 503].includes(reply.status) && isWebPage(reply));
    return { cause: replyFailure(reply, request), reply, mayHaveArrived, isBrief };
  }

  private async isInPlaceOfAnswer(reply: Reply, request: Request): Promise<boolean> {
    const call = currentCall();
    const answered = this.answered.get(call) ?? new Set();
    this.answered.set(call, answered);
    if (reply.status < 400) answered.add(request.environment);
    // The reply to a HEAD has no body to tell its sender by, and a gateway seldom fails with 500.
    const source =
      reply.status < 400 || (request.method === 'HEAD' && reply.status === 500) ? 'answer' : sourceOf(reply);
    if (source === 'environment') return answered.has(request.environment) || !request.environment;
    if (source !== 'no route' || !call.journal?.hasBegun) return source === 'gateway';
    // Traefik words its own 404 as Portainer does, and sends it while Portainer restarts.
    return request.path === STATUS.path || isBroken(await this.attempt(STATUS));
  }
}

/** Who sent a failure: what we asked, Portainer for an environment that it cannot reach, or something in front of it. */
function sourceOf({ status, body }: Reply): 'answer' | 'environment' | 'gateway' | 'no route' {
  const text = body.toString();
  const json = tryParseJson(text);
  if (status === 404) return json === undefined ? 'no route' : 'answer';
  if (!isRecord(json)) return status >= 500 || status === 408 || status === 429 ? 'gateway' : 'answer';
  if (json.kind === 'Status') return 'answer';
  if (isEnvironmentLost(status, text)) return 'environment';
  if (status === 503) return /swarm|edge compute/i.test(text) ? 'answer' : 'gateway';
  return status === 504 || status >= 520 ? 'gateway' : 'answer';
}

/** Gives each new attempt at a download a taker that skips what an earlier one has passed on. */
export function resumable(onData: OnData): () => OnData {
  let passedOn = 0;
  return () => {
    let received = 0;
    return (chunk) => {
      const fresh = chunk.subarray(Math.max(0, passedOn - received));
      received += chunk.length;
      passedOn += fresh.length;
      return fresh.length > 0 ? onData(fresh) : undefined;
    };
  };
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
export const isForm = (body: unknown): body is FormData => Object.prototype.toString.call(body) === '[object FormData]';

async function encodeForm(form: FormData): Promise<Encoded> {
  const encoded = new Response(form);
  return { body: new Uint8Array(await encoded.arrayBuffer()), type: encoded.headers.get('content-type') ?? undefined };
}
