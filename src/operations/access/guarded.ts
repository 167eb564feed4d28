// One shape for everything that Portainer guards with a list of users and teams.

import type { Context } from '../../context.ts';
import type { AccessPolicies, Environment, EnvironmentGroup, Policies } from '../../model/portainer.ts';
import type { Lock } from '../../toolkit/locks.ts';
import { lock } from '../../toolkit/locks.ts';
import { environmentGroups, environments, inspectEnvironment } from '../../toolkit/nouns/built-in.ts';
import { lockOf, pathOf } from '../../toolkit/nouns/noun.ts';
import type { Target } from '../../toolkit/write.ts';

export type Side = 'users' | 'teams';

export interface Entries {
  readonly users: AccessPolicies;
  readonly teams: AccessPolicies;
  /** Only for what has owners. */
  readonly public?: boolean;
  /** Only for a registry on Kubernetes, which is granted to namespaces instead of people. */
  readonly namespaces?: readonly string[];
}

export interface Guarded {
  readonly kind: string;
  readonly name: string;
  /** Where it is, for all but environments, groups and templates. */
  readonly environment?: Environment | undefined;
  /** The lock that it shares with other tools, where they store its entries too. */
  readonly lock?: Lock;
  /** As they were when it was found. */
  readonly entries: Entries;
  read(): Promise<Entries>;
  /** Follows a `read`. Portainer replaces whole lists, so `next` holds everyone who stays. */
  send(next: Entries, current: Entries): Promise<unknown>;
}

export interface Search {
  readonly things: Guarded[];
  /** False if something could not be asked. A note then names it. */
  readonly complete: boolean;
}

export const labelOf = ({ kind, name, environment }: Guarded): string =>
  `${kind} ${name}${environment ? ` on ${environment.Name}` : ''}`;

export function writeTarget(thing: Guarded): Target {
  const check = 'access_list';
  return thing.lock
    ? { check, locks: [thing.lock] }
    : { check, locks: [lock('access', `${thing.kind} ${thing.name}`, thing.environment)], resource: labelOf(thing) };
}

export const takesRole = ({ kind }: Guarded): boolean => kind === environments.noun || kind === environmentGroups.noun;

/** Entries for a list of owners, who have no role. */
export function owners(ids: readonly number[] = []): AccessPolicies {
  return Object.fromEntries(ids.map((id) => [id, { RoleId: 0 }]));
}

export const idsIn = (policies: AccessPolicies): number[] => Object.keys(policies).map(Number);

export function entriesOf(policies: Policies | undefined): Entries {
  return { users: policies?.UserAccessPolicies ?? {}, teams: policies?.TeamAccessPolicies ?? {} };
}

export function policiesOf({ users, teams }: Entries): Policies {
  return { UserAccessPolicies: users, TeamAccessPolicies: teams };
}

export function guardedEnvironment(ctx: Context, environment: Environment): Guarded {
  return {
    kind: environments.noun,
    name: environment.Name,
    lock: lockOf(environments, environment),
    entries: entriesOf(environment),
    read: async () => entriesOf(await inspectEnvironment(ctx, environment)),
    send: (next) => ctx.portainer.put(pathOf(environments, environment), policiesOf(next)),
  };
}

export function guardedGroup(ctx: Context, group: EnvironmentGroup): Guarded {
  const path = pathOf(environmentGroups, group);
  return {
    kind: environmentGroups.noun,
    name: group.Name,
    lock: lockOf(environmentGroups, group),
    entries: entriesOf(group),
    read: async () => entriesOf(await ctx.portainer.get<EnvironmentGroup>(path)),
    send: (next) => ctx.portainer.put(path, policiesOf(next)),
  };
}
