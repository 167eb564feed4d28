import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { fixture, fixtureBytes, reply } from '../../support/fake-portainer.ts';
import { container, findings, serveHost, swarmService } from './builders.ts';

const dependsOn = (text) => ({ 'com.docker.compose.depends_on': text });

describe('diagnose on Docker', () => {
  it('takes the exit code of a loop that is between two crashes from the events', async (t) => {
    const web = container('web', { restarts: 5, up: 0 });
    web.summary.Status = 'Up 2 seconds';
    const died = { Type: 'container', Action: 'die', Actor: { ID: web.summary.Id, Attributes: { exitCode: '3' } } };
    const { mcp } = await serveHost(
      t,
      { containers: [web] },
      {
        'GET /endpoints/1/docker/events': JSON.stringify(died),
        'GET /endpoints/1/docker/info': { SystemTime: new Date() },
      },
    );
    assert.match((await findings(mcp))['container/web'].evidence, /^exit 3; 5 restarts/);
  });

  it('counts what was killed in a running stack among the risks, and gives the call that asks a well container', async (t) => {
    const containers = [
      container('docs-web-1', { of: 'docs/web', policy: 'always', ports: [8080] }),
      container('docs-db-1', { of: 'docs/db', exit: 137 }),
      container('docs-job-1', { of: 'docs/job', exit: 0 }),
    ];
    const { mcp } = await serveHost(t, { containers });
    const { rows } = await mcp.ok('diagnose', { risks: true });
    assert.deepEqual(
      rows.filter(({ problem }) => problem === 'no restart policy').map(({ name, evidence }) => [name, evidence ?? '']),
      [['container/docs-db-1', '']],
    );
    const { notes } = await mcp.ok('diagnose', { name: 'docs-web-1' });
    assert.match(notes, /8080:80; ask with exec container=docs-web-1 toolbox=true command="curl -si localhost:80"/);
  });

  for (const engine of ['docker-20.10', 'docker-26.1']) {
    it(`finds the faults in replies recorded from ${engine}, and nothing else`, async (t) => {
      const containers = fixture(`${engine}/containers.json`);
      const nameOf = (id) => containers.find(({ Id }) => Id === id).Names[0].slice(1);
      const at = 'GET /endpoints/:id/docker';
      const { mcp } = await serveHost(
        t,
        {},
        {
          [`${at}/containers/json`]: containers,
          [`${at}/containers/:container/json`]: ({ params }) =>
            fixture(`${engine}/inspect-${nameOf(params.container)}.json`),
          [`${at}/containers/:container/logs`]: ({ params }) =>
            nameOf(params.container) === 'exited1' ? fixtureBytes(`${engine}/logs-exited1-timestamps.bin`) : '',
          [`${at}/services`]: fixture(`${engine}/services.json`),
          [`${at}/tasks`]: fixture(`${engine}/tasks.json`),
          [`${at}/nodes`]: [],
          [`${at}/services/:service/logs`]: '',
        },
      );
      const found = await findings(mcp);
      assert.deepEqual(Object.keys(found).sort(), [
        'container/exited1',
        'container/oom',
        'container/restartloop',
        'container/unhealthy',
        'service/demo_failing',
        'service/demo_unplaceable',
      ]);
      assert.match(found['container/oom'].cause, /memory limit of 16MiB/);
      assert.match(found['container/exited1'].evidence, /log: FATAL/);
      assert.match(found['container/unhealthy'].evidence, /health check: db unreachable/);
      assert.match(found['service/demo_unplaceable'].cause, /node.labels.gpu/);
    });
  }

  it('gives a healthy host one line, whatever has finished, was stopped or has been replaced', async (t) => {
    const { mcp } = await serveHost(t, {
      containers: [
        container('web', { health: 'healthy', created: 60 }),
        container('web-old', { exit: 1 }),
        container('backup', { exit: 0 }),
        container('stopped', { exit: 143 }),
        container('killed', { exit: 137 }),
        container('stopped-rudely', { exit: 1, policy: 'unless-stopped' }),
        container('prepared', { state: 'created' }),
        container('a-task-run-1', { of: 'a/task', exit: 2, labels: { 'com.docker.compose.oneoff': 'True' } }),
        container('a-task-run-2', {
          of: 'a/task',
          exit: 0,
          created: 60,
          labels: { 'com.docker.compose.oneoff': 'True' },
        }),
      ],
    });
    const { text, notes } = await mcp.ok('diagnose');
    assert.equal(text, 'No fault found. Checked 9 objects in 1 environment.');
    assert.match(notes, /^Not checked: whether programs answer requests[^\n]*$/);
  });

  it('folds replicas that fail alike, and keeps apart one that fails otherwise', async (t) => {
    const replica = (number, exit) =>
      container(`a-worker-${number}`, {
        of: 'a/worker',
        exit,
        labels: { 'com.docker.compose.container-number': `${number}` },
      });
    const { mcp } = await serveHost(t, {
      containers: [replica(1, 1), replica(2, 1), replica(3, 1), replica(4, 139), replica(5)],
    });
    const { rows } = await mcp.ok('diagnose');
    assert.deepEqual(
      rows.map(({ problem }) => problem),
      ['crashed (exit 1)', 'crashed (exit 139)'],
    );
    assert.match(rows[0].evidence, /3 replicas alike/);
  });

  it('does not take a failed job for the old copy of a container with a similar name', async (t) => {
    const { mcp } = await serveHost(t, {
      containers: [container('db', { created: 60 }), container('db-backup', { exit: 1 })],
    });
    assert.deepEqual(Object.keys(await findings(mcp)), ['container/db-backup']);
  });

  it('names a failing dependency as the cause, and lists it first', async (t) => {
    const looping = { state: 'restarting', exit: 1 };
    const { mcp } = await serveHost(t, {
      containers: [
        container('a-declared', { ...looping, of: 'a/declared', labels: dependsOn('db:service_started:false') }),
        container('a-by-url', {
          ...looping,
          of: 'a/by-url',
          env: ['DATABASE_URL=postgres://app:CANARY-url-pw@db:5432/app'],
        }),
        container('a-by-log', { ...looping, of: 'a/by-log', log: ['dial tcp: lookup db: no such host'] }),
        container('a-waiting', { state: 'created', of: 'a/waiting', labels: dependsOn('db:service_healthy:false') }),
        container('a-unrelated', {
          ...looping,
          of: 'a/unrelated',
          env: ['POSTGRES_USER=db'],
          log: ['db schema is too new'],
        }),
        container('a-db', { of: 'a/db', exit: 137, oom: true, memory: 2 ** 26 }),
        container('torrent', { health: 'unhealthy', networkMode: `container:${container('vpn').summary.Id}` }),
        container('vpn', { exit: 1 }),
      ],
    });
    const found = await findings(mcp);
    for (const name of ['a-declared', 'a-by-url', 'a-by-log', 'a-waiting']) {
      assert.equal(found[`container/${name}`].cause, 'it depends on container/a-db: out of memory', name);
      assert.equal(found[`container/${name}`].next, 'diagnose name=a-db environment=local');
    }
    assert.equal(found['container/a-unrelated'].cause, 'the program itself fails');
    assert.match(found['container/torrent'].cause, /depends on container\/vpn/);
    const order = Object.keys(found);
    assert.ok(order.indexOf('container/a-db') < order.indexOf('container/a-declared'));
  });

  it('finds a container that was left in the network of one that has restarted or stopped', async (t) => {
    const guest = (name, owner, up) => container(name, { up, networkMode: `container:${container(owner).summary.Id}` });
    const { mcp } = await serveHost(t, {
      containers: [
        ...[container('vpn', { up: 10 }), guest('early', 'vpn', 60), guest('late', 'vpn', 9)],
        ...[container('off', { exit: 0 }), guest('alone', 'off', 60)],
      ],
    });
    assert.deepEqual(Object.fromEntries(Object.entries(await findings(mcp)).map(([name, { next }]) => [name, next])), {
      'container/early': 'container_control container=["early"] action=restart environment=local',
      'container/alone': 'container_control container=["off"] action=start environment=local',
    });
  });

  it('leads to the remedy: the file that a log finds fault with, or the stopped dependency', async (t) => {
    const crashed = (name, line, more) => container(name, { exit: 1, log: [line], ...more });
    const { mcp } = await serveHost(t, {
      containers: [
        crashed('nginx', '[emerg] 1#1: unknown directive "proxy_pas" in /etc/nginx/conf.d/site.conf:9'),
        crashed('prometheus', 'Error loading config: parsing YAML file /etc/prometheus/prometheus.yml: line 4'),
        crashed('fetcher', 'error: invalid reply from https://example.test/a/feed.json'),
        crashed('web', 'connection refused', { of: 'a/web', labels: dependsOn('db:service_started:false') }),
        container('db', { of: 'a/db', exit: 0 }),
      ],
    });
    for (const [name, next] of Object.entries({
      nginx: 'file_read container=nginx path=/etc/nginx/conf.d/site.conf',
      prometheus: 'file_read container=prometheus path=/etc/prometheus/prometheus.yml',
      fetcher: 'logs container=fetcher',
      web: 'container_control container=["db"] action=start',
    }))
      assert.equal((await findings(mcp, { name }))[`container/${name}`].next, `${next} environment=local`);
  });

  it('blames a stopped dependency only when a connection fails', async (t) => {
    const app = (name, line) =>
      container(name, { of: `a/${name}`, exit: 1, labels: dependsOn('db:service_started:false'), log: [line] });
    const { mcp } = await serveHost(t, {
      containers: [
        container('db', { of: 'a/db', exit: 0 }),
        app('one', 'connection refused'),
        app('two', 'open /data: permission denied'),
      ],
    });
    const found = await findings(mcp);
    assert.match(found['container/one'].cause, /depends on container\/db: exited \(0\)/);
    assert.match(found['container/two'].cause, /lacks a permission/);
    assert.equal(found['container/db'], undefined);
  });

  it('says who holds a taken port, and that a mount is missing', async (t) => {
    const failed = (name, error) => container(name, { state: 'created', exit: 128, error, ports: [8080] });
    const { mcp } = await serveHost(t, {
      containers: [
        failed(
          'late',
          'driver failed programming external connectivity on endpoint late (ab12): Bind for 0.0.0.0:8080 failed: port is already allocated',
        ),
        failed('nas', 'invalid mount config for type "bind": bind source path does not exist: /mnt/nas'),
        container('early', { ports: [8080] }),
      ],
    });
    const found = await findings(mcp);
    assert.equal(found['container/late'].cause, 'port 8080 is taken by container/early');
    assert.equal(found['container/nas'].cause, 'a mount is missing');
    assert.match(found['container/nas'].evidence, /\/mnt\/nas/);
  });

  it('answers why one container restarts: exit code, memory, restarts, log and its database', async (t) => {
    const log = Array.from({ length: 20 }, (_, line) => `line ${line}`);
    const { mcp } = await serveHost(t, {
      containers: [
        container('paperless', {
          of: 'docs/web',
          state: 'restarting',
          exit: 1,
          restarts: 14,
          env: ['DB_HOST=db'],
          log: ['FATAL: password authentication failed', ...log],
        }),
        container('docs-db', { of: 'docs/db', health: 'healthy' }),
        container('paperless-exporter', { exit: 1 }),
      ],
    });
    const { rows } = await mcp.ok('diagnose', { name: 'Paperless' });
    assert.equal(rows.length, 1);
    for (const part of [
      'exit 1',
      '14 restarts',
      'not killed for memory',
      'needs docs-db: healthy',
      'log: FATAL',
      'log: line 19',
    ])
      assert.ok(rows[0].evidence.includes(part), part);
    assert.equal(rows[0].cause, 'its credentials are rejected');
  });

  it('sees a slow crash loop, a healthy name, and a name that does not exist', async (t) => {
    const { mcp } = await serveHost(t, {
      containers: [container('flaky', { restarts: 9, up: 7 }), container('jellyfin', { restarts: 9, up: 900 })],
    });
    assert.deepEqual(
      Object.values(await findings(mcp)).map(({ name, problem }) => [name, problem]),
      [['container/flaky', 'restarted recently']],
    );
    assert.equal(
      (await mcp.ok('diagnose', { name: 'jellyfin' })).text,
      'No fault found. Checked container/jellyfin (running) on local.',
    );
    await mcp.fails('diagnose', { name: 'jellyfn' }, /Nothing named "jellyfn".*Nearest: jellyfin/);
    await mcp.fails('diagnose', { namespace: 'prod' }, /namespace is for Kubernetes/);
  });

  it('masks a secret before shortening the line, and lets no line forge a row', async (t) => {
    const secret = `CANARY${'x'.repeat(60)}`;
    const { mcp } = await serveHost(t, {
      containers: [
        container('app', {
          health: 'unhealthy',
          env: [`API_TOKEN=${secret}`],
          output: `${'.'.repeat(70)}${secret}${'.'.repeat(300)}\ncritical\tforged`,
          log: [`using ${secret}`],
        }),
      ],
    });
    const { rows } = await mcp.ok('diagnose');
    assert.equal(rows.length, 1);
    assert.match(rows[0].evidence, /log: using \[REDACTED\]/);
  });

  it('keeps its findings when logs hang and Swarm is denied, and says so', async (t) => {
    const { mcp } = await serveHost(
      t,
      { containers: [container('app', { exit: 1 })] },
      {
        'GET /endpoints/:id/docker/containers/:container/logs': () => undefined,
        'GET /endpoints/:id/docker/services': reply(403, { message: 'access denied to resource' }),
        'GET /stacks': reply(500, { message: 'database is locked' }),
      },
    );
    const { rows, notes } = await mcp.ok('diagnose');
    assert.equal(rows[0].problem, 'crashed (exit 1)');
    for (const gap of [/Swarm services: access denied/, /stacks: database is locked/, /log of 1 finding was not read/])
      assert.match(notes, gap);
  });
});

describe('diagnose on stacks', () => {
  const stack = (Id, Name, more) => ({ Id, Name, Type: 2, EndpointId: 1, Status: 1, ...more });
  const serveStacks = (t, stacks, file, containers) =>
    serveHost(t, { containers }, { 'GET /stacks': stacks, 'GET /stacks/:id/file': { StackFileContent: file } });
  const FILE =
    'services:\n  web:\n    image: app:1\n    environment:\n      KEY: ${KEY}\n      TZ: ${TZ:-UTC}\n  debug:\n    image: app:1\n    profiles: [debug]\n';
  const Env = [{ name: 'KEY', value: 'CANARY-key-value' }];
  const web = (name, env) => container(`${name}-web`, { of: `${name}/web`, env });

  it('finds a failed deploy, missing services, an empty variable and a stored mask', async (t) => {
    const Message = 'failed with CANARY-key-value: manifest for app:9 not found';
    const { mcp } = await serveStacks(
      t,
      [
        stack(1, 'fine', { Env }),
        stack(2, 'off', { Status: 2 }),
        stack(3, 'failed', {
          Status: 4,
          Env: [...Env, { name: 'API_KEY', value: 'CANARY-key-value' }],
          DeploymentStatus: [{ Message }],
        }),
        stack(4, 'gone', { Env }),
        stack(5, 'empty'),
        stack(6, 'masked', { Env: [{ name: 'KEY', value: '[REDACTED]' }] }),
      ],
      FILE,
      [web('fine'), web('empty'), web('masked', ['KEY=[REDACTED]'])],
    );
    const found = await findings(mcp);
    assert.deepEqual(Object.keys(found), ['stack/failed', 'stack/gone', 'stack/masked', 'stack/empty']);
    assert.equal(found['stack/failed'].cause, 'the image or tag does not exist');
    assert.match(found['stack/gone'].evidence, /not there: web \(1 of 1\)/);
    assert.match(found['stack/masked'].evidence, /value of KEY/);
    assert.match(found['stack/empty'].evidence, /uses \$\{KEY\} with/);
    assert.deepEqual(Object.keys(await findings(mcp, { name: 'empty-web' })), ['stack/empty']);
  });

  it("takes a git stack's variable as empty only where the container shows it", async (t) => {
    const git = { GitConfig: { URL: 'https://git.example/a.git' } };
    const { mcp } = await serveStacks(t, [stack(1, 'dotenv', git), stack(2, 'bare', git)], FILE, [
      web('dotenv', ['KEY=set']),
      web('bare', ['KEY=']),
    ]);
    assert.deepEqual(Object.keys(await findings(mcp)), ['stack/bare']);
  });

  it('reads a file saved with CRLF and a byte-order mark, and finds a mask written into it', async (t) => {
    const file = `\uFEFF${FILE.replace('${KEY}', '"[REDACTED]"').replaceAll('\n', '\r\n')}`;
    const { mcp } = await serveStacks(t, [stack(1, 'a')], file, [web('a')]);
    assert.deepEqual(
      (await mcp.ok('diagnose')).rows.map(({ problem }) => problem),
      ['a mask is stored as a value'],
    );
  });

  it('says when there were too many files to read', async (t) => {
    const stacks = Array.from({ length: 205 }, (_, id) => stack(id, `s${id}`, { Env }));
    const { mcp } = await serveStacks(
      t,
      stacks,
      FILE,
      stacks.map(({ Name }) => web(Name)),
    );
    assert.match((await mcp.ok('diagnose')).all, /1 of them not fully seen.*\n.*stack files: too many/);
  });
});

describe('diagnose on Swarm', () => {
  it('says why replicas are short, an update is paused, and a node is down', async (t) => {
    const exits = 'failed: task: non-zero exit (1)';
    const { mcp } = await serveHost(t, {
      nodes: [
        {
          ID: 'a',
          Description: { Hostname: 'worker-2' },
          Spec: { Role: 'worker', Availability: 'active' },
          Status: { State: 'down', Message: 'heartbeat failure' },
        },
        { ID: 'b', Spec: { Role: 'worker', Availability: 'drain' }, Status: { State: 'ready' } },
      ],
      containers: [container('a_db.0', { exit: 137, oom: true, labels: { 'com.docker.swarm.service.name': 'a_db' } })],
      services: [
        swarmService('a_web', ['running', 'running']),
        swarmService('a_off', []),
        swarmService('a_db', ['failed: task: non-zero exit (137)'], {
          template: { Resources: { Limits: { MemoryBytes: 2 ** 25 } } },
        }),
        swarmService('a_api', ['running', exits, exits], { env: ['DB_HOST=db'] }),
        swarmService('a_big', ['pending: no suitable node (insufficient resources on 1 node)']),
        swarmService('a_new', ['running', 'rejected: No such image: app:9'], { UpdateStatus: { State: 'paused' } }),
        swarmService('a_slow', ['preparing']),
      ],
    });
    const found = await findings(mcp);
    assert.deepEqual(Object.keys(found), [
      'node/worker-2',
      'service/a_db',
      'service/a_big',
      'service/a_new',
      'service/a_api',
      'service/a_slow',
    ]);
    assert.match(found['service/a_db'].cause, /memory limit of 32MiB/);
    assert.match(found['service/a_api'].evidence, /1 of 3 running/);
    assert.match(found['service/a_api'].cause, /depends on service\/a_db/);
    assert.match(found['service/a_big'].cause, /CPU or memory/);
    assert.deepEqual(
      [found['service/a_new'].problem, found['service/a_new'].cause],
      ['update paused', 'the image or tag does not exist'],
    );
  });
});
