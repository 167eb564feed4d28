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
  if (!value.includes('{')) return MASK;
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

/** What leads a line (indentation, a list dash, `export`), then a key in optional quotes with its separator. */
const HEAD = /^(\s*(?:- +)?(?:export +|ENV +|ARG +)?)(?:(["']?)([\w./-]+)(["']?)(\s*(?::(?=\s|$|["[{])|=)\s*))?/;
/** Inside `env:`, these keys say where a value comes from. */
const SOURCE_KEY = /^(?:valueFrom|\w+Ref)$/;
/** After a key: the value is on the lines below. */
const OPENS_BLOCK = /^(?:[&!]\S+ *)?(?:#.*)?$/;

interface Block {
  indent: number;
  /** `value`: the lines continue one blanked value. `extension`: an x- block, whose capital keys are variables. */
  kind: 'variables' | 'value' | 'extension' | 'build' | 'source';
}

/** Keeps the number of lines. When in doubt it hides: a line inside `environment:` that it cannot read is blanked. */
export function maskLines(text: string, policy: Policy): string {
  if (policy.expose) return maskText(text, policy);
  const reader = new LineReader(/kind["']?:\s{0,9}["']?Secret\b/.test(text));
  const lines = text.split('\n').map((whole) => {
    const line = whole.trimEnd();
    return line === '' ? whole : reader.mask(line) + whole.slice(line.length);
  });
  return maskText(lines.join('\n'), policy);
}

class LineReader {
  private readonly blocks: Block[] = [];
  /** The last `name:`, to which a `value:` belongs. */
  private lastName = '';
  /** A flag that ended the line before, whose argument starts this one. */
  private flag = '';

  constructor(private readonly hasSecret: boolean) {}

  mask(line: string): string {
    const content = line.trimStart();
    const margin = line.slice(0, -content.length);
    const indent = indentation(line);
    // Comments and template directives end no block, wherever they stand.
    const aside = content.startsWith('#') || /^\{[{%].*[}%]\}$/.test(content);
    if (!aside) while (indent <= (this.blocks.at(-1)?.indent ?? -1)) this.blocks.pop();
    const block = this.blocks.at(-1);
    if (block?.kind === 'value' && indent > block.indent) return margin + blankValue(content);
    if (content.startsWith('#')) return margin + maskComment(content, block !== undefined);
    return aside ? line : this.maskArgument(this.maskEntry(line, indent, block?.kind));
  }

  private maskArgument(line: string): string {
    const { flag } = this;
    this.flag = /(?:^|[\s"'])(--[\w-]+)["']?(?:,| \\)?$/.exec(line.slice(-80))?.[1] ?? '';
    if (flag === '') return line;
    return line.replace(/^(\s*(?:- +)?["']?)([^\s"'-][^\s"']*)/, (all, lead, word) =>
      isSecretPair(flag, word) && !word.endsWith(':') ? lead + MASK : all,
    );
  }

  private maskEntry(line: string, indent: number, inside: Block['kind'] | undefined): string {
    const [head = '', lead = '', opening = '', key = '', closing = '', separator = ''] = HEAD.exec(line) ?? [];
    const rest = line.slice(head.length);
    const isYaml = separator.includes(':');
    const column = isYaml ? lead.replace('\uFEFF', '').length : indent;
    const opens = isYaml && OPENS_BLOCK.test(rest);
    const kind = isYaml ? this.blockOf(key, inside) : undefined;
    if (kind && opens) this.blocks.push({ indent: column, kind });
    const startsItem = lead.includes('-');
    if (key === 'name' || startsItem) this.lastName = key === 'name' ? unquoted(rest) : '';
    if (kind === 'source' || (key === 'name' && startsItem && isYaml)) return this.maskFlow(line, column);
    const name = key === 'value' ? this.lastName : key;
    const variable =
      inside === 'variables' || (inside === 'extension' && (/^[A-Z][A-Z0-9_]+$/.test(key) || /^[|>]/.test(rest)));
    const inline = kind !== undefined && kind !== 'build' && rest.startsWith('&');
    if (opens && variable && /^[A-Z]/.test(key)) this.blocks.push({ indent: column, kind: 'value' });
    if (opens) return line;
    if (!inline && !(variable ? isVariable(key, name, rest) : isSecretLine(name, rest)))
      return this.maskFlow(line, column);
    if (variable || isYaml) this.blocks.push({ indent: column, kind: 'value' });
    return /^[|>][-+\d]*$/.test(rest) ? line : head + blankRest(rest, closing === '' ? opening : '');
  }

  /** Variables in brackets, anywhere on a line: the rest of it goes, and so do the lines that continue it. */
  private maskFlow(line: string, indent: number): string {
    const inBuild = line.includes('build') || this.blocks.at(-1)?.kind === 'build';
    for (const match of line.matchAll(/(?<![\w-])([\w-]{1,80})["']?:\s{0,9}(?=\[|\{(?!\{))/g)) {
      const kind = this.blockOf(match[1] ?? '', inBuild ? 'build' : undefined);
      if (kind !== 'variables' && kind !== 'extension') continue;
      this.blocks.push({ indent, kind: 'value' });
      const at = match.index + match[0].length;
      return /^(?:\[\]|\{\}),?$/.test(line.slice(at)) ? line : line.slice(0, at) + blankValue(line.slice(at));
    }
    return line;
  }

  private blockOf(key: string, inside: Block['kind'] | undefined): Block['kind'] | undefined {
    if (inside === 'variables') return SOURCE_KEY.test(key) ? 'source' : undefined;
    if (isEnvKey(key) || (inside === 'build' && key === 'args')) return 'variables';
    if (key === 'stringData' || (key === 'data' && this.hasSecret)) return 'variables';
    return key === 'build' ? key : key.startsWith('x-') ? 'extension' : undefined;
  }
}

function isVariable(key: string, name: string, rest: string): boolean {
  if (key === '') return !/^(?:<<: .*|\*[\w-]+|[A-Z]+(?:_[A-Z0-9]+)+|<none>|[\]}],?)$/.test(rest);
  return !isPublicName(name) && !/^(?:\*[\w-]+$|<set to the key )/.test(rest);
}

/** A line that sets a secret-named key, whose value then runs to the end of the line. */
function isSecretLine(name: string, rest: string): boolean {
  return !/^(?:[[{]|\*[\w-]+)$/.test(rest) && isSecretPair(name, unquoted(rest));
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
  // "NOTE: a sentence" is no variable.
  const capitals = /^[A-Z][A-Z0-9_]*$/.test(name) && (name.includes('_') || (amongVariables && !rest.includes(' ')));
  const variable = separator === '=' || capitals || name === 'value';
  const hidden =
    (variable && (amongVariables || /^[A-Z][A-Z0-9_]+$/.test(name))) ||
    (isSecretName(name) && (variable || !rest.includes(' ')));
  return hidden && !isHarmless(rest)
    ? head + blankRest(rest, quote) + comment.slice(head.length + rest.length)
    : comment;
}

/** The text of `kubectl describe`, which also prints a ConfigMap's values under their keys. */
export function maskDescription(text: string, policy: Policy): string {
  const masked = text.replace(/^([\w.-]+):\n----\n.+/gm, (entry, key) =>
    isSecretName(key) ? `${key}:\n----\n${MASK}` : entry,
  );
  return maskLines(masked, policy);
}

const LONGEST_OUTLINE = 12;

/** For each line, the section and the less indented lines that it stands under, as in `services.db.environment`. */
export function outline(lines: readonly string[]): string[] {
  const parents: { indent: number; path: string }[] = [];
  let section = '';
  return lines.map((line) => {
    const content = line.trim();
    if (content === '' || content.startsWith('#')) return parents.at(-1)?.path ?? section;
    const indent = indentation(line);
    while (indent <= (parents.at(-1)?.indent ?? -1)) parents.pop();
    const parent = parents.at(-1)?.path ?? section;
    const label = content.slice(0, 80).replace(/^- +(?:name: *)?|:(?: +[&|>]\S*)?$/g, '');
    if (content === '---') section = '';
    else if (/^\[[\w .:"-]+\]$/.test(content) && !content.includes(MASK)) section = label;
    else if (/^name:/.test(content) && parents.length === 1 && parent.endsWith('metadata'))
      section = label.slice(5).trim();
    if (parents.length < LONGEST_OUTLINE) parents.push({ indent, path: parent === '' ? label : `${parent}.${label}` });
    return parent;
  });
}

/** A list may sit at the indentation of its key, so its dash counts for half a step. */
function indentation(line: string): number {
  const content = line.replace(/^\uFEFF/, '');
  const indent = content.length - content.trimStart().length;
  return content.startsWith('- ', indent) ? indent + 0.5 : indent;
}
