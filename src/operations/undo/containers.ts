import pLimit from 'p-limit';
import { groupBy } from '../../base/collections.ts';
import { refuse } from '../../base/errors.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { Container } from '../../model/docker.ts';
import { nodeOf, owningStack } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Result } from '../../output/result.ts';
import { containerName, inspectContainer, listContainers } from '../../portainer/docker/containers.ts';
import { inspectImage } from '../../portainer/docker/pull.ts';
import { orMissing } from '../../portainer/failure.ts';
import type { State } from '../../toolkit/undo/record.ts';
import type { Present, Reversal, Undoing } from '../../toolkit/undo/reversal.ts';
import { differences } from '../../toolkit/undo/states.ts';
import { blueprintOf } from '../containers/blueprint.ts';
import { bringBack } from '../containers/bring-back.ts';
import { controlContainers } from '../containers/control.ts';
import { designOf } from '../containers/recreate.ts';
import { describeSettings, LIMIT_KEYS } from '../containers/settings.ts';
import { updateContainer } from '../containers/update.ts';

type Activity = 'running' | 'paused' | 'stopped';

const activityOf = ({ State: { Status, Running } }: Container): Activity =>
  Status === 'paused' ? 'paused' : Running ? 'running' : 'stopped';

/** They hold ids, or are told in other words. */
const TOLD_OTHERWISE = new Set<string>(['Binds', 'Mounts', 'NetworkMode', 'Links', ...LIMIT_KEYS]);

function stateOf(container: Container): State {
  const blueprint = blueprintOf(container, undefined);
  const { Cmd, Entrypoint, User, Labels } = blueprint.config;
  const host = Object.entries(blueprint.host).filter(([key, value]) => value && !TOLD_OTHERWISE.has(key));
  return {
    settings: {
      ...describeSettings(blueprint),
      ...{ image_id: container.Image, command: Cmd, entrypoint: Entrypoint, user: User, labels: Labels },
      mounts: Object.fromEntries((container.Mounts ?? []).map((each) => [each.Destination, each.Name ?? each.Source])),
      ...Object.fromEntries(host),
    },
    course: { activity: activityOf(container) },
    source: container,
    stack: owningStack(Labels),
    imageId: container.Image,
  };
}

export const containers: Reversal = {
  async read(ctx, environment, things) {
    const all = await listContainers(ctx, environment);
    return pLimit(REQUESTS_AT_ONCE).map(things, async ({ name, within }) => {
      const found = all.find((each) => containerName(each) === name && (!within || nodeOf(each) === within));
      const container = found && (await orMissing(inspectContainer(ctx, environment, found)));
      return container ? stateOf(container) : null;
    });
  },

  async putBack(undoing, changes) {
    const results: Result[] = [];
    const actions: { action: 'start' | 'stop' | 'pause' | 'unpause'; container: string; environment: string }[] = [];
    for (const change of changes) {
      const { thing, before, after, now, environment } = change;
      const isAltered = differences(undoing.ctx, before, after).length > 0;
      if (isAltered) results.push(await restore(undoing, change));
      const [wanted, left, current] = [before, after, now].map((each) => each?.course?.activity);
      // One that crashed on the new settings runs again on the old ones.
      if (!before || !now || wanted === current || (wanted === left && !(isAltered && wanted === 'running'))) continue;
      const steps =
        wanted === 'stopped'
          ? ['stop' as const]
          : current === 'paused'
            ? ['unpause' as const]
            : current === 'stopped'
              ? ['start' as const]
              : [];
      for (const action of [...steps, ...(wanted === 'paused' ? ['pause' as const] : [])])
        actions.push({ action, container: thing.name, environment: environment.Name });
    }
    for (const [action, own] of groupBy(actions, (each) => each.action)) {
      const request = { action, container: own.map(({ container }) => container), environment: own[0]?.environment };
      results.push(await controlContainers(undoing.ctx, request));
    }
    return results;
  },
};

async function restore(
  { ctx, invoke, data }: Undoing,
  { thing, before, after, now, environment }: Present,
): Promise<Result> {
  const where = { environment: environment.Name };
  if (!before)
    return invoke({
      tool: 'docker_remove',
      args: { kind: 'container', name: thing.name, node: thing.within, force: true, ...where },
    });
  const earlier = before.source as Container;
  await requireImage(ctx, environment, earlier);
  if (!now) return bringBack(ctx, environment, earlier);
  return updateContainer(ctx, {
    ...{ ...where, container: (now.source as Container).Id, despiteStack: true },
    ...(data === 'restore' && { data, image: earlier.Image }),
    ...((data === 'copy' || data === 'leave') && { data }),
    keepsContainer: earlier.Id === (after?.source as Container | undefined)?.Id && data !== 'discard',
    design: await designOf(ctx, environment, earlier),
  });
}

async function requireImage(ctx: Context, environment: Environment, earlier: Container): Promise<void> {
  if (await inspectImage(ctx, environment, earlier.Image, earlier)) return;
  refuse(
    `The image that ${earlier.Name.slice(1)} ran (${earlier.Config.Image} as it was then) has been removed from ${environment.Name}.`,
    'Choose an image yourself, with container_update.',
  );
}
