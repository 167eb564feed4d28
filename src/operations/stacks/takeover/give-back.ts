// Undoing a takeover: the stack goes, and the containers that were kept aside run again.

import * as z from 'zod';
import { currentCall } from '../../../base/call.ts';
import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { some } from '../../../output/format.ts';
import { joinResults } from '../../../output/join.ts';
import { type Result, text } from '../../../output/result.ts';
import { isUp, listContainers } from '../../../portainer/docker/containers.ts';
import { baseRevision, readStored } from '../../../portainer/stacks/stored.ts';
import { environmentById } from '../../../toolkit/environments.ts';
import { containerLocks } from '../../../toolkit/locks.ts';
import { currentTrail, NOTHING_TO_UNDO, type WayBack } from '../../../toolkit/undo/trail.ts';
import { write } from '../../../toolkit/write.ts';
import { controlContainers } from '../../containers/control.ts';
import { findStack, type StackName } from '../find.ts';
import { deleteStack } from '../lifecycle/delete.ts';
import type { Takeover } from './plan.ts';
import { restartOf } from './service-settings.ts';
import { setAs } from './step-aside.ts';

export const originalsInput = z.array(
  z.object({
    id: z.string(),
    name: z.string(),
    restart: z.object({ Name: z.string().optional(), MaximumRetryCount: z.number().optional() }).optional(),
    wasUp: z.boolean(),
  }),
);
type Originals = z.infer<typeof originalsInput>;

/** `revision` is the new stack's, so that an undo can tell whether it has been changed since. */
export function wayBackFrom({ scene, name, environment, copies }: Takeover, revision?: string): WayBack {
  if (scene.project === name)
    return { cannot: 'its containers are replaced; only docker compose on the host makes them again' };
  if (copies.length > 0) return { cannot: 'the original stays on the data from before the copy' };
  const originals: Originals = scene.originals.map(({ name: own, container, summary }) => ({
    ...{ id: container.Id, name: own, wasUp: isUp(summary) },
    restart: restartOf(container.HostConfig) ? container.HostConfig.RestartPolicy : undefined,
  }));
  const call = { tool: 'stack_delete', args: { stack: name, environment: environment.Name, originals } };
  return { steps: [{ call, again: currentTrail().running, left: { revision } }] };
}

export async function giveBack(ctx: Context, wanted: StackName, originals: Originals): Promise<Result> {
  const { stack, environment = refuse('Its environment is gone.', 'See stack_list.') } = await findStack(ctx, wanted);
  const { left } = currentTrail();
  if (left && left.revision !== baseRevision(await readStored(ctx, stack, 0)))
    refuse(
      `The stack ${stack.Name} has been changed since it took over, so its data may no longer fit the original.`,
      'Go back within the stack with stack_rollback, or delete it and start the kept container.',
    );
  const all = await listContainers(ctx, environment);
  const kept = originals.map((original) => ({
    ...original,
    summary:
      all.find(({ Id }) => Id === original.id) ??
      refuse(
        `The original ${original.name} has been removed. Nothing was changed.`,
        'Keep the stack, or use stack_delete.',
      ),
  }));
  const names = some(originals.map(({ name }) => name));
  const deleted = await deleteStack(ctx, wanted);
  const named = await write<undefined, ContainerSummary[]>(ctx, {
    locks: kept.flatMap(({ summary }) => containerLocks(environment, summary)),
    check: 'container_list',
    read: async () => undefined,
    plan: () => kept.map(({ summary }) => summary),
    wayBack: () => NOTHING_TO_UNDO,
    preview: () => text(`Would give ${names} its name and restart policy back, and start what ran.`),
    async apply() {
      for (const { summary, name, restart } of kept) await setAs(ctx, environment, summary, name, restart);
      return text(`Gave ${names} its name and restart policy back.`);
    },
  });
  const container = kept.flatMap(({ id, wasUp }) => (wasUp && currentCall().mayWrite ? id : []));
  const start = { container, environment: environmentById(environment.Id), action: 'start' } as const;
  const started = container.length > 0 ? [await controlContainers(ctx, start)] : [];
  return joinResults(ctx.policy(), [{ ...deleted, notes: [] }, named, ...started]);
}
