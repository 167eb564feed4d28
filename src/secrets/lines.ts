/** Masking by indentation, for text that is not valid YAML: scripts, templates, dotenv and broken files. */
import { isEnvKey, isPublicName } from './env.ts';
import { MASK, type Policy } from './mask.ts';
import { isHarmless, isSecretName, isSecretPair } from './names.ts';
import { maskText } from './text.ts';

const REFERENCE =
  /(?<!\$)\$\{\w{1,100}(?:(:?[-+?])((?:[^{}\n]|\{[^{}\n]{0,200}\}){0,1000}))?\}|\{\{[^{}\n]{0,200}\}\}/g;

/** Blanks a value in a file. References stay, since they say where the value comes from; their defaults go. */
export function blankValue(value: string): string {
  if (value === '' || /^\$(?:[A-Z_][A-Z0-9_]*|\(\w+\))$/.test(value)) return value;
  let masked = '';
  let copied = 0;
  for (const match of value.matchAll(REFERENCE)) {
    const [reference, operator, fallback] = match;
    if (reference.startsWith('{{') && !/^\{\{[-\s\w.|$]*\}\}$/.test(reference)) continue;
    if (match.index > copied) masked += MASK;
    const shown = !fallback || operator?.endsWith('?') || /^\$\{\w+\}$/.test(fallback);
    masked += shown ? reference : `${reference.slice(0, -fallback.length - 1)}${MASK}}`;
    copied = match.index + reference.length;
  }
  return copied < value.length ? masked + MASK : masked;
}

/** A line's indentation (with any list dash), its key with the separator, and the rest. */
const LINE =
  /^(\uFEFF?[ \t]*(?:- +)?(?:export +|ENV +|ARG +)?)(?:(["']?)([\w.\-/]+)["']?([ \t]*(?::(?=\s|$|["[{])|=)[ \t]*))?/;
/** Inside `env:`, these keys describe a variable and do not hold its value. */
const ENV_STRUCTURE = /^(?:name|key|valueFrom|\w+Ref|fieldPath|apiVersion|optional|resource|divisor|containerName)$/;

interface Block {
  indent: number;
  /** `variables`: each entry's value is blanked. `value`: the lines continue one blanked value. */
  kind: 'variables' | 'value';
}

/** Keeps the number of lines. When in doubt it hides: a line inside `environment:` that it cannot read is blanked. */
export function maskLines(text: string, policy: Policy): string {
  if (policy.expose) return maskText(text, policy);
  const hasSecret = /kind["']?: *["']?Secret\b/.test(text);
  const blocks: Block[] = [];
  let lastName = '';
  const lines = text.split('\n').map((whole) => {
    const line = whole.trimEnd();
    const content = line.trimStart();
    if (content === '') return whole;
    // A list may sit at the indentation of its key.
    const indent = line.length - content.length + (content.startsWith('- ') ? 0.5 : 0);
    const aside = content.startsWith('#') || /^\{[{%].*[}%]\}$/.test(content);
    if (!aside) while (indent <= (blocks.at(-1)?.indent ?? -1)) blocks.pop();
    const block = blocks.at(-1);
    const ending = whole.slice(line.length);
    if (block?.kind === 'value' && indent > block.indent)
      return line.slice(0, -content.length) + blankValue(content) + ending;
    if (content.startsWith('#'))
      return line.slice(0, -content.length) + maskComment(content, block !== undefined) + ending;
    if (aside) return whole;
    const [head = '', lead = '', quote = '', key = '', separator = ''] = LINE.exec(line) ?? [];
    const rest = line.slice(head.length);
    if (key === 'name') lastName = rest.replace(/["']/g, '');
    const name = key === 'value' ? lastName : key;
    const opens = /^(?:[&!]\S+ *)?(?:#.*)?$/.test(rest);
    const variables = isEnvKey(key) || (hasSecret && /^(?:data|stringData)$/.test(key)) || /^x-/.test(key);
    if (variables && separator.includes(':') && (opens || /^(?:&\S+ +)?[[{]/.test(rest))) {
      blocks.push({ indent: lead.length, kind: opens ? 'variables' : 'value' });
      return opens ? whole : head + blankValue(rest) + ending;
    }
    const hidden = block ? isVariable(key, name, rest) : isSecretPair(name, unquoted(rest));
    if (!hidden || (opens && separator.includes(':'))) return whole;
    if (block || separator.includes(':'))
      blocks.push({ indent: separator.includes('=') ? indent : lead.length, kind: 'value' });
    if (/^[|>][-+\d]*$/.test(rest)) return whole;
    return head + blankRest(rest, head.split(quote || '\n').length === 2 ? quote : '') + ending;
  });
  return maskText(lines.join('\n'), policy);
}

function isVariable(key: string, name: string, rest: string): boolean {
  if (key === '') return !/^(?:<<: .*|\*?[A-Z_][A-Z0-9_]*|<none>|[\]}],?)$/.test(rest);
  return !ENV_STRUCTURE.test(key) && !isPublicName(name) && !/^(?:\*[\w-]+$|<set to the key )/.test(rest);
}

function unquoted(value: string): string {
  return /^(["'])(.*)\1[,;]?$/.exec(value)?.[2] ?? value;
}

/** Blanks the rest of a line, keeping its quotes. `openQuote` is one that began before the key. */
function blankRest(rest: string, openQuote: string): string {
  if (openQuote !== '' && rest.endsWith(openQuote)) return blankValue(rest.slice(0, -1)) + openQuote;
  const quoted = /^(["'])(.*)(\1[,;]?)$/.exec(rest);
  return quoted ? `${quoted[1]}${blankValue(quoted[2] ?? '')}${quoted[3]}` : blankValue(rest);
}

/** A variable that is commented out is as secret as it was before. The caller still masks the result as free text. */
export function maskComment(comment: string, amongVariables: boolean): string {
  const [head, quote = '', name = '', separator] = /^#[#\s]*(?:- +)?(["']?)([\w.-]+)(=|: +)/.exec(comment) ?? [];
  if (head === undefined || isPublicName(name)) return comment;
  const rest = comment.slice(head.length).trimEnd();
  const variable = separator === '=' || /^[A-Z0-9]+_[A-Z0-9_]+$/.test(name) || name === 'value';
  const hidden =
    (variable && (amongVariables || /^[A-Z][A-Z0-9_]+$/.test(name))) ||
    (isSecretName(name) && (variable || !rest.includes(' ')));
  return hidden && !isHarmless(rest)
    ? head + blankRest(rest, quote) + comment.slice(head.length + rest.length)
    : comment;
}
