import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { reply, serve } from '../support/fake-portainer.ts';

describe('templates', () => {
  const FILE =
    'services:\n  web:\n    image: nginx:{{ tag }}\n    environment:\n      - SITE={{ site }}\n      - DB_PASSWORD=CANARY-password\n';
  const APPS = [
    { id: 1, type: 1, title: 'Web', image: 'nginx' },
    {
      id: 2,
      type: 1,
      title: 'Redis',
      image: 'redis',
      env: [
        { name: 'SIZE', default: '1g' },
        { name: 'PASSWORD', default: 'CANARY-app' },
      ],
    },
    { id: 3, type: 2, title: 'Redis', repository: { url: 'https://git.example.com/apps', stackfile: 'redis.yml' } },
  ];

  async function serveTemplates(t, more = {}, routes = {}) {
    const Variables = [
      { name: 'tag', label: 'Tag', defaultValue: '1' },
      { name: 'site', label: 'Site', defaultValue: 'CANARY-default' },
    ];
    const stored = {
      Id: 1,
      Title: 'web',
      Description: 'Ours',
      Type: 2,
      Platform: 1,
      Variables,
      FileContent: FILE,
      ...more,
    };
    const served = await serve(t, {
      'GET /custom_templates': [stored],
      'GET /custom_templates/1': stored,
      'GET /custom_templates/1/file': stored,
      'PUT /custom_templates/1': ({ body }) => Object.assign(stored, body),
      'GET /templates': { templates: APPS },
      ...routes,
    });
    return { ...served, stored };
  }

  it('prefers a custom template to its namesake, and tells app namesakes apart by id', async (t) => {
    const { mcp } = await serveTemplates(t);
    assert.equal((await mcp.ok('template_list', { name: 'Web' })).json.id, 'custom:1');
    assert.deepEqual(
      (await mcp.ok('template_list', { name: 'redis' })).rows.map(({ id }) => id),
      ['app:2', 'app:3'],
    );
    const { inputs } = (await mcp.ok('template_list', { name: 'app:2' })).json;
    assert.deepEqual(
      inputs.map((input) => input.default),
      ['1g', '[REDACTED]'],
    );
  });

  it('lists custom templates when the catalogue cannot be read', async (t) => {
    const { mcp } = await serveTemplates(t, {}, { 'GET /templates': reply(500, { message: 'no route to host' }) });
    const { rows, notes } = await mcp.ok('template_list');
    assert.equal(rows.length, 1);
    assert.match(notes, /App templates are unknown.*no route to host/);
  });

  it("follows the file's placeholders, and keeps its secrets and Business Edition's settings", async (t) => {
    const EdgeSettings = { PrePullImage: true, RetryPeriod: 600 };
    const { mcp, stored, portainer } = await serveTemplates(t, { EdgeSettings });
    const edits = [{ find: 'nginx:{{ tag }}', replace: '{{ image }}' }];
    const { text } = await mcp.ok('template_save', { name: 'web', edits, defaults: ['image=CANARY-image'] });
    assert.match(text, /inputs: \+ image; - tag[\s\S]*\+.*image: \{\{ image \}\}/);
    assert.equal(stored.FileContent, FILE.replace('nginx:{{ tag }}', '{{ image }}'));
    assert.deepEqual(
      stored.Variables.map(({ name, defaultValue }) => [name, defaultValue]),
      [
        ['site', 'CANARY-default'],
        ['image', 'CANARY-image'],
      ],
    );
    assert.deepEqual(portainer.writes()[0].body.EdgeSettings, EdgeSettings);
  });

  it('sets a value or an image over a placeholder, and a placeholder as a value', async (t) => {
    const { mcp, stored } = await serveTemplates(t);
    await mcp.ok('template_save', { name: 'web', images: ['web=nginx:2'], set_env: ['DB_PASSWORD={{ password }}'] });
    assert.equal(
      stored.FileContent,
      FILE.replace('{{ tag }}', '2').replace(/DB_PASSWORD=.*/, '"DB_PASSWORD={{ password }}"'),
    );
    assert.match((await mcp.ok('template_list', { name: 'web' })).json.file, /SITE=\{\{ site \}\}/);
    assert.deepEqual(
      stored.Variables.map(({ name }) => name),
      ['site', 'password'],
    );
  });

  it('answers alike for a right and a wrong guess at a value', async (t) => {
    const { mcp } = await serveTemplates(t);
    const preview = async (args) => (await mcp.ok('template_save', { name: 'web', dry_run: true, ...args })).all;
    assert.equal(
      await preview({ set_env: ['DB_PASSWORD=CANARY-password'] }),
      await preview({ set_env: ['DB_PASSWORD=CANARY-other'] }),
    );
    assert.equal(
      await preview({ defaults: ['site=CANARY-default'] }),
      await preview({ defaults: ['site=CANARY-other'] }),
    );
  });

  it('refuses a broken file, an unknown input and an app template', async (t) => {
    const { mcp, portainer } = await serveTemplates(t);
    await mcp.fails('template_save', { name: 'web', content: 'services: [' }, /would not deploy/);
    await mcp.fails('template_save', { name: 'web', defaults: ['tga=2'] }, /no input tga/);
    await mcp.fails('template_save', { name: 'new', create: true }, /needs a file/);
    await mcp.fails('template_delete', { name: 'Redis' }, /No custom template/);
    assert.deepEqual(portainer.writes(), []);
  });
});

describe('git sources', () => {
  const source = (id, name, more = {}) => ({
    id,
    name,
    type: 'git',
    url: `https://git.example.com/${name}`,
    status: 'healthy',
    usedBy: 0,
    connection: { tlsSkipVerify: false, authentication: { username: 'deployer' } },
    ...more,
  });

  async function serveSources(t) {
    const all = [source(1, 'apps'), source(2, 'broken', { status: 'error', error: 'bad login' }), source(3, 'newest')];
    return serve(t, {
      // Portainer's cached list does not have the newest source yet.
      'GET /gitops/sources': structuredClone(all.slice(0, 2)),
      'GET /gitops/sources/:id': ({ params }) => all[params.id - 1] ?? reply(404, { message: 'Source not found' }),
      'PUT /gitops/sources/1': ({ body }) => Object.assign(all[0], { name: body.name }),
      'POST /gitops/sources/1/test': { success: true },
      'GET /users': [],
      'GET /teams': [],
      'GET /team_memberships': [],
    });
  }

  it("lists problems first, and sources that Portainer's cached list lacks", async (t) => {
    const { mcp } = await serveSources(t);
    assert.deepEqual(
      (await mcp.ok('git_source_list')).rows.map(({ name }) => name),
      ['broken', 'apps', 'newest'],
    );
    assert.equal(
      (await mcp.ok('git_source_list', { name: 'https://git.example.com/apps.git' })).json.git_username,
      'deployer',
    );
  });

  it('sends only what changes, so that the stored password stays', async (t) => {
    const { mcp, portainer } = await serveSources(t);
    await mcp.ok('git_source_save', { name: 'apps', new_name: 'shop' });
    assert.deepEqual(
      portainer.writes().map(({ body }) => body),
      [{ name: 'shop' }],
    );
  });

  it('never sends a stored login to another host', async (t) => {
    const { mcp, portainer } = await serveSources(t);
    await mcp.fails('git_source_save', { name: 'apps', repository: 'https://other.example.com/apps' }, /another host/);
    await mcp.fails(
      'git_source_save',
      { name: 'apps', repository: 'https://a:CANARY-token@git.example.com/apps' },
      /part of the URL/,
    );
    assert.deepEqual(portainer.writes(), []);
  });

  it('shows the repositories of stacks before 2.43, without a login in their URLs', async (t) => {
    const stack = (Name, URL) => ({ Name, GitConfig: URL && { URL } });
    const { mcp } = await serve(t, {
      'GET /system/status': { Version: '2.39.0' },
      'GET /stacks': [
        stack('a', 'https://u:CANARY-token@git.example.com/x.git'),
        stack('b', 'https://git.example.com/x'),
        stack('c'),
      ],
    });
    assert.deepEqual(
      (await mcp.ok('git_source_list')).rows.map(({ stacks }) => stacks),
      ['a, b'],
    );
  });
});
