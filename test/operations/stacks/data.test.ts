import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { seededWorld, serveWorld, VERSIONS } from '../../support/world/index.ts';
import { APP } from '../../support/world/seed.ts';
import { wiredServer } from '../../support/world/wired.ts';

const ORDERS = { 'orders.db': 'three orders' };
const fresh = (content, more = {}) => ['stack_deploy', { stack: 'fresh', environment: 'local', content, ...more }];

describe('data in stacks', { concurrency: true }, () => {
  for (const version of VERSIONS) {
    test(`an anonymous volume stays through a stop, a deletion and a rollback, on ${version}`, async (t) => {
      const { mcp, world } = await serveWorld(t, { version });
      for (const action of ['stop', 'start']) await mcp.ok('stack_control', { stack: 'shop', action });
      assert.deepEqual(world.files('shop-db-1', '/var/lib/db'), ORDERS);
      await mcp.ok('stack_delete', { stack: 'shop' });
      await mcp.ok('stack_rollback', { stack: 'shop' });
      assert.deepEqual(world.files('shop-db-1', '/var/lib/db'), ORDERS);
    });
  }

  test('another volume is refused with its size, in a dry run too, until a choice is made', async (t) => {
    const { mcp, world, view } = await serveWorld(t);
    const edits = [
      { find: '- uploads:', replace: '- other:' },
      { find: '\n  uploads:', replace: '\n  other:' },
    ];
    const before = view();
    for (const dry_run of [true, false])
      await mcp.fails('stack_update', { stack: 'shop', edits, dry_run }, /\/uploads of web.*shop_uploads \(4KiB\)/);
    assert.deepEqual(view().stacks, before.stacks);
    await mcp.ok('stack_update', { stack: 'shop', edits, data: 'copy' });
    assert.deepEqual(world.files('shop-web-1', '/uploads'), { 'logo.png': 'a logo' });
    await mcp.fails(
      'docker_remove',
      { kind: 'volume', name: 'shop_uploads', environment: 'local' },
      /rollback|revision/,
    );
  });

  test('a new stack of a deleted name says what it starts without, and its advice brings that back', async (t) => {
    const { mcp, world } = await serveWorld(t);
    await mcp.ok('stack_delete', { stack: 'shop' });
    const { notes } = await mcp.ok(...fresh('services: {db: {image: "registry.test/db:1"}}', { stack: 'shop' }));
    const [, id] = /without the data.*\/var\/lib\/db of db.*with stack (\d+)/.exec(notes);
    await mcp.ok('stack_delete', { stack: 'shop' });
    await mcp.ok('stack_rollback', { stack: id });
    assert.deepEqual(world.files('shop-db-1', '/var/lib/db'), ORDERS);
  });

  test('what is started again between its copy and its deploy loses nothing that it writes', async () => {
    const edits = [
      { find: '- uploads:', replace: '- other:' },
      { find: '\n  uploads:', replace: '\n  other:' },
    ];
    for (const [tool, args] of [
      ['stack_update', { edits }],
      ['stack_control', { action: 'migrate', target_environment: 'other' }],
    ]) {
      const server = await wiredServer(seededWorld(), scratchDirectory());
      const { world } = server;
      let hasCopied = false;
      server.intercept = ({ method, path }, pass) => {
        const helpers = Object.values(world.state.hosts).flatMap(({ containers }) => containers);
        const isCopy = helpers.some(({ Config }) => /^(copy|unpack)$/.test(Config.Labels['portainer-mcp.helper']));
        if (!hasCopied && isCopy && method === 'DELETE' && path.includes('/containers/')) {
          hasCopied = true;
          world.send('POST', '/endpoints/1/docker/containers/shop-web-1/start', {});
          world.files('shop-web-1', '/uploads').late = 'written after the copy';
        }
        return pass();
      };
      const answer = await server.call(tool, { stack: 'shop', data: 'copy', ...args });
      assert.ok(hasCopied && answer.isError, answer.all);
      assert.equal(world.files('shop-web-1', '/uploads').late, 'written after the copy');
    }
  });

  test("Business Edition's relative paths are deleted only with discard", async (t) => {
    const { mcp, world, view } = await serveWorld(t);
    const folder = '/mnt/portainer-compose-unpacker/stacks/fresh';
    await mcp.ok(...fresh(`services: {web: {image: "${APP}", volumes: ["${folder}/data:/data"]}}`));
    Object.assign(
      world.state.stacks.find(({ Name }) => Name === 'fresh'),
      { SupportRelativePath: true, FilesystemPath: '/mnt' },
    );
    world.files('fresh-web-1', '/data')['rows.db'] = 'rows';
    world.state.hosts.local.folders[folder] = {};
    await mcp.fails('stack_delete', { stack: 'fresh' }, /stacks\/fresh\/data \(4KiB\).*data: "discard"/s);
    assert.ok(view().stacks.fresh);
    assert.match((await mcp.ok('stack_delete', { stack: 'fresh', data: 'discard' })).notes, /Discarded: \/data of web/);
  });
});

describe('what would deploy is not refused', { concurrency: true }, () => {
  test('a port in use, for a service that publishes none', async (t) => {
    const { mcp, world } = await serveWorld(t);
    world.send('POST', '/endpoints/1/docker/networks/create', { Name: 'lan', Driver: 'macvlan' });
    const file = (more, rest = '') => `services: {web: {image: "${APP}", ports: ["8080:80"]${more}}}\n${rest}`;
    await mcp.fails(...fresh(file(''), { dry_run: true }), /port 8080, which the container web holds/);
    for (const content of [
      file(', network_mode: host'),
      file(', networks: [lan]', 'networks: {lan: {external: true}}'),
      file(', networks: [own]', 'networks: {own: {driver: macvlan}}'),
    ])
      assert.match((await mcp.ok(...fresh(content, { dry_run: true }))).text, /^Would deploy/);
  });

  test('an image that another service builds is not pulled', async (t) => {
    const { mcp, portainer } = await serveWorld(t);
    const image = 'registry.test/missing:1';
    const build = '{context: "https://git.test/app.git"}';
    await mcp.call(...fresh(`services: {web: {image: "${image}", build: ${build}}, worker: {image: "${image}"}}`));
    const changes = portainer.requests.filter(({ method }) => method === 'POST').map(({ path }) => path);
    assert.equal(changes[0], '/stacks/create/standalone/string');
  });
});
