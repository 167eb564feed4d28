// A close look inspects the containers that look well, and reads their logs. One call can afford only a few.

import { groupBy } from '../../base/collections.ts';
import type { ContainerFacts } from '../../health/checks/docker-facts.ts';
import type { Subject } from '../../health/checks/finding.ts';
import { platformOf } from '../../health/environment.ts';
import { isInDoubt } from './docker.ts';
import type { Scope, Visit } from './sweep.ts';
import { nameFit } from './thing.ts';

const MOST_HOSTS = 10;
const MOST_WELL_INSPECTED = 200;

/** Every host of a small fleet gets one. In a large fleet, the first that hold the name asked about do. */
export class CloseLooks {
  readonly #given = new Set<Visit>();
  readonly #byPlatform: Map<string, unknown[]>;
  #wasWithheld = false;

  constructor(
    { environments }: Scope,
    private readonly name: string | undefined,
  ) {
    this.#byPlatform = groupBy(environments, platformOf);
  }

  get wasWithheld(): boolean {
    return this.#wasWithheld;
  }

  /** Whether the call covers few enough environments of this one's platform to look closely at all. */
  isSmall({ environment }: Visit): boolean {
    return (this.#byPlatform.get(platformOf(environment))?.length ?? 0) <= MOST_HOSTS;
  }

  isGiven(visit: Visit, subjects: readonly Subject[]): boolean {
    const { name } = this;
    const isDue = name === undefined || subjects.some((each) => nameFit(each, name) > 0);
    if (isDue && (this.isSmall(visit) || (name !== undefined && this.#given.size < MOST_HOSTS))) this.#given.add(visit);
    this.#wasWithheld ||= isDue && !this.#given.has(visit);
    return this.#given.has(visit);
  }

  /** Which containers to inspect. */
  choose(visit: Visit, listed: readonly ContainerFacts[]): (container: ContainerFacts) => boolean {
    const { name } = this;
    const isNamed = ({ subject }: ContainerFacts): boolean => name !== undefined && nameFit(subject, name) > 0;
    const isClose = this.isGiven(
      visit,
      listed.map(({ subject }) => subject),
    );
    const running = listed.filter((each) => each.summary.State === 'running' && (isClose || isNamed(each)));
    if (running.length > MOST_WELL_INSPECTED)
      visit.unchecked.add(`the settings of containers after the first ${MOST_WELL_INSPECTED}`);
    const chosen = new Set(
      [...running.filter(isNamed), ...running.filter((each) => !isNamed(each))].slice(0, MOST_WELL_INSPECTED),
    );
    return (container) => isInDoubt(container) || chosen.has(container);
  }
}
