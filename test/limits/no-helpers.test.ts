// PORTAINER_MCP_HELPER_IMAGE=off, on the seeded world.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { limited } from '../support/world/limited.ts';
import { NEW_APP } from '../support/world/seed.ts';

const on = await limited();
const off = await limited(undefined, undefined, { PORTAINER_MCP_HELPER_IMAGE: 'off' });

const OURS = /portainer-mcp(-helper|\.backup)|curlimages/;
const putsOnHost = ({ requests }) =>
  requests.some(({ method, url, body }) => method !== 'GET' && OURS.test(url + JSON.stringify(body)));

const upgrade = { stack: 'shop', images: [`web=${NEW_APP}`] };
const web = { container: 'web', environment: 'local' };
const swarmStack =
  (StackFileContent) =>
  ({ state, send }) =>
    send('POST', '/stacks/create/swarm/string?endpointId=1', {
      Name: 'extra',
      SwarmID: state.hosts.local.swarm.ID,
      StackFileContent,
    });
const withAnonymousVolume = swarmStack('services: { db: { image: "registry.test/db:1" } }');

for (const [tool, args] of [
  ['stack_update', upgrade],
  ['container_update', { ...web, image: NEW_APP }],
  ['bulk_update', { stacks: ['shop'], images: [`web=${NEW_APP}`] }],
  ['file_write', { ...web, path: '/config/fresh.conf', content: 'listen 81' }],
  ['stack_control', { stack: 'shop', action: 'migrate', target_environment: 'other', data: 'leave' }],
]) {
  test(`${tool} goes on without a helper or a backup`, async () => {
    assert.ok(putsOnHost(await on(tool, args)));
    const answer = await off(tool, args);
    assert.ok(!answer.isError && answer.changes.length > 0, answer.all);
    assert.ok(!putsOnHost(answer));
  });
}

for (const [tool, args, before] of [
  ['stack_update', { ...upgrade, backup: true }],
  ['data_backup', { stack: 'shop' }],
  ['data_restore', { stack: 'shop' }, [{ tool: 'data_backup', args: { stack: 'shop' } }]],
  ['stack_rollback', { stack: 'shop', data: 'restore' }, [{ tool: 'stack_update', args: upgrade }]],
  ['stack_control', { stack: 'shop', action: 'migrate', target_environment: 'other', data: 'copy' }],
  ['file_write', { volume: 'spare', environment: 'local', path: 'fresh.txt', content: 'text' }],
  ['exec', { ...web, toolbox: true, command: 'echo hello' }],
  ['exec', { workload: 'deployment/site', toolbox: true, command: 'echo hello' }],
  ['stack_delete', { stack: 'extra', dry_run: true }, [withAnonymousVolume]],
  ['stack_control', { stack: 'extra', action: 'stop' }, [withAnonymousVolume]],
  ['service_update', { service: 'extra_db', set_env: ['A=b'] }, [withAnonymousVolume]],
]) {
  test(`${tool} ${JSON.stringify(args)} is refused, with at most an image pulled`, async () => {
    const answer = await off(tool, args, before);
    assert.ok(answer.isError, answer.all);
    assert.match(answer.text, /PORTAINER_MCP_HELPER_IMAGE is off/);
    assert.deepEqual(
      answer.changes.filter((each) => !each.includes('/images/create')),
      [],
    );
  });
}

test('an agent is not updated with nothing on the host to put it back', async () => {
  const agent = (world) => {
    world.publish('registry.test/portainer/agent:2');
    swarmStack('services: { agent: { image: "registry.test/portainer/agent:2" } }')(world);
  };
  const args = { service: 'extra_agent', set_env: ['A=b'], dry_run: true };
  assert.ok(!(await on('service_update', args, [agent])).isError);
  const answer = await off('service_update', args, [agent]);
  assert.ok(answer.isError);
  assert.match(answer.text, /cut the connection.*on the host/);
});
