import * as z from 'zod';
import type { Context } from '../context.ts';
import { problemsFirst } from '../health/verdict.ts';
import { data, table } from '../output/result.ts';
import {
  containerName,
  inspectContainer,
  type JudgedContainer,
  judgeContainers,
  listContainers,
  locateContainer,
} from '../portainer/docker/containers.ts';
import { containerRow, describeContainer, type Processes } from '../portainer/docker/describe.ts';
import { docker, stackOf } from '../portainer/docker/engine.ts';
import { orMissing } from '../portainer/failure.ts';
import { survey } from '../portainer/fan-out.ts';
import { includesText } from '../portainer/pick.ts';
import { route } from '../portainer/route.ts';
import { detail, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const STATES = ['running', 'exited', 'restarting', 'paused', 'created', 'unhealthy', 'problem'] as const;

function isInState({ summary, verdict }: JudgedContainer, state: (typeof STATES)[number] | undefined): boolean {
  if (state === 'problem') return verdict.level === 'fault';
  return !state || [summary.State, verdict.state, verdict.health].includes(state);
}

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'container_list',
    {
      title: 'List containers',
      description: 'Containers, stopped ones too, problems first. name and image match in part.',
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
            (!args.stack || stackOf(each.Labels)?.toLowerCase() === args.stack.toLowerCase()),
        );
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
      description: 'One container: state and why, health output, restarts, limits, mounts, networks, processes, env.',
      effect: 'read',
      input: { container: required, environment: optional, detail },
    },
    async (args) => {
      const { environment, value: summary } = await locateContainer(ctx, args.environment, args.container);
      if (args.detail === 'full') return data(await inspectContainer(ctx, environment, summary));
      // A container may stop at any moment, and a host may have no ps.
      const [container, top] = await Promise.all([
        inspectContainer(ctx, environment, summary),
        summary.State === 'running'
          ? orMissing(
              docker(ctx, environment, summary).get<Processes>(route`/containers/${summary.Id}/top`),
              409,
              500,
              403,
            )
          : undefined,
      ]);
      return data({ environment: environment.Name, ...describeContainer(container, summary, top) });
    },
  );
}
