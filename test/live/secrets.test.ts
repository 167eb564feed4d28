// Plants secrets under ordinary names in every place, and reads them through every tool that could show them. The test
// client fails on any reply that holds CANARY, so each assertion here shows that the place was really read.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { startChartServer } from '../support/chart-server.ts';
import { assertNoLeak } from '../support/client.ts';
import {
  atLeast,
  cluster,
  dockerApi,
  eventually,
  IMAGE,
  live,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { inCluster, useNamespace } from '../support/live-cluster.ts';
import { needsSwarm, runningTasks, runService } from '../support/live-docker.ts';
import { manifest, object, workload } from '../support/manifests.ts';
import { composeFile, service, testStack } from '../support/stacks.ts';

const MASKED = /\[REDACTED\]/;
const VARIABLES = { USERS: 'bob:CANARY', PLEX_CLAIM: 'claim-CANARY', NOTIFY: 'gotify://host/CANARY', DB_HOST: 'db' };
const entries = Object.entries(VARIABLES).map((pair) => pair.join('='));

/** Each call must answer, and with a mask. */
async function readAll(call, calls) {
  for (const [tool, args] of calls)
    assert.match((await call(tool, args)).text, MASKED, `${tool} ${JSON.stringify(args)}`);
}

describe('secrets on Docker', {
  skip: live.skip || (!socket && 'there is no Docker environment'),
  concurrency: true,
}, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());
  const ok = (tool, args) => mcp.ok(tool, { environment: socket.Name, ...args });

  it("a container's variables, flags and labels", async (t) => {
    const container = uniqueName('secrets');
    const id = await runContainer(t, socket, container, {
      Cmd: [
        'sh',
        '-c',
        'env; echo "claiming $PLEX_CLAIM"; sleep 600',
        'sh',
        '--key',
        'CANARY-flag',
        '-u',
        'bob;CANARY',
      ],
      Env: entries,
      Labels: { 'caddy.tls.dns': 'cloudflare CANARY-of-caddy', users: 'bob:{SHA}CANARYm5Pz8GgiULbPgzG37mj9g=' },
    });
    await eventually(async () => assert.match((await ok('logs', { container })).text, /claiming \[REDACTED\]/));
    await readAll(ok, [
      ['container_inspect', { container }],
      ['container_inspect', { container, detail: 'full' }],
      ['container_list', { name: container, detail: 'full' }],
      ...['json', 'top'].map((end) => ['docker_proxy', { path: `/containers/${id}/${end}` }]),
      ['docker_proxy', { path: `/containers/${id}/logs`, query_params: 'stdout=1' }],
      ...['env', 'set', 'export -p', 'cat /proc/self/environ', 'ps'].map((command) => ['exec', { container, command }]),
    ]);
    await ok('exec', { container, command: 'env > /tmp/saved.env' });
    await readAll(ok, [['file_read', { container, path: '/tmp/saved.env' }]]);
    await ok('changes', { name: container });
    await ok('diagnose', { name: container });
    await ok('fleet_search', { query: 'caddy.tls.dns' });
    assert.match((await ok('exec', { container, command: 'env' })).text, /^DB_HOST=\[REDACTED\]$/m);

    const plain = await startLive({ PORTAINER_EXPOSE_ENV_VALUES: 'plain' });
    t.after(() => plain.close());
    for (const [tool, more] of [['exec', { command: 'env' }], ['container_inspect'], ['logs']]) {
      const { text } = await plain.ok(tool, { environment: socket.Name, container, ...more });
      assert.match(text, /DB_HOST=db\b/);
      assertNoLeak(text);
    }
  });

  it("a stack's variables in its command, its inline config and its errors", async (t) => {
    const stack = testStack(t, socket, 'secrets');
    const command = `[sh, -c, 'echo "route $$0 $$1"; sleep 600', '\${ROUTE}', '\${PHRASE}']`;
    const config = 'configs:\n  app:\n    content: |\n      key: CANARY-inline\n';
    const content = composeFile(service('web', { command, more: 'labels: {note: "${ROUTE}"}' })) + config;
    const set_env = { ROUTE: 'CANARY-route', PHRASE: 'correcthorse', BAD: 'CANARY-no-port' };
    await mcp.ok('stack_deploy', { ...stack.target, type: 'compose', content, set_env });
    const { Id, Name } = (await stack.containers()).web;
    const container = Name.slice(1);
    const withoutPhrase = async (tool, args) => {
      const reply = await ok(tool, args);
      assert.doesNotMatch(reply.all, /correcthorse/, tool);
      return reply;
    };
    await readAll(withoutPhrase, [
      ['stack_inspect', { stack: stack.name }],
      ['stack_inspect', { stack: stack.name, detail: 'full' }],
      ['logs', { stack: stack.name }],
      ['logs', { container }],
      ['container_inspect', { container }],
      ['container_inspect', { container, detail: 'full' }],
      ['container_list', { stack: stack.name, detail: 'full' }],
      ['docker_proxy', { path: `/containers/${Id}/json` }],
      ['docker_proxy', { path: '/containers/json', query_params: `filters={"id":["${Id}"]}` }],
      ['exec', { container, command: 'ps' }],
    ]);
    await readAll(mcp.ok, [['portainer_proxy', { path: `/stacks/${(await stack.listed()).Id}` }]]);
    await withoutPhrase('diagnose', { name: stack.name });
    await withoutPhrase('changes', { name: stack.name });
    await withoutPhrase('fleet_search', { query: 'route' });
    for (const name of ['BAD', 'PHRASE']) {
      const edits = [{ find: '    init: true\n', replace: `    init: true\n    ports: ["\${${name}}:80"]\n` }];
      assert.doesNotMatch((await mcp.fails('stack_update', { ...stack.target, edits }, /port/)).all, /correcthorse/);
    }
  });

  it("a Swarm stack's variable in its command, before and after it is replaced", needsSwarm, async (t) => {
    const stack = testStack(t, socket, 'secrets');
    const content = `services:\n  web:\n    image: ${IMAGE}\n    init: true\n    stop_grace_period: 1s\n    command: [sh, -c, 'echo "route $$0"; sleep 600', '\${ROUTE}']\n`;
    await mcp.ok('stack_deploy', { ...stack.target, type: 'swarm', content, set_env: ['ROUTE=CANARY-before'] });
    await mcp.ok('stack_update', { ...stack.target, set_env: ['ROUTE=CANARY-after'] });
    const name = `${stack.name}_web`;
    await readAll(ok, [
      ['logs', { service: name }],
      ...['services', 'tasks'].map((kind) => ['docker_list', { kind, name, detail: 'full' }]),
      ['docker_proxy', { path: `/services/${name}` }],
    ]);
    assert.match((await ok('changes', { name: stack.name })).text, /set_env ROUTE/);
  });

  it('a Swarm secret that an earlier server created', needsSwarm, async (t) => {
    const name = uniqueName('secrets');
    const earlier = await startLive({ PORTAINER_MCP_STATE_DIR: mcp.stateDir });
    await earlier.ok('docker_save', {
      environment: socket.Name,
      kind: 'secret',
      name,
      create: true,
      content: 'CANARY-swarm\n',
    });
    await earlier.close();
    const { ID } = await dockerApi(socket)('GET', `/secrets/${name}`);
    const File = { Name: 'it', UID: '0', GID: '0', Mode: 0o444 };
    const id = await runService(t, name, {
      Command: ['sh', '-c', 'echo "read $(cat /run/secrets/it) for $WHO"; sleep 600'],
      Env: ['WHO=CANARY-before'],
      Secrets: [{ SecretID: ID, SecretName: name, File }],
    });
    t.after(() => eventually(() => dockerApi(socket)('DELETE', `/secrets/${ID}`)));
    await eventually(async () => assert.match((await ok('logs', { service: name })).text, /read \[REDACTED\]/), 60);
    const container = await eventually(async () => (await runningTasks(id))[0].Status.ContainerStatus.ContainerID);
    await readAll(ok, [
      ['logs', { container }],
      ['exec', { container, command: 'cat /run/secrets/it' }],
      ['docker_proxy', { path: `/services/${id}/logs`, query_params: 'stdout=1' }],
    ]);
    await ok('service_update', { service: name, set_env: ['WHO=CANARY-after'] });
    await readAll(ok, [['logs', { service: name }]]);
    const folder = join(mcp.stateDir, 'fingerprints', 'swarm');
    for (const file of readdirSync(folder)) assertNoLeak(readFileSync(join(folder, file), 'utf8'));
  });
});

describe('secrets on Kubernetes', inCluster, () => {
  const space = useNamespace('secrets');

  it("a pod's variables, and a Secret's values before and after it is replaced", async () => {
    const secret = (age) =>
      object('Secret', 'app', {
        stringData: {
          SHORT: 'CANARY',
          licence: `CANARY-${age}`,
          url: `https://host/CANARY-${age}-url`,
          'app.conf': `mode fast\nuse CANARY-${age}-file\n`,
        },
      });
    await space.ok('k8s_apply', { content: manifest(secret('old')) });
    const container = {
      command: ['sh', '-c', 'env | grep -v "^use "; echo "using $licence at $url"; cat /in/app.conf; sleep 600'],
      env: [...Object.entries(VARIABLES), ['JOINED', '$(USERS),x']].map(([name, value]) => ({ name, value })),
      envFrom: [{ secretRef: { name: 'app' } }],
      volumeMounts: [{ name: 'in', mountPath: '/in' }],
    };
    await space.run(
      workload('app', IMAGE, { container, pod: { volumes: [{ name: 'in', secret: { secretName: 'app' } }] } }),
    );
    const pod = (await space.pods('app'))[0].metadata.name;
    const raw = (path) => ['kubernetes_proxy', { namespace: undefined, path }];
    const outputs = [
      ['logs', { pod }],
      ['logs', { workload: 'deployment/app' }],
      ['exec', { pod, command: 'env; cat /in/app.conf /in/licence' }],
      raw(`${space.path('pods', pod)}/log`),
    ];
    await readAll(space.ok, [
      ...outputs,
      ...['deployment/app', `pod/${pod}`, 'secret/app'].map((name) => ['k8s_inspect', { name, detail: 'full' }]),
      ['k8s_inspect', { name: `pod/${pod}` }],
      ...['pods', 'secrets'].flatMap((kind) => [['k8s_list', { kind, detail: 'full' }], raw(space.path(kind))]),
    ]);
    await space.ok('k8s_apply', { content: manifest(secret('new')) });
    await readAll(space.ok, outputs);
    assert.match((await space.ok('logs', { pod })).text, /using \[REDACTED\] at \[REDACTED\]/);
    await space.ok('exec', { pod, command: 'env > /tmp/saved.env' });
    if (atLeast('2.39')) await readAll(space.ok, [['file_read', { pod, path: '/tmp/saved.env' }]]);
    await space.ok('changes', {});
    await space.ok('diagnose', { namespace: undefined, name: pod });
  });

  it("a release's values", { skip: !atLeast('2.33') && 'values need 2.33' }, async (t) => {
    const charts = await startChartServer();
    t.after(() => charts.close());
    const [, name, tag] = /^(.*):([^:]+)$/.exec(IMAGE);
    const values = {
      image: { name, tag },
      replicas: 0,
      secrets: { stripe: 'CANARY-a' },
      apiKeys: { maps: 'CANARY-b' },
      credentials: { smtp: 'CANARY-c' },
      webhookUrl: 'https://chat.example.com/hooks/CANARY-d',
    };
    await space.ok('helm_deploy', { name: 'shop', chart: 'shop', repository: charts.url, version: '1.0.0', values });
    await readAll(space.ok, [['helm_list', { name: 'shop' }]]);
    const path = `/endpoints/${cluster.Id}/kubernetes/helm/shop`;
    await readAll(space.mcp.ok, [['portainer_proxy', { path, query_params: `namespace=${space.name}` }]]);
  });
});
