import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { Refusal } from '../../src/base/errors.ts';
import { withServicesFrom } from '../../src/compose/services-back.ts';
import { generateCompose } from '../support/compose-generator.ts';
import { manifest, object, workload } from '../support/manifests.ts';
import { seeded } from '../support/random.ts';
import { change, source } from './sources.ts';

const variablesOf = ({ variables }) => variables.map(({ name, value }) => `${name}=${value}`);

function refuses(now, old, services, pattern) {
  assert.throws(
    () => withServicesFrom(now, old, services),
    (error) => error instanceof Refusal && !error.message.includes('CANARY') && !assert.match(error.message, pattern),
  );
}

/** The refusal asks for `other` too, and with it the whole of `old` comes back. */
function needs(now, old, service, other, cause) {
  refuses(now, old, [service], new RegExp(`${cause.source}.*Name ${other} in services too`));
  const both = withServicesFrom(now, old, [service, other]);
  assert.deepEqual([both.file, variablesOf(both)], [old.file, variablesOf(old)]);
}

describe('withServicesFrom', () => {
  const pair = (web, db, rest = '') => `services:\n  web:\n    ${web}\n  db:\n    ${db}\n${rest}`;

  for (const [style, dress] of [
    ['plain', (file) => file],
    ['CRLF and a byte-order mark', (file) => `\uFEFF${file.replaceAll('\n', '\r\n')}`],
  ])
    test(`only the named service changes, and comments stay: ${style}`, () => {
      const old =
        'services:\n    web:\n        image: app:1\n        command: |\n            one\n            two\n    db:\n        image: db:1\n';
      const now =
        '# Shop\nservices:\n  # The site\n  web:\n    image: app:2 # keep up to date\n    # Why\n    init: true\n  db:\n    image: db:2\n';
      assert.equal(
        withServicesFrom(source(dress(now)), source(old), ['WEB']).file,
        dress(
          now
            .replace('app:2', 'app:1')
            .replace('    init: true\n', '')
            .replace('date\n', 'date\n    command: |\n        one\n        two\n'),
        ),
      );
    });

  test('its own variables go back, in their old order, and no others', () => {
    const file = pair('image: app:${WEB}\n    environment: [URL, "MODE=${MODE:-a}"]', 'image: db:${DB}');
    const old = source(file, { HOST: 'one', URL: 'http://${HOST}', WEB: '1', DB: '1' });
    const now = source(file, { URL: 'http://${HOST}', WEB: '2', DB: '2', MODE: 'b', SPARE: 'x' });
    const back = withServicesFrom(now, old, ['web']);
    assert.deepEqual(
      [back.file, variablesOf(back)],
      [file, ['HOST=one', 'URL=http://${HOST}', 'WEB=1', 'DB=2', 'SPARE=x']],
    );
  });

  test('a shared tag is written out, and in git it is refused', () => {
    const file = pair('image: ${FROM}/app:${TAG}', 'image: db:${TAG}');
    const [now, old] = ['2', '1'].map((TAG) => source(file, { FROM: 'r.example', TAG }));
    const back = withServicesFrom(now, old, ['web']);
    assert.deepEqual([back.file, back.variables], [file.replace('app:${TAG}', 'app:1'), now.variables]);
    needs({ ...now, isFileFixed: true }, old, 'web', 'db', /TAG would change for db/);
  });

  test('no secret is written into the file', () => {
    for (const use of [
      'image: x\n    environment: ["P=${DB_PASSWORD}"]',
      'image: x:${DB_PASSWORD}',
      'env_file: stack.env',
    ]) {
      const [now, old] = ['CANARY-new', 'CANARY-old'].map((DB_PASSWORD) => source(pair(use, use), { DB_PASSWORD }));
      needs(now, old, 'web', 'db', /DB_PASSWORD would change for db/);
    }
  });

  test('a service comes back with what it needs, and goes with it', () => {
    const small = source('services:\n  # The site\n  web:\n    image: app:1\n');
    const large = source(
      'x-log: &log\n  driver: local\nservices:\n  db:\n    image: db:1\n    logging: *log\n    volumes: [data:/d]\n    secrets: [key]\n' +
        '  # The site\n  web:\n    image: app:1\nvolumes:\n  data:\nsecrets:\n  key:\n    environment: KEY\n',
      { KEY: 'CANARY-key' },
    );
    assert.deepEqual(withServicesFrom(small, large, ['db']), large);
    assert.equal(withServicesFrom(large, small, ['db']).file, `x-log: &log\n  driver: local\n${small.file}`);
  });

  test('flow style and empty sections take the old entries', () => {
    const old = source(pair('image: app:1\n    volumes: [data:/d]', 'image: db:1', 'volumes:\n  data:\n  other:\n'));
    for (const volumes of ['', 'volumes:', 'volumes: {}']) {
      const now = source(`services: {web: {image: "app:2"}, db: {image: "db:2"}}\n${volumes}`);
      assert.deepEqual(parse(withServicesFrom(now, old, ['web']).file), {
        services: { web: { image: 'app:1', volumes: ['data:/d'] }, db: { image: 'db:2' } },
        volumes: { data: null },
      });
    }
  });

  test('what is shared and has changed takes the other service along', () => {
    const cases = [
      [(n) => `x-all: &all\n  user: "${n}"\n${pair('<<: *all', '<<: *all')}`, /YAML anchor/],
      [(n) => `services:\n  db: &db\n    user: "${n}"\n  web:\n    <<: *db\n`, /YAML anchor/],
      [(n) => pair('extends: db', `image: db:${n}`), /extends/],
      [
        (n) => pair('volumes: [data:/d]', 'volumes: [data:/d]', `volumes:\n  data:\n    name: v${n}\n`),
        /volumes\.data/,
      ],
      [(n) => pair('image: a', 'image: b', `networks:\n  default:\n    name: n${n}\n`), /networks\.default/],
    ];
    for (const [file, cause] of cases) needs(source(file(2)), source(file(1)), 'web', 'db', cause);
  });

  test('no dependency is left dangling', () => {
    const [alone, tied] = [
      source('services:\n  web:\n    image: a\n'),
      source(pair('image: a\n    depends_on: [db]', 'image: b')),
    ];
    needs(alone, tied, 'web', 'db', /web refers to db in depends_on/);
    needs(tied, alone, 'db', 'web', /web refers to db in depends_on/);
  });

  test('unknown names, a changed file in git and unread files are refused', () => {
    const [now, old] = [
      source(pair('image: a:2', 'image: b')),
      source('services:\n  web:\n    image: a:1\n  gone:\n    image: c\n'),
    ];
    refuses(now, old, ['wbe'], /no service wbe.*web, db, gone/);
    refuses({ ...now, isFileFixed: true }, old, ['web'], /lives in git.*Revert/);
    refuses({ ...now, overrides: ['more.yml'] }, old, ['web'], /more\.yml.*Leave out services/);
  });

  test('in a manifest, the workload goes back', () => {
    const of = (...objects) => ({ type: 'kubernetes', file: manifest(...objects) });
    const stack = (web, db) => of(workload('web', web), workload('db', db));
    const back = withServicesFrom(stack('a:2', 'b:2'), stack('a:1', 'b:1'), ['web'])
      .file.split('---')
      .map((each) => parse(each));
    assert.deepEqual(back, JSON.parse(JSON.stringify([workload('web', 'a:1'), workload('db', 'b:2')])));
    refuses(stack('a:2', 'b:2'), of(workload('db', 'b:1')), ['web'], /only one of the two/);
    const configured = (n) =>
      of(
        workload('web', 'a', { container: { envFrom: [{ configMapRef: { name: 'site' } }] } }),
        object('ConfigMap', 'site', { data: { n } }),
      );
    refuses(configured('2'), configured('1'), ['web'], /uses ConfigMap\/site/);
    const pod = (a, b) => ({
      type: 'kubernetes',
      file: `kind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n    - name: a\n      image: a:${a}\n    - name: b\n      image: b:${b}\n`,
    });
    refuses(pod(2, 2), pod(1, 1), ['a'], /Name p\/b in services too/);
    assert.equal(withServicesFrom(pod(2, 2), pod(1, 1), ['a', 'b']).file, pod(1, 1).file);
  });
});

describe('withServicesFrom on generated files', () => {
  const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 100) }, (_, index) => index + 1);

  /** By another reading than the product's: the library's own, with the variables that the text mentions. */
  function meaning({ file, variables }, name) {
    const service = parse(file, { merge: true, maxAliasCount: -1 }).services?.[name];
    const uses = /\$\{OUTER/.test(JSON.stringify(service ?? ''));
    return [service, uses && variables.find((each) => each.name === 'OUTER')?.value];
  }

  /** False when it is refused without a way on. Advice to name more services must work. */
  function holds(now, old, names, seed) {
    let back;
    try {
      back = withServicesFrom(now, old, names);
    } catch (error) {
      if (!(error instanceof Refusal) || error.message.includes('CANARY')) throw error;
      const more = /Name (.*) in services too/.exec(error.message)?.[1].split(', ');
      if (more) assert.equal(holds(now, old, [...names, ...more], seed), 'alone', `seed ${seed}`);
      return Boolean(more);
    }
    for (const name of ['app0', 'app1', 'app2', 'app3', 'app4'])
      assert.deepEqual(meaning(back, name), meaning(names.includes(name) ? old : now, name), `seed ${seed}, ${name}`);
    assert.doesNotMatch(back.file, /CANARY-variable/);
    return 'alone';
  }

  test('after changes of images and entries, any service goes back', () => {
    for (const seed of SEEDS) {
      const [{ text, services }, random] = [generateCompose(seed), seeded(seed)];
      const old = source(text, { OUTER: 'CANARY-variable-1', HOST: 'db' });
      const changed = change(old, {
        images: services.map(({ name }) => `${name}=next/${name}:2`),
        set_env: ['ADDED=1'],
        services: [random.pick(services).name],
      });
      const now = source(changed.file, { OUTER: `CANARY-variable-${random.int(1, 2)}`, HOST: 'db' });
      assert.ok(holds(now, old, [random.pick(services).name], seed), `seed ${seed}`);
    }
  });

  test('between unrelated files, it is exact or refused', () => {
    const outcomes = SEEDS.map((seed) => {
      const [now, old] = [seed, seed + 10_000].map((each) => generateCompose(each));
      const { name } = seeded(seed).pick([...now.services, ...old.services]);
      return holds(source(now.text), source(old.text), [name], seed);
    });
    assert.ok(outcomes.filter(Boolean).length > SEEDS.length * 0.9, String(outcomes));
  });
});
