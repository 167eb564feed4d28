import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { agent, dockerApi, edge, eventually, IMAGE, live, runContainer, socket, startLive } from '../support/live.ts';
import { dataStack, fileOf, idle, needsPostgres, POSTGRES } from '../support/live-data.ts';
import { needsSwarm, shell } from '../support/live-docker.ts';
import { service, unusedPort } from '../support/stacks.ts';

const needsHosts = { skip: !(agent && edge) && 'there is no agent and edge agent' };
const VOLUMES = 'volumes: {data: {}}\n';
const BOTH = fileOf([idle('db', 'volumes: ["data:/data", /cache]'), idle('worker')], VOLUMES);

const sql = (query) => `psql -P pager=off -h db -Atqc '${query}'`;
/** The writer notes the id of each row that the database has confirmed. Its data is on an anonymous volume. */
const DATABASE = `services:
  db:
    image: ${POSTGRES}
    environment: {POSTGRES_PASSWORD: CANARY-postgres}
    healthcheck: {test: pg_isready -h db, interval: 500ms, retries: 240}
  app:
    image: ${POSTGRES}
    init: true
    environment: {PGPASSWORD: CANARY-postgres}
    command: [sh, -c, "while :; do ${sql('insert into rows default values returning id')} >> /data/confirmed; sleep 0.05; done"]
    volumes: ["data:/data"]
    depends_on: {db: {condition: service_healthy}}
${VOLUMES}`;

describe('moving and renaming stacks', { ...live, concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  const control = (stack, args) => mcp.call('stack_control', { ...stack.target, ...args });
  const succeeds = (stack, args) => stack.ok('stack_control', args);
  const to = (environment) => ({ action: 'migrate', target_environment: environment.Name, data: 'copy' });
  const as = ({ name }) => ({ action: 'rename', new_name: name });

  async function plant(stack) {
    for (const path of ['/data', '/cache']) await stack.plant('db', path);
  }
  async function assertPlanted(stack) {
    for (const path of ['/data', '/cache']) await stack.assertPlanted('db', path);
  }
  async function assertNothingOf({ name, containers }, environment) {
    const docker = dockerApi(environment);
    const named = [...(await docker('GET', '/volumes')).Volumes, ...(await docker('GET', '/networks'))];
    assert.deepEqual([await containers(), named.filter(({ Name }) => Name.startsWith(name))], [{}, []]);
  }

  test('Postgres under load loses no row through a rename and moves over every kind of host', {
    skip: needsHosts.skip || needsPostgres.skip,
  }, async (t) => {
    const first = dataStack(t, mcp, socket, 'move');
    const renamed = dataStack(t, mcp, socket, 'moved');
    const [onAgent, onEdge] = [agent, edge].map((each) => dataStack(t, mcp, each, renamed.name));
    await first.ok('stack_deploy', { content: DATABASE });
    await first.run('app', sql('create table rows (id serial)'));
    let here = first;
    for (const [next, args] of [
      [renamed, as(renamed)],
      [onAgent, to(agent)],
      [onEdge, to(edge)],
      [renamed, to(socket)],
    ]) {
      const ids = async (stack, line) => (await stack.run('app', line)).split('\n').filter(Boolean);
      const earlier = await eventually(async () => {
        const confirmed = await ids(here, 'cat /data/confirmed');
        assert.ok(confirmed.length > 5);
        return confirmed;
      });
      await succeeds(here, args);
      assert.deepEqual(await here.containers(), {});
      const confirmed = await ids(next, 'cat /data/confirmed');
      const stored = new Set(await ids(next, sql('select id from rows')));
      assert.deepEqual(confirmed.slice(0, earlier.length), earlier);
      assert.ok(confirmed.length > earlier.length);
      assert.equal(new Set(confirmed).size, confirmed.length, 'an id was given out twice');
      assert.deepEqual(
        confirmed.filter((id) => !stored.has(id)),
        [],
      );
      here = next;
    }
  });

  for (const kind of ['plain', 'git'])
    test(
      `a ${kind} stack that is unhealthy on the target runs on as it was, and moves at a second try`,
      needsHosts,
      async (t) => {
        const stack = dataStack(t, mcp, agent, 'move');
        const there = dataStack(t, mcp, edge, stack.name);
        // What the check looks for is in a volume that is on each host, and that is not copied.
        const flag = `flag-${stack.name}`;
        for (const each of [agent, edge]) {
          await dockerApi(each)('POST', '/volumes/create', { Name: flag });
          t.after(() => dockerApi(each)('DELETE', `/volumes/${flag}`).catch(() => {}));
        }
        const check = service('web', { check: 'test ! -e /flag/bad', more: 'volumes: ["flag:/flag:ro"]' });
        const file = fileOf(
          [idle('db', 'volumes: ["data:/data", /cache]'), idle('worker'), check],
          `volumes: {data: {}, flag: {external: true, name: ${flag}}}\n`,
        );
        const onFlag = async (word, ...Cmd) => {
          const id = await runContainer(t, edge, `${word}-${stack.name}`, {
            Cmd,
            HostConfig: { Binds: [`${flag}:/flag`] },
          });
          await dockerApi(edge)('POST', `/containers/${id}/wait`, {});
          await dockerApi(edge)('DELETE', `/containers/${id}`);
        };
        await onFlag('set', 'touch', '/flag/bad');
        await (kind === 'git'
          ? stack.fromGit({ 'docker-compose.yml': file })
          : stack.ok('stack_deploy', { content: file }));
        await plant(stack);
        const { db, worker } = await stack.containers();
        await dockerApi(agent)('POST', `/containers/${worker.Id}/stop`, {});
        const { Id } = await stack.record();

        assert.match((await control(stack, to(edge))).all, /web: .*unhealthy.*runs as before/s);
        await assertPlanted(stack);
        await assertNothingOf(there, edge);
        const [now, record] = [await stack.containers(), await stack.record()];
        assert.deepEqual([record.Id, record.EndpointId, now.worker.State.Running], [Id, agent.Id, false]);
        if (kind === 'plain') assert.equal(now.db.Id, db.Id);

        await onFlag('unset', 'rm', '/flag/bad');
        assert.match((await succeeds(stack, to(edge))).all, new RegExp(`On agent: .*remain.*${stack.name}_data`));
        await assertPlanted(there);
        assert.deepEqual([await stack.containers(), (await there.containers()).worker.State.Running], [{}, false]);
        assert.equal((await there.record()).Id === Id, kind === 'git');
      },
    );

  test('a renamed stack keeps its id, port, subnet and volumes, also through later updates', async (t) => {
    const [stack, renamed] = [dataStack(t, mcp, socket, 'move'), dataStack(t, mcp, socket, 'moved')];
    const port = unusedPort();
    const more = `container_name: ${stack.name}-db, ports: ["${port}:80"], environment: {A: "1"}`;
    const network = `networks: {default: {ipam: {config: [{subnet: 10.231.${port % 250}.0/24}]}}}\n`;
    await stack.ok('stack_deploy', { content: BOTH.replace('volumes:', `${more}, volumes:`) + network });
    await plant(stack);
    const facts = async (each) => [
      (await each.record()).Id,
      await each.volumeAt('db', '/cache'),
      (await dockerApi(socket)('GET', `/volumes/${await each.volumeAt('db')}`)).CreatedAt,
    ];
    const was = await facts(stack);
    await succeeds(stack, as(renamed));
    await renamed.ok('stack_update', { set_env: ['A=2'] });
    for (const action of ['stop', 'start']) await renamed.ok('stack_control', { action });
    await assertPlanted(renamed);
    assert.deepEqual([await facts(renamed), await renamed.volumeAt('db')], [was, `${stack.name}_data`]);
  });

  test('a renamed git stack has its data under the new name, and stays tied to its repository', async (t) => {
    const [stack, renamed] = [dataStack(t, mcp, socket, 'move'), dataStack(t, mcp, socket, 'moved')];
    await stack.fromGit({ 'docker-compose.yml': BOTH });
    const { GitConfig } = await stack.record();
    await plant(stack);
    await succeeds(stack, as(renamed));
    await assertPlanted(renamed);
    assert.deepEqual(
      [await renamed.volumeAt('db'), (await renamed.record()).GitConfig],
      [`${renamed.name}_data`, GitConfig],
    );
  });

  for (const [how, more] of [
    ['is unhealthy', ''],
    ['cannot be deployed', idle('app', 'depends_on: {web: {condition: service_healthy}}')],
  ])
    test(`a stack that ${how} under the new name runs under the old one again`, async (t) => {
      const [stack, renamed] = [dataStack(t, mcp, socket, 'move'), dataStack(t, mcp, socket, 'moved')];
      const web = service('web', { check: `test \${COMPOSE_PROJECT_NAME} = ${stack.name}` });
      await stack.ok('stack_deploy', { content: BOTH.replace(VOLUMES, web + more + VOLUMES) });
      await plant(stack);
      assert.match((await control(stack, as(renamed))).all, /unhealthy.*runs as before/s);
      await assertPlanted(stack);
      await assertNothingOf(renamed, socket);
    });

  test('a Swarm stack is renamed with its data and replicas, or comes back', needsSwarm, async (t) => {
    const [stack, renamed, refused] = ['move', 'moved', 'bad'].map((word) => dataStack(t, mcp, socket, word));
    const common = `image: "${IMAGE}", init: true, stop_grace_period: 1s`;
    const content = `services:
  db: {${common}, command: sleep 3600, volumes: ["data:/data", /cache]}
  web:
    {${common}, environment: {SERVICE: "{{.Service.Name}}"},
     command: [sh, -c, "case $$SERVICE in *-bad-*) exit 1;; esac; sleep 3600"]}
${VOLUMES}`;
    const docker = dockerApi(socket);
    const inTask = async ({ name }, line) => {
      const filters = JSON.stringify({ label: [`com.docker.swarm.service.name=${name}_db`] });
      const [{ Id }] = await docker('GET', `/containers/json?filters=${encodeURIComponent(filters)}`);
      return (await shell(socket, Id, line)).replaceAll('\r', '');
    };
    await stack.ok('stack_deploy', { content, type: 'swarm' });
    await mcp.ok('service_update', { environment: socket.Name, service: `${stack.name}_web`, replicas: 2 });
    await inTask(stack, 'echo one > /data/planted; echo two > /cache/planted');
    async function assertIntact() {
      assert.equal(await inTask(renamed, 'cat /data/planted /cache/planted'), 'one\ntwo');
      assert.equal((await renamed.services()).web.Spec.Mode.Replicated.Replicas, 2);
      assert.deepEqual([await stack.services(), await refused.services()], [{}, {}]);
    }
    await succeeds(stack, as(renamed));
    await assertIntact();
    assert.match((await control(renamed, as(refused))).all, /runs as before/);
    await assertIntact();
  });
});
