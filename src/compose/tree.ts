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
import { parseYaml } from '../base/yaml.ts';

/** Something wrong with a file. `line` is apart, so that the same problem is recognised after lines have moved. */
export interface Problem {
  text: string;
  line?: number;
}

const trees = new WeakMap<object, Tree>();

export function readTree(file: string): Tree {
  const documents = parseYaml(file);
  const tree = trees.get(documents) ?? new Tree(file, documents);
  trees.set(documents, tree);
  return tree;
}

/** A parsed file, read through its aliases and merge keys without expanding them, so every node keeps its position. */
export class Tree {
  readonly roots: Node[];
  readonly problems: Problem[] = [];
  /** Each string value that holds a `$`. */
  readonly templates: { text: string; node: Node }[] = [];
  /** The map or list in which each pair or item is written. */
  readonly holders = new Map<unknown, YAMLMap | YAMLSeq>();
  private readonly targets = new Map<Alias, Node>();
  private readonly merged = new Map<Node, Map<string, Pair>>();

  constructor(
    readonly file: string,
    documents: ReturnType<typeof parseYaml>,
  ) {
    for (const { errors, contents } of documents) {
      const [error] = errors;
      if (error)
        this.problems.push({ text: `invalid YAML (${describe(error.code)})`, line: this.lineAt(error.pos[0]) });
      this.index(contents, new Map());
    }
    this.roots = documents.flatMap(({ contents }) => (contents && !isEmpty(contents) ? contents : []));
  }

  resolve(node: unknown): Node | undefined {
    if (isAlias(node)) return this.targets.get(node);
    return isNode(node) ? node : undefined;
  }

  /** A map's own pairs and those it merges in. */
  entries(node: unknown): ReadonlyMap<string, Pair> {
    const map = this.resolve(node);
    if (!isMap(map)) return new Map();
    const known = this.merged.get(map);
    if (known) return known;
    const entries = new Map(
      map.items.filter((pair) => !isMerge(pair)).map((pair) => [this.text(pair.key) ?? '', pair]),
    );
    for (const { value } of map.items.filter(isMerge))
      for (const source of isSeq(value) ? value.items : [value])
        for (const [key, pair] of this.entries(source)) if (!entries.has(key)) entries.set(key, pair);
    this.merged.set(map, entries);
    return entries;
  }

  items(node: unknown): unknown[] {
    const list = this.resolve(node);
    return isSeq(list) ? list.items : [];
  }

  get(node: unknown, ...keys: string[]): Node | undefined {
    return keys.reduce((parent, key) => this.resolve(this.entries(parent).get(key)?.value), this.resolve(node));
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
    return this.file.slice(0, offset).split('\n').length;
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
          if (keys.has(item.key.source)) this.report(`the key ${item.key.source} appears twice`, item.key);
          keys.add(item.key.source);
          if (item.key.anchor) anchors.set(item.key.anchor, item.key);
        }
        this.holders.set(item, node);
        this.index(isPair(item) ? item.value : item, anchors);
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

function isEmpty(node: Node): boolean {
  return isScalar(node) && node.value === null;
}

/** The parser's own message may quote the line, which may hold a secret. */
function describe(code: string): string {
  const causes: Record<string, string> = {
    BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " that needs quotes',
    MISSING_CHAR: 'a missing quote, colon or dash',
    MULTILINE_IMPLICIT_KEY: 'a missing colon, or wrong indentation',
    BAD_INDENT: 'wrong indentation, or an unclosed bracket',
    DUPLICATE_KEY: 'a key appears twice',
  };
  return causes[code] ?? code.toLowerCase().replaceAll('_', ' ');
}
