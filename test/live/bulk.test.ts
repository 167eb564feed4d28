import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { eventually, IMAGE, live, REGISTRY, runContainer, socket, startLive, uniqueName } from '../support/live.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import {
  inspect,
  needsRegistry,
  needsSwarm,
  publishImage,
  removeImagesAfter,
  runningTasks,
  runService,
} from '../support/live-docker.ts';
import { composeFile, service, testStack, unusedPort } from '../support/stacks.ts';

describe('bulk_update', live, () => {
  test('it stops at a late crash, and skips that build once it is rolled back', needsRegistry, async (t) => {
    const mcp = await startLive();
    t.after(() => mcp.close());
    const [word, stack, alone] = [uniqueName('bulk'), testStack(t, socket, 'bulk'), uniqueName('solo')];
    const [app, tool] = ['app', 'tool'].map((name) => `${REGISTRY}/${word}/${name}:1`);
    const first = [await publishImage(t, app), await publishImage(t, tool)];
    const content = composeFile(service('app', { image: app, command: 'null' }), service('db', { image: tool }));
    await mcp.ok('stack_deploy', { ...stack.target, content });
    await runContainer(t, socket, alone, { Image: tool });
    removeImagesAfter(t, socket, word);
    const running = async () => {
      const { app, db } = await stack.containers();
      return [app.Image, db.Image, (await inspect(socket, alone)).Image];
    };
    const crashing = await publishImage(t, app, { Cmd: ['sh', '-c', 'sleep 9; echo out of luck; exit 1'] });
    const next = await publishImage(t, tool, { Labels: { 'org.opencontainers.image.version': '1.1' } });
    const args = { environment: socket.Name, stacks: [stack.name, alone], exclude: [`${stack.name}/db`] };

    const stopped = await mcp.call('bulk_update', args);
    assert.ok(stopped.isError, stopped.text);
    assert.match(`${stopped.text}\n${stopped.notes}`, /failed.*not started.*db: excluded.*out of luck/s);
    assert.deepEqual(await running(), [crashing, first[1], first[1]]);

    await mcp.ok('stack_rollback', { ...stack.target, services: ['app'] });
    assert.match((await mcp.ok('bulk_update', args)).text, /updated.*-> 1\.1 .*app: the newest build.*rolled back/s);
    assert.deepEqual(await running(), [first[0], first[1], next]);

    await mcp.ok('undo', {});
    assert.doesNotMatch((await mcp.ok('bulk_update', { ...args, dry_run: true })).text, /planned/);
    assert.deepEqual(await running(), [first[0], first[1], first[1]]);
  });

  test('no preview plans an image that nobody has', needsRegistry, async (t) => {
    const mcp = await startLive();
    t.after(() => mcp.close());
    const [stack, alone] = [dataStack(t, mcp), uniqueName('alone')];
    const absent = `${REGISTRY}/lab/busybox:404`;
    const refusal = /busybox:404, which neither .* nor its registry has/;
    await stack.fails('stack_deploy', { content: fileOf(idle('app', '', absent)), dry_run: true }, refusal);
    await stack.ok('stack_deploy', { content: fileOf(idle('app')) });
    await runContainer(t, socket, alone);
    const plan = { environment: socket.Name, stacks: [stack.name, alone], dry_run: true };
    const { rows } = await mcp.call('bulk_update', { ...plan, images: [`${IMAGE}=${absent}`] });
    assert.deepEqual(
      rows.map(({ result, reason }) => [result, refusal.test(reason)]),
      Array(2).fill(['left out', true]),
    );
  });

  test('it updates a Swarm service outside any stack, whose old task is slow to free its port', {
    skip: needsRegistry.skip || needsSwarm.skip,
  }, async (t) => {
    const mcp = await startLive();
    t.after(() => mcp.close());
    const name = uniqueName('lone');
    const [old, next] = [1, 2].map((tag) => `${REGISTRY}/${name}:${tag}`);
    for (const image of [old, next]) await publishImage(t, image, { Env: [`IMAGE=${image}`] });
    const Ports = [{ TargetPort: 80, PublishedPort: await unusedPort(), PublishMode: 'host' }];
    const container = { Image: old, Command: ['sleep', '3600'], Init: false, StopGracePeriod: 8e9 };
    await runService(t, name, container, { Mode: { Global: {} }, EndpointSpec: { Mode: 'dnsrr', Ports } });
    removeImagesAfter(t, socket, name);
    await eventually(async () => assert.equal((await runningTasks(name)).length, 1));
    const { rows } = await mcp.ok('bulk_update', { environment: socket.Name, images: [`${name}=2`] });
    assert.deepEqual(
      rows.map(({ kind, result }) => [kind, result]),
      [['service', 'updated']],
    );
    assert.ok((await runningTasks(name))[0].Spec.ContainerSpec.Image.startsWith(next));
  });
});
