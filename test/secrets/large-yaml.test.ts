import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { isAlias, isCollection, isPair, isScalar, parseAllDocuments, stringify } from 'yaml';
import { parseLargeYaml } from '../../src/base/large-yaml.ts';
import { generateCompose } from '../support/compose-generator.ts';
import { seeded } from '../support/random.ts';
import { SEEDS } from './policies.ts';

/** All that our code reads from a node. Where a block collection ends is left out: `yaml` counts comments. */
function outline(node) {
  if (isPair(node)) return [outline(node.key), outline(node.value)];
  const [start, end] = node.range;
  if (isAlias(node)) return { alias: node.source, start, end };
  const { anchor, source, type, flow = false } = node;
  if (isScalar(node)) return { anchor, source, type, value: [typeof node.value, String(node.value)], start, end };
  assert.ok(isCollection(node));
  return { kind: node.constructor.name, anchor, flow, start, end: flow && end, items: node.items.map(outline) };
}

/** Whether both libraries took the text. If so, their nodes must be alike. */
function agrees(text: string) {
  const fast = parseLargeYaml(text);
  if (!fast) return false;
  const documents = parseAllDocuments(text, { merge: true });
  if (documents.some(({ errors }) => errors.length > 0)) return false;
  const read = (list) => list.map(({ contents, errors }) => [outline(contents), errors.map(({ code }) => code)]);
  assert.deepEqual(read(fast), read(documents), JSON.stringify(text));
  return true;
}

const SAMPLE = `# top
x-a: &a
  A: 1 # one
  "B": 'it''s'
  C:
  D: ~
list:
- a b
-   - "x\\ty"
    - 0755
- k: v
  l: &l [1, "two", {a: b, "c":2}, *a]
-
  m: true
flow: [
  a, # why
  b:c,
  ]
text: |
  one

    two # no comment
folded: >- # note
  a
  b

keep: |+
  a

wrapped: serve
  --port 80

  now
quoted: "a \\
  b
  c"
merged:
  <<: *a
  url: http://x/#y
---
kind: -x
`;

test('common Compose files, manifests and JSON are read alike by both libraries', () => {
  const pods = JSON.parse(readFileSync(new URL('../fixtures/k8s-1.34/pods.json', import.meta.url), 'utf8'));
  const texts = [SAMPLE, SAMPLE.replaceAll('\n', '\r\n'), `\uFEFF${SAMPLE}`, SAMPLE.trimEnd()];
  for (const text of [
    ...texts,
    stringify(pods, { lineWidth: 0 }),
    JSON.stringify(pods),
    JSON.stringify(pods, null, 2),
  ]) {
    assert.ok(agrees(text), text.slice(0, 40));
  }
  assert.deepEqual(parseLargeYaml(SAMPLE)?.[0].toJS(), parseAllDocuments(SAMPLE, { merge: true })[0].toJS());
});

test('on damaged text the two agree, or one gives up', () => {
  const pieces = [
    ...' \n\n\r\t:-#"\'[]{},&*|>!?%@\\+.\u00a0\u2028\uFEFF',
    ': ',
    '- ',
    '  ',
    '\n  ',
    '---\n',
    '...',
    ' #',
    '&a ',
    'a',
  ];
  let taken = 0;
  for (let seed = 0; seed < SEEDS * 10; seed++) {
    const random = seeded(seed);
    let text = seed % 10 === 0 ? generateCompose(seed, 1).text : SAMPLE;
    for (let edits = random.int(1, 3); edits > 0; edits--) {
      const at = random.int(0, text.length);
      text =
        text.slice(0, at) +
        (random.chance(0.8) ? random.pick(pieces) : '') +
        text.slice(at + random.pick([0, 0, 1, 2, 9, 999]));
    }
    if (agrees(text)) taken++;
  }
  assert.ok(taken > SEEDS, `only ${taken} texts were compared`);
});
