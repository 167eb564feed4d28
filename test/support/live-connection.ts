// For live tests in which the server's own connection is at stake.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { dockerApi, PORTAINER_URL, REGISTRY, socket } from './live.ts';

export const NGINX = `${REGISTRY}/lab/nginx:1.22`;
export const WITH_CURL = { PORTAINER_MCP_HELPER_IMAGE: `${REGISTRY}/lab/helper:1` };
const isThere = (image) => dockerApi(socket)('GET', `/distribution/${image}/json`).then(Boolean, () => false);
export const needsProxy = {
  skip:
    !(socket && REGISTRY && /^http:\/\/(127|localhost)/.test(PORTAINER_URL) && (await isThere(NGINX))) &&
    `there is no ${NGINX}`,
};

export async function freePort() {
  const server = createServer().listen(0);
  await once(server, 'listening');
  const { port } = server.address();
  server.close();
  return port;
}

/** The answer of a call that may outlast its 50 seconds. */
export async function awaited(mcp, tool, args) {
  let answer = await mcp.call(tool, args);
  const id = /^Still running.*id=(\w+)/.exec(answer.text)?.[1];
  while (answer.text.startsWith('Still running')) answer = await mcp.call('changes', { id });
  return answer;
}

export async function assertNoWatchdog(environment) {
  const filters = JSON.stringify({ label: ['portainer-mcp.helper=watchdog'] });
  assert.deepEqual(await dockerApi(environment)('GET', `/containers/json?all=true&filters=${filters}`), []);
}
