import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import {
  agent,
  api,
  dockerApi,
  eventually,
  IMAGE,
  live,
  REGISTRY,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { makeNetwork } from '../support/live-docker.ts';
import { composeFile, envOf, heldPort, service, testImage, testStack, unusedPort } from '../support/stacks.ts';

const VARIABLES = { TZ: 'UTC', DB_PASSWORD: 'CANARY-db-password', A: 'CANARY-a', B: 'CANARY-b', C: '' };
const db = service('db', {
  more: 'environment:\n  - POSTGRES_PASSWORD=${DB_PASSWORD}\n  - INLINE=CANARY-inline\nvolumes: [/scratch]',
});
const app = (image = IMAGE, more = '') =>
  service('app', {
    image,
    more: `environment:\n  TZ: \${TZ}\n  PASSWORD: \${DB_PASSWORD}\n  LITERAL: old\n${more}`.trim(),
  });
const needsRegistry = { skip: !REGISTRY && 'PORTAINER_TEST_REGISTRY is not set' };

describe('Compose stacks', { ...live, concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function deployed(t, environment, word, content) {
    const stack = testStack(t, environment, word);
    await mcp.ok('stack_deploy', { ...stack.target, content, set_env: VARIABLES });
    return stack;
  }

  test('a new container keeps what was set by hand, but not against the file', async (t) => {
    const docker = dockerApi(socket);
    const steps = [];
    const stack = await deployed(t, socket, 'hand', composeFile(app()));
    const network = await makeNetwork({ after: (step) => steps.push(step) }, socket);
    t.after(() => Promise.all(steps.map((step) => step())));
    const { Id } = (await stack.containers()).app;
    await docker('POST', `/containers/${Id}/update`, {
      Memory: 2 ** 27,
      MemorySwap: 2 ** 28,
      RestartPolicy: { Name: 'always' },
    });
    await docker('POST', `/networks/${network.name}/connect`, { Container: Id, EndpointConfig: { Aliases: ['site'] } });
    const after = async (change) => {
      await mcp.ok('stack_update', { ...stack.target, ...change });
      const { HostConfig, NetworkSettings } = (await stack.containers()).app;
      const isJoined = NetworkSettings.Networks[network.name]?.Aliases.includes('site') ?? false;
      return [HostConfig.Memory, HostConfig.RestartPolicy.Name, isJoined];
    };
    assert.deepEqual(await after({ set_env: ['TZ=Europe/Berlin'] }), [2 ** 27, 'always', true]);
    const edits = [{ find: 'restart: unless-stopped', replace: 'restart: on-failure' }];
    assert.deepEqual(await after({ edits }), [2 ** 27, 'on-failure', true]);
    assert.deepEqual(await after({ recreate: true }), [0, 'on-failure', false]);
  });

  test('prune removes a dropped service, and a rollback brings it back on its data', async (t) => {
    const extra = service('extra', { more: 'volumes: [kept:/data]' });
    const stack = await deployed(t, socket, 'prune', `${composeFile(app(), extra)}volumes: {kept: {}}\n`);
    const inExtra = (command) =>
      mcp.ok('exec', { environment: socket.Name, container: `${stack.name}-extra`, command });
    await inExtra('echo precious > /data/file');
    const drop = { ...stack.target, edits: [{ find: extra, replace: '' }] };
    assert.match((await mcp.ok('stack_update', { ...drop, dry_run: true })).text, /extra: left running, unless prune/);
    assert.match((await mcp.ok('stack_update', { ...drop, prune: true })).text, /extra: removed/);
    assert.deepEqual(Object.keys(await stack.containers()), ['app']);
    await mcp.ok('stack_rollback', stack.target);
    assert.match((await inExtra('cat /data/file')).text, /precious/);
  });

  for (const environment of [socket, agent].filter(Boolean)) {
    test(
      `${environment.Name}: a new version, a bad one, and the way back after a restart`,
      needsRegistry,
      async (t) => {
        const { repository, publish } = testImage(t, environment);
        const [first] = [await publish('1'), await publish('2')];
        const content = composeFile(app(`${repository}:1`), db);
        const stack = await deployed(t, environment, 'image', content);
        const original = await stack.containers();
        const move = { ...stack.target, images: [`app=${repository}:2`] };

        const preview = await mcp.ok('stack_update', { ...move, dry_run: true });
        assert.equal(preview.text.split('\n').filter((line) => /^[-+]/.test(line)).length, 2);
        assert.equal(await stack.file(), content);

        const moved = await mcp.ok('stack_update', move);
        assert.match(moved.text, /app: \S+:1 -> \S+:2, recreated, 1\/1 running, healthy\ndb: kept/);
        assert.equal(await stack.file(), content.replace(':1 # the app', ':2 # the app'));
        assert.deepEqual(await stack.variables(), VARIABLES);

        const running = await stack.containers();
        await mcp.fails(
          'stack_update',
          { ...stack.target, images: { app: `${repository}:404` } },
          /:404.*not changed/s,
        );
        const untouched = await stack.containers();
        assert.deepEqual(
          [untouched.app.Id, untouched.db.Id, untouched.app.State.Running],
          [running.app.Id, original.db.Id, true],
        );

        const restarted = await startLive({ PORTAINER_MCP_STATE_DIR: mcp.stateDir });
        t.after(() => restarted.close());
        assert.match((await restarted.ok('stack_rollback', { stack: stack.name })).notes, /migration/);
        const back = await stack.containers();
        assert.deepEqual([await stack.file(), back.app.Image, back.db.Id], [content, first, original.db.Id]);
        await restarted.ok('stack_rollback', stack.target);
        assert.equal((await stack.containers()).app.Config.Image, `${repository}:2`);
      },
    );

    test(`${environment.Name}: variables change where they are defined, byte for byte`, async (t) => {
      const content = composeFile(app(), db);
      const stack = await deployed(t, environment, 'env', content);
      const original = await stack.containers();

      const zone = await mcp.ok('stack_update', { ...stack.target, set_env: ['TZ=Europe/Berlin', 'FOO=bar'] });
      for (const note of [/FOO reaches no container/, /TZ reaches app\./]) assert.match(zone.notes, note);
      const now = await stack.containers();
      assert.deepEqual([envOf(now.app).TZ, now.db.Id, await stack.file()], ['Europe/Berlin', original.db.Id, content]);
      assert.deepEqual(await stack.variables(), { ...VARIABLES, TZ: 'Europe/Berlin', FOO: 'bar' });

      const [password, odd] = [`CANARY a$b #c'"`, ` \\"$\${X}\\\n'é' `];
      const changed = await mcp.ok('stack_update', {
        ...stack.target,
        set_env: { DB_PASSWORD: password, TZ: odd, LITERAL: odd, INLINE: password },
      });
      assert.match(changed.notes, /DB_PASSWORD reaches app, db\.\n.*already initialised/);
      const { app: application, db: database } = await stack.containers();
      const [a, d] = [envOf(application), envOf(database)];
      assert.deepEqual(
        [a.PASSWORD, d.POSTGRES_PASSWORD, d.INLINE, a.TZ, a.LITERAL],
        [password, password, password, odd, odd],
      );

      assert.match(
        (await mcp.ok('stack_rollback', stack.target)).text,
        /variable TZ: changed\nvariable DB_PASSWORD: changed/,
      );
      assert.equal(envOf((await stack.containers()).db).POSTGRES_PASSWORD, VARIABLES.DB_PASSWORD);
    });

    test(`${environment.Name}: a first deploy is checked, reports its address, and can be repeated`, async (t) => {
      const [stack, rival, port] = [
        testStack(t, environment, 'kuma'),
        testStack(t, environment, 'rival'),
        unusedPort(),
      ];
      const content = `${composeFile(service('kuma', { more: `ports: ["${port}:3001"]\nvolumes: ["data:/app/data"]` }))}volumes:\n  data:\n`;
      await mcp.fails(
        'stack_deploy',
        { ...stack.target, content: content.replace('3001', '${PORT}') },
        /\$\{PORT\}.*unset/,
      );
      const [first, second] = await Promise.all([1, 2].map(() => mcp.ok('stack_deploy', { ...stack.target, content })));
      assert.match(
        [first.all, second.all].sort().join(),
        new RegExp(`^Deployed .* as compose.*running, healthy.*:${port}.*already deployed`, 's'),
      );
      assert.equal((await api('GET', '/stacks')).filter(({ Name }) => Name === stack.name).length, 1);
      await mcp.fails('stack_deploy', { ...stack.target, content: `${content}# other\n` }, /stack_update/);
      await mcp.fails(
        'stack_deploy',
        { ...rival.target, content },
        new RegExp(`port ${port}, which the container ${stack.name}-kuma-1 holds`),
      );

      const { Id } = (await stack.record()).ResourceControl;
      await api('PUT', `/resource_controls/${Id}`, { Public: true });
      assert.match((await mcp.ok('stack_delete', stack.target)).notes, new RegExp(`remain.*${stack.name}_data`));
      assert.deepEqual([await stack.listed(), await stack.containers()], [undefined, {}]);
      assert.equal((await mcp.ok('stack_list', { state: 'deleted', name: stack.name })).rows.length, 1);
      await mcp.ok('stack_rollback', { stack: stack.name });
      assert.deepEqual([await stack.file(), (await stack.containers()).kuma.State.Running], [content, true]);
      assert.equal((await stack.record()).ResourceControl.Public, true);
    });
  }

  test(
    'a pull touches only its service, a rollback pins the old digest, and the next pull lifts the pin',
    needsRegistry,
    async (t) => {
      const [ours, theirs] = [testImage(t), testImage(t)];
      const [old] = [await ours.publish('latest'), await theirs.publish('latest')];
      const content = composeFile(app(`${ours.repository}:latest`), service('db', { image: theirs.repository }));
      const stack = await deployed(t, socket, 'pull', content);
      const database = (await stack.containers()).db.Id;
      const [fresh] = [await ours.publish('latest'), await theirs.publish('latest')];
      const pull = { ...stack.target, pull: true, services: ['app'] };
      const state = async () => stack.containers().then((now) => [now.app.Image, now.db.Id]);

      await mcp.ok('stack_update', pull);
      assert.deepEqual(await state(), [fresh, database]);
      assert.match((await mcp.ok('stack_rollback', stack.target)).notes, /app is pinned/);
      assert.deepEqual(await state(), [old, database]);
      assert.match(await stack.file(), /:latest@sha256:\w{64}"? # the app/);
      assert.match((await mcp.ok('stack_update', pull)).notes, /lifts/);
      assert.deepEqual([await state(), await stack.file()], [[fresh, database], content]);
    },
  );

  test(
    'after an update fails on a port that a host process holds, the old stack runs again',
    needsRegistry,
    async (t) => {
      const { repository, publish } = testImage(t);
      await publish('latest');
      const content = composeFile(app(repository, 'depends_on: {db: {condition: service_healthy}}'), db);
      const stack = await deployed(t, socket, 'port', content);
      const original = await stack.containers();
      await publish('latest');
      const edits = [
        { find: '    depends_on:', replace: `    ports: ["${await heldPort(t)}:80"]\n    depends_on:` },
        { find: 'services:\n', replace: `services:\n${service('extra')}` },
      ];
      await mcp.fails(
        'stack_update',
        { ...stack.target, edits, pull: true, set_env: ['TZ=CET'] },
        /already in use.*put back as it was/s,
      );
      const now = await stack.containers();
      // The anonymous volume is named for the deploy that puts it back.
      const file = (await stack.file()).replace('db-scratch:/scratch', '/scratch').replace(/^volumes:\n.*\n/m, '');
      assert.deepEqual([file, await stack.variables(), (await stack.record()).Status], [content, VARIABLES, 1]);
      assert.deepEqual(Object.keys(now).sort(), ['app', 'db']);
      assert.deepEqual([now.app.State.Running, now.db.State.Running, now.app.Image], [true, true, original.app.Image]);
      assert.deepEqual([envOf(now.app).TZ, now.db.Mounts[0].Name], ['UTC', original.db.Mounts[0].Name]);
      assert.doesNotMatch((await mcp.ok('stack_update', stack.target)).text, /recreated/);
    },
  );

  test('a recreated container keeps its anonymous volume, and a renamed service takes over its port', async (t) => {
    const guest = service('guest', { more: 'network_mode: service:db' });
    const stack = await deployed(
      t,
      socket,
      'volume',
      composeFile(db, guest, service('web', { more: `ports: ["${unusedPort()}:80"]` })),
    );
    const original = await stack.containers();
    await mcp.ok('stack_update', {
      ...stack.target,
      set_env: ['INLINE=new'],
      edits: [{ find: '  web:', replace: '  site:' }],
    });
    const now = await stack.containers();
    assert.deepEqual(Object.keys(now).sort(), ['db', 'guest', 'site']);
    assert.deepEqual([envOf(now.db).INLINE, now.db.Mounts[0].Name], ['new', original.db.Mounts[0].Name]);
    assert.deepEqual([now.guest.HostConfig.NetworkMode, now.guest.State.Running], [`container:${now.db.Id}`, true]);
    assert.match((await mcp.ok('stack_update', stack.target)).text, /db: kept/);
    await mcp.ok('stack_rollback', stack.target);
    assert.deepEqual(Object.keys(await stack.containers()).sort(), ['db', 'guest', 'web']);
  });

  test('guests of a recreated container rejoin it: its own, and those of another stack with their configs', async (t) => {
    const [other, owner] = [testStack(t, socket, 'guest'), uniqueName('vpn')];
    const joins = `network_mode: container:${owner}`;
    const vpn = service('vpn', { more: `container_name: ${owner}\nenvironment: ["TZ=\${TZ}"]` });
    const stack = await deployed(
      t,
      socket,
      'vpn',
      composeFile(vpn, service('app', { more: `${joins}\ndepends_on: [vpn]` })),
    );
    const guest = composeFile(service('app', { more: `${joins}\nconfigs: [motd]` }));
    await mcp.ok('stack_deploy', { ...other.target, content: `${guest}\nconfigs: { motd: { content: hello } }\n` });
    await mcp.ok('stack_update', { ...stack.target, set_env: ['TZ=CET'] });
    const read = await mcp.ok('exec', {
      container: `${other.name}-app-1`,
      environment: socket.Name,
      command: 'cat /motd',
    });
    assert.match(read.text, /hello/);
    assert.match((await mcp.ok('stack_update', other.target)).text, /app: kept/);
    const { vpn: now, app: own } = await stack.containers();
    for (const guest of [own, (await other.containers()).app])
      assert.deepEqual([guest.HostConfig.NetworkMode, guest.State.Running], [`container:${now.Id}`, true]);
  });

  test('a failed first deploy leaves no stack', async (t) => {
    const stack = testStack(t, socket, 'never');
    const content = composeFile(service('app', { more: `ports: ["${await heldPort(t)}:80"]` }));
    await mcp.fails('stack_deploy', { ...stack.target, content }, /already in use.*No stack was created/s);
    assert.deepEqual([await stack.listed(), await stack.containers()], [undefined, {}]);
  });

  test('an update that comes up unhealthy is an error with evidence, and stays', async (t) => {
    const stack = await deployed(t, socket, 'sick', composeFile(app()));
    const edits = [
      { find: 'test: "true"', replace: 'test: "false"' },
      { find: 'sleep 3600', replace: `sh -c 'echo cannot log in with $$PASSWORD; sleep 3600'` },
    ];
    await mcp.fails(
      'stack_update',
      { ...stack.target, edits },
      /unhealthy.*cannot log in with \[REDACTED\].*not rolled back/s,
    );
    assert.match(await stack.file(), /test: "false"/);
    assert.equal(
      (await mcp.ok('stack_list', { name: stack.name, environment: socket.Name })).rows[0].status,
      'degraded',
    );
  });

  test('ten changes at once, from two servers, all land', async (t) => {
    const stack = await deployed(t, socket, 'race', composeFile(app()));
    const other = await startLive({ PORTAINER_MCP_STATE_DIR: mcp.stateDir });
    t.after(() => other.close());
    const added = Object.fromEntries(Array.from({ length: 10 }, (_, n) => [`V${n}`, `${n}`]));
    await Promise.all(
      Object.entries(added).map(([name, n]) =>
        (n % 2 ? mcp : other).ok('stack_update', { ...stack.target, set_env: [`${name}=${n}`] }),
      ),
    );
    await eventually(async () => assert.deepEqual(await stack.variables(), { ...VARIABLES, ...added }));
  });

  test("whole content keeps masked values, and neither it nor a rollback undoes someone else's change", async (t) => {
    const content = composeFile(app(), db);
    const stack = await deployed(t, socket, 'content', content);
    const read = (await mcp.ok('stack_inspect', { stack: stack.name })).json;
    assert.match(read.content, /# A comment that must survive.*INLINE=\[REDACTED\]/s);
    const edit = {
      ...stack.target,
      content: read.content.replace('the db image', 'edited'),
      base_revision: read.base_revision,
    };
    await mcp.ok('stack_update', edit);
    assert.equal(await stack.file(), content.replace('the db image', 'edited'));

    const { base_revision } = (await mcp.ok('stack_inspect', stack.target)).json;
    await stack.put({ StackFileContent: `${content}# theirs\n`, Env: (await stack.record()).Env, Prune: true });
    const prune = (await stack.record()).Option;
    await mcp.fails('stack_update', { ...edit, base_revision }, /has changed since/);
    await mcp.fails('stack_rollback', stack.target, /someone else.*Choose a revision/s);
    await mcp.ok('stack_rollback', { ...stack.target, revision: 1 });
    assert.deepEqual([await stack.file(), (await stack.record()).Option], [content, prune]);
    await mcp.ok('stack_rollback', stack.target);
    assert.equal(await stack.file(), `${content}# theirs\n`);
  });

  test('stop, start, restart and migrate; an update does not start a stopped stack', async (t) => {
    const stack = await deployed(t, socket, 'control', composeFile(app()));
    const control = (action, more) => mcp.ok('stack_control', { stack: stack.name, action, ...more });
    await control('stop');
    await mcp.fails('stack_update', { ...stack.target, set_env: ['TZ=CET'] }, /is stopped.*start: true/s);
    assert.deepEqual([(await stack.record()).Status, await stack.containers()], [2, {}]);
    await control('start');
    const started = (await stack.containers()).app;
    await control('restart');
    const restarted = (await stack.containers()).app;
    assert.deepEqual([restarted.Id, restarted.State.StartedAt > started.State.StartedAt], [started.Id, true]);
    await dockerApi(socket)('POST', `/containers/${started.Id}/stop`, {});
    await mcp.fails('stack_update', stack.target, /is stopped/);
    await control('start');
    assert.equal((await stack.containers()).app.State.Running, true);
    if (!agent) return;
    assert.match((await control('migrate', { target_environment: agent.Name })).all, /running, healthy/);
    assert.deepEqual(
      [(await stack.record()).EndpointId, await stack.containers(), await stack.variables()],
      [agent.Id, {}, VARIABLES],
    );
  });

  test('a project started outside Portainer is listed, and is neither changed nor replaced unasked', async (t) => {
    const stack = uniqueName('cli');
    await runContainer(t, socket, stack, {
      Labels: { 'com.docker.compose.project': stack, 'com.docker.compose.service': 'web' },
    });
    const target = { stack, environment: socket.Name };
    assert.match((await mcp.ok('stack_list', { name: stack })).rows[0].note, /external.*stack_deploy with from/);
    assert.equal((await mcp.ok('stack_inspect', target)).json.services[0].running, 1);
    await mcp.fails('stack_update', target, /outside Portainer/);
    await mcp.fails('stack_deploy', { ...target, content: composeFile(service('web')) }, /make a stack of that/);
  });

  test('a custom template is deployed with its placeholders filled', async (t) => {
    const stack = testStack(t, socket, 'template');
    const { Id } = await api('POST', '/custom_templates/create/string', {
      Title: stack.name,
      Description: 'test',
      Type: 2,
      Platform: 1,
      FileContent: composeFile(service('app', { more: 'environment:\n  GREETING: "{{ WORD }}"' })),
      Variables: [{ name: 'WORD', label: 'Word', defaultValue: 'hello' }],
    });
    t.after(() => api('DELETE', `/custom_templates/${Id}`));
    await mcp.ok('stack_deploy', { ...stack.target, template: stack.name, set_env: ['WORD=hi'] });
    assert.equal(envOf((await stack.containers()).app).GREETING, 'hi');
  });
});
