// Between a stack as it is and its history.
import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../../base/errors.ts';
import { writtenImages } from '../../../compose/images.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { carriedFields, typeOf } from '../../../model/stacks.ts';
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
  const identity = ({ file, variables, git }: Snapshot): unknown => [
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
export async function keep(
  history: History,
  stored: Stored,
  services: readonly ServiceState[],
  event: RevisionEvent,
  pins?: Pins,
): Promise<number | undefined> {
  if (!history.isEnabled) return undefined;
  const latest = await history.latest(stored.stack);
  const now = snapshotOf(stored, services, pins ?? latest?.pins);
  const isSame = latest !== undefined && isSameSource(now, latest);
  if (isSame && hasSameImages(now, latest) && event.event !== 'delete') return latest.number;
  return history.record(stored.stack, isSame ? { ...now, images: { ...latest.images, ...now.images } } : now, event);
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
