// These add environments that every other test would see, change settings, and pause Portainer for a backup.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { describe, it } from 'node:test';
import {
  connect,
  idsIn,
  makeEnvironment,
  makeGroup,
  makeRegistry,
  makeTag,
  makeTeam,
  makeUser,
  PASSWORD,
  policies,
  reserve,
  stackBody,
  stored,
} from '../../support/admin.ts';
import {
  agent,
  api,
  cluster,
  dockerApi,
  eventually,
  hostWide,
  kubernetesApi,
  PORTAINER_URL,
  socket,
  standardUser,
  uniqueName,
} from '../../support/live.ts';

const inspect = ({ Id }) => api('GET', `/endpoints/${Id}?excludeSnapshot=true`);
const grant = ({ Id }, body) => api('PUT', `/endpoints/${Id}`, body);
const onSocket = { skip: hostWide.skip || !socket?.URL.startsWith('unix://') };

describe('environments', onSocket, () => {
  it('adds, renames, tags, moves, snapshots and deletes one, keeping all else', async (t) => {
    const [mcp, name] = [await connect(t), reserve(t, '/endpoints', 'env')];
    const [a, b, group, user] = [await makeTag(t), await makeTag(t), await makeGroup(t), await makeUser(t)];
    const url = socket.URL.replace('unix://', '');
    await mcp.ok('environment_save', {
      name,
      create: true,
      type: 'socket',
      url,
      public_url: 'shop.invalid',
      add_tags: [a.Name],
    });
    const environment = await stored('/endpoints', name);
    await grant(environment, { UserAccessPolicies: policies(user) });
    const before = await inspect(environment);

    await mcp.ok('environment_save', { name, new_name: `${name}-2`, group: group.Name, add_tags: [b.Name] });
    const changed = { Name: `${name}-2`, GroupId: group.Id, TagIds: [a.ID, b.ID] };
    assert.deepEqual(await inspect(environment), { ...before, ...changed });
    assert.equal((await mcp.ok('environment_snapshot', { environment: `${name}-2` })).rows[0].health, 'up');

    await mcp.fails('environment_save', { name: `${name}-2`, url: `${url}.${name}` }, /cannot reach it/);
    const { rows } = await mcp.fails('environment_snapshot', {}, /down/);
    assert.deepEqual([rows[0].name, rows[0].health], [`${name}-2`, 'down']);
    await mcp.ok('environment_delete', { name: `${name}-2` });
    assert.equal(await stored('/endpoints', `${name}-2`), undefined);
  });

  it('adds an agent, and keeps its TLS settings on a rename', { skip: !agent }, async (t) => {
    const [mcp, name] = [await connect(t), reserve(t, '/endpoints', 'agent')];
    await mcp.ok('environment_save', { name, create: true, type: 'agent', url: agent.URL.replace('tcp://', '') });
    await mcp.ok('environment_save', { name, new_name: `${name}-2` });
    const added = await stored('/endpoints', `${name}-2`);
    assert.deepEqual([added.Type, added.URL, added.TLSConfig], [2, agent.URL, agent.TLSConfig]);
    assert.ok((await dockerApi(added)('GET', '/info')).ID);
  });

  it('adds an edge device whose install command can check in, and shows its key once', async (t) => {
    const [mcp, name] = [await connect(t), reserve(t, '/endpoints', 'edge')];
    const url = PORTAINER_URL.replace('localhost', '127.0.0.1');
    const { text } = await mcp.ok('environment_save', {
      name,
      create: true,
      type: 'edge',
      url,
      public_url: 'till.invalid',
    });
    const [, id, key] = /EDGE_ID=(\S+) -e EDGE_KEY=(\S+)/.exec(text);
    const device = await stored('/endpoints', name);
    assert.deepEqual([device.Type, device.EdgeKey, device.PublicURL], [4, key, 'till.invalid']);
    await api('GET', `/endpoints/${device.Id}/edge/status`, undefined, {
      'x-portaineragent-edgeid': id,
      'portainer-agent-platform': '1',
    });
    await eventually(async () => assert.equal((await inspect(device)).Heartbeat, true), 10);

    const renamed = await mcp.ok('environment_save', { name, new_name: `${name}-2` });
    assert.ok(!renamed.all.includes(key) && !renamed.all.includes(id));
    assert.equal((await inspect(device)).EdgeID, id);
    await mcp.fails('environment_snapshot', { environment: `${name}-2` }, /edge/);
  });

  it("keeps a group's and a tag's other environments, also under simultaneous calls", async (t) => {
    const mcp = await connect(t);
    const [a, b] = [await makeEnvironment(t, socket), await makeEnvironment(t, socket)];
    const [x, y, user, name] = [
      await makeTag(t),
      await makeTag(t),
      await makeUser(t),
      reserve(t, '/endpoint_groups', 'group'),
    ];
    await mcp.ok('environment_group_save', { name, create: true, add_environments: [a.Name] });
    await Promise.all([
      mcp.ok('environment_group_save', { name, add_environments: [b.Name] }),
      mcp.ok('tag_save', { name: x.Name, add_environments: [a.Name, b.Name] }),
      mcp.ok('environment_save', { name: b.Name, add_tags: [y.Name] }),
      mcp.ok('access_save', { environments: [b.Name], add_users: [user.Username] }),
    ]);
    const [{ Id }, after] = [await stored('/endpoint_groups', name), await inspect(b)];
    assert.deepEqual([(await inspect(a)).GroupId, after.GroupId], [Id, Id]);
    assert.deepEqual([new Set(after.TagIds), idsIn(after.UserAccessPolicies)], [new Set([x.ID, y.ID]), [user.Id]]);

    await mcp.ok('environment_group_save', { name, remove_environments: [a.Name] });
    await mcp.ok('tag_save', { name: x.Name, remove_environments: [b.Name] });
    const [first, second] = [await inspect(a), await inspect(b)];
    assert.deepEqual([first.GroupId, first.TagIds, second.GroupId, second.TagIds], [1, [x.ID], Id, [y.ID]]);
  });
});

describe('access', onSocket, () => {
  it('refuses a read-only role on Community Edition, and grants without touching others', async (t) => {
    const [mcp, user, other] = [await connect(t), await standardUser(t), await makeUser(t)];
    const [team, staging] = [await makeTeam(t), [await makeEnvironment(t, socket), await makeEnvironment(t, socket)]];
    for (const each of staging)
      await grant(each, { UserAccessPolicies: policies(other), TeamAccessPolicies: policies(team) });
    const [asUser, registry] = [await connect(t, user.apiKey), await makeRegistry(t)];
    const request = { environments: staging.map(({ Name }) => Name), add_users: [user.Username] };

    await mcp.fails('access_save', { ...request, role: 'read-only' }, /needs Portainer Business/);
    await mcp.ok('access_save', { ...request, dry_run: true });
    assert.match((await asUser.ok('environment_list')).all, /sees no environment/);

    assert.match((await mcp.ok('access_save', request)).notes, /now reaches .*\(direct\)/);
    assert.equal((await asUser.ok('environment_list')).rows.length, 2);
    await mcp.ok('access_save', { ...request, registry: registry.Name });
    assert.equal((await asUser.ok('registry_list', { environment: staging[0].Name })).rows[0].name, registry.Name);
    await asUser.fails('environment_save', { name: staging[0].Name, public_url: 'x.invalid' }, /Access denied/);

    await mcp.ok('access_save', { environments: request.environments, remove_users: [user.Username] });
    for (const each of await Promise.all(staging.map(inspect))) {
      assert.deepEqual([each.UserAccessPolicies, each.TeamAccessPolicies], [policies(other), policies(team)]);
    }
  });

  it('shows every way in of a user who leaves, and leaves no entry behind', async (t) => {
    const [mcp, user, other] = [await connect(t), await standardUser(t), await makeUser(t)];
    const stack = uniqueName('theirs');
    let removeStack = () => {};
    t.after(() => removeStack());
    const [team, environment] = [await makeTeam(t, user), await makeEnvironment(t, socket)];
    const group = await makeGroup(t, { AssociatedEndpoints: [environment.Id] });
    await grant(environment, { UserAccessPolicies: policies(user, other) });
    await mcp.ok('access_save', { groups: [group.Name], add_users: [user.Username], add_teams: [team.Name] });
    const asUser = { 'x-api-key': user.apiKey };
    const { Id } = await api(
      'POST',
      `/stacks/create/standalone/string?endpointId=${environment.Id}`,
      stackBody(stack),
      asUser,
    );
    removeStack = () => api('DELETE', `/stacks/${Id}?endpointId=${environment.Id}`);
    await eventually(async () => assert.equal((await api('GET', `/stacks/${Id}`)).Status, 1));

    const { rows, notes } = await mcp.ok('access_list', { user: user.Username });
    const ways = rows.filter(({ kind }) => kind === 'environment').map((row) => [row.granted_to, row.through_group]);
    assert.deepEqual(ways, [
      [`user ${user.Username}`, ''],
      [`user ${user.Username}`, group.Name],
      [`team ${team.Name}`, group.Name],
    ]);
    assert.deepEqual(
      rows.filter(({ kind }) => kind === 'stack').map(({ name }) => name),
      [stack],
    );
    assert.match(notes, /test \(id \d+\)/);

    await mcp.ok('user_delete', { name: user.Username, dry_run: true });
    assert.deepEqual(idsIn((await inspect(environment)).UserAccessPolicies), [user.Id, other.Id]);
    assert.match((await mcp.ok('user_delete', { name: user.Username })).text, /no access entry remains/);
    assert.deepEqual((await inspect(environment)).UserAccessPolicies, policies(other));
    const after = await api('GET', `/endpoint_groups/${group.Id}`);
    assert.deepEqual([idsIn(after.UserAccessPolicies), idsIn(after.TeamAccessPolicies)], [[], [team.Id]]);
    const { Status, ResourceControl } = await api('GET', `/stacks/${Id}`);
    assert.deepEqual([Status, ResourceControl.UserAccesses, ResourceControl.AdministratorsOnly], [1, [], true]);
    await assert.rejects(api('GET', '/users/me', undefined, asUser), { status: 401 });
  });
});

describe('access on Kubernetes', { skip: hostWide.skip || !cluster }, () => {
  it('grants a namespace and a registry, keeps the password, and cleans up after a user', async (t) => {
    const [mcp, k8s, namespace] = [await connect(t), kubernetesApi(cluster), uniqueName('ns')];
    const [registry, user, team] = [await makeRegistry(t), await standardUser(t), await makeTeam(t)];
    await k8s('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
    t.after(() => k8s('DELETE', `/api/v1/namespaces/${namespace}`));
    const [environments, before] = [[cluster.Name], await inspect(cluster)];
    t.after(() => grant(cluster, { UserAccessPolicies: before.UserAccessPolicies ?? {} }));
    const listPods = () => k8s('GET', `/api/v1/namespaces/${namespace}/pods`, undefined, { 'x-api-key': user.apiKey });
    const granted = async () =>
      JSON.parse(
        (await k8s('GET', '/api/v1/namespaces/portainer/configmaps/portainer-config')).data.NamespaceAccessPolicies,
      )[namespace];

    await mcp.ok('access_save', { environments, add_users: [user.Username] });
    await assert.rejects(listPods(), { status: 403 });
    await mcp.ok('access_save', { environments, namespace, add_teams: [team.Name] });
    await mcp.ok('access_save', { environments, namespace, add_users: [user.Username] });
    assert.deepEqual(await granted(), { UserAccessPolicies: policies(user), TeamAccessPolicies: policies(team) });
    await eventually(listPods, 15);
    await mcp.ok('user_delete', { name: user.Username });
    assert.deepEqual(idsIn((await granted()).UserAccessPolicies), []);

    await eventually(() => k8s('GET', `/api/v1/namespaces/${namespace}/serviceaccounts/default`), 15);
    await mcp.ok('registry_save', { name: registry.Name, username: 'other' });
    await mcp.ok('access_save', { environments, registry: registry.Name, add_namespaces: [namespace] });
    const { data } = await k8s('GET', `/api/v1/namespaces/${namespace}/secrets/registry-${registry.Id}`);
    const [login] = Object.values(JSON.parse(atob(data['.dockerconfigjson'])).auths);
    assert.deepEqual([login.username, login.password], ['other', PASSWORD]);
    await mcp.ok('access_save', { environments, registry: registry.Name, remove_namespaces: [namespace] });
    assert.deepEqual((await stored('/registries', registry.Name)).RegistryAccesses[cluster.Id].Namespaces, []);
  });
});

describe('settings and backup', hostWide, () => {
  it('changes one setting inside a section, and keeps the rest', async (t) => {
    const [mcp, original] = [await connect(t), await api('GET', '/settings')];
    const { LDAPSettings, OAuthSettings, BlackListedLabels, EdgeAgentCheckinInterval } = original;
    t.after(() =>
      api('PUT', '/settings', {
        LDAPSettings,
        OAuthSettings,
        BlackListedLabels: BlackListedLabels ?? [],
        EdgeAgentCheckinInterval,
      }),
    );
    const SearchSettings = [{ BaseDN: 'dc=a', Filter: '(x=y)', UserNameAttribute: 'uid' }];
    await api('PUT', '/settings', {
      LDAPSettings: { ...LDAPSettings, URL: 'ldap.invalid:389', SearchSettings },
      OAuthSettings: { ...OAuthSettings, ClientID: 'mcptest', Scopes: 'openid' },
      BlackListedLabels: [{ name: 'mcptest-a', value: '1' }],
    });
    const expected = await api('GET', '/settings');

    const values =
      'LDAPSettings:\n  SearchSettings: [{BaseDN: dc=b}]\nOAuthSettings: {Scopes: email}\nEdgeAgentCheckinInterval: 6';
    await mcp.ok('settings_save', { values, add_hidden_labels: ['mcptest-b=2'] });
    expected.LDAPSettings.SearchSettings[0].BaseDN = 'dc=b';
    expected.OAuthSettings.Scopes = 'email';
    expected.EdgeAgentCheckinInterval = 6;
    expected.BlackListedLabels.push({ name: 'mcptest-b', value: '2' });
    assert.deepEqual(await api('GET', '/settings'), expected);
  });

  it('writes a whole backup to a new owner-only file', async (t) => {
    const mcp = await connect(t);
    const pathIn = ({ text }) => /backup to (\S+)/.exec(text)[1];
    const plain = pathIn(await mcp.ok('backup'));
    assert.match(execFileSync('tar', ['tzf', plain], { stdio: 'pipe' }).toString(), /portainer\.db/);
    const sealed = pathIn(await mcp.ok('backup', { password: PASSWORD }));
    for (const path of [plain, sealed]) assert.equal(statSync(path).mode & 0o777, 0o600);
  });
});
