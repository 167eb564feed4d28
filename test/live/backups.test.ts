import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { SEAL } from '../../src/operations/data/backups/checks.ts';
import { scratchDirectory } from '../support/client.ts';
import { cutPower, faultyGateway, unfinishedIn } from '../support/faults.ts';
import {
  agent,
  cluster,
  dockerApi,
  dockerEnvironments,
  edge,
  eventually,
  live,
  PORTAINER_URL,
  podman,
  runContainer,
  socket,
  standardUser,
  startLive,
  swarm,
  uniqueName,
} from '../support/live.ts';
import {
  assertNoLitter,
  backupIn,
  backupVolumes,
  busyDatabase,
  describeFiles,
  plantAwkward,
} from '../support/live-backups.ts';
import { dataStack, fileOf, idle, needsPostgres } from '../support/live-data.ts';
import { needsSwarm, shell } from '../support/live-docker.ts';

const SIMPLE = fileOf(idle('db', 'volumes: ["data:/data"]'), 'volumes: {data: {}}\n');
const needsAgent = { skip: !agent && 'there is no agent' };

describe('backups', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function planted(t, content = SIMPLE, environment = socket, server = mcp) {
    const stack = dataStack(t, server, environment);
    await stack.ok('stack_deploy', { content });
    await stack.plant('db');
    return stack;
  }

  async function inVolume(t, environment, volume, line) {
    const name = uniqueName('look');
    await runContainer(t, environment, name, { HostConfig: { Binds: [`${volume}:/volume`] } });
    const output = await shell(environment, name, line);
    await dockerApi(environment)('DELETE', `/containers/${name}?force=true`);
    return output.replaceAll('\r', '');
  }

  for (const environment of [...dockerEnvironments, podman].filter(Boolean))
    test(`on ${environment.Name}, every kind of storage comes back exactly, and the restore can be undone`, async (t) => {
      const folder = scratchDirectory();
      mkdirSync(`${folder}/conf`);
      writeFileSync(`${folder}/one file`, 'first\n');
      const volumes = `["data:/data", /anonymous, "${folder}/conf:/conf", "${folder}/one file:/file", "/proc:/host", "/etc/passwd:/users:ro"]`;
      const content = fileOf(idle('db', `volumes: ${volumes}`), 'volumes: {data: {}}\n');
      const stack = await planted(
        t,
        environment === podman ? content.replace(/healthcheck: \{.*?\}, /, '') : content,
        environment,
      );
      const paths = ['/data', '/anonymous', '/conf'];
      const state = () => stack.run('db', `${paths.map(describeFiles).join('; ')}; cat /file`);
      await stack.run('db', paths.map(plantAwkward).join('; '));
      const [first, facts] = [await state(), await stack.facts()];
      assert.match(first, /-rwsr-x--- 123:456 98\d+ 2 .\/hard/);

      assert.match((await stack.ok('data_backup', { dry_run: true })).text, /Would back up.*db-1 paused/);
      assert.deepEqual(await backupVolumes(environment, stack.name), []);
      const made = await stack.ok('data_backup');
      assert.match(
        made.text,
        /Paused for [\d.]+ s: \S+db-1\..*Skipped \/host of db \(folder \/proc\): a socket or system path/s,
      );
      assert.deepEqual(await stack.facts(), facts);
      // Podman runs health checks only under systemd.
      if (environment !== podman) assert.equal((await stack.containers()).db.State.Health.Status, 'healthy');

      await stack.run(
        'db',
        `for p in ${paths.join(' ')}; do rm $p/large; echo later > $p/later; echo x >> $p/hard; done; echo second > /file`,
      );
      const second = await state();
      await stack.ok('data_restore', { dry_run: true });
      assert.equal(await state(), second);
      const restored = await mcp.ok('data_restore', { backup: backupIn(made), environment: environment.Name });
      assert.equal(await state(), first);
      await stack.ok('data_restore', { backup: backupIn({ all: restored.notes }) });
      assert.equal(await state(), second);
      await assertNoLitter(environment, stack.name);
    });

  test('Postgres under load misses no committed row', needsPostgres, async (t) => {
    const wiki = await busyDatabase(t, mcp);
    const committed = await wiki.acknowledged();
    await wiki.ok('data_backup');
    await wiki.query('drop table rows');
    await wiki.ok('data_restore');
    await wiki.assertConsistent(committed);
  });

  test(
    'a download is checked and private, and restores on another host, as does the backup itself',
    needsAgent,
    async (t) => {
      const stack = await planted(t);
      await stack.run('db', plantAwkward('/data'));
      const expected = await stack.run('db', describeFiles('/data'));
      const made = await stack.ok('data_backup', { download: true });
      const [, path] = /Downloaded to (\S+)/.exec(made.text);
      assert.ok(path.startsWith(mcp.stateDir));
      assert.equal(statSync(path).mode & 0o777, 0o600);

      const other = await planted(t, SIMPLE, agent);
      await other.ok('data_restore', { backup: backupIn(made) });
      assert.equal(await other.run('db', describeFiles('/data')), expected);

      // The host is lost: the stack exists nowhere, and only the file is left.
      await mcp.ok('docker_remove', { kind: 'backup', name: backupIn(made), environment: socket.Name });
      const target = edge ?? agent;
      const reborn = dataStack(t, mcp, target, stack.name);
      await mcp.ok('data_restore', { backup: path, environment: target.Name });
      await reborn.ok('stack_deploy', { content: SIMPLE });
      assert.equal(await reborn.run('db', describeFiles('/data')), expected);
      assert.doesNotMatch(JSON.stringify(await dockerApi(target)('GET', '/volumes')), /restoring/);

      const facts = await other.facts();
      const bytes = readFileSync(path);
      bytes[bytes.length >> 1] ^= 1;
      writeFileSync(path, bytes);
      await other.fails('data_restore', { backup: path }, /damaged: its files do not match/);
      truncateSync(path, bytes.length >> 1);
      await other.fails('data_restore', { backup: path }, /damaged/);
      assert.deepEqual(await other.facts(), facts);
    },
  );

  test('a download and a restore from another host go on where their streams broke', needsAgent, async (t) => {
    const gateway = await faultyGateway(t, PORTAINER_URL);
    const distant = await startLive({ PORTAINER_URL: gateway.url });
    t.after(() => distant.close());
    const [stack, other] = [await planted(t), await planted(t, SIMPLE, agent)];
    await stack.run('db', plantAwkward('/data'));
    let streams = 0;
    async function cutShort({ pass, reset, response }) {
      const reply = await pass();
      response.writeHead(reply.statusCode, reply.headers);
      let size = 0;
      for await (const chunk of reply) {
        await new Promise((resolve) => response.write(chunk, resolve));
        size += chunk.length;
        if (size > 20_000_000) break;
      }
      reset();
    }
    gateway.intercept = ({ url }) => (/\/exec\/\w+\/start/.test(url) && streams++ % 2 === 0 ? cutShort : undefined);
    const backup = backupIn(await distant.ok('data_backup', { ...stack.target, download: true }));
    await distant.ok('data_restore', { ...other.target, backup });
    assert.equal(streams, 4);
    assert.equal(await other.run('db', describeFiles('/data')), await stack.run('db', describeFiles('/data')));
  });

  test('every file is summed where listing them is slow, and a backup that lacks a sum is restored', async (t) => {
    const stack = await planted(t);
    await stack.run('db', 'for n in 1 2 3; do head -c 5000000 /dev/urandom > /data/large$n; done');
    const expected = await stack.run('db', describeFiles('/data'));
    const backup = backupIn(await stack.ok('data_backup'));
    const slowly = `find() { command find "$@" | while IFS= read -r -d '' name; do printf '%s\\0' "$name"; sleep 0.3; done; }`;
    const resealed = `cd /volume; cp checks /tmp/before; set -- "$(cat about.json)"; ${slowly}\n${SEAL}`;
    assert.equal(
      (await inVolume(t, socket, backup, `${resealed}; cmp checks /tmp/before && echo same`)).trim(),
      'same',
    );

    await inVolume(t, socket, backup, `sed -i '/^[0-9a-f]*  .*large2$/d' /volume/checks`);
    await stack.run('db', 'rm /data/large*');
    await stack.ok('data_restore', { backup });
    assert.equal(await stack.run('db', describeFiles('/data')), expected);
  });

  test('a damaged backup is refused before anything is touched', async (t) => {
    const stack = await planted(t);
    const facts = await stack.facts();
    for (const damage of [
      'cp -a planted /tmp/p; echo PRECIOUS > planted; touch -r /tmp/p planted',
      'rm planted',
      ': > more',
      'chown 9 planted',
      'rm ../../checks',
    ]) {
      const backup = backupIn(await stack.ok('data_backup'));
      await inVolume(t, socket, backup, `cd /volume/data/0; ${damage}`);
      for (const dry_run of [true, false]) await stack.fails('data_restore', { backup, dry_run }, /is damaged/);
    }
    assert.deepEqual(await stack.facts(), facts);
  });

  test('another server finds a backup on the host, counts it, keeps it in a cleanup and removes it', async (t) => {
    const stack = await planted(t);
    const name = backupIn(await stack.ok('data_backup'));
    const fresh = await startLive();
    t.after(() => fresh.close());
    const environment = socket.Name;
    const { rows } = await fresh.ok('docker_list', { kind: 'backups', name: stack.name, environment });
    assert.deepEqual(
      rows.map((row) => [row.name, row.of, row.made]),
      [[name, `stack ${stack.name}`, 'on request']],
    );
    const usage = await fresh.ok('disk_usage', { environment, limit: 1000 });
    assert.deepEqual(
      usage.rows.filter((row) => row.name === name).map((row) => [row.cleanup, row.kind]),
      [['kept', 'backup']],
    );
    await fresh.fails('cleanup', { environment, volumes: [name], dry_run: true }, /is a backup/);
    await fresh.ok('docker_remove', { kind: 'backup', name, environment });
    assert.deepEqual(await backupVolumes(socket, stack.name), []);
  });

  test("another stack's volume is skipped and named, and can be backed up by itself", async (t) => {
    const owner = await planted(t);
    const shared = `${owner.name}_data`;
    const content = fileOf(
      idle('db', 'volumes: [/data, "theirs:/theirs"]'),
      `volumes: {theirs: {external: true, name: ${shared}}}\n`,
    );
    const stack = await planted(t, content);
    assert.match(
      (await stack.ok('data_backup')).text,
      new RegExp(`Skipped /theirs of db .*also used by ${owner.name}`),
    );
    await stack.run('db', 'echo new > /theirs/new; rm /data/planted');
    assert.match((await stack.ok('data_restore')).notes, /Not restored.*\/theirs/);
    await stack.assertPlanted('db');
    assert.equal(await owner.run('db', 'cat /data/new'), 'new');

    const volume = { volume: shared, environment: socket.Name };
    assert.match((await mcp.ok('data_backup', volume)).text, /Paused for .*db-1, .*db-1/);
    await owner.run('db', 'rm /data/planted');
    await mcp.ok('data_restore', volume);
    await stack.assertPlanted('db', '/theirs');
    await stack.ok('stack_delete');
  });

  test('a stopped stack is backed up and restored, and stays stopped', async (t) => {
    const stack = await planted(t, fileOf(idle('db', 'volumes: [/data]')));
    const volume = await stack.volumeAt('db');
    await stack.ok('stack_control', { action: 'stop' });
    assert.match((await stack.ok('data_backup')).text, /Nothing had to be paused/);
    await inVolume(t, socket, volume, 'rm /volume/planted');
    await stack.ok('data_restore');
    assert.deepEqual(await stack.containers(), {});
    await stack.ok('stack_control', { action: 'start' });
    await stack.assertPlanted('db');
  });

  test("a Swarm service's volume", needsSwarm, async (t) => {
    const stack = dataStack(t, mcp);
    await stack.ok('stack_deploy', {
      content: SIMPLE.replace('volumes: ["', 'deploy: {endpoint_mode: dnsrr}, volumes: ["'),
      type: 'swarm',
    });
    const volume = `${stack.name}_data`;
    await inVolume(t, socket, volume, 'echo old > /volume/a');
    const { Spec } = (await stack.services()).db;
    assert.match((await stack.ok('data_backup')).text, /Paused for/);
    await inVolume(t, socket, volume, 'echo new > /volume/b');
    assert.match((await stack.ok('data_restore')).text, /1 of 1 running/);
    assert.equal(await inVolume(t, socket, volume, 'cat /volume/*'), 'old');
    const now = (await stack.services()).db;
    assert.deepEqual([now.Spec.TaskTemplate, now.PreviousSpec.TaskTemplate], [Spec.TaskTemplate, Spec.TaskTemplate]);
  });

  test('each node of a Swarm keeps its own part, and gets it back', {
    skip: !swarm && 'there is no Swarm behind an agent',
  }, async (t) => {
    const stack = dataStack(t, mcp, swarm);
    const nodes = (await dockerApi(swarm)('GET', '/nodes')).map(({ Description }) => ({
      ...swarm,
      node: Description.Hostname,
    }));
    const volume = `${stack.name}_data`;
    t.after(async () => {
      for (const node of nodes)
        for (const name of [volume, ...(await backupVolumes(swarm, stack.name))])
          await dockerApi(node)('DELETE', `/volumes/${name}`).catch(() => {});
    });
    await stack.ok('stack_deploy', {
      content: SIMPLE.replace('volumes: ["', 'deploy: {mode: global, endpoint_mode: dnsrr}, volumes: ["'),
      type: 'swarm',
    });
    const onEach = (line) => Promise.all(nodes.map((node) => inVolume(t, node, volume, line(node.node))));
    await onEach((node) => `echo ${node} > /volume/a`);
    const { text } = await stack.ok('data_backup', { download: true });
    assert.equal(text.match(/Downloaded to/g).length, nodes.length);
    await onEach(() => 'echo later | tee /volume/a > /volume/b');
    await stack.ok('data_restore');
    assert.deepEqual(
      await onEach(() => 'cat /volume/*'),
      nodes.map(({ node }) => node),
    );
  });

  test('Kubernetes claims are said not to be covered', { skip: !cluster && 'there is no cluster' }, async () => {
    await mcp.fails('data_backup', { volume: 'data', environment: cluster.Name }, /Kubernetes claims are not covered/);
  });

  test('too little room is refused, and a disk that fills in mid-restore loses nothing', async (t) => {
    const stack = await planted(t);
    await stack.run('db', 'truncate -s 15000G /data/vast');
    await stack.fails('data_backup', {}, /no room on/);
    assert.deepEqual(await backupVolumes(socket, stack.name), []);
    await stack.run('db', 'rm /data/vast; head -c 5000000 /dev/urandom > /data/large');
    const backup = backupIn(await stack.ok('data_backup'));

    const small = await planted(
      t,
      SIMPLE.replace('data: {}', 'data: {driver_opts: {type: tmpfs, device: tmpfs, o: size=1m}}'),
    );
    // A tmpfs lasts only while something mounts it.
    await runContainer(t, socket, uniqueName('hold'), {
      Labels: { 'portainer-mcp.helper': 'test' },
      HostConfig: { Binds: [`${small.name}_data:/held`] },
    });
    await small.fails('data_restore', { backup }, /restore failed.*free.*as it was before/s);
    await small.assertPlanted('db');
    assert.equal(await small.run('db', 'ls /data'), 'planted');
  });

  test('without a helper image nothing is paused or left', async (t) => {
    const stack = await planted(t);
    const backup = backupIn(await stack.ok('data_backup'));
    const without = await startLive({ PORTAINER_MCP_HELPER_IMAGE: '127.0.0.1:5000/lab/none:1' });
    t.after(() => without.close());
    const facts = await stack.facts();
    for (const [tool, more] of [['data_backup'], ['data_restore', { backup }]])
      await without.fails(
        tool,
        { ...stack.target, ...more },
        /helper image cannot be had.*PORTAINER_MCP_HELPER_IMAGE/s,
      );
    assert.deepEqual([await stack.facts(), await backupVolumes(socket, stack.name)], [facts, [backup]]);
  });

  test("a standard user backs up and restores their stack, and sees nobody else's backup", needsAgent, async (t) => {
    const user = await standardUser(t);
    await mcp.ok('access_save', { environment: agent.Name, add_users: [user.Username] });
    const theirs = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => theirs.close());
    const stack = await planted(t, SIMPLE, agent, theirs);
    const foreign = backupIn(await (await planted(t, SIMPLE, agent)).ok('data_backup'));
    await stack.ok('data_backup', { download: true });
    await stack.run('db', 'rm /data/planted');
    await stack.fails('data_restore', { backup: foreign }, /No backup is named/);
    await stack.ok('data_restore');
    await stack.assertPlanted('db');
  });

  for (const tool of ['data_backup', 'data_restore'])
    for (const fault of ['kill', 'power cut'])
      test(`a ${fault} while ${tool} copies loses nothing`, async (t) => {
        const [gateway, stateDir] = [await faultyGateway(t, PORTAINER_URL), scratchDirectory()];
        const start = () => startLive({ PORTAINER_URL: gateway.url, PORTAINER_MCP_STATE_DIR: stateDir });
        const stack = await planted(t);
        await stack.run('db', 'head -c 100000000 /dev/urandom > /data/large');
        const expected = await stack.run('db', describeFiles('/data'));
        if (tool === 'data_restore') {
          await stack.ok('data_backup');
          await stack.run('db', 'rm /data/planted');
        }
        const doomed = await start();
        // A restore's first helper after the stop backs up, and its second replaces.
        let startsLeft = Number.POSITIVE_INFINITY;
        gateway.intercept = ({ url }) => {
          if (/\/(pause|stop)\b/.test(url)) startsLeft = tool === 'data_restore' ? 2 : 1;
          if (/\/start\b/.test(url)) startsLeft--;
          else if (startsLeft === 0) {
            gateway.intercept = () => undefined;
            if (fault === 'kill') process.kill(doomed.pid, 'SIGKILL');
            else cutPower(stateDir);
          }
        };
        await assert.rejects(doomed.call(tool, stack.target), /closed/);
        if (fault === 'power cut') {
          const next = await start();
          t.after(() => next.close());
        }
        await eventually(() => assert.deepEqual(unfinishedIn(stateDir), []), 120);
        await assertNoLitter(socket, stack.name);
        if (tool === 'data_backup') await stack.ok('data_restore');
        assert.equal(await stack.run('db', describeFiles('/data')), expected);
      });
});
