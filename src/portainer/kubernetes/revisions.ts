// The earlier pod templates that the cluster keeps for a workload.

import type { KubeObject, PodTemplate, Workload } from '../../model/kubernetes.ts';
import { REPLICA_SETS, REVISIONS } from '../../model/kubernetes-kinds.ts';
import type { Cluster } from './cluster.ts';
import { ownedBy } from './pods.ts';

export interface Revision {
  readonly number: number;
  readonly created?: string;
  readonly template: PodTemplate;
  /** The label value that marks the pods of a Deployment's revision. */
  readonly hash?: string;
}

interface ControllerRevision extends KubeObject {
  revision: number;
  data: { spec: { template: PodTemplate & { $patch?: string } } };
}

export const ROLLING_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];

function fromReplicaSet({ metadata, spec }: Workload): Revision {
  const template = spec.template as PodTemplate;
  const { 'pod-template-hash': hash, ...labels } = template.metadata?.labels ?? {};
  return {
    number: Number(metadata.annotations?.['deployment.kubernetes.io/revision'] ?? 0),
    created: metadata.creationTimestamp,
    template: { ...template, metadata: { ...template.metadata, labels } },
    hash,
  };
}

function fromControllerRevision({ metadata, revision, data }: ControllerRevision): Revision {
  const { $patch: _, ...template } = data.spec.template;
  return { number: revision, created: metadata.creationTimestamp, template };
}

/** Newest first, so the current one leads. */
export async function revisionsOf(cluster: Cluster, workload: Workload): Promise<Revision[]> {
  if (!ROLLING_KINDS.includes(workload.kind)) return [];
  const revisions =
    workload.kind === 'Deployment'
      ? (await ownedBy<Workload>(cluster, workload, REPLICA_SETS)).map(fromReplicaSet)
      : (await ownedBy<ControllerRevision>(cluster, workload, REVISIONS)).map(fromControllerRevision);
  return revisions.sort((a, b) => b.number - a.number);
}

export const imagesOf = ({ spec }: PodTemplate): string => spec.containers.map(({ image }) => image).join(', ');
