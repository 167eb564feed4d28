import assert from 'node:assert/strict';
import { test } from 'node:test';
import { version } from '../../package.json';
import { runCommand } from '../support/command.ts';
import { environment, fakePortainer, reply } from '../support/fake-portainer.ts';

async function settingsFor(t, routes) {
  const portainer = await fakePortainer(routes);
  t.after(() => portainer.close());
  return { PORTAINER_URL: portainer.url, PORTAINER_API_KEY: 'ptr_test-key' };
}

test('--version, --help and tools need no settings', async () => {
  assert.equal((await runCommand(['--version'])).stdout, `${version}\n`);
  assert.match((await runCommand(['--help'])).stdout, /portainer-mcp doctor/);
  assert.match((await runCommand(['tools'])).stdout, /^environment_list\tread\t/);
  assert.ok(JSON.parse((await runCommand(['tools', 'logs'])).stdout).inputSchema.properties.tail);
  assert.match((await runCommand(['serve'])).stderr, /Unknown command/);
});

test('call prints the result, and fails with the tool', async (t) => {
  const env = await settingsFor(t);
  const listed = await runCommand(['call', 'environment_list', '-'], env, '\uFEFF{"select":\r\n"[].name"}\r\n');
  assert.deepEqual([listed.code, listed.stdout], [0, '["local"]\n']);
  const failed = await runCommand(['call', 'user_list'], env);
  assert.deepEqual([failed.code, failed.stdout], [1, '']);
  assert.match(failed.stderr, /add ADMIN to PORTAINER_PROFILES/);
  assert.match((await runCommand(['call', 'logs', '{oops'], env)).stderr, /one JSON object/);
});

test('doctor checks each step and each environment', async (t) => {
  const env = await settingsFor(t, {
    'GET /endpoints': [
      environment(1, 'local'),
      environment(2, 'nas', { Type: 2 }),
      environment(3, 'shop', { Type: 4 }),
    ],
    'GET /endpoints/1/docker/version': {},
    'GET /endpoints/2/docker/version': reply(502, { message: 'Proxy failure' }),
  });
  const { code, stdout } = await runCommand(['doctor'], env);
  assert.equal(code, 1);
  assert.deepEqual(stdout.match(/^.*?:/gm), [
    'ok    address:',
    'warn  TLS:',
    'ok    version:',
    'ok    key:',
    'ok    edition:',
    'ok    variables:',
    'ok    environment local (docker):',
    'FAIL  environment nas (docker agent):',
    'warn  environment shop (docker edge):',
  ]);
});

test('doctor names an entry of the write scope that allows nothing', async (t) => {
  const env = await settingsFor(t, { 'GET /endpoints/1/docker/version': {} });
  const { stdout } = await runCommand(['doctor'], { ...env, PORTAINER_MCP_WRITE_SCOPE: 'local,stagin' });
  assert.match(stdout, /ok {4}write scope: changes may go to local\nwarn {2}write scope: stagin .* allows nothing/);
});

test('doctor stops at a wrong key, and says how to get one', async (t) => {
  const env = await settingsFor(t, { 'GET /users/me': reply(401, { message: 'Invalid JWT token' }) });
  assert.match((await runCommand(['doctor'], env)).stdout, /FAIL {2}key: .*My account.*\n$/);
});
