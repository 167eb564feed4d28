import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import {
  agent,
  dockerApi,
  edge,
  eventually,
  hostWide,
  runContainer,
  socket,
  startLive,
  uniqueName,
} from '../../support/live.ts';
import {
  assertNoWatchdog,
  freePort,
  NGINX,
  needsProxy,
  reachableUpstream,
  WITH_CURL,
} from '../../support/live-connection.ts';
import { dataStack, fileOf, idle } from '../../support/live-data.ts';
import {
  inspect,
  makeImage,
  needsSwarm,
  removeImagesAfter,
  runningTasks,
  runService,
} from '../../support/live-docker.ts';
import { heldPort } from '../../support/stacks.ts';

const skip = hostWide.skip || needsProxy.skip;
const docker = socket && dockerApi(socket);
const upstream = !skip && (await reachableUpstream());

const site = (port, target) =>
  `server { listen ${port}; client_max_body_size 0; location / { proxy_pass http://${target}; proxy_read_timeout 600s; } }`;
/** An nginx that passes everything on to $TARGET. */
const nginx = (port) => [
  'sh',
  '-c',
  `echo "${site(port, '$TARGET')}" > /etc/nginx/conf.d/default.conf; exec nginx -g 'daemon off;'`,
];

async function through(t, port) {
  const url = `http://127.0.0.1:${port}`;
  const isUp = async () => assert.equal((await fetch(`${url}/api/system/status`)).status, 200);
  await eventually(isUp);
  const mcp = await startLive({ PORTAINER_URL: url, ...WITH_CURL });
  t.after(() => mcp.close());
  return { mcp, isUp };
}

function assertAnswer({ isError, all }, shouldFail, pattern) {
  assert.equal(isError, shouldFail, all);
  assert.match(all, pattern);
}

describe('our own connection', { skip, concurrency: true }, () => {
  after(async () => {
    for (const environment of [socket, agent, edge].filter(Boolean)) await assertNoWatchdog(environment);
  });

  for (const network of ['bridge', 'host']) {
    test(`a proxy on the ${network} network is not stopped, is updated, and is put back if it cuts us off`, async (t) => {
      const [name, bystander] = [uniqueName('front'), uniqueName('other')];
      const run = async (each) => {
        const port = await freePort();
        const PortBindings = network === 'host' ? {} : { [`${port}/tcp`]: [{ HostPort: `${port}` }] };
        const config = {
          Image: NGINX,
          Cmd: nginx(port),
          Env: [`TARGET=${upstream}`],
          ExposedPorts: { [`${port}/tcp`]: {} },
        };
        await runContainer(t, socket, each, { ...config, HostConfig: { NetworkMode: network, PortBindings } });
        return port;
      };
      const [port] = [await run(name), await run(bystander)];
      const { mcp, isUp } = await through(t, port);
      const target = { container: name, environment: socket.Name };
      await mcp.fails('container_control', { ...target, action: 'stop' }, /proxy that PORTAINER_URL goes through/);
      await mcp.ok('container_control', { ...target, container: bystander, action: 'stop' });
      await mcp.ok('container_control', { ...target, action: 'restart' });

      assertAnswer(await mcp.call('container_update', { ...target, set_env: ['A=1'] }), false, /^Recreated/);
      const updated = await inspect(socket, name);
      assert.ok(updated.Config.Env.includes('A=1'));
      // The first crashes, and the second runs but leads nowhere.
      const broken = network === 'host' ? 'no such;' : '127.0.0.1:1';
      const answer = await mcp.call('container_update', { ...target, set_env: [`TARGET=${broken}`] });
      assertAnswer(answer, true, /did not come back.*old container was put back/s);
      const all = await docker('GET', `/containers/json?all=true&filters=${JSON.stringify({ name: [name] })}`);
      assert.deepEqual(
        all.map(({ Id, Names }) => [Id, Names[0]]),
        [[updated.Id, `/${name}`]],
      );
      await isUp();
    });
  }

  test('a proxy in a stack is updated, and never left down by a deploy that fails or cuts us off', async (t) => {
    const direct = await startLive();
    t.after(() => direct.close());
    const [stack, port, taken] = [dataStack(t, direct, socket, 'front'), await freePort(), await heldPort(t)];
    const proxy = `  proxy: {image: "${NGINX}", ports: ["${port}:80"], configs: [{source: site, target: /etc/nginx/conf.d/default.conf}], environment: {A: "0"}}\n`;
    const content = fileOf(
      [proxy, idle('db', 'volumes: [/data], labels: {port: none}')],
      `configs: {site: {content: "${site(80, upstream)}"}}\n`,
    );
    await stack.ok('stack_deploy', { content });
    await stack.plant('db');
    const { mcp, isUp } = await through(t, port);
    const update = (args) => mcp.call('stack_update', { ...stack.target, ...args });
    for (const [tool, args] of [
      ['stack_control', { action: 'stop' }],
      ['stack_delete', {}],
    ])
      await mcp.fails(tool, { ...stack.target, ...args }, /proxy that PORTAINER_URL goes through/);
    assertAnswer(await update({ edits: [{ find: '  proxy:', replace: '  renamed:' }] }), true, /would be removed/);

    assertAnswer(await update({ set_env: ['A=1'] }), false, /proxy: .*recreated, 1\/1 running/);
    for (const edits of [
      [{ find: 'labels: {port: none}', replace: `ports: ["${taken}:80"]` }],
      [{ find: upstream, replace: '127.0.0.1:1' }],
    ]) {
      assertAnswer(await update({ edits, set_env: ['A=2'] }), true, /put back as it was/);
      await isUp();
      await stack.assertPlanted('db');
      assert.ok((await stack.containers()).proxy.Config.Env.includes('A=1'));
      assert.ok((await stack.file()).includes(upstream));
    }
  });

  test('a proxy that is a Swarm service is put back if it cuts us off', needsSwarm, async (t) => {
    const [name, port] = [uniqueName('front'), await freePort()];
    const EndpointSpec = { Ports: [{ TargetPort: 80, PublishedPort: port, PublishMode: 'host' }] };
    await runService(t, name, { Image: NGINX, Command: nginx(80), Env: [`TARGET=${upstream}`] }, { EndpointSpec });
    const { mcp, isUp } = await through(t, port);
    const target = { service: name, environment: socket.Name };
    await mcp.fails('service_update', { ...target, replicas: 0 }, /proxy that PORTAINER_URL goes through/);
    assertAnswer(await mcp.call('service_update', { ...target, set_env: ['A=1'] }), false, /is done/);
    const answer = await mcp.call('service_update', { ...target, set_env: ['TARGET=127.0.0.1:1'] });
    assertAnswer(answer, true, /put the old spec back/);
    assert.deepEqual((await runningTasks(name))[0].Spec.ContainerSpec.Env, [`TARGET=${upstream}`, 'A=1']);
    await isUp();
  });

  for (const [kind, environment] of Object.entries({ agent, edge })) {
    test(`the ${kind} is updated, and an image that does not connect is put back`, {
      skip: !environment,
    }, async (t) => {
      const mcp = await startLive(WITH_CURL);
      t.after(() => mcp.close());
      const all = () => eventually(() => dockerApi(environment)('GET', '/containers/json?all=true'));
      const agents = async () => (await all()).filter(({ Image }) => /portainer\/agent/.test(Image));
      const [{ Image: old, Names }] = await agents();
      const repository = `${uniqueName('new')}/portainer/agent`;
      await makeImage(t, environment, `${repository}:good`, {}, { from: old });
      await makeImage(
        t,
        environment,
        `${repository}:mute`,
        { Entrypoint: ['sh', '-c', 'exec sleep 3600'], StopSignal: 'SIGKILL' },
        { from: old },
      );
      const update = (image) =>
        mcp.call('container_update', { container: Names[0].slice(1), environment: environment.Name, image });
      const assertRuns = async (image) =>
        assert.deepEqual(
          (await agents()).map((each) => [each.Image, each.Names, each.State]),
          [[image, Names, 'running']],
        );

      assertAnswer(await update(`${repository}:good`), false, /^Recreated.*connection works through the new one/s);
      await assertRuns(`${repository}:good`);
      assertAnswer(await update(`${repository}:mute`), true, /did not come back.*old container was put back/s);
      await assertRuns(`${repository}:good`);
      assertAnswer(await update(old), false, /^Recreated/);
      await assertRuns(old);
      removeImagesAfter(t, environment, repository);
    });
  }
});
