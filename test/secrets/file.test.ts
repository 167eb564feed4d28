import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { maskedFileDiff } from '../../src/secrets/diff.ts';
import { markValues, maskFile, restoreFile } from '../../src/secrets/file.ts';
import { MASK, VALUE_MASK } from '../../src/secrets/mask.ts';
import { exposed, hidden } from './policies.ts';

/** ‹› marks what becomes a quoted mask, and «» a bare one. Everything else must stay. */
function example(marked: string) {
  return {
    text: marked.replace(/[«»‹›]/g, ''),
    masked: marked.replace(/«[^»]*»/g, MASK).replace(/‹.*?›/g, `"${MASK}"`),
  };
}

const compose = example(`x-common: &common
  restart: always
services:
  db:
    <<: *common
    image: postgres:\${TAG:-16} # pinned
    environment:
      POSTGRES_PASSWORD: ‹long-secret-1›
      TZ: Europe/Berlin
      FROM_STACK: \${FROM_STACK}
      WITH_DEFAULT: \${X:-«fallback»}
      EMPTY: ""
    healthcheck:
      test: check «long-secret-1»
    secrets: [pw]
  my-env:
    image: web:1
    command: |
      migrate --password «two»
      serve
    environment:
      - MODE=«three»
      # - OLD_PASSWORD=«four»
      - PASSED_ON
secrets:
  pw: {file: ./pw.txt}
`);

const manifest = example(`kind: Secret
metadata: {name: a}
data: {key: ‹YQ==›}
---
kind: Secret
metadata: {name: b}
data:
  key: ‹Yg==›
---
kind: ConfigMap
metadata:
  name: app
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"kind":"Secret","data":{"key":"«Yw==»"}}
data:
  mode: fast
  app.yml: |
    db:
      password: ‹one›
---
kind: Pod
metadata: {name: web}
spec:
  containers:
  - name: app
    args: [--token, ‹two›]
    env:
    - {name: ANY, value: ‹three›}
    - {name: TZ, value: UTC}
    - name: REF
      valueFrom: {secretKeyRef: {name: a, key: key}}
    envFrom: [{secretRef: {name: b}}]
`);

const others = [
  'auth:\n  username: app\n  password: ‹one›\n  existingSecret: db\nextraEnvVars:\n- name: A\n  value: ‹two›\nsecrets:\n  create: true\n  stripe: ‹three›\n',
  '{"services": {"a": {"environment": {"A": "«one»", "B": ‹2›}}}}',
  '#!/bin/sh\nexport API_TOKEN="«one»"\nbackup --password \\\n  «two» /data\n',
  'services:\n  a:\n    image: {{ IMAGE }}\n    environment:\n      A: {{ A }}\n      B: «one»\n      TZ: UTC\n    ports: [80]\n',
  '{{ if .On }}\nkind: Secret\ndata:\n  key: «one»\nenv:\n- name: TZ\n  value: UTC\n- value: «two»\n- name: R\n  valueFrom:\n    secretKeyRef:\n      key: k\n',
  '[database]\nhost = db\npassword = «two words»\n',
].map(example);

const edited = ({ text, masked }, find: string, replace: string) =>
  restoreFile(masked.replace(find, replace), text, hidden);

test('files lose their secrets and nothing else', () => {
  for (const { text, masked } of [compose, manifest, ...others]) {
    assert.equal(maskFile(text, hidden), masked);
    assert.equal(restoreFile(`${masked}\n`, text, hidden), `${text}\n`);
    assert.equal(maskFile(text, exposed), text);
  }
});

test('files that are saved or pasted oddly lose their secrets too', () => {
  const plain = 'services:\n  a:\n    environment:\n      A: CANARY\n  b: {image: b, environment: {A: CANARY}}\n';
  const files = [
    plain.replaceAll('\n', '\r'),
    plain.replaceAll('  ', '\t'),
    plain.replaceAll(': ', ':\u00a0'),
    `\`\`\`yaml\n${plain}\`\`\`\n`,
    'environment:\n  - A: CANARY\n  - B:CANARY\n  - C=x: CANARY\n',
    'image: a\n# environment:\n#   A: CANARY\n#   - b=CANARY\n',
    'apiKeys: [CANARY]\npasswords: {a: CANARY}\n',
  ];
  for (const file of files) {
    assert.doesNotMatch(maskFile(file, hidden), /CANARY/);
    assert.equal(restoreFile(`${maskFile(file, hidden)}\n`, file, hidden), `${file}\n`);
  }
});

test('marked masks are counted, and accepted when they come back', () => {
  const { text } = markValues(compose.masked);
  assert.equal(text.split(VALUE_MASK).length - 1, 6);
  assert.equal(restoreFile(text, compose.text, hidden), compose.text);
});

test('masks survive edits elsewhere, even in the same script', () => {
  for (const [find, replace] of [
    ['      serve\n', '      warm\n      serve -v\n'],
    ['services:\n', 'services:\n  new: {image: x}\n'],
    ['TZ: Europe/Berlin', 'ADDED: new'],
  ]) {
    assert.equal(edited(compose, find, replace), compose.text.replace(find, replace));
  }
  const reversed = (text: string) => text.split('---\n').reverse().join('---\n');
  assert.equal(restoreFile(reversed(manifest.masked), manifest.text, hidden), reversed(manifest.text));
});

test('a password stays with its host when unnamed items change places', () => {
  const [a, b] = [example('- host: a\n  password: ‹one›\n'), example('- host: b\n  password: ‹two›\n')];
  assert.equal(restoreFile(b.masked + a.masked, a.text + b.text, hidden), b.text + a.text);
});

test('a variable keeps its value when its list becomes a map or a flow list', () => {
  const stored = 'services:\n  a:\n    environment:\n      - A=x, [y]\n      - B=0755\n';
  const environment = (written: string) =>
    parse(restoreFile(`services:\n  a:\n    environment: ${written}\n`, stored, hidden)).services.a.environment;
  assert.deepEqual(environment(`{B: ${MASK}, A: "${MASK}"}`), { A: 'x, [y]', B: '0755' });
  assert.deepEqual(environment(`[A=${MASK}]`), ['A=x, [y]']);
});

test('a mask anywhere else is refused with its line and key', () => {
  const cases = [
    [compose, 'POSTGRES_PASSWORD', 'RENAMED', /^Line 8 \(services\.db\.environment\.RENAMED\).*Send the real value/],
    [
      compose,
      '  my-env:',
      `  copy:\n    environment:\n      POSTGRES_PASSWORD: ${MASK}\n  my-env:`,
      /^Line \d+ \(services\.copy\./,
    ],
    [compose, 'environment:\n      - MODE', 'labels:\n      - MODE', /^Line 22 /],
    [compose, '# - OLD', '- OLD', /^Line 23 .*OLD_PASSWORD/],
    [compose, `MODE=${MASK}`, `MODE=${MASK}x`, /^Line 22 /],
    [compose, `MODE=${MASK}`, 'MODE=[redacted]', /^Line 22 /],
    [compose, 'EMPTY: ""', 'EMPTY: [ REDACTED ]', /^Line 12 /],
    [compose, 'EMPTY: ""', 'EMPTY: [redacted]', /^Line 12 /],
    [compose, 'migrate --password', 'echo', /^Line 19 /],
    [compose, 'image: web:1', 'image: "web:1', /not valid YAML/],
    [manifest, '{name: b}', '{name: c}', /^Line 8 \(Secret\/c\.data\.key\)/],
    [manifest, 'kind: Secret', 'kind: ConfigMap', /^Line 3 /],
  ] as const;
  for (const [file, find, replace, message] of cases)
    assert.throws(() => edited(file, find, replace), { message }, replace);
  assert.throws(() => restoreFile(compose.masked, undefined, hidden), /Line 8 /);
});

test('a renamed service keeps its secrets', () => {
  assert.equal(edited(compose, '  db:', '  database:'), compose.text.replace('  db:', '  database:'));
});

test('a mask that another tool stored blocks no other edit', () => {
  const stored = `services:\n  a:\n    image: a:1\n    environment:\n      A: ${MASK}\n      B: real\n    labels: ["note=[redacted]"]\n`;
  for (const policy of [hidden, exposed]) {
    assert.equal(
      restoreFile(maskFile(stored, policy).replace('a:1', 'a:2'), stored, policy),
      stored.replace('a:1', 'a:2'),
    );
  }
});

test('a diff names the place, and shows a changed secret as changed', async () => {
  const after = compose.text.replace('web:1', 'web:2').replace('three', 'other');
  assert.equal(
    await maskedFileDiff(compose.text, after, hidden),
    `@@ services.my-env\n-17     image: web:1\n+17     image: web:2\n@@ services.my-env.environment\n~22       - MODE=${MASK} (changed)`,
  );
  assert.equal(await maskedFileDiff(compose.text, compose.text, hidden), '');
});

test('a right guess and a wrong one give the same diff', async () => {
  const diffOf = async (lead: string, guess: string) => {
    const sent = compose.masked.replace(lead + MASK, lead + guess);
    const diff = await maskedFileDiff(compose.text, restoreFile(sent, compose.text, hidden), hidden, sent);
    return diff.replace(guess, 'GUESS');
  };
  assert.equal(await diffOf('MODE=', 'three'), `@@ services.my-env.environment\n~22       - MODE=${MASK} (set)`);
  for (const [lead, right] of [
    ['MODE=', 'three'],
    ['--password ', 'two'],
    ['check ', 'long-secret-1'],
  ]) {
    assert.equal(await diffOf(lead, right), await diffOf(lead, 'wrong-guess'));
  }
});

test('a password stays hidden in a diff that removes the variable that named it', async () => {
  const after = compose.text.replace(/ +POSTGRES_PASSWORD.*\n/, '').replace('test: check', 'test:  check');
  assert.doesNotMatch(await maskedFileDiff(compose.text, after, hidden), /long-secret/);
});

test('the diff of a file rewritten whole is cut short', async () => {
  const file = (word: string) => Array.from({ length: 3000 }, (_, index) => `${word}${index}: 1\n`).join('');
  assert.match(await maskedFileDiff(file('a'), file('b'), hidden), /\n… and 5800 more$/);
});

test('a secret in a stripped block scalar survives an edit elsewhere', () => {
  for (const header of ['>-', '|-']) {
    const stored = `a: 1\njwt_secret: ${header}\n  CANARYcm8\n`;
    assert.equal(
      restoreFile(maskFile(stored, hidden).replace('a: 1', 'a: 2'), stored, hidden),
      stored.replace('a: 1', 'a: 2'),
    );
  }
});
