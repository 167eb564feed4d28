import pLimit from 'p-limit';
import { refuse } from '../../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { type ManifestObject, manifestObjects, servicesOf } from '../../../compose/services.ts';
import { containerLabel } from '../../../compose/slots.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import {
  containersOf,
  isPod,
  isWorkload,
  objectVerdict,
  podTemplateOf,
  statusesOf,
} from '../../../health/kubernetes.ts';
import type { KubeObject, Pod, Ref, Workload } from '../../../model/kubernetes.ts';
import {
  CLAIMS,
  DAEMON_SETS,
  DEPLOYMENTS,
  isKind,
  NAMESPACES,
  STATEFUL_SETS,
  VOLUMES,
} from '../../../model/kubernetes-kinds.ts';
import { describeRef, kindAndName, refOf, STACK_ID_LABEL } from '../../../model/kubernetes-objects.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { Stack } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Cluster, kubernetes } from '../../../portainer/kubernetes/cluster.ts';
import {
  addressesOf,
  applyAt,
  deleteObjects,
  dryRunManifest,
  existingObjects,
  parseManifest,
} from '../../../portainer/kubernetes/manifest.ts';
import { podsOf } from '../../../portainer/kubernetes/pods.ts';
import { guardLifeline } from '../../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { awaitRollouts, type Rollout } from '../../../toolkit/waiting/rollouts.ts';
import { planTemplate } from '../../kubernetes/control/control.ts';
import { sendWorkloadSpec } from '../../kubernetes/control/send-spec.ts';
import { withOneWriter } from '../../kubernetes/one-writer.ts';
import { workloadName } from './replicas.ts';
import type { Identity, Orchestrator, Restart } from './runtime.ts';
import { instanceFrom, type ServiceState, settleLimit, steadyAmong, withAbsent } from './runtime.ts';

/** `Id` is absent for a stack that does not exist yet. */
export type StackPlace = Pick<Stack, 'Name' | 'Namespace'> & { readonly Id?: number };

const runsPods = (object: Ref | KubeObject): object is Workload | Pod => isWorkload(object) || isPod(object);
const holdsData = (ref: Ref): boolean =>
  isKind(ref, CLAIMS, VOLUMES, NAMESPACES) || ref.kind === 'CustomResourceDefinition';
const MERGE_PATCH = { headers: { 'content-type': 'application/merge-patch+json' } };

function identityOf(workload: Workload | Pod): Identity {
  const { replicas, ...spec } = workload.spec as Workload['spec'];
  return { instance: instanceFrom([workload.metadata.uid, spec]), scale: replicas };
}

/** A state for each container of a workload. */
export function workloadStates(workload: Workload | Pod, pods: readonly Pod[] = [], rollout?: Rollout): ServiceState[] {
  const { level, state, replicas } = objectVerdict(workload);
  const { ready: running = 0, wanted = 0 } = replicas ?? {};
  const spec = isPod(workload) ? workload.spec : podTemplateOf(workload)?.spec;
  const containers = spec ? containersOf(spec) : [];
  const trouble = rollout?.outcome === 'ok' ? undefined : rollout;
  return containers.map(({ name, image: reference }) => {
    const current = pods.filter((pod) =>
      containersOf(pod.spec).some((each) => each.name === name && each.image === reference),
    );
    const pulled = current.flatMap(statusesOf).find((status) => status.name === name && status.imageID?.includes('@'));
    return {
      name: containerLabel(workload.metadata.name, name, containers.length),
      image: { reference, digest: pulled?.imageID?.split('@')[1] },
      running,
      wanted,
      level: trouble ? (trouble.outcome === 'failed' ? 'fault' : 'warning') : level,
      state: trouble?.why ?? state.toLowerCase(),
      ...identityOf(workload),
      isRejected: trouble?.outcome === 'failed' && trouble.neverStarted !== undefined,
    };
  });
}

export function droppedObjects(from: StackSource, to: StackSource, namespace = 'default'): ManifestObject[] {
  const keyOf = (ref: ManifestObject): string => describeRef({ ...ref, namespace: ref.namespace ?? namespace });
  const kept = new Set(manifestObjects(to.file).map(keyOf));
  return manifestObjects(from.file).filter((ref) => !kept.has(keyOf(ref)));
}

export class KubernetesRuntime implements Orchestrator {
  readonly cluster: Cluster;
  private readonly namespace?: string;

  constructor(
    ctx: Context,
    environment: Environment,
    private readonly stack: StackPlace,
  ) {
    this.cluster = kubernetes(ctx, environment);
    this.namespace = stack.Namespace || undefined;
  }

  observe(source: StackSource): Promise<ServiceState[]> {
    return this.states(source, []);
  }

  async settle(source: StackSource, before: readonly ServiceState[]): Promise<ServiceState[]> {
    const isSteady = steadyAmong(before);
    const fresh = (await this.workloads(source)).filter((workload) => !isSteady(identityOf(workload)));
    return this.states(source, await awaitRollouts(this.cluster, fresh.map(refOf), { limitMs: settleLimit() }));
  }

  async check(source: StackSource): Promise<void> {
    const refs = manifestObjects(source.file);
    const stray = refs.find(({ namespace }) => namespace && this.namespace && namespace !== this.namespace);
    if (stray)
      refuse(
        `${describeRef(stray)} is outside the stack's namespace, ${this.namespace}.`,
        'Nothing was changed. Make the two agree.',
      );
    const [rejections, existing] = await Promise.all([
      dryRunManifest(this.cluster, source.file, this.namespace),
      existingObjects(this.cluster, refs, this.namespace),
    ]);
    guardLifeline(existing, 'kubectl apply -f <file>');
    const foreign = existing.filter((object) => !this.isOurs(object) && !isKind(object, NAMESPACES, CLAIMS)).map(refOf);
    if (this.stack.Id === undefined && foreign.length > 0)
      refuse(
        `The stack would overwrite ${some(foreign.map(describeRef))}.`,
        'Nothing was changed. Use other names or another namespace, or remove them with k8s_delete.',
      );
    if (rejections.length > 0)
      refuse(
        `The cluster rejects ${some(rejections, 5)}.`,
        'Nothing was changed. Correct the manifest and call again.',
      );
  }

  async capture(source: StackSource): ReturnType<Orchestrator['capture']> {
    return async (failed: StackSource): Promise<void> => {
      await this.removeDropped(failed, source);
      // Portainer applies a stored file again when it is put back, but it cannot deploy an earlier commit.
      if (source.isFileFixed) await this.guarding(source, source, () => this.apply(source));
    };
  }

  async guarding<T>(from: StackSource, to: StackSource, work: () => Promise<T>): Promise<T> {
    return withOneWriter(this.cluster, await this.workloads(from), async () => parseManifest(to.file), work);
  }

  async removeDropped(from: StackSource, to: StackSource): Promise<void> {
    const dropped = droppedObjects(from, to, this.namespace).filter((ref) => !holdsData(ref));
    await deleteObjects(this.cluster, (await this.owned(dropped)).map(refOf));
  }

  planRestart(source: StackSource): Promise<Restart> {
    return this.planRestartOf(source);
  }

  async recreate(source: StackSource, names: readonly string[]): Promise<void> {
    await (await this.planRestartOf(source, names.map(workloadName))).run();
  }

  private async planRestartOf(source: StackSource, names?: readonly string[]): Promise<Restart> {
    const { cluster } = this;
    const rolling = (await this.workloads(source)).filter(isWorkload).flatMap((object) => {
      const resource = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS].find((each) => isKind(object, each));
      return resource && (names?.includes(object.metadata.name) ?? true) ? { cluster, resource, object } : [];
    });
    const plans = await pLimit(REQUESTS_AT_ONCE).map(rolling, async (located) => ({
      located,
      ...(await planTemplate(cluster, located.object, { action: 'restart' })),
    }));
    return {
      locks: rolling.map(({ object }) => objectLock(cluster.environment, refOf(object))),
      async run() {
        for (const { located, spec, exclusive } of plans)
          await sendWorkloadSpec(located, spec, exclusive !== undefined);
      },
    };
  }

  async scale(source: StackSource, name: string, replicas: number): Promise<void> {
    for (const workload of await this.workloads(source)) {
      const resource = [DEPLOYMENTS, STATEFUL_SETS].find((each) => isKind(workload, each));
      if (resource && workload.metadata.name === name)
        await this.cluster.api.patch(
          this.cluster.path(resource, workload.metadata, 'scale'),
          { spec: { replicas } },
          MERGE_PATCH,
        );
    }
  }

  /** Those of the objects that exist and carry this stack's label. */
  private async owned(refs: readonly Ref[]): Promise<KubeObject[]> {
    return (await existingObjects(this.cluster, refs, this.namespace)).filter((object) => this.isOurs(object));
  }

  isOurs({ metadata }: KubeObject): boolean {
    return metadata.labels?.[STACK_ID_LABEL] === String(this.stack.Id);
  }

  private async apply(source: StackSource): Promise<void> {
    for (const object of parseManifest(source.file)) {
      const [[address], [live]] = await Promise.all([
        addressesOf(this.cluster, [refOf(object)], this.namespace),
        this.owned([refOf(object)]),
      ]);
      const portainers = Object.entries(live?.metadata.labels ?? {}).filter(([key]) => key.startsWith('io.portainer.'));
      const metadata = { ...object.metadata, labels: { ...object.metadata.labels, ...Object.fromEntries(portainers) } };
      if (address) await applyAt(this.cluster, address, { ...object, metadata }, { manager: 'portainer' });
    }
  }

  private async workloads({ file }: StackSource): Promise<(Workload | Pod)[]> {
    return (await existingObjects(this.cluster, manifestObjects(file).filter(runsPods), this.namespace)).filter(
      runsPods,
    );
  }

  private async states(source: StackSource, rollouts: readonly Rollout[]): Promise<ServiceState[]> {
    const waited = new Map(rollouts.map((rollout) => [kindAndName(rollout.ref), rollout]));
    const states = await pLimit(REQUESTS_AT_ONCE).map(await this.workloads(source), async (workload) =>
      workloadStates(workload, await podsOf(this.cluster, workload), waited.get(kindAndName(refOf(workload)))),
    );
    return withAbsent(states.flat(), servicesOf(source));
  }
}
