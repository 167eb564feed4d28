/** Blanks one value of a file, where it may be made of references. */
import { MASK, type Policy } from './mask.ts';
import { secrecyOf } from './names.ts';
import { shownPart } from './plain.ts';

const REFERENCE =
  /(?<!\$)\$\{\w{1,100}(?:(:?[-+?])((?:[^{}\n]|\{[^{}\n]{0,200}\}){0,1000}))?\}|\{\{[^{}\n]{0,200}\}\}/g;

/** Blanks a value in a file. References stay, since they say where the value comes from; their defaults go. */
export function blankValue(value: string): string {
  if (value === '' || /^\$(?:[A-Z_][A-Z0-9_]*|\(\w+\))$/.test(value)) return value;
  if (!value.includes('{')) return MASK;
  let masked = '';
  let copied = 0;
  for (const match of value.matchAll(REFERENCE)) {
    const [reference, operator, fallback] = match;
    if (reference.startsWith('{{') && !/^\{\{[-\s\w.|$]*\}\}$/.test(reference)) continue;
    if (match.index > copied) masked += MASK;
    const shown = !fallback || operator?.endsWith('?') || /^\$\{\w+\}$/.test(fallback);
    masked += shown ? reference : `${reference.slice(0, -fallback.length - 1)}${MASK}}`;
    copied = match.index + reference.length;
  }
  return copied < value.length ? masked + MASK : masked;
}

/** The same for a variable, less what the policy shows of it. */
export function blankVariable(name: string, value: string, policy: Policy): string {
  if (!policy.plain) return blankValue(value);
  let hasSecretDefault = false;
  // Judged as it would read with its defaults, and with a harmless digit for whatever has none.
  const filled = value.replace(REFERENCE, (reference: string, operator?: string, fallback?: string) => {
    if (!fallback || operator?.endsWith('?')) return '1';
    hasSecretDefault ||= secrecyOf(/\w+/.exec(reference)?.[0] ?? '') !== undefined;
    return fallback;
  });
  const shown = hasSecretDefault || value.includes('{{') ? undefined : shownPart(name, filled, policy);
  if (shown === filled) return value;
  return shown !== undefined && filled === value ? shown : blankValue(value);
}
