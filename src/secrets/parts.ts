/** Cuts a file into the parts that show a mask. Masking, restoring and diffing all work from these. */
import { blankValue, blankVariable } from './blank.ts';
import { type Pair, withVariables } from './concealed.ts';
import { maskArguments, maskEntry, splitEnv } from './env.ts';
import { maskComment } from './lines.ts';
import { containsMask, MASK, type Policy, withConcealed } from './mask.ts';
import { secrecyOf } from './names.ts';
import { outline } from './outline.ts';
import { isDistinctive, ownSecrets } from './own.ts';
import { passwordEntries } from './plain.ts';
import { isEnvKey, isPublicName } from './rules.ts';
import { isBlock, type Spot, scanYaml } from './scan.ts';
import { maskLines, maskText } from './text.ts';

export interface Part {
  start: number;
  end: number;
  /** What is printed in place of the range. */
  shown: string;
  /** The key that it belongs to. */
  path: string;
  /** What it says once masked, free of quotes and indentation. A mask that comes back must say the same. */
  reads: string;
  /** For a YAML scalar, as opposed to a comment or a line of other text. */
  spot?: Spot;
  isComment?: boolean;
  /** For a line of text that is not YAML: the prefix of that text. */
  lineOf?: string;
}

/** How to read a text. A file that comes back is read in the way that the stored one was. */
export interface Reading {
  /** Undefined leaves the text as it is, and lists the parts that already hold a mask. */
  policy: Policy | undefined;
  /** The prefixes of the texts to read line by line even if they are YAML. */
  byLine?: ReadonlySet<string | undefined>;
  /** The path of a text inside a block scalar; empty for the file itself. */
  prefix?: string;
  depth?: number;
}

/** Files inside files are followed this far, and read line by line beyond. */
const DEEPEST = 2;

export function partsOf(original: string, reading: Reading): Part[] {
  // Docker and Kubernetes take a lone carriage return for a line break, and the YAML library does not.
  const text = original.replace(/\r(?!\n)/g, '\n');
  const { policy, byLine, prefix = '', depth = 0 } = reading;
  const spots = byLine?.has(prefix) || depth > DEEPEST ? undefined : scanYaml(text);
  if (!spots) return lineParts(text, policy, prefix);
  const inner = { policy: policy && policyWithin(policy, spots), byLine, prefix, depth };
  const parts = commentParts(text, spots, inner.policy, prefix);
  const commands = new Map<Spot[], Map<Spot, Argument>>();
  const unchanged = new Set<string>();
  for (const spot of spots) {
    const { list, value } = spot;
    if (list && !commands.has(list) && value.startsWith('-')) commands.set(list, argumentsOf(list, inner.policy));
    const argument = list && commands.get(list)?.get(spot);
    // Keys and many values repeat, and free text masks alike wherever it stands.
    const isFreeText = !spot.hide && !argument && !isBlock(spot.style);
    const seen = spot.isKey || value.length < 12 ? value : `${spot.name}\0${value}`;
    if (isFreeText && unchanged.has(seen) && !list) continue;
    const found = scalarParts(text, spot, argument, inner);
    if (isFreeText && found.length === 0) unchanged.add(seen);
    for (const part of found) parts.push(part);
  }
  return parts.sort((a, b) => a.start - b.start);
}

export function splice(text: string, parts: readonly Pick<Part, 'start' | 'end' | 'shown'>[]): string {
  let result = '';
  let copied = 0;
  for (const { start, end, shown } of parts) {
    result += text.slice(copied, start) + shown;
    copied = end;
  }
  return result + text.slice(copied);
}

export const pairsOf = (spots: readonly Spot[]): Pair[] =>
  spots.flatMap(({ hide, name, value }) =>
    hide ? [hide === 'entry' ? splitEnv(value) : ([name, value] as const)] : [],
  );

/** A file blanks its variables by its own structure, and so reads the same whichever containers a call has looked at. */
function policyWithin(policy: Policy, spots: readonly Spot[]): Policy {
  const outer = withVariables(policy, (name) => policy.plain === true && secrecyOf(name) !== undefined);
  return withConcealed(outer, [...secretsOf(spots), ...(policy.plain ? passwordEntries(pairsOf(spots)) : [])]);
}

const ownSecretsOf = new WeakMap<readonly Spot[], string[]>();

/** The file's own passwords, which it may repeat in a command or a comment. */
export function secretsOf(spots: readonly Spot[]): string[] {
  let secrets = ownSecretsOf.get(spots);
  if (!secrets) {
    const named = spots.filter(
      ({ hide, isKey, name }) => !hide && (isKey || /^(?:image|user|(?:container_|host)?name)$/.test(name)),
    );
    secrets = ownSecrets(
      pairsOf(spots).filter(([, value]) => !value.includes(MASK)),
      [...new Set(named.map(({ value }) => value))],
      isDistinctive,
    );
    ownSecretsOf.set(spots, secrets);
  }
  return secrets;
}

interface Argument {
  masked: string;
  /** The flag before it, which is all that tells one masked argument from another. */
  flag: string;
}

function argumentsOf(list: Spot[], policy: Policy | undefined): Map<Spot, Argument> {
  const values = list.map(({ value, hide }) => (hide ? '' : value));
  const masked = policy ? maskArguments(values, policy) : values;
  const flagAt = (index: number): string =>
    masked[index] === MASK && /^-[\w.-]+$/.test(values[index - 1] ?? '') ? `.${values[index - 1]}` : '';
  return new Map(list.map((spot, index) => [spot, { masked: masked[index] ?? '', flag: flagAt(index) }]));
}

function scalarParts(text: string, spot: Spot, argument: Argument | undefined, reading: Reading): Part[] {
  const { policy, prefix = '', depth = 0 } = reading;
  const { start, end, value } = spot;
  const isFile = isBlock(spot.style) && !spot.hide && argument?.masked !== MASK;
  if (isFile) {
    const parts = partsOf(text.slice(start, end), { ...reading, prefix: `${prefix}${spot.path}: `, depth: depth + 1 });
    return parts.map((part) => ({ ...part, start: part.start + start, end: part.end + start }));
  }
  const masked = policy ? maskScalar(spot, argument, policy, depth) : value;
  // A bare mask that was parsed and written again has become a list of one word.
  if (masked === value && !containsMask(spot.list?.length === 1 ? [value] : value)) return [];
  const source = text.slice(start, end);
  const shown = masked === value ? source : isBlock(spot.style) ? indentOf(source) + masked : written(masked, spot);
  const [name, rest] = spot.hide === 'entry' ? splitEnv(masked) : [];
  // KEY=VAL in a list has the path that KEY has in a map, so a change from one form to the other keeps its masks.
  const key = spot.isKey ? ' (key)' : name === undefined ? (argument?.flag ?? '') : `.${name}`;
  const path = spot.isKey && !value.includes('=') ? spot.path.slice(0, -value.length) : spot.path;
  return [{ start, end, shown, path: prefix + path + key, reads: (rest ?? masked).trim(), spot }];
}

function maskScalar(spot: Spot, argument: Argument | undefined, policy: Policy, depth: number): string {
  const { value, hide } = spot;
  const block = isBlock(spot.style);
  const blank = (name: string, text: string): string =>
    spot.isVariable ? blankVariable(name, text, policy) : blankValue(text);
  if (hide === 'value') return block && value.trim() !== '' ? MASK : block ? value : blank(spot.name, value);
  if (hide === 'entry') {
    const [name, rest] = splitEnv(value);
    if (/\s/.test(name.trim())) return MASK;
    return `${name}=${block ? MASK : isPublicName(name) ? maskText(rest, policy) : blank(name, rest)}`;
  }
  if (argument?.masked === MASK) return MASK;
  if (value.includes('\n') || value.startsWith('{"'))
    return splice(value, partsOf(value, { policy, depth: depth + 1 }));
  // A sentence with a colon reads as a key and its value.
  const lead = `${spot.name}: `;
  const sentence = !spot.isKey && spot.name.includes(' ') ? maskText(lead + value, policy) : '';
  if (sentence.startsWith(lead) && sentence !== lead + value) return sentence.slice(lead.length);
  return argument?.masked ?? maskEntry(value, policy, spot.isKey ? 'name' : spot.name);
}

/** A masked value in the scalar's own style, or in double quotes where that style cannot hold it. */
function written(value: string, { style, inFlow }: Spot): string {
  const oneLine = !/[^\P{Cc}\t]/u.test(value);
  if (style === 'QUOTE_SINGLE' && oneLine) return `'${value.replaceAll("'", "''")}'`;
  const plain = style === 'PLAIN' && oneLine && !inFlow && !value.startsWith('[') && !/:\s|\s#|:$/.test(value);
  return plain ? value : JSON.stringify(value);
}

export function indentOf(source: string): string {
  return /^ */.exec(source)?.[0] ?? '';
}

/** Between scalars there is only punctuation, so any "#" after a space starts a comment. */
function commentParts(text: string, spots: readonly Spot[], policy: Policy | undefined, prefix: string): Part[] {
  const comments: Part[] = [];
  const pattern = /(?<!\S)#[^\r\n]*/g;
  let next = 0;
  let disabledBlockAt = -1;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const start = match.index;
    while ((spots[next]?.start ?? Number.POSITIVE_INFINITY) <= start) next++;
    const before = spots[next - 1];
    if (before && start < before.end) {
      pattern.lastIndex = before.end;
      continue;
    }
    if (isEnvKey(/^#+ *([\w-]+):\s*$/.exec(match[0])?.[1] ?? '')) disabledBlockAt = next;
    const place = before?.amongVariables || disabledBlockAt === next ? 'variables' : 'yaml';
    const shown = policy ? maskComment(match[0], place, policy) : match[0];
    const path = `${prefix}${before?.path.split('.', 2).join('.') ?? ''} (comment)`;
    comments.push({ start, end: start + match[0].length, shown, path, reads: '', isComment: true });
  }
  // Masked together, since a private key may span many comments.
  const joined = comments.map(({ shown }) => shown).join('\n');
  const masked = (policy ? maskText(joined, policy) : joined).split('\n');
  return comments
    .map((comment, index) => ({ ...comment, shown: masked[index] ?? '', reads: masked[index]?.trim() ?? '' }))
    .filter(({ shown }) => containsMask(shown));
}

function lineParts(text: string, policy: Policy | undefined, prefix: string): Part[] {
  const whole = policy ? maskLines(text, policy) : text;
  if (!containsMask(whole)) return [];
  const masked = whole.split('\n');
  const paths = outline(masked);
  const parts: Part[] = [];
  let at = 0;
  for (const [index, line] of text.split('\n').entries()) {
    const shown = masked[index]?.trim() ?? '';
    if (containsMask(shown)) {
      const [start, end] = [at + line.length - line.trimStart().length, at + line.trimEnd().length];
      parts.push({ start, end, shown, path: prefix + paths[index], reads: shown, lineOf: prefix });
    }
    at += line.length + 1;
  }
  return parts;
}
