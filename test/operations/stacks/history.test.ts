import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { History } from '../../../src/operations/stacks/history/store.ts';

const portainerUrl = 'https://portainer.example';
const wiki = { Id: 7, CreationDate: 1700000000 };
const admin = { userId: 1, isAdministrator: true };
const user = (userId) => ({ userId, isAdministrator: false });
const snapshot = (file, more = {}) => ({
  name: 'wiki',
  environmentId: 1,
  type: 'compose',
  file,
  variables: [],
  images: {},
  pins: {},
  settings: {},
  ...more,
});

function open(t, revisions = 20) {
  const stateDir = mkdtempSync(join(tmpdir(), 'history-'));
  t.after(() => rmSync(stateDir, { recursive: true }));
  const settings = { stateDir, revisions, portainerUrl };
  const history = new History(settings);
  const record = (stack, state, event = { event: 'update' }) => history.record(stack, state, { summary: '', ...event });
  const paths = () => readdirSync(stateDir, { recursive: true }).map((path) => join(stateDir, path));
  return { history, record, settings, paths };
}

test('opens a history written in format 1', async () => {
  const stateDir = fileURLToPath(new URL('../../fixtures/history-v1', import.meta.url));
  const [first, second] = await new History({ stateDir, revisions: 20, portainerUrl }).revisions(wiki);
  assert.deepEqual([first.number, first.variables], [1, [{ name: 'TZ', value: 'UTC' }]]);
  assert.deepEqual(first.images.app, { reference: 'wiki:latest', id: 'sha256:aaa', digest: 'sha256:bbb' });
  assert.deepEqual([second.number, second.git.commit, second.pins.app.was], [2, '0123abc', 'wiki:latest']);
});

test('opens a history written in format 2', async () => {
  const stateDir = fileURLToPath(new URL('../../fixtures/history-v2', import.meta.url));
  const [{ mounts, scales }] = await new History({ stateDir, revisions: 20, portainerUrl }).revisions(wiki);
  assert.deepEqual(mounts.app, [
    { path: '/data', kind: 'volume', name: 'wiki_data', copyOf: ['/srv/wiki'] },
    { path: '/etc/wiki', kind: 'folder', name: '/srv/config', isReadOnly: true },
  ]);
  assert.deepEqual(scales, { app: 2 });
});

test('keeps the current revision and as many earlier ones as asked', async (t) => {
  const { history, record } = open(t, 2);
  for (const file of 'abcde') await record(wiki, snapshot(file));
  const kept = (await history.revisions(wiki)).map(({ number, file }) => `${number}${file}`);
  assert.deepEqual(kept, ['3c', '4d', '5e']);
});

test('with 0 revisions nothing is written', async (t) => {
  const { record, paths } = open(t, 0);
  assert.equal(await record(wiki, snapshot('a')), undefined);
  assert.deepEqual(paths(), []);
});

test('only the owner can read it', { skip: process.platform === 'win32' }, async (t) => {
  const { record, paths } = open(t);
  await record(wiki, snapshot('a'));
  assert.equal(paths().length, 4);
  for (const path of paths()) assert.equal(statSync(path).mode & 0o077, 0, path);
});

test('a damaged file costs only its revision, and its number is not used again', async (t) => {
  const { history, record, paths } = open(t);
  for (const file of 'abc') await record(wiki, snapshot(file));
  const file = (name) => paths().find((path) => path.endsWith(name));
  writeFileSync(file('3.json'), '{"format":1,"fi');
  writeFileSync(file('1.json'), '{"format":1}');
  await record(wiki, snapshot('d'));
  const kept = (await history.revisions(wiki)).map(({ number, file }) => `${number}${file}`);
  assert.deepEqual(kept, ['2b', '4d']);
});

test('neither a reused id nor another Portainer inherits a history', async (t) => {
  const { history, record, settings } = open(t);
  await record(wiki, snapshot('a'));
  assert.deepEqual(await history.revisions({ ...wiki, CreationDate: 1800000000 }), []);
  assert.deepEqual(await new History({ ...settings, portainerUrl: 'https://other.example' }).revisions(wiki), []);
});

test('a deleted stack is shown to the user who deleted it and to administrators', async (t) => {
  const { history, record } = open(t);
  const hidden = { Id: 8, CreationDate: 1700000001 };
  await record(wiki, snapshot('a'), { event: 'delete', deletedBy: 5 });
  await record(hidden, snapshot('b'));
  const ids = async (viewer, living) => (await history.deleted(viewer, living)).map(({ identity }) => identity.Id);
  assert.deepEqual(await ids(user(5), []), [7]);
  assert.deepEqual(await ids(user(6), []), []);
  assert.deepEqual(await ids(admin, [hidden]), [7]);
  assert.deepEqual((await ids(admin, [])).sort(), [7, 8]);
});

test('a deleted stack is erased after 30 days; a living one is not', async (t) => {
  const { history, record } = open(t);
  const living = { Id: 8, CreationDate: 1700000001 };
  t.mock.timers.enable({ apis: ['Date'], now: Date.now() });
  await record(wiki, snapshot('a'), { event: 'delete', deletedBy: 5 });
  await record(living, snapshot('b'));
  t.mock.timers.tick(29 * 86_400_000);
  assert.equal((await history.deleted(user(5), [])).length, 1);
  t.mock.timers.tick(2 * 86_400_000);
  assert.deepEqual(await history.deleted(user(5), []), []);
  assert.deepEqual(await history.revisions(wiki), []);
  assert.equal((await history.revisions(living)).length, 1);
});

test('names the images that rollbacks on one environment need', async (t) => {
  const { history, record } = open(t);
  const running = (id, environmentId) => snapshot('a', { environmentId, images: { app: { reference: 'x', id } } });
  await record(wiki, running('sha256:1', 1));
  await record(wiki, running('sha256:2', 1));
  await record({ Id: 8, CreationDate: 1 }, running('sha256:3', 2));
  assert.deepEqual(
    (await history.keptOn(1)).flatMap(({ revisions }) => revisions.map(({ images }) => images.app.id)),
    ['sha256:1', 'sha256:2'],
  );
});

test('a state directory that cannot be written is refused with the way out', async (t) => {
  const { settings } = open(t);
  const stateDir = join(settings.stateDir, 'a-file');
  writeFileSync(stateDir, '');
  const change = new History({ ...settings, stateDir }).record(wiki, snapshot('a'), {});
  await assert.rejects(change, /PORTAINER_MCP_STATE_DIR/);
});
