// What a manifest asks for and the cluster does not do: it fills a default in again, or ignores the change.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../../base/json.ts';
import { itemName, own } from '../../../secrets/restore.ts';
import { isEmpty } from './merge.ts';

/** Quantities are stored in a notation of their own: 0.5 as 500m. */
const QUANTITIES =
  /^(limits|requests|hard|capacity|overhead|min|max|default|defaultRequest|sizeLimit|divisor|averageValue|target)$/;

/** The paths at which `after` still has the stored value, though `sent` asks for another. */
export function unmetPaths(sent: unknown, stored: unknown, after: unknown, path: readonly string[] = []): string[] {
  if (isRecord(sent))
    return Object.entries(sent).flatMap(([key, each]) =>
      unmetPaths(each, own(stored, key), own(after, key), [...path, key]),
    );
  if (Array.isArray(sent) && sent.some(isRecord)) {
    const [olds, news] = [stored, after].map((list) => byName(Array.isArray(list) ? list : [], sent.length));
    return [...byName(sent, sent.length)].flatMap(([name, item]) =>
      unmetPaths(item, olds?.get(name), news?.get(name), [...path, name]),
    );
  }
  if (isEmpty(after) || !isDeepStrictEqual(stored, after)) return [];
  if (isEmpty(sent)) return [path.join('.')];
  const isQuantity = path.slice(-2).some((step) => QUANTITIES.test(step));
  return isQuantity || Array.isArray(sent) || isDeepStrictEqual(sent, after) ? [] : [path.join('.')];
}

/** An item with no name of its own is known by its place, but only in a list that was sent in full. */
function byName(items: readonly unknown[], sentCount: number): Map<string, unknown> {
  return new Map(
    items.flatMap((item, at): [string, unknown][] => {
      const name = own(item, 'mountPath') ?? itemName(item) ?? (items.length === sentCount ? at : undefined);
      return name === undefined ? [] : [[String(name), item]];
    }),
  );
}
