import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { agent, api, dockerApi, eventually, IMAGE, live, socket, standardUser, startLive } from '../support/live.ts';
import { dataStack, fileOf, idle, needsPostgres, POSTGRES } from '../support/live-data.ts';
import { makeImage, needsRegistry, needsSwarm, shell } from '../support/live-docker.ts';
import { heldPort } from '../support/stacks.ts';

const ANONYMOUS = fileOf([idle('db', 'volumes: [/data], environment: {A: "1"}'), idle('app', 'environment: {B: "1"}')]);
const named = (key) => fileOf(idle('db', `volumes: ["${key}:/data"]`), 'volumes: {data: {}, other: {}}\n');
const docker = socket && dockerApi(socket);

describe('data in stacks', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function planted(t, content = ANONYMOUS, environment = socket, server = mcp) {
    const stack = dataStack(t, server, environment);
    await stack.ok('stack_deploy', { content });
    await stack.plant('db');
    return stack;
  }

  async function assertRefused(stack, tool, args, pattern) {
    const facts = await stack.facts();
    for (const dry_run of [true, false]) await stack.fails(tool, { ...args, dry_run }, pattern);
    assert.deepEqual(await stack.facts(), facts);
  }

  const holderOf = async (name) =>
    (await mcp.ok('docker_list', { kind: 'volumes', name, environment: socket.Name })).json.used_by;

  const steps = {
    'a stop and a start': async (stack) => {
      const volume = await stack.volumeAt('db');
      await stack.ok('stack_control', { action: 'stop' });
      assert.deepEqual(await holderOf(volume), [`stopped stack ${stack.name}`]);
      await stack.ok('stack_control', { action: 'start' });
    },
    'a container_name': (stack) =>
      stack.ok('stack_update', {
        edits: [{ find: 'volumes:', replace: `container_name: ${stack.name}-db, volumes:` }],
      }),
    'a new name for the service': async (stack) => {
      await stack.ok('stack_update', { edits: [{ find: '  db:', replace: '  store:' }] });
      assert.deepEqual(Object.keys(await stack.containers()).sort(), ['app', 'store']);
      return 'store';
    },
    'a named volume, with copy': async (stack) => {
      const change = await stack.withContent(`${ANONYMOUS.replace('[/data]', '["kept:/data"]')}volumes: {kept: {}}\n`);
      await assertRefused(
        stack,
        'stack_update',
        change,
        /\/data of db, in the anonymous volume \w{12} \(\d.*B\).*data: "copy"/s,
      );
      await stack.ok('stack_update', { ...change, data: 'copy' });
      assert.equal(await stack.volumeAt('db'), `${stack.name}_kept`);
    },
    'a deletion and a return': async (stack) => {
      const volume = await stack.volumeAt('db');
      await stack.ok('stack_delete');
      assert.deepEqual(await holderOf(volume), [`deleted stack ${stack.name}`]);
      await stack.ok('stack_rollback');
    },
    'a recreation': (stack) => stack.ok('stack_update', { recreate: true, services: ['db'] }),
  };
  for (const [name, step] of Object.entries(steps)) {
    test(`an anonymous volume keeps its data through ${name}, and through a rollback of that`, async (t) => {
      const stack = await planted(t);
      const result = await step(stack);
      const service = result === 'store' ? result : 'db';
      await stack.assertPlanted(service);
      await stack.run(service, 'echo since > /data/later');
      await stack.ok('stack_rollback', { revision: 1 });
      assert.equal((await stack.run('db', 'cat /data/planted /data/later')).trim(), 'precious\nsince');
    });
  }

  test(
    "a volume that the image declares is named only when its service changes, and then survives Portainer's own interface",
    needsRegistry,
    async (t) => {
      const stack = dataStack(t, mcp);
      await makeImage(t, socket, `${stack.name}:1`, { Volumes: { '/data': {} } });
      const content = ANONYMOUS.replace('volumes: [/data], ', '').replace(IMAGE, `${stack.name}:1`);
      await stack.ok('stack_deploy', { content });
      await stack.plant('db');
      const { db } = await stack.containers();
      await stack.ok('stack_update', { set_env: ['B=2'] });
      assert.equal((await stack.containers()).db.Id, db.Id);
      await stack.ok('stack_update', { set_env: ['A=2'] });
      await stack.assertPlanted('db');
      await stack.put({ StackFileContent: await stack.file(), PullImage: false, Env: [] });
      const path = `/stacks/${(await stack.listed()).Id}`;
      for (const action of ['stop', 'start']) await api('POST', `${path}/${action}?endpointId=${socket.Id}`);
      await stack.assertPlanted('db');
      await stack.ok('stack_update', await stack.withContent(content));
      await stack.assertPlanted('db');
    },
  );

  test('without a history, a stop keeps the containers', async (t) => {
    const forgetful = await startLive({ PORTAINER_MCP_HISTORY: '0' });
    t.after(() => forgetful.close());
    const stack = await planted(t, ANONYMOUS, socket, forgetful);
    await stack.ok('stack_control', { action: 'stop' });
    assert.deepEqual(
      Object.values(await stack.containers()).map(({ State }) => State.Running),
      [false, false],
    );
    await stack.ok('stack_control', { action: 'start' });
    await stack.assertPlanted('db');
  });

  test('each replica keeps its own anonymous volume', async (t) => {
    const stack = dataStack(t, mcp);
    await stack.ok('stack_deploy', {
      content: fileOf(idle('db', 'scale: 2, volumes: [/data], environment: {A: "1"}')),
    });
    for (const n of [1, 2]) await shell(socket, `${stack.name}-db-${n}`, `echo ${n} > /data/n`);
    await stack.ok('stack_update', { set_env: ['A=2'] });
    for (const n of [1, 2])
      assert.equal((await shell(socket, `${stack.name}-db-${n}`, 'echo $A $(cat /data/n)')).trim(), `2 ${n}`);
  });

  test('another volume needs a choice unless the old one is empty, and a copy keeps owners, modes, links and times', async (t) => {
    const stack = dataStack(t, mcp);
    await stack.ok('stack_deploy', { content: named('other') });
    await stack.ok('stack_update', await stack.withContent(named('data')));
    await stack.run(
      'db',
      'cd /data; mkdir -m 750 sub; echo x > "sub/a b"; ln "sub/a b" hard; ln -s /nowhere soft; touch .hidden; chown -h 12:34 . sub soft hard; chmod 4711 hard; chmod 700 .; touch -d "2020-01-02 03:04" hard sub',
    );
    const listing = () =>
      stack.run(
        'db',
        'cd /data; find . | sort | while read f; do stat -c "%N %u %g %a %h %Y" "$f"; done | sed "/soft/s/ [0-9]*$//"',
      );
    const before = await listing();
    const change = await stack.withContent(named('other'));
    await assertRefused(
      stack,
      'stack_update',
      change,
      new RegExp(`/data of db, in the volume ${stack.name}_data \\(\\d+.*${stack.name}_other`),
    );
    await stack.ok('stack_update', { ...change, data: 'copy' });
    assert.equal(await listing(), before);
    assert.deepEqual(await holderOf(`${stack.name}_data`), ['rollback history']);
    await mcp.fails(
      'cleanup',
      { environment: socket.Name, volumes: [`${stack.name}_data`], dry_run: true },
      /needed by rollback history/,
    );

    await stack.plant('db');
    await assertRefused(stack, 'stack_rollback', {}, /data: "copy"/);
    const { notes } = await stack.ok('stack_rollback', { data: 'copy' });
    await stack.assertPlanted('db');
    await docker('GET', `/volumes/${/is now in the volume (\S+)\./.exec(notes)[1]}`);
    await stack.ok('stack_update', {
      ...(await stack.withContent(named('third').replace('other', 'third'))),
      data: 'leave',
    });
    assert.equal(await stack.run('db', 'ls -A /data'), '');
    await stack.ok('stack_rollback');
    await stack.assertPlanted('db');
  });

  test('a mount that is removed, turned into a tmpfs or covered by another is asked about', async (t) => {
    const stack = await planted(t, named('data'));
    await stack.run('db', 'mkdir /data/sub; echo precious > /data/sub/planted');
    const mounting = (text) => stack.withContent(named('data').replace('volumes: ["data:/data"]', text));
    for (const text of ['user: root', 'tmpfs: [/data]', 'volumes: [/data]'])
      await assertRefused(stack, 'stack_update', await mounting(text), /\/data of db/);
    const covering = await mounting('volumes: ["data:/data", "other:/data/sub"]');
    await assertRefused(stack, 'stack_update', covering, /\/data\/sub of db/);
    await stack.ok('stack_update', { ...covering, data: 'copy' });
    await stack.assertPlanted('db', '/data/sub');
  });

  test('without a helper image the refusal says so, and leave still works', async (t) => {
    const helpless = await startLive({ PORTAINER_MCP_HELPER_IMAGE: IMAGE.replace(/:\w+$/, ':none') });
    t.after(() => helpless.close());
    const stack = await planted(t, named('data'), socket, helpless);
    const change = await stack.withContent(named('other'));
    for (const data of [undefined, 'copy'])
      await assertRefused(stack, 'stack_update', { ...change, data }, /PORTAINER_MCP_HELPER_IMAGE/);
    await stack.ok('stack_update', { ...change, data: 'leave' });
  });

  test('a standard user can copy between the volumes of their stack', {
    skip: !agent && 'there is no agent',
  }, async (t) => {
    const user = await standardUser(t);
    await mcp.ok('access_save', { environment: agent.Name, add_users: [user.Username] });
    const theirs = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => theirs.close());
    const stack = await planted(t, named('data'), agent, theirs);
    await stack.ok('stack_update', { ...(await stack.withContent(named('other'))), data: 'copy' });
    await stack.assertPlanted('db');
  });

  // Portainer's data has the same path on the lab's hosts.
  test('a relative bind gets a note, is deleted only with discard, and can be moved to safety', async (t) => {
    const stack = dataStack(t, mcp);
    const content = fileOf(idle('db', 'volumes: ["./data:/data", "./site.conf:/etc/site.conf"]'));
    const { notes } = await stack.ok('stack_deploy', { content });
    assert.match(notes, new RegExp(`site.conf.*${(await stack.record()).ProjectPath}.*empty folder`));
    await stack.plant('db');
    await stack.ok('stack_control', { action: 'stop' });
    await assertRefused(stack, 'stack_delete', {}, /\/data of db, in the folder .*data: "discard"/s);
    const folder = `${scratchDirectory()}/new/data`;
    await stack.ok('stack_update', { edits: [{ find: './data', replace: folder }], data: 'copy', start: true });
    await stack.ok('stack_delete');
    await stack.ok('stack_rollback');
    await stack.assertPlanted('db');
    await stack.ok('stack_update', { edits: [{ find: folder, replace: './again' }], data: 'copy' });
    const deleted = await stack.ok('stack_delete', { data: 'discard' });
    assert.match(deleted.notes, /Discarded: \/data of db/);
    assert.doesNotMatch(deleted.notes, /remain: .*again/);
  });

  test('a failed deploy is put back with its anonymous volume, configs and secrets', async (t) => {
    const rest = 'configs: {site: {content: hello}}\nsecrets: {key: {environment: KEY}}\n';
    const stack = dataStack(t, mcp);
    await stack.ok('stack_deploy', {
      content: fileOf(idle('db', 'volumes: [/data], configs: [site], secrets: [key]'), rest),
      set_env: ['KEY=open'],
    });
    await stack.plant('db');
    await stack.fails(
      'stack_update',
      { edits: [{ find: 'configs: [site]', replace: `ports: ["${await heldPort(t)}:80"], configs: [site]` }] },
      /put back as it was/,
    );
    assert.equal(await stack.run('db', 'cat /data/planted /site /run/secrets/key'), 'precious\nhelloopen');
    await stack.ok('stack_update', { set_env: ['KEY=other'] });
    assert.equal(await stack.run('db', 'cat /data/planted /site /run/secrets/key'), 'precious\nhelloother');
  });

  test('a git stack keeps its anonymous volume, configs and borrowers through every path', async (t) => {
    const stack = dataStack(t, mcp);
    const file = (more = '') =>
      fileOf(
        [idle('db', `volumes: [/data], configs: [site]${more}`), idle('cron', 'volumes_from: [db]')],
        'configs: {site: {content: hello}}\n',
      );
    const git = await stack.fromGit({ 'compose.yaml': file() });
    await stack.plant('db');
    const volume = await stack.volumeAt('db');
    async function assertWhole() {
      for (const service of ['db', 'cron']) await stack.assertPlanted(service);
      assert.equal(await stack.run('db', 'cat /site'), 'hello');
    }
    const { notes } = await stack.ok('stack_update');
    assert.match(notes, new RegExp(`commit "db-data:/data".*${volume}`));
    await docker('DELETE', `/volumes/${/is kept.*: (\w{64})/.exec(notes)[1]}`);
    await assertWhole();
    await docker('POST', `/containers/${stack.name}-db-1/stop`, {});
    await stack.ok('stack_control', { action: 'start' });
    await assertWhole();
    for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
    await assertWhole();
    await stack.ok('stack_delete');
    await stack.ok('stack_rollback');
    await assertWhole();
    git.commit({ 'compose.yaml': file(`, ports: ["${await heldPort(t)}:80"]`) });
    await stack.fails('stack_update', {}, /put back as it was/);
    await assertWhole();
    git.commit({
      'compose.yaml': `${file().replace('[/data]', '["db-data:/data"]')}volumes: {db-data: {name: "${volume}"}}\n`,
    });
    assert.doesNotMatch((await stack.ok('stack_update')).notes, /empty volume/);
    await assertWhole();
  });

  test("a deploy from git does not wipe what was written into the checkout, and does not ask about the repository's files", async (t) => {
    const stack = dataStack(t, mcp);
    const file = fileOf(idle('db', 'volumes: ["./data:/data", "./site:/site"]'));
    const git = await stack.fromGit({ 'compose.yaml': file, 'site/index.html': 'hi' });
    await stack.ok('stack_update');
    await stack.plant('db');
    await assertRefused(stack, 'stack_update', {}, /\/data of db.*each deploy from git(?!.*\/site)/s);
    git.commit({ 'compose.yaml': `${file.replace('./data', 'data')}volumes: {data: {}}\n` });
    await stack.ok('stack_update', { data: 'copy' });
    await stack.assertPlanted('db');
  });

  test('a migration asks about data, and copies it to the other host', {
    skip: !agent && 'there is no agent',
  }, async (t) => {
    const stack = await planted(t, fileOf(idle('db', 'volumes: [/data, "big:/big"]'), 'volumes: {big: {}}\n'));
    const there = dataStack(t, mcp, agent, stack.name);
    await stack.run(
      'db',
      'head -c 40000000 /dev/urandom > /big/blob; chown 12:34 /big /big/blob; chmod 640 /big/blob; ln -s blob /big/link',
    );
    const line = 'cd /big; md5sum link; stat -c "%u %g %a %Y" . blob; cat /data/planted';
    const before = await stack.run('db', line);
    const move = { action: 'migrate', target_environment: agent.Name };
    await assertRefused(stack, 'stack_control', move, /\/big of db.*38.*on agent/);
    await stack.ok('stack_control', { ...move, data: 'copy' });
    assert.equal(await there.run('db', line), before);
    assert.deepEqual(await stack.containers(), {});
  });

  test('Postgres on an anonymous volume loses no row that is written during an update', needsPostgres, async (t) => {
    const stack = dataStack(t, mcp);
    const sql = (query) => `psql -P pager=off -h db -Atqc '${query}'`;
    const writer = `while :; do ${sql('insert into rows default values')} && echo >> /tmp/acknowledged; sleep 0.1; done`;
    const content = `services:
  db:
    image: ${POSTGRES}
    environment: {POSTGRES_PASSWORD: CANARY-postgres, A: "1"}
    healthcheck: {test: pg_isready -h db, interval: 500ms, retries: 120}
  app:
    image: ${POSTGRES}
    init: true
    environment: {PGPASSWORD: CANARY-postgres}
    command: [sh, -c, "${writer}"]
    depends_on: {db: {condition: service_healthy}}
`;
    await stack.ok('stack_deploy', { content });
    await stack.run('app', sql('create table rows (id serial); insert into rows select generate_series(1, 777)'));
    const { app } = await stack.containers();
    for (const change of [
      { set_env: ['A=2'] },
      { edits: [{ find: '    environment: {POSTGRES', replace: '    hostname: pg\n    environment: {POSTGRES' }] },
    ]) {
      await stack.ok('stack_update', change);
      const log = await docker('GET', `/containers/${stack.name}-db-1/logs?stdout=true&stderr=true`);
      assert.doesNotMatch(log, /new, empty database/);
    }
    assert.equal((await stack.containers()).app.Id, app.Id);
    const [acknowledged, stored] = (
      await stack.run('app', `wc -l < /tmp/acknowledged; ${sql('select count(*) from rows')}`)
    )
      .trim()
      .split('\n')
      .map(Number);
    assert.ok(acknowledged > 0 && stored >= 777 + acknowledged, `${stored} rows for ${acknowledged} inserts`);
    for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
    assert.ok(Number(await stack.run('app', sql('select count(*) from rows'))) >= stored);
  });

  test('a Swarm stack keeps an anonymous volume through every path, and copies to another', needsSwarm, async (t) => {
    const stack = dataStack(t, mcp);
    const content = fileOf(idle('db', 'volumes: [/data], environment: {A: "1"}, deploy: {endpoint_mode: dnsrr}'));
    const inTask = (line) =>
      eventually(async () => {
        const filters = JSON.stringify({ label: [`com.docker.swarm.service.name=${stack.name}_db`] });
        const [task, other] = await docker('GET', `/containers/json?filters=${encodeURIComponent(filters)}`);
        assert.ok(task && !other);
        return shell(socket, task.Id, line);
      });
    const toNamed = async () => ({
      ...(await stack.withContent(`${content.replace('[/data]', '["kept:/data"]')}volumes: {kept: {}}\n`)),
      data: 'copy',
    });
    const writes = [
      [
        ['stack_control', { action: 'restart' }],
        ['stack_update', { set_env: ['A=2'] }],
        ['stack_update', toNamed],
      ],
      [['stack_control', { action: 'stop' }, { action: 'start' }]],
      [
        ['stack_delete', {}],
        ['stack_rollback', {}],
      ],
      [
        ['service_update', { replicas: 0 }, { replicas: 1 }],
        ['service_update', { action: 'restart' }],
        ['stack_update', {}],
      ],
      [['service_update', { set_env: ['A=3'] }, { action: 'rollback' }]],
    ];
    for (const sequence of writes) {
      await stack.ok('stack_deploy', { content, type: 'swarm' });
      await inTask('echo precious > /data/planted');
      for (const [tool, ...calls] of sequence) {
        const target =
          tool === 'service_update' ? { service: `${stack.name}_db`, environment: socket.Name } : stack.target;
        for (const args of calls)
          await mcp.ok(tool, { ...target, ...(typeof args === 'function' ? await args() : args) });
        if (tool !== 'stack_delete')
          assert.equal(await inTask('cat /data/planted'), 'precious', `${tool} ${JSON.stringify(calls)}`);
      }
      await stack.ok('stack_delete');
      await eventually(() => assert.rejects(docker('GET', `/networks/${stack.name}_default`)));
    }
  });
});
