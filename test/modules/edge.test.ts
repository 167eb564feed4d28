import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { device, serveFleet } from '../support/fake-edge.ts';
import { environment } from '../support/fake-portainer.ts';

describe('edge_group_save', () => {
  it('says where stacks start and stop, leaving out a device that another of their groups holds', async (t) => {
    const { mcp, sent } = await serveFleet(t, { stack: { EdgeGroups: [1, 2] } });
    const joined = await mcp.ok('edge_group_save', {
      name: 'rest',
      add_environments: ['shop-1'],
      remove_environments: ['shop-3'],
    });
    assert.equal(joined.notes, 'Edge stack till is removed from 1 device: shop-3.');
    assert.deepEqual([sent().Dynamic, sent().Endpoints], [false, [4, 1]]);
  });

  it("counts the tags of a device's environment group", async (t) => {
    const routes = {
      'GET /tags': [{ ID: 7, Name: 'north' }],
      'GET /endpoint_groups': [{ Id: 2, Name: 'North', TagIds: [7] }],
      'GET /endpoints': [
        device(1, { TagIds: [7] }),
        device(2),
        device(3, { GroupId: 2 }),
        environment(9, 'local', { TagIds: [7] }),
      ],
    };
    const { mcp } = await serveFleet(t, { routes });
    await mcp.fails('edge_group_save', { name: 'pilot', add_tags: ['north'] }, /dynamic: true/);
    await mcp.fails('edge_group_save', { name: 'pilot', dynamic: true }, /at least one tag/);
    const { text } = await mcp.ok('edge_group_save', {
      name: 'pilot',
      dynamic: true,
      add_tags: ['north'],
      dry_run: true,
    });
    assert.match(text, /devices: \+ shop-3; - shop-2/);
  });
});

describe('edge jobs', () => {
  const SCRIPT = '#!/bin/sh\nexport API_TOKEN="CANARY-job-token"\nbackup CANARY-positional\n';
  const collected = { LogsStatus: 3 };

  function serveJob(t, settings) {
    const job = {
      Id: 1,
      Name: 'backup',
      CronExpression: '0 3 * * *',
      Recurring: true,
      EdgeGroups: [1],
      Endpoints: { 2: { LogsStatus: 0 }, 3: { LogsStatus: 2 } },
      GroupLogsCollection: { 1: collected, 2: collected },
    };
    const routes = {
      'GET /edge_jobs': [job],
      'GET /edge_jobs/1/file': { FileContent: SCRIPT },
      'GET /edge_jobs/1/tasks/:id/logs': ({ params }) => ({
        FileContent: params.id === '1' ? 'a\ndone\n' : 'bad login CANARY-job-token\n',
      }),
      'PUT /edge_jobs/1': ({ body }) => Object.assign(job, { CronExpression: body.CronExpression }),
    };
    return serveFleet(t, { routes, settings });
  }

  it('shows results by device, and hides the script and its secrets', async (t) => {
    const { mcp } = await serveJob(t);
    const { json } = await mcp.ok('edge_job_list', { name: 'backup' });
    assert.equal(json.script, '[REDACTED]');
    assert.deepEqual(json.results, [
      '1 (shop-1): done',
      '1 (shop-2): bad login [REDACTED]',
      '1 (shop-3): asked for, not uploaded yet',
    ]);
    assert.match(
      (await mcp.ok('edge_job_list', { name: 'backup', environment: 'shop-2' })).text,
      /bad login \[REDACTED\]/,
    );
    await mcp.fails('edge_job_list', { name: 'backup', environment: 'shop-3' }, /not uploaded/);
  });

  it('shows the script when values are exposed', async (t) => {
    const { mcp } = await serveJob(t, { PORTAINER_EXPOSE_ENV_VALUES: '1' });
    assert.equal((await mcp.ok('edge_job_list', { name: 'backup' })).json.script, SCRIPT);
  });

  it('stores a script saved on Windows so that it runs, keeps the targets, and does not echo it', async (t) => {
    const { mcp, sent } = await serveJob(t);
    const saved = await mcp.ok('edge_job_save', { name: 'backup', script: `\uFEFF${SCRIPT.replaceAll('\n', '\r\n')}` });
    assert.match(saved.text, /script: set/);
    assert.deepEqual([sent().FileContent, sent().EdgeGroups, sent().Endpoints], [SCRIPT, [1], [2, 3]]);
  });

  it('takes only five valid cron fields', async (t) => {
    const { mcp, sent } = await serveJob(t);
    for (const schedule of [
      '@daily',
      '0 0 3 * * *',
      '60 3 * * *',
      '0 3 0 * *',
      '*/0 * * * *',
      '0 3 * * *;id',
      '0 3 * * *\n* * * * *',
    ]) {
      await mcp.fails('edge_job_save', { name: 'backup', schedule }, /five cron fields/);
    }
    assert.equal(sent(), undefined);
    await mcp.ok('edge_job_save', { name: 'backup', schedule: ' */15  1-5,22 * jan-jun MON\n' });
    assert.equal(sent().CronExpression, '*/15 1-5,22 * jan-jun MON');
    assert.match((await mcp.ok('edge_job_save', { name: 'backup', schedule: '30 2 14 6 *' })).notes, /every year/);
    assert.equal(sent().Recurring, false);
  });

  it('refuses a mask, a job without devices, and a change together with collecting', async (t) => {
    const { mcp, sent } = await serveJob(t);
    await mcp.fails('edge_job_save', { name: 'backup', script: '[REDACTED]' }, /mask/);
    await mcp.fails('edge_job_save', { name: 'other', create: true, script: 'df', schedule: '0 3 * * *' }, /no device/);
    await mcp.fails('edge_job_save', { name: 'backup', script: 'df', collect_logs: true }, /does not go with/);
    assert.equal(sent(), undefined);
  });
});

describe('edge_list, on constructed replies', () => {
  it('lists devices that wait for trust, without their keys', async (t) => {
    const waiting = device(7, { EdgeID: 'CANARY-edge-id', EdgeKey: 'CANARY-edge-key' });
    const routes = {
      'GET /endpoints': ({ query }) => [
        environment(9, 'local'),
        query.has('edgeDeviceUntrusted') ? waiting : device(1),
      ],
    };
    const { mcp } = await serveFleet(t, { routes });
    assert.deepEqual(
      (await mcp.ok('edge_list', { kind: 'waiting' })).rows.map(({ name }) => name),
      ['shop-7'],
    );
  });

  it('lists update schedules and configurations in words, failures first', async (t) => {
    const routes = {
      'GET /edge_update_schedules': [
        { id: 1, name: 'april', type: 1, version: '2.44.0', edgeGroupIds: [1], status: 2 },
        { id: 2, name: 'may', type: 2, edgeGroupIds: [1, 2], status: 1, statusMessage: 'no image' },
      ],
      'GET /edge_configurations': [
        {
          id: 1,
          name: 'prices',
          category: 'configuration',
          baseDir: '/etc/till',
          state: 4,
          edgeGroupIDs: [2],
          progress: { success: 1, total: 2 },
        },
      ],
    };
    const { mcp } = await serveFleet(t, { routes });
    const schedules = (await mcp.ok('edge_list', { kind: 'update_schedules' })).rows;
    assert.deepEqual(
      schedules.map(({ name, state, action, groups }) => [name, state, action, groups]),
      [
        ['may', 'failed', 'rollback', 'pilot,rest'],
        ['april', 'done', 'update', 'pilot'],
      ],
    );
    const [{ state, groups, delivered }] = (await mcp.ok('edge_list', { kind: 'configurations' })).rows;
    assert.deepEqual([state, groups, delivered], ['updating', 'rest', '1 of 2']);
  });
});
