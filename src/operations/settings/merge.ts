// Merging a caller's part of the settings into the whole. Portainer ignores a key that it does not know, so we refuse it.

import { refuse } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { nearest } from '../../base/names.ts';

type Tree = Record<string, unknown>;

export function mergeSettings(stored: Tree, sent: Tree, path = ''): Tree {
  const merged = { ...stored };
  for (const [written, value] of Object.entries(sent)) {
    const key = Object.keys(stored).find((each) => each.toLowerCase() === written.toLowerCase());
    if (key === undefined) {
      refuse(
        `There is no setting ${path}${written.slice(0, 80)}. Nearest: ${nearest(written, Object.keys(stored)).join(', ')}.`,
        'Use the keys that settings_inspect shows, nested in the same way.',
      );
    }
    merged[key] = mergeValue(stored[key], value, path + key);
  }
  return merged;
}

function mergeValue(stored: unknown, sent: unknown, path: string): unknown {
  if (stored === null) return sent;
  if (kindOf(sent) !== kindOf(stored)) {
    const next = typeof stored === 'string' ? 'Put it in quotes; "" clears it.' : 'Correct it.';
    refuse(`${path} must be ${kindOf(stored)}.`, next);
  }
  if (isRecord(stored) && isRecord(sent)) return mergeSettings(stored, sent, `${path}.`);
  if (!Array.isArray(stored) || !Array.isArray(sent)) return sent;
  // Each item merges into the one in its place, so that changing one field of an LDAP search keeps its others.
  return sent.map((item, at) => (at < stored.length ? mergeValue(stored[at], item, `${path}.${at}`) : item));
}

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (isRecord(value)) return 'a map';
  return { string: 'text', number: 'a number', boolean: 'true or false' }[typeof value as string] ?? 'nothing';
}

/** Every setting under its dotted path. */
export function flatten(tree: Tree, path = ''): [string, unknown][] {
  return Object.entries(tree).flatMap(([key, value]): [string, unknown][] =>
    isRecord(value) ? flatten(value, `${path}${key}.`) : [[path + key, value]],
  );
}
