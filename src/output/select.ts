import jmespath from 'jmespath';
import { isRecord } from '../json.ts';
import { messageOf, refuse } from '../tool/errors.ts';
import { some } from './format.ts';

interface Node {
  type: string;
  name?: string;
  value?: unknown;
  children?: (Node | null)[];
}

// The library exports its parser and lexer, but its typings do not.
const library = jmespath as typeof jmespath & {
  compile(expression: string): Node;
  tokenize(expression: string): { type: string; value: unknown; start: number }[];
};

const MAX_LENGTH = 2000;
const MAX_COPIES = 32;
const MAX_SEPARATOR = 20;

/** Evaluates a JMESPath expression. `hint` explains a result that holds only nulls. */
export function select(value: unknown, expression: string): { value: unknown; hint?: string } {
  if (expression.length > MAX_LENGTH) refuse(`select is longer than ${MAX_LENGTH} characters.`, 'Shorten it.');
  const tree = attempt(expression, 'does not parse', () => library.compile(expression));
  if (copiesMade(tree) > MAX_COPIES) {
    refuse(`select could copy the data more than ${MAX_COPIES} times.`, 'Name each field once.');
  }
  const selected: unknown = attempt(expression, 'failed', () => library.search(value, sortingNumbers(expression)));
  return { value: selected ?? null, hint: onlyNulls(selected) ? explainNulls(value, expression) : undefined };
}

function attempt<T>(expression: string, failure: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    return refuse(`select ${failure}: ${messageOf(error).slice(0, 200)}.`, adviceFor(expression, messageOf(error)));
  }
}

function adviceFor(expression: string, error: string): string {
  if (expression.includes('\\"')) return 'Its quotes are escaped twice: write Labels."a.b", with no backslashes.';
  if (error.includes('TypeError'))
    return "A field is missing or of another type in some rows: guard it, as in contains(name || '', 'x').";
  if (expression.includes('`')) return "Backticks hold JSON, such as `5` or `true`. Write text as 'text'.";
  if (/[=<>]\s*-?\d/.test(expression)) return 'Numbers go in backticks, as in [?restarts > `0`].';
  return `Quote a key that has dots or dashes, as in Labels."a.b-c", and text as 'text'. The guide's topic "select" has recipes.`;
}

const childrenOf = (node: Node): Node[] =>
  node.type === 'KeyValuePair'
    ? [node.value as Node]
    : (node.children ?? []).filter((child): child is Node => isRecord(child));

/** An upper bound on how often the expression can repeat its input. It also refuses what the library gets wrong. */
function copiesMade(node: Node): number {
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

/** The library's sort() orders numbers as text, and its sort_by() does not. */
function sortingNumbers(expression: string): string {
  const open: boolean[] = [];
  const insertions: [number, string][] = [];
  const tokens = library.tokenize(expression);
  for (const [index, token] of tokens.entries()) {
    if (token.type === 'Lparen') {
      const name = tokens[index - 1];
      const isSort = name?.type === 'UnquotedIdentifier' && name.value === 'sort';
      if (isSort) insertions.push([name.start + 'sort'.length, '_by']);
      open.push(isSort);
    } else if (token.type === 'Rparen' && open.pop()) insertions.push([token.start, ', &@']);
  }
  return insertions.reduceRight((text, [at, added]) => text.slice(0, at) + added + text.slice(at), expression);
}

function onlyNulls(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return value === null || value === undefined;
  return Object.values(value).every(onlyNulls);
}

function explainNulls(input: unknown, expression: string): string {
  const dotted = dottedKeyIn(input, expression, 6);
  if (dotted) return `select found nothing. The key ${dotted} has dots or dashes, so it must be quoted: "${dotted}".`;
  const sample = Array.isArray(input) ? input[0] : input;
  const keys = isRecord(sample) ? some(Object.keys(sample), 40) : 'none';
  const rows =
    isRecord(input) && Array.isArray(input.items) && isRecord(input.items[0]) ? Object.keys(input.items[0]) : undefined;
  if (Array.isArray(input))
    return `select found nothing in an array of ${input.length}. Each item has the keys: ${keys}.`;
  return `select found nothing in an object with the keys: ${keys}.${rows ? ` Each of items has: ${some(rows, 20)}.` : ''}`;
}

function dottedKeyIn(value: unknown, expression: string, depth: number): string | undefined {
  if (depth === 0 || typeof value !== 'object' || value === null) return undefined;
  for (const [key, each] of Object.entries(Array.isArray(value) ? value.slice(0, 50) : value)) {
    if (key.includes('.') && expression.includes(key) && !expression.includes(`"${key}"`)) return key;
    const found = dottedKeyIn(each, expression, depth - 1);
    if (found) return found;
  }
  return undefined;
}
