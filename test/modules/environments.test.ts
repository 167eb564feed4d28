import assert from 'node:assert/strict';
import { test } from 'node:test';
import { environment, fixture, reply, serve } from '../support/fake-portainer.ts';

const now = Math.floor(Date.now() / 1000);
const FLEET = {
  'GET /endpoints': [
    environment(1, 'home', { TagIds: [1] }),
    environment(2, 'shop-a', {
      Type: 4,
      Status: 1,
      Heartbeat: false,
      LastCheckInDate: now - 7300,
      GroupId: 2,
      Agent: { Version: '2.39.0' },
    }),
    environment(3, 'shop-b', {
      Type: 4,
      Status: 0,
      Heartbeat: true,
      LastCheckInDate: now,
      GroupId: 2,
      Agent: { Version: '2.43.0' },
    }),
    environment(4, 'shop-c', { Type: 4, Status: 1, LastCheckInDate: 0, GroupId: 2 }),
    environment(5, 'prod', { Type: 6, Status: 2 }),
  ],
  'GET /endpoint_groups': [
    { Id: 1, Name: 'Unassigned' },
    { Id: 2, Name: 'Shops', TagIds: [2] },
  ],
  'GET /tags': [
    { ID: 1, Name: 'lab' },
    { ID: 2, Name: 'retail' },
  ],
};

test('edge health comes from the heartbeat, and never-connected devices stand apart', async (t) => {
  const { mcp } = await serve(t, FLEET);
  const { rows, notes } = await mcp.ok('environment_list');
  assert.deepEqual(
    rows.map(({ name, health }) => `${name} ${health}`),
    ['prod down', 'shop-a down', 'shop-c never_connected', 'home up', 'shop-b up'],
  );
  assert.equal(rows[1].last_contact, '2h');
  assert.match(notes, /5 environments in all: 2 up, 2 down, 1 never_connected/);
});

test("edge devices show their edge groups, and their agents stand beside the server's version", async (t) => {
  const { mcp } = await serve(t, { ...FLEET, 'GET /edge_groups': [{ Id: 1, Name: 'pilot', Endpoints: [3] }] });
  const { rows, notes } = await mcp.ok('environment_list', { kind: 'edge', group: 'pilot' });
  assert.deepEqual(
    rows.map(({ name, edge_groups }) => [name, edge_groups]),
    [['shop-b', 'pilot']],
  );
  assert.match(notes, /The server is 2.43.0/);
});

test('each filter narrows the list', async (t) => {
  const { mcp } = await serve(t, FLEET);
  const names = async (args) => (await mcp.ok('environment_list', { ...args, select: 'sort([].name)' })).json.join();
  assert.equal(await names({ name: 'SHOP' }), 'shop-a,shop-b,shop-c');
  assert.equal(await names({ tag: 'Lab' }), 'home');
  assert.equal(await names({ tag: 'retail', health: 'up' }), 'shop-b');
  assert.equal(await names({ group: 'unassigned' }), 'home,prod');
  assert.equal(await names({ kind: 'kubernetes' }), 'prod');
  assert.equal(await names({ kind: 'edge', version_below: 'server' }), 'shop-a');
  assert.match((await mcp.ok('environment_list', { name: 'none' })).text, /No environment matches/);
});

test('recorded environments show their counts, and no edge credential in any form', async (t) => {
  const { mcp } = await serve(t, { 'GET /endpoints': fixture('portainer-2.43/endpoints.json') });
  const [docker] = (await mcp.ok('environment_list', { name: 'docker' })).rows;
  assert.deepEqual([docker.kind, docker.engine.slice(0, 5), Number(docker.running) > 0], ['swarm', '20.10', true]);
  assert.match((await mcp.ok('environment_list', { detail: 'full' })).text, /"EdgeKey":"\[REDACTED\]"/);
});

test('it pages through thousands', async (t) => {
  const all = Array.from({ length: 3000 }, (_, index) =>
    environment(index + 1, `site-${index}`, { Status: index === 2999 ? 2 : 1 }),
  );
  const paged = ({ query }) => {
    const start = Number(query.get('start')) - 1;
    return reply(200, all.slice(start, start + Number(query.get('limit'))), { 'x-total-count': all.length });
  };
  const { mcp } = await serve(t, { 'GET /endpoints': paged });
  const { rows, notes } = await mcp.ok('environment_list');
  assert.equal(rows[0].name, 'site-2999');
  assert.match(notes, /Showing 1-100 of 3000/);
});
