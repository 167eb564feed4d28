// Putting some services back as they were, while the others stay as they are.

import { isDeepStrictEqual } from 'node:util';
import { byName } from '../base/collections.ts';
import { refuse } from '../base/errors.ts';
import { parseImage } from '../base/image-reference.ts';
import { exactMatches } from '../base/names.ts';
import { some } from '../output/format.ts';
import { isSecretPair } from '../secrets/names.ts';
import { dependenciesOf } from './checks/references.ts';
import type { KeyPath } from './graft.ts';
import { grafted } from './graft.ts';
import { fileAfter } from './heirs.ts';
import { planImages } from './images.ts';
import { placesOf, textSharers } from './lenders.ts';
import { textAt } from './plain.ts';
import type { Project } from './project.ts';
import { projectOf } from './project.ts';
import type { Declared, Resolved } from './resolved.ts';
import { declaredFor, resolvedServices } from './resolved.ts';
import { servicesOf } from './services.ts';
import { NO_ENTRY, serviceNodes } from './slots.ts';
import { readTree } from './tree.ts';
import type { StackSource } from './variables.ts';
import { variableValues, withValues } from './variables.ts';
import { withWorkloadsFrom } from './workloads-back.ts';

/** Why it cannot be done, and the services that may have to go back too. */
interface Obstacle {
  readonly cause: string;
  readonly others: readonly string[];
}

/** `now`, in which `services` resolve exactly as in `old`. For a git stack, give both with the repository's other files. */
export function withServicesFrom(now: StackSource, old: StackSource, services: readonly string[]): StackSource {
  refuseUnreadable(now, old);
  const names = [...new Set(services.map((name) => serviceOfEither(now, old, name)))];
  if (now.type === 'kubernetes') return withWorkloadsFrom(now, old, names);
  const outcome = new Attempt(now, old, names).outcome();
  if (!('cause' in outcome)) return outcome;
  const more = companions(now, old, names, outcome);
  const otherwise = now.isFileFixed
    ? 'Revert the change in git and call stack_update, or leave out services to put all variables back.'
    : 'Leave out services to put the whole stack back, or make the change with stack_update.';
  return refuse(
    `${some(names)} cannot go back alone: ${outcome.cause}.`,
    more ? `Name ${more.join(', ')} in services too, or make the change with stack_update.` : otherwise,
  );
}

function refuseUnreadable(now: StackSource, old: StackSource): void {
  for (const source of [now, old]) {
    const [problem] = readTree(source.file).problems;
    const unread = source.type === 'kubernetes' ? [] : projectOf(source).unread;
    const cause = problem ? `line ${problem.line}: ${problem.text}` : unread.length > 0 && `it needs ${some(unread)}`;
    if (cause)
      refuse(
        `The ${source === now ? 'present' : 'earlier'} file cannot be read in full (${cause}), so its services cannot be told apart.`,
        'Leave out services to put the whole stack back.',
      );
  }
}

export function serviceOfEither(now: StackSource, old: StackSource, wanted: string): string {
  const named = (source: StackSource): readonly { name: string; aliases?: string[] }[] =>
    source.type === 'kubernetes' ? serviceNodes(readTree(source.file), source.type) : servicesOf(source);
  const all = [...byName([...named(now), ...named(old)]).values()];
  const matches = exactMatches(all, wanted, { name: ({ name }) => name, aliases: ({ aliases = [] }) => aliases });
  const [only, another] = matches;
  if (only && !another) return only.name;
  const choices = some(
    (only ? matches : all).map(({ name }) => name),
    50,
  );
  if (only) refuse(`${wanted} fits more than one service.`, `Name one of: ${choices}.`);
  return refuse(
    `The stack has no service ${wanted.slice(0, 100)}, now or in that revision.`,
    `Its services are: ${choices}.`,
  );
}

/** The further services with which it does work, so that the advice to name them can be followed. */
function companions(
  now: StackSource,
  old: StackSource,
  names: readonly string[],
  first: Obstacle,
): string[] | undefined {
  const more: string[] = [];
  let outcome: StackSource | Obstacle = first;
  while ('cause' in outcome) {
    if (outcome.others.length === 0) return undefined;
    more.push(...outcome.others);
    outcome = new Attempt(now, old, [...names, ...more]).outcome();
  }
  return more;
}

class Attempt {
  private readonly wanted: ReadonlyMap<string, Resolved | undefined>;
  private readonly staying: readonly string[];

  constructor(
    private readonly now: StackSource,
    private readonly old: StackSource,
    private readonly names: readonly string[],
  ) {
    const [present, earlier] = [resolvedServices(now), resolvedServices(old)];
    this.staying = [...present.keys()].filter((name) => !names.includes(name));
    this.wanted = new Map([...present, ...names.map((name) => [name, earlier.get(name)] as const)]);
  }

  outcome(): StackSource | Obstacle {
    const { now, old, names, staying } = this;
    const file = now.isFileFixed ? now.file : this.file();
    const changed = changedVariables(now, old);
    const withBack = (back: Iterable<string>): StackSource => ({
      ...now,
      file,
      variables: variablesFrom(now, old, new Set(back)),
    });
    const spliced = readTree(file).problems.length === 0 ? withBack([]) : undefined;
    if (!spliced || this.astray(withBack(changed), names).length > 0) return this.textObstacle();
    const disturbed = this.astray(spliced, staying);
    if (disturbed.length > 0) return this.sharedPart(spliced, disturbed);

    // Of all the variables that have changed, only those go back without which the services would differ.
    const back = new Set(changed);
    for (const name of changed) {
      back.delete(name);
      if (this.astray(withBack(back), names).length > 0) back.add(name);
    }
    const others = this.astray(withBack(back), staying);
    if (others.length === 0) return this.dangling(spliced) ?? withBack(back);
    const shared = [...back].filter((name) => this.astray(withBack([name]), staying).length > 0);
    const apart = this.withOldImages(withBack([...back].filter((name) => !shared.includes(name))));
    if (this.astray(apart, [...this.wanted.keys()]).length === 0) return this.dangling(apart) ?? apart;
    const variables = shared.length > 0 ? shared : [...back];
    return { cause: `${some(variables)} would change for ${some(others)} too`, others };
  }

  /** Those of `services` that do not come out as they should. */
  private astray(source: StackSource, services: readonly string[]): string[] {
    const found = resolvedServices(source);
    return services.filter((name) => !isDeepStrictEqual(found.get(name), this.wanted.get(name)));
  }

  /** With the services' old text, what that borrows from the top level, and without what only their new text needed. */
  private file(): string {
    const { now, old, names, staying } = this;
    const changing = this.astray(now, names);
    const [present, earlier] = [projectOf(now), projectOf(old)];
    const needs = ({ services }: Project, users: readonly string[]): Declared[] =>
      users.flatMap((name) => (services.has(name) ? declaredFor(services.get(name) ?? {}) : []));
    const kept = new Set(needs(present, staying).map(String));
    const paths = [
      ...changing.map((name) => ['services', name]),
      ...needs(earlier, changing),
      ...needs(present, changing).filter((each) => !kept.has(String(each)) && !earlier[each[0]].has(each[1])),
      ...changing.flatMap((name) => placesOf(old, name)).filter(({ length }) => length === 1),
    ];
    const graft = (parts: readonly KeyPath[]): string => grafted(now.file, old.file, parts, ({ roots }) => roots[0]);
    // A block that they borrow from may have changed only where they override it.
    const own = graft(paths.filter(({ length }) => length > 1));
    const isEnough = readTree(own).problems.length === 0 && this.astray({ ...old, file: own }, names).length === 0;
    return isEnough ? own : graft(paths);
  }

  private textObstacle(): Obstacle {
    const { now, old, names } = this;
    if (now.isFileFixed) return { cause: 'the file has changed too, and that lives in git', others: [] };
    const others = [...new Set([...textSharers(now, names), ...textSharers(old, names)])];
    const cause =
      others.length > 0
        ? `text that has changed is shared with ${some(others)} through a YAML anchor or extends`
        : 'the old text does not mean the same in the present file';
    return { cause, others };
  }

  private sharedPart(source: StackSource, others: readonly string[]): Obstacle {
    const found = resolvedServices(source);
    const declarations = others.flatMap((name) =>
      [...(this.wanted.get(name)?.declarations ?? [])].flatMap(([key, value]) =>
        isDeepStrictEqual(found.get(name)?.declarations.get(key), value) ? [] : key.replace(' ', '.'),
      ),
    );
    const part = some([...new Set(declarations)]) || 'text that is shared through a YAML anchor or extends';
    return { cause: `${part} would change for ${some(others)} too`, others };
  }

  /** A service that takes its tag from a shared variable gets its old image written out. */
  private withOldImages(source: StackSource): StackSource {
    const secrets = [...variableValues(this.old)].flatMap(([name, value]) => (isSecretPair(name, value) ? value : []));
    const images = this.astray(source, this.names).flatMap((name): [string, string][] => {
      const image = textAt(this.wanted.get(name)?.settings.get('image'));
      return image && parseImage(image) && !secrets.some((secret) => image.includes(secret)) ? [[name, image]] : [];
    });
    if (source.isFileFixed || images.length === 0) return source;
    const { wish, variables } = planImages(source, new Map(images));
    return {
      ...source,
      file: fileAfter(source, wish, NO_ENTRY),
      variables: source.variables && withValues(source.variables, variables, source.type),
    };
  }

  private dangling(source: StackSource): Obstacle | undefined {
    const { services } = projectOf(source);
    for (const [user, service] of services) {
      const origin = projectOf(this.names.includes(user) ? this.old : this.now).services;
      const lost = dependenciesOf(service).find(({ name }) => origin.has(name) && !services.has(name));
      if (lost)
        return {
          cause: `${user} refers to ${lost.name} in ${lost.key}, which would not be there`,
          others: [user, lost.name].filter((name) => !this.names.includes(name)),
        };
    }
    return undefined;
  }
}

function changedVariables(now: StackSource, old: StackSource): string[] {
  const [present, earlier] = [byName(now.variables ?? []), byName(old.variables ?? [])];
  return [...new Set([...present.keys(), ...earlier.keys()])].filter(
    (name) => present.get(name)?.value !== earlier.get(name)?.value,
  );
}

/** One that comes back takes its old place, since a variable can be built from those before it. */
function variablesFrom(now: StackSource, old: StackSource, names: ReadonlySet<string>): StackSource['variables'] {
  const earlier = byName(old.variables ?? []);
  const variables = now.variables?.flatMap((each) => (names.has(each.name) ? (earlier.get(each.name) ?? []) : each));
  let next = 0;
  for (const variable of earlier.values()) {
    const index = variables?.findIndex(({ name }) => name === variable.name) ?? -1;
    if (index >= 0) next = index + 1;
    else if (names.has(variable.name)) variables?.splice(next++, 0, variable);
  }
  return variables;
}
