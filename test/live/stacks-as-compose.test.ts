// A stack runs as the docker compose command would run it, and what was not named does not change.
import assert from 'node:assert/strict';
import { execFile, spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { scratchDirectory } from '../support/client.ts';
import { agent, dockerApi, IMAGE, live, pullImage, socket, startLive } from '../support/live.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { makeNetwork, needsRegistry } from '../support/live-docker.ts';
import { envOf, testImage } from '../support/stacks.ts';

const docker = socket && dockerApi(socket);
const hasCompose = {
  skip:
    (!process.env.DOCKER_HOST || spawnSync('docker', ['compose', 'version']).status !== 0) &&
    'docker compose does not reach the engine',
};
const job = (name, more = '') => `  ${name}: {image: "${IMAGE}", command: "true"${more && `, ${more}`}}\n`;
const WATCHED = 'environment: {V: "${V}"}';

/** Each is deployed with V=1, and then changed to V=2 and, if it has one, to its second file. */
const FEATURES = {
  'anonymous, named and shared volumes': [
    fileOf(
      [
        idle('a', `${WATCHED}, volumes: [/data, "vol:/v", {type: volume, target: /long}]`),
        idle('b', 'volumes: ["vol:/v:ro", /data]'),
      ],
      'volumes: {vol: {}}\n',
    ),
  ],
  volumes_from: [fileOf([idle('app', `${WATCHED}, volumes: [/data]`), idle('cron', 'volumes_from: [app]')])],
  'a changed borrower of volumes': [
    fileOf([idle('app', 'volumes: [/data]'), idle('cron', `${WATCHED}, volumes_from: ["app:ro"]`)]),
  ],
  'configs and secrets': [
    fileOf(
      idle('a', `${WATCHED}, volumes: [/data], configs: [{source: c, target: /etc/c}], secrets: [s]`),
      'configs: {c: {content: "v=${V}"}}\nsecrets: {s: {environment: V}}\n',
    ),
  ],
  'shared namespaces': [
    fileOf([
      idle('vpn', `${WATCHED}, ipc: shareable`),
      idle('a', 'network_mode: "service:vpn", volumes: [/data]'),
      idle('b', 'pid: "service:vpn", ipc: "service:vpn"'),
    ]),
  ],
  'networks and aliases': [
    fileOf(
      [idle('a', 'networks: {front: {aliases: [x]}}'), idle('b', 'networks: [front, back]')],
      'networks: {front: {}, back: {internal: true}}\n',
    ),
    fileOf(
      [idle('a', 'networks: {back: {aliases: [y]}}'), idle('b', 'networks: [front, back]')],
      'networks: {front: {}, back: {internal: true}}\n',
    ),
  ],
  'dependencies and jobs': [
    fileOf([
      idle('db', `${WATCHED}, volumes: [/data]`),
      job('migrate', 'depends_on: {db: {condition: service_healthy}}'),
      idle(
        'web',
        'depends_on: {migrate: {condition: service_completed_successfully}, db: {condition: service_started, restart: true}}',
      ),
    ]),
  ],
  'profiles and replicas': [fileOf([idle('a', `${WATCHED}, deploy: {replicas: 2}`), idle('off', 'profiles: [debug]')])],
  anchors: [
    `x-base: &base {image: "${IMAGE}", command: sleep 3600, init: true, stop_grace_period: 1s, volumes: [/data]}\nservices:\n  a:\n    <<: *base\n    ${WATCHED}\n  b: *base\n`,
  ],
  'a service that others merge': [
    `services:\n  a: &a\n    image: "${IMAGE}"\n    command: sleep 3600\n    init: true\n    volumes: [/data]\n    ${WATCHED}\n  b:\n    <<: *a\n    environment: {}\n`,
  ],
  extends: [fileOf([idle('base', 'volumes: [/data], labels: [tier=1]'), `  child: {extends: base, ${WATCHED}}\n`])],
  'an env file, tmpfs and limits': [
    fileOf([
      idle('a', 'env_file: stack.env, volumes: [/data], tmpfs: [/scratch], mem_limit: 64m, cap_add: [NET_ADMIN]'),
      idle('b', 'environment: [V], volumes: [/data]'),
    ]),
  ],
  'a service that is added': [
    fileOf(idle('a', 'volumes: [/data]')),
    fileOf([idle('a', 'volumes: [/data]'), idle('b', 'volumes: [/data], links: [a]')]),
  ],
};

describe('stacks beside docker compose', { ...live, concurrency: 3 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function deployed(t, content, more = {}) {
    const stack = dataStack(t, mcp);
    await stack.ok('stack_deploy', { content, ...more });
    return stack;
  }

  /** What each service has, without the project's name or generated ones. */
  async function describeProject(stack, earlier) {
    const containers = await stack.containers();
    const serviceOf = (id) => Object.keys(containers).find((name) => containers[name].Id === id) ?? id;
    const volumes = Object.keys(containers)
      .sort()
      .flatMap((name) =>
        containers[name].Mounts.toSorted((a, b) => a.Destination.localeCompare(b.Destination)).map(({ Name }) => Name),
      );
    const plain = (text) => text.replaceAll(stack.name, '').replace(/[\da-f]{64}/, serviceOf);
    const described = Object.entries(containers).map(
      async ([name, { Id, State, Config, HostConfig, Mounts, NetworkSettings }]) => [
        name,
        {
          isRunning: State.Running,
          isKept: earlier[name]?.Id === Id,
          env: Config.Env.toSorted(),
          mounts: Mounts.map(
            ({ Destination, RW, Name }) => `${Destination} ${RW} volume ${volumes.indexOf(Name)}`,
          ).sort(),
          files:
            State.Running &&
            (await stack.run(
              name,
              'cat /data/planted /v/planted /long/planted /etc/c /run/secrets/s 2>/dev/null; true',
            )),
          networks: Object.entries(NetworkSettings.Networks)
            .map(([network, { Aliases }]) =>
              plain(`${network} ${Aliases?.filter((alias) => alias !== Id.slice(0, 12)).sort()}`),
            )
            .sort(),
          host: [
            HostConfig.PidMode,
            HostConfig.IpcMode,
            HostConfig.NetworkMode.startsWith('container:') && HostConfig.NetworkMode,
            HostConfig.Memory,
            HostConfig.CapAdd,
            HostConfig.Tmpfs,
          ].map((each) => plain(JSON.stringify(each ?? null))),
        },
      ],
    );
    return Object.fromEntries(await Promise.all(described));
  }

  for (const [feature, [first, second]] of Object.entries(FEATURES)) {
    test(`${feature}: the same containers after a deploy and after a change`, hasCompose, async (t) => {
      const [ours, theirs] = [dataStack(t, mcp), dataStack(t, mcp)];
      const folder = join(scratchDirectory(), theirs.name);
      mkdirSync(folder);
      const compose = (...args) =>
        promisify(execFile)('docker', ['compose', '--env-file', 'stack.env', ...args], { cwd: folder });
      t.after(() => compose('down', '--volumes', '--timeout', '1'));
      async function up(content, value) {
        writeFileSync(join(folder, 'compose.yaml'), content);
        writeFileSync(join(folder, 'stack.env'), `V=${value}\n`);
        await compose('up', '--detach');
      }
      await Promise.all([up(first, 1), ours.ok('stack_deploy', { content: first, set_env: ['V=1'] })]);
      assert.deepEqual(await describeProject(ours, {}), await describeProject(theirs, {}));
      const earlier = await Promise.all([ours, theirs].map((stack) => stack.containers()));
      for (const stack of [ours, theirs])
        for (const [name, { State }] of Object.entries(await stack.containers()).sort())
          if (State.Running)
            await stack.run(
              name,
              `for path in /data /v /long; do echo ${name} >> $path/planted; done 2>/dev/null; true`,
            );
      await Promise.all([
        up(second ?? first, 2),
        ours.ok('stack_update', { set_env: ['V=2'], ...(second && (await ours.withContent(second))) }),
      ]);
      assert.deepEqual(await describeProject(ours, earlier[0]), await describeProject(theirs, earlier[1]));
    });
  }

  test('a changed inline config or secret reaches its services, and no other', async (t) => {
    const stack = await deployed(
      t,
      fileOf(
        [idle('a', 'configs: [site]'), idle('b', 'secrets: [key]'), idle('c')],
        'configs: {site: {content: first}}\nsecrets: {key: {environment: KEY}}\n',
      ),
      { set_env: ['KEY=one'] },
    );
    const { c } = await stack.containers();
    await stack.ok('stack_update', { edits: [{ find: 'first', replace: 'second' }] });
    assert.equal(await stack.run('a', 'cat /site'), 'second');
    await stack.ok('stack_update', { set_env: ['KEY=two'] });
    assert.equal(await stack.run('b', 'cat /run/secrets/key'), 'two');
    assert.equal((await stack.containers()).c.Id, c.Id);
  });

  test('recreate makes new containers for the services named', async (t) => {
    const stack = await deployed(t, fileOf([idle('a'), idle('b')]));
    const { a, b } = await stack.containers();
    await stack.ok('stack_update', { recreate: true, services: ['a'] });
    const now = await stack.containers();
    assert.deepEqual([now.a.Id === a.Id, now.b.Id === b.Id, now.a.State.Running], [false, true, true]);
  });

  test('a stopped service stays stopped, also one that exits with 0, and a start reruns no finished job', async (t) => {
    const graceful = `  mailer: {image: "${IMAGE}", command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]}\n`;
    const stack = await deployed(t, fileOf([idle('web', WATCHED), idle('worker'), graceful, job('migrate')]), {
      set_env: ['V=1'],
    });
    const ranAt = async () => (await stack.containers()).migrate.State.StartedAt;
    const first = await ranAt();
    assert.match((await stack.ok('stack_control', { action: 'start' })).text, /running already/);
    assert.equal(await ranAt(), first);
    for (const name of ['mailer', 'worker']) await docker('POST', `/containers/${stack.name}-${name}-1/stop`, {});
    assert.match(
      (await stack.ok('stack_update', { set_env: ['V=2'] })).notes,
      /(mailer|worker).* was stopped, and is again/,
    );
    const running = async () =>
      Object.entries(await stack.containers())
        .flatMap(([name, { State }]) => (State.Running ? name : []))
        .sort();
    assert.deepEqual(await running(), ['web']);
    // Docker keeps 256 events, and only they tell a clean stop from a job's end.
    const { Id } = (await stack.containers()).web;
    for (let count = 0; count < 256; count++) await docker('POST', `/containers/${Id}/exec`, { Cmd: ['true'] });
    const second = await ranAt();
    await stack.ok('stack_control', { action: 'start' });
    assert.deepEqual([await running(), await ranAt()], [['mailer', 'web', 'worker'], second]);
  });

  test(
    'no service moves to an image that another stack pulled, until it is pulled for it',
    needsRegistry,
    async (t) => {
      const image = testImage(t);
      const [tag, old] = [`${image.repository}:15`, await image.publish('15')];
      const stack = await deployed(t, fileOf([idle('db', '', tag), idle('app', WATCHED)]), { set_env: ['V=1'] });
      const newer = await image.publish('15');
      await pullImage(socket, tag);
      const { db } = await stack.containers();
      await stack.ok('stack_update', { set_env: ['V=2'] });
      assert.equal((await stack.containers()).db.Id, db.Id);
      for (const action of ['stop', 'start']) await stack.ok('stack_control', { action });
      assert.deepEqual(
        [(await stack.containers()).db.Image, (await docker('GET', `/images/${tag}/json`)).Id],
        [old, newer],
      );
      await stack.ok('stack_update', { pull: true, services: ['db'] });
      assert.equal((await stack.containers()).db.Image, newer);
    },
  );

  test('pull reaches the services of included and extended files', needsRegistry, async (t) => {
    const image = testImage(t);
    for (const tag of ['a', 'b']) await image.publish(tag);
    const stack = dataStack(t, mcp);
    await stack.fromGit({
      'compose.yaml': 'include: [parts/a.yaml]\nservices:\n  b: {extends: {file: base.yaml, service: base}}\n',
      'parts/a.yaml': fileOf(idle('a', '', `${image.repository}:a`)),
      'base.yaml': fileOf(idle('base', '', `${image.repository}:b`)),
    });
    const newer = [await image.publish('a'), await image.publish('b')];
    await stack.ok('stack_update', { pull: true });
    const { a, b } = await stack.containers();
    assert.deepEqual([a.Image, b.Image], newer);
  });

  test('a missing external network, or a paused container, is foreseen', async (t) => {
    const network = await makeNetwork(t, socket);
    const joined = (name) =>
      fileOf(
        [idle('a', `networks: [outer], ${WATCHED}`), idle('b')],
        `networks: {outer: {external: true, name: ${name}}}\n`,
      );
    const stack = dataStack(t, mcp);
    await stack.fails(
      'stack_deploy',
      { content: joined('mcptest-absent'), set_env: ['V=1'], dry_run: true },
      /network mcptest-absent as external/,
    );
    await stack.ok('stack_deploy', { content: joined(network.name), set_env: ['V=1'] });
    if (agent)
      await stack.fails(
        'stack_control',
        { action: 'migrate', target_environment: agent.Name, dry_run: true },
        /as external/,
      );
    await docker('POST', `/containers/${stack.name}-b-1/pause`, {});
    await stack.fails('stack_update', { set_env: ['V=2'] }, /is paused/);
    await docker('POST', `/containers/${stack.name}-b-1/unpause`, {});
    assert.equal(envOf((await stack.containers()).a).V, '1');
  });
});
