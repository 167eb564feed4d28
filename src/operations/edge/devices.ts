// Edge groups, stacks and jobs, and the devices that they reach.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { environmentVerdict, isEdge } from '../../health/environment.ts';
import type { EdgeGroup, EdgeJob, EdgeStack } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { plural, some } from '../../output/format.ts';
import { environments } from '../../toolkit/nouns/built-in.ts';
import { type Additions, changeMembers } from '../../toolkit/nouns/members.ts';
import { defineNoun } from '../../toolkit/nouns/noun.ts';
import { pickEach } from '../../toolkit/pick.ts';

const naming = { name: ({ Name }: { Name: string }) => Name, id: ({ Id }: { Id: number }) => Id };

export const edgeGroups = defineNoun<EdgeGroup>({ noun: 'edge group', path: '/edge_groups', ...naming });
export const edgeStacks = defineNoun<EdgeStack>({ noun: 'edge stack', path: '/edge_stacks', ...naming });
export const edgeJobs = defineNoun<EdgeJob>({ noun: 'edge job', path: '/edge_jobs', ...naming });

export interface EdgeDevices {
  readonly groups: readonly EdgeGroup[];
  /** Without devices that wait for trust, to which Portainer sends nothing. */
  readonly environments: readonly Environment[];
}

export async function readEdgeDevices(ctx: Context): Promise<EdgeDevices> {
  const [groups, all] = await Promise.all([edgeGroups.list(ctx), environments.list(ctx)]);
  return { groups, environments: all };
}

/** The devices in any of the groups, and those in `deviceIds`, each once and sorted by name. */
export function devicesOf(
  edge: EdgeDevices,
  groupIds: readonly number[] | null | undefined,
  deviceIds: readonly number[] = [],
): Environment[] {
  const members = edge.groups.flatMap(({ Id, Endpoints }) => (groupIds?.includes(Id) ? (Endpoints ?? []) : []));
  const ids = new Set([...members, ...deviceIds]);
  return edge.environments.filter(({ Id }) => ids.has(Id)).sort((a, b) => (a.Name < b.Name ? -1 : 1));
}

export const directIds = ({ Endpoints }: EdgeJob): number[] => Object.keys(Endpoints ?? {}).map(Number);

export function without(devices: readonly Environment[], others: readonly Environment[]): Environment[] {
  const ids = new Set(others.map(({ Id }) => Id));
  return devices.filter(({ Id }) => !ids.has(Id));
}

export const isOnline = (device: Environment): boolean => environmentVerdict(device).state === 'up';

export const deviceNames = (devices: readonly Environment[], most?: number): string =>
  some(devices.map(environments.name), most);

/** "12 devices (2 offline)". */
export function deviceCount(devices: readonly Environment[]): string {
  const offline = devices.filter((device) => !isOnline(device)).length;
  return plural(devices.length, 'device') + (offline > 0 ? ` (${offline} offline)` : '');
}

/** Portainer silently drops an environment that is not an edge device, so that is refused here. */
export function changeDevices(
  current: readonly number[] | null | undefined,
  edge: EdgeDevices,
  change: Additions,
): number[] {
  const named = pickEach(edge.environments, change.add, environments);
  const others = named.filter((each) => !isEdge(each));
  if (others.length > 0) {
    refuse(`Not an edge device: ${deviceNames(others)}.`, 'Name only environments that have an edge agent.');
  }
  return changeMembers(current, environments, edge.environments, change);
}
