import { groupBy } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { maskData } from './data.ts';
import { restoreFile } from './file.ts';
import { checkDepth, containsMask, isBareMask, MASK, type Policy, plainMasks } from './mask.ts';
import { IDENTIFYING_KEYS } from './names.ts';

/** `sent` with each mask replaced by what `stored` holds at the same key. Any other mask is refused. */
export function restoreData(sent: unknown, stored: unknown, policy: Policy): unknown {
  if (!containsMask(sent)) return sent;
  const shown = maskData(stored, policy);
  return sameResource(sent, shown)
    ? restore(sent, stored, shown, [], policy)
    : restore(sent, undefined, undefined, [], policy);
}

function sameResource(sent: unknown, stored: unknown): boolean {
  return [['kind'], ['metadata', 'name'], ['metadata', 'namespace']].every((path) => {
    const [a, b] = [path.reduce(own, sent), path.reduce(own, stored)];
    return typeof a !== 'string' || typeof b !== 'string' || a === b;
  });
}

/** `shown` is the masked form of `stored`: what the caller saw. */
function restore(sent: unknown, stored: unknown, shown: unknown, path: string[], policy: Policy): unknown {
  checkDepth(path.length);
  if (isBareMask(sent)) return restoreText(MASK, stored, shown, path, policy);
  if (typeof sent === 'string') return containsMask(sent) ? restoreText(sent, stored, shown, path, policy) : sent;
  if (Array.isArray(sent)) return restoreItems(sent, stored, shown, path, policy);
  if (!isRecord(sent)) return sent;
  return Object.fromEntries(
    Object.entries(sent).map(([key, item]) => {
      if (containsMask(key)) refuseMask([...path, key]);
      return [key, restore(item, own(stored, key), own(shown, key), [...path, key], policy)];
    }),
  );
}

function restoreText(sent: string, stored: unknown, shown: unknown, path: string[], policy: Policy): unknown {
  if (typeof shown === 'string' && plainMasks(shown) === plainMasks(sent)) return stored;
  if (sent === stored) return stored;
  // What is plain depends on the secrets that a call knows, so the read may have hidden more than this call would.
  const name = /^[^\s=]+=/.exec(sent)?.[0] ?? '';
  const isValue = name !== '' || path.at(-1)?.toLowerCase() === 'value';
  if (
    policy.plain &&
    isValue &&
    typeof stored === 'string' &&
    stored.startsWith(name) &&
    plainMasks(sent) === name + MASK
  )
    return stored;
  // A file in a ConfigMap, edited elsewhere than at its masks.
  if (typeof stored === 'string' && String(shown).includes('\n') && sent.includes('\n'))
    return restoreFile(sent, stored, policy);
  return refuseMask(path);
}

function restoreItems(sent: unknown[], stored: unknown, shown: unknown, path: string[], policy: Policy): unknown[] {
  const storedItems: unknown[] = Array.isArray(stored) ? stored : [];
  const shownItems: unknown[] = Array.isArray(shown) ? shown : [];
  const candidates = positions(shownItems);
  const sentAt = positions(sent);
  const restored = [...sent];
  for (const [identity, indexes] of sentAt) {
    const found = candidates.get(identity) ?? [];
    for (const [order, index] of indexes.entries()) {
      // Items that look alike are told apart only by their order, which holds while none is added or removed.
      const at = found.length === indexes.length ? (found[order] ?? -1) : -1;
      const step = itemName(sent[index]) ?? String(index);
      restored[index] = restore(sent[index], storedItems[at], shownItems[at], [...path, step], policy);
    }
  }
  return restored;
}

/** Where each identity occurs. A masked argument is known by the flag before it; an unnamed object by its host, user and the like. */
function positions(items: unknown[]): Map<string, number[]> {
  return groupBy(items.keys(), (index) => {
    const [previous, item] = [items[index - 1], items[index]];
    const flag = typeof previous === 'string' && previous.startsWith('-') ? previous : '';
    const text = isBareMask(item) ? MASK : typeof item === 'string' ? plainMasks(item) : undefined;
    return (
      itemName(item) ??
      (text === undefined
        ? plainMasks(JSON.stringify(IDENTIFYING_KEYS.map((key) => own(item, key))))
        : `${text === MASK ? flag : ''} ${text}`)
    );
  });
}

/** The name of an item in a list of named things, or the key of a KEY=VAL. */
export function itemName(item: unknown): string | undefined {
  if (typeof item === 'string') return /^[^\s=]+(?==)/.exec(item)?.[0];
  const name = own(item, 'name') ?? own(item, 'Name') ?? own(own(item, 'metadata'), 'name');
  return typeof name === 'string' ? plainMasks(name) : undefined;
}

export function own(object: unknown, key: string): unknown {
  return isRecord(object) && Object.hasOwn(object, key) ? object[key] : undefined;
}

function refuseMask(path: string[]): never {
  return refuse(
    `${path.join('.') || 'The value'} holds ${MASK}, which matches no stored value at that key.`,
    'Send the real value. A mask is kept only where it was read, with the text around it unchanged.',
  );
}
