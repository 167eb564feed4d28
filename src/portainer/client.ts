// The rules for every request to Portainer: no change outside a write or past the limits, and a record of each request of a write.
import { isUtf8 } from 'node:buffer';
import { currentCall, currentTape, isLooking, refuseStrayChange } from '../base/call.ts';
import { durableStep } from '../base/durable.ts';
import type { Recorded } from '../base/journal.ts';
import type { Config } from '../config.ts';
import type { Log } from '../log.ts';
import type { Send } from './api.ts';
import { forgetCachedReads } from './cache.ts';
import type { Reply } from './exchange.ts';
import { isWebPage, replyFailure } from './failure.ts';
import { Link, type Request } from './link.ts';
import { Delivery } from './recovery/delivery.ts';
import { searchParams } from './route.ts';

type Vet = (change: Request) => Promise<void>;

export function createClient(config: Config, log: Log, vet: Vet): Send {
  const link = new Link(config, log);
  return async (method, path, options) => {
    const { query, ...rest } = options;
    const request = { method, path, query: searchParams(query), ...rest };
    const reply = await (onlyReads(request) ? read(link, request) : change(link, request, vet));
    if (reply.status < 300 && !isWebPage(reply)) return reply;
    throw replyFailure(reply, request);
  };
}

function read(link: Link, request: Request): Promise<Reply> {
  return request.onData ? link.read(request) : recorded(request, () => link.read(request));
}

async function change(link: Link, request: Request, vet: Vet): Promise<Reply> {
  refuseStrayChange(`${request.method} ${request.path}`);
  const { journal } = currentCall();
  const tape = currentTape();
  const key = `send ${keyOf(request)}`;
  const intended = tape?.recall(key);
  // A refusal must not go on record as a change, and a change whose reply is on record is not sent again.
  if (!intended) await vet(request);
  const delivery = new Delivery(link, request);
  async function send(): Promise<Reply> {
    if (intended) return vet(request).then(() => delivery.resume(intended.value));
    const witness = await delivery.witness();
    if (tape) tape.record({ key, value: witness, change: 'intended' });
    // Within a step, this record alone tells that the write has got somewhere.
    else if (!isLooking()) journal?.record({ key: 'changed', change: 'made' });
    return delivery.send(witness);
  }
  return recorded(request, send, isLooking() ? undefined : 'made').finally(forgetCachedReads);
}

const keyOf = ({ method, path, query, headers }: Request): string =>
  [method, query.size > 0 ? `${path}?${query}` : path, headers?.['x-portaineragent-target']].filter(Boolean).join(' ');

async function recorded(request: Request, work: () => Promise<Reply>, change?: Recorded['change']): Promise<Reply> {
  if (!currentTape()) return work();
  const reply = await durableStep(keyOf(request), async () => storable(await work()), change);
  return Buffer.isBuffer(reply.body) ? reply : fromStored(reply as unknown as StoredReply);
}

interface StoredReply extends Omit<Reply, 'body'> {
  readonly body: string;
  readonly encoding: 'utf8' | 'base64';
}

const KEPT_HEADERS = /^(content-type|date|warning|x-total-.*|(libpod-)?api-version|portainer-agent)$/;

/** Its body becomes text only if the write gets as far as a change. */
function storable(reply: Reply): Reply & { toJSON(): StoredReply } {
  return {
    ...reply,
    toJSON() {
      const encoding = isUtf8(reply.body) ? 'utf8' : 'base64';
      const headers = Object.fromEntries(Object.entries(reply.headers).filter(([name]) => KEPT_HEADERS.test(name)));
      return { ...reply, headers, encoding, body: reply.body.toString(encoding) };
    },
  };
}

const fromStored = ({ body, encoding, ...rest }: StoredReply): Reply => ({
  ...rest,
  body: Buffer.from(body, encoding),
});

const READING_POSTS = /^\/(templates\/\d+\/file|gitops\/repo\/file\/preview|gitops\/sources\/(\d+\/)?test)$/;
const HELM = /^\/endpoints\/\d+\/kubernetes\/helm$/;
const KUBERNETES = /^\/endpoints\/\d+\/kubernetes\/apis?\//;
const NAMESPACE = /\/namespaces(\/[^/]+)?\/?$/;

function onlyReads({ method, path, query }: Request): boolean {
  if (method === 'GET' || method === 'HEAD') return true;
  if (method === 'POST' && (READING_POSTS.test(path) || (HELM.test(path) && query.get('dryRun') === 'true')))
    return true;
  // Portainer removes a namespace's stacks before it forwards the DELETE, dry run or not.
  return KUBERNETES.test(path) && query.get('dryRun') === 'All' && !(method === 'DELETE' && NAMESPACE.test(path));
}
