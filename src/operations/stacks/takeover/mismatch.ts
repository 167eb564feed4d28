// Whether a file still describes the containers that were made from it.

import { differences, type Running } from '../../../compose/drift.ts';
import { servicesOf } from '../../../compose/services.ts';
import { plural } from '../../../output/format.ts';
import type { StackVersion } from '../../data/continuity.ts';
import { containerSettings } from '../running.ts';
import { imageOf } from './generate.ts';
import type { Original, Scene } from './original.ts';
import { byService } from './original.ts';

const settingsOf = (original: Original, scene: Scene): Running => ({
  ...containerSettings(original.service, original.container, original.blueprint),
  image: imageOf(original, scene),
});

/** The first difference, in words that hold no value. */
export function mismatch(file: StackVersion, scene: Scene): string | undefined {
  const running = byService(scene);
  const wanted = new Map(servicesOf(file.source).map(({ name, replicas }) => [name, replicas]));
  for (const name of new Set([...wanted.keys(), ...running.keys()])) {
    const [count, replicas] = [wanted.get(name) ?? 0, running.get(name) ?? []];
    if (count !== replicas.length)
      return `${name} has ${plural(replicas.length, 'container')}, and ${count} in the file`;
    const [first] = replicas.flatMap((each) => differences(settingsOf(each, scene), file));
    if (first) return `${name} differs from it in its ${first.setting}`;
  }
  return undefined;
}
