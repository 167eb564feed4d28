import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { loadHttpSettings } from '../../src/team-server/settings.ts';
import { assertNoLeak } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { environment, fakePortainer, reply } from '../support/fake-portainer.ts';
import { GATE_TOKEN, startTeamServer } from '../support/team-server.ts';
import { CERT_FILE, KEY_FILE, TLS } from '../support/tls.ts';

const USERS = { 'key-of-first': 'first', 'key-of-second': 'second' };
const userOf = ({ headers }) => USERS[headers['x-api-key']];

async function team(t, settings = {}, routes = {}) {
  const portainer = await fakePortainer({
    'GET /users/me': (request) =>
      userOf(request) ? { Username: userOf(request) } : reply(401, { message: 'Invalid JWT token' }),
    'GET /endpoints': (request) => [userOf(request) === 'first' ? environment(1, 'private') : environment(2, 'shared')],
    'GET /endpoints/:id/docker/info': ({ params }) => ({ id: params.id }),
    ...routes,
  });
  const server = await startTeamServer({ PORTAINER_URL: portainer.url, ...settings });
  t.after(async () => {
    portainer.close();
    await server.stop();
    assertNoLeak(server.log());
  });
  return { portainer, server };
}

async function post(
  { port },
  { body = '{"jsonrpc":"2.0","id":1,"method":"ping"}', method = 'POST', path = '/mcp', ca, ...headers } = {},
) {
  const request = (ca ? https : http).request({
    host: '127.0.0.1',
    port,
    path,
    method,
    ca,
    headers: {
      accept: 'application/json, text/event-stream',
      'content-type': 'application/json',
      authorization: `Bearer ${GATE_TOKEN}`,
      'x-portainer-api-key': 'key-of-first',
      ...headers,
    },
  });
  const [response] = await once(request.end(method === 'POST' ? body : undefined), 'response');
  return `${response.statusCode} ${await text(response)}`;
}

const callOf = (name, args) =>
  JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } });

test('each user acts with their own key, sees only their own, and is named in the audit line', async (t) => {
  const { server } = await team(t);
  const [first, second] = await Promise.all(Object.keys(USERS).map(server.connect));
  for (let round = 0; round < 3; round++) {
    const answers = await Promise.all([first, second].map((user) => user.ok('docker_proxy', { path: '/info' })));
    assert.deepEqual(
      answers.map(({ json }) => json.id),
      ['1', '2'],
    );
  }
  await second.fails(
    'docker_proxy',
    { environment: 'private', path: '/info' },
    /No environment is named "private". Nearest: shared/,
  );
  await eventually(() => assert.match(server.log(), /call user="second" .*tool="docker_proxy" outcome="error"/));
  assert.doesNotMatch(server.log(), /key-of/);
});

test('a request is turned away with the reason', async (t) => {
  const { server } = await team(t);
  assert.match(await post(server), /^200 .*"result":\{\}/);
  assert.match(await post(server, { authorization: 'Bearer wrong' }), /^401 .*gate token/);
  assert.match(await post(server, { 'x-portainer-api-key': '' }), /^401 .*your own/);
  assert.match(await post(server, { 'x-portainer-api-key': 'revoked' }), /^401 .*rejected the key/);
  assert.match(await post(server, { host: 'other.example' }), /^421 .*PORTAINER_MCP_ALLOWED_HOSTS/);
  assert.match(await post(server, { origin: 'https://localhost.other.example' }), /^403 /);
  assert.match(await post(server, { origin: 'http://localhost:6274' }), /^200 /);
  assert.match(await post(server, { method: 'GET' }), /^405 /);
  assert.match(await post(server, { body: '[]' }), /^400 /);
  assert.match(await post(server, { 'content-length': 5 * 2 ** 20, connection: 'close' }), /^413 .*4 MiB/);
  assert.equal(await post(server, { method: 'GET', path: '/health', authorization: '', host: 'any' }), '200 ok\n');
});

test('a client that sends too much is heard out and told so, and its connection serves the next call', async (t) => {
  const { server } = await team(t);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  const headers = { authorization: `Bearer ${GATE_TOKEN}`, 'x-portainer-api-key': 'key-of-first' };
  const body = Buffer.alloc(20 * 2 ** 20, ' ');
  const framings = [{ 'content-length': body.length }, { 'transfer-encoding': 'chunked' }];
  for (const [index, framing] of [...framings, ...framings].entries()) {
    const to = { host: '127.0.0.1', port: server.port, path: '/mcp', method: 'POST', agent };
    const request = http.request({ ...to, headers: { ...headers, ...framing } }).end(body);
    const [[response]] = await Promise.all([once(request, 'response'), once(request, 'finish')]);
    assert.match(await text(response), /larger than 4 MiB/);
    assert.equal(request.reusedSocket, index > 0);
  }
  assert.match(await post(server), /^200 /);
});

test('the key may come as X-API-Key, and our own header goes first', async (t) => {
  const { server } = await team(t);
  const body = callOf('docker_proxy', { path: '/info' });
  assert.match(await post(server, { body, 'x-portainer-api-key': '', 'x-api-key': 'key-of-second' }), /id\\":\\"2/);
  assert.match(await post(server, { body, 'x-api-key': 'of-a-gateway' }), /id\\":\\"1/);
});

test("every 401 has a challenge, and its advice reaches the SDK's client whether or not that tries OAuth", async (t) => {
  const { server } = await team(t);
  const url = new URL(`http://127.0.0.1:${server.port}/mcp`);
  const authorization = `Bearer ${GATE_TOKEN}`;
  const signingIn = {
    redirectUrl: 'http://localhost/callback',
    clientMetadata: { redirect_uris: ['http://localhost/callback'] },
    clientInformation() {},
    saveClientInformation() {},
    tokens() {},
  };
  for (const [headers, advice, error] of [
    [{}, /gate token is missing/],
    [{ authorization: 'Bearer wrong' }, /gate token is missing or wrong/, 'invalid_token'],
    [{ authorization }, /X-Portainer-API-Key or X-API-Key/],
    [{ authorization, 'x-api-key': 'revoked' }, /rejected the key/],
  ]) {
    const response = await fetch(url, { method: 'POST', headers });
    const challenge = response.headers.get('www-authenticate');
    assert.equal(response.status, 401);
    assert.match(challenge, /^Bearer realm="portainer-mcp"(, \w+="[ !#-[\]-~]+")+$/);
    assert.equal(/ error="(\w+)"/.exec(challenge)?.[1], error);
    for (const authProvider of [undefined, signingIn]) {
      const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers }, authProvider });
      await assert.rejects(new Client({ name: 'test', version: '0' }).connect(transport), advice);
    }
  }
});

test('a browser lets a page on localhost call and read the answer, and no other page', async (t) => {
  const { server } = await team(t);
  const from = (origin, method, headers, body) =>
    fetch(`http://127.0.0.1:${server.port}/mcp`, { method, headers: { origin, ...headers }, body });
  const allowed = ({ status, headers }) => [status, headers.get('access-control-allow-origin')];
  const page = 'http://localhost:6274';
  const asking = {
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'authorization,x-api-key',
  };
  const preflight = await from(page, 'OPTIONS', asking);
  assert.deepEqual(allowed(preflight), [204, page]);
  assert.equal(preflight.headers.get('access-control-allow-headers'), 'authorization,x-api-key');
  const headers = {
    accept: 'application/json, text/event-stream',
    'content-type': 'application/json',
    authorization: `Bearer ${GATE_TOKEN}`,
    'x-api-key': 'key-of-first',
  };
  assert.deepEqual(allowed(await from(page, 'POST', headers, callOf('system_status', {}))), [200, page]);
  assert.deepEqual(allowed(await from(page, 'POST', {})), [401, page]);
  for (const other of ['https://localhost.other.example', 'null'])
    assert.deepEqual(allowed(await from(other, 'OPTIONS', asking)), [403, null]);
});

test("one user's flood is refused, and leaves room for the others", async (t) => {
  const held = [];
  const { server } = await team(t, {}, { 'GET /stacks': ({ response }) => void held.push(response) });
  const flood = Array.from({ length: 32 }, () =>
    post(server, { body: callOf('portainer_proxy', { path: '/stacks' }) }),
  );
  await eventually(() => assert.equal(held.length, 32));
  assert.match(await post(server), /^429 /);
  assert.match(await post(server, { 'x-portainer-api-key': 'key-of-second' }), /^200 /);
  for (const response of held) response.end('[]');
  await Promise.all(flood);
  assert.match(await post(server), /^200 /);
});

test('progress streams, and only its own user can cancel a call', async (t) => {
  const held = [];
  const { server } = await team(t, {}, { 'GET /stacks': ({ response }) => void held.push(response) });
  const { call } = await server.connect('key-of-first');
  const aborter = new AbortController();
  const progress = [];
  const calling = call(
    'portainer_proxy',
    { path: '/stacks' },
    { signal: aborter.signal, onprogress: (each) => progress.push(each) },
  );
  await eventually(() => assert.equal(held.length, 1));
  const body = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}';
  assert.match(await post(server, { body, 'x-portainer-api-key': 'key-of-second' }), /^202/);
  await eventually(() => assert.ok(progress.length > 0));
  assert.equal(held[0].closed, false);
  aborter.abort();
  await Promise.all([assert.rejects(calling), once(held[0], 'close')]);
});

test('a shutdown answers the calls in flight first', async (t) => {
  const held = [];
  const { server } = await team(t, {}, { 'POST /tags': ({ response }) => void held.push(response) });
  const writing = post(server, { body: callOf('proxy_write', { api: 'portainer', method: 'POST', path: '/tags' }) });
  await eventually(() => assert.equal(held.length, 1));
  const stopped = server.stop();
  await eventually(() => assert.rejects(post(server)));
  held[0].end('{"ID":5}');
  assert.match(await writing, /^200 .*ID/);
  assert.equal(await stopped, 0);
});

test('it serves TLS itself', async (t) => {
  const { server } = await team(t, { PORTAINER_MCP_TLS_CERT: CERT_FILE, PORTAINER_MCP_TLS_KEY: KEY_FILE });
  assert.match(await post(server, { ca: TLS.cert }), /^200 /);
});

test("a proxy's word is taken only from its own address", async (t) => {
  const behind = (address) => ({
    PORTAINER_MCP_TRUST_PROXY_TLS: '1',
    PORTAINER_MCP_FORWARDED_ALLOW_IPS: address,
    PORTAINER_MCP_TRUST_PROXY_AUTH: '1',
    PORTAINER_MCP_AUTH_TOKEN: '',
    PORTAINER_MCP_ALLOWED_HOSTS: 'mcp.example.com',
  });
  const forwarded = { host: 'mcp.example.com', 'x-forwarded-proto': 'https', authorization: 'Bearer of-the-proxy' };
  const { server } = await team(t, behind('127.0.0.0/30'));
  assert.match(await post(server, forwarded), /^200 /);
  assert.match(await post(server, { ...forwarded, 'x-forwarded-proto': 'http' }), /^426 /);
  assert.match(await post((await team(t, behind('127.0.0.9'))).server, forwarded), /^426 /);
});

test('an unsafe setup stops the start', () => {
  const load = (settings) => () => loadHttpSettings({ PORTAINER_MCP_AUTH_TOKEN: GATE_TOKEN, ...settings });
  assert.equal(load({})().host, '127.0.0.1');
  assert.throws(load({ PORTAINER_API_KEY: 'shared' }), /PORTAINER_API_KEY must not be set/);
  assert.throws(load({ PORTAINER_MCP_AUTH_TOKEN: '' }), /AUTH_TOKEN is not set/);
  assert.throws(load({ PORTAINER_MCP_AUTH_TOKEN: 'short' }), /32 or more/);
  assert.throws(load({ PORTAINER_MCP_HTTP_HOST: '0.0.0.0' }), /plain text/);
  assert.doesNotThrow(
    load({ PORTAINER_MCP_HTTP_HOST: '0.0.0.0', PORTAINER_MCP_DANGEROUSLY_ALLOW_PLAINTEXT_HTTP: '1' }),
  );
  assert.throws(load({ PORTAINER_MCP_TLS_CERT: CERT_FILE }), /go together/);
  assert.throws(load({ PORTAINER_MCP_TRUST_PROXY_TLS: '1' }), /needs PORTAINER_MCP_FORWARDED_ALLOW_IPS/);
  const proxyAuth = { PORTAINER_MCP_TRUST_PROXY_AUTH: '1', PORTAINER_MCP_AUTH_TOKEN: '' };
  for (const addresses of ['', '*', '::/0']) {
    assert.throws(load({ ...proxyAuth, PORTAINER_MCP_TRUSTED_PROXY_AUTH_IPS: addresses }), /must know the proxy/);
  }
});
