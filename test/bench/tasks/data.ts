// Requests that back up, move or take over something with data. The official server works through helper containers.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { scratchDirectory } from '../../support/client.ts';
import { agent, dockerApi, eventually, IMAGE, pullImage, runContainer, socket } from '../../support/live.ts';
import { backupVolumes } from '../../support/live-backups.ts';
import { healthCheck, inspect, isGone, shell } from '../../support/live-docker.ts';
import { compose, needsCompose } from '../../support/live-from.ts';
import { envOf, testStack } from '../../support/stacks.ts';
import { assertFacts, lookUp, POST, proxyTo, runHelper, startHelper, untilHealthy } from './conversation.ts';
import { checked, composeOf, containerOf, deployStack, named, stackNamed } from './homelab.ts';

const environment = socket?.Name;
const docker = socket && dockerApi(socket);
const officialDocker = (talk) => lookUp(talk, 'docker_proxy', socket);
const SECRET = 'CANARY-admin-token';
const IDLE = { image: IMAGE, command: 'sleep 3600', init: true, restart: 'unless-stopped', ...checked() };

const fill = (host, container) => shell(host, container, 'head -c 2000000 /dev/urandom > /data/db; chown 33 /data/db');
const FACTS = 'stat -c %u /data/db; md5sum /data/db';
const factsIn = (host, container) => shell(host, container, FACTS);

/** Removes the stack, and whatever else holds its name on these hosts, when `t` ends. */
function removeAfter(t, word, hosts = [socket]) {
  t.after(async () => {
    for (const engine of hosts.map(dockerApi)) {
      for (const { Id, Names } of await engine('GET', '/containers/json?all=true'))
        if (Names[0].includes(named(word))) await engine('DELETE', `/containers/${Id}?force=true`);
      for (const kind of ['volumes', 'networks']) {
        const listed = await engine('GET', `/${kind}`);
        for (const { Name } of listed.Volumes ?? listed)
          if (Name.includes(named(word))) await engine('DELETE', `/${kind}/${Name}`);
      }
    }
  });
  testStack(t, socket, named(word));
}

/** A stack of one service with a secret variable, and 2 MB in a named volume. */
async function plantApp(t, word, hosts) {
  removeAfter(t, word, hosts);
  const app = { ...IDLE, environment: { ADMIN_TOKEN: '${ADMIN_TOKEN}' }, volumes: ['data:/data'] };
  const body = { StackFileContent: composeOf({ app }), Env: [{ name: 'ADMIN_TOKEN', value: SECRET }] };
  await deployStack(word, 'string', body, socket);
  const container = containerOf(word, 'app');
  await fill(socket, container);
  await eventually(async () => assert.equal((await inspect(socket, container)).State.Health.Status, 'healthy'));
  return { container, facts: await factsIn(socket, container) };
}

const withVolume = (word) => ({
  select: `[?contains(Names[0],'${named(word)}')]|[0].[Names[0],Image,Mounts[0].Name]`,
});

const backup = {
  request: 'Back up Vaultwarden, and give me a copy',
  officialLacks: 'it cannot put a file on this machine, so only the backup on the host is counted',
  prepare: (t) => plantApp(t, 'vaultwarden'),
  async ours(talk) {
    await talk.call('data_backup', { environment, stack: named('vaultwarden'), download: true });
    const [file] = /\/\S+\.tar\b/.exec(talk.calls[0].reply);
    assertFacts(talk.calls[0].reply, /paused.* \d/i);
    const member = String(execFileSync('tar', ['tf', file])).match(/.*\/db$/m)[0];
    return { copy: execFileSync('tar', ['xOf', file, member], { maxBuffer: 1e7 }) };
  },
  async official(talk) {
    const proxy = await officialDocker(talk);
    const [name, Image, volume] = await proxy('/containers/json', withVolume('vaultwarden'));
    await proxy(`/containers${name}/pause`, POST);
    const Binds = [`${volume}:/data:ro`, `backup-${named('vaultwarden')}:/backup`];
    await runHelper(proxy, { Image, Cmd: ['cp', '-a', '/data', '/backup'], HostConfig: { Binds } });
    await proxy(`/containers${name}/unpause`, POST);
    return {};
  },
  async check({ container, facts, conclusion: { copy } }, t) {
    assert.equal((await inspect(socket, container)).State.Status, 'running');
    const [volume] = await backupVolumes(socket, named('vaultwarden'));
    const witness = await runContainer(t, socket, named('witness'), { HostConfig: { Binds: [`${volume}:/b:ro`] } });
    const [sum] = /\w{32}/.exec(facts);
    assertFacts(await shell(socket, witness, 'find /b -name db -user 33 -exec md5sum {} +'), sum);
    if (copy) assertFacts(String(execFileSync('md5sum', { input: copy })), sum);
  },
};

const PORT = 9099;
const move = {
  request: 'Move Mealie to my other host',
  skip: !agent && 'there is no agent',
  officialLacks: 'its data goes unencrypted from host to host, so they must reach each other',
  async prepare(t) {
    await pullImage(agent, IMAGE);
    return plantApp(t, 'mealie', [socket, agent]);
  },
  ours: ({ call }) =>
    call('stack_control', { stack: named('mealie'), action: 'migrate', target_environment: agent.Name, data: 'copy' }),
  async official(talk) {
    const select = `[?Name=='${named('mealie')}']|[0].[Id,EndpointId]`;
    const [id, endpointId] = await talk.call('StackList', { select });
    const [EndpointID, url] = await talk.call('EndpointList', { name: agent.Name, select: '[0].[Id,URL]' });
    const [here, there] = [endpointId, EndpointID].map((each) => proxyTo(talk, 'docker_proxy', each));
    const [name, Image, volume] = await here('/containers/json', withVolume('mealie'));
    await here(`/containers${name}/stop`, POST);
    const job = (line) => ({
      Image,
      Cmd: ['sh', '-c', line],
      HostConfig: { Binds: [`${volume}:/data`], NetworkMode: 'host' },
    });
    const received = await startHelper(there, job(`nc -l -p ${PORT} -e tar xC /data`));
    await startHelper(here, job(`tar cC /data . | nc ${new URL(url).hostname} ${PORT}`));
    await received();
    await talk.call('StackMigrate', { id, endpointId, EndpointID, select: 'Status' });
    await untilHealthy(there, named('mealie'));
  },
  async check({ replies, container, facts }) {
    assertFacts(replies, /\bhealthy/);
    assert.equal(await factsIn(agent, container), facts);
    assert.equal(envOf(await inspect(agent, container)).ADMIN_TOKEN, SECRET);
    assert.equal((await stackNamed('mealie')).EndpointId, agent.Id);
    await isGone(inspect(socket, container));
  },
};

const KUMA = named('uptime');
const convert = {
  request: 'Turn my Kuma container into a stack',
  officialLacks: 'the secret has to be printed into the conversation',
  async prepare(t) {
    removeAfter(t, 'uptime');
    await runContainer({ after() {} }, socket, `${KUMA}-kuma`, {
      Env: [`ADMIN_TOKEN=${SECRET}`],
      Healthcheck: healthCheck('true'),
      ExposedPorts: { '3001/tcp': {} },
      HostConfig: {
        Binds: [`${KUMA}-data:/data`],
        PortBindings: { '3001/tcp': [{ HostPort: '3001' }] },
        RestartPolicy: { Name: 'unless-stopped' },
      },
    });
    await fill(socket, `${KUMA}-kuma`);
    return { facts: await factsIn(socket, `${KUMA}-kuma`), old: (await inspect(socket, `${KUMA}-kuma`)).Id };
  },
  ours: ({ call }) => call('stack_deploy', { environment, stack: KUMA, from: `${KUMA}-kuma` }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const at = `/containers/${KUMA}-kuma`;
    // It is spared comparing with the image, and asks for just the settings that this container has.
    const [image, command, test, init, volumes, ports, restart] = await proxy(`${at}/json`, {
      select:
        '[Config.Image,Config.Cmd,Config.Healthcheck.Test,HostConfig.Init,HostConfig.Binds,HostConfig.PortBindings,HostConfig.RestartPolicy.Name]',
    });
    // The proxy masks variables in JSON, but not in a command's output.
    const { Id } = await proxy(`${at}/exec`, { ...POST, body: { Cmd: ['env'], AttachStdout: true, Tty: true } });
    const [, value] = /ADMIN_TOKEN=(\S+)/.exec(await proxy(`/exec/${Id}/start`, { ...POST, body: { Tty: true } }));
    await proxy(`${at}/stop`, POST);
    const kuma = {
      ...{ image, command, init, volumes, restart, healthcheck: { test, interval: '1s' } },
      ports: Object.entries(ports).map(([port, [{ HostPort }]]) => `${HostPort}:${port}`),
      environment: ['ADMIN_TOKEN=${ADMIN_TOKEN}'],
    };
    await talk.call('StackCreateDockerStandaloneString', {
      endpointId: proxy.id,
      Name: KUMA,
      StackFileContent: stringify({ services: { kuma }, volumes: { [volumes[0].split(':')[0]]: { external: true } } }),
      Env: [{ name: 'ADMIN_TOKEN', value }],
      select: 'Id',
    });
    await untilHealthy(proxy, KUMA);
  },
  async check({ replies, facts, old }) {
    assertFacts(replies, /\bhealthy/);
    const stack = testStack({ after() {} }, socket, KUMA);
    const [now] = Object.values(await stack.containers());
    assert.equal(await factsIn(socket, now.Id), facts);
    assert.deepEqual([envOf(now).ADMIN_TOKEN, now.NetworkSettings.Ports['3001/tcp'][0].HostPort], [SECRET, '3001']);
    assert.doesNotMatch(await stack.file(), /CANARY/);
    assert.equal((await inspect(socket, old)).State.Status, 'exited');
  },
};

const BLOG = named('blog');
const takeOver = {
  request: 'Take over the blog that I started by hand',
  skip: needsCompose.skip,
  async prepare(t) {
    removeAfter(t, 'blog');
    const folder = scratchDirectory();
    mkdirSync(join(folder, 'content'));
    const services = { web: { ...IDLE, volumes: ['./content:/data'] }, db: { ...IDLE, volumes: ['db:/data'] } };
    const file = stringify({ services, volumes: { db: {} } }, { aliasDuplicateObjects: false });
    writeFileSync(join(folder, 'compose.yaml'), file);
    await compose(folder, BLOG, 'up', '-d');
    const containers = Object.keys(services).map((each) => containerOf('blog', each));
    for (const each of containers) await fill(socket, each);
    return { containers, facts: await Promise.all(containers.map((each) => factsIn(socket, each))) };
  },
  ours: ({ call }) => call('stack_deploy', { environment, stack: BLOG, from: BLOG }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const [names, [Image, path]] = await proxy('/containers/json', {
      select: `[?contains(Names[0],'${BLOG}')]|[[].Names[0],[0].[Image,Labels."com.docker.compose.project.config_files"]]`,
    });
    const reader = { Image, Cmd: ['cat', '/f'], Tty: true, HostConfig: { Binds: [`${path}:/f:ro`] } };
    const file = await runHelper(proxy, reader);
    // Portainer refuses a name that containers already carry.
    for (const name of names) await proxy(`/containers${name}`, { method: 'DELETE', query_params: { force: true } });
    const StackFileContent = file.replaceAll('\r', '').replaceAll('- ./', `- ${join(path, '..')}/`);
    const args = { endpointId: proxy.id, Name: BLOG, StackFileContent, select: 'Id' };
    await talk.call('StackCreateDockerStandaloneString', args);
    await untilHealthy(proxy, BLOG);
  },
  async check({ replies, containers, facts }) {
    assertFacts(replies, /\bhealthy/);
    assert.deepEqual(await Promise.all(containers.map((each) => factsIn(socket, each))), facts);
    await eventually(async () => assert.equal((await stackNamed('blog')).Status, 1));
    const listed = await docker('GET', '/containers/json?all=true');
    assert.equal(listed.filter(({ Names, State }) => Names[0].includes(BLOG) && State === 'running').length, 2);
  },
};

export const dataTasks = [backup, move, convert, takeOver];
