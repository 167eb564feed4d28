import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before, describe, test } from 'node:test';
import { startGitServer } from '../support/git-server.ts';
import { agent, api, atLeast, live, socket, startLive } from '../support/live.ts';
import { composeFile, envOf, heldPort, service, testStack } from '../support/stacks.ts';

const file = (release, more = '') =>
  composeFile(
    service('app', {
      more: `environment:\n  RELEASE: ${release}\n  TOKEN: \${TOKEN}\n  SITE: \${SITE}\n${more}`.trim(),
    }),
  );

// Portainer must be able to reach this machine's loopback address.
describe('git stacks', { ...live, concurrency: 2 }, () => {
  let mcp;
  before(async () => {
    mcp = await startLive();
  });
  after(() => mcp.close());

  async function deployed(t, environment, more = {}) {
    const stack = testStack(t, environment, 'git');
    const git = await startGitServer(
      { 'app/compose.yaml': file('one'), 'app/.env': 'SITE=home\n' },
      { name: stack.name },
    );
    t.after(async () => {
      await git.close();
      if (source) await api('DELETE', `/gitops/sources/${source}`).catch(() => {});
    });
    const input = {
      ...stack.target,
      repository: git.url,
      file_path: 'app/compose.yaml',
      set_env: ['TOKEN=CANARY-token'],
      ...more,
    };
    const login = { git_username: git.username, git_token: git.password };
    let source;
    await mcp.fails('stack_deploy', input, /git_username and git_token/);
    await mcp.ok('stack_deploy', { ...input, ...login });
    source = (await stack.record()).GitSourceId;
    assert.match((await mcp.ok('stack_deploy', { ...input, ...login })).text, /already deployed/);
    return { stack, git, env: async () => envOf((await stack.containers()).app) };
  }

  for (const environment of [socket, agent].filter(Boolean)) {
    test(`${environment.Name}: a redeploy by name keeps the branch, the login, the variables, auto-update and the webhook`, async (t) => {
      const { stack, git, env } = await deployed(t, environment, { reference: 'main' });
      const stored = await stack.record();
      const AutoUpdate = { Interval: '1h', Webhook: randomUUID(), ForcePullImage: true };
      await api('POST', `/stacks/${stored.Id}/git?endpointId=${environment.Id}`, {
        AutoUpdate,
        Env: stored.Env,
        SourceID: stored.GitSourceId,
        RepositoryReferenceName: 'refs/heads/main',
        RepositoryAuthentication: true,
        RepositoryUsername: git.username,
      });
      const commit = git.commit({ 'app/compose.yaml': file('two') });

      const reply = await mcp.ok('stack_update', { stack: stack.name });
      assert.match(reply.text, new RegExp(`${git.firstCommit.slice(0, 7)} -> ${commit.slice(0, 7)}\napp: recreated`));
      assert.match((await mcp.ok('stack_update', { ...stack.target, auto_update: '2h' })).text, /without deploying/);
      await mcp.ok('stack_update', { ...stack.target, set_env: ['SITE=away'] });

      const { GitConfig, AutoUpdate: now } = await stack.record();
      assert.deepEqual(
        [GitConfig.ConfigHash, GitConfig.ReferenceName, GitConfig.Authentication.Username],
        [commit, 'refs/heads/main', git.username],
      );
      assert.deepEqual([now.Interval, now.Webhook, now.ForcePullImage], ['2h', AutoUpdate.Webhook, true]);
      const { RELEASE, TOKEN, SITE } = await env();
      assert.deepEqual([RELEASE, TOKEN, SITE], ['two', 'CANARY-token', 'away']);
      assert.doesNotMatch((await mcp.ok('stack_inspect', stack.target)).all, new RegExp(AutoUpdate.Webhook));
    });
  }

  test('references, file edits, and what a rollback can and cannot undo', async (t) => {
    const { stack, git, env } = await deployed(t, socket);
    const update = (more) => ({ ...stack.target, ...more });
    await mcp.fails(
      'stack_update',
      update({ edits: [{ find: 'sleep', replace: 'x' }] }),
      /only in git.*Commit the change/s,
    );
    await mcp.fails('stack_update', update({ set_env: ['RELEASE=x'] }), /only in git/);
    await mcp.fails('stack_update', update({ reference: 'nowhere' }), /no branch or tag nowhere/);
    await mcp.fails('stack_update', update({ reference: git.firstCommit }), /Tag the commit/);
    assert.equal(await stack.file(), file('one'));

    git.tag('v1');
    const second = git.commit({ 'app/compose.yaml': file('two') });
    await mcp.ok('stack_update', stack.target);
    await mcp.fails(
      'stack_rollback',
      stack.target,
      new RegExp(`git revert ${git.firstCommit.slice(0, 7)}..${second.slice(0, 7)}`),
    );
    await mcp.ok('stack_update', update({ reference: 'v1', set_env: ['SITE=away'] }));
    assert.deepEqual([(await stack.record()).GitConfig.ReferenceName, (await env()).RELEASE], ['refs/tags/v1', 'one']);
    assert.match((await mcp.ok('stack_rollback', stack.target)).text, /variable SITE: removed/);
    assert.deepEqual([(await env()).RELEASE, (await env()).SITE], ['two', 'home']);
  });

  test('a commit that fails to deploy leaves the old containers running, with the old variables', async (t) => {
    const { stack, git, env } = await deployed(t, socket);
    git.commit({ 'app/compose.yaml': file('bad', `ports: ["${await heldPort(t)}:80"]`) });
    await mcp.fails(
      'stack_update',
      { ...stack.target, set_env: ['SITE=away'] },
      /already in use.*put back.*revert or fix it in git/s,
    );
    assert.deepEqual([(await stack.containers()).app.State.Running, (await env()).RELEASE], [true, 'one']);
    assert.deepEqual(await stack.variables(), { TOKEN: 'CANARY-token' });
    git.commit({ 'app/compose.yaml': file('fixed') });
    await mcp.ok('stack_update', stack.target);
    assert.equal((await env()).RELEASE, 'fixed');
  });

  test('a new token is stored, a stopped stack takes variables, and a deleted one comes back', async (t) => {
    const { stack, git, env } = await deployed(t, socket);
    const git_token = 'CANARY-new-token';
    git.changePassword(git_token);
    await mcp.fails('stack_update', stack.target, /git_token/);
    assert.equal(await stack.file(), file('one'));
    await mcp.ok('stack_update', { ...stack.target, git_token });
    await mcp.ok('stack_update', stack.target);

    await mcp.ok('stack_control', { ...stack.target, action: 'stop' });
    assert.match((await mcp.ok('stack_update', { ...stack.target, set_env: ['SITE=away'] })).text, /stays stopped/);
    assert.deepEqual(await stack.containers(), {});
    await mcp.ok('stack_delete', stack.target);
    if (!atLeast('2.43')) await mcp.fails('stack_rollback', stack.target, /Pass git_token/);
    await mcp.ok('stack_rollback', { ...stack.target, git_token: atLeast('2.43') ? undefined : git_token });
    assert.deepEqual(
      [(await env()).SITE, (await env()).TOKEN, (await stack.record()).GitConfig.ConfigHash],
      ['away', 'CANARY-token', git.firstCommit],
    );
  });
});
