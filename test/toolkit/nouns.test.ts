import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { serveAdmin } from '../support/admin-fake.ts';
import { environment, reply } from '../support/fake-portainer.ts';

const password = 'CANARY-long-enough';

describe('saving and deleting by name', () => {
  it('refuses a typo, a duplicate and a bad name, and a dry run sends nothing', async (t) => {
    const { mcp, sent } = await serveAdmin(t);
    await mcp.fails('team_save', { name: 'op', add_users: ['bob'] }, /Nearest: ops.*create: true/);
    await mcp.fails('team_save', { name: ' OPS ', create: true }, /already exists/);
    await mcp.fails('team_save', { name: 'a\nb', create: true }, /control characters/);
    await mcp.fails('team_save', { name: 'a', create: true, new_name: 'b' }, /does not go with create/);
    await mcp.fails('team_delete', { name: 'op' }, /No team is named/);
    await mcp.fails('user_save', { name: 'bob', new_name: 'Ann' }, /already named/);
    assert.match(
      (await mcp.ok('team_save', { name: 'dev', create: true, dry_run: true })).text,
      /Would create team dev/,
    );
    assert.match((await mcp.ok('team_delete', { name: 'ops', dry_run: true })).text, /Would delete[\s\S]*ann/);
    assert.match((await mcp.ok('team_save', { name: 'ops', add_users: ['ann'] })).text, /Nothing to change/);
    assert.deepEqual(sent(), []);
  });

  it('creates one of two that are asked for at once', async (t) => {
    const { mcp, db } = await serveAdmin(t);
    const create = () => mcp.call('environment_group_save', { name: 'shops', create: true });
    assert.deepEqual((await Promise.all([create(), create()])).map(({ isError }) => isError).sort(), [false, true]);
    assert.equal(db.endpoint_groups.length, 2);
  });

  it('does not take a 200 for an outcome', async (t) => {
    const { mcp } = await serveAdmin(t, {}, { 'PUT /teams/1': {}, 'DELETE /teams/1': reply(204) });
    await mcp.fails('team_save', { name: 'ops', new_name: 'sre' }, /did not store: name/);
    await mcp.fails('team_delete', { name: 'ops' }, /still lists/);
  });

  it('says that a thing exists when only its first step worked', async (t) => {
    const { mcp } = await serveAdmin(t, {}, { 'POST /team_memberships': reply(500, { message: 'disk full' }) });
    await mcp.fails('team_save', { name: 'dev', create: true, add_users: ['bob'] }, /disk full[\s\S]*dev exists now/);
  });
});

describe('users and teams', () => {
  it('sends no unchanged role, which would log the user out', async (t) => {
    const { mcp, sent } = await serveAdmin(t);
    await mcp.ok('user_save', { name: 'ann', new_name: 'Anna', role: 'standard' });
    assert.deepEqual(sent(), [['PUT /users/2', { Username: 'anna' }]]);
  });

  it('needs no password where users log in elsewhere', async (t) => {
    const { mcp, sent } = await serveAdmin(t, {}, { 'GET /settings/public': { AuthenticationMethod: 2 } });
    await mcp.fails('user_save', { name: 'cy', create: true, password }, /LDAP or OAuth/);
    await mcp.ok('user_save', { name: 'cy', create: true });
    assert.deepEqual(sent(), [['POST /users', { Username: 'cy', Role: 2 }]]);
  });

  it('keeps the key in use, and shows no part of any key', async (t) => {
    const keys = [{ id: 5, description: 'assistant', prefix: 'ptr_tes', digest: 'CANARY-digest' }];
    const { mcp } = await serveAdmin(t, {}, { 'GET /users/1/tokens': keys });
    assert.equal((await mcp.ok('user_list', { name: 'admin' })).json.api_keys, 'assistant (id 5), never used');
    await mcp.fails('user_save', { name: 'admin', remove_api_keys: ['5'] }, /the key that this server uses/);
  });

  it("keeps a Business team's own fields on a rename", async (t) => {
    const { mcp, sent } = await serveAdmin(t, { teams: [{ Id: 1, Name: 'ops', DenyPortainerAccess: true }] });
    await mcp.ok('team_save', { name: 'ops', new_name: 'sre' });
    assert.deepEqual(sent(), [['PUT /teams/1', { Id: 1, Name: 'sre', DenyPortainerAccess: true }]]);
  });
});

describe('tags', () => {
  const tagged = () => ({ tags: [{ ID: 1, Name: 'eu' }], endpoint_groups: [{ Id: 1, Name: 'shops', TagIds: [1] }] });

  it('keeps a tag that an edge group chooses its devices by', async (t) => {
    const { mcp, sent } = await serveAdmin(t, tagged(), {
      'GET /edge_groups': [{ Name: 'pilot', Dynamic: true, TagIds: [1] }],
    });
    await mcp.fails('tag_delete', { name: 'eu' }, /could start or remove edge stacks: pilot/);
    assert.deepEqual(sent(), []);
  });

  it('names the edge groups that a change of tags or group can move a device between', async (t) => {
    const endpoint_groups = [
      { Id: 1, Name: 'Unassigned' },
      { Id: 2, Name: 'shops', TagIds: [1] },
    ];
    const endpoints = [
      environment(1, 'prod'),
      environment(2, 'till', { Type: 4 }),
      environment(3, 'kiosk', { Type: 4, GroupId: 2 }),
    ];
    const { mcp } = await serveAdmin(
      t,
      { ...tagged(), endpoint_groups, endpoints },
      { 'GET /edge_groups': [{ Name: 'pilot', Dynamic: true, TagIds: [1] }] },
    );
    const warns = async (tool, args) =>
      /edge groups.*pilot/.test((await mcp.ok(tool, { ...args, dry_run: true })).notes);
    assert.ok(await warns('environment_save', { name: 'till', group: 'shops' }));
    assert.ok(await warns('tag_save', { name: 'eu', add_environments: ['till'] }));
    assert.ok(await warns('environment_group_save', { name: 'shops', remove_environments: ['kiosk'] }));
    assert.ok(await warns('environment_group_save', { name: 'shops', remove_tags: ['eu'] }));
    assert.ok(await warns('environment_group_delete', { name: 'shops' }));
    assert.ok(!(await warns('environment_save', { name: 'prod', add_tags: ['eu'] })));
  });

  it('says when a removed tag still comes from the group', async (t) => {
    const { mcp } = await serveAdmin(t, tagged());
    assert.match((await mcp.ok('environment_save', { name: 'prod', remove_tags: ['eu'] })).notes, /shops carries/);
    assert.match((await mcp.ok('tag_save', { name: 'eu', remove_environments: ['prod'] })).notes, /shops carries/);
  });
});

describe('registries', () => {
  const ecr = () => ({
    registries: [
      {
        Id: 1,
        Name: 'aws',
        Type: 7,
        URL: 'a.invalid',
        Authentication: true,
        Username: 'id',
        Ecr: { Region: 'eu-1' },
        AccessToken: 'CANARY-token',
      },
    ],
  });

  it('resends the login and region that Portainer would erase', async (t) => {
    const { mcp, db, sent } = await serveAdmin(t, ecr());
    await mcp.ok('registry_save', { name: 'aws', password });
    const [[, { Authentication, Username, Ecr, Password }]] = sent();
    assert.deepEqual([Authentication, Username, Ecr, Password], [true, 'id', { Region: 'eu-1' }, password]);
    assert.equal((await mcp.ok('registry_list')).rows[0].region, db.registries[0].Ecr.Region);
  });

  it('refuses to hand the stored password to another host, and other misfits', async (t) => {
    const { mcp, sent } = await serveAdmin(t, ecr());
    await mcp.fails('registry_save', { name: 'aws', url: 'b.invalid' }, /another host/);
    await mcp.fails('registry_save', { name: 'aws', type: 'quay' }, /cannot change/);
    await mcp.fails('registry_save', { name: 'new', create: true }, /needs a url/);
    await mcp.fails('registry_save', { name: 'new', create: true, url: `me:${password}@b.invalid` }, /holds a login/);
    await mcp.fails('registry_save', { name: 'new', create: true, type: 'dockerhub', username: 'me' }, /both/);
    assert.deepEqual(sent(), []);
  });
});

describe('environments', () => {
  /** Adds an environment, and returns the reply with the form's fields. */
  async function add(t, args, settings = {}) {
    const endpoints = [];
    const { mcp, sent } = await serveAdmin(
      t,
      { endpoints },
      {
        'GET /settings': settings,
        'POST /endpoints': () => endpoints[endpoints.push(environment(1, 'till', { Type: 4, EdgeKey: 'a2V5' })) - 1],
      },
    );
    const answer = await mcp.call('environment_save', { name: 'till', create: true, ...args });
    const fields = [...(sent()[0]?.[1] ?? '').matchAll(/name="(\w+)"\r\n\r\n(.*)\r\n/g)];
    return { all: answer.all, form: Object.fromEntries(fields.map(([, name, value]) => [name, value])) };
  }

  it("completes an agent's address", async (t) => {
    const { form } = await add(t, { type: 'agent', url: 'https://till.invalid' });
    assert.deepEqual(
      [form.EndpointCreationType, form.URL, form.TLSSkipVerify],
      ['2', 'tcp://till.invalid:9001', 'true'],
    );
  });

  it('builds an install command without the agent secret', async (t) => {
    const { all, form } = await add(
      t,
      { type: 'edge' },
      { EdgePortainerUrl: 'https://p.invalid', AgentSecret: 'CANARY-agent' },
    );
    assert.deepEqual([form.URL, form.ContainerEngine], ['https://p.invalid', 'docker']);
    assert.match(all, /EDGE_ID=[\da-f-]{36} -e EDGE_KEY=a2V5 -e AGENT_SECRET="\$AGENT_SECRET" \S+agent:2\.43\.0/);
  });

  it("builds a cluster's install command", async (t) => {
    const { all, form } = await add(t, { type: 'edge', engine: 'kubernetes', url: 'https://p.invalid' });
    assert.equal(form.ContainerEngine, undefined);
    assert.match(all, /ee2-43\/portainer-edge-agent-setup\.sh \| bash -s -- \S+ a2V5 0/);
  });

  it('gives no device a loopback address by default', async (t) => {
    const { all, form } = await add(t, { type: 'edge' });
    assert.match(all, /A device cannot reach Portainer/);
    assert.deepEqual(form, {});
  });

  it('sends only what changes, and shows none of the secrets in the reply', async (t) => {
    const secrets = {
      EdgeKey: 'CANARY-key',
      AzureCredentials: { AuthenticationKey: 'CANARY-azure' },
      TLSConfig: { TLS: true },
    };
    const { mcp, sent } = await serveAdmin(t, { endpoints: [environment(1, 'prod', secrets)] });
    await mcp.ok('environment_save', { name: 'prod', new_name: 'live' });
    assert.deepEqual(sent(), [['PUT /endpoints/1', { Name: 'live' }]]);
  });
});
