// What a JMESPath syntax tree tells before it runs: how much it can produce.

import { refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';

export interface Node {
  type: string;
  name?: string;
  value?: unknown;
  children?: (Node | null)[];
}

const MAX_SEPARATOR = 20;

const childrenOf = (node: Node): Node[] =>
  node.type === 'KeyValuePair'
    ? [node.value as Node]
    : (node.children ?? []).filter((child): child is Node => isRecord(child));

/** An upper bound on how often the expression can repeat its input. It also refuses what the library gets wrong. */
export function copiesMade(node: Node): number {
  if ((node.type === 'Field' || node.type === 'KeyValuePair') && (node.name ?? '') in Object.prototype) {
    refuse(`select cannot use the key "${node.name}".`, 'Select the object that holds it.');
  }
  const children = childrenOf(node);
  const copies = children.map(copiesMade);
  const product = copies.reduce((all, each) => all * each, 1);
  if (node.type === 'Function' && node.name === 'join') {
    const separator = children[0]?.type === 'Literal' ? String(children[0].value) : undefined;
    if (separator === undefined || separator.length > MAX_SEPARATOR) {
      refuse(
        `join needs a literal separator of at most ${MAX_SEPARATOR} characters.`,
        "Write it as join(', ', names).",
      );
    }
  }
  // Each round of to_string doubles the backslashes.
  if (node.type === 'Function') return node.name === 'to_string' ? 2 * product : product;
  if (!node.type.startsWith('MultiSelect')) return product;
  // Branches add up only where they read the same part of the input.
  const paths = children.map(leadingPath);
  const overlapping = (path: string): number =>
    paths.reduce((sum, other, index) => sum + (path.startsWith(other) ? (copies[index] ?? 0) : 0), 0);
  return Math.max(...paths.map(overlapping));
}

/** The fields that an expression steps through before anything else, such as "metadata.name.". */
function leadingPath(node: Node): string {
  if (node.type === 'Field') return `${node.name}.`;
  const [first, second] = childrenOf(node);
  if (!first || /^(MultiSelect|Function|OrExpression|AndExpression)/.test(node.type)) return '';
  const isPlain = (each: Node): boolean =>
    each.type === 'Field' || (each.type === 'Subexpression' && childrenOf(each).every(isPlain));
  return leadingPath(first) + (node.type === 'Subexpression' && second && isPlain(first) ? leadingPath(second) : '');
}
