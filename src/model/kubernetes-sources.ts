// The Secrets and ConfigMaps that a pod reads, and how.
import type { Container, DataRef, KubeObject, PodSpec, Resource, Volume } from './kubernetes.ts';
import { CONFIG_MAPS, SECRETS } from './kubernetes-kinds.ts';

/** The kubelet keeps `files` up to date. `variables` and a `subPath` stay as they were when the container started. */
export type Way = 'variables' | 'files' | 'subPath' | 'pull';

/** A Secret or ConfigMap that a pod reads: whole, or one `key`, which may go into the variable `as`. */
export interface Source {
  readonly resource: Resource;
  readonly name: string;
  readonly way: Way;
  readonly key?: string;
  readonly as?: string;
  readonly isOptional: boolean;
  /** The container that holds a copy from its start. */
  readonly container?: string;
}

type Named = readonly [Resource, (DataRef & { key?: string }) | undefined];

// The cluster makes this one, and mounts it in every pod.
const INJECTED = 'kube-root-ca.crt';

function sources(named: readonly Named[], how: Pick<Source, 'way' | 'as' | 'container'>): Source[] {
  return named.flatMap(([resource, { name, key, items, optional = false } = {}]) => {
    const keys = items?.length ? items.map((item) => item.key) : [key];
    if (!name || name === INJECTED) return [];
    return keys.map((each) => ({ resource, name, key: each, isOptional: optional, ...how }));
  });
}

const either = (secret: Named[1], configMap: Named[1]): Named[] => [
  [SECRETS, secret],
  [CONFIG_MAPS, configMap],
];

const inVariables = ({ name: container, env = [], envFrom = [] }: Container): Source[] => [
  ...env.flatMap(({ name, valueFrom }) =>
    sources(either(valueFrom?.secretKeyRef, valueFrom?.configMapKeyRef), { way: 'variables', as: name, container }),
  ),
  ...envFrom.flatMap((from) => sources(either(from.secretRef, from.configMapRef), { way: 'variables', container })),
];

function inVolume({ name, secret, configMap, projected }: Volume, containers: readonly Container[]): Source[] {
  const named = [
    ...either(secret && { ...secret, name: secret.secretName }, configMap),
    ...(projected?.sources ?? []).flatMap((each) => either(each.secret, each.configMap)),
  ];
  const pinning = containers.find(({ volumeMounts }) =>
    volumeMounts?.some((mount) => mount.name === name && (mount.subPath ?? mount.subPathExpr)),
  );
  return sources(named, pinning ? { way: 'subPath', container: pinning.name } : { way: 'files' });
}

export function sourcesOf(spec: PodSpec): Source[] {
  const containers = [...spec.containers, ...(spec.initContainers ?? [])];
  return [
    ...containers.flatMap(inVariables),
    ...(spec.volumes ?? []).flatMap((volume) => inVolume(volume, containers)),
    ...sources(
      (spec.imagePullSecrets ?? []).map((each) => [SECRETS, each]),
      { way: 'pull' },
    ),
  ];
}

/** What the metadata of a Secret or ConfigMap tells of its data. */
export interface DataOutline extends KubeObject {
  /** When a client that wrote its data last wrote to it. */
  readonly changedAt: string;
  /** Empty where the cluster kept no record of them. */
  readonly keys: readonly string[];
}

export function outlineOf({ apiVersion, kind, metadata }: KubeObject): DataOutline {
  const { name, namespace, uid, creationTimestamp = '', managedFields = [] } = metadata;
  const writers = managedFields.flatMap(({ time = '', fieldsV1 = {} }) => {
    const fields = ['f:data', 'f:stringData', 'f:binaryData'].flatMap((part) => Object.keys(fieldsV1[part] ?? {}));
    return fields.length > 0 ? { time, keys: fields.flatMap((field) => (field === '.' ? [] : field.slice(2))) } : [];
  });
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid },
    changedAt: [creationTimestamp, ...writers.map(({ time }) => time)].sort().at(-1) ?? '',
    keys: [...new Set(writers.flatMap(({ keys }) => keys))],
  };
}
