import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { applyChanges } from '../../src/compose/changes.ts';
import { differences, withUnseenVariables } from '../../src/compose/drift.ts';
import { projectOf } from '../../src/compose/project.ts';
import { remedyEdits } from '../../src/compose/remedy-edits.ts';
import { maskFile } from '../../src/secrets/file.ts';

const layered = (all, own = all) => ({ all, own });
const running = (more) => ({
  ...{ service: 'app', image: 'app:1', mounts: [], ports: [], networks: ['s_default'], restart: 'no' },
  ...{ variables: layered(new Map()), labels: layered({}), command: layered(['serve'], []), entrypoint: layered([]) },
  ...{ user: layered('app', ''), isPrivileged: false, capabilities: [], isReadOnly: false, limits: { memory: 0 } },
  ...more,
});
const compare = (settings, more, source) =>
  differences(running(more), {
    stack: 's',
    source: withUnseenVariables({
      type: 'compose',
      file: `services:\n  app: { image: 'app:1', ${settings} }`,
      ...source,
    }),
  }).map(({ setting, how }) => `${setting}: ${how}`);

describe('drift', () => {
  it('names each setting that differs, and no value of a variable', () => {
    const has = {
      image: 'app:2',
      variables: layered(new Map(Object.entries({ A: 'CANARY-other', C: '1' }))),
      mounts: [{ kind: 'volume', name: 'other', path: '/data' }],
      ports: ['81/tcp'],
      isPrivileged: true,
      limits: { memory: 2 ** 20 },
    };
    assert.deepEqual(
      compare("environment: [A=1, B=2], volumes: ['kept:/data'], ports: ['80:80'], restart: always", has),
      [
        'image: app:2, but app:1 in the file',
        'variables: A changed, C added, B missing',
        'storage: /data changed',
        'ports: 81/tcp added, 80/tcp missing',
        'privileges: privileged, but not privileged in the file',
        'restart policy: no, but always in the file',
        'limits: memory 1MiB, but none in the file',
      ],
    );
  });

  it('does not judge what comes from files and variables that cannot be seen', () => {
    const has = {
      variables: layered(new Map(Object.entries({ A: 'x', FILED: 'y' }))),
      mounts: [{ kind: 'folder', name: '/data/compose/3/conf', path: '/conf' }],
      ports: ['81/tcp'],
      restart: 'always',
    };
    const settings =
      "env_file: app.env, environment: ['A=${A:-1}'], volumes: ['./conf:/conf'], ports: ['${P:-80}:80'], restart: '${R}'";
    assert.deepEqual(compare(settings, has, { isFileFixed: true }), []);
  });
});

describe('the edits of a remedy', () => {
  const policy = { expose: false, concealed: [], credentials: [] };
  const file = `x-base: &base
  restart: "no"
services:
  web:
    <<: *base
    depends_on:
      db:
        condition: service_started
    privileged: true
    image: web
  db:
    environment:
      POSTGRES_PASSWORD: CANARY-password
    privileged: true
    ports:
      - target: 5432
        published: 5432
      - 9187:9187
    volumes: [/var/run/docker.sock:/sock, /data]
  flow: { image: a }
volumes:
  db-data:
`;
  for (const [ending, text] of [
    ['LF', file],
    ['CRLF', file.replaceAll('\n', '\r\n')],
  ])
    it(`change just that setting, in a file with ${ending}`, () => {
      const after = (services, remedy) => {
        const edits = remedyEdits(maskFile(text, policy), services, remedy);
        const source = applyChanges({ type: 'compose', file: text }, { edits }, policy);
        assert.equal(/(?<!\r)\n/.test(source.file), ending === 'LF');
        assert.match(source.file, /CANARY-password/);
        return Object.fromEntries(projectOf(source).services);
      };
      const restarted = after(['web', 'db', 'flow'], { kind: 'set', key: 'restart', value: 'always' });
      assert.deepEqual(
        Object.values(restarted).map(({ restart }) => restart),
        ['always', 'always', 'always'],
      );
      const { web, db } = after(['db'], { kind: 'drop', key: 'privileged' });
      assert.deepEqual([web.privileged, db.privileged], ['true', undefined]);
      assert.deepEqual(after(['db'], { kind: 'publish locally', port: 5432, target: 5432 }).db.ports, [
        '127.0.0.1:5432:5432',
        '9187:9187',
      ]);
      const sources = (remedy) => after(['db'], remedy).db.volumes.map(({ source }) => source);
      assert.deepEqual(sources({ kind: 'unmount', path: '/sock' }), [undefined]);
      assert.deepEqual(sources({ kind: 'name volume', path: '/data' }), ['/var/run/docker.sock', 'db-data2']);
    });
});
