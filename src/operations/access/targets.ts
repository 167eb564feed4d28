// What an access change is about. Every name is resolved before anything is written.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { environmentById, resolveEnvironment } from '../../toolkit/environments.ts';
import { environmentGroups, environments, registries } from '../../toolkit/nouns/built-in.ts';
import { findNoun } from '../../toolkit/nouns/noun.ts';
import { pickEach } from '../../toolkit/pick.ts';
import { readEstate } from './grants.ts';
import { type Guarded, guardedEnvironment, guardedGroup } from './guarded.ts';
import { findGuardedNamespace } from './namespaces.ts';
import { findOwnedContainer, findOwnedStack } from './ownership.ts';
import { guardedRegistry } from './registry-access.ts';

export interface Targets {
  readonly environments?: string[];
  readonly groups?: string[];
  readonly stack?: string;
  readonly container?: string;
  readonly registry?: string;
  readonly namespace?: string;
}

export async function findTargets(ctx: Context, wanted: Targets): Promise<Guarded[]> {
  const { stack, container, registry, namespace, groups = [] } = wanted;
  const estate = await readEstate(ctx);
  const named = [...new Set(pickEach(estate.environments, wanted.environments, environments))];
  if ([stack, container, registry, namespace, groups[0]].filter(Boolean).length > 1) {
    refuse('Only one of groups, stack, container, registry and namespace fits in a call.', 'Make a call for each.');
  }
  if (registry) {
    const found = await findNoun(ctx, registries, registry);
    if (named.length === 0) refuse('A registry is granted for each environment.', 'Name them in environments.');
    return named.map((each) => guardedRegistry(ctx, found, each));
  }
  const onEach = (find: (where?: string) => Promise<Guarded>): Promise<Guarded[]> =>
    Promise.all(named.length > 0 ? named.map(({ Id }) => find(environmentById(Id))) : [find()]);
  if (container) return onEach((where) => findOwnedContainer(ctx, where, container));
  if (stack) return onEach((where) => findOwnedStack(ctx, where, stack));
  if (namespace) {
    return onEach(async (where) =>
      findGuardedNamespace(ctx, await resolveEnvironment(ctx, where, 'kubernetes'), namespace),
    );
  }
  if (named.length + groups.length === 0) {
    refuse(
      'Nothing was named to grant or revoke.',
      'Name environments, groups, or a stack, container, registry or namespace.',
    );
  }
  return [
    ...named.map((each) => guardedEnvironment(ctx, each)),
    ...pickEach([...estate.groups.values()], groups, environmentGroups).map((group) => guardedGroup(ctx, group)),
  ];
}
