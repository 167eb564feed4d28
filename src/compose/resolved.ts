// All that a Compose service ends up with, however it is written.

import type { Values } from './interpolation.ts';
import type { Mapping, Plain } from './plain.ts';
import { listOf, mappingOf, textAt } from './plain.ts';
import type { Section } from './project.ts';
import { projectOf } from './project.ts';
import { keysUsed, USED_SECTIONS } from './readers.ts';
import { activeIn } from './services.ts';
import { loadsStackEnv } from './usage.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

export interface Resolved {
  /** Without `environment`. */
  readonly settings: ReadonlyMap<string, Plain | undefined>;
  /** What its containers get, from the file and from the stack's variables. */
  readonly environment: Values;
  /** The top-level entries that it needs, by `section key`. */
  readonly declarations: ReadonlyMap<string, unknown>;
  readonly isActive: boolean;
}

export function resolvedServices(source: StackSource): Map<string, Resolved> {
  const [project, values, isActive] = [projectOf(source), variableValues(source), activeIn(source)];
  const declaration = ([section, key]: Declared): [string, unknown] => {
    const declared = project[section].get(key) ?? {};
    return [`${section} ${key}`, [declared, values.get(textAt(declared, 'environment') ?? '')]];
  };
  const resolved = (service: Mapping): Resolved => {
    const { environment, ...settings } = service;
    const written = Object.entries(mappingOf(environment)).flatMap(([name, value]): [string, string][] => {
      const text = typeof value === 'string' ? value : values.get(name);
      return text === undefined ? [] : [[name, text]];
    });
    return {
      settings: new Map(Object.entries(settings)),
      environment: new Map([...(loadsStackEnv(service) ? values : []), ...written]),
      declarations: new Map(declaredFor(service).map(declaration)),
      isActive: isActive(service),
    };
  };
  return new Map(Array.from(project.services, ([name, service]) => [name, resolved(service)]));
}

export type Declared = readonly [section: Section, key: string];

/** The top-level volumes, networks, configs and secrets that a service needs. */
export function declaredFor(service: Mapping): Declared[] {
  const forBuild = listOf(mappingOf(service.build).secrets).flatMap(
    (each) => textAt(each) ?? textAt(each, 'source') ?? [],
  );
  return [
    ...USED_SECTIONS.flatMap((section) => keysUsed(service, section).map((key): Declared => [section, key])),
    ...forBuild.map((key): Declared => ['secrets', key]),
    ...(service.networks || service.network_mode ? [] : [['networks', 'default'] as const]),
  ];
}
