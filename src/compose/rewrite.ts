import { isAlias, isMap, isNode, type Node } from 'yaml';
import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import type { StackType } from '../model/stacks.ts';
import { type Choice, EVERY_ENTRY, type Slot, slotsOf } from './slots.ts';
import {
  applySplices,
  flowCopy,
  insertOverride,
  removeItems,
  replaceNode,
  type Splice,
  scalarSource,
} from './splice.ts';
import { readTree, type Tree } from './tree.ts';

/** The text that a slot should hold, null to remove it, or undefined to leave it. */
export type Wish = (slot: Slot) => string | null | undefined;

/** What a change asks of the file and of the stack's variables (null removes one), and what to tell the user. */
export interface Plan {
  wish: Wish;
  variables: Map<string, string | null>;
  notes: string[];
  /** The names that were set, and that nothing reads. */
  unread: string[];
}

/** Each round undoes one level of sharing, and real files have two or three. */
export const MAX_ROUNDS = 16;

/**
 * Changes the slots that `wish` names, and no other. A value that services share through an anchor is changed in
 * place when all of them are to change; otherwise those that must differ first get a copy of their own. Given
 * `about`, `wish` must leave the entries that it does not pick.
 */
export function rewrite(original: string, type: StackType, wish: Wish, about = EVERY_ENTRY): string {
  // A value with an anchor may be shared with an entry of any name.
  const choice: Choice = {
    ...about,
    picks: (name, text, definition) => Boolean(definition?.anchor) || about.picks(name, text, definition),
  };
  const wanted = (slot: Slot): string | null | undefined => {
    const text = wish(slot);
    return text === slot.text ? undefined : text;
  };
  let file = original;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const tree = readTree(file);
    if (tree.problems.length > readTree(original).problems.length) break;
    const slots = slotsOf(tree, type, choice);
    const changing = slots.filter((slot) => wanted(slot) !== undefined);
    if (changing.length === 0) return file;
    const touched = new Set(changing.map(({ definition }) => definition));
    const dissenters = dissentersAmong(
      slots.filter(({ definition }) => touched.has(definition)),
      wanted,
    );
    const splices = dissenters.length > 0 ? unshare(tree, dissenters, wanted) : change(tree, changing, wanted);
    file = applySplices(file, splices);
  }
  return refuse(
    'The file shares this value through YAML anchors in a way that cannot be changed safely.',
    'Make the change with edits.',
  );
}

/** Slots that share a definition with another slot, and want something else than it is going to hold. */
function dissentersAmong(slots: readonly Slot[], wanted: Wish): Slot[] {
  return [...groupBy(slots, ({ definition }) => definition)].flatMap(([definition, users]) => {
    if (!definition || users.length === 1) return [];
    const keeper =
      users.find((slot) => contains(slot.owner, definition)) ??
      users.find((slot) => wanted(slot) === undefined) ??
      users[0];
    return users.filter((slot) => keeper && wanted(slot) !== wanted(keeper));
  });
}

function contains(outer: Node, inner: Node): boolean {
  const [start = 0, end = 0] = outer.range ?? [];
  const [position = -1] = inner.range ?? [];
  return start <= position && position < end;
}

/** One step towards a copy of its own for each slot, which changes the meaning of nothing. */
function unshare(tree: Tree, slots: Slot[], wanted: Wish): Splice[] {
  const splices = new Map<string, Splice>();
  for (const slot of slots) {
    const splice = ownCopy(tree, slot, wanted(slot) === null);
    if (splice) splices.set(`${splice.start} ${splice.text}`, splice);
  }
  return [...splices.values()];
}

/** Follows the slot's path to where it leaves the service's own text. */
export function ownCopy(tree: Tree, slot: Slot, isRemoval: boolean): Splice | undefined {
  let node: unknown = slot.owner;
  for (const [depth, step] of slot.path.entries()) {
    // A merged key can be overridden but not removed, so a removal needs the entries themselves.
    const canMerge = !isRemoval || depth === 0;
    if (isAlias(node)) {
      const target = tree.resolve(node);
      const copy = isMap(target) && canMerge ? `{ <<: *${node.source} }` : flowCopy(tree, target);
      return replaceNode(tree.file, node, copy);
    }
    const pair = typeof step === 'string' ? tree.pair(node, step) : undefined;
    if (pair && isMap(node) && tree.holders.get(pair) !== node) {
      if (!canMerge)
        refuse(
          `${slot.service} gets ${slot.name} through a merge key that other services share.`,
          'Unset it for all of them, or make the change with edits.',
        );
      const copy = isMap(pair.value) && pair.value.anchor ? `*${pair.value.anchor}` : flowCopy(tree, pair.value);
      return insertOverride(tree.file, node, `${flowCopy(tree, pair.key)}: ${copy}`);
    }
    node = typeof step === 'string' ? pair?.value : tree.items(node)[step];
  }
  return isAlias(node) ? replaceNode(tree.file, node, flowCopy(tree, slot.definition)) : undefined;
}

function change(tree: Tree, slots: Slot[], wanted: Wish): Splice[] {
  const replaced = new Map<Node, Splice>();
  const doomed = new Set<unknown>();
  for (const slot of slots) {
    const text = wanted(slot);
    if (typeof text !== 'string') doomed.add(slot.entry);
    else if (!isNode(slot.definition))
      refuse(
        `${slot.name ?? 'The image'} of ${slot.service} is not a plain value in the file.`,
        'Change it with edits.',
      );
    else
      replaced.set(
        slot.definition,
        replaceNode(tree.file, slot.definition, scalarSource(slot.prefix + text, slot.definition)),
      );
  }
  const holders = new Set([...doomed].flatMap((entry) => tree.holders.get(entry) ?? []));
  return [...replaced.values(), ...[...holders].flatMap((holder) => removeItems(tree.file, holder, doomed))];
}
