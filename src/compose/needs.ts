// Which services another one needs.

import { mappingOf, textAt } from './plain.ts';
import { projectOf, tiedTo } from './project.ts';
import type { StackSource } from './variables.ts';

/**
 * These services, and all that they depend on in turn. Many files declare no dependency, so a service that is named in
 * another's variables or command, as a host is, counts too.
 */
export function withNeeded(source: StackSource, names: readonly string[]): Set<string> {
  const found = new Set(names);
  if (source.type === 'kubernetes' || names.length === 0) return found;
  const { services } = projectOf(source);
  const byHost = new Map(
    [...services].flatMap(([name, each]) =>
      [name, textAt(each, 'container_name'), textAt(each, 'hostname')].map((host) => [host, name]),
    ),
  );
  for (const name of found) {
    const service = services.get(name) ?? {};
    const { depends_on, links, environment, command } = service;
    const values = Object.values(mappingOf(environment));
    const words = JSON.stringify([Object.keys(mappingOf(depends_on)), links, values, command]).match(/[\w.-]+/g) ?? [];
    for (const word of [...words, ...tiedTo(service)]) if (byHost.has(word)) found.add(byHost.get(word) as string);
  }
  return found;
}
