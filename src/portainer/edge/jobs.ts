// Edge jobs: scripts that each device's own cron runs as root.
import type { Context } from '../../context.ts';
import type { Result } from '../../output/result.ts';
import { MASK } from '../../secrets/mask.ts';
import { refuse } from '../../tool/errors.ts';
import { deleteNoun } from '../admin/delete.ts';
import { changeMembers } from '../admin/members.ts';
import { namer, pathOf } from '../admin/noun.ts';
import { environments } from '../admin/nouns.ts';
import { type SaveArguments, saveNoun } from '../admin/save.ts';
import type { Environment } from '../types.ts';
import { cronExpression, isOneDate } from './cron.ts';
import {
  changeDevices,
  deviceCount,
  devicesOf,
  directIds,
  edgeGroups,
  edgeJobs,
  type Fleet,
  readFleet,
} from './fleet.ts';
import type { EdgeJob } from './types.ts';

export const jobDevices = (job: EdgeJob, fleet: Fleet): Environment[] =>
  devicesOf(fleet, job.EdgeGroups, directIds(job));

export interface JobChanges extends SaveArguments {
  readonly script?: string;
  readonly schedule?: string;
  readonly add_groups?: string[];
  readonly remove_groups?: string[];
  readonly add_environments?: string[];
  readonly remove_environments?: string[];
}

/** A job as its routes take it. */
interface JobBody {
  Id: number;
  Name: string;
  CronExpression: string;
  Recurring: boolean;
  EdgeGroups: number[];
  Endpoints: number[];
  /** Left out, the script stays. */
  FileContent?: string;
}

export async function saveEdgeJob(ctx: Context, args: JobChanges): Promise<Result> {
  const fleet = await readFleet(ctx);
  return saveNoun<EdgeJob, JobBody>(ctx, edgeJobs, args, {
    blank: { Id: 0, Name: '', CronExpression: '', Recurring: true, EdgeGroups: [], Endpoints: [] },
    load: (job) => ({
      Id: job.Id,
      Name: job.Name,
      CronExpression: job.CronExpression,
      Recurring: job.Recurring,
      // An update that leaves out the groups drops them.
      EdgeGroups: job.EdgeGroups ?? [],
      Endpoints: directIds(job),
    }),
    merge: (current, Name) => mergeJob(ctx, { ...current, Name }, args, fleet),
    alwaysSet: args.script ? ['script'] : [],
    describe: (job) => ({
      name: job.Name,
      schedule: job.CronExpression,
      groups: namer(edgeGroups, fleet.groups)(job.EdgeGroups),
      environments: namer(environments, fleet.environments)(job.Endpoints),
      script: job.FileContent && MASK,
    }),
    create: (next) => ctx.portainer.post(`${edgeJobs.path}/create/string`, next),
    update: (next, current) => updateJob(ctx, next, current, fleet),
  });
}

/**
 * Portainer caches what it tells each device, and a new script or schedule clears that only for the devices that the job
 * names one by one. Those in its groups would go on with the old job, so they are named for one request.
 */
async function updateJob(ctx: Context, next: JobBody, current: JobBody, fleet: Fleet): Promise<void> {
  const path = `${edgeJobs.path}/${next.Id}`;
  const inGroups = devicesOf(fleet, next.EdgeGroups).map(({ Id }) => Id);
  if (inGroups.length > 0 && (next.FileContent || next.CronExpression !== current.CronExpression)) {
    await ctx.portainer.put(path, { ...next, Endpoints: [...new Set([...next.Endpoints, ...inGroups])] });
  }
  await ctx.portainer.put(path, next);
}

function mergeJob(ctx: Context, current: JobBody, args: JobChanges, fleet: Fleet): JobBody {
  if (!/^[a-z\d][\w.-]+$/i.test(current.Name)) {
    refuse(
      `"${current.Name}" cannot name an edge job.`,
      'Use two or more letters, digits, dots, dashes or underscores.',
    );
  }
  if (args.create && !(args.script && args.schedule)) refuse('A new job needs a script and a schedule.', 'Give both.');
  const schedule = args.schedule && cronExpression(args.schedule);
  const next = {
    ...current,
    ...(schedule && { CronExpression: schedule, Recurring: !isOneDate(schedule) }),
    // A byte-order mark or a carriage return would break the #! line on the device.
    ...(args.script && { FileContent: args.script.replace(/^\uFEFF|\r(?=\n)/g, '') }),
    EdgeGroups: changeMembers(current.EdgeGroups, edgeGroups, fleet.groups, {
      add: args.add_groups,
      remove: args.remove_groups,
    }),
    Endpoints: changeDevices(current.Endpoints, fleet, {
      add: args.add_environments,
      remove: args.remove_environments,
    }),
  };
  const devices = devicesOf(fleet, next.EdgeGroups, next.Endpoints);
  if (args.create ? devices.length === 0 : next.EdgeGroups.length + next.Endpoints.length === 0) {
    refuse('The job would have no device.', 'Give add_groups or add_environments, or use edge_job_delete.');
  }
  ctx.note(`It runs as root on ${deviceCount(devices)}, by each device's own clock.`);
  if (schedule && isOneDate(schedule)) ctx.note('Cron repeats a date every year: delete the job once it has run.');
  return next;
}

export function deleteEdgeJob(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, edgeJobs, name, {
    effects: async (job) => [
      `It ends on ${deviceCount(jobDevices(job, await readFleet(ctx)))}, each at its next check-in.`,
      'Its script and collected logs go with it.',
    ],
  });
}

export async function readScript(ctx: Context, job: EdgeJob): Promise<string> {
  return (await ctx.portainer.get<{ FileContent: string }>(`${pathOf(edgeJobs, job)}/file`)).FileContent;
}
