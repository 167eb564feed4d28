// The objects that were listed, by kind and name. What was not listed is never taken for missing.
import { groupBy } from '../../base/collections.ts';
import { nearMiss } from '../../base/names.ts';
import type { KubeObject, Resource } from '../../model/kubernetes.ts';
import { some } from '../../output/format.ts';

export interface Listing {
  readonly resource: Resource;
  /** Undefined where the kind could not be read. */
  readonly objects: readonly KubeObject[] | undefined;
}

interface Shelf {
  readonly objects: readonly KubeObject[];
  readonly byNamespace: Map<string | undefined, KubeObject[]>;
  readonly byName: Map<string, KubeObject>;
}

const MOST_NAMED = 5;

const placeOf = ({ namespaced }: Resource, name: string, namespace?: string): string =>
  namespaced ? `${namespace}/${name}` : name;

export class Inventory {
  private readonly shelves = new Map<Resource, Shelf>();

  constructor(listings: readonly Listing[]) {
    for (const { resource, objects } of listings) {
      if (!objects) continue;
      const places = objects.map(
        (each) => [placeOf(resource, each.metadata.name, each.metadata.namespace), each] as const,
      );
      const byNamespace = groupBy(objects, ({ metadata }) => (resource.namespaced ? metadata.namespace : undefined));
      this.shelves.set(resource, { objects, byNamespace, byName: new Map(places) });
    }
  }

  isRead(resource: Resource): boolean {
    return this.shelves.has(resource);
  }

  all<T extends KubeObject>(resource: Resource): readonly T[] {
    return (this.shelves.get(resource)?.objects ?? []) as readonly T[];
  }

  within<T extends KubeObject>(resource: Resource, namespace: string | undefined): readonly T[] {
    return (this.shelves.get(resource)?.byNamespace.get(resource.namespaced ? namespace : undefined) ?? []) as T[];
  }

  find<T extends KubeObject>(resource: Resource, name: string, namespace?: string): T | undefined {
    return this.shelves.get(resource)?.byName.get(placeOf(resource, name, namespace)) as T | undefined;
  }

  lacks(resource: Resource, name: string, namespace?: string): boolean {
    return this.isRead(resource) && !this.find(resource, name, namespace);
  }

  /** What may have been meant by a name that is missing: a near miss, or the same name in another namespace. */
  likelyMeant(resource: Resource, name: string, namespace?: string): string | undefined {
    const near = nearMiss(name, namesOf(this.within(resource, namespace)));
    if (near) return `there is ${near}`;
    const homes = this.all(resource).flatMap(({ metadata }) => (metadata.name === name && metadata.namespace) || []);
    return homes.length > 0 ? `there is one in ${some(homes, MOST_NAMED)}` : undefined;
  }

  /** "the Secret db does not exist in shop (there is db-v2)". Of a cluster-wide kind, it names those that do. */
  absence(
    resource: Resource,
    name: string,
    namespace?: string,
    meant = this.likelyMeant(resource, name, namespace),
  ): string {
    const all = this.isRead(resource) && `the cluster has ${some(namesOf(this.all(resource)), MOST_NAMED) || 'none'}`;
    const hint = resource.namespaced ? meant : all;
    return `the ${resource.kind} ${name} does not exist${resource.namespaced ? ` in ${namespace}` : ''}${hint ? ` (${hint})` : ''}`;
  }
}

const namesOf = (objects: readonly KubeObject[]): string[] => objects.map(({ metadata }) => metadata.name);
