import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { scratchDirectory } from '../support/client.ts';
import { faultyGateway } from '../support/faults.ts';
import { dockerApi, live, PORTAINER_URL, runContainer, socket, startLive, uniqueName } from '../support/live.ts';
import { dataStack, fileOf, idle } from '../support/live-data.ts';
import { inspect } from '../support/live-docker.ts';
import { heldPort } from '../support/stacks.ts';

async function servers(t, isShared, more = {}) {
  const shared = isShared && { PORTAINER_MCP_STATE_DIR: scratchDirectory() };
  const both = await Promise.all([startLive({ ...shared, ...more }), startLive({ ...shared })]);
  t.after(() => Promise.all(both.map((each) => each.close())));
  return both;
}

// It takes two seconds to stop, so that a deploy lasts.
const SLOW = fileOf(
  idle('app', 'environment: {A: "${A:-0}", B: "${B:-0}"}').replace(
    'init: true, stop_grace_period: 1s',
    'stop_grace_period: 2s',
  ),
);

describe('two writers', { ...live, concurrency: 3 }, () => {
  for (const [isShared, apartMs] of [
    [true, 0],
    [false, 1000],
    [false, 0],
  ]) {
    const which = `servers with ${isShared ? 'one state folder' : 'their own state folders'}, ${apartMs} ms apart`;

    test(`${which}: a stack gets both variables`, async (t) => {
      const [one, other] = await servers(t, isShared);
      const stack = dataStack(t, one, socket, 'two');
      await stack.ok('stack_deploy', { content: SLOW });
      const set = (mcp, name) => mcp.call('stack_update', { ...stack.target, set_env: [`${name}=1`] });
      const answers = await Promise.all([set(one, 'A'), delay(apartMs).then(() => set(other, 'B'))]);
      const [said, variables] = [answers.map(({ all }) => all).join('\n'), await stack.variables()];
      const { Env } = (await stack.containers()).app.Config;
      assert.deepEqual(
        [variables, Env.filter((each) => /^[AB]=/.test(each)).sort()],
        [{ A: '1', B: '1' }, ['A=1', 'B=1']],
        said,
      );
    });

    test(`${which}: a container gets both changes`, async (t) => {
      const [one, other] = await servers(t, isShared);
      const name = uniqueName('two');
      await runContainer(t, socket, name, { StopTimeout: 2, HostConfig: { Init: false, NetworkMode: 'none' } });
      const set = (mcp, key) =>
        mcp.ok('container_update', { container: name, environment: socket.Name, set_env: [`${key}=1`] });
      await Promise.all([set(one, 'A'), delay(apartMs).then(() => set(other, 'B'))]);
      const all = await dockerApi(socket)(
        'GET',
        `/containers/json?all=true&filters=${JSON.stringify({ name: [name] })}`,
      );
      assert.deepEqual(
        all.map(({ Names, State }) => [Names[0], State]),
        [[`/${name}`, 'running']],
      );
      assert.deepEqual((await inspect(socket, name)).Config.Env.filter((each) => /^[AB]=/.test(each)).sort(), [
        'A=1',
        'B=1',
      ]);
    });
  }

  test('a put-back does not overwrite the fix that a person saved meanwhile', async (t) => {
    const [gateway, port] = [await faultyGateway(t, PORTAINER_URL), await heldPort(t)];
    const [mcp] = await servers(t, false, { PORTAINER_URL: gateway.url });
    const stack = dataStack(t, mcp, socket, 'fixed');
    const [old, fixed] = ['old', 'fixed'].map((word) => fileOf(idle('app', `labels: {by: ${word}}`)));
    await stack.ok('stack_deploy', { content: old });
    gateway.intercept = ({ method }) =>
      method === 'PUT'
        ? async ({ pass, response }) => {
            gateway.intercept = () => undefined;
            const reply = await pass();
            while ((await stack.record()).Status === 3) await delay(100);
            await stack.put({ StackFileContent: fixed, Env: [] });
            reply.pipe(response.writeHead(reply.statusCode, reply.headers));
          }
        : undefined;
    const edits = [{ find: 'labels: {by: old}', replace: `ports: ["${port}:80"]` }];
    await stack.fails('stack_update', { edits }, /someone else has changed it since/);
    const { Config, State } = (await stack.containers()).app;
    assert.deepEqual([await stack.file(), Config.Labels.by, State.Running], [fixed, 'fixed', true]);
  });
});
