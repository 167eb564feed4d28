// Laying one definition over another, as Compose does for `extends` and for further files.

import { posix } from 'node:path';
import type { Mapping, Plain, Tagged } from './plain.ts';
import { isMapping, lazily, listOf, MERGE_TAGS, mappingOf, textAt } from './plain.ts';

/** Lists that the later definition replaces instead of adding to. */
export const REPLACED = new Set(['command', 'entrypoint', 'test']);
/** Lists in which a later entry replaces an earlier one for the same place. */
const KEYED_BY_TARGET = new Set(['volumes', 'configs', 'secrets']);

export function merged(base: Mapping, over: Tagged): Mapping {
  const result = new Map(Object.entries(base));
  for (const [key, value = null] of Object.entries(over)) {
    const [tag, old] = [over[MERGE_TAGS]?.get(key), result.get(key)];
    if (tag === '!reset') result.delete(key);
    else result.set(key, tag === '!override' || old === undefined ? value : mergedValue(key, old, value));
  }
  return Object.fromEntries(result);
}

function mergedValue(key: string, old: Plain, value: Plain): Plain {
  if (value === null && typeof old === 'object' && !REPLACED.has(key)) return old;
  if (isMapping(old) && isMapping(value))
    return key === 'environment' ? lazily(() => merged(old, value)) : merged(old, value);
  if (!Array.isArray(old) || !Array.isArray(value) || REPLACED.has(key)) return value;
  const identity = (item: Plain): string =>
    (KEYED_BY_TARGET.has(key) && (textAt(item, 'target') ?? textAt(item, 'source'))) || JSON.stringify(item);
  return [...new Map([...old, ...value].map((item) => [identity(item), item])).values()];
}

/** A service with its short forms written out, and its relative paths starting at `folder`. */
export function normalised(service: Mapping, folder: string): Mapping {
  const forms: Readonly<Record<string, (value: Plain) => Plain>> = {
    environment: assignments,
    labels: assignments,
    depends_on: named,
    networks: named,
    configs: references,
    secrets: references,
    volumes: (value) => listOf(value).map((mount) => longMount(mount, folder)),
    build: (value) => {
      const build = isMapping(value) ? value : { context: value };
      return build.context === undefined
        ? build
        : { ...build, context: relativeTo(folder, textAt(build, 'context') ?? '.') };
    },
    env_file: (value) =>
      listOf(value).map((each) => ({
        ...mappingOf(each),
        path: relativeTo(folder, textAt(each) ?? textAt(each, 'path') ?? ''),
      })),
  };
  const written = Object.entries(forms).flatMap(([key, form]) => (service[key] ? [[key, form(service[key])]] : []));
  return { ...service, ...Object.fromEntries(written) };
}

const assigned = new WeakMap<object, Mapping>();

function assignments(value: Plain): Plain {
  if (!Array.isArray(value)) return value;
  const mapping =
    assigned.get(value) ??
    Object.fromEntries(
      value.map((entry) => {
        const [, name = '', text = null] = /^([^=]*)(?:=(.*))?$/s.exec(textAt(entry) ?? '') ?? [];
        return [name, text];
      }),
    );
  assigned.set(value, mapping);
  return mapping;
}

const named = (value: Plain): Plain =>
  Array.isArray(value) ? Object.fromEntries(value.map((name) => [textAt(name) ?? '', null])) : value;

const references = (value: Plain): Plain => listOf(value).map((each) => (isMapping(each) ? each : { source: each }));

export const isAbsolute = (path: string): boolean => /^([/~\\]|[a-z]:[\\/])/i.test(path);

/** An address such as Compose takes for a build context or another file. */
export const isRemote = (path: string): boolean => /^([a-z][\w+.-]*:\/\/|git@|github\.com\/)/i.test(path);

/** A relative path keeps a leading dot. */
export function relativeTo(folder: string, path: string): string {
  if (isAbsolute(path) || isRemote(path)) return path;
  const joined = posix.join(folder, path, '.');
  return isAbsolute(joined) || /^\.\.?(\/|$)/.test(joined) ? joined : `./${joined}`;
}

function longMount(mount: Plain, folder: string): Plain {
  const long = isMapping(mount) ? mount : fromShortMount(textAt(mount) ?? '');
  const [source, target] = [textAt(long, 'source'), textAt(long, 'target')];
  return {
    ...long,
    target: target && posix.join(target, '.'),
    source: source && long.type === 'bind' ? relativeTo(folder, source) : long.source,
  };
}

/** Compose takes any single letter before a colon for a Windows drive. */
export const mountFields = (text: string): string[] => text.split(/(?<!(?:^|(?<!^[a-z]):)[a-z]):/i);

function fromShortMount(text: string): Mapping {
  const [first = '', target, options] = mountFields(text);
  if (target === undefined) return { type: 'volume', target: first };
  const type = /^(\.|[a-z]:)/i.test(first) || isAbsolute(first) ? 'bind' : 'volume';
  return { type, source: first, target, options, read_only: String(options?.split(',').includes('ro') ?? false) };
}
