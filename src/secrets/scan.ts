/** Lists the scalars of a YAML file with their places, and decides from the structure which hold secrets. */

import { isAlias, isMap, isScalar, isSeq, type Node, type Scalar, type YAMLMap, type YAMLSeq } from 'yaml';
import { parseYaml } from '../base/yaml.ts';
import { splitEnv } from './env.ts';
import { checkDepth, MASK, STRICT } from './mask.ts';
import { IDENTIFYING_KEYS, isSecretName } from './names.ts';
import {
  type Holding,
  holdingOf,
  holdsSecretData,
  isHiddenValue,
  isPublicName,
  isSourceKey,
  isValueField,
  NAME_FIELDS,
} from './rules.ts';
import { maskText } from './text.ts';

export interface Spot {
  /** The scalar's source. For a block scalar, the lines of its body. */
  start: number;
  end: number;
  /** The resource and keys that lead to it, as in `services.db.environment.TZ`. */
  path: string;
  /** As YAML reads it, though a number stays as written. */
  value: string;
  style: Scalar.Type | undefined;
  inFlow: boolean;
  isKey: boolean;
  /** `value`: all of it is secret. `entry`: it is KEY=VAL. Otherwise it is free text. */
  hide: 'value' | 'entry' | undefined;
  /** The variable or key whose value this is. */
  name: string;
  /** It is hidden only for being that variable's value. */
  isVariable: boolean;
  amongVariables: boolean;
  /** The list of scalars that it belongs to, which may be a command line. */
  list: Spot[] | undefined;
}

/** `names`: a map whose keys the user chose, such as services. `variable` and `field`: one value of `variables` or a `vault`. */
type Mode = Holding | 'text' | 'names' | 'extension' | 'variable' | 'field';

interface Place {
  path: string;
  name: string;
  mode: Mode;
  inFlow: boolean;
  depth: number;
}

/** Larger files are masked line by line, which needs no tree. */
const LARGEST = 1_000_000;
/** Parsed in place of a mask, whose brackets would make it a list. It has the same length, so ranges hold. */
const PLAIN_MASK = '\uE001REDACTED\uE001';
const scans = new WeakMap<object, Spot[] | undefined>();

/** The documents of a text that may hold masks. */
export const parseMasked = (text: string): ReturnType<typeof parseYaml> => parseYaml(text.replaceAll(MASK, PLAIN_MASK));

/** The scalars in order, or undefined when the text is no YAML map or list. The result is shared: never change it. */
export function scanYaml(text: string): readonly Spot[] | undefined {
  if (text.length > LARGEST) return undefined;
  const documents = parseMasked(text);
  if (!scans.has(documents)) {
    const scanner = new Scanner(text);
    const readable = documents.every(
      ({ contents, errors }) => errors.every(({ code }) => code === 'DUPLICATE_KEY') && scanner.document(contents),
    );
    scans.set(documents, readable ? scanner.spots : undefined);
  }
  return scans.get(documents);
}

/** Why `scanYaml` cannot read a text. */
export function yamlProblem(text: string): string {
  const error = parseMasked(text).flatMap(({ errors }) => errors)[0];
  return error ? `${error.message} at line ${text.slice(0, error.pos[0]).split('\n').length}` : 'it is no map or list';
}

class Scanner {
  readonly spots: Spot[] = [];
  private readonly spotOf = new Map<Node, Spot>();
  private readonly anchors = new Map<string, Node>();
  private readonly targets = new Map<Node, Node | undefined>();
  private readonly revisited = new Map<Node, Set<Mode>>();
  /** Behind an alias, nodes already have their spots and only gain reasons to hide. */
  private behindAlias = false;
  /** Only a scalar under an anchor can be met again. */
  private openAnchors = 0;
  private isTemplate = false;

  constructor(private readonly text: string) {}

  document(root: Node | null): boolean {
    if (root === null || isScalar(root)) return root === null || (root.source === '' && !root.anchor && !root.tag);
    this.node(root, { path: resourceOf(root), name: '', mode: 'text', inFlow: false, depth: 0 });
    return !this.isTemplate;
  }

  private node(node: unknown, place: Place): Spot | undefined {
    checkDepth(place.depth);
    if (isAlias(node)) return this.alias(node, node.source, place);
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return undefined;
    if (node.anchor && !this.behindAlias) this.anchors.set(node.anchor, node);
    if (isScalar(node)) return this.scalar(node, place, false);
    if (node.anchor) this.openAnchors++;
    if (isMap(node)) this.map(node, place);
    else this.list(node, place);
    if (node.anchor) this.openAnchors--;
    return undefined;
  }

  /** What an alias points to is as secret as the place where the alias stands. */
  private alias(alias: Node, anchor: string, place: Place): undefined {
    if (!this.behindAlias) this.targets.set(alias, this.anchors.get(anchor));
    const target = this.targets.get(alias);
    if (!target) return;
    if (!isScalar(target)) {
      const modes = this.revisited.get(target) ?? new Set();
      if (modes.has(place.mode)) return;
      this.revisited.set(target, modes.add(place.mode));
    }
    const outer = this.behindAlias;
    this.behindAlias = true;
    this.node(target, { ...place, depth: place.depth + 1 });
    this.behindAlias = outer;
  }

  private map(map: YAMLMap, place: Place): void {
    const inFlow = place.inFlow || map.flow === true;
    for (const { key, value } of map.items) {
      // {{ x }} reads as a map whose key is a map.
      if (isMap(key) || isSeq(key)) this.isTemplate = true;
      const name = textOf(key);
      const merged = name === '<<';
      const step = name.includes('=') ? splitEnv(name)[0] : name;
      const inner: Place = {
        path: merged ? place.path : place.path === '' ? step : `${place.path}.${step}`,
        name: isValueField(name) ? nameIn(map) || place.name : name,
        mode: merged ? place.mode : modeOf(name, value, map, place),
        inFlow,
        depth: place.depth + 1,
      };
      if (isScalar(key)) {
        if (key.anchor && !this.behindAlias) this.anchors.set(key.anchor, key);
        this.scalar(key, inner, true);
      }
      // A variable's value; a scalar straight under `environment:` is something else.
      const isVariable = inner.mode === 'variables' && place.mode === 'variables';
      const scalar = isScalar(value) || (isAlias(value) && isScalar(this.anchors.get(value.source)));
      if (scalar && (isVariable || (inner.mode === 'extension' && /^[A-Z][A-Z0-9_]+$/.test(name)))) {
        inner.mode = isPublicName(inner.name) ? 'text' : 'variable';
      }
      const spot = this.node(value, inner);
      if (spot && isVariable) spot.amongVariables = true;
    }
  }

  private list(list: YAMLSeq, place: Place): void {
    const inFlow = place.inFlow || list.flow === true;
    const scalars: Spot[] = [];
    for (const item of list.items) {
      const name =
        isMap(item) && place.mode !== 'secrets'
          ? resourceOf(item) || textOf(item.get('name', true)) || labelOf(item)
          : '';
      const path = name === '' ? place.path : `${place.path}.${name}`;
      const spot = this.node(item, { ...place, path, inFlow, depth: place.depth + 1 });
      if (!spot || this.behindAlias) continue;
      spot.list = scalars;
      scalars.push(spot);
    }
  }

  private scalar(scalar: Scalar, place: Place, isKey: boolean): Spot | undefined {
    if (scalar.value === null) return undefined;
    // An alias inside its own anchor reaches scalars that have yet to be read.
    const spot = this.behindAlias ? this.spotOf.get(scalar) : this.addSpot(scalar, place, isKey);
    if (!spot) return undefined;
    // Home Assistant and its kin name a secret of another file so.
    const hide = scalar.tag === '!secret' ? undefined : hidingOf(spot.value, place, isKey);
    if (!hide) return spot;
    const isVariable = place.mode === 'variable' || hide === 'entry';
    // Behind aliases one scalar may be the value of several names.
    spot.isVariable = isVariable && (!spot.hide || (spot.isVariable && (hide === 'entry' || spot.name === place.name)));
    if (spot.hide !== 'value' || isSecretName(place.name)) spot.name = place.name;
    if (spot.hide !== 'value') spot.hide = hide;
    return spot;
  }

  private addSpot(scalar: Scalar, { path, name, mode, inFlow }: Place, isKey: boolean): Spot {
    const [from = 0, to = 0] = scalar.range ?? [];
    const [start, end] = isBlock(scalar.type) ? bodyOf(this.text, from, to) : [from, to];
    const amongVariables = mode === 'variables' || mode === 'variable' || mode === 'secrets';
    const value = textOf(scalar);
    const spot: Spot = {
      start,
      end,
      path,
      value,
      style: scalar.type,
      inFlow,
      isKey,
      hide: undefined,
      name,
      isVariable: false,
      amongVariables,
      list: undefined,
    };
    this.spots.push(spot);
    if (this.openAnchors > 0 || scalar.anchor) this.spotOf.set(scalar, spot);
    return spot;
  }
}

function modeOf(key: string, value: unknown, map: YAMLMap, { mode, name, depth }: Place): Mode {
  if (mode === 'secrets') return mode;
  if (mode === 'names') return 'text';
  if (mode === 'variables') {
    const describes = isScalar(value)
      ? /^(?:name|label|description)$/.test(key) && isPair(map, name)
      : isSourceKey(key);
    return describes ? 'text' : mode;
  }
  if (mode === 'vault' && isScalar(value)) return 'field';
  if (key === 'args' && name === 'build') return 'variables';
  if (key === 'data' && holdsSecretData(kindOf(map), name)) return 'secrets';
  const holding = holdingOf(key);
  // `max_tokens: 100` holds no tokens.
  if (holding && !(holding === 'secrets' && isScalar(value) && !/data$/i.test(key))) return holding;
  if (depth === 0 && /^(?:services|volumes|networks|configs)$/.test(key)) return 'names';
  return key.startsWith('x-') || mode === 'extension' ? 'extension' : 'text';
}

/** Items of a SecretList carry no kind, but only a Secret has both a type and data. */
function kindOf(map: YAMLMap): string {
  return map.has('kind') ? textOf(map.get('kind', true)) : map.has('type') && map.has('metadata') ? 'Secret' : '';
}

function nameIn(map: YAMLMap): string {
  return NAME_FIELDS.map((field) => textOf(map.get(field, true))).find(Boolean) ?? '';
}

/** `{name: X, value: Y}`, as opposed to a map of variables of which one is called "name". */
function isPair(map: YAMLMap, parent: string): boolean {
  return map.has('name') && (parent !== 'environment' || (map.has('value') && map.items.length === 2));
}

function hidingOf(value: string, { mode, name }: Place, isKey: boolean): Spot['hide'] {
  // "- KEY=a: b" reads as a map, with half of the entry in its key.
  if (mode === 'variables' && value.includes('=')) return 'entry';
  if (isKey) return undefined;
  if (mode === 'variable' || (mode === 'variables' && /\n|^[\w.-]+:/.test(value))) return 'value';
  if (mode === 'extension' && /^[A-Z][A-Z0-9_]+=/.test(value)) return 'entry';
  // A default such as ${DB_PASSWORD:-x} is not harmless, and blanking keeps the reference around it.
  const within = mode === 'field' ? 'vault' : mode === 'secrets' ? mode : undefined;
  return isHiddenValue(name, value, within) || (value === MASK && (within || isSecretName(name))) ? 'value' : undefined;
}

/** `Secret/shop/db` for a Kubernetes object, so that a mask stays with its object wherever that moves. */
function resourceOf(node: Node): string {
  if (!isMap(node) || !node.has('kind') || !node.has('metadata')) return '';
  const parts = [['kind'], ['metadata', 'namespace'], ['metadata', 'name']].map((path) =>
    textOf(node.getIn(path, true)),
  );
  return parts.filter(Boolean).join('/');
}

/** Made only of what masking leaves, so that the item has the same path when it comes back. */
function labelOf(item: YAMLMap): string {
  const isShown = (key: string, value: string): boolean =>
    !value.includes(MASK) && !isHiddenValue(key, value) && maskText(value, STRICT, key) === value;
  return IDENTIFYING_KEYS.flatMap((key) => {
    const value = textOf(item.get(key, true));
    return value && isShown(key, value) ? value : [];
  }).join('/');
}

function textOf(node: unknown): string {
  const text = isScalar(node) ? (node.source ?? '') : '';
  return text.includes('\uE001') ? text.replaceAll(PLAIN_MASK, MASK) : text;
}

export function isBlock(style: Spot['style']): boolean {
  return style === 'BLOCK_LITERAL' || style === 'BLOCK_FOLDED';
}

/** From the start of the first line with content to the end of the last. */
function bodyOf(text: string, from: number, to: number): [number, number] {
  const source = text.slice(from, to).trimEnd();
  const header = source.indexOf('\n');
  if (header < 0) return [to, to];
  const content = source.length - source.slice(header).trimStart().length;
  return [from + source.lastIndexOf('\n', content) + 1, from + source.length];
}
