// What the cluster does by itself, all within the request: Deployments roll out, pods are placed, and claims are bound.
import { isDeepStrictEqual } from 'node:util';
import { copy, newHex, now, without } from './core.ts';
import { lookUp } from './images.ts';
import { destroy, objectsOf, ownedBy, store } from './objects.ts';

export const REVISION = 'deployment.kubernetes.io/revision';
const HASH = 'pod-template-hash';

const condition = (type, holds, more = {}) => ({ type, status: holds ? 'True' : 'False', ...more });
const ownerOf = ({ apiVersion, kind, metadata: { name, uid } }) => [{ apiVersion, kind, name, uid, controller: true }];
const revisionOf = ({ metadata }) => Number(metadata.annotations[REVISION]);
export const isReady = ({ status }) =>
  status.conditions.some((each) => each.type === 'Ready' && each.status === 'True');

function containerStatus(state, { name, image }) {
  const found = lookUp(state, image);
  const status = { name, image, ready: false, restartCount: 0 };
  if (!found) return { ...status, state: { waiting: { reason: 'ImagePullBackOff', message: `cannot pull ${image}` } } };
  status.imageID = `${image.replace(/(:[\w.-]+)?(@.*)?$/, '')}@${found.digest}`;
  if (!/crash|broken/.test(found.build))
    return { ...status, ready: true, state: { running: { startedAt: now(state) } } };
  const lastState = { terminated: { exitCode: 1, reason: 'Error', finishedAt: now(state) } };
  return { ...status, restartCount: 5, lastState, state: { waiting: { reason: 'CrashLoopBackOff' } } };
}

function schedule(state, pod) {
  const node = objectsOf(state, 'Node').find(({ spec }) => !spec.unschedulable);
  if (!node) {
    const unplaced = condition('PodScheduled', false, { reason: 'Unschedulable', message: 'no node is available' });
    pod.status = { phase: 'Pending', conditions: [unplaced] };
    return;
  }
  pod.spec.nodeName ??= node.metadata.name;
  const containerStatuses = pod.spec.containers.map((each) => containerStatus(state, each));
  const phase = containerStatuses.every(({ imageID }) => imageID) ? 'Running' : 'Pending';
  pod.status = {
    phase,
    containerStatuses,
    conditions: [
      condition(
        'Ready',
        containerStatuses.every(({ ready }) => ready),
      ),
    ],
  };
}

function scale(state, set, replicas) {
  const { template } = set.spec;
  for (const surplus of ownedBy(state, set).slice(replicas)) destroy(state, surplus);
  while (ownedBy(state, set).length < replicas) {
    const name = `${set.metadata.name}-${newHex(state).slice(0, 5)}`;
    const metadata = { ...template.metadata, name, namespace: set.metadata.namespace, ownerReferences: ownerOf(set) };
    schedule(state, store(state, { apiVersion: 'v1', kind: 'Pod', metadata, spec: template.spec }));
  }
  const ready = ownedBy(state, set).filter(isReady).length;
  set.spec.replicas = replicas;
  set.status = {
    observedGeneration: set.metadata.generation,
    replicas,
    readyReplicas: ready,
    availableReplicas: ready,
  };
}

/** The ReplicaSet of the present template. One from an earlier revision is used again, under the next number. */
function currentSet(state, deployment) {
  const { metadata, spec } = deployment;
  const sets = ownedBy(state, deployment);
  const bare = (template) => ({
    ...template,
    metadata: { ...template.metadata, labels: without(template.metadata.labels, HASH) },
  });
  let set = sets.find((each) => isDeepStrictEqual(bare(each.spec.template), spec.template));
  const others = Math.max(0, ...sets.filter((each) => each !== set).map(revisionOf));
  if (!set) {
    const [template, hash] = [copy(spec.template), newHex(state).slice(0, 10)];
    const labels = Object.assign(template.metadata.labels, { [HASH]: hash });
    const place = {
      name: `${metadata.name}-${hash}`,
      namespace: metadata.namespace,
      ownerReferences: ownerOf(deployment),
    };
    set = store(state, {
      ...{
        apiVersion: 'apps/v1',
        kind: 'ReplicaSet',
        metadata: { ...place, labels, annotations: { [REVISION]: '0' } },
      },
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    });
  }
  if (revisionOf(set) <= others) set.metadata.annotations[REVISION] = String(others + 1);
  metadata.annotations = { ...metadata.annotations, [REVISION]: set.metadata.annotations[REVISION] };
  return set;
}

/** A rolling update whose first new pod is not ready goes no further, and the old pods stay. */
function rollOut(state, deployment) {
  const { replicas, strategy } = deployment.spec;
  const set = currentSet(state, deployment);
  const old = ownedBy(state, deployment).filter((each) => each !== set && each.spec.replicas > 0);
  scale(state, set, Math.min(replicas, Math.max(1, set.spec.replicas)));
  const isStuck = set.status.readyReplicas === 0 && strategy.type !== 'Recreate' && old.length > 0;
  for (const each of old) scale(state, each, isStuck ? Math.min(replicas, each.spec.replicas) : 0);
  if (!isStuck) scale(state, set, replicas);
  const total = (key) => [set, ...old].reduce((sum, { status }) => sum + status[key], 0);
  deployment.status = {
    ...{
      observedGeneration: deployment.metadata.generation,
      replicas: total('replicas'),
      updatedReplicas: set.spec.replicas,
    },
    ...{ readyReplicas: total('readyReplicas'), availableReplicas: total('readyReplicas') },
  };
}

function bind(state, claim) {
  const name = `pvc-${claim.metadata.uid}`;
  const spec = { persistentVolumeReclaimPolicy: 'Delete' };
  store(state, { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec }).status = { phase: 'Bound' };
  Object.assign(claim, { spec: { ...claim.spec, volumeName: name }, status: { phase: 'Bound' } });
}

export function reconcile(state) {
  for (const job of objectsOf(state, 'Job')) job.status = { conditions: [condition('Complete', true)] };
  for (const claim of objectsOf(state, 'PersistentVolumeClaim')) if (!claim.spec?.volumeName) bind(state, claim);
  for (const pod of objectsOf(state, 'Pod')) if (!pod.status.containerStatuses) schedule(state, pod);
  for (const deployment of objectsOf(state, 'Deployment')) if (!deployment.spec.paused) rollOut(state, deployment);
}
