// What a JMESPath syntax tree tells before it runs: how much it can produce, and what it can see.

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

/** The fields of a value that can affect the result, looking through arrays. */
type Need = 'all' | ReadonlyMap<string, Need>;

function both(a: Need, b: Need): Need {
  if (a === 'all' || b === 'all') return 'all';
  const merged = new Map(a);
  for (const [key, need] of b) merged.set(key, both(need, a.get(key) ?? new Map()));
  return merged;
}

/** What `node` needs of its input, given what is needed of its output. */
function needOf(node: Node | undefined, output: Need): Need {
  if (!node) return 'all';
  const children = childrenOf(node);
  const [left, right, condition] = children;
  switch (node.type) {
    case 'Field':
      return new Map([[node.name ?? '', output]]);
    case 'Identity':
    case 'Current':
    case 'Index':
    case 'Slice':
      return output;
    case 'Flatten':
      return needOf(left, output);
    case 'Subexpression':
    case 'IndexExpression':
    case 'Projection':
    case 'Pipe':
      return needOf(left, needOf(right, output));
    case 'FilterProjection':
      return needOf(left, both(needOf(right, output), needOf(condition, 'all')));
    default:
      return children.map((child) => needOf(child, 'all')).reduce(both, new Map());
  }
}

// The bulk of Docker's lists. Unlike variables or a kind, none of these tells masking what to hide in another field.
const SELF_CONTAINED = new Set([
  'Id',
  'ImageID',
  'Labels',
  'Mounts',
  'Ports',
  'NetworkSettings',
  'HostConfig',
  'GraphDriver',
]);

/** Drops bulky fields that the expression cannot see, since masking them would be most of a large call's time. */
export function withoutUnread(value: unknown, tree: Node): unknown {
  return prune(value, needOf(tree, 'all'));
}

function prune(value: unknown, need: Need): unknown {
  if (need === 'all') return value;
  if (Array.isArray(value)) return value.map((item) => prune(item, need));
  if (!isRecord(value) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const kept: Record<string, unknown> = {};
  for (const key in value) {
    const inner = need.get(key);
    if (inner) kept[key] = prune(value[key], inner);
    else if (!SELF_CONTAINED.has(key) && key !== '__proto__') kept[key] = value[key];
  }
  return kept;
}
