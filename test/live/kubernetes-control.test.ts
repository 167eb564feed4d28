import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { eventually, IMAGE, REGISTRY, uniqueName } from '../support/live.ts';
import { inCluster, isGone, k8s, mergePatch, useNamespace } from '../support/live-cluster.ts';
import { object, workload } from '../support/manifests.ts';

const OTHER_IMAGE = REGISTRY ? `${REGISTRY}/lab/web:2` : 'busybox:stable';
const containerOf = ({ spec }) => spec.template.spec.containers[0];

describe('k8s_control', inCluster, () => {
  const space = useNamespace('control');
  const control = (args) => space.ok('k8s_control', args);

  it('scales only the replica count, and names the autoscaler', async () => {
    await space.run(
      workload('scaled', IMAGE, { container: { env: [{ name: 'DB_PASSWORD', value: 'CANARY-scaled' }] } }),
    );
    const spec = { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'scaled' }, maxReplicas: 5 };
    await space.create(object('HorizontalPodAutoscaler', 'auto', { spec }, 'autoscaling/v2'));
    const before = await space.get('deployments', 'scaled');
    const { text, notes } = await control({ action: 'scale', workload: 'deploy/scaled', replicas: '2' });
    assert.match(text, /replicas: 1 → 2\ndeployment\/scaled: 2\/2 ready/);
    assert.match(notes, /autoscaler auto \(1 to 5 replicas\) will overwrite/);
    const after = await space.get('deployments', 'scaled');
    assert.deepEqual([after.spec, after.status.readyReplicas], [{ ...before.spec, replicas: 2 }, 2]);
  });

  it('sets an image and variables, then rolls back whole templates with their secrets intact', async () => {
    const env = [
      { name: 'DB_PASSWORD', value: 'CANARY-rolled' },
      { name: 'OLD', value: 'x' },
    ];
    await space.run(workload('api', IMAGE, { container: { env } }));
    const stored = () => space.get('deployments', 'api');
    const first = await stored();
    await control({ action: 'set_image', workload: 'api', image: OTHER_IMAGE, dry_run: true });
    assert.deepEqual((await stored()).spec, first.spec);
    await control({ action: 'set_image', workload: 'api', image: OTHER_IMAGE });
    const second = await stored();
    assert.deepEqual(containerOf(second), { ...containerOf(first), image: OTHER_IMAGE });

    const { text } = await control({
      action: 'set_env',
      workload: 'api',
      set_env: ['API_KEY=CANARY-new'],
      unset_env: ['OLD'],
    });
    assert.match(text, /env\.OLD: removed\n.*env\.API_KEY: set/);
    assert.deepEqual(containerOf(await stored()).env, [env[0], { name: 'API_KEY', value: 'CANARY-new' }]);

    await control({ action: 'rollback', workload: 'api' });
    assert.deepEqual((await stored()).spec, second.spec);
    const back = await control({ action: 'rollback', workload: 'api', revision: 1 });
    assert.ok(back.text.includes(`from revision 4 (${OTHER_IMAGE}) back to 1 (${IMAGE})`), back.text);
    assert.match(back.all, /1\/1 ready\nIt is now at revision 5/);
    assert.deepEqual((await stored()).spec, first.spec);
    await space.fails('k8s_control', { action: 'rollback', workload: 'api', revision: 9 }, /no revision 9; it has 5/);
  });

  it('sets and lifts limits, and keeps a request that equalled its limit equal', async () => {
    const resources = { limits: { memory: '64Mi', cpu: '200m' }, requests: { memory: '64Mi', cpu: '10m' } };
    await space.run(workload('limited', IMAGE, { container: { resources } }));
    const limit = (args) => control({ action: 'set_limits', workload: 'limited', ...args });
    await limit({ memory: '128Mi', cpus: 0 });
    assert.deepEqual(containerOf(await space.get('deployments', 'limited')).resources, {
      limits: { memory: '128Mi' },
      requests: { memory: '128Mi', cpu: '10m' },
    });
    assert.match((await limit({ memory: '128m' })).text, /^Nothing to change/);
  });

  it('fails on a tag that does not exist, names it, and leaves the old pod running', async () => {
    await space.run(workload('safe', IMAGE));
    const [old] = await space.pods('safe');
    const args = { action: 'set_image', workload: 'safe', image: `${IMAGE}-missing` };
    await space.fails('k8s_control', args, /cannot pull \S+-missing.*\nThe earlier image was put back/);
    assert.equal(containerOf(await space.get('deployments', 'safe')).image, IMAGE);
    const { metadata, status } = await space.get('pods', old.metadata.name);
    assert.deepEqual([metadata.deletionTimestamp, status.phase], [undefined, 'Running']);
  });

  it('brings a StatefulSet back from a broken image', async () => {
    await space.run(workload('db', IMAGE, { kind: 'StatefulSet' }));
    const args = { action: 'set_image', workload: 'sts/db', image: `${IMAGE}-missing` };
    await space.fails('k8s_control', args, /put back\. statefulset\/db: 1\/1 ready/);
    assert.equal((await space.get('pods', 'db-0')).spec.containers[0].image, IMAGE);
  });

  it('restarts and rolls back a DaemonSet', async () => {
    const { items } = await k8s('GET', '/api/v1/nodes');
    const nodeSelector = {
      'kubernetes.io/hostname': items.find(({ spec }) => !spec.taints).metadata.labels['kubernetes.io/hostname'],
    };
    await space.run(workload('daemon', IMAGE, { kind: 'DaemonSet', pod: { nodeSelector } }));
    const [[old], { spec }] = await Promise.all([space.pods('daemon'), space.get('daemonsets', 'daemon')]);
    assert.match((await control({ action: 'restart', workload: 'ds/daemon' })).text, /1\/1 ready/);
    await isGone(space.get('pods', old.metadata.name));
    await control({ action: 'rollback', workload: 'daemon' });
    assert.deepEqual((await space.get('daemonsets', 'daemon')).spec, spec);
  });

  it('cordons, drains within budgets, says what is stuck, and uncordons', async () => {
    // No kubelet serves this node, so the test reports its pods' status, and they need no time to stop.
    const name = uniqueName('node');
    const node = () => k8s('GET', `/api/v1/nodes/${name}`);
    await space.create(object('Node', name, { spec: { taints: [{ key: 'mcptest', effect: 'NoSchedule' }] } }));
    const here = { nodeName: name, terminationGracePeriodSeconds: 0 };
    const onNode = (app, pod) => workload(app, IMAGE, { pod: { ...here, ...pod } });
    const budget = { minAvailable: 1, selector: { matchLabels: { app: 'guarded' } } };
    await space.create(
      onNode('guarded'),
      onNode('scratch', { volumes: [{ name: 'cache', emptyDir: {} }] }),
      object('Pod', 'bare', { spec: onNode('bare').spec.template.spec }),
      object('PodDisruptionBudget', 'last-one', { spec: budget }, 'policy/v1'),
      workload('mover', IMAGE, { kind: 'StatefulSet', pod: here, spec: { updateStrategy: { type: 'OnDelete' } } }),
    );
    const [guarded] = await eventually(async () => {
      const pods = await Promise.all(['guarded', 'scratch', 'mover'].map(space.pods));
      assert.equal(pods.flat().length, 3);
      return pods[0];
    });
    await mergePatch(space.path('statefulsets', 'mover'), { spec: { template: { spec: { nodeName: null } } } });
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await mergePatch(`${space.path('pods', guarded.metadata.name)}/status`, { status });
    await eventually(async () =>
      assert.equal((await space.get('poddisruptionbudgets', 'last-one')).status.currentHealthy, 1),
    );
    const byPod = ({ rows }) => Object.fromEntries(rows.map((row) => [row.pod.split('-')[0], row]));

    const plan = byPod(await control({ action: 'drain', name, dry_run: true }));
    assert.deepEqual(
      [plan.guarded.budget, plan.scratch.local_data, plan.bare.plan],
      ['last-one allows 0 now', 'emptyDir cache', 'held'],
    );
    assert.equal((await node()).spec.unschedulable, undefined);

    const drained = byPod(
      await space.fails('k8s_control', { action: 'drain', name, timeout_seconds: 4 }, /3 stuck, 1 evicted/),
    );
    assert.match(drained.guarded.why, /disruption budget.*last-one/);
    assert.match(drained.mover.why, /1\/1 ready/);
    assert.equal((await node()).spec.unschedulable, true);
    assert.notEqual((await eventually(() => space.get('pods', 'mover-0'))).spec.nodeName, name);
    assert.equal((await space.get('pods', guarded.metadata.name)).metadata.deletionTimestamp, undefined);

    await space.fails('k8s_control', { action: 'drain', name, force: true, timeout_seconds: 2 }, /1 stuck, 2 evicted/);
    await isGone(space.get('pods', 'bare'));
    await control({ action: 'uncordon', name });
    assert.equal((await node()).spec.unschedulable, undefined);
    await control({ action: 'cordon', name });
    assert.equal((await node()).spec.unschedulable, true);
  });
});
