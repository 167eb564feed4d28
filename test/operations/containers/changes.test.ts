import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DOCKER, frame } from '../../support/docker-routes.ts';
import { container, fakeEngine, idOf } from '../../support/fake-engine.ts';
import { reply, serve } from '../../support/fake-portainer.ts';

const guestOf = (name, owner, more) =>
  container(name, { HostConfig: { NetworkMode: `container:${idOf(owner)}` }, ...more });
const actions = (portainer) => portainer.writes().map(({ path }) => path.split('/').at(-1));
const portainerImage = { Config: { Image: 'portainer/portainer-ce:lts' } };

test('container_update creates before it stops, and moves the webhook', async (t) => {
  const containers = [container('pihole')];
  const { mcp, portainer } = await serve(t, {
    ...fakeEngine(containers),
    'GET /webhooks': ({ query }) =>
      query.get('filters')?.includes(idOf('pihole')) ? [{ Id: 4, Type: 2, Token: 'CANARY-hook' }] : [],
    'PUT /webhooks/4/reassign': {},
  });
  const { text } = await mcp.ok('container_update', {
    container: 'pihole',
    set_env: { DB_PASSWORD: 'CANARY-new-pass' },
  });
  assert.equal(text, 'Recreated pihole on local.\nenv.DB_PASSWORD: set\npihole: running, healthy');
  assert.deepEqual(actions(portainer), ['create', 'rename', 'rename', 'stop', 'start', 'reassign', idOf('pihole')]);
  assert.deepEqual(portainer.writes().at(-2).body, { ResourceID: containers[0].Id, WebhookType: 2 });
});

test('a pull uses the closest stored account, and an error midway changes nothing', async (t) => {
  const account = (Id, URL, Authentication = true) => ({ Id, URL, Authentication });
  const { mcp, portainer } = await serve(t, {
    ...fakeEngine([container('web')]),
    'GET /endpoints/1/registries': [
      account(1, 'registry.test.example'),
      account(2, 'registry.test'),
      account(3, 'https://registry.test/team/'),
      account(4, 'registry.test/team/app', false),
    ],
    [`POST ${DOCKER}/images/create`]({ response }) {
      response.write('{"status":"Downloading"}\r\n{"errorDetail":{"message":"no space ');
      setTimeout(() => response.end('left on device"}}'), 10);
    },
  });
  await mcp.fails(
    'container_update',
    { container: 'web', image: 'registry.test/team/app', pull: true },
    /Could not pull registry.test\/team\/app.*no space left on device.*disk_usage/,
  );
  const [pull, ...others] = portainer.writes();
  assert.deepEqual(
    [pull.query.get('tag'), atob(pull.headers['x-registry-auth']), others],
    ['latest', '{"registryId":3}', []],
  );
});

test('container_update does not recreate the target of a --link', async (t) => {
  const routes = fakeEngine([container('db')]);
  const list = `GET ${DOCKER}/containers/json`;
  const { mcp, portainer } = await serve(t, {
    ...routes,
    [list]: (request) => routes[list](request).map((each) => ({ ...each, Names: ['/app/mysql', '/db'] })),
  });
  await mcp.fails('container_update', { container: 'db', set_env: ['A=b'] }, /app would not start again/);
  assert.deepEqual(portainer.writes(), []);
});

test('refusals name the way forward, and send nothing', async (t) => {
  const labelled = (name, Labels) => container(name, { Config: { Labels } });
  const { mcp, portainer } = await serve(
    t,
    fakeEngine([
      container('web', { Config: { Env: ['DB_PASSWORD=CANARY-db-pass'] } }),
      labelled('shop-db-1', { 'com.docker.compose.project': 'shop', 'com.docker.compose.oneoff': 'False' }),
      labelled('api.1.x', { 'com.docker.swarm.service.name': 'api' }),
      container('tailscale'),
      guestOf('portainer', 'tailscale', portainerImage),
      container('scratch', {
        HostConfig: { AutoRemove: true },
        Mounts: [{ Type: 'volume', Name: idOf('v'), Destination: '/d' }],
      }),
    ]),
  );
  for (const [args, pattern] of [
    [{ container: 'shop-db-1', pull: true }, /stack_deploy \{"stack":"shop","from":"shop"/],
    [{ container: 'api.1.x', pull: true }, /service_update/],
    [{ container: 'portainer', pull: true }, /is Portainer.*on the host/],
    [{ container: 'tailscale', pull: true }, /carries the network of Portainer/],
    [{ container: 'we', pull: true }, /No container is named "we"/],
    [{ container: 'web', image: 'Not An Image' }, /not an image reference/],
    [{ container: 'web', unset_env: ['DB_PASS'] }, /not among the variables.*DB_PASSWORD/],
    [{ container: 'web', set_env: ['DB_PASSWORD=[REDACTED]'] }, /our mask/],
    [{ container: 'scratch', restart_policy: 'always' }, /cannot have a restart policy/],
  ])
    await mcp.fails('container_update', args, pattern);
  for (const [names, action, pattern] of [
    [['web', 'portainer'], 'stop', /docker stop portainer/],
    ['tailscale', 'restart', /docker restart tailscale portainer/],
    [['web', 'missing'], 'stop', /No container is named/],
    ['api.1.x', 'restart', /service_update/],
    ['scratch', 'stop', /anonymous volumes/],
  ])
    await mcp.fails('container_control', { container: names, action }, pattern);
  const guess = async (value) =>
    (await mcp.ok('container_update', { container: 'web', set_env: [`DB_PASSWORD=${value}`], dry_run: true })).all;
  assert.equal(await guess('CANARY-db-pass'), await guess('CANARY-wrong'));
  assert.deepEqual(portainer.writes(), []);
});

test('Portainer restarts last, and its lost reply is no failure', async (t) => {
  const routes = fakeEngine([container('portainer', portainerImage), container('web')]);
  const key = `POST ${DOCKER}/containers/:id/restart`;
  const { mcp, portainer } = await serve(t, {
    ...routes,
    [key](request) {
      const answer = routes[key](request);
      return request.params.id === idOf('portainer') ? void request.response.destroy() : answer;
    },
  });
  const { text } = await mcp.ok('container_control', { container: ['portainer', 'web'], action: 'restart' });
  assert.equal(text, 'web: running, healthy\nportainer: running, healthy');
  assert.equal(portainer.writes().length, 2);
});

test('those behind a VPN that comes up unhealthy are flagged, not restarted', async (t) => {
  const Health = { Status: 'unhealthy', FailingStreak: 3, Log: [{ ExitCode: 1, Output: 'no tunnel' }] };
  const { mcp, portainer } = await serve(
    t,
    fakeEngine([guestOf('torrent', 'vpn'), container('vpn', { State: { Health } })]),
  );
  const call = { container: 'vpn', action: 'restart' };
  assert.equal(
    (await mcp.ok('container_control', { ...call, dry_run: true })).text,
    'Would restart vpn; then restart torrent.',
  );
  await mcp.fails(
    'container_control',
    call,
    /vpn: running, unhealthy\n {2}health check: no tunnel\ntorrent: left as it was/,
  );
  assert.equal(portainer.writes().length, 1);
});

const execRoutes = (output) => ({
  [`POST ${DOCKER}/containers/:id/exec`]: reply(201, { Id: 'e' }),
  [`POST ${DOCKER}/exec/e/start`]: output,
  [`GET ${DOCKER}/exec/e/json`]: { Running: false, ExitCode: 0 },
});

test('every call about a container on a Swarm worker goes to its node', async (t) => {
  const Portainer = { Agent: { NodeName: 'worker-2' } };
  const routes = fakeEngine([container('web', { Portainer })]);
  const list = `GET ${DOCKER}/containers/json`;
  const { mcp, portainer } = await serve(t, {
    ...routes,
    ...execRoutes(frame(1, 'hi')),
    [list]: () => routes[list]().map((each) => ({ ...each, Portainer })),
    [`GET ${DOCKER}/containers/:id/stats`]: { memory_stats: { usage: 2 ** 30 } },
    [`GET ${DOCKER}/nodes`]: ['manager', 'worker-2'].map((Hostname) => ({
      Status: { State: 'ready' },
      Description: { Hostname, Resources: { NanoCPUs: 2e9, MemoryBytes: 2 ** 32 } },
    })),
  });
  await mcp.ok('exec', { container: 'web', command: 'true' });
  const { rows, notes } = await mcp.ok('container_stats', { container: 'web' });
  assert.deepEqual([rows[0].host_memory_percent, /1GiB of 8GiB/.test(notes)], ['25', true]);
  await mcp.ok('container_control', { container: 'web', action: 'restart' });
  await mcp.ok('container_update', { container: 'web', set_env: ['A=b'] });
  await mcp.ok('docker_remove', { kind: 'container', name: 'web', force: true });
  const local = portainer.requests.filter(({ path }) => /docker\/(containers\/(?!json)|exec|images)/.test(path));
  assert.deepEqual([...new Set(local.map(({ headers }) => headers['x-portaineragent-target']))], ['worker-2']);
});

test('exec passes the command on as it is, and a flood of output does not hide stderr', async (t) => {
  const flood = Buffer.concat([frame(2, 'warning\n'), frame(1, 'a line of output\n'.repeat(400_000))]);
  const { mcp, portainer } = await serve(t, { ...fakeEngine([container('web')]), ...execRoutes(flood) });
  for (const [command, argv] of [
    ['[ -f "$x" ]', ['sh', '-c', '[ -f "$x" ]']],
    [
      ['ls', 'a b'],
      ['ls', 'a b'],
    ],
    ['["ls", "-l"]', ['ls', '-l']],
  ]) {
    const { text, notes } = await mcp.ok('exec', { container: 'web', command });
    assert.deepEqual(portainer.writes().at(-2).body.Cmd, argv);
    assert.match(text, /^Exit code 0 in web on local.\n--- stderr\nwarning\n--- stdout\na line/);
    assert.match(notes, /first 1 MiB/);
  }
  await mcp.fails('exec', { command: 'true' }, /Pass container/);
});
