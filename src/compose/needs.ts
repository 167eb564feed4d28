// Which services another one needs.

import { mappingOf, textAt } from './plain.ts';
import { projectOf, tiedTo } from './project.ts';
import type { StackSource } from './variables.ts';

/**
 * These services, and all that they depend on in turn. Many files declare no dependency, so a service that is named in
 * another's variables or command, as a host is, counts too.
 */
export function withNeeded(source: StackSource, names: readonly string[]): Set<string> {
  if (source.type === 'kubernetes' || names.length === 0) return new Set(names);
  const { services } = projectOf(source);
  const byHost = new Map(
    [...services].flatMap(([name, each]) =>
      [name, textAt(each, 'container_name'), textAt(each, 'hostname')].map((host) => [host, name] as const),
    ),
  );
  return withMentioned(names, byHost, (name) => {
    const service = services.get(name) ?? {};
    const { depends_on, links, environment, command } = service;
    return [Object.keys(mappingOf(depends_on)), links, Object.values(mappingOf(environment)), command, tiedTo(service)];
  });
}

/** These names, and each one whose host is a word in the settings of one found. */
export function withMentioned(
  names: readonly string[],
  byHost: ReadonlyMap<string | undefined, string>,
  settingsOf: (name: string) => unknown[],
): Set<string> {
  const found = new Set(names);
  for (const name of found)
    for (const word of JSON.stringify(settingsOf(name)).match(/[\w.-]+/g) ?? [])
      if (byHost.has(word)) found.add(byHost.get(word) as string);
  return found;
}
