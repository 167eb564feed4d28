// Making parts of a file read as they do in another, while the rest of its text stays.

import { isMap, type Pair, type YAMLMap } from 'yaml';
import type { Splice } from './splice.ts';
import { append, applySplices, flowCopy, lineBreakOf, lineEnd, lineStart, removeItems, span } from './splice.ts';
import type { Tree } from './tree.ts';
import { readTree } from './tree.ts';

/** The keys that lead to a part. No keys stand for the whole map. */
export type KeyPath = readonly string[];

/** Finds the map at which the paths start. */
type Start = (tree: Tree) => unknown;

/** `file` with each part as `donor` has it, or without it. Aliases are copied as written, so check what they now mean. */
export function grafted(file: string, donor: string, paths: readonly KeyPath[], start: Start): string {
  const from = readTree(donor);
  const pass = (text: string, step: 'write' | 'remove'): string => {
    const tree = readTree(text);
    const [map, model] = [start(tree), start(from)];
    return isMap(map) && isMap(model) ? applySplices(text, new Graft(tree, from, step).map(map, model, paths)) : text;
  };
  // A new entry is placed by its neighbours, so they go only afterwards.
  return pass(pass(file, 'write'), 'remove');
}

const isWhole = (paths: readonly KeyPath[]): boolean => paths.some(({ length }) => length === 0);

const below = (paths: readonly KeyPath[], key: string): readonly KeyPath[] =>
  isWhole(paths) ? [[]] : paths.flatMap(([first, ...rest]) => (first === key ? [rest] : []));

const pairsOf = (tree: Tree, map: unknown): Map<string, Pair> =>
  new Map(isMap(map) ? map.items.map((pair) => [tree.text(pair.key) ?? '', pair]) : []);

const columnOf = (file: string, offset: number): number => offset - lineStart(file, offset);

class Graft {
  private readonly lineBreak: string;

  constructor(
    private readonly tree: Tree,
    private readonly donor: Tree,
    private readonly step: 'write' | 'remove',
  ) {
    this.lineBreak = lineBreakOf(tree.file);
  }

  map(map: YAMLMap, model: unknown, paths: readonly KeyPath[]): Splice[] {
    const [ours, theirs] = [pairsOf(this.tree, map), pairsOf(this.donor, model)];
    const chosen = (pairs: Map<string, Pair>): [string, Pair][] =>
      [...pairs].filter(([key]) => below(paths, key).length > 0);
    const doomed = new Set<Pair>();
    const changes = chosen(ours).flatMap(([key, pair]) => {
      const [other, inner] = [theirs.get(key), below(paths, key)];
      const { value } = pair;
      if (isMap(value) && value.items.length > 0 && (!isWhole(inner) || isAlike(value, other?.value))) {
        const isEmptied =
          !other && [...pairsOf(this.tree, value).keys()].every((each) => below(inner, each).length > 0);
        if (!isEmptied) return this.map(value, other?.value, inner);
      } else if (other) return this.step === 'write' ? this.replacement(map, pair, other, inner) : [];
      doomed.add(pair);
      return [];
    });
    if (this.step === 'remove') return [...changes, ...removeItems(this.tree.file, map, doomed)];
    const order = [...theirs.keys()];
    const additions = chosen(theirs).flatMap(([key, pair]) => {
      if (ours.has(key)) return [];
      const previous = order.slice(0, order.indexOf(key)).findLast((each) => ours.has(each));
      return this.addition(map, previous === undefined ? undefined : ours.get(previous), pair, below(paths, key));
    });
    // What is added above the first entry must come before a change that starts at the same place.
    return [...changes, ...additions].sort((a, b) => a.end - b.end);
  }

  private replacement(map: YAMLMap, pair: Pair, other: Pair, paths: readonly KeyPath[]): Splice[] {
    const { file } = this.tree;
    const [start, end] = span(file, pair);
    if (file.slice(start, end) === this.donor.file.slice(...span(this.donor.file, other))) return [];
    const text = this.copy(other, paths, map.flow ? undefined : columnOf(file, start));
    // After a text of several lines, a comment could become part of it.
    return text === undefined ? [] : [{ start, end: text.includes('\n') ? lineEnd(file, end) : end, text }];
  }

  private addition(map: YAMLMap, previous: Pair | undefined, pair: Pair, paths: readonly KeyPath[]): Splice[] {
    const { file } = this.tree;
    const [first] = span(file, map.items[0]);
    const text = this.copy(pair, paths, map.flow ? undefined : columnOf(file, first));
    if (text === undefined) return [];
    if (map.flow) return [append(file, map, [text])];
    const lead = this.lineBreak + ' '.repeat(columnOf(file, first));
    const at = previous ? lineEnd(file, span(file, previous)[1]) : aboveComments(file, first);
    return [{ start: at, end: at, text: previous ? lead + text : text + lead }];
  }

  /** The donor's pair for a key at `column`, or on one line without one. Undefined when it has none of the parts. */
  private copy(pair: Pair, paths: readonly KeyPath[], column: number | undefined): string | undefined {
    const { donor, lineBreak } = this;
    if (!isWhole(paths)) {
      const inner = column === undefined ? undefined : column + 2;
      const parts = [...pairsOf(donor, pair.value)].flatMap(([key, each]) =>
        below(paths, key).length > 0 ? (this.copy(each, below(paths, key), inner) ?? []) : [],
      );
      if (parts.length === 0) return undefined;
      const key = `${flowCopy(donor, pair.key)}:`;
      return inner === undefined
        ? `${key} { ${parts.join(', ')} }`
        : [key, ...parts].join(lineBreak + ' '.repeat(inner));
    }
    if (column === undefined || donor.holders.get(pair)?.flow) return flowCopy(donor, pair);
    const [start, end] = span(donor.file, pair);
    const isLong = donor.file.slice(start, end).includes('\n');
    const indent = new RegExp(`^ {0,${columnOf(donor.file, start)}}`);
    return donor.file
      .slice(start, isLong ? lineEnd(donor.file, end) : end)
      .split(/\r?\n/)
      .map((line, index) => (index === 0 || line === '' ? line : line.replace(indent, ' '.repeat(column))))
      .join(lineBreak);
  }
}

/** Two maps that can be made equal key by key. */
const isAlike = (map: YAMLMap, other: unknown): boolean =>
  isMap(other) && !map.flow && !other.flow && map.anchor === other.anchor && map.tag === other.tag;

/** Where the comments start that stand right above an indented key, which they belong to. */
function aboveComments(file: string, key: number): number {
  const column = columnOf(file, key);
  let start = lineStart(file, key);
  while (column > 0 && start > 1 && file.startsWith(`${' '.repeat(column)}#`, lineStart(file, start - 1)))
    start = lineStart(file, start - 1);
  return start + column;
}
