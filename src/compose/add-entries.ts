// Giving a service an environment entry that it lacks.
import { isAlias, isCollection, isMap, isScalar, isSeq } from 'yaml';
import { refuse } from '../base/errors.ts';
import type { StackType } from '../model/stacks.ts';
import { MAX_ROUNDS, ownCopy } from './rewrite.ts';
import { environmentKey, type ServiceNode, serviceNodes, slotsOf } from './slots.ts';
import { append, applySplices, replaceNode, type Splice, scalarSource } from './splice.ts';
import { readTree, type Tree } from './tree.ts';
import { Usage } from './usage.ts';
import type { StackSource } from './variables.ts';

/** Stands in the new entry until the change that follows sets its value. */
const PLACEHOLDER = 'x';

/** The source with an entry for each of `names` in each of `services` that would not get the name otherwise. */
export function withEntriesFor(
  source: StackSource,
  names: readonly string[],
  services: ReadonlySet<string>,
): StackSource {
  if (source.isFileFixed || names.length === 0) return source;
  const usage = new Usage(source);
  const lacks = (service: string, name: string): boolean => {
    if (usage.entriesNamed(name).some((slot) => slot.service === service) || usage.readersOf(name).includes(service))
      return false;
    const reached = usage.reachedBy(name);
    return !reached.includes(service) || reached.some((other) => !services.has(other));
  };
  const wanted = new Map([...services].map((service) => [service, names.filter((name) => lacks(service, name))]));
  const count = [...wanted.values()].flat().length;
  if (count === 0) return source;
  const file = addEntries(source, wanted);
  const slots = (text: string): number => slotsOf(readTree(text), source.type).length;
  if (slots(file) !== slots(source.file) + count)
    refuse(
      'Other services inherit that environment through a YAML anchor, and would get the entry too.',
      'Name them in services too, or add the entry with edits.',
    );
  return { ...source, file };
}

function addEntries({ file: original, type }: StackSource, wanted: ReadonlyMap<string, readonly string[]>): string {
  let file = original;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const tree = readTree(file);
    const targets = serviceNodes(tree, type).filter(({ name }) => wanted.get(name)?.length);
    const copies = targets.flatMap(
      ({ name, node }) =>
        ownCopy(tree, { service: name, owner: node, path: [environmentKey(type), ''], prefix: '' }, false) ?? [],
    );
    if (copies.length === 0)
      return applySplices(
        file,
        targets.flatMap((target) => insertion(tree, type, target, wanted.get(target.name) ?? [])),
      );
    file = applySplices(file, copies);
  }
  return original;
}

function insertion(tree: Tree, type: StackType, { node }: ServiceNode, names: readonly string[]): Splice[] {
  const key = environmentKey(type);
  const existing = tree.entries(node).get(key)?.value;
  const entries = names.map((name) => {
    if (type === 'kubernetes') return `{ name: ${scalarSource(name)}, value: "${PLACEHOLDER}" }`;
    return isSeq(existing) ? scalarSource(`${name}=${PLACEHOLDER}`) : `${scalarSource(name)}: ${PLACEHOLDER}`;
  });
  if (isCollection(existing)) return [append(tree.file, existing, entries)];
  const flow = type === 'kubernetes' ? `[${entries.join(', ')}]` : `{ ${entries.join(', ')} }`;
  if (isScalar(existing) || isAlias(existing)) return [replaceNode(tree.file, existing, flow)];
  if (!isMap(node)) return [];
  const block = [`${key}:`, ...entries.map((entry) => `  ${type === 'kubernetes' ? '- ' : ''}${entry}`)];
  return [append(tree.file, node, node.flow ? [`${key}: ${flow}`] : block)];
}
