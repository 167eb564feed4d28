// Reads what runs on a Kubernetes environment, and joins pods and Services to their workloads.

import { groupBy } from '../../base/collections.ts';
import type { Subject } from '../../health/checks/finding.ts';
import {
  type PodFacts,
  portsOf,
  type ReadyPod,
  type Running,
  type ServiceFacts,
  serviceState,
  subjectOf,
  type WorkloadFacts,
  workloadState,
} from '../../health/checks/kubernetes-facts.ts';
import {
  conditionOf,
  containersOf,
  isPod,
  podTemplateOf,
  podVerdict,
  workloadOf,
  workloadVerdict,
} from '../../health/kubernetes.ts';
import { LEVELS } from '../../health/verdict.ts';
import type { EndpointSlice, KubeObject, Pod, Resource, Service, Workload } from '../../model/kubernetes.ts';
import { ENDPOINT_SLICES, PODS, SERVICES, WORKLOADS } from '../../model/kubernetes-kinds.ts';
import {
  kindAndName,
  refOf,
  STACK_LABEL,
  selectorAmong,
  withoutManagedFields,
} from '../../model/kubernetes-objects.ts';
import { newestFirst } from '../../portainer/kubernetes/pods.ts';
import type { Visit } from './sweep.ts';
import type { OpenPort, Thing } from './thing.ts';

/** Of a pod that runs well under a workload, only this much stays in memory. */
interface SeenPod {
  readonly name: string;
  readonly owner: string;
  readonly images: readonly string[];
  readonly facts?: PodFacts;
  readonly ready?: ReadyPod;
  readonly hasSucceeded: boolean;
}

const KNOWN_OWNER = /^(deployment|statefulset|daemonset|job)\//;
const HELM_RELEASE = 'meta.helm.sh/release-name';

const keyOf = ({ metadata }: KubeObject, name: string): string => `${metadata.namespace}/${name}`;
const ownKey = (object: KubeObject): string => keyOf(object, kindAndName(refOf(object)));
const imagesOf = (spec: Pod['spec']): string[] => containersOf(spec).map(({ image }) => image);

/** One kind in the namespaces of the call. A kind that cannot be read is noted, and is undefined. */
export function listKind<T extends KubeObject>(visit: Visit, resource: Resource): Promise<T[] | undefined> {
  const { cluster, scope } = visit;
  const read = cluster.collect<T, T>(resource, { namespace: scope.namespace }, withoutManagedFields);
  return visit.optional(resource.plural, read);
}

export async function readRunning(visit: Visit): Promise<Running> {
  const { cluster, scope } = visit;
  const oldest = new Map<string, Pod>();
  const [pods, objects, services, slices] = await Promise.all([
    cluster.collect(PODS, { namespace: scope.namespace }, (pod: Pod) => seePod(pod, oldest)),
    Promise.all(WORKLOADS.map((kind) => listKind<Workload>(visit, kind))),
    listKind<Service>(visit, SERVICES),
    listKind<EndpointSlice>(visit, ENDPOINT_SLICES),
  ]);
  const workloads = joinPods(
    objects.flatMap((each) => each ?? []),
    pods,
    oldest,
  );
  const hasAllWorkloads = !objects.includes(undefined);
  return {
    workloads,
    hasAllWorkloads,
    services: services && joinServices(services, hasAllWorkloads ? slices : undefined, workloads),
  };
}

const createdAt = ({ metadata }: Pod): number => Date.parse(metadata.creationTimestamp ?? '');

/** `oldest` gets, for each owner, the pod that has run the longest. */
function seePod(pod: Pod, oldest: Map<string, Pod>): SeenPod {
  const verdict = podVerdict(pod);
  const controller = workloadOf(pod);
  // A static pod belongs to its node.
  const owner = controller?.startsWith('node/') ? undefined : controller;
  const isQuiet = verdict.level === 'idle' || (verdict.level === 'ok' && !verdict.restarts);
  const key = owner ? keyOf(pod, owner) : ownKey(pod);
  const elder = oldest.get(key);
  const isRunning = pod.status?.phase === 'Running' && !pod.metadata.deletionTimestamp;
  if (isRunning && (!elder || createdAt(pod) < createdAt(elder))) oldest.set(key, withoutManagedFields(pod));
  const readyAt = Date.parse(conditionOf(pod, 'Ready')?.lastTransitionTime ?? '');
  return {
    name: pod.metadata.name,
    owner: key,
    hasSucceeded: pod.status?.phase === 'Succeeded',
    ready: verdict.level === 'ok' ? { uid: pod.metadata.uid, createdAt: createdAt(pod), readyAt } : undefined,
    images: pod.status?.phase === 'Running' ? imagesOf(pod.spec) : [],
    facts: isQuiet && KNOWN_OWNER.test(owner ?? '') ? undefined : { pod: withoutManagedFields(pod), verdict },
  };
}

function joinPods(
  objects: readonly Workload[],
  pods: readonly SeenPod[],
  oldest: ReadonlyMap<string, Pod>,
): WorkloadFacts[] {
  const byOwner = groupBy(pods, ({ owner }) => owner);
  const known = new Set(objects.map(ownKey));
  const parentKey = (object: Workload): string => keyOf(object, workloadOf(object) ?? '');
  const isRun = (object: Workload): boolean => object.kind === 'Job' && known.has(parentKey(object));
  const runs = groupBy(newestFirst(objects.filter(isRun)), parentKey);
  const workloads = objects
    .filter((object) => !isRun(object))
    .map((object) => {
      const jobs = object.kind === 'Job' ? [object] : (runs.get(ownKey(object)) ?? []);
      const seen = (jobs.length > 0 ? jobs : [object]).flatMap((owner) => byOwner.get(ownKey(owner)) ?? []);
      return {
        ...workloadFacts(subjectOf(object), object, seen, jobs),
        running: oldest.get(ownKey(jobs[0] ?? object)),
      };
    });
  const others = [...byOwner].flatMap(([owner, seen]) => {
    const [, kind = '', name = ''] = owner.split('/');
    const rank = ({ verdict }: PodFacts): number => LEVELS.indexOf(verdict.level);
    const [best] = known.has(owner) ? [] : seen.flatMap(({ facts }) => facts ?? []).sort((a, b) => rank(b) - rank(a));
    return best
      ? { ...workloadFacts({ ...subjectOf(best.pod), kind, name }, best.pod, seen, []), running: oldest.get(owner) }
      : [];
  });
  return [...workloads, ...others];
}

function workloadFacts(
  subject: Subject,
  object: Workload | Pod,
  seen: readonly SeenPod[],
  jobs: readonly Workload[],
): WorkloadFacts {
  const { metadata, spec = { containers: [] } } = (isPod(object) ? object : podTemplateOf(object)) ?? {};
  const created = ({ pod }: PodFacts): string => pod.metadata.creationTimestamp ?? '';
  const pods = seen.flatMap(({ facts }) => facts ?? []).sort((a, b) => created(b).localeCompare(created(a)));
  return {
    subject: {
      ...subject,
      stack: stackOf(object),
      aliases: [...jobs.map(({ metadata }) => metadata), ...seen].map(({ name }) => name),
    },
    object,
    verdict: isPod(object) ? podVerdict(object) : workloadVerdict(object),
    spec,
    podLabels: metadata?.labels ?? {},
    variables: containersOf(spec).flatMap(({ env = [] }) => env.map(({ name, value = '' }) => [name, value] as const)),
    images: [...new Set([...imagesOf(spec), ...seen.flatMap(({ images }) => images)])],
    pods,
    readyPods: seen.flatMap(({ ready }) => ready ?? []),
    podCount: seen.length,
    wellPods: seen
      .filter(({ ready, hasSucceeded, owner }) => ready || (hasSucceeded && jobs[0] && owner === ownKey(jobs[0])))
      .map(({ name }) => name),
    jobs,
  };
}

const stackOf = ({ metadata }: KubeObject): string | undefined =>
  metadata.labels?.[STACK_LABEL] || metadata.annotations?.[HELM_RELEASE];

function joinServices(
  services: readonly Service[],
  slices: readonly EndpointSlice[] | undefined,
  workloads: readonly WorkloadFacts[],
): ServiceFacts[] {
  const selectIn = new Map(
    Array.from(
      groupBy(workloads, ({ subject }) => subject.namespace),
      ([namespace, neighbours]) => [namespace, selectorAmong(neighbours, ({ podLabels }) => podLabels)],
    ),
  );
  const byService = groupBy(slices ?? [], (slice) =>
    keyOf(slice, slice.metadata.labels?.['kubernetes.io/service-name'] ?? ''),
  );
  return services.map((object) => {
    const { selector: matchLabels, type, ports } = object.spec;
    const hasPods = matchLabels !== undefined && type !== 'ExternalName';
    // A slice without ports holds the pods that lack the port named in targetPort.
    const usable = byService
      .get(keyOf(object, object.metadata.name))
      ?.filter((slice) => !ports || ('ports' in slice && slice.ports));
    const ready = usable
      ?.flatMap(({ endpoints }) => endpoints ?? [])
      .filter(({ conditions }) => conditions?.ready !== false);
    // Without a selector, someone else keeps its endpoints; an operator may leave its own empty.
    const isLeftEmpty = type !== 'ExternalName' && !usable && !object.metadata.ownerReferences?.length;
    const select = hasPods ? selectIn.get(object.metadata.namespace) : undefined;
    return {
      subject: { ...subjectOf(object), stack: stackOf(object) },
      object,
      readyEndpoints: slices && (hasPods || isLeftEmpty) ? (ready?.length ?? 0) : undefined,
      selected: select?.({ matchLabels }) ?? [],
    };
  });
}

export function runningThings({ workloads, services = [] }: Running): Thing[] {
  return [...workloads.map(workloadThing), ...services.map(serviceThing)];
}

function workloadThing(workload: WorkloadFacts): Thing {
  const { subject, object, spec, images, podLabels, variables } = workload;
  const claims = isPod(object) ? [] : (object.spec.volumeClaimTemplates ?? []);
  return {
    subject,
    state: workloadState(workload),
    images,
    ports: portsOf(spec).flatMap((each) => published('hostPort', each.hostPort, each.protocol)),
    labels: { ...podLabels, ...object.metadata.labels },
    volumes: [
      ...(spec.volumes ?? []).flatMap(
        (volume) => volume.persistentVolumeClaim?.claimName ?? volume.hostPath?.path ?? [],
      ),
      ...claims.map(({ metadata }) => `${metadata.name}-${subject.name}`),
    ],
    variables,
  };
}

function serviceThing(service: ServiceFacts): Thing {
  const { metadata, spec } = service.object;
  return {
    subject: service.subject,
    state: serviceState(service),
    ports: spec.ports?.flatMap(({ port, nodePort, protocol }) => [
      ...published('nodePort', nodePort, protocol),
      ...published('LoadBalancer', spec.type === 'LoadBalancer' ? port : undefined, protocol),
    ]),
    labels: metadata.labels,
    behind: service.selected.map(({ subject }) => subject),
  };
}

function published(how: string, port: number | undefined, protocol = 'TCP'): OpenPort[] {
  return port ? [{ port, protocol: protocol.toLowerCase(), text: `${how} ${port}/${protocol}` }] : [];
}
