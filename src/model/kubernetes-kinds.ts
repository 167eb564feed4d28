// The kinds that every cluster has, which need no discovery.
import type { Resource } from './kubernetes.ts';

const namespaced = (apiVersion: string, kind: string, ...shortNames: string[]): Resource => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
  shortNames,
});
const clusterWide = (kind: string, shortName: string): Resource => ({
  ...namespaced('v1', kind, shortName),
  namespaced: false,
});

export const PODS = namespaced('v1', 'Pod', 'po');
export const SERVICES = namespaced('v1', 'Service', 'svc');
export const SECRETS = namespaced('v1', 'Secret');
export const CONFIG_MAPS = namespaced('v1', 'ConfigMap', 'cm');
export const EVENTS = namespaced('v1', 'Event', 'ev');
export const CLAIMS = namespaced('v1', 'PersistentVolumeClaim', 'pvc');
export const VOLUMES = clusterWide('PersistentVolume', 'pv');
export const NODES = clusterWide('Node', 'no');
export const NAMESPACES = clusterWide('Namespace', 'ns');
export const DEPLOYMENTS = namespaced('apps/v1', 'Deployment', 'deploy');
export const STATEFUL_SETS = namespaced('apps/v1', 'StatefulSet', 'sts');
export const DAEMON_SETS = namespaced('apps/v1', 'DaemonSet', 'ds');
export const REPLICA_SETS = namespaced('apps/v1', 'ReplicaSet', 'rs');
export const REVISIONS = namespaced('apps/v1', 'ControllerRevision');
export const JOBS = namespaced('batch/v1', 'Job');
export const CRON_JOBS = namespaced('batch/v1', 'CronJob', 'cj');
export const ENDPOINT_SLICES = namespaced('discovery.k8s.io/v1', 'EndpointSlice');
export const INGRESSES = { ...namespaced('networking.k8s.io/v1', 'Ingress', 'ing'), plural: 'ingresses' };
export const AUTOSCALERS = namespaced('autoscaling/v2', 'HorizontalPodAutoscaler', 'hpa');
export const BUDGETS = namespaced('policy/v1', 'PodDisruptionBudget', 'pdb');
export const SERVICE_ACCOUNTS = namespaced('v1', 'ServiceAccount', 'sa');
export const NETWORK_POLICIES = { ...namespaced('networking.k8s.io/v1', 'NetworkPolicy'), plural: 'networkpolicies' };
export const ROLES = namespaced('rbac.authorization.k8s.io/v1', 'Role');
export const ROLE_BINDINGS = namespaced('rbac.authorization.k8s.io/v1', 'RoleBinding');

const global = (apiVersion: string, kind: string, plural = `${kind.toLowerCase()}s`): Resource => ({
  apiVersion,
  kind,
  plural,
  namespaced: false,
});

export const INGRESS_CLASSES = global('networking.k8s.io/v1', 'IngressClass', 'ingressclasses');
export const STORAGE_CLASSES = global('storage.k8s.io/v1', 'StorageClass', 'storageclasses');
export const API_SERVICES = global('apiregistration.k8s.io/v1', 'APIService');
export const WEBHOOKS = ['Validating', 'Mutating'].map((what) =>
  global('admissionregistration.k8s.io/v1', `${what}WebhookConfiguration`),
);

/** What people deploy. ReplicaSets are left out, since a Deployment makes them. */
export const WORKLOADS = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS, CRON_JOBS];

export const BUILT_IN = [
  ...WORKLOADS,
  ...[PODS, SERVICES, SECRETS, CONFIG_MAPS, EVENTS, CLAIMS, VOLUMES, NODES, NAMESPACES],
  ...[REPLICA_SETS, REVISIONS, ENDPOINT_SLICES, INGRESSES, AUTOSCALERS, BUDGETS],
];

/** Whether an object or reference is of this kind. A custom resource may share a kind's name, but not its group. */
export function isKind(object: Pick<Resource, 'apiVersion' | 'kind'>, ...resources: readonly Resource[]): boolean {
  return resources.some(
    ({ apiVersion, kind }) => kind === object.kind && groupOf(apiVersion) === groupOf(object.apiVersion),
  );
}

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
