// Server-side apply deletes whatever its last apply set and this one leaves out. This puts those fields back in.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../../base/json.ts';
import type { FieldSet, KubeObject } from '../../../model/kubernetes.ts';
import { own } from '../../../secrets/restore.ts';

export interface Completed {
  readonly object: KubeObject;
  /** The paths that the manifest left out. */
  readonly kept: string[];
}

/** `sent`, with the live value of each field that `manager` applied earlier. A null leaves its field out on purpose. */
export function withOwnedFields(sent: KubeObject, live: KubeObject | undefined, manager: string): Completed {
  const entry = live?.metadata.managedFields?.find(
    (each) => each.manager === manager && each.operation === 'Apply' && !each.subresource,
  );
  const kept: string[] = [];
  return { object: complete(sent, live, entry?.fieldsV1 ?? {}, [], kept) as KubeObject, kept };
}

const stepsOf = (fields: FieldSet): [string, FieldSet][] => Object.entries(fields).filter(([step]) => step !== '.');

function complete(sent: unknown, live: unknown, fields: FieldSet, path: string[], kept: string[]): unknown {
  if (stepsOf(fields).length === 0) return sent;
  if (Array.isArray(sent) && Array.isArray(live)) return completeItems(sent, live, fields, path, kept);
  if (!isRecord(sent) || !isRecord(live)) return sent;
  const entries = new Map(Object.entries(sent));
  for (const [step, below] of stepsOf(fields)) {
    const key = step.slice('f:'.length);
    const [given, stored] = [own(sent, key), own(live, key)];
    if (given === null) entries.delete(key);
    else if (given !== undefined) entries.set(key, complete(given, stored, below, [...path, key], kept));
    else if (stored != null && !isAlternative(key, sent)) {
      entries.set(key, extract(stored, below));
      kept.push([...path, key].join('.'));
    }
  }
  return Object.fromEntries(entries);
}

// An object holds only one field of each set, so giving another replaces it.
const ALTERNATIVES = [
  ['value', 'valueFrom'],
  ['secretKeyRef', 'configMapKeyRef', 'fieldRef', 'resourceFieldRef'],
  ['exec', 'httpGet', 'tcpSocket', 'grpc'],
  ['emptyDir', 'hostPath', 'secret', 'configMap', 'persistentVolumeClaim', 'projected', 'nfs', 'csi'],
  ['minAvailable', 'maxUnavailable'],
];

function isAlternative(key: string, sent: Record<string, unknown>): boolean {
  if (key === 'rollingUpdate') return sent.type === 'Recreate' || sent.type === 'OnDelete';
  return ALTERNATIVES.some((set) => set.includes(key) && set.some((other) => other in sent));
}

/** Whether a list item is the one that a step names. A key that it lacks, such as a port's protocol, has its default. */
function isItem(step: string, item: unknown): boolean {
  const named: unknown = JSON.parse(step.slice('k:'.length));
  if (step.startsWith('v:')) return isDeepStrictEqual(item, named);
  const keys = Object.entries(named as object);
  return keys.every(([key, value]) => (own(item, key) ?? (key === 'protocol' ? 'TCP' : value)) === value);
}

function completeItems(sent: unknown[], live: unknown[], fields: FieldSet, path: string[], kept: string[]): unknown[] {
  const items = [...sent];
  const places = new Map<unknown, number>();
  for (const [step, below] of stepsOf(fields)) {
    const place = live.findIndex((item) => isItem(step, item));
    if (place < 0) continue;
    const at = sent.findIndex((item) => isItem(step, item));
    const itemPath = [...path, String(own(live[place], 'name') ?? place)];
    const item = at < 0 ? extract(live[place], below) : complete(sent[at], live[place], below, itemPath, kept);
    if (at < 0) kept.push(itemPath.join('.'));
    items[at < 0 ? items.length : at] = item;
    places.set(item, place);
  }
  // Order matters to variables and containers, so a partial list keeps the one that is stored.
  const placeOf = (item: unknown): number => places.get(item) ?? live.length;
  return items.length === sent.length ? items : items.sort((a, b) => placeOf(a) - placeOf(b));
}

/** The part of a live value that `fields` covers. */
function extract(live: unknown, fields: FieldSet): unknown {
  if (stepsOf(fields).length === 0 || typeof live !== 'object') return live;
  return complete(Array.isArray(live) ? [] : {}, live, fields, [], []);
}
