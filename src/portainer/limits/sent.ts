// A request as Portainer and Docker read it: the path decoded, and JSON keys in any letter case.

import { isRecord, tryParseJson } from '../../base/json.ts';
import { parseYaml } from '../../base/yaml.ts';
import type { Method, RequestOptions } from '../api.ts';
import { isForm } from '../link.ts';
import { searchParams } from '../route.ts';
import type { Touch } from './touch.ts';

export interface Change extends RequestOptions {
  readonly method: Method;
  readonly path: string;
}

export interface Sent {
  readonly method: Method;
  /** Empty for a path that could be routed in more than one way. */
  readonly path: string;
  readonly query: URLSearchParams;
  /** The node of a Swarm that it goes to. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: unknown;
  /** The server may read other values from it than we do. A form, for one, outweighs the query. */
  readonly isAmbiguous: boolean;
}

/** A route, and what a request to it touches. `parts` are the groups of the pattern. */
export type Route<Where> = readonly [
  pattern: RegExp,
  touches: (where: Where, sent: Sent, ...parts: string[]) => Touch[] | Promise<Touch[]>,
];

export function follow<Where>(
  routes: readonly Route<Where>[],
  where: Where,
  sent: Sent,
): Touch[] | Promise<Touch[]> | undefined {
  for (const [pattern, touches] of routes) {
    const match = pattern.exec(sent.path);
    if (match) return touches(where, sent, ...match.slice(1));
  }
  return undefined;
}

export function asSent({ method, path, query, headers = {}, body }: Change): Sent {
  const node = Object.entries(headers).filter(([name]) => name === 'x-portaineragent-target');
  const isText = typeof body === 'string' && body !== '';
  const parsed = isText ? tryParseJson(body) : body;
  // Go merges the values of a repeated key, and stops reading after the first value.
  const isOddText = isText && (parsed === undefined || parseYaml(body).some(({ errors }) => errors.length > 0));
  return {
    method,
    path: plainPath(path),
    query: searchParams(query),
    headers: Object.fromEntries(node),
    body: parsed ?? body,
    isAmbiguous: isOddText || isForm(body) || /form/i.test(headers['content-type'] ?? ''),
  };
}

function plainPath(path: string): string {
  const decoded = decodeURIComponent(path);
  return /\/\.{0,2}(\/|$)|[%?#\\\p{Cc}]/u.test(decoded) ? '' : decoded;
}

// Go folds ſ to s, and the Kelvin sign to k.
const folded = (key: string): string => key.toUpperCase().toLowerCase();

/** Every value at a path of keys. Lists on the way are entered. */
export function valuesAt(value: unknown, ...keys: readonly string[]): unknown[] {
  if (Array.isArray(value)) return value.flatMap((each) => valuesAt(each, ...keys));
  const [key, ...rest] = keys;
  if (key === undefined) return value === undefined || value === null ? [] : [value];
  return Object.entries(isRecord(value) ? value : {}).flatMap(([name, each]) =>
    folded(name) === folded(key) ? valuesAt(each, ...rest) : [],
  );
}

export const textsAt = (value: unknown, ...keys: readonly string[]): string[] =>
  valuesAt(value, ...keys).filter((each) => typeof each === 'string');

export const numbersAt = (value: unknown, ...keys: readonly string[]): number[] => valuesAt(value, ...keys).map(Number);

/** Whether a switch is on, however its key is spelled. */
export function isOnAt(value: unknown, key: string): boolean {
  const values = valuesAt(value, key);
  return values.length > 0 && values.every((each) => each === true);
}
