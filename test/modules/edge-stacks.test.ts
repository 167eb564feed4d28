import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { reports, serveFleet, TILL } from '../support/fake-edge.ts';
import { reply } from '../support/fake-portainer.ts';

const upgrade = { name: 'till', images: ['till=shop/till:4.2'], timeout_seconds: 0 };
const fresh = { name: 'fresh', create: true, add_groups: ['pilot'], timeout_seconds: 0 };
const BUSINESS = { 'GET /system/version': { ServerVersion: '2.44.0', ServerEdition: 'EE' } };

describe('edge_stack_list', () => {
  it("counts each device once by its last report, and leaves out those that have left the stack's groups", async (t) => {
    const Status = {
      1: reports(3, { Type: 2, Error: 'an old failure' }, 7),
      2: reports(3, 7, { Type: 2, Error: 'login with CANARY-till-password\nrefused' }),
      3: reports(3, 8),
      5: reports({ Type: 2, Error: 'no longer a member' }),
    };
    const { mcp } = await serveFleet(t, { stack: { EdgeGroups: [1, 2], Status } });
    const { json } = await mcp.ok('edge_stack_list', { name: 'TILL' });
    assert.deepEqual([json.devices, json.running, json.pending, json.failed, json.offline], [4, 1, 1, 1, 1]);
    assert.deepEqual(json.problems, [
      'failed on shop-2: login with [REDACTED] refused',
      'offline, will deploy at the next check-in: shop-4',
      'pending: shop-3',
    ]);
    const { rows } = await mcp.ok('edge_stack_list', { name: 'till', state: 'failed' });
    assert.deepEqual(
      rows.map(({ environment }) => environment),
      ['shop-2'],
    );
    assert.equal((await mcp.ok('edge_stack_list')).rows[0].failed, '1');
  });

  it('does not count a report about an earlier version, and names a running device that has gone silent', async (t) => {
    const Status = { 3: reports({ Type: 7, Version: 2 }), 4: reports({ Type: 7, Version: 3 }) };
    const { mcp } = await serveFleet(t, { stack: { EdgeGroups: [2], Status } });
    const { problems } = (await mcp.ok('edge_stack_list', { name: 'till' })).json;
    assert.deepEqual(problems, ['pending: shop-3', 'reported running, and offline now: shop-4']);
  });

  it('groups failures whose logs differ only in their times', async (t) => {
    const crash = (second) =>
      reports({ Type: 2, Error: `\x01\0\0\0\0\0\x002${new Date(second * 1000).toISOString()} no database\n` });
    const { mcp } = await serveFleet(t, { stack: { Status: { 1: crash(1), 2: crash(2) } } });
    assert.deepEqual((await mcp.ok('edge_stack_list', { name: 'till' })).json.problems, [
      'failed on shop-1, shop-2: no database',
    ]);
  });

  it('says when edge features are switched off', async (t) => {
    const off = reply(503, { message: 'Edge compute features are disabled' });
    const { mcp } = await serveFleet(t, { routes: { 'GET /edge_stacks': off, 'GET /edge_groups': off } });
    await mcp.fails('edge_stack_list', {}, /switched off/);
  });
});

describe('edge_stack_save', () => {
  it('changes only the image line of a file saved on Windows, keeps the groups and starts a rollout', async (t) => {
    const file = `\uFEFF${TILL.replaceAll('\n', '\r\n')}`;
    const { mcp, portainer, stored, stack } = await serveFleet(t, { file, stack: { EdgeGroups: [1, 2] } });
    const preview = await mcp.ok('edge_stack_save', { ...upgrade, dry_run: true });
    assert.match(preview.text, /version 4 goes to 4 devices \(1 offline\)/);
    assert.deepEqual(portainer.writes(), []);
    const saved = await mcp.ok('edge_stack_save', upgrade);
    assert.deepEqual([stored.file, stack.EdgeGroups, stack.Version], [file.replace('4.1', '4.2'), [1, 2], 4]);
    assert.match(saved.all, /3 pending, 1 offline[\s\S]*do not repeat/);
  });

  it('widens without restarting the pilot, and only once that is running', async (t) => {
    const { mcp, stack, sent } = await serveFleet(t);
    const widen = { name: 'till', add_groups: ['rest'], timeout_seconds: 0 };
    stack.Status[2] = reports(3, 8);
    await mcp.fails('edge_stack_save', widen, /1 running \(1 only by report\), 1 pending[\s\S]*Wait/);
    stack.Status[2] = reports({ Type: 2, Error: 'port in use' });
    await mcp.fails('edge_stack_save', widen, /failed on shop-2: port in use/);
    assert.equal(sent(), undefined);
    await mcp.ok('edge_stack_save', { ...widen, force: true });
    assert.deepEqual([sent().EdgeGroups, sent().UpdateVersion], [[1, 2], false]);
  });

  it('refuses what would take the stack off devices by mistake, or could not run', async (t) => {
    const { mcp, portainer } = await serveFleet(t, { stack: { EdgeGroups: [1, 2] } });
    const refused = (args, pattern) => mcp.fails('edge_stack_save', { name: 'till', ...args }, pattern);
    await refused({ ...upgrade, remove_groups: ['rest'] }, /off 2 devices.*use pilot/);
    await refused({ remove_groups: ['pilot', 'rest'] }, /needs an edge group/);
    await refused({ add_groups: ['clusters'] }, /cannot run on shop-5/);
    await refused({ edits: [{ find: 'image:', replace: 'imag:' }] }, /would not deploy/);
    await refused({ content: TILL }, /needs base_revision/);
    await refused({ content: TILL, base_revision: 2 }, /now at version 3/);
    await refused({ name: 'til', redeploy: true }, /Nearest: till.*create: true/);
    await refused({ create: true, content: TILL, add_groups: ['pilot'] }, /already exists/);
    await refused(
      { ...fresh, content: TILL.replace('CANARY-till-password', '"[REDACTED]"') },
      /matches no stored value/,
    );
    await refused({ pilot: ['pilot'], set_env: ['DB_PASSWORD=x'] }, /does not go with set_env/);
    await refused({ ...upgrade, pilot: ['clusters'] }, /is not on shop-5/);
    await refused({ ...upgrade, pilot: ['shop-4'] }, /No pilot device can be reached/);
    assert.deepEqual(portainer.writes(), []);
  });

  it('previews a pilot with its device counts', async (t) => {
    const { mcp } = await serveFleet(t, { stack: { EdgeGroups: [1, 2] } });
    const { text } = await mcp.ok('edge_stack_save', { ...upgrade, pilot: ['rest', 'shop-1'], dry_run: true });
    assert.match(text, /till=shop\/till:4\.2 on 2 devices.*\nLeft out.*: shop-4\nPilot: shop-1, shop-3/);
  });

  it('answers alike for a right and a wrong guess at a password', async (t) => {
    const { mcp } = await serveFleet(t);
    const guess = async (value) =>
      (await mcp.ok('edge_stack_save', { name: 'till', set_env: { DB_PASSWORD: value }, dry_run: true })).all;
    assert.equal(await guess('CANARY-till-password'), await guess('CANARY-other-password'));
  });

  it('sends nothing when nothing changes, unless asked to deploy again', async (t) => {
    const { mcp, sent } = await serveFleet(t);
    assert.match(
      (await mcp.ok('edge_stack_save', { ...upgrade, images: ['till=shop/till:4.1'] })).text,
      /Nothing to change/,
    );
    assert.equal(sent(), undefined);
    await mcp.ok('edge_stack_save', { name: 'till', redeploy: true, timeout_seconds: 0 });
    assert.deepEqual([sent().UpdateVersion, sent().StackFileContent], [true, TILL]);
  });

  it('fails when Portainer answers 200 and keeps the old file', async (t) => {
    const { mcp } = await serveFleet(t, { routes: { 'PUT /edge_stacks/1': {} } });
    await mcp.fails('edge_stack_save', upgrade, /did not store the new version/);
  });

  it('says that a service which has left the file goes on running', async (t) => {
    const extra = '  old:\n    image: old:1\n';
    const { mcp } = await serveFleet(t, { file: TILL + extra });
    const { notes } = await mcp.ok('edge_stack_save', {
      name: 'till',
      edits: [{ find: extra, replace: '' }],
      dry_run: true,
    });
    assert.match(notes, /left running on the devices: old/);
  });

  it("writes a new stack's variables into its file on Community Edition, as text", async (t) => {
    const { mcp, sent } = await serveFleet(t);
    const content =
      'services:\n  a:\n    image: a:${TAG}\n    hostname: ${PORTAINER_EDGE_ID}\n    environment:\n      - NOTE=${NOTE}\n';
    await mcp.fails('edge_stack_save', { ...fresh, content }, /\$\{TAG\}.*unset/);
    await mcp.ok('edge_stack_save', { ...fresh, content, set_env: { TAG: '2', NOTE: 'a: $b #c' } });
    const expected = content.replace('${TAG}', '2').replace('NOTE=${NOTE}', () => '"NOTE=a: $$b #c"');
    assert.deepEqual([sent().StackFileContent, sent().EnvVars], [expected, undefined]);
  });

  it('deploys a manifest into the namespaces that it names', async (t) => {
    const { mcp, sent } = await serveFleet(t);
    const content = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: shop\n';
    await mcp.ok('edge_stack_save', { ...fresh, content, add_groups: ['clusters'] });
    assert.deepEqual([sent().DeploymentType, sent().UseManifestNamespaces], [1, true]);
    await mcp.ok('edge_stack_save', { name: 'fresh', redeploy: true, timeout_seconds: 0 });
    assert.deepEqual([sent().DeploymentType, sent().UseManifestNamespaces], [1, true]);
  });
});

describe('edge stacks on Business Edition, on constructed replies', () => {
  const settings = {
    Webhook: 'CANARY-webhook-token',
    Registries: [4],
    StaggerConfig: { StaggerOption: 2, DeviceNumber: 10 },
    DeployerOptions: { Prune: true, RemoveVolumes: true },
    PrePullImage: true,
    RetryDeploy: true,
    RetryPeriod: 600,
  };
  const EnvVars = [
    { name: 'TAG', value: '4.1' },
    { name: 'API_TOKEN', value: 'CANARY-api-token' },
  ];

  it('keeps the other variables and every setting', async (t) => {
    const file = TILL.replace('4.1', '${TAG}');
    const { mcp, sent } = await serveFleet(t, { file, stack: { ...settings, EnvVars }, routes: BUSINESS });
    assert.deepEqual(
      (await mcp.ok('edge_stack_list', { name: 'till' })).json.env.map(({ name }) => name),
      ['TAG', 'API_TOKEN'],
    );
    await mcp.ok('edge_stack_save', upgrade);
    assert.deepEqual(sent(), {
      ...settings,
      EnvVars: [{ name: 'TAG', value: '4.2' }, EnvVars[1]],
      StackFileContent: file,
      EdgeGroups: [1],
      DeploymentType: 0,
      UseManifestNamespaces: false,
      UpdateVersion: true,
    });
    assert.match(
      (await mcp.ok('edge_stack_delete', { name: 'till', dry_run: true })).text,
      /2 devices[\s\S]*volumes go too/,
    );
  });

  it("stores a new stack's variables apart from its file", async (t) => {
    const { mcp, sent } = await serveFleet(t, { routes: BUSINESS });
    const content = TILL.replace('4.1', '${TAG}');
    await mcp.ok('edge_stack_save', { ...fresh, content, set_env: ['TAG=4.1'] });
    assert.deepEqual([sent().StackFileContent, sent().EnvVars], [content, [EnvVars[0]]]);
  });

  it('leaves alone a stack that follows git or belongs to an update schedule', async (t) => {
    const { mcp, stack, portainer } = await serveFleet(t, {
      stack: { GitConfig: { URL: 'https://git.example.com/till' } },
    });
    await mcp.fails('edge_stack_save', upgrade, /follows https:\/\/git\.example\.com\/till/);
    stack.EdgeUpdateID = 2;
    await mcp.fails('edge_stack_delete', { name: 'till' }, /update schedule/);
    assert.deepEqual(portainer.writes(), []);
  });
});

describe('on newer versions', () => {
  it('sends back the fields that it does not know', async (t) => {
    const stack = { DeployerOptions: { KubernetesPrune: false }, LaterSetting: { on: true } };
    const { mcp, sent } = await serveFleet(t, { stack });
    await mcp.ok('edge_stack_save', upgrade);
    assert.deepEqual([sent().DeployerOptions, sent().LaterSetting], Object.values(stack));
  });

  it('does not detach a stack that shows its git source only as a workflow', async (t) => {
    const { mcp } = await serveFleet(t, { stack: { WorkflowID: 4 } });
    await mcp.fails('edge_stack_save', upgrade, /follows a git source/);
  });
});
