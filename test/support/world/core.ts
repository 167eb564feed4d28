// What every part of the world shares: failures, ids, time and small list helpers.
import { createHash } from 'node:crypto';
import { compareVersions } from '../../../src/base/versions.ts';

/** A refusal by the simulated server. Anything else that is thrown is a fault in the world, and is left to surface. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function fail(status, message) {
  throw new Failure(status, message);
}

/** The message of the refusal that `work` ends in, if it does. */
export function failureOf(work) {
  try {
    work();
    return undefined;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return error.message;
  }
}

export const sha = (text) => createHash('sha256').update(text).digest('hex');

export function nextId(state, kind) {
  state.counters[kind] = (state.counters[kind] ?? 0) + 1;
  return state.counters[kind];
}

export const newHex = (state) => sha(`id ${nextId(state, 'hex')}`);
export const newUuid = (state) => newHex(state).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');

/** Never the same twice, since clients tell runs and tasks apart by their times. */
export function now(state) {
  state.clock = Math.max(Date.now(), state.clock + 1);
  return new Date(state.clock).toISOString();
}

export const seconds = () => Math.floor(Date.now() / 1000);
export const isAtLeast = (state, minor) => compareVersions(state.version, `2.${minor}`) >= 0;

export const copy = (value) => (value === undefined ? undefined : JSON.parse(JSON.stringify(value)));
export const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
export const sameName = (a, b) => a.toLowerCase() === b.toLowerCase();
export const mapValues = (map, change) =>
  Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [key, change(value, key)]));
export const without = (map, ...keys) =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));

/** The fields that were sent, for routes that keep the others. */
export const sent = (body, ...keys) =>
  Object.fromEntries(keys.filter((key) => body[key] != null).map((key) => [key, body[key]]));

export function need(body, ...keys) {
  const missing = keys.find((key) => !body[key] || body[key].length === 0);
  if (missing) fail(400, `Invalid request payload: ${missing} is required`);
}

export function add(list, item) {
  list.push(item);
  return item;
}

/** Takes an item, or all that fit a test, out of the list. */
export function drop(list, which) {
  for (const item of typeof which === 'function' ? list.filter(which) : [which]) list.splice(list.indexOf(item), 1);
}

export const idOf = (item) => item.Id ?? item.ID ?? item.id;
export const byId = (list, id, noun) =>
  list.find((each) => String(idOf(each)) === String(id)) ?? fail(404, `Unable to find the ${noun} ${id}`);

/** Stores a record under its collection's next id. Ids are never used again. */
export const insert = (state, collection, record, key = 'Id') =>
  add(state[collection], { ...record, [key]: nextId(state, collection) });

export function refuseTaken(list, key, name, status, self = undefined) {
  if (list.some((each) => each !== self && sameName(each[key], name))) fail(status, `The name ${name} already exists`);
}

/** `a=b` as a pair. The value is undefined where there is no `=`. */
export const splitPair = (text) => /^([^=]*)(?:=(.*))?$/s.exec(text).slice(1);
