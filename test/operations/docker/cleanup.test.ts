import assert from 'node:assert/strict';
import { test } from 'node:test';
import { History } from '../../../src/operations/stacks/history/store.ts';
import { DOCKER } from '../../support/docker-routes.ts';
import { container, fakeEngine, shaOf } from '../../support/fake-engine.ts';
import { fixture, reply, serve } from '../../support/fake-portainer.ts';

const MIB = 2 ** 20;
const image = (name, { tagged = true, pulled = true, ...more } = {}) => ({
  Id: shaOf(name),
  RepoTags: tagged ? [`registry.test/${name}:1`] : ['<none>:<none>'],
  RepoDigests: pulled ? [`registry.test/${name}@${shaOf(`digest of ${name}`)}`] : [],
  ...{ Size: MIB, SharedSize: 0, Containers: 0 },
  ...more,
});
const STOPPED = { Id: 3, Name: 'wiki', Type: 2, EndpointId: 1, Status: 2, Env: [{ name: 'TAG', value: '1' }] };
const FILE = [
  '\uFEFFservices:',
  '  db:',
  '    image: registry.test/db:${TAG} # pinned',
  'volumes:',
  '  data:',
  '  shared: { external: true }',
  'networks:',
  '  proxy: { external: true, name: front }',
].join('\r\n');

function host(images, more = {}) {
  const volumes = ['wiki_data', 'shared', 'orphan'].map((Name) => ({ Name, UsageData: { Size: MIB, RefCount: 0 } }));
  const remove = ({ params }) => {
    const at = images.findIndex(({ Id, RepoTags }) => Id === params.name || RepoTags[0].endsWith(`/${params.name}`));
    return at < 0 ? reply(404, { message: 'No such image' }) : images.splice(at, 1);
  };
  return {
    ...fakeEngine([]),
    'GET /stacks': [STOPPED],
    'GET /stacks/3/file': { StackFileContent: FILE },
    [`GET ${DOCKER}/info`]: {},
    [`GET ${DOCKER}/images/json`]: () => images,
    [`GET ${DOCKER}/networks`]: ['bridge', 'front', 'spare'].map((Name) => ({ Id: Name, Name })),
    [`GET ${DOCKER}/system/df`]: () => ({
      LayersSize: images.length * MIB,
      Images: images,
      Volumes: volumes,
      BuildCache: [{ Size: 2 * MIB }, { Size: MIB, InUse: true }, { Size: MIB, Shared: true }],
    }),
    [`GET ${DOCKER}/distribution/registry.test/:name/json`]: ({ params }) =>
      params.name.startsWith('withdrawn')
        ? reply(404, { message: 'manifest unknown' })
        : reply(500, { message: 'no basic auth credentials' }),
    [`POST ${DOCKER}/build/prune`]: { SpaceReclaimed: 2 * MIB },
    [`DELETE ${DOCKER}/images/:name`]: remove,
    [`DELETE ${DOCKER}/images/registry.test/:name`]: remove,
    [`DELETE ${DOCKER}/:kind/:name`]: reply(204),
    ...more,
  };
}

const namesWhere = async (mcp, cleanup) =>
  (await mcp.ok('disk_usage')).rows
    .filter((row) => row.cleanup === cleanup)
    .map(({ name }) => name.replace(/^registry.test\/|:1$/g, ''));

test('cleanup keeps what stopped stacks and rollbacks need, and what no registry has', async (t) => {
  const images = [
    ...['unused', 'db', 'withdrawn', 'base'].map((name) => image(name)),
    ...['dangling', 'previous'].map((name) => image(name, { tagged: false })),
    image('built', { pulled: false, ParentId: shaOf('base') }),
    image('hidden', { Containers: 1 }),
  ];
  const { mcp, portainer } = await serve(t, host(images));
  const revision = fixture('history-v1/stacks/0adb148e31a02a85/7-1700000000/1.json');
  const history = new History({ stateDir: mcp.stateDir, revisions: 5, portainerUrl: portainer.url });
  const stack = { Id: 9, CreationDate: 1 };
  const snapshot = { ...revision, environmentId: 1, images: { app: { reference: 'app', id: shaOf('previous') } } };

  await history.record(stack, snapshot, {});

  const { notes, rows } = await mcp.ok('disk_usage');
  assert.match(notes, /frees 3MiB by default. include adds: images 1MiB, 1 network. Unused volumes hold 1MiB/);
  assert.equal(rows.find(({ name }) => name === 'wiki_data').note, 'needed by stopped stack wiki');
  await mcp.fails('cleanup', { volumes: ['orphan', 'shared'] }, /shared is needed by stopped stack wiki/);
  await mcp.fails('docker_remove', { kind: 'image', name: shaOf('previous') }, /rollback history.*force/);
  assert.match((await mcp.ok('cleanup', { dry_run: true })).text, /^Would free 3MiB/);
  assert.deepEqual(portainer.writes(), []);

  assert.match((await mcp.ok('cleanup')).text, /^Freed 3MiB on/);
  assert.equal(images.length, 7);
  await mcp.ok('cleanup', { include: ['images', 'networks'] });
  assert.deepEqual(
    images.map(({ Id }) => Id),
    ['db', 'withdrawn', 'base', 'previous', 'built', 'hidden'].map(shaOf),
  );
  const others = portainer.writes().filter(({ path }) => !/images|build/.test(path));
  assert.deepEqual(
    others.map(({ path }) => path),
    [`${DOCKER}/networks/spare`],
  );
});

for (const [why, routes] of Object.entries({
  'cannot be read': { 'GET /stacks/3/file': reply(500, { message: 'no such file' }) },
  'includes another': { 'GET /stacks/3/file': { StackFileContent: `include: [more.yml]\n${FILE.slice(1)}` } },
  'takes its tag from elsewhere': { 'GET /stacks': [{ ...STOPPED, Env: [] }] },
})) {
  test(`no tagged image goes while a stopped stack's file ${why}`, async (t) => {
    const { mcp } = await serve(t, host([image('db'), image('unused')], routes));
    assert.match(
      (await mcp.ok('cleanup', { include: ['images'], dry_run: true })).all,
      /^Would free 2MiB.*wiki may need it/s,
    );
  });
}

test("on Docker 29 with containerd's store, a digest alone does not prove that a registry has an image", async (t) => {
  const images = [image('public'), image('built')];
  const { mcp } = await serve(
    t,
    host(images, {
      [`GET ${DOCKER}/info`]: { DriverStatus: [['driver-type', 'io.containerd.snapshotter.v1']] },
      [`GET ${DOCKER}/system/df`]: { ImageUsage: { TotalSize: 2 * MIB, Items: images } },
      [`GET ${DOCKER}/distribution/${images[0].RepoDigests[0]}/json`]: { Descriptor: { digest: shaOf('x') } },
    }),
  );
  assert.deepEqual(await namesWhere(mcp, 'images'), ['public']);
});

test('a layer that only removed images share counts once, and one that stays not at all', async (t) => {
  const layers = { v1: ['os', 'deps', 'v1'], v2: ['os', 'deps', 'v2'], running: ['os', 'other'] };
  const images = [
    image('v1', { Size: 111 * MIB, SharedSize: 110 * MIB }),
    image('v2', { Size: 112 * MIB, SharedSize: 110 * MIB }),
    image('running', { Size: 150 * MIB, SharedSize: 100 * MIB, Containers: 1 }),
  ];
  const inspected = Object.entries(layers).map(([name, Layers]) => [
    `GET ${DOCKER}/images/${shaOf(name)}/json`,
    { RootFS: { Layers } },
  ]);
  const { mcp } = await serve(t, host(images, Object.fromEntries(inspected)));
  assert.match((await mcp.ok('disk_usage')).notes, /adds: images 13MiB/);
});

test("stopped containers go when asked, but not a stack's, Portainer, or one whose network another uses", async (t) => {
  const stopped = (name, more) => container(name, { State: { Status: 'exited' }, ...more });
  const compose = (oneOff) => ({
    Config: { Labels: { 'com.docker.compose.project': 'shop', 'com.docker.compose.oneoff': oneOff } },
  });
  const engine = fakeEngine([
    stopped('old'),
    stopped('shop-run', compose('True')),
    stopped('shop-db', compose('False')),
    stopped('portainer', { Config: { Image: 'portainer/portainer-ce' } }),
    stopped('vpn'),
    container('torrent', { HostConfig: { NetworkMode: 'container:vpn' } }),
  ]);
  const { mcp } = await serve(t, host([], engine));
  assert.deepEqual(await namesWhere(mcp, 'containers'), ['old', 'shop-run']);
});

test('a cleanup that frees nothing says what fills the disk, and what else could go', async (t) => {
  const images = [image('db'), image('unused')];
  const disk = { LayersSize: 2 * MIB, Images: images, Volumes: [] };
  const { mcp } = await serve(t, host(images, { [`GET ${DOCKER}/system/df`]: disk }));
  assert.match((await mcp.ok('cleanup')).all, /^Freed 0B.*On disk: images 2MiB.*include adds: images 1MiB, 1 network/s);
});

test('a standard user, who sees only some stacks, removes nothing', async (t) => {
  const images = [image('dangling', { tagged: false })];
  const { mcp } = await serve(
    t,
    host(images, {
      'GET /users/me': { Id: 2, Role: 2 },
    }),
  );
  await mcp.fails('cleanup', {}, /administrator/);
  assert.equal(images.length, 1);
});

test("a stopped Swarm stack's image is kept, though Swarm pulled it without its tag", async (t) => {
  const images = ['db', 'other'].map((name) => image(name, { tagged: false }));
  const { mcp } = await serve(t, host(images, { 'GET /stacks': [{ ...STOPPED, Type: 1 }] }));
  await mcp.ok('cleanup');
  assert.deepEqual(
    images.map(({ Id }) => Id),
    [shaOf('db')],
  );
});
