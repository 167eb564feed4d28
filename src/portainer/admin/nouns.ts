// The nouns that several domains refer to.
import { environmentNaming, fetchEnvironments } from '../environments.ts';
import type { Environment, EnvironmentGroup, Tag, User } from '../types.ts';
import { defineNoun } from './noun.ts';

export interface Team {
  Id: number;
  Name: string;
}

export const environments = defineNoun<Environment>({
  ...environmentNaming,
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
