// The builds that somebody has gone back from, with stack_rollback or undo. None is brought to anything again unasked.
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { ImageSummary } from '../../model/docker.ts';
import type { RunningImage, Stack } from '../../model/stacks.ts';
import { digestsOf } from '../../portainer/docker/objects.ts';
import { imageUndos } from '../../toolkit/undo/record.ts';
import type { Revision } from '../stacks/history/format.ts';
import { stackHistory } from '../stacks/history/store.ts';
import { isSameImage } from '../stacks/runtime/report.ts';
import type { Unit } from './inventory.ts';

export interface RolledBack {
  /** By digest and image id: the stack or container that went back from it. */
  readonly builds: ReadonlyMap<string, string>;
  /** Whether the digest on this service's image is a rollback's, and it is still known from which build. */
  isPinnedByUs(stack: Stack, service: string, image: string): boolean;
}

export async function readRolledBack(
  ctx: Context,
  stacks: readonly Stack[],
  units: readonly Unit[],
  images: readonly ImageSummary[],
): Promise<RolledBack> {
  const builds = new Map<string, string>();
  const pins = new Set<string>();
  for (const stack of stacks) {
    const revisions = await stackHistory(ctx).revisions(stack);
    for (const [service, { id, digest }] of abandoned(revisions)) {
      for (const key of [id, digest]) if (key) builds.set(key, stack.Name);
      const pinned = revisions.at(-1)?.pins[service]?.pinned;
      if (pinned) pins.add(`${stack.Id} ${service} ${pinned.split('@').at(-1)}`);
    }
  }
  const byId = new Map(images.map((image) => [image.Id, image]));
  for (const { thing, before } of await imageUndos(ctx.config)) {
    const id = before?.imageId ?? '';
    const unit = units.find(
      ({ subject }) => subject.environmentId === thing.environmentId && subject.name === thing.name,
    );
    if (!unit || unit.container?.ImageID === id) continue;
    const image = byId.get(id);
    // With containerd's image store the id is the digest.
    for (const key of [id, ...(image ? digestsOf(image) : []).map((each) => parseImage(each)?.digest)])
      if (key) builds.set(key, thing.name);
  }
  return { builds, isPinnedByUs: ({ Id }, service, image) => pins.has(`${Id} ${service} ${image.split('@').at(-1)}`) };
}

/** What each rollback took a service off, unless it has been given that build again since. */
function abandoned(revisions: readonly Revision[]): [service: string, RunningImage][] {
  return revisions.flatMap(({ event }, index) =>
    Object.entries((event === 'rollback' && revisions[index - 1]?.images) || {}).filter(
      ([service, left]) =>
        !revisions.slice(index).some(({ images }) => images[service] && isSameImage(images[service], left)),
    ),
  );
}
