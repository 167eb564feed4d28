// What Compose makes of a stack's files: `include`, `extends` and further files followed, as far as they can be read.

import { posix } from 'node:path';
import type { Values } from './interpolation.ts';
import { merged, normalised, relativeTo } from './merge.ts';
import type { Mapping, Plain } from './plain.ts';
import { isMapping, isOn, listOf, mappingOf, plainDocuments, textAt } from './plain.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

const SECTIONS = ['services', 'volumes', 'networks', 'configs', 'secrets'] as const;
type Section = (typeof SECTIONS)[number];

export interface Project extends Readonly<Record<Section, ReadonlyMap<string, Mapping>>> {
  /** The files that it refers to and that were not given, by their path from the main file's folder. */
  readonly unread: readonly string[];
  /** The services that lack a part because it is in such a file. */
  readonly partial: ReadonlySet<string>;
}

const MOST_LEVELS = 20;
const known = new WeakMap<StackSource, Project>();

/** Reads what it can: a file with errors gives a smaller project, not a failure. */
export function projectOf(source: StackSource): Project {
  const project = known.get(source) ?? new Loader(source).project();
  known.set(source, project);
  return project;
}

class Loader {
  private readonly values: Values;
  private readonly unread = new Set<string>();
  private readonly partial = new Set<string>();
  private readonly documents = new Map<string, Mapping[] | undefined>();
  private readonly included = new Set<string>();

  constructor(private readonly source: StackSource) {
    this.values = variableValues(source);
  }

  project(): Project {
    const { file, overrides = [] } = this.source;
    const further = overrides.map((path) => this.read(relativeTo('.', path)));
    const whole = this.assemble([plainDocuments(file, this.values), ...further], '.');
    const section = (name: Section): Map<string, Mapping> =>
      new Map(Object.entries(mappingOf(whole[name])).map(([key, value]) => [key, mappingOf(value)]));
    const sections = Object.fromEntries(SECTIONS.map((name) => [name, section(name)]));
    if (further.includes(undefined)) for (const name of section('services').keys()) this.partial.add(name);
    return { ...(sections as Record<Section, Map<string, Mapping>>), unread: [...this.unread], partial: this.partial };
  }

  private read(path: string): Mapping[] | undefined {
    if (!this.documents.has(path)) {
      const text = this.source.files?.[path];
      if (text === undefined) this.unread.add(path);
      this.documents.set(path, text === undefined ? undefined : plainDocuments(text, this.values));
    }
    return this.documents.get(path);
  }

  /** Files that are deployed together all take their relative paths from `folder`. */
  private assemble(files: readonly (Mapping[] | undefined)[], folder: string): Mapping {
    const parts = files
      .flatMap((documents) => documents ?? [])
      .flatMap((document) => {
        const own = mappingOf(document.services);
        const included = listOf(document.include).map((entry) => this.include(entry, folder));
        const siblings = Object.assign({}, ...included.map(({ services }) => services), own);
        const services = Object.keys(own).map((name) => [name, this.service(name, name, siblings, folder, 0)]);
        return [...included, { ...document, services: { ...own, ...Object.fromEntries(services) } }];
      });
    return parts.reduce(merged, {});
  }

  private include(entry: Plain, folder: string): Mapping {
    const paths = listOf(isMapping(entry) ? entry.path : entry).map((path) => relativeTo(folder, textAt(path) ?? ''));
    // Also ends a file that includes itself.
    if (this.included.has(paths.join())) return {};
    this.included.add(paths.join());
    const directory = textAt(entry, 'project_directory');
    return this.assemble(
      paths.map((path) => this.read(path)),
      directory ? relativeTo(folder, directory) : posix.dirname(paths[0] ?? '.'),
    );
  }

  /** The definition `name` among `siblings`, on behalf of the service `user`. */
  private service(user: string, name: string, siblings: Mapping, folder: string, level: number): Mapping {
    const { extends: parent, ...own } = normalised(mappingOf(siblings[name]), folder);
    const [baseName, file] = [textAt(parent) ?? textAt(parent, 'service'), textAt(parent, 'file')];
    if (!baseName || level > MOST_LEVELS) return own;
    if (!file) return merged(this.service(user, baseName, siblings, folder, level + 1), own);
    const path = relativeTo(folder, file);
    const [other] = this.read(path) ?? [];
    if (!other) this.partial.add(user);
    return merged(this.service(user, baseName, mappingOf(other?.services), posix.dirname(path), level + 1), own);
  }
}

/** Docker's name for a volume, network, config or secret of the file. */
export function engineName(stack: string, key: string, definition: Mapping | undefined): string {
  return (
    textAt(definition, 'name') ??
    textAt(definition, 'external', 'name') ??
    (isExternal(definition) ? key : `${stack}_${key}`)
  );
}

export const isExternal = (definition: Mapping | undefined): boolean =>
  isMapping(definition?.external) || isOn(definition, 'external');

/** The services whose containers this one's is tied to by id, so that it is recreated with them. */
export function tiedTo(service: Mapping): string[] {
  const shared = ['network_mode', 'ipc', 'pid'].flatMap(
    (key) => /^service:(.+)/.exec(textAt(service, key) ?? '')?.[1] ?? [],
  );
  return [...shared, ...volumeLenders(service)];
}

/** The services in its `volumes_from`. */
export function volumeLenders(service: Mapping | undefined): string[] {
  return listOf(service?.volumes_from).flatMap((each) => /^(?!container:)[^:]+/.exec(textAt(each) ?? '')?.[0] ?? []);
}
