// Between a stack as it is and its history.

import { isDeepStrictEqual } from 'node:util';
import { durableStep } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import { writtenImages } from '../../../compose/images.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { carriedFields, typeOf } from '../../../model/stacks.ts';
import { isAnonymous } from '../../../model/storage.ts';
import { age, some } from '../../../output/format.ts';
import { type Stored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { isSameImage } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Pin, Revision, RevisionEvent, Snapshot } from './format.ts';
import type { History } from './store.ts';

export type Pins = Record<string, Pin>;

export function snapshotOf(stored: Stored, services: readonly ServiceState[], pins: Pins = {}): Snapshot {
  const { stack, content } = stored;
  const { GitConfig: git, AutoUpdate, Option, ResourceControl } = stack;
  return {
    name: stack.Name,
    environmentId: stack.EndpointId,
    type: typeOf(stack),
    namespace: stack.Namespace || undefined,
    file: content,
    variables: (stack.Env ?? []).map(({ name, value }) => ({ name, value })),
    git: git
      ? {
          url: git.URL,
          reference: git.ReferenceName,
          path: git.ConfigFilePath,
          commit: git.ConfigHash ?? '',
          username: git.Authentication?.Username,
          sourceId: stack.GitSourceId,
        }
      : undefined,
    images: Object.fromEntries(services.flatMap(({ name, image }) => (image ? [[name, image]] : []))),
    mounts: Object.fromEntries(services.flatMap(({ name, mounts }) => (mounts ? [[name, mounts]] : []))),
    scales: Object.fromEntries(services.flatMap(({ name, scale }) => (scale === undefined ? [] : [[name, scale]]))),
    pins: pinsInForce(sourceOf(stored), pins),
    settings: { ...carriedFields(stack), AutoUpdate, Option, ResourceControl, TLSSkipVerify: git?.TLSSkipVerify },
  };
}

/** A pin lasts until someone changes its line. */
export function pinsInForce(source: StackSource, pins: Pins = {}): Pins {
  if (Object.keys(pins).length === 0) return pins;
  const written = writtenImages(source);
  return Object.fromEntries(Object.entries(pins).filter(([service, { pinned }]) => written.get(service) === pinned));
}

/** A git stack is known by its commit: after a failed deploy, Portainer shows the file of the commit that failed. */
export function isSameSource(a: Snapshot, b: Snapshot): boolean {
  const identity = ({ name, environmentId, file, variables, git }: Snapshot): unknown => [
    name,
    environmentId,
    git ? [git.url, git.reference, git.path, git.commit] : file,
    variables,
  ];
  return isDeepStrictEqual(identity(a), identity(b));
}

/** A service that does not run, as in a stopped stack, has no image to differ in. */
function hasSameImages(now: Snapshot, known: Snapshot): boolean {
  return Object.entries(now.images).every(([service, image]) => {
    const earlier = known.images[service];
    return earlier && isSameImage(earlier, image);
  });
}

/** Records a state, unless the latest revision is that state already. Returns the revision that holds it. */
export function keep(...state: Parameters<typeof recordState>): Promise<number | undefined> {
  return durableStep('keep revision', () => recordState(...state));
}

async function recordState(
  history: History,
  stored: Stored,
  services: readonly ServiceState[],
  { changesData, ...event }: RevisionEvent,
  pins?: Pins,
): Promise<number | undefined> {
  if (!history.isEnabled) return undefined;
  const latest = await history.latest(stored.stack);
  const now = snapshotOf(stored, services, pins ?? latest?.pins);
  const isSame = latest !== undefined && isSameSource(now, latest);
  const earlier = latest?.environmentId === now.environmentId ? latest.mounts : {};
  const mounts = continued(earlier, now.mounts, services);
  const scales = { ...(isSame && latest.scales), ...now.scales };
  if (
    !isSame ||
    !hasSameImages(now, latest) ||
    !hasSameMounts(mounts, earlier) ||
    event.event === 'delete' ||
    changesData
  )
    return history.record(
      stored.stack,
      { ...now, mounts, scales, images: { ...(isSame && latest.images), ...now.images } },
      event,
    );
  // Scaling makes no revision, and neither do the first mounts that are seen of a service.
  if (Object.keys(mounts).some((service) => !earlier[service]) || !isDeepStrictEqual(scales, latest.scales))
    await history.save(stored.stack, { ...latest, mounts, scales });
  return latest.number;
}

type RecordedMounts = Snapshot['mounts'];

/** A service that does not run keeps the mounts that it last had, and storage keeps its origins. */
function continued(earlier: RecordedMounts, now: RecordedMounts, services: readonly ServiceState[]): RecordedMounts {
  const origins = new Map(Object.values(earlier).flatMap((mounts) => mounts.map(({ name, copyOf }) => [name, copyOf])));
  return Object.fromEntries(
    services.flatMap(({ name, running }) => {
      // A Swarm service without tasks shows no anonymous volume.
      const idle =
        running === 0
          ? earlier[name]?.filter((old) => isAnonymous(old) && !now[name]?.some(({ path }) => path === old.path))
          : [];
      const mounts = now[name] ? [...now[name], ...(idle ?? [])] : earlier[name];
      return mounts
        ? [[name, mounts.map((mount) => ({ ...mount, copyOf: mount.copyOf ?? origins.get(mount.name) }))]]
        : [];
    }),
  );
}

function hasSameMounts(now: RecordedMounts, known: RecordedMounts): boolean {
  const places = (mounts: RecordedMounts[string]): string =>
    JSON.stringify(mounts.map(({ path, name }) => `${path} ${name}`).sort());
  return Object.entries(now).every(([service, mounts]) => places(mounts) === places(known[service] ?? mounts));
}

export const AS_FOUND: RevisionEvent = { event: 'found', summary: 'as found' };

export function revisionRows(revisions: readonly Revision[]): object[] {
  return revisions.toReversed().map(({ number, savedAt, summary }) => ({
    revision: number,
    saved: savedAt.replace(/\.\d+/, ''),
    change: summary,
  }));
}

export function choices(revisions: readonly Revision[]): string {
  return some(
    revisions.toReversed().map(({ number, summary, savedAt }) => `${number} (${summary}, ${age(savedAt)} ago)`),
  );
}

export function revisionNumbered(revisions: readonly Revision[], wanted: number): Revision {
  return (
    revisions.find(({ number }) => number === wanted) ??
    refuse(`Revision ${wanted} is not kept, or its file is damaged.`, `Choose from: ${choices(revisions)}.`)
  );
}

export function sourceOfRevision({ type, file, variables }: Revision): StackSource {
  return { type, file, variables: type === 'kubernetes' ? undefined : variables };
}
