// A file that ran from a folder on the host, made to mean the same without that folder.

import { posix } from 'node:path';
import type { Node } from 'yaml';
import { isMap } from 'yaml';
import { addEntries } from './add-entries.ts';
import { unsetVariables } from './check.ts';
import { removal } from './declarations.ts';
import type { Values } from './interpolation.ts';
import { escapeDollars, interpolate, parseTemplate, referencedNames } from './interpolation.ts';
import { isAbsolute } from './merge.ts';
import { mappingOf, textAt } from './plain.ts';
import { projectOf } from './project.ts';
import { rewrite } from './rewrite.ts';
import { EVERY_ENTRY, serviceNodes, slotsOf } from './slots.ts';
import type { Splice } from './splice.ts';
import { append, applySplices, replaceNode, scalarSource } from './splice.ts';
import { readTree } from './tree.ts';
import { VariablePool } from './variable-pool.ts';
import type { StackSource } from './variables.ts';
import { dotenvVariables, variableValues, withValues } from './variables.ts';

/** What one of the file's services was made with. */
export interface Made {
  readonly image: string;
  /** The variables that it has beyond its image's. */
  readonly environment: Values;
  /** The host's path behind each path in the container. */
  readonly binds: Values;
}

export interface Site {
  readonly project: string;
  readonly folder: string;
  /** The text of its `.env` files. */
  readonly dotenv: string;
  readonly services: ReadonlyMap<string, Made>;
}

/** Comments and all else stay. Whether the result is what runs is for the caller to check. */
export function relocated(file: string, site: Site): StackSource {
  const named = file.replace(/\$\$|\$COMPOSE_PROJECT_NAME\b|\$\{COMPOSE_PROJECT_NAME(:?[-?][^${}]*)?\}/g, (found) =>
    found === '$$' ? found : site.project,
  );
  const variables = withValues([], valuesFor(named, site), 'compose');
  return [withAbsolutePaths, withImagesThatRun, withoutEnvFiles].reduce<StackSource>(
    (source, step) => step(source, site),
    { type: 'compose', file: named, variables },
  );
}

/** Those of `.env`, and those that came from the shell, as far as a container shows them. */
function valuesFor(file: string, { dotenv, folder, services }: Site): Map<string, string> {
  const stored = variableValues({ type: 'compose', variables: dotenvVariables(dotenv) });
  const values = new Map([...stored].filter(([name]) => !/^(COMPOSE_(?!PROFILES$)|DOCKER_HOST$)/.test(name)));
  for (const { service, name, text } of slotsOf(readTree(file), 'compose', EVERY_ENTRY)) {
    const value = services.get(service)?.environment.get(name ?? '');
    const [only, ...more] = text === undefined ? [] : (parseTemplate(text) ?? []);
    const variable = text === undefined ? name : typeof only === 'object' && more.length === 0 ? only.name : undefined;
    if (!variable || value === undefined || values.has(variable)) continue;
    if (text === undefined || interpolate(text, values) !== value) values.set(variable, value);
  }
  // Compose made the others empty.
  for (const name of unsetVariables({ type: 'compose', file, variables: withValues([], values, 'compose') }))
    values.set(name, name === 'PWD' ? folder : '');
  return values;
}

function withAbsolutePaths(source: StackSource, { folder, services }: Site): StackSource {
  const [tree, values] = [readTree(source.file), variableValues(source)];
  /** Only a container tells whose home `~` was. */
  const absolute = (node: Node | undefined, written: string | undefined, rest = '', home?: string): Splice[] => {
    const path = interpolate(written ?? '', values);
    const found = path.startsWith('~') ? home : path && !isAbsolute(path) && posix.resolve(folder, path);
    return node && found ? [replaceNode(tree.file, node, scalarSource(escapeDollars(found) + rest, node))] : [];
  };
  const at = (parent: unknown, key: string, home?: string): Splice[] =>
    absolute(tree.get(parent, key), tree.text(parent, key), '', home);
  const binds = serviceNodes(tree, 'compose').flatMap(({ name, node }) =>
    tree.items(tree.get(node, 'volumes')).flatMap((item) => {
      const bound = (target = ''): string | undefined =>
        services.get(name)?.binds.get(posix.join(interpolate(target, values), '.'));
      if (tree.text(item, 'type') === 'bind') return at(item, 'source', bound(tree.text(item, 'target')));
      const [, from = '', rest] = /^((?:\$\{[^}]*\}|\$(?!\{)|[^:$])*)(:.*)$/s.exec(tree.text(item) ?? '') ?? [];
      const isRelative = /^[.~]/.test(interpolate(from, values));
      return isRelative ? absolute(tree.resolve(item), from, rest, bound(rest?.split(':')[1])) : [];
    }),
  );
  const declared = (section: string): unknown[] =>
    tree.roots.flatMap((root) => [...tree.entries(tree.get(root, section)).values()].map(({ value }) => value));
  const files = [...declared('secrets'), ...declared('configs')].flatMap((each) => at(each, 'file'));
  const devices = declared('volumes')
    .map((each) => tree.get(each, 'driver_opts'))
    .flatMap((options) => (tree.text(options, 'o') === 'bind' ? at(options, 'device') : []));
  return { ...source, file: applySplices(source.file, [...binds, ...files, ...devices]) };
}

/** Portainer has no folder to build from, and a pull would make an upgrade of it. */
function withImagesThatRun(source: StackSource, { services }: Site): StackSource {
  const [tree, project] = [readTree(source.file), projectOf(source)];
  const additions = serviceNodes(tree, 'compose').flatMap(({ name, node }) => {
    const [service, made, policy] = [project.services.get(name), services.get(name), tree.get(node, 'pull_policy')];
    if (!service || !made) return [];
    const lines = [
      ...(service.build && !service.image ? [`image: ${scalarSource(made.image)}`] : []),
      ...(service.build && !policy ? ['pull_policy: never'] : []),
    ];
    const isPulled = policy && !/^(never|missing|if_not_present)$/.test(textAt(service, 'pull_policy') ?? '');
    return [
      ...(isPulled ? [replaceNode(tree.file, policy, service.build ? 'never' : 'missing')] : []),
      ...(lines.length > 0 && isMap(node) ? [append(tree.file, node, lines)] : []),
    ];
  });
  return { ...source, file: withoutSetting(applySplices(source.file, additions), 'build', services) };
}

/** The values come from the containers, since an env file may have changed since. */
function withoutEnvFiles(source: StackSource, { services }: Site): StackSource {
  const tree = readTree(source.file);
  const bare = slotsOf(tree, 'compose', EVERY_ENTRY).flatMap(({ name, text }) => (text === undefined && name) || []);
  const mentioned = tree.templates.flatMap(({ text }) => referencedNames(text));
  const pool = new VariablePool(variableValues(source), new Set([...bare, ...mentioned]));
  const references = new Map<string, Map<string, string>>();
  for (const [name, service] of projectOf(source).services) {
    const entries = [...((service.env_file && services.get(name)?.environment) || [])]
      .filter(([key]) => !Object.hasOwn(mappingOf(service.environment), key))
      .sort(([a], [b]) => (a < b ? -1 : 1));
    references.set(name, new Map(entries.map(([key, value]) => [key, pool.reference(name, key, value)])));
  }
  const added = addEntries(source, new Map([...references].map(([name, own]) => [name, [...own.keys()]])));
  const filled = rewrite(added, 'compose', ({ service, name = '' }) => references.get(service)?.get(name));
  return { ...source, file: withoutSetting(filled, 'env_file', services), variables: pool.variables() };
}

function withoutSetting(file: string, key: string, services: Site['services']): string {
  const tree = readTree(file);
  const pairs = serviceNodes(tree, 'compose').flatMap(
    ({ name, node }) => (services.has(name) && tree.pair(node, key)) || [],
  );
  return applySplices(file, removal(tree, pairs));
}
