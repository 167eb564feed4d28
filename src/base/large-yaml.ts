/**
 * js-yaml parses several times faster than `yaml`, whose nodes the rest of the code reads. This turns the events of one
 * into the nodes of the other. It gives up on errors and on rare syntax, such as tags; `yaml` then parses the text itself.
 */
import {
  CHOMPING_KEEP,
  COLLECTION_STYLE,
  EVENT_ID,
  type Event,
  getScalarValue,
  type MappingEvent,
  parseEvents,
  SCALAR_STYLE,
  type ScalarEvent,
  type SequenceEvent,
  YAMLException,
} from 'js-yaml';
import { Alias, Document, isScalar, type Node, Pair, Scalar, type ScalarTag, YAMLMap, YAMLSeq } from 'yaml';

const STYLES: Readonly<Record<number, Scalar.Type>> = {
  [SCALAR_STYLE.PLAIN]: 'PLAIN',
  [SCALAR_STYLE.SINGLE_QUOTED]: 'QUOTE_SINGLE',
  [SCALAR_STYLE.DOUBLE_QUOTED]: 'QUOTE_DOUBLE',
  [SCALAR_STYLE.LITERAL_BLOCK]: 'BLOCK_LITERAL',
  [SCALAR_STYLE.FOLDED_BLOCK]: 'BLOCK_FOLDED',
};
const MAY_BE_TYPED = /^(?:[-+.\d~<]|(?:true|false|null|)$)/i;

// Events do not say where these are, so each is found from the end of the node before it.
const UP_TO_EMPTY_VALUE = / *: *(?=[#\r\n]|$)/y;
const UP_TO_BLOCK_HEADER = /(?:[\s:-]|#.*(?!.)){0,999}(?=[|>])/y;
const PAST_CLOSING_BRACKET = /(?:[\s,]|#.*(?!.)){0,999}[\]}]/y;

// The constructors are slow, so the two kinds of node that are made most often inherit from one instance.
const SCALAR = new Scalar(null);
const PAIR = new Pair(null);

class Rare extends Error {}

function giveUp(): never {
  throw new Rare();
}

export function parseLargeYaml(text: string): Document.Parsed[] | undefined {
  // The two libraries differ on a lone carriage return, a late byte-order mark, and an escaped break before an empty line.
  if (/\r(?!\n)|(?!^)\uFEFF|\\\r?\n[ \t]*\r?\n/.test(text)) return undefined;
  try {
    return new NodeBuilder(text, parseEvents(text, {})).documents();
  } catch (error) {
    if (error instanceof Rare || error instanceof YAMLException) return undefined;
    throw error;
  }
}

class NodeBuilder {
  private next = 0;
  /** Where the last node ended in the text. */
  private end = 0;
  private readonly blank = new Document(undefined, { merge: true });

  constructor(
    private readonly text: string,
    private readonly events: readonly Event[],
  ) {}

  documents(): Document.Parsed[] {
    const documents: Document.Parsed[] = [];
    while (this.next < this.events.length) {
      const event = this.events[this.next++];
      if (event?.type !== EVENT_ID.DOCUMENT || event.directives.length > 0) giveUp();
      const document = new Document(undefined, { merge: true });
      document.contents = this.node();
      if (isScalar(document.contents) || !this.closes()) giveUp();
      documents.push(document as Document.Parsed);
    }
    return documents.length > 0 ? documents : giveUp();
  }

  private closes(): boolean {
    return this.events[this.next]?.type === EVENT_ID.POP && ++this.next > 0;
  }

  private node(isKey = false): Node {
    const event = this.events[this.next++];
    if (!event || event.type === EVENT_ID.DOCUMENT || event.type === EVENT_ID.POP) giveUp();
    const anchor = event.anchorStart < 0 ? undefined : this.text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS)
      return this.placed(new Alias(anchor ?? ''), event.anchorStart - 1, event.anchorEnd);
    if (event.tagStart >= 0 || (anchor && isKey)) giveUp();
    this.end = Math.max(this.end, event.anchorEnd);
    const node = event.type === EVENT_ID.SCALAR ? this.scalar(event, isKey) : this.collection(event);
    if (anchor) node.anchor = anchor;
    return node;
  }

  private collection(event: MappingEvent | SequenceEvent): YAMLMap | YAMLSeq {
    const isFlow = event.style === COLLECTION_STYLE.FLOW;
    if (isFlow && this.text[event.start] !== (event.type === EVENT_ID.MAPPING ? '{' : '[')) giveUp();
    this.end = event.start + Number(isFlow);
    const node = event.type === EVENT_ID.MAPPING ? this.map() : this.list();
    if (isFlow) node.flow = true;
    return this.placed(node, event.start, isFlow ? this.past(PAST_CLOSING_BRACKET) : this.end);
  }

  private map(): YAMLMap {
    const map = new YAMLMap(this.blank.schema);
    const keys = new Set<unknown>();
    while (!this.closes()) {
      const key = this.node(true);
      if (!isScalar(key) || keys.has(key.value) || this.text[this.end] !== ':') giveUp();
      keys.add(key.value);
      map.items.push(Object.assign(Object.create(PAIR) as Pair, { key, value: this.node() }));
    }
    return map;
  }

  private list(): YAMLSeq {
    const list = new YAMLSeq(this.blank.schema);
    while (!this.closes()) list.items.push(this.node());
    return list;
  }

  private scalar(event: ScalarEvent, isKey: boolean): Scalar {
    const type = STYLES[event.style];
    const source = getScalarValue(this.text, event);
    const value = type === 'PLAIN' && MAY_BE_TYPED.test(source) ? this.typed(source, isKey) : source;
    const scalar: Scalar = isScalar(value) ? value : Object.assign(Object.create(SCALAR), { value });
    scalar.source = source;
    scalar.type = type;
    const { valueStart: start, valueEnd: end } = event;
    if (start < 0) {
      const at = isKey ? giveUp() : this.past(UP_TO_EMPTY_VALUE);
      return this.placed(scalar, at, at);
    }
    if (type === 'PLAIN') return this.placed(scalar, start, end);
    if (type === 'QUOTE_SINGLE' || type === 'QUOTE_DOUBLE') return this.placed(scalar, start - 1, end + 1);
    // The two libraries differ on block text with an explicit indent, or with lines of only spaces.
    const header = this.past(UP_TO_BLOCK_HEADER);
    const body = this.text.slice(start, end);
    if (/\d/.test(this.text.slice(header, header + 3)) || /^[ \t]+\r?$/m.test(body) || !source.trim()) giveUp();
    const lastBreak = body.indexOf('\n', body.trimEnd().length);
    return this.placed(scalar, header, event.chomping === CHOMPING_KEEP || lastBreak < 0 ? end : start + lastBreak + 1);
  }

  /** A number, a boolean, null or a merge key, by the schema of `yaml`. */
  private typed(source: string, isKey: boolean): unknown {
    const tags = this.blank.schema.tags as ScalarTag[];
    const tag = tags.find(
      (each) => (each.default === true || (isKey && each.default === 'key')) && each.test?.test(source),
    );
    return tag ? tag.resolve(source, giveUp, this.blank.options) : source;
  }

  private past(pattern: RegExp): number {
    pattern.lastIndex = this.end;
    return pattern.test(this.text) ? pattern.lastIndex : giveUp();
  }

  private placed<T extends Node>(node: T, start: number, end: number): T {
    node.range = [start, end, end];
    this.end = end;
    return node;
  }
}
