import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { BUSINESS, role, serveAdmin } from '../../support/admin-fake.ts';
import { environment, reply } from '../../support/fake-portainer.ts';

const granted = () => ({
  endpoints: [environment(1, 'prod', { UserAccessPolicies: { 2: role(1), 3: role(4) } }), environment(2, 'staging')],
});

describe('roles', () => {
  it('on Community Edition, refuses a limited role and reports a stored one as full access', async (t) => {
    const { mcp, sent } = await serveAdmin(t, granted(), { 'GET /roles': BUSINESS['GET /roles'] });
    await mcp.fails(
      'access_save',
      { environments: ['staging'], add_users: ['bob'], role: 'Read-only user' },
      /needs Portainer Business/,
    );
    assert.deepEqual(sent(), []);
    assert.equal((await mcp.ok('access_list', { user: 'bob' })).rows[0].role, 'standard');
  });

  it("on Business, grants the role named and keeps everyone else's", async (t) => {
    const { mcp, db } = await serveAdmin(t, granted(), BUSINESS);
    const { text, notes } = await mcp.ok('access_save', {
      environments: ['prod', 'staging'],
      add_users: ['ann'],
      role: 'read_only',
    });
    assert.deepEqual(
      db.endpoints.map((each) => each.UserAccessPolicies),
      [{ 2: role(4), 3: role(4) }, { 2: role(4) }],
    );
    assert.match(text, /ann: Environment administrator → Read-only user/);
    assert.match(notes, /staging \(direct as Read-only user\)/);
  });

  it('on Business, guesses no role, and changes no target if one would be refused', async (t) => {
    const { mcp, sent } = await serveAdmin(t, granted(), BUSINESS);
    await mcp.fails(
      'access_save',
      { environments: ['prod', 'staging'], add_users: ['ann'], remove_users: ['bob'] },
      /needs a role.*Read-only user/,
    );
    assert.deepEqual(sent(), []);
  });

  it('on Business, lists access that comes from a policy', async (t) => {
    const effective = [{ endpointId: 2, endpointName: 'staging', policyName: 'auditors', roleName: 'Helpdesk' }];
    const { mcp } = await serveAdmin(t, {}, { ...BUSINESS, 'GET /users/3/effective-access': effective });
    const { rows } = await mcp.ok('access_list', { user: 'bob' });
    assert.deepEqual(rows, [{ kind: 'environment', name: 'staging', granted_to: 'policy auditors', role: 'Helpdesk' }]);
  });

  it('on Business, grants a namespace through its own route', async (t) => {
    const policies = { shop: { UserAccessPolicies: { 2: role(0) } } };
    const { mcp, sent } = await serveAdmin(
      t,
      { endpoints: [environment(1, 'cluster', { Type: 6 })] },
      {
        ...BUSINESS,
        'GET /endpoints/1/kubernetes/api/v1/namespaces': { items: [{ metadata: { name: 'shop' } }] },
        'GET /endpoints/1/kubernetes/api/v1/namespaces/portainer/configmaps/portainer-config': () => ({
          data: { NamespaceAccessPolicies: JSON.stringify(policies) },
        }),
        'PUT /endpoints/1/pools/shop/access': () => {
          policies.shop.UserAccessPolicies[3] = role(0);
          return reply(204);
        },
      },
    );
    const { notes } = await mcp.ok('access_save', { namespace: 'shop', add_users: ['bob'] });
    assert.match(notes, /bob does not reach cluster, so this has no effect.*environments \["cluster"\] and add_users/);
    assert.deepEqual(sent()[0][1], { UsersToAdd: [3], UsersToRemove: [], TeamsToAdd: [], TeamsToRemove: [] });
  });
});

describe('access_save', () => {
  it('refuses what is misnamed or does not fit, before any write', async (t) => {
    const { mcp, sent } = await serveAdmin(t, { registries: [{ Id: 1, Name: 'hub' }] });
    const add_users = ['ann'];
    for (const [args, pattern] of [
      [{ environments: ['prod', 'stagin'], add_users }, /Nearest: staging/],
      [{ environments: ['prod'], add_users: ['an'] }, /No user is named/],
      [{ environments: ['prod'], add_users, remove_users: ['ANN'] }, /both added and removed/],
      [{ environments: ['prod'] }, /No change was named/],
      [{ add_users }, /Nothing was named/],
      [{ environments: ['prod'], public: true }, /takes no public/],
      [{ registry: 'hub', add_users }, /Name them in environments/],
      [{ registry: 'hub', environments: ['prod'], add_users, role: 'read-only' }, /takes no role/],
      [{ registry: 'hub', stack: 'web', add_users }, /Only one of/],
    ]) {
      await mcp.fails('access_save', args, pattern);
    }
    assert.deepEqual(sent(), []);
  });

  it('says when a revoked user still gets in through a team', async (t) => {
    const endpoint_groups = [{ Id: 1, Name: 'all', TeamAccessPolicies: { 1: role(0) } }];
    const { mcp } = await serveAdmin(t, { ...granted(), endpoint_groups });
    const { notes } = await mcp.ok('access_save', { environment: 'prod', remove_users: ['ann'] });
    assert.match(notes, /ann now reaches prod \(team ops in group all\)/);
  });

  it('names what was done before a failure', async (t) => {
    const { mcp } = await serveAdmin(t, {}, { 'PUT /endpoints/2': reply(500, { message: 'disk full' }) });
    await mcp.fails(
      'access_save',
      { environments: ['prod', 'staging'], add_teams: ['ops'] },
      /disk full[\s\S]*Done before that: environment prod/,
    );
  });

  it('keeps the entry of a deleted user until its id is named', async (t) => {
    const { mcp, db } = await serveAdmin(t, {
      endpoints: [environment(1, 'prod', { UserAccessPolicies: { 9: role(0) } })],
    });
    await mcp.ok('access_save', { environments: ['prod'], add_users: ['ann'] });
    assert.deepEqual(
      (await mcp.ok('access_list')).rows.map((row) => row.granted_to),
      ['user ann', 'user id 9'],
    );
    await mcp.ok('access_save', { environments: ['prod'], remove_users: ['9'] });
    assert.deepEqual(db.endpoints[0].UserAccessPolicies, { 2: role(0) });
  });
});

describe('user_delete', () => {
  it('loses no entry when Portainer refuses the deletion', async (t) => {
    const { mcp, sent } = await serveAdmin(t, granted(), { 'DELETE /users/2': reply(403, { message: 'no' }) });
    await mcp.fails('user_delete', { name: 'ann' }, /Access denied/);
    assert.deepEqual(
      sent().map(([line]) => line),
      ['DELETE /users/2'],
    );
  });

  it('goes on past a host that is down, and does not claim to have looked there', async (t) => {
    const { mcp, db } = await serveAdmin(t, granted(), { 'GET /endpoints/2/docker/containers/json': reply(502, {}) });
    const { text, notes } = await mcp.ok('user_delete', { name: 'ann' });
    assert.deepEqual(db.endpoints[0].UserAccessPolicies, { 3: role(4) });
    assert.match(text, /where Portainer could look/);
    assert.match(notes, /Not searched.*staging/);
  });

  it('is an error when an entry stays', async (t) => {
    const { mcp } = await serveAdmin(t, granted(), { 'PUT /endpoints/1': reply(500, { message: 'disk full' }) });
    await mcp.fails(
      'user_delete',
      { name: 'ann' },
      /Deleted user ann, but entries remain on: environment prod.*disk full/,
    );
  });

  it('takes the user off volumes, templates and git sources', async (t) => {
    const control = (Id) => ({ Id, Public: false, UserAccesses: [{ UserId: 2 }, { UserId: 3 }] });
    const controls = { 7: control(7), 8: control(8) };
    const volume = { Name: 'data', Portainer: { ResourceControl: controls[7] } };
    const source = { id: 1, name: 'infra', type: 'git', access: { users: [2], teams: [1] } };
    const { mcp, sent } = await serveAdmin(
      t,
      {
        endpoints: [environment(1, 'prod')],
        custom_templates: [{ Id: 1, Title: 'wiki', ResourceControl: controls[8] }],
      },
      {
        'GET /endpoints/1/docker/volumes': { Volumes: [volume] },
        'GET /endpoints/1/docker/volumes/data': volume,
        'PUT /resource_controls/:id': ({ params, body }) =>
          Object.assign(controls[params.id], { UserAccesses: body.Users.map((UserId) => ({ UserId })) }),
        'GET /gitops/sources': [source],
        'GET /gitops/sources/1': source,
        'PUT /gitops/sources/1/access': ({ body }) => ({
          ...Object.assign(source, { access: body }),
          Password: 'CANARY-git',
        }),
      },
    );
    assert.match(
      (await mcp.ok('user_delete', { name: 'ann' })).text,
      /template wiki, git source infra, volume data on prod/,
    );
    const owners = { Users: [3], Teams: [], Public: false, AdministratorsOnly: false };
    assert.deepEqual(
      sent()
        .slice(1)
        .map(([, body]) => body),
      [owners, { public: false, users: [], teams: [1] }, owners],
    );
  });

  it("refuses the caller, and Portainer's first administrator", async (t) => {
    const users = [
      { Id: 1, Username: 'admin', Role: 1 },
      { Id: 2, Username: 'ann', Role: 1 },
    ];
    const { mcp, sent } = await serveAdmin(t, { users }, { 'GET /users/me': users[1] });
    await mcp.fails('user_delete', { name: 'ann' }, /owns the key/);
    await mcp.fails('user_delete', { name: 'admin' }, /first administrator/);
    assert.deepEqual(sent(), []);
  });
});
