/** Masking by indentation, for text that is not valid YAML: scripts, templates, dotenv and broken files. */
import { blankValue, blankVariable } from './blank.ts';
import type { Pair } from './concealed.ts';
import { MASK, type Policy, withConcealed } from './mask.ts';
import { isHarmless, isSecretName, isSecretPair, secrecyOf } from './names.ts';
import { indentation } from './outline.ts';
import { passwordEntries } from './plain.ts';
import {
  type Holding,
  holdingOf,
  holdsSecretData,
  isHiddenValue,
  isPublicName,
  isSourceKey,
  isValueField,
  NAME_FIELDS,
  SECRET_KIND,
} from './rules.ts';

/** What leads a line (indentation, a list dash, `export`), then a key in optional quotes with its separator. */
const HEAD = /^(\s*(?:- +)?(?:export +|ENV +|ARG +)?)(?:(["']?)([\w./-]+)(["']?)(\s*(?::(?=\s|$|["[{])|=>?)\s*))?/;
/** After a key: the value is on the lines below. */
const OPENS_BLOCK = /^(?:[&!]\S+ *)?(?:#.*)?$/;

/** A quoted value with a comment after it, a password before a mount's other options, or a lookup with a default. */
const ENDS_EARLY =
  /^(["'])[^"']*\1[,;]?\s+(?:#|;|\/\/)|,(?:[ug]id|vers|user(?:name)?|addr)=|^[\w.]{0,20}(?:env|get)\(["'][A-Z_]+["'], ?["'][^"']*["']\)[,;]?$/;

interface Block {
  indent: number;
  /**
   * `value`: the lines continue one blanked value. `named`: its key has a secret's name, and the value may follow.
   * `extension`: an x- block, whose capital keys are variables. `text`: no rule reaches into it from outside.
   */
  kind: Holding | 'value' | 'named' | 'extension' | 'build' | 'source' | 'text';
  key?: string;
}

/** For a file. When in doubt it hides: a line inside `environment:` that it cannot read is blanked. */
export function maskOutline(text: string, policy: Policy): string {
  return new LineReader(text, policy, true).read();
}

const BLOCK_START =
  /:(?<=([\w.-]{1,80})["']?:)[ \t]{0,9}(?:[|>][-+]?)?\r?\n[ \t-]|\n[ \t]{1,80}(?:value|default): |(--[\w-]{3,40})["']?(?:,| \\)?\r?\n/g;

/** For output, which may print a file amid other lines. It reads only what takes several lines to tell. */
export function maskBlocks(text: string, policy: Policy): string {
  if (!text.includes('\n')) return text;
  for (const [, opening, key = opening] of text.matchAll(BLOCK_START)) {
    if (key === undefined || key === 'data' || holdingOf(key) || secrecyOf(key))
      return new LineReader(text, policy, false).read();
  }
  return text;
}

class LineReader {
  private readonly blocks: Block[] = [];
  /** The kind of the Kubernetes objects in the text, if any is a Secret. */
  private readonly kind: string;
  private readonly policy: Policy;
  /** The last `name:`, to which a `value:` belongs. */
  private lastName = '';
  /** A flag that ended the line before, whose argument starts this one. */
  private flag = '';

  constructor(
    private readonly text: string,
    policy: Policy,
    private readonly isFile: boolean,
  ) {
    this.policy = policy.plain ? withConcealed(policy, passwordEntries(assignmentsIn(text))) : policy;
    this.kind = SECRET_KIND.test(text) ? 'Secret' : '';
  }

  /** Keeps the number of lines. */
  read(): string {
    const lines = this.text.split('\n').map((whole) => {
      const line = whole.trimEnd();
      return line === '' ? whole : this.mask(line) + whole.slice(line.length);
    });
    return lines.join('\n');
  }

  private mask(line: string): string {
    const content = line.trimStart();
    const margin = line.slice(0, -content.length);
    const indent = indentation(line);
    // Comments and template directives end no block, wherever they stand.
    const aside = content.startsWith('#') || /^\{[{%].*[}%]\}$/.test(content);
    if (!aside) while (indent <= (this.blocks.at(-1)?.indent ?? -1)) this.blocks.pop();
    const block = this.blocks.at(-1);
    if (block?.kind === 'value' && indent > block.indent)
      return /^-----[A-Z ]+-----$/.test(content) ? line : margin + blankValue(content);
    if (content.startsWith('#')) {
      const place = block && /variables|secrets|extension|value/.test(block.kind) ? 'variables' : 'text';
      return this.isFile || place === 'variables' ? margin + maskComment(content, place, this.policy) : line;
    }
    return aside ? line : this.maskArgument(this.maskEntry(line, indent, block));
  }

  private maskArgument(line: string): string {
    const { flag } = this;
    const [, dash, name = '', ending] = /(- +["']?|^|[\s"'])(--[\w-]+)["']?(,| \\)?$/.exec(line.slice(-80)) ?? [];
    // In a log, a line that ends in a flag is a line of help.
    this.flag = this.isFile || ending || dash?.startsWith('-') ? name : '';
    if (flag === '') return line;
    return line.replace(/^(\s*(?:- +)?["']?)([^\s"'-][^\s"']*)/, (all, lead, word) =>
      isSecretPair(flag, word) && !word.endsWith(':') ? lead + MASK : all,
    );
  }

  private maskEntry(line: string, indent: number, block: Block | undefined): string {
    const [head = '', lead = '', opening = '', key = '', closing = '', separator = ''] = HEAD.exec(line) ?? [];
    const inside = block?.kind;
    const rest = line.slice(head.length);
    const isYaml = separator.includes(':');
    const column = isYaml ? lead.replace('\uFEFF', '').length : indent;
    const opens = isYaml && OPENS_BLOCK.test(rest);
    const kind = isYaml ? this.blockOf(key, block) : undefined;
    if (kind && opens) this.blocks.push({ indent: column, kind, key });
    const startsItem = lead.includes('-');
    const isNaming = isYaml && NAME_FIELDS.includes(key);
    if (isNaming || startsItem || (opens && kind === 'named')) this.lastName = isNaming ? unquoted(rest) : '';
    if (kind === 'source' || (key === 'name' && startsItem && isYaml && inside !== 'secrets'))
      return this.maskFlow(line, column);
    // A value in base64 ends in what reads as an equals sign after a key.
    if (inside === 'named' && !isYaml && !/: /.test(line))
      return isHiddenValue(block?.key ?? '', unquoted(line.slice(lead.length)))
        ? lead + this.blank(line.slice(lead.length))
        : line;
    const name = isValueField(key) ? this.lastName || (block?.key ?? '') : key;
    const variable =
      inside === 'variables' || (inside === 'extension' && (/^[A-Z][A-Z0-9_]+$/.test(key) || /^[|>]/.test(rest)));
    const inline = kind !== undefined && /variables|secrets|extension/.test(kind) && rest.startsWith('&');
    if (opens && variable && /^[A-Z]/.test(key)) this.blocks.push({ indent: column, kind: 'value' });
    if (opens) return line;
    if (!inline && !(variable ? isVariable(key, name, rest) : this.isSecret(name, key, rest, inside)))
      return this.maskFlow(line, column);
    if (variable || isYaml) this.blocks.push({ indent: column, kind: 'value' });
    if (/^[|>][-+\d]*$/.test(rest)) return line;
    if (inside === 'secrets' && !isYaml) return lead + this.blank(line.slice(lead.length));
    const hide = variable ? (value: string): string => blankVariable(name, value, this.policy) : blankValue;
    return head + blankRest(rest, closing === '' ? opening : '', hide);
  }

  private blank(rest: string): string {
    return blankRest(rest, '', blankValue);
  }

  /** Whether a line sets a secret, whose value then runs to the end of the line. */
  private isSecret(name: string, key: string, rest: string, inside: Block['kind'] | undefined): boolean {
    if (inside === 'secrets') return key === '' || isHiddenValue(name, unquoted(rest), inside);
    // Brackets, strings that may span lines or end before the line does, and options are read as free text.
    if (/^(?:\[(?!REDACTED)|\{(?!\{)|\*[\w-]+$|"""|''')/.test(rest) || ENDS_EARLY.test(rest)) return false;
    if (inside === 'vault' && key === '') return isHiddenValue(this.blocks.at(-1)?.key ?? '', unquoted(rest));
    if (inside === 'vault') return isHiddenValue(name, unquoted(rest), inside);
    return (this.isFile || name !== key || /^[|>][-+]?$/.test(rest)) && isHiddenValue(name, unquoted(rest));
  }

  /** Variables in brackets, anywhere on a line: the rest of it goes, and so do the lines that continue it. */
  private maskFlow(line: string, indent: number): string {
    if (!this.isFile) return line;
    const inBuild = line.includes('build') || this.blocks.at(-1)?.kind === 'build';
    for (const match of line.matchAll(/(?<![\w-])([\w-]{1,80})["']?:\s{0,9}(?=\[|\{(?!\{))/g)) {
      const key = match[1] ?? '';
      const kind = this.blockOf(key, inBuild ? { indent, kind: 'build' } : undefined);
      if (kind !== 'variables' && kind !== 'extension' && !(kind === 'secrets' && /data$/i.test(key))) continue;
      this.blocks.push({ indent, kind: 'value' });
      const at = match.index + match[0].length;
      return /^(?:\[\]|\{\}),?$/.test(line.slice(at)) ? line : line.slice(0, at) + blankValue(line.slice(at));
    }
    return line;
  }

  private blockOf(key: string, outer: Block | undefined): Block['kind'] | undefined {
    const inside = outer?.kind;
    if (inside === 'variables') return isSourceKey(key) ? 'source' : undefined;
    if (inside === 'secrets') return undefined;
    if (inside === 'build' && key === 'args') return 'variables';
    if (key === 'data' && holdsSecretData(this.kind, outer?.key ?? '')) return 'secrets';
    if (key === 'build' || (key.startsWith('x-') && !holdingOf(key))) return key === 'build' ? key : 'extension';
    const own = holdingOf(key) ?? (secrecyOf(key) && inside !== 'extension' ? 'named' : undefined);
    return own ?? (inside === 'named' || inside === 'vault' ? 'text' : undefined);
  }
}

function assignmentsIn(text: string): Pair[] {
  const lines = text.matchAll(/^[ \t-]{0,80}(?:name: )?["']?([\w.-]{1,100})["']?(?:=|: |\r?\n {1,80}value: )(.*)/gm);
  return [...lines].map(([, name = '', value = '']) => [name, unquoted(value.trim())]);
}

function isVariable(key: string, name: string, rest: string): boolean {
  if (key === '') return !/^(?:<<: .*|\*[\w-]+|[A-Z]+(?:_[A-Z0-9]+)+|<none>|[\]}],?)$/.test(rest);
  return !isPublicName(name) && !/^(?:\*[\w-]+$|<set to the key )/.test(rest);
}

function unquoted(value: string): string {
  return /^(["'])(.*)\1[,;]?$/.exec(value)?.[2] ?? value;
}

/** Blanks the rest of a line, keeping its quotes. `openQuote` is one that began before the key. */
function blankRest(rest: string, openQuote: string, hide: (value: string) => string): string {
  if (openQuote !== '' && rest.endsWith(openQuote)) return hide(rest.slice(0, -1)) + openQuote;
  const quoted = /^(["'])(.*)(\1[,;]?)$/.exec(rest);
  return quoted ? `${quoted[1]}${hide(quoted[2] ?? '')}${quoted[3]}` : hide(rest);
}

/**
 * A variable that is commented out is as secret as it was before. Anywhere in `yaml`, a name in capitals is taken for
 * one. The caller still masks the result as free text.
 */
export function maskComment(comment: string, place: 'variables' | 'yaml' | 'text', policy: Policy): string {
  const [head, quote = '', name = '', separator] = /^#[#\s]*(?:- +)?(["']?)([\w.-]+)(=|: +)/.exec(comment) ?? [];
  if (head === undefined || isPublicName(name)) return comment;
  const amongVariables = place === 'variables';
  const rest = comment.slice(head.length).trimEnd();
  // "NOTE: a sentence" is no variable.
  const capitals = /^[A-Z][A-Z0-9_]*$/.test(name) && (name.includes('_') || (amongVariables && !rest.includes(' ')));
  const variable = separator === '=' || capitals || name === 'value';
  const hidden =
    (variable && (amongVariables || (place === 'yaml' && /^[A-Z][A-Z0-9_]+$/.test(name)))) ||
    (isSecretName(name) && (variable || !rest.includes(' ')));
  if (!hidden || isHarmless(rest)) return comment;
  // Without the line before it, a `value` has no name to be judged by.
  const hide = name === 'value' ? blankValue : (value: string): string => blankVariable(name, value, policy);
  return head + blankRest(rest, quote, hide) + comment.slice(head.length + rest.length);
}
