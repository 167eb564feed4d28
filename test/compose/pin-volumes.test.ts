import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { withVolumesPinned } from '../../src/compose/pin-volumes.ts';
import { source } from './sources.ts';

const SERVICES = 'services:\n  db:\n    image: x # mine\n';
const pin = (file, name = 'wiki') => withVolumesPinned(source(file, { SHARED: 'true' }), name).file;

const PINNED = {
  'no definition': ['volumes:\n  a:\n  b: # kept\n', 'volumes:\n  a: { name: wiki_a }\n  b: { name: wiki_b } # kept\n'],
  'null, and no final line break': ['volumes:\n  a: ~\n  b:', 'volumes:\n  a: { name: wiki_a }\n  b: { name: wiki_b }'],
  'flow definitions': [
    'volumes: {a: {}, b: {driver: local}, c}\n',
    'volumes: {a: {name: wiki_a}, b: {driver: local, name: wiki_b}, c: { name: wiki_c }}\n',
  ],
  'a block definition': [
    'volumes:\n  a:\n    labels:\n      mode: 0755 # kept\n# end\n',
    'volumes:\n  a:\n    labels:\n      mode: 0755 # kept\n    name: wiki_a\n# end\n',
  ],
  'a blank name': ['volumes:\n  a:\n    name:\n', 'volumes:\n  a:\n    name: wiki_a\n'],
  'an alias and a merge': [
    'x-v: &v {driver: local}\nvolumes:\n  a: *v\n  b:\n    <<: *v\n',
    'x-v: &v {driver: local}\nvolumes:\n  a: { <<: *v, name: wiki_a }\n  b:\n    <<: *v\n    name: wiki_b\n',
  ],
};

for (const [name, [before, after]] of Object.entries(PINNED))
  test(`a volume is pinned with ${name}, however the file was saved`, () => {
    for (const saved of [(text) => SERVICES + text, (text) => `\uFEFF${(SERVICES + text).replaceAll('\n', '\r\n')}`]) {
      assert.equal(pin(saved(before)), saved(after));
      assert.equal(pin(saved(after), 'kb'), saved(after));
    }
  });

test('what else uses the anchor of a volume does not get its name', () => {
  for (const definition of ['&v {labels: {a: b}}', '&v # kept\n    labels:\n      a: b'])
    for (const lineBreak of ['\n', '\r\n']) {
      const rest = '  b: *v\n  c: {<<: *v, external: true}\nnetworks:\n  n: *v\n';
      const file = pin(`${SERVICES}volumes:\n  a: ${definition}\n${rest}`.replaceAll('\n', lineBreak));
      const { volumes, networks } = parse(file, { merge: true });
      const labels = { a: 'b' };
      assert.deepEqual(volumes, {
        a: { labels, name: 'wiki_a' },
        b: { labels, name: 'wiki_b' },
        c: { labels, external: true },
      });
      assert.deepEqual(networks, { n: { labels } });
    }
});

test('named and external volumes, a file without volumes, and a fixed file stay as they are', () => {
  const volumes = `x-n: &n {name: theirs}
volumes:
  a: {name: mine}
  b: {external: true}
  c: {external: {name: old}}
  d:
    external: \${SHARED}
  e: *n
`;
  for (const file of [SERVICES + volumes, SERVICES, `${SERVICES}volumes:\n`]) assert.equal(pin(file), file);
  const fixed = source(`${SERVICES}volumes:\n  a:\n`, {}, { isFileFixed: true });
  assert.equal(withVolumesPinned(fixed, 'wiki'), fixed);
});

test('a name that YAML would take for a number stays text', () => {
  assert.match(pin(`${SERVICES}volumes:\n  "000":\n    external: false\n`, '1'), /name: "1_000"/);
});
