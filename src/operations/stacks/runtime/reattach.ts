// Giving anonymous volumes back to containers that Portainer made with new ones.

import { groupBy } from '../../../base/collections.ts';
import type { Attachment } from '../../../compose/keep-storage.ts';
import { volumeKeys } from '../../../compose/keep-storage.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { dependencies, replicaOf } from '../../../model/docker-labels.ts';
import { isAnonymous, storageMounts } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import type { ComposeProject } from './compose-project.ts';
import { composeService } from './compose-project.ts';
import { readBuilt, rebuild } from './rebuild.ts';

export interface Detached extends Attachment {
  readonly container: ContainerSummary;
  /** The volume that it got instead. */
  readonly instead?: string;
}

export function detachedAmong(containers: readonly ContainerSummary[], attachments: readonly Attachment[]): Detached[] {
  const services = groupBy(containers, ({ Labels }) => composeService(Labels));
  return attachments.flatMap(({ service, mount }) => {
    const replicas = (services.get(service) ?? []).toSorted((a, b) => replicaOf(a.Labels) - replicaOf(b.Labels));
    const container = mount.replica ? replicas.find(({ Labels }) => replicaOf(Labels) === mount.replica) : replicas[0];
    const now = storageMounts(container?.Mounts).find(({ path }) => path === mount.path);
    const isDetached = container && now?.name !== mount.name && (!now || isAnonymous(now));
    return isDetached ? { service, mount, container, instead: now?.name } : [];
  });
}

export function noteInterim(ctx: Context, detached: readonly Detached[]): void {
  const interim = detached.flatMap(({ service, mount, instead }) =>
    instead ? `${service} ${mount.path}: ${instead}` : [],
  );
  if (interim.length > 0)
    ctx.note(
      `Portainer started it on an empty volume first. Whatever it wrote in that moment is kept, in these volumes: ${some(interim)}.`,
    );
}

/** Swaps the volumes in, and starts again whatever ran against the empty ones, a migration above all. */
export async function reattach(
  project: ComposeProject,
  source: StackSource,
  attachments: readonly Attachment[],
): Promise<void> {
  if (attachments.length === 0) return;
  const all = await project.containers();
  const detached = detachedAmong(all, attachments);
  if (detached.length === 0) return;
  const swaps = new Map(detached.flatMap(({ instead, mount }) => (instead ? [[instead, mount.name]] : [])));
  const emptied = all.filter(
    (each) =>
      detached.some(({ container }) => container === each) || each.Mounts?.some(({ Name = '' }) => swaps.has(Name)),
  );
  const affected = new Set(emptied.map(({ Labels }) => composeService(Labels)));
  for (const service of affected)
    for (const each of all) if (dependencies(each).includes(service)) affected.add(composeService(each.Labels));
  const built = await readBuilt(project, source);
  await project.control('stop', ({ Labels }) => affected.has(composeService(Labels)));
  const containers = built.containers.map((container) => {
    const lacking = detached.filter((each) => each.container.Id === container.Id && !each.instead);
    return {
      ...container,
      State: {
        ...container.State,
        Running: container.State.Running || affected.has(composeService(container.Config.Labels)),
      },
      Mounts: [
        ...(container.Mounts ?? []).map((mount) => ({ ...mount, Name: swaps.get(mount.Name ?? '') ?? mount.Name })),
        ...lacking.map(({ mount }) => ({
          Type: 'volume',
          Name: mount.name,
          Destination: mount.path,
          RW: !mount.isReadOnly,
        })),
      ],
    };
  });
  await rebuild(project, { ...built, containers }, new Set(emptied.map(({ Id }) => Id)));
  project.ctx.note(
    `${some([...new Set(detached.map(({ service }) => service))])} has its anonymous volumes back, which took a second start.`,
  );
  noteInterim(project.ctx, detached);
  const advice = whatToWrite(source, detached);
  if (advice) project.ctx.note(advice);
}

export function whatToWrite(source: StackSource, attachments: readonly Attachment[]): string | undefined {
  const nameable = attachments.filter(({ mount }) => !mount.replica);
  if (nameable.length === 0) return undefined;
  const keys = volumeKeys(source, nameable);
  const mounts = nameable.map(
    ({ service, mount }) => `"${keys.get(mount.name)}:${mount.path}" under the volumes of ${service}`,
  );
  const volumes = [...keys].map(([name, key]) => `${key}: {name: "${name}"}`);
  return `To keep the data through every deploy, Portainer's own too, ${source.isFileFixed ? 'commit' : 'add'} ${mounts.join(', ')}, and under the top-level volumes: ${volumes.join(', ')}.`;
}
