import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { BUNDLE, scratchDirectory, startBundle } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { fakePortainer, fixture } from '../support/fake-portainer.ts';
import { unfinishedIn } from '../support/faults.ts';
import { describeState, seededWorld } from '../support/world/index.ts';
import { restore, snapshot } from '../support/world/sweep.ts';
import { LINK_FAULTS, wiredServer } from '../support/world/wired.ts';

const UPDATE = ['container_update', { container: 'web', environment: 'local', set_env: ['MODE=CANARY-changed'] }];
const isStop = ({ path }) => path.endsWith('/stop');
const containersOf = (world) => describeState(world.state).hosts.local.containers;
const filesIn = (stateDir) => readdirSync(stateDir, { recursive: true }).map((name) => join(stateDir, name));

function assertUpdated(world) {
  const { web, sidecar, ...others } = containersOf(world);
  assert.deepEqual([web.state, sidecar.state, sidecar.networks], ['running', 'running', ['container:web']]);
  assert.ok(web.env.includes('MODE=CANARY-changed'));
  assert.deepEqual(web.mounts['/data'].files, { 'notes.txt': 'kept by web' });
  assert.deepEqual(
    Object.keys(others).filter((name) => /-(old|new)-/.test(name)),
    [],
  );
}

/** What a power cut leaves of a container's update, once the old one has been stopped. `change` edits the journal. */
async function afterPowerCut(settings = {}, change = (text) => text) {
  const first = await wiredServer(seededWorld(), scratchDirectory());
  let cut;
  first.intercept = (request, pass) => {
    const reply = pass();
    if (isStop(request)) cut = snapshot(first.world, first.stateDir);
    return reply;
  };
  await first.call(...UPDATE);
  const files = cut.files.map(([name, content]) => [name, content && Buffer.from(change(content.toString()))]);
  const stateDir = scratchDirectory();
  return wiredServer(restore({ ...cut, files }, stateDir), stateDir, settings);
}

describe('after a power cut', { concurrency: true }, () => {
  test('diagnose reports the write, also where the server may not finish it', async () => {
    const server = await afterPowerCut({ PORTAINER_READ_ONLY: '1' });
    await server.resume();
    const [, id] = /container web on local\t.*unfinished write.*changes id=(\w+)/.exec(
      (await server.call('diagnose', { name: 'web' })).text,
    );
    assert.match((await server.call('changes', { id })).text, /was cut off, and this server is read-only/);
    assert.equal(unfinishedIn(server.stateDir).length, 1);
  });

  test('the next write lets it finish first, and says so once', async () => {
    const server = await afterPowerCut();
    const { all, isError } = await server.call('container_control', { container: 'web', action: 'restart' });
    assert.equal(isError, false, all);
    assertUpdated(server.world);
    const [, id] =
      /earlier container_update of container web on local was cut off, and has now been finished.*id=(\w+)/.exec(all);
    assert.doesNotMatch((await server.call('guide')).all, /cut off/);
    const other = await wiredServer(server.world, server.stateDir);
    assert.match((await other.call('changes', { id })).text, /^Recreated web on local/);
  });

  test('an answer with plain values is not handed to a stricter server', async () => {
    const server = await afterPowerCut({ PORTAINER_EXPOSE_ENV_VALUES: 'plain' });
    await server.resume();
    const [, id] = /has now been finished.*id=(\w+)/.exec((await server.call('guide')).all);
    for (const [PORTAINER_EXPOSE_ENV_VALUES, answer] of [
      ['0', /may hold values that this server hides/],
      ['PLAIN', /^Recreated web/],
      ['1', /^Recreated web/],
    ]) {
      const other = await wiredServer(server.world, server.stateDir, { PORTAINER_EXPOSE_ENV_VALUES });
      assert.match((await other.call('changes', { id })).text, answer);
    }
  });

  test('a last line that is torn is left out', async () => {
    const server = await afterPowerCut({}, (text) => `${text}{"key":"POST /endp\0\0`);
    await server.resume();
    assertUpdated(server.world);
  });

  test('a journal that this version would not have written sends nothing, and says so', async () => {
    const server = await afterPowerCut({}, (text) => text.replaceAll('/rename?', '/other?'));
    const before = describeState(server.world.state);
    await server.resume();
    assert.deepEqual(describeState(server.world.state), before);
    const [, id] = /ended with an error.*id=(\w+)/.exec((await server.call('guide')).all);
    assert.match((await server.call('changes', { id })).text, /could not be taken up again/);
    assert.match((await server.call('diagnose', { environment: 'local' })).text, /web-old-.*left by an update/);
  });

  test('one in a later format is left for the release that wrote it', async () => {
    const server = await afterPowerCut({}, (text) => text.replace('"format":1', '"format":2'));
    await server.resume();
    assert.equal(unfinishedIn(server.stateDir).length, 1);
    assert.match((await server.call('diagnose')).text, /unfinished write.*by a later release/);
  });

  test("another user's server, and another Portainer's, neither see nor finish it", async () => {
    const { world, stateDir } = await afterPowerCut();
    const elsewhere = await wiredServer(world, stateDir, { PORTAINER_URL: 'https://other.test' });
    const stranger = await wiredServer(world, stateDir);
    stranger.intercept = ({ path }, pass) =>
      path === '/users/me' ? { status: 200, body: { Id: 2, Role: 1 } } : pass();
    for (const server of [elsewhere, stranger]) {
      assert.deepEqual(await server.resume(), []);
      assert.doesNotMatch((await server.call('changes')).text, /container_update/);
    }
  });

  test('format 1 is finished', async () => {
    for (const name of ['container-update', 'stack-update']) {
      const { state, files, ended } = fixture(`journal-v1/${name}.json`);
      const stateDir = scratchDirectory();
      const server = await wiredServer(restore({ state, files }, stateDir), stateDir);
      await server.resume();
      assert.match((await server.call('guide')).all, /has now been finished/);
      const { web, 'shop-db-1': db } = containersOf(server.world);
      assert.deepEqual(
        [web, db].map(({ state: now, env, mounts }) => [now, env, Object.values(mounts).map((each) => each.files)]),
        ended,
      );
    }
  });
});

describe('the journal', { concurrency: true }, () => {
  test('is on disk before the first change, for its owner alone, and is gone after the last', async () => {
    const server = await wiredServer(seededWorld(), scratchDirectory(), { PORTAINER_MCP_HISTORY: '0' });
    let modes;
    server.intercept = ({ method }, pass) => {
      if (method !== 'GET')
        modes ??= filesIn(server.stateDir)
          .filter((path) => path.includes('journal'))
          .map((path) => statSync(path).mode & 0o777);
      return pass();
    };
    await server.call(...UPDATE);
    assert.deepEqual(modes, [0o700, 0o700, 0o700, 0o600]);
    assert.deepEqual(
      filesIn(server.stateDir).filter((path) => statSync(path).isFile()),
      [],
    );
  });

  test('is not touched by a read', async () => {
    const server = await wiredServer(seededWorld(), scratchDirectory());
    await server.call('container_list');
    assert.deepEqual(filesIn(server.stateDir), []);
  });

  test('that cannot be stored has the write refused at once', async () => {
    for (const blocked of ['locks', 'journal']) {
      const server = await wiredServer(seededWorld(), scratchDirectory());
      const before = describeState(server.world.state);
      writeFileSync(join(server.stateDir, blocked), '');
      assert.match(
        (await server.call(...UPDATE)).text,
        /needs to store its progress.*Nothing was changed.*PORTAINER_MCP_STATE_DIR/,
      );
      assert.deepEqual(describeState(server.world.state), before);
    }
  });
});

describe('the link', { concurrency: true }, () => {
  /** From the first stop on, each request gets `reply` for `ms` of the write's own time. */
  async function withOutage(reply, ms) {
    const server = await wiredServer(seededWorld(), scratchDirectory());
    let until;
    server.intercept = (request, pass) => {
      if (isStop(request)) until ??= Date.now() + ms;
      return Date.now() < until ? reply : pass();
    };
    return server;
  }
  const socketFailure = (details) => ({
    status: 500,
    body: { message: 'Unable to proxy the request via the Docker socket', details },
  });
  const OUTAGES = {
    'a reset': LINK_FAULTS['drop the request'](),
    "a gateway's 503": { status: 503, body: { message: 'no upstream' } },
    "Traefik's 404": { status: 404, body: '404 page not found\n' },
    'an agent that is down': { status: 502, body: { message: 'Proxy failure' } },
    'an engine that restarts': socketFailure('Dial unix /var/run/docker.sock: connect: connection refused'),
    'a socket that closes early': socketFailure('Write unix @->/var/run/docker.sock: write: broken pipe'),
    'an engine that dies in mid-request': socketFailure('EOF'),
  };
  for (const [name, reply] of Object.entries(OUTAGES))
    test(`${name} is waited out for minutes`, async () => {
      const server = await withOutage(reply, 180_000);
      assert.match((await server.call(...UPDATE)).text, /^Recreated web on local.*web: running/s);
      assertUpdated(server.world);
    });

  test("a refusal of Portainer's own, in the same words, is not waited out", async () => {
    const server = await withOutage(socketFailure('Object not found inside the database'), 180_000);
    const { text, isError } = await server.call(...UPDATE);
    assert.equal(isError, true);
    assert.match(text, /not found inside the database/);
  });

  test('one that stays down leaves the write unfinished, and does not call it unchanged', async () => {
    const server = await withOutage(OUTAGES['a reset'], Infinity);
    const { text, isError } = await server.call(...UPDATE);
    const [, id] = /^The write is unfinished, and its state is unknown.*changes id=(\w+)/.exec(text);
    assert.equal(isError, true);
    server.intercept = (_request, pass) => pass();
    await server.resume();
    assert.match((await server.call('changes', { id })).text, /^Recreated web/);
    assertUpdated(server.world);
  });
});

describe('the process', { concurrency: true }, () => {
  test('that is killed in mid-write has it finished by its guardian', async (t) => {
    const world = seededWorld();
    const key = Object.keys(world.routes).find((line) => line.endsWith('/containers/:id/stop'));
    const portainer = await fakePortainer(world.routes);
    t.after(() => portainer.close());
    const mcp = await startBundle({ PORTAINER_URL: portainer.url });
    portainer.routes[key] = (request) => {
      portainer.routes[key] = world.routes[key];
      process.kill(mcp.pid, 'SIGKILL');
      return world.routes[key](request);
    };
    await assert.rejects(mcp.call(...UPDATE));
    await eventually(() => assert.deepEqual(unfinishedIn(mcp.stateDir), []));
    assertUpdated(world);
    const kept = filesIn(join(mcp.stateDir, 'journal')).filter((path) => statSync(path).isFile());
    assert.doesNotMatch(kept.map((path) => readFileSync(path, 'utf8')).join(), /CANARY|ptr_/);
  });

  test('answers a message of 11 MB with an error, and goes on', async (t) => {
    const env = {
      PORTAINER_URL: 'http://127.0.0.1:1',
      PORTAINER_API_KEY: 'key',
      PORTAINER_MCP_STATE_DIR: scratchDirectory(),
    };
    const child = spawn(process.execPath, [BUNDLE], { env });
    t.after(() => child.kill());
    const lines = createInterface({ input: child.stdout });
    const params = { name: 'guide', arguments: { id: 9, topic: 'x'.repeat(11e6) } };
    const ask = async (message) => {
      child.stdin.write(`${JSON.stringify(message)}\n`);
      return JSON.parse((await once(lines, 'line'))[0]);
    };
    for (const message of [
      { id: 'a', jsonrpc: '2.0', method: 'tools/call', params },
      { method: 'tools/call', params, jsonrpc: '2.0', id: 2 },
    ]) {
      const { id, error } = await ask(message);
      assert.deepEqual([id, /larger than 10 MiB/.test(error.message)], [message.id, true]);
    }
    assert.deepEqual((await ask({ jsonrpc: '2.0', id: 3, method: 'ping' })).result, {});
  });
});
