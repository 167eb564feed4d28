// What deleting a Kubernetes stack takes with it. Portainer deletes by name, without looking at whose an object is.

import { refuse } from '../../../base/errors.ts';
import { manifestObjects } from '../../../compose/services.ts';
import { isWorkload } from '../../../health/kubernetes.ts';
import type { Claim, KubeObject } from '../../../model/kubernetes.ts';
import { CLAIMS, isKind, NAMESPACES, WORKLOADS } from '../../../model/kubernetes-kinds.ts';
import { describeRef, refOf } from '../../../model/kubernetes-objects.ts';
import { some } from '../../../output/format.ts';
import { existingObjects } from '../../../portainer/kubernetes/manifest.ts';
import { guardLifeline } from '../../../toolkit/lifeline/kubernetes.ts';
import { storageNotes } from '../../kubernetes/delete.ts';
import { KubernetesRuntime } from '../runtime/kubernetes.ts';
import type { Session } from '../session.ts';

const holdsData = (object: KubeObject): boolean => isKind(object, CLAIMS) && Boolean((object as Claim).spec.volumeName);
const listed = (objects: readonly KubeObject[]): string => some(objects.map(refOf).map(describeRef));

/** The stack's objects. Refuses if any version of Portainer would delete data, or something that is not the stack's. */
export async function doomedObjects({
  ctx,
  environment,
  stack,
  source,
  label,
}: Session): Promise<{ objects: KubeObject[]; notes: string[] }> {
  const runtime = new KubernetesRuntime(ctx, environment, stack);
  const { cluster } = runtime;
  const refs = manifestObjects(source.file);
  // For an object that names no namespace, some versions look in the stack's and others in "default".
  const found = await Promise.all(
    [...new Set([stack.Namespace || 'default', 'default'])].map((namespace) =>
      existingObjects(cluster, refs, namespace),
    ),
  );
  const targeted = [...new Map(found.flat().map((object) => [object.metadata.uid, object])).values()];
  const own = targeted.filter((object) => runtime.isOurs(object));
  const namespaces = targeted.filter((object) => isKind(object, NAMESPACES)).map(({ metadata }) => metadata.name);
  const inside = await Promise.all(
    namespaces.flatMap((namespace) => [CLAIMS, ...WORKLOADS].map((kind) => cluster.list(kind, { namespace }))),
  );
  const hit = [
    ...targeted,
    ...inside.flat().filter((object) => !object.metadata.ownerReferences?.length || holdsData(object)),
  ];
  guardLifeline(hit, 'kubectl delete -f <file>');
  const claims = hit.filter(holdsData);
  if (claims.length > 0)
    refuse(
      `Deleting the ${label} can make Portainer delete ${listed(claims)}, and perhaps the data with it. Nothing was changed.`,
      `First take ${namespaces.length > 0 ? 'the Namespace and any claim' : 'the claim'} out of the file with stack_update, which leaves it in the cluster; k8s_delete removes it for good.`,
    );
  const foreign = hit.filter((object) => !runtime.isOurs(object));
  if (foreign.length > 0)
    refuse(
      `Deleting the ${label} would make Portainer also delete ${listed(foreign)}, which is not the stack's. Nothing was changed.`,
      "First, with stack_update, write the stack's namespace into each object's metadata, and take any shared Namespace out of the file.",
    );
  const storage = await Promise.all(own.filter(isWorkload).map((workload) => storageNotes(cluster, workload)));
  return { objects: own, notes: [...new Set(storage.flat())] };
}
