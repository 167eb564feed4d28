import { groupBy } from '../base/collections.ts';
import { type EffectiveSlot, effectiveSlots } from './inherit.ts';
import { referencedNames } from './interpolation.ts';
import { listOf, type Mapping, textAt } from './plain.ts';
import { projectOf, treesOf } from './project.ts';
import { settingsReading } from './readers.ts';
import { remembering } from './remembering.ts';
import { Services } from './sharing.ts';
import { dependentsIn, type StackSource } from './variables.ts';

/** The services that a change reaches. */
export interface Reach {
  has(service: string): boolean;
  /** The first few that pass `test`. */
  first(count: number, test?: (service: string) => boolean): string[];
}

type Member = Pick<EffectiveSlot, 'service' | 'sharers'>;

/** Which services read the names that it is made for. */
export class Usage {
  private readonly entries: ReadonlyMap<string | undefined, EffectiveSlot[]>;
  private readonly readers: ReadonlyMap<string, Member[]>;
  private readonly loadingAll: ReadonlySet<string>;
  private readonly mentioned: ReadonlySet<string>;
  private readonly dependentsOf: (name: string) => Set<string>;

  /** `isForAll`: no service is singled out, so an entry that several share is given once. */
  constructor(source: StackSource, names: Iterable<string>, isForAll: boolean) {
    this.dependentsOf = dependentsIn(source);
    const asked = new Set([...names].flatMap((name) => [...this.dependentsOf(name)]));
    const project = source.type === 'kubernetes' ? undefined : projectOf(source);
    const askedIn = remembering((text: string) => referencedNames(text).filter((name) => asked.has(name)));
    const slots = effectiveSlots(source, {
      picks: (name, text = '') => asked.has(name) || askedIn(text).length > 0,
      isForAll,
    });
    this.entries = groupBy(slots, ({ name }) => name);
    const inEnvironment = slots.flatMap(({ name: own, text, service, sharers }) =>
      own === undefined ? [] : (text === undefined ? [own] : askedIn(text)).map((name) => ({ name, service, sharers })),
    );
    this.readers = groupBy(project ? [...inEnvironment, ...settingsReading(project, asked)] : [], ({ name }) => name);
    const templates = project ? treesOf(project).flatMap((tree) => tree.templates) : [];
    this.mentioned = new Set(templates.flatMap(({ text }) => referencedNames(text)));
    const services = source.type === 'compose' ? [...(project?.services ?? [])] : [];
    this.loadingAll = new Set(services.flatMap(([name, service]) => (loadsStackEnv(service) ? name : [])));
  }

  /** The `environment:` entries called `name`. */
  entriesNamed(name: string): EffectiveSlot[] {
    return this.entries.get(name) ?? [];
  }

  private readings(name: string): Member[] {
    return [...this.dependentsOf(name)].flatMap((used) => this.readers.get(used) ?? []);
  }

  /** The services that ask for a variable by name, or for one that is built from it. */
  readersOf(name: string): Services {
    return new Services(this.readings(name));
  }

  /** The services that a stack variable would reach, and `others`. */
  reachedBy(name: string, others: readonly Member[] = []): Reach {
    return reachOf([...others, ...this.readings(name)], this.loadingAll, this.entriesNamed(name));
  }

  /** Whether any file asks for this variable by name, in a service or anywhere else. */
  isMentioned(name: string): boolean {
    return this.mentioned.has(name) || this.readers.has(name);
  }
}

/** `members`, and those of `rest` that are not among `overriding`. */
export function reachOf(
  members: readonly Member[],
  rest: ReadonlySet<string> = new Set(),
  overriding: readonly Member[] = [],
): Reach {
  const [named, apart] = [new Services(members), new Services(overriding)];
  const has = (service: string): boolean => named.has(service) || (rest.has(service) && !apart.has(service));
  return {
    has,
    first(count, test = () => true) {
      const found = new Set<string>();
      for (const services of [named, rest]) {
        for (const service of services) {
          if (found.size === count) break;
          if (has(service) && test(service)) found.add(service);
        }
      }
      return [...found];
    },
  };
}

export function loadsStackEnv(service: Mapping): boolean {
  return listOf(service.env_file).some((file) => /(^|\/)stack\.env$/.test(textAt(file, 'path') ?? ''));
}
