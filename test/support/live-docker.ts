// Images, networks, services and a private registry for the live Docker tests.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { api, dockerApi, eventually, IMAGE, REGISTRY, runContainer, socket, uniqueName } from './live.ts';

export const needsRegistry = { skip: !(REGISTRY && socket) && 'PORTAINER_TEST_REGISTRY is not set' };

export const inspect = (environment, name) => dockerApi(environment)('GET', `/containers/${name}/json`);
export const isGone = (promise) => assert.rejects(promise, { status: 404 });
export const healthCheck = (line) => ({ Test: ['CMD-SHELL', line], Interval: 1e9, Retries: 2 });

/** Runs a shell line in a container, and returns what it printed. */
export async function shell(environment, name, line) {
  const docker = dockerApi(environment);
  const body = { Cmd: ['sh', '-c', line], AttachStdout: true, AttachStderr: true, Tty: true };
  const { Id } = await docker('POST', `/containers/${name}/exec`, body);
  return String(await docker('POST', `/exec/${Id}/start`, { Tty: true })).trim();
}

/** Removes every image that has `word` in a tag, a digest or its label, when the test `t` ends. */
export function removeImagesAfter(t, environment, word) {
  const docker = dockerApi(environment);
  t.after(async () => {
    // The list fails while another test removes an image.
    for (const { Id, RepoTags, RepoDigests, Labels } of await eventually(() => docker('GET', '/images/json'))) {
      if (JSON.stringify([RepoTags, RepoDigests, Labels]).includes(word))
        await docker('DELETE', `/images/${Id}?force=true`).catch(() => {});
    }
  });
}

/** Makes an image on the host, with a layer of `kib` random bytes. Returns its id. */
export async function makeImage(t, environment, image, config = {}, { kib = 1, from = IMAGE } = {}) {
  const docker = dockerApi(environment);
  const name = uniqueName('build');
  const Cmd = ['sh', '-c', `head -c ${kib * 1024} /dev/urandom > /${name}`];
  const id = await runContainer(t, environment, name, {
    Image: from,
    Cmd,
    HostConfig: { Init: false, NetworkMode: 'none' },
  });
  await docker('POST', `/containers/${id}/wait`, {});
  const [, repo, tag] = /(.*):(.*)/.exec(image);
  const body = { Cmd: ['sleep', '3600'], ...config, Labels: { mcptest: repo, ...config.Labels } };
  const { Id } = await docker('POST', `/commit?container=${id}&repo=${repo}&tag=${tag}`, body);
  await docker('DELETE', `/containers/${id}`);
  return Id;
}

/** Puts a new image under this name in the registry, and leaves the hosts as they were. Returns its id. */
export async function publishImage(t, image, config, options) {
  const docker = dockerApi(socket);
  const [, repo, tag] = /(.*):(.*)/.exec(image);
  const held = await docker('GET', `/images/${image}/json`).catch(() => undefined);
  const id = await makeImage(t, socket, image, config, options);
  const anonymous = { 'x-registry-auth': Buffer.from('{"username":""}').toString('base64') };
  assert.doesNotMatch(
    JSON.stringify(await docker('POST', `/images/${repo}/push?tag=${tag}`, {}, anonymous)),
    /errorDetail/,
  );
  await docker('DELETE', `/images/${id}?force=true`);
  if (held) await docker('POST', `/images/${held.Id}/tag?repo=${repo}&tag=${tag}`, {});
  return id;
}

/** A bridge network on a subnet of its own. Containers that are still on it when the test ends go with it. */
export async function makeNetwork(t, environment) {
  const docker = dockerApi(environment);
  const name = uniqueName('net');
  const prefix = await eventually(async () => {
    const tried = `10.${200 + Math.floor(Math.random() * 50)}.${Math.floor(Math.random() * 250)}`;
    await docker('POST', '/networks/create', { Name: name, IPAM: { Config: [{ Subnet: `${tried}.0/24` }] } });
    return tried;
  }, 5);
  t.after(async () => {
    const network = await docker('GET', `/networks/${name}`).catch(() => undefined);
    for (const id of Object.keys(network?.Containers ?? {})) await docker('DELETE', `/containers/${id}?force=true`);
    if (network) await docker('DELETE', `/networks/${network.Id}`);
  });
  return { name, prefix };
}

export async function runService(t, name, container = {}, spec = {}) {
  const docker = dockerApi(socket);
  const { ID } = await docker('POST', '/services/create', {
    Name: name,
    UpdateConfig: { Parallelism: 0, Monitor: 2e9, FailureAction: 'pause' },
    RollbackConfig: { Parallelism: 0, Monitor: 1e9 },
    ...spec,
    TaskTemplate: {
      RestartPolicy: { Condition: 'any', Delay: 1e9 },
      ...spec.TaskTemplate,
      ContainerSpec: { Image: IMAGE, Command: ['sleep', '3600'], Init: true, ...container },
    },
  });
  t.after(() => docker('DELETE', `/services/${ID}`).catch(() => {}));
  return ID;
}

export async function runningTasks(service) {
  const tasks = await dockerApi(socket)('GET', `/tasks?filters=${JSON.stringify({ service: [service] })}`);
  return tasks.filter(({ Status }) => Status.State === 'running');
}

export const isSwarm = socket && (await dockerApi(socket)('GET', '/info')).Swarm?.ControlAvailable;
export const needsSwarm = { skip: !isSwarm && 'the socket environment is not a Swarm manager' };

/** A Compose stack that was deployed and then stopped. */
export async function stoppedStack(t, environment, Name, StackFileContent, Env = []) {
  const at = `?endpointId=${environment.Id}`;
  const { Id } = await api('POST', `/stacks/create/standalone/string${at}`, { Name, StackFileContent, Env });
  t.after(() => api('DELETE', `/stacks/${Id}${at}`).catch(() => {}));
  await eventually(async () => assert.equal((await api('GET', `/stacks/${Id}`)).Status, 1));
  await api('POST', `/stacks/${Id}/stop${at}`, {});
  return Id;
}

/** The test registry behind a password that Portainer stores. It listens on loopback, so the engine must be local. */
export async function privateRegistry(t) {
  const [Username, Password] = ['robot', 'CANARY-registry-password'];
  const server = createServer((incoming, response) => {
    if (incoming.headers.authorization !== `Basic ${btoa(`${Username}:${Password}`)}`) {
      response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
      return;
    }
    const { method, url, headers } = incoming;
    const forward = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request(`http://${REGISTRY}${url}`, { method, headers }, forward));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const URL = `127.0.0.1:${server.address().port}`;
  const body = { Name: uniqueName('registry'), Type: 3, URL, Authentication: true, Username, Password };
  const { Id } = await api('POST', '/registries', body);
  t.after(() => api('DELETE', `/registries/${Id}`));
  return { Id, host: URL };
}
