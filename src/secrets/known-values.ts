/** Removes known values from text, in one pass however many there are and however alike they start. */

import { groupBy } from '../base/collections.ts';
import { saltedDigest } from '../base/digest.ts';
import { MASK, maskSpans, type Span } from './mask.ts';

const SHORTEST = 4;
/** Up to this many forms, looking for each in turn beats an index. */
const FEW = 24;

type Finder = (text: string) => Span[];
const finders = new WeakMap<readonly string[], Finder>();

function remove(text: string, known: readonly string[], makeFinder: (known: readonly string[]) => Finder): string {
  if (known.length === 0 || text.length < SHORTEST) return text;
  let find = finders.get(known);
  if (!find) {
    find = makeFinder(known);
    finders.set(known, find);
  }
  return maskSpans(text, find(text));
}

/** Removes each of `values`, as written or as a program would encode it. */
export const removeValues = (text: string, values: readonly string[]): string => remove(text, values, valueFinder);

/** The same for values of which only fingerprints were kept. */
export const removeFingerprinted = (text: string, fingerprints: readonly string[]): string =>
  remove(text, fingerprints, fingerprintFinder);

/** Those of `values` that a text holds as they are. */
export function valuesIn(text: string, values: readonly string[]): Set<string> {
  const forms = new Set(values);
  return new Set(finderOf(forms)(text).map((span) => text.slice(...span)));
}

function formsOf(value: string): string[] {
  if (value.length < SHORTEST) return [];
  const bytes = Buffer.from(value);
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  // A value of several lines is removed line by line, which keeps the line count and survives log prefixes.
  const written = lines.length === 1 ? lines : lines.filter((line) => line.length >= 8 && !line.startsWith('-----'));
  const encoded = [JSON.stringify(value).slice(1, -1), encodeURIComponent(bytes.toString()), bytes.toString('base64')];
  return [...new Set([...written, ...encoded])].filter((form) => form.length >= SHORTEST && !MASK.includes(form));
}

const valueFinder = (values: readonly string[]): Finder => finderOf(new Set(values.flatMap(formsOf)));

function finderOf(forms: ReadonlySet<string>): Finder {
  if (forms.size > FEW) {
    const starts = [...forms].map((form) => ({ start: startOf(form, 0), length: form.length }));
    return indexedFinder(starts, (form) => forms.has(form));
  }
  return (text) => {
    const spans: Span[] = [];
    for (const form of forms) {
      for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + form.length))
        spans.push([at, at + form.length]);
    }
    return spans;
  };
}

const START_BITS = 16;

/** A hash of four characters, too short to give them away. */
function startOf(text: string, at: number): number {
  const code = (text.charCodeAt(at) << 21) ^ (text.charCodeAt(at + 1) << 14) ^ (text.charCodeAt(at + 2) << 7);
  return Math.imul(code ^ text.charCodeAt(at + 3), 0x9e3779b1) >>> (32 - START_BITS);
}

/** Where a form may start, it tries each length that such forms have, the longest first. */
function indexedFinder(forms: readonly { start: number; length: number }[], isForm: (text: string) => boolean): Finder {
  const isStart = new Uint8Array(2 ** START_BITS);
  const lengths = new Map<number, number[]>();
  for (const [start, alike] of groupBy(forms, ({ start }) => start)) {
    isStart[start] = 1;
    lengths.set(
      start,
      [...new Set(alike.map(({ length }) => length))].sort((a, b) => b - a),
    );
  }
  return (text) => {
    const spans: Span[] = [];
    for (let at = 0; at + SHORTEST <= text.length; at++) {
      const start = startOf(text, at);
      if (isStart[start] === 0) continue;
      const length = lengths.get(start)?.find((each) => at + each <= text.length && isForm(text.slice(at, at + each)));
      if (length === undefined) continue;
      spans.push([at, at + length]);
      at += length - 1;
    }
    return spans;
  };
}

/**
 * `earlier`, and what it takes to find `values` in a text again without the values: `start.length.salt.digest` for each
 * form. They share a salt, so that a value is listed once.
 */
export function withFingerprints(earlier: readonly string[], values: readonly string[], newSalt: string): string[] {
  const salt = earlier[0]?.split('.')[2] ?? newSalt;
  const added = values
    .flatMap(formsOf)
    .map((form) => [startOf(form, 0), form.length, salt, saltedDigest(salt, form)].join('.'));
  const fresh = new Set(added);
  return [...earlier.filter((each) => !fresh.has(each)), ...fresh];
}

function fingerprintFinder(fingerprints: readonly string[]): Finder {
  const forms = fingerprints.map((fingerprint) => {
    const [start, length, salt = '', digest = ''] = fingerprint.split('.');
    return { start: Number(start), length: Number(length), salt, digest };
  });
  const digests = new Set(forms.map(({ digest }) => digest));
  const alike = groupBy(forms, ({ start, length }) => `${start}.${length}`);
  const salts = new Map([...alike].map(([key, each]) => [key, [...new Set(each.map(({ salt }) => salt))]]));
  return indexedFinder(
    forms.filter(({ length }) => length >= SHORTEST),
    (form) =>
      salts.get(`${startOf(form, 0)}.${form.length}`)?.some((salt) => digests.has(saltedDigest(salt, form))) ?? false,
  );
}
