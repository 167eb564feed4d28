// Helm 4 will not change a field that another manager has set, and it takes its own name from the program that runs it.
// So to Portainer's Helm, the helm command is another manager.
import pLimit from 'p-limit';
import { messageOf, refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Release } from '../../model/helm.ts';
import type { FieldSet, KubeObject, Metadata, Resource } from '../../model/kubernetes.ts';
import { kindAndName, refOf } from '../../model/kubernetes-objects.ts';
import { some } from '../../output/format.ts';
import { HttpError, hasStatus, orMissing } from '../../portainer/failure.ts';
import { objectsOf } from '../../portainer/helm/releases.ts';
import type { Cluster } from '../../portainer/kubernetes/cluster.ts';
import { addressesOf, applyAt, getAt, isRejection, rejection } from '../../portainer/kubernetes/manifest.ts';
import { own } from '../../secrets/restore.ts';
import { HELM_RELEASE, MANAGER, patchObject } from '../kubernetes/managers.ts';

const PORTAINER = 'portainer';

export const RESOLVE_CONFLICT =
  "Helm will not overwrite a field that was changed by hand: put its present value in values, or set it to the chart's with k8s_apply, then call again.";

type Entry = NonNullable<Metadata['managedFields']>[number];

interface Present {
  readonly resource: Resource;
  readonly rendered: KubeObject;
  readonly live: KubeObject;
}

const isApplied = (entry: Entry, manager: string): boolean =>
  entry.manager === manager && entry.operation === 'Apply' && !entry.subresource;
const isAppliedBy = ({ metadata }: KubeObject, manager: string): boolean =>
  metadata.managedFields?.some((entry) => isApplied(entry, manager)) ?? false;

/** The names under which Helm has applied an object: it marks each with its release. */
function helmsOf({ metadata }: KubeObject): string[] {
  const marksRelease = ({ fieldsV1 }: Entry): unknown =>
    fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${HELM_RELEASE}`];
  return (metadata.managedFields ?? [])
    .filter((entry) => entry.operation === 'Apply' && marksRelease(entry))
    .map(({ manager }) => manager);
}

/** Those of a revision's objects that exist. */
async function presentOf(cluster: Cluster, release: Release): Promise<Present[]> {
  const objects = objectsOf(release);
  const addresses = await addressesOf(cluster, objects.map(refOf), release.namespace);
  const found = await pLimit(REQUESTS_AT_ONCE).map(addresses, async (address, index) => {
    const live = await orMissing(getAt(cluster, address), 403);
    return live && address.resource
      ? [{ resource: address.resource, rendered: objects[index] as KubeObject, live }]
      : [];
  });
  return found.flat();
}

/** Tries each object as Helm will apply it, and refuses a conflict. Returns what else the cluster would reject. */
export async function rehearse(cluster: Cluster, next: Release): Promise<string[]> {
  const [conflicts, rejected]: [string[], string[]] = [[], []];
  await pLimit(REQUESTS_AT_ONCE).map(await presentOf(cluster, next), async ({ resource, rendered, live }) => {
    const [ref, helms] = [refOf(live), helmsOf(live)];
    const [manager = PORTAINER] = helms;
    try {
      await applyAt(cluster, { ...ref, resource }, rendered, { manager, dryRun: true, force: false });
    } catch (error) {
      if (!isRejection(error)) throw error;
      if (hasStatus(error, 422)) rejected.push(`${kindAndName(ref)}: ${rejection(error)}`);
      conflicts.push(...conflictsIn(error, helms).map((each) => `${kindAndName(ref)}: ${each}`));
    }
  });
  if (conflicts.length > 0)
    refuse(`Helm would fail, so nothing was changed: ${some(conflicts.sort())}.`, RESOLVE_CONFLICT);
  return rejected.sort();
}

function conflictsIn(error: unknown, helms: readonly string[]): string[] {
  const causes = error instanceof HttpError ? own(own(error.body, 'details'), 'causes') : undefined;
  return ((causes ?? []) as { reason?: string; message?: string; field?: string }[])
    .filter(
      ({ reason, message }) =>
        reason === 'FieldManagerConflict' && !helms.some((name) => message === `conflict with "${name}"`),
    )
    .map(({ message, field }) => `${field} is in ${message}`);
}

/** While `work` runs, the helm command's fields are Portainer's. Then they go back, so that the command still works too. */
export async function asReleaseOwner<T>(cluster: Cluster, next: Release, work: () => Promise<T>): Promise<T> {
  const present = await presentOf(cluster, next);
  const helms = present.flatMap(({ live }) => helmsOf(live));
  const command = helms.find((name) => name.includes('helm'));
  if (!command) return work();
  const portainer = helms.find((name) => name.startsWith(PORTAINER) && name !== MANAGER) ?? PORTAINER;
  try {
    await handOver(cluster, present, command, portainer);
    return await work();
  } finally {
    await presentOf(cluster, next)
      .then((now) => handOver(cluster, now, portainer, command))
      .catch((error: unknown) =>
        cluster.ctx.note(`The helm command may need --force-conflicts at its next upgrade: ${messageOf(error)}`),
      );
  }
}

async function handOver(cluster: Cluster, objects: readonly Present[], from: string, to: string): Promise<void> {
  const patchOf = ({ metadata: { managedFields = [] } }: KubeObject): object => {
    const moving = managedFields.filter((entry) => isApplied(entry, from) || isApplied(entry, to));
    if (moving.length === 0) return {};
    const joined = { ...moving[0], manager: to, fieldsV1: moving.map(({ fieldsV1 = {} }) => fieldsV1).reduce(union) };
    return { metadata: { managedFields: [...managedFields.filter((entry) => !moving.includes(entry)), joined] } };
  };
  for (const { resource, live } of objects)
    if (isAppliedBy(live, from)) await orMissing(patchObject(cluster, resource, live, patchOf));
}

function union(one: FieldSet, other: FieldSet): FieldSet {
  const shared = Object.entries(other).map(([step, below]) => [step, union(one[step] ?? {}, below)]);
  return { ...one, ...Object.fromEntries(shared) };
}
