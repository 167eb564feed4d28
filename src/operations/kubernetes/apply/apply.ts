// k8s_apply: check every object with the API server, then apply them all, then wait for what they run.

import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { poll, waitLimit } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../../base/limits.ts';
import { isWorkload } from '../../../health/kubernetes.ts';
import type { DataObject, KubeObject } from '../../../model/kubernetes.ts';
import { isKind, NAMESPACES, SECRETS } from '../../../model/kubernetes-kinds.ts';
import { contentOf, describeRef, fieldIs, refOf } from '../../../model/kubernetes-objects.ts';
import { plural, some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { orMissing } from '../../../portainer/failure.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { concealObject, hiddenKeys, rememberSecrets } from '../../../portainer/kubernetes/conceal.ts';
import { resourceOf } from '../../../portainer/kubernetes/discovery.ts';
import {
  type Address,
  addressesOf,
  awaitsSibling,
  getAt,
  isRejection,
  parseManifest,
  rejection,
} from '../../../portainer/kubernetes/manifest.ts';
import { maskedChanges } from '../../../secrets/diff.ts';
import { containsMask } from '../../../secrets/mask.ts';
import { own, restoreData } from '../../../secrets/restore.ts';
import { guardLifeline } from '../../../toolkit/lifeline/kubernetes.ts';
import { objectLock } from '../../../toolkit/locks.ts';
import { awaitRollouts, describeRollout } from '../../../toolkit/waiting/rollouts.ts';
import { write } from '../../../toolkit/write.ts';
import { noteOverwriters, yieldToHelm } from '../managers.ts';
import { exclusiveClaim, oneWriterNote, resumeAlone, rollsOut } from '../one-writer.ts';
import { hasOtherData, holdsData, noteOldCopies } from '../users.ts';
import { awaitUnblocked, serviceLines } from './effects.ts';
import { type Stored, storeObject } from './store.ts';
import { unmetPaths } from './unmet.ts';

export interface ApplyRequest {
  readonly content: string;
  readonly namespace?: string;
  /** Takes each object as whole: what it omits is removed, unless a controller set it. */
  readonly prune?: boolean;
  /** The users of its Secrets and ConfigMaps are restarted next, so they need no note. */
  readonly restart?: boolean;
  readonly timeout_seconds?: number;
}

interface Item {
  readonly address: Address;
  readonly sent: KubeObject;
  readonly live?: KubeObject;
}

interface Planned extends Item {
  /** `sent`, with its masks restored. */
  readonly object: KubeObject;
  /** What the API server would store. Undefined until the manifest's own Namespace or custom kind exists. */
  readonly foreseen?: Stored;
  readonly problem?: string;
  /** The single-writer claim on which the old pod must stop before the new one starts. */
  readonly exclusive?: string;
}

const MOST_OBJECTS = 200;
const NEW_KIND_LIMIT_MS = 10_000;

export async function applyManifest(cluster: Cluster, request: ApplyRequest): Promise<Result> {
  const objects = parseManifest(request.content, 'content').map(asSent);
  if (objects.length === 0 || objects.length > MOST_OBJECTS) {
    refuse(`content holds ${plural(objects.length, 'object')}.`, `Send 1 to ${MOST_OBJECTS} in one call.`);
  }
  for (const object of objects) concealObject(cluster.ctx, object);
  const addresses = await addressesOf(cluster, objects.map(refOf), request.namespace);
  refuseUnclear(addresses, request.namespace);
  const limit = pLimit(REQUESTS_AT_ONCE);
  return write(cluster.ctx, {
    locks: addresses.map((address) => objectLock(cluster.environment, address)),
    resource: `${some(addresses.map(describeRef), 3)} on ${cluster.environment.Name}`,
    check: 'k8s_inspect',
    read: () => limit.map(addresses, (address) => getAt(cluster, address)),
    async plan(lives) {
      const items = addresses.map((address, index) => ({
        address,
        sent: objects[index] as KubeObject,
        live: lives[index],
      }));
      const plans = await limit.map(items, (item) => planObject(cluster, item, objects, request.prune));
      refuseRejected(plans, request.prune);
      if (!request.namespace) await checkStrayData(cluster, plans, request.restart);
      return plans;
    },
    async preview(plans) {
      // For a Secret, a preview that told a change from none would test a guess.
      for (const { live } of plans)
        if (live && holdsData(live) && !request.restart) await noteOldCopies(cluster, live, { isPreview: true });
      return text(plans.map((plan) => report(cluster, plan, plan.foreseen, true)).join('\n'));
    },
    apply: (plans) => applyAll(cluster, plans, request),
  });
}

/** An object as it may be applied, though it was copied from a read. */
function asSent(object: KubeObject): KubeObject {
  const sent: DataObject = contentOf(object);
  if (own(object.metadata, 'annotations') === null) Object.assign(sent.metadata, { annotations: null });
  if (!isKind(sent, SECRETS) || !sent.stringData) return sent;
  // The API server turns stringData into data, so that is where a key is merged or removed.
  const { stringData, ...secret } = sent;
  const encoded = Object.entries(stringData).map(([key, value]) => {
    if (value === null || containsMask(value)) return [key, value];
    if (typeof value !== 'string')
      refuse(`stringData.${key} of secret/${sent.metadata.name} is not text.`, 'Quote it.');
    return [key, Buffer.from(value).toString('base64')];
  });
  return { ...secret, data: { ...secret.data, ...Object.fromEntries(encoded) } } as DataObject;
}

function refuseUnclear(addresses: readonly Address[], namespace: string | undefined): void {
  const seen = new Set<string>();
  for (const address of addresses) {
    const key = `${address.apiVersion} ${describeRef(address)}`;
    if (seen.has(key)) refuse(`${describeRef(address)} is in content twice.`, 'Send it once.');
    if (namespace && address.namespace && address.namespace !== namespace) {
      refuse(
        `content puts ${describeRef(address)}, but namespace is ${namespace}.`,
        'Make them agree, or leave out namespace.',
      );
    }
    seen.add(key);
  }
}

async function planObject(
  cluster: Cluster,
  item: Item,
  manifest: readonly KubeObject[],
  prune = false,
): Promise<Planned> {
  const { address, sent, live } = item;
  if (live) concealObject(cluster.ctx, live);
  const plan = { ...item, object: restoreData(sent, live, cluster.ctx.policy()) as KubeObject };
  let foreseen: Stored;
  try {
    foreseen = await storeObject(cluster, address, plan.object, live, { prune, dryRun: true });
  } catch (error) {
    if (awaitsSibling(error, address, manifest)) return plan;
    return { ...plan, problem: rejection(error) + (live ? '' : await namesakesOf(cluster, address)) };
  }
  const { before, after } = foreseen;
  if (before && !isDeepStrictEqual(contentOf(before), contentOf(after))) {
    if (!isDeepStrictEqual(before.spec, after.spec)) guardLifeline([before], 'kubectl apply --server-side -f <file>');
    await noteOverwriters(cluster, before, isWorkload(before) && own(plan.object.spec, 'replicas') !== undefined);
  }
  const exclusive = before && rollsOut(before, after) ? await exclusiveClaim(cluster, after) : undefined;
  if (exclusive) cluster.ctx.note(oneWriterNote(exclusive));
  return { ...plan, foreseen, exclusive };
}

/** A fragment that is no whole object was probably meant for the one of its name in another namespace. */
async function namesakesOf(cluster: Cluster, { resource, name }: Address): Promise<string> {
  if (!resource?.namespaced) return '';
  const found = await orMissing(cluster.list(resource, { fields: fieldIs('metadata.name', name) }), 403);
  const namespaces = found?.flatMap(({ metadata }) => metadata.namespace ?? []) ?? [];
  return namespaces.length > 0
    ? `. It would be new here; to change the one in ${some(namespaces)}, give that namespace`
    : '';
}

/** A part of a Secret or ConfigMap is a valid new one, so the API server does not notice a forgotten namespace. */
async function checkStrayData(cluster: Cluster, plans: readonly Planned[], isRotation = false): Promise<void> {
  for (const { address, sent, live } of plans) {
    const namesakes = !live && holdsData(sent) && !sent.metadata.namespace && (await namesakesOf(cluster, address));
    if (!namesakes) continue;
    const problem = `There is no ${describeRef(address)} so far${namesakes}.`;
    if (isRotation) refuse(`Nothing was applied. ${problem}`, 'Call again with namespace.');
    cluster.ctx.note(problem);
  }
}

function refuseRejected(plans: readonly Planned[], prune = false): void {
  const rejected = plans.filter(({ problem }) => problem);
  if (rejected.length === 0) return;
  const lines = plans.map(
    ({ address, problem }) => `${describeRef(address)}: ${problem ? `rejected: ${problem}` : 'valid'}`,
  );
  const merging = prune
    ? ' With prune, each object must be whole.'
    : ' If the cause is something stored that content omits, set that to null, or send whole objects with prune: true.';
  refuse(
    `Nothing was applied.\n${lines.join('\n')}\n`,
    `Correct content and call again.${rejected.some(({ live }) => live) ? merging : ''}`,
  );
}

/** One object's result, with what changes in it. `stored` is undefined where it could not be checked. */
function report({ ctx }: Cluster, plan: Planned, stored: Stored | undefined, isPreview = false): string {
  const named = describeRef(plan.address);
  if (!stored) return `${named}: would be created; not checked, since its namespace or kind comes with it`;
  if (!stored.before) return `${named}: ${isPreview ? 'would be created' : 'created'}`;
  const [before, after] = [contentOf(stored.before), contentOf(stored.after)];
  const changes =
    isDeepStrictEqual(before, after) && !isPreview
      ? []
      : maskedChanges(before, after, ctx.policy(), isPreview ? hiddenKeys(plan.sent, ctx.policy()) : []);
  const { kept, spared } = stored;
  const unmet = unmetPaths(plan.object, before, after);
  if (kept.length > 0)
    ctx.note('What content omits was kept. To remove it, set it to null, or send whole objects with prune: true.');
  const change = isPreview ? 'would change' : 'changed';
  const [same, different] = unmet.length > 0 ? ['not as asked', `${change} only in part`] : ['unchanged', change];
  const listed = (label: string, paths: readonly string[]): string[] =>
    paths.length > 0 ? [`${label}: ${some(paths)}`] : [];
  return [
    `${named}: ${changes.length === 0 ? same : different}`,
    ...changes,
    ...listed('stays, since the cluster sets it again or ignores the change', unmet),
    ...listed('kept', kept),
    ...listed('not pruned, since a controller or a scaling set it', spared),
  ].join('\n  ');
}

async function applyAll(cluster: Cluster, plans: readonly Planned[], request: ApplyRequest): Promise<Result> {
  const isNeededFirst = ({ sent }: Planned): boolean =>
    isKind(sent, NAMESPACES) || sent.kind === 'CustomResourceDefinition';
  const lines: string[] = [];
  const applied: Address[] = [];
  const results: Stored[] = [];
  for (const plan of plans.toSorted((a, b) => Number(isNeededFirst(b)) - Number(isNeededFirst(a)))) {
    try {
      const address = plan.address.resource ? plan.address : await awaitKind(cluster, plan.address);
      if (plan.live) await rememberSecrets(cluster.ctx, cluster.environment.Id, [plan.live]);
      const stored = await store(cluster, { ...plan, address }, request.prune);
      lines.push(report(cluster, { ...plan, address }, stored));
      applied.push(address);
      results.push(stored);
    } catch (error) {
      if (!isRejection(error))
        cluster.ctx.note(`Applied before that: ${some(applied.map(describeRef), 30) || 'nothing'}.`);
      lines.push(`${describeRef(plan.address)}: rejected: ${rejection(error)}`);
    }
  }
  const rollouts = await awaitRollouts(cluster, applied, {
    limitMs: waitLimit(request.timeout_seconds),
    before: plans.flatMap(({ live }) => live ?? []),
  });
  const failed = applied.length < plans.length || rollouts.some(({ outcome }) => outcome === 'failed');
  lines.push(...rollouts.map(describeRollout));
  if (failed || !request.restart) {
    const unblocked = await awaitUnblocked(cluster, results, request.timeout_seconds);
    lines.push(...unblocked.map(({ owner, state }) => `${owner} could not start before; its pod is now ${state}`));
    const unstarted = unblocked.map(({ owner }) => owner);
    for (const { before, after } of results)
      if (before && hasOtherData(before, after))
        await noteOldCopies(cluster, after, { appliedToo: applied, unstarted });
  }
  return text([...lines, ...(await serviceLines(cluster, results))].join('\n'), {
    failed,
    notes: [
      failed &&
        'What was applied stays. Correct content and apply it again, or undo a rollout with k8s_control rollback.',
      !failed &&
        rollouts.some(({ outcome }) => outcome === 'pending') &&
        'The rollout goes on; follow it with k8s_inspect.',
    ],
  });
}

async function store(cluster: Cluster, { address, object, live, exclusive }: Planned, prune = false): Promise<Stored> {
  const sent = exclusive ? { ...object, spec: { ...(object.spec as object), paused: true } } : object;
  const stored = await storeObject(cluster, address, sent, live, { prune });
  if (address.resource) await yieldToHelm(cluster, address.resource, stored.after);
  const resumed = exclusive && live ? await resumeAlone(cluster, live, exclusive) : undefined;
  return { ...stored, after: resumed ?? stored.after };
}

/** A kind is served a moment after its definition is stored. */
async function awaitKind(cluster: Cluster, address: Address): Promise<Address> {
  const resource = await poll(() => resourceOf(cluster, address), Boolean, NEW_KIND_LIMIT_MS);
  return { ...address, resource, namespace: resource?.namespaced ? address.namespace : undefined };
}
