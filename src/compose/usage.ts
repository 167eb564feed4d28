import { referencedNames } from './interpolation.ts';
import { type Slot, serviceNodes, slotsOf } from './slots.ts';
import { readTree, type Tree } from './tree.ts';
import { type StackSource, withDependents } from './variables.ts';

/** Which services read which names. */
export class Usage {
  private readonly entries = new Map<string, Slot[]>();
  private readonly readers = new Map<string, string[]>();
  private readonly loadingAll: string[] = [];
  private readonly mentioned: Set<string>;

  constructor(private readonly source: StackSource) {
    const tree = readTree(source.file);
    const isDocker = source.type !== 'kubernetes';
    this.mentioned = new Set(isDocker ? tree.templates.flatMap(({ text }) => referencedNames(text)) : []);
    for (const slot of slotsOf(tree, source.type)) {
      if (slot.name === undefined) continue;
      append(this.entries, slot.name, slot);
      if (isDocker && slot.text === undefined) append(this.readers, slot.name, slot.service);
    }
    for (const { name, node } of isDocker ? serviceNodes(tree, source.type) : []) {
      for (const used of new Set(tree.texts(node).flatMap(referencedNames))) append(this.readers, used, name);
      if (source.type === 'compose' && loadsStackEnv(tree, node)) this.loadingAll.push(name);
    }
  }

  /** The `environment:` entries called `name`. */
  entriesNamed(name: string): Slot[] {
    return this.entries.get(name) ?? [];
  }

  allEntries(): Slot[] {
    return [...this.entries.values()].flat();
  }

  /** The services that ask for a variable by name, or for one that is built from it. */
  readersOf(name: string): string[] {
    return [...withDependents(name, this.source)].flatMap((used) => this.readers.get(used) ?? []);
  }

  /** The services that a stack variable would reach. */
  reachedBy(name: string): string[] {
    const overriding = new Set(this.entriesNamed(name).map(({ service }) => service));
    return [...new Set([...this.readersOf(name), ...this.loadingAll.filter((service) => !overriding.has(service))])];
  }

  /** Whether the file asks for this variable by name, in a service or anywhere else. */
  isMentioned(name: string): boolean {
    return this.mentioned.has(name) || this.readers.has(name);
  }
}

function loadsStackEnv(tree: Tree, service: unknown): boolean {
  return tree.texts(tree.get(service, 'env_file')).some((path) => /(^|\/)stack\.env$/.test(path));
}

function append<T>(lists: Map<string, T[]>, key: string, item: T): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}
