import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { environment, reply } from '../../support/fake-portainer.ts';
import {
  crashing,
  deployment,
  endpoints,
  event,
  findings,
  minutesAgo,
  object,
  pod,
  serveCluster,
  service,
} from './builders.ts';

const summary = (found) =>
  Object.fromEntries(Object.entries(found).map(([name, { problem, cause }]) => [name, `${problem} | ${cause}`]));

/** A Deployment with one pod that has been ready for 20 minutes. `main` is merged into its container. */
function app(name, { main, spec, state = {}, ready = 1 } = {}) {
  const workload = deployment(name, { ready });
  const conditions = ready ? [{ type: 'Ready', status: 'True', lastTransitionTime: minutesAgo(20) }] : undefined;
  const its = pod(`${name}-1`, `Deployment/${name}`, { ...state, status: { conditions, ...state.status } });
  for (const each of [workload.spec.template.spec, its.spec]) {
    Object.assign(each, spec);
    Object.assign(each.containers[0], main);
  }
  if (!state.container) its.status.containerStatuses[0].state.running.startedAt = minutesAgo(20);
  return { workload, pod: its };
}

const running = (...apps) => ({ deployments: apps.map((each) => each.workload), pods: apps.map((each) => each.pod) });
const served = (...services) => ({
  services,
  endpointslices: services.map(({ metadata }) => endpoints(metadata.name)),
});
const listening = (...ports) => ({ main: { ports: ports.map((containerPort) => ({ containerPort })) } });
const calling = (name, value) => ({ main: { env: [{ name, value }] } });
const to = (targetPort) => ({ ports: [{ port: 80, targetPort }] });
const global = (name, more, metadata) => object(name, more, { namespace: undefined, ...metadata });
const condition = (type, status, reason, message, minutes = 10) => ({
  type,
  status,
  reason,
  message,
  lastTransitionTime: minutesAgo(minutes),
});
const written = (name, minutes, key = 'A') =>
  object(
    name,
    {},
    { managedFields: [{ time: minutesAgo(minutes), fieldsV1: { 'f:data': { '.': {}, [`f:${key}`]: {} } } }] },
  );
const repeated = (about, reason, message, first, last) => ({
  ...event(about, reason, message),
  count: 9,
  firstTimestamp: minutesAgo(first),
  lastTimestamp: minutesAgo(last),
});
const policy = (name, on, spec) =>
  object(name, { spec: { podSelector: { matchLabels: { app: on } }, policyTypes: ['Ingress'], ...spec } });
const from = (name, more) => ({ ingress: [{ from: [{ podSelector: { matchLabels: { app: name } } }], ...more }] });
const ingress = (name, spec, status) =>
  object(name, { spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } }, ...spec }, status });
const autoscaler = (name, conditions, target = name) =>
  object(name, {
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: target },
      maxReplicas: 5,
      metrics: [{ resource: { name: 'cpu', target: { type: 'Utilization' } } }],
    },
    status: { conditions },
  });
const budget = (name, minAvailable, expectedPods, metadata) =>
  object(
    name,
    {
      spec: { minAvailable, selector: { matchLabels: { app: name } } },
      status: { expectedPods, desiredHealthy: minAvailable },
    },
    metadata,
  );
const withCpu = { main: { resources: { requests: { cpu: '10m' } } } };
const everyTenSeconds = (text) => [3, 2, 1, 0].map((step) => ({ time: minutesAgo(step / 6), text }));
const widgets = (...items) => ({ customKinds: ['Widget'], widgets: items });

describe('diagnose on Kubernetes, of what runs', () => {
  it('names what fails beside a workload that looks well', async (t) => {
    const { mcp } = await serveCluster(t, running(app('api'), app('db', { ready: 0, state: crashing() })));
    assert.match((await mcp.ok('diagnose', { name: 'api' })).notes, /Failing beside it.*deployment\/db \(crash loop\)/);
    assert.doesNotMatch((await mcp.ok('diagnose', { name: 'db' })).all, /beside/);
  });

  it('says which version a Service leaves without traffic, and nothing of another program', async (t) => {
    const apps = [app('blue'), app('green'), app('worker')];
    for (const [index, { workload }] of apps.entries())
      Object.assign(workload.spec.template.metadata.labels, {
        part: index < 2 ? 'web' : 'jobs',
        version: index === 0 ? 'v1' : 'v2',
      });
    const { mcp } = await serveCluster(t, {
      ...running(...apps),
      ...served(service('web', '', { selector: { part: 'web', version: 'v1' } })),
    });
    const { notes } = await mcp.ok('diagnose', { namespace: 'prod' });
    assert.match(
      notes,
      /deployment\/green: it gets no traffic: it has version=v2, and service\/web selects version=v1/,
    );
    assert.doesNotMatch(notes, /worker/);
  });

  it('knows the port of a container that declares none by its command, PORT or stock image', async (t) => {
    const mains = {
      stock: { image: 'nginx:1.27' },
      started: { command: ['python', '-m', 'http.server', '9000'] },
      told: { env: [{ name: 'PORT', value: '3000' }] },
      built: { image: 'ghcr.io/acme/nginx:main' },
      rootless: { image: 'bitnami/nginx:1.27' },
      configured: { image: 'nginx', volumeMounts: [{ name: 'site', mountPath: '/etc/nginx/conf.d' }] },
      client: { command: ['sh', '-c', 'psql -p 5432 -f init.sql && exec app'] },
      local: { command: ['gunicorn', '--bind', '127.0.0.1:8080'] },
      right: { args: ['--listen=:8080'] },
    };
    const { mcp } = await serveCluster(t, {
      ...running(...Object.entries(mains).map(([name, main]) => app(name, { main }))),
      ...served(...Object.keys(mains).map((name) => service(name, name, to(8080)))),
    });
    const wrong = 'Service leads to the wrong port | its targetPort is 8080, and deployment/';
    assert.deepEqual(summary(await findings(mcp)), {
      'service/stock': `${wrong}stock runs nginx, whose usual port is 80`,
      'service/started': `${wrong}started is started on port 9000`,
      'service/local': `${wrong}local is started on 127.0.0.1:8080, where no other pod reaches it`,
      'service/told': `${wrong}told has PORT 3000`,
    });
  });

  it('follows the hosts in a ConfigMap, and allows for one that many share', async (t) => {
    const taking = (name) => ({ main: { envFrom: [{ configMapRef: { name } }] } });
    const { mcp } = await serveCluster(t, {
      ...running(app('ledger'), app('till', taking('typo')), app('kiosk', taking('common'))),
      ...served(service('ledger')),
      configmaps: [
        object('typo', { data: { LEDGER_HOST: 'legder' } }),
        object('common', { data: { LEDGER_HOST: 'ledger' } }),
      ],
      networkpolicies: [policy('only-till', 'ledger', from('till'))],
    });
    assert.deepEqual(summary(await findings(mcp, { namespace: 'prod' })), {
      'deployment/till':
        'names a missing Service | its variable LEDGER_HOST from the ConfigMap typo names a host that is no Service (there is ledger)',
    });
  });

  it('names a node that is gone, and a script that cannot be run though it is there', async (t) => {
    const state = { container: {}, status: { phase: 'Pending', containerStatuses: undefined } };
    const mounted = { volumeMounts: [{ name: 'scripts', mountPath: '/s' }] };
    const { mcp } = await serveCluster(t, {
      ...running(
        app('pinned', { ready: 0, state, spec: { nodeName: 'gone' } }),
        app('dos', { ready: 0, state: crashing(), main: mounted }),
      ),
      nodes: [global('left')],
      logs: { 'dos-1': ['exec /s/run.sh: no such file or directory'] },
    });
    const found = await findings(mcp, { namespace: 'prod' });
    assert.match(found['deployment/pinned'].cause, /^the Node gone does not exist/);
    assert.match(found['deployment/dos'].cause, /CRLF/);
  });

  it('sets what a log complains of against the settings behind it', async (t) => {
    const taking = (key) => ({ main: { env: [{ name: 'PW', valueFrom: { secretKeyRef: { name: 'login', key } } }] } });
    const data = { echoed: btoa('CANARY-echoed\n'), clean: btoa('CANARY-clean') };
    const mounting = (subPath) => ({
      spec: { volumes: [{ name: 'v', configMap: { name: 'conf' } }] },
      main: { volumeMounts: [{ name: 'v', mountPath: '/etc/a', subPath }] },
    });
    const rejected = everyTenSeconds('password authentication failed');
    const { mcp } = await serveCluster(t, {
      ...running(
        app('echoed', taking('echoed')),
        app('clean', taking('clean')),
        app('lonely', calling('CACHE_HOST', 'localhost')),
        app('typo', mounting('B')),
        app('right', mounting('A')),
        app('udp', listening(80)),
      ),
      ...served(service('udp', 'udp', { ports: [{ port: 80, protocol: 'UDP' }] })),
      secrets: [object('login', { data })],
      configmaps: [written('conf', 29)],
      logs: {
        'echoed-1': rejected,
        'clean-1': rejected,
        'lonely-1': everyTenSeconds('connect ECONNREFUSED 127.0.0.1:6379'),
      },
    });
    const found = await findings(mcp, { namespace: 'prod' });
    assert.match(found['deployment/echoed'].cause, /echoed in the Secret login ends with a line break/);
    assert.equal(found['deployment/clean'].cause, 'its credentials are rejected');
    assert.match(found['deployment/lonely'].cause, /^its variable CACHE_HOST names the pod itself/);
    assert.match(found['deployment/typo'].cause, /makes \/etc\/a an empty folder: .* has no key B \(it has A\)/);
    assert.match(found['service/udp'].cause, /targetPort is 80\/UDP, and deployment\/udp declares 80$/);
    assert.equal(found['deployment/right'], undefined);
  });

  it('finds settings that the cluster takes for something else', async (t) => {
    const [url, password] = [
      { name: 'DSN', value: 'u:$(PW)' },
      { name: 'PW', value: 'CANARY-late' },
    ];
    const { mcp } = await serveCluster(
      t,
      running(
        app('tiny', { main: { resources: { limits: { memory: '256m' } } } }),
        app('computed', { main: { resources: { limits: { memory: '1288490188800m' } } } }),
        app('early', { main: { env: [url, password] } }),
        app('ordered', { main: { env: [password, url] } }),
      ),
    );
    assert.deepEqual(summary(await findings(mcp)), {
      'deployment/tiny':
        'a setting is misread | its memory limit 256m is in thousandths of a byte; 256Mi was likely meant',
      'deployment/early':
        'a setting is misread | its variable DSN uses $(PW), which is set after it, and so stays as written',
    });
  });

  it('notes the settings that may matter only when asked, and raises no alarm for them', async (t) => {
    const volumes = [
      { name: 'tmp', emptyDir: {} },
      { name: 'shared', persistentVolumeClaim: { claimName: 'disk' } },
    ];
    const [old, next] = [
      app('old', { spec: { volumes }, main: { volumeMounts: [{ name: 'tmp', mountPath: '/data' }] } }),
      app('next'),
    ];
    Object.assign(old.workload.spec, { replicas: 2, strategy: { rollingUpdate: { maxUnavailable: 2 } } });
    Object.assign(old.workload.status, { replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 });
    for (const { workload } of [old, next]) workload.spec.template.metadata.labels.tier = 'web';
    const paths = [{ path: '/api', backend: { service: { name: 'web', port: { number: 80 } } } }];
    const { mcp } = await serveCluster(t, {
      ...running(old, next),
      ...served(service('web', '', { selector: { tier: 'web' } })),
      persistentvolumeclaims: [object('disk', { spec: {}, status: { phase: 'Bound' } })],
      ingresses: [ingress('site', { rules: [{ host: 'shop.test', http: { paths } }] })],
    });
    for (const question of [{ namespace: 'prod' }, { name: 'web' }]) {
      const { text, notes } = await mcp.ok('diagnose', question);
      assert.match(text, /^No fault found/);
      for (const said of [
        'with maxUnavailable 2, a rollout takes all its pods down at once',
        '/data is an emptyDir',
        'its 2 replicas share the claim disk',
        'no readiness probe',
        'service/web gets only shop.test/api from Ingresses, and sends to deployment/old (1 pod), deployment/next (1 pod) by tier=web',
      ])
        assert.ok(notes.includes(said), `${said} in ${notes}`);
    }
    assert.doesNotMatch((await mcp.ok('diagnose')).all, /emptyDir|readiness/);
  });

  it('finds ports and selectors that do not meet, and names both sides', async (t) => {
    const { mcp } = await serveCluster(t, {
      ...running(app('web', listening(80)), app('named', listening(80)), app('backend')),

      services: [
        service('web', 'web', to(8080)),
        service('named', 'named', to('http')),
        service('typo', 'backned'),
        service('public', 'backend', { type: 'LoadBalancer' }),
        object('manual', { spec: { ports: [{ port: 80 }] } }),
      ],
      endpointslices: ['web', 'public'].map(endpoints),
      ingresses: [ingress('site', { ingressClassName: 'nginx' })],
      ingressclasses: [global('traefik')],
    });
    const { rows } = await mcp.ok('diagnose');
    assert.deepEqual(rows.map(({ name, cause }) => `${name}: ${cause}`).sort(), [
      'ingress/site: it depends on service/web: wrong targetPort',
      'ingress/site: the IngressClass nginx does not exist (the cluster has traefik)',
      'service/manual: it has no selector, and nobody has given it endpoints',
      'service/named: its targetPort is http, and deployment/named declares 80',
      'service/public: no load balancer controller has served it; without one, use NodePort or an Ingress',
      'service/typo: its selector matches no pod',
      'service/web: its targetPort is 8080, and deployment/web declares 80',
    ]);
    assert.match(
      rows.find(({ name }) => name === 'service/typo').evidence,
      /app=backned; nearest: deployment\/backend with app=backend/,
    );
    assert.ok((await findings(mcp, { name: 'deployment/web' }))['service/web']);
  });

  it('learns a port from a log or a probe, and finds a selector too wide, a paused change and Ingresses at odds', async (t) => {
    const worker = app('worker', { main: { image: 'worker:1' } });
    worker.workload.spec.template.metadata.labels.app = 'shop';
    const paused = app('paused');
    paused.workload.spec.paused = true;
    paused.workload.status.updatedReplicas = 0;
    const route = (name, ingressClassName) =>
      object(name, {
        spec: {
          ingressClassName,
          rules: [{ host: 'shop.test', http: { paths: [{ backend: { service: { name, port: { number: 80 } } } }] } }],
        },
      });
    const { mcp } = await serveCluster(t, {
      ...running(
        app('moved', listening(80)),
        app('local'),
        app('probed', { main: { readinessProbe: { tcpSocket: { port: 3000 } } } }),
        app('shop', listening(80)),
        worker,
        paused,
      ),
      ...served(...['moved', 'local', 'probed', 'shop', 'paused'].map((name) => service(name))),
      ingresses: [route('paused', 'nginx'), route('shop', 'nginx'), route('moved')],
      ingressclasses: [global('nginx')],
      logs: { 'moved-1': ['Server listening on port 3000'], 'local-1': ['Running on http://127.0.0.1:80'] },
    });
    const causes = (await mcp.ok('diagnose')).rows.map(({ cause }) => cause);
    assert.deepEqual(causes.filter((cause) => !cause.startsWith('it depends')).sort(), [
      'ingress/paused sends it to prod/paused and this one to prod/shop; only one of them is served',
      'it has no ingressClassName, and none of nginx is the default',
      'its targetPort is 80, and deployment/local logs that it listens only on 127.0.0.1',
      'its targetPort is 80, and deployment/moved logs that it listens on 3000',
      'its targetPort is 80, and deployment/probed answers its probe on 3000',
      'its targetPort is 80, and deployment/worker declares no port',
      'spec.paused holds its last change back',
    ]);
  });

  it('names what is switched off or logs errors in a namespace that shows no fault', async (t) => {
    const { deployments, pods } = running(app('web'));
    const logs = { 'web-1': [...Array(3000).fill('ok'), { time: minutesAgo(2), text: 'ERROR card declined' }] };
    const { mcp } = await serveCluster(t, {
      deployments: [...deployments, deployment('off', { wanted: 0 })],
      pods,
      logs,
    });
    const { notes } = await mcp.ok('diagnose', { namespace: 'prod' });
    assert.doesNotMatch(notes, /Not checked: k8s \(the log of deployment\/web before its last 3000 lines/);
    assert.match(notes, /Switched off on k8s: deployment\/off \(0 replicas\)/);
    assert.match(notes, /deployment\/web: .*ERROR card declined/);
  });

  it('finds calls that a name, a port or a NetworkPolicy defeats, and shows no variable’s value', async (t) => {
    const { mcp } = await serveCluster(t, {
      ...running(
        ...['database', 'api', 'lonely', 'admin'].map((name) => app(name)),
        app('misnamed', calling('DB_HOST', 'databse')),
        app('misported', calling('DB_URL', 'postgres://app:CANARY-url@database:6543/app')),
        app('outsider', { main: { command: ['sh', '-c', 'wget http://api/health'] } }),
        app('blind', calling('DB_HOST', 'database')),
        app('chatty'),
        app('walled', { main: { command: ['curl', 'https://pay.example.com/'] } }),
        app('early', calling('ADMIN_URL', 'http://admin')),
      ),
      ...served(service('database'), service('api'), service('lonely')),
      networkpolicies: [
        policy('wall', 'walled', { policyTypes: ['Egress'] }),
        policy('api-in', 'api', from('admin')),
        policy('lonely-in', 'lonely', from('nobody')),
        policy('blind-out', 'blind', { policyTypes: ['Egress'], egress: [{ to: [{ podSelector: {} }] }] }),
      ],
      logs: { 'chatty-1': everyTenSeconds('dial tcp: lookup cache on 10.96.0.10:53: no such host') },
    });
    const found = await findings(mcp);
    assert.deepEqual(summary(found), {
      'deployment/misnamed':
        'names a missing Service | its variable DB_HOST names a host that is no Service (there is database)',
      'deployment/misported':
        'wrong port of a Service | its variable DB_URL names service/database on another port, and it has only 80',
      'deployment/outsider':
        'NetworkPolicy keeps it from service/api | the NetworkPolicy api-in lets deployment/api be reached by only pods with app=admin in its namespace; its own pods have app=outsider',
      'deployment/blind':
        'NetworkPolicy keeps it from service/database | the NetworkPolicy blind-out lets deployment/blind reach only pods in its namespace, which leaves out DNS on port 53',
      'deployment/walled':
        'NetworkPolicy keeps it from DNS | its command names pay.example.com, and the NetworkPolicy wall lets deployment/walled reach nothing, which leaves out DNS on port 53',
      'deployment/early':
        'names a missing Service | its variable ADMIN_URL names a host that is no Service (deployment/admin has no Service)',
      'deployment/chatty':
        'runs, but keeps logging errors | its log names cache, and the Service cache does not exist in prod',
      'service/lonely':
        'NetworkPolicy lets no pod in | the NetworkPolicy lonely-in lets deployment/lonely be reached by only pods with app=nobody in its namespace',
    });
    assert.doesNotMatch(JSON.stringify(found), /databse|6543/);
    assert.ok((await findings(mcp, { name: 'api' }))['deployment/outsider']);
  });

  it('finds autoscalers and budgets that cannot do their job', async (t) => {
    const failing = (message) => [condition('ScalingActive', 'False', 'FailedGetResourceMetric', message)];
    const { mcp } = await serveCluster(t, {
      ...running(app('bare'), app('unmetered', withCpu), app('tight')),
      horizontalpodautoscalers: [
        autoscaler('bare', failing('missing request for cpu')),
        autoscaler('unmetered', failing('the server could not find the requested resource (get pods.metrics.k8s.io)')),
        autoscaler('stray', [], 'tihgt'),
      ],
      poddisruptionbudgets: [budget('tight', 3, 1), budget('gone', 1, 0)],
    });
    assert.deepEqual(summary(await findings(mcp)), {
      'horizontalpodautoscaler/bare':
        'autoscaler cannot scale | it scales on cpu use against requests, and the container app of deployment/bare requests no cpu',
      'horizontalpodautoscaler/unmetered':
        'autoscaler cannot scale | the cluster serves no such metrics: its metrics server or adapter is missing or down',
      'horizontalpodautoscaler/stray':
        'missing Deployment | the Deployment tihgt does not exist in prod (there is tight)',
      'poddisruptionbudget/tight':
        'budget can never be met | minAvailable 3 with 1 pod lets none go, so a node drain waits for ever',
      'poddisruptionbudget/gone': 'budget protects nothing | its selector matches no pod',
    });
  });

  it('finds pods on an old or deleted ConfigMap or Secret', async (t) => {
    const pinned = {
      main: { volumeMounts: [{ name: 'v', mountPath: '/a', subPath: 'A' }] },
      spec: { volumes: [{ name: 'v', configMap: { name: 'settings' } }] },
    };
    const { mcp } = await serveCluster(t, {
      ...running(
        app('stale', { main: { envFrom: [{ secretRef: { name: 'db' } }] } }),
        app('pinned', pinned),
        app('orphan', { main: { envFrom: [{ configMapRef: { name: 'setting' } }] } }),
        app('keyless', { main: { env: [{ name: 'B', valueFrom: { secretKeyRef: { name: 'old', key: 'B' } } }] } }),
      ),
      secrets: [written('db', 5), written('old', 25)],
      configmaps: [written('settings', 5)],
    });
    const found = await findings(mcp);
    assert.deepEqual(summary(found), {
      'deployment/stale': 'runs on an old Secret | it reads secret/db into variables, which only a restart renews',
      'deployment/pinned':
        'runs on an old ConfigMap | it reads configmap/settings through a subPath, which only a restart renews',
      'deployment/orphan': 'missing ConfigMap | the ConfigMap setting does not exist in prod (there is settings)',
      'deployment/keyless': 'missing Secret key | the Secret old has no key B (it has A)',
    });
    assert.match(
      found['deployment/stale'].next,
      /^k8s_control action=restart workload=deployment\/stale namespace=prod/,
    );
  });

  it('believes any object’s own status, and finds deletions and webhooks that hang', async (t) => {
    const held = condition(
      'NamespaceFinalizersRemaining',
      'True',
      'Some',
      'finalizers remaining: example.com/hold in 1 resource instances',
    );
    const deleted = { deletionTimestamp: minutesAgo(9) };
    const { mcp } = await serveCluster(t, {
      ...widgets(
        object('cert', {
          status: { conditions: [condition('Ready', 'False', 'Failed', 'the issuer letsencrypt is not ready', 0)] },
        }),
        object('route', {
          status: { parents: [{ conditions: [condition('ResolvedRefs', 'False', 'BackendNotFound')] }] },
        }),
        object('app', { status: { health: { status: 'Degraded', message: 'no quorum' } } }),
        object('held', {}, { ...deleted, finalizers: ['example.com/hold'] }),
      ),
      namespaces: [global('old', { status: { phase: 'Terminating', conditions: [held] } }, deleted)],
      validatingwebhookconfigurations: [
        global('guard', {
          webhooks: [{ name: 'guard.example.com', clientConfig: { service: { name: 'guard', namespace: 'prod' } } }],
        }),
      ],
    });
    assert.deepEqual(summary(await findings(mcp)), {
      'widget/cert': 'not Ready | the issuer letsencrypt is not ready',
      'widget/route': 'not ResolvedRefs | BackendNotFound',
      'widget/app': 'Degraded | no quorum',
      'widget/held': 'deletion stuck | it waits for the finalizer example.com/hold',
      'namespace/old': `deletion stuck | ${held.message}`,
      'validatingwebhookconfiguration/guard': 'webhook leads to nothing | the Service guard does not exist in prod',
    });
    assert.deepEqual(Object.keys(await findings(mcp, { namespace: 'old' })), ['namespace/old']);
    assert.deepEqual(Object.keys(await findings(mcp, { name: 'cert' })), ['widget/cert']);
  });

  it('names the setting behind a probe, an init container, a denial and a refusal to run as root', async (t) => {
    const livenessProbe = { httpGet: { path: '/healthz', port: 8080 } };
    const once = {
      ready: true,
      restartCount: 1,
      lastState: { terminated: { exitCode: 137, finishedAt: minutesAgo(4) } },
    };
    const killed = app('killed', { main: { ...listening(80).main, livenessProbe }, state: { container: once } });
    const flapping = app('flapping', { main: { livenessProbe } });
    const waiting = (reason, message, status) => ({
      container: { state: { waiting: { reason, message } } },
      status: { phase: 'Pending', ...status },
    });
    const init = {
      initContainerStatuses: [{ name: 'wait', restartCount: 0, state: { running: { startedAt: minutesAgo(1) } } }],
    };
    const waiter = app('waiter', {
      ready: 0,
      spec: {
        initContainers: [
          { name: 'wait', image: 'app:1', command: ['sh', '-c', 'until nslookup queue; do sleep 2; done'] },
        ],
      },
      state: waiting('PodInitializing', undefined, init),
    });
    waiter.pod.metadata.creationTimestamp = minutesAgo(1);
    const { mcp } = await serveCluster(t, {
      ...running(
        killed,
        flapping,
        waiter,
        app('denied', { ready: 0, state: crashing() }),
        app('login', { ready: 0, state: crashing() }),
        app('terse', { ready: 0, state: crashing() }),
        app('garbled', {
          ready: 0,
          main: { envFrom: [{ secretRef: { name: 'db', optional: true } }] },
          state: waiting('CreateContainerError', 'string field contains invalid UTF-8'),
        }),
        app('root', {
          ready: 0,
          state: waiting('CreateContainerConfigError', 'container has runAsNonRoot and image will run as root'),
        }),
      ),
      events: [
        event(killed.pod, 'Unhealthy', 'Liveness probe failed: connect: connection refused'),
        repeated(flapping.pod, 'Unhealthy', 'Liveness probe failed: HTTP probe failed with statuscode: 404', 15, 1),
      ],
      roles: [object('reader', { rules: [{ verbs: ['get'], resources: ['pods'] }] })],
      rolebindings: [
        object('reader', {
          roleRef: { kind: 'Role', name: 'reader' },
          subjects: [{ kind: 'ServiceAccount', name: 'agent' }],
        }),
      ],
      logs: {
        'denied-1': [
          'pods is forbidden: User "system:serviceaccount:prod:agent" cannot list resource "pods" in API group "" in the namespace "prod"',
          'permission denied',
        ],
        'terse-1': [
          'Connecting to db.example.com:3333',
          ...[1, 2, 3].map((n) => `attempt ${n} failed: Connection refused`),
        ],
        'login-1': ['connection to server at "db" failed: FATAL: password authentication failed for user "app"'],
      },
    });
    const found = await findings(mcp);
    assert.deepEqual(summary(found), {
      'deployment/killed':
        'restarted recently: failing probe | its liveness probe asks port 8080, and the container declares 80',
      'deployment/flapping':
        'repeated warning: Unhealthy | its liveness probe asks for /healthz, which the program does not have (404)',
      'deployment/waiter':
        'init container does not finish | its command names queue, and the Service queue does not exist in prod',
      'deployment/denied':
        'crash loop | RBAC does not let its service account agent list pods in the namespace prod; in prod it has only the Role reader (get on pods)',
      'deployment/garbled':
        'a variable is not text | a value in the Secret db is binary, as when plain text is put under data without base64',
      'deployment/terse': 'crash loop | it cannot reach db.example.com:3333',
      'deployment/login': 'crash loop | its credentials are rejected',
      'deployment/root':
        'may not run as root | runAsNonRoot is set, and it would run as root; set another runAsUser, or use an image that does',
    });
    assert.match(found['deployment/killed'].evidence, /liveness probe GET \/healthz on port 8080/);
  });

  it('raises no alarm about healthy but unusual setups', async (t) => {
    const started = app('started');
    const optional = { name: 'absent', optional: true };
    const { mcp } = await serveCluster(t, {
      ...running(
        started,
        app('web'),
        app('exporter', { main: { ports: [{ name: 'metrics', containerPort: 9090 }] } }),
        app('probed', { main: { ...listening(443).main, readinessProbe: { tcpSocket: { port: 8080 } } } }),
        app('optional', {
          main: { envFrom: [{ secretRef: optional }] },
          spec: { imagePullSecrets: [{ name: 'absent' }] },
        }),
        app('reloading', { spec: { volumes: [{ name: 'v', configMap: { name: 'settings' } }] } }),
        app('client', {
          main: {
            env: Object.entries({
              API_URL: 'http://web',
              SMTP_HOST: 'mail.example.com',
              REDIS_HOST: 'redis',
              SERVER_MODE: 'webs',
              BIND_ADDR: 'web:9',
            }).map(([name, value]) => ({ name, value })),
          },
        }),
        app('scaled', withCpu),
      ),
      ...served(
        service('web', 'web', to(8080)),
        service('exporter', 'exporter', to(80)),
        service('probed', 'probed', to(8080)),
      ),
      configmaps: [written('settings', 5)],
      ingresses: [
        ingress('classless', { ingressClassName: 'alb' }, { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } }),
      ],
      networkpolicies: [
        policy('web-in', 'web', from('client', { ports: [{ port: 8080 }] })),
        policy('closed', 'exporter'),
      ],
      horizontalpodautoscalers: [
        autoscaler('scaled', [
          condition('ScalingActive', 'True'),
          condition('ScalingLimited', 'True', 'TooFewReplicas'),
        ]),
      ],
      poddisruptionbudgets: [
        budget('web', 1, 1, { ownerReferences: [{ kind: 'Cluster', name: 'pg' }] }),
        budget('scaled', 1, 2),
      ],
      ...widgets(
        object('new', { status: { conditions: [condition('Ready', 'False', 'Progressing', '', 1)] } }),
        object('off', { spec: { suspend: true }, status: { conditions: [condition('Ready', 'False', 'Failed')] } }),
        object('fine', {
          status: {
            conditions: [condition('Degraded', 'False'), condition('NoErrors', 'True'), condition('Issuing', 'False')],
          },
        }),
        object('history', { status: { phase: 'Failed', finishedAt: minutesAgo(3000) } }),
        object('odd', { status: { conditions: { Ready: null }, phase: 3 } }),
      ),
      events: [
        repeated(started.pod, 'Unhealthy', 'Readiness probe failed', 29, 27),
        repeated(started.pod, 'DNSConfigForming', 'Nameserver limits exceeded', 20, 0),
      ],
      logs: {
        'started-1': [
          ...everyTenSeconds('connection refused'),
          { time: minutesAgo(0), text: 'connected to the database' },
        ],
        'web-1': everyTenSeconds('[error] open() "/www/favicon.ico" failed (2: No such file or directory)'),
      },
    });
    assert.match((await mcp.ok('diagnose')).all, /^No fault found\./);
  });

  it('shows the errors, events and changes of a name that looks well', async (t) => {
    const web = app('web', {
      main: { env: [{ name: 'API_TOKEN', value: 'CANARY-own-token' }] },
      spec: { volumes: [{ name: 'v', configMap: { name: 'settings' } }] },
    });
    const { mcp } = await serveCluster(t, {
      ...running(web),
      configmaps: [written('settings', 5)],
      events: [event(web.pod, 'Unhealthy', 'Readiness probe failed: CANARY-own-token')],
      logs: { 'web-1': [{ time: minutesAgo(3), text: 'ERROR order 7 failed with CANARY-own-token' }] },
    });
    const { text, notes } = await mcp.ok('diagnose', { name: 'web' });
    assert.match(text, /^No fault found/);
    for (const part of [
      /ConfigMap settings changed 5m ago, after it started/,
      /event: .*Readiness probe failed/,
      /ERROR order 7 failed/,
    ])
      assert.match(notes, part);
  });

  it('never says "No fault found" of what it may not read, and takes nothing unread for missing', async (t) => {
    const forbidden = reply(403, { kind: 'Status', message: 'forbidden' });
    const user = app('web', { main: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
    const partly = await serveCluster(t, { ...running(user), configmaps: forbidden });
    const { all } = await partly.mcp.ok('diagnose', { namespace: 'prod' });
    assert.match(all, /unknown: k8s \(configmaps: forbidden\)/);
    assert.doesNotMatch(all, /No fault found|missing/);
    const closed = await serveCluster(t, { pods: forbidden });
    const refused = await closed.mcp.call('diagnose', { namespace: 'prod' });
    assert.match(refused.all, /forbidden/);
    assert.doesNotMatch(refused.all, /No fault found|shows no fault/);
  });

  it('asks little of each cluster in a large fleet, and says what that leaves out', async (t) => {
    const clusters = Array.from({ length: 12 }, (_, index) => environment(index + 1, `k${index}`, { Type: 5 }));
    const { mcp, portainer } = await serveCluster(t, running(app('web')), { 'GET /endpoints': clusters });
    assert.match((await mcp.ok('diagnose')).notes, /Not checked, with so many.*custom kinds/);
    assert.ok(portainer.requests.filter(({ path }) => path.startsWith('/endpoints/1/')).length <= 13);
  });
});
