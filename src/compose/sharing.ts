// Handing out environment entries that are written once and used by many services.

import { remembering } from './remembering.ts';

/** The entries of one list, or the pairs written in one map. */
export interface Part<Entry> {
  /** Those that were asked for. */
  readonly entries: readonly Entry[];
  readonly names: { has(name: string): boolean; keys(): Iterable<string>; readonly size: number };
}

export interface Share<Entry, User> {
  readonly entry: Entry;
  readonly user: User;
  /** Every service that has the entry, when it is given for only the first of them. */
  readonly sharers?: ReadonlySet<string>;
}

/**
 * Who has which entry. `parts` are each service's, and the first with a name hides that name in the others. An entry
 * for which `isGivenOnce` holds is not repeated for each service, which keeps the work in step with the file's length.
 */
export function shares<Entry extends { readonly name?: string }, User extends { readonly service: string }>(
  services: readonly (readonly { part: Part<Entry>; user: User }[])[],
  isGivenOnce: (entry: Entry, user: User) => boolean,
): Share<Entry, User>[] {
  const usersOf = new Map<Part<Entry>, User[]>();
  const hidden = remembering((_: Part<Entry>) => remembering((_name: string) => new Set<User>()));
  const common = remembering((a: Part<Entry>) => remembering((b: Part<Entry>) => commonNames(a, b)));
  for (const uses of services) {
    for (const [index, { part, user }] of uses.entries()) {
      if (part.entries.length === 0) continue;
      if (!usersOf.get(part)?.push(user)) usersOf.set(part, [user]);
      for (const earlier of uses.slice(0, index))
        for (const name of common(part)(earlier.part)) hidden(part)(name).add(user);
    }
  }
  return [...usersOf].flatMap(([part, all]) => {
    const sharersOf = remembering((users: readonly User[]) => new Set(users.map(({ service }) => service)));
    return part.entries.flatMap((entry): Share<Entry, User>[] => {
      const without = hidden(part)(entry.name ?? '');
      const users = without.size > 0 ? all.filter((user) => !without.has(user)) : all;
      const [first, second] = users;
      if (first && second && isGivenOnce(entry, first)) return [{ entry, user: first, sharers: sharersOf(users) }];
      return users.map((user) => ({ entry, user }));
    });
  });
}

/** The names of `part`'s entries that `other` has too, found from the smaller of the two. */
function commonNames(part: Part<{ readonly name?: string }>, other: Part<unknown>): string[] {
  if (other.names.size < part.entries.length) return [...other.names.keys()].filter((name) => part.names.has(name));
  return part.entries.flatMap(({ name = '' }) => (other.names.has(name) ? name : []));
}

/** Some services, given one by one or in sets that are not copied. */
export class Services {
  private readonly single = new Set<string>();
  private readonly sets = new Set<ReadonlySet<string>>([this.single]);

  constructor(members: Iterable<{ readonly service: string; readonly sharers?: ReadonlySet<string> }>) {
    for (const { service, sharers } of members) {
      if (sharers && sharers.size > 1) this.sets.add(sharers);
      else this.single.add(service);
    }
  }

  has(service: string): boolean {
    for (const set of this.sets) if (set.has(service)) return true;
    return false;
  }

  /** One may come more than once. */
  *[Symbol.iterator](): Iterator<string> {
    for (const set of this.sets) yield* set;
  }
}
