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

/**
 * The published form of a tool's arguments. An argument with two forms names its published one in `.meta()`.
 * zod's own conversion gives keywords that some clients reject, and took a sixth of the start.
 */
export function plainSchema(shape: Shape): PlainSchema {
  const fields = Object.entries(shape);
  const required = fields.flatMap(([name, field]) => (field._zod.optin ? [] : name));
  const properties = Object.fromEntries(fields.map(([name, field]) => [name, plainField(field)]));
  return { type: 'object', properties, ...(required.length > 0 && { required }) };
}

function plainField(schema: z.core.$ZodType): PlainSchema {
  const meta = z.globalRegistry.get(schema) as Partial<PlainSchema> | undefined;
  return meta?.type ? { ...meta, type: meta.type } : { ...plainType(schema as z.core.$ZodTypes), ...meta };
}

function plainType({ _zod: { def } }: z.core.$ZodTypes): PlainSchema {
  switch (def.type) {
    case 'optional':
    case 'default':
      return plainField(def.innerType);
    case 'pipe':
      return plainField(def.in);
    case 'string':
    case 'boolean':
      return { type: def.type };
    case 'number':
      return { type: 'format' in def && def.format === 'safeint' ? 'integer' : 'number' };
    case 'enum':
      return { type: 'string', enum: Object.values(def.entries) };
    case 'array':
      return { type: 'array', items: plainField(def.element) };
    case 'object':
      return plainSchema(def.shape as Shape);
    default:
      throw new Error(`A ${def.type} argument has no plain schema: name its published type with .meta()`);
  }
}
