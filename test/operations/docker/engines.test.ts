import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { clashingPort } from '../../../src/model/docker-engines.ts';
import { blueprintOf } from '../../../src/operations/containers/blueprint.ts';
import { creationOf } from '../../../src/operations/containers/recreate.ts';
import { createNetworkAgain } from '../../../src/operations/stacks/runtime/rebuild.ts';
import { archiveOf } from '../../../src/portainer/docker/archive.ts';
import { HttpError } from '../../../src/portainer/failure.ts';
import { DOCKER } from '../../support/docker-routes.ts';
import { container, fakeEngine, idOf, shaOf } from '../../support/fake-engine.ts';
import { environment, reply, serve } from '../../support/fake-portainer.ts';
import { quickly } from '../../support/quick-time.ts';

const MIB = 2 ** 20;
const plain = (value) => JSON.parse(JSON.stringify(value));
const created = ({ requests }) => requests.find(({ path }) => path.endsWith('/containers/create')).body;

describe('Podman', () => {
  const NOT_FOUND = reply(404, 'Not Found\n');
  const made = (name, { Config, HostConfig, ...more } = {}) =>
    container(name, {
      Config: { Entrypoint: [], WorkingDir: '/', StopSignal: '15', ...Config },
      HostConfig: { Runtime: 'oci', NetworkMode: 'bridge', ...HostConfig },
      NetworkSettings: { Networks: { podman: { IPAddress: '10.88.0.2' } } },
      ...more,
    });

  /** Added as Docker, so that only its replies tell. */
  function podman(containers, more = {}) {
    const engine = fakeEngine(containers);
    const list = engine[`GET ${DOCKER}/containers/json`];
    const misreported = (each) => ({ ...each, Status: 'Up 2 hours', HostConfig: { NetworkMode: 'host' } });
    return {
      ...engine,
      ...Object.fromEntries(['services', 'tasks', 'nodes'].map((kind) => [`GET ${DOCKER}/${kind}`, NOT_FOUND])),
      [`GET ${DOCKER}/info`]: { BuildahVersion: '1.43.1', Containers: 3, SystemTime: new Date().toISOString() },
      [`GET ${DOCKER}/containers/json`]: () => reply(200, list().map(misreported), { 'libpod-api-version': '5.8.2' }),
      [`GET ${DOCKER}/containers/:id/archive`]: reply(404, { message: 'no such file or directory' }),
      ...more,
    };
  }

  test('its list gains health and network modes', async (t) => {
    const { mcp } = await serve(
      t,
      podman([
        made('vpn', { State: { Health: { Status: 'unhealthy' } } }),
        made('torrent', { HostConfig: { NetworkMode: `container:${idOf('vpn')}` } }),
      ]),
    );
    const { rows } = await mcp.ok('container_list');
    assert.deepEqual(
      rows.map(({ name, health }) => `${name} ${health}`),
      ['vpn unhealthy', 'torrent healthy'],
    );
    await mcp.fails('docker_remove', { kind: 'container', name: 'vpn', force: true }, /in use by torrent/);
    assert.match((await mcp.ok('docker_list', { kind: 'services' })).text, /No services/);
  });

  const secretFile = async () =>
    Buffer.from(await archiveOf([{ path: '/secrets/key', content: Buffer.from('CANARY') }]));
  for (const [reason, settings, routes] of [
    [/secrets \(TOKEN\)/, { Config: { Env: ['TOKEN=*******'] } }],
    [/secrets \(key\)/, {}, { [`GET ${DOCKER}/containers/:id/archive`]: secretFile }],
    [/pod/, { HostConfig: { Annotations: { 'io.kubernetes.cri-o.SandboxID': 'abc' } } }],
    [/systemd/, { Config: { Labels: { PODMAN_SYSTEMD_UNIT: 'app.service' } } }],
    [/user namespace/, { HostConfig: { UsernsMode: 'private' } }],
    [/mounts an image/, { Mounts: [{ Type: 'image', Destination: '/tools' }] }],
    [/fixed IP.* on lan/, { State: { Status: 'exited', Running: false }, NetworkSettings: { Networks: { lan: {} } } }],
  ])
    test(`a recreation is refused for ${reason.source}`, async (t) => {
      const { mcp, portainer } = await serve(t, podman([made('app', settings)], routes));
      await mcp.fails('container_update', { container: 'app', set_env: ['A=1'] }, reason);
      assert.deepEqual(portainer.writes(), []);
    });

  test('a pasta container keeps its network, and loses what Podman added', async (t) => {
    const Hostname = idOf('app').slice(0, 12);
    const app = made('app', {
      Config: { Hostname, Env: [`HOSTNAME=${Hostname}`, 'container=podman'] },
      HostConfig: {
        ...{ NetworkMode: 'pasta', UsernsMode: 'private', NanoCpus: 5e8, CpuQuota: 50_000, MemorySwappiness: 0 },
        Annotations: { 'io.podman.annotations.userns': 'keep-id', mine: 'yes' },
      },
      NetworkSettings: { Networks: {} },
    });
    const { mcp, portainer } = await serve(t, podman([app]));
    await mcp.ok('container_update', { container: 'app', set_env: ['A=1'] });
    const { HostConfig: host, Env, Entrypoint, WorkingDir, StopSignal } = created(portainer);
    assert.deepEqual([Env, Entrypoint, WorkingDir, StopSignal], [['A=1'], undefined, undefined, undefined]);
    assert.deepEqual(
      [host.NetworkMode, host.UsernsMode, host.NanoCpus, host.CpuQuota, host.MemorySwappiness, host.Annotations],
      ['pasta', 'keep-id', 0, 50_000, null, { mine: 'yes' }],
    );
  });

  test('an address is kept, unless any container may get it after a boot', async (t) => {
    const MacAddress = '02:00:00:00:00:01';
    for (const [IPAddress, kept] of [['10.88.0.3'], ['10.88.0.50', { IPv4Address: '10.88.0.50' }]]) {
      const app = made('app', {
        NetworkSettings: { Bridge: '', Networks: { podman: { IPAddress, MacAddress, GwPriority: 0 } } },
      });
      const { mcp, portainer } = await serve(t, podman([app]));
      await mcp.ok('container_update', { container: 'app', set_env: ['A=1'] });
      const endpoint = created(portainer).NetworkingConfig.EndpointsConfig.podman;
      assert.deepEqual([endpoint.IPAMConfig, endpoint.MacAddress], [kept, MacAddress]);
    }
  });

  test('the original stays when the new container lacks a setting', async (t) => {
    const containers = [made('app', { HostConfig: { CapAdd: ['NET_ADMIN'] } })];
    const [routes, create] = [podman(containers), `POST ${DOCKER}/containers/create`];
    const forgetful = (request) => routes[create]({ ...request, body: { HostConfig: { Runtime: 'oci' } } });
    const { mcp } = await serve(t, { ...routes, [create]: forgetful });
    await mcp.fails('container_update', { container: 'app', set_env: ['A=1'] }, /same CapAdd.*not touched/);
    assert.deepEqual(
      containers.map(({ Id, State }) => [Id, State.Running]),
      [[idOf('app'), true]],
    );
  });

  test('its disk report gains names and labels', async (t) => {
    const measured = (name, tag) => ({ Id: idOf(name), RepoTags: [tag], Size: MIB, SharedSize: 0, Containers: 0 });
    const { mcp, portainer } = await serve(
      t,
      podman([], {
        [`GET ${DOCKER}/system/df`]: {
          Images: [measured('built', '1'), measured('built', '2'), measured('old', '<none>')],
        },
        [`GET ${DOCKER}/images/json`]: [
          { Id: shaOf('built'), RepoTags: ['docker.io/library/mine:1', 'docker.io/library/mine:2'] },
          { Id: shaOf('old') },
        ],
        [`GET ${DOCKER}/networks`]: [],
        [`GET ${DOCKER}/volumes`]: { Volumes: [] },
        [`DELETE ${DOCKER}/images/:id`]: [],
      }),
    );
    assert.deepEqual(
      (await mcp.ok('disk_usage')).rows.map(({ cleanup, name }) => `${cleanup} ${name}`),
      [`default ${idOf('old').slice(0, 12)}`, 'kept mine:1'],
    );
    await mcp.ok('cleanup', { include: ['images'] });
    assert.deepEqual(
      portainer.writes().map(({ path }) => path),
      [`${DOCKER}/images/${shaOf('old')}`],
    );
  });

  test('a container that goes while it is read counts as gone', async (t) => {
    const vanished = reply(500, { message: 'no container with ID abc found in database: no such container' });
    const job = made('job', { State: { Status: 'created' } });
    const { mcp } = await serve(t, podman([job], { [`GET ${DOCKER}/containers/:id/json`]: vanished }));
    assert.equal((await mcp.ok('container_list')).rows.length, 1);
  });

  test('a secret does not count as unused', async (t) => {
    const secrets = { [`GET ${DOCKER}/secrets`]: [{ ID: 'abc', Spec: { Name: 'key' } }] };
    const { mcp } = await serve(t, podman([], secrets));
    await mcp.fails('docker_remove', { kind: 'secret', name: 'key' }, /Podman does not tell.*force/);
  });
});

describe('MAC addresses', () => {
  const bodyFor = (Networks, Config = {}, settings = {}) => {
    const old = container('app', {
      Config,
      HostConfig: { NetworkMode: 'front' },
      NetworkSettings: { Networks, ...settings },
    });
    const { body, others } = creationOf(blueprintOf(old, undefined), old);
    const macs = Object.entries(body.NetworkingConfig.EndpointsConfig).map(([name, each]) => [name, each.MacAddress]);
    return { macs: plain(Object.fromEntries(macs)), others };
  };
  const derived = { IPAddress: '10.0.0.9', MacAddress: '02:42:0a:00:00:09' };
  const chosen = { IPAddress: '10.0.1.9', MacAddress: '02:00:00:00:00:01' };

  test('from Docker 25, that of a second network goes with the creation', () => {
    assert.deepEqual(bodyFor({ back: { ...chosen, DNSNames: [] }, front: { ...derived, DNSNames: [] } }), {
      macs: { back: chosen.MacAddress },
      others: [],
    });
    assert.deepEqual(bodyFor({ back: derived, front: derived }), { macs: {}, others: ['back'] });
  });

  test('from Docker 28, 02:42 and the IP address is a choice, except on an overlay', () => {
    const front = { ...derived, GwPriority: 0 };
    assert.deepEqual(bodyFor({ front, mesh: { ...front, NetworkID: 'x'.repeat(25) } }).macs, {
      front: derived.MacAddress,
    });
  });

  test('a random one is left to Docker 28, which tells it apart, and kept on 29, which does not', () => {
    const front = { ...chosen, GwPriority: 0 };
    assert.deepEqual(bodyFor({ front }, {}, { Bridge: '' }).macs, {});
    assert.deepEqual(bodyFor({ front }, { MacAddress: front.MacAddress }, { Bridge: '' }).macs, {
      front: front.MacAddress,
    });
    assert.deepEqual(bodyFor({ front }).macs, { front: front.MacAddress });
  });

  test('a stopped container on a macvlan network is recreated only once that is named', async (t) => {
    const State = { Status: 'exited', Running: false };
    const { mcp, portainer } = await serve(t, {
      ...fakeEngine([container('app', { State, NetworkSettings: { Networks: { lan: { GwPriority: 0 } } } })]),
      [`GET ${DOCKER}/networks`]: [{ Id: 'n', Name: 'lan', Driver: 'macvlan' }],
    });
    await mcp.fails('container_update', { container: 'app', set_env: ['A=1'] }, /MAC address that it has on lan/);
    assert.deepEqual(portainer.writes(), []);
    await mcp.ok('container_update', { container: 'app', set_env: ['A=1'], add_networks: ['lan'] });
  });
});

test("a port clash names the host's port in every engine's words", () => {
  for (const error of [
    'Bind for 0.0.0.0:8080 failed: port is already allocated',
    'Error starting userland proxy: listen tcp4 0.0.0.0:8080: bind: address already in use',
    'failed to bind host port for 0.0.0.0:8080:172.19.0.2:80/tcp: address already in use',
    'failed to bind host port for [::]:8080:[fd00::2]:80/tcp: address already in use',
    'failed to bind host port 0.0.0.0:8080/tcp: address already in use',
    'cannot listen on the TCP port: listen tcp4 :8080: bind: address already in use',
  ])
    assert.equal(clashingPort(error), '8080', error);
});

test('a network that is put back takes another subnet if its own is gone, unless an address is fixed', async () => {
  const network = { Name: 'shop', IPAM: { Config: [{ Subnet: '172.19.0.0/16' }] } };
  const taken = new HttpError(403, 'invalid pool request: Pool overlaps with other one', {}, ['', '']);
  const engine = { post: async (_, body) => (body.IPAM.Config.length > 0 ? Promise.reject(taken) : body) };
  const on = (shop) => [container('db', { NetworkSettings: { Networks: { shop } } })];
  assert.deepEqual(await createNetworkAgain(engine, network, on({ IPAMConfig: {} })), {
    Name: 'shop',
    IPAM: { Config: [] },
  });
  await assert.rejects(createNetworkAgain(engine, network, on({ IPAMConfig: { IPv4Address: '172.19.0.5' } })), taken);
});

describe("containerd's image store", () => {
  const store = (ServerVersion, more) => ({
    ...fakeEngine([]),
    [`GET ${DOCKER}/info`]: { ServerVersion, DriverStatus: [['driver-type', 'io.containerd.snapshotter.v1']] },
    [`GET ${DOCKER}/networks`]: [],
    ...more,
  });

  test('a listing that an image removal broke is read again', async (t) => {
    const replies = [reply(404, { message: `content digest ${shaOf('x')}: not found` }), [{ Id: shaOf('a'), Size: 1 }]];
    const { mcp } = await serve(t, store('28.5.2', { [`GET ${DOCKER}/images/json`]: () => replies.shift() }));
    assert.equal((await mcp.ok('docker_list', { kind: 'images' })).rows.length, 1);
  });

  for (const [version, shared] of [
    ['28.5.2', 100],
    ['29.5.0', 140],
  ])
    test(`on ${version}, the packed layers of an image that stays are not counted as freed`, async (t) => {
      const images = [
        { Id: shaOf('base'), Size: 140 * MIB, SharedSize: shared * MIB, Containers: 1 },
        { Id: shaOf('old'), Size: 155 * MIB, SharedSize: shared * MIB, Containers: 0 },
      ];
      const { mcp } = await serve(
        t,
        store(version, {
          [`GET ${DOCKER}/images/json`]: images,
          [`GET ${DOCKER}/system/df`]: { Images: images },
          [`GET ${DOCKER}/images/${shaOf('base')}/json`]: { Size: 40 * MIB, RootFS: { Layers: ['os'] } },
          [`GET ${DOCKER}/images/${shaOf('old')}/json`]: { Size: 45 * MIB, RootFS: { Layers: ['os', 'app'] } },
        }),
      );
      assert.match((await mcp.ok('disk_usage')).notes, /frees 15MiB by default/);
    });
});

describe('a Swarm behind the agent', () => {
  const on = (NodeName, object = {}) => ({ ...object, Portainer: { Agent: { NodeName } } });
  const target = ({ headers }) => headers['x-portaineragent-target'];
  const cluster = (more) => ({
    ...fakeEngine([container('web', on('a'))]),
    'GET /endpoints': [environment(1, 'swarm', { Type: 2 })],
    [`GET ${DOCKER}/info`]: { Name: 'a', SystemTime: new Date().toISOString() },
    [`GET ${DOCKER}/nodes`]: ['a', 'b', 'lost'].map((Hostname) => ({ Description: { Hostname } })),
    [`GET ${DOCKER}/networks`]: ['a', 'b'].map((node) => on(node, { Id: node, Name: 'bridge' })),
    ...more,
  });

  test('a node that does not answer is named, and one that has nothing is not', async (t) => {
    const empty = reply(200, { Volumes: [] }, { 'portainer-agent': '2.43.0' });
    const { mcp } = await serve(t, cluster({ [`GET ${DOCKER}/volumes`]: empty }));
    for (const [tool, args] of [['container_list'], ['docker_list', { kind: 'volumes' }]])
      assert.deepEqual((await mcp.ok(tool, args)).all.match(/node \w+ of swarm did not answer/g), [
        'node lost of swarm did not answer',
      ]);
  });

  test("events come from every node, and the Swarm's own only once", async (t) => {
    const event = (name, time, scope) =>
      JSON.stringify({ Action: 'update', Actor: { Attributes: { name } }, scope, time, timeNano: time });
    const events = (request) =>
      [event('shop', 1, 'swarm'), event(`on-${target(request)}`, target(request) === 'a' ? 3 : 2)].join('\n');
    const { mcp } = await serve(t, cluster({ [`GET ${DOCKER}/events`]: events }));
    const { rows, notes } = await mcp.ok('docker_list', { kind: 'events' });
    assert.deepEqual(
      rows.map(({ name }) => name),
      ['on-a', 'on-b', 'shop'],
    );
    assert.deepEqual([rows[1].node, /node lost/.test(notes)], ['b', true]);
  });

  test('a task that waits for the subnet of a removed network is no failure', async (t) => {
    const Spec = {
      Name: 'web',
      TaskTemplate: { ContainerSpec: { Image: 'app:1' } },
      Mode: { Replicated: { Replicas: 0 } },
    };
    const service = { ID: 'web', Version: { Index: 1 }, Spec };
    let looks = 0;
    const status = () =>
      looks++ < 15
        ? { State: 'rejected', Err: 'invalid pool request: Pool overlaps with other one' }
        : { State: 'running' };
    const task = () => ({
      ID: 't',
      ServiceID: 'web',
      Slot: 1,
      DesiredState: 'running',
      Spec: Spec.TaskTemplate,
      Status: status(),
    });
    const { mcp } = await serve(t, {
      ...fakeEngine([]),
      [`GET ${DOCKER}/services`]: [service],
      [`GET ${DOCKER}/services/web`]: service,
      [`GET ${DOCKER}/tasks`]: () => (service.Spec === Spec ? [] : [task()]),
      [`POST ${DOCKER}/services/web/update`]: ({ body }) => Object.assign(service, { Spec: body }),
    });
    assert.match(
      (await quickly(() => mcp.ok('service_update', { service: 'web', replicas: 1 }))).text,
      /1 of 1 running/,
    );
  });

  test('a pull that fails on one node says which have the image', async (t) => {
    const pull = (request) => (target(request) === 'a' ? '{}' : '{"error":"no space left on device"}');
    const { mcp } = await serve(
      t,
      cluster({
        [`POST ${DOCKER}/images/create`]: pull,
        [`GET ${DOCKER}/images/:id/json`]: { Id: shaOf('app'), Size: MIB },
      }),
    );
    await mcp.fails(
      'docker_save',
      { kind: 'image', name: 'app:1' },
      /app:1 on a of swarm.*\nCould not pull app:1 on b of swarm: no space/,
    );
  });
});
