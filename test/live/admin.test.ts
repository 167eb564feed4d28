import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import {
  connect,
  makeRegistry,
  makeTag,
  makeTeam,
  makeUser,
  PASSWORD,
  policies,
  reserve,
  stackBody,
  stored,
} from '../support/admin.ts';
import { startGitServer } from '../support/git-server.ts';
import {
  api,
  atLeast,
  dockerApi,
  eventually,
  live,
  runContainer,
  socket,
  standardUser,
  uniqueName,
  VERSION,
} from '../support/live.ts';

const rolesIn = async (team) =>
  Object.fromEntries((await api('GET', `/teams/${team.Id}/memberships`)).map(({ UserID, Role }) => [UserID, Role]));
const ownersOf = (control) => control.UserAccesses.map(({ UserId }) => UserId);

describe('users and teams', live, () => {
  it('creates a standard user in a team, and changes one thing at a time', async (t) => {
    const mcp = await connect(t);
    const [first, second, name] = [await makeTeam(t), await makeTeam(t), reserve(t, '/users', 'user')];
    await mcp.fails('user_save', { name, password: PASSWORD }, /create: true/);
    await mcp.fails('user_save', { name, create: true }, /needs a password/);
    await mcp.ok('user_save', { name, create: true, password: PASSWORD, dry_run: true });
    assert.equal(await stored('/users', name), undefined);

    await mcp.ok('user_save', { name, create: true, password: PASSWORD, add_teams: [first.Name] });
    const user = await stored('/users', name);
    assert.equal(user.Role, 2);
    await mcp.fails('user_save', { name: name.toUpperCase(), create: true, password: PASSWORD }, /already exists/);

    await mcp.ok('team_save', { name: first.Name, add_leaders: [name] });
    await mcp.ok('user_save', { name, new_name: `${name}-2`, add_teams: [second.Name], password: `${PASSWORD}x` });
    assert.deepEqual([await rolesIn(first), await rolesIn(second)], [{ [user.Id]: 1 }, { [user.Id]: 2 }]);
    assert.ok((await api('POST', '/auth', { Username: `${name}-2`, Password: `${PASSWORD}x` })).jwt);

    await mcp.ok('user_save', { name: `${name}-2`, role: 'administrator', remove_teams: [second.Name] });
    const { json } = await mcp.ok('user_list', { name: `${name}-2` });
    assert.deepEqual([json.role, json.teams, json.leads], ['administrator', [first.Name], [first.Name]]);
    await mcp.ok('user_delete', { name: `${name}-2` });
    assert.equal(await stored('/users', `${name}-2`), undefined);
  });

  it("lists and revokes a user's API key", async (t) => {
    const [mcp, user] = [await connect(t), await standardUser(t)];
    assert.match((await mcp.ok('user_list', { name: user.Username })).json.api_keys, /^test \(id \d+\)/);
    await mcp.ok('user_save', { name: user.Username, remove_api_keys: ['test'] });
    await assert.rejects(api('GET', '/users/me', undefined, { 'x-api-key': user.apiKey }), { status: 401 });
  });

  it('refuses to delete or demote the caller, even in a dry run', async (t) => {
    const [mcp, { Username: name }] = [await connect(t), await api('GET', '/users/me')];
    await mcp.fails('user_delete', { name, dry_run: true }, /cannot be deleted/);
    await mcp.fails('user_save', { name, role: 'standard', dry_run: true }, /cannot be demoted/);
  });

  it('keeps the other members and leaders of a team', async (t) => {
    const mcp = await connect(t);
    const [a, b, c, name] = [await makeUser(t), await makeUser(t), await makeUser(t), reserve(t, '/teams', 'team')];
    await mcp.ok('team_save', { name, create: true, add_leaders: [a.Username], add_users: [b.Username] });
    const team = await stored('/teams', name);
    await mcp.ok('team_save', { name, new_name: `${name}-2`, add_users: [c.Username, a.Username] });
    assert.deepEqual(await rolesIn(team), { [a.Id]: 1, [b.Id]: 2, [c.Id]: 2 });
    await mcp.ok('team_save', { name: `${name}-2`, remove_leaders: [a.Username], remove_users: [b.Username] });
    assert.deepEqual(await rolesIn(team), { [a.Id]: 2, [c.Id]: 2 });
    assert.deepEqual((await mcp.ok('team_list', { name: `${name}-2` })).json.users, [a.Username, c.Username].sort());
    await mcp.fails('team_save', { name: `${name}-2`, new_name: (await makeTeam(t)).Name }, /already named/);
    await mcp.ok('team_delete', { name: `${name}-2` });
    assert.equal(await stored('/teams', `${name}-2`), undefined);
    assert.ok(await stored('/users', a.Username));
  });

  it("gives a standard user Portainer's answer, and lets a leader manage their team", async (t) => {
    const [user, other] = [await standardUser(t), await makeUser(t)];
    const [team, mcp] = [await makeTeam(t, user), await connect(t, user.apiKey)];
    assert.equal((await mcp.ok('system_status')).json.role, 'standard');
    assert.deepEqual(
      (await mcp.ok('team_list')).rows.map(({ name }) => name),
      [team.Name],
    );
    for (const tool of ['user_list', 'access_list', 'registry_list', 'settings_inspect', 'backup']) {
      await mcp.fails(tool, {}, /Access denied/);
    }
    await mcp.fails('tag_save', { name: reserve(t, '/tags', 'tag'), create: true }, /Access denied/);

    await (await connect(t)).ok('team_save', { name: team.Name, add_leaders: [user.Username] });
    await mcp.ok('team_save', { name: team.Name, add_users: [other.Username] });
    assert.deepEqual(await rolesIn(team), { [user.Id]: 1, [other.Id]: 2 });
    await mcp.fails('user_delete', { name: other.Username }, /Access denied/);
  });
});

describe('tags, groups and registries', live, () => {
  it('keeps the description, tags and access of a renamed group', async (t) => {
    const mcp = await connect(t);
    const [user, other, tag] = [await makeUser(t), await makeTag(t), reserve(t, '/tags', 'tag')];
    const name = reserve(t, '/endpoint_groups', 'group');
    await mcp.ok('tag_save', { name: tag, create: true });
    await mcp.ok('environment_group_save', { name, create: true, description: 'Shops', add_tags: [tag] });
    await mcp.fails('environment_group_save', { name, create: true }, /already exists/);
    const { Id } = await stored('/endpoint_groups', name);
    await api('PUT', `/endpoint_groups/${Id}`, { UserAccessPolicies: policies(user) });

    await mcp.ok('environment_group_save', { name, new_name: `${name}-2`, add_tags: [other.Name] });
    const group = await api('GET', `/endpoint_groups/${Id}`);
    assert.deepEqual([group.Description, group.TagIds.length, group.UserAccessPolicies], ['Shops', 2, policies(user)]);
    assert.deepEqual((await mcp.ok('tag_list', { name: tag })).json.groups, [`${name}-2`]);

    assert.match((await mcp.ok('tag_delete', { name: tag })).text, /Taken off groups/);
    assert.deepEqual((await mcp.ok('environment_group_list', { name: `${name}-2` })).json.tags, [other.Name]);
    assert.match((await mcp.ok('environment_group_delete', { name: `${name}-2` })).text, new RegExp(user.Username));
    assert.equal(await stored('/endpoint_groups', `${name}-2`), undefined);
  });

  it("keeps a registry's login and grants", { skip: !socket }, async (t) => {
    const mcp = await connect(t);
    const [a, b, name] = [await makeUser(t), await makeUser(t), reserve(t, '/registries', 'registry')];
    await mcp.ok('registry_save', {
      name,
      create: true,
      url: `https://${name}.invalid/`,
      username: 'robot',
      password: PASSWORD,
    });
    for (const { Username } of [a, b]) {
      await mcp.ok('access_save', { registry: name, environments: [socket.Name], add_users: [Username] });
    }
    await mcp.ok('registry_save', { name, new_name: `${name}-2` });
    const registry = await stored('/registries', `${name}-2`);
    assert.deepEqual([registry.URL, registry.Authentication, registry.Username], [`${name}.invalid`, true, 'robot']);
    assert.deepEqual(registry.RegistryAccesses[socket.Id].UserAccessPolicies, policies(a, b));
    assert.equal((await mcp.ok('registry_list', { name: `${name}-2` })).rows[0].granted_on, socket.Name);

    await mcp.ok('registry_save', { name: `${name}-2`, password: `${PASSWORD}x` });
    await mcp.ok('registry_save', { name: `${name}-2`, anonymous: true });
    assert.equal((await stored('/registries', `${name}-2`)).Authentication, false);
    await mcp.ok('registry_delete', { name: `${name}-2` });
    assert.equal(await stored('/registries', `${name}-2`), undefined);
  });
});

describe('ownership', { skip: live.skip || !socket }, () => {
  it('adds owners to a container, and falls back to administrators', async (t) => {
    const [mcp, a, b, container] = [await connect(t), await makeUser(t), await makeUser(t), uniqueName('owned')];
    const id = await runContainer(t, socket, container);
    const control = async () => (await dockerApi(socket)('GET', `/containers/${id}/json`)).Portainer.ResourceControl;
    const target = { container, environments: [socket.Name] };
    await api('DELETE', `/resource_controls/${(await control()).Id}`);

    await mcp.ok('access_save', { ...target, add_users: [a.Username] });
    await mcp.ok('access_save', { ...target, add_users: [b.Username] });
    assert.deepEqual(ownersOf(await control()), [a.Id, b.Id]);
    const { rows } = await mcp.ok('access_list', { environment: socket.Name, name: container });
    assert.deepEqual(
      rows.map((row) => row.granted_to),
      [`user ${a.Username}`, `user ${b.Username}`],
    );

    await mcp.ok('user_delete', { name: a.Username });
    assert.deepEqual(ownersOf(await control()), [b.Id]);
    await mcp.ok('access_save', { ...target, remove_users: [b.Username] });
    assert.equal((await control()).AdministratorsOnly, true);
    await mcp.ok('access_save', { ...target, public: true });
    assert.equal((await control()).Public, true);
  });

  it('gives owners to a stack that was started outside Portainer', async (t) => {
    const [mcp, a, b, stack] = [await connect(t), await makeUser(t), await makeUser(t), uniqueName('outside')];
    const id = await runContainer(t, socket, stack, { Labels: { 'com.docker.compose.project': stack } });
    const control = async () => (await dockerApi(socket)('GET', `/containers/${id}/json`)).Portainer.ResourceControl;
    await api('DELETE', `/resource_controls/${(await control()).Id}`);
    for (const { Username } of [a, b])
      await mcp.ok('access_save', { stack, environment: socket.Name, add_users: [Username] });
    const added = await control();
    await api('DELETE', `/resource_controls/${added.Id}`);
    assert.deepEqual([added.ResourceId, ownersOf(added)], [`${socket.Id}_${stack}`, [a.Id, b.Id]]);
  });

  it('takes a deleted user off a git source, which keeps its login', { skip: !atLeast('2.43') }, async (t) => {
    const [a, b, git] = [await makeUser(t), await makeUser(t), await startGitServer({ 'compose.yml': 'services: {}' })];
    t.after(() => git.close());
    const authentication = { username: git.username, password: git.password };
    const body = { name: uniqueName('source'), url: git.url, authentication, userAccesses: [a.Id, b.Id] };
    const { id } = await api('POST', '/gitops/sources/git', body);
    t.after(() => api('DELETE', `/gitops/sources/${id}`));
    // Portainer lists a new source up to 30 s late.
    await eventually(async () => assert.ok((await api('GET', '/gitops/sources')).some((each) => each.id === id)));
    await (await connect(t)).ok('user_delete', { name: a.Username });
    const { access, connection } = await api('GET', `/gitops/sources/${id}`);
    assert.deepEqual([access.users, connection.authentication.username], [[b.Id], git.username]);
  });

  it("changes a stack's owners, and takes a deleted team off it", async (t) => {
    const [mcp, user, team, stack] = [await connect(t), await makeUser(t), await makeTeam(t), uniqueName('owned')];
    const { Id } = await api('POST', `/stacks/create/standalone/string?endpointId=${socket.Id}`, stackBody(stack));
    t.after(() => api('DELETE', `/stacks/${Id}?endpointId=${socket.Id}`));
    await eventually(async () => assert.equal((await api('GET', `/stacks/${Id}`)).Status, 1));
    const control = async () => (await api('GET', `/stacks/${Id}`)).ResourceControl;
    const registry = await makeRegistry(t);

    await mcp.ok('access_save', { stack, add_teams: [team.Name] });
    await mcp.ok('access_save', { stack, add_users: [user.Username] });
    await mcp.ok('access_save', { registry: registry.Name, environments: [socket.Name], add_teams: [team.Name] });
    assert.deepEqual([ownersOf(await control()), (await control()).TeamAccesses[0].TeamId], [[user.Id], team.Id]);
    await mcp.fails(
      'access_save',
      { container: `${stack}-app-1`, environments: [socket.Name], public: true },
      /from the stack/,
    );

    await mcp.ok('team_delete', { name: team.Name });
    assert.deepEqual([ownersOf(await control()), (await control()).TeamAccesses], [[user.Id], []]);
    assert.deepEqual((await stored('/registries', registry.Name)).RegistryAccesses[socket.Id].TeamAccessPolicies, {});
  });
});

describe('the server', live, () => {
  it('shows its status and settings, and says what needs Business', async (t) => {
    const mcp = await connect(t);
    const { json: status } = await mcp.ok('system_status');
    assert.equal(status.version, VERSION);
    const { json: settings } = await mcp.ok('settings_inspect');
    assert.equal(settings.SSL.httpEnabled, (await api('GET', '/ssl')).httpEnabled);
    if (status.edition !== 'Community') return;
    assert.equal(settings.S3Backup, undefined);
    await mcp.fails('activity_list', {}, /needs Portainer Business/);
    await mcp.fails('backup', { s3: true }, /needs Portainer Business/);
  });
});
