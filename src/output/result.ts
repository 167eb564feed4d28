// What a handler returns. Masking, select, paging and the size cap all happen afterwards, in render.ts.
import type { Cleared } from '../secrets/mask.ts';

export type Cell = string | number | boolean | null | undefined | readonly (string | number)[];
export type Row = Readonly<Record<string, Cell>>;

interface Options {
  /** Lines for the second block: totals, what was left out, what to do next. Falsy ones are dropped. */
  readonly notes?: readonly (string | false | undefined)[];
  /** Marks the answer as an error while keeping its shape, for a write that partly failed. End the notes with the next step. */
  readonly failed?: boolean;
}

export type Result = Options &
  (
    | { readonly kind: 'table'; readonly rows: readonly Row[]; readonly whenEmpty: string }
    | { readonly kind: 'data'; readonly value: unknown }
    | {
        readonly kind: 'text';
        readonly text: string | Cleared;
        readonly keep: 'start' | 'end';
        readonly whenCut?: string;
      }
  );

/** A list, problems first. A column that is empty in every row is left out. */
export function table(rows: readonly Row[], options: Options & { readonly whenEmpty: string }): Result {
  return { kind: 'table', rows, ...options };
}

/** An object, or raw objects, as JSON. */
export function data(value: unknown, options: Options = {}): Result {
  return { kind: 'data', value, ...options };
}

/** Plain text. When it is too long, `keep` says which end stays, and `whenCut` how to get the rest. */
export function text(
  content: string | Cleared,
  options: Options & { readonly keep?: 'start' | 'end'; readonly whenCut?: string } = {},
): Result {
  return { kind: 'text', text: content, keep: 'start', ...options };
}
