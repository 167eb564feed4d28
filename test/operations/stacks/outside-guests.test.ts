import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { containerNamed, findContainer, networkOwnerId } from '../../support/world/containers.ts';
import { wiredServer } from '../../support/world/wired.ts';
import { createWorld } from '../../support/world/world.ts';

const DOCKER = '/endpoints/1/docker';
const Image = 'registry.test/app:1';
const GUESTS = ['by-id', 'by-name', 'media-app-1'];

/** A VPN in a stack, and containers outside it that use its network. */
async function behindVpn(settings) {
  const world = createWorld();
  const server = await wiredServer(world, scratchDirectory(), settings);
  const stack = (Name, services) =>
    world.send('POST', '/stacks/create/standalone/string?endpointId=1', {
      Name,
      StackFileContent: JSON.stringify({ services }, null, 2),
    });
  const create = (name) =>
    world.send('POST', `${DOCKER}/containers/create?name=${name}`, {
      Image,
      HostConfig: { NetworkMode: 'container:gluetun' },
    });
  world.send('POST', `${DOCKER}/images/create?fromImage=${Image}`);
  // Docker keeps the name of an owner that does not exist yet.
  create('by-name');
  stack('vpn', { gluetun: { image: 'registry.test/gluetun:1', container_name: 'gluetun', restart: 'always' } });
  stack('media', { app: { image: Image, network_mode: 'container:gluetun' } });
  for (const name of ['by-id', 'stopped']) create(name);
  for (const name of ['by-id', 'by-name']) world.send('POST', `${DOCKER}/containers/${name}/start`);
  const host = () => server.world.state.hosts.local;
  const find = (name) => containerNamed(host(), name);
  function stateOf(name) {
    const guest = find(name);
    const owner = findContainer(host(), networkOwnerId(guest));
    if (!owner) return 'lost';
    return !guest.State.Running ? 'stopped' : guest.joinedRun === owner.State.StartedAt ? 'joined' : 'cut off';
  }
  async function call(tool, args, isError = false) {
    const answer = await server.call(tool, args);
    assert.equal(Boolean(answer.isError), isError, answer.all);
    return answer.all;
  }
  return { world, find, call, states: (names = GUESTS) => names.map(stateOf).join(' ') };
}

test('they follow it through an update and its undo, and one that was stopped stays so', async () => {
  const { world, call, states } = await behindVpn();
  world.publish('registry.test/gluetun:1');
  assert.match(await call('bulk_update', {}), /by-id uses the network of gluetun, so it was recreated/);
  assert.equal(states([...GUESTS, 'stopped']), 'joined joined joined stopped');
  await call('undo', {});
  assert.equal(states([...GUESTS, 'stopped']), 'joined joined joined stopped');
});

test('they are back after the stack was stopped and started', async () => {
  const { call, states } = await behindVpn();
  assert.match(await call('stack_control', { stack: 'vpn', action: 'stop' }), /Without a network until.*by-id/);
  await call('stack_control', { stack: 'vpn', action: 'start' });
  assert.equal(states(), 'joined joined joined');
});

test('a move that would strand them is refused, and a deletion names them', async () => {
  const { call, states } = await behindVpn();
  const renamed = await call('stack_control', { stack: 'vpn', action: 'rename', new_name: 'tunnel' }, true);
  assert.match(renamed, /would take the network from by-id, by-name, media-app-1, stopped/);
  assert.equal(states(), 'joined joined joined');
  assert.match(await call('stack_delete', { stack: 'vpn', dry_run: true }), /Left without a network.*by-id/);
  await call('stack_delete', { stack: 'vpn' });
  await call('undo', {});
  await call('container_update', { container: 'by-id', add_networks: ['container:gluetun'] });
  assert.equal(states(['by-id']), 'joined');
});

test('a deploy that keeps the owner leaves them alone', async () => {
  const { call, find } = await behindVpn();
  const runs = () => GUESTS.map((name) => find(name).State.StartedAt);
  const before = runs();
  await call('stack_update', { stack: 'vpn' });
  assert.deepEqual(runs(), before);
});

test('they are back after a deploy that was put back', async () => {
  const { call, states } = await behindVpn();
  assert.match(
    await call('stack_update', { stack: 'vpn', images: ['gluetun=registry.test/gluetun:broken'] }, true),
    /executable file not found/,
  );
  assert.equal(states(), 'joined joined joined');
});

test('they do not run behind an owner that is unwell, and can start once it is well', async () => {
  const { call, states } = await behindVpn();
  const answer = await call('stack_update', { stack: 'vpn', images: ['gluetun=registry.test/gluetun:crash'] }, true);
  assert.match(answer, /by-id: stopped.*once gluetun is well/s);
  assert.equal(states(), 'stopped stopped stopped');
  await call('stack_rollback', { stack: 'vpn' });
  await call('container_control', { container: GUESTS, action: 'start' });
  assert.equal(states(), 'joined joined joined');
});

test('a protected one is not touched, and the answer says that it has no network', async () => {
  const { call, states } = await behindVpn({ PORTAINER_MCP_PROTECT: 'by-id' });
  assert.match(await call('stack_update', { stack: 'vpn', recreate: true }, true), /by-id: has no network/);
  assert.equal(states(), 'lost joined joined');
});

test('the advice for one whose owner was recreated elsewhere works', async () => {
  const { world, call, states } = await behindVpn();
  world.send('DELETE', `${DOCKER}/containers/gluetun?force=true`);
  world.send('POST', `${DOCKER}/containers/create?name=gluetun`, { Image });
  world.send('POST', `${DOCKER}/containers/gluetun/start`);
  const found = await call('diagnose', { environment: 'local' });
  assert.match(found, /container_update container=by-id add_networks=\["container:NAME"\]/);
  await call('container_update', { container: 'by-id', add_networks: ['container:gluetun'] });
  assert.equal(states(['by-id']), 'joined');
});
