import { isMap, isScalar, type Node } from 'yaml';
import { refuse } from '../base/errors.ts';
import { exactMatches } from '../base/names.ts';
import type { StackType } from '../model/stacks.ts';
import { readTree, type Tree } from './tree.ts';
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

const known = new WeakMap<Tree, { type: StackType; slots: readonly Slot[] }>();

/** One change asks several times, so the answer is kept with the tree. */
export function slotsOf(tree: Tree, type: StackType): readonly Slot[] {
  if (known.get(tree)?.type !== type) known.set(tree, { type, slots: findSlots(tree, type) });
  return known.get(tree)?.slots ?? [];
}

function findSlots(tree: Tree, type: StackType): Slot[] {
  return serviceNodes(tree, type).flatMap(({ name: service, node: owner }) => {
    const slot = (path: Slot['path'], value: unknown, more: Partial<Slot> = {}): Slot => {
      const node = tree.resolve(value);
      return {
        service,
        owner,
        path,
        prefix: '',
        text: tree.text(node),
        definition: isScalar(node) ? node : undefined,
        ...more,
      };
    };
    const key = environmentKey(type);
    const collection = tree.get(owner, key);
    const image = tree.get(owner, 'image');
    const slots = image ? [slot(['image'], image)] : [];
    for (const [name, entry] of tree.entries(collection)) slots.push(slot([key, name], entry.value, { name, entry }));
    for (const [index, entry] of tree.items(collection).entries()) {
      if (type === 'kubernetes') {
        slots.push(
          slot([key, index, 'value'], tree.get(entry, 'value'), { name: tree.text(entry, 'name') ?? '', entry }),
        );
      } else {
        const [, name = '', text] = /^([^=]*)(?:=(.*))?$/s.exec(tree.text(entry) ?? '') ?? [];
        slots.push(slot([key, index], entry, { name, text, prefix: `${name}=`, entry }));
      }
    }
    return slots;
  });
}

/** The service that a person means by `name`, in any letter case. */
export function resolveService({ file, type }: StackSource, name: string): string {
  const tree = readTree(file);
  const services = serviceNodes(tree, type);
  const matches = exactMatches(services, name, { name: (each) => each.name, aliases: (each) => each.aliases });
  const [only, another] = matches;
  if (only && !another) return only.name;
  const [problem] = tree.problems;
  if (problem) refuse(`The file cannot be read: line ${problem.line}: ${problem.text}.`, 'Correct that first.');
  const choices = (only ? matches : services).map((service) => service.name).slice(0, 50);
  if (only) refuse(`${name} could be ${choices.join(' or ')}.`, 'Name one of them, or make the change with edits.');
  refuse(`The file has no service ${name}.`, `Its services are: ${choices.join(', ') || 'none'}.`);
}
