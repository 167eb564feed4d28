// Giving a service an environment entry or an image line that it lacks.
import { isAlias, isCollection, isMap, isScalar, isSeq } from 'yaml';
import { refuse } from '../base/errors.ts';
import type { StackType } from '../model/stacks.ts';
import { heirsIn } from './inherit.ts';
import { projectOf } from './project.ts';
import { MAX_ROUNDS, ownCopy } from './rewrite.ts';
import { environmentKey, type ServiceNode, serviceNodes, slotsOf } from './slots.ts';
import { append, applySplices, replaceNode, type Splice, scalarSource } from './splice.ts';
import { readTree, type Tree } from './tree.ts';
import { Usage } from './usage.ts';
import type { StackSource } from './variables.ts';

/** Stands in the new line until the change that follows sets its value. */
const PLACEHOLDER = 'x';

/** The source with an entry for each of `names` in each of `services` that would not get the name otherwise. */
export function withEntriesFor(
  source: StackSource,
  names: readonly string[],
  services: ReadonlySet<string>,
): StackSource {
  if (names.length === 0) return source;
  const usage = new Usage(source, names, false);
  const [heirs, partial] = [heirsIn(source), source.type === 'kubernetes' ? undefined : projectOf(source).partial];
  const editable = editableServices(source);
  const wanted = new Map(Array.from(services, (service): [string, string[]] => [service, []]));
  for (const name of names) {
    const holders = new Set(usage.entriesNamed(name).map(({ service }) => service));
    const [readers, reached] = [usage.readersOf(name), usage.reachedBy(name)];
    const isShared = reached.first(1, (other) => !services.has(other)).length > 0;
    for (const service of services) {
      if (holders.has(service) || readers.has(service) || (reached.has(service) && !isShared)) continue;
      if (source.isFileFixed || !editable.has(service)) {
        // One that is not known in full may read the variable where we cannot see it.
        if (!partial?.has(service) && !reached.has(service)) refuseEntry(source, service, name);
        continue;
      }
      const heir = heirs.get(service)?.find((each) => !services.has(each) && !holders.has(each));
      if (heir)
        refuse(
          `${heir} extends ${service}, and would get the entry too.`,
          'Name it in services too, or add the entry with edits.',
        );
      wanted.get(service)?.push(name);
    }
  }
  const file = addEntries(source, wanted);
  return file === source.file ? source : { ...source, file };
}

const editableServices = ({ file, type }: StackSource): Set<string> =>
  new Set(serviceNodes(readTree(file), type).map(({ name }) => name));

function refuseEntry(source: StackSource, service: string, name: string): void {
  const written = projectOf(source).definitions.get(service)?.at(-1);
  if (!written) return;
  refuse(
    `${service} does not read ${name}, and is written in ${written.document.path ?? 'a file in git'}, which cannot be changed from here.`,
    `Add "${name}: \${${name}}" under its environment there, or leave it out of services.`,
  );
}

/** The file with an `image:` line in each of `services`. */
export function addImages({ file, type }: StackSource, services: readonly string[]): string {
  if (services.length === 0) return file;
  const [tree, chosen] = [readTree(file), new Set(services)];
  const splices = serviceNodes(tree, type).flatMap(({ name, node }) =>
    chosen.has(name) && isMap(node) ? append(file, node, [`image: ${PLACEHOLDER}`]) : [],
  );
  return withMoreSlots(file, applySplices(file, splices), type, new Set(), services.length);
}

/** The file with an entry for each of the names in each service. */
export function addEntries(source: StackSource, wanted: ReadonlyMap<string, readonly string[]>): string {
  const names = [...wanted.values()].flat();
  if (names.length === 0) return source.file;
  return withMoreSlots(source.file, inserted(source, wanted), source.type, new Set(names), names.length);
}

/** `after`, if it has exactly `count` more slots. */
function withMoreSlots(before: string, after: string, type: StackType, names: Set<string>, count: number): string {
  const slots = (file: string): number => slotsOf(readTree(file), type, { picks: (name) => names.has(name) }).length;
  if (slots(after) !== slots(before) + count)
    refuse(
      'Other services share that part of the file through a YAML anchor, and would get the entry too.',
      'Name them in services too, or add the entry with edits.',
    );
  return after;
}

function inserted({ file: original, type }: StackSource, wanted: ReadonlyMap<string, readonly string[]>): string {
  let file = original;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const tree = readTree(file);
    const targets = serviceNodes(tree, type).filter(({ name }) => wanted.get(name)?.length);
    const copies = targets.flatMap(
      ({ name, node }) =>
        ownCopy(tree, { service: name, owner: node, path: [environmentKey(type), ''], prefix: '' }, false) ?? [],
    );
    if (copies.length === 0)
      return applySplices(
        file,
        targets.flatMap((target) => insertion(tree, type, target, wanted.get(target.name) ?? [])),
      );
    file = applySplices(file, copies);
  }
  return original;
}

function insertion(tree: Tree, type: StackType, { node }: ServiceNode, names: readonly string[]): Splice[] {
  const key = environmentKey(type);
  const existing = tree.pair(node, key)?.value;
  const entries = names.map((name) => {
    if (type === 'kubernetes') return `{ name: ${scalarSource(name)}, value: "${PLACEHOLDER}" }`;
    return isSeq(existing) ? scalarSource(`${name}=${PLACEHOLDER}`) : `${scalarSource(name)}: ${PLACEHOLDER}`;
  });
  if (isCollection(existing)) return [append(tree.file, existing, entries)];
  const flow = type === 'kubernetes' ? `[${entries.join(', ')}]` : `{ ${entries.join(', ')} }`;
  if (isScalar(existing) || isAlias(existing)) return [replaceNode(tree.file, existing, flow)];
  if (!isMap(node)) return [];
  const block = [`${key}:`, ...entries.map((entry) => `  ${type === 'kubernetes' ? '- ' : ''}${entry}`)];
  return [append(tree.file, node, node.flow ? [`${key}: ${flow}`] : block)];
}
