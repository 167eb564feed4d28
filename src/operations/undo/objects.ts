import pLimit from 'p-limit';
import { refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { KubeObject, Ref } from '../../model/kubernetes.ts';
import { isKind, JOBS, NODES } from '../../model/kubernetes-kinds.ts';
import { contentOf, describeRef, refOf, STACK_LABEL } from '../../model/kubernetes-objects.ts';
import type { Result } from '../../output/result.ts';
import { kubernetes } from '../../portainer/kubernetes/cluster.ts';
import { concealObject } from '../../portainer/kubernetes/conceal.ts';
import { addressesOf, existingObjects, getAt } from '../../portainer/kubernetes/manifest.ts';
import { own } from '../../secrets/restore.ts';
import type { State, Thing } from '../../toolkit/undo/record.ts';
import type { Present, Reversal } from '../../toolkit/undo/reversal.ts';
import { applyManifest } from '../kubernetes/apply/apply.ts';
import { deleteObject, holdsMore } from '../kubernetes/delete.ts';

function refOfThing({ name: path, within: apiVersion = '' }: Thing): Ref {
  const [kind = '', namespace, name = ''] = path.split('/');
  return { apiVersion, kind, name, namespace: namespace || undefined };
}

/** What controllers write by themselves, at any depth. */
const SELF_CHANGING =
  /^(kubectl\.kubernetes\.io\/restartedAt|finalizers|(pv|volume)(\.beta)?\.kubernetes\.io\/.*|volumeName)$/;

function stateOf(object: KubeObject): State {
  const content = contentOf(object);
  const settings = JSON.parse(JSON.stringify(content, (key, value) => (SELF_CHANGING.test(key) ? undefined : value)));
  const spec = isRecord(settings.spec) ? settings.spec : {};
  // An autoscaler sets the one, and the cluster derives the other from a cordon.
  const { replicas } = spec;
  delete spec.replicas;
  if (isKind(object, NODES) && Array.isArray(spec.taints))
    spec.taints = spec.taints.filter((each: unknown) => !String(own(each, 'key')).startsWith('node.kubernetes.io/'));
  return { settings, course: { replicas }, source: content, stack: object.metadata.labels?.[STACK_LABEL] };
}

/** What its owner makes again is not ours to bring back. */
const isTracked = ({ metadata }: KubeObject): boolean =>
  !metadata.deletionTimestamp && !metadata.ownerReferences?.some(({ controller }) => controller);

export const objects: Reversal = {
  async read(ctx, environment, things) {
    const cluster = kubernetes(ctx, environment);
    return pLimit(REQUESTS_AT_ONCE).map(await addressesOf(cluster, things.map(refOfThing)), async (address) => {
      const object = await getAt(cluster, address);
      if (object) concealObject(ctx, object);
      return object && isTracked(object) ? stateOf(object) : null;
    });
  },

  async putBack({ ctx }, changes) {
    const cluster = kubernetes(ctx, (changes[0] as Present).environment);
    const earlier = changes.flatMap((each) => (each.before ? [objectBefore(each)] : []));
    const gone = changes.flatMap(({ thing, before, now }) => (before && !now ? refOfThing(thing) : []));
    for (const each of await existingObjects(cluster, gone))
      refuse(
        `${describeRef(refOf(each))} is still terminating, or is a controller's now.`,
        'See it with k8s_inspect, and call again once it is gone.',
      );
    const results: Result[] = [];
    if (earlier.length > 0)
      results.push(
        await applyManifest(cluster, {
          content: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: earlier }),
          prune: true,
        }),
      );
    const made = changes.flatMap(({ before, now }) => (!before && now ? [now.source as KubeObject] : []));
    for (const object of made.toReversed()) {
      const [address] = await addressesOf(cluster, [refOf(object)]);
      if (holdsMore(object) || !address?.resource)
        ctx.note(
          `${describeRef(refOf(object))} stays, since data or other objects would go with it. k8s_delete removes it.`,
        );
      else results.push(await deleteObject({ cluster, resource: address.resource, object }, { force: true }));
    }
    return results;
  },
};

function objectBefore({ before, after, now }: Present): KubeObject {
  const object = structuredClone(before?.source) as KubeObject & { spec?: Record<string, unknown> };
  const { spec } = object;
  if (spec && now && 'replicas' in spec && before?.course?.replicas === after?.course?.replicas)
    spec.replicas = now.course?.replicas;
  // A Job's selector and its pods' labels name the uid that it had.
  if (!now && isKind(object, JOBS))
    return JSON.parse(
      JSON.stringify(object, (key, value) =>
        key === 'selector' || key.endsWith('controller-uid') ? undefined : value,
      ),
    );
  return object;
}
