import assert from 'node:assert/strict';
import { before, describe, it } from 'node:test';
import { api, cluster, eventually, IMAGE, uniqueName } from '../support/live.ts';
import { inCluster, k8s, useNamespace } from '../support/live-cluster.ts';
import { manifest, object, workload } from '../support/manifests.ts';

const shell = (script) => ['sh', '-c', script];

describe('reading a cluster', inCluster, () => {
  const space = useNamespace('reads');

  before(async () => {
    const applied = JSON.stringify(object('Secret', 'db', { stringData: { dsn: 'CANARY-from-secret' } }));
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied, copy: 'was CANARY-from-secret' };
    await space.create(
      object('Secret', 'db', {
        metadata: { annotations },
        stringData: { dsn: 'CANARY-from-secret', username: 'shopkeeper' },
      }),
      object('Service', 'web', { spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } }),
      workload('crash', IMAGE, { container: { command: shell('echo no database; exit 7') } }),
      workload('unpullable', `${IMAGE}-missing`),
    );
    const app = {
      name: 'app',
      image: IMAGE,
      command: shell('echo "as $username with $dsn and $API_TOKEN"; sleep 3600'),
      envFrom: [{ secretRef: { name: 'db' } }],
      env: [{ name: 'API_TOKEN', value: 'CANARY-in-spec' }],
    };
    const side = { name: 'side', image: IMAGE, command: shell('echo beside; sleep 3600') };
    await space.create(object('Pod', 'edge', { spec: { terminationGracePeriodSeconds: 1, containers: [app, side] } }));
    await space.run(workload('web', IMAGE, { spec: { replicas: 2 }, pod: { containers: [app, side] } }));
  });

  it('k8s_list shows a crash loop and a pod that never started, first', async () => {
    await eventually(async () => {
      const [pod] = await space.pods('crash');
      const [{ state, restartCount }] = pod.status.containerStatuses;
      assert.deepEqual([pod.status.phase, state.waiting?.reason], ['Running', 'CrashLoopBackOff']);
      const { rows } = await space.ok('k8s_list', { kind: 'po' });
      assert.deepEqual(
        [rows[0].status, rows[0].restarts, rows[0].reason],
        ['CrashLoopBackOff', `${restartCount}`, 'exit code 7'],
      );
      assert.equal(rows[1].restarts, 'never started');
      assert.match(rows[1].reason, /^cannot pull .*-missing/);
    });
  });

  it('k8s_list filters by label, field, name and state', async () => {
    const names = async (args) => (await space.ok('k8s_list', { ...args, select: '[].name' })).json;
    const web = (await space.pods('web')).map(({ metadata }) => metadata.name).sort();
    assert.deepEqual(await names({ kind: 'Pod', label_selector: 'app in (web)' }), web);
    assert.deepEqual(await names({ kind: 'pods', field_selector: `metadata.name=${web[0]}` }), [web[0]]);
    assert.deepEqual(await names({ kind: 'deploy', name: 'pull', state: 'problem' }), ['unpullable']);
    await space.fails('k8s_list', { kind: 'pods', field_selector: 'nonsense=1' }, /field label not supported/);
  });

  it('k8s_list finds a custom kind by its short name, with its own columns', async () => {
    const group = `${space.name}.example.com`;
    const short = space.name.replaceAll('-', '');
    const version = {
      name: 'v1',
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      additionalPrinterColumns: [{ name: 'Size', type: 'integer', jsonPath: '.spec.size' }],
    };
    const names = { kind: 'Widget', plural: 'widgets', shortNames: [short] };
    const spec = { group, scope: 'Namespaced', names, versions: [version] };
    await space.create(object('CustomResourceDefinition', `widgets.${group}`, { spec }, 'apiextensions.k8s.io/v1'));
    const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'Jammed' }] };
    await eventually(() => space.create(object('Widget', 'a', { spec: { size: 1 } }, `${group}/v1`)));
    await space.create(object('Widget', 'b', { spec: { size: 2 }, status }, `${group}/v1`));
    const { rows } = await eventually(() => space.ok('k8s_list', { kind: short }), 10);
    assert.deepEqual(rows, [
      { name: 'b', size: '2', problem: 'Jammed' },
      { name: 'a', size: '1', problem: '' },
    ]);
    const preview = await space.ok('k8s_delete', { kind: 'crd', name: `widgets.${group}`, dry_run: true });
    assert.match(preview.text, /Goes: every Widget in the cluster \(a, b\)/);
  });

  it('k8s_inspect gives owners, events, pods and endpoints, without noise', async () => {
    const [{ metadata }] = await space.pods('web');
    const pod = await space.ok('k8s_inspect', { kind: 'pod', name: metadata.name, namespace: undefined });
    assert.deepEqual(pod.json.owners, [`replicaset/${metadata.ownerReferences[0].name}`, 'deployment/web']);
    assert.match(pod.json.events.join('\n'), /Scheduled/);
    assert.doesNotMatch(pod.text, /managedFields|kube-api-access|terminationMessagePath/);
    const broken = await space.ok('k8s_inspect', { name: 'deployment/unpullable' });
    assert.match(broken.json.pods[0], /Image.*cannot pull/);
    await eventually(async () =>
      assert.equal((await space.ok('k8s_inspect', { kind: 'svc', name: 'web' })).json.endpoints, '2 ready of 2'),
    );
  });

  it("shows a Secret's keys and never its values, by get, list and raw request", async () => {
    const { json } = await space.ok('k8s_inspect', { kind: 'secret', name: 'db' });
    assert.deepEqual(json.object.data, { dsn: '[REDACTED]', username: '[REDACTED]' });
    assert.match((await space.ok('k8s_inspect', { kind: 'secret', name: 'db', detail: 'full' })).text, /"dsn"/);
    assert.match((await space.ok('k8s_list', { kind: 'secrets', detail: 'full' })).text, /"dsn"/);
    assert.equal((await space.ok('k8s_list', { kind: 'secrets' })).rows[0].data, '2');
    const applied = JSON.stringify(object('Secret', 'raw', { stringData: { dsn: 'CANARY-raw' } }));
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied };
    await k8s('POST', '/api/v1/namespaces/default/secrets', {
      metadata: { name: space.name, annotations },
      stringData: { dsn: 'CANARY-raw' },
    });
    const path = `/api/v1/namespaces/default/secrets/${space.name}`;
    space.removeLater(path);
    assert.match((await space.mcp.ok('kubernetes_proxy', { environment: cluster.Name, path })).text, /"dsn"/);
  });

  it("logs merges a workload's pods and containers, and hides their secrets", async () => {
    const all = await space.ok('logs', { workload: 'deployment/web' });
    assert.equal(all.text.match(/\/app \| as shopkeeper with \[REDACTED\] and \[REDACTED\]$/gm).length, 2);
    assert.equal(all.text.match(/\/side \| beside$/gm).length, 2);
    const [{ metadata }] = await space.pods('web');
    assert.match(
      (await space.ok('logs', { pod: metadata.name, container: 'side', since: '1h' })).text,
      /^[\d:]+ beside$/,
    );
    await space.fails('logs', { workload: 'web', container: 'nope' }, /Nearest: .*app/);
    await space.fails('logs', { workload: 'web', previous: true }, /has not restarted/);
    await space.fails('logs', { workload: 'unpullable' }, /never started/);
    await eventually(async () =>
      assert.match((await space.ok('logs', { workload: 'crash', previous: true })).text, /no database/),
    );
  });

  it('logs reads a Kubernetes stack', async (t) => {
    const StackName = uniqueName('logged');
    const talker = workload('z-talker', IMAGE, {
      metadata: { namespace: space.name },
      container: { command: shell('echo stacked; sleep 3600') },
    });
    const body = { StackName, Namespace: space.name, StackFileContent: manifest(talker) };
    await api('POST', `/stacks/create/kubernetes/string?endpointId=${cluster.Id}`, body);
    const { Id } = (await api('GET', '/stacks')).find(({ Name }) => Name === StackName);
    t.after(() => api('DELETE', `/stacks/${Id}?endpointId=${cluster.Id}`).catch(() => {}));
    await eventually(async () =>
      assert.match((await space.ok('logs', { stack: StackName, namespace: undefined })).text, /stacked/),
    );
    const scaled = await space.ok('k8s_control', { action: 'scale', workload: 'z-talker', replicas: 2, dry_run: true });
    assert.match(scaled.notes, new RegExp(`belongs to the stack ${StackName}.*stack_update`));
  });

  // No proxy path reaches a pod named edge, so it takes the console that Portainer 2.33 takes for every pod.
  for (const target of [{ workload: 'web' }, { pod: 'edge' }]) {
    it(`exec runs in ${JSON.stringify(target)} with its words intact, its exit code and a time limit`, async () => {
      const run = (args) => space.ok('exec', { ...target, ...args });
      await eventually(() => run({ command: 'true' }));
      const words = await run({ command: ['printf', '<%s>', 'a b;c', `it's "$HOME" +&é`, '', 'two\nlines'] });
      assert.match(words.text, /^Exit code 0 .*\n--- stdout\n<a b;c><it's "\$HOME" \+&é><><two\nlines>$/);
      const { text } = await run({ command: 'echo "$dsn"; echo oops >&2; exit 3' });
      for (const part of [/^Exit code 3 /, /^\[REDACTED\]$/m, /^oops$/m]) assert.match(text, part);
      assert.match((await run({ command: 'echo "[$username]"', container: 'side' })).text, /^\[\]$/m);
      const flood = await run({ command: 'seq 300000; exit 5' });
      assert.match(flood.all, /^Exit code 5 [\s\S]*first 1 MiB/);
      const slow = { ...target, command: 'echo begun; sleep 30', timeout_seconds: 5 };
      await space.fails('exec', slow, /^Timed out after 5 s[\s\S]*begun/);
      const missing = await space.mcp.call('exec', {
        ...target,
        environment: cluster.Name,
        namespace: space.name,
        command: ['no-such-program'],
      });
      assert.match(missing.text, /no-such-program.*not found/);
    });
  }

  it('exec refuses a pod that is not running', () =>
    space.fails('exec', { command: 'true', workload: 'unpullable' }, /is not running/));
});
