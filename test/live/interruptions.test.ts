// Real writes, broken at their requests. By default each gets a few faults; SWEEP=full gives every change every fault,
// and every read after the first change one.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { cutPower, faultyGateway, LINK_FAULTS, unfinishedIn } from '../support/faults.ts';
import {
  dockerApi,
  eventually,
  live,
  PORTAINER_URL,
  runContainer,
  socket,
  startImpatient,
  startLive,
  uniqueName,
} from '../support/live.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { healthCheck, inspect, shell } from '../support/live-docker.ts';
import { seeded } from '../support/random.ts';
import { heldPort } from '../support/stacks.ts';

const IS_FULL = process.env.SWEEP === 'full';
const FAULTS = [...Object.keys(LINK_FAULTS), 'link down for 3 s', 'kill', 'power cut'];
const docker = socket && dockerApi(socket);
const valueIn = ({ Config }) => Config.Env.find((each) => each.startsWith('A=')).slice(2);

async function container(t) {
  const name = uniqueName('swap');
  await runContainer(t, socket, name, {
    ...{ Env: ['A=0'], Volumes: { '/data': {} }, HostConfig: { NetworkMode: 'none' } },
    Healthcheck: { ...healthCheck('[ "$A" != bad ]'), Retries: 1 },
  });
  await shell(socket, name, 'echo precious > /data/planted');
  return {
    call: (value) => ['container_update', { container: name, environment: socket.Name, set_env: [`A=${value}`] }],
    async value() {
      const all = await docker('GET', `/containers/json?all=true&filters=${JSON.stringify({ name: [name] })}`);
      assert.deepEqual(
        all.map(({ Names, State }) => [Names[0], State]),
        [[`/${name}`, 'running']],
      );
      assert.equal(await shell(socket, name, 'cat /data/planted'), 'precious');
      return valueIn(await inspect(socket, name));
    },
  };
}

async function stack(t, mcp) {
  const made = dataStack(t, mcp, socket, 'cut');
  const db = idle('db', 'volumes: [/data, "v0:/more"], environment: {A: "${A}"}');
  const volumes = `volumes: {${Array.from({ length: 200 }, (_, index) => `v${index}: {}`).join(', ')}}\n`;
  await made.ok('stack_deploy', {
    content: fileOf([db, idle('app', 'labels: {port: none}')], volumes),
    set_env: ['A=0'],
  });
  for (const path of ['/data', '/more']) await made.plant('db', path);
  return {
    made,
    call: (value, more) => ['stack_update', { ...made.target, set_env: [`A=${value}`], ...more }],
    async value() {
      const [{ db, app, ...others }, { Status }] = [await made.containers(), await made.record()];
      assert.deepEqual([db.State.Running, app.State.Running, others, Status], [true, true, {}, 1]);
      for (const path of ['/data', '/more']) await made.assertPlanted('db', path);
      assert.equal((await made.variables()).A, valueIn(db));
      return valueIn(db);
    },
  };
}

/** Each gives the call that sets A to a value, and reads the value in force once all else is as it should be. */
const WRITES = {
  'a container update': container,
  'a container update that is put back': async (t) => {
    const { call, value } = await container(t);
    return { value, call: () => call('bad'), putsBack: true };
  },
  'a stack update': stack,
  'a stack update that is put back': async (t, mcp) => {
    const [{ call, value }, port] = [await stack(t, mcp), await heldPort(t)];
    const edits = [{ find: 'labels: {port: none}', replace: `ports: ["${port}:80"]` }];
    return { value, call: (next) => call(next, { edits }), putsBack: true };
  },
  'a stack update that copies data': async (t, mcp) => {
    const { made, call, value } = await stack(t, mcp);
    const edit = async (next) => ({ find: /v\d+:\/more/.exec(await made.file())[0], replace: `v${next}:/more` });
    return { value, call: async (next) => call(next, { edits: [await edit(next)], data: 'copy' }) };
  },
};

describe('a write that is broken off', { ...live, concurrency: 3 }, () => {
  for (const [name, prepare] of Object.entries(WRITES)) {
    test(`${name} ends in the old state or the new one, and its answer says which`, async (t) => {
      const [gateway, stateDir] = [await faultyGateway(t, PORTAINER_URL), scratchDirectory()];
      const start = () => startLive({ PORTAINER_URL: gateway.url, PORTAINER_MCP_STATE_DIR: stateDir });
      let mcp = await start();
      t.after(() => mcp.close());
      const write = await prepare(t, { ok: (...call) => mcp.ok(...call) });
      let [runs, inForce] = [0, '0'];

      /** `at` counts the changes, and then the reads since the last. Returns the places that there were. */
      async function run(fault, at) {
        const [next, places] = [String(++runs), []];
        let [changes, reads, isKilled] = [0, 0, false];
        gateway.intercept = ({ method }) => {
          [changes, reads] = method === 'GET' ? [changes, reads + 1] : [changes + 1, 0];
          if (changes > 0) places.push(`${changes}.${reads}`);
          if (!fault || places.at(-1) !== at || isKilled) return undefined;
          if (fault === 'link down for 3 s') gateway.downUntil = Date.now() + 3000;
          if (fault !== 'kill' && fault !== 'power cut') return LINK_FAULTS[fault] ?? LINK_FAULTS['answer 504'];
          isKilled = true;
          if (fault === 'kill') process.kill(mcp.pid, 'SIGKILL');
          else cutPower(stateDir);
          return LINK_FAULTS['drop the reply'];
        };
        let answer = await mcp.call(...(await write.call(next))).catch((error) => assert.ok(isKilled, error));
        if (isKilled) {
          const id = /(\w+)\.\w+\.[\w-]+\.jsonl$/.exec(unfinishedIn(stateDir)[0])[1];
          // With its guardian, it needs no further call.
          if (fault === 'kill') await eventually(() => assert.deepEqual(unfinishedIn(stateDir), []), 120);
          mcp = await start();
          answer = await mcp.call('changes', { id });
        }
        const isOld = write.putsBack || /before its first change/.test(answer.text);
        assert.equal(answer.isError, isOld, answer.all);
        if (write.putsBack) assert.match(answer.text, /was put back|before its first change/);
        if (!isOld) inForce = next;
        assert.equal(await write.value(), inForce);
        assert.deepEqual(unfinishedIn(stateDir), []);
        return places;
      }

      // The first run names the anonymous volume in the file, so the second shows the requests of all later ones.
      await run();
      const places = await run();
      const changes = places.filter((place) => place.endsWith('.0'));
      const random = seeded(Number(process.env.SWEEP_SEED ?? 1));
      const cases = IS_FULL
        ? places.flatMap((at) => (changes.includes(at) ? FAULTS : [random.pick(FAULTS)]).map((fault) => [fault, at]))
        : ['answer 504', 'kill', 'power cut'].map((fault) => [fault, random.pick(changes)]);
      for (const [fault, at] of cases)
        await run(fault, at).catch((error) => assert.fail(`${fault} at ${at}: ${error.stack}`));
      t.diagnostic(`${cases.length} runs`);
    });
  }

  test('closing the client in mid-update leaves the new container running', async (t) => {
    const name = uniqueName('closed');
    // It ignores SIGTERM, so stopping it outlasts the client's patience.
    await runContainer(t, socket, name, {
      Env: ['A=0'],
      StopTimeout: 7,
      HostConfig: { Init: false, NetworkMode: 'none' },
    });
    const mcp = await startLive();
    const answer = mcp.call('container_update', { container: name, environment: socket.Name, set_env: ['A=1'] });
    answer.catch(() => {});
    await eventually(async () => assert.equal(valueIn(await inspect(socket, name)), '1'));
    await mcp.close();
    await eventually(() => assert.deepEqual(unfinishedIn(mcp.stateDir), []), 60);
    const all = await docker('GET', `/containers/json?all=true&filters=${JSON.stringify({ name: [name] })}`);
    assert.deepEqual(
      all.map(({ Names, State }) => [Names[0], State]),
      [[`/${name}`, 'running']],
    );
    const next = await startLive({ PORTAINER_MCP_STATE_DIR: mcp.stateDir });
    t.after(() => next.close());
    assert.match((await next.ok('environment_list')).notes, /earlier container_update .* has now been finished/);
  });

  test("a long command's answer is had by its id, from another server too", async (t) => {
    const name = uniqueName('long');
    await runContainer(t, socket, name, { HostConfig: { NetworkMode: 'none' } });
    const first = await startImpatient();
    const second = await startLive({ PORTAINER_MCP_STATE_DIR: first.stateDir });
    t.after(() => Promise.all([first.close(), second.close()]));
    const args = { container: name, environment: socket.Name, command: 'sleep 51; echo done', timeout_seconds: 90 };
    const [, id] = /^Still running.*id=(\w+)/.exec((await first.ok('exec', args)).text);
    assert.match((await second.ok('changes', { id })).text, /^Exit code 0.*stdout\ndone$/s);
  });
});
