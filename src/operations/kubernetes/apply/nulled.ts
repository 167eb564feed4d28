// Server-side apply stores a null in a map of texts as "" or 0, and removes only entries that nobody else has set.
import { isRecord } from '../../../base/json.ts';
import type { KubeObject } from '../../../model/kubernetes.ts';
import { own } from '../../../secrets/restore.ts';

const TEXT_MAPS = new Set(['data', 'binaryData', 'labels', 'annotations', 'limits', 'requests', 'nodeSelector']);

/** `object` without the entries of such maps that `sent` sets to null, and the JSON pointers to them. */
export function withoutNulled(object: KubeObject, sent: KubeObject): { rest: KubeObject; pointers: string[] } {
  const pointers: string[] = [];
  const drop = (value: unknown, given: unknown, path: string[]): unknown => {
    if (Array.isArray(value) && Array.isArray(given)) {
      const byName = new Map(given.map((item) => [own(item, 'name'), item]));
      byName.delete(undefined);
      return value.map((item, at) => drop(item, byName.get(own(item, 'name')), [...path, String(at)]));
    }
    if (!isRecord(value) || !isRecord(given)) return value;
    const entries = Object.entries(value).flatMap(([key, item]) => {
      if (own(given, key) !== null || !TEXT_MAPS.has(path.at(-1) ?? ''))
        return [[key, drop(item, own(given, key), [...path, key])]];
      pointers.push([...path, key].map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join(''));
      return [];
    });
    return Object.fromEntries(entries);
  };
  return { rest: drop(object, sent, []) as KubeObject, pointers };
}
