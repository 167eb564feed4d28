// Which services another one needs.

import { looksLikeDatabase } from '../model/databases.ts';
import { mappingOf, textAt } from './plain.ts';
import { projectOf, tiedTo } from './project.ts';
import type { StackSource } from './variables.ts';

/** A service among others of one stack. */
export interface Neighbour {
  readonly name: string;
  readonly image: string;
  /** What the others may call it. */
  readonly hosts: readonly (string | undefined)[];
  /** All in which it may name another. */
  readonly settings: unknown;
  /** Some of those cannot be read. */
  readonly hasUnseenSettings?: boolean;
}

/**
 * These services, and all that they depend on in turn. Many files declare no dependency, so a service that is named in
 * another's settings, as a host is, counts too. So does a database that none names: an image may have its host built in.
 */
export function neededAmong(all: readonly Neighbour[], names: readonly string[]): Set<string> {
  const byHost = new Map(all.flatMap(({ name, hosts }) => hosts.map((host) => [host, name] as const)));
  const namedBy = ({ name, settings }: Neighbour): string[] =>
    (JSON.stringify(settings).match(/[\w.-]+/g) ?? [])
      .flatMap((word) => byHost.get(word) ?? [])
      .filter((each) => each !== name);
  const needs = new Map(all.map((each) => [each.name, namedBy(each)]));
  const claimed = new Set([...needs.values()].flat());
  const databases = new Set(all.flatMap(({ name, image }) => (looksLikeDatabase(name, image) ? name : [])));
  const asked = new Set(names);
  const users = all.filter(({ name }) => asked.has(name) && !databases.has(name));
  const mayUseAny = users.some(({ hasUnseenSettings }) => hasUnseenSettings);
  const found = new Set([
    ...names,
    ...[...databases].filter((name) => users.length > 0 && (mayUseAny || !claimed.has(name))),
  ]);
  for (const name of found) for (const needed of needs.get(name) ?? []) found.add(needed);
  return found;
}

export function withNeeded(source: StackSource, names: readonly string[]): Set<string> {
  if (source.type === 'kubernetes' || names.length === 0) return new Set(names);
  const all = [...projectOf(source).services].map(([name, service]): Neighbour => {
    const { depends_on, links, environment, command, env_file } = service;
    const values = Object.values(mappingOf(environment));
    return {
      name,
      image: textAt(service, 'image') ?? '',
      hosts: [name, textAt(service, 'container_name'), textAt(service, 'hostname')],
      settings: [Object.keys(mappingOf(depends_on)), links, values, command, tiedTo(service)],
      hasUnseenSettings: env_file !== undefined && depends_on === undefined,
    };
  });
  return neededAmong(all, names);
}
