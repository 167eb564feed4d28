/** What a write changes: computed on real values, and printed masked. */
import { isRecord } from '../base/json.ts';
import { maskData } from './data.ts';
import { identityOf, maskedParts, sentParts } from './file.ts';
import { checkDepth, containsMask, type Policy, plainMasks, withConcealed } from './mask.ts';
import { outline } from './outline.ts';
import { type Part, secretsOf } from './parts.ts';
import { itemName, own } from './restore.ts';
import { scanYaml } from './scan.ts';

const MOST_FILE_LINES = 200;
const MOST_CHANGES = 60;
const LONGEST_LINE = 300;
const LONGEST_VALUE = 120;
/** Past this many changed lines the shortest diff costs too much, and lines are compared as sets. */
const MOST_EDITS = 1000;

/** A line of the masked file. It covers several real lines where a long secret was blanked. */
interface Row {
  number: number;
  real: string;
  shown: string;
  /** It holds a secret that the caller wrote out. */
  set: boolean;
}

/**
 * Changed lines with their numbers, under the key that holds them; empty when nothing changed. `sent` is the caller's
 * text before its masks were restored. A secret written out there shows as set even if it equals the stored one, so
 * that a dry run cannot test a guess.
 */
export async function maskedFileDiff(before: string, after: string, policy: Policy, sent?: string): Promise<string> {
  if (before === after && sent === undefined) return '';
  const { diffArrays } = await import('diff');
  const old = rowsOf(before, maskedParts(before, policy));
  const kept = sent === undefined ? [] : sentParts(plainMasks(sent), before, policy);
  // A password that only the old file names as one may still stand in a command of the new file.
  const parts = maskedParts(after, withConcealed(policy, secretsOf(scanYaml(before) ?? [])));
  const fresh = rowsOf(after, sent === undefined ? parts : markWritten(parts, kept, after, sent, policy));
  const keys = (rows: Row[]): string[] => rows.map(({ real, set }) => (set ? `\0${real}` : real));
  const changes = diffArrays(keys(old), keys(fresh), { maxEditLength: MOST_EDITS });
  const hunks = changes ? hunksOf(changes, old, fresh) : [unorderedHunk(old, fresh)];
  const oldPaths = pathsOf(old, hunks.findLast(({ added }) => added.length === 0)?.removed[0]);
  const freshPaths = pathsOf(fresh, hunks.findLast(({ added }) => added.length > 0)?.added[0]);
  let heading = '';
  const lines = hunks.flatMap((hunk) => {
    const path =
      (hunk.added[0] ? freshPaths.get(hunk.added[0]) : hunk.removed[0] && oldPaths.get(hunk.removed[0])) ?? '';
    const title = path === heading ? [] : [`@@ ${path}`.trimEnd()];
    heading = path;
    return [...title, ...printHunk(hunk)];
  });
  return capped(lines, MOST_FILE_LINES).join('\n');
}

type MarkedPart = Part & { set?: boolean };

/** Marks the secrets that did not come back as masks, and prints them as if nothing were stored. */
function markWritten(
  parts: readonly Part[],
  masks: readonly Part[],
  after: string,
  sent: string,
  policy: Policy,
): MarkedPart[] {
  const kept = new Set(masks.map(identityOf));
  let written: Map<string, string> | undefined;
  return parts.map((part) => {
    if (kept.has(identityOf(part))) return part;
    const source = after.slice(part.start, part.end);
    if (part.spot?.hide || !sent.includes(source)) return { ...part, set: true };
    // Masking the caller's own words because they equal a stored password would tell that they do.
    written ??= new Map(
      maskedParts(sent, { ...policy, concealed: [] }).map(({ start, end, shown }) => [sent.slice(start, end), shown]),
    );
    return { ...part, set: true, shown: written.get(source) ?? source };
  });
}

function rowsOf(text: string, parts: readonly MarkedPart[]): Row[] {
  const rows: Row[] = [];
  let next = 0;
  for (let start = 0, number = 1; start < text.length; ) {
    const row = { number, real: '', shown: '', set: false };
    let copied = start;
    let end = lineEnd(text, start);
    for (let part = parts[next]; part && part.start <= end; part = parts[++next]) {
      row.shown += text.slice(copied, part.start) + part.shown;
      row.set ||= part.set === true;
      copied = part.end;
      if (copied > end) end = lineEnd(text, copied);
    }
    row.shown = (row.shown + text.slice(copied, end)).trimEnd();
    row.real = text.slice(start, end);
    rows.push(row);
    number += copied === start ? 1 : row.real.split('\n').length;
    start = end + 1;
  }
  return rows;
}

function lineEnd(text: string, from: number): number {
  const end = text.indexOf('\n', from);
  return end < 0 ? text.length : end;
}

/** The path of each row up to `last`. */
function pathsOf(all: Row[], last: Row | undefined): Map<Row, string | undefined> {
  const rows = all.slice(0, last ? all.indexOf(last) + 1 : 0);
  const paths = outline(rows.map(({ shown }) => shown));
  return new Map(rows.map((row, index) => [row, paths[index]]));
}

interface Hunk {
  removed: Row[];
  added: Row[];
}

function hunksOf(changes: { count: number; added: boolean; removed: boolean }[], old: Row[], fresh: Row[]): Hunk[] {
  const hunks: Hunk[] = [];
  let hunk: Hunk | undefined;
  let [oldAt, freshAt] = [0, 0];
  for (const { count, added, removed } of changes) {
    if (!added && !removed) hunk = undefined;
    else if (!hunk) {
      hunk = { removed: [], added: [] };
      hunks.push(hunk);
    }
    if (hunk && removed) hunk.removed = hunk.removed.concat(old.slice(oldAt, oldAt + count));
    if (hunk && added) hunk.added = hunk.added.concat(fresh.slice(freshAt, freshAt + count));
    if (!added) oldAt += count;
    if (!removed) freshAt += count;
  }
  return hunks;
}

function unorderedHunk(old: Row[], fresh: Row[]): Hunk {
  const inOld = new Set(old.map(({ real }) => real));
  const inFresh = new Set(fresh.filter(({ set }) => !set).map(({ real }) => real));
  return {
    removed: old.filter(({ real }) => !inFresh.has(real)),
    added: fresh.filter(({ real, set }) => set || !inOld.has(real)),
  };
}

/** A line whose two sides print alike is printed once, with a word for what happened. */
function printHunk({ removed, added }: Hunk): string[] {
  const before = new Set(removed.map(({ shown }) => shown));
  const after = new Set(added.map(({ shown }) => shown));
  const print = (sign: string, { number, shown }: Row, note = ''): string =>
    `${sign}${number} ${cut(shown, LONGEST_LINE)}${note}`;
  return [
    ...removed.filter(({ shown }) => !after.has(shown)).map((row) => print('-', row)),
    ...added.map((row) => {
      if (!before.has(row.shown)) return print('+', row);
      return print('~', row, row.set ? ' (set)' : containsMask(row.shown) ? ' (changed)' : ' (whitespace)');
    }),
  ];
}

/** A value, and how it prints. */
interface Side {
  real: unknown;
  shown: unknown;
}

/**
 * One line for each changed leaf of two JSON values. A leaf whose key or variable name is in `alwaysSet` shows as set
 * whether it changed or not, so that a dry run cannot test a guess.
 */
export function maskedChanges(
  before: unknown,
  after: unknown,
  policy: Policy,
  alwaysSet: readonly string[] = [],
): string[] {
  const side = (real: unknown): Side => ({ real, shown: maskData(real, policy) });
  return capped(changeLines(side(before), side(after), new Set(alwaysSet)), MOST_CHANGES);
}

/** Whether `maskedChanges` would find any, without the cost of masking. */
export const differs = (before: unknown, after: unknown): boolean =>
  changeLines({ real: before, shown: before }, { real: after, shown: after }, new Set()).length > 0;

function changeLines(before: Side, after: Side, alwaysSet: ReadonlySet<string>): string[] {
  const lines: string[] = [];
  const compare = (old: Side, fresh: Side, path: string[]): void => {
    checkDepth(path.length);
    const children = childrenOf(old, fresh);
    if (children) for (const [key, a, b] of children) compare(a, b, [...path, key]);
    else {
      const change = describe(
        old,
        fresh,
        alwaysSet.has(path.at(path.at(-1) === 'value' && path.length > 1 ? -2 : -1) ?? ''),
      );
      if (change !== undefined) lines.push(`${path.join('.') || 'value'}: ${change}`);
    }
  };
  compare(before, after, []);
  return lines;
}

/** The members of two objects or lists, side by side. Undefined for what is compared as one value. */
function childrenOf(old: Side, fresh: Side): [string, Side, Side][] | undefined {
  const [a, b] = [membersOf(old), membersOf(fresh)];
  if (!a || !b || a.size + b.size === 0) return undefined;
  // Something removed is named once, without its contents.
  if (fresh.real == null && !Array.isArray(old.real)) return undefined;
  const absent = { real: undefined, shown: undefined };
  return [...new Set([...a.keys(), ...b.keys()])].map((key) => [key, a.get(key) ?? absent, b.get(key) ?? absent]);
}

function membersOf({ real, shown }: Side): Map<string, Side> | undefined {
  if (real == null) return new Map();
  if (isRecord(real) && isRecord(shown)) {
    return new Map(Object.keys(real).map((key) => [key, { real: real[key], shown: own(shown, key) }]));
  }
  if (!Array.isArray(real) || !Array.isArray(shown)) return undefined;
  const names = shown.map(itemName);
  const named = !names.includes(undefined) && new Set(names).size === names.length;
  if (!named && !real.every(isRecord)) return undefined;
  const content = (item: unknown): unknown => (named ? contentOf(item) : item);
  return new Map(
    real.map((item, at) => [(named && names[at]) || String(at), { real: content(item), shown: content(shown[at]) }]),
  );
}

/** The value of `KEY=VAL` or of a name and value pair; any other item as it is. */
function contentOf(item: unknown): unknown {
  if (typeof item === 'string') return item.slice(item.indexOf('=') + 1);
  const value = own(item, 'value') ?? own(item, 'Value');
  return typeof value === 'string' && isRecord(item) && Object.keys(item).length === 2 ? value : item;
}

function describe(old: Side, fresh: Side, sent: boolean): string | undefined {
  const hidden = containsMask(old.shown) || containsMask(fresh.shown);
  if (sent && fresh.real != null && containsMask(fresh.shown)) return 'set';
  if (JSON.stringify(old.real) === JSON.stringify(fresh.real) || (isEmpty(old.real) && isEmpty(fresh.real))) {
    return sent && fresh.real != null ? 'set' : undefined;
  }
  if (!hidden && isSet(old.shown) && isSet(fresh.shown)) return setChange(old.shown ?? [], fresh.shown ?? []);
  if (fresh.real == null) return 'removed';
  if (old.real == null) return hidden ? 'set' : `set to ${print(fresh.shown)}`;
  const [from, to] = [print(old.shown), print(fresh.shown)];
  return from === to || (hidden && !Array.isArray(fresh.shown) && !/\w.*\[|\].*\w/.test(to))
    ? 'changed'
    : `${from} → ${to}`;
}

function isEmpty(value: unknown): boolean {
  return value == null || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** A list of ids or names, whose order means nothing. A command line is none. */
function isSet(value: unknown): value is unknown[] | null | undefined {
  return (
    value == null ||
    (Array.isArray(value) && value.every((item) => typeof item === 'number' || /^\w\S*$/.test(String(item))))
  );
}

function setChange(old: unknown[], fresh: unknown[]): string {
  const only = (items: unknown[], others: Set<unknown>, sign: string): string[] => {
    const rest = items.filter((item) => !others.has(item));
    return rest.length === 0 ? [] : [`${sign} ${cut(rest.map(print).join(', '), LONGEST_LINE)}`];
  };
  return [...only(fresh, new Set(old), '+'), ...only(old, new Set(fresh), '-')].join('; ') || 'reordered';
}

function print(value: unknown): string {
  const bare = typeof value === 'string' && value !== '' && !/[\n\r\t]/.test(value);
  return cut(plainMasks(bare ? value : (JSON.stringify(value) ?? '')), LONGEST_VALUE);
}

function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

function capped(lines: string[], most: number): string[] {
  return lines.length > most ? [...lines.slice(0, most), `… and ${lines.length - most} more`] : lines;
}
