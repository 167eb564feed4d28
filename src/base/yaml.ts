import {
  Composer,
  type CST,
  type Document,
  isCollection,
  isPair,
  isScalar,
  Lexer,
  Parser,
  type SchemaOptions,
  YAMLParseError,
} from 'yaml';

type Documents = readonly Document.Parsed[];

const KEPT = 4;
/** Below this length the library takes only a few milliseconds. */
const LARGE = 16_000;
// Kept apart, so that the scripts inside a large file do not push out the file.
const recentSmall = new Map<string, Documents>();
const recentLarge = new Map<string, Documents>();

/**
 * The documents of a YAML text, with node ranges; problems are in each document's `errors`. One call often masks,
 * edits and checks the same text, so the last few results are shared: never change them.
 */
export function parseYaml(text: string): Documents {
  const recent = text.length < LARGE ? recentSmall : recentLarge;
  const documents = recent.get(text) ?? parseDocuments(text, { merge: true });
  recent.delete(text);
  recent.set(text, documents);
  for (const oldest of recent.keys()) if (recent.size > KEPT) recent.delete(oldest);
  return documents;
}

/** The library recurses, and running out of stack there can end the process. */
export const DEEPEST = 200;

/** The documents of a YAML text. Nesting past the limit ends the last one with an error. */
export function parseDocuments(text: string, options?: SchemaOptions): Document.Parsed[] {
  const parser = new Parser();
  let tooDeep: YAMLParseError | undefined;
  function* tokens(): Generator<CST.Token> {
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length <= DEEPEST) continue;
      const { offset } = parser;
      tooDeep = new YAMLParseError([offset, offset], 'RESOURCE_EXHAUSTION', `it nests over ${DEEPEST} levels deep`);
      break;
    }
    yield* parser.end();
  }
  const documents = [...new Composer({ ...options, uniqueKeys: false }).compose(tokens())];
  for (const document of documents) {
    const repeated = repeatedKeys(document.contents);
    if (repeated.length > 0) document.errors = [...document.errors, ...repeated].sort((a, b) => a.pos[0] - b.pos[0]);
  }
  if (tooDeep) documents.at(-1)?.errors.unshift(tooDeep);
  return documents;
}

/** The library's own search compares each key of a map with every other. */
function repeatedKeys(node: unknown, found: YAMLParseError[] = []): YAMLParseError[] {
  if (!isCollection(node)) return found;
  const keys = new Set<unknown>();
  for (const item of node.items) {
    if (isPair(item) && isScalar(item.key)) {
      const [start = 0] = item.key.range ?? [];
      if (keys.has(item.key.value))
        found.push(new YAMLParseError([start, start + 1], 'DUPLICATE_KEY', 'Map keys must be unique'));
      keys.add(item.key.value);
    }
    repeatedKeys(isPair(item) ? item.value : item, found);
  }
  return found;
}
