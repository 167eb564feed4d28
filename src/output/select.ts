import jmespath from 'jmespath';
import { messageOf, refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { copiesMade, type Node } from './expression.ts';
import { some } from './format.ts';

// The library exports its parser and lexer, but its typings do not.
const library = jmespath as typeof jmespath & {
  compile(expression: string): Node;
  tokenize(expression: string): { type: string; value: unknown; start: number }[];
};

const MAX_LENGTH = 2000;
const MAX_COPIES = 32;

/** Evaluates a JMESPath expression on what `mask` makes of the value. `hint` explains a result that holds only nulls. */
export function select(
  value: unknown,
  expression: string,
  mask: (value: unknown) => unknown,
): { value: unknown; hint?: string } {
  if (expression.length > MAX_LENGTH) refuse(`select is longer than ${MAX_LENGTH} characters.`, 'Shorten it.');
  const tree = attempt(expression, 'does not parse', () => library.compile(expression));
  if (copiesMade(tree) > MAX_COPIES) {
    refuse(`select could copy the data more than ${MAX_COPIES} times.`, 'Name each field once.');
  }
  const masked = mask(value);
  const selected: unknown = attempt(expression, 'failed', () => library.search(masked, sortingNumbers(expression)));
  return {
    value: selected ?? null,
    hint: onlyNulls(selected) ? explainNulls(mask(sampleOf(value)), expression) : undefined,
  };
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

/** Enough of the data to name its keys. */
function sampleOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.slice(0, 50);
  return isRecord(value) && Array.isArray(value.items) ? { ...value, items: sampleOf(value.items) } : value;
}

function explainNulls(input: unknown, expression: string): string {
  const dotted = dottedKeyIn(input, expression, 6);
  if (dotted) return `select found nothing. The key ${dotted} has dots or dashes, so it must be quoted: "${dotted}".`;
  const sample = Array.isArray(input) ? input[0] : input;
  const keys = isRecord(sample) ? some(Object.keys(sample), 40) : 'none';
  const rows =
    isRecord(input) && Array.isArray(input.items) && isRecord(input.items[0]) ? Object.keys(input.items[0]) : undefined;
  if (Array.isArray(input))
    return `select found nothing in an array${input.length > 0 ? ` whose items have the keys: ${keys}` : ' that is empty'}.`;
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
