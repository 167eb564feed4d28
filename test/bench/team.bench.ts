// Calls a second over HTTP: 50 users with keys of their own, each making one small call after another for 10 s, after
// 3 s of warm-up. The load, the loopback Portainer and the server share the machine.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { DOCKER, homelab } from '../support/docker-routes.ts';
import { eventually } from '../support/eventually.ts';
import { fakePortainer } from '../support/fake-portainer.ts';
import { GATE_TOKEN } from '../support/team-server.ts';
import { memory, report } from './measure.ts';
import { INITIALIZE, launch, OFFICIAL, OURS } from './servers.ts';

const portainer = await fakePortainer({ [`GET ${DOCKER}/containers/json`]: homelab(1) }, { record: false });
const call = {
  name: 'docker_proxy',
  arguments: { environment_id: 1, path: '/containers/json', select: '[].Names[0]' },
};

async function connect(port, number) {
  const agent = new Agent({ keepAlive: true });
  const headers = {
    accept: 'application/json, text/event-stream',
    'content-type': 'application/json',
    authorization: `Bearer ${GATE_TOKEN}`,
    'x-portainer-api-key': `ptr_user-${number}`,
  };
  let id = 0;
  async function post(method, params) {
    const message = { jsonrpc: '2.0', method, params, ...(params && { id: ++id }) };
    const sent = request({ host: '127.0.0.1', port, path: '/mcp', method: 'POST', agent, headers });
    const [response] = await once(sent.end(JSON.stringify(message)), 'response');
    if (response.headers['mcp-session-id']) headers['mcp-session-id'] = response.headers['mcp-session-id'];
    return text(response);
  }
  assert.match(await post('initialize', INITIALIZE), /serverInfo/);
  await post('notifications/initialized');
  return async () => assert.match(await post('tools/call', call), /jellyfin-app-1/);
}

async function callsPerSecond(users, seconds) {
  const start = performance.now();
  let calls = 0;
  await Promise.all(
    users.map(async (callOnce) => {
      for (; performance.now() - start < seconds * 1000; calls++) await callOnce();
    }),
  );
  return (calls * 1000) / (performance.now() - start);
}

async function measure(server) {
  const placeholder = await fakePortainer();
  const { port } = new URL(placeholder.url);
  placeholder.close();
  const child = launch(server, {
    PORTAINER_URL: portainer.url,
    PORTAINER_MCP_TRANSPORT: 'http',
    PORTAINER_MCP_HTTP_PORT: port,
    PORTAINER_MCP_AUTH_TOKEN: GATE_TOKEN,
    PORTAINER_MCP_DISABLE_GUIDANCE_GATE: '1',
  });
  child.stdout.resume();
  try {
    await eventually(() => connect(port, 0));
    const users = await Promise.all(Array.from({ length: 50 }, (_, number) => connect(port, number)));
    await callsPerSecond(users, 3);
    const rate = await callsPerSecond(users, 10);
    report(`${server.name}, HTTP with 50 users`, rate, 'calls/s');
    report(`${server.name}, peak memory under that load`, memory(child.pid).peak, 'MiB');
    return rate;
  } finally {
    child.kill('SIGKILL');
  }
}

const ours = await measure(OURS);
if (OFFICIAL) report('ours over official, HTTP calls a second', ours / (await measure(OFFICIAL)), '×', { least: 3 });
portainer.close();
