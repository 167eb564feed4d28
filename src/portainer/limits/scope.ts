// Where PORTAINER_MCP_WRITE_SCOPE allows changes right now.

import { type Call, currentCall, onTape } from '../../base/call.ts';
import { exactMatches } from '../../base/names.ts';
import type { ScopeEntry } from '../../base/write-limits.ts';
import type { Context } from '../../context.ts';
import { platformOf } from '../../health/environment.ts';
import type { Environment, EnvironmentGroup, Tag } from '../../model/portainer.ts';
import { fetchEnvironments } from '../environments.ts';

export interface Fleet {
  readonly environments: readonly Environment[];
  readonly groups: readonly EnvironmentGroup[];
  readonly tags: readonly Tag[];
}

const byName = { name: ({ Name }: { Name: string }): string => Name };

/** Portainer counts a group's tags as those of its environments. */
export const tagIdsOf = ({ TagIds, GroupId }: Environment, groups: Fleet['groups']): number[] => [
  ...(TagIds ?? []),
  ...(groups.find(({ Id }) => Id === GroupId)?.TagIds ?? []),
];

function matching(entry: ScopeEntry, { environments, groups, tags }: Fleet): Environment[] {
  if (entry.kind === 'portainer') return [];
  if (entry.kind === 'environment')
    return exactMatches<Environment>(environments, entry.name, { ...byName, id: ({ Id }) => Id }).filter(
      (each) => !entry.namespace || platformOf(each) === 'kubernetes',
    );
  if (entry.kind === 'group') {
    const ids = exactMatches<EnvironmentGroup>(groups, entry.name, byName).map(({ Id }) => Id);
    return environments.filter(({ GroupId }) => ids.includes(GroupId));
  }
  const ids = exactMatches<Tag>(tags, entry.name, byName).map(({ ID }) => ID);
  return environments.filter((each) => tagIdsOf(each, groups).some((id) => ids.includes(id)));
}

export class Scope {
  readonly hasPortainer: boolean;
  /** The entries that allow nothing. */
  readonly unmatched: ScopeEntry[] = [];
  private readonly whole = new Set<number>();
  private readonly namespaces = new Map<number, string[]>();

  constructor(
    entries: readonly ScopeEntry[],
    private readonly fleet: Fleet,
  ) {
    this.hasPortainer = entries.some(({ kind }) => kind === 'portainer');
    for (const entry of entries.filter(({ kind }) => kind !== 'portainer')) {
      const found = matching(entry, fleet);
      if (found.length === 0) this.unmatched.push(entry);
      for (const { Id } of found) {
        if (entry.kind === 'environment' && entry.namespace)
          this.namespaces.set(Id, [...(this.namespaces.get(Id) ?? []), entry.namespace]);
        else this.whole.add(Id);
      }
    }
  }

  /** All of the environment, or these namespaces, which may be none. */
  allowedOn(environmentId: number): 'all' | readonly string[] {
    return this.whole.has(environmentId) ? 'all' : (this.namespaces.get(environmentId) ?? []);
  }

  nameOf(environmentId: number): string | undefined {
    return this.fleet.environments.find(({ Id }) => Id === environmentId)?.Name;
  }

  /** The names of the environments that may be changed, each with its namespace where that is all. */
  places(): string[] {
    return this.fleet.environments.flatMap(({ Id, Name }) => {
      const allowed = this.allowedOn(Id);
      return allowed === 'all' ? Name : allowed.map((namespace) => `${Name}/${namespace}`);
    });
  }
}

async function readScope(ctx: Context, entries: readonly ScopeEntry[]): Promise<Scope> {
  const has = (...kinds: string[]): boolean => entries.some(({ kind }) => kinds.includes(kind));
  const [environments, groups, tags] = await Promise.all([
    fetchEnvironments(ctx, { excludeSnapshots: true }),
    has('tag', 'group') ? ctx.portainer.get<EnvironmentGroup[] | null>('/endpoint_groups') : [],
    has('tag') ? ctx.portainer.get<Tag[] | null>('/tags') : [],
  ]);
  return new Scope(entries, { environments, groups: groups ?? [], tags: tags ?? [] });
}

const ofCalls = new WeakMap<Call, Promise<Scope>>();

/** Undefined where changes may go everywhere. It is read once for each call, so that no write loses its way back. */
export function currentScope(ctx: Context): Promise<Scope> | undefined {
  const entries = ctx.config.writeScope;
  if (!entries) return undefined;
  const call = currentCall();
  const scope = ofCalls.get(call) ?? onTape(undefined, () => readScope(ctx, entries));
  ofCalls.set(call, scope);
  scope.catch(() => ofCalls.delete(call));
  return scope;
}
