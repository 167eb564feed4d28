import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { selectorText, selects } from '../../../src/model/kubernetes-objects.ts';
import { mergeValues } from '../../../src/operations/helm/values.ts';
import { parseValues } from '../../../src/portainer/helm/values.ts';
import { parseManifest, renderedObjects, withoutDumps } from '../../../src/portainer/kubernetes/manifest.ts';

const HEAD = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';

describe('reading a manifest', () => {
  it('reads scalars as kubectl does', () => {
    const [{ spec }] = parseManifest(`${HEAD}spec: [0644, "0644", 0, 08, yes, "no", off, 2026-05-01, 12:30, ., e5]`);
    assert.deepEqual(spec, [420, '0644', 0, 8, true, 'no', false, '2026-05-01', '12:30', '.', 'e5']);
  });

  it('takes a byte-order mark, CRLF, comments, empty documents and Lists', () => {
    const text = `\uFEFF# top\n---\n${HEAD}data:\n  file: |\n    one\n    two\n---\n# nothing\n---\nkind: List\nitems: [{apiVersion: v1, kind: Pod, metadata: {name: b}}]\n`;
    const [map, pod, ...rest] = parseManifest(text.replaceAll('\n', '\r\n'));
    assert.deepEqual([map.data.file, pod.metadata.name, rest], ['one\ntwo\n', 'b', []]);
  });

  it('names the line of a syntax error without quoting it', () => {
    assert.throws(
      () => parseManifest(`${HEAD}data:\n  password: CANARY: x\n`),
      ({ message }) => /line 5/.test(message) && !message.includes('CANARY'),
    );
  });

  it('says what an object lacks, and refuses aliases that multiply', () => {
    assert.throws(() => parseManifest(`${HEAD}---\nkind: Pod\n`), /object 2 lacks apiVersion, metadata.name/);
    const levels = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}, *a${n}]`);
    assert.throws(() => parseManifest(`${HEAD}a0: &a0 x\n${levels.join('\n')}`), /cannot be read/);
  });

  it('takes what Helm rendered even with a repeated key', () => {
    assert.equal(renderedObjects(`${HEAD}kind: ConfigMap\n---\n# Source: empty.yaml\n`).length, 1);
  });
});

it("an API server's error loses the spec that it quotes", () => {
  for (const dump of [
    'core.PodTemplateSpec{Env:[]core.EnvVar{core.EnvVar{Value:"CANARY"}}}',
    '{"env":[{"value":"CANARY"}]}',
  ]) {
    assert.equal(
      withoutDumps(`spec.template: Invalid value: ${dump}: field is immutable`),
      'spec.template: field is immutable',
    );
  }
  assert.equal(
    withoutDumps('spec: Forbidden: pod updates may not change\n@@ -1 +1 @@\n-CANARY'),
    'spec: Forbidden: pod updates may not change',
  );
  assert.equal(
    withoutDumps('replicas: Invalid value: -1: must be positive'),
    'replicas: Invalid value: -1: must be positive',
  );
});

it('a selector matches, and is written for a query', () => {
  const matchExpressions = [
    { key: 'tier', operator: 'NotIn', values: ['db', 'cache'] },
    { key: 'canary', operator: 'DoesNotExist' },
  ];
  const selector = { matchLabels: { app: 'web' }, matchExpressions };
  assert.equal(selectorText(selector), 'app=web,tier notin (db,cache),!canary');
  const labels = [{ app: 'web' }, { app: 'web', tier: 'db' }, { app: 'web', canary: '' }, {}];
  assert.deepEqual(
    labels.map((each) => selects(selector, each)),
    [true, false, false, false],
  );
});

it('a stored Helm value that only looks like a number stays text', () => {
  const key = '0x71C7656EC7ab88b098defB751B7401B5f6d8976F';
  const stored = parseValues(`tag: 12e3456\nkey: ${key}\nsize: 1e3\nmask: 0xff`);
  assert.deepEqual(stored, { tag: '12e3456', key, size: 1000, mask: 255 });
});

it('Helm values merge maps, replace lists, and drop an override for null', () => {
  const stored = { image: { name: 'web', tag: '1' }, hosts: ['a', 'b'], debug: true };
  const sent = parseValues('image: {tag: "2"}\nhosts: [c]\ndebug: null\nprobe: null\n');
  assert.deepEqual(mergeValues(stored, sent), { image: { name: 'web', tag: '2' }, hosts: ['c'], probe: null });
  assert.throws(() => parseValues('image.tag=2'), /one YAML or JSON map/);
});
