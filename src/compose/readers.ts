// Which services ask for a variable outside their `environment:`.

import { isMap, isScalar, type Node } from 'yaml';
import { groupBy } from '../base/collections.ts';
import { dropsInherited } from './inherit.ts';
import { referencedNames } from './interpolation.ts';
import { REPLACED } from './merge.ts';
import { listOf, type Mapping, mappingOf, textAt } from './plain.ts';
import { type Definition, definitionNode, type Project } from './project.ts';
import { remembering } from './remembering.ts';
import type { Tree } from './tree.ts';

export const USED_SECTIONS = ['secrets', 'configs', 'volumes', 'networks'] as const;
type UsedSection = (typeof USED_SECTIONS)[number];

export interface Reading {
  readonly name: string;
  readonly service: string;
  /** All the services that read it in the same place. */
  readonly sharers: ReadonlySet<string>;
}

type Found = readonly string[];

/** Where services read `names`: in their own settings, or in a secret, config, volume or network of theirs. */
export function settingsReading(project: Project, names: ReadonlySet<string>): Reading[] {
  const finderOf = remembering((tree: Tree) => nameFinder(tree, names));

  function inSettings(definitions: readonly Definition[]): Found[] {
    const byKey = new Map<string, Found[]>();
    for (const definition of definitions) {
      const { tree } = definition.document;
      for (const [key, { value }] of tree.entries(definitionNode(definition))) {
        if (key === 'environment') continue;
        const node = tree.resolve(value);
        const replaces = isScalar(node) || REPLACED.has(key) || dropsInherited(node?.tag);
        byKey.set(key, [...((!replaces && byKey.get(key)) || []), finderOf(tree)(node)]);
      }
    }
    return [...byKey.values()].flat();
  }

  const inDeclaration = remembering((section: UsedSection) =>
    remembering((key: string): Found => {
      const backing = textAt(project[section].get(key), 'environment') ?? '';
      const written = project.deployed.flatMap(({ document: { tree, root } }) =>
        finderOf(tree)(tree.get(root, section, key)),
      );
      return names.has(backing) ? [backing, ...written] : written;
    }),
  );

  const uses = [...project.services].flatMap(([service, settings]) => {
    const declared = USED_SECTIONS.flatMap((section) => keysUsed(settings, section).map(inDeclaration(section)));
    const places = [...inSettings(project.definitions.get(service) ?? []), ...declared];
    return places.flatMap((found) => (found.length > 0 ? { found, service } : []));
  });
  return [...groupBy(uses, ({ found }) => found)].flatMap(([found, users]) => {
    const sharers = new Set(users.map(({ service }) => service));
    const [service = ''] = sharers;
    return found.map((name) => ({ name, service, sharers }));
  });
}

/** The keys of a top-level section that a service refers to. */
export function keysUsed(service: Mapping, section: UsedSection): string[] {
  if (section === 'networks') return Object.keys(mappingOf(service.networks));
  return listOf(service[section])
    .filter((each) => section !== 'volumes' || textAt(each, 'type') === 'volume')
    .flatMap((each) => textAt(each, 'source') ?? []);
}

/** Finds those of `names` that are mentioned at or under a node, what it merges in included. */
function nameFinder(tree: Tree, names: ReadonlySet<string>): (node: Node | undefined) => Found {
  const find = remembering((node: Node | undefined): Found => {
    if (isScalar(node)) return referencedNames(tree.text(node) ?? '').filter((name) => names.has(name));
    const parts = isMap(node) ? node.items.map(({ value }) => value) : tree.items(node);
    const found = parts.map((part) => find(tree.resolve(part))).filter(({ length }) => length > 0);
    return found.length > 1 ? [...new Set(found.flat())] : (found[0] ?? []);
  });
  return find;
}
