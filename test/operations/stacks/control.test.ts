import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../../support/client.ts';
import { serveWorld, VERSIONS } from '../../support/world/index.ts';
import { APP, seededWorld } from '../../support/world/seed.ts';
import { initSwarm } from '../../support/world/swarm.ts';
import { wiredServer } from '../../support/world/wired.ts';

const DOCKER = '/endpoints/1/docker';
const control = (stack, action, more = {}) => ['stack_control', { stack, action, ...more }];
const toOther = (stack, data) => control(stack, 'migrate', { target_environment: 'other', data });

/** The state of each of a stack's containers on a host. */
const states = (view, stack, host = 'local') =>
  Object.fromEntries(
    Object.entries(view().hosts[host].containers).flatMap(([name, { state }]) =>
      name.startsWith(stack) ? [[name, state]] : [],
    ),
  );
const SHOP_RUNS = { 'shop-db-1': 'running', 'shop-web-1': 'running' };

describe('stack_control', { concurrency: true }, () => {
  for (const version of VERSIONS) {
    const on = (name, run) => test(`${name}, on ${version}`, async (t) => run(await serveWorld(t, { version })));

    on('a stop and a start keep the variables and the data in named volumes', async ({ mcp, view, world }) => {
      const { variables } = view().stacks.shop;
      await mcp.ok(...control('shop', 'stop'));
      assert.deepEqual([view().stacks.shop.status, states(view, 'shop')], ['stopped', {}]);
      assert.match((await mcp.ok(...control('shop', 'stop'))).text, /stopped already/);
      await mcp.ok(...control('shop', 'start'));
      assert.deepEqual([view().stacks.shop.status, states(view, 'shop')], ['active', SHOP_RUNS]);
      assert.deepEqual(view().stacks.shop.variables, variables);
      assert.deepEqual(world.files('shop-web-1', '/uploads'), { 'logo.png': 'a logo' });
    });

    on('a Swarm stack stops and starts', async ({ mcp, view }) => {
      await mcp.ok(...control('queue', 'stop'));
      assert.deepEqual([view().stacks.queue.status, view().hosts.local.services.queue_web], ['stopped', undefined]);
      await mcp.ok(...control('queue', 'start'));
      assert.equal(view().stacks.queue.status, 'active');
      assert.deepEqual(view().hosts.local.services.queue_web.running, Array(2).fill(`${APP} on node-1`));
    });

    on(
      'a start brings up a container that was stopped by hand, and leaves the others',
      async ({ mcp, view, world }) => {
        const db = world.send('GET', `${DOCKER}/containers/shop-db-1/json`);
        world.send('POST', `${DOCKER}/containers/shop-web-1/stop`);
        await mcp.ok(...control('shop', 'start'));
        assert.deepEqual(states(view, 'shop'), SHOP_RUNS);
        assert.deepEqual(world.send('GET', `${DOCKER}/containers/shop-db-1/json`), db);
      },
    );

    on('a git stack that was stopped by hand starts at the commit that it ran', async ({ mcp, view, world }) => {
      const before = view().stacks.blog;
      world.send('POST', `${DOCKER}/containers/blog-web-1/stop`);
      await mcp.ok(...control('blog', 'start'));
      assert.deepEqual([view().stacks.blog, states(view, 'blog')], [before, { 'blog-web-1': 'running' }]);
    });

    on('a start that fails says why', async ({ mcp, view, world }) => {
      world.send('POST', '/stacks/1/stop?endpointId=1');
      world.state.hosts.local.busyPorts.push(8081);
      await mcp.fails(...control('shop', 'start'), /address already in use.*as it was, stopped/s);
      assert.notEqual(view().stacks.shop.status, 'active');
      assert.notEqual(states(view, 'shop')['shop-web-1'], 'running');
    });

    on('a migration moves the stack with its file, variables and owners', async ({ mcp, view }) => {
      const before = view().stacks.blog;
      await mcp.ok(...toOther('blog', 'copy'));
      assert.deepEqual(view().stacks.blog, { ...before, environment: 'other' });
      assert.deepEqual([states(view, 'blog'), states(view, 'blog', 'other')], [{}, { 'blog-web-1': 'running' }]);
    });

    on('a migration asks about data, and takes it along', async ({ mcp, world }) => {
      const data = (host) =>
        Object.values(world.state.hosts[host].containers.find(({ Name }) => Name === '/shop-db-1').Mounts).map(
          ({ Destination }) => ({ ...world.files('shop-db-1', Destination, host) }),
        );
      const before = data('local');
      assert.notDeepEqual(before[0], {});
      await mcp.fails(...toOther('shop'), /data: "copy"/);
      await mcp.ok(...toOther('shop', 'copy'));
      assert.deepEqual(data('other'), before);
    });

    on('a migration that fails leaves the stack running where it was', async ({ mcp, view, world }) => {
      world.state.hosts.other.busyPorts.push(8081);
      await mcp.fails(...toOther('shop', 'copy'), /address already in use/);
      assert.equal(view().stacks.shop.environment, 'local');
      assert.deepEqual([states(view, 'shop'), states(view, 'shop', 'other')], [SHOP_RUNS, {}]);
    });
  }

  test('a start of a running stack sends nothing', async (t) => {
    const { mcp, portainer } = await serveWorld(t);
    assert.match((await mcp.ok(...control('shop', 'start'))).text, /running already/);
    assert.deepEqual(portainer.writes(), []);
  });

  test('a restart keeps the containers, and starts each after what it depends on', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    const inspect = (name) => world.send('GET', `${DOCKER}/containers/shop-${name}-1/json`);
    const [before, old] = [view(), ['db', 'web'].map(inspect)];
    await mcp.ok(...control('shop', 'restart'));
    // The world never gives two starts the same stamp, so the stamps tell the order.
    const starts = [...old, ...['web', 'db'].map(inspect)].map(({ Id, State }) => [State.StartedAt, Id]);
    const order = [...new Map(starts.sort()).values()];
    assert.deepEqual(
      order,
      [...old, ...old].map(({ Id }) => Id),
    );
    assert.deepEqual(view(), before);
  });

  test('a restart replaces the tasks of a Swarm stack, and no others', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    const tasks = (service) =>
      world.send('GET', `${DOCKER}/tasks?filters={"service":["${service}"]}`).map(({ ID }) => ID);
    const [before, own, others] = [view(), tasks('queue_web'), tasks('api')];
    await mcp.ok(...control('queue', 'restart'));
    assert.deepEqual([tasks('queue_web').filter((id) => own.includes(id)), tasks('api')], [[], others]);
    assert.deepEqual(view(), before);
  });

  test('a restart replaces the pods of a Kubernetes stack, and no others', async (t) => {
    const { mcp, world } = await serveWorld(t);
    const pods = (app) =>
      world
        .send('GET', `/endpoints/3/kubernetes/api/v1/pods?labelSelector=app=${app}`)
        .items.map(({ metadata }) => metadata.uid);
    const [own, others] = [pods('board'), pods('hello')];
    await mcp.ok(...control('board', 'restart'));
    assert.deepEqual([pods('board').filter((uid) => !own.includes(uid)).length, pods('hello')], [2, others]);
  });

  test('a Swarm stack migrates to another Swarm', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    initSwarm(world.state, world.state.hosts.other);
    await mcp.fails(...toOther('queue', 'copy'), /cannot be copied: Swarm may run it on any node of other/);
    await mcp.ok(...toOther('queue', 'leave'));
    const { stacks, hosts } = view();
    assert.deepEqual([stacks.queue.environment, hosts.local.services.queue_web], ['other', undefined]);
    assert.equal(hosts.other.services.queue_web.running.length, 2);
    assert.equal(world.state.stacks.find(({ Name }) => Name === 'queue').SwarmId, world.state.hosts.other.swarm.ID);
  });

  test('a migration ties an orphan to an environment, stopped unless it runs there', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    world.send('DELETE', '/endpoints/1');
    world.send('POST', '/endpoints', { Name: 'again', EndpointCreationType: 1 });
    await mcp.ok(...control('shop', 'migrate', { target_environment: 'again' }));
    await mcp.ok(...toOther('blog', 'copy'));
    const { shop, blog } = view().stacks;
    assert.deepEqual(
      [shop.environment, shop.status, blog.environment, blog.status],
      ['again', 'active', 'other', 'stopped'],
    );
  });

  test('what cannot work is refused, and changes nothing', async (t) => {
    const { mcp, view, world } = await serveWorld(t);
    const StackFileContent = `services: { web: { image: "${APP}", ports: ["8081:80"] } }`;
    world.send('POST', '/stacks/create/standalone/string?endpointId=2', { Name: 'blog', StackFileContent });
    const before = view();
    await mcp.fails(...control('board', 'stop'), /cannot stop a Kubernetes stack/);
    await mcp.fails(...control('attic', 'restart'), /is stopped/);
    await mcp.fails(...control('shop', 'migrate'), /target_environment/);
    await mcp.fails(...control('shop', 'migrate', { target_environment: 'local' }), /there already/);
    await mcp.fails(...toOther('shop'), /port 8081/);
    await mcp.fails(...toOther('queue'), /not a Swarm manager/);
    await mcp.fails(
      ...control('blog', 'migrate', { environment: 'local', target_environment: 'other' }),
      /named blog already/,
    );
    assert.deepEqual(view(), before);
  });
});

test("a Swarm stack's stop ends once its network has gone, which a start would take for its own", async () => {
  const world = seededWorld();
  const server = await wiredServer(world, scratchDirectory());
  const network = world.send('GET', `${DOCKER}/networks`).find(({ Name }) => Name === 'queue_default');
  let lingers = 0;
  server.intercept = ({ path }, pass) => {
    if (path.endsWith('/stop')) lingers = 3;
    return path.endsWith('/networks') && lingers-- > 0 ? { status: 200, body: [network] } : pass();
  };
  assert.match((await server.call(...control('queue', 'stop'))).text, /^Stopped/);
  assert.equal(lingers, -1);
});
