// A server wired straight to a world, with no socket in between, so that thousands of runs take seconds.
import { loadConfig } from '../../../src/config.ts';
import { portainerDispatcher } from '../../../src/portainer/dispatcher.ts';
import { createServer } from '../../../src/server.ts';
import { journalsOf } from '../../../src/toolkit/journal/journals.ts';
import { assertNoLeak } from '../client.ts';
import { quickly } from '../quick-time.ts';

const API_KEY = 'ptr_test-key';
const RESET = Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
const GATEWAY_TIMEOUT = { status: 504, body: '<html><title>504 Gateway Time-out</title></html>', type: 'text/html' };

/** Each takes `pass`, which hands the request to the world, and gives the reply or the error that the server gets. */
export const LINK_FAULTS = {
  'drop the request': () => RESET,
  'drop the reply': (pass) => pass() && RESET,
  'answer 504': (pass) => pass() && GATEWAY_TIMEOUT,
};

function decoded(body = '') {
  const text = typeof body === 'string' ? body : Buffer.from(body).toString();
  return /^[[{]/.test(text) ? JSON.parse(text) : text;
}

/** `intercept(request, pass)` stands between the two. `world` can be replaced between calls. */
export async function wiredServer(world, stateDir, settings = {}) {
  const config = loadConfig({
    ...{ PORTAINER_URL: 'https://portainer.test', PORTAINER_API_KEY: API_KEY, PORTAINER_PROFILES: 'ALL,RAW' },
    ...{ PORTAINER_MCP_STATE_DIR: stateDir, ...settings },
  });
  const { registry, ctx } = createServer(config, undefined, { write: assertNoLeak });
  const server = {
    world,
    stateDir,
    registry,
    intercept: (_request, pass) => pass(),
    async call(tool, args = {}) {
      const { blocks, isError } = await quickly(() => registry.call(tool, args));
      assertNoLeak(blocks.join('\n'));
      return { text: blocks[0], all: blocks.join('\n'), isError };
    },
    /** As at the start of a server. */
    resume: () => quickly(async () => Promise.all(await journalsOf(ctx).resumeOrphans(API_KEY))),
  };
  (await portainerDispatcher(config)).dispatch = async ({ method, path: full, headers, body }, handler) => {
    const controller = { abort() {}, pause() {}, resume() {} };
    handler.onRequestStart(controller);
    const url = full.replace(/^\/api/, '');
    const pass = () => server.world.request(method, url, decoded(body), headers);
    const reply = await server.intercept({ method, url, path: url.split('?')[0] }, pass);
    if (reply instanceof Error) return handler.onResponseError(controller, reply);
    const isJson = typeof reply.body === 'object' && !Buffer.isBuffer(reply.body);
    const bytes = Buffer.from(isJson ? JSON.stringify(reply.body) : (reply.body ?? ''));
    const type = reply.type ?? (isJson ? 'application/json' : 'text/plain');
    handler.onResponseStart(controller, reply.status, {
      ...reply.headers,
      'content-type': type,
      'content-length': `${bytes.length}`,
    });
    if (bytes.length > 0) handler.onResponseData(controller, bytes);
    handler.onResponseEnd();
  };
  return server;
}
