import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseYaml } from '../../src/base/yaml.ts';
import { checkSource } from '../../src/compose/check.ts';

test('nesting past the limit is an error in the document, however it is written', () => {
  const indented = Array.from({ length: 3000 }, (_, depth) => `${' '.repeat(depth)}a:`).join('\n');
  for (const text of ['['.repeat(20_000), `${'- '.repeat(20_000)}a\nb: 1`, '{a:\n'.repeat(20_000), indented]) {
    assert.equal(parseYaml(text)[0].errors[0].code, 'RESOURCE_EXHAUSTION');
    assert.throws(() => checkSource({ type: 'compose', file: text }), /nesting over 200 levels/);
  }
  assert.deepEqual(parseYaml(`${'- '.repeat(150)}a`)[0].errors, []);
});

test('a key that appears twice in one map is an error at its place, in a file of any size', () => {
  const filler = Array.from({ length: 12_000 }, (_, index) => `key${index}: 1\n`).join('');
  for (const text of ['a: 1\n"a": 2', 'b:\n- {a: 1, "a": 2}', `${filler}a: 1\n"a": 2`]) {
    const errors = parseYaml(text)[0].errors.map(({ code, pos }) => [code, pos[0]]);
    assert.deepEqual(errors, [['DUPLICATE_KEY', text.indexOf('"a"')]]);
  }
  assert.deepEqual(parseYaml('a: {a: 1}\nb: [{a: 1}, {a: 1}]')[0].errors, []);
});
