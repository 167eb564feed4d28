// What Compose makes of a stack's files: `include`, `extends` and further files followed, as far as they can be read.

import { posix } from 'node:path';
import type { Node } from 'yaml';
import type { Lookup } from './interpolation.ts';
import { merged, normalised, relativeTo } from './merge.ts';
import type { Mapping, Plain } from './plain.ts';
import { isMapping, isOn, listOf, mappingOf, plainDocuments, textAt } from './plain.ts';
import { readTree, type Tree } from './tree.ts';
import type { StackSource } from './variables.ts';
import { dotenvVariables, variableValues } from './variables.ts';

export const SECTIONS = ['services', 'volumes', 'networks', 'configs', 'secrets'] as const;
export type Section = (typeof SECTIONS)[number];

/** One YAML document of one of the stack's files. */
export interface Document {
  /** Undefined for the main file. */
  readonly path?: string;
  readonly tree: Tree;
  readonly root?: Node;
  readonly plain: Mapping;
}

/** A place where a service is written, or one that it extends. */
export interface Definition {
  readonly document: Document;
  readonly name: string;
}

/** A reference that Compose could not follow. `name` is the service or the file that holds it. */
export interface BrokenReference {
  readonly kind: 'missing base' | 'extends cycle' | 'include cycle';
  readonly name: string;
  readonly document: Document;
}

/** A document that is deployed whole. */
export interface Deployed {
  readonly document: Document;
  /** It is laid over another, so it may leave things out. */
  readonly isOverride: boolean;
  /** What each entry of its `include` brings. */
  readonly included: readonly Mapping[];
}

export interface Project extends Readonly<Record<Section, ReadonlyMap<string, Mapping>>> {
  /** The files that it refers to and that were not given, by their path from the main file's folder. */
  readonly unread: readonly string[];
  /** The services that lack a part because it is in such a file. */
  readonly partial: ReadonlySet<string>;
  /** Such a file may declare more services, volumes and the like. */
  readonly mayHaveMore: boolean;
  /** The `.env` files that give included files further variables, and were not given. They need not exist. */
  readonly unreadDotenvs: readonly string[];
  /** For each service, where it is written. A later place wins. */
  readonly definitions: ReadonlyMap<string, readonly Definition[]>;
  readonly deployed: readonly Deployed[];
  readonly broken: readonly BrokenReference[];
}

/** Where relative paths start, and the variables that hold there. */
interface Scope {
  readonly folder: string;
  readonly values: Lookup;
}

/** Portainer's name for a file that is not from git. */
const STORED_PATH = './docker-compose.yml';
const MOST_LEVELS = 20;
const known = new WeakMap<StackSource, Project>();

/** Reads what it can: a file with errors gives a smaller project, not a failure. */
export function projectOf(source: StackSource): Project {
  const project = known.get(source) ?? new Loader(source).project();
  known.set(source, project);
  return project;
}

export const isFromRepository = ({ isFileFixed, files }: StackSource): boolean => Boolean(isFileFixed || files);

export const definitionNode = ({ document: { tree, root }, name }: Definition): Node | undefined =>
  tree.get(root, 'services', name);

/** Every file that was read. */
export function treesOf({ deployed, definitions }: Project): Tree[] {
  return [...new Set([...deployed, ...[...definitions.values()].flat()].map(({ document }) => document.tree))];
}

class Loader {
  private readonly unread = new Set<string>();
  private readonly unreadDotenvs = new Set<string>();
  private readonly partial = new Set<string>();
  private readonly documents = new Map<string, Document[] | undefined>();
  /** Undefined while it is being read. */
  private readonly included = new Map<string, Mapping | undefined>();
  private readonly definitions = new Map<string, Definition[]>();
  private readonly deployed: Deployed[] = [];
  private readonly broken: BrokenReference[] = [];
  private mayHaveMore = false;

  constructor(private readonly source: StackSource) {}

  project(): Project {
    const { file, overrides = [] } = this.source;
    const scope = { folder: '.', values: variableValues(this.source) };
    const main = documentsOf(file, scope);
    if (!isFromRepository(this.source)) this.documents.set(STORED_PATH, main);
    const further = overrides.map((path) => this.read(relativeTo('.', path), scope));
    const whole = this.assemble([main, ...further], scope);
    const section = (name: Section): Map<string, Mapping> =>
      new Map(Object.entries(mappingOf(whole[name])).map(([key, value]) => [key, mappingOf(value)]));
    const sections = Object.fromEntries(SECTIONS.map((name) => [name, section(name)]));
    const { partial, mayHaveMore, definitions, deployed, broken } = this;
    return {
      ...(sections as Record<Section, Map<string, Mapping>>),
      ...{ partial, mayHaveMore, definitions, deployed, broken },
      unread: [...this.unread],
      unreadDotenvs: [...this.unreadDotenvs],
    };
  }

  private read(path: string, scope: Scope): Document[] | undefined {
    if (!this.documents.has(path)) {
      const text = this.source.files?.[path];
      if (text === undefined) this.unread.add(path);
      this.documents.set(path, text === undefined ? undefined : documentsOf(text, scope, path));
    }
    return this.documents.get(path);
  }

  /** Files that are deployed together all take their relative paths from one folder. */
  private assemble(files: readonly (Document[] | undefined)[], scope: Scope): Mapping {
    const parts = files
      .flatMap((documents) => documents ?? [])
      .flatMap((document, index) => {
        const included = listOf(document.plain.include).map((entry) => this.include(entry, document, scope));
        this.deployed.push({ document, included, isOverride: index > 0 || !files[0] });
        const own = mappingOf(document.plain.services);
        const services = Object.keys(own).map((name) => [name, this.service(name, [{ document, name }], scope)]);
        return [...included, { ...document.plain, services: { ...own, ...Object.fromEntries(services) } }];
      });
    const whole = parts.reduce(merged, {});
    if (files.includes(undefined)) {
      this.mayHaveMore = true;
      for (const name of Object.keys(mappingOf(whole.services))) this.partial.add(name);
    }
    return whole;
  }

  private include(entry: Plain, document: Document, outer: Scope): Mapping {
    const within = (path: Plain): string => relativeTo(outer.folder, textAt(path) ?? '');
    const paths = listOf(isMapping(entry) ? entry.path : entry).map(within);
    const key = paths.join();
    if (this.included.has(key)) {
      const done = this.included.get(key);
      if (!done) this.broken.push({ kind: 'include cycle', name: key, document });
      return done ?? {};
    }
    this.included.set(key, undefined);
    const { project_directory: directory, env_file: dotenvs } = mappingOf(entry);
    const folder = directory ? within(directory) : posix.dirname(paths[0] ?? '.');
    const more = this.dotenvValues(dotenvs ? listOf(dotenvs).map(within) : [relativeTo(folder, '.env')]);
    const scope = { folder, values: { get: (name: string) => outer.values.get(name) ?? more.get(name) } };
    const whole = this.assemble(
      paths.map((path) => this.read(path, scope)),
      scope,
    );
    this.included.set(key, whole);
    return whole;
  }

  private dotenvValues(paths: readonly string[]): Lookup {
    const variables = paths.flatMap((path) => {
      const text = this.source.files?.[path];
      if (text === undefined) this.unreadDotenvs.add(path);
      return dotenvVariables(text ?? '');
    });
    return variableValues({ type: 'compose', variables });
  }

  /** The first definition of `chain`, which the others extend in turn, on behalf of the service `user`. */
  private service(user: string, chain: readonly [Definition, ...Definition[]], scope: Scope): Mapping {
    const [definition] = chain;
    const written = mappingOf(mappingOf(definition.document.plain.services)[definition.name]);
    const { extends: parent, ...own } = normalised(written, scope.folder);
    const base = parent ? this.base(user, chain, parent, scope) : undefined;
    if (!this.definitions.get(user)?.push(definition)) this.definitions.set(user, [definition]);
    return base ? merged(base, own) : own;
  }

  private base(
    user: string,
    chain: readonly [Definition, ...Definition[]],
    parent: Plain,
    scope: Scope,
  ): Mapping | undefined {
    const [heir] = chain;
    const [name = '', file] = [textAt(parent) ?? textAt(parent, 'service'), textAt(parent, 'file')];
    const path = file && relativeTo(scope.folder, file);
    const documents = path ? this.read(path, scope) : [heir.document];
    const document = documents?.find(({ plain }) => Object.hasOwn(mappingOf(plain.services), name));
    const isCycle = chain.some((each) => each.document === document && each.name === name);
    if (document && !isCycle && chain.length <= MOST_LEVELS)
      return this.service(
        user,
        [{ document, name }, ...chain],
        path ? { ...scope, folder: posix.dirname(path) } : scope,
      );
    if (isCycle || (documents && !document))
      this.broken.push({ ...heir, kind: isCycle ? 'extends cycle' : 'missing base' });
    const included = path || document ? undefined : this.includedService(heir.document, name);
    if (included) this.definitions.set(user, [...(this.definitions.get(name) ?? [])]);
    else this.partial.add(user);
    return included;
  }

  /** Only a Compose newer than 2.40 lets a service extend one that is included. */
  private includedService(includer: Document, name: string): Mapping | undefined {
    const { included = [] } = this.deployed.findLast(({ document }) => document === includer) ?? {};
    return included.map(({ services }) => mappingOf(services)[name]).find(isMapping);
  }
}

function documentsOf(text: string, { values }: Scope, path?: string): Document[] {
  const tree = readTree(text);
  return plainDocuments(text, values).map((plain, index) => ({ path, tree, root: tree.roots[index], plain }));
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
