import assert from 'node:assert/strict';
import { test } from 'node:test';
import { maskFile } from '../../src/secrets/file.ts';
import { maskText } from '../../src/secrets/text.ts';

const POLICY = { expose: false, concealed: [], credentials: [] };

test('codes, other languages and lists of users are masked alike in text and in files', () => {
  for (const line of [
    'unlock_code: CANARY1',
    'recovery_code = CANARY1',
    'passwort: CANARY1',
    'motdepasse = CANARY1',
    'enable secret CANARY1',
    '"bob" "CANARY1"',
  ])
    for (const mask of [maskText, maskFile]) assert.doesNotMatch(mask(`${line}\n`, POLICY), /CANARY/, line);
  for (const line of ['exit_code: 137', 'enable secret storage', '"GET" "/index"'])
    assert.equal(maskText(line, POLICY), line);
});
