import type { Context } from '../context.ts';
import { collectLogs, showEdgeJobs } from '../operations/edge/job-results.ts';
import { deleteEdgeJob, saveEdgeJob } from '../operations/edge/jobs.ts';
import { count, flag, names, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'edge_job_list',
    {
      title: 'List edge jobs',
      description: "Edge jobs. An exact name shows its results by device; with environment, that device's log.",
      effect: 'read',
      input: { name: optional, environment: optional },
    },
    (args) => showEdgeJobs(ctx, args),
  );

  server.registerTool(
    'edge_job_save',
    {
      title: 'Save edge job',
      description:
        'Change or create a script that cron runs as root on the hosts of edge devices, or collect its logs.',
      effect: 'write',
      input: {
        ...saveInputs,
        script: optional.describe('The whole script'),
        schedule: optional.describe("Five cron fields, in the device's time"),
        add_groups: names,
        remove_groups: names,
        add_environments: names,
        remove_environments: names,
        collect_logs: flag.describe("Fetch each device's last output"),
        timeout_seconds: count,
      },
    },
    ({ collect_logs, timeout_seconds, ...changes }) => {
      if (!collect_logs) return saveEdgeJob(ctx, changes);
      const { name, ...others } = changes;
      if (Object.values(others).flat().some(Boolean)) {
        ctx.refuse('collect_logs does not go with a change to the job.', 'Save the job, and collect once it has run.');
      }
      return collectLogs(ctx, name, timeout_seconds);
    },
  );

  server.registerTool(
    'edge_job_delete',
    {
      title: 'Delete edge job',
      description: 'Delete an edge job and its logs.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteEdgeJob(ctx, name),
  );
}
