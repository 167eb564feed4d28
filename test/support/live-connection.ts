// For live tests in which the server's own connection is at stake.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { pipeline } from 'node:stream';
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

/** An address at which containers reach Portainer, which may itself listen on loopback alone. */
export async function reachableUpstream() {
  const { hostname, port } = new URL(PORTAINER_URL);
  const server = createServer((near) => {
    const far = connect(Number(port), hostname);
    pipeline(near.unref(), far.unref(), near, () => {});
  });
  await once(server.listen(0, '0.0.0.0').unref(), 'listening');
  const own = Object.values(networkInterfaces())
    .flat()
    .find(({ family, internal }) => family === 'IPv4' && !internal);
  return `${own.address}:${server.address().port}`;
}

export async function assertNoWatchdog(environment) {
  const filters = JSON.stringify({ label: ['portainer-mcp.helper=watchdog'] });
  assert.deepEqual(await dockerApi(environment)('GET', `/containers/json?all=true&filters=${filters}`), []);
}
