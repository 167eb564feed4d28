// Holds the YAML of a file against a shape.

import { isMap, isNode, isScalar, isSeq, type Node, type Pair, type Scalar } from 'yaml';
import { interpolate, type Lookup, UNKNOWN } from '../interpolation.ts';
import type { Document } from '../project.ts';
import { remembering } from '../remembering.ts';
import { type Problem, shownKey, type Tree } from '../tree.ts';
import type { Format } from './formats.ts';
import { adviceOn, nearMiss } from './keys.ts';
import type { Shape } from './shape.ts';

export interface WalkOptions {
  readonly values: Lookup;
  /** Values may be stand-ins, so only keys are judged. */
  readonly isPartial?: boolean;
  readonly isNewerCompose?: boolean;
  readonly readsDatesAsText?: boolean;
}

type ScalarKind = 'text' | 'integer' | 'fraction' | 'boolean' | 'date' | 'empty';

/** What Go's YAML parser makes of a value without quotes. */
const BARE_KINDS: readonly (readonly [ScalarKind, RegExp])[] = [
  ['empty', /^(~|null|Null|NULL|)$/],
  ['boolean', /^(true|True|TRUE|false|False|FALSE)$/],
  ['integer', /^[-+]?(\d[\d_]{0,17}|0x[\da-fA-F_]{1,15}|0o[0-7_]+|0b[01_]+)$/],
  ['fraction', /^[-+]?(\.\d+|\d[\d_]*(\.\d*)?)([eE][-+]?\d{1,2})?$/],
  [
    'date',
    /^\d{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])([Tt]\d\d?:\d\d?:[\d.]+(Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:[\d.]+)?$/,
  ],
];
/** Ports, sizes and durations. Nothing else is repeated, since it could be a secret. */
const HARMLESS = /^[\d.:/ -]{1,40}[a-z]{0,7}$/i;

function kindOf({ type, tag, source = '' }: Scalar): ScalarKind {
  if (type !== 'PLAIN' || tag?.endsWith(':str')) return 'text';
  return BARE_KINDS.find(([, pattern]) => pattern.test(source))?.[0] ?? 'text';
}

export class Walk {
  readonly problems: Problem[] = [];
  private readonly tree: Tree;
  private readonly visited = remembering((_: Shape) => new Set<unknown>());

  constructor(
    private readonly document: Document,
    private readonly options: WalkOptions,
  ) {
    this.tree = document.tree;
  }

  /** `isOverlay`: it is laid over another definition, which may hold what it leaves out or empty. */
  visit(written: unknown, shape: Shape, path: string, isOverlay: boolean): void {
    const node = this.tree.resolve(written);
    if (!node || node.tag === '!reset' || !this.isNew(node, shape)) return;
    if (isScalar(node)) this.scalar(node, shape, path, isOverlay);
    else if (isSeq(node) && shape.items) this.list(node, shape, shape.items, path);
    else if (isMap(node) && shape.keys) this.record(node, shape, path, isOverlay);
    else if (isMap(node) && shape.values) this.map(node, shape, shape.values, path, isOverlay);
    else {
      const isMeantAsText = isMap(node) && shape.text && !shape.items;
      const fix = isMeantAsText
        ? ' (": " and a final ":" make a mapping: write NAME=value in a list, or use quotes)'
        : '';
      this.wrongValue(
        node,
        `${path} must be ${isMeantAsText ? 'text' : wantedBy(shape)}, not a ${isMap(node) ? 'mapping' : 'list'}${fix}`,
      );
    }
  }

  /** What services share through an anchor is judged once. */
  private isNew(part: unknown, shape: Shape): boolean {
    const seen = this.visited(shape);
    return !seen.has(part) && Boolean(seen.add(part));
  }

  private scalar(node: Scalar, shape: Shape, path: string, isOverlay: boolean): void {
    const found = kindOf(node);
    const kind = found === 'date' && this.options.readsDatesAsText ? 'text' : found;
    const allowed = kind === 'date' ? undefined : shape[kind];
    const text = interpolate(node.source ?? '', this.options.values);
    if (kind === 'empty') {
      if (!allowed && !isOverlay) this.wrongValue(node, `${path} is empty: give it ${wantedBy(shape)}, or remove it`);
    } else if (!allowed) {
      const wanted =
        shape.text?.test(text) && !shape.text.needsVariable ? 'text: put the value in quotes' : wantedBy(shape);
      this.wrongValue(node, `${path} must be ${wanted}`);
    } else if (allowed !== true && allowed.needsVariable && text === node.source) {
      this.wrongValue(node, `${path} must be ${allowed.wanted}, without quotes`);
    } else if (allowed !== true && !this.passes(allowed, text)) {
      const shown = HARMLESS.test(node.source ?? '') ? `, not ${node.source}` : '';
      const origin = text === node.source ? '' : ', once its variables are filled in';
      this.wrongValue(node, `${path} must be ${allowed.wanted}${shown}${origin}`);
    }
  }

  private passes(format: Format, text: string): boolean {
    return text.includes(UNKNOWN) || Boolean(format.mayGrow && this.options.isNewerCompose) || format.test(text);
  }

  private list(node: Node, { hasUniqueItems }: Shape, items: Shape, path: string): void {
    const seen = new Set<string>();
    for (const item of this.tree.items(node)) {
      this.visit(item, items, `an entry of ${path}`, false);
      const text = hasUniqueItems ? this.tree.text(item) : undefined;
      if (text !== undefined && seen.has(text)) this.wrongValue(item, `${path} has the same entry twice: remove one`);
      if (text !== undefined) seen.add(text);
    }
  }

  private record(node: Node, shape: Shape, path: string, isOverlay: boolean): void {
    const { keys = {}, required = [], takesOtherKeys } = shape;
    const entries = this.tree.entries(node);
    const isHeir = 'extends' in keys && entries.has('extends');
    for (const [key, pair] of entries) {
      const inner = Object.hasOwn(keys, key) ? keys[key] : undefined;
      if (inner) this.visit(pair.value, inner, within(path, key), (isOverlay || isHeir) && key !== 'extends');
      else if (!takesOtherKeys && !key.startsWith('x-')) this.unknownKey(key, pair, Object.keys(keys), path);
    }
    const missing = isOverlay ? [] : required.filter((key) => !entries.has(key));
    if (missing.length > 0) this.wrongValue(node, `${path} needs ${missing.join(' and ')}`);
  }

  private unknownKey(key: string, pair: Pair, known: string[], path: string): void {
    if (this.options.isNewerCompose && /^[a-z]\w*$/.test(key) && !nearMiss(key, known)) return;
    const isService = this.tree.pair(pair.value, 'image') && !key.includes(' ');
    const advice = isService ? 'a service belongs directly under services:' : adviceOn(key, known);
    const text = `${path || 'the file'} has the unknown key ${shownKey(key)} (${advice ?? 'check its indentation, or remove it'})`;
    this.report(pair.key, text);
  }

  private map(node: Node, shape: Shape, values: Shape, path: string, isOverlay: boolean): void {
    for (const layer of this.tree.layers(node).filter((each) => this.isNew(each, shape))) {
      for (const [key, pair] of layer) {
        if (this.tree.pair(node, key) !== pair) continue;
        const isBare = isScalar(pair.key) && kindOf(pair.key) !== 'text' && layer === this.tree.layers(node)[0];
        if (isBare) this.report(pair.key, `${path} has a key that YAML does not read as text: put it in quotes`);
        else if (shape.names?.test(key) === false)
          this.wrongValue(pair.key, `${path} has a name that is not made of ${shape.names.wanted}`);
        this.visit(pair.value, values, within(path, key), isOverlay);
      }
    }
  }

  private wrongValue(node: unknown, text: string): void {
    if (!this.options.isPartial) this.report(node, text);
  }

  private report(node: unknown, text: string): void {
    const line = this.tree.lineAt(isNode(node) ? node.range?.[0] : 0);
    this.problems.push({ text, line, path: this.document.path });
  }
}

const within = (path: string, key: string): string => (path ? `${path}.${shownKey(key)}` : key);

function wantedBy({ text, integer, boolean, items, keys, values }: Shape): string {
  const scalar = text?.wanted ?? (integer ? 'a number' : boolean && 'true or false');
  const kinds = [scalar, items && 'a list (- before each entry)', (keys || values) && 'a mapping'];
  return kinds.filter(Boolean).join(' or ');
}
