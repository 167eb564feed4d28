// Which services a deploy gives new containers.

import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../base/collections.ts';
import { injectedFiles } from './mounts.ts';
import type { Mapping } from './plain.ts';
import { listOf, mappingOf, textAt } from './plain.ts';
import type { Project } from './project.ts';
import { projectOf, tiedTo } from './project.ts';
import type { StackSource } from './variables.ts';
import { variableValues } from './variables.ts';

/** Compose leaves these out of the hash by which it tells that a service has changed. */
const UNHASHED = new Set(['build', 'pull_policy', 'scale', 'depends_on', 'profiles']);

/** The services of `to` that Compose itself sees as new or changed. */
export function changedServices(from: StackSource, to: StackSource): string[] {
  const [before, after] = [new Definitions(from), new Definitions(to)];
  return [...projectOf(to).services.keys()].filter((name) => !isDeepStrictEqual(before.of(name), after.of(name)));
}

/** The services whose inline configs or secrets have changed, which Compose does not notice. */
export function withOtherFiles(from: StackSource, to: StackSource): string[] {
  return [...projectOf(to).services.keys()].filter(
    (name) => !isDeepStrictEqual(injectedFiles(from, name), injectedFiles(to, name)),
  );
}

/** These services, and those that Compose recreates along with them. */
export function withTied(source: StackSource, names: Iterable<string>): Set<string> {
  const ties = [...projectOf(source).services].flatMap(([user, service]) =>
    tiedTo(service).map((owner) => ({ user, owner })),
  );
  const users = groupBy(ties, ({ owner }) => owner);
  const all = new Set(names);
  for (const name of all) for (const { user } of users.get(name) ?? []) all.add(user);
  return all;
}

class Definitions {
  private readonly project: Project;
  private readonly values: ReadonlyMap<string, string>;
  /** Stands for all of stack.env, so that comparing it costs the same however many services read it. */
  private readonly allValues: string;

  constructor(source: StackSource) {
    this.project = projectOf(source);
    this.values = variableValues(source);
    this.allValues = JSON.stringify([...this.values].sort());
  }

  of(name: string): unknown {
    const { services, volumes, networks } = this.project;
    const service = services.get(name);
    if (!service) return undefined;
    const { replicas: _, ...deploy } = mappingOf(service.deploy);
    const hashed = Object.entries({ ...service, deploy }).filter(
      ([key]) => !UNHASHED.has(key) && !key.startsWith('x-'),
    );
    const passedOn = Object.entries(mappingOf(service.environment)).filter(([, value]) => value === null);
    const readsAll = listOf(service.env_file).some((each) => /(^|\/)stack\.env$/.test(textAt(each, 'path') ?? ''));
    const definitions = (section: ReadonlyMap<string, Mapping>, keys: (string | undefined)[]): unknown =>
      keys.map((key = '') => section.get(key) ?? {});
    return [
      Object.fromEntries(hashed),
      passedOn.map(([key]) => this.values.get(key)),
      readsAll && this.allValues,
      definitions(
        volumes,
        listOf(service.volumes).map((mount) => textAt(mount, 'source')),
      ),
      definitions(networks, Object.keys(mappingOf(service.networks ?? { default: null }))),
    ];
  }
}
