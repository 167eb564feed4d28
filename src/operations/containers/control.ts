import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { ContainerSummary } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import type { ContainerAction } from '../../portainer/docker/containers.ts';
import { containerName, listContainers } from '../../portainer/docker/containers.ts';
import type { Waves } from '../../toolkit/control/plan.ts';
import { locksOfWaves, namesOf, planControl } from '../../toolkit/control/plan.ts';
import { runWaves } from '../../toolkit/control/run.ts';
import { locate } from '../../toolkit/fan-out.ts';
import { containerNaming, listToLocate } from '../../toolkit/locate.ts';
import { containerLocks } from '../../toolkit/locks.ts';
import { pick } from '../../toolkit/pick.ts';
import { describeSettled } from '../../toolkit/waiting/containers.ts';
import { write } from '../../toolkit/write.ts';

export interface Control {
  readonly container: readonly string[];
  readonly environment?: string;
  readonly action: ContainerAction;
  readonly timeout_seconds?: number;
}

export async function controlContainers(ctx: Context, request: Control): Promise<Result> {
  const { environment, named } = await locateAll(ctx, request);
  let all: ContainerSummary[] = [];
  return write<ContainerSummary[], Waves>(ctx, {
    locks: named.flatMap((each) => containerLocks(environment, each)),
    alsoLocks: (waves) => locksOfWaves(environment, waves),
    resource: `container ${namesOf(named)} on ${environment.Name}`,
    check: 'container_list',
    async read() {
      all = await listContainers(ctx, environment);
      return named.map((old) =>
        pick(
          all.filter((each) => nodeOf(each) === nodeOf(old)),
          containerName(old),
          containerNaming,
        ),
      );
    },
    plan: (targets) => planControl(ctx, environment, targets, all, request.action),
    preview: (waves) =>
      text(
        `Would ${waves.map((wave) => wave.map((step) => `${step.action} ${containerName(step.container)}`).join(', ')).join('; then ')}.`,
      ),
    async apply(waves) {
      const controlled = await runWaves(ctx, environment, waves, request.timeout_seconds);
      const failed = controlled.some(({ outcome }) => outcome === 'failed');
      return text(controlled.map(describeSettled).join('\n'), {
        failed,
        notes: [
          controlled.some(({ outcome }) => outcome === 'pending') &&
            'Not settled yet: check again with container_list.',
          failed && 'Look closer with container_inspect and logs.',
        ],
      });
    },
  });
}

async function locateAll(
  ctx: Context,
  request: Control,
): Promise<{ environment: Environment; named: ContainerSummary[] }> {
  const lists = new Map<number, Promise<ContainerSummary[]>>();
  const list = (each: Environment): Promise<ContainerSummary[]> => {
    const containers = lists.get(each.Id) ?? listToLocate(ctx, each, request.container);
    lists.set(each.Id, containers);
    return containers;
  };
  const where = { environment: request.environment, platform: 'docker' } as const;
  const found = [];
  for (const name of request.container) found.push(await locate(ctx, where, name, containerNaming, list));
  const [environment, other] = new Map(found.map((each) => [each.environment.Id, each.environment])).values();
  if (!environment || other)
    refuse(`They are on both ${environment?.Name} and ${other?.Name}.`, 'Make one call for each environment.');
  return { environment, named: [...new Map(found.map(({ value }) => [value.Id, value])).values()] };
}
