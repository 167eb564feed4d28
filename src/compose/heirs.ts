// Carrying out a wish where services extend each other, so that it reaches those that it names and no other.

import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { addEntries, addImages } from './add-entries.ts';
import { type EffectiveSlot, effectiveSlots } from './inherit.ts';
import { rewrite, type Wish } from './rewrite.ts';
import type { Choice } from './slots.ts';
import type { StackSource } from './variables.ts';

/** The file after `wish`, which is only about images and the entries that `choice` picks. */
export function fileAfter(source: StackSource, wish: Wish, choice: Choice): string {
  const outcome = (slot: EffectiveSlot, service = slot.service): string | null | undefined => {
    const wished = wish({ ...slot, service });
    return wished === undefined ? slot.text : wished;
  };
  const slots = effectiveSlots(source, choice);
  const fixed = slots.find((slot) => slot.fixedIn && outcome(slot) !== slot.text);
  if (fixed)
    refuse(
      `${fixed.name ?? 'The image'} of ${fixed.service} is written in ${fixed.fixedIn}, which cannot be changed from here.`,
      'Change it in that file, or have the file take it from a variable.',
    );
  const apart = slots.filter(
    (slot) =>
      slot.isInherited && !slot.fixedIn && outcome(slot) !== (slot.parent ? outcome(slot, slot.parent) : slot.text),
  );
  const stuck = apart.find((slot) => typeof outcome(slot) !== 'string');
  if (stuck) refuseInherited(stuck);
  const own = groupBy(apart, ({ service }) => service);
  const entries = new Map(Array.from(own, ([service, each]) => [service, each.flatMap(({ name }) => name ?? [])]));
  const images = apart.flatMap(({ name, service }) => (name === undefined ? service : []));
  const file = addImages({ ...source, file: addEntries(source, entries) }, images);
  const ownWish: Wish = (slot) => {
    const inherited = own.get(slot.service)?.find(({ name }) => name === slot.name);
    return inherited ? outcome(inherited) : wish(slot);
  };
  const result = rewrite(file, source.type, ownWish, choice);
  // Without its own entry, a service would get that of the one which it extends.
  const isRemoved = (slot: EffectiveSlot): boolean => wish(slot) === null;
  const uncovered = slots.some(isRemoved) && effectiveSlots({ ...source, file: result }, choice).find(isRemoved);
  if (uncovered) refuseInherited(uncovered);
  return result;
}

function refuseInherited({ service, name, parent }: EffectiveSlot): never {
  return refuse(
    `${service} gets ${name} through extends${parent ? ` from ${parent}` : ''}.`,
    `${parent ? 'Name both in services, or make' : 'Make'} the change with edits.`,
  );
}
