// The secrets within an object or a chart's values, which annotations, errors and rendered text may repeat.

import { isRecord } from '../../base/json.ts';
import type { Context } from '../../context.ts';
import type { DataObject, KubeObject } from '../../model/kubernetes.ts';
import { isKind, SECRETS } from '../../model/kubernetes-kinds.ts';
import { maskData } from '../../secrets/data.ts';
import { containsMask, type Policy } from '../../secrets/mask.ts';
import { isDistinctive, ownSecrets, variableEntries } from '../../secrets/own.ts';
import { own } from '../../secrets/restore.ts';
import { type Holding, holdingOf, isHiddenValue } from '../../secrets/rules.ts';
import { remember } from '../remembered.ts';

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
const asSecret = ([key, value]: Pair): Pair => [
  ADDRESS_KEY.test(key) || value.includes('\n') ? key : 'password',
  value,
];

interface Leaf {
  readonly name: string;
  readonly value: string;
  readonly within?: Holding;
}

/** Each text in a value, with its key, or for a name and value pair with that name. */
function* leavesOf(value: unknown, name = '', within?: Holding): Generator<Leaf> {
  if (typeof value === 'string') yield { name, value, within };
  else if (Array.isArray(value)) for (const item of value) yield* leavesOf(item, name, within);
  else if (isRecord(value)) {
    for (const [key, item] of Object.entries(value)) {
      const isLeaf = typeof item === 'string';
      const inherited =
        within === 'secrets' || (isLeaf && !(within === 'variables' && key === 'name')) ? within : undefined;
      const holding =
        inherited ?? (isLeaf || (Array.isArray(item) && holdingOf(key) === 'vault') ? undefined : holdingOf(key));
      yield* leavesOf(item, nameOf(value, key), holding);
    }
  }
}

const nameOf = (parent: Record<string, unknown>, key: string): string =>
  key === 'value' && typeof parent.name === 'string' ? parent.name : key;

export function concealValues(ctx: Context, values: unknown, publicWords: readonly string[]): void {
  const leaves = [...leavesOf(values)];
  const variables = leaves.flatMap(({ name, value, within }): Pair[] =>
    within === 'variables' ? [[name, value]] : [],
  );
  const others = leaves.map(
    ({ name, value, within }): Pair => [
      within !== 'variables' && within && isHiddenValue(name, value, within) ? 'password' : name,
      value,
    ],
  );
  ctx.conceal([...ownSecrets(others, publicWords), ...variableEntries(variables, publicWords)]);
}

const publicWordsOf = ({ metadata }: KubeObject): string[] => [metadata.name, metadata.namespace ?? ''];

/** What to hunt of a Secret: its passwords, any address or name that could be one, and if `hasFiles` its files' lines. */
export function secretValues(entries: readonly Pair[], publicWords: readonly string[], hasFiles = false): string[] {
  const isHunted = (name: string, value: string): boolean =>
    value.includes('\n') ? hasFiles : isDistinctive(name, value);
  return ownSecrets(entries.map(asSecret), publicWords, isHunted);
}

export function concealObject(ctx: Context, object: KubeObject): void {
  if (isKind(object, SECRETS)) ctx.conceal(secretValues(entriesOf(object), publicWordsOf(object)));
  else concealValues(ctx, object.spec, publicWordsOf(object));
}

/** Before a write replaces or deletes Secrets: pods go on with the old values until they restart. */
export async function rememberSecrets(
  ctx: Context,
  environmentId: number,
  objects: readonly KubeObject[],
  namespace?: string,
): Promise<void> {
  for (const object of objects) {
    if (!isKind(object, SECRETS)) continue;
    const { name, namespace: place = namespace || 'default' } = object.metadata;
    await remember(
      ctx,
      ['kubernetes', environmentId, place, name],
      secretValues(entriesOf(object), publicWordsOf(object), true),
    );
  }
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
