// How two stacks differ in what they resolve to, however each is written.

import { isDeepStrictEqual } from 'node:util';
import type { Values } from './interpolation.ts';
import { referencedNames, UNKNOWN } from './interpolation.ts';
import { containerEnvironments, objectsByName, storedValues } from './manifest-parts.ts';
import { resolvedServices } from './resolved.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

/** The names of two collections, sorted by how they compare. */
export interface Marks {
  readonly different: string[];
  readonly onlyFirst: string[];
  readonly onlySecond: string[];
  /** The value is kept where we cannot see it. */
  readonly unknown: string[];
  readonly equal: string[];
}

export type Both<T> = readonly [T, T];
type Entries = ReadonlyMap<string, unknown>;

export function marksOf([first, second]: Both<Entries>): Marks {
  const marks: Marks = { different: [], onlyFirst: [], onlySecond: [], unknown: [], equal: [] };
  const markOf = (name: string): keyof Marks => {
    const values = [first.get(name), second.get(name)];
    if (!second.has(name)) return 'onlyFirst';
    if (!first.has(name)) return 'onlySecond';
    if (values.some((value) => typeof value === 'string' && value.includes(UNKNOWN))) return 'unknown';
    return isDeepStrictEqual(values[0], values[1]) ? 'equal' : 'different';
  };
  for (const name of new Set([...first.keys(), ...second.keys()])) marks[markOf(name)].push(name);
  return marks;
}

export const differs = ({ different, onlyFirst, onlySecond }: Marks): boolean =>
  different.length + onlyFirst.length + onlySecond.length > 0;

/** What a stack is compared by. Each collection has a title. */
export interface Contents {
  /** Variables, environments and the like: their values are hidden. */
  readonly values: ReadonlyMap<string, Values>;
  readonly settings: ReadonlyMap<string, Entries>;
}

export function contentsOf(source: StackSource): Contents {
  if (source.type === 'kubernetes') {
    const tree = readTree(source.file);
    const environments = Array.from(
      containerEnvironments(tree),
      ([name, values]) => [`environment of ${name}`, values] as const,
    );
    const objects = new Map(Array.from(objectsByName(tree).keys(), (name) => [name, true]));
    return { values: new Map([...environments, ...storedValues(tree)]), settings: new Map([['objects', objects]]) };
  }
  const environments = Array.from(
    resolvedServices(withUnseenVariables(source)),
    ([name, { environment }]) => [`environment of ${name}`, environment] as const,
  );
  const settings = Array.from(resolvedServices(source), ([name, { settings, declarations }]): [string, Entries] => {
    const own = [...settings].filter(([key]) => key !== 'image');
    return [`settings of ${name}`, new Map([...own, ...declarations])];
  });
  return { values: new Map([['variables', variableValues(source)], ...environments]), settings: new Map(settings) };
}

/** A `.env` in the repository may give any variable that the stack does not. */
function withUnseenVariables(source: StackSource): StackSource {
  if (!source.isFileFixed || source.type !== 'compose') return source;
  const names = readTree(source.file).templates.flatMap(({ text }) => referencedNames(text));
  return { ...source, variables: [...names.map((name) => ({ name, value: UNKNOWN })), ...(source.variables ?? [])] };
}

/** The collections that both have, side by side. */
export function inBoth<T>([first, second]: Both<ReadonlyMap<string, T>>): [string, Both<T>][] {
  return [...first].flatMap(([title, ours]): [string, Both<T>][] => {
    const theirs = second.get(title);
    return theirs === undefined ? [] : [[title, [ours, theirs]]];
  });
}

export const forBoth = <T, U>([first, second]: Both<T>, map: (each: T) => U): Both<U> => [map(first), map(second)];
