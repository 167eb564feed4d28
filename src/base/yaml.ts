import { type Document, parseAllDocuments } from 'yaml';

type Documents = readonly Document.Parsed[];

const KEPT = 4;
/** Below this length the library takes only a few milliseconds. */
const LARGE = 16_000;
/** The library's search for duplicate keys is quadratic, and so is quoting the line of each error. */
const HUGE = 100_000;
// Kept apart, so that the scripts inside a large file do not push out the file.
const recentSmall = new Map<string, Documents>();
const recentLarge = new Map<string, Documents>();

/**
 * The documents of a YAML text, with node ranges; problems are in each document's `errors`. One call often masks,
 * edits and checks the same text, so the last few results are shared: never change them.
 */
export function parseYaml(text: string): Documents {
  const recent = text.length < LARGE ? recentSmall : recentLarge;
  const documents = recent.get(text) ?? parse(text);
  recent.delete(text);
  recent.set(text, documents);
  for (const oldest of recent.keys()) if (recent.size > KEPT) recent.delete(oldest);
  return documents;
}

function parse(text: string): Documents {
  const thorough = text.length < HUGE;
  return parseAllDocuments(text, { merge: true, uniqueKeys: thorough, prettyErrors: thorough });
}
