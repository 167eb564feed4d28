import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { applyChanges } from '../../src/compose/changes.ts';
import { variableValues } from '../../src/compose/variables.ts';
import { maskFile } from '../../src/secrets/file.ts';
import { parsed } from './parsed.ts';

const policy = { expose: false, concealed: [], credentials: [] };
const pairs = (object) => Object.entries(object).map(([name, value]) => ({ name, value }));
const change = (file, changes, variables = {}, type = 'compose') =>
  applyChanges({ type, file, variables: pairs(variables) }, parsed(changes), policy);
const services = ({ file }) => parse(file, { merge: true }).services;

const MEDIA = `# Media stack
services:
  web:
    image: "nginx:1.25"   # pinned
    environment:
      TZ: UTC
      MODE: 0755
      DB_PASSWORD: hunter2-old
  db:
    image: postgres:\${PG}
    environment:
      - TZ=UTC # local time
      - POSTGRES_PASSWORD=hunter2-old
      - FROM_STACK
  job:
    image: busybox
    environment: { TZ: "\${TZ}", URL: "http://\${HOST}" }
`;
const VARIABLES = { PG: '16', TZ: 'UTC', HOST: 'example' };

describe('images', () => {
  test('keeps the quotes, the comment and every variable', () => {
    const changed = change(MEDIA, { images: { WEB: 'nginx:1.27' } }, VARIABLES);
    assert.equal(changed.file, MEDIA.replace('nginx:1.25', 'nginx:1.27'));
    assert.deepEqual(changed.variables, pairs(VARIABLES));
  });

  test("a bare tag is one of the service's own repository", () => {
    assert.equal(
      change(MEDIA, { images: { web: '2', job: ':edge' } }).file,
      MEDIA.replace('1.25', '2').replace('busybox', 'busybox:edge'),
    );
    assert.equal(change(MEDIA, { images: { db: 'v17' } }, VARIABLES).variables[0].value, 'v17');
  });

  test('a tag given by a variable changes through the variable', () => {
    const changed = change(MEDIA, { images: { db: 'postgres:17' } }, VARIABLES);
    assert.equal(changed.file, MEDIA);
    assert.deepEqual(changed.variables, pairs({ ...VARIABLES, PG: '17' }));
  });

  const SHARED = 'services:\n  a:\n    image: ${REG}/a:${TAG:-1}\n  b:\n    image: ${REG}/b:${TAG:-1}\n';

  test('a shared variable changes only when all its services do', () => {
    const both = change(SHARED, { images: { a: 'r.io/a:2', b: 'r.io/b:2' } }, { REG: 'r.io' });
    assert.deepEqual([both.file, both.variables], [SHARED, pairs({ REG: 'r.io', TAG: '2' })]);
    const one = change(SHARED, { images: { a: 'r.io/a:2' } }, { REG: 'r.io' });
    assert.deepEqual([one.file, one.variables], [SHARED.replace('${TAG:-1}', '2'), pairs({ REG: 'r.io' })]);
    assert.match(one.notes[0], /\$\{TAG\}.*a no longer follows/);
  });

  const ANCHORS = `x-app: &app
  image: app:1
  restart: always
services:
  a:
    <<: *app # shared
    command: a
  b: &b
    <<: *app
  c: *b
`;

  test('an inherited image is overridden for the one service', () => {
    assert.equal(
      change(ANCHORS, { images: { a: 'app:2' } }).file,
      ANCHORS.replace('# shared\n', '# shared\n    image: "app:2"\n'),
    );
  });

  test('an inherited image changes at the anchor when every heir changes', () => {
    assert.equal(
      change(ANCHORS, { images: { a: 'app:2', b: 'app:2', c: 'app:2' } }).file,
      ANCHORS.replace('app:1', 'app:2'),
    );
  });

  test('the heirs of a changed service keep their image', () => {
    const { a, b, c } = services(change(ANCHORS, { images: { b: 'app:2' } }));
    assert.deepEqual([a.image, b.image, c], ['app:1', 'app:2', { image: 'app:1', restart: 'always' }]);
  });

  test('bad requests say what to do', () => {
    assert.throws(() => change(MEDIA, { images: { wbe: 'x' } }), /no service wbe.*web, db, job/);
    assert.throws(() => change(MEDIA, { images: { web: 'x\n    privileged: true' } }), /not an image reference/);
    assert.throws(() => change('services:\n  a:\n    build: .\n', { images: { a: 'x' } }), /no image: line/);
    assert.throws(
      () => change(MEDIA, { images: { db: 'postgres:17' }, set_env: { PG: '18' } }, VARIABLES),
      /different images/,
    );
  });
});

describe('set_env', () => {
  test('changes the variable and each literal entry, and nothing else', () => {
    const changed = change(MEDIA, { set_env: { TZ: 'Europe/Berlin' } }, VARIABLES);
    assert.equal(changed.file, MEDIA.replaceAll('UTC', 'Europe/Berlin'));
    assert.deepEqual(changed.variables, pairs({ ...VARIABLES, TZ: 'Europe/Berlin' }));
    assert.deepEqual(changed.notes, ['TZ reaches web, db, job.']);
  });

  test('services narrows it, even for a service that reads a shared variable', () => {
    const db = change(MEDIA, { set_env: { TZ: 'CET' }, services: ['db'] }, VARIABLES);
    assert.deepEqual([db.file, db.variables], [MEDIA.replace('TZ=UTC', 'TZ=CET'), pairs(VARIABLES)]);
    const file = 'services:\n  a: {image: x, environment: [TZ]}\n  b: {image: x, environment: [TZ]}\n  c: {image: x}\n';
    assert.equal(
      change(file, { set_env: { TZ: 'CET' }, services: ['a'] }, { TZ: 'UTC' }).file,
      file.replace('[TZ]', '[TZ=CET]'),
    );
    const added = change(file, { set_env: { TZ: 'CET' }, services: ['c'] }, { TZ: 'UTC' });
    assert.deepEqual(
      [added.file, added.variables],
      [file.replace('{image: x}', '{image: x, environment: { TZ: CET }}'), pairs({ TZ: 'UTC' })],
    );
  });

  test('a service that is named gets the entry that it lacks', () => {
    const changed = change(MEDIA, { set_env: { NEW: 'v' }, services: ['web', 'db', 'job'] }, VARIABLES);
    const expected = MEDIA.replace('hunter2-old\n', 'hunter2-old\n      NEW: v\n')
      .replace('FROM_STACK\n', 'FROM_STACK\n      - NEW=v\n')
      .replace('HOST}"', 'HOST}", NEW: v');
    assert.deepEqual([changed.file, changed.variables], [expected, pairs(VARIABLES)]);
    const bare = 'services:\r\n  a:\r\n    image: x # c\r\n';
    assert.equal(
      change(bare, { set_env: { TZ: 'CET' }, services: ['a'] }).file,
      `${bare}    environment:\r\n      TZ: CET\r\n`,
    );
  });

  test('a name that nothing reads becomes a variable, with a warning', () => {
    const changed = change(MEDIA, { set_env: { FOO: 'bar' } }, VARIABLES);
    assert.deepEqual([changed.file, changed.variables.at(-1)], [MEDIA, { name: 'FOO', value: 'bar' }]);
    assert.match(changed.notes[0], /FOO reaches no container.*env_file: stack\.env/);
  });

  test('keeps a value that names a variable as text, and says so', () => {
    const changed = change(MEDIA, { set_env: { DB_PASSWORD: '${PG}', MODE: '${NOT_ONE}' } }, { PG: '15' });
    assert.equal(services(changed).web.environment.DB_PASSWORD, '$${PG}');
    assert.equal(changed.notes.filter((note) => /gets the text as given/.test(note)).length, 1);
    assert.match(changed.notes[0], /^DB_PASSWORD gets the text as given, not the value of the variable PG/);
  });

  test('names the services that stay on an image which another leaves', () => {
    const file = 'services:\n  a: {image: "x:1"}\n  b: {image: "x:1"}\n  c: {image: "y:1"}\n';
    assert.deepEqual(change(file, { images: { a: '2' } }).notes, ['Not named, so still on the old image: b.']);
    assert.deepEqual(change(file, { images: { a: '2', b: '2' } }).notes, []);
  });

  test('follows stack.env, bare names and variables built from others', () => {
    const file = 'services:\n  a:\n    image: x\n    env_file: [stack.env]\n  b:\n    image: x\n    command: ${URL}\n';
    assert.deepEqual(change(file, { set_env: { HOST: 'h' } }, { HOST: '', URL: 'http://${HOST}' }).notes, [
      'HOST reaches b, a.',
    ]);
    assert.deepEqual(change(MEDIA, { set_env: { FROM_STACK: '1' } }).notes, ['FROM_STACK reaches db.']);
  });

  test('an entry built from another variable names that variable', () => {
    assert.throws(
      () => change(MEDIA, { set_env: { URL: 'x' } }, VARIABLES),
      /URL of job takes its value from \$\{HOST\}/,
    );
  });

  test('a database password warns, and names the copies that keep the old value', () => {
    const notes = change(MEDIA, { set_env: { POSTGRES_PASSWORD: 'brand-new' } }, VARIABLES).notes.join('\n');
    assert.match(notes, /reaches db\.\n.*still in DB_PASSWORD of web\.\n.*already initialised/);
    assert.doesNotMatch(notes, /brand-new|hunter2/);
  });

  for (const value of [
    `a$b #c'"`,
    ' x ',
    'a\\',
    'a\\"$$\\n',
    'l1\nl2\r\n',
    "'q'",
    '',
    '0755',
    'no',
    '${X}',
    'é\u2028\x85',
    '*a: [b',
  ]) {
    test(`${JSON.stringify(value)} arrives as it is`, () => {
      const changed = change(MEDIA, { set_env: { TZ: value } }, VARIABLES);
      const escaped = value.split('$').join('$$');
      assert.deepEqual(
        [services(changed).web.environment.TZ, services(changed).db.environment[0]],
        [escaped, `TZ=${escaped}`],
      );
      assert.equal(variableValues(changed).get('TZ'), value);
      assert.equal(change(MEDIA, { set_env: { TZ: value } }, VARIABLES, 'swarm').variables[1].value, value);
    });
  }

  test('replaces a block scalar and keeps the comments around it', () => {
    const file =
      'services:\n  a:\n    environment:\n      KEY: | # pem\n        one\n        two\n\n      # next\n      B: b\n';
    assert.equal(
      change(file, { set_env: { KEY: 'new' } }).file,
      file.replace('| # pem\n        one\n        two', '"new" # pem'),
    );
  });

  test('a value anchored for another name changes alone', () => {
    const file = 'services:\n  a:\n    environment:\n      PUID: &id 1000\n      PGID: *id\n';
    assert.deepEqual(services(change(file, { set_env: { PUID: '1' } })).a.environment, { PUID: '1', PGID: 1000 });
    assert.deepEqual(services(change(file, { set_env: { PGID: '1' } })).a.environment, { PUID: 1000, PGID: '1' });
  });

  test('a mask keeps the value at its own name, and is refused anywhere else', () => {
    const kept = change(MEDIA, { set_env: { HOST: '[REDACTED]', DB_PASSWORD: '[REDACTED]' } }, VARIABLES);
    assert.deepEqual([kept.file, kept.variables], [MEDIA, pairs(VARIABLES)]);
    assert.throws(() => change(MEDIA, { set_env: { NEW: '[REDACTED]' } }), /mask and not a value/);
    assert.throws(() => change(MEDIA, { set_env: { HOST: 'a:[REDACTED]@b' } }, VARIABLES), /mask and not a value/);
  });

  test('a name cannot add a line to the dotenv file', () => {
    assert.throws(() => change(MEDIA, { set_env: { 'A\nB': '1' } }), /cannot name a stack variable/);
  });
});

describe('unset_env', () => {
  test('removes the variable and the entries', () => {
    const changed = change(MEDIA, { unset_env: ['TZ'] }, VARIABLES);
    const expected = MEDIA.replace('      TZ: UTC\n', '')
      .replace('      - TZ=UTC # local time\n', '')
      .replace('TZ: "${TZ}", ', '');
    assert.deepEqual([changed.file, changed.variables], [expected, pairs({ PG: '16', HOST: 'example' })]);
  });

  test('an entry with a default stays', () => {
    const file = 'services:\n  a:\n    environment:\n      TZ: ${TZ:-UTC}\n';
    assert.deepEqual(change(file, { unset_env: ['TZ'] }, { TZ: 'CET' }), {
      type: 'compose',
      file,
      variables: [],
      notes: [],
      unread: [],
    });
  });

  test('the last entry leaves an empty collection', () => {
    const file = 'services:\n  a:\n    environment:\n    - A=1\n  b:\n    environment:\n      A: 1';
    assert.deepEqual(services(change(file, { unset_env: ['A'] })), { a: { environment: [] }, b: { environment: {} } });
  });
});

describe('edits', () => {
  test('cannot find a masked value', () => {
    assert.throws(() => change(MEDIA, { edits: [{ find: 'hunter2', replace: 'x' }] }), /Edit 1.*not in the file/);
  });

  test('must match once', () => {
    assert.throws(() => change(MEDIA, { edits: [{ find: 'image', replace: 'x' }] }), /3 times/);
  });

  test('match a CRLF file, and take $& as text', () => {
    const file = 'services:\r\n  a:\r\n    image: x\r\n';
    const edits = [{ find: 'a:\n    image: x', replace: 'a:\n    image: x\n    command: $&' }];
    assert.equal(change(file, { edits }).file, `${file}    command: $&\r\n`);
  });

  test('keep the secrets around them', () => {
    const edits = [{ find: '# pinned', replace: '# moved' }];
    assert.equal(change(MEDIA, { edits }).file, MEDIA.replace('pinned', 'moved'));
    const content = maskFile(MEDIA, policy).replace('busybox', 'alpine');
    assert.equal(change(MEDIA, { content }).file, MEDIA.replace('busybox', 'alpine'));
  });
});

describe('a Kubernetes manifest', () => {
  const file = `apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  template:
    spec:
      containers:
      - name: app
        image: api:1
        env:
        - name: LEVEL
          value: info
        - name: TOKEN
          valueFrom: {secretKeyRef: {name: s, key: k}}
      - name: proxy
        image: envoy:1
`;
  const apply = (changes) => applyChanges({ type: 'kubernetes', file }, parsed(changes), policy).file;

  test('takes an image by workload or container', () => {
    assert.equal(apply({ images: { api: 'api:2', proxy: 'envoy:2' } }), file.replaceAll(':1', ':2'));
  });

  test('sets and unsets entries', () => {
    assert.equal(
      apply({ set_env: { LEVEL: 'a$b$(C)' } }),
      file.replace('info', () => '"a$b$$(C)"'),
    );
    assert.equal(apply({ unset_env: ['LEVEL'] }), file.replace('        - name: LEVEL\n          value: info\n', ''));
    assert.throws(() => apply({ set_env: { TOKEN: 'x' } }), /not a plain value/);
    assert.throws(() => apply({ set_env: { NEW: 'x' } }), /Name the services/);
    assert.equal(
      apply({ set_env: { NEW: '1' }, services: ['proxy'] }),
      `${file}        env:\n          - { name: NEW, value: "1" }\n`,
    );
  });
});
