// For live tests in a Kubernetes environment. Each file works in a namespace of its own.
import assert from 'node:assert/strict';
import { after, before } from 'node:test';
import { cluster, eventually, kubernetesApi, live, startLive, uniqueName } from './live.ts';
import { object } from './manifests.ts';

export const inCluster = { skip: live.skip || (!cluster && 'there is no Kubernetes environment'), concurrency: 4 };
export const k8s = cluster && kubernetesApi(cluster);

const CLUSTER_WIDE = ['Namespace', 'Node', 'PersistentVolume', 'CustomResourceDefinition'];
const GROUPS = {
  deployments: 'apps/v1',
  statefulsets: 'apps/v1',
  daemonsets: 'apps/v1',
  poddisruptionbudgets: 'policy/v1',
  jobs: 'batch/v1',
  cronjobs: 'batch/v1',
};
const root = (apiVersion) => `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;

export const isGone = (request) => assert.rejects(request, { status: 404 });
export const mergePatch = (path, body) => k8s('PATCH', path, body, { 'content-type': 'application/merge-patch+json' });

/** Inside a `describe`: makes a namespace and a server for its tests, and removes both, and all it made, afterwards. */
export function useNamespace(word) {
  const name = uniqueName(word);
  const outside = [];
  const path = (plural, item = '') =>
    `${root(GROUPS[plural] ?? 'v1')}/namespaces/${name}/${plural}${item && `/${item}`}`;
  const where = (args) => ({ environment: cluster.Name, namespace: name, ...args });
  const space = {
    name,
    path,
    mcp: undefined,
    ok: (tool, args) => space.mcp.ok(tool, where(args)),
    fails: (tool, args, pattern) => space.mcp.fails(tool, where(args), pattern),
    get: (plural, item) => k8s('GET', path(plural, item)),
    pods: async (app) => (await k8s('GET', `${path('pods')}?labelSelector=app=${app}`)).items,
    async create(...objects) {
      for (const each of objects) {
        const isWide = CLUSTER_WIDE.includes(each.kind);
        const collection = `${root(each.apiVersion)}${isWide ? '' : `/namespaces/${name}`}/${each.kind.toLowerCase()}s`;
        // A new namespace takes no pod until its service account exists.
        await eventually(() => k8s('POST', collection, each), each.kind === 'Pod' ? 10 : 0);
        if (isWide) outside.push(`${collection}/${each.metadata.name}`);
      }
    },
    /** Creates a workload, and waits until it is ready. */
    async run(workload) {
      await space.create(workload);
      await eventually(async () => {
        const { status } = await space.get(`${workload.kind.toLowerCase()}s`, workload.metadata.name);
        assert.equal(status.readyReplicas ?? status.numberReady, workload.spec.replicas ?? 1);
      });
    },
    /** A claim with a volume of its own, which is kept when the claim goes. Returns the volume's name. */
    async claim(claim) {
      const volumeName = `${name}-${claim}`;
      const shared = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
      const size = { storage: '1Mi' };
      await space.create(
        object('PersistentVolume', volumeName, {
          spec: { ...shared, capacity: size, hostPath: { path: `/tmp/${volumeName}` } },
        }),
        object('PersistentVolumeClaim', claim, { spec: { ...shared, volumeName, resources: { requests: size } } }),
      );
      await eventually(async () =>
        assert.equal((await space.get('persistentvolumeclaims', claim)).status.phase, 'Bound'),
      );
      return volumeName;
    },
    removeLater: (each) => outside.push(each),
  };
  before(async () => {
    await space.create(object('Namespace', name));
    space.mcp = await startLive();
  });
  after(async () => {
    for (const each of outside) await k8s('DELETE', each).catch(() => {});
    await space.mcp?.close();
  });
  return space;
}
