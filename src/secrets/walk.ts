/** Copies only those parts of a JSON value that change. */
import { Cleared, checkDepth } from './mask.ts';

export type Json = Record<string, unknown>;

export function mapLeaves(value: unknown, depth: number, change: (leaf: unknown) => unknown): unknown {
  if (typeof value !== 'object' || value === null) return change(value);
  if (value instanceof Cleared) return value.text;
  checkDepth(depth);
  const next = (item: unknown): unknown => mapLeaves(item, depth + 1, change);
  return Array.isArray(value) ? mapItems(value, next) : mapFields(value as Json, next);
}

export function mapItems(items: unknown[], change: (item: unknown) => unknown): unknown[] {
  let copy: unknown[] | undefined;
  for (let index = 0; index < items.length; index++) {
    const changed = change(items[index]) ?? null;
    if (changed === items[index]) continue;
    copy ??= items.slice();
    copy[index] = changed;
  }
  return copy ?? items;
}

export function mapFields(object: Json, change: (item: unknown, key: string) => unknown): Json {
  let copy: Json | undefined;
  for (const key in object) {
    const item = object[key];
    const changed = item === undefined ? item : change(item, key);
    if (changed === item && item !== undefined) continue;
    // Spreading makes "__proto__" an own field of the copy, so assigning to it sets no prototype.
    copy ??= { ...object };
    if (changed === undefined) delete copy[key];
    else copy[key] = changed;
  }
  return copy ?? object;
}
