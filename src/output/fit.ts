// Cutting to the size cap without breaking a row or the JSON.
import { isRecord } from '../base/json.ts';

/** How many leading items fit in `room` characters, with one separator each. */
export function countFitting<T>(items: readonly T[], sizeOf: (item: T) => number, room: number): number {
  let used = 0;
  const overflow = items.findIndex((item) => {
    used += sizeOf(item) + 1;
    return used > room;
  });
  return overflow < 0 ? items.length : overflow;
}

export function clip(text: string, room: number): string {
  return text.length <= room ? text : `${text.slice(0, Math.max(0, room - 1)).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Whole lines from one end of the text. A single line that is too long is clipped. */
export function fitLines(text: string, keep: 'start' | 'end', room: number): { text: string; dropped: number } {
  if (text.length <= room) return { text, dropped: 0 };
  const lines = text.split('\n');
  if (keep === 'end') lines.reverse();
  const kept = lines.slice(0, countFitting(lines, (line) => line.length, room) || 1);
  if (keep === 'end') kept.reverse();
  return { text: clip(kept.join('\n'), room), dropped: lines.length - kept.length };
}

export const jsonSize = (value: unknown): number => (JSON.stringify(value) ?? '').length;

/** The size of `value` as JSON, or some number above `most`. It never builds the text of a large array. */
function sizeUpTo(value: unknown, most: number): number {
  if (typeof value !== 'object' || value === null) return jsonSize(value);
  let size = 2;
  const isArray = Array.isArray(value);
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    size += (isArray ? 1 : jsonSize(key) + 2) + sizeUpTo((value as Record<string, unknown>)[key], most - size);
    if (size > most) break;
  }
  return size;
}

/** A copy of `value` whose JSON fits in `room`. Each array, object or string that lost something is named in `cuts`. */
export function shrink(value: unknown, room: number, cuts: string[], path = ''): unknown {
  if (sizeUpTo(value, room) <= room) return value;
  const place = path || 'the result';
  if (typeof value === 'string') {
    cuts.push(`the end of ${place}`);
    let kept = clip(value, room - 2);
    while (jsonSize(kept) > room && kept.length > 1) kept = clip(kept, Math.floor(kept.length * 0.9));
    return kept;
  }
  if (Array.isArray(value)) {
    const fitting = countFitting(value, (item) => sizeUpTo(item, room), room - 2);
    if (value.length > Math.max(1, fitting)) cuts.push(`${place} after ${fitting || 1} of ${value.length} items`);
    return fitting > 0 ? value.slice(0, fitting) : [shrink(value[0], room - 2, cuts, `${path}[0]`)];
  }
  return isRecord(value) ? shrinkObject(value, room, cuts, path) : value;
}

// Less room than this leaves nothing readable of a field.
const SMALLEST_SHARE = 40;

/** Small fields stay whole, and the large ones share what is left. */
function shrinkObject(object: Record<string, unknown>, room: number, cuts: string[], path: string): object {
  const all = Object.entries(object).map(([key, value]) => ({ key, value, size: sizeUpTo(value, room) }));
  const fields = all.slice(
    0,
    countFitting(all, ({ key, size }) => jsonSize(key) + 1 + Math.min(size, SMALLEST_SHARE), room - 2),
  );
  if (fields.length < all.length) cuts.push(`${path || 'the result'} after ${fields.length} of ${all.length} keys`);
  let left = fields.reduce((rest, { key }) => rest - jsonSize(key) - 2, room - 2);
  for (const [index, field] of fields.toSorted((a, b) => a.size - b.size).entries()) {
    const share = Math.floor(left / (fields.length - index));
    field.value = shrink(field.value, share, cuts, path ? `${path}.${field.key}` : field.key);
    left -= jsonSize(field.value);
  }
  return Object.fromEntries(fields.map(({ key, value }) => [key, value]));
}
