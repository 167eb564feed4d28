import assert from 'node:assert/strict';
import { test } from 'node:test';
import { maskData } from '../../src/secrets/data.ts';
import { maskedChanges, maskedFileDiff } from '../../src/secrets/diff.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { MASK } from '../../src/secrets/mask.ts';
import { restoreData } from '../../src/secrets/restore.ts';
import { maskText } from '../../src/secrets/text.ts';
import { type Random, seeded } from '../support/random.ts';
import { hidden, SEEDS } from './policies.ts';

const PIECES = [
  ...' \n\t"\'\\=:@/,;&#${}[]()<>|*-é😀\uD800',
  ...'password token= --secret Bearer a://u: :// ${A:- ${PASSWORD {{ }} eyJ word Xy12ab34 mysql -p curl key: environment: &a *a'.split(
    ' ',
  ),
  ...['\r\n', '\n  ', '\n- ', ': ', 'env:\n  ', '\n-----BEGIN PRIVATE KEY-----', '\n-----END PRIVATE KEY-----'],
];
const PLANTED = ['password=CANARY', '{"token":"CANARY"}', 'a://u:CANARY@h', 'run --api-key CANARY', 'known-CANARY'];
const KEYS = 'Env env name value data kind Cmd password items Labels manifest __proto__ constructor x'.split(' ');
const policy = { ...hidden, concealed: ['known-CANARY'] };

const noise = (random: Random) => Array.from({ length: random.int(0, 14) }, () => random.pick(PIECES)).join('');
const planted = (random: Random) => `${noise(random)}\n${random.pick(PLANTED)}\n${noise(random)}`;

function json(random: Random, depth: number): unknown {
  const members = () => Array.from({ length: random.int(0, 3) }, () => json(random, depth - 1));
  if (depth === 0 || random.chance(0.2))
    return random.pick([null, true, 1234, 'Secret', noise(random), planted(random)]);
  return random.chance(0.3) ? members() : Object.fromEntries(members().map((member) => [random.pick(KEYS), member]));
}

test('text: no leak, the same lines, and masking twice changes nothing more', () => {
  for (let seed = 0; seed < SEEDS * 20; seed++) {
    const text = planted(seeded(seed));
    const masked = maskText(text, policy);
    assert.doesNotMatch(masked, /CANARY/, JSON.stringify(text));
    assert.equal(masked.split('\n').length, text.split('\n').length, JSON.stringify(text));
    assert.equal(maskText(masked, policy), masked, JSON.stringify(text));
  }
});

test('files: no leak, and an edit elsewhere restores every mask', async () => {
  for (let seed = 0; seed < SEEDS * 10; seed++) {
    const content = planted(seeded(seed));
    const text = seed % 2 === 0 ? content : `script: |\n  run\n${content.replace(/^/gm, '  ')}\n`;
    const masked = maskFile(text, policy);
    assert.doesNotMatch(masked, /CANARY/, JSON.stringify(text));
    assert.equal(restoreFile(`# new\n${masked}`, text, policy), `# new\n${text}`);
    assert.doesNotMatch(await maskedFileDiff(text, '', policy), /CANARY/, JSON.stringify(text));
  }
});

test('data: no leak, no change to the input, and what was shown can be sent back', () => {
  for (let seed = 0; seed < SEEDS * 10; seed++) {
    const value = json(seeded(seed), 4);
    const original = JSON.stringify(value);
    const masked = maskData(value, policy);
    assert.doesNotMatch(JSON.stringify([masked, maskedChanges({}, value, policy)]), /CANARY/, original);
    assert.equal(JSON.stringify(restoreData(masked, value, policy)), original);
    assert.equal(JSON.stringify(value), original);
  }
});

// Any of these would run for hours if a pattern backtracked.
test('a megabyte of any one fragment is masked to its end', () => {
  const fragments = [
    ...PIECES,
    'a',
    'a://',
    'a://u:p',
    'password="',
    'password: ',
    'token=${A:-',
    '<password>',
    'mysql ',
    'key.',
    ...[
      'tokens: [',
      'env:[a,',
      'secret:{',
      '<a b="c"',
      '<![CDATA[',
      '<a><![CDATA[x',
      'password="""',
      '-----BEGIN CERTIFICATE-----',
    ],
    ...['aB3', 'aB3/', 'aB3-x!', 'curl","', 'mysql\n- ', 'user a on ', 'password:\n ', 'key=', 'key ', 'key:a'],
    `pw=${MASK}`,
  ];
  for (const fragment of fragments) {
    const text = `${fragment.repeat(1_000_000 / fragment.length)}\n\npassword=CANARY @ _`;
    assert.ok(maskText(text, policy).endsWith(`password=${MASK} @ _`), JSON.stringify(fragment));
  }
});
