// One of the two stacks of a comparison.

import { byName } from '../../../base/collections.ts';
import { parseImage } from '../../../base/image-reference.ts';
import { type Contents, contentsOf } from '../../../compose/compare.ts';
import { writtenImages } from '../../../compose/images.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { RunningImage } from '../../../model/stacks.ts';
import { readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { variableEntries } from '../../../secrets/own.ts';
import { secretsOf } from '../../../secrets/parts.ts';
import { scanYaml } from '../../../secrets/scan.ts';
import type { Located } from '../find.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { observeServices } from './observe.ts';

export interface Side extends Located {
  readonly source: StackSource;
  readonly contents: Contents;
  /** Undefined when its environment does not answer. */
  readonly states?: readonly ServiceState[];
  readonly images: ReadonlyMap<string, ServiceImage>;
}

export interface ServiceImage {
  /** Before variables are filled in. */
  readonly written?: string;
  /** After that. */
  readonly declared?: string;
  readonly running?: RunningImage;
  readonly isBuilt: boolean;
}

/** From here on, the call's answer hides the stack's secrets, wherever the other stack repeats them. */
export async function readSide(ctx: Context, located: Located, waitMs: number): Promise<Side> {
  const stored = await readStored(ctx, located.stack, waitMs);
  const [{ stack }, { environment }, source] = [stored, located, sourceOf(stored)];
  const [contents, services] = [contentsOf(source), servicesOf(source)];
  const publicWords = [stack.Name, ...services.flatMap(({ name, image = '' }) => [name, image])];
  const values = [...contents.values.values()].flatMap((each) => [...each]);
  // A default counts as a secret even where a variable outweighs it.
  const defaults = [...contentsOf({ ...source, variables: [], isFileFixed: false }).values.values()].flatMap((each) => [
    ...each,
  ]);
  ctx.conceal([...variableEntries([...values, ...defaults], publicWords), ...secretsOf(scanYaml(source.file) ?? [])]);
  const states = await observeServices(ctx, { stack, environment }, source);
  const [written, running] = [writtenImages(source), byName(states ?? [])];
  const images = new Map(
    services.map(({ name, image, isPullable }) => [
      name,
      { written: written.get(name), declared: image, running: running.get(name)?.image, isBuilt: !isPullable },
    ]),
  );
  // It may be written in a file that was not read, or have been dropped from the file and still run.
  for (const [name, { image }] of running)
    if (image && !images.has(name))
      images.set(name, { written: undefined, declared: undefined, running: image, isBuilt: false });
  return { stack, environment, source, contents, states, images };
}

/** What the service runs, or else would run. */
export const imageOf = ({ running, declared = '' }: ServiceImage): RunningImage => running ?? { reference: declared };

/** Whether two images go by one name. A digest that pins it does not count. */
export function isNamedAlike(a: string, b: string): boolean {
  const [one, other] = [parseImage(a), parseImage(b)];
  if (!one || !other) return a === b;
  return one.name === other.name && (!one.tag || !other.tag || one.tag === other.tag);
}

export const labelOf = ({ stack, environment }: Located): string =>
  `${stack.Name}${stack.Namespace ? ` in ${stack.Namespace}` : ''} on ${environment?.Name ?? 'a deleted environment'}`;
