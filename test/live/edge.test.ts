import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { cleanups, makeDevice, makeGroup, makeTag, named, reserve } from '../support/edge.ts';
import { startGitServer } from '../support/git-server.ts';
import {
  api,
  dockerApi,
  edge,
  eventually,
  IMAGE,
  live,
  REGISTRY,
  socket,
  standardUser,
  startLive,
} from '../support/live.ts';
import { fileOf, idle } from '../support/live-data.ts';
import { shell } from '../support/live-docker.ts';

const fileWith = (image) => `# the till
services:
  till:
    image: ${image} # pinned
    init: true
    command: sleep 3600
    stop_grace_period: 1s
    network_mode: none
    environment:
      DB_PASSWORD: CANARY-till-password
    volumes:
      - data:/data
volumes:
  data:
`;
const storedFile = async ({ Id }) => (await api('GET', `/edge_stacks/${Id}/file`)).StackFileContent;

describe('edge', { skip: live.skip || (!edge && 'there is no edge environment'), concurrency: true }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  it('keeps the members of a static group through a rename and an addition', async (t) => {
    const later = cleanups(t);
    const spare = await makeDevice(later);
    const [name, renamed] = [reserve(later, '/edge_groups', 'group'), reserve(later, '/edge_groups', 'renamed')];
    await mcp.fails('edge_group_save', { name, add_environments: [edge.Name] }, /create: true/);
    await mcp.fails('edge_group_save', { name, create: true, add_environments: [socket.Name] }, /Not an edge device/);
    await mcp.ok('edge_group_save', { name, create: true, add_environments: [edge.Name] });
    await mcp.ok('edge_group_save', { name, new_name: renamed });
    assert.deepEqual((await named('/edge_groups', renamed)).Endpoints, [edge.Id]);

    await mcp.ok('edge_group_save', { name: renamed, add_environments: [spare.Name] });
    await mcp.ok('edge_group_save', { name: renamed, remove_environments: [edge.Name], dry_run: true });
    assert.deepEqual((await named('/edge_groups', renamed)).Endpoints, [edge.Id, spare.Id]);
    const { json } = await mcp.ok('edge_group_list', { name: renamed });
    assert.deepEqual([json.online, json.offline], [[edge.Name], [spare.Name]]);

    await mcp.ok('edge_group_delete', { name: renamed });
    assert.equal(await named('/edge_groups', renamed), undefined);
  });

  it('keeps a dynamic group dynamic, and foresees what its tags select', async (t) => {
    const later = cleanups(t);
    const [north, pilot] = [await makeTag(later), await makeTag(later)];
    const [both, one] = [
      await makeDevice(later, undefined, [north, pilot]),
      await makeDevice(later, undefined, [north]),
    ];
    const [name, renamed] = [reserve(later, '/edge_groups', 'tagged'), reserve(later, '/edge_groups', 'renamed')];
    const args = { name, create: true, add_tags: [north.Name, pilot.Name] };
    const preview = await mcp.ok('edge_group_save', { ...args, dry_run: true });
    assert.ok(preview.text.includes(both.Name) && !preview.text.includes(one.Name), preview.text);
    await mcp.ok('edge_group_save', args);
    await mcp.ok('edge_group_save', { name, new_name: renamed });
    const group = await named('/edge_groups', renamed);
    assert.deepEqual([group.Dynamic, group.TagIds, group.Endpoints], [true, [north.ID, pilot.ID], [both.Id]]);

    await mcp.ok('edge_group_save', { name: renamed, match: 'any' });
    await mcp.ok('edge_group_save', { name: renamed, dynamic: false });
    const frozen = await named('/edge_groups', renamed);
    assert.deepEqual([frozen.Dynamic, frozen.Endpoints], [false, [both.Id, one.Id]]);
  });

  it('does not call a stack running whose container crashes after the agent has reported', async (t) => {
    const later = cleanups(t);
    const group = await makeGroup(later, 'crash', [edge]);
    const name = reserve(later, '/edge_stacks', 'crash');
    const content = `services:
  till:
    image: ${IMAGE}
    network_mode: none
    restart: always
    command: sh -c 'sleep 1; echo FATAL no printer; exit 3'
`;
    await mcp.fails(
      'edge_stack_save',
      { name, create: true, content, add_groups: [group.Name] },
      /Rollout: 1 failed.*FATAL no printer/s,
    );
  });

  it('deploys a stack to the real agent, pilots an image, rolls it out and removes it', {
    skip: !REGISTRY,
  }, async (t) => {
    const later = cleanups(t);
    const docker = dockerApi(edge);
    const [first, second] = [`${REGISTRY}/lab/web:1`, `${REGISTRY}/lab/web:2`];
    const [pilot, rest] = [
      await makeGroup(later, 'pilot', [edge]),
      await makeGroup(later, 'rest', [await makeDevice(later)]),
    ];
    const name = reserve(later, '/edge_stacks', 'till');
    const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.compose.project=edge_${name}`] }));
    const containers = () => docker('GET', `/containers/json?all=true&filters=${filters}`);
    const running = async () => (await containers()).map(({ Image, State, Mounts }) => [Image, State, Mounts[0].Name]);
    const settled = () =>
      eventually(async () => assert.equal((await mcp.ok('edge_stack_list', { name })).json.running, 1), 90);
    const volume = `edge_${name}_data`;

    await mcp.ok('edge_stack_save', { name, create: true, content: fileWith(first), add_groups: [pilot.Name] });
    await settled();
    assert.deepEqual(await running(), [[first, 'running', volume]]);

    const widened = await mcp.ok('edge_stack_save', { name, add_groups: [rest.Name] });
    assert.match(widened.text, /Rollout: 1 running, 1 offline/);
    await mcp.fails('edge_group_delete', { name: rest.Name }, new RegExp(`used by edge stack ${name}`));

    await mcp.fails(
      'edge_stack_save',
      { name, images: [`till=${second}0`], pilot: [pilot.Name] },
      /Do not roll this out/,
    );
    assert.deepEqual(await running(), [[first, 'running', volume]]);
    await mcp.ok('edge_stack_save', { name, images: [`till=${second}`], pilot: [pilot.Name] });
    assert.deepEqual(await running(), [[second, 'running', volume]]);
    assert.match(
      (await mcp.ok('edge_stack_save', { name, images: [`till=${first}`], pilot: [edge.Name] })).notes,
      /pilot is over/,
    );
    assert.deepEqual(await running(), [[first, 'running', volume]]);
    await mcp.ok('edge_stack_save', { name, images: [`till=${second}`], pilot: [pilot.Name] });
    const piloted = await named('/edge_stacks', name);
    assert.deepEqual([piloted.Version, await storedFile(piloted)], [1, fileWith(first)]);

    await mcp.ok('edge_stack_save', { name, images: [`till=${second}`] });
    await settled();
    const stack = await named('/edge_stacks', name);
    assert.deepEqual(
      [stack.Version, stack.EdgeGroups, await storedFile(stack)],
      [2, [pilot.Id, rest.Id], fileWith(second)],
    );
    assert.deepEqual(await running(), [[second, 'running', volume]]);

    await mcp.ok('edge_stack_delete', { name });
    await eventually(async () => assert.deepEqual(await containers(), []));
    await docker('DELETE', `/volumes/${volume}`);
  });

  it("keeps a device's data through a new version, and copies it to another volume", async (t) => {
    const later = cleanups(t);
    const docker = dockerApi(edge);
    const group = await makeGroup(later, 'data', [edge]);
    const name = reserve(later, '/edge_stacks', 'data');
    const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.compose.project=edge_${name}`] }));
    const containers = () => docker('GET', `/containers/json?filters=${filters}`);
    const volumes = new Set();
    const inService = (line, version) =>
      eventually(async () => {
        const [{ Id, Labels, Mounts }] = await containers();
        assert.equal(Labels.version, version);
        for (const { Name } of Mounts) volumes.add(Name);
        return shell(edge, Id, line);
      }, 90);
    const toVersion = (number) => ({ find: `version: "${number - 1}"`, replace: `version: "${number}"` });
    const service = idle('db', 'network_mode: none, labels: {version: "1"}, volumes: [/data, "first:/more"]');
    const content = fileOf(service, 'volumes:\n  first:\n  second:\n');
    await mcp.ok('edge_stack_save', { name, create: true, content, add_groups: [group.Name] });
    await inService('echo precious | tee /data/planted /more/planted', '1');
    const assertPlanted = async (version) =>
      assert.match(await inService('cat /data/planted /more/planted', version), /^precious\s+precious/);

    await mcp.ok('edge_stack_save', { name, edits: [toVersion(2)] });
    await assertPlanted('2');
    const edits = [toVersion(3), { find: 'first:/more', replace: 'second:/more' }];
    await mcp.fails('edge_stack_save', { name, edits }, /\/more of db, in the volume .*_first/);
    await mcp.ok('edge_stack_save', { name, edits, data: 'copy' });
    await assertPlanted('3');

    await mcp.ok('edge_stack_delete', { name });
    await eventually(async () => assert.deepEqual(await containers(), []));
    for (const volume of volumes) await eventually(() => docker('DELETE', `/volumes/${volume}`));
  });

  it("reports the real agent's failure by device", { skip: !REGISTRY }, async (t) => {
    const later = cleanups(t);
    const group = await makeGroup(later, 'failing', [edge]);
    const name = reserve(later, '/edge_stacks', 'broken');
    const content = `services:\n  app:\n    image: ${REGISTRY}/lab/web:absent\n    network_mode: none\n`;
    await mcp.call('edge_stack_save', { name, create: true, content, add_groups: [group.Name], timeout_seconds: 0 });
    await eventually(async () => {
      const [row] = (await mcp.ok('edge_stack_list', { name, state: 'failed' })).rows;
      assert.equal(row?.environment, edge.Name);
      assert.match(row.detail, /absent/);
    }, 90);
  });

  it('takes a masked file back, and a file from git, without losing a value', async (t) => {
    const later = cleanups(t);
    const git = await startGitServer({ 'compose.yml': fileWith('${IMAGE}') });
    later(() => git.close());
    const group = await makeGroup(later, 'empty', []);
    const name = reserve(later, '/edge_stacks', 'edited');
    const source = { repository: git.url, git_username: git.username, git_token: git.password };
    await mcp.ok('edge_stack_save', { name, create: true, ...source, set_env: { IMAGE }, add_groups: [group.Name] });

    const { file, version } = (await mcp.ok('edge_stack_list', { name })).json;
    const content = file.replace('3600', '7200');
    await mcp.ok('edge_stack_save', { name, content, base_revision: version });
    await mcp.fails('edge_stack_save', { name, content: file, base_revision: version }, /now at version 2/);
    assert.equal(await storedFile(await named('/edge_stacks', name)), fileWith(IMAGE).replace('3600', '7200'));
  });

  it("keeps a job's groups and script through a change, and collects the real agent's log", async (t) => {
    const later = cleanups(t);
    const spare = await makeDevice(later);
    const group = await makeGroup(later, 'jobs', [edge]);
    const name = reserve(later, '/edge_jobs', 'job');
    const script = '#!/bin/sh\nbackup CANARY-positional-secret\n';
    const targets = { add_groups: [group.Name], add_environments: [spare.Name] };
    await mcp.ok('edge_job_save', { name, create: true, script, schedule: '0 3 * * *', ...targets });
    await mcp.ok('edge_job_save', { name, schedule: '15 4 * * 1-5' });
    const job = await named('/edge_jobs', name);
    assert.deepEqual(
      [job.CronExpression, job.EdgeGroups, Object.keys(job.Endpoints)],
      ['15 4 * * 1-5', [group.Id], [`${spare.Id}`]],
    );
    assert.equal((await api('GET', `/edge_jobs/${job.Id}/file`)).FileContent, script);

    const collected = await mcp.ok('edge_job_save', { name, collect_logs: true });
    assert.ok(collected.text.includes(`1 (${edge.Name}): no output`), collected.text);
    assert.match((await mcp.ok('edge_job_list', { name, environment: edge.Name })).text, /log is empty/);
    assert.equal((await mcp.ok('edge_job_list', { name })).json.script, '[REDACTED]');

    await mcp.ok('edge_job_delete', { name });
    assert.equal(await named('/edge_jobs', name), undefined);
  });

  it('lists no trusted environment as waiting, and says what needs Business Edition', async (t) => {
    assert.ok(!(await mcp.ok('edge_list', { kind: 'waiting' })).text.includes(`${socket.Name}\t`));
    if ((await api('GET', '/system/version')).ServerEdition !== 'CE') return t.skip('this is Business Edition');
    for (const kind of ['update_schedules', 'configurations'])
      await mcp.fails('edge_list', { kind }, /Business Edition/);
  });

  it('passes on that a standard user may not see edge stacks', async (t) => {
    const user = await startLive({ PORTAINER_API_KEY: (await standardUser(t)).apiKey });
    t.after(() => user.close());
    await user.fails('edge_stack_list', {}, /Access denied/);
  });
});
