// Portainer 2.44, 2.45 and 3.0, on replies constructed from their source, API description and Terraform provider.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { BUSINESS, serveAdmin } from '../support/admin-fake.ts';
import { reply } from '../support/fake-portainer.ts';
import { pollingOf } from '../support/world/git.ts';
import { serveWorld } from '../support/world/index.ts';
import { BLOG_REPOSITORY, FRESH_REPOSITORY } from '../support/world/seed.ts';

async function serveAt(t, version) {
  const served = await serveWorld(t, { version });
  const { state } = served.world;
  const stack = (name) => state.stacks.find(({ Name }) => Name === name);
  const sent = (path) => served.portainer.writes().findLast((each) => path.test(each.path))?.body;
  return { ...served, stack, sent, polling: (name) => pollingOf(state, stack(name)) };
}

const blog = { stack: 'blog' };
const sibling = { stack: 'wiki', environment: 'local', repository: BLOG_REPOSITORY, file_path: 'other.yml' };

for (const version of ['2.39', '2.43', '2.44', '2.45', '3.0'])
  it(`auto_update starts and stops the polling on ${version}, and keeps the webhook`, async (t) => {
    const { mcp, stack, polling } = await serveAt(t, version);
    const { Webhook } = stack('blog').AutoUpdate;
    const shown = async () => (await mcp.ok('stack_inspect', blog)).json.git.auto_update;
    assert.match((await mcp.ok('stack_update', { ...blog, auto_update: '300s' })).text, /auto_update: off -> 5m/);
    assert.deepEqual([polling('blog'), await shown()], ['5m', '5m']);
    await mcp.ok('stack_update', { ...blog, set_env: ['MODE=other'] });
    assert.equal(polling('blog'), '5m');
    assert.match((await mcp.ok('stack_update', { ...blog, auto_update: 'off' })).all, /5m -> off.*webhook still/s);
    assert.deepEqual([polling('blog'), await shown(), stack('blog').AutoUpdate.Webhook], ['off', 'off', Webhook]);
    await mcp.ok('stack_deploy', {
      stack: 'fresh',
      environment: 'local',
      repository: FRESH_REPOSITORY,
      auto_update: '1h',
    });
    assert.equal(polling('fresh'), '1h');
  });

describe('polling by source', () => {
  /** As the upgrade leaves a stack that was polled. */
  async function upgraded(t) {
    const served = await serveAt(t, '2.45');
    const record = served.stack('blog');
    served.world.state.sources.find(({ id }) => id === record.git.sourceId).interval = '1h0m0s';
    record.AutoUpdate = { Interval: '', Webhook: '', ForcePullImage: true };
    return served;
  }

  it("shows the source's interval, keeps the force flags through a save, and can be switched off", async (t) => {
    const { mcp, stack, polling } = await upgraded(t);
    assert.equal((await mcp.ok('stack_inspect', blog)).json.git.auto_update, '1h0m0s');
    await mcp.ok('stack_update', { ...blog, auto_update: '60m' });
    assert.deepEqual([polling('blog'), stack('blog').AutoUpdate.ForcePullImage], ['1h0m0s', true]);
    await mcp.ok('stack_update', { ...blog, auto_update: 'off' });
    assert.equal(polling('blog'), 'off');
  });

  it('does not believe an interval that is left on the stack', async (t) => {
    const { mcp, stack, polling } = await serveAt(t, '2.45');
    stack('blog').AutoUpdate.Interval = '5m';
    assert.equal((await mcp.ok('stack_inspect', blog)).json.git.auto_update, 'off');
    await mcp.ok('stack_update', { ...blog, auto_update: '5m' });
    assert.equal(polling('blog'), '5m');
  });

  it("never changes another stack's polling, which git_source_save does for all", async (t) => {
    const { mcp, portainer, polling } = await upgraded(t);
    await mcp.fails('stack_deploy', { ...sibling, auto_update: 'off' }, /also applies to blog/);
    assert.match((await mcp.ok('stack_deploy', sibling)).notes, /polled every 1h0m0s/);
    const changes = () => portainer.writes().filter(({ path }) => !path.endsWith('/preview')).length;
    const before = changes();
    for (const dry_run of [true, false])
      await mcp.fails('stack_update', { ...blog, auto_update: 'off', dry_run }, /applies to wiki.*git_source_save/s);
    await mcp.fails('stack_deploy', { ...sibling, auto_update: '5m' }, /has another auto_update/);
    assert.equal(changes(), before);
    assert.match((await mcp.ok('git_source_save', { name: 'blog', auto_update: 'off' })).notes, /the 2 stacks/);
    assert.deepEqual([polling('blog'), polling('wiki')], ['off', 'off']);
  });

  it('says so when a new stack lands on a shared source by its login', async (t) => {
    const { mcp, polling } = await serveAt(t, '2.45');
    const own = { ...sibling, git_token: 'CANARY-git-token' };
    await mcp.ok('stack_deploy', own);
    await mcp.fails(
      'stack_deploy',
      { ...own, stack: 'twin', auto_update: '5m' },
      /deployed, but auto_update was not set/,
    );
    assert.equal(polling('wiki'), 'off');
  });

  it('is put back when the deploy fails', async (t) => {
    const { mcp, portainer, polling } = await upgraded(t);
    portainer.routes['PUT /stacks/:id/git/redeploy'] = reply(500, { message: 'no space left' });
    await mcp.fails('stack_update', { ...blog, auto_update: '5m', set_env: ['MODE=other'] }, /no space left/);
    assert.equal(polling('blog'), '1h0m0s');
  });

  it('is an error when the source does not take the interval, or may not be changed', async (t) => {
    const { mcp, portainer, sent } = await upgraded(t);
    portainer.routes['PUT /gitops/sources/:id'] = {};
    await mcp.fails('stack_update', { ...blog, auto_update: 'off' }, /did not store: auto_update/);
    await mcp.fails('git_source_save', { name: 'blog', auto_update: '5m' }, /did not store: auto_update/);
    portainer.routes['PUT /gitops/sources/:id'] = reply(403, { message: 'Not enough permissions to update source' });
    await mcp.fails('stack_update', { ...blog, auto_update: 'off' }, /Not enough permissions/);
    assert.equal(sent(/\/git$/), undefined);
  });

  it('saves the variables of a stopped stack, which is not polled', async (t) => {
    const { mcp, stack } = await upgraded(t);
    await mcp.ok('stack_control', { ...blog, action: 'stop' });
    assert.match((await mcp.ok('stack_update', { ...blog, set_env: ['MODE=other'] })).text, /stays stopped/);
    assert.equal(stack('blog').Status, 2);
  });

  it("lists a source's stacks, and keeps a source that has some", async (t) => {
    const { mcp } = await upgraded(t);
    const { json } = await mcp.ok('git_source_list', { name: 'blog' });
    assert.deepEqual([json.stacks, json.auto_update], [['blog'], '1h0m0s']);
    await mcp.fails('git_source_delete', { name: 'blog', dry_run: true }, /used by stack blog/);
  });

  it('does not exist before 2.44', async (t) => {
    const { mcp } = await serveAt(t, '2.43');
    await mcp.fails('git_source_save', { name: 'blog', auto_update: '5m' }, /each stack has its own/);
  });
});

it('a git setting that did not take is an error', async (t) => {
  const { mcp, portainer } = await serveAt(t, '2.43');
  portainer.routes['POST /stacks/:id/git'] = {};
  await mcp.fails('stack_update', { ...blog, auto_update: '5m' }, /did not store: auto_update/);
  await mcp.fails('webhook_save', { ...blog, rotate: true }, /did not store: webhook/);
});

it("a stack's options and unknown fields go back, under the names that requests have for them", async (t) => {
  const { mcp, world, stack, sent } = await serveAt(t, '3.0');
  Object.assign(stack('blog'), { Option: { Prune: true, HelmAtomic: true }, LaterSetting: [1] });
  await mcp.ok('stack_update', { ...blog, auto_update: '5m' });
  const { Prune, Atomic, LaterSetting } = sent(/\/git$/);
  assert.deepEqual([Prune, Atomic, LaterSetting], [true, true, [1]]);

  const record = world.state.stacks.find(({ Type }) => Type === 3);
  record.Option = { Prune: false, KubernetesPrune: false, KubernetesForceApply: true };
  await mcp.ok('stack_update', { stack: record.Name });
  assert.deepEqual([sent(/stacks\/\d+$/).Prune, sent(/stacks\/\d+$/).KubernetesForceApply], [undefined, true]);
  await mcp.ok('stack_delete', { stack: record.Name, data: 'discard' });
  await mcp.ok('stack_rollback', { stack: record.Name });
  assert.deepEqual([sent(/create/).Prune, sent(/create/).ForceApply], [false, true]);
});

describe('role 3', () => {
  const users = () => [
    { Id: 1, Username: 'admin', Role: 1 },
    { Id: 2, Username: 'ann', Role: 3 },
  ];

  it('is an edge administrator, and stays one until the role is changed', async (t) => {
    const { mcp, db } = await serveAdmin(t, { users: users() }, BUSINESS);
    assert.equal((await mcp.ok('user_list')).rows.find(({ name }) => name === 'ann').role, 'edge administrator');
    assert.match((await mcp.ok('access_list', { user: 'ann' })).notes, /ann is an edge administrator/);
    await mcp.ok('user_save', { name: 'ann', new_name: 'anna' });
    assert.equal(db.users[1].Role, 3);
    assert.match((await mcp.ok('user_save', { name: 'anna', role: 'standard' })).text, /edge administrator → standard/);
    assert.equal(db.users[1].Role, 2);
  });

  it('is given after the user is made, and only on Business Edition', async (t) => {
    const eve = { name: 'eve', create: true, role: 'edge_administrator', password: 'CANARY-long-enough' };
    const { mcp, sent } = await serveAdmin(t, {}, BUSINESS);
    await mcp.ok('user_save', eve);
    assert.deepEqual(
      sent().map(([, body]) => body.Role),
      [2, 3],
    );
    await (await serveAdmin(t)).mcp.fails('user_save', eve, /Only Business Edition/);
  });
});

describe('a save that Portainer stores in part', () => {
  const tags = [
    { ID: 1, Name: 'a' },
    { ID: 2, Name: 'b' },
  ];
  async function storing(t, change) {
    const { mcp, db, portainer } = await serveAdmin(t, { tags });
    db.endpoints[0].PublicURL = 'prod.example';
    portainer.routes['PUT /endpoints/:id'] = () => Object.assign(db.endpoints[0], change);
    return mcp;
  }

  it('fails for a list that lacks a member', async (t) => {
    const mcp = await storing(t, { TagIds: [1] });
    await mcp.fails('environment_save', { name: 'prod', add_tags: ['a', 'b'] }, /did not store: tags/);
  });

  it('fails for a setting that was erased on the way', async (t) => {
    const mcp = await storing(t, { Name: 'live', PublicURL: '' });
    await mcp.fails('environment_save', { name: 'prod', new_name: 'live' }, /did not store: public_url/);
  });

  it('accepts that an ECR registry loses its region with its login', async (t) => {
    const ecr = { Id: 1, Name: 'aws', Type: 7, URL: 'ecr.test', Authentication: true, Ecr: { Region: 'eu-west-1' } };
    const forget = () => Object.assign(ecr, { Authentication: false, Ecr: { Region: '' } });
    const { mcp } = await serveAdmin(t, { registries: [ecr] }, { 'PUT /registries/:id': forget });
    assert.match((await mcp.ok('registry_save', { name: 'aws', anonymous: true })).text, /region/);
  });

  it("accepts Portainer's own spelling", async (t) => {
    const mcp = await storing(t, { PublicURL: 'live.example' });
    assert.match((await mcp.ok('environment_save', { name: 'prod', public_url: 'LIVE.example' })).text, /live.example/);
  });
});
