import assert from 'node:assert/strict';
import { copyFileSync, writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { withNeeded } from '../../../src/compose/needs.ts';
import { checkArchive, describeArchive } from '../../../src/operations/data/backups/archive-file.ts';
import { chooseStorage, outermost } from '../../../src/operations/data/backups/choose.ts';
import { scratchDirectory } from '../../support/client.ts';
import { seededWorld, serveWorld } from '../../support/world/index.ts';
import { APP, NEW_APP } from '../../support/world/seed.ts';
import { tar } from '../../support/world/tar.ts';
import { wiredServer } from '../../support/world/wired.ts';

const LABEL = 'portainer-mcp.backup';
const FORMAT_1 = fileURLToPath(new URL('../../fixtures/backup-v1.tar', import.meta.url));
const backupsIn = (world) => world.state.hosts.local.volumes.filter(({ Labels }) => Labels[LABEL]);
const upgrade = (mcp, more) => mcp.ok('stack_update', { stack: 'shop', images: [`web=${NEW_APP}`], ...more });

describe('backups', { concurrency: true }, () => {
  test('a rollback with its data goes back, and forth again', async (t) => {
    const { mcp, world } = await serveWorld(t);
    const orders = () => world.files('shop-db-1', '/var/lib/db');
    await upgrade(mcp);
    orders().migrated = 'wrecked';
    await mcp.ok('stack_rollback', { stack: 'shop', data: 'restore' });
    assert.deepEqual(orders(), { 'orders.db': 'three orders' });
    await mcp.ok('stack_rollback', { stack: 'shop', data: 'restore' });
    assert.equal(orders().migrated, 'wrecked');
  });

  test('after a rename it restores into the renamed stack, and only when that is named', async (t) => {
    const { mcp, world } = await serveWorld(t);
    await mcp.ok('data_backup', { stack: 'shop' });
    const [{ Name: backup }] = backupsIn(world);
    await mcp.ok('stack_control', { stack: 'shop', action: 'rename', new_name: 'store' });
    world.files('store-db-1', '/var/lib/db').since = 'new';
    await mcp.fails('data_restore', { backup }, /in use by store-.*pass stack store/);
    await mcp.ok('data_restore', { backup, stack: 'store' });
    assert.deepEqual(world.files('store-db-1', '/var/lib/db'), { 'orders.db': 'three orders' });
  });

  test('a rollback to before a rename stays on the same data', async (t) => {
    const { mcp, world } = await serveWorld(t);
    await upgrade(mcp);
    await mcp.ok('stack_control', { stack: 'shop', action: 'rename', new_name: 'store' });
    await mcp.fails('stack_rollback', { stack: 'store' }, /renamed.*back to shop/);
    await mcp.ok('stack_rollback', { stack: 'store', revision: 1, data: 'restore' });
    assert.deepEqual(world.files('store-web-1', '/uploads'), { 'logo.png': 'a logo' });
    assert.deepEqual(world.files('store-db-1', '/var/lib/db'), { 'orders.db': 'three orders' });
  });

  async function twoUpgrades(t) {
    const { mcp, world } = await serveWorld(t);
    const service = (name) => `  ${name}: {image: "${APP}", volumes: ["v${name}:/d"]}\n`;
    const content = `services:\n${service('a')}${service('b')}volumes: {va: {}, vb: {}}\n`;
    await mcp.ok('stack_deploy', { stack: 'two', environment: 'local', content });
    const files = (name) => world.files(`two-${name}-1`, '/d');
    for (const name of ['a', 'b']) files(name).state = 'good';
    const upgradeOne = async (name, more) => {
      await mcp.ok('stack_update', { stack: 'two', images: [`${name}=${NEW_APP}`], ...more });
      files(name).state = 'wrecked';
    };
    const back = (more) => mcp.call('stack_rollback', { stack: 'two', data: 'restore', ...more });
    return { mcp, files, upgradeOne, back, states: () => ['a', 'b'].map((name) => files(name).state) };
  }

  test("a rollback over two upgrades takes each service's data from its own backup", async (t) => {
    const { upgradeOne, back, states } = await twoUpgrades(t);
    for (const name of ['a', 'b']) await upgradeOne(name);
    await back({ revision: 1 });
    assert.deepEqual(states(), ['good', 'good']);
  });

  test('and names the data for which there is none', async (t) => {
    const { upgradeOne, back, states } = await twoUpgrades(t);
    await upgradeOne('a');
    await upgradeOne('b', { backup: false });
    assert.match((await back({ revision: 1 })).notes, /Not restored.*\/d of b/);
    assert.deepEqual(states(), ['good', 'wrecked']);
  });

  test('services goes back to the last change of those, not of the stack', async (t) => {
    const { upgradeOne, back, states } = await twoUpgrades(t);
    for (const name of ['a', 'b']) await upgradeOne(name);
    await back({ services: ['a'] });
    assert.deepEqual(states(), ['good', 'wrecked']);
  });

  test('what a restore threw away comes back only by undoing that restore', async (t) => {
    const { mcp, files, upgradeOne, back, states } = await twoUpgrades(t);
    await upgradeOne('a');
    await mcp.ok('stack_rollback', { stack: 'two' });
    await back({ revision: 1 });
    await back();
    assert.equal(states()[0], 'wrecked');
    await mcp.ok('data_restore', { stack: 'two' });
    assert.equal(states()[0], 'good');
    await upgradeOne('a', { backup: false });
    files('a').state = 'newest';
    assert.match((await back()).text, /No backup holds/);
    assert.equal(states()[0], 'newest');
  });

  test('a deleted stack whose volume has gone says so when it comes back', async (t) => {
    const { mcp } = await twoUpgrades(t);
    await mcp.ok('stack_delete', { stack: 'two' });
    await mcp.ok('docker_remove', { kind: 'volume', name: 'two_va', environment: 'local', force: true });
    assert.match((await mcp.ok('stack_rollback', { stack: 'two' })).notes, /\/d of a starts empty/);
  });

  for (const call of [
    ['data_restore', { stack: 'shop' }],
    ['stack_rollback', { stack: 'shop', data: 'restore' }],
  ])
    test(`whenever a service is started in the middle of ${call[0]}, what it writes is kept`, async () => {
      for (let moment = 0, isLast = false; !isLast; moment++) {
        const server = await wiredServer(seededWorld(), scratchDirectory());
        const { world } = server;
        await server.call('stack_update', { stack: 'shop', images: ['db=registry.test/db:2'] });
        const { Id } = world.state.hosts.local.containers.find(({ Name }) => Name === '/shop-db-1');
        let seen = 0;
        server.intercept = ({ method, path }, pass) => {
          const isStopped = world.state.hosts.local.containers.some((each) => each.Id === Id && !each.State.Running);
          if (method !== 'GET' && isStopped && !path.includes(`${Id}/start`) && seen++ === moment) {
            world.send('POST', `/endpoints/1/docker/containers/${Id}/start`, {});
            world.files('shop-db-1', '/var/lib/db').later = 'written in between';
          }
          return pass();
        };
        const answer = await server.call(...call);
        isLast = seen <= moment;
        assert.ok(
          isLast || JSON.stringify(world.state.hosts.local.volumes).includes('written in between'),
          `${moment}: ${answer.all}`,
        );
        assert.ok(moment > 3 || !isLast);
      }
    });

  test('a limit of 0 makes none unasked', async (t) => {
    const { mcp, world } = await serveWorld(t, {}, { PORTAINER_MCP_BACKUP_LIMIT: '0' });
    await upgrade(mcp);
    assert.equal(backupsIn(world).length, 0);
    await upgrade(mcp, { backup: true });
    assert.equal(backupsIn(world).length, 1);
  });

  test('after 14 days, cleanup and the next update take an automatic one, and never one that was asked for', async (t) => {
    for (const expire of [
      (mcp) => mcp.ok('cleanup', { environment: 'local' }),
      (mcp) => mcp.ok('container_update', { container: 'web', environment: 'local', image: NEW_APP, backup: true }),
    ]) {
      const { mcp, world } = await serveWorld(t);
      await mcp.ok('data_backup', { stack: 'shop' });
      await upgrade(mcp);
      const [asked, automatic] = backupsIn(world);
      const createdAt = new Date(Date.now() - 15 * 86_400_000).toISOString();
      for (const { Labels } of [asked, automatic])
        Labels[LABEL] = JSON.stringify({ ...JSON.parse(Labels[LABEL]), createdAt });
      await expire(mcp);
      assert.deepEqual(
        [asked, automatic].map((each) => backupsIn(world).includes(each)),
        [true, false],
      );
    }
  });

  test('one of a later format is neither restored nor cleaned up', async (t) => {
    const { mcp, world } = await serveWorld(t);
    await upgrade(mcp);
    const [{ Name, Labels }] = backupsIn(world);
    Labels[LABEL] = JSON.stringify({ ...JSON.parse(Labels[LABEL]), format: 99, createdAt: '2020-01-01T00:00:00Z' });
    await mcp.fails('data_restore', { backup: Name }, /No backup is named/);
    await mcp.ok('cleanup', { environment: 'local' });
    assert.equal(backupsIn(world).length, 1);
  });

  test('a file of format 1 opens whole', async () => {
    await checkArchive(FORMAT_1);
    const { subject, parts } = await describeArchive(FORMAT_1);
    assert.deepEqual([subject, parts.map(({ name }) => name)], [{ kind: 'stack', name: 'notes' }, ['notes_data']]);
  });

  test('a file cannot aim its data at the system, and what is no backup is refused', async (t) => {
    const { mcp, view } = await serveWorld(t);
    const [backup, before, about] = [`${scratchDirectory()}/x.tar`, view(), await describeArchive(FORMAT_1)];
    const restore = (pattern) => mcp.fails('data_restore', { backup, environment: 'local' }, pattern);
    await restore(/There is no file/);
    for (const name of ['/', '/etc', '/srv/../etc', 'relative']) {
      const parts = [{ ...about.parts[0], kind: 'folder', name }];
      writeFileSync(backup, tar({ 'backup/about.json': JSON.stringify({ ...about, parts }) }));
      await restore(/is no place for data/);
    }
    writeFileSync(backup, tar({ 'notes.txt': 'hello' }));
    await restore(/is not a backup/);
    copyFileSync(fileURLToPath(new URL('../../../package.json', import.meta.url)), backup);
    await restore(/is damaged/);
    assert.deepEqual(view(), before);
  });
});

describe('what a backup holds', () => {
  const folder = (name, more) => ({ kind: 'folder', name, path: name, ...more });
  const other = (name, Source) => ({
    Id: name,
    Names: [`/${name}`],
    State: 'running',
    Labels: {},
    Mounts: [{ Type: 'bind', Source, Destination: '/x' }],
  });

  test('its own writable folders, also where a file browser has the folder above', () => {
    const names = ['/srv/app', '/srv/media', '/srv/shared', '/var/run/docker.sock', '/var/lib/docker/volumes', '/etc'];
    const mounts = new Map([
      ['app', [...names.map((name) => folder(name)), folder('/srv/read', { isReadOnly: true })]],
    ]);
    const containers = [other('browser', '/srv'), other('player', '/srv/media/films'), other('sync', '/srv/shared')];
    const { candidates, skipped } = chooseStorage(
      { subject: { kind: 'stack', name: 'app' }, mounts },
      { containers, volumes: [] },
    );
    assert.deepEqual(
      candidates.map(({ name }) => name),
      ['/srv/app'],
    );
    assert.deepEqual(
      skipped.map(({ reason }) => reason),
      ['also used by player', 'also used by sync', ...Array(3).fill('a socket or system path'), 'mounted read-only'],
    );
  });

  test('a folder within another only once', () => {
    assert.deepEqual(
      outermost(['/a/b', '/a', '/ab'].map((name) => folder(name))).map(({ name }) => name),
      ['/a', '/ab'],
    );
  });

  test('the services that one depends on, or names as a host', () => {
    const file = `services:
  app: {image: a, depends_on: [api], environment: ["CACHE=redis://cache:6379"]}
  api: {image: a, environment: {DB: "\${HOST}"}, network_mode: "service:vpn"}
  store: {image: a, container_name: pg}
  cache: {image: a}
  vpn: {image: a}
  worker: {image: a, depends_on: [app]}`;
    const source = { type: 'compose', file, variables: [{ name: 'HOST', value: 'pg' }] };
    assert.deepEqual([...withNeeded(source, ['app'])].sort(), ['api', 'app', 'cache', 'store', 'vpn']);
  });
});
