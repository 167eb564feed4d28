// A Compose file as plain values, with its variables filled in. Every scalar is text, as it was written.

import { isMap, isSeq } from 'yaml';
import { refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import type { Values } from './interpolation.ts';
import { interpolate } from './interpolation.ts';
import { readTree } from './tree.ts';

export type Plain = string | null | readonly Plain[] | Mapping;
export interface Mapping {
  readonly [key: string]: Plain | undefined;
}

/** How a value that is merged over another is marked: `!reset` drops both, and `!override` drops the other. */
export const MERGE_TAGS = Symbol('merge tags');
export type Tagged = Mapping & { readonly [MERGE_TAGS]?: ReadonlyMap<string, string> };

const MOST_VALUES = 1_000_000;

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

/** One mapping for each document of the file. */
export function plainDocuments(file: string, values: Values): Mapping[] {
  const tree = readTree(file);
  let count = 0;
  const plain = (given: unknown): Plain => {
    if (++count > MOST_VALUES)
      refuse(`The file's aliases expand to more than ${MOST_VALUES} values.`, 'Nest fewer anchors in one another.');
    const node = tree.resolve(given);
    if (isSeq(node)) return node.items.map(plain);
    if (!isMap(node)) {
      const text = tree.text(node);
      return text === undefined ? null : interpolate(text, values);
    }
    const entries = [...tree.entries(node)];
    const tags = entries.flatMap(([key, { value }]) => {
      const tag = tree.resolve(value)?.tag;
      return tag ? [[key, tag] as const] : [];
    });
    const mapping = Object.fromEntries(entries.map(([key, { value }]) => [key, plain(value)]));
    return tags.length > 0 ? Object.assign(mapping, { [MERGE_TAGS]: new Map(tags) }) : mapping;
  };
  return tree.roots.map((root) => mappingOf(plain(root)));
}
