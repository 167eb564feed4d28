import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { api, cluster, dockerApi, IMAGE, live, runContainer, socket, startLive, uniqueName } from '../support/live.ts';
import { inCluster, isGone, k8s, useNamespace } from '../support/live-cluster.ts';
import { inspect } from '../support/live-docker.ts';

async function startLimited(t, scope, protect) {
  const mcp = await startLive({ PORTAINER_MCP_WRITE_SCOPE: scope, PORTAINER_MCP_PROTECT: protect });
  t.after(() => mcp.close());
  return mcp;
}

describe('limits on a Docker host', live, () => {
  it('what is protected is read and never changed, and its neighbours are', async (t) => {
    const [kept, other, stack] = ['kept', 'other', 'limits'].map(uniqueName);
    const environment = socket.Name;
    const id = await runContainer(t, socket, kept, { Volumes: { '/data': {} } });
    await runContainer(t, socket, other);
    const before = await inspect(socket, kept);
    const mcp = await startLimited(t, environment, `${kept},portainer*`);
    const raw = (path, body) => ({ api: 'docker', environment, method: 'POST', path, body });
    const exec = await dockerApi(socket)('POST', `/containers/${id}/exec`, { Cmd: ['kill', '1'] });
    for (const [tool, args] of [
      ['container_control', { environment, container: kept, action: 'stop' }],
      ['exec', { environment, container: kept, command: 'kill 1' }],
      ['file_write', { environment, volume: before.Mounts[0].Name, path: '/new', content: 'text' }],
      ['proxy_write', raw(`/v1.41/containers/${id.slice(0, 8)}/kill`)],
      ['proxy_write', raw(`/exec/${exec.Id}/start`, { Detach: true })],
    ])
      await mcp.fails(tool, args, /PORTAINER_MCP_PROTECT/);
    assert.deepEqual((await inspect(socket, kept)).State, before.State);
    await mcp.ok('file_read', { environment, container: kept, path: '/etc/hostname' });

    await mcp.ok('container_update', { environment, container: other, set_env: ['MODE=new'] });
    assert.ok((await inspect(socket, other)).Config.Env.includes('MODE=new'));
    const content = `services:\n  app:\n    image: ${IMAGE}\n    init: true\n    command: sleep 600\n`;
    await mcp.ok('stack_deploy', { environment, stack, type: 'compose', content });
    await mcp.ok('stack_delete', { environment, stack });
    assert.ok(!(await api('GET', '/stacks')).some(({ Name }) => Name === stack));
    await mcp.fails('tag_save', { name: other, create: true }, /Portainer itself.*PORTAINER_MCP_WRITE_SCOPE/);
  });
});

describe('limits in a cluster', inCluster, () => {
  const space = useNamespace('limits');

  it('a namespace entry allows that namespace alone', async (t) => {
    const mcp = await startLimited(t, `${cluster.Name}/${space.name}`, 'vault');
    const where = { environment: cluster.Name, namespace: space.name };
    const map = (name) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;
    const role = `apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: ${space.name}\n`;
    for (const [tool, args] of [
      ['k8s_apply', { ...where, content: `${map('mine')}---\n${role}` }],
      ['stack_deploy', { ...where, stack: space.name, content: `${map('mine')}---\n${role}` }],
      ['k8s_apply', { ...where, namespace: 'default', content: map(space.name) }],
    ])
      await mcp.fails(tool, args, /PORTAINER_MCP_WRITE_SCOPE/);
    await mcp.fails('k8s_apply', { ...where, content: map('vault') }, /PORTAINER_MCP_PROTECT/);
    await isGone(space.get('configmaps', 'mine'));
    await isGone(k8s('GET', `/apis/rbac.authorization.k8s.io/v1/clusterroles/${space.name}`));

    await mcp.ok('stack_deploy', { ...where, stack: space.name, content: map('mine') });
    assert.equal((await space.get('configmaps', 'mine')).metadata.name, 'mine');
    await mcp.ok('stack_delete', { environment: cluster.Name, stack: space.name });
    await isGone(space.get('configmaps', 'mine'));
  });
});
