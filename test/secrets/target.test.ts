import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fingerprintEntry, variableEntry } from '../../src/secrets/concealed.ts';
import { maskData } from '../../src/secrets/data.ts';
import { splitEnv } from '../../src/secrets/env.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { withFingerprints } from '../../src/secrets/known-values.ts';
import { MASK, plainMasks, withConcealed } from '../../src/secrets/mask.ts';
import { variableEntries } from '../../src/secrets/own.ts';
import { restoreData } from '../../src/secrets/restore.ts';
import { maskText } from '../../src/secrets/text.ts';
import { hidden, plain } from './policies.ts';

/** «» marks what must become a mask. Everything else must stay. */
const real = (marked: string) => marked.replace(/[«»]/g, '');
const masked = (marked: string) => marked.replace(/«.*?»/g, MASK);
const seen = (value, policy) => JSON.parse(plainMasks(JSON.stringify(maskData(value, policy))));

test("a target's variables stay blank in its output, and its log stays readable", () => {
  const env = ['USERS=bob:pw', 'DB_HOST=db', 'TZ=UTC', "MOTD=it's\nopen", 'CLAIM=Zebra#4411', 'SITE=inventory'];
  const policy = withConcealed(hidden, [...variableEntries(env.map(splitEnv), ['web']), variableEntry('FROM_SECRET')]);
  for (const line of [
    "USERS=«bob:pw»\nDB_HOST=«db»\nTZ=UTC\nMOTD=«it's»\n«open»\nHOSTNAME=web\nFROM_SECRET=«an older value»",
    `export USERS='«bob:pw»'\ndeclare -x DB_HOST="«db»"`,
    'starting with USERS=«bob:pw», {"USERS":"«bob:pw»"} and claiming «Zebra#4411»',
    'cannot reach DB_HOST=db; OTHER_USERS=bob:pw; table inventory is missing',
  ])
    assert.equal(maskText(real(line), policy), masked(line));
  assert.equal(maskText('DB_HOST=db\nUSERS=bob:pw', { ...policy, plain: true }), `DB_HOST=db\nUSERS=${MASK}`);
});

test('a value is found by its fingerprint, which does not hold it', () => {
  const kept = withFingerprints([], ['correct horse', 'first line\nsecond line'], 'salt');
  assert.doesNotMatch(kept.join(), /corr|horse|first/);
  assert.deepEqual(withFingerprints(kept, ['correct horse'], 'other').toSorted(), kept.toSorted());
  const line = `«correct horse», «${btoa('correct horse')}», correct house, «second line»`;
  assert.equal(maskText(real(line), withConcealed(hidden, kept.map(fingerprintEntry))), masked(line));
});

test('thousands of values that start alike are each removed', () => {
  const values = Array.from({ length: 5000 }, (_, index) => `value-number-${index}`);
  assert.equal(maskText(values.join(' '), withConcealed(hidden, values)), values.map(() => MASK).join(' '));
});

const VARIABLES = `DEBUG=true WORKERS=4 MEMORY=512m LISTEN=0.0.0.0:8080 DB_HOST=db DB_TYPE=postgres DATA=/var/lib/app
  DOMAIN=app.example.com PEERS=10.0.0.1,10.0.0.2 CACHE=redis://cache:6379 DATABASE=postgres://«app:pw»@db:5432/«app»
  HOOK=https://chat.example.com/«hooks/words» PASSWORD_FILE=/run/secrets/db
  PASSWORD=«true» ADMIN_PIN=«1234» INVITE_CODE=«2024» SECRET_PATH=«backdoor» ANYTHING=«hunter» PHONE=«5551234567»
  USERS=«bob:pw» ADMIN_USER=«bob:1234» SMB_USER=«bob;pw» NOTIFY=«discord://abc@123» API_HOST=«Zk3xQ9vLp2Rw8YtB4nHc»
  DB_PASSWORD=«wordpress» DB_USER=«wordpress» BACKUP_DIR=«/srv/wordpress»`.split(/\s+/);

test('plain shows what cannot be a credential, in data and in files, and its masks come back', () => {
  const stored = { Env: VARIABLES.map(real) };
  assert.deepEqual(seen(stored, plain).Env, VARIABLES.map(masked));
  assert.deepEqual(restoreData(seen(stored, plain), stored, plain), stored);
  assert.deepEqual(restoreData(seen(stored, hidden), stored, plain), stored);
  const compose = `services:\n  a:\n    environment:\n${VARIABLES.map((each) => `      - ${each}\n`).join('')}`;
  assert.equal(maskFile(real(compose), plain), masked(compose));
  for (const policy of [plain, hidden]) {
    const sent = maskFile(real(compose), policy).replace('  a:', '  a: # edited');
    assert.equal(restoreFile(sent, real(compose), plain), real(compose).replace('  a:', '  a: # edited'));
  }
});

test('plain shows nothing of a Secret, nor a secret behind a reference or an alias', () => {
  const secret = { kind: 'Secret', stringData: { DB_HOST: 'inner', DEBUG: 'true' } };
  assert.doesNotMatch(JSON.stringify(seen(secret, plain)), /inner|true/);
  for (const file of [
    'kind: Secret\nstringData:\n  DB_HOST: inner\n',
    '{{ if .On }}\nkind: Secret\ndata:\n  DB_HOST: inner\n',
    'environment:\n  DB_HOST: ${DB_PASSWORD:-inner}\n',
    'environment:\n  DB_HOST: &same inner\n  DB_PASSWORD: *same\n',
    'environment:\n  DB_USER: inner\n  DB_PASSWORD: ${X:-inner}\n',
    '{{ if .On }}\nenvironment:\n  DB_USER: inner\n  DB_PASSWORD: inner\n',
  ])
    assert.doesNotMatch(maskFile(file, plain), /inner/, file);
  const open = 'environment:\n  WEB_PORT: ${WEB_PORT:-8080}\n  ORIGIN: http://${DOMAIN}:3000\n';
  assert.equal(maskFile(open, plain), open);
});
