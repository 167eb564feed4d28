import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { dockerApi, IMAGE, live, REGISTRY, runContainer, socket, startLive, uniqueName } from '../support/live.ts';
import { backupIn, backupVolumes, busyDatabase } from '../support/live-backups.ts';
import { dataStack, fileOf, idle, needsPostgres, POSTGRES } from '../support/live-data.ts';
import {
  inspect,
  makeImage,
  needsRegistry,
  needsSwarm,
  publishImage,
  removeImagesAfter,
  shell,
} from '../support/live-docker.ts';
import { heldPort, unusedPort } from '../support/stacks.ts';

describe('the backup before an image changes', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  /** Images that differ only in their ids. */
  async function versions(t, count, options) {
    const name = uniqueName('app');
    const images = Array.from({ length: count }, (_, index) => `${name}:${index + 1}`);
    for (const image of images) await makeImage(t, socket, image, {}, options);
    return { images, cleanUp: () => removeImagesAfter(t, socket, name) };
  }

  async function planted(t, services, count = 1, server = mcp) {
    const { images, cleanUp } = await versions(t, count);
    const stack = dataStack(t, server);
    cleanUp();
    await stack.ok('stack_deploy', {
      content: fileOf(Object.entries(services).map(([name, more]) => idle(name, more))),
    });
    for (const name of Object.keys(services)) await stack.plant(name);
    return {
      ...stack,
      images,
      upgrade: (service, more, at = 0) => stack.ok('stack_update', { images: [`${service}=${images[at]}`], ...more }),
    };
  }

  test(
    'an upgrade that wrecks the database is undone exactly, and what was written since is kept',
    needsPostgres,
    async (t) => {
      const {
        images: [next],
        cleanUp,
      } = await versions(t, 1, { from: POSTGRES });
      const wiki = await busyDatabase(t, mcp);
      cleanUp();
      const committed = await wiki.acknowledged();
      const { notes } = await wiki.ok('stack_update', { images: [`app=${next}`], set_env: ['EXTRA=1'] });
      assert.match(notes, /backed up first.*Paused for [\d.]+ s.*data: "restore"/);
      await wiki.query('drop table rows; create table since (id int); insert into since values (42)');

      assert.match((await wiki.ok('stack_rollback', { data: 'restore', dry_run: true })).text, /data from backup-/);
      assert.equal(await wiki.query('select id from since'), '42');
      await wiki.ok('stack_rollback', { data: 'restore' });
      await wiki.assertConsistent(committed);
      assert.match(await wiki.query('select id from since'), /does not exist/);
      assert.deepEqual([(await wiki.containers()).app.Config.Image, await wiki.variables()], [POSTGRES, {}]);
      assert.doesNotMatch(await wiki.file(), new RegExp(next));

      await wiki.ok('stack_rollback', { data: 'restore' });
      assert.deepEqual(
        [await wiki.query('select id from since'), (await wiki.containers()).app.Config.Image],
        ['42', next],
      );
    },
  );

  test('it covers what changes and what that needs, and a plain rollback leaves the data', async (t) => {
    const stack = await planted(t, {
      app: 'volumes: [/data], environment: {URL: "x://db:1"}',
      db: 'volumes: [/data]',
      other: 'volumes: [/data]',
    });
    await stack.ok('stack_update', { set_env: ['A=1'], services: ['app'] });
    await stack.ok('stack_update', { pull: true });
    assert.deepEqual(await backupVolumes(socket, stack.name), []);
    const name = backupIn(await stack.upgrade('app'));
    const { holds } = (await mcp.ok('docker_list', { kind: 'backups', name, environment: socket.Name })).json;
    assert.deepEqual(holds.map((each) => each.split(' ')[2]).sort(), ['app', 'db']);
    await stack.run('db', 'echo since > /data/since');
    assert.equal(backupIn(await stack.ok('stack_rollback')), name);
    assert.equal(await stack.run('db', 'cat /data/since'), 'since');
    await stack.fails('stack_rollback', { data: 'restore' }, /No backup holds.*Choose a revision that has one: \d/);
  });

  test('services narrows a rollback, and its restore', async (t) => {
    const stack = await planted(t, { a: 'volumes: [/data]', b: 'volumes: [/data]' });
    await stack.upgrade('a', { images: ['a', 'b'].map((name) => `${name}=${stack.images[0]}`) });
    for (const name of ['a', 'b']) await stack.run(name, 'mv /data/planted /data/migrated');
    const { b } = await stack.containers();
    await stack.ok('stack_rollback', { services: ['a'], data: 'restore' });
    const now = await stack.containers();
    assert.deepEqual([now.a.Config.Image, now.b.Id, now.b.State.StartedAt], [IMAGE, b.Id, b.State.StartedAt]);
    assert.deepEqual([await stack.run('a', 'ls /data'), await stack.run('b', 'ls /data')], ['planted', 'migrated']);
  });

  test('a rollback that cannot be deployed leaves the newer image on the newer data', async (t) => {
    const port = unusedPort();
    const stack = await planted(t, { db: `volumes: [/data], ports: ["${port}:80"]` });
    await stack.upgrade('db', { edits: [{ find: `, ports: ["${port}:80"]`, replace: '' }] });
    await stack.run('db', 'mv /data/planted /data/migrated');
    await heldPort(t, port);
    await stack.fails('stack_rollback', { data: 'restore' }, /was put back/);
    assert.deepEqual(
      [(await stack.containers()).db.Config.Image, await stack.run('db', 'ls /data')],
      [stack.images[0], 'migrated'],
    );
  });

  test('a large mount is skipped and named, true insists, false skips, and two are kept', async (t) => {
    const limited = await startLive({ PORTAINER_MCP_BACKUP_LIMIT: '1m' });
    t.after(() => limited.close());
    const stack = await planted(t, { db: 'volumes: [/data, /media]' }, 2, limited);
    await stack.run('db', 'head -c 3000000 /dev/zero > /media/film');
    const asked = backupIn(await stack.ok('data_backup'));
    assert.match(
      (await stack.upgrade('db')).notes,
      /Not backed up: \/media of db .*too large.*\(8KiB\) was backed up/s,
    );
    assert.equal(backupIn(await stack.upgrade('db', { backup: false }, 1)), undefined);
    const insisted = await stack.upgrade('db', { backup: true });
    assert.match(insisted.notes, /\(2.9MiB\) was backed up/);
    const last = await stack.upgrade('db', {}, 1);
    assert.deepEqual(
      (await backupVolumes(socket, stack.name)).sort(),
      [asked, backupIn(insisted), backupIn(last)].sort(),
    );
  });

  test('without a helper the update goes on and says so, unless it insists', async (t) => {
    const without = await startLive({ PORTAINER_MCP_HELPER_IMAGE: '127.0.0.1:5000/lab/none:1' });
    t.after(() => without.close());
    const stack = await planted(t, { db: 'volumes: [/data]' }, 1, without);
    const facts = await stack.facts();
    for (const dry_run of [true, false])
      await stack.fails(
        'stack_update',
        { images: [`db=${stack.images[0]}`], backup: true, dry_run },
        /helper image cannot be had/,
      );
    assert.deepEqual(await stack.facts(), facts);
    assert.match((await stack.upgrade('db')).notes, /No backup of its data could be made/);
    await stack.assertPlanted('db');
  });

  test('a Swarm stack goes back with its data after a pull', {
    skip: needsSwarm.skip || needsRegistry.skip,
  }, async (t) => {
    const image = `${REGISTRY}/${uniqueName('app')}:latest`;
    await publishImage(t, image, { Env: ['VERSION=1'] });
    const stack = dataStack(t, mcp);
    removeImagesAfter(t, socket, image.replace(':latest', ''));
    const content = fileOf(
      idle('db', 'volumes: ["data:/data"], deploy: {endpoint_mode: dnsrr}', image),
      'volumes: {data: {}}\n',
    );
    await stack.ok('stack_deploy', { content, type: 'swarm' });
    const inTask = async (line) => {
      const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.stack.namespace=${stack.name}`] }));
      const [task] = await dockerApi(socket)('GET', `/containers/json?filters=${filters}`);
      return shell(socket, task.Id, line);
    };
    await inTask('echo old > /data/file');
    await publishImage(t, image, { Env: ['VERSION=2'] });
    assert.ok(backupIn(await stack.ok('stack_update', { pull: true })));
    await inTask('echo new > /data/file');
    await stack.ok('stack_rollback', { data: 'restore' });
    assert.equal(await inTask('echo $VERSION $(cat /data/file)'), '1 old');
  });

  test("a Swarm service goes back with its database's data, and forward again", {
    skip: needsSwarm.skip || needsRegistry.skip,
  }, async (t) => {
    const repository = `${REGISTRY}/${uniqueName('app')}`;
    for (const tag of [1, 2]) await publishImage(t, `${repository}:${tag}`, { Env: [`VERSION=${tag}`] });
    const stack = dataStack(t, mcp);
    removeImagesAfter(t, socket, repository);
    const dnsrr = 'deploy: {endpoint_mode: dnsrr}';
    const services = [
      idle('app', `environment: {DATABASE: "db:5432"}, ${dnsrr}`, `${repository}:1`),
      idle('db', `volumes: ["data:/data"], ${dnsrr}`),
      idle('other', `volumes: ["other:/data"], ${dnsrr}`),
    ];
    await stack.ok('stack_deploy', { content: fileOf(services, 'volumes: {data: {}, other: {}}\n'), type: 'swarm' });
    const inTask = async (name, line) => {
      const label = [`com.docker.swarm.service.name=${stack.name}_${name}`];
      const [task] = await dockerApi(socket)(
        'GET',
        `/containers/json?filters=${encodeURIComponent(JSON.stringify({ label }))}`,
      );
      return shell(socket, task.Id, line);
    };
    const plant = (word) => Promise.all(['db', 'other'].map((name) => inTask(name, `echo ${word} > /data/file`)));
    const found = () =>
      Promise.all([inTask('app', 'echo $VERSION'), ...['db', 'other'].map((name) => inTask(name, 'cat /data/file'))]);
    const target = { service: `${stack.name}_app`, environment: socket.Name };
    await plant('old');
    assert.equal(backupIn(await mcp.ok('service_update', { ...target, set_env: ['A=1'] })), undefined);
    assert.ok(backupIn(await mcp.ok('service_update', { ...target, image: '2' })));
    await plant('new');
    await mcp.ok('undo', { name: target.service, data: 'restore' });
    assert.deepEqual(await found(), ['1', 'old', 'new']);
    await mcp.ok('service_update', { ...target, image: '2', data: 'restore' });
    assert.deepEqual(await found(), ['2', 'new', 'new']);
    const backup = backupIn(await mcp.ok('service_update', { ...target, image: '1' }));
    await plant('newer');
    await mcp.ok('data_restore', { backup });
    assert.deepEqual(await found(), ['1', 'new', 'newer']);
  });

  test('a container goes back to its image and data in one call', async (t) => {
    const {
      images: [next],
      cleanUp,
    } = await versions(t, 1);
    const container = uniqueName('solo');
    await runContainer(t, socket, container, { Volumes: { '/data': {} }, Cmd: ['sleep', '4000'] });
    t.after(async () => {
      for (const name of await backupVolumes(socket, container)) await dockerApi(socket)('DELETE', `/volumes/${name}`);
    });
    cleanUp();
    const update = (args) => mcp.ok('container_update', { container, environment: socket.Name, ...args });
    await shell(socket, container, 'echo old > /data/file');
    assert.equal(backupIn(await update({ set_env: ['A=1'] })), undefined);
    assert.ok(backupIn(await update({ image: next })));
    await shell(socket, container, 'echo new > /data/file');
    await update({ image: IMAGE, data: 'restore' });
    assert.deepEqual(
      [(await inspect(socket, container)).Config.Image, await shell(socket, container, 'cat /data/file')],
      [IMAGE, 'old'],
    );
    await update({ image: next, data: 'restore' });
    assert.equal(await shell(socket, container, 'cat /data/file'), 'new');
  });
});
