// For live tests of stacks: what Portainer and Docker hold, read through Portainer's own API.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { api, dockerApi, eventually, IMAGE, pullImage, REGISTRY, socket, uniqueName } from './live.ts';

/** The lines of a service that idles and stops at once. A health check lets a write end sooner. */
export const service = (name, { image = IMAGE, command = 'sleep 3600', check = 'true', more = '' } = {}) => `  ${name}:
    image: ${image} # the ${name} image
    command: ${command}
    init: true
    restart: unless-stopped
    stop_grace_period: 1s
    healthcheck: {test: "${check}", interval: 1s, retries: 2}
${more.replace(/^(?=.)/gm, '    ')}${more && '\n'}`;

export const composeFile = (...services) => `# A comment that must survive\nservices:\n${services.join('')}`;

/** A stack under a name of its own, removed with its volumes when the test `t` ends. */
export function testStack(t, environment, word) {
  // A whole name is that of a stack which is about to move here.
  const name = word.startsWith('mcptest-') ? word : uniqueName(word);
  const docker = dockerApi(environment);
  const filtered = (label) => `filters=${encodeURIComponent(JSON.stringify({ label: [`${label}=${name}`] }))}`;
  const listed = async () => (await api('GET', '/stacks')).find(({ Name }) => Name === name);
  const record = async () => api('GET', `/stacks/${(await listed()).Id}`);
  const containers = async () => {
    const all = await docker('GET', `/containers/json?all=true&${filtered('com.docker.compose.project')}`);
    const inspected = await Promise.all(all.map(({ Id }) => docker('GET', `/containers/${Id}/json`)));
    // Of several replicas, the first stands for the service.
    inspected.sort((a, b) => b.Name.localeCompare(a.Name));
    return Object.fromEntries(inspected.map((each) => [each.Config.Labels['com.docker.compose.service'], each]));
  };
  t.after(async () => {
    const stack = await listed();
    const mounts = environment.Type >= 5 ? [] : Object.values(await containers()).flatMap(({ Mounts }) => Mounts);
    if (stack) await eventually(() => api('DELETE', `/stacks/${stack.Id}?endpointId=${stack.EndpointId}`), 90);
    const volumes = environment.Type >= 5 ? [] : ((await docker('GET', '/volumes')).Volumes ?? []);
    const backups = volumes.filter(({ Name }) => Name.startsWith(`backup-${name}`));
    for (const { Name } of [...mounts, ...backups])
      if (Name) await docker('DELETE', `/volumes/${Name}`).catch(() => {});
  });
  return {
    name,
    target: { stack: name, environment: environment.Name },
    listed,
    record,
    containers,
    file: async () => (await api('GET', `/stacks/${(await listed()).Id}/file`)).StackFileContent,
    variables: async () => Object.fromEntries(((await record()).Env ?? []).map(({ name, value }) => [name, value])),
    async services() {
      const all = await docker('GET', `/services?${filtered('com.docker.stack.namespace')}`);
      return Object.fromEntries(all.map((each) => [each.Spec.Name.slice(name.length + 1), each]));
    },
    /** Changes the stack as someone else would. */
    async put(body) {
      await api('PUT', `/stacks/${(await listed()).Id}?endpointId=${environment.Id}`, body);
      await eventually(async () => assert.notEqual((await record()).Status, 3));
    },
  };
}

export const envOf = (container) => Object.fromEntries(container.Config.Env.map((entry) => entry.split(/=(.*)/s, 2)));

/** A repository in the test registry. `publish` pushes a new image to a tag without touching the hosts' own tags. */
export function testImage(t, ...environments) {
  const repository = `${REGISTRY}/lab/${uniqueName('image')}`;
  const docker = dockerApi(socket);
  const ids = [];
  t.after(async () => {
    for (const environment of [socket, ...environments])
      for (const id of ids) await dockerApi(environment)('DELETE', `/images/${id}?force=true`).catch(() => {});
  });
  async function publish(tag) {
    const image = `${repository}:${tag}`;
    const held = await docker('GET', `/images/${image}/json`).catch(() => undefined);
    await docker('GET', `/images/${IMAGE}/json`).catch(() => pullImage(socket, IMAGE));
    const base = await docker('POST', `/containers/create?name=${uniqueName('base')}`, { Image: IMAGE, Cmd: ['true'] });
    const { Id } = await docker('POST', `/commit?container=${base.Id}&repo=${repository}&tag=${tag}`, {
      Labels: { build: uniqueName('build') },
    });
    await docker('DELETE', `/containers/${base.Id}`);
    await docker('POST', `/images/${repository}/push?tag=${tag}`, {}, { 'x-registry-auth': btoa('{}') });
    if (held) await docker('POST', `/images/${held.Id}/tag?repo=${repository}&tag=${tag}`, {});
    await docker('DELETE', `/images/${Id}?force=true`);
    ids.push(Id);
    return Id;
  }
  return { repository, publish };
}

/** A port that a process of this host holds until the test `t` ends. */
export async function heldPort(t, port = 0) {
  const server = createServer().listen(port, '0.0.0.0');
  await once(server, 'listening');
  t.after(() => server.close());
  return server.address().port;
}

export const unusedPort = () => 20000 + Math.floor(Math.random() * 9000);
