import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { api, cluster, eventually, IMAGE, uniqueName } from '../support/live.ts';
import { inCluster, isGone, k8s, mergePatch, useNamespace } from '../support/live-cluster.ts';
import { manifest, object, workload } from '../support/manifests.ts';

const decode = (data) => Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));

describe('applying and deleting', inCluster, () => {
  const space = useNamespace('apply');
  const apply = (content, more) => space.ok('k8s_apply', { content, ...more });

  it('k8s_apply previews, creates, waits, and then finds nothing to change', async () => {
    const volumes = [{ name: 'files', secret: { secretName: 'first-secret', defaultMode: 'MODE' } }];
    const content =
      `\uFEFF# The app\n${manifest(object('Secret', 'first-secret', { stringData: { key: 'CANARY-first' } }), workload('first', IMAGE, { pod: { volumes } }))}\n---\n`
        .replace('"MODE"', '0440')
        .replaceAll('\n', '\r\n');
    assert.match(
      (await apply(content, { dry_run: true })).text,
      /secret\/first-secret in \S+ would be created\ndeployment\/first/,
    );
    await isGone(space.get('deployments', 'first'));
    assert.match((await apply(content)).text, /: created\n.*: created\ndeployment\/first: 1\/1 ready$/);
    const { spec, status } = await space.get('deployments', 'first');
    assert.deepEqual([status.readyReplicas, spec.template.spec.volumes[0].secret.defaultMode], [1, 0o440]);
    assert.match((await apply(content)).text, /: unchanged\n.*: unchanged\n/);
  });

  it('k8s_apply keeps what a partial manifest omits, and shows what prune or null removes', async () => {
    const env = [
      { name: 'A', value: 'one' },
      { name: 'DB_PASSWORD', value: 'CANARY-kept' },
      { name: 'C', value: 'three' },
    ];
    const whole = (container) => workload('partial', IMAGE, { spec: { replicas: 0 }, container });
    await apply(manifest(whole({ env, ports: [{ containerPort: 80 }], workingDir: '/tmp' })));
    const stored = async () => (await space.get('deployments', 'partial')).spec;
    const expected = await stored();
    const part = (container) =>
      manifest(
        object(
          'Deployment',
          'partial',
          { spec: { template: { spec: { containers: [{ name: 'app', ...container }] } } } },
          'apps/v1',
        ),
      );

    const changed = await apply(part({ env: [{ name: 'C', value: 'four' }] }));
    expected.template.spec.containers[0].env[2].value = 'four';
    assert.deepEqual(await stored(), expected);
    assert.match(changed.text, /env\.C: changed\n {2}kept: spec\.replicas/);

    assert.match((await apply(part({ workingDir: null }))).text, /workingDir: removed/);
    assert.match((await apply(manifest(whole({ env: [env[0]] })), { prune: true })).text, /env\.DB_PASSWORD: removed/);
    const [container] = (await stored()).template.spec.containers;
    assert.deepEqual([container.env, container.ports, container.workingDir], [[env[0]], undefined, undefined]);
  });

  it('k8s_apply removes a null entry that another tool set, and stores no blank', async () => {
    await space.create(object('ConfigMap', 'theirs', { data: { a: '1', b: '2' } }));
    const content = manifest(object('ConfigMap', 'theirs', { data: { a: null, never: null } }));
    assert.match((await apply(content, { dry_run: true })).text, /data\.a: removed/);
    await apply(content);
    assert.deepEqual((await space.get('configmaps', 'theirs')).data, { b: '2' });
  });

  it('k8s_apply restores a mask that was read, refuses any other, and confirms no guess', async () => {
    await apply(manifest(object('Secret', 'masked', { stringData: { a: 'CANARY-a', b: 'CANARY-b' } })));
    const { object: read } = (await space.ok('k8s_inspect', { kind: 'secret', name: 'masked' })).json;
    await apply(manifest({ ...read, stringData: { c: 'CANARY-c' } }));
    assert.deepEqual(decode((await space.get('secrets', 'masked')).data), {
      a: 'CANARY-a',
      b: 'CANARY-b',
      c: 'CANARY-c',
    });
    const secret = (stringData) => manifest(object('Secret', 'masked', { stringData }));
    await space.fails('k8s_apply', { content: secret({ d: '[REDACTED]' }) }, /matches no stored value/);
    const [right, wrong] = await Promise.all(
      ['CANARY-a', 'CANARY-x'].map((a) => apply(secret({ a }), { dry_run: true })),
    );
    assert.equal(right.all, wrong.all);
    assert.match(right.text, /data\.a: set/);
  });

  it('k8s_apply applies nothing when one object is invalid, and quotes no variable', async () => {
    const content = manifest(
      object('ConfigMap', 'innocent'),
      workload('typo', IMAGE, { spec: { replica: 2 } }),
      object('Gadget', 'g'),
    );
    const { text } = await space.fails('k8s_apply', { content }, /Nothing was applied/);
    assert.match(text, /innocent.*: valid\n.*typo.*rejected.*replica.*\n.*gadget\/g.*no kind Gadget/);
    await isGone(space.get('configmaps', 'innocent'));

    const job = (value) => {
      const containers = [{ name: 'app', image: IMAGE, env: [{ name: 'PLAIN', value }] }];
      return object(
        'Job',
        'fixed',
        { spec: { suspend: true, template: { spec: { restartPolicy: 'Never', containers } } } },
        'batch/v1',
      );
    };
    await space.create(job('CANARY-old'));
    await space.fails('k8s_apply', { content: manifest(job('CANARY-new')) }, /spec\.template: field is immutable/);
  });

  it('k8s_apply fails with the reason when the pods crash', async () => {
    const content = manifest(
      workload('doomed', IMAGE, { container: { command: ['sh', '-c', 'echo no config; exit 4'] } }),
    );
    await space.fails(
      'k8s_apply',
      { content },
      /created\ndeployment\/doomed: failed, .*exit code 4.*its log ends: no config/,
    );
  });

  it('k8s_apply fails when a pod still fits no node at the end of the wait', async () => {
    const content = manifest(workload('huge', IMAGE, { container: { resources: { requests: { cpu: '4000' } } } }));
    await space.fails('k8s_apply', { content, timeout_seconds: 10 }, /deployment\/huge: failed, .*Insufficient cpu/);
  });

  it('k8s_apply makes a namespace and a kind before what needs them', async () => {
    const name = uniqueName('fresh');
    const group = `${name}.example.com`;
    const schema = { openAPIV3Schema: { type: 'object' } };
    const spec = {
      group,
      scope: 'Namespaced',
      names: { kind: 'Gizmo', plural: 'gizmos' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    };
    const content = manifest(
      object('Gizmo', 'one', { metadata: { namespace: name } }, `${group}/v1`),
      object('ConfigMap', 'two', { metadata: { namespace: name } }),
      object('CustomResourceDefinition', `gizmos.${group}`, { spec }, 'apiextensions.k8s.io/v1'),
      object('Namespace', name),
    );
    space.removeLater(`/api/v1/namespaces/${name}`);
    space.removeLater(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gizmos.${group}`);
    assert.equal(
      (await apply(content, { namespace: undefined, dry_run: true })).text.match(/would be created/g).length,
      4,
    );
    await apply(content, { namespace: undefined });
    assert.equal((await k8s('GET', `/apis/${group}/v1/namespaces/${name}/gizmos/one`)).kind, 'Gizmo');
  });

  it('k8s_delete says that a claim and its retained volume stay, and they do', async () => {
    const volume = await space.claim('data');
    const pod = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
    await space.run(workload('keeper', IMAGE, { pod }));
    await space.fails('k8s_delete', { kind: 'pvc', name: 'data' }, /in use by keeper-/);
    await space.fails('k8s_delete', { kind: 'deploy', name: 'keep' }, /Nearest: keeper/);
    assert.match(
      (await space.ok('k8s_delete', { kind: 'deploy', name: 'keeper' })).text,
      /Goes: its 1 pod\.\nStays: the claim data/,
    );
    await isGone(space.get('deployments', 'keeper'));
    await eventually(async () => assert.deepEqual(await space.pods('keeper'), []));
    assert.match(
      (await space.ok('k8s_delete', { kind: 'pvc', name: 'data' })).text,
      new RegExp(`Stays: the volume ${volume}`),
    );
    await isGone(space.get('persistentvolumeclaims', 'data'));
    assert.equal((await k8s('GET', `/api/v1/persistentvolumes/${volume}`)).metadata.deletionTimestamp, undefined);
  });

  it("k8s_delete's dry run of a namespace leaves its stack, which the real one names", async () => {
    const name = uniqueName('doomed');
    await space.create(object('Namespace', name));
    const StackFileContent = manifest(object('ConfigMap', 'c', { metadata: { namespace: name } }));
    await api('POST', `/stacks/create/kubernetes/string?endpointId=${cluster.Id}`, {
      StackName: name,
      Namespace: name,
      StackFileContent,
    });
    const stack = async () => (await api('GET', '/stacks')).find(({ Name }) => Name === name);
    await eventually(async () => assert.equal((await stack()).Status, 1));
    const args = { kind: 'namespace', name, namespace: undefined };
    assert.match(
      (await space.ok('k8s_delete', { ...args, dry_run: true })).text,
      new RegExp(`Portainer's stacks ${name}`),
    );
    assert.ok(await stack());
    assert.equal((await k8s('GET', `/api/v1/namespaces/${name}`)).status.phase, 'Active');
    assert.match((await space.ok('k8s_delete', args)).text, /^Deleted namespace/);
    await isGone(k8s('GET', `/api/v1/namespaces/${name}`));
  });

  it('k8s_delete names the finalizer that holds an object', async (t) => {
    await space.create(object('ConfigMap', 'held', { metadata: { finalizers: ['example.com/hold'] } }));
    t.after(() => mergePatch(space.path('configmaps', 'held'), { metadata: { finalizers: null } }));
    const { text } = await space.ok('k8s_delete', { kind: 'cm', name: 'held', timeout_seconds: 1 });
    assert.match(text, /still terminating, and waits for example\.com\/hold/);
  });
});
