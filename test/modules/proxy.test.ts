import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { Refusal } from '../../src/base/errors.ts';
import { encodePath, guard, parseRawPath } from '../../src/operations/proxy/guard.ts';
import { route } from '../../src/portainer/route.ts';
import { DOCKER, recordedDocker } from '../support/docker-routes.ts';
import { environment, fixture, serve } from '../support/fake-portainer.ts';
import { seeded } from '../support/random.ts';

const ROUTES = {
  ...recordedDocker(),
  'GET /endpoints': fixture('portainer-2.43/endpoints.json'),
  'GET /endpoints/2/kubernetes/api/v1/pods': fixture('k8s-1.34/pods.json'),
  'GET /endpoints/2/kubernetes/api/v1/secrets': fixture('k8s-1.34/secrets.json'),
};

test('the documented selects work as written, with either spelling of the environment', async (t) => {
  const { mcp } = await serve(t, ROUTES);
  const environments = await mcp.ok('portainer_proxy', {
    path: '/endpoints',
    select: '[].{name:Name,running:Snapshots[0].RunningContainerCount}',
  });
  assert.deepEqual(environments.json.map(({ name, running }) => [name, running > 0]).slice(0, 2), [
    ['docker', true],
    ['k8s', false],
  ]);
  const select = `[?Labels."com.docker.compose.project"=='shop'].Names[0]`;
  const shop = await mcp.ok('docker_proxy', {
    environment_id: 1,
    method: 'GET',
    path: '/v1.41/containers/json',
    select,
  });
  assert.deepEqual(shop.json.sort(), ['/shop-db-1', '/shop-web-1']);
  const pods = await mcp.ok('kubernetes_proxy', {
    path: '/api/v1/pods',
    select: 'items[].{name:metadata.name,phase:status.phase}',
  });
  assert.deepEqual(Object.keys(pods.json[0]), ['name', 'phase']);
});

test('raw replies are masked, and lose managedFields and frame bytes', async (t) => {
  const { mcp } = await serve(t, ROUTES);
  assert.doesNotMatch((await mcp.ok('kubernetes_proxy', { path: '/api/v1/pods' })).text, /managedFields/);
  assert.match((await mcp.ok('kubernetes_proxy', { path: '/api/v1/secrets' })).text, /"password":"\[REDACTED\]"/);
  const { text } = await mcp.ok('docker_proxy', { environment: 'docker', path: '/containers/exited1/logs?stdout=1' });
  assert.equal(text, 'starting\nFATAL: bad password=[REDACTED]\n');
});

test('a wrong environment is an error', async (t) => {
  const { mcp } = await serve(t, ROUTES);
  await mcp.fails('docker_proxy', { environment: 'k8s', path: '/containers/json' }, /k8s is a kubernetes environment/);
  await mcp.fails('docker_proxy', { environment: 99, path: '/containers/json' }, /No environment is named "99"/);
  await mcp.fails('docker_proxy', { path: '/containers/json' }, /Several environments fit/);
  await mcp.fails('docker_proxy', { environment: 1, path: '/containers/x', method: 'DELETE' }, /only sends GET/);
});

test('routes that grant power, stream or leave the prefix are never sent', async (t) => {
  const { portainer, mcp } = await serve(t, {
    'GET /endpoints': [environment(1, 'local'), environment(2, 'k8s', { Type: 5 })],
  });
  const refused = {
    portainer_proxy: [
      '/websocket/exec',
      '/websocketx',
      '/api/kubernetes/config',
      '/kubernetes/%63onfig',
      '/endpoints/1/edge/status',
      '/endpoints/1/agent/docker/info',
      `${DOCKER}/containers/a/export`,
      '/templates/helm?repo=x',
      'http://127.0.0.1/stacks',
    ],
    docker_proxy: [
      '/../../../users',
      '/%2e%2e/x',
      '/%252e%252e/x',
      '//info',
      '/containers/a/archive',
      '/v1.41/v1.41/images/a/b/get',
      '/images/get/',
      '/swarm/unlockkey',
      '/v2/browse/get',
      '/containers/a/attach/ws',
      '/containers/a/logs?follow=1',
      '/info%3F',
    ],
    kubernetes_proxy: [
      '/api/v1/namespaces/a/pods/b/exec',
      '/api/v1/nodes/a/proxy/logs',
      '/api/v1/namespaces/a/services/b%2Fproxy',
      '/api/v1/pods?watch=true',
      '/api/v1/watch/pods',
    ],
  };
  for (const [tool, paths] of Object.entries(refused)) {
    for (const path of paths) await mcp.fails(tool, { path }, /refused|The path|never ends/);
  }
  assert.deepEqual(
    portainer.requests.filter(({ path }) => path !== '/endpoints'),
    [],
  );
});

test('read-only mode keeps to known routes, and PORTAINER_NO_PROXY removes the tools', async (t) => {
  const { mcp } = await serve(t, { 'GET /future': {} }, { PORTAINER_READ_ONLY: '1' });
  await mcp.fails('portainer_proxy', { path: '/future' }, /read-only/);
  await mcp.fails('proxy_write', {}, /switched off.*PORTAINER_READ_ONLY/);
  const without = await serve(t, {}, { PORTAINER_NO_PROXY: '1' });
  assert.deepEqual(
    (await without.mcp.client.listTools()).tools.filter(({ name }) => name.includes('proxy')),
    [],
  );
});

test('proxy_write refuses masks, and the stack update that deadlocks Portainer', async (t) => {
  const { portainer, mcp } = await serve(t, { 'GET /stacks/7': { Name: 'shop', Type: 3 }, 'PUT /stacks/7': { Id: 7 } });
  const put = (body) => ({ api: 'portainer', method: 'put', path: '/stacks/7', body });
  await mcp.fails('proxy_write', put({ StackName: 'shop', Env: [{ name: 'A', value: '[REDACTED]' }] }), /mask/);
  await mcp.fails('proxy_write', put('{"StackName":"shop","a":"\\u005bREDACTED\\u005d"}'), /mask/);
  for (const body of [{}, { StackName: 'other' }, { StackName: 'shop', stackname: '' }])
    await mcp.fails('proxy_write', put(body), /deadlocks/);
  assert.deepEqual(portainer.writes(), []);
  await mcp.ok('proxy_write', put('\uFEFFStackName: shop # kept\r\nPrune: true\r\n'));
  assert.deepEqual(portainer.writes()[0].body, { StackName: 'shop', Prune: true });
});

test('fuzz: a path that passes the guard is the one that Portainer routes, and a name stays one segment', () => {
  const pieces = [
    '/',
    '/',
    '/',
    '.',
    '..',
    '%2e',
    '%2F',
    '%25',
    '%',
    '?',
    '#',
    '\\',
    ' ',
    '\n',
    'é',
    '\ud800',
    'containers',
    'a',
    'export',
    'v1.41',
    ';',
  ];
  const unlessRefused = (attempt) => {
    try {
      return attempt();
    } catch (error) {
      assert.ok(error instanceof Refusal, error);
    }
  };
  const routed = (path) => decodeURIComponent(new URL(path, 'http://localhost').pathname);
  let passed = 0;
  for (let seed = 1; seed <= 20_000; seed++) {
    const random = seeded(seed);
    const given = Array.from({ length: random.int(1, 8) }, () => random.pick(pieces)).join('');
    const named = unlessRefused(() => route`/containers/${given}/json`);
    if (named) assert.deepEqual(routed(named).split('/'), ['', 'containers', given, 'json']);
    const path = unlessRefused(() => {
      const parsed = parseRawPath(given);
      guard({ ...parsed, path: DOCKER + parsed.path }, false);
      return DOCKER + parsed.path;
    });
    if (!path) continue;
    passed++;
    assert.equal(routed(encodePath(path)), path);
    assert.doesNotMatch(path, /\/containers\/[^/]+\/export\/?$|\/\.\.?(\/|$)|\/\//);
  }
  assert.ok(passed > 1000);
});

test("a Secret's annotations lose copies of its values, plain or packed", async (t) => {
  const annotations = {
    note: 'was CANARY-copy',
    'objectset.rio.cattle.io/applied': gzipSync('{"data":{"a":"a value that is long enough to pack"}}').toString(
      'base64',
    ),
  };
  const items = [{ metadata: { name: 'db', annotations }, type: 'Opaque', data: { a: btoa('CANARY-copy') } }];
  const { mcp } = await serve(t, {
    ...ROUTES,
    'GET /endpoints/2/kubernetes/api/v1/secrets': { kind: 'SecretList', items },
  });
  const { json } = await mcp.ok('kubernetes_proxy', {
    path: '/api/v1/secrets',
    select: 'items[0].metadata.annotations.*',
  });
  assert.deepEqual(json, ['[REDACTED]', '[REDACTED]']);
});

test("a pod's log loses a Secret's value, whatever the key and the variable are called", async (t) => {
  const namespace = '/endpoints/2/kubernetes/api/v1/namespaces/shop';
  const env = [{ name: 'DB', valueFrom: { secretKeyRef: { name: 'app', key: 'db' } } }];
  const { mcp } = await serve(t, {
    ...ROUTES,
    [`GET ${namespace}/pods/api`]: {
      metadata: { name: 'api', namespace: 'shop' },
      spec: { containers: [{ name: 'app', image: 'web', env }] },
    },
    [`GET ${namespace}/secrets/app`]: {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'app' },
      data: { db: btoa('CANARY-plain') },
    },
    [`GET ${namespace}/pods/api/log`]: 'DB=CANARY-plain',
  });
  assert.equal(
    (await mcp.ok('kubernetes_proxy', { path: '/api/v1/namespaces/shop/pods/api/log' })).text,
    'DB=[REDACTED]',
  );
});
