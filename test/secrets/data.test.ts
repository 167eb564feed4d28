import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { maskData } from '../../src/secrets/data.ts';
import { maskedChanges } from '../../src/secrets/diff.ts';
import { Cleared, MASK, VALUE_MASK } from '../../src/secrets/mask.ts';
import { restoreData } from '../../src/secrets/restore.ts';
import { exposed, hidden } from './policies.ts';

const fixtures = new URL('../fixtures/', import.meta.url);
const recorded = ['docker-20.10', 'docker-26.1', 'k8s-1.34'].flatMap((folder) =>
  readdirSync(new URL(folder, fixtures))
    .filter((file) => file.endsWith('.json'))
    .map((file) => readFileSync(new URL(`${folder}/${file}`, fixtures), 'utf8')),
);
const printed = (value: unknown, policy = hidden) =>
  JSON.stringify(maskData(value, policy)).replaceAll(VALUE_MASK, MASK);
const seen = (value: unknown) => JSON.parse(printed(value));

test('recorded replies lose every planted secret, are not changed, and can be sent back', () => {
  assert.ok(recorded.filter((text) => text.includes('CANARY')).length > 10);
  for (const text of recorded) {
    const reply = JSON.parse(text);
    assert.doesNotMatch(printed(reply), /CANARY|Q0FOQVJZ|NBTkFSW|DQU5BUl/);
    assert.deepEqual(restoreData(seen(reply), reply, hidden), reply);
    assert.deepEqual(reply, JSON.parse(text));
  }
});

const CREDENTIALS = [
  {
    AutoUpdate: { Webhook: 'CANARY' },
    GitConfig: { URL: 'https://me:CANARY@git.example/a', Authentication: { Password: 'CANARY' } },
  },
  { DeploymentStatus: [{ Message: 'cannot clone https://me:CANARY@git.example/a: denied' }] },
  { EdgeKey: 'CANARY', EdgeID: 'CANARY', AzureCredentials: { AuthenticationKey: 'CANARY' } },
  { AccessToken: 'CANARY', ManagementConfiguration: { Password: '$CANARY' } },
  { AgentSecret: 'CANARY', OAuthSettings: { ClientSecret: 'CANARY', KubeSecretKey: 'CANARY' } },
  [{ Token: 'CANARY' }, { jwt: 'CANARY' }, { rawAPIKey: 'CANARY' }],
  { JoinTokens: { Worker: 'CANARY', Manager: 'CANARY' }, UnlockKey: 'CANARY', HttpProxy: 'http://a:CANARY@proxy' },
  {
    secretAccessKey: 'CANARY',
    storageAccountKey: 'CANARY',
    licenseKey: 'CANARY',
    CloudApiKeys: { CivoApiKey: 'CANARY' },
  },
  [{ provider: 'gke', credentials: { jsonKeyBase64: 'CANARY', other: 'CANARY' } }],
];

const WORKLOAD_VALUES = [
  { Env: [{ name: 'ANY', value: 'CANARY' }] },
  { EnvVars: [{ Name: 'ANY', Value: 'CANARY' }] },
  { env: { ANY: 'CANARY' } },
  { info: { notes: 'Log in with CANARY-long' }, values: { computedValues: 'adminPassword: CANARY-long\n' } },
  { extraEnv: [{ ANY: 'CANARY' }] },
  ['ENV A=CANARY B=x CANARY', '/bin/sh -c #(nop)  ARG A=CANARY', 'RUN |2 A=CANARY B=CANARY /bin/sh -c make'].map(
    (CreatedBy) => ({ CreatedBy }),
  ),
  { describe: 'Data\n====\npassword:\n----\nCANARY\n' },
  { set_env: ['any.key=CANARY'] },
  { Snapshots: [{ DockerSnapshotRaw: { Containers: [{ Env: ['A=CANARY'], Labels: { 'db.password': 'CANARY' } }] } }] },
  { kind: 'SecretList', items: [{ data: { a: 'CANARY' } }] },
  [{ metadata: { name: 'a' }, type: 'Opaque', data: { password: 'CANARY', b: 'CANARY' } }],
  { Name: 'a', SecretType: 'Opaque', Data: { a: 'CANARY' } },
  { kind: 'ConfigMap', data: { password: 'CANARY', 'app.yml': 'env:\n  A: CANARY\n' }, binaryData: { a: 'CANARY' } },
  {
    rows: [
      {
        cells: ['a'],
        object: {
          metadata: {
            annotations: {
              'kubectl.kubernetes.io/last-applied-configuration': '{"kind":"Secret","data":{"a":"CANARY"}}\n',
            },
          },
        },
      },
    ],
  },
  { Spec: { Name: 'conf', Data: 'CANARY' } },
  { Cmd: ['serve', '--password', 'CANARY', '--token=a CANARY'] },
  { Path: 'mysql', Args: ['-pCANARY'] },
  { Healthcheck: { Test: ['CMD', 'redis-cli', '-a', 'CANARY', 'ping'] } },
  { Processes: [['root', '1', 'serve --secret CANARY']] },
  { Options: { o: 'addr=nas,username=me,password=CANARY' } },
  { HostConfig: { LogConfig: { Config: { 'splunk-token': 'CANARY' } } } },
  { httpHeaders: [{ name: 'Authorization', value: 'CANARY' }] },
  { Variables: [{ name: 'DB_PASSWORD', defaultValue: 'CANARY' }] },
  { StackFileContent: 'services:\n  a:\n    environment:\n      ANY: CANARY\n' },
  {
    manifest: '---\n# Source: a\nkind: Secret\ndata:\n  a: CANARY\n',
    values: { userSuppliedValues: 'auth:\n  rootPassword: CANARY\n' },
  },
  { describe: 'Containers:\n  app:\n    Environment:\n      ANY:  CANARY\n    Mounts: <none>\n' },
  { Config: { Env: ['DB_PASSWORD=CANARY-long'] }, State: { Health: { Log: [{ Output: 'tried CANARY-long' }] } } },
];

test("Portainer's credentials are masked, exposed or not", () => {
  for (const reply of CREDENTIALS)
    for (const policy of [hidden, exposed]) assert.doesNotMatch(printed(reply, policy), /CANARY/);
});

test("workloads' values are masked unless exposed", () => {
  for (const reply of WORKLOAD_VALUES) {
    assert.doesNotMatch(printed(reply), /CANARY/);
    assert.deepEqual(maskData(reply, exposed), reply);
  }
});

test('what only speaks of secrets stays, and is not copied', () => {
  const result = {
    secrets: ['pw'],
    secretName: 'db',
    key: 'password',
    api_keys: 2,
    token_expiry: '8h',
    password: '',
    credentials: 'stored',
    webhook: true,
    environment: { name: 'prod', kind: 'docker' },
    env: ['DB_PASSWORD', 'TZ=UTC', { name: 'A', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }],
    volumes: [{ name: 'tls', secret: { secretName: 'tls' } }],
    Secrets: [{ SecretID: 'ktnbjxoalbkvbvedmg1urrz8h', SecretName: 'pw' }],
    NetworkSettings: { SandboxKey: '/var/run/docker/netns/8ab54b426c38' },
    configMap: { kind: 'ConfigMap', data: { mode: 'fast' } },
  };
  assert.equal(maskData(result, hidden), result);
});

test("one item's password does not mask the words of another, nor its own name", () => {
  const list = [
    { Image: 'postgres:16', Env: ['POSTGRES_PASSWORD=postgres', 'A_TOKEN=ordinary'] },
    { Status: 'ordinary' },
  ];
  const [first, second] = seen(list);
  assert.deepEqual([first.Image, second.Status], ['postgres:16', 'ordinary']);
});

test('blanked values are marked for counting, cleared text passes, and undefined goes', () => {
  const result = { env: ['A=b'], edge_key: new Cleared('password=once'), token: 'abc', gone: undefined };
  assert.deepEqual(maskData(result, hidden), { env: [`A=${VALUE_MASK}`], edge_key: 'password=once', token: MASK });
  assert.equal(
    printed({ env: ['DB_PASSWORD=long-enough'], url: new Cleared('long-enough') }),
    `{"env":["DB_PASSWORD=${MASK}"],"url":"long-enough"}`,
  );
});

test('a __proto__ key is data, and deep nesting is refused', () => {
  const masked = maskData(JSON.parse('{"__proto__":{"password":"x"}}'), hidden);
  assert.equal(JSON.stringify(masked), `{"__proto__":{"password":"${MASK}"}}`);
  assert.equal(Object.getPrototypeOf(masked), Object.prototype);
  assert.throws(() => maskData(JSON.parse('['.repeat(5000) + ']'.repeat(5000)), hidden), /more than 200 levels/);
});

const stored = {
  metadata: { name: 'web' },
  Env: ['A=one', 'B=two'],
  containers: [{ name: 'app', args: ['--password', 'three', '--token', 'four'], env: [{ name: 'C', value: 'five' }] }],
  url: 'postgres://app:six@db/app',
};

test('masks return to their keys after items move', () => {
  const sent = seen(stored);
  sent.Env = ['NEW=x', sent.Env[1], sent.Env[0]];
  sent.containers[0].args = ['--token', MASK, '-v', '--password', MASK];
  sent.containers[0].env[0].value = ['REDACTED'];
  sent.containers.unshift({ name: 'sidecar' });
  assert.deepEqual(restoreData(sent, stored, hidden), {
    ...stored,
    Env: ['NEW=x', 'B=two', 'A=one'],
    containers: [
      { name: 'sidecar' },
      { ...stored.containers[0], args: ['--token', 'four', '-v', '--password', 'three'] },
    ],
  });
});

test('a password stays with its host when unnamed items change places', () => {
  const logins = [
    { host: 'a', password: 'one' },
    { host: 'b', password: 'two' },
  ];
  assert.deepEqual(restoreData(seen(logins).reverse(), logins, hidden), logins.toReversed());
});

test('any other mask is refused by its path', () => {
  const cases = [
    [{ Env: [`C=${MASK}`] }, /^Env\.C holds/],
    [{ containers: [{ name: 'other', env: [{ name: 'C', value: MASK }] }] }, /^containers\.other\.env\.C\.value holds/],
    [{ url: `postgres://app:${MASK}@elsewhere/app` }, /^url holds/],
    [{ metadata: { name: 'copy' }, Env: [`A=${MASK}`] }, /^Env\.A holds/],
    [{ url: btoa(MASK) }, /Send the real value/],
  ] as const;
  for (const [sent, message] of cases) assert.throws(() => restoreData(sent, stored, hidden), { message });
});

test('changes are listed by leaf, without secrets', () => {
  const before = {
    Spec: { Replicas: 2 },
    Env: ['A=one', 'TZ=UTC', 'OLD=x'],
    TagIds: [1, 2],
    Labels: { a: 'b' },
    Password: 'one',
    Policies: null,
  };
  const after = {
    Spec: { Replicas: 6 },
    Env: ['TZ=CET', 'A=two', 'NEW=y'],
    TagIds: [2, 3],
    Labels: {},
    Password: 'two',
    Policies: {},
  };
  assert.deepEqual(maskedChanges(before, after, hidden), [
    'Spec.Replicas: 2 → 6',
    'Env.A: changed',
    'Env.TZ: UTC → CET',
    'Env.OLD: removed',
    'Env.NEW: set',
    'TagIds: + 3; - 1',
    'Labels.a: removed',
    'Password: changed',
  ]);
  const wide = (value: number) => Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`k${index}`, value]));
  assert.equal(maskedChanges(wide(1), wide(2), hidden).at(-1), '… and 440 more');
});

test('a right guess and a wrong one list the same changes', () => {
  const state = (value: string) => ({
    Password: value,
    env: [{ name: 'A', value }],
    data: { b: value },
    kind: 'Secret',
  });
  for (const guess of ['right', 'wrong']) {
    const changes = maskedChanges(state('right'), state(guess), hidden, ['Password', 'A', 'b']);
    assert.deepEqual(changes, ['Password: set', 'env.A: set', 'data.b: set']);
  }
});
