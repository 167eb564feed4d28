import {
  type Alias,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { DEEPEST, parseYaml } from '../base/yaml.ts';
import { unfolded } from './unfold.ts';

/** Something wrong with a file. `line` is apart, so that the same problem is recognised after lines have moved. */
export interface Problem {
  text: string;
  line?: number;
  /** The file, when it is not the main one. */
  path?: string;
}

/** The pairs that are written in one map. */
export type Layer = ReadonlyMap<string, Pair>;

const trees = new WeakMap<object, Tree>();

export function readTree(file: string): Tree {
  const documents = parseYaml(file);
  const tree = trees.get(documents) ?? lenientTree(file, documents);
  trees.set(documents, tree);
  return tree;
}

function lenientTree(file: string, documents: ReturnType<typeof parseYaml>): Tree {
  const strict = new Tree(file, documents);
  const lenient = strict.problems.length > 0 ? new Tree(file, parseYaml(unfolded(file))) : strict;
  return lenient.problems.length === 0 ? lenient : strict;
}

/** A parsed file, read through its aliases and merge keys without expanding them, so every node keeps its position. */
export class Tree {
  readonly roots: Node[];
  /** Where each document that holds nothing starts. */
  readonly emptyDocuments: number[];
  readonly problems: Problem[] = [];
  /** Each string value that holds a `$`. */
  readonly templates: { text: string; node: Node }[] = [];
  /** The map or list in which each pair or item is written. */
  readonly holders = new Map<unknown, YAMLMap | YAMLSeq>();
  private readonly targets = new Map<Alias, Node>();
  private readonly layered = new Map<Node, readonly Layer[]>();
  private readonly merged = new Map<Node, Layer>();
  private lineStarts?: number[];

  constructor(
    readonly file: string,
    documents: ReturnType<typeof parseYaml>,
  ) {
    for (const { errors, contents } of documents) {
      // Go's parser takes a comment right after a quote or a bracket.
      const error = errors.find(
        ({ code, pos }) => code !== 'MISSING_CHAR' || !/^["'\]}]#$/.test(file.slice(pos[0] - 1, pos[0] + 1)),
      );
      if (error)
        this.problems.push({ text: `invalid YAML (${describe(error.code)})`, line: this.lineAt(error.pos[0]) });
      this.index(contents, new Map());
    }
    this.roots = documents.flatMap(({ contents }) => (contents && !isEmpty(contents) ? contents : []));
    this.emptyDocuments = documents.flatMap(({ contents, range }) => (contents && !isEmpty(contents) ? [] : range[0]));
  }

  resolve(node: unknown): Node | undefined {
    if (isAlias(node)) return this.targets.get(node);
    return isNode(node) ? node : undefined;
  }

  /** A map's own pairs, then those of each map that it merges in. The first to have a key wins. */
  layers(node: unknown): readonly Layer[] {
    const map = this.resolve(node);
    if (!isMap(map)) return [];
    const known = this.layered.get(map);
    if (known) return known;
    const own = new Map(map.items.filter((pair) => !isMerge(pair)).map((pair) => [this.text(pair.key) ?? '', pair]));
    const sources = map.items.filter(isMerge).flatMap(mergedBy);
    const layers = [own, ...new Set(sources.flatMap((source) => this.layers(source)))];
    this.layered.set(map, layers);
    return layers;
  }

  /** A map's own pairs and those it merges in. */
  entries(node: unknown): Layer {
    const map = this.resolve(node);
    const layers = this.layers(map);
    if (!map || layers.length < 2) return layers[0] ?? new Map();
    const known = this.merged.get(map);
    if (known) return known;
    const entries = new Map<string, Pair>();
    for (const layer of layers) for (const [key, pair] of layer) if (!entries.has(key)) entries.set(key, pair);
    this.merged.set(map, entries);
    return entries;
  }

  items(node: unknown): unknown[] {
    const list = this.resolve(node);
    return isSeq(list) ? list.items : [];
  }

  get(node: unknown, ...keys: string[]): Node | undefined {
    return keys.reduce((parent, key) => this.resolve(this.pair(parent, key)?.value), this.resolve(node));
  }

  pair(node: unknown, key: string): Pair | undefined {
    return this.layers(node)
      .find((layer) => layer.has(key))
      ?.get(key);
  }

  /** A scalar as written, so `0755` stays `0755`. Undefined for null and for collections. */
  text(node: unknown, ...keys: string[]): string | undefined {
    const scalar = this.get(node, ...keys);
    return isScalar(scalar) && scalar.value !== null ? (scalar.source ?? String(scalar.value)) : undefined;
  }

  /** The names in a value that may be a scalar, a list or a map, as `depends_on` and `networks` may. */
  names(node: unknown): string[] {
    const listed = [node, ...this.items(node)].flatMap((item) => this.text(item) ?? []);
    return [...listed, ...this.entries(node).keys()];
  }

  /** Every scalar value at or under a node. A node that is shared is read once. */
  texts(node: unknown): string[] {
    const texts: string[] = [];
    const nodes = new Set([this.resolve(node)]);
    for (const each of nodes) {
      if (isScalar(each)) texts.push(each.source ?? '');
      else if (isCollection(each)) {
        for (const item of this.items(each)) nodes.add(this.resolve(item));
        for (const { value } of this.entries(each).values()) nodes.add(this.resolve(value));
      }
    }
    return texts;
  }

  lineAt(offset = 0): number {
    this.lineStarts ??= [0, ...Array.from(this.file.matchAll(/\n/g), ({ index }) => index + 1)];
    let [low, high] = [1, this.lineStarts.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.lineStarts[middle] ?? 0) <= offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** An anchor counts once its node has ended, so an alias can never contain itself. */
  private index(node: unknown, anchors: Map<string, Node>): void {
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (target) this.targets.set(node, target);
      else this.report('an alias without an anchor before it (quote a value that starts with *)', node);
    } else if (isScalar(node) && typeof node.value === 'string' && node.value.includes('$'))
      this.templates.push({ text: node.value, node });
    else if (isCollection(node)) {
      const keys = new Set<string | undefined>();
      for (const item of node.items) {
        if (isPair(item) && isScalar(item.key)) {
          if (keys.has(item.key.source)) this.report(`the key ${shownKey(item.key.source)} appears twice`, item.key);
          keys.add(item.key.source);
          if (item.key.anchor) anchors.set(item.key.anchor, item.key);
        }
        this.holders.set(item, node);
        this.index(isPair(item) ? item.value : item, anchors);
        if (isPair(item) && isMerge(item) && !mergedBy(item).every((source) => isMap(this.resolve(source))))
          this.report('<< takes a mapping or a list of mappings', this.resolve(item.key) ?? node);
      }
    }
    if (isNode(node) && node.anchor) anchors.set(node.anchor, node);
  }

  private report(text: string, node: Node): void {
    if (this.problems.length < 10) this.problems.push({ text, line: this.lineAt(node.range?.[0]) });
  }
}

export function isMerge({ key }: Pair): boolean {
  return isScalar(key) && key.type === 'PLAIN' && key.source === '<<';
}

const mergedBy = ({ value }: Pair): unknown[] => (isSeq(value) ? value.items : [value]);

/** A stray colon can turn any line into a key, so only one that looks like a name is repeated. */
export const shownKey = (key = ''): string => (/^[\w.<-]{1,64}$/.test(key) ? key : '…');

function isEmpty(node: Node): boolean {
  return isScalar(node) && node.value === null;
}

/** The parser's own message may quote the line, which may hold a secret. */
function describe(code: string): string {
  const causes: Record<string, string> = {
    BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " that needs quotes',
    RESOURCE_EXHAUSTION: `nesting over ${DEEPEST} levels deep`,
    MISSING_CHAR: 'a missing quote, colon or dash',
    MULTILINE_IMPLICIT_KEY: 'a missing colon, or wrong indentation',
    BAD_INDENT: 'wrong indentation, or an unclosed bracket',
    BAD_DQ_ESCAPE: 'a backslash in double quotes: double it, or use single quotes',
    TAB_AS_INDENT: 'a tab as indentation: use spaces',
    DUPLICATE_KEY: 'a key appears twice',
  };
  return causes[code] ?? code.toLowerCase().replaceAll('_', ' ');
}
