// Arguments that several tools share, so that one word means one thing everywhere.
import parseDuration from 'parse-duration';
import * as z from 'zod';
import { refuse } from '../base/errors.ts';
import { isRecord, tryParseJson } from '../base/json.ts';
import { readVariables } from '../compose/pasted-variables.ts';

/** A name or other text that must be given. */
export const required = z.string().min(1);
/** Optional text. Some clients send "" for what they leave out. */
export const optional = z
  .string()
  .transform((text) => text || undefined)
  .optional();
export const flag = z.boolean().optional();
export const names = z.array(required).optional();
export const count = z.int().min(0).optional();
export const detail = z.enum(['summary', 'full']).optional();

const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);

const pairsOrObject = z.union([z.array(z.string()), z.record(z.string(), scalar)], {
  error: 'expected an array of "name=value"',
});
const AS_ARRAY = { type: 'array', items: { type: 'string' } };

/** Published as an array of `KEY=value`; an object works too. The handler gets a Map. */
export const assignments = pairsOrObject
  .transform((given, check): ReadonlyMap<string, string> => {
    if (!Array.isArray(given)) return new Map(Object.entries(given));
    const pairs = new Map<string, string>();
    for (const [index, entry] of given.entries()) {
      const equals = entry.indexOf('=');
      if (equals < 1) check.addIssue(`entry ${index + 1} is not "name=value"`);
      pairs.set(entry.slice(0, equals).trim(), entry.slice(equals + 1));
    }
    return pairs;
  })
  .meta(AS_ARRAY)
  .optional();

const readingNotes = new WeakMap<object, readonly string[]>();

/** `assignments` for environment variables: the text of a `.env` file works too, whole or line by line. */
export const variables = pairsOrObject
  .transform((given, check): ReadonlyMap<string, string> => {
    if (!Array.isArray(given)) return new Map(Object.entries(given));
    const { values, notes, problems } = readVariables(given);
    for (const problem of problems) check.addIssue(problem);
    readingNotes.set(values, notes);
    return values;
  })
  .meta(AS_ARRAY)
  .optional();

/** What the caller should know about how these parsed arguments were read. */
export function notesOnArguments(args: Readonly<Record<string, unknown>>): string[] {
  return Object.values(args).flatMap((value) => (value instanceof Map && readingNotes.get(value)) || []);
}

/** Published as YAML or JSON text; an object works too. The handler gets text. */
export const documentText = z
  .union([z.string(), z.record(z.string(), z.unknown()), z.array(z.unknown())], { error: 'expected YAML or JSON text' })
  .transform((given) => (typeof given === 'string' ? given : JSON.stringify(given)))
  .meta({ type: 'string' })
  .optional();

/** Published as a query string; an object works too, and an object within it, such as Docker's filters, becomes JSON. */
export const queryParams = z
  .union([z.string(), z.record(z.string(), z.unknown())], { error: 'expected a query string such as all=true' })
  .transform((given) => {
    const decoded = typeof given === 'string' && /^\s*\{/.test(given) ? (tryParseJson(given) ?? given) : given;
    if (!isRecord(decoded)) return new URLSearchParams(String(decoded));
    const text = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
    return new URLSearchParams(
      Object.entries(decoded).flatMap(([name, value]) =>
        [value ?? []].flat().map((each): [string, string] => [name, text(each)]),
      ),
    );
  })
  .meta({ type: 'string' })
  .optional();

/** Published on every read that returns data, and applied by the output pipeline. */
export const view = { select: optional, limit: z.int().min(1).optional(), offset: count };

/** The moment that a `since` argument names, in epoch milliseconds: an age such as "1h30m", or an ISO time. */
export function parseSince(since: string): number {
  const text = since.trim();
  if (/^\d{10}$/.test(text)) return Number(text) * 1000;
  const isTime = /^\d{4}-\d\d-\d\d/.test(text);
  const zoneless = /[T ]\d\d:[\d:.]+$/.test(text);
  const age = /^(\d+(\.\d+)?\s?[a-z]+\s?){1,5}$/i.test(text) ? parseDuration(text) : null;
  const moment = isTime ? Date.parse(zoneless ? `${text}Z` : text) : Date.now() - (age ?? Number.NaN);
  if (Number.isNaN(moment))
    refuse(`since "${text}" is not an age or a time.`, 'Write it as 90s, 1h, 2d or 2026-05-01T12:00Z.');
  return Math.max(0, moment);
}
