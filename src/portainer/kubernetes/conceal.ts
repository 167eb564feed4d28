// The secrets within an object or a chart's values, which annotations, errors and rendered text may repeat.

import { isRecord } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { DataObject, KubeObject } from '../../model/kubernetes.ts';
import { isKind, SECRETS } from '../../model/kubernetes-kinds.ts';
import { maskData } from '../../secrets/data.ts';
import { ownSecrets } from '../../secrets/env.ts';
import { containsMask, type Policy } from '../../secrets/mask.ts';
import { own } from '../../secrets/restore.ts';

export type Pair = [name: string, value: string];

// Secrets often hold these beside a password, and a log without them cannot be read.
const ADDRESS_KEY = /(user(name)?|host(name)?|name(space)?|database|url|uri|endpoint|region|bucket)$/i;

/** What a Secret or ConfigMap holds, decoded. */
export function entriesOf(object: DataObject): Pair[] {
  const decode = (stored: string): string =>
    isKind(object, SECRETS) ? Buffer.from(stored, 'base64').toString() : stored;
  const pairs = (map: object | undefined, read: (stored: string) => string): Pair[] =>
    Object.entries(map ?? {}).map(([key, stored]) => [key, read(String(stored)).trim()]);
  return [...pairs(object.data, decode), ...pairs(object.stringData, String)];
}

/** One entry of a Secret, for `ownSecrets`: it counts as a password whatever its key, unless it is a file or an address. */
export const asSecret = ([key, value]: Pair): Pair => [
  ADDRESS_KEY.test(key) || value.includes('\n') ? key : 'password',
  value,
];

/** Each text in a value, with its key, or for a name and value pair with that name. */
function* leavesOf(value: unknown, name = ''): Generator<Pair> {
  if (typeof value === 'string') yield [name, value];
  else if (Array.isArray(value)) for (const item of value) yield* leavesOf(item, name);
  else if (isRecord(value)) for (const [key, item] of Object.entries(value)) yield* leavesOf(item, nameOf(value, key));
}

const nameOf = (parent: Record<string, unknown>, key: string): string =>
  key === 'value' && typeof parent.name === 'string' ? parent.name : key;

export function concealValues(ctx: Context, values: unknown, publicWords: readonly string[]): void {
  ctx.conceal(ownSecrets(leavesOf(values), publicWords));
}

export function concealObject(ctx: Context, object: KubeObject): void {
  const publicWords = [object.metadata.name, object.metadata.namespace ?? ''];
  if (isKind(object, SECRETS)) ctx.conceal(ownSecrets(entriesOf(object).map(asSecret), publicWords));
  else concealValues(ctx, object.spec, publicWords);
}

/** The keys under which the caller wrote out a value that masking hides. A diff shows them as set, so it tests no guess. */
export function hiddenKeys(sent: unknown, policy: Policy): string[] {
  const find = (real: unknown, shown: unknown, name: string): string[] => {
    if (Array.isArray(real)) return real.flatMap((item, index) => find(item, (shown as unknown[])?.[index], name));
    if (isRecord(real)) return Object.keys(real).flatMap((key) => find(real[key], own(shown, key), nameOf(real, key)));
    return containsMask(shown) && !containsMask(real) ? [name] : [];
  };
  return find(sent, maskData(sent, policy), '');
}
