import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadConfig } from '../../src/config.ts';
import { scratchDirectory } from '../support/client.ts';
import { seededWorld } from '../support/world/index.ts';
import { limited } from '../support/world/limited.ts';
import { NEW_APP } from '../support/world/seed.ts';
import { isChange, restore, snapshot } from '../support/world/sweep.ts';
import { wiredServer } from '../support/world/wired.ts';

const load = (settings) =>
  loadConfig({ PORTAINER_URL: 'http://portainer.test', PORTAINER_API_KEY: 'key', ...settings });
const newVolume = (environment) => ['docker_save', { kind: 'volume', name: 'new', create: true, environment }];

function assertRefused({ changes, text, isError }, pattern) {
  assert.deepEqual(changes, []);
  assert.match(text, pattern);
  assert.ok(isError);
}

test('a list is read with odd spacing, and bad syntax stops the start', () => {
  const { writeScope } = load({
    PORTAINER_MCP_WRITE_SCOPE: ' My host ,TAG: a/b,\r\ngroup:2024,nas:9001,k8s / Apps,Portainer,',
  });
  assert.deepEqual(
    writeScope.map(({ kind, name, namespace }) => [kind, name, namespace].filter(Boolean).join('|')),
    ['environment|My host', 'tag|a/b', 'group|2024', 'environment|nas:9001', 'environment|k8s|apps', 'portainer'],
  );
  for (const bad of [',', 'tag:', 'tags:prod', 'k8s/', '/apps', 'a/b/c', 'k8s/no_such', 'stag*'])
    assert.throws(
      () => load({ PORTAINER_MCP_WRITE_SCOPE: bad }),
      /PORTAINER_MCP_WRITE_SCOPE is not valid.*tag:name/,
      bad,
    );
  for (const bad of [',', 'local/db', 'stack:db', '"db"'])
    assert.throws(() => load({ PORTAINER_MCP_PROTECT: bad }), /PORTAINER_MCP_PROTECT is not valid/, bad);
});

test('tags and groups are resolved for each call', async () => {
  for (const entry of ['tag:PROD', 'group:office']) {
    const call = await limited(entry);
    assert.equal((await call(...newVolume('other'))).isError, false);
    assertRefused(await call(...newVolume('local')), /environment local is outside PORTAINER_MCP_WRITE_SCOPE/);
    const join = (world) => world.send('PUT', '/endpoints/1', { GroupID: 2 });
    assert.equal((await call(...newVolume('local'), [join])).isError, false);
  }
});

test('system_status and environment_list show the limits', async () => {
  const call = await limited('other,k8s/apps,tag:none,local/apps', 'vault');
  const status = JSON.parse((await call('system_status')).text);
  assert.deepEqual(status.write_scope, ['other', 'k8s/apps', 'tag:none', 'local/apps']);
  assert.deepEqual(status.write_scope_matching_nothing, ['tag:none', 'local/apps']);
  assert.deepEqual(status.protected, ['vault']);
  const { text, all } = await call('environment_list', { select: '[?id < `4`].[name, writable]' });
  assert.deepEqual(Object.fromEntries(JSON.parse(text)), { local: 'no', other: 'yes', k8s: 'only in apps' });
  assert.match(all, /PORTAINER_MCP_PROTECT\): vault/);
});

test('a migration needs both ends, and a copy without data only its target', async () => {
  const move = { stack: 'shop', action: 'migrate', target_environment: 'other', data: 'copy' };
  assertRefused(await (await limited('local'))('stack_control', move), /environment other is outside/);
  const call = await limited('other');
  assertRefused(await call('stack_control', move), /environment local is outside/);
  const copy = { stack: 'fresh', from: 'local/shop', environment: 'other' };
  assertRefused(await call('stack_deploy', { ...copy, data: 'copy' }), /environment local is outside/);
  const { isError, changes, all } = await call('stack_deploy', copy);
  assert.ok(!isError, all);
  assert.deepEqual(
    changes.filter((each) => /endpoints\/1\/|endpointId=1/.test(each)),
    [],
  );
});

test('a stack with a protected part is not changed, and its other containers can be restarted', async () => {
  const call = await limited(undefined, 'shop-db-1,spare');
  assertRefused(await call('stack_update', { stack: 'shop', images: [`web=${NEW_APP}`] }), /container shop-db-1/);
  assertRefused(await call('stack_control', { stack: 'shop', action: 'stop' }), /container shop-db-1/);
  assert.equal((await call('container_control', { container: 'shop-web-1', action: 'restart' })).isError, false);
  assertRefused(await call('container_control', { container: ['web', 'shop-db-1'], action: 'stop' }), /shop-db-1/);
  const edits = [{ find: 'volumes:\n  data:', replace: 'volumes:\n  data: { name: spare, external: true }' }];
  assertRefused(await call('stack_update', { stack: 'attic', edits, start: true, data: 'leave' }), /volume spare/);
});

test('cleanup keeps what is protected, and says so', async () => {
  const call = await limited(undefined, 'idle,spare');
  const { all, world, isError } = await call('cleanup', { environment: 'local', include: ['containers'] });
  assert.ok(!isError, all);
  assert.match(all, /Kept: .*container idle \(protected by PORTAINER_MCP_PROTECT/);
  assert.equal(world.send('GET', '/endpoints/1/docker/containers/idle/json').Name, '/idle');
  assertRefused(await call('cleanup', { environment: 'local', volumes: ['spare'] }), /PORTAINER_MCP_PROTECT/);
});

test('a drain leaves protected pods, and on a Swarm is refused', async () => {
  const call = await limited(undefined, 'hello,api');
  const { text, changes } = await call('k8s_control', { action: 'drain', name: 'kube-1', force: true });
  assert.match(text, /deployment\/hello\tstuck\tit is protected by PORTAINER_MCP_PROTECT/);
  assert.ok(changes.some((each) => /pods\/board.*eviction/.test(each)));
  assert.ok(!changes.some((each) => each.includes('hello')));
  const drain = { kind: 'node', name: 'node-1', availability: 'drain', environment: 'local' };
  assertRefused(await call('docker_save', drain), /service api/);
});

test('something protected is backed up, unless that would pause it', async () => {
  const call = await limited(undefined, 'shop,spare');
  const { isError, all } = await call('data_backup', { volume: 'spare' });
  assert.ok(!isError, all);
  const running = await call('data_backup', { stack: 'shop' });
  assert.match(running.text, /stack shop, which PORTAINER_MCP_PROTECT/);
  assert.ok(!running.changes.some((each) => /pause|volumes\/create/.test(each)));
});

test('a file is read outside the scope with no command, and in what is protected too', async () => {
  const file = { container: 'web', path: '/config/web.conf' };
  const outside = await (await limited('other'))('file_read', file);
  assert.deepEqual(outside.changes, []);
  for (const { all, isError } of [outside, await (await limited(undefined, 'web'))('file_read', file)]) {
    assert.ok(!isError, all);
    assert.match(all, /listen 80/);
  }
});

test('a toolbox is not started beside what is protected', async () => {
  const call = await limited(undefined, 'web');
  assertRefused(await call('exec', { container: 'web', toolbox: true, command: 'id' }), /container web/);
});

test('a dry run outside the scope shows its plan, and runs no helper', async () => {
  const update = { stack: 'shop', images: ['db=registry.test/db:2'], dry_run: true };
  const { all, isError, changes } = await (await limited('other'))('stack_update', update);
  assert.ok(!isError, all);
  assert.deepEqual(changes, []);
  assert.match(all, /db:2.*The real call would be refused/s);
});

test('a session in a pod is refused before its socket opens', async () => {
  const args = { workload: 'deployment/hello', namespace: 'apps', command: 'id' };
  assertRefused(await (await limited('k8s/default'))('exec', args), /namespace apps on k8s is outside/);
  assertRefused(await (await limited(undefined, 'hello'))('exec', args), /hello, which PORTAINER_MCP_PROTECT/);
});

test('a write that was cut off is finished within the limits, and not past them', async () => {
  const stateDir = scratchDirectory();
  const first = await wiredServer(seededWorld(), stateDir);
  let cut;
  first.intercept = (request, pass) => {
    if (request.path.endsWith('/rename')) cut ??= snapshot(first.world, stateDir);
    return pass();
  };
  await first.call('container_update', { container: 'idle', set_env: ['MODE=changed'] });
  for (const [settings, mayFinish] of [
    [{ PORTAINER_MCP_WRITE_SCOPE: 'other' }, false],
    [{ PORTAINER_MCP_PROTECT: 'idle' }, false],
    [{ PORTAINER_MCP_WRITE_SCOPE: 'local', PORTAINER_MCP_PROTECT: 'vault' }, true],
  ]) {
    const next = await wiredServer(restore(cut, stateDir), stateDir, settings);
    const requests = [];
    next.intercept = (request, pass) => requests.push(request) && pass();
    assert.equal((await next.resume()).length, 1);
    assert.equal(requests.some(isChange), mayFinish);
    const { Env } = next.world.send('GET', '/endpoints/1/docker/containers/idle/json').Config;
    assert.equal(Env.includes('MODE=changed'), mayFinish);
  }
});
