import * as z from 'zod';
import type { Context } from '../context.ts';
import { locateContainer } from '../portainer/docker/containers.ts';
import { containerLog, dockerStackLogs, type LoggedStack, serviceLog } from '../portainer/docker/log-sources.ts';
import { locateService } from '../portainer/docker/services.ts';
import { locate } from '../portainer/fan-out.ts';
import { type LogSource, MOST_LINES, readLogs } from '../portainer/logs/read.ts';
import { type Naming, pick } from '../portainer/pick.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const target = { environment: optional, container: optional, stack: optional, service: optional };
type Target = z.output<z.ZodObject<typeof target>>;

const byName = (noun: string): Naming<{ name: string }> => ({
  noun,
  listTool: 'stack_list',
  name: ({ name }) => name,
  id: ({ name }) => name,
  label: ({ name }) => name,
});

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'logs',
    {
      title: 'Logs',
      description: 'Logs of a container, a whole stack (merged), or a Swarm service. Repeats are counted.',
      effect: 'read',
      returnsText: true,
      input: {
        ...target,
        tail: z.int().min(1).max(MOST_LINES).optional(),
        since: optional.describe('1h or ISO time'),
        search: optional.describe('error|fatal'),
        context: z.int().min(0).max(50).optional().describe('Lines around a match, default 1'),
      },
    },
    async (args) => readLogs(ctx, await sourcesOf(ctx, args), args),
  );
}

async function sourcesOf(ctx: Context, { environment, container, stack, service }: Target): Promise<LogSource[]> {
  if (container) {
    const found = await locateContainer(ctx, environment, container);
    return [containerLog(ctx, found.environment, found.value)];
  }
  if (stack) {
    const { value } = await locate<LoggedStack>(
      ctx,
      { environment, platform: 'docker' },
      stack,
      byName('running stack'),
      (each) => dockerStackLogs(ctx, each),
    );
    const services = [...new Set(value.members.map((member) => member.service))].map((name) => ({ name }));
    const chosen = service && pick(services, service, byName(`service of ${value.name}`)).name;
    return value.members.filter((member) => !chosen || member.service === chosen).map(({ source }) => source);
  }
  if (!service) return ctx.refuse('Nothing was named to read logs from.', 'Pass container, stack or service.');
  const found = await locateService(ctx, environment, service);
  return [serviceLog(ctx, found.environment, found.value)];
}
