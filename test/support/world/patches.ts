// The ways to change a Kubernetes object: merge patch, and server-side apply with its field ownership.
import { isDeepStrictEqual } from 'node:util';
import { copy, drop, fail, isMap } from './core.ts';

export function mergePatch(live, patch) {
  if (!isMap(patch)) return patch;
  const merged = isMap(live) ? { ...live } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = mergePatch(merged[key], value);
  }
  return merged;
}

/** Lists whose items are merged, by the field that names an item. Any other list is one value. */
const LIST_KEYS = {
  containers: 'name',
  initContainers: 'name',
  env: 'name',
  volumes: 'name',
  volumeMounts: 'mountPath',
};

/** A value's parts, under their steps in fieldsV1. Empty for one that is owned whole. */
function partsOf(value, step = '') {
  if (isMap(value)) return new Map(Object.entries(value).map(([key, each]) => [`f:${key}`, each]));
  const key = Array.isArray(value) && LIST_KEYS[step.slice(2)];
  return new Map(key ? value.map((item) => [`k:${JSON.stringify({ [key]: item[key] })}`, item]) : []);
}

const assemble = (like, parts) =>
  Array.isArray(like)
    ? [...parts.values()]
    : Object.fromEntries([...parts].map(([step, each]) => [step.slice(2), each]));

/** The fields that `after` has and that differ in `before`. */
function changedFields(before, after, at = '') {
  const earlier = partsOf(before, at);
  const changed = [...partsOf(after, at)].filter(([step, each]) => !isDeepStrictEqual(each, earlier.get(step)));
  const fields = changed.map(([step, each]) => [step, changedFields(earlier.get(step), each, step)]);
  // A map that only lost a key has no field that changed.
  const isReal = ([step, below], index) => Object.keys(below).length > 0 || partsOf(changed[index][1], step).size === 0;
  return Object.fromEntries(fields.filter(isReal));
}

function lessFields(fields, taken) {
  const left = Object.entries(fields).flatMap(([step, below]) => {
    const rest = taken[step] ? lessFields(below, taken[step]) : below;
    return taken[step] && Object.keys(rest).length === 0 ? [] : [[step, rest]];
  });
  return Object.fromEntries(left);
}

/** `live` without the `fields` that none of `claims` covers. */
function released(live, fields, claims, at = '') {
  const parts = partsOf(live, at);
  if (parts.size === 0) return live;
  for (const [step, below] of Object.entries(fields).filter(([step]) => parts.has(step))) {
    const deeper = claims.flatMap((each) => each[step] ?? []);
    const rest = released(parts.get(step), below, deeper, step);
    const isGone = step.startsWith('k:') || Object.keys(below).length === 0 || partsOf(rest, step).size === 0;
    if (deeper.length === 0 && isGone) parts.delete(step);
    else parts.set(step, rest);
  }
  return assemble(live, parts);
}

function overlaid(live, given, at = '') {
  const [parts, own] = [partsOf(live, at), partsOf(given, at)];
  if (own.size === 0) return isMap(given) && isMap(live) ? live : given;
  for (const [step, each] of own) {
    if (each === null) parts.delete(step);
    else parts.set(step, overlaid(parts.get(step), each, step));
  }
  return assemble(given, parts);
}

/** What a manager can own. */
const contentOf = ({ apiVersion: _, kind: __, status: ___, metadata: { labels, annotations } = {}, ...rest } = {}) =>
  copy({ ...rest, metadata: labels || annotations ? { labels, annotations } : undefined });

/** Moves the fields that changed to `entry`'s manager. */
function withManager(live, next, entry) {
  const changed = changedFields(contentOf(live), contentOf(next));
  const entries = copy(next.metadata.managedFields ?? live?.metadata.managedFields ?? []);
  const isOwn = ({ manager, operation }) => manager === entry.manager && operation === entry.operation;
  const fieldsV1 = entry.fieldsV1 ?? mergePatch(entries.find(isOwn)?.fieldsV1, changed);
  drop(entries, isOwn);
  const all = [
    ...entries.map((each) => ({ ...each, fieldsV1: lessFields(each.fieldsV1, changed) })),
    { ...entry, fieldsV1 },
  ];
  const managedFields = all.filter((each) => Object.keys(each.fieldsV1).length > 0);
  return { ...next, metadata: { ...next.metadata, managedFields } };
}

export const updatedBy = (manager, live, next) => withManager(live, next, { manager, operation: 'Update' });

/** What this manager applied before and now leaves out is removed, unless another manager holds it too. */
export function applied(manager, live, given, force = true) {
  const entries = live?.metadata.managedFields ?? [];
  const own = entries.find((each) => each.manager === manager && each.operation === 'Apply');
  const others = entries.filter((each) => each !== own).map(({ fieldsV1 }) => fieldsV1);
  const fieldsV1 = changedFields(undefined, contentOf(given));
  const changed = changedFields(contentOf(live), contentOf(given));
  if (!force && others.some((each) => !isDeepStrictEqual(lessFields(each, changed), each)))
    fail(409, 'Apply failed with 1 conflict');
  const next = overlaid(released(live, own?.fieldsV1 ?? {}, [fieldsV1, ...others]), given);
  return withManager(live, next, { manager, operation: 'Apply', fieldsV1 });
}
