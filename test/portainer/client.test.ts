import assert from 'node:assert/strict';
import { createServer } from 'node:https';
import { describe, test } from 'node:test';
import { startServer } from '../support/client.ts';
import { environment, fakePortainer, reply, serve } from '../support/fake-portainer.ts';
import { CERT_FILE, TLS } from '../support/tls.ts';

const html = { 'content-type': 'text/html' };
const page = (title, size = 0) =>
  `<!DOCTYPE html><html><head><title>${title}</title></head><body>${'x'.repeat(size)}</body></html>`;

function endless({ response }) {
  const chunk = Buffer.alloc(1 << 20, '1,');
  const pour = () => {
    while (!response.destroyed && response.write(chunk));
  };
  response.writeHead(200, { 'content-type': 'application/json' }).on('drain', pour);
  pour();
}

const FAULTS = {
  'a wrong key': [
    reply(401, { message: 'Invalid JWT token', details: 'Unauthorized' }),
    /rejected the API key.*PORTAINER_API_KEY/,
  ],
  'a login page with status 200': [reply(200, page('Sign in'), html), /login page.*"Sign in".*PORTAINER_HEADERS/],
  'a 200 KB gateway error': [reply(502, page('Bad gateway', 200_000), html), /gateway in front.*Portainer is running/],
  'a redirect': [
    reply(302, '', { location: '/api/users/me?state=CANARY' }),
    /redirects.*not followed.*PORTAINER_HEADERS/,
  ],
  'a hang': [() => undefined, /did not answer within 3 s.*PORTAINER_TIMEOUT/],
  'a reset': [({ response }) => void response.socket.resetAndDestroy(), /was reset.*Try again/],
  'an endless stream': [endless, /endless stream|still streaming/],
  'a crashed handler': [reply(200, ''), /with nothing.*own log/],
  'edge features off': [reply(503, { message: 'Edge compute features are disabled' }), /switched off.*Settings/],
  'a denial': [reply(403, { message: 'Access denied to resource' }), /Access denied.*administrator/],
  'http on the https port': [reply(400, 'Client sent an HTTP request to an HTTPS server.\n'), /Change it to https/],
};

test('each fault gives a short error with its cause and the next step, and the next call works', async (t) => {
  const { portainer, mcp } = await serve(t, {}, { PORTAINER_TIMEOUT: '3' });
  for (const [name, [route, expected]] of Object.entries(FAULTS)) {
    await t.test(name, async () => {
      portainer.routes['GET /stacks'] = route;
      const { all } = await mcp.fails('portainer_proxy', { path: '/stacks' }, expected);
      assert.ok(all.length < 400, all);
      assert.equal((await mcp.ok('system_status')).json.user, 'admin');
    });
  }
});

test('a Business route and an unreachable environment are told apart from a missing thing', async (t) => {
  const { mcp } = await serve(t, {
    'GET /endpoints': [
      environment(1, 'local'),
      environment(2, 'shop', { Type: 4, LastCheckInDate: 1, Heartbeat: true, Edge: { AsyncMode: true } }),
    ],
    'GET /endpoints/1/docker/info': reply(502, { message: 'Proxy failure', details: 'dial tcp: connection refused' }),
    'GET /stacks/9': reply(404, { message: 'Unable to find a stack' }),
  });
  await mcp.fails('portainer_proxy', { path: '/licenses' }, /needs Portainer Business/);
  await mcp.fails('portainer_proxy', { path: '/stacks/9' }, /Not found: Unable to find a stack/);
  await mcp.fails('docker_proxy', { environment: 'local', path: '/info' }, /local is unreachable/);
  await mcp.fails('docker_proxy', { environment: 'shop', path: '/info' }, /async edge device/);
});

describe('connecting', () => {
  async function statusOf(t, settings) {
    const mcp = await startServer(settings);
    t.after(() => mcp.close());
    return (await mcp.call('system_status')).text;
  }

  test('to a closed port', async (t) => {
    const portainer = await fakePortainer();
    portainer.close();
    assert.match(await statusOf(t, { PORTAINER_URL: portainer.url }), /Nothing listens.*PORTAINER_URL/);
  });

  test('with a self-signed certificate', async (t) => {
    const portainer = await fakePortainer({}, { create: (handle) => createServer(TLS, handle) });
    t.after(() => portainer.close());
    const PORTAINER_URL = portainer.url.replace('http', 'https');
    assert.match(await statusOf(t, { PORTAINER_URL }), /self-signed.*PORTAINER_CA_FILE/);
    assert.match(await statusOf(t, { PORTAINER_URL, PORTAINER_CA_FILE: CERT_FILE }), /"user":"admin"/);
    assert.match(await statusOf(t, { PORTAINER_URL, PORTAINER_TLS_VERIFY: '0' }), /"user":"admin"/);
  });

  test('with https on the http port', async (t) => {
    const portainer = await fakePortainer();
    t.after(() => portainer.close());
    assert.match(await statusOf(t, { PORTAINER_URL: portainer.url.replace('http', 'https') }), /speaks plain HTTP/);
  });
});

test("a gateway's headers are sent, and never shown or logged", async (t) => {
  const PORTAINER_HEADERS = '{"CF-Access-Client-Id":"CANARY-id-1","X-Gate":"CANARY-gate"}';
  const echo = ({ headers }) =>
    reply(500, { message: `saw ${headers['cf-access-client-id']} and ${headers['x-gate']}` });
  const { portainer, mcp } = await serve(
    t,
    { 'GET /stacks': echo },
    { PORTAINER_HEADERS, PORTAINER_MCP_LOG_LEVEL: 'debug' },
  );
  await mcp.fails('portainer_proxy', { path: '/stacks' }, /saw \[REDACTED\] and \[REDACTED\]/);
  assert.equal(portainer.requests[0].headers['x-gate'], 'CANARY-gate');
  assert.equal(portainer.requests[0].headers['x-api-key'], 'ptr_test-key');
});

test('a GET is tried again after a reset, and a change whose effect cannot be read never is', async (t) => {
  let resets = 0;
  const reset = ({ response }) => void response.socket.resetAndDestroy();
  const { portainer, mcp } = await serve(t, {
    'GET /stacks': (request) => (resets++ === 0 ? reset(request) : []),
    'POST /other': reset,
  });
  assert.equal((await mcp.ok('portainer_proxy', { path: '/stacks' })).text, '[]');
  await mcp.fails(
    'proxy_write',
    { api: 'portainer', method: 'POST', path: '/other', body: { name: 'a' } },
    /outcome is unknown/,
  );
  assert.equal(portainer.writes().length, 1);
});

test('a sub-path stays in front of /api', async (t) => {
  const portainer = await fakePortainer({ 'GET /tools/api/tags': [{ Name: 'a' }] });
  const mcp = await startServer({ PORTAINER_URL: `${portainer.url}/tools/#!/home` });
  t.after(() => Promise.all([mcp.close(), portainer.close()]));
  assert.deepEqual((await mcp.ok('portainer_proxy', { path: '/tags' })).json, [{ Name: 'a' }]);
});
