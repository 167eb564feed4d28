// A registry is granted for each environment: to people on Docker, and to namespaces on Kubernetes.

import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { Environment, Registry } from '../../model/portainer.ts';
import { registries } from '../../toolkit/nouns/built-in.ts';
import { findById, lockOf } from '../../toolkit/nouns/noun.ts';
import { grantsIn } from './grants.ts';
import { type Entries, entriesOf, type Guarded, policiesOf } from './guarded.ts';

export function guardedRegistry(ctx: Context, registry: Registry, environment: Environment): Guarded {
  const entriesIn = (stored: Registry | undefined): Entries => {
    const access = stored?.RegistryAccesses?.[environment.Id];
    return {
      ...entriesOf(access),
      ...(platformOf(environment) === 'kubernetes' && { namespaces: access?.Namespaces ?? [] }),
    };
  };
  return {
    kind: registries.noun,
    name: registry.Name,
    environment,
    lock: lockOf(registries, registry),
    entries: entriesIn(registry),
    read: async () => entriesIn(await findById(ctx, registries, registry.Id)),
    send: (next) =>
      ctx.portainer.put(`/endpoints/${environment.Id}/registries/${registry.Id}`, {
        ...policiesOf(next),
        Namespaces: next.namespaces,
      }),
  };
}

/** The registry on each of these environments where it has been granted. */
export function registryGrants(ctx: Context, registry: Registry, among: readonly Environment[]): Guarded[] {
  return among
    .filter(({ Id }) => registry.RegistryAccesses?.[Id])
    .map((environment) => guardedRegistry(ctx, registry, environment));
}

/** The names of the environments where anyone or any namespace may use the registry. */
export function grantedOn(ctx: Context, registry: Registry, among: readonly Environment[]): string[] {
  return registryGrants(ctx, registry, among)
    .filter(({ entries }) => grantsIn(entries).length > 0 || entries.namespaces?.length)
    .map(({ environment }) => environment?.Name ?? '');
}
