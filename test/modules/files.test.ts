import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { registryOf } from '../support/in-process.ts';
import { seededWorld } from '../support/world/index.ts';
import { LINK_FAULTS, wiredServer } from '../support/world/wired.ts';

const STORED = 'listen 80\npassword=CANARY-1\n';
const at = (more) => ({ container: 'web', environment: 'local', path: '/config/web.conf', ...more });
const edit = (find, replace) => at({ edits: [{ find, replace }] });

async function start(settings) {
  const server = await wiredServer(seededWorld(), scratchDirectory(), settings);
  const files = server.world.files('web', '/config');
  files['web.conf'] = STORED;
  const kept = () =>
    readdirSync(join(server.stateDir, 'files'), { recursive: true, withFileTypes: true }).flatMap((each) =>
      each.isFile() ? join(each.parentPath, each.name) : [],
    );
  return { server, files, kept };
}

test('FILES is on by default, and in read-only mode only where it is named', () => {
  const offered = (PORTAINER_PROFILES, PORTAINER_READ_ONLY) =>
    registryOf({ PORTAINER_PROFILES, PORTAINER_READ_ONLY })
      .list()
      .flatMap(({ name }) => (name.startsWith('file_') ? name : []));
  assert.deepEqual(offered('', ''), ['file_read', 'file_write']);
  assert.deepEqual([offered('', '1'), offered('ALL', '1'), offered('all, files', '1')], [[], [], ['file_read']]);
});

test('a read-only server sends nothing but reads for a file', async () => {
  const { server } = await start({ PORTAINER_READ_ONLY: '1', PORTAINER_PROFILES: 'FILES' });
  const methods = new Set();
  server.intercept = ({ method }, pass) => methods.add(method) && pass();
  assert.equal((await server.call('file_read', at())).text, 'listen 80\npassword=[REDACTED]\n');
  assert.match((await server.call('file_read', { volume: 'spare', environment: 'local' })).text, /read-only server/);
  assert.deepEqual([...methods].sort(), ['GET', 'HEAD']);
});

test('whole content needs the revision that was read, and keeps the hidden value', async () => {
  const { server, files } = await start();
  const { text, all } = await server.call('file_read', at());
  assert.doesNotMatch((await server.call('file_read', at({ limit: 1 }))).all, /base_revision/);
  const [content, base_revision] = [text.replace('80', '81'), /base_revision: (\w+)/.exec(all)[1]];
  assert.match((await server.call('file_write', at({ content }))).text, /needs base_revision/);
  assert.match(
    (await server.call('file_write', at({ content, dry_run: true }))).all,
    new RegExp(`listen 81.*${base_revision}`, 's'),
  );
  assert.equal(files['web.conf'], STORED);
  await server.call('file_write', at({ content, base_revision }));
  assert.equal(files['web.conf'], STORED.replace('80', '81'));
  assert.match((await server.call('file_write', at({ content: '', base_revision }))).text, /has changed since/);
  assert.match((await server.call('file_write', at({ content, path: '/config/copy' }))).text, /holds our mask/);
});

test('a dry run answers a right guess at a value as it does a wrong one', async () => {
  const { server } = await start();
  const guess = async (value) => (await server.call('file_write', { ...edit('[REDACTED]', value), dry_run: true })).all;
  assert.equal(await guess('CANARY-1'), await guess('CANARY-2'));
  server.world.files('web', '/config')['web.conf'] = 'x ghp_CANARY0123456789abcdefghijklmnopqrst\n';
  const part = async (value) =>
    (await server.call('file_write', at({ content: `http://a:${value}@b`, dry_run: true }))).all;
  assert.equal(await part('456789abcd'), await part('456789abce'));
});

test('a .env file shows its names only, and a name can be mended', async () => {
  const { server, files } = await start();
  files['.env'] = 'TZ=UTC\nUSRES=bob CANARY\nexport MOTTO="CANARY\nCANARY"\n';
  const path = '/config/.env';
  assert.match((await server.call('file_read', at({ path }))).text, /^TZ=UTC\nUSRES=\[REDACTED\]\n/);
  await server.call('file_write', { ...edit('USRES', 'USERS'), path });
  assert.equal(files['.env'], 'TZ=UTC\nUSERS=bob CANARY\nexport MOTTO="CANARY\nCANARY"\n');
});

test('an edit builds on a change that comes between its read and its write', async () => {
  const { server, files, kept } = await start();
  server.intercept = ({ path }, pass) => {
    if (path.endsWith('/containers/create')) files['web.conf'] = `${STORED}theirs\n`;
    return pass();
  };
  await server.call('file_write', edit('80', '81'));
  assert.equal(files['web.conf'], `${STORED.replace('80', '81')}theirs\n`);
  assert.equal(kept().length, 1);
});

test('earlier files are private, limited in number and age, and can be put back', async () => {
  const { server, files, kept } = await start({ PORTAINER_MCP_HISTORY: '2' });
  for (const port of [80, 81, 82]) await server.call('file_write', edit(`${port}`, `${port + 1}`));
  assert.match((await server.call('file_write', at({ revision: 1 }))).text, /No revision 1.*one of 2, 3/);
  assert.match((await server.call('file_write', at({ revision: 2 }))).all, /revision: 4 puts it back/);
  assert.equal(files['web.conf'], STORED.replace('80', '81'));
  if (process.platform !== 'win32')
    assert.deepEqual(
      kept().map((path) => statSync(path).mode & 0o777),
      [0o600, 0o600],
    );
  for (const path of kept()) utimesSync(path, 1, 1);
  await server.call('file_write', at({ path: '/config/other', content: 'x' }));
  assert.equal(kept().length, 1);
});

test('an earlier file of format 1 is put back', async () => {
  const { server, files, kept } = await start();
  cpSync(new URL('../fixtures/files-v1', import.meta.url), server.stateDir, { recursive: true });
  const [path] = kept();
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), savedAt: new Date().toISOString() }));
  files['web.conf'] = 'spoilt';
  await server.call('file_write', at({ revision: 1 }));
  assert.equal(files['web.conf'], STORED);
});

test('an edit whose reply is lost is not made again over what another wrote since', async () => {
  const { server, files, kept } = await start();
  server.intercept = (_request, pass) => {
    const before = files['web.conf'];
    const reply = pass();
    if (before !== STORED || files['web.conf'] === STORED) return reply;
    files['web.conf'] += 'theirs\n';
    return LINK_FAULTS['drop the request']();
  };
  assert.match((await server.call('file_write', edit('80', '8080'))).text, /may already hold this change/);
  assert.equal(files['web.conf'], `${STORED.replace('80', '8080')}theirs\n`);
  assert.equal(kept().length, 1);
});
