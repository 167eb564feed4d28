// Writing into a file the names that its volumes have from the stack, so that they outlast the stack's name.

import type { Node, Pair } from 'yaml';
import { isAlias, isMap, isNode } from 'yaml';
import { escapeDollars } from './interpolation.ts';
import { isExternal, projectOf } from './project.ts';
import type { Splice } from './splice.ts';
import { append, applySplices, lineBreakOf, replaceNode, scalarSource } from './splice.ts';
import type { Tree } from './tree.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';

/** Gives `name: <stackName>_<key>` to each top-level volume without a name that is not external. A fixed file stays. */
export function withVolumesPinned(source: StackSource, stackName: string): StackSource {
  if (source.isFileFixed) return source;
  const tree = readTree(source.file);
  const { volumes } = projectOf(source);
  const written = tree.roots.flatMap((root) => [...tree.entries(tree.get(root, 'volumes'))]);
  const named = new Set(written.flatMap(([key, { value }]) => (tree.text(value, 'name') ? key : [])));
  const splices = [...new Map(written)].flatMap(([key, pair]) =>
    named.has(key) || isExternal(volumes.get(key))
      ? []
      : naming(tree, pair, scalarSource(escapeDollars(`${stackName}_${key}`))),
  );
  return splices.length > 0 ? { ...source, file: applySplices(source.file, splices) } : source;
}

function naming(tree: Tree, pair: Pair, name: string): Splice[] {
  const { file } = tree;
  const { value } = pair;
  const entry = `name: ${name}`;
  const afterKey = (pair.key as Node).range?.[1] ?? 0;
  if (!isNode(value)) return [{ start: afterKey, end: afterKey, text: `: { ${entry} }` }];
  if (!isMap(tree.resolve(value))) return [replaceNode(file, value, `{ ${entry} }`)];
  if (isAlias(value)) return [replaceNode(file, value, `{ <<: *${value.source}, ${entry} }`)];
  if (!isMap(value)) return [];
  if (!value.anchor) {
    const blank = tree.layers(value)[0]?.get('name')?.value;
    return [isNode(blank) ? replaceNode(file, blank, name) : append(file, value, [entry])];
  }
  // Whatever else uses the anchor must not get the name, so the anchored map is merged into a new one.
  const [start, contents] = [file.indexOf(`&${value.anchor}`, afterKey), value.range?.[0] ?? 0];
  if (value.flow) {
    const end = value.range?.[1] ?? 0;
    return [{ start, end, text: `{ <<: ${file.slice(start, end)}, ${entry} }` }];
  }
  const { end, text: line } = append(file, value, [entry]);
  const lead = lineBreakOf(file) + ' '.repeat(contents - file.lastIndexOf('\n', contents) - 1);
  const merged = file.slice(start, end).replace(/\n(?=[^\r\n])/g, '\n  ');
  return [{ start: file.slice(0, start).replace(/[ \t]+$/, '').length, end, text: `${lead}<<: ${merged}${line}` }];
}
