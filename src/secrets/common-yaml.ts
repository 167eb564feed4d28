/**
 * Reads the YAML that people commonly write, several times faster than the library and into the library's own nodes.
 * It gives up on anything else, errors included, and the library decides. A test holds the two to the same result.
 */
import { Alias, CST, Document, isScalar, type Node, Pair, Scalar, type ScalarTag, YAMLMap, YAMLSeq } from 'yaml';

const LINE_END = /(?: +#[^\r\n]*| *)(?:\r?\n|$)/y;
const BLANK_LINE = / *(?:#[^\r\n]*)?(?:\r?\n|$)/y;
const MARKER = /(?:---|\.\.\.)(?=\s|$)/y;
const DASH = /-(?=[ \r\n]|$)/y;
const NAME = /[\w.-]+(?=[ \r\n,\]}]|$)/y;
const BLOCK_PLAIN = /(?:[^\s\-?:,[\]{}#&*!|>'"%@`]|-(?=\S))(?:[^\s:]|:(?=\S)| +(?=[^\s#:]|:\S)){0,9999}/y;
const FLOW_PLAIN =
  /(?:[^\s\-?:,[\]{}#&*!|>'"%@`]|-(?=[^\s,[\]{}]))(?:[^\s:,[\]{}]|:(?=[^\s,[\]{}])| +(?=[^\s#:,[\]{}])){0,9999}/y;
const QUOTED = /"(?:[^"\\\r\n]|\\.){0,9999}"|'(?:[^'\r\n]|''){0,9999}'(?!')/y;
const WRAPPED_QUOTED = /"(?:[^"\\]|\\.){0,9999}"|'(?:[^']|''){0,9999}'(?!')/sy;
const BLOCK_HEADER = /[|>][-+]?/y;
const MAY_BE_TYPED = /^(?:[-+.\d~<]|(?:true|false|null)$)/i;
const LONGEST_KEY = 1000;
const DEEPEST = 100;

// The library's constructors are slow, so the two kinds of node that are made most often inherit from one instance.
const SCALAR = new Scalar(null);
const PAIR = new Pair(null);

function scalarOf(value: unknown): Scalar {
  const scalar: Scalar = Object.create(SCALAR);
  scalar.value = value;
  return scalar;
}

function pairOf(key: Scalar, value: Node): Pair<Scalar> {
  const pair: Pair<Scalar> = Object.create(PAIR);
  pair.key = key;
  pair.value = value;
  return pair;
}

class Uncommon extends Error {}

export function readCommonYaml(text: string): Document.Parsed[] | undefined {
  try {
    return new Reader(text).documents();
  } catch (error) {
    if (error instanceof Uncommon) return undefined;
    throw error;
  }
}

function giveUp(): never {
  throw new Uncommon();
}

class Reader {
  private at = 0;
  private lineStart = 0;
  /** The indentation of the line being read; -1 at a document marker and at the end. */
  private column = 0;
  private depth = 0;
  private readonly blank = new Document(undefined, { merge: true });

  constructor(private readonly text: string) {}

  documents(): Document.Parsed[] {
    const documents: Document.Parsed[] = [];
    if (/^\uFEFF[\w#]/.test(this.text)) this.at = 1;
    this.nextLine();
    while (this.at < this.text.length) {
      if (this.text.startsWith('---', this.at) && this.take(MARKER)) this.endLine();
      else if (documents.length > 0) giveUp();
      const document = new Document(undefined, { merge: true });
      document.contents = this.column < 0 ? giveUp() : this.block(-1);
      documents.push(document as Document.Parsed);
    }
    return documents;
  }

  /** Moves past `pattern` if it is next. */
  private take(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    if (!pattern.test(this.text)) return false;
    this.at = pattern.lastIndex;
    return true;
  }

  private sees(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    return pattern.test(this.text);
  }

  private skipSpaces(): void {
    while (this.text[this.at] === ' ') this.at++;
  }

  private endLine(): void {
    if (!this.take(LINE_END)) giveUp();
    this.nextLine();
  }

  /** From the start of a line to the next content. */
  private nextLine(): void {
    while (this.at < this.text.length && this.take(BLANK_LINE));
    this.lineStart = this.at;
    const ended = this.at === this.text.length || this.sees(MARKER);
    this.skipSpaces();
    this.column = ended ? -1 : this.at - this.lineStart;
  }

  /** A list, a map or a single value, that starts here inside a collection indented by `outer`. */
  private block(outer: number): Node {
    if (++this.depth > DEEPEST) giveUp();
    const start = this.at;
    const indent = start - this.lineStart;
    const key = this.sees(DASH) ? undefined : this.key();
    const node = key
      ? this.map(key, indent)
      : this.sees(DASH)
        ? this.list(indent)
        : outer < 0 && !/[[{]/.test(this.text.charAt(start))
          ? giveUp()
          : this.value(outer);
    node.range ??= [start, this.lineStart, this.lineStart];
    this.depth--;
    return node;
  }

  private key(): Scalar | undefined {
    const start = this.at;
    const key = this.scalar(BLOCK_PLAIN, true);
    if (key && this.text[this.at] === ':' && this.at - start < LONGEST_KEY) {
      this.at++;
      if (' \r\n'.includes(this.text.charAt(this.at))) return key;
    }
    this.at = start;
    return undefined;
  }

  private map(first: Scalar, indent: number): YAMLMap {
    const map = new YAMLMap<Scalar>(this.blank.schema);
    for (let key = first; ; key = this.key() ?? giveUp()) {
      map.items.push(pairOf(key, this.member(indent, true)));
      if (this.column < indent) return withUniqueKeys(map);
      if (this.column > indent) giveUp();
    }
  }

  private list(indent: number): YAMLSeq {
    const list = new YAMLSeq(this.blank.schema);
    do {
      this.at++;
      list.items.push(this.member(indent, false));
    } while (this.column === indent && this.sees(DASH));
    return this.column > indent ? giveUp() : list;
  }

  /** What follows a key's colon or a list's dash. */
  private member(indent: number, inMap: boolean): Node {
    this.skipSpaces();
    const anchor = this.anchor();
    const start = this.at;
    let node: Node;
    if (this.take(BLANK_LINE)) {
      this.nextLine();
      const nested = this.column > indent || (inMap && this.column === indent && this.sees(DASH));
      node = nested
        ? this.block(indent)
        : placed(Object.assign(scalarOf(null), { source: '', type: Scalar.PLAIN }), start, start);
    } else node = inMap || anchor ? this.value(indent) : this.block(indent);
    return anchored(node, anchor);
  }

  private anchor(): string | undefined {
    if (this.text[this.at] !== '&') return undefined;
    const name = this.name();
    if (!' \r\n'.includes(this.text.charAt(this.at))) giveUp();
    this.skipSpaces();
    return name;
  }

  private name(): string {
    const start = ++this.at;
    return this.take(NAME) ? this.text.slice(start, this.at) : giveUp();
  }

  /** A value that takes the rest of its line. */
  private value(indent: number): Node {
    if (this.sees(BLOCK_HEADER)) return this.blockScalar(indent);
    const start = this.at;
    const node = /[*[{]/.test(this.text.charAt(start))
      ? this.inline(indent, BLOCK_PLAIN)
      : this.scalar(BLOCK_PLAIN, false);
    if (node) this.endLine();
    if (node && this.column <= indent) return node;
    this.at = start;
    return this.wrapped(indent);
  }

  /** A plain or quoted scalar of several lines. */
  private wrapped(indent: number): Scalar {
    const start = this.at;
    const quoted = this.take(WRAPPED_QUOTED);
    if (!quoted && !this.take(BLOCK_PLAIN)) giveUp();
    const margin = `\\r?\\n(?: *\\r?\\n){0,99} {${indent + 1},}`;
    const more = new RegExp(` *${margin}(?=[^-#])${BLOCK_PLAIN.source}|${margin}-${BLOCK_PLAIN.source}`, 'y');
    while (!quoted && this.take(more));
    const [source, end] = [this.text.slice(start, this.at), this.at];
    const unindented = source
      .split('\n')
      .some((line, at) => at > 0 && line.trim() !== '' && line.search(/[^ ]/) <= indent);
    if (indent < 0 || unindented || !source.includes('\n') || /\t|\r(?!\n)/.test(source)) giveUp();
    const style = !quoted ? 'scalar' : source.startsWith('"') ? 'double-quoted-scalar' : 'single-quoted-scalar';
    this.endLine();
    return resolved({ type: style, offset: start, indent, source }, end);
  }

  private inline(indent: number, plain: RegExp): Node {
    const start = this.at;
    const first = this.text[start];
    if (first === '*') return placed(new Alias(this.name()), start, this.at);
    if (first === '[' || first === '{') return placed(this.flow(indent, first === '{'), start, this.at);
    return this.scalar(plain, false) ?? giveUp();
  }

  private flow(indent: number, isMap: boolean): Node {
    if (++this.depth > DEEPEST) giveUp();
    const items: (Node | Pair<Scalar>)[] = [];
    const close = isMap ? '}' : ']';
    for (this.at++; this.nextInFlow(indent) !== close; this.at++) {
      const key = isMap ? (this.scalar(FLOW_PLAIN, true) ?? giveUp()) : undefined;
      if (key && (this.text[this.at++] !== ':' || (key.type === 'PLAIN' && this.text[this.at] !== ' '))) giveUp();
      this.skipSpaces();
      const value = this.inline(indent, FLOW_PLAIN);
      items.push(key ? pairOf(key, value) : value);
      const next = this.nextInFlow(indent);
      if (next === close) break;
      if (next !== ',') giveUp();
    }
    this.at++;
    this.depth--;
    const node = Object.assign(isMap ? new YAMLMap<Scalar>(this.blank.schema) : new YAMLSeq(this.blank.schema), {
      items,
      flow: true,
    });
    return node instanceof YAMLMap ? withUniqueKeys(node) : node;
  }

  private nextInFlow(indent: number): string | undefined {
    if (this.take(LINE_END)) {
      this.nextLine();
      // The closing bracket of the outermost list may stand under its key.
      const closes =
        this.column === indent && indent >= 0 && /^[\]}] *\r?\n/.test(this.text.slice(this.at, this.at + 9));
      if (this.column <= indent && !closes) giveUp();
    }
    this.skipSpaces();
    return this.text[this.at];
  }

  private scalar(plain: RegExp, isKey: boolean): Scalar | undefined {
    const start = this.at;
    const quote =
      this.text[start] === '"' ? Scalar.QUOTE_DOUBLE : this.text[start] === "'" ? Scalar.QUOTE_SINGLE : undefined;
    if (!this.take(quote ? QUOTED : plain)) return undefined;
    const written = this.text.slice(start, this.at);
    const source = quote ? unquoted(written) : written;
    const scalar = !quote && MAY_BE_TYPED.test(source) ? this.typed(source, isKey) : scalarOf(source);
    scalar.source = source;
    scalar.type = quote ?? Scalar.PLAIN;
    return placed(scalar, start, this.at);
  }

  /** A number, a boolean, null or a merge key, by the library's own schema. */
  private typed(source: string, isKey: boolean): Scalar {
    const tags = this.blank.schema.tags as ScalarTag[];
    const tag = tags.find(
      (tag) => (tag.default === true || (isKey && tag.default === 'key')) && tag.test?.test(source),
    );
    const value = tag ? tag.resolve(source, giveUp, this.blank.options) : source;
    return isScalar(value) ? value : scalarOf(value);
  }

  private blockScalar(indent: number): Scalar {
    const start = this.at;
    this.take(BLOCK_HEADER);
    const header = this.text.slice(start, this.at);
    if (!this.take(LINE_END)) giveUp();
    const body = this.at;
    const margin = /^ */.exec(this.text.slice(body, body + 200))?.[0].length ?? 0;
    if (margin <= indent || this.sees(/ *(?:[\t\r\n]|$)/y)) giveUp();
    const [line, empty] = [
      new RegExp(` {${margin}} *[^ \\r\\n][^\\r\\n]*(?:\\r?\\n|$)`, 'y'),
      new RegExp(` {0,${margin}}\\r?\\n`, 'y'),
    ];
    let end = body;
    for (let more = true; more; ) {
      if (this.take(line)) end = this.at;
      else more = this.take(empty);
    }
    if (this.sees(/ +(?:[\r\n]|$)/y) || this.sees(/ *\t/y)) giveUp();
    if (header.endsWith('+')) end = this.at;
    const props: CST.SourceToken[] = [{ type: 'block-scalar-header', offset: start, indent, source: header }];
    this.nextLine();
    return resolved({ type: 'block-scalar', offset: start, indent, props, source: this.text.slice(body, end) }, end);
  }
}

/** Folding, chomping and escapes are left to the library. */
function resolved(token: CST.FlowScalar | CST.BlockScalar, end: number): Scalar {
  const { value, type } = CST.resolveAsScalar(token, true, giveUp);
  return placed(Object.assign(scalarOf(value), { source: value, type: type ?? undefined }), token.offset, end);
}

function unquoted(source: string): string {
  const inner = source.slice(1, -1);
  if (source.startsWith("'")) return inner.replaceAll("''", "'");
  if (!inner.includes('\\')) return inner;
  return CST.resolveAsScalar({ type: 'double-quoted-scalar', offset: 0, indent: 0, source }, true, giveUp).value;
}

function placed<T extends Node>(node: T, start: number, end: number): T {
  node.range = [start, end, end];
  return node;
}

function anchored(node: Node, anchor: string | undefined): Node {
  if (anchor === undefined) return node;
  return node instanceof Alias ? giveUp() : Object.assign(node, { anchor });
}

function withUniqueKeys(map: YAMLMap<Scalar>): YAMLMap {
  const unique = map.items.length < 2 || new Set(map.items.map(({ key }) => key.value)).size === map.items.length;
  return unique ? map : giveUp();
}
