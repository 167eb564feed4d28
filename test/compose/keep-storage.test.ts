import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withStorageNamed } from '../../src/compose/keep-storage.ts';
import { declaredMounts } from '../../src/compose/mounts.ts';
import { source } from './sources.ts';

const VOLUME = 'a'.repeat(64);
const attach = (file, more = {}) =>
  withStorageNamed(source(file, {}, more), [{ service: 'db', mount: { kind: 'volume', name: VOLUME, path: '/data' } }]);
const mountsOf = (named, service) => declaredMounts(named, 'shop', service).map(({ name, path }) => `${name}:${path}`);

const FILES = {
  'a short entry': 'services:\n  db:\n    image: x # mine\n    volumes:\n      - /data\n',
  'a long entry': 'services:\n  db:\n    image: x # mine\n    volumes:\n      - type: volume\n        target: /data\n',
  'no entry, as for an image that declares the volume': 'services:\n  db:\n    image: x # mine\n',
  'flow style': '# mine\nservices: {db: {image: x, volumes: [/data]}}\nvolumes: {other: {}}\n',
  'an empty volumes key': 'services:\n  db:\n    image: x # mine\n    volumes: []\nvolumes:\n',
  'no final line break': 'services:\n    db:\n        image: x # mine',
};

for (const [name, file] of Object.entries(FILES))
  test(`an existing volume is named in ${name}, however the file was saved`, () => {
    for (const saved of [file, `\uFEFF${file.replaceAll('\n', '\r\n')}`]) {
      const named = attach(saved);
      assert.deepEqual(mountsOf(named, 'db'), [`${VOLUME}:/data`]);
      assert.match(named.file, /# mine/);
      if (saved !== file) assert.doesNotMatch(named.file, /[^\r]\n/);
      assert.equal(attach(named.file).file, named.file);
    }
  });

test('a service that shares the list, or merges the service, does not get the volume', () => {
  for (const file of [
    'services:\n  db:\n    image: x\n    volumes: &list [/data]\n  other:\n    image: x\n    volumes: *list\n',
    'services:\n  db: &db\n    image: x\n    volumes: [/data]\n  other:\n    <<: *db\n',
  ]) {
    const named = attach(file);
    assert.deepEqual([mountsOf(named, 'db'), mountsOf(named, 'other')], [[`${VOLUME}:/data`], [':/data']]);
  }
});

test('a file from git is not changed', () => {
  assert.equal(attach(FILES['a short entry'], { isFileFixed: true }), undefined);
});
