// Portainer and its agent carry our own connection, so nothing here may stop, replace or remove them.

import { refuse } from '../../base/errors.ts';
import { isPod, isWorkload, podTemplateOf } from '../../health/kubernetes.ts';
import type { KubeObject } from '../../model/kubernetes.ts';
import { describeRef, refOf } from '../../model/kubernetes-objects.ts';
import { portainerRole } from './docker.ts';

/** "Portainer" or "Portainer's agent", for a pod or workload that runs one. */
export function lifelineRole(object: KubeObject): string | undefined {
  const spec = isPod(object) ? object.spec : isWorkload(object) ? podTemplateOf(object)?.spec : undefined;
  return spec?.containers.map(({ image }) => portainerRole(image)).find(Boolean);
}

/** Refuses a change that would take down one of `affected`. `command` does the same from outside. */
export function guardLifeline(affected: readonly KubeObject[], command: string): void {
  const object = affected.find(lifelineRole);
  if (!object) return;
  refuse(
    `${describeRef(refOf(object))} runs ${lifelineRole(object)}. This would cut the connection that the next step needs, so nothing was changed.`,
    `Run this against the cluster itself: ${command}`,
  );
}

export function kubectl(verb: string, { kind, metadata: { name, namespace } }: KubeObject): string {
  return `kubectl${namespace ? ` -n ${namespace}` : ''} ${verb} ${kind.toLowerCase()}/${name}`;
}
