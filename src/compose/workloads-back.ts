// Putting some workloads of a manifest back as they were.

import { isDeepStrictEqual } from 'node:util';
import { isMap, isSeq } from 'yaml';
import { byName } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { some } from '../output/format.ts';
import { grafted } from './graft.ts';
import { objectsByName } from './manifest-parts.ts';
import { remembering } from './remembering.ts';
import type { ServiceNode } from './slots.ts';
import { objectNodes, serviceNodes } from './slots.ts';
import { span } from './splice.ts';
import type { Tree } from './tree.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';

const WHOLE_STACK = 'Leave out services to put the whole stack back, or make the change with stack_update.';

/** `now`, with the workloads that hold these containers as in `old`. */
export function withWorkloadsFrom(now: StackSource, old: StackSource, containers: readonly string[]): StackSource {
  const [present, earlier] = [new Manifest(now.file), new Manifest(old.file)];
  const workloads = new Set(containers.flatMap((name) => present.holderOf(name) ?? earlier.holderOf(name) ?? []));
  let { file } = now;
  for (const workload of workloads) {
    refuseEntangled(present, earlier, workload, containers);
    if (isDeepStrictEqual(present.object(workload), earlier.object(workload))) continue;
    if (now.isFileFixed)
      refuse(`The manifest of ${workload} lives in git.`, 'Revert the change there, and call stack_update.');
    file = grafted(file, old.file, [[]], (tree) => objectsByName(tree).get(workload));
  }
  const result = new Manifest(file);
  const isRight = (name: string): boolean =>
    isDeepStrictEqual(result.object(name), (workloads.has(name) ? earlier : present).object(name));
  if (result.tree.problems.length > 0 || ![...present.objects.keys()].every(isRight))
    refuse(`The old text of ${some([...workloads])} does not mean the same in the present manifest.`, WHOLE_STACK);
  return { ...now, file };
}

function refuseEntangled(present: Manifest, earlier: Manifest, workload: string, named: readonly string[]): void {
  if (!present.objects.has(workload) || !earlier.objects.has(workload))
    refuse(`${workload} is in only one of the two manifests, and other objects may belong to it.`, WHOLE_STACK);
  if ([present, earlier].some(({ tree, objects }) => objectNodes(tree).length > objects.size))
    refuse('The manifest has objects of the same kind and name in several namespaces.', WHOLE_STACK);
  const mentioned = new Set(earlier.tree.texts(earlier.tree.get(earlier.objects.get(workload), 'spec')));
  const needed = [...earlier.objects.keys()].filter((name) => {
    const [, own] = /^(?:ConfigMap|Secret|PersistentVolumeClaim|ServiceAccount)\/(.*)/.exec(name) ?? [];
    return own && mentioned.has(own) && !isDeepStrictEqual(present.object(name), earlier.object(name));
  });
  if (needed.length > 0) refuse(`${workload} uses ${some(needed)}, which has changed too.`, WHOLE_STACK);
  const neighbours = [...new Set([...present.containersOf(workload), ...earlier.containersOf(workload)])].filter(
    (name) => !named.includes(name) && !isDeepStrictEqual(present.container(name), earlier.container(name)),
  );
  if (neighbours.length > 0)
    refuse(
      `${workload} goes back as a whole, which would change ${some(neighbours)} too.`,
      `Name ${neighbours.join(', ')} in services too.`,
    );
}

class Manifest {
  readonly tree: Tree;
  readonly objects: ReadonlyMap<string, unknown>;
  private readonly containers: ReadonlyMap<string, ServiceNode>;

  constructor(file: string) {
    this.tree = readTree(file);
    this.objects = objectsByName(this.tree);
    this.containers = byName(serviceNodes(this.tree, 'kubernetes'));
  }

  holderOf(container: string): string | undefined {
    const [offset = -1] = this.containers.get(container)?.node.range ?? [];
    return [...this.objects].find(([, node]) => {
      const [start, end] = span(this.tree.file, node);
      return start <= offset && offset < end;
    })?.[0];
  }

  containersOf(workload: string): string[] {
    return [...this.containers.keys()].filter((name) => this.holderOf(name) === workload);
  }

  object(name: string): unknown {
    return this.value(this.objects.get(name));
  }

  container(name: string): unknown {
    return this.value(this.containers.get(name)?.node);
  }

  private readonly value = remembering((written: unknown): unknown => {
    const node = this.tree.resolve(written);
    if (isMap(node))
      return new Map(Array.from(this.tree.entries(node), ([key, pair]) => [key, this.value(pair.value)]));
    return isSeq(node) ? node.items.map((item) => this.value(item)) : this.tree.text(node);
  });
}
