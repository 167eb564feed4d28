import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { DOCKER } from '../support/docker-routes.ts';
import { container, fakeEngine } from '../support/fake-engine.ts';
import { serve } from '../support/fake-portainer.ts';
import { stackRecord } from '../support/fake-stacks.ts';

const inStack = (stack, service, more = {}) =>
  container(`${stack}-${service}-1`, {
    ...more,
    Config: {
      ...more.Config,
      Labels: {
        'com.docker.compose.project': stack,
        'com.docker.compose.service': service,
        'com.docker.compose.oneoff': 'False',
        ...more.Config?.Labels,
      },
    },
  });

/** Each action takes a moment. `overlaps` names the containers that were in two at once. */
async function slowEngine(t, containers) {
  const routes = fakeEngine(containers);
  const seen = { busy: new Map(), overlaps: [], order: [] };
  for (const action of ['stop', 'restart', 'rename']) {
    const key = `POST ${DOCKER}/containers/:id/${action}`;
    const act = routes[key];
    routes[key] = async (request) => {
      const { Name } = containers.find(({ Id }) => Id === request.params.id) ?? {};
      if (seen.busy.get(Name)) seen.overlaps.push(Name);
      seen.busy.set(Name, true);
      await delay(30);
      seen.busy.set(Name, false);
      seen.order.push(Name?.slice(1));
      return act(request);
    };
  }
  const { mcp, portainer } = await serve(t, {
    ...routes,
    'GET /stacks': [stackRecord(1, 'vpn')],
    'GET /stacks/1': stackRecord(1, 'vpn'),
    'GET /stacks/1/file': { StackFileContent: 'services:\n  tunnel:\n    image: app\n' },
    [`GET ${DOCKER}/images/json`]: [],
  });
  return { mcp, portainer, seen };
}

test('stopping several containers waits for an update of one of them, and stops the new one', async (t) => {
  const containers = [container('web'), container('db')];
  const { mcp, portainer } = await slowEngine(t, containers);
  const update = mcp.ok('container_update', { container: 'web', set_env: ['A=1'] });
  // Neither container has the name just then.
  while (!portainer.writes().some(({ path }) => path.endsWith('/rename'))) await delay(5);
  while (containers.some(({ Name }) => Name === '/web') && containers.length > 2) await delay(2);
  await Promise.all([update, mcp.ok('container_control', { container: ['web', 'db'], action: 'stop' })]);
  assert.deepEqual(
    containers.map(({ Name, State, Config }) => [Name, State.Status, Config.Env]),
    [
      ['/db', 'exited', []],
      ['/web', 'exited', ['A=1']],
    ],
  );
});

test('calls that name the same things in another order neither overlap nor deadlock', async (t) => {
  const { mcp, seen } = await slowEngine(t, [container('a'), container('b'), container('c')]);
  const orders = ['abc', 'cba', 'bca', 'ca', 'ab'];
  await Promise.all(orders.map((order) => mcp.ok('container_control', { container: [...order], action: 'restart' })));
  assert.deepEqual([seen.order.length, seen.overlaps], [13, []]);
});

test("restarting a stack takes along another stack's guest, after its owner, and excludes other writes to it", async (t) => {
  const tunnel = inStack('vpn', 'tunnel');
  const guest = inStack('media', 'app', { HostConfig: { NetworkMode: `container:${tunnel.Id}` } });
  const { mcp, seen } = await slowEngine(t, [guest, tunnel]);
  const { text } = await mcp.ok('stack_control', { stack: 'vpn', action: 'restart' });
  assert.deepEqual(seen.order, ['vpn-tunnel-1', 'media-app-1']);
  assert.match(text, /media-app-1: running, healthy/);
  await Promise.all([
    mcp.ok('stack_control', { stack: 'vpn', action: 'restart' }),
    ...[1, 2, 3].map(() => mcp.ok('container_control', { container: 'media-app-1', action: 'restart' })),
  ]);
  assert.deepEqual(seen.overlaps, []);
});

test('a stack restarts in the order of its dependencies, and leaves its finished jobs alone', async (t) => {
  const needs = (list) => ({ Config: { Labels: { 'com.docker.compose.depends_on': list } } });
  const { mcp, seen } = await slowEngine(t, [
    inStack('vpn', 'web', needs('tunnel:service_started:false,migrate:service_completed_successfully:false')),
    inStack('vpn', 'tunnel', needs('db:service_healthy:false')),
    inStack('vpn', 'migrate', { State: { Status: 'exited', Running: false } }),
    inStack('vpn', 'db'),
  ]);
  await mcp.ok('stack_control', { stack: 'vpn', action: 'restart' });
  assert.deepEqual(seen.order, ['vpn-db-1', 'vpn-tunnel-1', 'vpn-web-1']);
});

test('a stack is not restarted when Portainer uses the network of one of its containers', async (t) => {
  const tunnel = inStack('vpn', 'tunnel');
  const server = container('portainer', {
    Config: { Image: 'portainer/portainer-ce' },
    HostConfig: { NetworkMode: `container:${tunnel.Id}` },
  });
  const { mcp, portainer } = await slowEngine(t, [tunnel, server]);
  for (const dry_run of [true, false])
    await mcp.fails('stack_control', { stack: 'vpn', action: 'restart', dry_run }, /carries the network of Portainer/);
  assert.deepEqual(portainer.writes(), []);
});
