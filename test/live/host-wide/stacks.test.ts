// These add a second environment on the same engine, which would make every other test's names ambiguous.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  agent,
  api,
  dockerApi,
  hostWide,
  runContainer,
  socket,
  standardUser,
  startLive,
  uniqueName,
} from '../../support/live.ts';
import { composeFile, envOf, service, testStack } from '../../support/stacks.ts';

const content = composeFile(service('app', { more: 'environment: ["WORD=${WORD}"]' }));

/** A second environment over the engine of `host`. */
async function ownEnvironment(t, host = socket) {
  const form = new FormData();
  const tls = host === agent && {
    TLS: true,
    TLSSkipVerify: true,
    TLSSkipClientVerify: true,
    ContainerEngine: 'docker',
  };
  const URL = host.URL.replace(/^(?!\w+:\/\/)/, 'tcp://');
  for (const [key, value] of Object.entries({
    Name: uniqueName('engine'),
    EndpointCreationType: host.Type,
    URL,
    ...tls,
  }))
    form.set(key, String(value));
  const environment = await api('POST', '/endpoints', form);
  t.after(() => api('DELETE', `/endpoints/${environment.Id}`).catch(() => {}));
  return environment;
}

async function connect(t, settings) {
  const mcp = await startLive(settings);
  t.after(() => mcp.close());
  return mcp;
}

describe('stacks on an environment of their own', hostWide, () => {
  test('an orphan is listed, and is adopted with its running containers', async (t) => {
    const stack = testStack(t, socket, 'orphan');
    const [mcp, environment] = [await connect(t), await ownEnvironment(t)];
    await mcp.ok('stack_deploy', { stack: stack.name, environment: environment.Name, content, set_env: ['WORD=a'] });
    const { Id } = (await stack.containers()).app;
    await api('DELETE', `/endpoints/${environment.Id}`);
    const later = await connect(t);
    assert.ok((await later.ok('stack_list', { name: stack.name })).rows.some(({ status }) => status === 'orphaned'));
    await later.ok('stack_control', { stack: stack.name, action: 'migrate', target_environment: socket.Name });
    const { EndpointId, Status } = await stack.record();
    assert.deepEqual([EndpointId, Status, (await stack.containers()).app.Id], [socket.Id, 1, Id]);
  });

  test("a standard user changes, recovers and brings back their own stack, and sees nobody else's", {
    skip: !agent,
  }, async (t) => {
    const stack = testStack(t, agent, 'mine');
    const [environment, owner, stranger] = [
      await ownEnvironment(t, agent),
      await standardUser(t),
      await standardUser(t),
    ];
    await api('PUT', `/endpoints/${environment.Id}`, {
      UserAccessPolicies: { [owner.Id]: { RoleId: 0 }, [stranger.Id]: { RoleId: 0 } },
    });
    const mcp = await connect(t, { PORTAINER_API_KEY: owner.apiKey });
    const other = await connect(t, { PORTAINER_API_KEY: stranger.apiKey, PORTAINER_MCP_STATE_DIR: mcp.stateDir });
    const target = { stack: stack.name };
    await mcp.ok('stack_deploy', { ...target, content, set_env: ['WORD=a'] });
    await mcp.ok('stack_update', { ...target, set_env: ['WORD=b'], pull: true });
    // The administrator's container is hidden from this user, so only the deploy finds the port taken.
    await runContainer(t, agent, uniqueName('holder'), {
      ExposedPorts: { '80/tcp': {} },
      HostConfig: { PortBindings: { '80/tcp': [{ HostPort: '18765' }] } },
    });
    const edits = [{ find: '    init:', replace: '    ports: ["18765:80"]\n    init:' }];
    await mcp.fails('stack_update', { ...target, edits }, /put back as it was:\napp: .*1\/1 running/);
    await other.fails('stack_rollback', target, /No stack is named/);
    await mcp.ok('stack_delete', target);
    await other.fails('stack_rollback', target, /No stack is named/);
    await mcp.ok('stack_rollback', target);
    assert.equal(envOf((await stack.containers()).app).WORD, 'b');
    await mcp.ok('stack_delete', target);
  });

  test("a standard user's deploy cannot delete a Swarm stack that they do not see", async (t) => {
    if (!(await dockerApi(socket)('GET', '/info')).Swarm.ControlAvailable) return t.skip('not a Swarm manager');
    const [environment, user, admin] = [await ownEnvironment(t), await standardUser(t), await connect(t)];
    await api('PUT', `/endpoints/${environment.Id}`, { UserAccessPolicies: { [user.Id]: { RoleId: 0 } } });
    const request = { stack: uniqueName('hidden'), environment: environment.Name, content, set_env: ['WORD=a'] };
    await admin.ok('stack_deploy', { ...request, type: 'swarm' });
    try {
      const mcp = await connect(t, { PORTAINER_API_KEY: user.apiKey });
      await mcp.fails('stack_deploy', request, /would make Portainer delete any Swarm stack/);
      assert.equal((await api('GET', '/stacks')).find(({ Name }) => Name === request.stack).Type, 1);
    } finally {
      await admin.ok('stack_delete', { stack: request.stack, environment: environment.Name });
    }
  });
});
