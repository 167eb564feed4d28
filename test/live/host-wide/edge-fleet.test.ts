// Two hundred environments would slow and disturb every other test, so this runs alone.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import pLimit from 'p-limit';
import {
  checkIn,
  cleanups,
  FAILED,
  makeDevice,
  makeGroup,
  makeTag,
  named,
  RUNNING,
  report,
  reserve,
  uploadLog,
} from '../../support/edge.ts';
import { api, edge, eventually, hostWide, startLive, uniqueName } from '../../support/live.ts';

const each = (items, work) => pLimit(8).map(items, work);
const content =
  'services:\n  till:\n    image: shop/till:4.1\n    environment:\n      DB_PASSWORD: CANARY-till-password\n';

describe('a fleet of 200 edge devices', { skip: hostWide.skip || (!edge && 'there is no edge environment') }, () => {
  it('is rolled out to in stages, and reports by state and by name', async (t) => {
    const later = cleanups(t);
    const mcp = await startLive();
    later(() => mcp.close());
    const [prefix, tag] = [uniqueName('shop'), await makeTag(later)];
    const shops = [];
    for (let number = 100; number < 300; number++) shops.push(await makeDevice(later, `${prefix}-${number}`, [tag]));
    const [pilots, online, offline] = [shops.slice(0, 5), shops.slice(0, 197), shops.slice(197)];
    const pilot = await makeGroup(later, 'pilot', pilots);
    const all = reserve(later, '/edge_groups', 'all');
    await mcp.ok('edge_group_save', { name: all, create: true, add_tags: [tag.Name] });
    const name = reserve(later, '/edge_stacks', 'till');
    const stackAt = (Version) =>
      eventually(async () => {
        const stack = await named('/edge_stacks', name);
        assert.equal(stack?.Version, Version);
        return stack;
      });

    await t.test('widening waits for a healthy pilot', async () => {
      await each(pilots, checkIn);
      const creating = mcp.call('edge_stack_save', { name, create: true, content, add_groups: [pilot.Name] });
      const stack = await stackAt(1);
      await each(pilots.slice(1), (shop) => report(shop, stack, RUNNING));
      await report(pilots[0], stack, FAILED, 'no space left');
      const created = await creating;
      assert.ok(created.isError && created.text.includes(`failed on ${pilots[0].Name}: no space left`), created.all);
      await mcp.fails('edge_stack_save', { name, add_groups: [all] }, /not widened to 195 more devices/);

      await report(pilots[0], stack, RUNNING);
      await each(online, checkIn);
      const widened = await mcp.ok('edge_stack_save', { name, add_groups: [all], timeout_seconds: 0 });
      assert.match(widened.text, /Rollout: 5 running \(5 only by report\), 192 pending, 3 offline/);
      assert.deepEqual((await checkIn(shops[100])).stacks, [{ ID: stack.Id, Version: 1 }]);
    });

    await t.test('a new version really starts, and only its own reports count', async () => {
      const first = await stackAt(1);
      const change = { name, images: ['till=shop/till:4.2'], timeout_seconds: 0 };
      await mcp.fails('edge_stack_save', { ...change, remove_groups: [all] }, /off 195 devices/);
      assert.match(
        (await mcp.ok('edge_stack_save', { ...change, dry_run: true })).text,
        /version 2 goes to 200 devices/,
      );
      await mcp.ok('edge_stack_save', change);
      const stack = await stackAt(2);
      assert.deepEqual((await checkIn(shops[100])).stacks, [{ ID: stack.Id, Version: 2 }]);
      assert.equal((await api('GET', `/edge_stacks/${stack.Id}/file`)).StackFileContent, content.replace('4.1', '4.2'));

      await each(online.slice(0, 190), (shop) => report(shop, stack, RUNNING));
      await each(online.slice(190, 194), (shop) =>
        report(shop, stack, FAILED, 'login with CANARY-till-password refused'),
      );
      await report(online[194], first, RUNNING);
      await each(online, checkIn);
      const { json, all: answer } = await mcp.ok('edge_stack_list', { name });
      assert.deepEqual([json.devices, json.running, json.pending, json.failed, json.offline], [200, 190, 3, 4, 3]);
      for (const shop of [...online.slice(190), ...offline]) assert.ok(answer.includes(shop.Name), shop.Name);
      assert.ok(answer.length < 2000, `${answer.length} characters`);
    });

    await t.test("a job's change reaches the devices of its groups, and its results are grouped", async () => {
      const job = reserve(later, '/edge_jobs', 'job');
      const scriptOn = async (shop) => atob((await checkIn(shop)).schedules[0].Script);
      await mcp.ok('edge_job_save', {
        name: job,
        create: true,
        script: 'df\n',
        schedule: '0 3 * * *',
        add_groups: [all],
      });
      assert.equal(await scriptOn(shops[100]), 'df\n');
      const script = 'TOKEN=CANARY-job-token\ndf -h\n';
      await mcp.ok('edge_job_save', { name: job, script });
      assert.equal(await scriptOn(shops[100]), script);
      assert.deepEqual((await named('/edge_jobs', job)).Endpoints, {});

      await mcp.ok('edge_job_save', { name: job, collect_logs: true, timeout_seconds: 0 });
      assert.equal((await checkIn(shops[100])).schedules[0].CollectLogs, true);
      const stored = await named('/edge_jobs', job);
      await each(online, (shop) =>
        uploadLog(shop, stored, shop === online[7] ? 'using CANARY-job-token\ndisk full\n' : 'ok\n'),
      );
      const { results } = (await mcp.ok('edge_job_list', { name: job })).json;
      assert.equal(results[0], `1 (${online[7].Name}): disk full`);
      assert.match(results.slice(1).join('\n'), /^196 .*: ok\n3 .*: asked for/);
      assert.match(
        (await mcp.ok('edge_job_list', { name: job, environment: online[7].Name })).text,
        /^using \[REDACTED\]/,
      );
    });
  });
});
