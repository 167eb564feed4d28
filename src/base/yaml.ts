import { Composer, type CST, type Document, Lexer, Parser, YAMLParseError } from 'yaml';

type Documents = readonly Document.Parsed[];

const KEPT = 4;
/** Below this length the library takes only a few milliseconds. */
const LARGE = 16_000;
/** The library's search for duplicate keys is quadratic. */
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
  const documents = recent.get(text) ?? parseDocuments(text, { merge: true, uniqueKeys: text.length < HUGE });
  recent.delete(text);
  recent.set(text, documents);
  for (const oldest of recent.keys()) if (recent.size > KEPT) recent.delete(oldest);
  return documents;
}

/** The library recurses, and running out of stack there can end the process. */
export const DEEPEST = 200;

/** The documents of a YAML text. Nesting past the limit ends the last one with an error. */
export function parseDocuments(text: string, options?: ConstructorParameters<typeof Composer>[0]): Document.Parsed[] {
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
  const documents = [...new Composer(options).compose(tokens())];
  if (tooDeep) documents.at(-1)?.errors.unshift(tooDeep);
  return documents;
}
