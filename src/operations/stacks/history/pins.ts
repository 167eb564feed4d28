// Going back to the very image that ran, when its tag has moved on.

import { byName } from '../../../base/collections.ts';
import { canonicalImage, parseImage } from '../../../base/image-reference.ts';
import { withWrittenImages, writtenImages } from '../../../compose/images.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Environment } from '../../../model/portainer.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import { Registries } from '../../../portainer/docker/registry.ts';
import { HostImages } from '../runtime/host-images.ts';
import { isSameRelease } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Revision } from './format.ts';
import type { Pins } from './revisions.ts';

export interface Pinned {
  readonly source: StackSource;
  readonly pins: Pins;
  readonly notes: string[];
}

/** The revision's source, with a digest on each image whose tag no longer means what ran then. */
export async function pinMovedTags(
  ctx: Context,
  environment: Environment,
  revision: Pick<Revision, 'images' | 'pins'>,
  source: StackSource,
  now: readonly ServiceState[],
): Promise<Pinned> {
  const running = byName(now);
  const floating = servicesOf(source).flatMap(({ name, image = '' }) => {
    const then = revision.images[name];
    const isTag = parseImage(image) && !image.includes('@');
    const isKnown = then && (then.id ?? then.digest) && canonicalImage(then.reference) === canonicalImage(image);
    return isTag && isKnown ? { name, image, then } : [];
  });
  const host = source.type === 'kubernetes' ? undefined : await HostImages.read(ctx, environment);
  const registries = new Registries(ctx);
  const written = writtenImages(source);
  const pins: Pins = {};
  const notes: string[] = [];
  for (const { name, image, then } of floating) {
    const runs = running.get(name)?.image;
    const isRunning = runs && canonicalImage(runs.reference) === canonicalImage(image);
    // Swarm asks the registry for a new service. And a tag that the host has lost may well mean the same image still.
    const asked =
      host && !isRunning && (source.type === 'swarm' || !host.find(image)) && then.digest && parseImage(image);
    const { digest } = asked ? await registries.lookUp(environment, asked) : {};
    if (digest ? digest === then.digest : !hasMoved(image, then, runs, host)) continue;
    const was = written.get(name) ?? image;
    // Only Compose can run an image that has no digest, by its id.
    const pinned = then.digest
      ? `${was}@${then.digest}`
      : source.type === 'compose' && then.id && host?.find(then.id)
        ? then.id
        : undefined;
    if (source.isFileFixed || !pinned) {
      const remedy = then.digest
        ? `to get it back, commit image: ${image}@${then.digest}`
        : 'it is no longer on the host';
      notes.push(`${image} has moved since, so ${name} does not get the image that ran then: ${remedy}.`);
      continue;
    }
    pins[name] = { was, pinned };
    const lifter = source.type === 'kubernetes' ? 'a new tag in images' : 'stack_update with pull';
    const skipped =
      source.type === 'kubernetes'
        ? 'Only '
        : 'bulk_update skips the build that was rolled back, and takes a later one; ';
    notes.push(
      `${image} has moved since, so ${name} is pinned in the file to the ${then.digest ? 'digest' : 'image id'} that ran then. ${skipped}${lifter} lifts the pin.`,
    );
  }
  const texts = new Map(Object.entries(pins).map(([service, { pinned }]) => [service, pinned]));
  return { source: withWrittenImages(source, texts), pins: { ...revision.pins, ...pins }, notes };
}

/** A service keeps the image that it runs while the name stays. Otherwise it gets what the tag means on the host. */
function hasMoved(
  image: string,
  then: RunningImage,
  now: RunningImage | undefined,

  host?: HostImages,
): boolean {
  if (now && canonicalImage(now.reference) === canonicalImage(image)) return !isSameRelease(then, now);
  if (!host) return Boolean(now?.reference.startsWith(`${image}@`));
  const local = host.find(image);
  return !local || !isSameRelease(then, { reference: image, id: local.Id, digest: host.digestOf(image) });
}
