// Upstream text is data: it may not move a cursor, end a row or pass for one of our notes.
import stripAnsi from 'strip-ansi';
import { Cleared } from '../secrets/mask.ts';
import { mapItems } from '../secrets/walk.ts';

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it removes
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Drops terminal escapes and control characters, but for tabs and line feeds. */
export const withoutControls = (text: string): string =>
  text.search(CONTROLS) < 0 ? text : stripAnsi(text).replace(CONTROLS, '');

export const oneLine = (text: string): string => withoutControls(text).replace(/[\t\n]+/g, ' ');

// biome-ignore lint/suspicious/noControlCharactersInRegex: these begin a terminal escape
const ESCAPE = /[\x1b\x9b]/;

/** Strips terminal escapes from every string, copying only what holds one. JSON neutralises the other controls. */
export function withoutEscapes(value: unknown): unknown {
  if (typeof value === 'string') return ESCAPE.test(value) ? stripAnsi(value) : value;
  if (typeof value !== 'object' || value === null) return value;
  // It was masked with its escapes, which may have hidden a secret, so it goes on as text that is yet to be masked.
  if (value instanceof Cleared) return ESCAPE.test(value.text) ? stripAnsi(value.text) : value;
  if (Array.isArray(value)) return mapItems(value, withoutEscapes);
  let copy: Record<string, unknown> | undefined;
  for (const key in value) {
    const each = (value as Record<string, unknown>)[key];
    const clean = withoutEscapes(each);
    if (clean === each) continue;
    copy ??= { ...value };
    copy[key] = clean;
  }
  return copy ?? value;
}
