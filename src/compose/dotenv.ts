// The `.env` format, as Compose reads it.

import { interpolate, type Lookup } from './interpolation.ts';

export interface Assignment {
  readonly name: string;
  /** The value with its quotes, before escapes and variables. Undefined for a line that holds only a name. */
  readonly written?: string;
  readonly line: number;
}

export interface Dotenv {
  readonly assignments: readonly Assignment[];
  /** Where reading stopped. */
  readonly fault?: { readonly kind: 'name' | 'quote'; readonly line: number };
}

const GAP = /(?:[\s\x85]+|#[^\n]*)?/y;
const NAME = /(?:export[ \t]+)?([\p{L}\p{N}_.[\]-]+)[^\S\n]*(?:([=:])[^\S\n]*|(?=\n|$))/uy;
const QUOTED = /"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'/sy;
const REST_OF_LINE = /[^\n]*/y;
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v', $: '$$' };

export function parseDotenv(text: string): Dotenv {
  const assignments: Assignment[] = [];
  let [position, line] = [0, 1];
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = position;
    const match = pattern.exec(text);
    position += match?.[0].length ?? 0;
    line += (match?.[0].split('\n').length ?? 1) - 1;
    return match;
  };
  while (position < text.length) {
    if (take(GAP)?.[0]) continue;
    const start = line;
    const [, name, separator] = take(NAME) ?? [];
    if (!name) return { assignments, fault: { kind: 'name', line } };
    const written = separator && take(/["']/.test(text.charAt(position)) ? QUOTED : REST_OF_LINE)?.[0];
    if (separator && written === undefined) return { assignments, fault: { kind: 'quote', line } };
    assignments.push({ name, written, line: start });
  }
  return { assignments };
}

/** What follows the `=`, as a template: with `$$` for each dollar that stands for itself. */
export function dotenvTemplate(written: string): string {
  const text = written.trimStart();
  QUOTED.lastIndex = 0;
  const [quoted] = QUOTED.exec(text) ?? [];
  if (!quoted) return (text.split(/\n| #/, 1)[0] ?? '').trimEnd();
  const inner = quoted.slice(1, -1);
  if (quoted.startsWith("'"))
    return inner.replace(/\\(.)/gs, (pair, character) => (character === "'" ? "'" : pair)).replaceAll('$', '$$$$');
  return inner.replace(/\\(?:([abfnrtv$"\\])|0([0-3][0-7]{2}))/g, (_, character: string, octal?: string) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (ESCAPES[character] ?? character),
  );
}

export const dotenvValue = (written: string, earlier: Lookup): string => interpolate(dotenvTemplate(written), earlier);
