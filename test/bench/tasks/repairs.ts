// Mending a file of a container that is down, and finding out what changed.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { agent, api, cluster, dockerApi, eventually, IMAGE, runContainer, socket } from '../../support/live.ts';
import { inCluster, k8s, mergePatch } from '../../support/live-cluster.ts';
import { inspect, needsRegistry } from '../../support/live-docker.ts';
import { edit, NGINX, shellIn } from '../../support/live-files.ts';
import { workload } from '../../support/manifests.ts';
import { testStack } from '../../support/stacks.ts';
import { apps, make } from './cluster.ts';
import { assertFacts, lookUp, POST, proxyTo, runHelper } from './conversation.ts';
import { composeOf, deployStack, named } from './homelab.ts';

const environment = socket?.Name;
const PROXY = named('proxy');
const SITE = `server {
  listen 80;
  locaton / {
    proxy_set_header Authorization "Bearer CANARY0123456789abcdef";
    return 200 "pong";
  }
}
`;
const pathIn = (log) => /in (\/\S+):\d/.exec(log)[1];
const fileIn = (witness) => shellIn(socket, witness, 'stat -c "%u:%g %a" /v/default.conf; cat /v/default.conf');

const typo = {
  request: "The proxy won't start. Fix the typo in its config",
  skip: needsRegistry.skip,
  officialLacks: "the file's secret is printed into the conversation",
  async prepare(t) {
    const volume = named('sites');
    t.after(() => dockerApi(socket)('DELETE', `/volumes/${volume}`));
    const witness = await runContainer(t, socket, named('witness'), { HostConfig: { Binds: [`${volume}:/v`] } });
    const plant = `echo ${btoa(SITE)} | base64 -d > default.conf; chown 101:102 default.conf; chmod 640 default.conf`;
    await shellIn(socket, witness, `cd /v; ${plant}`);
    const HostConfig = { Binds: [`${volume}:/etc/nginx/conf.d`] };
    await runContainer(t, socket, PROXY, { Image: NGINX, Cmd: ['nginx', '-g', 'daemon off;'], HostConfig });
    await eventually(async () => assert.equal((await inspect(socket, PROXY)).State.ExitCode, 1));
    return { witness, before: await fileIn(witness) };
  },
  async ours({ call }) {
    const target = { environment, container: PROXY };
    const path = pathIn(await call('logs', target));
    await call('file_read', { ...target, path });
    await call('file_write', { ...target, path, ...edit('locaton', 'location'), restart: true });
  },
  async official(talk) {
    const proxy = await lookUp(talk, 'docker_proxy', socket);
    const at = `/containers/${PROXY}`;
    const path = pathIn(await proxy(`${at}/logs`, { query_params: { stderr: true, tail: 3 } }));
    const Image = await proxy(`${at}/json`, { select: 'Config.Image' });
    const job = (...Cmd) => ({ Image, Cmd, HostConfig: { VolumesFrom: [PROXY] } });
    await runHelper(proxy, { ...job('cat', path), Tty: true });
    await runHelper(proxy, job('sed', '-i', 's/locaton/location/', path));
    await proxy(`${at}/start`, POST);
    await proxy(`${at}/json`, { select: 'State.Status' });
  },
  async check({ replies, witness, before }) {
    assertFacts(replies, 'listen 80', 'running');
    assert.equal(await fileIn(witness), before.replace('locaton', 'location'));
    await eventually(async () => assert.equal(await shellIn(socket, PROXY, 'wget -qO- 127.0.0.1'), 'pong'), 10);
  },
};

// The moment before the three changes stands for yesterday, so that the answer does not depend on the Portainer's past.
const timeline = {
  request: 'What changed since yesterday?',
  skip: inCluster.skip || (!agent && 'there is no agent'),
  officialLacks: 'its lists show what was made, and not what was stopped or removed',
  async prepare(t, _, turn) {
    const [stack, namespace] = [testStack(t, agent, named('notes')), named(`team-${turn}`)];
    const file = (RELEASE) =>
      composeOf({ app: { image: IMAGE, command: 'sleep 3600', init: true, environment: { RELEASE } } });
    await deployStack('notes', 'string', { StackFileContent: file('old') }, agent);
    await make(t, 'Namespace', namespace);
    const path = apps(namespace, 'deployments');
    const release = (seconds) =>
      workload('api', IMAGE, { container: { command: ['sleep', seconds] }, pod: { dnsPolicy: 'Default' } });
    const untilRolledOut = () =>
      eventually(async () => {
        const { metadata, status } = await k8s('GET', `${path}/api`);
        const counts = [status.observedGeneration, status.replicas, status.updatedReplicas, status.readyReplicas];
        assert.deepEqual(counts, [metadata.generation, 1, 1, 1]);
      });
    await k8s('POST', path, release('3600'));
    await untilRolledOut();
    await delay(2000);
    const since = Math.floor(Date.now() / 1000);
    await stack.put({ StackFileContent: file('new') });
    await runContainer(t, socket, named('miner'));
    await mergePatch(`${path}/api`, { spec: release('7200').spec });
    await untilRolledOut();
    return { since, iso: new Date(since * 1000).toISOString().replace('.000', '') };
  },
  ours: ({ call }, { iso }) => call('changes', { since: iso }),
  async official(talk, { since, iso }) {
    const environments = await talk.call('EndpointList', { select: '[].[Id,Name,Type]' });
    await talk.call('StackList', { select: `[?UpdateDate>=\`${since}\`].[Name,EndpointId,UpdateDate,UpdatedBy]` });
    for (const [id] of environments) {
      if (id !== cluster.Id) {
        const select = `[?Created>=\`${since}\`].[Names[0],Image,Created]`;
        await proxyTo(talk, 'docker_proxy', id)('/containers/json', { query_params: { all: true }, select });
        continue;
      }
      const select = `items[?metadata.creationTimestamp>='${iso}'].[metadata.namespace,metadata.name,metadata.creationTimestamp]`;
      await proxyTo(talk, 'kubernetes_proxy', id)('/apis/apps/v1/replicasets', { select });
    }
  },
  async check({ replies }) {
    const { Username } = await api('GET', '/users/me');
    assertFacts(replies, named('notes'), Username, named('miner'), /mcptest-team-\d.*\bapi\b/);
  },
};

export const repairTasks = [typo, timeline];
