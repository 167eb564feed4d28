// Edge jobs: scripts that each device's own cron runs as root.

import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { EdgeJob } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { edgeJobTouches } from '../../portainer/limits/edge.ts';
import { foresee } from '../../portainer/limits/enforce.ts';
import { MASK } from '../../secrets/mask.ts';
import { environments } from '../../toolkit/nouns/built-in.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { changeMembers } from '../../toolkit/nouns/members.ts';
import { namer, pathOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { cronExpression, isOneDate } from './cron.ts';
import {
  changeDevices,
  deviceCount,
  devicesOf,
  directIds,
  type EdgeDevices,
  edgeGroups,
  edgeJobs,
  readEdgeDevices,
} from './devices.ts';

export const jobDevices = (job: EdgeJob, edge: EdgeDevices): Environment[] =>
  devicesOf(edge, job.EdgeGroups, directIds(job));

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
  const edge = await readEdgeDevices(ctx);
  return saveNoun<EdgeJob, JobBody>(ctx, edgeJobs, args, {
    blank: { Id: 0, Name: '', CronExpression: '', Recurring: true, EdgeGroups: [], Endpoints: [] },
    load: async (job) => ({
      ...(args.script && (await ctx.portainer.get<Pick<JobBody, 'FileContent'>>(`${edgeJobs.path}/${job.Id}/file`))),
      Id: job.Id,
      Name: job.Name,
      CronExpression: job.CronExpression,
      Recurring: job.Recurring,
      // An update that leaves out the groups drops them.
      EdgeGroups: job.EdgeGroups ?? [],
      Endpoints: directIds(job),
    }),
    async merge(current, Name) {
      const next = await mergeJob(ctx, { ...current, Name }, args, edge);
      await foresee(ctx, () => edgeJobTouches(ctx, undefined, next));
      return next;
    },
    alwaysSet: args.script ? ['script'] : [],
    whyNoUndo: () => false,
    describe: (job) => ({
      name: job.Name,
      schedule: job.CronExpression,
      groups: namer(edgeGroups, edge.groups)(job.EdgeGroups),
      environments: namer(environments, edge.environments)(job.Endpoints),
      script: job.FileContent && MASK,
    }),
    create: (next) => ctx.portainer.post(`${edgeJobs.path}/create/string`, next),
    update: (next, current) => updateJob(ctx, next, current, edge),
  });
}

/**
 * Portainer caches what it tells each device, and a new script or schedule clears that only for the devices that the job
 * names one by one. Those in its groups would go on with the old job, so they are named for one request.
 */
async function updateJob(ctx: Context, next: JobBody, current: JobBody, edge: EdgeDevices): Promise<void> {
  const path = `${edgeJobs.path}/${next.Id}`;
  const inGroups = devicesOf(edge, next.EdgeGroups).map(({ Id }) => Id);
  if (inGroups.length > 0 && (next.FileContent || next.CronExpression !== current.CronExpression)) {
    await ctx.portainer.put(path, { ...next, Endpoints: [...new Set([...next.Endpoints, ...inGroups])] });
  }
  await ctx.portainer.put(path, next);
}

function mergeJob(ctx: Context, current: JobBody, args: JobChanges, edge: EdgeDevices): JobBody {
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
    EdgeGroups: changeMembers(current.EdgeGroups, edgeGroups, edge.groups, {
      add: args.add_groups,
      remove: args.remove_groups,
    }),
    Endpoints: changeDevices(current.Endpoints, edge, {
      add: args.add_environments,
      remove: args.remove_environments,
    }),
  };
  const devices = devicesOf(edge, next.EdgeGroups, next.Endpoints);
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
      `It ends on ${deviceCount(jobDevices(job, await readEdgeDevices(ctx)))}, each at its next check-in.`,
      'Its script and collected logs go with it.',
    ],
  });
}

export async function readScript(ctx: Context, job: EdgeJob): Promise<string> {
  return (await ctx.portainer.get<{ FileContent: string }>(`${pathOf(edgeJobs, job)}/file`)).FileContent;
}
