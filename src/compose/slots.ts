import { isMap, isScalar, isSeq, type Node } from 'yaml';
import { refuse } from '../base/errors.ts';
import { exactMatches } from '../base/names.ts';
import type { StackType } from '../model/stacks.ts';
import { projectOf } from './project.ts';
import { remembering } from './remembering.ts';
import { type Part, shares } from './sharing.ts';
import { type Layer, readTree, type Tree } from './tree.ts';
import type { StackSource } from './variables.ts';

/** A value of one service: its image, or one of its environment entries. */
export interface Slot {
  service: string;
  /** The variable's name. Undefined for the image. */
  name?: string;
  /** Before interpolation. Undefined for an entry that only names a variable. */
  text?: string;
  /** The service as written, and the way from it to the value. */
  owner: Node;
  path: (string | number)[];
  /** Where the value is written, which other services may share. Undefined when it is not a plain value. */
  definition?: Node;
  /** `NAME=`, when the definition holds the name too. */
  prefix: string;
  /** The pair or list item to remove, to unset the variable. */
  entry?: unknown;
  /** All the services that have this entry, when it is not given for each. */
  sharers?: ReadonlySet<string>;
}

/** A Compose service, or a container of a Kubernetes workload. */
export interface ServiceNode {
  name: string;
  node: Node;
  /** Other names that a person may call it by. */
  aliases: string[];
}

export function serviceNodes(tree: Tree, type: StackType): ServiceNode[] {
  if (type === 'kubernetes') return objectNodes(tree).flatMap((object) => containerNodes(tree, object));
  const services = tree.roots.flatMap((root) => [...tree.entries(tree.get(root, 'services'))]);
  return services
    .filter(([, pair]) => isMap(tree.resolve(pair.value)))
    .map(([name, pair]) => ({ name, node: pair.value as Node, aliases: [] }));
}

/** The objects of a manifest, with each `List` opened. */
export function objectNodes(tree: Tree): unknown[] {
  return tree.roots.flatMap((root) =>
    tree.text(root, 'kind') === 'List' ? tree.items(tree.get(root, 'items')) : root,
  );
}

/** A workload's only container goes by the workload's name; several are `workload/container`. */
export function containerLabel(workload: string, container: string, count: number): string {
  return count === 1 ? workload : `${workload}/${container}`;
}

function containerNodes(tree: Tree, object: unknown): ServiceNode[] {
  const workload = tree.text(object, 'metadata', 'name') ?? '';
  const spec = tree.get(object, 'spec', 'jobTemplate', 'spec') ?? tree.get(object, 'spec');
  const pod = tree.get(spec, 'template', 'spec') ?? spec;
  const containers = ['containers', 'initContainers'].flatMap((key) => tree.items(tree.get(pod, key)));
  return containers.map((node, index) => {
    const container = tree.text(node, 'name') ?? '';
    const full = `${workload}/${container}`;
    const aliases = index === 0 ? [full, container, workload] : [container];
    return { name: containerLabel(workload, container, containers.length), node: node as Node, aliases };
  });
}

export const environmentKey = (type: StackType): string => (type === 'kubernetes' ? 'env' : 'environment');

/** Which environment entries are wanted. Services may share thousands, so a change asks for no more than it needs. */
export interface Choice {
  picks(name: string, text: string | undefined, definition: Node | undefined): boolean;
  /** All services are treated alike, so an entry that several share is given once, with its `sharers`. */
  readonly isForAll?: boolean;
}

export const EVERY_ENTRY: Choice = { picks: () => true };
export const NO_ENTRY: Choice = { picks: () => false };

export type Written = Omit<Slot, 'service' | 'owner'>;

/** Each service's image, and the entries that `choice` picks, as they are written in this file. */
export function slotsOf(tree: Tree, type: StackType, choice = EVERY_ENTRY): readonly Slot[] {
  const partsOf = partReader(tree, type, choice);
  const services = serviceNodes(tree, type).map(({ name: service, node: owner }) =>
    partsOf(owner).map((part) => ({ part, user: { service, owner } })),
  );
  return shares(services, (entry) => isGivenOnce(entry, choice)).map(({ entry, user, sharers }) => ({
    ...entry,
    ...user,
    sharers,
  }));
}

/** A value with an anchor may also be another name's, so each of its users may need a copy. */
export const isGivenOnce = ({ definition }: Written, choice: Choice): boolean =>
  Boolean(choice.isForAll) && !definition?.anchor;

/** Stands for the image among the names of entries, none of which can be empty. */
const IMAGE_NAME = new Set(['']);
export const isImagePart = ({ names }: Part<Written>): boolean => names === IMAGE_NAME;

/** Gives a service's image and the parts of its environment, the one that wins first. */
export function partReader(tree: Tree, type: StackType, choice: Choice): (owner: Node) => Part<Written>[] {
  const key = environmentKey(type);
  const written = (path: Slot['path'], value: unknown, more: Partial<Slot> = {}): Written => {
    const node = tree.resolve(value);
    return { path, prefix: '', text: tree.text(node), definition: isScalar(node) ? node : undefined, ...more };
  };
  const item = (entry: unknown, index: number): Written => {
    if (type === 'kubernetes')
      return written([key, index, 'value'], tree.get(entry, 'value'), { name: tree.text(entry, 'name') ?? '', entry });
    const [, name = '', text] = /^([^=]*)(?:=(.*))?$/s.exec(tree.text(entry) ?? '') ?? [];
    return written([key, index], entry, { name, text, prefix: `${name}=`, entry });
  };
  const partOf = (all: Written[]): Part<Written> => ({
    entries: all.filter(
      ({ name, text, definition }) => name && definition?.tag !== '!reset' && choice.picks(name, text, definition),
    ),
    names: new Set(all.flatMap(({ name }) => name || [])),
  });
  const ofList = remembering((list: Node) => partOf(tree.items(list).map(item)));
  const ofLayer = remembering((layer: Layer) =>
    partOf(Array.from(layer, ([name, entry]) => written([key, name], entry.value, { name, entry }))),
  );
  return (owner) => {
    const [collection, image] = [tree.get(owner, key), tree.get(owner, 'image')];
    return [
      ...(image ? [{ entries: image.tag === '!reset' ? [] : [written(['image'], image)], names: IMAGE_NAME }] : []),
      ...(isSeq(collection) ? [ofList(collection)] : tree.layers(collection).map(ofLayer)),
    ];
  };
}

/** The service that a person means by `name`, in any letter case. A file that was not read may have any name. */
export function resolveService(source: StackSource, name: string): string {
  const tree = readTree(source.file);
  const project = source.type === 'kubernetes' ? undefined : projectOf(source);
  if (project?.services.has(name)) return name;
  const services: Omit<ServiceNode, 'node'>[] = project
    ? Array.from(project.services.keys(), (each) => ({ name: each, aliases: [] }))
    : serviceNodes(tree, source.type);
  const matches = exactMatches(services, name, { name: (each) => each.name, aliases: (each) => each.aliases });
  const [only, another] = matches;
  if (only && !another) return only.name;
  const [problem] = tree.problems;
  if (problem) refuse(`The file cannot be read: line ${problem.line}: ${problem.text}.`, 'Correct that first.');
  const choices = (only ? matches : services).map((service) => service.name).slice(0, 50);
  if (only) refuse(`${name} could be ${choices.join(' or ')}.`, 'Name one of them, or make the change with edits.');
  if (project?.mayHaveMore) return name.trim();
  refuse(`The file has no service ${name}.`, `Its services are: ${choices.join(', ') || 'none'}.`);
}
