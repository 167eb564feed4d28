import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadConfig } from '../../../src/config.ts';
import { createContext } from '../../../src/context.ts';
import { bytesWith, documentOf, revisionOf } from '../../../src/operations/files/text/document.ts';
import { edited } from '../../../src/operations/files/text/edit.ts';
import { isText } from '../../../src/operations/files/text/encoding.ts';
import { maskFile } from '../../../src/secrets/file.ts';

const policy = createContext(
  loadConfig({ PORTAINER_URL: 'https://portainer.test', PORTAINER_API_KEY: 'ptr_test-key' }),
).policy();
const latin = (text) => Buffer.from(text, 'latin1');
const edit = (stored, ...pairs) =>
  edited(
    stored,
    undefined,
    pairs.map(([find, replace]) => ({ find, replace })),
    () => policy,
  ).text;

const SAVED_AS = {
  CRLF: (word) => Buffer.from(`a 1\r\n${word} 2\r\npassword=CANARY-1\r\n`),
  'mixed line endings': (word) => Buffer.from(`a 1\n${word} 2\r\npassword=CANARY-1\rb\n\r\n`),
  'a byte-order mark': (word) => Buffer.from(`\uFEFF${word}: 2\npassword: CANARY-1`),
  'Latin-1': (word) => latin(`caf\xe9 \x93${word}\x94\npassword=CANARY-1\n`),
  'UTF-8 with stray bytes': (word) =>
    latin(`caf\xc3\xa9 \xff ${word} \xed\xa0\x80 \xf4\x8f\xba\x80\npassword=CANARY-1\n`),
  'UTF-16LE': (word) => Buffer.from(`\uFEFFé ${word}\r\npassword=CANARY-1\r\n`, 'utf16le'),
  'UTF-16BE': (word) => Buffer.from(`\uFEFFé ${word}\npassword=CANARY-1\n`, 'utf16le').swap16(),
  'terminal escapes': (word) => Buffer.from(`\x1b[1mbold\x1b[0m\f\n${word}\npass\x1b[0mword=CANARY-1\n`),
};

for (const [name, saved] of Object.entries(SAVED_AS))
  test(`a file with ${name} is masked, and keeps every byte that a change does not touch`, async () => {
    const document = documentOf(saved('tpyo'));
    const masked = maskFile(document.text, policy);
    assert.ok(isText(saved('tpyo')));
    assert.doesNotMatch(masked, /CANARY|\r|\uFEFF/);
    assert.deepEqual(await bytesWith(document, edit(document.text, ['tpyo', 'typo'])), saved('typo'));
    const content = masked.replace('tpyo', 'typo').replaceAll('\n', '\r\n');
    assert.deepEqual(await bytesWith(document, edited(document.text, content, [], () => policy).text), saved('typo'));
  });

test("new lines end as the file's do, and what cannot be kept is refused", async () => {
  assert.equal(String(await bytesWith(documentOf(Buffer.from('a\r\nb')), 'new\na\nb\nc\n')), 'new\r\na\r\nb\r\nc\r\n');
  await assert.rejects(bytesWith(documentOf(latin('caf\xe9')), 'café €'), /Latin-1/);
  await assert.rejects(bytesWith(documentOf(Buffer.from('\x1b[1mbold')), 'bolder'), /control characters/);
});

test('an edit may change the line or the block of a mask, and remove one of two that look alike', () => {
  const site = 'locaton / {\n  proxy_pas http://bob:CANARY-1@app:80; # x\n}\n';
  assert.equal(
    edit(site, ['locaton', 'location'], ['pas http://bob:[REDACTED]@app:80', 'pass http://bob:[REDACTED]@app:81']),
    'location / {\n  proxy_pass http://bob:CANARY-1@app:81; # x\n}\n',
  );
  assert.equal(edit('databse:\n  password: CANARY-1\n', ['databse', 'database']), 'database:\n  password: CANARY-1\n');
  assert.equal(
    edit('a\npassword=CANARY-1\nb\npassword=CANARY-2\n', ['a\npassword=[REDACTED]\n', '']),
    'b\npassword=CANARY-2\n',
  );
});

test('masks that change places keep their own values', () => {
  const [a, b] = ['a_password=', 'b_password='];
  const swap = [`${a}[REDACTED]\n${b}[REDACTED]`, `${b}[REDACTED]\n${a}[REDACTED]`];
  assert.equal(edit(`${a}CANARY-1\n${b}CANARY-2\n`, swap), `${b}CANARY-2\n${a}CANARY-1\n`);
});

test('no edit finds a hidden value, copies it or uncovers it, with a right guess or a wrong one', () => {
  const stored = 'x 1\npassword=CANARY-1\n';
  assert.throws(() => edit(stored, ['CANARY', 'a']), /not in the file/);
  assert.throws(() => edit(stored, ['x 1', 'note=[REDACTED]']), /matches no stored value/);
  for (const guess of ['CANARY-1', 'CANARY-2'])
    for (const line of [guess, `token=${guess}`])
      assert.throws(() => edit(stored, ['password', 'note'], ['x 1', line]), /would show/);
  assert.doesNotMatch(edit(stored, ['[RED', 'a']), /CANARY/);
});

test('a revision tells nothing of a hidden value, and follows the time and the visible text', () => {
  const revision = (text, modifiedAt = 1) => revisionOf({ size: text.length, modifiedAt }, maskFile(text, policy));
  assert.equal(revision('a\npassword=CANARY-1'), revision('a\npassword=CANARY-2'));
  assert.notEqual(revision('a\npassword=CANARY-1'), revision('b\npassword=CANARY-1'));
  assert.notEqual(revision('a\npassword=CANARY-1'), revision('a\npassword=CANARY-2', 2));
});
