import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { fixture, reply } from '../../support/fake-portainer.ts';
import {
  crashing,
  deployment,
  endpoints,
  event,
  findings,
  job,
  minutesAgo,
  object,
  pod,
  serveCluster,
  service,
} from './builders.ts';

const summary = (found) =>
  Object.fromEntries(Object.entries(found).map(([name, { problem, cause }]) => [name, `${problem} | ${cause}`]));
const ownedBy = (kind, name) => ({ ownerReferences: [{ kind, name, controller: true }] });
const cronJob = (name) => object(name, { spec: { jobTemplate: { spec: job('', '').spec } } });
const failedPod = {
  status: { phase: 'Failed' },
  container: { state: { terminated: { exitCode: 2, reason: 'Error', finishedAt: minutesAgo(9) } } },
};
const evicted = { status: { phase: 'Failed', reason: 'Evicted', message: 'The node was low on resource: memory.' } };
const waiting = (reason, message) => ({
  status: { phase: 'Pending' },
  container: { state: { waiting: { reason, message } } },
});

describe('diagnose on Kubernetes', () => {
  it('finds the faults in recorded replies, each with its cause', async (t) => {
    const { mcp } = await serveCluster(t, {
      pods: fixture('k8s-1.34/pods.json').items,
      deployments: fixture('k8s-1.34/deployments.json').items,
      secrets: fixture('k8s-1.34/secrets.json').items,
    });
    assert.deepEqual(summary(await findings(mcp)), {
      'deployment/badimage': 'image cannot be pulled | the image or tag does not exist',
      'deployment/crash': 'crash loop | the program itself fails',
      'deployment/noconfig': 'missing Secret | the Secret absent does not exist in shop',
      'deployment/oom': 'crash loop: out of memory | it needs more than its memory limit of 32Mi',
      'deployment/pending': 'unschedulable | no node has room for its cpu request of 64',
    });
  });

  it('raises nothing about finished work, what is switched off, and failures since made good', async (t) => {
    const claim = object('later', { spec: {}, status: { phase: 'Pending' } });
    const { mcp } = await serveCluster(t, {
      deployments: [deployment('web'), deployment('off', { wanted: 0 })],
      cronjobs: [cronJob('nightly')],
      jobs: [
        job('retried', 'Complete'),
        job('nightly-1', 'Failed', { ...ownedBy('CronJob', 'nightly'), creationTimestamp: minutesAgo(90) }),
        job('nightly-2', 'Complete', ownedBy('CronJob', 'nightly')),
        job('ci-a', 'Failed', { generateName: 'ci-', creationTimestamp: minutesAgo(90) }),
        job('ci-b', 'Complete', { generateName: 'ci-' }),
      ],
      pods: [
        pod('web-1', 'Deployment/web'),
        pod('web-0', 'Deployment/web', evicted),
        pod('retried-1', 'Job/retried', failedPod),
        pod('nightly-1-a', 'Job/nightly-1', failedPod),
        pod('pg-1', 'Cluster/pg', evicted),
        pod('pg-2', 'Cluster/pg'),
      ],
      services: [service('web'), service('off'), object('outside', { spec: { type: 'ExternalName' } })],
      endpointslices: [endpoints('web')],
      persistentvolumeclaims: [claim],
      events: [event(claim, 'WaitForFirstConsumer', 'waiting for first consumer')],
      nodes: [
        object('cordoned', {
          spec: { unschedulable: true },
          status: { conditions: [{ type: 'Ready', status: 'True' }] },
        }),
      ],
      releases: [{ name: 'ok', namespace: 'prod', status: 'deployed', updated: '' }],
    });
    assert.match(
      (await mcp.ok('diagnose')).all,
      /^No fault found\. Checked \d+ objects in 1 environment\.\nNot checked: [^\n]*$/,
    );
  });

  it('finds failing probes, evictions, missing mounts, stuck rollouts and failed Jobs', async (t) => {
    const pods = {
      unready: pod('unready-1', 'Deployment/unready', { container: {} }),
      killed: pod('killed-1', 'Deployment/killed', crashing(137)),
      unmounted: pod('unmounted-1', 'Deployment/unmounted', waiting('ContainerCreating')),
    };
    const quota = {
      conditions: [
        { type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message: 'exceeded quota: small' },
      ],
    };
    const { mcp } = await serveCluster(t, {
      deployments: [
        ...['unready', 'killed', 'unmounted', 'evicted'].map((name) => deployment(name, { ready: 0 })),
        deployment('rolling', { status: { replicas: 2 } }),
        deployment('capped', { ready: 0, status: quota }),
        deployment('masked', { env: [{ name: 'TOKEN', value: '[REDACTED]' }] }),
      ],
      cronjobs: [cronJob('nightly')],
      jobs: [job('nightly-2', 'Failed', ownedBy('CronJob', 'nightly'))],
      pods: [
        ...Object.values(pods),
        pod('evicted-1', 'Deployment/evicted', evicted),
        pod('rolling-old', 'Deployment/rolling'),
        pod('rolling-new', 'Deployment/rolling', waiting('ErrImagePull', 'pull access denied')),
        pod('nightly-2-a', 'Job/nightly-2', failedPod),
        pod('bare', undefined, crashing(127)),
      ],
      events: [
        event(pods.unready, 'Unhealthy', 'Readiness probe failed: HTTP probe failed with statuscode: 503'),
        event(pods.killed, 'Unhealthy', 'Liveness probe failed: timeout'),
        event(pods.unmounted, 'FailedMount', 'MountVolume.SetUp failed for volume "v" : configmap "conf" not found'),
      ],
      logs: { 'nightly-2-a': ['write /backup: no space left on device'] },
    });
    const found = await findings(mcp);
    assert.deepEqual(summary(found), {
      'deployment/unready':
        'failing probe | the program does not answer its probe, or the probe has the wrong port or path',
      'deployment/killed': 'crash loop: failing probe | it is killed for failing its liveness or startup probe',
      'deployment/unmounted': 'missing ConfigMap | the ConfigMap conf does not exist in prod',
      'deployment/evicted': 'evicted | its node ran low on memory',
      'deployment/rolling':
        'rollout stuck: image cannot be pulled | the image needs registry credentials, or does not exist',
      'deployment/capped': "pods cannot be created | the namespace's quota does not allow them",
      'deployment/masked':
        'a mask is stored as a value | another tool wrote its mask over the real value, which must be set again',
      'cronjob/nightly': 'Job failed | the disk is full',
      'pod/bare': 'crash loop | its command is missing or cannot be run',
    });
    assert.match(found['deployment/unready'].evidence, /statuscode: 503/);
  });

  it('finds what leads nowhere, unbound claims, node pressure and failed releases', async (t) => {
    const ingress = (name, target, number) =>
      object(name, {
        spec: {
          rules: [
            { host: `${name}.test`, http: { paths: [{ backend: { service: { name: target, port: { number } } } }] } },
          ],
        },
      });
    const claim = object('data', { spec: { storageClassName: 'fast' }, status: { phase: 'Pending' } });
    const conditions = ['Ready', 'DiskPressure'].map((type) => ({ type, status: 'True' }));
    const release = (name, status, description) => ({
      name,
      namespace: 'prod',
      status,
      description,
      revision: '2',
      chart: 'app-1.0.0',
      updated: '2020-01-01 12:00:00.5 +0000 UTC',
    });
    const { mcp } = await serveCluster(t, {
      deployments: [deployment('web')],
      services: [service('web'), service('typo', 'wbe')],
      endpointslices: [endpoints('web')],
      ingresses: [
        ingress('fine', 'web', 80),
        ingress('absent', 'nobody', 80),
        ingress('port', 'web', 8080),
        ingress('empty', 'typo', 80),
      ],
      persistentvolumeclaims: [claim],
      events: [event(claim, 'ProvisioningFailed', 'storageclass.storage.k8s.io "fast" not found')],
      nodes: [object('node-7', { status: { conditions } }, { namespace: undefined })],
      releases: [
        release('shop', 'failed', 'Upgrade "shop" failed: context deadline exceeded'),
        release('blog', 'pending-upgrade'),
      ],
    });
    const found = await findings(mcp);
    assert.equal(Object.keys(found)[0], 'node/node-7');
    assert.deepEqual(Object.keys(await findings(mcp, { name: 'port.test' })), ['ingress/port']);
    assert.deepEqual(summary(found), {
      'node/node-7': 'node pressure: DiskPressure | it is short of disk space, and evicts pods',
      'service/typo': 'Service has no endpoints | its selector matches no pod',
      'ingress/absent': 'Ingress leads to nothing | the Service nobody does not exist in prod',
      'ingress/port': 'Ingress leads to nothing | the Service web has no port 8080 (it has 80)',
      'ingress/empty': 'Ingress leads to nothing | it depends on service/typo: no endpoints',
      'persistentvolumeclaim/data': 'claim not bound | the StorageClass fast does not exist (the cluster has none)',
      'release/shop': 'Helm release failed | its workloads or hooks did not become ready',
      'release/blog': 'Helm release stuck in pending-upgrade | an operation was interrupted, and blocks the next',
    });
  });

  it('answers why a workload fails: reason, events, log, endpoints, rollout and its dependency', async (t) => {
    const env = [
      { name: 'DB_HOST', value: 'db.prod.svc' },
      { name: 'DB_PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } },
    ];
    const checkout = deployment('checkout', { wanted: 3, ready: 0, env, image: 'checkout:2' });
    const pods = [1, 2, 3].map((number) => pod(`checkout-${number}`, 'Deployment/checkout', { ...crashing(), env }));
    // The newest pod stands for its replicas.
    pods[0].metadata.creationTimestamp = minutesAgo(29);
    const revision = (number) => object(`checkout-r${number}`, deployment('', { image: `checkout:${number}` }), {});
    const replicasets = [1, 2].map(revision).map((set, index) => ({
      ...set,
      metadata: {
        ...set.metadata,
        annotations: { 'deployment.kubernetes.io/revision': `${index + 1}` },
        ownerReferences: [{ uid: checkout.metadata.uid }],
      },
    }));
    const { mcp } = await serveCluster(t, {
      deployments: [checkout, deployment('db', { ready: 0 }), deployment('other', { ready: 0 })],
      pods: [...pods, pod('db-1', 'Deployment/db', crashing()), pod('other-1', 'Deployment/other', crashing())],
      services: [service('checkout'), service('db')],
      secrets: [object('db', { apiVersion: 'v1', kind: 'Secret', data: { password: btoa('CANARY-k8s-secret') } })],
      events: [event(pods[0], 'BackOff', 'Back-off restarting failed container, CANARY-k8s-secret')],
      logs: { 'checkout-1': ['connecting with CANARY-k8s-secret', 'connection refused'] },
      replicasets,
    });
    const found = await findings(mcp, { name: 'checkout', namespace: 'prod' });
    assert.deepEqual(Object.keys(found), ['deployment/db', 'deployment/checkout']);
    const { evidence, cause } = found['deployment/checkout'];
    for (const part of [
      '3 replicas alike',
      'exit 1',
      '7 restarts',
      'BackOff',
      'service/checkout has 0 ready endpoints',
      'revision 2',
      'was checkout:1',
      'log: connection refused',
    ])
      assert.ok(evidence.includes(part), `${part} in ${evidence}`);
    assert.match(cause, /depends on deployment\/db: CrashLoopBackOff/);
    for (const name of ['prod', ' ']) assert.ok((await findings(mcp, { name }))['deployment/other'], name);
    await mcp.fails('diagnose', { namespace: 'prdo' }, /Nothing runs in a namespace named "prdo"/);
  });

  it('follows a named Service to its workload, knows a healthy pod by name, and sees what an init container waits for', async (t) => {
    const initContainerStatuses = [
      { name: 'wait', ready: false, restartCount: 0, state: { running: { startedAt: minutesAgo(20) } } },
    ];
    const { mcp } = await serveCluster(t, {
      deployments: [deployment('shop-v2', { wanted: 2, ready: 1 }), deployment('db', { wanted: 0 })],
      pods: [
        pod('shop-v2-a', 'Deployment/shop-v2'),
        pod('shop-v2-b', 'Deployment/shop-v2', {
          ...waiting('PodInitializing'),
          status: { phase: 'Pending', initContainerStatuses },
        }),
      ],
      services: [service('shop', 'shop-v2'), service('db')],
      endpointslices: [endpoints('shop')],
      logs: { 'shop-v2-b': ['nc: db (10.0.0.9:5432): Connection refused'] },
    });
    for (const name of ['shop', 'shop-v2-a'])
      assert.deepEqual(summary(await findings(mcp, { name })), {
        'deployment/shop-v2': 'init container does not finish | it depends on deployment/db: ScaledToZero 0/0',
      });
  });

  it('reports a kind that it may not read as unknown, and draws no conclusion from it', async (t) => {
    const { mcp } = await serveCluster(t, {
      deployments: reply(500, { message: 'etcd is slow' }),
      services: [service('web')],
      pods: [pod('web-1', 'Deployment/web', crashing())],
    });
    const { rows, notes } = await mcp.ok('diagnose');
    assert.deepEqual(
      rows.map(({ name }) => name),
      ['deployment/web'],
    );
    assert.match(notes, /unknown: k8s \(deployments: etcd is slow\)/);
  });
});
