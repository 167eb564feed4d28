import { posix } from 'node:path';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { PodTarget } from '../../kubernetes/locate.ts';
import type { Visit } from '../disks/visit.ts';
import { containerPlace } from './container.ts';
import type { Place } from './place.ts';
import { podPlace } from './pod.ts';
import { volumePlace } from './volume.ts';

export interface FileTarget extends PodTarget {
  readonly volume?: string;
  readonly path?: string;
}

const LONGEST_PATH = 4096;

/** The place that the arguments name, and the absolute path in it. */
export async function openPlace(
  ctx: Context,
  visit: Visit,
  target: FileTarget,
): Promise<{ place: Place; path: string }> {
  const { path = '/' } = target;
  if (/\p{Cc}/u.test(path) || path.length > LONGEST_PATH)
    refuse(`The path holds a control character, or more than ${LONGEST_PATH} characters.`, 'Check it.');
  const place = await placeOf(ctx, visit, target);
  const start = path.startsWith('/') ? '' : place.home;
  if (/^\.\.(\/|$)/.test(posix.normalize(`./${start}/${path}`)))
    refuse(`${path} leads out of ${place.label}.`, 'Name a path inside it, starting from /.');
  return { place, path: posix.resolve('/', start, path) };
}

function placeOf(ctx: Context, visit: Visit, target: FileTarget): Promise<Place> {
  const { container, volume, environment } = target;
  const isPod = Boolean(target.pod ?? target.workload);
  if (isPod && !volume) return podPlace(ctx, visit, target);
  if (!isPod && !target.namespace) {
    if (container && !volume) return containerPlace(ctx, visit, environment, container);
    if (volume && !container) return volumePlace(ctx, visit, environment, volume);
  }
  return refuse('Exactly one place must be named.', 'Pass container or volume for Docker, or pod for Kubernetes.');
}
