// The nouns that several domains refer to.

import type { Context } from '../../context.ts';
import type { Environment, EnvironmentGroup, Registry, Tag, User } from '../../model/portainer.ts';
import { fetchEnvironments } from '../../portainer/environments.ts';
import { environmentNaming } from '../environments.ts';
import { defineNoun, pathOf } from './noun.ts';

export interface Team {
  Id: number;
  Name: string;
}

export const environments = defineNoun<Environment>({
  ...environmentNaming,
  noun: 'environment',
  path: '/endpoints',
  list: (ctx) => fetchEnvironments(ctx, { excludeSnapshots: true }),
});

export const environmentGroups = defineNoun<EnvironmentGroup>({
  noun: 'environment group',
  path: '/endpoint_groups',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
});

export const tags = defineNoun<Tag>({ noun: 'tag', path: '/tags', name: ({ Name }) => Name, id: ({ ID }) => ID });

export const users = defineNoun<User>({
  noun: 'user',
  path: '/users',
  name: ({ Username }) => Username,
  id: ({ Id }) => Id,
});

export const teams = defineNoun<Team>({ noun: 'team', path: '/teams', name: ({ Name }) => Name, id: ({ Id }) => Id });

export function inspectEnvironment(ctx: Context, environment: Environment): Promise<Environment> {
  return ctx.portainer.get(pathOf(environments, environment), {
    query: { excludeSnapshot: true, excludeSnapshotRaw: true },
  });
}

export const registries = defineNoun<Registry>({
  noun: 'registry',
  path: '/registries',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
});
