import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { maskData } from '../../src/secrets/data.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { MASK } from '../../src/secrets/mask.ts';
import { maskText } from '../../src/secrets/text.ts';
import { seeded } from '../support/random.ts';
import { hidden } from './policies.ts';

const read = (name: string) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url), 'utf8');
const samples: { secret: Record<string, string>; ordinary: string[] } = JSON.parse(read('masking-samples.json'));

test("the samples' secrets go, printed or as a file, and the file comes back as it was", () => {
  for (const [name, text] of Object.entries(samples.secret)) {
    for (const file of [text, `${text}\n`.replaceAll('\n', '\r\n')]) {
      assert.doesNotMatch(maskText(file, hidden) + maskFile(file, hidden), /CANARY/, name);
      assert.equal(restoreFile(`${maskFile(file, hidden)}\n`, file, hidden), `${file}\n`, name);
    }
  }
});

test("nine in ten of the samples' ordinary lines stay", () => {
  const changed = samples.ordinary.filter((line) => maskText(line, hidden) !== line);
  assert.ok(changed.length <= samples.ordinary.length / 10, changed.join('\n'));
});

test('so it is with the formats of other programs', () => {
  // Model-labelled. Each secret is a text, and the part of it that must go.
  const { secret, ordinary }: { secret: Record<string, string[]>; ordinary: string[] } = JSON.parse(
    read('masking-formats.json'),
  );
  for (const [name, [text = '', value = '']] of Object.entries(secret)) {
    assert.ok(text.includes(value) && !(maskText(text, hidden) + maskFile(text, hidden)).includes(value), name);
    assert.equal(restoreFile(`${maskFile(text, hidden)}\n`, text, hidden), `${text}\n`, name);
  }
  assert.deepEqual(
    ordinary.map((line) => maskText(line, hidden)),
    ordinary,
  );
});

test('a generated string goes, with no name to tell', () => {
  const [lower, digits] = ['abcdefghijklmnopqrstuvwxyz', '0123456789'];
  const base62 = lower + lower.toUpperCase() + digits;
  const kinds = [
    [base62, 20],
    [base62, 32],
    [`${base62}-_`, 43],
    [`${base62}+/`, 44],
    [lower + digits, 32],
    [`${digits}abcdef`, 32],
  ] as const;
  for (const [alphabet, length] of kinds) {
    const made = Array.from({ length: 500 }, (_, seed) => seeded(seed).text(alphabet, length));
    const missed = made.filter((each) => !maskText(`setting = ${each}`, hidden).includes(MASK));
    assert.ok(missed.length <= 10, `${length} of ${alphabet}: ${missed.join(' ')}`);
  }
});

test('ids, digests, names, paths and public keys stay', () => {
  const random = seeded(1);
  const hex = (length: number) => random.text('0123456789abcdef', length);
  const { publicKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const uuid = [8, 4, 4, 4, 12].map(hex).join('-');
  const texts = [
    hex(64),
    `sha256:${hex(64)} ${hex(40)} ${uuid} pvc-${uuid}`,
    `web.1.${random.text('abcdefghijklmnopqrstuvwxyz0123456789', 25)} 01HZX3K9QW7RB5T2M8N4VCJ6YD`,
    `trace_id=${hex(32)} span_id=${hex(16)} traceparent: 00-${hex(32)}-${hex(16)}-01`,
    `INFO [orders,${hex(32)},${hex(16)}] done in 3 ms 200 ${hex(32)}`,
    `${hex(32)}  backup.tar`,
    '{"requestId":"Zk3xQ9vLp2Rw8YtB4nHc","etag":"q7Wm2Xr9Tz4Kp8Vb3Nd6"}',
    `/var/lib/docker/overlay2/l/QX7ZK3JW5VB2NR6TYH4MPC7FGD /static/main.${hex(32)}.js`,
    'coredns-5d78c9869d-xk2p9 sh.helm.release.v1.shop.v12 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256',
    'at org.hibernate.X509V3CertificateHolderImpl$$Lambda$412/0x00007f8e4c0a1b40.getXMLHttpRequest2(Unknown Source)',
    'Accepted publickey for me: ED25519 SHA256:q7Wm2Xr9Tz4Kp8Vb3Nd6Zk3xQ9vLp2Rw8YtB4nHc+aE',
    'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIq7Wm2Xr9Tz4Kp8Vb3Nd6Zk3xQ9vLp2Rw8YtB4nHc me@host',
    'PublicKey = q7Wm2Xr9Tz4Kp8Vb3Nd6Zk3xQ9vLp2Rw8YtB4nHc+aE=',
    String(publicKey.export({ type: 'spki', format: 'pem' })),
  ];
  assert.deepEqual(
    texts.map((text) => maskText(text, hidden)),
    texts,
  );
  const object = {
    metadata: { uid: hex(32), continue: 'eyJ2IjoibWV0YS5rOHMuaW8vdjEiLCJydiI6MTIzfQ' },
    machineID: hex(32),
  };
  assert.equal(maskData(object, hidden), object);
});

/** «» marks what must become a mask. Everything else must stay. */
const FILES = [
  `server {
    listen 443 ssl;
    ssl_certificate_key /etc/nginx/certs/site.key;
    auth_basic "Restricted";
    auth_basic_user_file /etc/nginx/.htpasswd;
    proxy_cache_key $scheme$host$request_uri;
    server_tokens off;
    location / {
        proxy_pass http://app:8080;
        proxy_set_header Authorization $http_authorization;
        proxy_set_header Cookie $http_cookie;
        proxy_set_header X-Api-Key «hunter22x»;
    }
    location /b { proxy_pass http://b; }
    proxy_set_header Authorization "Basic «dXNlcjpwYXNz»";
}`,
  `<?php
$CONFIG = array (
  'dbhost' => 'db',
  'dbpassword' => '«hunter»',
  'mail_password' => getenv('MAIL_PASSWORD'),
  'redis_password' => env('REDIS_PASSWORD', '«hunter»'),
);`,
  '[server]\n; password = «old»\nport = 3000\npassword = "«a b»" # the mailer\'s\napi_keys = [\n  "«one»",\n  "«two»",\n]',
  '# LOG_DIR=/var/log\nPORT=80\nDB_PASSWORD=«two words»\n# OLD_TOKEN=«abc»\nURL=https://example.com/a',
  `<configuration>
  <property>
    <name>db.password</name>
    <value>«hunter»</value>
  </property>
  <add key="Theme" value="dark" />
  <add value="«hunter»" key="Smtp.Password" />
  <Password>
    «hunter»
  </Password>
</configuration>`,
  'http:\n  api_password: !secret http_password\n  port: 8123',
  'o: username=me,password=«hunter»,uid=1000,vers=2.0\nvolumes:\n  - passwd:/passwd\ncommand: [-u, "bob;«pw»"]',
  'labels:\n  - caddy.tls.dns=cloudflare «hunter2hunter2»\n  - users=bob:«{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=»',
];

test('configuration files lose their secrets and nothing else, and take an edit', () => {
  for (const marked of FILES) {
    const file = marked.replace(/[«»]/g, '');
    const masked = marked.replace(/«.*?»/g, MASK);
    assert.equal(maskFile(file, hidden), masked);
    assert.equal(maskText(file, hidden), masked);
    assert.equal(restoreFile(`\n${masked}\n`, file, hidden), `\n${file}\n`);
  }
});

test('what an inspection shows of commands, labels, options and events', () => {
  const marked = JSON.stringify({
    Cmd: ['--key', '«Hunter2-X9f3»', '-u', 'bob;«pw»', '--key', '/certs/tls.key', '-u', '1000:1000'],
    Labels: { 'caddy.tls.dns': '«cloudflare hunter2hunter2»', 'caddy_1.tls.dns': 'cloudflare {env.TOKEN}' },
    Options: { o: 'password=«hunter»,uid=1000,vers=2.0' },
    Binds: ['passwd:/passwd', 'secrets:/run/secrets:ro'],
    message: 'MountVolume.SetUp failed for volume "db-secret" : secret "db" not found',
    tolerations: [{ key: 'node.kubernetes.io/not-ready' }, { key: 'CriticalAddonsOnly' }],
  });
  assert.equal(
    JSON.stringify(maskData(JSON.parse(marked.replace(/[«»]/g, '')), hidden)),
    marked.replace(/«.*?»/g, MASK),
  );
});
