import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { startChartServer } from '../support/chart-server.ts';
import {
  api,
  atLeast,
  cluster,
  dockerApi,
  edge,
  eventually,
  IMAGE,
  live,
  pullImage,
  runContainer,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { inCluster, isGone, k8s, mergePatch, useNamespace } from '../support/live-cluster.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { inspect, needsRegistry, needsSwarm, runService, shell } from '../support/live-docker.ts';
import { envOf, testImage } from '../support/stacks.ts';

describe('undo', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  test(
    'a container goes back to its image under the same name, with its data, and comes back once removed',
    needsRegistry,
    async (t) => {
      const [name, { repository, publish }] = [uniqueName('undo'), testImage(t)];
      const [Image, target] = [`${repository}:latest`, { environment: socket.Name }];
      await publish('latest');
      await pullImage(socket, Image);
      await runContainer(t, socket, name, { Image, Env: ['TOKEN=CANARY-first-token'], Volumes: { '/data': {} } });
      t.after(async () => {
        for (const { Name } of (await dockerApi(socket)('GET', '/volumes')).Volumes)
          if (Name.startsWith(`backup-${name}`)) await dockerApi(socket)('DELETE', `/volumes/${Name}`);
      });
      const first = await inspect(socket, name);
      await shell(socket, name, 'echo old > /data/rows');
      await publish('latest');
      await mcp.ok('container_update', {
        ...target,
        container: name,
        pull: true,
        set_env: ['TOKEN=CANARY-second-token'],
      });
      await shell(socket, name, 'echo migrated > /data/rows');
      await mcp.fails(
        'docker_remove',
        { ...target, kind: 'image', name: first.Image.slice(7, 19) },
        /rollback history/,
      );

      await mcp.ok('undo', { name, data: 'restore' });
      const back = await inspect(socket, name);
      assert.deepEqual([back.Image, back.Config.Image, envOf(back).TOKEN], [first.Image, Image, 'CANARY-first-token']);
      assert.equal(await shell(socket, name, 'cat /data/rows'), 'old');

      await mcp.ok('docker_remove', { ...target, kind: 'container', name, force: true });
      await mcp.ok('undo', { name });
      assert.equal(
        await shell(socket, name, 'cat /data/rows; echo $TOKEN').then((text) => text.split(/\s+/).join()),
        'old,CANARY-first-token',
      );
    },
  );

  test('a limit goes back in place, but not over a later change, and not for another user', async (t) => {
    const name = uniqueName('undo');
    const id = await runContainer(t, socket, name, { HostConfig: { Memory: 2 ** 26 } });
    const update = (args) => mcp.ok('container_update', { environment: socket.Name, container: name, ...args });
    await update({ memory: '128m', restart_policy: 'always' });
    await mcp.ok('undo', { name });
    const { Id, HostConfig } = await inspect(socket, name);
    assert.deepEqual([Id, HostConfig.Memory, HostConfig.RestartPolicy.Name], [id, 2 ** 26, 'no']);

    await update({ memory: '128m' });
    const [{ id: write }] = (await mcp.ok('changes', { name })).rows.filter((row) => row.id);
    const theirs = await startLive({
      PORTAINER_API_KEY: (await standardUser(t)).apiKey,
      PORTAINER_MCP_STATE_DIR: mcp.stateDir,
    });
    t.after(() => theirs.close());
    await theirs.fails('undo', { id: write }, /No write of this user/);
    await dockerApi(socket)('POST', `/containers/${id}/update`, { RestartPolicy: { Name: 'on-failure' } });
    await mcp.fails('undo', { id: write }, /has been changed since.*restart_policy: no → on-failure/s);
    assert.equal((await inspect(socket, name)).HostConfig.Memory, 2 ** 27);
  });

  test("a stack's writes are undone one after the other, and so is a file", async (t) => {
    const stack = dataStack(t, mcp, socket, 'undo');
    await stack.ok('stack_deploy', {
      content: fileOf(idle('db', 'volumes: [/data], environment: {MODE: "${MODE}"}')),
      set_env: ['MODE=a'],
    });
    await stack.plant('db');
    const file = { environment: socket.Name, container: `${stack.name}-db-1`, path: '/data/planted' };
    const edit = () => mcp.ok('file_write', { ...file, edits: [{ find: 'precious', replace: 'spoilt' }] });
    await edit();
    await mcp.ok('undo', { name: stack.name });
    await stack.assertPlanted('db');
    await edit();
    await stack.run('db', 'echo precious > /data/planted');
    await mcp.fails('undo', { name: stack.name }, /has been changed since.*spoilt/s);

    await stack.ok('stack_update', { set_env: ['MODE=b'] });
    await stack.ok('stack_update', { set_env: ['MODE=c'] });
    await stack.ok('stack_control', { action: 'stop' });
    const { rows } = await mcp.ok('changes', { name: stack.name });
    const [stop, second, first] = rows.filter(({ id }) => id);
    await mcp.fails('undo', { id: first.id }, /has been changed since.*env.MODE/s);
    for (const { id } of [stop, second, first]) await mcp.ok('undo', { id });
    assert.equal(envOf((await stack.containers()).db).MODE, 'a');
    await stack.assertPlanted('db');
  });

  test('a Swarm service goes back, and comes back once removed', needsSwarm, async (t) => {
    const name = uniqueName('undo');
    await runService(t, name, { Env: ['TOKEN=CANARY-first-token'] });
    t.after(() => dockerApi(socket)('DELETE', `/services/${name}`).catch(() => {}));
    const target = { environment: socket.Name };
    const env = async () => (await dockerApi(socket)('GET', `/services/${name}`)).Spec.TaskTemplate.ContainerSpec.Env;
    await mcp.ok('service_update', { ...target, service: name, set_env: ['TOKEN=CANARY-second-token'] });
    const [{ id }] = (await mcp.ok('changes', { name })).rows.filter((row) => row.id);
    await mcp.ok('docker_remove', { ...target, kind: 'service', name });
    await mcp.ok('undo', { name });
    assert.deepEqual(await env(), ['TOKEN=CANARY-second-token']);
    await mcp.ok('undo', { id });
    assert.deepEqual(await env(), ['TOKEN=CANARY-first-token']);
  });

  test('a team gets its member back, and a new one goes unless someone has changed it', async (t) => {
    const [name, user] = [uniqueName('team'), await standardUser(t)];
    const team = async () => (await api('GET', '/teams')).find(({ Name }) => Name === name);
    t.after(async () => (await team()) && api('DELETE', `/teams/${(await team()).Id}`));
    const members = async () =>
      (await api('GET', `/teams/${(await team()).Id}/memberships`)).map(({ UserID }) => UserID);
    await mcp.ok('team_save', { name, create: true, add_users: [user.Username] });
    const [{ id }] = (await mcp.ok('changes', { name })).rows;
    await mcp.ok('team_save', { name, remove_users: [user.Username] });
    await mcp.fails('undo', { id }, /has been changed since.*users/s);
    await mcp.ok('undo', { name });
    assert.deepEqual(await members(), [user.Id]);
    await mcp.ok('undo', { id });
    assert.equal(await team(), undefined);
    assert.match(
      (await mcp.ok('user_save', { name: user.Username, password: 'CANARY-another-password', dry_run: true })).notes,
      /cannot be undone/,
    );
  });

  test("an edge stack's overwritten variable comes back", {
    skip: !edge && 'there is no edge environment',
  }, async (t) => {
    const name = uniqueName('undo');
    const group = await api('POST', '/edge_groups', { Name: name, Dynamic: false, Endpoints: [edge.Id] });
    const StackFileContent = fileOf(idle('till', 'network_mode: none, environment: {TOKEN: CANARY-first-token}'));
    const { Id } = await api('POST', '/edge_stacks/create/string', {
      Name: name,
      StackFileContent,
      EdgeGroups: [group.Id],
      DeploymentType: 0,
    });
    t.after(async () => {
      await api('DELETE', `/edge_stacks/${Id}`);
      await eventually(() => api('DELETE', `/edge_groups/${group.Id}`));
    });
    await mcp.ok('edge_stack_save', { name, set_env: ['TOKEN=CANARY-second-token'] });
    await mcp.ok('undo', { name });
    assert.equal((await api('GET', `/edge_stacks/${Id}/file`)).StackFileContent, StackFileContent);
  });
});

describe('undo on Kubernetes', inCluster, () => {
  const space = useNamespace('undo');
  const at = (path) =>
    `${path.startsWith('deployments') ? '/apis/apps/v1' : '/api/v1'}/namespaces/${space.name}/${path}`;
  const undo = (name) => space.mcp.ok('undo', { name });

  test('a deleted Secret comes back, and an apply goes back, new objects and all', async () => {
    const deployment = (mode) => ({
      ...{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'app' } },
      spec: {
        ...{ replicas: 0, selector: { matchLabels: { app: 'app' } } },
        template: {
          metadata: { labels: { app: 'app' } },
          spec: {
            containers: [
              {
                name: 'app',
                image: IMAGE,
                env: [{ name: mode, value: '1' }],
                envFrom: [{ secretRef: { name: 'keys' } }],
              },
            ],
          },
        },
      },
    });
    await k8s('POST', at('secrets'), { metadata: { name: 'keys' }, stringData: { stripe: 'CANARY-stripe-key' } });
    await k8s('POST', at('deployments'), deployment('FIRST'));
    await space.fails('k8s_delete', { kind: 'secret', name: 'keys' }, /in use by deployment\/app.*force/s);
    await space.ok('k8s_delete', { kind: 'secret', name: 'keys', force: true });
    await undo('keys');
    assert.equal(atob((await k8s('GET', at('secrets/keys'))).data.stripe), 'CANARY-stripe-key');

    const { spec } = await k8s('GET', at('deployments/app'));
    const map = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'extra' }, data: { a: '1' } };
    await space.ok('k8s_apply', {
      content: [deployment('SECOND'), map].map((each) => JSON.stringify(each)).join('\n---\n'),
    });
    await mergePatch(at('configmaps/extra'), { data: { a: '2' } });
    await space.mcp.fails('undo', { name: 'app' }, /has been changed since.*data.a: 1 → 2/s);
    await mergePatch(at('configmaps/extra'), { data: { a: '1' } });
    await undo('app');
    assert.deepEqual((await k8s('GET', at('deployments/app'))).spec, spec);
    await isGone(k8s('GET', at('configmaps/extra')));
  });

  test('a release goes back', { skip: !atLeast('2.33') && 'Helm upgrades need 2.33' }, async (t) => {
    const charts = await startChartServer();
    t.after(() => charts.close());
    const [, name, tag] = /^(.*):([^:]+)$/.exec(IMAGE);
    await space.ok('helm_deploy', {
      name: 'shop',
      chart: 'shop',
      repository: charts.url,
      values: { image: { name, tag }, colour: 'red' },
    });
    await space.ok('helm_deploy', { name: 'shop', values: { colour: 'blue' } });
    await undo('shop');
    const { values } = await api('GET', `/endpoints/${cluster.Id}/kubernetes/helm/shop?namespace=${space.name}`);
    assert.match(values.userSuppliedValues, /colour: red/);
  });
});
