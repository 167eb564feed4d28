// The way out for every result and error: mask, select, page, render, fit.
import { maskData } from '../secrets/data.ts';
import { Cleared, MASK, type Policy, VALUE_MASK } from '../secrets/mask.ts';
import { maskText } from '../secrets/text.ts';
import { selectExample } from './example.ts';
import { clip, countFitting, fitLines, shrink } from './fit.ts';
import { plural, some } from './format.ts';
import { oneLine, withoutControls, withoutEscapes } from './plain.ts';
import type { Cell, Result, Row } from './result.ts';

export interface View {
  readonly select?: string;
  readonly limit?: number;
  readonly offset?: number;
  /** A table does not repeat these in a column. */
  readonly environment?: string;
  readonly namespace?: string;
}

/** The result, and then the notes if there are any. */
export interface Answer {
  readonly blocks: readonly string[];
  readonly isError: boolean;
}

interface Body {
  readonly text: string;
  readonly notes: readonly (string | false | undefined)[];
}

const DEFAULT_LIMIT = 100;
const ROOM_FOR_OUR_NOTES = 400;
const LONGEST_ERROR = 8000;

export async function render(
  result: Result,
  view: View,
  callNotes: readonly string[],
  policy: Policy,
  maxChars: number,
): Promise<Answer> {
  const givenNotes = joinNotes([...callNotes, ...(result.notes ?? [])], policy, maxChars / 4);
  const room = maxChars - givenNotes.length - Math.min(ROOM_FOR_OUR_NOTES, Math.floor(maxChars / 2));
  const body = await renderBody(result, view, policy, room);

  const pieces = body.text.split(VALUE_MASK);
  const text = pieces.join(MASK);
  const offer = policy.plain ? '' : ' Set it to plain for only harmless ones.';
  const redacted =
    pieces.length > 1 &&
    `[${pieces.length - 1} env value(s) redacted; set PORTAINER_EXPOSE_ENV_VALUES=1 on the MCP server to disclose]${offer}`;
  const ourNotes = [redacted, ...body.notes].flatMap((note) => (note ? oneLine(note) : []));
  const notes = clip([...ourNotes, givenNotes].filter(Boolean).join('\n'), maxChars - text.length);
  return { blocks: notes ? [text, notes] : [text], isError: result.failed === true };
}

export function renderError(message: string, callNotes: readonly string[], policy: Policy, maxChars: number): Answer {
  const notes = joinNotes(callNotes, policy, maxChars / 4);
  const room = Math.min(LONGEST_ERROR, maxChars - notes.length);
  const masked = safeText(message, policy).replaceAll(VALUE_MASK, MASK);
  // The end holds the next step, so a long message loses its middle.
  const ending = masked.length > room ? masked.slice(-Math.floor(room / 3)) : '';
  const text = clip(masked, room - ending.length) + ending;
  return { blocks: notes ? [text, notes] : [text], isError: true };
}

// Escapes go first: a colour code in the middle of `password=x` must not hide it from the masker.
const safeText = (text: string, policy: Policy): string => maskText(withoutControls(text), policy);
const safeData = (value: unknown, policy: Policy): unknown => maskData(withoutEscapes(value), policy);

function joinNotes(notes: Body['notes'], policy: Policy, room: number): string {
  const lines = notes.flatMap((note) => (note ? oneLine(safeText(note, policy)).replaceAll(VALUE_MASK, MASK) : []));
  return clip(lines.join('\n'), Math.floor(room));
}

async function renderBody(result: Result, view: View, policy: Policy, room: number): Promise<Body> {
  if (result.kind === 'text') return renderText(result, view, policy, room);
  const value = result.kind === 'table' ? result.rows : result.value;
  const mask = (shown: unknown): unknown => safeData(shown, policy);
  if (!view.select) {
    // Only the page that is shown needs masking.
    if (result.kind === 'data') return renderJson(value, view, mask, room);
    return result.rows.length > 0
      ? renderTable(result.rows, view, mask, room)
      : { text: safeText(clip(result.whenEmpty, room), policy), notes: [] };
  }
  const { select } = await import('./select.ts');
  const selected = select(value, view.select, mask);
  const body = renderJson(selected.value, view, (shown) => shown, room);
  const nothingToSelect = result.kind === 'table' && result.rows.length === 0;
  return { ...body, notes: [nothingToSelect ? safeText(result.whenEmpty, policy) : selected.hint, ...body.notes] };
}

function renderText(result: Extract<Result, { kind: 'text' }>, view: View, policy: Policy, room: number): Body {
  const whole = result.text instanceof Cleared ? withoutControls(result.text.text) : safeText(result.text, policy);
  const { text, dropped } = fitLines(whole, result.keep, room);
  const lost =
    dropped > 0 ? `the ${result.keep === 'end' ? 'oldest' : 'last'} ${plural(dropped, 'line')}` : 'part of a line';
  return {
    text,
    notes: [
      whole.length > room && `Cut to fit: ${lost} left out. ${result.whenCut ?? 'Ask for less.'}`,
      view.select && 'select was ignored: this result is plain text.',
    ],
  };
}

function pageOf<T>(items: readonly T[], { offset = 0, limit = DEFAULT_LIMIT }: View): T[] {
  return items.slice(offset, offset + limit);
}

function pageNote(shown: number, total: number, { offset = 0 }: View): string | undefined {
  if (shown === total) return undefined;
  if (shown === 0) return `offset ${offset} is past the end: there are ${total}.`;
  const end = offset + shown;
  return `Showing ${offset + 1}-${end} of ${total}.${end < total ? ` For more, pass offset: ${end}.` : ''}`;
}

const cellText = (cell: Cell): string => oneLine(Array.isArray(cell) ? cell.join(',') : String(cell ?? ''));

function renderTable(all: readonly Row[], view: View, mask: (rows: unknown) => unknown, room: number): Body {
  const rows = mask(pageOf(all, view)) as Row[];
  const names = new Set(all.slice(0, 1).concat(rows).flatMap(Object.keys));
  const asked = new Map(Object.entries({ environment: view.environment, namespace: view.namespace }));
  const says = (name: string): boolean =>
    rows.some((row) => cellText(row[name]) !== '') && rows.some((row) => cellText(row[name]) !== asked.get(name));
  const columns = [...names].filter((name) => rows.length === 0 || says(name));
  const header = columns.map(oneLine).join('\t');
  const lines = rows.map((row) => columns.map((name) => cellText(row[name])).join('\t'));
  const fitting = countFitting(lines, (line) => line.length, room - header.length);
  const shown = lines.slice(0, fitting || 1);
  return {
    text: clip([header, ...shown].join('\n'), room),
    notes: [
      pageNote(shown.length, all.length, view),
      fitting < lines.length && `Cut to fit. Fewer columns fit more rows, as with select: ${selectExample(rows)}`,
    ],
  };
}

function renderJson(value: unknown, view: View, mask: (value: unknown) => unknown, room: number): Body {
  const page = mask(Array.isArray(value) ? pageOf(value, view) : value) ?? null;
  const cuts: string[] = [];
  const shown = shrink(page, room, cuts);
  const narrower = `${view.select ? 'add to select: |' : 'use select:'} ${selectExample(page)}`;
  return {
    text: JSON.stringify(shown),
    notes: [
      Array.isArray(value) && Array.isArray(shown) && pageNote(shown.length, value.length, view),
      cuts.length > 0 && `Cut to fit: ${clip(some(cuts, 3), 120)}. For the rest, ${narrower}`,
    ],
  };
}
