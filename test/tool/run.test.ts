import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { setTimeout as delay, setImmediate } from 'node:timers/promises';
import { loadConfig } from '../../src/config.ts';
import { createContext } from '../../src/context.ts';
import * as changes from '../../src/modules/changes.ts';
import { text } from '../../src/output/result.ts';
import { optional } from '../../src/tool/inputs.ts';
import { runTool } from '../../src/tool/run.ts';
import { lock } from '../../src/toolkit/locks.ts';
import { mergingWrite } from '../../src/toolkit/merging-write.ts';
import { write } from '../../src/toolkit/write.ts';
import { BUNDLE, scratchDirectory } from '../support/client.ts';
import { fakePortainer, serve } from '../support/fake-portainer.ts';
import { registryOf } from '../support/in-process.ts';

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** A Portainer that holds one note, whose PUT replaces it whole, and tools that work on it. */
async function notebook(t, put = undefined) {
  const store = { note: { Title: 'old', Unmodelled: 'kept', Words: [] } };
  const save = ({ body }) => Object.assign(store, { note: body });
  const portainer = await fakePortainer({
    'GET /note': () => store.note,
    'PUT /note': put ? (request) => put(request, save) : save,
  });
  t.after(() => portainer.close());
  const registry = registryOf({ PORTAINER_URL: portainer.url }, (server, ctx) => {
    changes.register(server, ctx);
    const tool = (name, effect, handler) =>
      server.registerTool(name, { title: name, description: name, effect, input: { word: optional } }, handler);
    const sendAtOnce = async () => text(JSON.stringify(await ctx.portainer.put('/note', {})));
    tool('careless_read', 'read', sendAtOnce);
    tool('careless_write', 'write', sendAtOnce);
    tool('careless_plan', 'write', () => write(ctx, { locks: [], check: '', read: async () => {}, plan: sendAtOnce }));
    tool('stuck_read', 'read', () => new Promise(() => {}));
    tool('note_save', 'write', ({ word }) =>
      mergingWrite(ctx, {
        locks: [lock('settings', 'note')],
        resource: 'the note',
        check: 'note_list',
        read: () => ctx.portainer.get('/note'),
        merge: (note) => ({ ...note, Words: [...note.Words, word] }),
        send: (note) => ctx.portainer.put('/note', note),
      }),
    );
  });
  const call = async (...args) => {
    const { blocks, isError } = await registry.call(...args);
    return `${isError ? 'error' : 'ok'}: ${blocks.join('\n')}`;
  };
  return { store, portainer, call };
}

test('ten writes at once all land, and keep what they do not model', async (t) => {
  const { store, call } = await notebook(t);
  const words = [...'abcdefghij'];
  await Promise.all(words.map((word) => call('note_save', { word })));
  store.note.Words.sort();
  assert.deepEqual(store.note, { Title: 'old', Unmodelled: 'kept', Words: words });
});

test('nothing but the apply step of a write can send a change, even by mistake', async (t) => {
  const { portainer, call } = await notebook(t);
  assert.match(await call('careless_read', {}), /^error: .*was not sent/);
  assert.match(await call('careless_write', { dry_run: 'true' }), /^error: .*was not sent/);
  assert.match(await call('careless_write', {}), /^error: .*was not sent.*apply step/);
  assert.match(await call('careless_plan', {}), /^error: .*was not sent.*apply step/);
  assert.match(
    await call('note_save', { word: 'a', dry_run: true }),
    /^ok: Would change the note:\nWords.*a.*\nDry run/,
  );
  assert.deepEqual(portainer.writes(), []);
});

test('a mask in a write is refused', async (t) => {
  const { portainer, call } = await notebook(t);
  assert.match(await call('note_save', { word: 'x [REDACTED]' }), /^error: word holds our mask/);
  assert.deepEqual(portainer.requests, []);
});

test('a 200 that stored nothing is an error', async (t) => {
  const { call } = await notebook(t, () => ({}));
  assert.match(await call('note_save', { word: 'a' }), /^error: .*did not store: Words/);
});

test('after a lost reply on a route without a rule, the state is read and reported, and the write is not sent again', async (t) => {
  const { portainer, call } = await notebook(
    t,
    (request, save) => void (save(request) && request.response.socket.destroy()),
  );
  assert.match(await call('note_save', { word: 'a' }), /^error: .*unknown.*it has changed:\nWords.*note_list/s);
  assert.equal(portainer.writes().length, 1);
});

test('cancelling drops a write that is still queued, and not one that was sent', async (t) => {
  const [arrived, released] = [gate(), gate()];
  const { store, call } = await notebook(t, async (request, save) => {
    arrived.open();
    await released.opened;
    return save(request);
  });
  const aborter = new AbortController();
  const answers = ['sent', 'queued'].map((word) => call('note_save', { word }, { signal: aborter.signal }));
  await arrived.opened;
  aborter.abort();
  released.open();
  assert.match((await Promise.all(answers)).join('\n'), /^ok: Saved.*error: The call was cancelled/s);
  assert.deepEqual(store.note.Words, ['sent']);
});

test('a read gives up at 45 s', async (t) => {
  const { call } = await notebook(t);
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const answer = call('stuck_read', {});
  t.mock.timers.tick(45_000);
  assert.match(await answer, /^error: .*within 45 s/);
});

test('a slow write answers "still running" before 50 s, and its id gives the answer', async (t) => {
  const [arrived, released] = [gate(), gate()];
  const { store, call } = await notebook(t, async (request, save) => {
    arrived.open();
    await released.opened;
    return save(request);
  });
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const answer = call('note_save', { word: 'slow' });
  await arrived.opened;
  t.mock.timers.tick(49_000);
  const [, id] = /^ok: Still running.*changes id=(\w+)/.exec(await answer);
  t.mock.timers.reset();
  assert.match(await call('changes', {}), new RegExp(`the note\tnote_save, running\tyou\t${id}`));
  const awaited = call('changes', { id });
  released.open();
  assert.match(await awaited, /^ok: Saved the note.*slow/s);
  assert.deepEqual(store.note.Words, ['slow']);
});

test('an answer that is ready just before the deadline is given, though its journal closes after it', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const journal = {
    conclude() {},
    async store() {},
    async end() {
      t.mock.timers.tick(49_000);
      await setImmediate();
    },
  };
  const journals = { open: () => journal, catchUp: async () => {}, news: async () => [] };
  const ctx = createContext(loadConfig({ PORTAINER_URL: 'http://portainer.test', PORTAINER_API_KEY: 'ptr_key' }));
  const invocation = { tool: 'save', definition: { effect: 'write' }, args: {}, raw: {} };
  const { blocks } = await runTool(ctx, journals, {}, () => ({ ...invocation, handler: async () => text('Saved.') }));
  assert.deepEqual(blocks, ['Saved.']);
});

test('a waiting call sends progress, and cancelling it closes its request', async (t) => {
  const closed = gate();
  const { mcp } = await serve(t, { 'GET /stacks': ({ response }) => void response.on('close', closed.open) });
  const aborter = new AbortController();
  const options = { signal: aborter.signal, onprogress: ({ message }) => aborter.abort(message) };
  await assert.rejects(mcp.call('portainer_proxy', { path: '/stacks' }, options), /Waiting for Portainer/);
  await closed.opened;
});

test('a write that was sent outlives a closed stdin and SIGTERM', async (t) => {
  const [arrived, released] = [gate(), gate()];
  const portainer = await fakePortainer({ 'POST /tags': () => arrived.open() ?? released.opened.then(() => ({})) });
  t.after(() => portainer.close());
  const env = {
    PORTAINER_URL: portainer.url,
    PORTAINER_API_KEY: 'key',
    PORTAINER_PROFILES: 'RAW',
    PORTAINER_MCP_STATE_DIR: scratchDirectory(),
  };
  const child = spawn(process.execPath, [BUNDLE], { env });
  const params = { name: 'proxy_write', arguments: { api: 'portainer', method: 'POST', path: '/tags' } };
  child.stdin.end(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`);
  await arrived.opened;
  child.stdout.destroy();
  child.kill('SIGTERM');
  await delay(200);
  released.open();
  const [[audit], [code]] = await Promise.all([once(child.stderr, 'data'), once(child, 'exit')]);
  assert.match(audit.toString(), /write tool="proxy_write" resource="POST \/tags" outcome="done"/);
  assert.equal(code, 0);
});
