import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { environment, reply, serve } from '../../support/fake-portainer.ts';
import { container, dockerRoutes, edgeDevice, findings, NO_STACKS, secondsAgo } from './builders.ts';

const serveFleet = (t, environments, hosts = {}, routes = {}) =>
  serve(t, { ...NO_STACKS, 'GET /endpoints': environments, ...dockerRoutes(hosts), ...routes });
const tunnelRequests = ({ requests }) => requests.filter(({ path }) => /^\/endpoints\/\d+\/docker/.test(path));
const crashed = container('till', { exit: 1 });

describe('diagnose across environments', { concurrency: 2 }, () => {
  it('asks each agent instead of trusting its Status, and never calls silence fine', async (t) => {
    const agent = (Id, Name, more) =>
      environment(Id, Name, { Type: 2, Snapshots: [{ Time: secondsAgo(240) }], ...more });
    const { mcp } = await serveFleet(
      t,
      [
        agent(1, 'just-died'),
        agent(2, 'back-again', { Status: 2 }),
        agent(3, 'hangs'),
        agent(4, 'forbidden'),
        agent(5, 'old', { Agent: { Version: '2.21.4' } }),
      ],
      {
        1: () => reply(502, { message: 'Proxy failure' }),
        3: () => undefined,
        4: () => reply(403, { message: 'Access denied' }),
      },
    );
    const progress = [];
    const { rows, notes } = await mcp.ok('diagnose', {}, { onprogress: ({ message }) => progress.push(message) });
    assert.deepEqual(
      rows.map(({ environment, problem }) => `${environment}: ${problem}`),
      ['just-died: down', 'hangs: down', 'old: agent older than the server (2.43.0)'],
    );
    assert.match(rows[0].evidence, /last contact 4m ago/);
    assert.match(
      notes,
      /Not reached, so unknown: just-died \(unreachable\), hangs \(No answer within 8 s\), forbidden \(Access denied\)/,
    );
    assert.match(notes, /Environments: 2 down, 2 up, 1 unknown/);
    assert.ok(progress.includes('asked 4 of 5 environments'), String(progress));
    await mcp
      .ok('diagnose', { environment: 'just-died', name: 'web' })
      .then(({ rows }) => assert.equal(rows[0].problem, 'down'));
  });

  it('judges edge devices by heartbeat, lists the never connected apart, and wakes none', async (t) => {
    const { mcp, portainer } = await serveFleet(t, [
      edgeDevice(1, 'silent', { Status: 1, Heartbeat: false, LastCheckInDate: secondsAgo(3600) }),
      edgeDevice(2, 'fresh', { Status: 0 }),
      ...[3, 4, 5].map((Id) => edgeDevice(Id, `boxed-${Id}`, { Heartbeat: false, LastCheckInDate: 0, Snapshots: [] })),
      edgeDevice(6, 'sick', {}, { UnhealthyContainerCount: 1 }),
    ]);
    const { rows, notes } = await mcp.ok('diagnose');
    assert.deepEqual(
      rows.map(({ environment, problem, evidence }) => [environment, problem, evidence]),
      [
        ['silent', 'down: stale heartbeat', 'last check-in 60m ago'],
        ['sick', 'unhealthy containers', '1 of 2 containers unhealthy; snapshot 10m old'],
        ['3 environments', 'never connected', 'boxed-3, boxed-4, boxed-5'],
      ],
    );
    assert.match(notes, /Environments: 1 down, 2 up, 3 never connected/);
    assert.match(notes, /fresh \(10m old\)/);
    assert.match(notes, /unknown: .*only counts/);
    assert.deepEqual(tunnelRequests(portainer), []);
    assert.equal(portainer.requests.filter(({ path }) => path.includes('snapshot')).length, 1);
  });

  it('does not vouch for an edge device of which it has only counts, until it is named', async (t) => {
    const { mcp } = await serveFleet(t, [edgeDevice(1, 'shop')], { 1: { containers: [crashed] } });
    assert.match((await mcp.ok('diagnose')).text, /1 of them not fully seen/);
    for (const environment of ['shop', 'all'])
      assert.deepEqual(Object.keys(await findings(mcp, { environment })), ['container/till']);
  });

  for (const [server, routes] of Object.entries({
    'Business Edition': { 'GET /docker/1/snapshot/containers': [crashed.summary] },
    '2.33': {
      'GET /system/status': { Version: '2.33.0' },
      'GET /endpoints/1': { Snapshots: [{ DockerSnapshotRaw: { Containers: [crashed.summary] } }] },
    },
  })) {
    it(`reads the containers in a snapshot on ${server}, even of an async device`, async (t) => {
      const { mcp, portainer } = await serveFleet(
        t,
        [edgeDevice(1, 'shop', { Edge: { AsyncMode: true } })],
        {},
        routes,
      );
      assert.match(
        (await findings(mcp, { environment: 'shop' }))['container/till'].evidence,
        /Exited \(1\).*snapshot 10m old/,
      );
      assert.equal((await mcp.ok('fleet_search', { query: 'till' })).rows[0].snapshot_age, '10m');
      assert.deepEqual(tunnelRequests(portainer), []);
    });
  }

  it('finds an edge stack that failed, and is not troubled where Edge Compute is off', async (t) => {
    const failed = { Status: [{ Type: 2, Error: 'log: CANARY-edge-pw; port is already allocated' }] };
    const { mcp, portainer } = await serveFleet(
      t,
      [edgeDevice(1, 'a'), edgeDevice(2, 'left-the-group')],
      {},
      {
        'GET /edge_groups': [{ Id: 1, Endpoints: [1] }],
        'GET /edge_stacks': [{ Id: 1, Name: 'till', Version: 1, EdgeGroups: [1], Status: { 1: failed, 2: failed } }],
        'GET /edge_stacks/1/file': {
          StackFileContent: 'services:\n  a:\n    environment:\n      DB_PASSWORD: CANARY-edge-pw\n',
        },
      },
    );
    const { rows } = await mcp.ok('diagnose');
    assert.deepEqual(
      rows.map(({ environment, name, cause }) => [environment, name, cause]),
      [['a', 'edge_stack/till', 'its port is taken']],
    );
    portainer.routes['GET /edge_stacks'] = reply(503, { message: 'Edge compute features are disabled' });
    assert.doesNotMatch((await mcp.ok('diagnose')).notes, /stacks/);
  });

  it('makes one row of the same fault on many hosts, and one for each when it is named', async (t) => {
    const ids = Array.from({ length: 30 }, (_, index) => index + 1);
    const { mcp } = await serveFleet(
      t,
      ids.map((Id) => environment(Id, `shop-${Id}`)),
      Object.fromEntries(ids.map((Id) => [Id, { containers: [crashed] }])),
    );
    const { rows } = await mcp.ok('diagnose');
    assert.equal(rows.length, 1);
    assert.match(rows[0].environment, /^shop-1, .* and 20 more$/);
    assert.equal((await mcp.ok('diagnose', { name: 'till', select: 'length(@)' })).json, 30);
  });
});
