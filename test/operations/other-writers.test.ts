import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { describeState, seededWorld, VERSIONS } from '../support/world/index.ts';
import { APP, NEW_APP } from '../support/world/seed.ts';
import { wiredServer } from '../support/world/wired.ts';

const DOCKER = '/endpoints/1/docker';

/** A server during whose first request that `isMoment` picks, `meddle(world)` runs, before or after it. */
async function meddled(version, when, isMoment, meddle) {
  const server = await wiredServer(seededWorld({ version }), scratchDirectory());
  server.intercept = (request, pass) => {
    if (!isMoment(request)) return pass();
    server.intercept = (_request, next) => next();
    const reply = when === 'after' && pass();
    server.world.settle();
    meddle(server.world);
    return reply || pass();
  };
  return { ...server, view: () => describeState(server.world.state) };
}

function saveShop({ send }, change) {
  const now = { StackFileContent: send('GET', '/stacks/1/file').StackFileContent, Env: send('GET', '/stacks/1').Env };
  send('PUT', '/stacks/1?endpointId=1', { ...now, ...change(now) });
}
const addVariable = ({ Env }) => ({ Env: [...Env, { name: 'THEIRS', value: '1' }] });
const isDeploy = ({ method, path }) => method === 'PUT' && path === '/stacks/1';
const SET_MODE = ['stack_update', { stack: 'shop', set_env: ['MODE=ours'] }];

describe('someone else writes in between', { concurrency: true }, () => {
  test('a container that another server retires between our list and our look is not updated under that name', async () => {
    const { call, view } = await meddled(
      VERSIONS.at(-1),
      'before',
      ({ path }) => /\/containers\/\w{64}\/json$/.test(path),
      ({ send }) =>
        send(
          'POST',
          `${DOCKER}/containers/web/rename?name=web-old-${send('GET', `${DOCKER}/containers/web/json`).Id.slice(0, 6)}`,
          {},
        ),
    );
    const { text } = await call('container_update', { container: 'web', environment: 'local', set_env: ['MODE=ours'] });
    assert.match(text, /Another update of web is under way/);
    assert.doesNotMatch(JSON.stringify(view().hosts.local.containers), /MODE=ours/);
  });

  test('a deploy that Portainer turns down for one that has just begun builds on that one', async () => {
    const server = await wiredServer(seededWorld(), scratchDirectory());
    server.intercept = (request, pass) => {
      if (!isDeploy(request)) return pass();
      server.intercept = (_request, next) => next();
      saveShop(server.world, addVariable);
      return {
        status: 409,
        body: { message: 'Unable to update stack', details: 'Stack deployment is already in progress' },
      };
    };
    const { all, isError } = await server.call(...SET_MODE);
    const { MODE, THEIRS } = describeState(server.world.state).stacks.shop.variables;
    assert.deepEqual([isError, MODE, THEIRS], [false, 'ours', '1'], all);
  });

  test("a file that Portainer is just writing is not taken for someone else's", async () => {
    const server = await wiredServer(seededWorld(), scratchDirectory());
    let reads = 0;
    server.intercept = ({ path }, pass) =>
      path === '/stacks/1/file' && reads++ % 2 === 1 ? { status: 200, body: { StackFileContent: '' } } : pass();
    const { all } = await server.call(...SET_MODE);
    assert.match(all, /^Updated stack shop on local \(revision 1 -> 2\)/);
    assert.doesNotMatch(all, /someone/i);
  });
  for (const version of VERSIONS) {
    test(`during the pull, and the change builds on theirs (${version})`, async () => {
      const isPull = ({ path }) => path.endsWith('/images/create');
      const { call, view } = await meddled(version, 'after', isPull, (world) => saveShop(world, addVariable));
      const { all } = await call('stack_update', { stack: 'shop', images: [`web=${NEW_APP}`] });
      assert.match(all, /^Updated.*builds on their change/s);
      assert.deepEqual(
        [view().stacks.shop.variables.THEIRS, view().hosts.local.containers['shop-web-1'].image],
        ['1', NEW_APP],
      );
    });

    test(`after our deploy, and the answer says whether ours stands (${version})`, async () => {
      const kept = await meddled(version, 'after', isDeploy, (world) => saveShop(world, addVariable));
      assert.match(
        (await kept.call(...SET_MODE)).text,
        /someone else has changed it since \(variable THEIRS\).*still part of it/s,
      );
      const undo = ({ Env }) => ({
        Env: Env.map((each) => (each.name === 'MODE' ? { ...each, value: 'theirs' } : each)),
      });
      const undone = await meddled(version, 'after', isDeploy, (world) => saveShop(world, undo));
      const { text, isError } = await undone.call(...SET_MODE);
      assert.deepEqual([isError, undone.view().stacks.shop.variables.MODE], [true, 'theirs']);
      assert.match(text, /No longer as asked here: variable MODE/);
    });

    test(`by going back to the old state, which is not reported as our change (${version})`, async () => {
      const back = ({ Env }) => ({
        Env: Env.map((each) => (each.name === 'MODE' ? { ...each, value: 'live' } : each)),
      });
      const { call } = await meddled(version, 'after', isDeploy, (world) => saveShop(world, back));
      assert.match((await call(...SET_MODE)).text, /No longer as asked here: variable MODE/);
    });

    test(`after our deploy has failed, and their fix is not put back (${version})`, async () => {
      const fix = ({ StackFileContent }) => ({ StackFileContent: StackFileContent.replace('8081', '8082') });
      const { call, view } = await meddled(version, 'after', isDeploy, (world) => saveShop(world, fix));
      const { text } = await call('stack_update', { stack: 'shop', edits: [{ find: '8081', replace: '9999' }] });
      assert.match(text, /someone else has changed it since/);
      assert.match(view().stacks.shop.file, /8082/);
    });
  }

  test('on a service, and their spec is not reported as ours', async () => {
    const { call } = await meddled(
      '2.43',
      'after',
      ({ path }) => path.endsWith('/update'),
      ({ send }) => {
        const { Version, Spec } = send('GET', `${DOCKER}/services/api`);
        Spec.TaskTemplate.ContainerSpec.Image = APP;
        send('POST', `${DOCKER}/services/api/update?version=${Version.Index}`, Spec);
      },
    );
    const { text, isError } = await call('service_update', { service: 'api', image: NEW_APP });
    assert.deepEqual([isError, /someone else has changed the service since/.test(text)], [true, true]);
  });

  test('on a workload, and a bad image of ours is not put back over theirs', async () => {
    const path = '/endpoints/3/kubernetes/apis/apps/v1/namespaces/apps/deployments/hello';
    const { call, view } = await meddled(
      '2.43',
      'after',
      ({ method }) => method === 'PATCH',
      ({ send }) => {
        const live = send('GET', path);
        live.spec.template.spec.containers[0].image = 'registry.test/missing:2';
        send('PUT', path, live);
      },
    );
    const { text } = await call('k8s_control', {
      action: 'set_image',
      workload: 'deployment/hello',
      image: 'registry.test/missing:1',
    });
    assert.match(text, /Someone else has changed it since/);
    assert.equal(
      view().objects['Deployment/apps/hello'].spec.template.spec.containers[0].image,
      'registry.test/missing:2',
    );
  });

  test('by making another container of the name, which is left running', async () => {
    const { call, view } = await meddled(
      '2.43',
      'after',
      ({ path }) => path.endsWith('/start'),
      ({ send }) => {
        send('DELETE', `${DOCKER}/containers/web?force=true`);
        send('POST', `${DOCKER}/containers/create?name=web`, { Image: APP, Env: ['BY=them'] });
        send('POST', `${DOCKER}/containers/web/start`);
      },
    );
    const { text } = await call('container_update', { container: 'web', environment: 'local', set_env: ['A=1'] });
    assert.match(text, /Someone else has made another web.*kept, stopped, as web-old-/s);
    const { state, env } = view().hosts.local.containers.web;
    assert.deepEqual([state, env.includes('BY=them')], ['running', true]);
  });
});

test('servers that share a state folder take turns on any kind of thing', async () => {
  const [world, stateDir] = [seededWorld(), scratchDirectory()];
  const servers = await Promise.all(
    ['a', 'b', 'c'].map((host) => wiredServer(world, stateDir, { PORTAINER_URL: `https://${host}.test` })),
  );
  const add = ({ registry }, index) => registry.call('settings_save', { add_hidden_labels: [`label${index}=yes`] });
  await Promise.all(servers.map(add));
  assert.deepEqual(world.state.settings.BlackListedLabels.map(({ name }) => name).sort(), [
    'hidden',
    'label0',
    'label1',
    'label2',
  ]);
});
