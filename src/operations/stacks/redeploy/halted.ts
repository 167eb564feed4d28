import type { Container, ContainerSummary } from '../../../model/docker.ts';
import { docker } from '../../../portainer/docker/engine.ts';
import { orMissing } from '../../../portainer/failure.ts';
import { route } from '../../../portainer/route.ts';
import { isUserOf } from '../../data/backups/choose.ts';
import { writesTo } from '../../data/hold.ts';
import type { ComposeProject } from '../runtime/compose-project.ts';
import type { Redeploy } from './plan.ts';

/**
 * Removes the containers that were stopped for a copy or a restore. Were they started again before the deploy, as by a
 * reboot, they would write to data that is no longer theirs.
 */
export async function removeHalted(
  project: ComposeProject,
  { data, restore }: Redeploy,
  before: readonly Container[],
): Promise<void> {
  const [copied, restored] = [data.copies.map(({ from }) => from), restore?.fills.map(({ to }) => to) ?? []];
  if (copied.length + restored.length === 0) return;
  const isHalted = (each: ContainerSummary): boolean =>
    before.some(({ Id, State }) => Id === each.Id && State.Running) &&
    (writesTo(each, copied) || restored.some((storage) => isUserOf(each, storage)));
  // Without force, so that one which runs again already fails the write.
  for (const each of (await project.containers()).filter(isHalted))
    await orMissing(docker(project.ctx, project.environment, each).delete(route`/containers/${each.Id}`));
}
