// The cluster's store: kinds, finding, checking and keeping objects. Nothing here reacts to a change.
import { isDeepStrictEqual } from 'node:util';
import { add, copy, drop, fail, mapValues, newUuid, nextId, now } from './core.ts';

const BUILT_IN = Object.entries({
  v1: 'Pod Service Secret ConfigMap ServiceAccount Event PersistentVolumeClaim *PersistentVolume *Node *Namespace',
  'apps/v1': 'Deployment ReplicaSet StatefulSet DaemonSet ControllerRevision',
  'batch/v1': 'Job CronJob',
  'policy/v1': 'PodDisruptionBudget',
  'autoscaling/v2': 'HorizontalPodAutoscaler',
  'networking.k8s.io/v1': 'Ingress',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'apiextensions.k8s.io/v1': '*CustomResourceDefinition',
}).flatMap(([apiVersion, kinds]) =>
  // A star marks a kind that lives in no namespace.
  kinds.split(' ').map((word) => {
    const kind = word.replace('*', '');
    return {
      apiVersion,
      kind,
      name: `${kind.toLowerCase()}${kind.endsWith('s') ? 'es' : 's'}`,
      namespaced: word === kind,
    };
  }),
);

export const objectsOf = (state, kind, namespace = undefined) =>
  state.cluster.filter((each) => each.kind === kind && (!namespace || each.metadata.namespace === namespace));

export const findObject = (state, kind, name, namespace = undefined) =>
  objectsOf(state, kind, namespace).find(({ metadata }) => metadata.name === name);

export const resourcesOf = (state) => [
  ...BUILT_IN,
  ...objectsOf(state, 'CustomResourceDefinition').map(({ spec: { group, versions, names, scope } }) => ({
    ...{
      apiVersion: `${group}/${versions[0].name}`,
      kind: names.kind,
      name: names.plural,
      namespaced: scope === 'Namespaced',
    },
  })),
];

export const hasLabels = ({ metadata }, labels = {}) =>
  Object.entries(labels).every(([key, value]) => metadata?.labels?.[key] === value);

export const ownedBy = (state, { metadata: { uid } }) =>
  state.cluster.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));

function withDefaults(object) {
  const { stringData, ...rest } = object;
  if (stringData)
    rest.data = { ...rest.data, ...mapValues(stringData, (text) => Buffer.from(text).toString('base64')) };
  if (rest.kind === 'Deployment') rest.spec = { replicas: 1, strategy: { type: 'RollingUpdate' }, ...rest.spec };
  return rest;
}

function problemOf({ kind, metadata, spec }, live) {
  if (!/^[a-z\d]([a-z\d.-]*[a-z\d])?$/.test(metadata.name ?? '')) return 'metadata.name: Invalid value';
  if (kind !== 'Deployment') return undefined;
  const containers = spec.template?.spec?.containers ?? [];
  if (containers.length === 0 || containers.some(({ name, image }) => !name || !image))
    return 'spec.template.spec.containers: Required value';
  if (!Number.isInteger(spec.replicas) || spec.replicas < 0) return 'spec.replicas: Invalid value';
  if (!spec.selector || !hasLabels(spec.template, spec.selector.matchLabels)) return 'spec.selector does not match';
  return live && !isDeepStrictEqual(live.spec.selector, spec.selector)
    ? 'spec.selector: field is immutable'
    : undefined;
}

/** Checks `given` and stores it in the place of `live`, if there is one. A status that is sent is ignored. */
export function store(state, given, live = undefined, isDryRun = false) {
  const next = withDefaults(copy(given));
  const { name, namespace, uid, resourceVersion } = next.metadata;
  if (namespace && !findObject(state, 'Namespace', namespace)) fail(404, `namespaces "${namespace}" not found`);
  if (live) checkPreconditions(live, { uid, resourceVersion });
  const problem = problemOf(next, live);
  if (problem) fail(422, `${next.kind} "${name}" is invalid: ${problem}`);
  const identity = live?.metadata ?? { uid: newUuid(state), creationTimestamp: now(state), generation: 0 };
  Object.assign(next.metadata, {
    ...{ uid: identity.uid, creationTimestamp: identity.creationTimestamp, resourceVersion: identity.resourceVersion },
    generation: identity.generation + (live && isDeepStrictEqual(live.spec, next.spec) ? 0 : 1),
  });
  next.status = live?.status ?? {};
  if (isDryRun) return next;
  if (isDeepStrictEqual(live, next)) return live;
  next.metadata.resourceVersion = String(nextId(state, 'resourceVersion'));
  if (!live) return add(state.cluster, next);
  state.cluster[state.cluster.indexOf(live)] = next;
  return next;
}

export function checkPreconditions({ kind, metadata }, preconditions = {}) {
  const stale = ['uid', 'resourceVersion'].find((key) => preconditions[key] && preconditions[key] !== metadata[key]);
  if (stale) fail(409, `Operation cannot be fulfilled on ${kind} "${metadata.name}": its ${stale} has changed`);
}

/** Deletes an object with what it owns or holds. A claim takes its volume. */
export function destroy(state, object) {
  const { kind, metadata, spec } = object;
  drop(state.cluster, (each) => each === object);
  const held = state.cluster.filter((each) =>
    kind === 'Namespace'
      ? each.metadata.namespace === metadata.name
      : each.kind === 'PersistentVolume' && each.metadata.name === spec?.volumeName,
  );
  for (const each of [...held, ...ownedBy(state, object)]) destroy(state, each);
}
