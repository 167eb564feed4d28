import assert from 'node:assert/strict';
import { test } from 'node:test';
import { agent, dockerApi, hostWide, runContainer, socket, startLive, uniqueName } from '../../support/live.ts';
import { backupVolumes } from '../../support/live-backups.ts';
import { dataStack, fileOf, idle } from '../../support/live-data.ts';
import { shell } from '../../support/live-docker.ts';

test(
  'data_backup without a name covers each stack and container that has data, a stopped stack too',
  hostWide,
  async (t) => {
    const host = agent ?? socket;
    const mcp = await startLive();
    t.after(() => mcp.close());
    const earlier = await backupVolumes(host, '');
    t.after(async () => {
      for (const name of await backupVolumes(host, ''))
        if (!earlier.includes(name)) await dockerApi(host)('DELETE', `/volumes/${name}`);
    });
    const [running, stopped] = [dataStack(t, mcp, host), dataStack(t, mcp, host)];
    for (const stack of [running, stopped]) {
      await stack.ok('stack_deploy', {
        content: fileOf(idle('db', 'volumes: ["data:/data"]'), 'volumes: {data: {}}\n'),
      });
      await stack.plant('db');
    }
    await stopped.ok('stack_control', { action: 'stop' });
    const [container, bare] = [uniqueName('solo'), uniqueName('bare')];
    await runContainer(t, host, container, { Volumes: { '/data': {} } });
    await runContainer(t, host, bare);
    await shell(host, container, 'echo precious > /data/planted');

    const { text } = await mcp.ok('data_backup', { environment: host.Name });
    assert.ok(!text.includes(bare), text);

    await stopped.ok('stack_control', { action: 'start' });
    for (const stack of [running, stopped]) {
      await stack.run('db', 'rm /data/planted');
      await stack.ok('data_restore');
      await stack.assertPlanted('db');
    }
    await shell(host, container, 'rm /data/planted');
    await mcp.ok('data_restore', { environment: host.Name, container });
    assert.equal(await shell(host, container, 'cat /data/planted'), 'precious');
  },
);
