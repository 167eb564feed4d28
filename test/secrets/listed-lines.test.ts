import assert from 'node:assert/strict';
import { test } from 'node:test';
import { maskListedLines } from '../../src/secrets/listed-lines.ts';

const POLICY = { expose: false, concealed: [], credentials: [] };
const FILES = [
  ['db:5432:app:app:CANARYpgpass'],
  ['MONITOR ups@localhost 1 upsmon CANARYnut primary'],
  ['env:', '  - name: ADMIN_PASSWORD', '    value: CANARYnamed'],
];

test('a secret is found behind what grep and cat -n put before its line', () => {
  const prefixes = [
    (n) => `${n}:`,
    (n) => `${n}-`,
    (n) => `/c/my-app.yml:${n}:`,
    (n) => `conf/a.yml-${n}-`,
    () => '/c/file:',
    (n) => `     ${n}\t`,
  ];
  for (const prefix of prefixes)
    for (const lines of FILES) {
      const masked = maskListedLines(lines.map((line, index) => prefix(index + 1) + line).join('\n'), POLICY);
      assert.doesNotMatch(masked, /CANARY/);
      assert.ok(masked.startsWith(prefix(1)), masked);
    }
});

test('times and addresses stay, and a name that looks like a file still tells its secret', () => {
  const plain = '12:30:01 started\n2027-01-04 ready\n10.0.0.1:80 up\nhttps://example.com/a';
  assert.equal(maskListedLines(plain, POLICY), plain);
  assert.doesNotMatch(maskListedLines('db.password:CANARYdotted', POLICY), /CANARY/);
});
