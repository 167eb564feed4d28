import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { container, crashing, deployment, endpoints, job, pod, serveCluster, serveHost, service } from './builders.ts';

const many = (count, line) => Array.from({ length: count }, (_, index) => line(index));
const routine = (count) => many(count, (index) => `INFO parcel ${index} sorted in ${5 + (index % 9)}ms`);

/** Serves the lines as a log that has just ended, and no more of it than is asked for. */
function tailOf(lines, tail) {
  const start = Date.now() - lines.length * 10;
  const stamped = lines.map((line, index) => `${new Date(start + index * 10).toISOString()} ${line}\n`);
  return stamped.slice(-tail).join('');
}

async function serveLogs(t, logs, objects = {}) {
  const pods = Object.keys(logs).map((name) => pod(name, 'Deployment/depot'));
  const { mcp } = await serveCluster(
    t,
    { deployments: [deployment('depot', { wanted: pods.length })], pods, ...objects },
    {
      'GET /endpoints/:id/kubernetes/api/v1/namespaces/:namespace/pods/:pod/log': ({ params, query }) =>
        tailOf(logs[params.pod], query.get('tailLines')),
    },
  );
  return mcp;
}

const ask = async (t, lines) => (await serveLogs(t, { 'depot-1': lines })).ok('diagnose', { name: 'depot' });

describe('diagnose, of what stands out in a log', () => {
  it('names an error far back, masked, with the line before it, and raises no alarm', async (t) => {
    const failure = ['INFO resizing the pool', 'ERROR pool exhausted at postgres://app:CANARY-pw@db/app'];
    const mcp = await serveLogs(t, { 'depot-1': [...routine(500), ...failure, ...routine(4000)] });
    for (const question of [{ namespace: 'prod' }, { name: 'depot' }]) {
      const { text, notes } = await mcp.ok('diagnose', question);
      assert.match(text, /^No fault found/);
      assert.match(notes, /resizing the pool; log, \w+ ago: ERROR pool exhausted at postgres:\/\/app:\[REDACTED\]@db/);
      assert.match(notes, /no error in the last 4000 lines/);
    }
  });

  it('shows neither a line of a private key nor a hidden number, however rare', async (t) => {
    const key = ['-----BEGIN PRIVATE KEY-----', 'CANARYabcdefghijklmnopqrstuvwxyz', '-----END PRIVATE KEY-----'];
    const pins = many(60, (index) => `INFO unlocked rate_password=${index < 30 ? 11111111 : 99999999}`);
    const { notes } = await ask(t, [...routine(200), ...key, 'ERROR bad key', ...pins, ...routine(3200)]);
    assert.match(notes, /ERROR bad key/);
    assert.doesNotMatch(notes, /11111111|99999999/);
  });

  it('names the rare line at which a number moved, in JSON too', async (t) => {
    const request = (ms) => JSON.stringify({ time: 1, level: 30, msg: 'quoted', took_ms: ms });
    const { notes } = await ask(t, [
      JSON.stringify({ level: 30, msg: 'listening' }),
      ...many(400, () => request(20)),
      JSON.stringify({ level: 30, msg: 'tariff table swapped' }),
      ...many(400, () => request(2400)),
    ]);
    assert.match(notes, /"took_ms" rose from 20ms to 2.4s/);
    assert.match(notes, /rare, \w+ ago: INFO tariff table swapped/);
    assert.doesNotMatch(notes, /listening/);
  });

  it('tells a leak, a step that is always slow, and where a program fell silent', async (t) => {
    const leak = await ask(
      t,
      many(300, (index) => `INFO heap: ${50 + 3 * index} MB`),
    );
    assert.match(leak.notes, /heap" grew steadily from 50MB to 947MB/);
    const slow = await ask(t, many(5, () => ['asking the customs service', 'answered in 6.5 seconds']).flat());
    assert.match(slow.notes, /asking the customs service; log, slow, .*answered in 6.5 seconds \(×5\)/);
    const silent = await ask(t, ['started', 'taking the lease']);
    assert.match(silent.notes, /at its end, \w+ ago: taking the lease/);
  });

  it('tells a short slow spell in a long log, and work that dries up', async (t) => {
    const spell = await ask(
      t,
      many(2900, (index) => `INFO sorted in ${index > 2000 && index < 2013 ? 900 : 8}ms`),
    );
    assert.match(spell.notes, /rose from 8ms to 900ms, and is back/);
    const dry = await ask(
      t,
      many(90, (index) => `INFO processed ${index < 50 ? 400 : 0} parcels`),
    );
    assert.match(dry.notes, /processed" fell from 400 to 0/);
  });

  it('reports errors that have begun and go on, starting with the first', async (t) => {
    const later = many(200, (index) => `ERROR parcel for ${['ann', 'bo', 'cy', 'di'][index % 4]} was not routed`);
    const { rows, notes } = await ask(t, [...routine(400), 'ERROR the route map is empty', ...later]);
    assert.equal(rows.length, 1);
    assert.equal(rows[0].cause, 'its errors begin with: ERROR the route map is empty');
    assert.match(rows[0].evidence, /parcel for ann was not routed \(×150 in 601 lines\)/);
    assert.doesNotMatch(notes, /route map/);
  });

  it('makes nothing of outliers, counters, missing pages and words that only sound bad', async (t) => {
    const { text, notes } = await ask(
      t,
      many(300, (index) => [
        `synced with 0 errors, failed=0 error=nil in ${index % 70 === 69 ? 900 : 10}ms total_rows=${index * 50}`,
        `10.0.0.1 - - "GET /${index % 2 ? 'error/help HTTP/1.1" 200' : 'wp-admin HTTP/1.1" 404'} 51`,
      ]).flat(),
    );
    assert.match(text, /^No fault found/);
    assert.match(notes, /no error in its log/);
    assert.doesNotMatch(notes, /rose|grew|rare|slow/);
  });

  it('reads each replica, and the last run of a job that completed', async (t) => {
    const logs = { 'depot-1': routine(40), 'depot-2': ['ERROR belt jammed'], 'dump-1': ['tar: error: short read'] };
    const done = { container: { state: { terminated: { exitCode: 0 } } }, status: { phase: 'Succeeded' } };
    const mcp = await serveLogs(t, logs, {
      deployments: [deployment('depot', { wanted: 2 })],
      jobs: [job('dump', 'Complete')],
      pods: [pod('depot-1', 'Deployment/depot'), pod('depot-2', 'Deployment/depot'), pod('dump-1', 'Job/dump', done)],
    });
    const { notes } = await mcp.ok('diagnose', { namespace: 'prod' });
    assert.match(notes, /deployment\/depot: log of depot-2, \w+ ago: ERROR belt jammed/);
    assert.match(notes, /job\/dump: .*short read/);
  });

  it('finds the cause of a crash above a long stack trace', async (t) => {
    const frames = many(150, (index) => `\tat depot.Step${index}.run(Step.java:7)`);
    const lines = ['INFO loading zones', 'Caused by: IllegalStateException: zone 9 overlaps', ...frames];
    const mcp = await serveLogs(t, { 'depot-1': lines }, { pods: [pod('depot-1', 'Deployment/depot', crashing())] });
    const [row] = (await mcp.ok('diagnose', { namespace: 'prod' })).rows;
    assert.match(row.evidence, /log: INFO loading zones; log: Caused by: IllegalStateException: zone 9 overlaps$/);
  });

  it('keeps the line that continues an error, and the steps that always lead to it', async (t) => {
    const failing = [
      'parcel from the old scanner',
      'weighing',
      'measuring',
      'pricing',
      'fail: Depot[0]',
      '    no such zone',
    ];
    const { notes } = await ask(t, many(3, () => [...routine(20), ...failing]).flat());
    assert.match(notes, /parcel from the old scanner; .*fail: Depot\[0\] \(×3 .*no such zone/);
  });

  it('says what holds a container back, and what one that finished complained of', async (t) => {
    const { mcp } = await serveHost(t, {
      containers: [
        container('tight', { host: { PidsLimit: 4 } }),
        container('copy', { exit: 0, recent: ['rsync error: 3 files vanished', 'done'] }),
      ],
    });
    assert.match((await mcp.ok('diagnose', { name: 'tight' })).notes, /limited to 4 processes/);
    assert.match((await mcp.ok('diagnose', { name: 'copy' })).all, /^No fault found.*3 files vanished/s);
  });

  it('looks into the log of what the named one calls, and of no other', async (t) => {
    const slow = many(3, () => 'LOG: duration: 4100.5 ms statement: SELECT zone');
    const calling = { env: [{ name: 'DB_HOST', value: 'db' }] };
    const cluster = await serveLogs(
      t,
      { 'depot-1': routine(5), 'db-1': slow, 'other-1': ['ERROR unrelated'] },
      {
        deployments: [deployment('depot', calling), deployment('db'), deployment('other')],
        pods: ['depot', 'db', 'other'].map((name) => pod(`${name}-1`, `Deployment/${name}`)),
        services: [service('db')],
        endpointslices: [endpoints('db')],
      },
    );
    const host = await serveHost(t, {
      containers: [
        container('depot', { network: 'back', env: ['DB_HOST=db'] }),
        container('db', { network: 'back', recent: slow }),
        container('other', { network: 'back', recent: ['ERROR unrelated'] }),
      ],
    });
    for (const mcp of [cluster, host.mcp]) {
      const { all } = await mcp.ok('diagnose', { name: 'depot' });
      assert.match(all, /Lately, \w+\/db: called by what was named; .*slow, .*SELECT zone/);
      assert.doesNotMatch(all, /unrelated/);
    }
  });

  it('does the same for a container that is named', async (t) => {
    const served = (index) => `"GET /${index % 5 ? 'home HTTP/1.1" 200' : 'labels/7 HTTP/1.1" 500'} 12`;
    const lines = [...routine(300), 'INFO printer driver replaced', ...many(500, served)];
    const { mcp } = await serveHost(
      t,
      { containers: [container('depot')] },
      { 'GET /endpoints/:id/docker/containers/:container/logs': ({ query }) => tailOf(lines, query.get('tail')) },
    );
    const [row] = (await mcp.ok('diagnose', { name: 'depot' })).rows;
    assert.equal(row.problem, 'runs, but its log shows failures');
    assert.match(row.evidence, /printer driver replaced; .*GET \/labels\/7 HTTP\/1.1" 500 12 \(×100 in 801 lines\)/);
  });
});
