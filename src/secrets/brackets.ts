/** Finds secrets in a list or a map that is written in brackets: JSON, flow YAML, TOML, Python and PHP. */
import type { Policy, Span } from './mask.ts';
import { isHarmless } from './names.ts';
import { shownPart } from './plain.ts';
import { holdingOf, holdsSecretData, isHiddenValue, isPublicName, isValueField, NAME_FIELDS } from './rules.ts';

const LONGEST = 20_000;
/** A mask or a reference, a bracket, or a string or a word with the separator that makes it a key. */
const TOKEN =
  /\[REDACTED\uE000?\]|\$\{[^{}\n]{0,200}\}|([[{])|([\]}])|(?:(\\?["'])((?:(?!\3)(?:\\.|[^\\\n])){0,4000})\3|([^\s"'\\,:=[\]{}]+(?:=+(?=[\s,\]}])|:(?![\s"'[{])[^\s"'\\,[\]{}]*)?))([ \t]{0,40}(?::|=>?))?/g;

interface Leaf {
  value: string;
  /** Its own key. An item of a list has none. */
  key: string | undefined;
  /** The last name that a field gave, to which a `value` belongs. */
  named: string;
  /** The key of the list or map that it is in. */
  parent: string;
  /** How many maps it is in. */
  depth: number;
}

/**
 * Adds the spans of the secrets in the brackets that open at `at` under `name`, and returns where it stopped reading.
 * The name `data` is a Secret's.
 */
export function bracketedSecrets(text: string, at: number, name: string, policy: Policy, spans: Span[]): number {
  const part = text.slice(at, at + LONGEST);
  const open: string[] = [];
  const parents: string[] = [];
  const found: Span[] = [];
  let [named, depth] = ['', 0];
  let key: string | undefined;
  for (const match of part.matchAll(TOKEN)) {
    const [token, opening, closing, quote = '', quoted, word, separator] = match;
    const value = quoted ?? word;
    if (opening) {
      open.push(opening);
      parents.push(key ?? '');
      if (opening === '{') depth++;
    } else if (closing) {
      parents.pop();
      if (open.pop() === '{') depth--;
    }
    if (open.length === 0) {
      for (const span of found) spans.push(span);
      return at + match.index + token.length;
    }
    if (value !== undefined && !separator) {
      if (NAME_FIELDS.includes(key ?? '')) named = value;
      const end = at + match.index + quote.length + value.length;
      const length = secretLength(name, { value, key, named, parent: parents.at(-1) ?? '', depth }, policy);
      if (length > 0) found.push([end - length, end]);
    }
    key = separator ? value : undefined;
  }
  // Brackets that never close hold a sentence, or a log's next lines.
  return at + part.length;
}

/** How much of the end of a value is secret. */
function secretLength(name: string, leaf: Leaf, policy: Policy): number {
  const { value, key, parent, depth } = leaf;
  const isData = name === 'data' || (parent === 'data' && depth === 2 && holdsSecretData('', name));
  const holding = isData ? 'secrets' : holdingOf(name);
  if (holding === 'variables') return variableLength(name, leaf, policy);
  if (isHarmless(value)) return 0;
  if (holding === 'secrets') return isHiddenValue(key ?? name, value, holding) ? value.length : 0;
  if (depth === 0) return isHiddenValue(name, value) ? value.length : 0;
  const isOwn = holding ? depth === 1 && key !== undefined : depth === 1 && isValueField(key ?? '');
  return isOwn && isHiddenValue(holding ? (key ?? '') : name, value, holding) ? value.length : 0;
}

function variableLength(name: string, { value, key, named, depth }: Leaf, policy: Policy): number {
  if (depth > 1 || NAME_FIELDS.includes(key ?? '')) return 0;
  const entry = key === undefined ? /^([\w.-]+)=(.*)$/.exec(value) : undefined;
  const [variable, own] = entry ? entry.slice(1) : [isValueField(key ?? '') ? named : key, value];
  if (!variable || !own || isPublicName(variable) || /^(?:\[REDACTED|\$[({]\w+[)}]$|null$)/.test(own)) return 0;
  // An environment may as well be a host or a stage, whose fields are no variables.
  if (/environment$/i.test(name) && !/^[A-Z][A-Z0-9_]+$/.test(variable)) return 0;
  const shown = shownPart(variable, own, policy);
  return shown === own ? 0 : own.length;
}
