import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import * as z from 'zod';
import { registryOf } from './support/in-process.ts';
import { writeCalls } from './support/world/calls.ts';
import { createWorld, describeState, seededWorld, VERSIONS } from './support/world/index.ts';
import { deployment } from './support/world/seed.ts';

test('a new tool gets its calls from the vocabulary', () => {
  const input = {
    container: z.string(),
    new_name: z.string(),
    action: z.enum(['start', 'stop']),
    pull: z.boolean().optional(),
  };
  const registry = registryOf({}, (server) =>
    server.registerTool('container_rename', { title: '', description: '', effect: 'write', input }, async () => {}),
  );
  assert.deepEqual(
    [...writeCalls(registry)].map(({ args }) => args),
    [
      { container: 'idle', new_name: 'renamed', action: 'start' },
      { container: 'web', new_name: 'renamed', action: 'stop' },
      { container: 'idle', new_name: 'renamed', action: 'start', pull: true },
    ],
  );
});

describe('the world', () => {
  const DOCKER = '/endpoints/1/docker';
  const SHOP = '/stacks/1?endpointId=1';
  const shopWith = ({ send }, from, to) => ({
    StackFileContent: send('GET', '/stacks/1/file').StackFileContent.replace(from, to),
    Env: send('GET', '/stacks/1').Env,
  });

  test('shares no state with another', () => {
    const [one, other] = [seededWorld(), seededWorld()];
    one.files('web', '/data')['notes.txt'] = 'changed';
    assert.deepEqual(describeState(other.state).hosts.local.containers.web.mounts['/data'].files, {
      'notes.txt': 'kept by web',
    });
    assert.notDeepEqual(describeState(one.state), describeState(other.state));
  });

  test('is described without ids, and with its duplicates', () => {
    const [direct, roundabout] = [createWorld(), createWorld()];
    const body = { Name: 'app', StackFileContent: 'services: { db: { image: "registry.test/db:1" } }' };
    const create = ({ send }) => send('POST', '/stacks/create/standalone/string?endpointId=1', body);
    roundabout.send('DELETE', `/stacks/${create(roundabout).Id}?endpointId=1`);
    roundabout.send('DELETE', `${DOCKER}/volumes/${roundabout.state.hosts.local.volumes[0].Name}`);
    for (const world of [direct, roundabout]) create(world);
    assert.deepEqual(describeState(roundabout.state), describeState(direct.state));
    for (const Name of ['twin', 'twin']) direct.send('POST', '/endpoint_groups', { Name });
    assert.deepEqual(Object.keys(describeState(direct.state).groups), ['Unassigned', 'twin', 'twin (2)']);
  });

  test('answers a repeated request as the real servers do', () => {
    const { request, send } = seededWorld();
    const hello = '/endpoints/3/kubernetes/apis/apps/v1/namespaces/apps/deployments/hello';
    const [service, live] = [send('GET', `${DOCKER}/services/api`), send('GET', hello)];
    for (const [second, ...sent] of [
      [304, 'POST', `${DOCKER}/containers/idle/start`],
      [409, 'POST', `${DOCKER}/containers/create?name=fresh`, { Image: 'registry.test/app:1' }],
      [404, 'DELETE', `${DOCKER}/volumes/spare`],
      [500, 'POST', `${DOCKER}/services/api/update?version=${service.Version.Index}`, service.Spec],
      [409, 'PUT', hello, { ...live, spec: { ...live.spec, replicas: 1 } }],
      [409, 'POST', '/teams', { Name: 'fresh' }],
      [400, 'POST', '/stacks/1/stop?endpointId=1'],
    ]) {
      send(...sent);
      assert.equal(request(...sent).status, second, sent[1]);
    }
  });

  for (const version of VERSIONS) {
    test(`recreates only the service that changed, with new anonymous volumes, on ${version}`, () => {
      const world = seededWorld({ version });
      const { Id } = world.send('GET', `${DOCKER}/containers/shop-web-1/json`);
      world.send('PUT', SHOP, shopWith(world, 'db:1', 'db:2'));
      assert.equal(world.send('GET', `${DOCKER}/containers/shop-web-1/json`).Id, Id);
      assert.deepEqual(world.files('shop-db-1', '/var/lib/db'), {});
      assert.deepEqual(describeState(world.state).hosts.local.looseVolumes, [{ 'orders.db': 'three orders' }]);
    });
  }

  test('removes every container when a deploy fails on 2.39', () => {
    const world = seededWorld({ version: '2.39' });
    assert.equal(world.request('PUT', SHOP, shopWith(world, 'db:1', 'missing:1')).status, 500);
    const { hosts, stacks } = describeState(world.state);
    assert.deepEqual(
      Object.keys(hosts.local.containers).filter((name) => name.startsWith('shop-')),
      [],
    );
    assert.deepEqual(stacks.shop, describeState(seededWorld({ version: '2.39' }).state).stacks.shop);
  });

  test('fails later on 2.43, with the old file and the new variables', () => {
    const world = seededWorld();
    const body = { StackFileContent: shopWith(world, 'db:1', 'missing:1').StackFileContent };
    assert.equal(world.request('PUT', SHOP, body).body.Status, 3);
    assert.equal(world.request('PUT', SHOP, body).status, 409);
    assert.equal(world.request('GET', '/stacks/1').body.Status, 4);
    const { hosts, stacks } = describeState(world.state);
    assert.match(stacks.shop.file, /db:1/);
    assert.equal(stacks.shop.variables, undefined);
    assert.equal(hosts.local.containers['shop-db-1'].state, 'running');
  });

  test("removes what an apply leaves out, but not another manager's fields", () => {
    const { send } = seededWorld();
    const apply = (manager, text) =>
      send(
        'PATCH',
        `/endpoints/3/kubernetes/apis/apps/v1/namespaces/apps/deployments/hello?fieldManager=${manager}`,
        text,
        {
          'content-type': 'application/apply-patch+yaml',
        },
      );
    apply('other', deployment('hello').replace('EXTRA', 'THEIRS'));
    const { spec } = apply('kubectl', deployment('hello').replace(/ +env:.*/s, ''));
    assert.deepEqual(
      spec.template.spec.containers[0].env.map(({ name }) => name),
      ['MODE', 'THEIRS'],
    );
  });

  test('copies files between containers as archives', () => {
    const world = seededWorld();
    world.send(
      'PUT',
      `${DOCKER}/containers/blog-web-1/archive?path=/`,
      world.send('GET', `${DOCKER}/containers/web/archive?path=/data`).toString(),
    );
    assert.deepEqual(world.files('blog-web-1', '/data'), { 'post.md': 'a first post', 'notes.txt': 'kept by web' });
  });
});
