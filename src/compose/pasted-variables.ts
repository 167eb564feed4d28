// Telling a `.env` text from `KEY=value` items, which stay byte for byte.

import { some } from '../output/format.ts';
import { dotenvTemplate, parseDotenv } from './dotenv.ts';
import { expand, parseTemplate } from './interpolation.ts';

export interface PastedVariables {
  readonly values: Map<string, string>;
  /** How the text was read, where there was a choice. Neither these nor the problems hold a value. */
  readonly notes: string[];
  readonly problems: string[];
}

/** `pair` and `lines` are one variable; `file` is a whole `.env`, and `line` can only be a line of one. */
type Kind = 'pair' | 'lines' | 'file' | 'line' | 'other';

const ONLY_IN_DOTENV = /^\s*(#|$|export\s)|^\uFEFF|^\s*[\w.-]+[ \t]+=/;
const ASSIGNMENT = /^[^\S\n]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=/gm;
const USUAL_NAME = /^[A-Z_][A-Z\d_]*$/;
/** Its last line ends in =, as an empty assignment does. */
const WRAPPED_BASE64 =
  /^[^=]+=(?=.*[G-Z])(([A-Za-z\d+/]{64}|[A-Za-z\d+/]{76})\r?\n)+([A-Za-z\d+/]{4})*[A-Za-z\d+/]{2}[A-Za-z\d+/=]=\s*$/;
const AS_OBJECT = 'to keep lines as one value, send an object: {"NAME": "value"}';

export function readVariables(items: readonly string[]): PastedVariables {
  const read: PastedVariables = { values: new Map(), notes: [], problems: [] };
  const kinds = items.map(kindOf);
  const isDotenv = areLines(items, kinds);
  if (isDotenv) {
    // An empty line stands in for each longer value, so that line numbers stay those of the items.
    const lines = items.map((item, index) => (kinds[index] === 'lines' ? '' : item.replace(/\n$/, '')));
    addDotenv(read, lines.join('\n'), (line) => `line ${line}`);
  }
  const kept: [string, string][] = [];
  for (const [index, item] of items.entries()) {
    const [kind, equals] = [kinds[index], item.indexOf('=')];
    if (isDotenv && kind !== 'lines') continue;
    if (kind === 'file') addDotenv(read, item, (line) => `line ${line} of entry ${index + 1}`);
    else if (kind === 'other') read.problems.push(`entry ${index + 1} is not "name=value"`);
    else {
      const pair: [string, string] = [item.slice(0, equals).trim(), item.slice(equals + 1)];
      kept.push(pair);
      read.values.set(...pair);
    }
  }
  if (isDotenv || kinds.includes('file'))
    read.notes.push('set_env was read as a .env file: without its comments and quotes, and with ${NAME} filled in.');
  if (items.length > 0 && read.values.size + read.problems.length === 0) read.problems.push('it sets no variable');
  read.notes.push(...doubtsAbout(kept));
  return read;
}

function kindOf(item: string): Kind {
  const isOneLine = !item.trim().includes('\n');
  if (ONLY_IN_DOTENV.test(item)) return isOneLine ? 'line' : 'file';
  if (isOneLine) return item.indexOf('=') > 0 ? 'pair' : 'other';
  return !/^\s*[^\s=]+=/.test(item) || goesOnAsDotenv(item) ? 'file' : 'lines';
}

/** Whether what follows the first assignment is more of them, and not the rest of a key, a script or a config. */
function goesOnAsDotenv(item: string): boolean {
  const { assignments, fault } = parseDotenv(item);
  const [first, second] = assignments;
  if (!first || WRAPPED_BASE64.test(item) || /^(#!|-----BEGIN )/.test(first.written ?? '')) return false;
  if (!second && !fault)
    return /^\s*#/.test(item.trimEnd().split('\n').at(-1) ?? '') && !/^["']/.test(first.written ?? '');
  const rest = item
    .split('\n')
    .slice(first.line + (first.written ?? '').split('\n').length - 1)
    .filter((line) => !/^\s*(#|$)/.test(line));
  if (assignedNames(rest[0] ?? '').length === 0) return false;
  return !USUAL_NAME.test(first.name) || assignedNames(rest.join('\n')).some((name) => USUAL_NAME.test(name));
}

const assignedNames = (text: string): string[] => Array.from(text.matchAll(ASSIGNMENT), ([, name = '']) => name);

/** Whether the items are a `.env` text that was split at its line breaks. */
function areLines(items: readonly string[], kinds: readonly Kind[]): boolean {
  if (kinds.includes('line')) return true;
  if (items.length < 2) return false;
  if (items.some((item, index) => kinds[index] === 'pair' && item.endsWith('\r'))) return true;
  if (items.every((item, index) => kinds[index] === 'pair' && item.endsWith('\n'))) return true;
  // A quoted value that goes on over several items.
  const { assignments, fault } = parseDotenv(kinds.includes('other') ? items.join('\n') : '');
  return !fault && assignments.length > 0 && assignments.length < items.length;
}

function addDotenv({ values, problems }: PastedVariables, text: string, place: (line: number) => string): void {
  const { assignments, fault } = parseDotenv(text);
  const report = (line: number, problem: string): void =>
    void problems.push(`as a .env file, ${place(line)} ${problem}`);
  if (!text.includes('\n') && /\r./.test(text))
    report(1, 'goes on after a carriage return (end lines with line feeds)');
  for (const { name, written, line } of assignments) {
    if (written === undefined) {
      report(line, `is not NAME=value (put quotes around a value of several lines; ${AS_OBJECT})`);
      return;
    }
    const parts = parseTemplate(dotenvTemplate(written));
    let isWhole = parts !== undefined;
    const value = expand(parts ?? [], values, () => {
      isWhole = false;
    });
    // Compose would drop it silently. Its name is not given, since it is most often the end of a password.
    if (!isWhole)
      report(line, `has a $ in ${name} that names no variable above it (put the value in single quotes to keep the $)`);
    values.set(name, value);
  }
  if (!fault) return;
  if (fault.kind === 'quote') report(fault.line, 'opens a quote that is never closed');
  else if (/^\s*```/.test(text.split('\n')[fault.line - 1] ?? '')) report(fault.line, 'is a Markdown fence: remove it');
  else report(fault.line, `is not NAME=value (put quotes around a value of several lines; ${AS_OBJECT})`);
}

function doubtsAbout(pairs: readonly (readonly [string, string])[]): string[] {
  const doubts: readonly (readonly [test: (value: string) => boolean, what: string])[] = [
    [(value) => /^(["']).*\1$/s.test(value.trim()), 'the quotes around it'],
    [(value) => value.includes(' # ') && !value.includes('\n'), 'what looks like a # comment'],
    [(value) => /[\r\n](export )?[A-Za-z_][\w.-]*=[^=\s]/.test(value), 'further lines that look like assignments'],
  ];
  return doubts.flatMap(([test, what]) => {
    const names = pairs.flatMap(([name, value]) => (test(value) ? name : []));
    if (names.length === 0) return [];
    return `The value of ${some(names)} was kept as sent, with ${what}. To have set_env read as a .env file, start it with a # line.`;
  });
}
