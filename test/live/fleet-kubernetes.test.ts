import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { startChartServer } from '../support/chart-server.ts';
import { expectFindings, followNext } from '../support/findings.ts';
import { cluster, eventually, IMAGE } from '../support/live.ts';
import { inCluster, k8s, useNamespace } from '../support/live-cluster.ts';
import { object, workload } from '../support/manifests.ts';

const sh = (line) => ({ command: ['sh', '-c', line] });
const service = (name, app, port = { port: 80 }) =>
  object('Service', name, { spec: { selector: { app }, ports: [port] } });
const mounting = (volume) => ({
  container: { volumeMounts: [{ name: 'v', mountPath: '/v' }] },
  pod: { volumes: [{ name: 'v', ...volume }] },
});

function job(name, line) {
  const { template } = workload(name, IMAGE, { container: sh(line), pod: { restartPolicy: 'Never' } }).spec;
  return object('Job', name, { spec: { backoffLimit: 0, template } }, 'batch/v1');
}

describe('diagnose and fleet_search on Kubernetes', inCluster, () => {
  const space = useNamespace('ill');
  const where = { environment: cluster?.Name, namespace: space.name };

  it('finds each planted fault with its cause, suggests calls that work, and searches the workloads', async (t) => {
    const { mcp } = space;
    const charts = await startChartServer();
    t.after(() => charts.close());
    await space.run(workload('rolling', IMAGE));
    const patch = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: `${IMAGE}-absent` }];
    await k8s('PATCH', space.path('deployments', 'rolling'), JSON.stringify(patch), {
      'content-type': 'application/json-patch+json',
    });
    await space.create(
      object('Secret', 'db', { stringData: { password: 'CANARY-k8s-own' } }),
      workload('well', IMAGE),
      workload('db', IMAGE, mounting({ configMap: { name: 'absent' } })),
      workload('checkout', IMAGE, {
        container: {
          ...sh('echo "using $password"; echo "db: connection refused"; exit 1'),
          envFrom: [{ secretRef: { name: 'db' } }],
          env: [{ name: 'DB_HOST', value: 'db' }],
        },
      }),
      workload('unready', IMAGE, { container: { readinessProbe: { httpGet: { port: 81 }, periodSeconds: 1 } } }),
      workload('claiming', IMAGE, mounting({ persistentVolumeClaim: { claimName: 'data' } })),
      workload('refused', IMAGE, { kind: 'DaemonSet', pod: { serviceAccountName: 'absent' } }),
      job('done', 'true'),
      job('broken', 'echo "open /x: permission denied"; exit 2'),
      service('well', 'well'),
      service('db', 'db'),
      service('typo', 'wlel'),
      service('misnamed', 'well', { port: 80, targetPort: 'http' }),
      object('PersistentVolumeClaim', 'data', {
        spec: {
          storageClassName: 'absent',
          accessModes: ['ReadWriteOnce'],
          resources: { requests: { storage: '1Mi' } },
        },
      }),
    );
    await k8s('POST', `/apis/networking.k8s.io/v1/namespaces/${space.name}/ingresses`, {
      metadata: { name: 'lost' },
      spec: { defaultBackend: { service: { name: 'nobody', port: { number: 80 } } } },
    });
    const values = 'replicas: -1\nauth: {password: CANARY-helm-pw}';
    await assert.rejects(
      k8s('POST', '/helm', { name: 'shop', namespace: space.name, repo: charts.url, chart: 'shop', values }),
    );

    const rows = await expectFindings(mcp, where, {
      'deployment/rolling': /rollout stuck: image cannot be pulled.*does not exist/,
      'deployment/db': /missing ConfigMap.*absent/,
      'deployment/checkout': /crash.*using \[REDACTED\].*depends on deployment\/db/,
      'deployment/unready': /failing probe.*Readiness probe failed/,
      'deployment/claiming': /unschedulable.*claim data is not bound/,
      'daemonset/refused': /pods cannot be created.*serviceaccount "absent"/,
      'job/broken': /Job failed.*lacks a permission/,
      'service/db': /no endpoints.*depends on deployment\/db/,
      'service/typo': /selector matches no pod/,
      'service/misnamed': /targetPort is http, and deployment\/well declares no port/,
      'ingress/lost': /nobody does not exist/,
      'persistentvolumeclaim/data': /StorageClass absent does not exist/,
      'release/shop': /Helm release failed.*replicas/,
    });
    for (const row of rows) await eventually(() => followNext(mcp, row), 20);
    await expectFindings(
      mcp,
      { ...where, name: 'rolling' },
      { 'deployment/rolling': /event: .*revision 2.*-absent, was / },
    );
    assert.match(
      (await space.ok('diagnose', { name: 'deployment/well' })).notes,
      /Lately, deployment\/well: rollout: revision 1/,
    );

    const select = `[?namespace=='${space.name}'].name`;
    const found = async (args) => (await mcp.ok('fleet_search', { ...args, environment: cluster.Name, select })).json;
    assert.deepEqual(await found({ query: 'data', by: 'volume' }), ['deployment/claiming']);
    assert.deepEqual(await found({ query: 'DB_HOST' }), ['deployment/checkout']);
    assert.ok((await found({ query: 'busybox', version_below: '99' })).includes('deployment/well'));
  });
});
