// Names that lead nowhere, and services that wait for each other.

import { groupBy } from '../../base/collections.ts';
import { listOf, type Mapping, mappingOf, type Plain, textAt } from '../plain.ts';
import { type BrokenReference, SECTIONS, type Section, volumeLenders } from '../project.ts';
import { keysUsed } from '../readers.ts';
import type { Problem } from '../tree.ts';
import { isKnown, type Subject } from './subject.ts';

interface Dependency {
  readonly name: string;
  /** The setting that makes it one. */
  readonly key: string;
  readonly isOptional?: boolean;
}

export function referenceProblems(subject: Subject): Problem[] {
  const undeclared = subject.project.mayHaveMore ? [] : undeclaredParts(subject);
  if (subject.isSwarm) return undeclared;
  const broken = subject.project.broken.flatMap((each) => describeBroken(subject, each));
  return [...broken, ...conflicts(subject), ...undeclared, ...missingServices(subject), ...cycle(subject)];
}

function undeclaredParts(subject: Subject): Problem[] {
  return [...subject.services].flatMap(([name, service]) =>
    (['volumes', 'networks', 'configs', 'secrets'] as const).flatMap((section) => {
      const forBuild = section === 'secrets' && !subject.isSwarm ? listOf(mappingOf(service.build).secrets) : [];
      const path = section === 'volumes' ? ', or start a folder with / or ./' : '';
      return [
        ...keysUsed(service, section),
        ...forBuild.flatMap((each) => textAt(each) ?? textAt(each, 'source') ?? []),
      ]
        .filter((key) => isKnown(key) && !subject.project[section].has(key))
        .filter((key) => section !== 'networks' || key !== 'default')
        .map((key) =>
          subject.ofService(
            name,
            section,
            `refers to ${subject.shown(key)}, which is not under the top-level ${section}: (declare it there${path})`,
          ),
        );
    }),
  );
}

export function dependenciesOf(service: Mapping): Dependency[] {
  const declared = Object.entries(mappingOf(service.depends_on)).map(([name, how]) => ({
    name,
    key: 'depends_on',
    isOptional: /^false$/i.test(textAt(how, 'required') ?? ''),
  }));
  const implied = [
    ...listOf(service.links).map((link) => ({ name: textAt(link)?.split(':')[0] ?? '', key: 'links' })),
    ...volumeLenders(service).map((name) => ({ name, key: 'volumes_from' })),
    ...['network_mode', 'ipc', 'pid', 'uts'].flatMap((key) => {
      const name = /^service:(.*)/.exec(textAt(service, key) ?? '')?.[1];
      return name === undefined ? [] : { name, key };
    }),
  ];
  const named = new Set(declared.map(({ name }) => name));
  return [...declared, ...implied.filter(({ name }) => !named.has(name))].filter(({ name }) => isKnown(name));
}

function missingServices(subject: Subject): Problem[] {
  const { project, services, options, values } = subject;
  const knowsProfiles = !subject.mayHaveMoreVariables || values.has('COMPOSE_PROFILES');
  return [...services].flatMap(([user, service]) =>
    dependenciesOf(service).flatMap(({ name, key, isOptional }) => {
      if (services.has(name) || project.partial.has(name)) return [];
      const needed = project.services.get(name);
      const refers = `refers to ${subject.shown(name)} in ${key}`;
      if (!needed)
        return project.mayHaveMore || (isOptional && options.isNewerCompose)
          ? []
          : subject.ofService(user, key, `${refers}, which is not under services: (add it, or remove the reference)`);
      if (isOptional || !knowsProfiles || !isKnown(String(needed.profiles))) return [];
      return subject.ofService(
        user,
        key,
        `${refers}, whose profile is off (set COMPOSE_PROFILES, or give both that profile)`,
      );
    }),
  );
}

/** One cycle, if there is any. Without recursion, since a chain can be thousands of services long. */
function cycle(subject: Subject): Problem[] {
  const edges = [...subject.services].flatMap(([user, service]) =>
    dependenciesOf(service).flatMap((each) => (subject.services.has(each.name) ? { ...each, user } : [])),
  );
  const needs = new Map(
    Array.from(
      groupBy(edges, ({ user }) => user),
      ([user, each]) => [user, new Set(each)],
    ),
  );
  const neededBy = groupBy(edges, ({ name }) => name);
  const startable = [...subject.services.keys()].filter((name) => !needs.has(name));
  for (const name of startable) {
    for (const edge of neededBy.get(name) ?? []) {
      const waiting = needs.get(edge.user);
      waiting?.delete(edge);
      if (waiting?.size === 0 && needs.delete(edge.user)) startable.push(edge.user);
    }
  }
  const path = new Map<string, Dependency>();
  let [name] = [...needs.keys()].sort();
  while (name !== undefined && !path.has(name)) {
    const [next] = needs.get(name) ?? [];
    if (next) path.set(name, next);
    name = next?.name;
  }
  if (name === undefined) return [];
  const loop = [...path].slice([...path.keys()].indexOf(name));
  const steps = loop.slice(0, 10).map(([, { name, key }]) => (key === 'depends_on' ? name : `${name} (${key})`));
  const text = `is in a dependency cycle: ${[name, ...steps].join(' -> ')}${loop.length > 10 ? ' -> …' : ''} (remove one of these)`;
  return [subject.ofService(name, path.get(name)?.key ?? '', text)];
}

function describeBroken(subject: Subject, { kind, name, document }: BrokenReference): Problem[] {
  if (kind === 'include cycle')
    return [{ text: `include leads back to ${subject.shown(name)} (remove one of them)`, path: document.path }];
  if (kind === 'extends cycle')
    return [subject.ofService(name, 'extends', 'extends itself in the end (remove one extends)')];
  const parent = mappingOf(mappingOf(document.plain.services)[name]).extends;
  const [base = '', file] = [textAt(parent) ?? textAt(parent, 'service'), textAt(parent, 'file')];
  if (!isKnown(base) || (!file && document.plain.include && subject.options.isNewerCompose)) return [];
  const fix = file ? subject.shown(file) : 'the same file (add it, or name its file in extends.file)';
  return [subject.ofService(name, 'extends', `extends ${subject.shown(base)}, which is not a service of ${fix}`)];
}

/** What an included file declares cannot be declared again in another way. */
function conflicts(subject: Subject): Problem[] {
  if (subject.options.isNewerCompose) return [];
  const sections: Section[] = SECTIONS.filter((section) => section !== 'configs' && section !== 'secrets');
  return subject.project.deployed.flatMap(({ document, included }) =>
    (included.length > 0 ? sections : []).flatMap((section) => {
      const entries = [document.plain, ...included].flatMap((part) => Object.entries(mappingOf(part[section])));
      return [...groupBy(entries, ([name]) => name)]
        .filter(([, each]) => each.length > 1 && new Set(each.map(([, value]) => outline(value))).size > 1)
        .map(([name]) =>
          subject.ofDeclared(section, name, 'is also in an included file, with other settings (keep one)'),
        );
    }),
  );
}

/** Its keys. Values have several spellings, so only different keys are sure to make two declarations differ. */
function outline(declaration: Plain | undefined): string {
  return Object.keys(mappingOf(declaration))
    .filter((key) => key !== 'name' && key !== 'extends')
    .sort()
    .join();
}
