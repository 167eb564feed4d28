// Requests that change the homelab.
import assert from 'node:assert/strict';
import { bytes } from '../../../src/output/format.ts';
import { startGitServer } from '../../support/git-server.ts';
import { api, atLeast, eventually } from '../../support/live.ts';
import { inspect, isGone, makeImage, removeImagesAfter } from '../../support/live-docker.ts';
import { envOf } from '../../support/stacks.ts';
import { assertFacts, POST, proxyTo } from './conversation.ts';
import {
  ALL_STACKS,
  checked,
  composeOf,
  containerOf,
  deployStack,
  docker,
  environment,
  host,
  NGINX_SAYS,
  named,
  officialDocker,
  removeStack,
  STOPPED,
  service,
  skip,
  stackNamed,
  stateOf,
} from './homelab.ts';

const startOf = async (name) => Date.parse((await stateOf(name)).StartedAt);
const matching = (word, fields) => ({ select: `[?contains(Names[0],'${word}')].${fields}` });

async function officialRestart(proxy, name) {
  await proxy(`/containers${name}/restart`, POST);
  const until = (health) => health === 'healthy';
  await proxy(`/containers${name}/json`, { select: 'State.Health.Status' }, { until });
}

const JELLYFIN = containerOf('media', 'jellyfin');
const restart = {
  request: 'Restart jellyfin',
  stacks: ['media'],
  prepare: async () => ({ before: await startOf(JELLYFIN) }),
  ours: ({ call }) => call('container_control', { environment, container: ['jellyfin'], action: 'restart' }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const [name] = await proxy('/containers/json', matching('jellyfin', 'Names[0]'));
    await officialRestart(proxy, name);
  },
  async check({ replies, before }) {
    assertFacts(replies, JELLYFIN, /\bhealthy/);
    assert.ok((await startOf(JELLYFIN)) > before, 'it was not restarted');
    assert.equal((await stateOf(JELLYFIN)).Health.Status, 'healthy');
  },
};

const VPN = containerOf('downloads', 'vpn');
const GUESTS = ['torrent', 'usenet', 'indexer'].map((each) => containerOf('downloads', each));
const vpn = {
  request: 'Restart the VPN and what runs through it',
  stacks: ['downloads'],
  prepare: async () => ({ before: await startOf(VPN) }),
  ours: ({ call }) => call('container_control', { environment, container: ['vpn'], action: 'restart' }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const [[[name, id]], sharing] = await proxy('/containers/json', {
      select:
        "[[?contains(Names[0],'vpn')].[Names[0],Id],[?contains(HostConfig.NetworkMode,':')].[Names[0],HostConfig.NetworkMode]]",
    });
    await officialRestart(proxy, name);
    for (const [guest, mode] of sharing) if (mode.endsWith(id)) await proxy(`/containers${guest}/restart`, POST);
  },
  async check({ replies, before }) {
    assertFacts(replies, VPN, /\bhealthy/, ...GUESTS);
    const started = await startOf(VPN);
    assert.ok(started > before, 'it was not restarted');
    const passed = (await stateOf(VPN)).Health.Log.map(({ End }) => Date.parse(End)).find((end) => end > started);
    for (const guest of GUESTS) assert.ok((await stateOf(guest)).Running && (await startOf(guest)) > passed, guest);
  },
};

const exec = {
  request: 'Run nginx -t in the proxy',
  stacks: ['gateway'],
  ours: ({ call }) => call('exec', { environment, container: 'proxy', command: 'nginx -t' }),
  async official(talk) {
    const proxy = await officialDocker(talk);
    const [name] = await proxy('/containers/json', matching('proxy', 'Names[0]'));
    // A terminal keeps frame bytes out, and the echo saves the call that would fetch the exit code.
    const body = { Cmd: ['sh', '-c', 'timeout 30 nginx -t; echo exit $?'], AttachStdout: true, Tty: true };
    const { Id } = await proxy(`/containers${name}/exec`, { ...POST, body });
    await proxy(`/exec/${Id}/start`, { ...POST, body: { Tty: true } });
  },
  check({ replies }) {
    assertFacts(replies, NGINX_SAYS, /exit\D{1,8}0/i);
    assert.ok(!replies.includes('\0'), 'frame bytes show');
  },
};

const KUMA = containerOf('kuma', 'kuma');
const content = composeOf({
  kuma: service('app', { ports: ['3001:3001'], volumes: ['data:/app/data'], ...checked() }),
});
const deploy = {
  request: 'Set up Uptime Kuma',
  stacks: ['gateway'],
  prepare: (t) => void t.after(() => removeStack('kuma')),
  async ours({ call, uncounted }) {
    const args = { environment, stack: named('kuma'), content };
    await call('stack_deploy', args);
    await uncounted('stack_deploy', args);
  },
  async official(talk) {
    const proxy = await officialDocker(talk, 'URL');
    const clashes = await proxy('/containers/json', {
      query_params: { all: true },
      select: `[?contains(Names[0],'${named('kuma')}')||Ports[?PublicPort==\`3001\`]].Names`,
    });
    assert.deepEqual(clashes, []);
    const args = { endpointId: proxy.id, Name: named('kuma'), StackFileContent: content, select: 'Id' };
    await talk.call('StackCreateDockerStandaloneString', args);
    const until = ([found]) => found?.[0].includes('(healthy)');
    await proxy('/containers/json', matching(named('kuma'), '[Status,Ports[0].PublicPort]'), { until });
    await talk.uncounted('StackCreateDockerStandaloneString', args);
  },
  async check({ replies }) {
    assertFacts(replies, /\bhealthy/, '3001');
    const { State, Mounts, HostConfig } = await inspect(host, KUMA);
    assert.deepEqual(
      [State.Health.Status, Mounts[0].Name, HostConfig.RestartPolicy.Name],
      ['healthy', `${named('kuma')}_data`, 'unless-stopped'],
    );
    assert.equal((await api('GET', '/stacks')).filter(({ Name }) => Name === named('kuma')).length, 1);
  },
};

const MONITORS = ['grafana', 'prometheus'];
function monitoring(RELEASE) {
  const each = service('app', { environment: { RELEASE, TOKEN: '${TOKEN}' }, ...checked() });
  return { 'compose.yaml': composeOf(Object.fromEntries(MONITORS.map((name) => [name, each]))) };
}
const redeploy = {
  request: 'Redeploy monitoring from git',
  skip: !atLeast('2.41') && 'the official server can keep masked variables only from Portainer 2.41',
  stacks: ['gateway'],
  async prepare(t) {
    const git = await startGitServer(monitoring('none'), { name: named('monitoring') });
    t.after(git.close);
    t.after(async () => {
      const stack = await stackNamed('monitoring');
      const { GitSourceId } = stack ? await api('GET', `/stacks/${stack.Id}`) : {};
      await removeStack('monitoring');
      if (GitSourceId) await api('DELETE', `/gitops/sources/${GitSourceId}`);
    });
    const old = git.commit(monitoring('old'), 'live');
    await deployStack('monitoring', 'repository', {
      RepositoryURL: git.url,
      RepositoryReferenceName: 'refs/heads/live',
      RepositoryAuthentication: true,
      RepositoryUsername: git.username,
      RepositoryPassword: git.password,
      ComposeFile: 'compose.yaml',
      Env: [{ name: 'TOKEN', value: 'CANARY-monitoring' }],
      AutoUpdate: { Interval: '1h' },
    });
    return { old, pushed: git.commit(monitoring('new'), 'live'), username: git.username };
  },
  ours: ({ call }) => call('stack_update', { environment, stack: named('monitoring') }),
  async official(talk) {
    // The stack names its environment, so that needs no lookup of its own.
    const [id, endpointId, , RepositoryUsername] = await talk.call('StackList', {
      select: `[?Name=='${named('monitoring')}']|[0].[Id,EndpointId,GitConfig.ConfigHash,GitConfig.Authentication.Username]`,
    });
    const login = { RepositoryAuthentication: true, RepositoryUsername };
    await talk.call('StackGitRedeploy', { id, endpointId, ...login, select: 'GitConfig.ConfigHash' });
    await eventually(async () => assert.equal((await api('GET', `/stacks/${id}`)).Status, 1));
    const until = (found) => found.length > 0 && found.every(([, status]) => status.includes('(healthy)'));
    const proxy = proxyTo(talk, 'docker_proxy', endpointId);
    await proxy('/containers/json', matching(named('monitoring'), '[Names[0],Status]'), { until });
  },
  async check({ replies, old, pushed, username }) {
    assertFacts(replies, old.slice(0, 7), pushed.slice(0, 7), ...MONITORS);
    const { GitConfig, AutoUpdate } = await api('GET', `/stacks/${(await stackNamed('monitoring')).Id}`);
    assert.deepEqual(
      [GitConfig.ConfigHash, GitConfig.ReferenceName, GitConfig.Authentication.Username, AutoUpdate.Interval],
      [pushed, 'refs/heads/live', username, '1h'],
    );
    for (const each of MONITORS) {
      const { RELEASE, TOKEN } = envOf(await inspect(host, containerOf('monitoring', each)));
      assert.deepEqual([RELEASE, TOKEN], ['new', 'CANARY-monitoring']);
    }
  },
};

const layerBytes = async () => (await docker('GET', '/system/df')).LayersSize;
const cleanup = {
  request: 'Clean up what is safe',
  stacks: ALL_STACKS,
  isHostWide: true,
  async prepare(t) {
    removeImagesAfter(t, host, named('rebuilt'));
    const build = () => makeImage(t, host, `${named('rebuilt')}:latest`, {}, { kib: 500 });
    const dangling = [await build(), await build()];
    return { dangling, latest: await build(), before: await layerBytes() };
  },
  async ours({ call }) {
    await call('disk_usage', { environment });
    await call('cleanup', { environment });
  },
  async official(talk) {
    const proxy = await officialDocker(talk);
    await proxy('/system/df', {
      select:
        '{images:LayersSize,unused:Images[?Containers==`0`].[RepoTags[0],Size,SharedSize],volumes:Volumes[].[Name,UsageData.Size,UsageData.RefCount],containers:sum(Containers[].SizeRw),cache:BuildCache[].Size}',
    });
    await proxy('/images/prune', { ...POST, select: 'SpaceReclaimed' });
  },
  async check({ replies, dangling, latest, before }) {
    // The official server passes on Docker's own figure, which is too low with the containerd image store.
    assertFacts(replies, `${named(STOPPED)}_world`, `Freed ${bytes(before - (await layerBytes()))} |\\n[1-9]\\d+$`);
    for (const id of dangling) await isGone(docker('GET', `/images/${id}/json`));
    await docker('GET', `/images/${latest}/json`);
    await docker('GET', `/volumes/${named(STOPPED)}_world`);
  },
};

export const changes = [restart, vpn, exec, deploy, redeploy, cleanup].map((task) => ({
  ...task,
  skip: skip || task.skip,
}));
