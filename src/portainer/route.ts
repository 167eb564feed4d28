import { refuse } from '../base/errors.ts';

/**
 * A template tag for paths whose values stay text: route`/containers/${name}/json`. Portainer forwards the decoded
 * path, so encoding alone would not keep a value in its place.
 */
export function route(parts: TemplateStringsArray, ...values: readonly (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => segment(String(value))));
}

/** Encodes a name that spans segments, such as an image reference. */
export function segments(name: string): string {
  return name.split('/').map(segment).join('/');
}

function segment(name: string): string {
  if (/^\.{0,2}$|[/\\%?#\p{Cc}\p{Cs}]/u.test(name)) {
    refuse(
      `${JSON.stringify(name.slice(0, 100))} cannot be a name: it is empty, only dots, or holds one of / \\ % ? #.`,
      'Check the name.',
    );
  }
  return encodeURIComponent(name).replace(/%3A|%40/g, decodeURIComponent);
}

type QueryValue = string | number | boolean;
export type Query = URLSearchParams | Readonly<Record<string, QueryValue | readonly QueryValue[] | undefined>>;

export function searchParams(query: Query = {}): URLSearchParams {
  if (query instanceof URLSearchParams) return query;
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    for (const each of [value ?? []].flat()) params.append(name, String(each));
  }
  return params;
}
