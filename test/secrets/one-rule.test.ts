import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stringify } from 'yaml';
import { maskData } from '../../src/secrets/data.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { restoreData } from '../../src/secrets/restore.ts';
import { maskText } from '../../src/secrets/text.ts';
import { type Random, seeded } from '../support/random.ts';
import { hidden, plain, SEEDS } from './policies.ts';

const SECRET_KEYS = 'password adminPassword api_key clientSecret token SMTP_PASS network_key passphrase'.split(' ');
const DOUBTFUL_KEYS = 'key webhookUrl auth signature community'.split(' ');
const ORDINARY_KEYS = 'mode title region passwordFile secretName token_type id digest stripe'.split(' ');
const HOLDERS = 'secrets credentials apiKeys tokens passwords stringData'.split(' ');
const PARENTS = 'app config backend persistence mail'.split(' ');
const LETTERS = 'ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789';

/** A document of keys from every rule, and its values, no two alike. */
function generate(random: Random) {
  const values: string[] = [];
  const value = () => {
    const noise = random.text(LETTERS, 24);
    const number = values.length + 10;
    values.push(random.pick([`word${number}-end`, `CANARY-${number}-end`, noise]));
    return values.at(-1);
  };
  const anyKey = () => random.pick(random.pick([SECRET_KEYS, DOUBTFUL_KEYS, ORDINARY_KEYS]));
  const variable = () => random.pick(['DB_HOST', 'GREETING', 'DB_PASSWORD', 'APP_MODE']);
  const fields = (make) => Object.fromEntries(Array.from({ length: random.int(1, 3) }, make));
  const field = (depth: number) =>
    random.pick([
      () => [anyKey(), value()],
      () => [random.pick([...SECRET_KEYS, ...DOUBTFUL_KEYS, 'mode']), [value(), value()]],
      () => [random.pick(SECRET_KEYS), { value: value() }],
      () => [random.pick(HOLDERS), fields(() => [random.pick(['stripe', 'mode', 'admin']), value()])],
      () => [random.pick(HOLDERS), [value()]],
      () => ['secret', { data: { any: value() } }],
      () => ['headers', [{ [random.pick(['name', 'key'])]: random.pick(SECRET_KEYS), value: value() }]],
      () => [random.pick(['env', 'environment', 'extraEnv']), fields(() => [variable(), value()])],
      () => ['env', [`${variable()}=${value()}`]],
      () => ['env', [{ name: variable(), value: value() }]],
      () => ['args', [random.pick(['--password', '--key', '--mode', '--api-token']), value()]],
      () => [
        'run',
        random
          .pick([
            ['redis-cli', '-a'],
            ['mosquitto_pub', '-P'],
            ['ls', '-a'],
          ])
          .concat(value()),
      ],
      () => ['dsn', `postgres://app:${value()}@db/app`],
      () => [random.pick(PARENTS), depth > 0 ? fields(() => field(depth - 1)) : value()],
    ])();
  const document = fields(() => field(2));
  return { document, values: values.filter((each) => JSON.stringify(document).includes(each)) };
}

const FORMS = {
  'a YAML file': (document, policy) => maskFile(stringify(document), policy),
  'a JSON file': (document, policy) => maskFile(JSON.stringify(document, null, 2), policy),
  'a template that is no YAML': (document, policy) => maskFile(`{{ if .On }}\n${stringify(document)}`, policy),
  'printed YAML': (document, policy) => maskText(stringify(document), policy),
  'printed JSON': (document, policy) => maskText(JSON.stringify(document, null, 2), policy),
  'a JSON log line': (document, policy) => maskText(`INFO loaded ${JSON.stringify(document)}`, policy),
};

test('what one masker hides, the others hide, and what one shows, the others show', () => {
  let [hiddenValues, shownValues] = [0, 0];
  for (let seed = 0; seed < SEEDS * 5; seed++) {
    const { document, values } = generate(seeded(seed));
    const policy = seed % 3 === 0 ? plain : hidden;
    const shownIn = (text: string) => values.filter((value) => text.includes(value));
    const expected = shownIn(JSON.stringify(maskData(document, policy)));
    for (const [form, mask] of Object.entries(FORMS))
      assert.deepEqual(shownIn(mask(document, policy)), expected, `${form}, seed ${seed}: ${JSON.stringify(document)}`);
    shownValues += expected.length;
    hiddenValues += values.length - expected.length;
  }
  assert.ok(hiddenValues > SEEDS && shownValues > SEEDS / 2);
});

test('whatever a rule hides can be sent back', () => {
  for (let seed = 0; seed < SEEDS * 5; seed++) {
    const { document } = generate(seeded(seed));
    const policy = seed % 2 === 0 ? plain : hidden;
    assert.deepEqual(restoreData(maskData(document, policy), document, policy), document);
    for (const file of [stringify(document), JSON.stringify(document, null, 2), `{{ if .On }}\n${stringify(document)}`])
      assert.equal(restoreFile(`${maskFile(file, policy)}\n`, file, policy), `${file}\n`);
  }
});
