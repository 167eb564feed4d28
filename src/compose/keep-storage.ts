// Naming existing storage in a file, so that any deploy attaches it: Portainer's Compose inherits no anonymous volume.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Node, YAMLMap } from 'yaml';
import { isAlias, isMap, isNode, isSeq } from 'yaml';
import { groupBy } from '../base/collections.ts';
import type { ServiceMount } from '../model/storage.ts';
import { isAnonymousName } from '../model/storage.ts';
import { escapeDollars, interpolate } from './interpolation.ts';
import { declaredMounts } from './mounts.ts';
import { textAt } from './plain.ts';
import { projectOf } from './project.ts';
import { MAX_ROUNDS, ownCopy } from './rewrite.ts';
import { serviceNodes } from './slots.ts';
import type { Splice } from './splice.ts';
import { append, applySplices, insertOverride, replaceNode, scalarSource } from './splice.ts';
import type { Tree } from './tree.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

/** Storage that a service is to have at a path, although its file does not say so. */
export interface Attachment {
  readonly service: string;
  readonly mount: ServiceMount;
}

export const mountsFor = (attachments: readonly Attachment[], name: string): ServiceMount[] =>
  attachments.flatMap(({ service, mount }) => (service === name ? mount : []));

/** Tells whether a service's own text is in a file that we may change. */
export function editableIn(source: StackSource): (service: string) => boolean {
  const names = new Set(
    source.isFileFixed ? [] : serviceNodes(readTree(source.file), source.type).map(({ name }) => name),
  );
  return (service) => names.has(service);
}

/** The source with each attachment written into its file. Undefined if that cannot be done without changing more. */
export function withStorageNamed(source: StackSource, attachments: readonly Attachment[]): StackSource | undefined {
  if (attachments.length === 0) return source;
  if (source.isFileFixed) return undefined;
  const byService = groupBy(attachments, ({ service }) => service);
  const keys = volumeKeys(source, attachments);
  const tree = readTree(unshared(source.file, new Set(byService.keys())));
  const mounting = serviceNodes(tree, source.type).flatMap(({ name, node }) =>
    mountSplices(tree, node, byService.get(name) ?? [], keys, variableValues(source)),
  );
  const mounted = applySplices(tree.file, mounting);
  const known = projectOf(source).volumes;
  const fresh = new Map([...keys].filter(([, key]) => !known.has(key)));
  const named = { ...source, file: applySplices(mounted, declaration(readTree(mounted), fresh)) };
  return changesOnly(source, named, byService) ? named : undefined;
}

/** The top-level key for each volume, by its name. */
export function volumeKeys(source: StackSource, attachments: readonly Attachment[]): Map<string, string> {
  const { volumes } = projectOf(source);
  const declared = new Map([...volumes].map(([key, definition]) => [textAt(definition, 'name'), key]));
  const [keys, taken] = [new Map<string, string>(), new Set(volumes.keys())];
  for (const { service, mount } of attachments) {
    if (mount.kind !== 'volume' || keys.has(mount.name)) continue;
    const stem = `${service}-${posix.basename(mount.path)}`.replace(/[^\w.-]/g, '_');
    let key = stem;
    for (let count = 2; taken.has(key); count++) key = `${stem}-${count}`;
    taken.add(key);
    keys.set(mount.name, declared.get(mount.name) ?? key);
  }
  return keys;
}

/** Gives a list of its own to each service that is to change, and to each that would change with one through an anchor. */
function unshared(original: string, changing: ReadonlySet<string>): string {
  let file = original;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const tree = readTree(file);
    const services = serviceNodes(tree, 'compose');
    const edited = services.filter(({ name }) => changing.has(name)).map(({ node }) => tree.resolve(node));
    const [maps, lists] = [
      new Set<unknown>(edited),
      new Set(edited.flatMap((node) => tree.get(node, 'volumes') ?? [])),
    ];
    const splices = services.flatMap(({ name, node }) => {
      const list = tree.get(node, 'volumes');
      const copy = ownCopy(tree, { service: name, owner: node, path: ['volumes', ''], prefix: '' }, false);
      if (changing.has(name) || (list && lists.has(list)) || (isAlias(node) && maps.has(tree.resolve(node)))) {
        if (copy) return copy;
      }
      const inherits =
        isMap(node) &&
        [...tree.entries(node).values()].some(
          (pair) => tree.holders.get(pair) !== node && maps.has(tree.holders.get(pair)),
        );
      return inherits && !list ? insertOverride(file, node, 'volumes: []') : [];
    });
    if (splices.length === 0) break;
    file = applySplices(file, splices);
  }
  return file;
}

function mountSplices(
  tree: Tree,
  service: Node,
  attachments: readonly Attachment[],
  keys: ReadonlyMap<string, string>,
  values: ReadonlyMap<string, string>,
): Splice[] {
  const list = tree.entries(service).get('volumes')?.value;
  const written = new Map(
    tree.items(list).map((item) => {
      const text = interpolate(tree.text(item) ?? `:${tree.text(item, 'target')}`, values);
      const [first, target = first, options] = text.split(':');
      return [posix.join(target ?? '', '.'), { item: item as Node, options }];
    }),
  );
  const added: string[] = [];
  const replaced = attachments.flatMap(({ mount }): Splice[] => {
    const source = escapeDollars(keys.get(mount.name) ?? mount.name);
    const { item, options = mount.isReadOnly ? 'ro' : undefined } = written.get(mount.path) ?? {};
    const entry = scalarSource([source, escapeDollars(mount.path), options].filter(Boolean).join(':'), item);
    if (!item) added.push(entry);
    if (!isMap(item)) return item ? [replaceNode(tree.file, item, entry)] : [];
    const old = tree.entries(item).get('source')?.value;
    const text = scalarSource(source);
    return [isNode(old) ? replaceNode(tree.file, old, text) : append(tree.file, item, [`source: ${text}`])];
  });
  if (added.length === 0 || !isMap(service)) return replaced;
  if (isSeq(list)) return [...replaced, append(tree.file, list, added)];
  const flow = `[${added.join(', ')}]`;
  if (isNode(list)) return [replaceNode(tree.file, list, flow)];
  return [
    append(
      tree.file,
      service,
      service.flow ? [`volumes: ${flow}`] : ['volumes:', ...added.map((entry) => `  - ${entry}`)],
    ),
  ];
}

const COMMENT = '# existing data, named here so that every deploy attaches it';

function declaration(tree: Tree, keys: ReadonlyMap<string, string>): Splice[] {
  const root = tree.roots.at(-1) as YAMLMap | undefined;
  if (keys.size === 0 || !root) return [];
  // Compose would offer to recreate a volume that it made under another key.
  const entries = [...keys].map(
    ([name, key]) =>
      `${scalarSource(key)}: { name: ${JSON.stringify(name)}${isAnonymousName(name) ? '' : ', external: true'} }`,
  );
  const commented = entries.map((entry) => `${entry} ${COMMENT}`);
  const section = tree.entries(root).get('volumes')?.value;
  if (isMap(section)) return [append(tree.file, section, section.flow ? entries : commented)];
  const flow = `{ ${entries.join(', ')} }`;
  if (isNode(section)) return [replaceNode(tree.file, section, flow)];
  return [
    append(tree.file, root, root.flow ? [`volumes: ${flow}`] : ['volumes:', ...commented.map((entry) => `  ${entry}`)]),
  ];
}

function changesOnly(from: StackSource, to: StackSource, wanted: ReadonlyMap<string, readonly Attachment[]>): boolean {
  const mountsIn = (source: StackSource, service: string): Map<string, string> =>
    new Map(declaredMounts(source, '', service).flatMap(({ path, name, lender }) => (lender ? [] : [[path, name]])));
  const settings = (source: StackSource, service: string): unknown => ({
    ...projectOf(source).services.get(service),
    volumes: null,
  });
  return (
    readTree(to.file).problems.length === 0 &&
    [...new Set([...projectOf(from).services.keys(), ...wanted.keys()])].every((service) => {
      const expected = mountsIn(from, service);
      for (const { mount } of wanted.get(service) ?? []) expected.set(mount.path, mount.name);
      return isDeepStrictEqual([expected, settings(from, service)], [mountsIn(to, service), settings(to, service)]);
    })
  );
}
