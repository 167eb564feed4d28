// A Compose file as plain values, with its variables filled in. Every scalar is text, as it was written.

import { isMap, isSeq, type Node } from 'yaml';
import { sum } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import type { Lookup } from './interpolation.ts';
import { interpolate } from './interpolation.ts';
import { remembering } from './remembering.ts';
import { readTree, type Tree } from './tree.ts';

export type Plain = string | null | readonly Plain[] | Mapping;
export interface Mapping {
  readonly [key: string]: Plain | undefined;
}

/** How a value that is merged over another is marked: `!reset` drops both, and `!override` drops the other. */
export const MERGE_TAGS = Symbol('merge tags');
export type Tagged = Mapping & { readonly [MERGE_TAGS]?: ReadonlyMap<string, string> };

const MOST_VALUES = 10_000_000;
const LARGE = 50;

export const isMapping = (value: Plain | undefined): value is Mapping => isRecord(value);
export const mappingOf = (value: Plain | undefined): Mapping => (isMapping(value) ? value : {});
export const listOf = (value: Plain | undefined): readonly Plain[] =>
  Array.isArray(value) ? value : value === null || value === undefined ? [] : [value];

/** The text under these keys. Undefined where there is none, or it is empty. */
export function textAt(value: Plain | undefined, ...keys: string[]): string | undefined {
  const found = keys.reduce((parent, key) => mappingOf(parent)[key], value);
  return (typeof found === 'string' && found) || undefined;
}

export const isOn = (value: Plain | undefined, ...keys: string[]): boolean =>
  /^(true|yes|on|y)$/i.test(textAt(value, ...keys) ?? '');

/** A mapping that is made when it is first read, since thousands of services may each add to one shared environment. */
export function lazily(make: () => Mapping): Mapping {
  let made: Mapping | undefined;
  const mapping = (): Mapping => (made ??= make());
  return new Proxy(
    {},
    {
      get: (_, key) => Reflect.get(mapping(), key),
      has: (_, key) => Reflect.has(mapping(), key),
      ownKeys: () => Reflect.ownKeys(mapping()),
      getOwnPropertyDescriptor: (_, key) => Reflect.getOwnPropertyDescriptor(mapping(), key),
    },
  );
}

/** One mapping for each document of the file. What an anchor holds is shared, not copied: never change a value. */
export function plainDocuments(file: string, values: Lookup): Mapping[] {
  const tree = readTree(file);
  refuseEndless(tree);
  const plain = remembering((node: Node | undefined): Plain => {
    if (node?.tag === '!reset') return null;
    if (isSeq(node)) return node.items.map((item) => plain(tree.resolve(item)));
    if (!isMap(node)) {
      const text = tree.text(node);
      return text === undefined ? null : interpolate(text, values);
    }
    const isLarge = tree.layers(node).some(({ size }, index) => index > 0 && size > LARGE);
    return isLarge ? lazily(() => plainMapping(node)) : plainMapping(node);
  });
  const plainMapping = (node: Node): Mapping => {
    const entries = Array.from(tree.entries(node), ([key, { value }]) => [key, tree.resolve(value)] as const);
    const tags = entries.flatMap(([key, value]) => (value?.tag ? [[key, value.tag] as const] : []));
    const mapping = Object.fromEntries(entries.map(([key, value]) => [key, plain(value)]));
    return tags.length > 0 ? Object.assign(mapping, { [MERGE_TAGS]: new Map(tags) }) : mapping;
  };
  return tree.roots.map((root) => mappingOf(plain(root)));
}

/** Whoever walks the plain values meets a shared one each time that it is used. */
function refuseEndless(tree: Tree): void {
  const sizeOf = remembering((node: Node | undefined): number => {
    const parts = isMap(node) ? node.items.map(({ value }) => value) : tree.items(node);
    return 1 + sum(parts.map((part) => sizeOf(tree.resolve(part))));
  });
  if (sum(tree.roots.map(sizeOf)) > MOST_VALUES)
    refuse(`The file's aliases expand to more than ${MOST_VALUES} values.`, 'Nest fewer anchors in one another.');
}
