// Lists the kinds beside workloads. A close look adds what only references and policies need, and custom kinds.
import pLimit from 'p-limit';
import { within } from '../../base/call.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Running } from '../../health/checks/kubernetes-facts.ts';
import { hasAddress } from '../../health/checks/kubernetes-ingresses.ts';
import type { Listing } from '../../health/checks/kubernetes-inventory.ts';
import type { KubeObject, Resource } from '../../model/kubernetes.ts';
import {
  API_SERVICES,
  AUTOSCALERS,
  BUDGETS,
  CLAIMS,
  CONFIG_MAPS,
  INGRESS_CLASSES,
  INGRESSES,
  NAMESPACES,
  NETWORK_POLICIES,
  NODES,
  ROLE_BINDINGS,
  ROLES,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  STORAGE_CLASSES,
  VOLUMES,
  WEBHOOKS,
} from '../../model/kubernetes-kinds.ts';
import { withoutManagedFields } from '../../model/kubernetes-objects.ts';
import { outlineOf } from '../../model/kubernetes-sources.ts';
import { plural, some } from '../../output/format.ts';
import { hasStatus, orMissing } from '../../portainer/failure.ts';
import { METADATA_ONLY } from '../../portainer/kubernetes/cluster.ts';
import { customResources } from '../../portainer/kubernetes/discovery.ts';
import { shortReason } from '../../toolkit/fan-out.ts';
import type { Visit } from './sweep.ts';
import { listKind } from './workloads.ts';

const MOST_CUSTOM_KINDS = 150;

const CLOSE_WITHIN_MS = 4000;

/** A slow read must not cost the whole environment its answer. */
export const inTime = <T>(visit: Visit, read: () => Promise<T>): Promise<T> =>
  within(visit.scope.isNamed ? 3 * CLOSE_WITHIN_MS : CLOSE_WITHIN_MS, read);

const isWhole = ({ scope }: Visit): boolean => scope.namespace === undefined;

/** A kind that only adds a hint to some finding. */
async function hint(visit: Visit, resource: Resource, accept?: string): Promise<Listing> {
  const read = inTime(visit, () => visit.cluster.collect(resource, {}, withoutManagedFields<KubeObject>, accept));
  return { resource, objects: await read.catch(() => undefined) };
}

const listing = async (visit: Visit, resource: Resource): Promise<Listing> => ({
  resource,
  objects: await listKind(visit, resource),
});

export function listUsual(visit: Visit): Promise<Listing[]> {
  return Promise.all([INGRESSES, CLAIMS, ...(isWhole(visit) ? [NODES] : [])].map((each) => listing(visit, each)));
}

/** The kinds that matter only once something points to them. */
export function listPointedTo(visit: Visit, { workloads }: Running, usual: readonly Listing[]): Promise<Listing[]> {
  const objectsOf = (kind: Resource): readonly KubeObject[] =>
    usual.find(({ resource }) => resource === kind)?.objects ?? [];
  const isUnserved = !objectsOf(INGRESSES).every(hasAddress);
  const hasUnbound = objectsOf(CLAIMS).some(({ status }) => status?.phase !== 'Bound');
  const lacksNode =
    !isWhole(visit) &&
    workloads.some(({ pods, spec }) =>
      pods.some(({ pod }) => !pod.spec.nodeName || (spec.nodeName && !pod.status?.conditions)),
    );
  return Promise.all([
    ...(isUnserved ? [listing(visit, INGRESS_CLASSES)] : []),
    ...[...(hasUnbound ? [STORAGE_CLASSES, VOLUMES] : []), ...(lacksNode ? [NODES] : [])].map((each) =>
      hint(visit, each),
    ),
  ]);
}

export interface CloseLook {
  readonly listings: readonly Listing[];
  readonly custom: readonly KubeObject[];
  /** The names of every namespace's Services, where the call is about one. */
  readonly allServices?: readonly KubeObject[];
}

/** Of a custom object, only what its status is judged by stays in memory. */
function statusOnly({ apiVersion, kind, metadata, spec, status }: KubeObject): KubeObject | undefined {
  const { managedFields: _, annotations: __, ...brief } = metadata;
  const switches = Object.entries(spec ?? {}).filter(([, value]) => typeof value === 'boolean');
  return status || metadata.deletionTimestamp
    ? { apiVersion, kind, metadata: brief, spec: Object.fromEntries(switches), status }
    : undefined;
}

export async function lookClosely(visit: Visit): Promise<CloseLook> {
  const {
    cluster,
    scope: { namespace },
  } = visit;
  const failures = new Map<string, string[]>();
  const attempt = <T>(what: string, read: () => Promise<T>): Promise<T | undefined> =>
    read().catch((error: unknown) => {
      const reason = hasStatus(error, 403) ? 'forbidden' : shortReason(error);
      failures.set(reason, [...(failures.get(reason) ?? []), what]);
      return undefined;
    });
  const list = async (
    resource: Resource,
    keep: (object: KubeObject) => KubeObject | undefined,
    accept?: string,
  ): Promise<Listing> => ({
    resource,
    objects: await attempt(resource.plural, () => cluster.collect(resource, { namespace }, keep, accept)),
  });
  const listCustom = async (): Promise<KubeObject[]> => {
    // A scanner's reports are large, and have no status.
    const kinds = ((await attempt('custom kinds', () => customResources(cluster))) ?? []).filter(
      ({ kind, namespaced }) => !kind.endsWith('Report') && (namespaced || isWhole(visit)),
    );
    if (kinds.length > MOST_CUSTOM_KINDS) visit.unchecked.add(plural(kinds.length - MOST_CUSTOM_KINDS, 'custom kind'));
    const lists = await pLimit(2 * REQUESTS_AT_ONCE).map(kinds.slice(0, MOST_CUSTOM_KINDS), (kind) =>
      attempt(kind.plural, () => orMissing(cluster.collect(kind, { namespace }, statusOnly), 404, 405)),
    );
    return lists.flatMap((each) => each ?? []);
  };
  const [listings, custom, extensions, services] = await inTime(visit, () =>
    Promise.all([
      Promise.all([
        ...[SECRETS, CONFIG_MAPS, SERVICE_ACCOUNTS].map((each) => list(each, outlineOf, METADATA_ONLY)),
        ...(isWhole(visit) ? [] : [hint(visit, NAMESPACES)]),
        ...[
          AUTOSCALERS,
          BUDGETS,
          NETWORK_POLICIES,
          ROLES,
          ROLE_BINDINGS,
          ...(isWhole(visit) ? [NAMESPACES, ...WEBHOOKS] : []),
        ].map((each) => list(each, withoutManagedFields)),
      ]),
      listCustom(),
      isWhole(visit)
        ? list(API_SERVICES, (each) =>
            each.spec && 'service' in each.spec && each.spec.service ? statusOnly(each) : undefined,
          )
        : undefined,
      isWhole(visit) ? undefined : hint(visit, SERVICES, METADATA_ONLY),
    ]),
  );
  for (const [reason, kinds] of failures) visit.gaps.add(`${some(kinds.sort(), 8)}: ${reason}`);
  return { listings, custom: [...custom, ...(extensions?.objects ?? [])], allServices: services?.objects };
}
