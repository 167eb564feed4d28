import { type Document, parseAllDocuments } from 'yaml';
import { readCommonYaml } from './common-yaml.ts';

const KEPT = 4;
/** Below this length the library takes only a few milliseconds. */
const LARGE = 16_000;
const recent = new Map<string, readonly Document.Parsed[]>();

/**
 * The documents of a YAML text, with node ranges; problems are in each document's `errors`. One call often masks,
 * edits and checks the same text, so the last few results are shared: never change them. Comments are
 * not among the nodes of a large text.
 */
export function parseYaml(text: string): readonly Document.Parsed[] {
  const documents =
    recent.get(text) ??
    (text.length >= LARGE ? readCommonYaml(text) : undefined) ??
    parseAllDocuments(text, { merge: true });
  recent.delete(text);
  recent.set(text, documents);
  for (const oldest of recent.keys()) if (recent.size > KEPT) recent.delete(oldest);
  return documents;
}
