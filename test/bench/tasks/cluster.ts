// Requests about a Kubernetes cluster. Both servers are told the environment, and the namespace of a workload.
import assert from 'node:assert/strict';
import { parse, stringify } from 'yaml';
import { startChartServer } from '../../support/chart-server.ts';
import { api, atLeast, cluster, eventually, IMAGE } from '../../support/live.ts';
import { inCluster, k8s, mergePatch } from '../../support/live-cluster.ts';
import { object, workload } from '../../support/manifests.ts';
import { assertFacts, lookUp } from './conversation.ts';
import { named } from './homelab.ts';

const environment = cluster?.Name;
const officialCluster = (talk) => lookUp(talk, 'kubernetes_proxy', cluster);
const core = (namespace, rest) => `/api/v1/namespaces/${namespace}/${rest}`;
export const apps = (namespace, rest) => `/apis/apps/v1/namespaces/${namespace}/${rest}`;
const budgets = (namespace) => `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
const podsIn = async (namespace) => (await k8s('GET', core(namespace, 'pods'))).items;

export async function make(t, kind, name, fields) {
  const path = `/api/v1/${kind.toLowerCase()}s`;
  // An earlier run's may still be on its way out.
  await eventually(() => k8s('POST', path, object(kind, name, fields)));
  t.after(() => k8s('DELETE', `${path}/${name}`));
}

const PROD = named('prod');
const failing = {
  request: 'Why is checkout failing?',
  async plant(t) {
    await make(t, 'Namespace', PROD);
    const env = [{ name: 'API_TOKEN', valueFrom: { secretKeyRef: { name: 'checkout', key: 'token' } } }];
    const spec = { selector: { app: 'checkout' }, ports: [{ port: 80 }] };
    await k8s('POST', core(PROD, 'secrets'), object('Secret', 'checkout', { stringData: { token: 'CANARY-pay' } }));
    await k8s('POST', core(PROD, 'services'), object('Service', 'checkout', { spec }));
    const release = (command) =>
      workload('checkout', IMAGE, {
        container: { env, ...command },
        pod: { dnsPolicy: 'Default' },
        spec: { strategy: { type: 'Recreate' } },
      });
    await k8s('POST', apps(PROD, 'deployments'), release());
    await eventually(async () => assert.equal((await podsIn(PROD))[0].status.phase, 'Running'));
    const command = ['sh', '-c', 'echo starting; echo "FATAL: PAYMENT_URL is not set"; exit 3'];
    await mergePatch(apps(PROD, 'deployments/checkout'), { spec: release({ command }).spec });
  },
  prepare: () =>
    eventually(async () => {
      const [{ restartCount, state }] = (await podsIn(PROD))[0].status.containerStatuses;
      assert.ok(restartCount >= 2 && state.waiting, 'checkout does not loop yet');
    }, 150),
  ours: ({ call }) => call('diagnose', { environment, namespace: PROD, name: 'checkout' }),
  async official(talk) {
    const proxy = await officialCluster(talk);
    const own = "items[?contains(metadata.name,'checkout')]";
    const [[name]] = await proxy(core(PROD, 'pods'), {
      select: `${own}.[metadata.name,status.containerStatuses[].{why:state.waiting.reason,exit:lastState.terminated.exitCode,restarts:restartCount}]`,
    });
    await proxy(core(PROD, `pods/${name}/log`), { query_params: { previous: true, tailLines: 5 } });
    await proxy(core(PROD, 'events'), { select: "items[?type=='Warning'].[reason,message]" });
    await proxy(core(PROD, 'endpoints/checkout'), { select: '{endpoints:subsets[].addresses[].ip}' });
    await proxy(apps(PROD, 'replicasets'), {
      select: `${own}.{revision:metadata.annotations."deployment.kubernetes.io/revision",at:metadata.creationTimestamp,image:spec.template.spec.containers[0].image}`,
    });
  },
  check({ replies }) {
    assertFacts(replies, /crash ?loop/i, /exit\W+3/, 'PAYMENT_URL is not set', 'Back-off restarting', /revision\W+2/);
    assertFacts(replies, /(no|0)[^;\t]* endpoints|"endpoints": (\[\]|null)/);
  },
};

const RELEASE = 'ingress';
const releases = `/endpoints/${cluster?.Id}/kubernetes/helm`;
const [, imageName, tag] = /^(.*):([^:]+)$/.exec(IMAGE);
const OVERRIDES = { image: { name: imageName, tag }, auth: { password: 'CANARY-helm' }, colour: 'green', replicas: 2 };
const readyReplicas = async (namespace) =>
  (await k8s('GET', apps(namespace, `deployments/${RELEASE}`))).status.readyReplicas;
const upgrade = {
  request: 'Upgrade a chart and keep our values',
  skip: !atLeast('2.33') && 'Helm upgrades need Portainer 2.33',
  async plant(t) {
    const charts = await startChartServer();
    t.after(charts.close);
    return { repo: charts.url };
  },
  async prepare(t, { repo }, turn) {
    const namespace = named(`ingress-${turn}`);
    await make(t, 'Namespace', namespace);
    const values = stringify(OVERRIDES);
    await api('POST', releases, { name: RELEASE, namespace, repo, chart: 'shop', version: '1.0.0', values });
    await eventually(async () => assert.equal(await readyReplicas(namespace), 2));
    return { namespace };
  },
  async ours({ call }, { namespace }) {
    const args = { environment, namespace, name: RELEASE, version: 'latest' };
    await call('helm_deploy', { ...args, dry_run: true });
    await call('helm_deploy', args);
  },
  async official(talk, { namespace }) {
    const proxy = await officialCluster(talk);
    const where = { id: proxy.id, namespace };
    const { repo, chart } = await talk.call('HelmGet', {
      ...where,
      release: RELEASE,
      select: '{revision:version,at:chart.metadata.version,repo:chartReference.repoURL,chart:chartReference.chartPath}',
    });
    // Sent no values and no version, Portainer keeps the stored values and takes the newest chart.
    const args = { ...where, name: RELEASE, repo, chart };
    await talk.call('HelmInstall', { ...args, dryRun: true, select: 'chart.metadata.version' });
    await talk.call('HelmInstall', { ...args, select: 'version' });
    const select = 'status.{ready:readyReplicas,updated:updatedReplicas,of:replicas}';
    const until = ({ ready, updated, of }) => ready === of && updated === of;
    await proxy(apps(namespace, `deployments/${RELEASE}`), { select }, { until });
  },
  async check({ replies, namespace }) {
    assertFacts(replies, /1\.0\.0/, /1\.1\.0/, /revision\W+1\b/, /2\/2 ready|"ready": 2/);
    const { version, chart, values } = await api('GET', `${releases}/${RELEASE}?namespace=${namespace}`);
    assert.deepEqual([version, chart.metadata.version, parse(values.userSuppliedValues)], [2, '1.1.0', OVERRIDES]);
    assert.equal(await readyReplicas(namespace), 2);
  },
};

const MOVERS = ['web', 'api', 'cache'];
/** No kubelet serves the node, so draining it disturbs nothing else. Evicted pods start again on a real one. */
async function plantNode(t, _, turn) {
  const [node, namespace] = [named(`node-${turn}`), named(`shop-${turn}`)];
  await make(t, 'Node', node, { spec: { taints: [{ key: 'mcptest', effect: 'NoSchedule' }] } });
  await make(t, 'Namespace', namespace);
  for (const name of [...MOVERS, 'db']) {
    const volumes = name === 'cache' ? [{ name: 'scratch', emptyDir: {} }] : [];
    const pod = { nodeName: node, terminationGracePeriodSeconds: 0, volumes };
    const spec = { updateStrategy: { type: 'OnDelete' } };
    await k8s('POST', apps(namespace, 'statefulsets'), workload(name, IMAGE, { kind: 'StatefulSet', pod, spec }));
    await eventually(() => k8s('GET', core(namespace, `pods/${name}-0`)));
    await mergePatch(apps(namespace, `statefulsets/${name}`), { spec: { template: { spec: { nodeName: null } } } });
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await mergePatch(core(namespace, `pods/${name}-0/status`), { status });
  }
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'db' } } };
  await k8s('POST', budgets(namespace), object('PodDisruptionBudget', 'keep-db', { spec }, 'policy/v1'));
  await eventually(async () =>
    assert.ok((await k8s('GET', `${budgets(namespace)}/keep-db`)).status.expectedPods, 'the budget counts no pod'),
  );
  return { node, namespace };
}

// A budget holds one pod back, so both drains end by reporting a failure.
const drain = {
  request: 'Drain a node',
  skip: !atLeast('2.39') && "the official server's drain needs Portainer 2.39",
  isHostWide: true,
  prepare: plantNode,
  async ours({ call }, { node }) {
    const args = { environment, action: 'drain', name: node };
    await call('k8s_control', { ...args, dry_run: true });
    await call('k8s_control', { ...args, force: true }, { mayFail: true });
  },
  async official(talk, { node }) {
    const proxy = await officialCluster(talk);
    const [[namespace]] = await proxy('/api/v1/pods', {
      select: `items[?spec.nodeName=='${node}'].[metadata.namespace,metadata.name,metadata.ownerReferences[0].kind,spec.volumes[?emptyDir!=null||hostPath].name]`,
    });
    await proxy(budgets(namespace), {
      select: 'items[].[metadata.name,spec.selector.matchLabels,status.disruptionsAllowed]',
    });
    await talk.call('drainNode', { id: proxy.id, name: node }, { mayFail: true });
    const until = (pods) => pods.length === 4 && pods.every(([, , phase]) => phase === 'Running');
    await proxy(core(namespace, 'pods'), { select: 'items[].[metadata.name,spec.nodeName,status.phase]' }, { until });
  },
  async check({ replies, node, namespace }) {
    assertFacts(replies, 'keep-db', 'scratch', `db-0.*stuck|db-0", "${node}`);
    for (const name of MOVERS) assertFacts(replies, `${name}-0.*evicted|${name}-0", "(?!${node})[^"]+", "Running`);
    assert.equal((await k8s('GET', `/api/v1/nodes/${node}`)).spec.unschedulable, true);
    const pods = await podsIn(namespace);
    const left = pods.filter(({ spec }) => spec.nodeName === node).map(({ metadata }) => metadata.name);
    assert.deepEqual([pods.length, left], [4, ['db-0']]);
  },
};

export const clusterTasks = [failing, upgrade, drain].map((task) => ({ ...task, skip: inCluster.skip || task.skip }));
