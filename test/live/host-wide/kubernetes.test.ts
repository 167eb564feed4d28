import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { api, cluster, hostWide, IMAGE, standardUser, startLive } from '../../support/live.ts';
import { inCluster, k8s, mergePatch, useNamespace } from '../../support/live-cluster.ts';
import { object, workload } from '../../support/manifests.ts';

describe('the whole cluster', { skip: hostWide.skip || inCluster.skip }, () => {
  const space = useNamespace('wide');

  it('k8s_control keeps new pods off a real node until it is uncordoned', async (t) => {
    await space.run(workload('app', IMAGE));
    const [{ spec }] = await space.pods('app');
    const path = `/api/v1/nodes/${spec.nodeName}`;
    t.after(() => mergePatch(path, { spec: { unschedulable: null } }));
    const { rows } = await space.ok('k8s_control', { action: 'drain', name: spec.nodeName, dry_run: true });
    const unnamed = await space.mcp.call('k8s_control', { action: 'cordon', dry_run: true });
    assert.match(unnamed.text, new RegExp(`(Would cordon node/|Pass one as name: .*)${spec.nodeName}`));
    assert.equal(rows.find(({ namespace }) => namespace === space.name).plan, 'evict');
    await space.ok('k8s_control', { action: 'cordon', name: spec.nodeName });
    assert.equal((await k8s('GET', path)).spec.unschedulable, true);
    await space.mcp.call('k8s_control', {
      action: 'scale',
      namespace: space.name,
      workload: 'app',
      replicas: 2,
      timeout_seconds: 2,
    });
    assert.equal((await space.pods('app')).filter((pod) => pod.spec.nodeName === spec.nodeName).length, 1);
    await space.ok('k8s_control', { action: 'uncordon', name: spec.nodeName });
    assert.equal((await k8s('GET', path)).spec.unschedulable, undefined);
  });

  it("a standard user's lists cover their namespaces, and they cannot delete one", async (t) => {
    const user = await standardUser(t);
    const granted = { [user.Id]: { RoleId: 0 } };
    const { UserAccessPolicies } = await api('GET', `/endpoints/${cluster.Id}`);
    await api('PUT', `/endpoints/${cluster.Id}`, { UserAccessPolicies: { ...UserAccessPolicies, ...granted } });
    t.after(() => api('PUT', `/endpoints/${cluster.Id}`, { UserAccessPolicies: UserAccessPolicies ?? {} }));

    const maps = '/api/v1/namespaces/portainer/configmaps';
    const config = await k8s('GET', `${maps}/portainer-config`).catch(() =>
      k8s('POST', maps, object('ConfigMap', 'portainer-config')),
    );
    const stored = config.data?.NamespaceAccessPolicies ?? '{}';
    const store = (NamespaceAccessPolicies) =>
      mergePatch(`${maps}/portainer-config`, { data: { NamespaceAccessPolicies } });
    await store(
      JSON.stringify({ ...JSON.parse(stored), [space.name]: { UserAccessPolicies: granted, TeamAccessPolicies: {} } }),
    );
    t.after(() => store(stored));

    const mcp = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => mcp.close());
    await space.create(object('ConfigMap', 'theirs'));
    const { rows, notes } = await mcp.ok('k8s_list', { kind: 'cm', name: 'theirs' });
    assert.deepEqual(
      rows.map(({ namespace }) => namespace),
      [space.name],
    );
    assert.match(notes, /sees only the namespaces/);
    assert.match((await mcp.ok('k8s_inspect', { name: 'app' })).json.pods[0], /^app-/);
    assert.match((await mcp.ok('exec', { workload: 'app', command: 'echo mine' })).text, /mine/);
    await mcp.ok('helm_list');
    await mcp.fails('k8s_list', { kind: 'secrets', namespace: 'kube-system' }, /Access denied/);
    await mcp.fails('k8s_delete', { kind: 'ns', name: space.name }, /may not delete the namespace/);
  });
});
