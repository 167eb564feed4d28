// The {{ name }} placeholders of a custom template.

import { visit } from 'yaml';
import { refuse } from '../../base/errors.ts';
import { parseDocuments } from '../../base/yaml.ts';
import { escapeDollars } from '../../compose/interpolation.ts';
import type { StackSource } from '../../compose/variables.ts';
import { some } from '../../output/format.ts';
import { containsMask, MASK } from '../../secrets/mask.ts';

const PLACEHOLDER = /\{\{\{ *([\w-][\w.-]*) *\}\}\}|\{\{&? *([\w-][\w.-]*) *\}\}/g;
/** Stands in for a placeholder while the file is read as YAML. */
const STAND_IN = /\uE001(\d+)\uE001/g;
/** Text that means itself in every style of YAML scalar. */
const HARMLESS = /^[\w/]([\w./:@+=-]*[\w/=])?$/;

export function placeholderNames(file: string): string[] {
  return [...new Set([...file.matchAll(PLACEHOLDER)].map(([, raw, name = '']) => raw ?? name))];
}

export function replacePlaceholders(file: string, wordFor: (name: string, written: string) => string): string {
  return file.replace(PLACEHOLDER, (written, raw: string | undefined, name: string) => wordFor(raw ?? name, written));
}

/** YAML reads {{ name }} as a map. As a ${REFERENCE}, it passes through masking and edits like any other. */
export const asReferences = (file: string): string =>
  replacePlaceholders(file, (_name, written) => `\${PLACEHOLDER_${Buffer.from(written).toString('hex')}}`);

export const asPlaceholders = (text: string): string =>
  text.replace(/\$\{PLACEHOLDER_([\da-f]+)\}/g, (_all, hex: string) => Buffer.from(hex, 'hex').toString());

/**
 * Fills the placeholders that the template defines. A default goes in as its author wrote it. A given value stays text,
 * whatever it holds. Other braces, such as Swarm's {{.Task.Slot}}, are left alone.
 */
export function fillPlaceholders(
  { type, file }: StackSource,
  defaults: ReadonlyMap<string, string>,
  given: ReadonlyMap<string, string>,
): { file: string; filled: Set<string> } {
  const filled = new Set(placeholderNames(file).filter((name) => defaults.has(name) || given.has(name)));
  const missing = [...filled].filter((name) => !given.has(name) && !defaults.get(name));
  if (missing.length > 0) refuse(`The template needs a value for ${some(missing)}.`, 'Give it with set_env.');
  const values: string[] = [];
  const marked = replacePlaceholders(file, (name, written) => {
    const value = given.get(name);
    if (value === undefined) return defaults.get(name) ?? written;
    if (containsMask(value)) refuse(`The value of ${name} holds ${MASK}, which is a mask.`, 'Send the real value.');
    if (HARMLESS.test(value)) return value;
    return `\uE001${values.push(type === 'kubernetes' ? value : escapeDollars(value)) - 1}\uE001`;
  });
  return { file: values.length > 0 ? quoteValues(marked, values) : marked, filled };
}

/** Writes each scalar that holds a stand-in again, in double quotes. One in a comment is dropped. */
function quoteValues(marked: string, values: readonly string[]): string {
  const pieces: string[] = [];
  let done = 0;
  for (const document of parseDocuments(marked)) {
    if (document.errors.length > 0) {
      refuse('The template is not valid YAML with these values.', 'Use plain words, or correct it with template_save.');
    }
    visit(document, {
      Scalar(_, { value, range }) {
        if (typeof value !== 'string' || !value.includes('\uE001') || !range) return;
        const quoted = JSON.stringify(value.replace(STAND_IN, (_all, index) => values[Number(index)] ?? ''));
        const lineBreak = /\r?\n$/.exec(marked.slice(range[0], range[1]))?.[0] ?? '';
        pieces.push(marked.slice(done, range[0]).replace(STAND_IN, ''), quoted, lineBreak);
        done = range[1];
      },
    });
  }
  return pieces.join('') + marked.slice(done).replace(STAND_IN, '');
}
