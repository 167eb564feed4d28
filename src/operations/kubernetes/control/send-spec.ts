// Changing an object's spec in place, and the care that some rollouts need.
import { isDeepStrictEqual } from 'node:util';
import { poll } from '../../../base/call.ts';
import { refuse, toolError } from '../../../base/errors.ts';
import { hasEnded, podVerdict, whyHeldBack } from '../../../health/kubernetes.ts';
import type { KubeObject, Workload } from '../../../model/kubernetes.ts';
import { PODS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, refOf } from '../../../model/kubernetes-objects.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { rejection } from '../../../portainer/kubernetes/manifest.ts';
import { podsOf } from '../../../portainer/kubernetes/pods.ts';
import { own } from '../../../secrets/restore.ts';
import type { Located } from '../locate.ts';
import { mergePatch, patchObject, yieldToHelm } from '../managers.ts';

const OLD_PODS_LIMIT_MS = 15 * 60_000;
const CONTROLLER_LIMIT_MS = 10_000;

export async function readAgain<T extends KubeObject>({ cluster, resource, object }: Located): Promise<T> {
  const now = await cluster.get<T>(resource, object.metadata);
  return now ?? refuse(`${describeRef(refOf(object))} has been deleted.`, 'See what is there with k8s_list.');
}

/** Sends only the fields of `spec` that differ, and only if nobody has changed those since `object` was read. */
export async function patchSpec<T extends KubeObject>(
  { cluster, resource, object }: Located<T>,
  spec: object,
): Promise<T> {
  const changed = Object.entries(spec).filter(([key, value]) => !isDeepStrictEqual(own(object.spec, key), value));
  const partOf = (each: KubeObject): object => Object.fromEntries(changed.map(([key]) => [key, own(each.spec, key)]));
  const failure = (reason: string): never =>
    toolError(`${describeRef(refOf(object))} was not changed: ${reason}.`, 'See it with k8s_inspect, and call again.');
  // A JSON patch's own test compares bytes, and so fails on any text with <, > or &.
  const patchOf = (stored: KubeObject): object =>
    isDeepStrictEqual(partOf(stored), partOf(object))
      ? { spec: mergePatch(partOf(stored), Object.fromEntries(changed)) }
      : failure('someone else has changed it meanwhile');
  const { after: patched } = await patchObject(cluster, resource, object, patchOf).catch((error: unknown) =>
    failure(rejection(error)),
  );
  await yieldToHelm(cluster, resource, patched);
  return patched as T;
}

/** Stores a workload's spec. With `oneAtATime`, no new pod starts until the old ones are gone. Returns what was stored. */
export async function sendWorkloadSpec(
  located: Located<Workload>,
  spec: Workload['spec'],
  oneAtATime: boolean,
): Promise<Workload> {
  if (oneAtATime) return recreate(located, spec);
  const patched = await patchSpec(located, spec);
  const { kind, spec: before } = located.object;
  if (kind === 'StatefulSet' && spec.template !== before.template)
    await replaceStuckPods(located, patched.metadata.generation);
  return patched;
}

const hasSeen = (status: Workload['status'], generation = 0): boolean =>
  (status?.observedGeneration ?? 0) >= generation;

/**
 * A rolling update overlaps old and new pods even without surge, as does deleting a pod: its replacement starts while it
 * is still stopping. Only the Recreate strategy waits, so it is borrowed until the old pods are gone.
 */
async function recreate(located: Located<Workload>, spec: Workload['spec']): Promise<Workload> {
  const { cluster, object } = located;
  const patched = await patchSpec(located, { ...spec, strategy: { type: 'Recreate' } });
  cluster.ctx.progress('waiting for the old pod to stop');
  const isClear = async (): Promise<boolean> => {
    const { status } = await readAgain<Workload>(located);
    if (!hasSeen(status, patched.metadata.generation)) return false;
    return Boolean(status?.updatedReplicas) || (await podsOf(cluster, object)).every(hasEnded);
  };
  if (!(await poll(isClear, Boolean, OLD_PODS_LIMIT_MS))) {
    toolError('The old pod has not stopped, so the strategy stays Recreate.', 'See why with k8s_inspect.');
  }
  return patchSpec({ ...located, object: patched }, { strategy: object.spec.strategy });
}

/** A StatefulSet waits for a broken pod to become ready before it replaces it, even once the template is put right. */
async function replaceStuckPods(located: Located<Workload>, generation?: number): Promise<void> {
  const { cluster } = located;
  const workload = await poll(
    () => readAgain<Workload>(located),
    ({ status }) => hasSeen(status, generation),
    CONTROLLER_LIMIT_MS,
  );
  if (whyHeldBack(workload)) return;
  for (const pod of await podsOf(cluster, workload)) {
    const isOld = pod.metadata.labels?.['controller-revision-hash'] !== workload.status?.updateRevision;
    if (!isOld || podVerdict(pod).level !== 'fault') continue;
    const body = { preconditions: { uid: pod.metadata.uid } };
    await orMissing(cluster.api.delete(cluster.path(PODS, pod.metadata), { body }), 404, 409);
  }
}
