import * as z from 'zod';
import { includesText, isSameName } from '../base/names.ts';
import type { Context } from '../context.ts';
import { problemsFirst } from '../health/verdict.ts';
import { stackOf } from '../model/docker-labels.ts';
import { controlContainers } from '../operations/containers/control.ts';
import { containerRow, describeContainer, type Processes } from '../operations/containers/describe.ts';
import { RESTART_POLICIES } from '../operations/containers/settings.ts';
import { updateContainer } from '../operations/containers/update.ts';
import { backupChoice } from '../operations/data/inputs.ts';
import { data, table } from '../output/result.ts';
import { concealStackVariables, inspectForShowing } from '../portainer/docker/conceal.ts';
import {
  containerName,
  type JudgedContainer,
  judgeContainers,
  listContainers,
  networkOwner,
} from '../portainer/docker/containers.ts';
import { docker } from '../portainer/docker/engine.ts';
import { orMissing } from '../portainer/failure.ts';
import { route } from '../portainer/route.ts';
import { detail, flag, names, optional, required, variables } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { survey } from '../toolkit/fan-out.ts';
import { locateContainer } from '../toolkit/locate.ts';

const STATES = ['running', 'exited', 'restarting', 'paused', 'created', 'unhealthy', 'problem'] as const;

function isInState({ summary, verdict }: JudgedContainer, state: (typeof STATES)[number] | undefined): boolean {
  if (state === 'problem') return verdict.level === 'fault';
  return !state || [summary.State, verdict.state, verdict.health].includes(state);
}

const MOST_CONTAINERS = 200;
const LONGEST_GRACE_SECONDS = 600;

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'container_list',
    {
      title: 'List containers',
      description: 'Containers, stopped ones too.',
      effect: 'read',
      input: {
        environment: optional,
        name: optional,
        stack: optional,
        state: z.enum(STATES).optional(),
        image: optional,
        detail,
      },
    },
    async (args) => {
      const { found, missed } = await survey(ctx, args.environment, 'docker', async (environment) => {
        const matching = (await listContainers(ctx, environment)).filter(
          (each) =>
            includesText(containerName(each), args.name) &&
            includesText(each.Image, args.image) &&
            isSameName(stackOf(each.Labels), args.stack),
        );
        if (args.detail === 'full') await concealStackVariables(ctx, environment, matching);
        return (await judgeContainers(ctx, environment, matching)).filter((each) => isInState(each, args.state));
      });
      if (found.length === 0) ctx.toolError('No environment answered.', 'See their health with environment_list.');
      const all = found.flatMap(({ environment, value }) => value.map((judged) => ({ environment, judged })));
      const sorted = problemsFirst(
        all,
        ({ judged }) => judged.verdict.level,
        ({ judged }) => containerName(judged.summary),
      );
      if (args.detail === 'full') return data(sorted.map(({ judged }) => judged.summary));
      const several = found.length + missed.length > 1;
      return table(
        sorted.map(({ environment, judged }) => ({
          ...containerRow(judged),
          environment: several ? environment.Name : undefined,
        })),
        { whenEmpty: 'No container matches. Try fewer filters, or another environment.' },
      );
    },
  );

  server.registerTool(
    'container_inspect',
    {
      title: 'Inspect container',
      description: 'One container: state, health, limits, mounts, networks, processes, env.',
      effect: 'read',
      returnsObject: true,
      input: { container: required, environment: optional, detail },
    },
    async (args) => {
      const { environment, value: summary } = await locateContainer(ctx, args.environment, args.container);
      if (args.detail === 'full') return data(await inspectForShowing(ctx, environment, summary));
      // A container may stop at any moment, and a host may have no ps.
      const [container, top] = await Promise.all([
        inspectForShowing(ctx, environment, summary),
        summary.State === 'running'
          ? orMissing(
              docker(ctx, environment, summary).get<Processes>(route`/containers/${summary.Id}/top`),
              409,
              500,
              403,
            )
          : undefined,
      ]);
      const isGuest = container.HostConfig.NetworkMode?.startsWith('container:');
      const carrier = isGuest ? networkOwner(container, await listContainers(ctx, environment)) : undefined;
      const described = describeContainer(container, summary, top, carrier && containerName(carrier));
      return data({ environment: environment.Name, ...described });
    },
  );

  server.registerTool(
    'container_control',
    {
      title: 'Control containers',
      description: 'Start, stop or restart containers. Those sharing their network restart too.',
      effect: 'write',
      input: {
        container: z.array(required).min(1).max(MOST_CONTAINERS),
        action: z.enum(['start', 'stop', 'restart', 'kill', 'pause', 'unpause']),
        environment: optional,
        timeout_seconds: z.int().min(0).max(LONGEST_GRACE_SECONDS).optional().describe('Grace to stop'),
      },
    },
    (args) => controlContainers(ctx, args),
  );

  server.registerTool(
    'container_update',
    {
      title: 'Update container',
      description: 'Change a standalone container, keeping all else. In a stack: stack_update.',
      effect: 'write',
      input: {
        container: required,
        environment: optional,
        image: optional,
        pull: flag,
        set_env: variables,
        unset_env: names,
        add_networks: names.describe('name or name=ip'),
        remove_networks: names,
        add_ports: names,
        remove_ports: names,
        add_mounts: names,
        log_limit: optional,
        memory: optional.describe('512m; 0 lifts'),
        cpus: z.number().min(0).optional(),
        restart_policy: z.enum(RESTART_POLICIES).optional(),
        backup: backupChoice,
        data: z.enum(['restore', 'copy', 'leave']).optional(),
      },
    },
    (args) => updateContainer(ctx, args),
  );
}
