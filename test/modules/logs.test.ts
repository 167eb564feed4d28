import assert from 'node:assert/strict';
import { test } from 'node:test';
import { splitFrames } from '../../src/portainer/docker/frames.ts';
import { parseLog } from '../../src/toolkit/logs/lines.ts';
import { pod, serveCluster } from '../operations/fleet/builders.ts';
import { DOCKER, frame, homelab, recordedDocker } from '../support/docker-routes.ts';
import { fixture, reply, serve } from '../support/fake-portainer.ts';
import { seeded } from '../support/random.ts';
import { serveWorld } from '../support/world/index.ts';

const withoutTimes = (text) => text.replace(/^\d\d:\d\d:\d\d /gm, '');

for (const version of ['20.10', '26.1']) {
  test(`Docker ${version}: the text is exact for multiplexed and TTY streams`, async (t) => {
    const { portainer, mcp } = await serve(t, recordedDocker(version));
    const logs = async (container) => withoutTimes((await mcp.ok('logs', { container })).text);
    assert.equal(await logs('mux'), `out héllo\nerr\n${'x'.repeat(20_000)}`);
    assert.equal(await logs('tty'), 'green héllo\nerr');
    assert.match(await logs('exited1'), /^FATAL: bad password=\[REDACTED\]$/m);
    assert.ok(portainer.requests.every(({ query }) => !query.has('follow')));
  });
}

function stackWithLogs(logsByService) {
  const containers = homelab(3);
  const serviceOf = (id) => containers.find(({ Id }) => Id === id).Labels['com.docker.compose.service'];
  const stamped = ([second, line]) =>
    frame(1, `2026-05-01T10:00:${String(second).padStart(2, '0')}.000000000Z ${line}\n`);
  return {
    [`GET ${DOCKER}/containers/json`]: containers,
    [`GET ${DOCKER}/services`]: [],
    [`GET ${DOCKER}/containers/:id/json`]: fixture('docker-26.1/inspect-shop-db-1.json'),
    [`GET ${DOCKER}/containers/:id/logs`]: ({ params }) =>
      Buffer.concat((logsByService[serviceOf(params.id)] ?? []).map(stamped)),
  };
}

test('a stack is merged in time order, labelled, with repeats counted and its own secrets hidden', async (t) => {
  const routes = stackWithLogs({
    app: [
      [1, 'up'],
      [3, 'retry'],
      [4, 'retry'],
      [6, 'tried CANARY-compose-pw in vain'],
    ],
    db: [
      [2, 'ready'],
      [5, 'bye'],
    ],
  });
  const { portainer, mcp } = await serve(t, routes);
  const { text } = await mcp.ok('logs', { stack: 'jellyfin', since: '2026-05-01T10:00:00Z' });
  assert.equal(withoutTimes(text), 'app | up\ndb | ready\napp | retry (×2)\ndb | bye\napp | tried [REDACTED] in vain');
  assert.equal(portainer.requests.find(({ path }) => path.endsWith('/logs')).query.get('since'), '1777629600.000');
  assert.equal(withoutTimes((await mcp.ok('logs', { stack: 'jellyfin', service: 'db' })).text), 'ready\nbye');
  assert.match((await mcp.ok('logs', { stack: 'jellyfin', tail: 1 })).notes, /Older lines were left out/);
  assert.equal((await mcp.ok('logs', { stack: 'jellyfin', search: 'ANARY' })).text, 'No line matches.');
});

test('search shows neighbours, and a repeated match once', async (t) => {
  const app = ['a', 'ERROR db', 'b', 'c', 'd', 'ERROR db', 'e', 'f', 'g', 'fatal (x'].map((line, second) => [
    second,
    line,
  ]);
  const { mcp } = await serve(t, stackWithLogs({ app }));
  const { text, notes } = await mcp.ok('logs', { container: 'app', search: 'error|fatal (' });
  assert.equal(withoutTimes(text), 'd\nERROR db (×2)\ne\ng\nfatal (x');
  assert.match(notes, /3 matches in 10 lines/);
});

test('a long line that Docker split inside a character is whole again', () => {
  const stamp = Buffer.from('2026-05-01T10:00:00.000000001Z ');
  const line = Buffer.from('héllo\n');
  const parts = [line.subarray(0, 2), line.subarray(2)].map((part) => Buffer.concat([stamp, part]));
  assert.equal(parseLog(Buffer.concat(parts.map((part) => frame(2, part))), '')[0].text, 'héllo');
  assert.equal(parseLog(Buffer.concat(parts), '')[0].text, 'héllo');
});

test('fuzz: frames give back their payloads, and damaged streams give clean lines', () => {
  for (let seed = 1; seed <= 2000; seed++) {
    const random = seeded(seed);
    const noise = (most) =>
      Buffer.from(
        Array.from({ length: random.int(0, most) }, () =>
          random.pick([0, 0, 1, 2, 10, 13, 27, 91, random.int(0, 255)]),
        ),
      );
    const payloads = Array.from({ length: random.int(0, 6) }, () => noise(30));
    const stream = Buffer.concat(payloads.map((payload) => frame(random.int(1, 2), payload)));
    assert.deepEqual(
      splitFrames(stream).map(({ payload }) => payload),
      payloads,
      `seed ${seed}`,
    );
    const damaged = Buffer.concat([stream.subarray(random.int(0, 3), random.int(0, stream.length)), noise(20)]);
    for (const { text } of parseLog(damaged, ''))
      assert.doesNotMatch(text.replaceAll('\t', ''), /\p{Cc}/u, `seed ${seed}`);
  }
});

test('a secret that was given as a flag is hidden where it is logged bare', async (t) => {
  const container = fixture('docker-26.1/inspect-shop-db-1.json');
  container.Config.Cmd = [
    'serve',
    '--requirepass',
    'CANARY-first',
    '--api-token=CANARY-second',
    '--name',
    'ordinary-name',
  ];
  const routes = stackWithLogs({ db: [[1, 'CANARY-first and CANARY-second for ordinary-name']] });
  const { mcp } = await serve(t, { ...routes, [`GET ${DOCKER}/containers/:id/json`]: container });
  assert.equal(
    withoutTimes((await mcp.ok('logs', { container: 'db' })).text),
    '[REDACTED] and [REDACTED] for ordinary-name',
  );
});

test('a search with no target covers the environment, in batches that split neither a line nor a key', async (t) => {
  const key = [
    '-----BEGIN PRIVATE KEY-----',
    ...Array(50).fill(`CANARY${'needle'.repeat(9)}AAAA`),
    '-----END PRIVATE KEY-----',
  ];
  const noise = Array.from({ length: 150 }, () => key).flat();
  const routes = stackWithLogs({
    app: [
      ...noise.map((line) => [1, line]),
      [2, 'before'],
      [3, 'néedle needle with CANARY-compose-pw'],
      [4, 'after'],
      [5, 'far'],
    ],
    db: [
      [6, 'a needle'],
      [7, 'a needle'],
    ],
  });
  const { mcp } = await serve(t, routes);
  const { text, notes } = await mcp.ok('logs', { search: 'needle' });
  assert.deepEqual(
    withoutTimes(text)
      .replace(/^\S*(app|db)\S* \|/gm, '$1')
      .split('\n'),
    ['app before', 'app néedle needle with [REDACTED]', 'app after', 'db a needle (×2)'],
  );
  assert.match(notes, /3 matches in 7806 lines of 3 logs/);
  await mcp.fails('logs', {}, /pass search/);
});

test('a search with since covers all of that time, and otherwise names the log that it cut', async (t) => {
  const lines = ['an early needle', ...Array(10_500).fill('hay')].map((line) =>
    frame(1, `2026-05-01T10:00:00.000000000Z ${line}\n`),
  );
  let servesAll = true;
  const { mcp } = await serve(t, {
    ...stackWithLogs({}),
    [`GET ${DOCKER}/containers/:id/logs`]: ({ query }) =>
      query.has('tail') || servesAll ? Buffer.concat(lines.slice(-query.get('tail'))) : reply(500, { message: 'busy' }),
  });
  const search = (since) => mcp.ok('logs', { container: 'db', search: 'needle', context: 0, since });
  const whole = await search('2h');
  assert.equal(withoutTimes(whole.text), 'an early needle');
  assert.doesNotMatch(whole.notes, /Only the newest/);
  assert.match((await search()).notes, /Only the newest 10000 lines of \S*db\S* were searched. With since/);
  servesAll = false;
  assert.match((await search('2h')).notes, /0 matches in 10000 lines.*\n.*The rest could not be read/);
});

test("a search with no target covers a cluster's pods", async (t) => {
  const { mcp } = await serveCluster(t, { pods: [pod('a'), pod('b')], logs: { a: ['fine'], b: ['a needle'] } });
  const { text, notes } = await mcp.ok('logs', { search: 'needle' });
  assert.equal(withoutTimes(text), 'prod/b | a needle');
  assert.match(notes, /1 match in 2 lines of 2 logs/);
});

test("a stack's variable is hidden if any one of its containers gives cause, in whichever order they are read", async (t) => {
  const { world, mcp } = await serveWorld(t);
  const service = (name, more = '') => `  ${name}:\n    image: registry.test/app:1\n${more}`;
  const named = service('mailhandler');
  const repeating = service('door', '    command: ["open", "${INVITATION}"]\n');
  const Env = [
    { name: 'DB_PASSWORD', value: 'mailhandler' },
    { name: 'INVITATION', value: 'purple-elephant' },
    { name: 'MOTTO', value: 'quiet-harbour' },
  ];
  for (const [Name, services] of Object.entries({ one: named + repeating, two: repeating + named })) {
    const stack = { Name, Env, StackFileContent: `services:\n${services}` };
    world.send('POST', '/stacks/create/standalone/string?endpointId=1', stack);
    for (const container of world.state.hosts.local.containers)
      container.output = '2026-05-01T10:00:00.000000000Z saw mailhandler, purple-elephant, quiet-harbour';
    const { text } = await mcp.ok('logs', { environment: 'local', stack: Name });
    assert.deepEqual(text.match(/saw .*/g), Array(2).fill('saw [REDACTED], [REDACTED], quiet-harbour'));
  }
});
