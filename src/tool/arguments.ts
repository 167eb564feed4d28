import * as z from 'zod';
import { refuse } from '../base/errors.ts';
import { isRecord, nestsDeeperThan, tryParseJson } from '../base/json.ts';
import { containsMask } from '../secrets/mask.ts';
import { type PlainSchema, plainSchema } from './schema.ts';
import type { Shape } from './types.ts';

export type Arguments = Record<string, unknown>;

export const MAX_ARGUMENT_CHARS = 4_000_000;
const MAX_NESTING = 64;

/** Makes the parser of one tool's arguments: lenient about how a value is typed, strict about names. */
export function argumentParser(tool: string, published: Shape, unlisted: Shape): (raw: Arguments) => Arguments {
  const shape = { ...unlisted, ...published };
  const schema = z.object(shape);
  const properties = plainSchema(shape).properties ?? {};
  const valid = `Arguments of ${tool}: ${Object.keys(published).join(', ') || 'none'}.`;

  return (raw) => {
    const meant: Arguments = {};
    for (const [name, value] of Object.entries(raw)) {
      const property = Object.hasOwn(properties, name) ? properties[name] : undefined;
      if (!property) refuse(`Unknown argument "${name.slice(0, 80)}"; nothing was done.`, valid);
      meant[name] = asMeant(value, property);
    }
    refuseOversized(meant);
    const parsed = schema.safeParse(meant);
    if (parsed.success) return parsed.data;
    const problems = parsed.error.issues.slice(0, 5).map((issue) => {
      const missing = issue.path.length === 1 && meant[String(issue.path[0])] === undefined;
      return `${issue.path.join('.')}: ${missing ? 'required' : issue.message}`;
    });
    return refuse(
      `Invalid arguments; nothing was done. ${problems.join('; ')}.`,
      `Correct them and call again. ${valid}`,
    );
  };
}

export function refuseMasks(argument: string, value: unknown): void {
  if (!containsMask(value)) return;
  refuse(
    `${argument} holds our mask for a hidden value, which would be stored over the real one. Nothing was done.`,
    'Leave out what should stay as it is, or send the real value.',
  );
}

function refuseOversized(args: Arguments): void {
  if (nestsDeeperThan(args, MAX_NESTING))
    refuse(`The arguments nest deeper than ${MAX_NESTING} levels.`, 'Flatten them.');
  if (JSON.stringify(args).length > MAX_ARGUMENT_CHARS) {
    refuse(`The arguments exceed ${MAX_ARGUMENT_CHARS} characters.`, 'Send less in one call.');
  }
}

/** Clients send "50" for 50, null for absent, and arrays as JSON text. What cannot be read is left for zod to refuse. */
function asMeant(value: unknown, schema: PlainSchema): unknown {
  if (value === null || (value === '' && (schema.type !== 'string' || schema.enum))) return undefined;
  if (schema.type === 'string') {
    if (typeof value === 'number' || typeof value === 'boolean') return String(value);
    return schema.enum?.find((choice) => String(choice).toLowerCase() === String(value).toLowerCase()) ?? value;
  }
  const decoded = typeof value === 'string' ? decode(value, schema.type) : value;
  const { items, properties } = schema;
  if (items) {
    if (isRecord(decoded) && items.type !== 'object') return decoded;
    return (Array.isArray(decoded) ? decoded : [decoded]).map((item) => asMeant(item, items));
  }
  if (!properties || !isRecord(decoded)) return decoded;
  return Object.fromEntries(
    Object.entries(decoded).map(([key, each]) => [key, properties[key] ? asMeant(each, properties[key]) : each]),
  );
}

function decode(text: string, type: string): unknown {
  const structured = type === 'array' || type === 'object';
  if (structured && !/^\s*[[{]/.test(text)) return text;
  return tryParseJson(structured ? text : text.toLowerCase()) ?? text;
}
