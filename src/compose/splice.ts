import { isAlias, isMap, isNode, isPair, isScalar, isSeq, type Node, type YAMLMap, type YAMLSeq } from 'yaml';
import { isMerge, type Tree } from './tree.ts';

/** A replacement of part of a file. Writing YAML back from its parsed form would reformat everything else. */
export interface Splice {
  start: number;
  end: number;
  text: string;
}

const YAML_WORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
/** Characters that JSON leaves as they are and YAML does not allow, or takes for line breaks. */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function applySplices(file: string, splices: Splice[]): string {
  let position = 0;
  let result = '';
  for (const { start, end, text } of splices.toSorted((a, b) => a.start - b.start)) {
    if (start < position) continue;
    result += file.slice(position, start) + text;
    position = end;
  }
  return result + file.slice(position);
}

export function lineBreakOf(file: string): string {
  return file.includes('\r\n') ? '\r\n' : '\n';
}

/** `value` as a YAML string on one line, in the style of `like` when that style can hold it. */
export function scalarSource(value: string, like?: Node): string {
  const style = isScalar(like) ? like.type : value.includes(':') ? 'QUOTE_DOUBLE' : 'PLAIN';
  const quoted = JSON.stringify(value).replace(
    UNPRINTABLE,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  if (style === 'QUOTE_SINGLE' && !quoted.includes('\\')) return `'${value.replaceAll("'", "''")}'`;
  // Only a plain scalar that held braces is known to be outside a flow collection, where they would end it.
  const allowed = isScalar(like) && like.source?.includes('{') ? /^[\w$][\w./:@=+${}-]*$/ : /^[\w/][\w./:@=+-]*$/;
  const isText = /^[A-Za-z$]|\//.test(value) && !YAML_WORD.test(value) && !value.endsWith(':');
  return style === 'PLAIN' && isText && allowed.test(value) ? value : quoted;
}

export function replaceNode(file: string, node: Node, text: string): Splice {
  const [start, end] = span(file, node);
  if (start === end)
    return { start, end, text: `${file[start - 1] === ' ' ? '' : ' '}${text}${file[end] === '#' ? ' ' : ''}` };
  const headerComment = /^[|>]\S*([ \t]+#[^\r\n]*)/.exec(file.slice(start, end))?.[1] ?? '';
  return { start, end, text: text + headerComment };
}

/** Adds `key: value` after the merge key, because older YAML parsers let the later of the two win. */
export function insertOverride(file: string, map: YAMLMap, pair: string): Splice {
  const merge = map.items.findLast(isMerge);
  const [, end] = span(file, merge);
  if (map.flow) return { start: end, end, text: `, ${pair}` };
  const [start] = span(file, merge);
  const at = lineEnd(file, end);
  return { start: at, end: at, text: `${lineBreakOf(file)}${' '.repeat(start - lineStart(file, start))}${pair}` };
}

/** Adds entries at the end of a map or list; to a block one, a line for each. */
export function append(file: string, collection: YAMLMap | YAMLSeq, entries: readonly string[]): Splice {
  const last = collection.items.at(-1);
  const [start, end] = span(file, last ?? collection);
  if (!last) return { start: start + 1, end: start + 1, text: entries.join(', ') };
  if (collection.flow) return { start: end, end, text: `, ${entries.join(', ')}` };
  const first = isSeq(collection) ? file.lastIndexOf('-', start - 1) : start;
  const lead = lineBreakOf(file) + ' '.repeat(first - lineStart(file, first)) + (isSeq(collection) ? '- ' : '');
  const at = lineEnd(file, end);
  return { start: at, end: at, text: lead + entries.join(lead) };
}

/** Removes entries with their lines. A collection left with none becomes an empty one, because null is not allowed. */
export function removeItems(file: string, collection: YAMLMap | YAMLSeq, doomed: ReadonlySet<unknown>): Splice[] {
  const items: unknown[] = collection.items;
  const isEmptied = items.every((item) => doomed.has(item));
  return items.flatMap((item, index) => {
    if (!doomed.has(item)) return [];
    const [start, end] = span(file, item);
    const next = items[index + 1];
    if (collection.flow) return { start, end: next ? span(file, next)[0] : end, text: '' };
    const first = lineStart(file, isSeq(collection) ? file.lastIndexOf('-', start - 1) : start);
    const last = lineEnd(file, end);
    const indent = /^ */.exec(file.slice(first, start))?.[0];
    if (isEmptied && !next)
      return { start: first, end: last, text: isSeq(collection) ? `${indent}  []` : `${indent}{}` };
    return { start: first, end: file.indexOf('\n', last) + 1 || file.length, text: '' };
  });
}

/** A node written again on one line. */
export function flowCopy(tree: Tree, node: unknown): string {
  if (isAlias(node)) return `*${node.source}`;
  if (isPair(node)) return `${isMerge(node) ? '<<' : flowCopy(tree, node.key)}: ${flowCopy(tree, node.value)}`;
  if (isMap(node)) return `{ ${node.items.map((pair) => flowCopy(tree, pair)).join(', ')} }`;
  if (isSeq(node)) return `[${node.items.map((item) => flowCopy(tree, item)).join(', ')}]`;
  if (isScalar(node) && typeof node.value === 'string') return scalarSource(node.value);
  return tree.text(node) ?? 'null';
}

/** Where a node or a pair is written, without the line break that ends a block. */
export function span(file: string, item: unknown): [number, number] {
  if (isPair(item)) return [span(file, item.key)[0], span(file, item.value ?? item.key)[1]];
  const [start = 0, end = 0] = (isNode(item) && item.range) || [];
  // A block collection's range runs on over the comments that follow it.
  if ((isMap(item) || isSeq(item)) && !item.flow) return [start, span(file, item.items.at(-1))[1]];
  return [start, start + file.slice(start, end).trimEnd().length];
}

export function lineStart(file: string, offset: number): number {
  // A byte-order mark is no indentation.
  return file.lastIndexOf('\n', offset - 1) + 1 || Number(file.startsWith('\uFEFF'));
}

export function lineEnd(file: string, offset: number): number {
  const end = file.indexOf('\n', offset);
  if (end < 0) return file.length;
  return file[end - 1] === '\r' ? end - 1 : end;
}
