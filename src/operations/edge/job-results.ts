// The output of edge jobs. A device keeps that of its last run, and uploads it only when asked.

import pLimit from 'p-limit';
import { poll, waitLimit } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { EdgeJob } from '../../model/edge.ts';
import type { Environment } from '../../model/portainer.ts';
import { plural, tally } from '../../output/format.ts';
import { withoutControls } from '../../output/plain.ts';
import { type Result, type Row, text } from '../../output/result.ts';
import { ownSecrets } from '../../secrets/env.ts';
import { markValues, maskFile } from '../../secrets/file.ts';
import { Cleared, VALUE_MASK } from '../../secrets/mask.ts';
import { maskText } from '../../secrets/text.ts';
import { environments } from '../../toolkit/nouns/built-in.ts';
import { findById, findNoun, listNoun, lockOf, namer, pathOf, resourceOf } from '../../toolkit/nouns/noun.ts';
import { pick } from '../../toolkit/pick.ts';
import { NOTHING_TO_UNDO } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import {
  deviceCount,
  deviceNames,
  devicesOf,
  directIds,
  type EdgeDevices,
  edgeGroups,
  edgeJobs,
  isOnline,
  readEdgeDevices,
} from './devices.ts';
import { jobDevices, readScript } from './jobs.ts';

type LogState = 'collected' | 'requested' | 'not_collected';

const MOST_LOGS_READ = 500;
const MOST_OUTCOMES = 20;
const LONGEST_LINE = 200;

const logPath = (job: EdgeJob, device: Environment): string => `${pathOf(edgeJobs, job)}/tasks/${device.Id}/logs`;

/** A device that is both named and in a group has two entries, of which Portainer's task list shows the stale one. */
function logStates(job: EdgeJob, edge: EdgeDevices): (device: Environment) => LogState {
  const inGroups = new Set(devicesOf(edge, job.EdgeGroups).map(({ Id }) => Id));
  return ({ Id }) => {
    const status = ((inGroups.has(Id) && job.GroupLogsCollection?.[Id]) || job.Endpoints?.[Id])?.LogsStatus;
    if (status === 3) return 'collected';
    return status === 2 ? 'requested' : 'not_collected';
  };
}

/** Reads the script, and conceals the passwords that it assigns, which its output may repeat. */
async function concealScript(ctx: Context, job: EdgeJob): Promise<string> {
  const script = await readScript(ctx, job);
  const assigned = script.matchAll(/(?<![\w-])-{0,2}(\w[\w-]{0,100})=(?:"([^"\n]*)"|'([^'\n]*)'|([^\s;]+))/g);
  const pairs = [...assigned].map(([, name = '', ...forms]) => [name, forms.join('')] as const);
  ctx.conceal(ownSecrets(pairs, [job.Name]));
  return script;
}

async function readLog(ctx: Context, job: EdgeJob, device: Environment): Promise<string> {
  return (await ctx.portainer.get<{ FileContent: string }>(logPath(job, device))).FileContent;
}

/** The devices grouped by the last line of their output, the rarest first: the odd one out is what people look for. */
async function outcomes(ctx: Context, job: EdgeJob, edge: EdgeDevices): Promise<string[]> {
  const byState = groupBy(jobDevices(job, edge), logStates(job, edge));
  const collected = byState.get('collected') ?? [];
  const lastLines = await pLimit(REQUESTS_AT_ONCE).map(collected.slice(0, MOST_LOGS_READ), async (device) => {
    const log = maskText(withoutControls(await readLog(ctx, job, device)), ctx.policy()).trimEnd();
    return { device, line: log.slice(log.lastIndexOf('\n') + 1).slice(0, LONGEST_LINE) };
  });
  const groups = [...groupBy(lastLines, ({ line }) => line)].sort(([, a], [, b]) => a.length - b.length);
  const line = (devices: readonly Environment[] = [], what: string): string[] =>
    devices.length > 0 ? [`${devices.length} (${deviceNames(devices)}): ${what}`] : [];
  const devices = (group: typeof lastLines): Environment[] => group.map(({ device }) => device);
  const rest = [
    ...devices(groups.slice(MOST_OUTCOMES).flatMap(([, each]) => each)),
    ...collected.slice(MOST_LOGS_READ),
  ];
  if (collected.length > 0) {
    ctx.note(
      'Each result is the last line of output; Portainer has no exit codes. For a whole log, pass environment to edge_job_list.',
    );
  }
  return [
    ...groups
      .slice(0, MOST_OUTCOMES)
      .flatMap(([last, group]) => line(devices(group), last || 'no output, or not run yet')),
    ...line(rest, 'collected, not shown here'),
    ...line(byState.get('requested'), 'asked for, not uploaded yet'),
    ...line(byState.get('not_collected'), 'not collected; use edge_job_save with collect_logs'),
  ];
}

export async function showEdgeJobs(
  ctx: Context,
  { name, environment }: { readonly name?: string; readonly environment?: string },
): Promise<Result> {
  const [jobs, edge] = await Promise.all([edgeJobs.list(ctx), readEdgeDevices(ctx)]);
  if (environment) {
    if (!name) refuse('environment shows the log of one job.', 'Give the name of the job too.');
    return showLog(ctx, pick(jobs, name, edgeJobs), edge, environment);
  }
  const row = (job: EdgeJob): Row => ({
    name: job.Name,
    id: job.Id,
    schedule: job.CronExpression,
    groups: namer(edgeGroups, edge.groups)(job.EdgeGroups),
    devices: jobDevices(job, edge).length,
    logs: tally(jobDevices(job, edge).map(logStates(job, edge))),
  });
  return listNoun(edgeJobs, jobs, name, {
    row,
    async detail(job) {
      const script = await concealScript(ctx, job);
      return {
        ...row(job),
        environments: namer(environments, edge.environments)(directIds(job)),
        // No rule can tell which word of a script is a password, so it is hidden whole.
        script: ctx.policy().expose ? markValues(maskFile(script, ctx.policy())) : new Cleared(VALUE_MASK),
        results: await outcomes(ctx, job, edge),
      };
    },
  });
}

async function showLog(ctx: Context, job: EdgeJob, edge: EdgeDevices, wanted: string): Promise<Result> {
  const device = pick(jobDevices(job, edge), wanted, { ...environments, noun: `device of ${job.Name}` });
  const state = logStates(job, edge)(device);
  if (state === 'requested')
    refuse(`${device.Name} has not uploaded its log yet.`, 'Try again after its next check-in.');
  if (state === 'not_collected') {
    refuse(`The log of ${device.Name} has not been collected.`, 'Call edge_job_save with collect_logs: true.');
  }
  const [log] = await Promise.all([readLog(ctx, job, device), concealScript(ctx, job)]);
  return text(log || 'The log is empty: the job has not run yet, or printed nothing.', {
    keep: 'end',
    whenCut: 'The whole log is in Portainer.',
    notes: ['This is the last run before the log was collected. edge_job_save with collect_logs fetches it again.'],
  });
}

/** Asks every device of the job for its log, and waits for those that are online. */
export async function collectLogs(ctx: Context, name: string, timeoutSeconds?: number): Promise<Result> {
  const found = await findNoun(ctx, edgeJobs, name);
  const resource = resourceOf(edgeJobs, found);
  const read = async (): Promise<EdgeJob> =>
    (await findById(ctx, edgeJobs, found.Id)) ?? refuse(`${resource} is gone.`, 'See edge_job_list.');
  const edge = await readEdgeDevices(ctx);
  return write(ctx, {
    locks: [lockOf(edgeJobs, found)],
    check: edgeJobs.listTool,
    read,
    plan: (job) => jobDevices(job, edge),
    wayBack: () => NOTHING_TO_UNDO,
    preview: (devices) => text(`Would ask ${deviceCount(devices)} for the log of ${resource}.`),
    async apply(devices, job) {
      await pLimit(REQUESTS_AT_ONCE).map(devices, (device) => ctx.portainer.post(logPath(job, device), {}));
      const online = devices.filter(isOnline);
      ctx.progress(`waiting for ${plural(online.length, 'device')} to upload`);
      const isDone = (now: EdgeJob): boolean => !online.map(logStates(now, edge)).includes('requested');
      const now = await poll(read, isDone, waitLimit(timeoutSeconds));
      await concealScript(ctx, job);
      return text(
        [`Asked ${deviceCount(devices)} for the log of ${resource}.`, ...(await outcomes(ctx, now, edge))].join('\n'),
      );
    },
  });
}
