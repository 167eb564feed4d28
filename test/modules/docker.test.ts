import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DOCKER, recordedDocker } from '../support/docker-routes.ts';
import { container, fakeEngine, idOf, shaOf } from '../support/fake-engine.ts';
import { fixture, reply, serve } from '../support/fake-portainer.ts';

const MIB = 2 ** 20;

test('container_stats reads cgroup v1 and v2, and survives a container that goes', async (t) => {
  const cpu = (total_usage, system_cpu_usage, more) => ({ cpu_usage: { total_usage, ...more }, system_cpu_usage });
  const io = (...entries) => ({ io_service_bytes_recursive: entries.map(([op, value]) => ({ op, value })) });
  const stats = {
    [idOf('one')]: {
      precpu_stats: cpu(100, 1000),
      cpu_stats: cpu(600, 2000, { percpu_usage: [1, 1, 1, 1] }),
      memory_stats: { usage: 900 * MIB, limit: 2 ** 63, stats: { total_inactive_file: 800 * MIB, inactive_file: 0 } },
      blkio_stats: io(['Read', MIB], ['Write', 2 * MIB], ['Total', 3 * MIB]),
    },
    [idOf('two')]: {
      precpu_stats: cpu(100, 1000),
      cpu_stats: { ...cpu(125, 2000), online_cpus: 4 },
      memory_stats: { usage: 500 * MIB, limit: 512 * MIB, stats: { inactive_file: 100 * MIB } },
      blkio_stats: io(['read', MIB], ['read', MIB]),
      networks: { eth0: { rx_bytes: MIB, tx_bytes: 0 }, eth1: { rx_bytes: MIB, tx_bytes: 0 } },
    },
  };
  const { mcp } = await serve(t, {
    ...fakeEngine(['one', 'two', 'gone'].map((name) => container(name))),
    [`GET ${DOCKER}/info`]: { NCPU: 4, MemTotal: 1000 * MIB },
    [`GET ${DOCKER}/containers/:id/stats`]: ({ params }) =>
      stats[params.id] ?? reply(404, { message: 'No such container' }),
  });
  const { rows, notes } = await mcp.ok('container_stats');
  assert.deepEqual(
    rows.map((row) => Object.values(row).join('|')),
    ['two|400MiB|512MiB|40|10|2MiB|0B|2MiB|0B', 'one|100MiB||10|200|||1MiB|2MiB'],
  );
  assert.match(notes, /no sample on local: gone.*500MiB of 1000MiB \(50%\) and 2.10 of 4 cores/s);
  const [busiest] = (await mcp.ok('container_stats', { sort: 'cpu' })).rows;
  assert.deepEqual([busiest.name, 'cpu_percent' in busiest, 'net_in' in busiest], ['one', true, false]);
});

for (const version of ['20.10', '26.1']) {
  test(`docker_list shows what Docker ${version} recorded, without its secrets`, async (t) => {
    const recorded = ['tasks', 'volumes', 'configs'].map((kind) => [
      `GET ${DOCKER}/${kind}`,
      fixture(`docker-${version}/${kind}.json`),
    ]);
    const routes = {
      ...recordedDocker(version),
      ...Object.fromEntries(recorded),
      'GET /stacks': [],
      [`GET ${DOCKER}/nodes`]: [],
    };
    const { mcp } = await serve(t, routes);
    const [failing] = (await mcp.ok('docker_list', { kind: 'services' })).rows;
    assert.deepEqual(
      [failing.name, failing.running, failing.wanted, failing.reason],
      ['demo_failing', '0', '1', 'task: non-zero exit (3)'],
    );
    assert.deepEqual((await mcp.ok('docker_list', { kind: 'volumes', name: 'shop_data' })).json.used_by, ['shop-db-1']);
    for (const kind of ['services', 'tasks', 'volumes', 'configs']) {
      assert.ok((await mcp.ok('docker_list', { kind, detail: 'full' })).json.length > 0);
      for (const { name } of (await mcp.ok('docker_list', { kind })).rows) await mcp.ok('docker_list', { kind, name });
    }
  });
}

test("events end at the host's own time, and leave out health checks", async (t) => {
  const event = (Action, time) =>
    JSON.stringify({ Type: 'container', Action, time, Actor: { Attributes: { name: 'db' } } });
  const { mcp, portainer } = await serve(t, {
    [`GET ${DOCKER}/info`]: { SystemTime: '2020-01-01T01:00:00.5+01:00' },
    [`GET ${DOCKER}/events`]: [
      event('oom', 1),
      event('exec_start: mysql -pCANARY-pass', 2),
      event('start', 3),
      '',
    ].join('\n'),
  });
  assert.deepEqual(
    (await mcp.ok('docker_list', { kind: 'events' })).rows.map(({ action }) => action),
    ['start', 'oom'],
  );
  assert.equal(portainer.requests.at(-1).query.get('until'), '1577836800.500');
});

test('docker_save and docker_remove refuse what would be lost or ignored', async (t) => {
  const { mcp, portainer } = await serve(t, {
    ...fakeEngine([
      container('vpn', { State: { Status: 'exited' } }),
      container('app', { HostConfig: { NetworkMode: 'container:vpn' } }),
    ]),
    [`GET ${DOCKER}/volumes`]: {
      Volumes: ['a', 'b'].map((NodeName) => ({ Name: 'data', Portainer: { Agent: { NodeName } } })),
    },
    [`GET ${DOCKER}/networks`]: [{ Id: 'n', Name: 'host' }],
    [`GET ${DOCKER}/secrets`]: [],
    [`GET ${DOCKER}/images/json`]: [
      { Id: shaOf('base'), RepoTags: ['base:latest'], Size: 1 },
      { Id: shaOf('child'), ParentId: shaOf('base'), Size: 1 },
    ],
  });
  for (const [tool, args, pattern] of [
    ['docker_save', { kind: 'volume', name: 'dta' }, /Nearest: data.*create: true/],
    ['docker_save', { kind: 'volume', name: 'data', driver: 'nfs' }, /cannot change a volume/],
    ['docker_save', { kind: 'volume', name: 'x', create: true, subnet: '10.0.0.0/8' }, /subnet is for kind network/],
    ['docker_save', { kind: 'volume', name: '../x', create: true }, /cannot name a volume/],
    ['docker_save', { kind: 'secret', name: 'x', create: true }, /needs its content/],
    ['docker_remove', { kind: 'volume', name: 'data' }, /data \(node a\).*data \(node b\)/],
    ['docker_remove', { kind: 'volume', name: 'dat' }, /No volume is named/],
    ['docker_remove', { kind: 'network', name: 'host' }, /in use by Docker itself/],
    ['docker_remove', { kind: 'image', name: 'docker.io/library/base' }, /in use by an image built on it/],
    ['docker_remove', { kind: 'container', name: 'vpn', force: true }, /in use by app/],
    ['docker_remove', { kind: 'container', name: 'app', force: 'false' }, /is running/],
  ])
    await mcp.fails(tool, args, pattern);
  const options = ['type=cifs', 'o=username=me,password=CANARY-share-pass'];
  await mcp.ok('docker_save', { kind: 'volume', name: 'share', create: true, options, dry_run: true });
  await mcp.ok('docker_remove', { kind: 'volume', name: 'data', node: 'b', dry_run: true });
  assert.deepEqual(portainer.writes(), []);
});

function swarm(Image) {
  const Spec = {
    Name: 'web',
    Future: 1,
    Mode: { Replicated: { Replicas: 1 } },
    TaskTemplate: { ContainerSpec: { Image } },
  };
  const service = { ID: 's', Version: { Index: 7 }, Spec };
  const node = (ID) => ({
    ID,
    Version: {},
    Spec: { Availability: 'active' },
    Status: { State: 'ready' },
    ManagerStatus: {},
  });
  const task = {
    ServiceID: 's',
    NodeID: 'a',
    Slot: 1,
    DesiredState: 'running',
    Spec: Spec.TaskTemplate,
    Status: { State: 'running' },
  };
  const routes = {
    [`GET ${DOCKER}/services`]: () => [service],
    [`GET ${DOCKER}/services/s`]: () => service,
    [`GET ${DOCKER}/tasks`]: () => (service.Spec.Mode.Replicated.Replicas > 0 ? [task] : []),
    [`GET ${DOCKER}/nodes`]: [node('a'), node('b')],
    [`GET ${DOCKER}/nodes/a`]: node('a'),
    [`GET ${DOCKER}/containers/json`]: [],
  };
  return { service, routes };
}

test("service_update merges again over another writer's change", async (t) => {
  const { service, routes } = swarm('registry.test/app:1');
  const { mcp } = await serve(t, {
    ...routes,
    [`POST ${DOCKER}/services/s/update`]({ query, body }) {
      if (query.get('version') === '8') return Object.assign(service, { Spec: body });
      Object.assign(service, { Version: { Index: 8 }, Spec: { ...service.Spec, Labels: { theirs: 'yes' } } });
      return reply(500, { message: 'rpc error: update out of sequence' });
    },
  });
  await mcp.fails('service_update', { service: 'web' }, /No change was asked for/);
  await mcp.fails('service_update', { service: 'web', action: 'rollback' }, /no earlier version/);
  await mcp.ok('service_update', { service: 'web', replicas: '0' });
  assert.deepEqual(
    [service.Spec.Future, service.Spec.Labels, service.Spec.Mode.Replicated.Replicas],
    [1, { theirs: 'yes' }, 0],
  );
});

test("Portainer's own service is not stopped, changed or drained away", async (t) => {
  const { mcp, portainer } = await serve(t, swarm('portainer/portainer-ee:2.39.0').routes);
  await mcp.fails('service_update', { service: 'web', replicas: 0 }, /docker service scale web=0/);
  await mcp.fails('service_update', { service: 'web', set_env: ['A=b'] }, /on the host/);
  await mcp.fails(
    'docker_save',
    { kind: 'node', name: 'a', availability: 'drain' },
    /docker node update --availability drain a/,
  );
  assert.deepEqual(portainer.writes(), []);
});
