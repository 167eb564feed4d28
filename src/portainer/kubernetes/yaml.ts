// YAML as kubectl and Helm read it.

import type { ScalarTag, SchemaOptions } from 'yaml';
import { messageOf, refuse } from '../../base/errors.ts';
import { parseDocuments } from '../../base/yaml.ts';
import { readTree } from '../../compose/tree.ts';

// They keep two rules of YAML 1.1: a file mode such as 0644 is octal, and yes and off are booleans.
const OLD_SCALARS: ScalarTag[] = [
  { tag: 'tag:yaml.org,2002:int', default: true, test: /^0[0-7]+$/, resolve: (text) => Number.parseInt(text, 8) },
  { tag: 'tag:yaml.org,2002:bool', default: true, test: /^(?:[yY]|[yY]es|YES|[oO]n|ON)$/, resolve: () => true },
  { tag: 'tag:yaml.org,2002:bool', default: true, test: /^(?:[nN]o?|NO|[oO]ff|OFF)$/, resolve: () => false },
];

// What is too large for a number is text to them, and Helm stores it unquoted: a commit such as 12e3456, a long hex key.
const OVERFLOWING: ScalarTag = {
  tag: 'tag:yaml.org,2002:float',
  default: true,
  test: /^(?:\d+[eE]\d+|0x[\da-fA-F]{17,})$/,
  resolve: (text) => (Number(text) < (text.startsWith('0x') ? 2 ** 64 : Infinity) ? Number(text) : text),
};

const OPTIONS: SchemaOptions = { merge: true, customTags: (tags) => [...OLD_SCALARS, OVERFLOWING, ...tags] };

/** As much as can be read of a text that is not the caller's to correct. */
export function readLeniently(text: string): unknown[] {
  return parseDocuments(text, OPTIONS).map((document) => document.toJS() as unknown);
}

/** The documents of a YAML or JSON text, less the empty ones. `what` names the text in a refusal. */
export function readDocuments(text: string, what: string): unknown[] {
  const documents = parseDocuments(text, OPTIONS);
  const invalid = (why: string): never => refuse(`${what} cannot be read: ${why}.`, 'Correct it and call again.');
  if (documents.some(({ errors }) => errors.length > 0)) {
    // The parser's own message quotes the line, which may hold a secret.
    const [problem] = readTree(text).problems;
    invalid(problem ? `${problem.text} at line ${problem.line}` : 'invalid YAML');
  }
  try {
    return documents.map((document) => document.toJS() as unknown).filter((value) => value !== null);
  } catch (error) {
    return invalid(messageOf(error));
  }
}
