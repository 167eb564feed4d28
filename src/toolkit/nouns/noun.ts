// The kinds of thing that Portainer stores under a name, and how to find and list them.

import { exactMatches, includesText, type Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import { data, type Result, type Row, table } from '../../output/result.ts';
import type { Lock, LockKind } from '../locks.ts';
import { lock } from '../locks.ts';
import { pick } from '../pick.ts';

export interface Noun<T> extends Naming<T> {
  readonly noun: LockKind;
  /** The collection's route. One item is at `${path}/${id}`. */
  readonly path: string;
  /** Every item, read afresh. */
  list(ctx: Context): Promise<T[]>;
}

/** By default, a noun is listed by a GET of its path, and its list tool is named after it. */
export function defineNoun<T>(given: Omit<Noun<T>, 'list' | 'listTool'> & Partial<Noun<T>>): Noun<T> {
  return {
    listTool: `${given.noun.replaceAll(' ', '_')}_list`,
    list: async (ctx) => (await ctx.portainer.get<T[] | null>(given.path)) ?? [],
    ...given,
  };
}

export const pathOf = <T>(noun: Noun<T>, item: T): string => `${noun.path}/${noun.id(item)}`;

export const lockOf = <T>(noun: Noun<T>, item: T): Lock => lock(noun.noun, noun.name(item));

/** The item in words: "tag shops". */
export const resourceOf = <T>(noun: Naming<T>, item: T): string => `${noun.noun} ${noun.name(item)}`;

export async function findNoun<T>(ctx: Context, noun: Noun<T>, wanted: string): Promise<T> {
  return pick(await noun.list(ctx), wanted, noun);
}

/** The item with this id as it is now, or undefined once it is gone. */
export async function findById<T>(ctx: Context, noun: Noun<T>, id: string | number): Promise<T | undefined> {
  return (await noun.list(ctx)).find((each) => noun.id(each) === id);
}

/** Turns ids into sorted names. An id that names nothing shows as "id 7". */
export function namer<T>(naming: Naming<T>, items: readonly T[]): (ids?: Iterable<string | number> | null) => string[] {
  const names = new Map(items.map((item) => [String(naming.id(item)), naming.name(item)]));
  return (ids) => [...(ids ?? [])].map((id) => names.get(String(id)) ?? `id ${id}`).sort();
}

export interface Listing<T> {
  row(item: T): Row;
  /** What an exact name shows. By default, that item's row. */
  detail?(item: T): object | Promise<object>;
}

/** A `_list` answer: a row for each item whose name holds `wanted`, or the detail of the one that it names exactly. */
export async function listNoun<T>(
  noun: Noun<T>,
  items: readonly T[],
  wanted: string | undefined,
  listing: Listing<T>,
): Promise<Result> {
  const exact = wanted === undefined ? [] : exactMatches(items, wanted, noun);
  const [only] = exact;
  if (only !== undefined && exact.length === 1 && listing.detail) return data(await listing.detail(only));
  const shown = exact.length > 0 ? exact : items.filter((item) => includesText(noun.name(item), wanted));
  return table(shown.sort((a, b) => noun.name(a).localeCompare(noun.name(b))).map(listing.row), {
    whenEmpty:
      items.length > 0
        ? `No ${noun.noun} matches. Call ${noun.listTool} without name.`
        : `There is no ${noun.noun} that this key can see.`,
  });
}
