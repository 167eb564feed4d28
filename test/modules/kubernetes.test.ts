import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { failure, K8S, recordedPod, replica, serveCluster } from '../support/fake-cluster.ts';
import { environment, reply } from '../support/fake-portainer.ts';
import { manifest, object, workload } from '../support/manifests.ts';

const [WEB, CRASH] = ['web', 'crash'].map(recordedPod);
const SETTLED = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
const deployment = (name, image, { metadata, ...more } = {}) => ({
  ...workload(name, image, { metadata: { namespace: 'shop', ...metadata }, ...more }),
  status: SETTLED,
});
const DEPLOYMENT = `${K8S}/apis/apps/v1/namespaces/:namespace/deployments/:name`;
const changes = (portainer) => portainer.writes().filter(({ query }) => query.get('dryRun') !== 'All');

describe('k8s_list', () => {
  it('lists 2,000 pods in short rows, problems first, with the true total and a way to the rest', async (t) => {
    const pods = Array.from({ length: 2000 }, (_, index) =>
      replica(index === 1999 ? CRASH : WEB, `app${index % 200}`, index),
    );
    const { mcp, portainer } = await serveCluster(t, pods);
    const { rows, notes } = await mcp.ok('k8s_list', { kind: 'pods' });
    const restarts = String(CRASH.status.containerStatuses[0].restartCount);
    assert.deepEqual(
      [rows[0].status, rows[0].restarts, rows[0].pods, rows[1].pods],
      ['CrashLoopBackOff', restarts, '1', '10'],
    );
    assert.match(notes, /of 201\. For more, pass offset: 100\.\n2000 pods: 1 CrashLoopBackOff, 1999 Running/);
    assert.equal(portainer.requests.filter(({ path }) => path.endsWith('/pods')).length, 4);
    assert.equal((await mcp.ok('k8s_list', { kind: 'pods', name: 'app19', select: 'length(@)' })).json, 110);
  });

  it('refuses to hold more than 5,000 whole objects', async (t) => {
    const { mcp } = await serveCluster(
      t,
      Array.from({ length: 5001 }, (_, index) => object('ConfigMap', `c${index}`)),
    );
    await mcp.fails('k8s_list', { kind: 'cm', detail: 'full' }, /More than 5000 configmaps/);
  });

  it('filters events by their type, and names the states that there are when none matches', async (t) => {
    const event = (type) => object('Event', type.toLowerCase(), { type, lastTimestamp: '2026-05-01T12:00:00Z' });
    const { mcp } = await serveCluster(t, [event('Warning'), event('Normal'), deployment('api', 'web:1')]);
    assert.deepEqual((await mcp.ok('k8s_list', { kind: 'events', state: 'warning', select: '[].name' })).json, [
      'warning',
    ]);
    assert.match((await mcp.ok('k8s_list', { kind: 'deploy', state: 'Running' })).notes, /there are 1 Ready/);
  });

  it('lists several kinds, or all that runs, in one table', async (t) => {
    const { mcp } = await serveCluster(t, [deployment('api', 'web:1'), object('ConfigMap', 'settings'), CRASH]);
    const names = async (kind) => (await mcp.ok('k8s_list', { kind, select: '[].name' })).json;
    assert.deepEqual(await names('all'), [`pod/${CRASH.metadata.name}`, 'deployment/api']);
    assert.deepEqual((await names('cm, deploy,deployments')).sort(), ['configmap/settings', 'deployment/api']);
  });

  it('tells an empty namespace from a mistyped one', async (t) => {
    const { mcp } = await serveCluster(t, [object('Namespace', 'shop')]);
    assert.match(
      (await mcp.ok('k8s_list', { kind: 'pods', namespace: 'Shop' })).text,
      /No pods match in the namespace shop/,
    );
    await mcp.fails('k8s_list', { kind: 'pods', namespace: 'shpo' }, /Nearest: shop/);
    await mcp.fails('k8s_list', { kind: 'pods', namespace: '../secrets' }, /cannot be a name/);
  });

  it('discovers kinds on an older cluster, past a broken group, and asks which of two is meant', async (t) => {
    const groups = ['a.io', 'b.io', 'down.io'].map((name) => ({ preferredVersion: { groupVersion: `${name}/v1` } }));
    const resources = [
      { name: 'widgets', kind: 'Widget', namespaced: false },
      { name: 'widgets/status', kind: 'Widget' },
    ];
    const { mcp } = await serveCluster(t, [], {
      [`GET ${K8S}/api`]: { versions: [] },
      [`GET ${K8S}/apis`]: { groups },
      [`GET ${K8S}/apis/:group/v1`]: ({ params }) =>
        params.group === 'down.io' ? failure(503, 'down') : { resources },
      [`GET ${K8S}/apis/b.io/v1/widgets`]: { items: [object('Widget', 'one')] },
    });
    await mcp.fails('k8s_list', { kind: 'widget' }, /several kinds: widgets\.a\.io, widgets\.b\.io/);
    await mcp.fails('k8s_list', { kind: 'wigets' }, /Nearest: widgets/);
    assert.deepEqual((await mcp.ok('k8s_list', { kind: 'widgets.b.io' })).rows, [{ name: 'one' }]);
  });

  it("covers a standard user's own namespaces", async (t) => {
    const { mcp } = await serveCluster(t, [replica(WEB, 'mine', 1), replica(WEB, 'theirs', 2, 'bank')], {
      [`GET ${K8S}/api/v1/pods`]: failure(403, 'forbidden'),
      'GET /kubernetes/1/namespaces': [{ Name: 'shop' }],
    });
    const { rows, notes } = await mcp.ok('k8s_list', { kind: 'pods' });
    assert.deepEqual(
      rows.map(({ namespace }) => namespace),
      ['shop'],
    );
    assert.match(notes, /sees only the namespaces shop/);
  });
});

it('a namespace named edge is read across the cluster, and a write there says why it cannot be sent', async (t) => {
  const pod = replica(WEB, 'api', 1, 'edge');
  const labels = { owner: 'helm', name: 'gateway', status: 'deployed', version: '3' };
  const release = object('Secret', 'sh.helm.release.v1.gateway.v3', { metadata: { namespace: 'edge', labels } });
  const api = deployment('api', 'web:1', { metadata: { namespace: 'edge' } });
  const { mcp, portainer } = await serveCluster(t, [pod, replica(WEB, 'api', 2), api, release]);
  const where = { namespace: 'edge' };
  assert.deepEqual((await mcp.ok('k8s_list', { kind: 'pods', ...where, select: '[].name' })).json, [pod.metadata.name]);
  assert.equal((await mcp.ok('k8s_inspect', { name: 'api', ...where })).json.pods.length, 1);
  assert.equal((await mcp.ok('helm_list', where)).rows[0].revision, '3');
  await mcp.fails('logs', { workload: 'api', ...where }, /cannot route/);
  await mcp.fails('k8s_control', { action: 'restart', workload: 'api', ...where }, /cannot route/);
  await mcp.fails('helm_uninstall', { name: 'gateway' }, /cannot route/);
  assert.deepEqual(
    portainer.requests.filter(({ path, query }) => path.includes('/edge/') || query.get('namespace')),
    [],
  );
});

describe('naming an object', () => {
  it('asks which namespace, and a write takes no part of a name', async (t) => {
    const objects = [
      deployment('api', 'web:1'),
      deployment('api', 'web:1', { metadata: { namespace: 'bank' } }),
      deployment('checkout', 'web:1'),
    ];
    const { mcp, portainer } = await serveCluster(t, objects);
    await mcp.fails('k8s_delete', { kind: 'deploy', name: 'api' }, /namespace shop.*namespace bank/);
    await mcp.fails('k8s_control', { action: 'restart', workload: 'check' }, /Nearest: checkout/);
    assert.equal((await mcp.ok('k8s_inspect', { name: 'Check' })).json.object.metadata.name, 'checkout');
    assert.deepEqual(portainer.writes(), []);
  });

  it('does not write past a cluster that could not be searched', async (t) => {
    const { mcp } = await serveCluster(t, [deployment('api', 'web:1')], {
      'GET /endpoints': [environment(1, 'k8s', { Type: 5 }), environment(2, 'silent', { Type: 6 })],
    });
    await mcp.fails('k8s_control', { action: 'restart', workload: 'api' }, /there is one on k8s/);
  });
});

describe('k8s_control', () => {
  it('refuses a count that the autoscaler would undo, and lets it scale to none', async (t) => {
    const spec = { scaleTargetRef: { kind: 'Deployment', name: 'api' }, minReplicas: 2, maxReplicas: 4 };
    const autoscaler = object(
      'HorizontalPodAutoscaler',
      'auto',
      { metadata: { namespace: 'shop' }, spec },
      'autoscaling/v2',
    );
    const { mcp, portainer } = await serveCluster(t, [deployment('api', 'web:1'), autoscaler]);
    const scale = (replicas, dry_run) => ({ action: 'scale', workload: 'api', replicas, dry_run });
    await mcp.fails('k8s_control', scale(5), /would undo a count of 5.*spec: \{minReplicas: 5, maxReplicas: 5\}/);
    await mcp.fails('k8s_control', scale(1), /would undo a count of 1.*spec: \{minReplicas: 1\}/);
    assert.deepEqual(portainer.writes(), []);
    assert.match((await mcp.ok('k8s_control', scale(3, true))).notes, /will overwrite.*minReplicas: 3\}/);
    assert.doesNotMatch((await mcp.ok('k8s_control', scale(0, true))).notes, /autoscaler/);
  });

  it('refuses unclear requests before it sends anything', async (t) => {
    const env = [{ name: 'DSN', valueFrom: { secretKeyRef: { name: 'db', key: 'dsn' } } }];
    const containers = [
      { name: 'app', image: 'web:1', env },
      { name: 'proxy', image: 'envoy:1' },
    ];
    const { mcp, portainer } = await serveCluster(t, [deployment('api', '', { pod: { containers } })]);
    for (const [args, pattern] of [
      [{ action: 'scale' }, /needs replicas/],
      [{ action: 'restart', image: 'web:2' }, /does not take image/],
      [{ action: 'set_image', image: 'other:2' }, /several containers: app \(web:1\), proxy/],
      [{ action: 'set_image', image: 'not an image' }, /not an image reference/],
      [{ action: 'set_env', set_env: ['DSN=x'] }, /would replace that reference/],
      [{ action: 'set_env', set_env: ['A=[REDACTED]'] }, /holds our mask/],
      [{ action: 'set_env', unset_env: ['NOPE'], container: 'app' }, /sets no variable NOPE/],
      [{ action: 'rollback' }, /no earlier revision/],
      [{ action: 'drain', workload: 'deploy/api' }, /works on a node/],
    ]) {
      await mcp.fails('k8s_control', { workload: 'api', ...args }, pattern);
    }
    const { text } = await mcp.ok('k8s_control', {
      action: 'set_image',
      workload: 'api',
      image: 'envoy:2',
      dry_run: true,
    });
    assert.match(text, /\ncontainers\.proxy\.image: envoy:1 → envoy:2$/);
    assert.deepEqual(portainer.writes(), []);
  });

  it('moves an init container with the image that it shares, or says that it stays', async (t) => {
    const pod = { initContainers: [{ name: 'migrate', image: 'web:1' }] };
    const { mcp } = await serveCluster(t, [deployment('api', 'web:1', { pod })]);
    const change = { action: 'set_image', workload: 'api', image: '2', dry_run: true };
    assert.equal((await mcp.ok('k8s_control', change)).text.match(/web:1 → web:2/g).length, 2);
    assert.match((await mcp.ok('k8s_control', { ...change, container: 'app' })).notes, /old image: migrate/);
  });

  it('sends a value as text, only if the template is unchanged, and is not put off by an evicted pod', async (t) => {
    const api = deployment('api', 'web:1');
    const evicted = { ...replica(WEB, 'api', 1), status: { phase: 'Failed', reason: 'Evicted' } };
    const set = { ...deployment('api-1', 'web:1'), kind: 'ReplicaSet' };
    Object.assign(api.metadata, { uid: 'api', resourceVersion: '7' });
    Object.assign(set.metadata, { labels: { app: 'api' }, ownerReferences: [{ uid: 'api' }] });
    set.spec.template.metadata = { labels: WEB.metadata.labels };
    const { mcp, portainer } = await serveCluster(t, [api, set, evicted], { [`PATCH ${DEPLOYMENT}`]: api });
    const { text } = await mcp.ok('k8s_control', { action: 'set_env', workload: 'api', set_env: { A: 'a$$b$(C)$d' } });
    const { metadata, spec } = portainer.writes()[0].body;
    assert.equal(metadata.resourceVersion, api.metadata.resourceVersion);
    assert.equal(spec.template.spec.containers[0].env[0].value, 'a$$$b$$(C)$d');
    assert.match(text, /deployment\/api: 1\/1 ready$/);
  });

  it('names git and operators as what will overwrite a change', async (t) => {
    const marks = {
      argo: [
        { annotations: { 'argocd.argoproj.io/tracking-id': 'store:apps/Deployment:shop/argo' } },
        /Argo CD \(store\).*through git/,
      ],
      flux: [{ labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } }, /Flux \(apps\)/],
      git: [
        {
          labels: {
            'io.portainer.kubernetes.application.stack': 's',
            'io.portainer.kubernetes.application.kind': 'git',
          },
        },
        /git stack s/,
      ],
      operated: [{ ownerReferences: [{ kind: 'Grafana', name: 'main', controller: true }] }, /grafana\/main/],
    };
    const { mcp } = await serveCluster(
      t,
      Object.entries(marks).map(([name, [metadata]]) => deployment(name, 'web:1', { metadata })),
    );
    for (const [name, [, pattern]] of Object.entries(marks)) {
      assert.match(
        (await mcp.ok('k8s_control', { action: 'scale', workload: name, replicas: 3, dry_run: true })).notes,
        pattern,
      );
    }
  });
});

it('nothing stops, replaces or removes Portainer or its agent, though it may be restarted', async (t) => {
  const agent = deployment('agent', 'portainer/agent:2.43.0');
  const pod = { ...replica(WEB, 'agent', 1), spec: { ...agent.spec.template.spec, nodeName: 'n1' } };
  const service = object('Service', 'agent', { metadata: { namespace: 'shop' }, spec: { selector: { app: 'agent' } } });
  const { mcp, portainer } = await serveCluster(
    t,
    [agent, pod, service, object('Namespace', 'shop'), object('Node', 'n1')],
    {
      [`PATCH ${DEPLOYMENT}`]: ({ body }) => (Array.isArray(body) ? agent : body),
      [`POST ${K8S}/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`]: { status: { allowed: true } },
      [`GET ${K8S}/helm`]: [],
    },
  );
  for (const [tool, args] of [
    ['k8s_control', { action: 'scale', workload: 'agent', replicas: 0 }],
    ['k8s_control', { action: 'set_image', workload: 'agent', image: 'portainer/agent:2.44.0' }],
    ['k8s_apply', { content: manifest(deployment('agent', 'portainer/agent:2.44.0')) }],
    ['k8s_delete', { kind: 'deploy', name: 'agent' }],
    ['k8s_delete', { kind: 'svc', name: 'agent' }],
    ['k8s_delete', { kind: 'ns', name: 'shop' }],
  ]) {
    await mcp.fails(tool, args, /Portainer's agent.*Run this against the cluster itself: kubectl /);
  }
  assert.equal(
    (await mcp.ok('k8s_control', { action: 'drain', name: 'n1', force: true, dry_run: true })).rows[0].plan,
    'held',
  );
  assert.deepEqual(changes(portainer), []);
  await mcp.ok('k8s_control', { action: 'restart', workload: 'agent' });
  assert.equal(changes(portainer).length, 1);
});

describe('k8s_delete', () => {
  it('sends no namespace DELETE on a dry run, nor one that the cluster would turn down', async (t) => {
    const review = { status: { allowed: true } };
    const claim = object('PersistentVolumeClaim', 'data', {
      metadata: { namespace: 'shop' },
      spec: { volumeName: 'pv1' },
    });
    const volume = object('PersistentVolume', 'pv1', { spec: { persistentVolumeReclaimPolicy: 'Delete' } });
    const { mcp, portainer } = await serveCluster(
      t,
      [object('Namespace', 'shop'), object('Namespace', 'default'), claim, volume],
      {
        [`POST ${K8S}/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`]: review,
        [`GET ${K8S}/helm`]: [{ name: 'cache' }],
      },
    );
    const { text } = await mcp.ok('k8s_delete', { kind: 'ns', name: 'shop', dry_run: 'true' });
    assert.match(text, /Helm releases cache\.\nGoes: the volume pv1 of the claim data, and its data for good/);
    await mcp.fails('k8s_delete', { kind: 'ns', name: 'default' }, /Kubernetes needs/);
    review.status.allowed = false;
    await mcp.fails('k8s_delete', { kind: 'ns', name: 'shop' }, /may not delete/);
    assert.deepEqual(
      portainer.writes().filter(({ method }) => method === 'DELETE'),
      [],
    );
  });

  it("says whether a StatefulSet's claims go with it", async (t) => {
    const set = (name, whenDeleted) => {
      const spec = {
        volumeClaimTemplates: [{ metadata: { name: 'data' } }],
        persistentVolumeClaimRetentionPolicy: { whenDeleted },
      };
      const claim = object('PersistentVolumeClaim', `data-${name}-0`, { metadata: { namespace: 'shop' }, spec: {} });
      return [deployment(name, 'db:1', { kind: 'StatefulSet', spec }), claim];
    };
    const { mcp } = await serveCluster(t, [...set('db', 'Retain'), ...set('db-temp', 'Delete')]);
    const preview = async (name) => (await mcp.ok('k8s_delete', { kind: 'sts', name, dry_run: true })).text;
    assert.match(await preview('db'), /Stays: the claim data-db-0, with the data/);
    assert.match(await preview('db-temp'), /Goes: the claim data-db-temp-0/);
  });
});

describe('k8s_apply', () => {
  const map = (name, metadata) => object('ConfigMap', name, { metadata });

  it('refuses content that is empty, too long, doubled or in another namespace', async (t) => {
    const { mcp, portainer } = await serveCluster(t, []);
    const many = Array.from({ length: 201 }, (_, index) => map(`c${index}`));
    await mcp.fails('k8s_apply', {}, /content: required/);
    await mcp.fails('k8s_apply', { content: '# nothing' }, /0 objects/);
    await mcp.fails('k8s_apply', { content: manifest(...many) }, /1 to 200/);
    await mcp.fails('k8s_apply', { content: manifest(map('a'), map('a')) }, /twice/);
    await mcp.fails(
      'k8s_apply',
      { content: manifest(map('a', { namespace: 'bank' })), namespace: 'shop' },
      /Make them agree/,
    );
    assert.deepEqual(portainer.writes(), []);
  });

  it('says what was applied when the cluster drops out midway', async (t) => {
    const { mcp } = await serveCluster(t, [], {
      [`PATCH ${K8S}/api/v1/namespaces/default/configmaps/:name`]: ({ params, query, body }) =>
        params.name === 'b' && !query.has('dryRun') ? reply(502, { message: 'Proxy failure' }) : body,
    });
    await mcp.fails(
      'k8s_apply',
      { content: manifest(map('a'), map('b')) },
      /unreachable[\s\S]*Applied before that: configmap\/a/,
    );
  });
});

it("exec takes Portainer's console before 2.39, and says when a websocket cannot be opened", async (t) => {
  for (const [Version, route] of [
    ['2.33.0', /^\/websocket\/pod$/],
    ['2.39.0', /\/pods\/web-.*\/exec$/],
  ]) {
    const { mcp, portainer } = await serveCluster(t, [WEB], {
      'GET /system/status': { Version },
      [`GET ${K8S}/api/v1/namespaces/shop/pods/:name/exec`]: failure(400, 'Upgrade request required'),
    });
    await mcp.fails('exec', { pod: WEB.metadata.name, command: 'ls' }, /websocket to the pod could not be opened/);
    const { path, headers } = portainer.requests.find((request) => request.headers.upgrade);
    assert.match(path, route);
    assert.deepEqual([headers['x-api-key'], headers.origin], ['ptr_test-key', undefined]);
  }
});
