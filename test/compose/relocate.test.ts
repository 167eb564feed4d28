import assert from 'node:assert/strict';
import { test } from 'node:test';
import { checkSource } from '../../src/compose/check.ts';
import { withNetworksExternal, withoutNames } from '../../src/compose/declarations.ts';
import { projectOf } from '../../src/compose/project.ts';
import { relocated } from '../../src/compose/relocate.ts';
import { variableValues } from '../../src/compose/variables.ts';

const made = (environment = {}, binds = {}) => ({
  image: 'blog-web',
  environment: new Map(Object.entries(environment)),
  binds: new Map(Object.entries(binds)),
});

function relocate(file, services, dotenv = '') {
  const source = relocated(file, {
    project: 'blog',
    folder: '/srv/my $blog',
    dotenv,
    services: new Map(Object.entries(services)),
  });
  checkSource(source);
  return source;
}

const FILE = `# mine
services:
  web:
    build: .
    env_file: [web.env] # secrets
    volumes:
      - ./a:/a:ro # keep
      - \${DATA:-../b}:/b
      - ~/c:/c
      - {type: bind, source: d, target: /d}
      - \${PWD}/e:/e
      - named:/f
secrets:
  key: {file: key.txt}
volumes:
  named:
`;

for (const [form, text] of Object.entries({
  clean: FILE,
  'CRLF and a byte-order mark': `\uFEFF${FILE.replaceAll('\n', '\r\n')}`,
}))
  test(`a file no longer needs its folder: ${form}`, () => {
    const source = relocate(text, { web: made({ TOKEN: 'a$b #c' }, { '/c': '/home/ann/c' }) });
    const { services, secrets } = projectOf(source);
    const { volumes, environment, image, build, env_file } = services.get('web');
    assert.deepEqual(
      volumes.map((each) => each.source),
      ['/srv/my $blog/a', '/srv/b', '/home/ann/c', '/srv/my $blog/d', '/srv/my $blog/e', 'named'],
    );
    assert.equal(secrets.get('key').file, '/srv/my $blog/key.txt');
    assert.deepEqual(
      [{ ...environment }, image, build, env_file],
      [{ TOKEN: 'a$b #c' }, 'blog-web', undefined, undefined],
    );
    assert.match(source.file, /# mine.*:ro" # keep/s);
    assert.doesNotMatch(source.file, /a\$+b/);
  });

test('an env file that is shared through an anchor changes no other variable', () => {
  const file = `x-base: &base
  image: app
  env_file: .env
services:
  a:
    <<: *base
    hostname: \${MODE:-plain}
  b:
    <<: *base
    pull_policy: always
`;
  const source = relocate(file, { a: made({ MODE: 'x', KEY: '1' }), b: made({ KEY: '2' }) });
  const { a, b } = Object.fromEntries(projectOf(source).services);
  assert.deepEqual(
    [{ ...a.environment }, a.hostname, { ...b.environment }],
    [{ KEY: '1', MODE: 'x' }, 'plain', { KEY: '2' }],
  );
  assert.deepEqual([a.env_file, b.pull_policy], [undefined, 'missing']);
});

test('variables come from .env, from the shell and from the name of the project', () => {
  const file =
    'services:\n  web: {image: app, environment: {A: "${ONE}", B: "${TWO:-x}", C: $COMPOSE_PROJECT_NAME, D: $NONE}}\n';
  const source = relocate(file, { web: made({ A: '1', B: '2', C: 'blog' }) }, 'ONE=1 # one\r\nCOMPOSE_FILE=x.yml\r\n');
  assert.deepEqual(Object.fromEntries(variableValues(source)), { ONE: '1', TWO: '2', NONE: '' });
  assert.equal(projectOf(source).services.get('web').environment.C, 'blog');
});

test('a network becomes external however it was declared', () => {
  for (const rest of [
    '',
    'networks:\n',
    'networks:\n  default:\n',
    'networks: {a: {}}\n',
    'networks:\n  default:\n    internal: true\n  b:\n',
  ]) {
    const source = withNetworksExternal(
      { type: 'compose', file: `services: {a: {image: a}}\n${rest}` },
      new Map([['default', 'old']]),
    );
    checkSource(source);
    assert.deepEqual(projectOf(source).networks.get('default'), { name: 'old', external: 'true' }, rest);
  }
});

test('a volume loses its name and nothing else', () => {
  const file = 'volumes:\n  a:\n    name: x\n  b: {name: y, driver: d}\n  c: { name: z } # stays\n';
  const { volumes } = projectOf(withoutNames({ type: 'compose', file }, 'volumes', ['a', 'b']));
  assert.deepEqual(Object.fromEntries(volumes), { a: {}, b: { driver: 'd' }, c: { name: 'z' } });
});
