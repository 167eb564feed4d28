import { refuse } from '../base/errors.ts';

/** `$NAME`, `${NAME}`, or `${NAME<operator>argument}`. */
export interface Reference {
  name: string;
  operator?: string;
  argument: Part[];
}
export type Part = string | Reference;
export type Values = ReadonlyMap<string, string>;
export type Lookup = Pick<Values, 'get'>;

/** The value of a variable that is set where we cannot see. It outweighs a default, and marks any text made from it. */
export const UNKNOWN = '\uFFFF';

const MAX_NESTING = 32;
const TOKEN = /\$\$|\$([A-Za-z_]\w*)|\$\{(?:([A-Za-z_]\w*)(\}|:?[-+?]))?|[{}]/g;

/** Splits text as Compose does. Undefined when Compose would reject it, as for an unclosed `${`. */
export function parseTemplate(text: string): Part[] | undefined {
  if (!text.includes('$')) return [text];
  return parse(text, true) ?? parse(text, false);
}

/** Braces within a default count in pairs, unless that leaves it open. */
function parse(text: string, pairsBraces: boolean): Part[] | undefined {
  const outer: { parts: Part[]; braces: number }[] = [];
  let current = { parts: [] as Part[], braces: 0 };
  let position = 0;
  for (const { 0: token, 1: bare, 2: braced, 3: operator, index } of text.matchAll(TOKEN)) {
    if (index > position) current.parts.push(text.slice(position, index));
    position = index + token.length;
    const name = bare ?? braced;
    if (token === '${') return undefined;
    if (name && operator && operator !== '}') {
      const argument: Part[] = [];
      current.parts.push({ name, operator, argument });
      if (outer.push(current) > MAX_NESTING)
        refuse(`Variable defaults are nested more than ${MAX_NESTING} deep.`, 'Simplify the expression.');
      current = { parts: argument, braces: 0 };
    } else if (name) current.parts.push({ name, argument: [] });
    else if (token === '}' && current.braces === 0 && outer.length > 0) current = outer.pop() ?? current;
    else {
      if (pairsBraces && token !== '$$') current.braces += token === '{' ? 1 : -1;
      current.parts.push(token.slice(-1));
    }
  }
  if (position < text.length) current.parts.push(text.slice(position));
  return outer.length === 0 ? current.parts : undefined;
}

/** The text that Compose ends up with. `onUnset` hears each name that is needed and has no value or default. */
export function interpolate(text: string, values: Lookup, onUnset?: (name: string) => void): string {
  return expand(parseTemplate(text) ?? [text], values, onUnset);
}

export function expand(parts: Part[], values: Lookup, onUnset?: (name: string) => void): string {
  const expandPart = (part: Part): string => {
    if (typeof part === 'string') return part;
    const { name, operator = '', argument } = part;
    const value = values.get(name);
    if (value === UNKNOWN) return value;
    const isSet = operator.startsWith(':') ? Boolean(value) : value !== undefined;
    if (operator.endsWith('+')) return isSet ? expand(argument, values, onUnset) : '';
    if (operator.endsWith('-') && !isSet) return expand(argument, values, onUnset);
    if (!isSet) onUnset?.(name);
    return value ?? '';
  };
  return parts.map(expandPart).join('');
}

/** Every variable that the text mentions, in defaults too. */
export function references(text: string): Reference[] {
  const within = (parts: Part[]): Reference[] =>
    parts.flatMap((part) => (typeof part === 'string' ? [] : [part, ...within(part.argument)]));
  return text.includes('$') ? within(parseTemplate(text) ?? []) : [];
}

export const referencedNames = (text: string): string[] => references(text).map(({ name }) => name);

/** Text that interpolation turns back into `value`. */
export function escapeDollars(value: string): string {
  return value.replaceAll('$', () => '$$');
}
