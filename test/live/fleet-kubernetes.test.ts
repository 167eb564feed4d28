import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { expectFindings, followNext } from '../support/findings.ts';
import { cluster, eventually, IMAGE, kubernetesApi, live, startLive, uniqueName } from '../support/live.ts';

const PATHS = { Deployment: 'apis/apps/v1', Job: 'apis/batch/v1', Ingress: 'apis/networking.k8s.io/v1' };

const template = (app, line, container, spec) => ({
  metadata: { labels: { app } },
  spec: {
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'app', image: IMAGE, command: ['sh', '-c', line], ...container }],
    ...spec,
  },
});

describe('diagnose and fleet_search on Kubernetes', { skip: live.skip || (!cluster && 'no cluster') }, () => {
  const namespace = uniqueName('ill');
  const where = { environment: cluster?.Name, namespace };
  const kubernetes = cluster && kubernetesApi(cluster);
  const pathOf = (kind) =>
    `/${PATHS[kind] ?? 'api/v1'}/namespaces/${namespace}/${kind.toLowerCase().replace(/s$/, 'se')}s`;
  const create = (kind, name, body) => kubernetes('POST', pathOf(kind), { metadata: { name }, ...body });
  const deploy = (name, ...pod) =>
    create('Deployment', name, {
      spec: { selector: { matchLabels: { app: name } }, template: template(name, ...pod) },
    });
  const job = (name, line) =>
    create('Job', name, { spec: { backoffLimit: 0, template: template(name, line, {}, { restartPolicy: 'Never' }) } });
  const service = (name, app, port = { port: 80 }) =>
    create('Service', name, { spec: { selector: { app }, ports: [port] } });
  let mcp;

  before(async () => {
    mcp = await startLive();
    await kubernetes('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  });
  after(async () => {
    await mcp.close();
    await kubernetes('DELETE', `/api/v1/namespaces/${namespace}`);
  });

  it('finds each planted fault with its cause, and suggests calls that work', async () => {
    const idle = 'sleep 3600';
    await Promise.all([
      create('Secret', 'db', { stringData: { password: 'CANARY-k8s-own' } }),
      deploy('well', idle),
      deploy('rolling', idle),
      deploy(
        'db',
        idle,
        {},
        {
          volumes: [{ name: 'v', configMap: { name: 'absent' } }],
          containers: [{ name: 'app', image: IMAGE, volumeMounts: [{ name: 'v', mountPath: '/v' }] }],
        },
      ),
      deploy('checkout', 'echo "using $password"; echo "db: connection refused"; exit 1', {
        envFrom: [{ secretRef: { name: 'db' } }],
        env: [{ name: 'DB_HOST', value: 'db' }],
      }),
      deploy('unready', idle, { readinessProbe: { httpGet: { port: 81 }, periodSeconds: 1 } }),
      deploy('claiming', idle, {}, { volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'data' } }] }),
      job('done', 'true'),
      job('broken', 'echo "open /x: permission denied"; exit 2'),
      service('well', 'well'),
      service('db', 'db'),
      service('typo', 'wlel'),
      service('misnamed', 'well', { port: 80, targetPort: 'http' }),
      create('Ingress', 'lost', { spec: { defaultBackend: { service: { name: 'nobody', port: { number: 80 } } } } }),
      create('PersistentVolumeClaim', 'data', {
        spec: {
          storageClassName: 'absent',
          accessModes: ['ReadWriteOnce'],
          resources: { requests: { storage: '1Mi' } },
        },
      }),
    ]);
    const rolling = `${pathOf('Deployment')}/rolling`;
    await eventually(async () => assert.equal((await kubernetes('GET', rolling)).status.availableReplicas, 1));
    const patch = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: `${IMAGE}-absent` }];
    await kubernetes('PATCH', rolling, JSON.stringify(patch), { 'content-type': 'application/json-patch+json' });

    const rows = await expectFindings(mcp, where, {
      'deployment/rolling': /rollout stuck: image cannot be pulled.*does not exist/,
      'deployment/db': /missing ConfigMap.*absent/,
      'deployment/checkout': /crash.*using \[REDACTED\].*depends on deployment\/db/,
      'deployment/unready': /failing probe.*Readiness probe failed/,
      'deployment/claiming': /unschedulable.*claim data is not bound/,
      'job/broken': /Job failed.*lacks a permission/,
      'service/db': /no endpoints.*depends on deployment\/db/,
      'service/typo': /selector matches no pod/,
      'service/misnamed': /no port of the name/,
      'ingress/lost': /nobody does not exist/,
      'persistentvolumeclaim/data': /storage class does not exist/,
    });
    for (const row of rows) await eventually(() => followNext(mcp, row), 20);
    await expectFindings(
      mcp,
      { ...where, name: 'rolling' },
      { 'deployment/rolling': /event: .*revision 2.*-absent, was / },
    );
    assert.match((await mcp.ok('diagnose', { ...where, name: 'deployment/well' })).text, /^No fault found/);
  });

  it('finds a workload by its claim, a variable name and an older image', async () => {
    const found = async (args) =>
      (
        await mcp.ok('fleet_search', {
          ...args,
          environment: cluster.Name,
          select: `[?namespace=='${namespace}'].name`,
        })
      ).json;
    assert.deepEqual(await found({ query: 'data', by: 'volume' }), ['deployment/claiming']);
    assert.deepEqual(await found({ query: 'DB_HOST' }), ['deployment/checkout']);
    assert.ok((await found({ query: 'busybox', version_below: '99' })).includes('deployment/well'));
  });
});
