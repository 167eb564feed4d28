// The values that services end up with, wherever they are written: in the service, in one that it extends, or in another file.

import { groupBy } from '../base/collections.ts';
import { definitionNode, projectOf } from './project.ts';
import { remembering } from './remembering.ts';
import { type Part, shares } from './sharing.ts';
import { type Choice, isGivenOnce, isImagePart, partReader, type Slot, slotsOf, type Written } from './slots.ts';
import { readTree, type Tree } from './tree.ts';
import type { StackSource } from './variables.ts';

export interface EffectiveSlot extends Slot {
  /** The other file that has the last word on this value. No change to the main file reaches it. */
  fixedIn?: string;
  /** It comes through `extends`. */
  isInherited?: boolean;
  /** The service of the main file from which it comes. */
  parent?: string;
}

type User = Pick<EffectiveSlot, 'service' | 'owner' | 'fixedIn' | 'isInherited' | 'parent'>;

/** Each service's image, and those of its environment entries that `choice` picks. */
export function effectiveSlots(source: StackSource, choice: Choice): readonly EffectiveSlot[] {
  if (source.type === 'kubernetes') return slotsOf(readTree(source.file), source.type, choice);
  const readerOf = remembering((tree: Tree) => partReader(tree, source.type, choice));
  const services = Array.from(projectOf(source).definitions, ([service, definitions]) => {
    let uses: { part: Part<Written>; user: User }[] = [];
    for (const [index, definition] of definitions.entries()) {
      const owner = definitionNode(definition);
      if (!owner) continue;
      const { tree, path: fixedIn } = definition.document;
      const previous = definitions[index - 1];
      const parent = previous && !previous.document.path && previous.name !== service ? previous.name : undefined;
      const inheritance = tree.pair(owner, 'extends') && { isInherited: true, parent, fixedIn };
      const dropsEnvironment = dropsInherited(tree.get(owner, 'environment')?.tag);
      uses = [
        ...readerOf(tree)(owner).map((part) => ({ part, user: { service, owner, fixedIn } })),
        ...uses
          .filter(({ part }) => !dropsEnvironment || isImagePart(part))
          .map(({ part, user }) => ({ part, user: { ...user, ...inheritance } })),
      ];
    }
    return uses;
  });
  // Each service that takes an entry from another file needs a line of its own to change it.
  const isOnce = (entry: Written, user: User): boolean =>
    isGivenOnce(entry, choice) && !(user.isInherited && !user.parent);
  return shares(services, isOnce).map(({ entry, user, sharers }) => ({ ...entry, ...user, sharers }));
}

export const dropsInherited = (tag: string | undefined): boolean => tag === '!reset' || tag === '!override';

/** For each service of the main file, those that extend it directly. */
export function heirsIn(source: StackSource): Map<string, string[]> {
  const links = [...(source.type === 'compose' ? projectOf(source).definitions : [])].flatMap(([heir, definitions]) => {
    const parent = definitions.findLast(({ name }) => name !== heir);
    return parent && !parent.document.path ? { heir, parent: parent.name } : [];
  });
  return new Map(
    Array.from(
      groupBy(links, ({ parent }) => parent),
      ([parent, each]) => [parent, each.map(({ heir }) => heir)],
    ),
  );
}
