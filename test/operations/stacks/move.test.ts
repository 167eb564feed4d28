import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { reply } from '../../support/fake-portainer.ts';
import { serveWorld, VERSIONS } from '../../support/world/index.ts';
import { APP } from '../../support/world/seed.ts';
import { initSwarm } from '../../support/world/swarm.ts';

const DOCKER = '/endpoints/1/docker';
const move = (stack, target_environment = 'other', more = {}) => [
  'stack_control',
  { stack, action: 'migrate', target_environment, data: 'copy', ...more },
];
const rename = (stack, new_name = 'kb', more = {}) => ['stack_control', { stack, action: 'rename', new_name, ...more }];
const recordOf = ({ state }, name) => state.stacks.find(({ Name }) => Name === name);
const DATA = { shop: ['db', '/var/lib/db', 'orders.db'], blog: ['web', '/data', 'post.md'] };

function dataOf(world, stack, { name = stack, host = 'local' } = {}) {
  const [service, path, file] = DATA[stack];
  return world.files(`${name}-${service}-1`, path, host)[file];
}

function run({ send }, name, HostConfig) {
  send('POST', `${DOCKER}/containers/create?name=${name}`, { Image: APP, HostConfig });
  send('POST', `${DOCKER}/containers/${name}/start`);
}

const withoutImages = ({ images, ...host }) => host;

describe('moving and renaming', { concurrency: true }, () => {
  for (const version of VERSIONS) {
    const on = (name, body) => test(`${name}, on ${version}`, async (t) => body(await serveWorld(t, { version })));

    for (const stack of ['shop', 'blog']) {
      on(`${stack} moves with its data, and back over the stale volumes`, async ({ mcp, world, view }) => {
        const [service, path, file] = DATA[stack];
        const [data, { owners, variables }] = [dataOf(world, stack), view().stacks[stack]];
        assert.match((await mcp.ok(...move(stack))).all, new RegExp(`On local: .*remain.*${stack}_`));
        assert.equal(dataOf(world, stack, { host: 'other' }), data);
        assert.equal(view().hosts.local.containers[`${stack}-web-1`], undefined);
        world.files(`${stack}-${service}-1`, path, 'other')[file] = 'newer';
        await mcp.ok(...move(stack, 'local'));
        assert.equal(dataOf(world, stack), 'newer');
        assert.deepEqual([view().stacks[stack].owners, view().stacks[stack].variables], [owners, variables]);
        assert.match((await mcp.ok('stack_inspect', { stack })).all, /moved to local.*moved to other.*as found/s);
      });

      on(`${stack} stays, and leaves nothing, if it crashes on the target`, async ({ mcp, world, view }) => {
        await mcp.ok('stack_update', { stack, set_env: ['MODE=crash-at-other'] });
        const [data, before] = [dataOf(world, stack), view()];
        await mcp.fails(...move(stack), /did not come up.*runs as before/s);
        assert.deepEqual(withoutImages(view().hosts.other), withoutImages(before.hosts.other));
        assert.deepEqual([view().stacks, dataOf(world, stack)], [before.stacks, data]);
        assert.equal(view().hosts.local.containers[`${stack}-web-1`].state, 'running');
      });

      on(`${stack} is renamed with its id and its data`, async ({ mcp, world, view }) => {
        const [data, { Id }, before] = [dataOf(world, stack), recordOf(world, stack), view()];
        await mcp.ok(...rename(stack, 'KB', { dry_run: true }));
        assert.deepEqual(view().stacks, before.stacks);
        await mcp.ok(...rename(stack, 'KB'));
        assert.deepEqual([dataOf(world, stack, { name: 'kb' }), recordOf(world, 'kb').Id], [data, Id]);
        assert.equal(view().hosts.local.networks[`${stack}_default`], undefined);
        assert.match((await mcp.ok('stack_inspect', { stack: 'kb' })).all, new RegExp(`renamed from ${stack}`));
      });

      on(`${stack} gets its name back if it crashes under the new one`, async ({ mcp, world, view }) => {
        await mcp.ok('stack_update', { stack, set_env: ['MODE=crash-at-kb'] });
        const data = dataOf(world, stack);
        await mcp.fails(...rename(stack), /did not come up.*runs as before/s);
        const { containers, volumes, networks } = view().hosts.local;
        const names = [containers, volumes, networks, view().stacks].flatMap(Object.keys);
        assert.deepEqual([dataOf(world, stack), names.filter((name) => name.startsWith('kb'))], [data, []]);
        assert.equal(containers[`${stack}-web-1`].state, 'running');
      });
    }

    on('a deploy that fails on the target gives back what the target held', async ({ mcp, world, view }) => {
      world.send('POST', '/endpoints/2/docker/volumes/create', { Name: 'shop_uploads' });
      world.state.hosts.other.volumes[0].files['old.png'] = 'stale';
      world.state.hosts.other.busyPorts.push(8081);
      const before = view();
      const { all } = await mcp.fails(...move('shop'), /runs as before/);
      assert.doesNotMatch(all, /replaced-|file now names/);
      assert.deepEqual(withoutImages(view().hosts.other), withoutImages(before.hosts.other));
      assert.deepEqual([view().stacks, view().hosts.local.containers], [before.stacks, before.hosts.local.containers]);
    });

    on('a stopped service stays stopped, and a tag that has moved upgrades nothing', async ({ mcp, world, view }) => {
      world.send('POST', `${DOCKER}/containers/shop-web-1/stop`);
      world.publish('registry.test/db:1', 'crash');
      world.send('POST', `${DOCKER}/images/create?fromImage=registry.test/db:1`);
      await mcp.ok(...rename('shop'));
      assert.match((await mcp.ok(...move('kb'))).all, /db is pinned/);
      const { containers } = view().hosts.other;
      assert.deepEqual([containers['kb-db-1'].state, containers['kb-web-1'].state], ['running', 'exited']);
    });

    on('a Swarm stack is renamed on its volume, with the replicas that it was scaled to', async ({ mcp, view }) => {
      await mcp.ok('service_update', { service: 'queue_web', replicas: 3 });
      await mcp.ok(...rename('queue'));
      const { services, volumes } = view().hosts.local;
      assert.deepEqual(
        [services.queue_web, services.kb_web.running.length, volumes.kb_data],
        [undefined, 3, undefined],
      );
    });
  }

  test("a new stack with a renamed one's old name shares its data only when the file says so", async (t) => {
    const { mcp, view } = await serveWorld(t);
    const file = (volume) =>
      `services:\n  web: {image: "${APP}", volumes: ["data:/data"]}\nvolumes:\n  data: {${volume}}\n`;
    await mcp.ok('stack_deploy', { stack: 'wiki', environment: 'local', content: file('') });
    await mcp.ok(...rename('wiki'));
    const again = (volume) => ['stack_deploy', { stack: 'wiki', environment: 'local', content: file(volume) }];
    await mcp.fails(...again(''), /volume wiki_data, where the stack kb keeps \/data/);
    await mcp.ok('stack_control', { stack: 'kb', action: 'stop' });
    await mcp.fails(...again(''), /where the stack kb keeps/);
    assert.equal(view().stacks.wiki, undefined);
    await mcp.ok(...again('name: wiki_data'));
  });

  test("a Swarm stack is deleted although Portainer's docker command never ends", async (t) => {
    const { mcp, portainer, world, view } = await serveWorld(t, { version: '2.39' });
    const remove = portainer.routes['DELETE /stacks/:id'];
    portainer.routes['DELETE /stacks/:id'] = () => {
      portainer.routes['DELETE /stacks/:id'] = remove;
      world.send('DELETE', `${DOCKER}/services/queue_web`);
    };
    assert.match((await mcp.ok('stack_delete', { stack: 'queue' })).text, /^Deleted/);
    assert.equal(view().stacks.queue, undefined);
  });

  test('a Swarm stack is deleted although a task that is stopping still holds its network', async (t) => {
    const { mcp, portainer, view } = await serveWorld(t);
    const remove = portainer.routes['DELETE /stacks/:id'];
    const refusals = Array(2).fill(
      'failed to remove network queue_default: Error response from daemon: rpc error: code = FailedPrecondition desc = network m4vk is in use by task v0mf',
    );
    portainer.routes['DELETE /stacks/:id'] = (request) =>
      refusals.length > 0 ? reply(500, { message: refusals.pop() }) : remove(request);
    await mcp.ok('stack_delete', { stack: 'queue' });
    assert.deepEqual([refusals, view().stacks.queue], [[], undefined]);
  });

  test('a port that Podman lists for a stopped container is free', async (t) => {
    const { mcp, portainer, world, view } = await serveWorld(t);
    run(world, 'old', { PortBindings: { '80/tcp': [{ HostPort: '7070' }] } });
    const deploy = {
      stack: 'fresh',
      environment: 'local',
      type: 'compose',
      content: `services:\n  web:\n    image: ${APP}\n    ports: ["7070:80"]\n`,
    };
    await mcp.fails('stack_deploy', deploy, /7070, which the container old holds/);
    world.send('POST', `${DOCKER}/containers/old/stop`);
    const Ports = [{ PrivatePort: 80, PublicPort: 7070, Type: 'tcp' }];
    const key = Object.keys(portainer.routes).find((each) => /^GET .*docker\/containers\/json$/.test(each));
    const list = portainer.routes[key];
    portainer.routes[key] = async (request) =>
      (await list(request)).map((each) => (each.Names[0] === '/old' ? { ...each, Ports } : each));
    await mcp.ok('stack_deploy', deploy);
    assert.ok(view().hosts.local.containers['fresh-web-1']);
  });

  test('an image that has another id in the image store of the target counts as the same', async (t) => {
    const { mcp, world } = await serveWorld(t);
    const { local, other } = world.state.hosts;
    other.images = local.images.map((image, index) => ({
      ...structuredClone(image),
      Id: `sha256:${String(index).padStart(64, 'e')}`,
    }));
    assert.doesNotMatch((await mcp.ok(...move('shop'))).all, /has moved since| -> /);
  });

  test('a helper that only waits or reads has no time to stop, which Podman would sit out', async (t) => {
    const { mcp, portainer } = await serveWorld(t);
    await mcp.ok(...move('shop'));
    const helpers = portainer.requests.filter(({ query }) => query.get('name')?.startsWith('portainer-mcp-helper-'));
    const writes = ({ HostConfig }) =>
      HostConfig.Binds.length > 0 || HostConfig.Mounts.some(({ ReadOnly }) => !ReadOnly);
    const kinds = new Set(helpers.map(({ body }) => `${writes(body) ? 'writes' : 'reads'} ${body.StopTimeout}`));
    assert.deepEqual([...kinds].sort(), ['reads 0', 'writes undefined']);
  });

  test('a Swarm stack is renamed although the node still holds the subnet of its new network', async (t) => {
    const { mcp, portainer, view } = await serveWorld(t);
    const migrate = portainer.routes['POST /stacks/:id/migrate'];
    const refusals = Array(2).fill('deployment failed: invalid pool request: Pool overlaps with other one');
    portainer.routes['POST /stacks/:id/migrate'] = (request) =>
      refusals.length > 0 ? reply(500, { message: refusals.pop() }) : migrate(request);
    await mcp.ok(...rename('queue'));
    const { services } = view().hosts.local;
    assert.deepEqual([refusals, services.queue_web, services.kb_web.running.length > 0], [[], undefined, true]);
  });

  test('a Swarm stack that finds no node on the target runs again with its old spec', async (t) => {
    const { mcp, world, view } = await serveWorld(t);
    initSwarm(world.state, world.state.hosts.other);
    for (const { Spec } of world.state.hosts.other.swarm.nodes) Spec.Availability = 'drain';
    const specOf = () => world.send('GET', `${DOCKER}/services/queue_web`).Spec;
    const [spec, before] = [specOf(), view()];
    let answer = await mcp.call(...move('queue', 'other', { data: 'leave' }));
    const [, id] = /changes id=(\w+)/.exec(answer.all) ?? [];
    while (/^Still running/.test(answer.text)) answer = await mcp.call('changes', { id });
    assert.match(answer.all, /did not come up.*runs as before/s);
    assert.deepEqual([specOf(), view().stacks, view().hosts.other.services], [spec, before.stacks, {}]);
    assert.equal(view().hosts.local.services.queue_web.running.length, 2);
  });

  test('a rename that cannot work is refused, also as a dry run', async (t) => {
    const { mcp, world, view } = await serveWorld(t);
    run(world, 'proxy', { NetworkMode: 'shop_default' });
    run(world, 'reader', { Binds: ['blog_data:/in'] });
    const before = view();
    for (const dry_run of [true, false])
      for (const [stack, name, pattern] of [
        ['shop', 'blog', /named blog already/],
        ['shop', 'shop', /has that name already/],
        ['shop', 'my shop', /such as my-shop/],
        ['attic', 'kb', /is stopped/],
        ['board', 'kb', /cannot rename a Kubernetes stack/],
        ['shop', 'kb', /proxy uses the network shop_default/],
        ['blog', 'kb', /reader uses the data in the volume blog_data/],
      ])
        await mcp.fails(...rename(stack, name, { dry_run }), pattern);
    await mcp.fails('stack_control', { stack: 'shop', action: 'rename' }, /new_name/);
    assert.deepEqual(view(), before);
  });

  test('a network with a fixed name, and a volume, keep serving another container', async (t) => {
    const { mcp, world } = await serveWorld(t);
    run(world, 'proxy', { NetworkMode: 'shop_default', Binds: ['shop_uploads:/in'] });
    const edits = [{ find: '\nvolumes:', replace: '\nnetworks: {default: {name: shop_default}}\nvolumes:' }];
    await mcp.ok('stack_update', { stack: 'shop', edits });
    await mcp.ok(...rename('shop'));
    assert.equal(world.files('kb-web-1', '/uploads'), world.files('proxy', '/in'));
    const { Networks } = world.send('GET', `${DOCKER}/containers/kb-web-1/json`).NetworkSettings;
    assert.deepEqual(Object.keys(Networks), ['shop_default']);
  });

  test('an image that the target cannot get is refused before anything stops', async (t) => {
    const { mcp, world, view } = await serveWorld(t);
    const { Id } = world.send('GET', `${DOCKER}/images/${APP}/json`);
    world.send('POST', `${DOCKER}/images/${Id}/tag?repo=registry.test/missing&tag=1`);
    await mcp.ok('stack_update', { stack: 'shop', images: ['web=registry.test/missing:1'] });
    const before = view().hosts.local;
    for (const dry_run of [true, false]) await mcp.fails(...move('shop', 'other', { dry_run }), /neither other nor/);
    assert.deepEqual(view().hosts.local.containers, before.containers);
  });
});
