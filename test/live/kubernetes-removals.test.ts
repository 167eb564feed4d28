import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { scratchDirectory } from '../support/client.ts';
import { runIn, withCommands } from '../support/cluster-commands.ts';
import { IMAGE } from '../support/live.ts';
import { mergePatch, useNamespace } from '../support/live-cluster.ts';
import { manifest, object, SLEEP, workload } from '../support/manifests.ts';

describe('k8s_apply removes what others made', withCommands, () => {
  const space = useNamespace('removals');
  const apply = (each, more) => space.ok('k8s_apply', { content: manifest(each), timeout_seconds: 1, ...more });
  const kubectl =
    (...args) =>
    (_, content) =>
      runIn(space, 'kubectl', [...args, '-f', '-'], `---\n${content}`);
  const makers = {
    create: kubectl('create'),
    apply: kubectl('apply'),
    server: kubectl('apply', '--server-side', '--field-manager=pipeline'),
    ours: (_, content) => space.ok('k8s_apply', { content, timeout_seconds: 1 }),
    helm(name, content) {
      const chart = scratchDirectory();
      mkdirSync(join(chart, 'templates'));
      writeFileSync(join(chart, 'Chart.yaml'), `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n`);
      writeFileSync(join(chart, 'templates', 'all.yaml'), content);
      return runIn(space, 'helm', ['install', name, chart]);
    },
  };
  const part = (name, spec) => object('Deployment', name, { spec: { template: { spec } } }, 'apps/v1');
  const podOf = async (name) => (await space.get('deployments', name)).spec.template.spec;

  for (const [name, make] of Object.entries(makers)) {
    it(`made by ${name}`, async () => {
      const app = {
        name: 'app',
        image: IMAGE,
        command: SLEEP,
        env: [{ name: 'DB_PASSWORD', value: 'CANARY-theirs' }],
        volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }],
        livenessProbe: { exec: { command: ['true'] } },
      };
      const pod = {
        containers: [app, { name: 'sidecar', image: IMAGE }],
        volumes: [{ name: 'scratch', emptyDir: {} }],
        serviceAccountName: 'robot',
      };
      const service = (port, more) =>
        object('Service', name, { spec: { type: 'NodePort', selector: { app: name }, ports: [port], ...more } });
      const held = { metadata: { finalizers: ['example.com/hold'], annotations: { note: 'x' } }, data: { a: '1' } };
      await make(
        name,
        manifest(
          workload(name, IMAGE, { spec: { replicas: 0 }, pod, metadata: { labels: { tier: 'web' } } }),
          service({ name: 'old', port: 80, targetPort: 8080 }),
          object('ConfigMap', name, held),
        ),
      );

      const expected = await podOf(name);
      const nulls = part(name, { volumes: null, containers: [{ name: 'app', env: null, volumeMounts: null }] });
      const preview = await apply(nulls, { dry_run: true });
      assert.deepEqual(await podOf(name), expected);
      const done = await apply(nulls);
      assert.match(done.text, /: changed\n.*env\.DB_PASSWORD: removed/s);
      assert.ok(done.text.startsWith(preview.text.replace('would change', 'changed')));
      for (const key of ['env', 'volumeMounts']) delete expected.containers[0][key];
      delete expected.volumes;
      assert.deepEqual(await podOf(name), expected);

      await apply(part(name, { containers: [{ name: 'app', env: [{ name: 'LATER', value: '1' }] }] }));
      const whole = workload(name, IMAGE, { spec: { replicas: 0 } });
      assert.match((await apply(whole)).text, /kept: .*containers\.sidecar/);
      const { generation } = (await space.get('deployments', name)).metadata;
      await apply(whole, { prune: true });
      await space.create({ ...whole, metadata: { name: `${name}-fresh` } });
      const pruned = await space.get('deployments', name);
      assert.deepEqual(pruned.spec, (await space.get('deployments', `${name}-fresh`)).spec);
      assert.deepEqual([pruned.metadata.labels?.tier, pruned.metadata.generation], [undefined, generation + 1]);
      assert.equal(pruned.metadata.annotations['meta.helm.sh/release-name'], name === 'helm' ? name : undefined);
      assert.match((await apply(whole, { prune: true })).text, /: unchanged\ndeployment/);

      const { clusterIP, ports } = (await space.get('services', name)).spec;
      for (const [port, prune] of [
        [{ name: 'new', port: 81, targetPort: 8080 }],
        [{ port: 82 }],
        [{ port: 83 }, true],
      ]) {
        await apply(service(port), { prune });
        const { spec } = await space.get('services', name);
        assert.deepEqual([spec.clusterIP, spec.ports.map((each) => each.port)], [clusterIP, [port.port]]);
        assert.equal(spec.ports[0].targetPort, prune ? 83 : 8080);
        if (!prune) assert.equal(spec.ports[0].nodePort, ports[0].nodePort);
      }

      await apply(object('ConfigMap', name, { metadata: { finalizers: null, annotations: null } }));
      const { metadata, data } = await space.get('configmaps', name);
      assert.deepEqual([metadata.finalizers, metadata.annotations, data], [undefined, undefined, held.data]);
    });
  }

  it("prune leaves a controller's fields and says so, and a null that the cluster undoes is not called unchanged", async () => {
    const whole = workload('shared', IMAGE, { spec: { replicas: 0 } });
    await makers.create('shared', manifest(whole));
    await mergePatch(`${space.path('deployments', 'shared')}?fieldManager=tuning-operator`, {
      spec: { minReadySeconds: 7 },
    });
    assert.match((await apply(whole, { prune: true })).text, /not pruned.*spec\.minReadySeconds \(tuning-operator\)/);
    assert.equal((await space.get('deployments', 'shared')).spec.minReadySeconds, 7);
    assert.match((await apply(part('shared', { dnsPolicy: null }))).text, /: not as asked\n {2}stays.*dnsPolicy/);
    const limited = part('shared', { containers: [{ name: 'app', resources: { limits: { cpu: 0.5 } } }] });
    await apply(limited);
    assert.match((await apply(limited)).text, /: unchanged/);
  });

  it('prune of what the server has filled in changes nothing', async () => {
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: IMAGE }] } };
    const resources = { requests: { storage: '1Mi' } };
    const objects = [
      object('Job', 'filled', { spec: { suspend: true, template } }, 'batch/v1'),
      object('Pod', 'filled', { spec: { ...template.spec, schedulingGates: [{ name: 'example.com/wait' }] } }),
      object('PersistentVolumeClaim', 'filled', { spec: { accessModes: ['ReadWriteOnce'], resources } }),
    ];
    await space.create(...objects);
    const { text } = await space.ok('k8s_apply', { content: manifest(...objects), prune: true, dry_run: true });
    assert.equal(text.match(/: unchanged/g).length, 3, text);
  });

  it('names a wrong field or type without quoting the stored object', async () => {
    const env = [{ name: 'PLAIN', value: 'CANARY-stored' }];
    await space.create(workload('strict', IMAGE, { spec: { replicas: 0 }, container: { env } }));
    for (const [spec, reason] of [
      [{ volumez: [{ name: 'a' }] }, /unknown field .*volumez/],
      [{ hostname: 5 }, /hostname of type string/],
      [{ containers: [{ name: 'app', env: [{ name: 'N', value: 5 }] }] }, /value of type string/],
      [{ containers: ['app'] }, /containers/],
    ]) {
      const { text } = await space.fails('k8s_apply', { content: manifest(part('strict', spec)) }, reason);
      assert.doesNotMatch(text, /PLAIN/);
    }
  });
});
