// Edge lists that are only read here: the waiting room, and Business Edition's update schedules and configurations.
import type { Context } from '../../context.ts';
import { isEdge, kindOf } from '../../health/environment.ts';
import { problemsFirst } from '../../health/verdict.ts';
import { age } from '../../output/format.ts';
import { type Result, type Row, table } from '../../output/result.ts';
import { fetchEnvironments } from '../../portainer/environments.ts';
import { namer } from '../../toolkit/nouns/noun.ts';
import { edgeGroups } from './devices.ts';

interface UpdateSchedule {
  id: number;
  name: string;
  /** 1 an update, 2 a rollback. */
  type: number;
  version?: string;
  scheduledTime?: string;
  edgeGroupIds?: number[] | null;
  status: number;
  statusMessage?: string;
}

interface Configuration {
  id: number;
  name: string;
  category?: string;
  baseDir?: string;
  state: number;
  edgeGroupIDs?: number[] | null;
  progress?: { success: number; total: number };
  created?: number;
  updated?: number;
}

const SCHEDULE_STATES = ['pending', 'failed', 'done', 'sent', 'in_progress'];
const CONFIGURATION_STATES = ['idle', 'failed', 'saving', 'deleting', 'updating'];

export async function waitingDevices(ctx: Context): Promise<Result> {
  // Portainer's filter lets every environment through that is not an edge device.
  const listed = await fetchEnvironments(ctx, { edgeDeviceUntrusted: true, excludeSnapshots: true });
  const rows = listed.filter(isEdge).map((device) => ({
    name: device.Name,
    id: device.Id,
    kind: kindOf(device),
    agent: device.Agent?.Version,
    last_check_in: age(device.LastCheckInDate) ?? 'never',
  }));
  return table(rows, {
    whenEmpty: 'No device is waiting for trust. Only administrators see them, and only Business Edition enrols them.',
    notes: [
      rows.length > 0 &&
        'Trust one in Portainer\'s waiting room, or with proxy_write: POST /endpoints/edge/trust, body {"EndpointIDs":[id]}.',
    ],
  });
}

export function updateSchedules(ctx: Context): Promise<Result> {
  return businessList<UpdateSchedule>(ctx, '/edge_update_schedules', 'update schedule', (each, groups) => ({
    name: each.name,
    id: each.id,
    state: SCHEDULE_STATES[each.status] ?? 'unknown',
    action: each.type === 2 ? 'rollback' : 'update',
    version: each.version,
    scheduled: each.scheduledTime,
    groups: groups(each.edgeGroupIds),
    message: each.statusMessage,
  }));
}

export function configurations(ctx: Context): Promise<Result> {
  return businessList<Configuration>(ctx, '/edge_configurations', 'edge configuration', (each, groups) => ({
    name: each.name,
    id: each.id,
    state: CONFIGURATION_STATES[each.state] ?? 'unknown',
    category: each.category,
    directory: each.baseDir,
    groups: groups(each.edgeGroupIDs),
    delivered: each.progress && `${each.progress.success} of ${each.progress.total}`,
    updated: age(each.updated || each.created),
  }));
}

async function businessList<T>(
  ctx: Context,
  path: string,
  noun: string,
  rowOf: (item: T, groups: ReturnType<typeof namer>) => Row,
): Promise<Result> {
  const items = (await ctx.portainer.get<T[] | null>(path)) ?? [];
  const groups = namer(edgeGroups, await edgeGroups.list(ctx));
  const rows = problemsFirst(
    items.map((item) => rowOf(item, groups)),
    ({ state }) => (state === 'failed' ? 'fault' : 'ok'),
    ({ name }) => String(name),
  );
  return table(rows, { whenEmpty: `There is no ${noun}.` });
}
