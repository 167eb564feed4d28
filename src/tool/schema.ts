import * as z from 'zod';
import type { Shape } from './types.ts';

/** The part of JSON Schema that every client accepts. */
export interface PlainSchema {
  type: string;
  description?: string;
  enum?: unknown[];
  items?: PlainSchema;
  properties?: Record<string, PlainSchema>;
  required?: string[];
}

/** The published form of a tool's arguments. An argument with two forms names its published one in `.meta()`. */
export function plainSchema(shape: Shape): PlainSchema {
  return keepPlain(z.toJSONSchema(z.object(shape), { io: 'input', unrepresentable: 'any' }) as PlainSchema);
}

function keepPlain({ type, description, enum: choices, items, properties, required }: PlainSchema): PlainSchema {
  const plain: PlainSchema = { type };
  if (description) plain.description = description;
  if (choices) plain.enum = choices;
  if (items) plain.items = keepPlain(items);
  if (type === 'object') {
    plain.properties = Object.fromEntries(
      Object.entries(properties ?? {}).map(([key, each]) => [key, keepPlain(each)]),
    );
  }
  if (required?.length) plain.required = required;
  return plain;
}
