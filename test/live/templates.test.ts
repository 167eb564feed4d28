import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, describe, it } from 'node:test';
import { cleanups, named, reserve } from '../support/edge.ts';
import { startGitServer } from '../support/git-server.ts';
import {
  api,
  atLeast,
  dockerApi,
  eventually,
  IMAGE,
  live,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../support/live.ts';

const TEMPLATES = '/custom_templates';
const fileWith = (lines = '') => `services:
  app:
    image: ${IMAGE}
    init: true
    command: sleep 3600
    network_mode: none
${lines}`;
const storedFile = async ({ Id }) => (await api('GET', `${TEMPLATES}/${Id}/file`)).FileContent;
const post = async (url) => (await fetch(url, { method: 'POST' })).status;
const urlIn = ({ text }) => /^url: (.+)$/m.exec(text)[1];

/** A private repository. The sources that Portainer makes for it are removed with the test. */
async function repository(later, files) {
  const git = await startGitServer(files, { name: uniqueName('repo') });
  const sourceIds = new Set();
  later(() => git.close());
  later(async () => {
    for (const id of sourceIds) await api('DELETE', `/gitops/sources/${id}`).catch(() => {});
  });
  return { git, sourceIds, login: { repository: git.url, git_username: git.username, git_token: git.password } };
}

function reserveStack(later) {
  const name = uniqueName('stack');
  later(async () => api('DELETE', `/stacks/${(await named('/stacks', name)).Id}?endpointId=${socket.Id}`));
  return name;
}

describe('templates, git sources and webhooks', { ...live, concurrency: true }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());
  const envOf = async (container) => (await dockerApi(socket)('GET', `/containers/${container}/json`)).Config.Env;

  it('keeps everything else when one field of a custom template changes', async (t) => {
    const later = cleanups(t);
    const name = reserve(later, TEMPLATES, 'template');
    const FileContent = fileWith(
      '    environment:\n      SITE: "{{ site }}"\n      DB_PASSWORD: CANARY-template-password\n',
    );
    const Variables = [{ name: 'site', label: 'Site', defaultValue: 'CANARY-default', description: 'Where it runs' }];
    const settings = {
      Note: 'A note',
      Logo: 'https://example.com/logo.png',
      Platform: 2,
      Type: 2,
      EdgeTemplate: true,
      Variables,
    };
    const { Id } = await api('POST', `${TEMPLATES}/create/string`, {
      Title: name,
      Description: 'old',
      FileContent,
      ...settings,
    });
    const before = await api('GET', `${TEMPLATES}/${Id}`);

    await mcp.ok('template_save', { name, description: 'new' });
    assert.deepEqual(await api('GET', `${TEMPLATES}/${Id}`), { ...before, Description: 'new' });
    const { file } = (await mcp.ok('template_list', { name })).json;
    await mcp.ok('template_save', { name, content: file.replace('3600', '7200') });
    assert.equal(await storedFile({ Id }), FileContent.replace('3600', '7200'));
    assert.deepEqual((await api('GET', `${TEMPLATES}/${Id}`)).Variables, Variables);

    await mcp.ok('template_delete', { name });
    assert.equal(await named(TEMPLATES, name), undefined);
  });

  it('deploys a new custom template with its inputs filled as text', async (t) => {
    const later = cleanups(t);
    const [name, stack] = [reserve(later, TEMPLATES, 'template'), reserveStack(later)];
    const content = fileWith('    environment:\n      MOTTO: {{ motto }}\n      SIZE: x{{ size }}\n');
    await mcp.ok('template_save', { name, create: true, content, defaults: ['size=3'] });
    await mcp.fails('stack_deploy', { stack, environment: socket.Name, template: name }, /needs a value for motto/);
    const motto = 'a: "b" # $HOME';
    await mcp.ok('stack_deploy', { stack, environment: socket.Name, template: name, set_env: { motto } });
    const env = await envOf(`${stack}-app-1`);
    assert.ok(env.includes(`MOTTO=${motto}`) && env.includes('SIZE=x3'), env.join('\n'));
  });

  it("keeps a git template's login, branch and path, and reads its newest commit", async (t) => {
    const later = cleanups(t);
    const { git, login, sourceIds } = await repository(later, { 'README.md': '' });
    git.commit({ 'deploy/app.yml': fileWith() }, 'release');
    const name = reserve(later, TEMPLATES, 'template');
    await mcp.ok('template_save', { name, create: true, ...login, reference: 'release', file_path: 'deploy/app.yml' });
    sourceIds.add((await named(TEMPLATES, name)).artifact?.files[0].sourceId);

    git.commit({ 'deploy/app.yml': fileWith('    hostname: second\n') }, 'release');
    assert.match((await mcp.ok('template_save', { name, note: 'A note' })).text, /\+.*hostname: second/);
    const template = await named(TEMPLATES, name);
    const { ReferenceName, ConfigFilePath } = template.GitConfig;
    assert.deepEqual(
      [template.Note, ReferenceName, ConfigFilePath],
      ['A note', 'refs/heads/release', 'deploy/app.yml'],
    );
    git.commit({ 'deploy/app.yml': fileWith('    hostname: third\n') }, 'release');
    assert.match((await api('PUT', `${TEMPLATES}/${template.Id}/git_fetch`)).FileContent, /third/);
    git.changePassword('CANARY-second-password');
    await mcp.ok('template_save', { name, git_token: 'CANARY-second-password' });
    sourceIds.add((await named(TEMPLATES, name)).artifact?.files[0].sourceId);
    assert.match((await api('PUT', `${TEMPLATES}/${template.Id}/git_fetch`)).FileContent, /third/);
    await mcp.fails('template_save', { name, content: fileWith() }, /lives in git/);
    assert.ok(git.url.startsWith((await mcp.ok('template_list', { name })).json.repository));
  });

  it('lets a standard user manage only their own templates', async (t) => {
    const later = cleanups(t);
    const user = await startLive({ PORTAINER_API_KEY: (await standardUser(t)).apiKey });
    later(() => user.close());
    const [theirs, ours] = [reserve(later, TEMPLATES, 'theirs'), reserve(later, TEMPLATES, 'ours')];
    await mcp.ok('template_save', { name: ours, create: true, content: fileWith() });
    await user.ok('template_save', { name: theirs, create: true, content: fileWith() });
    await user.ok('template_save', { name: theirs, note: 'Mine' });
    assert.equal((await named(TEMPLATES, theirs)).Note, 'Mine');
    await user.fails('template_delete', { name: ours }, /No custom template is named/);
  });

  it('lists and deploys app templates', async (t) => {
    const catalogueUrl = new URL((await api('GET', '/settings')).TemplatesURL || 'https://example.com');
    if (catalogueUrl.hostname !== '127.0.0.1')
      return t.skip("Portainer's catalogue is not one that this test can serve");
    const later = cleanups(t);
    const git = await startGitServer(
      { 'app/stack.yml': fileWith('    environment:\n      SIZE: ${SIZE}\n') },
      { name: uniqueName('repo'), isPublic: true },
    );
    later(() => git.close());
    const env = [{ name: 'SIZE', select: [{ value: 'small' }, { value: 'large', default: true }] }];
    const templates = [
      {
        type: 1,
        title: 'Single',
        description: 'One container',
        image: IMAGE,
        command: `sh -c 'trap exit TERM; sleep 3600 & wait'`,
        network: 'none',
        volumes: [{ container: '/data' }],
        labels: [{ name: 'price', value: '$5' }],
        env,
      },
      {
        type: 3,
        title: 'From git',
        description: 'A stack',
        repository: { url: git.url, stackfile: 'app/stack.yml' },
        env,
      },
    ];
    const catalogue = createServer((_, response) => response.end(JSON.stringify({ version: '3', templates })));
    await once(catalogue.listen(Number(catalogueUrl.port), '127.0.0.1'), 'listening');
    later(async () => catalogue.close().closeAllConnections());

    assert.deepEqual(
      (await mcp.ok('template_list', { name: 'one container' })).rows.map(({ name }) => name),
      ['Single'],
    );
    assert.match((await mcp.ok('template_list', { name: 'from git' })).json.file, /SIZE: \$\{SIZE\}/);
    const sources = [];
    later(() => Promise.all(sources.map((id) => api('DELETE', `/gitops/sources/${id}`))));
    later(() => dockerApi(socket)('DELETE', `/volumes/${single}_data`));
    const [single, fromGit] = [reserveStack(later), reserveStack(later)];
    await mcp.ok('stack_deploy', {
      stack: single,
      environment: socket.Name,
      template: 'single',
      set_env: ['SIZE=small'],
    });
    const { Config, Mounts, State } = await dockerApi(socket)('GET', `/containers/${single}-single-1/json`);
    assert.ok(Config.Env.includes('SIZE=small'));
    assert.deepEqual([State.Running, Config.Labels.price, Mounts[0].Name], [true, '$5', `${single}_data`]);
    await mcp.ok('stack_deploy', { stack: fromGit, environment: socket.Name, template: 'From git' });
    sources.push((await api('GET', `/stacks/${(await named('/stacks', fromGit)).Id}`)).GitSourceId);
    assert.ok((await envOf(`${fromGit}-app-1`)).includes('SIZE=large'));
  });

  it("keeps a git source's login and access through other changes", { skip: !atLeast('2.43') }, async (t) => {
    const later = cleanups(t);
    const { git, login, sourceIds } = await repository(later, { 'compose.yml': fileWith() });
    const [name, renamed] = [uniqueName('source'), uniqueName('renamed')];
    const [first, second] = [await standardUser(t), await standardUser(t)];
    await mcp.fails('git_source_save', { name, create: true, ...login, git_token: 'CANARY-wrong' }, /cannot read/);
    await mcp.ok('git_source_save', { name, create: true, ...login, add_users: [first.Username] });
    const { id } = (await mcp.ok('git_source_list', { name })).json;
    sourceIds.add(id);
    const works = async () => (await api('POST', `/gitops/sources/${id}/test`, {})).success;

    await mcp.ok('git_source_save', { name, new_name: renamed, repository: git.url, add_users: [second.Username] });
    const stored = await api('GET', `/gitops/sources/${id}`);
    assert.deepEqual([stored.name, stored.access.users, await works()], [renamed, [first.Id, second.Id], true]);

    await mcp.fails('git_source_save', { name: renamed, git_token: 'CANARY-wrong' }, /cannot read/);
    git.changePassword('CANARY-second-password');
    await mcp.ok('git_source_save', { name: renamed, git_token: 'CANARY-second-password' });
    const template = reserve(later, TEMPLATES, 'template');
    await mcp.ok('template_save', { name: template, create: true, repository: renamed });
    await mcp.fails('git_source_delete', { name: renamed }, new RegExp(`used by template ${template}`));

    await mcp.ok('template_delete', { name: template });
    await mcp.ok('git_source_delete', { name: renamed });
    await assert.rejects(api('GET', `/gitops/sources/${id}`), { status: 404 });
  });

  it('gives a git stack a webhook, and keeps its variables, branch, login and interval', async (t) => {
    const later = cleanups(t);
    const { git, sourceIds } = await repository(later, { 'README.md': '' });
    git.commit({ 'app.yml': fileWith() }, 'release');
    const stack = reserveStack(later);
    const { Id } = await api('POST', `/stacks/create/standalone/repository?endpointId=${socket.Id}`, {
      Name: stack,
      RepositoryURL: git.url,
      RepositoryReferenceName: 'refs/heads/release',
      RepositoryAuthentication: true,
      RepositoryUsername: git.username,
      RepositoryPassword: git.password,
      ComposeFile: 'app.yml',
      Env: [{ name: 'DB_PASSWORD', value: 'CANARY-stack-password' }],
      AutoUpdate: { Interval: '24h' },
    });
    const read = () => api('GET', `/stacks/${Id}`);
    const kept = ({ Env, GitConfig, AutoUpdate }) => [
      Env,
      GitConfig.ReferenceName,
      GitConfig.Authentication.Username,
      AutoUpdate.Interval,
    ];
    const before = await read();
    sourceIds.add(before.GitSourceId);
    if (!atLeast('2.43')) {
      assert.equal((await mcp.ok('git_source_list', { name: git.url })).rows[0].stacks, stack);
      await mcp.fails('git_source_delete', { name: git.url }, /need Portainer 2\.43/);
      await mcp.fails('git_source_save', { name: stack, create: true }, /need Portainer 2\.43/);
    }

    const old = urlIn(await mcp.ok('webhook_save', { stack, create: true }));
    const url = urlIn(await mcp.ok('webhook_save', { stack, rotate: true }));
    assert.deepEqual(kept(await read()), kept(before));
    const listed = await mcp.ok('webhook_list', { name: stack });
    assert.deepEqual(listed.rows, [{ kind: 'stack', name: stack, environment: socket.Name }]);
    assert.equal(await post(old), 404);
    const commit = git.commit({ 'app.yml': fileWith('    hostname: second\n') }, 'release');
    assert.ok((await post(url)) < 300);
    await eventually(async () => assert.equal((await read()).GitConfig.ConfigHash, commit));

    await mcp.ok('webhook_delete', { stack });
    assert.equal(await post(url), 404);
    assert.deepEqual(kept(await read()), kept(before));
  });

  it("keeps a service webhook's registry when its URL is replaced", async (t) => {
    const docker = dockerApi(socket);
    if (!(await docker('GET', '/info')).Swarm.ControlAvailable) return t.skip('there is no Swarm');
    const later = cleanups(t);
    const service = uniqueName('service');
    const spec = {
      Name: service,
      TaskTemplate: { ContainerSpec: { Image: IMAGE } },
      Mode: { Replicated: { Replicas: 0 } },
    };
    const { ID } = await docker('POST', '/services/create', spec);
    later(() => docker('DELETE', `/services/${ID}`));
    const registry = reserve(later, '/registries', 'registry');
    const { Id: RegistryId } = await api('POST', '/registries', { Name: registry, Type: 3, URL: `${registry}.test` });
    const stored = async () => (await api('GET', '/webhooks')).find(({ ResourceId }) => ResourceId === ID);
    later(async () => api('DELETE', `/webhooks/${(await stored()).Id}`));
    const target = { service, environment: socket.Name };

    const old = urlIn(await mcp.ok('webhook_save', { ...target, create: true }));
    const changed = await mcp.ok('webhook_save', { ...target, registry });
    const listed = await mcp.ok('webhook_list', { name: service });
    assert.deepEqual([listed.rows[0].name, listed.rows[0].registry], [service, registry]);
    const { Token } = await stored();
    assert.ok(old.endsWith(Token) && !`${changed.all}${listed.all}`.includes(Token));

    const url = urlIn(await mcp.ok('webhook_save', { ...target, rotate: true }));
    assert.deepEqual([(await stored()).RegistryId, await post(old), await post(url)], [RegistryId, 404, 204]);
    assert.equal((await docker('GET', `/services/${ID}`)).Spec.TaskTemplate.ForceUpdate, 1);

    await mcp.ok('webhook_delete', target);
    assert.equal(await stored(), undefined);
  });
});
