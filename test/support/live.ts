// For tests against a real Portainer. They check outcomes through its own API, never through our tools.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { tryParseJson } from '../../src/base/json.ts';
import { compareVersions } from '../../src/base/versions.ts';
import { callers, startBundle } from './client.ts';

export { eventually } from './eventually.ts';

export const PORTAINER_URL = process.env.PORTAINER_TEST_URL;
export const API_KEY = process.env.PORTAINER_TEST_API_KEY;
export const IMAGE = process.env.PORTAINER_TEST_IMAGE ?? 'busybox:1';
export const REGISTRY = process.env.PORTAINER_TEST_REGISTRY;

/** Options for `describe`: they skip it, with the reason, where it cannot run. */
export const live = { skip: !PORTAINER_URL && 'PORTAINER_TEST_URL is not set' };
export const hostWide = {
  skip: live.skip || (process.env.PORTAINER_TEST_DISPOSABLE !== '1' && 'PORTAINER_TEST_DISPOSABLE is not 1'),
};

/** A name that marks a resource as this run's own. */
export const uniqueName = (word) => `mcptest-${word}-${randomBytes(3).toString('hex')}`;

/** Calls Portainer, and throws (with `status`) on anything but 2xx. */
export async function api(method, path, body, headers = {}) {
  const isPlain = body === undefined || typeof body === 'string' || body instanceof FormData || Buffer.isBuffer(body);
  const response = await fetch(`${PORTAINER_URL}/api${path}`, {
    method,
    headers: {
      ...(!headers.authorization && { 'x-api-key': API_KEY }),
      ...(!isPlain && { 'content-type': 'application/json' }),
      ...headers,
    },
    body: isPlain ? body : JSON.stringify(body),
    // Before 2.43, the removal of a Swarm stack may never end, and works when it is sent again.
    signal: method === 'DELETE' && path.startsWith('/stacks/') ? AbortSignal.timeout(60_000) : undefined,
  });
  const text = await response.text();
  if (!response.ok)
    throw Object.assign(new Error(`${method} ${path}: ${response.status} ${text}`), { status: response.status });
  return tryParseJson(text) ?? text;
}

const below = (prefix) => (method, path, body, headers) => api(method, prefix + path, body, headers);
/** With `node`, requests go to that node of a Swarm. */
export const dockerApi =
  ({ Id, node }) =>
  (method, path, body, headers) =>
    api(method, `/endpoints/${Id}/docker${path}`, body, {
      ...(node && { 'x-portaineragent-target': node }),
      ...headers,
    });
export const kubernetesApi = (environment) => below(`/endpoints/${environment.Id}/kubernetes`);

const environments = PORTAINER_URL
  ? (await api('GET', '/endpoints')).filter(({ Name }) => !Name.startsWith('mcptest-'))
  : [];
export const podman = environments.find(({ ContainerEngine }) => ContainerEngine === 'podman');
/** A Swarm behind the agent. */
export const swarm = environments.find(({ Type, Snapshots }) => Type === 2 && Snapshots?.[0]?.Swarm);
/** The first other environment of each kind, or undefined. */
export const [socket, agent, edge, cluster] = [[1], [2], [4], [5, 6]].map((types) =>
  environments.find((each) => types.includes(each.Type) && each !== podman && each !== swarm),
);
export const dockerEnvironments = [socket, agent, edge].filter(Boolean);

export const VERSION = PORTAINER_URL && (await api('GET', '/system/status')).Version;
export const atLeast = (version) => compareVersions(VERSION ?? '0', version) >= 0;

export const startImpatient = (settings = {}) =>
  startBundle({ PORTAINER_URL, PORTAINER_API_KEY: API_KEY, PORTAINER_MCP_HELPER_IMAGE: IMAGE, ...settings });

/** Its calls wait for the answer of a write that is still running, as many are on a busy machine. */
export async function startLive(settings = {}) {
  const mcp = await startImpatient(settings);
  return {
    ...mcp,
    ...callers(mcp.client, { isPatient: true, mayLeak: Boolean(settings.PORTAINER_EXPOSE_ENV_VALUES) }),
  };
}

export async function pullImage(environment, image) {
  const progress = await dockerApi(environment)('POST', `/images/create?fromImage=${encodeURIComponent(image)}`, {});
  assert.doesNotMatch(JSON.stringify(progress), /errorDetail/);
}

/** Starts a container from Docker's create body, and removes it when the test `t` ends. Returns its id. */
export async function runContainer(t, environment, name, config = {}) {
  const docker = dockerApi(environment);
  const body = { Image: IMAGE, Cmd: ['sleep', '3600'], ...config, HostConfig: { Init: true, ...config.HostConfig } };
  await docker('GET', `/images/${body.Image}/json`).catch(() => pullImage(environment, body.Image));
  const { Id } = await docker('POST', `/containers/create?name=${name}`, body);
  t.after(() => docker('DELETE', `/containers/${name}?force=true&v=true`).catch(() => {}));
  await docker('POST', `/containers/${Id}/start`, {});
  return Id;
}

/** A standard user with an API key, removed when the test `t` ends. */
export async function standardUser(t) {
  const [Username, Password] = [uniqueName('user'), randomBytes(12).toString('hex')];
  const { Id } = await api('POST', '/users', { Username, Password, Role: 2 });
  t.after(() => api('DELETE', `/users/${Id}`).catch(() => {}));
  // More than ten logins in a second get an address banned for an hour.
  await delay(500);
  const { jwt } = await api('POST', '/auth', { Username, Password });
  const { rawAPIKey } = await api(
    'POST',
    `/users/${Id}/tokens`,
    { description: 'test', password: Password },
    { authorization: `Bearer ${jwt}` },
  );
  return { Id, Username, apiKey: rawAPIKey };
}
