// Changing which volume or network of the host a file's key stands for.

import type { Pair } from 'yaml';
import { isMap, isNode } from 'yaml';
import { escapeDollars } from './interpolation.ts';
import { projectOf } from './project.ts';
import type { Splice } from './splice.ts';
import { append, applySplices, removeItems, replaceNode, scalarSource } from './splice.ts';
import type { Tree } from './tree.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';

type Declared = 'volumes' | 'networks';

/** Lets each of these keys take its name from the stack again. Undefined where the file cannot be changed so. */
export function withoutNames(source: StackSource, section: Declared, keys: readonly string[]): StackSource | undefined {
  if (keys.length === 0) return source;
  if (source.isFileFixed) return undefined;
  const tree = readTree(source.file);
  const pairs = tree.roots.flatMap((root) =>
    keys.flatMap((key) => tree.pair(tree.get(root, section, key), 'name') ?? []),
  );
  const changed = { ...source, file: applySplices(source.file, removal(tree, pairs)) };
  const declared = projectOf(changed)[section];
  return keys.every((key) => declared.has(key) && !declared.get(key)?.name) ? changed : undefined;
}

/** Removes these pairs from the maps in which they are written. */
export function removal(tree: Tree, pairs: readonly Pair[]): Splice[] {
  const doomed = new Set(pairs);
  const holders = new Set(pairs.flatMap((pair) => tree.holders.get(pair) ?? []));
  return [...holders].flatMap((holder) => removeItems(tree.file, holder, doomed));
}

/** Makes each key stand for the existing network that `names` gives for it. */
export function withNetworksExternal(source: StackSource, names: ReadonlyMap<string, string>): StackSource {
  const file = [...names].reduce((text, [key, name]) => {
    const definition = `{ name: ${scalarSource(escapeDollars(name))}, external: true }`;
    return applySplices(text, declaring(readTree(text), key, definition));
  }, source.file);
  return { ...source, file };
}

function declaring(tree: Tree, key: string, definition: string): Splice[] {
  const root = tree.roots.at(-1);
  if (!isMap(root)) return [];
  const [section, entry] = [tree.get(root, 'networks'), `${scalarSource(key)}: ${definition}`];
  const old = tree.pair(section, key)?.value;
  if (isNode(old)) return [replaceNode(tree.file, old, definition)];
  if (isMap(section)) return [append(tree.file, section, [entry])];
  if (section) return [replaceNode(tree.file, section, `{ ${entry} }`)];
  return [append(tree.file, root, root.flow ? [`networks: { ${entry} }`] : ['networks:', `  ${entry}`])];
}
