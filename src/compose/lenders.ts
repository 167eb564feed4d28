// The parts of a file from which a service takes text, through aliases and `extends`.

import { isAlias, isMap, isNode } from 'yaml';
import type { KeyPath } from './graft.ts';
import { projectOf, SECTIONS } from './project.ts';
import { declaredFor } from './resolved.ts';
import { span } from './splice.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';

/** The service's own place and those that it borrows from: `[section, key]`, or `[key]` at the top level. */
export function placesOf(source: StackSource, service: string): KeyPath[] {
  const tree = readTree(source.file);
  const places = [...tree.entries(tree.roots[0])].flatMap(([key, { value }]) =>
    SECTIONS.some((section) => section === key)
      ? Array.from(tree.entries(value), ([name, pair]) => ({ path: [key, name], pair }))
      : [{ path: [key], pair: tree.pair(tree.roots[0], key) }],
  );
  const project = projectOf(source);
  const declared = declaredFor(project.services.get(service) ?? {});
  const nodes = new Set<unknown>([
    ...(project.definitions.get(service) ?? []).flatMap(({ document, name }) =>
      document.path ? [] : tree.pair(tree.get(document.root, 'services'), name)?.value,
    ),
    ...declared.map(([section, key]) => tree.pair(tree.get(tree.roots[0], section), key)?.value),
  ]);
  const starts = [...nodes];
  for (const node of nodes) {
    if (isAlias(node)) starts.push(tree.resolve(node));
    const children = isAlias(node)
      ? [tree.resolve(node)]
      : isMap(node)
        ? node.items.map(({ value }) => value)
        : tree.items(node);
    for (const child of children) nodes.add(child);
  }
  const offsets = starts.flatMap((node) => (isNode(node) ? (node.range?.[0] ?? []) : []));
  return places.flatMap(({ path, pair }) => {
    const [start, end] = span(source.file, pair);
    return offsets.some((offset) => start <= offset && offset <= end) ? [path] : [];
  });
}

/** The other services that take text from the same place as one of `services`. */
export function textSharers(source: StackSource, services: readonly string[]): string[] {
  const keysOf = (service: string): string[] =>
    placesOf(source, service).flatMap((path) => (path.length === 1 || path[0] === 'services' ? path.join(' ') : []));
  const theirs = new Set(services.flatMap(keysOf));
  return [...projectOf(source).services.keys()].filter(
    (name) => !services.includes(name) && keysOf(name).some((key) => theirs.has(key)),
  );
}
