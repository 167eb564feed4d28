// The registries here are mocks on loopback, under names that no real one has.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runInCall } from '../../../src/base/call.ts';
import { parseImage } from '../../../src/base/image-reference.ts';
import { loadConfig } from '../../../src/config.ts';
import { createContext } from '../../../src/context.ts';
import { imageUpdates } from '../../../src/operations/images/updates.ts';
import { Registries } from '../../../src/portainer/docker/registry.ts';
import { vetChange } from '../../../src/portainer/limits/requests.ts';
import { DOCKER } from '../../support/docker-routes.ts';
import { container, fakeEngine, shaOf } from '../../support/fake-engine.ts';
import { environment, fakePortainer, reply } from '../../support/fake-portainer.ts';
import { httpProxy } from '../../support/forward-proxy.ts';

const digest = (version) => ({ 'docker-content-digest': shaOf(version) });

function inRead(work) {
  const call = {
    effect: 'read',
    apiKey: 'ptr_CANARY',
    dueAt: Date.now() + 45_000,
    concealed: new Set(),
    notes: new Set(),
  };
  return runInCall(call, new AbortController().signal, work);
}

/** Checks containers that run `images`, each pulled at the digest of "old". */
async function check(t, images, { registryRoutes = {}, engineRoutes = {}, realm, variables } = {}) {
  const registry = await fakePortainer({ 'GET /token': { token: 'anonymous' } });
  const challenge = { 'www-authenticate': `Bearer realm="${realm ?? `${registry.url}/token`}",service="mock"` };
  for (const [key, route] of Object.entries(registryRoutes)) {
    registry.routes[key] = (request) =>
      request.headers.authorization === 'Bearer anonymous'
        ? (route.call?.(null, request) ?? route)
        : reply(401, '', challenge);
  }
  const portainer = await fakePortainer({
    ...fakeEngine(images.map((Image, index) => container(`c${index}`, { Image: shaOf(Image), Config: { Image } }))),
    [`GET ${DOCKER}/images/json`]: images.map((image) => ({
      Id: shaOf(image),
      RepoDigests: image.includes('built') ? [] : [`${image.split(/[:@]/)[0]}@${shaOf('old')}`],
    })),
    ...engineRoutes,
  });
  t.after(() => [registry, portainer].map((server) => server.close()));
  const settings = {
    PORTAINER_URL: portainer.url,
    PORTAINER_API_KEY: 'ptr_CANARY',
    PORTAINER_HEADERS: '{"x-gate":"CANARY-gate"}',
    ...(await variables?.({ registry, portainer })),
  };
  const ctx = createContext(loadConfig(settings), vetChange);
  const registries = new Registries(ctx, new Map([['public.test', { origin: registry.url }]]));
  const { rows, notes } = await inRead(() => imageUpdates(ctx, {}, registries));
  const asked = portainer.requests.filter(({ path }) => path.includes('/distribution/'));
  return { rows, notes: notes.filter(Boolean).join(), registry, asked };
}

test('a well-known registry is asked once for each image, anonymously, by HEAD', async (t) => {
  const { rows, registry, asked } = await check(
    t,
    ['public.test/app:1.2.0', 'public.test/app:1.2.0', 'public.test/db:latest'],
    {
      registryRoutes: {
        'HEAD /v2/app/manifests/1.2.0': reply(200, '', digest('old')),
        'HEAD /v2/db/manifests/latest': reply(200, '', digest('new')),
        'GET /v2/app/tags/list': ({ query }) =>
          query.has('last')
            ? { tags: ['2.0.0'] }
            : reply(200, { tags: ['1.2.1', 'latest'] }, { link: '</v2/app/tags/list?last=latest&n=1000>; rel="next"' }),
      },
    },
  );
  assert.deepEqual(
    rows.map(({ image, status, newer_tags, used_by }) => [image, status, newer_tags, used_by]),
    [
      ['public.test/db:latest', 'outdated', [], 'c2'],
      ['public.test/app:1.2.0', 'current', ['1.2.1', '2.0.0'], 'c0, c1'],
    ],
  );
  const manifests = registry.requests.filter(
    ({ path, headers }) => path.includes('manifests') && headers.authorization,
  );
  assert.deepEqual([manifests.map(({ method }) => method), asked], [['HEAD', 'HEAD'], []]);
  assert.doesNotMatch(JSON.stringify(registry.requests), /CANARY/);
});

test('the engine answers for other registries, and when the direct request fails', async (t) => {
  const images = [
    'public.test/limited:latest',
    'own.test/app:3',
    'own.test/private:1',
    'own.test/built:1',
    `own.test/pinned@${shaOf('old')}`,
  ];
  const { rows, asked, notes } = await check(t, images, {
    registryRoutes: { 'HEAD /v2/limited/manifests/latest': reply(429) },
    engineRoutes: {
      [`GET ${DOCKER}/distribution/${images[0]}/json`]: { Descriptor: { digest: shaOf('new') } },
      [`GET ${DOCKER}/distribution/${images[1]}/json`]: { Descriptor: { digest: shaOf('old') } },
      [`GET ${DOCKER}/distribution/${images[2]}/json`]: reply(500, { message: 'no basic auth credentials' }),
    },
  });
  const lines = rows.map(({ used_by, status, reason = '' }) => `${used_by} ${status} ${reason.slice(0, 12)}`.trim());
  assert.deepEqual(lines.sort(), [
    'c0 outdated',
    'c1 current',
    'c2 unknown private or n',
    'c3 unknown built or loa',
    'c4 unknown pinned to an',
  ]);
  assert.match(notes, /images of own\.test, newer tags cannot be seen/);
  assert.equal(asked.length, 3);
});

test('Podman says that it cannot ask a registry, and Docker beside it still asks', async (t) => {
  const image = 'own.test/app:latest';
  const path = `distribution/${image}/json`;
  const alone = await check(t, [image], { engineRoutes: { [`GET ${DOCKER}/${path}`]: reply(404, 'Not Found\n') } });
  assert.match(alone.rows[0].reason, /^Podman cannot ask its registry: .*with pull/);

  const portainer = await fakePortainer({
    [`GET /endpoints/1/docker/${path}`]: reply(404, 'Not Found\n'),
    [`GET /endpoints/2/docker/${path}`]: { Descriptor: { digest: shaOf('new') } },
  });
  t.after(() => portainer.close());
  const ctx = createContext(loadConfig({ PORTAINER_URL: portainer.url, PORTAINER_API_KEY: 'ptr_CANARY' }), vetChange);
  const registries = new Registries(ctx, new Map());
  const hosts = [environment(1, 'podman'), environment(2, 'docker')];
  const [onPodman, onDocker] = await inRead(() =>
    Promise.all(hosts.map((host) => registries.lookUp(host, parseImage(image)))),
  );
  assert.deepEqual([onPodman.problem, onDocker], ['unasked', { digest: shaOf('new') }]);
});

test('a token service on another host is not contacted', async (t) => {
  const elsewhere = await fakePortainer();
  t.after(() => elsewhere.close());
  const registryRoutes = { 'HEAD /v2/app/manifests/latest': reply(200, '', digest('old')) };
  const { asked } = await check(t, ['public.test/app'], { registryRoutes, realm: `${elsewhere.url}/token` });
  assert.deepEqual([elsewhere.requests.length, asked.length], [0, 1]);
});

test('a registry is asked through the proxy, though NO_PROXY names Portainer', async (t) => {
  let proxy;
  const { rows, registry } = await check(t, ['public.test/app'], {
    registryRoutes: { 'HEAD /v2/app/manifests/latest': reply(200, '', digest('new')) },
    async variables({ registry, portainer }) {
      proxy = await httpProxy(t, registry);
      return { HTTP_PROXY: proxy.url, NO_PROXY: new URL(portainer.url).host };
    },
  });
  assert.equal(rows[0].status, 'outdated');
  assert.deepEqual([proxy.seen.length, registry.requests.length], [3, 3]);
  assert.ok(registry.requests.every(({ headers }) => headers['user-agent'].startsWith('portainer-mcp/')));
});

test('a far tag is offered only if it is what latest stands for', async (t) => {
  const at = (name, tag, version) => ({ [`HEAD /v2/${name}/manifests/${tag}`]: reply(200, '', digest(version)) });
  const { rows } = await check(t, ['public.test/home:0.118.5', 'public.test/torrent:5.1.0'], {
    registryRoutes: {
      'GET /v2/home/tags/list': { tags: ['0.118.5', '2020.12.0', '2026.9.1', 'latest'] },
      'GET /v2/torrent/tags/list': { tags: ['20.04.1', '5.1.0', '6.0.0', 'latest'] },
      ...{ ...at('home', '0.118.5', 'old'), ...at('home', '2026.9.1', 'new'), ...at('home', 'latest', 'new') },
      ...{ ...at('torrent', '5.1.0', 'old'), ...at('torrent', '20.04.1', 'stray'), ...at('torrent', 'latest', 'new') },
    },
  });
  assert.deepEqual(
    rows.map(({ newer_tags }) => newer_tags),
    [['2026.9.1'], ['6.0.0']],
  );
});

test("the version and the source come from the image's labels, but not from its base's", async (t) => {
  const oci = (labels) =>
    Object.fromEntries(Object.entries(labels).map(([key, value]) => [`org.opencontainers.image.${key}`, value]));
  const labelled = {
    'own.test/a': oci({ version: '1.4.2', source: 'https://git.test/a', 'ref.name': 'ubuntu' }),
    'own.test/b': oci({ version: '24.04', source: 'not a link', 'ref.name': 'ubuntu' }),
    'own.test/c': { 'org.label-schema.version': '3', 'org.label-schema.vcs-url': 'https://git.test/c' },
    'own.test/d': null,
  };
  const listed = Object.entries(labelled).map(([name, Labels]) => ({ Id: shaOf(name), Labels }));
  const { rows } = await check(t, Object.keys(labelled), { engineRoutes: { [`GET ${DOCKER}/images/json`]: listed } });
  assert.deepEqual(
    rows.map(({ version, source }) => [version, source]),
    [
      ['1.4.2', 'https://git.test/a'],
      [undefined, undefined],
      ['3', 'https://git.test/c'],
      [undefined, undefined],
    ],
  );
});

test('under the containerd store, where a local build has a digest, no pull over it is advised', async (t) => {
  const name = 'public.test/app:1.0';
  const at = (reference) => `HEAD /v2/app/manifests/${reference}`;
  const checkWhere = (isPublished) =>
    check(t, [name], {
      registryRoutes: {
        [at('1.0')]: reply(200, '', digest('new')),
        [at(shaOf(name))]: isPublished ? reply(200, '', digest(name)) : reply(404),
        'GET /v2/app/tags/list': { tags: ['1.0', '1.1'] },
      },
      engineRoutes: {
        [`GET ${DOCKER}/info`]: { DriverStatus: [['driver-type', 'io.containerd.snapshotter.v1']] },
        [`GET ${DOCKER}/images/json`]: [
          { Id: shaOf(name), RepoTags: [name], RepoDigests: [`public.test/app@${shaOf(name)}`] },
        ],
        [`GET ${DOCKER}/distribution/public.test/:image/json`]: reply(404, { message: 'manifest unknown' }),
      },
    });
  const [built, pulled] = [await checkWhere(false), await checkWhere(true)];
  assert.deepEqual([built.rows[0].status, built.rows[0].newer_tags], ['unknown', []]);
  assert.doesNotMatch(built.notes, /pull/);
  assert.deepEqual([pulled.rows[0].status, pulled.rows[0].newer_tags], ['outdated', ['1.1']]);
});

test('nor over a build that has taken the tag since the container started', async (t) => {
  const name = 'public.test/app:1.0';
  const running = fakeEngine([container('c0', { Image: shaOf(name), Config: { Image: name } })]);
  const list = `GET ${DOCKER}/containers/json`;
  const { rows, notes } = await check(t, [name], {
    engineRoutes: {
      [list]: (request) =>
        (running[list].call?.(null, request) ?? running[list]).map((each) => ({ ...each, Image: shaOf(name) })),
      [`GET ${DOCKER}/images/json`]: [{ Id: shaOf(name) }, { Id: shaOf('rebuilt'), RepoTags: [name] }],
    },
  });
  assert.match(rows[0].reason, /newer build is on the host/);
  assert.doesNotMatch(notes, /pull/);
});
