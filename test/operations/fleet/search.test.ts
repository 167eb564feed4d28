import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { tagAge } from '../../../src/operations/fleet/match.ts';
import { environment, reply, serve } from '../../support/fake-portainer.ts';
import {
  clusterRoutes,
  container,
  deployment,
  dockerRoutes,
  edgeDevice,
  NO_STACKS,
  object,
  pod,
  serveHost,
  service,
  swarmService,
} from './builders.ts';

const names = async (mcp, args) => (await mcp.ok('fleet_search', args)).rows.map(({ name }) => name);

function serveMixedFleet(t) {
  return serve(t, {
    ...NO_STACKS,
    'GET /endpoints': [
      environment(1, 'home'),
      environment(2, 'k8s', { Type: 5 }),
      environment(3, 'dead', { Type: 2 }),
      edgeDevice(4, 'shop'),
    ],
    'GET /stacks': [
      {
        Id: 1,
        Name: 'wiki',
        Type: 2,
        EndpointId: 1,
        Status: 2,
        Env: [{ name: 'SMTP_PASSWORD', value: 'CANARY-stack' }],
      },
    ],
    ...dockerRoutes({
      1: {
        containers: [
          container('proxy', {
            of: 'front/proxy',
            image: 'nginx:1.24-alpine',
            ports: [8080],
            labels: { 'traefik.rule': 'Host(`a.example`)' },
          }),
          container('floating', {
            image: 'nginx',
            ports: [8081],
            volumes: ['site-data'],
            env: ['SMTP_PASSWORD=CANARY-env'],
          }),
          container('new', { image: 'docker.io/library/nginx:1.27.1' }),
          container('retagged', { image: 'bitnami/nginx:1.20', listedImage: `sha256:${'a'.repeat(64)}` }),
          container('exporter', { image: 'nginx/nginx-prometheus-exporter:0.11' }),
          container('asleep', { exit: 0, ports: [8082] }),
        ],
        services: [
          swarmService('lb', ['running'], {
            image: `nginx:1.18@sha256:${'b'.repeat(64)}`,
            Endpoint: { Ports: [{ Protocol: 'tcp', TargetPort: 80, PublishedPort: 8083 }] },
          }),
        ],
      },
      3: () => reply(502, { message: 'Proxy failure' }),
    }),
    ...clusterRoutes({
      deployments: [
        deployment('web', {
          image: 'nginx:1.26',
          env: [{ name: 'SMTP_PASSWORD', value: 'CANARY-k8s' }],
          volumes: [{ persistentVolumeClaim: { claimName: 'site-data' } }],
        }),
      ],
      pods: [pod('web-old', 'Deployment/web', { image: 'nginx:1.22' })],
      services: [service('web', 'web', { type: 'NodePort', ports: [{ port: 80, nodePort: 30080 }] })],
      ingresses: [
        object('site', { spec: { rules: [{ host: 'shop.test' }], defaultBackend: { service: { name: 'web' } } } }),
      ],
    }),
  });
}

describe('fleet_search', () => {
  it('finds older versions across platforms, and marks what it cannot know', async (t) => {
    const { mcp } = await serveMixedFleet(t);
    const { rows, notes } = await mcp.ok('fleet_search', { query: 'nginx', version_below: '1.25' });
    assert.deepEqual(
      rows.map((row) => `${row.environment} ${row.name} ${row.image} ${row.version}`),
      [
        'home container/proxy nginx:1.24-alpine older',
        'home container/retagged bitnami/nginx:1.20 older',
        'home service/lb nginx:1.18 older',
        'k8s deployment/web nginx:1.22 older',
        'home container/floating nginx unknown',
      ],
    );
    for (const note of [
      /unknown: dead \(unreachable\)/,
      /unknown: shop \(containers/,
      /shop \(10m old\)/,
      /2 not older/,
      /Not compared.*prometheus-exporter/,
    ])
      assert.match(notes, note);
  });

  it('names the owner of a port, and a free one past stopped containers and Swarm services', async (t) => {
    const { mcp } = await serveMixedFleet(t);
    const { rows, notes } = await mcp.ok('fleet_search', { query: 8080, environment: 'home' });
    assert.deepEqual(
      rows.map(({ name, stack, match }) => [name, stack, match]),
      [['container/proxy', 'front', 'port 8080:80']],
    );
    assert.match(notes, /Free port: 8084.* on home\. Processes on the host.*cannot be seen/);
    assert.match(
      (await mcp.ok('fleet_search', { query: '8080/udp' })).text,
      /^No match in 4 environments, 2 of them not fully seen/,
    );
    assert.deepEqual(await names(mcp, { query: '30080' }), ['service/web']);
  });

  it('finds by name, image, label and volume', async (t) => {
    const { mcp } = await serveMixedFleet(t);
    assert.deepEqual(await names(mcp, { query: 'WIKI', by: 'name' }), ['stack/wiki']);
    assert.deepEqual(await names(mcp, { query: 'front' }), ['container/proxy']);
    assert.deepEqual(await names(mcp, { query: 'nginx:latest' }), ['container/floating']);
    assert.deepEqual(await names(mcp, { query: 'a.example' }), ['container/proxy']);
    assert.deepEqual(await names(mcp, { query: 'app=web' }), ['deployment/web']);
    assert.deepEqual(await names(mcp, { query: 'site-data' }), ['container/floating', 'deployment/web']);
  });

  it('finds the Ingress of a host name, and what it leads to', async (t) => {
    const { mcp } = await serveMixedFleet(t);
    const { rows } = await mcp.ok('fleet_search', { query: 'Shop.test' });
    assert.deepEqual(
      rows.map(({ name, state }) => [name, state]),
      [['ingress/site', 'leads to service/web, deployment/web']],
    );
  });

  it('inspects every container only for a variable, and says when it did not', async (t) => {
    const { mcp, portainer } = await serveMixedFleet(t);
    const { rows, notes } = await mcp.ok('fleet_search', { query: 'smtp' });
    assert.deepEqual(
      rows.map(({ name }) => name),
      ['stack/wiki', 'deployment/web'],
    );
    assert.match(notes, /variable names were not searched/);
    assert.equal(portainer.requests.filter(({ path }) => /containers\/\w{64}\/json/.test(path)).length, 1);
    for (const args of [{ query: 'SMTP_PASSWORD' }, { query: 'smtp', by: 'env' }])
      assert.deepEqual(await names(mcp, args), ['stack/wiki', 'container/floating', 'deployment/web']);
  });

  it('never matches a secret value, in a variable or in a label', async (t) => {
    const labels = {
      'db.password': 'hunter2-label',
      note: 'uses hunter2-shared',
      url: 'https://bob:hunter2-url@git.example',
    };
    const { mcp } = await serveHost(t, {
      containers: [container('app', { env: ['API_TOKEN=hunter2-shared'], labels })],
    });
    for (const args of [
      { query: 'hunter2' },
      { query: 'hunter2', by: 'env' },
      { query: 'hunter2', by: 'label' },
      { query: 'db.password=hun' },
      { query: 'API_TOKEN=hun' },
    ])
      assert.match((await mcp.ok('fleet_search', args)).text, /^No match/, JSON.stringify(args));
    for (const query of ['db.password', 'note', 'url']) {
      const { all } = await mcp.ok('fleet_search', { query });
      assert.match(all, /container\/app/);
      assert.doesNotMatch(all, /hunter2/);
    }
  });

  it('refuses a query that cannot be meant, and a fleet that does not answer', async (t) => {
    const { mcp } = await serveHost(t, () => reply(502, { message: 'Proxy failure' }));
    await mcp.fails('fleet_search', { query: ' ' }, /blank/);
    await mcp.fails('fleet_search', { query: '70000', by: 'port' }, /not a port/);
    await mcp.fails('fleet_search', { query: 'A=b', by: 'env' }, /never by value/);
    await mcp.fails('fleet_search', { query: 'nginx', version_below: 'latest' }, /not a version/);
    await mcp.fails('fleet_search', { query: 'nginx:1.2', version_below: '1.25' }, /only its name/);
    await mcp.fails('fleet_search', { query: 'nginx' }, /No environment answered[\s\S]*local \(unreachable\)/);
  });

  it('compares a tag only as far as it is pinned', () => {
    const expected = {
      older: ['1.24', 'v1.9.15', '1.24.0-alpine3.30', '0', '1.25.2'],
      'not older': ['1.25.3', '1.100', '2', '1.26-perl'],
      unknown: ['latest', 'stable-alpine', 'alpine3.18', '1', '1.25', '1-alpine', '3fa9c1d', '20240101', undefined],
    };
    for (const [age, tags] of Object.entries(expected))
      for (const tag of tags) assert.equal(tagAge(tag, '1.25.3'), age, tag);
  });
});

it("counts a port as taken that a container on the host's network declares", async (t) => {
  const { mcp } = await serveHost(t, { containers: [container('home', { networkMode: 'host', exposed: [8123] })] });
  const { rows, notes } = await mcp.ok('fleet_search', { query: '8123' });
  assert.deepEqual(
    rows.map(({ name, match }) => `${name} ${match}`),
    ["container/home port 8123 on the host's network"],
  );
  assert.match(notes, /Free port: 8124/);
});
