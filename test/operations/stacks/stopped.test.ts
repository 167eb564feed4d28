import assert from 'node:assert/strict';
import { test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { containerNamed, stop } from '../../support/world/containers.ts';
import { wiredServer } from '../../support/world/wired.ts';
import { createWorld } from '../../support/world/world.ts';

const FILE = `services:
  web: {image: "registry.test/web:1", environment: {V: "\${V}"}}
  mailer: {image: "registry.test/mailer:1"}
`;

test('a stopped service stays stopped, though it exited before Docker logged the signal', async () => {
  const world = createWorld();
  const stack = { Name: 'mail', StackFileContent: FILE, Env: [{ name: 'V', value: '1' }] };
  world.send('POST', '/stacks/create/standalone/string?endpointId=2', stack);
  const server = await wiredServer(world, scratchDirectory());
  await server.call('stack_inspect', { stack: 'mail' });
  const host = world.state.hosts.other;
  const mailer = () => containerNamed(host, 'mail-mailer-1');
  stop({ state: world.state, host }, mailer());
  const loggedAt = Date.parse(mailer().State.FinishedAt) / 1000 + 0.05;
  server.intercept = ({ path, url }, pass) => {
    if (!path.endsWith('/events')) return pass();
    const until = Number(new URLSearchParams(url.split('?')[1]).get('until'));
    return { status: 200, body: `{"Action":"start"}\n${until >= loggedAt ? '{"Action":"kill"}\n' : ''}` };
  };
  const { all } = await server.call('stack_update', { stack: 'mail', set_env: ['V=2'] });
  assert.match(all, /mailer.* was stopped, and is again/);
  assert.equal(mailer().State.Running, false);
});
