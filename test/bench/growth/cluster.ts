import { APP, CHARTS, NEW_APP } from '../../support/world/seed.ts';
import { copyWith, lines, names, range, secret, variables } from './make.ts';

const environment = 'k8s';
const apps = { environment, namespace: 'apps' };
const configMap = (name, data = '  colour: blue\n') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n${data}`;
const secretObject = (name) =>
  configMap(name, `  password: ${secret(name)}\n`)
    .replace('ConfigMap', 'Secret')
    .replace('\ndata', '\nstringData');
const manifest = (n) => range(n, (at) => (at % 2 ? secretObject : configMap)(`map-${at}`)).join('---\n');
const values = (n, indent = '') => lines(n, (at) => `${indent}key${at}Password: ${secret(at)}`);

/** Adds n copies of the objects whose name holds `word`, each under a new name and new uids. */
function multiply({ cluster }, word, n) {
  const objects = cluster.filter(({ metadata }) => metadata.name.includes(word));
  for (const name of names(n, 'app')) {
    const uids = objects.map(({ metadata: { uid } }) => [uid, `${uid}-${name}`]);
    cluster.push(...copyWith(objects, { ...Object.fromEntries(uids), [word]: name }));
  }
}

export const CLUSTER = {
  'Deployments, each with two pods, a Service and a budget': {
    size: 200,
    grow({ state, send }, n) {
      const service = { metadata: { name: 'hello' }, spec: { selector: { app: 'hello' }, ports: [{ port: 80 }] } };
      send('POST', '/endpoints/3/kubernetes/api/v1/namespaces/apps/services', service);
      const budget = {
        metadata: { name: 'hello' },
        spec: { selector: { matchLabels: { app: 'hello' } }, minAvailable: 1 },
      };
      send('POST', '/endpoints/3/kubernetes/apis/policy/v1/namespaces/apps/poddisruptionbudgets', budget);
      state.cluster.find(({ kind }) => kind === 'PodDisruptionBudget').status = { expectedPods: 2, desiredHealthy: 1 };
      multiply(state, 'hello', n);
    },
    calls: () => [
      ...['pods', 'deployments', 'services', 'nodes'].map((kind) => ['k8s_list', { environment, kind }]),
      ['k8s_inspect', { environment, kind: 'node', name: 'kube-1' }],
      ['kubernetes_proxy', { environment, path: '/api/v1/pods' }],
      ['diagnose', { environment }],
      ['diagnose', { environment, risks: true }],
      ['fleet_search', { environment, query: APP }],
      ['changes', { environment }],
    ],
  },
  'pods of one Deployment': {
    size: 60,
    calls: (n) => [
      ['k8s_control', { ...apps, action: 'scale', workload: 'deployment/hello', replicas: n }],
      ['k8s_inspect', { ...apps, kind: 'deployment', name: 'hello' }],
      ['diagnose', { ...apps, name: 'hello' }],
      ['k8s_control', { ...apps, action: 'set_image', workload: 'deployment/hello', image: NEW_APP }],
      ['k8s_delete', { environment, kind: 'namespace', name: 'apps' }],
    ],
  },
  'objects in a manifest': {
    size: 20,
    calls: (n) => [
      ['k8s_apply', { ...apps, content: manifest(n) }],
      ['stack_deploy', { ...apps, stack: 'large', content: manifest(n).replaceAll('map-', 'other-') }],
      ['stack_update', { environment, stack: 'large', edits: [{ find: 'other-0\n', replace: 'first\n' }] }],
    ],
  },
  'values of an object or a release': {
    size: 300,
    calls: (n) => [
      ['k8s_apply', { ...apps, content: configMap('large', values(n, '  ')) }],
      ['k8s_inspect', { ...apps, kind: 'configmap', name: 'large' }],
      ['k8s_control', { ...apps, action: 'set_env', workload: 'deployment/hello', set_env: variables(n) }],
      ['logs', { ...apps, workload: 'deployment/hello' }],
      ['helm_deploy', { ...apps, name: 'site', values: values(n) }],
      ['helm_list', { ...apps, name: 'site' }],
    ],
  },
  'releases, charts and chart repositories': {
    size: 300,
    grow({ state }, n) {
      const secrets = state.cluster.filter(({ metadata }) => metadata.labels?.owner === 'helm');
      for (const [at, name] of names(n, 'app').entries()) {
        const release = { name, namespace: 'apps', version: 1, chart: { metadata: { name, version: '1.0.0' } } };
        state.cluster.push({
          ...copyWith(secrets[1], { site: name }),
          data: { release: btoa(JSON.stringify(release)) },
        });
        state.charts[CHARTS][name] = ['1.0.0'];
        state.helmRepositories.push({ Id: at + 100, URL: `https://charts.test/${name}` });
      }
    },
    calls: () => [
      ['helm_list', { environment }],
      ['helm_list', { repository: CHARTS }],
      ['helm_uninstall', { ...apps, name: 'site' }],
      ['helm_repo_list', {}],
      ['helm_repo_save', { name: 'https://charts.test/fresh', create: true }],
      ['helm_repo_delete', { name: 'https://charts.test/fresh' }],
    ],
  },
};
