import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { environment, reply, serve } from '../../support/fake-portainer.ts';
import { IMAGE_ID, stackContainer, stackRecord, stackWorld } from '../../support/fake-stacks.ts';
import { manifest, object, workload } from '../../support/manifests.ts';

const APP = 'registry.test/app';
const [OTHER_ID, DIGEST] = ['b', 'd'].map((digit) => `sha256:${digit.repeat(64)}`);
const file = (more = '', image = `${APP}:1`) =>
  `services:\n  app:\n    image: ${image}\n${more.replace(/^(?=.)/gm, '    ')}\n`;
const pairs = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));
const git = (branch, commit) => ({
  GitConfig: {
    URL: 'https://me:CANARY-git@git.test/shop.git',
    ReferenceName: `refs/heads/${branch}`,
    ConfigFilePath: 'compose.yml',
    ConfigHash: commit.repeat(40),
  },
});

/** The stack shop on staging and on production. `runs` changes its container, and `tags` the host's. */
async function shops(t, ...sides) {
  const stacks = sides.map(({ runs: _, tags: __, ...more }, index) =>
    stackRecord(index + 1, 'shop', { EndpointId: index + 1, file: file(), ...more }),
  );
  const routes = {
    ...stackWorld(stacks).routes,
    'GET /endpoints': [environment(1, 'staging'), environment(2, 'production')],
  };
  for (const [index, { runs, tags = [`${APP}:1`, `${APP}:2`] }] of sides.entries()) {
    const containers = [stackContainer('shop', 'app', { Image: `${APP}:1`, ...runs }), stackContainer('blog', 'app')];
    for (const [route, answer] of Object.entries(stackWorld([], containers).routes))
      if (route.includes('/endpoints/1/')) routes[route.replace('/1/', `/${index + 1}/`)] = answer;
    routes[`GET /endpoints/${index + 1}/docker/images/json`] = [
      { Id: IMAGE_ID, RepoTags: tags },
      { Id: OTHER_ID, RepoDigests: [`${APP}@${DIGEST}`] },
    ];
  }
  const { mcp, portainer } = await serve(t, routes);
  const compare = (more = {}) => mcp.ok('stack_inspect', { stack: 'shop', against: 'production', ...more });
  return { mcp, portainer, stacks, compare };
}

const advisedCall = ({ notes }) => JSON.parse(/stack_update (\{.*\})/.exec(notes)[1]);

describe('stack_inspect against', { concurrency: 2 }, () => {
  test('identical stacks say so, however the other is named', async (t) => {
    const { mcp, compare } = await shops(t, {}, { file: `\uFEFF${file().replaceAll('\n', '\r\n')}` });
    for (const more of [
      {},
      { against: 'Production/SHOP' },
      { against: '2' },
      { against: 'shop', environment: 'staging' },
    ]) {
      const { text, notes } = await compare(more);
      assert.deepEqual(
        [text, notes],
        ['A (shop on staging) and B (shop on production) are identical.\nimages - equal: app', ''],
      );
    }
    const inspect = (against, pattern) =>
      mcp.fails('stack_inspect', { stack: 'shop', environment: 'staging', against }, pattern);
    await inspect('staging', /itself/);
    await inspect('staging/shop', /itself/);
    await inspect('shpo', /Nearest: shop/);
    await inspect('nowhere/shop', /No environment/);
    await inspect('production/blog', /stack_deploy {.*"from":"blog"/);
    assert.match(
      (await mcp.ok('stack_inspect', { stack: 'blog', environment: 'staging' })).notes,
      /stack_deploy {.*"from":"blog"/,
    );
  });

  test('hidden values are compared by what the containers get, and never shown', async (t) => {
    const { compare } = await shops(
      t,
      {
        file: file(
          'command: run CANARY-theirs CANARY-default\nenvironment:\n  DB_PASSWORD: CANARY-same\n  MODE: ${MODE:-CANARY-mode}\n  API_KEY: ${API_KEY}\n  TZ: UTC\n  DEBUG: CANARY-on',
        ),
        Env: pairs({ API_KEY: 'CANARY-ours', TOKEN: 'CANARY-token' }),
      },
      {
        file: `${file('command: run CANARY-same CANARY-ours\nenvironment:\n- DB_PASSWORD\n- MODE=CANARY-mode\n- API_KEY=${API_KEY:-CANARY-default}\n- TZ=CET')}  db:\n    image: db:1\n`,
        Env: pairs({ API_KEY: 'CANARY-theirs', TOKEN: 'CANARY-token', DB_PASSWORD: 'CANARY-same' }),
        Option: { Prune: true },
      },
    );
    const { text, notes } = await compare();
    for (const line of [
      'services - only in B: db',
      'variables - different: API_KEY; only in B: DB_PASSWORD; equal: TOKEN',
      'environment of app - different: API_KEY, TZ (A "UTC" | B "CET"); only in A: DEBUG; equal: DB_PASSWORD, MODE',
      'settings of app - different: command',
      'prune - A off | B on',
      '+10       DEBUG: "[REDACTED]"',
    ])
      assert.ok(text.split('\n').includes(line), `${line}\nis not in\n${text}`);
    assert.match(notes, /give stack_update of B edits/);
  });

  test('the advised call gives the image, and keeps the other variables', async (t) => {
    const side = (TAG, key) => ({
      file: file('', `${APP}:\${TAG}`),
      Env: pairs({ TAG, KEY: key }),
      runs: { Image: `${APP}:${TAG}` },
    });
    const { mcp, compare, stacks } = await shops(t, side('1', 'CANARY-a'), side('2', 'CANARY-b'));
    const answer = await compare({ against: 'staging' });
    assert.match(answer.text, /image of app - A \S+:2 \(written \S+:\$\{TAG\}\) \| B \S+:1 /);
    await mcp.ok('stack_update', advisedCall(answer));
    assert.deepEqual(stacks[0].Env, pairs({ TAG: '2', KEY: 'CANARY-a' }));
  });

  test('a tag that means another image there is promoted by its digest', async (t) => {
    const same = await (await shops(t, { runs: { ImageID: OTHER_ID } }, {})).compare();
    assert.match(same.text, /differ\.\nimage of app - A \S+:1 \(sha256:b{12}\) \| B \S+:1 \(sha256:a{12}\)/);
    assert.deepEqual(advisedCall(same), {
      stack: 'shop',
      environment: 'production',
      images: [`app=${APP}:1@${DIGEST}`],
    });
    const pinned = { file: file('', `${APP}:1@${DIGEST}`), runs: { Image: `${APP}:1@${DIGEST}`, ImageID: OTHER_ID } };
    const promoted = await (await shops(t, { runs: { ImageID: OTHER_ID } }, pinned)).compare();
    assert.match(promoted.text, /images - equal: app/);
    assert.doesNotMatch(promoted.notes, /To promote/);
    const drifted = await (await shops(t, { runs: { Image: `${APP}:2`, ImageID: OTHER_ID } }, {})).compare();
    assert.match(drifted.text, /A \S+:2 \(written \S+:1\)/);
    assert.deepEqual(advisedCall(drifted).images, [`app=${APP}:2@${DIGEST}`]);
    const built = await (await shops(t, { runs: { ImageID: `sha256:${'c'.repeat(64)}` } }, {})).compare();
    assert.match(built.notes, /^No registry is known to have A's image of app/);
  });

  test('git stacks: the reference and commit, and advice that goes through git', async (t) => {
    const more = 'environment: ["SITE=${SITE}"]';
    const { compare } = await shops(
      t,
      { ...git('next', '1'), file: file(more, `${APP}:2`), runs: { Image: `${APP}:2` } },
      { ...git('main', '2'), file: file(more) },
    );
    const { text, notes } = await compare();
    assert.match(text, /not compared: SITE\ngit reference - A next \| B main\ngit commit - A 1{7} \| B 2{7}/);
    assert.match(notes, /^To promote app=\S+:2, change B's file in git\.\n.*bring commit 1{7} into main/);
  });

  test('what could not be seen is not called identical', async (t) => {
    const { compare, portainer } = await shops(t, {}, {});
    portainer.routes['GET /endpoints/2/docker/containers/json'] = reply(403, { message: 'Access denied' });
    const { text, notes } = await compare();
    assert.match(text, /do not differ in what could be compared/);
    assert.match(notes, /services of shop on production are unknown/);
    const loading = { file: file('env_file: /srv/shop.env') };
    assert.match((await (await shops(t, loading, loading)).compare()).all, /could be compared.*\/srv\/shop\.env/s);
  });

  test('manifests: a value is the same inline and in a Secret', async (t) => {
    const side = (entry, fields, ...more) => ({
      Type: 3,
      EndpointId: 9,
      file: manifest(
        workload('web', `${APP}:1`, { container: { env: [{ name: 'KEY', ...entry }] } }),
        object('Secret', 's', fields),
        ...more,
      ),
    });
    const { mcp } = await shops(
      t,
      side({ value: 'CANARY-key' }, { stringData: { key: 'CANARY-key', TZ: 'CANARY-a' } }, object('Service', 'web')),
      side(
        { valueFrom: { secretKeyRef: { name: 's', key: 'key' } } },
        { data: { key: btoa('CANARY-key'), TZ: btoa('CANARY-b') } },
      ),
    );
    assert.match(
      (await mcp.ok('stack_inspect', { stack: '1', against: '2' })).text,
      /environment of web - equal: KEY\nSecret\/s - different: TZ; equal: key\nobjects - only in A: Service\/web/,
    );
  });
});
