// A helper within a pod. Kubernetes never removes one from the pod's definition, but it can be made to end.

import { poll, uncancelled } from '../../base/call.ts';
import { durableRandom, durableStep } from '../../base/durable.ts';
import { containersOf, hasEnded, podVerdict, statusesOf } from '../../health/kubernetes.ts';
import type { ContainerState, Pod, SecurityContext, VolumeMount } from '../../model/kubernetes.ts';
import { PODS } from '../../model/kubernetes-kinds.ts';
import { hasStatus } from '../../portainer/failure.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { NoHelper, requireHelpers } from '../../toolkit/helper.ts';
import { runInPod } from './pod.ts';

export interface Company {
  /** The container whose user and rights it gets. */
  readonly like: string;
  readonly mounts: readonly VolumeMount[];
  readonly seesProcesses?: boolean;
}

export interface Ephemeral {
  readonly name: string;
  end(): Promise<void>;
}

// Every container has this file to itself, and may write it whatever its user.
const END_MARK = '/dev/termination-log';
const WAIT = `n=0; until [ -s ${END_MARK} ] || [ $((n += 1)) -gt "$1" ]; do sleep 1; done`;
const START_LIMIT_MS = 35_000;
const END_LIMIT_MS = 5000;
const NOBODY = 65_534;
const CANNOT_START = /Err|BackOff|Invalid/;

/** It ends by itself after `seconds`. */
export async function openEphemeral(cluster: Cluster, pod: Pod, company: Company, seconds: number): Promise<Ephemeral> {
  const { ctx, api } = cluster;
  if (hasEnded(pod) || !pod.spec.nodeName)
    throw new NoHelper(`The pod is ${podVerdict(pod).state}, so no helper can run in it.`, 'See why with k8s_inspect.');
  const name = `portainer-mcp-helper-${durableRandom('ephemeral container', 4)}`;
  const container = {
    name,
    image: requireHelpers(ctx),
    command: ['sh', '-c', WAIT, 'sh', String(seconds)],
    volumeMounts: company.mounts,
    targetContainerName: company.seesProcesses ? company.like : undefined,
    securityContext: rightsOf(pod, company.like),
  };
  const headers = { 'content-type': 'application/strategic-merge-patch+json' };
  await api
    .patch(
      cluster.path(PODS, pod.metadata, 'ephemeralcontainers'),
      { spec: { ephemeralContainers: [container] } },
      { headers },
    )
    .catch((error: unknown) => {
      if (!hasStatus(error, 403, 422)) throw error;
      throw new NoHelper(
        `No ephemeral container may be added: ${error.reason}.`,
        'Ask an administrator of the cluster.',
      );
    });
  ctx.note('It took an ephemeral container, which the pod lists until it is replaced.');
  ctx.progress('starting an ephemeral container');
  const state = async (): Promise<ContainerState> =>
    (await cluster.get<Pod>(PODS, pod.metadata))?.status?.ephemeralContainerStatuses?.find((each) => each.name === name)
      ?.state ?? {};
  const isSettled = ({ running, terminated, waiting }: ContainerState): boolean =>
    Boolean(running ?? terminated) || CANNOT_START.test(waiting?.reason ?? '');
  const { running, waiting, terminated } = await poll(state, isSettled, START_LIMIT_MS);
  if (!running)
    throw new NoHelper(
      `The ephemeral container did not start: ${waiting?.message ?? waiting?.reason ?? terminated?.message ?? 'the node did not get to it'}.`,
      'Set PORTAINER_MCP_HELPER_IMAGE to an image with busybox that the cluster can pull.',
    );
  const argv = ['sh', '-c', `echo done > ${END_MARK}`];
  const end = async (): Promise<void> => {
    // If this fails, it has gone with its pod, or ends in its own time.
    await runInPod({ cluster, pod, container: name, argv, timeoutMs: END_LIMIT_MS }).catch(() => {});
  };
  return { name, end: () => uncancelled(() => durableStep(`end ${name}`, end)) };
}

/** Those of the container itself, which the namespace's policy has admitted, and which open the same files. */
function rightsOf(pod: Pod, like: string): SecurityContext {
  const own = containersOf(pod.spec).find(({ name }) => name === like)?.securityContext;
  const { runAsUser, runAsGroup, runAsNonRoot } = { ...pod.spec.securityContext, ...own };
  const actual = statusesOf(pod).find(({ name }) => name === like)?.user?.linux;
  return {
    ...own,
    privileged: undefined,
    readOnlyRootFilesystem: undefined,
    runAsUser: runAsUser ?? actual?.uid ?? (runAsNonRoot ? NOBODY : 0),
    runAsGroup: runAsGroup ?? actual?.gid,
  };
}
