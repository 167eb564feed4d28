// A small change to a service, as the `edits` that a caller would send for it.
import { isMap, isNode, isSeq, type Node, type Pair, type YAMLMap } from 'yaml';
import { containsMask } from '../secrets/mask.ts';
import type { Edit } from './changes.ts';
import { mountFields } from './merge.ts';
import {
  append,
  insertOverride,
  lineBreakOf,
  lineEnd,
  lineStart,
  removeItems,
  replaceNode,
  type Splice,
  span,
} from './splice.ts';
import { isMerge, readTree, type Tree } from './tree.ts';

export type Remedy =
  /** `value` is YAML on one line. */
  | { readonly kind: 'set'; readonly key: string; readonly value: string }
  | { readonly kind: 'drop'; readonly key: string }
  | { readonly kind: 'unmount' | 'name volume'; readonly path: string }
  | { readonly kind: 'unpublish' | 'publish locally'; readonly port: number; readonly target: number };

export function remedyInWords(remedy: Remedy): string {
  switch (remedy.kind) {
    case 'set':
      return `set ${remedy.key}: ${remedy.value}`;
    case 'drop':
      return `drop ${remedy.key}`;
    case 'unmount':
      return `drop the mount at ${remedy.path}`;
    case 'name volume':
      return `mount a named volume at ${remedy.path}`;
    case 'unpublish':
      return `drop port ${remedy.port}`;
    case 'publish locally':
      return `publish port ${remedy.port} on 127.0.0.1`;
  }
}

/** `file` is masked, as edits see it. Undefined where the setting is shared through an anchor, or is not in this file. */
export function remedyEdits(file: string, services: readonly string[], remedy: Remedy): Edit[] | undefined {
  const tree = readTree(file);
  const splices = services.map((service) => splicesFor(tree, service, remedy));
  return splices.every((each) => each !== undefined) ? splices.flat().map((splice) => asEdit(file, splice)) : undefined;
}

function splicesFor(tree: Tree, name: string, remedy: Remedy): Splice[] | undefined {
  const { file } = tree;
  const entry = tree.pair(tree.get(tree.roots[0], 'services'), name);
  const service = entry?.value;
  if (!entry || !isMap(service) || service.anchor) return undefined;
  const key = 'key' in remedy ? remedy.key : 'path' in remedy ? 'volumes' : 'ports';
  const pair = tree.pair(service, key);
  const own =
    pair && tree.holders.get(pair) === service && isNode(pair.value) && !pair.value.anchor ? pair.value : undefined;
  if (remedy.kind === 'set') {
    if (!own) return [addFirst(file, entry, service, `${key}: ${remedy.value}`)];
    const [start, end] = span(file, pair);
    return [{ start, end, text: `${key}: ${remedy.value}` }];
  }
  if (remedy.kind === 'drop') return own && removeItems(file, service, new Set([pair]));
  const list = isSeq(own) ? own : undefined;
  const wanted = 'path' in remedy ? remedy.path : String(remedy.target);
  const item = list?.items.find((each) => targetOf(tree, each, key) === wanted) as Node | undefined;
  if (remedy.kind === 'name volume') {
    const volume = freeVolumeName(tree, name);
    const mount = `${volume}:${remedy.path}`;
    if (pair && !list) return undefined;
    const added = list
      ? append(file, list, [mount])
      : addFirst(file, entry, service, `volumes: [${JSON.stringify(mount)}]`);
    const declared = declareVolume(tree, volume);
    return declared && [item ? replaceNode(file, item, mount) : added, declared];
  }
  if (!list || !item) return undefined;
  if (remedy.kind === 'publish locally')
    return [replaceNode(file, item, `"127.0.0.1:${remedy.port}:${remedy.target}"`)];
  return list.items.length === 1
    ? removeItems(file, service, new Set([pair]))
    : removeItems(file, list, new Set([item]));
}

/** The container's side of a mount or a port. */
function targetOf(tree: Tree, item: unknown, key: string): string | undefined {
  const short = tree.text(item);
  if (short === undefined) return tree.text(item, 'target');
  return key === 'ports'
    ? /(\d+)(?:\/tcp)?$/.exec(short)?.[1]
    : (mountFields(short)[1] ?? short).replace(/(?<=.)\/$/, '');
}

/** Right below the map's key, where no masked value is near. */
function addFirst(file: string, { key }: Pair, map: YAMLMap, text: string): Splice {
  if (map.items.some(isMerge)) return insertOverride(file, map, text);
  if (map.flow) return append(file, map, [text]);
  const [first] = span(file, map.items[0]);
  const at = lineEnd(file, span(file, key)[1]);
  return { start: at, end: at, text: `${lineBreakOf(file)}${' '.repeat(first - lineStart(file, first))}${text}` };
}

function freeVolumeName(tree: Tree, service: string): string {
  const taken = tree.entries(tree.get(tree.roots[0], 'volumes'));
  let name = `${service}-data`;
  for (let number = 2; taken.has(name); number++) name = `${service}-data${number}`;
  return name;
}

function declareVolume(tree: Tree, name: string): Splice | undefined {
  const [{ file }, root] = [tree, tree.roots[0]];
  const volumes = tree.pair(root, 'volumes');
  if (volumes) return isMap(volumes.value) ? addFirst(file, volumes, volumes.value, `${name}: {}`) : undefined;
  if (!isMap(root) || root.flow) return undefined;
  const [start] = span(file, tree.pair(root, 'services'));
  return { start, end: start, text: ['volumes:', `  ${name}: {}`, ''].join(lineBreakOf(file)) };
}

/** Its lines, and as few more as make them occur once. */
function asEdit(file: string, { start, end, text }: Splice): Edit {
  let from = lineStart(file, start);
  let to = end > start && file[end - 1] === '\n' ? end : lineEnd(file, end);
  const isUnique = (): boolean => file.indexOf(file.slice(from, to)) === file.lastIndexOf(file.slice(from, to));
  if (!isUnique() && from > 1) from -= file[from - 2] === '\r' ? 2 : 1;
  while (!isUnique()) {
    const [above, below] = [from > 1 ? lineStart(file, from - 1) : 0, lineEnd(file, Math.min(to + 2, file.length))];
    if (to === file.length || (from > 0 && !containsMask(file.slice(above, from)))) from = above;
    else to = below;
  }
  return { find: file.slice(from, to), replace: file.slice(from, start) + text + file.slice(end, to) };
}
