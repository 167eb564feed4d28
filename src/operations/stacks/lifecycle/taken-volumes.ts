// A renamed stack keeps its volumes' names, so a new stack with its old name would write to the same data.

import { durableStep } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import { declaredMounts } from '../../../compose/mounts.ts';
import { textAt } from '../../../compose/plain.ts';
import { isExternal, projectOf } from '../../../compose/project.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { Context } from '../../../context.ts';
import { owningStack } from '../../../model/docker-labels.ts';
import type { Environment } from '../../../model/portainer.ts';
import { type ServiceMount, storageMounts } from '../../../model/storage.ts';
import { listContainers } from '../../../portainer/docker/containers.ts';
import { listStacks } from '../../../portainer/stacks/stored.ts';
import { stackHistory } from '../history/store.ts';
import type { NewStack } from './create.ts';

interface Use extends ServiceMount {
  readonly stack?: string;
}

/** Refuses a volume that the file names only after the stack, if another stack writes to it at the same path. */
export async function refuseTakenVolumes(ctx: Context, { environment, name, seen }: NewStack): Promise<void> {
  if (seen.type === 'kubernetes') return;
  const { volumes } = projectOf(seen);
  const isImplied = (key: string): boolean => !textAt(volumes.get(key), 'name') && !isExternal(volumes.get(key));
  const wanted = new Map(
    servicesOf(seen)
      .flatMap((service) => declaredMounts(seen, name, service.name))
      .filter(({ key, isReadOnly }) => key && isImplied(key) && !isReadOnly)
      .map((mount) => [`${mount.name} ${mount.path}`, mount.key]),
  );
  if (wanted.size === 0) return;
  for (const use of await usesOn(ctx, environment)) {
    const key = wanted.get(`${use.name} ${use.path}`);
    if (key && use.stack && use.stack !== name && !use.isReadOnly)
      refuse(
        `A stack named ${name} would write to the volume ${use.name}, where the stack ${use.stack} keeps ${use.path}.`,
        `Choose another name for the stack or for its volume ${key}. To share the data, give that volume "name: ${use.name}".`,
      );
  }
}

/** A stopped stack has no containers, so only its history tells. */
async function usesOn(ctx: Context, environment: Environment): Promise<Use[]> {
  const [containers, stacks] = await Promise.all([listContainers(ctx, environment), listStacks(ctx)]);
  const ids = new Set(stacks.flatMap(({ Id, EndpointId }) => (EndpointId === environment.Id ? Id : [])));
  const recorded = await durableStep('recorded mounts', async () =>
    (await stackHistory(ctx).keptOn(environment.Id))
      .filter(({ identity, last }) => ids.has(identity.Id) && last.event !== 'delete')
      .flatMap(({ last }) =>
        Object.values(last.mounts).flatMap((own) => own.map((each) => ({ ...each, stack: last.name }))),
      ),
  );
  const mounted = containers.flatMap(({ Mounts, Labels }) =>
    storageMounts(Mounts).map((each) => ({ ...each, stack: owningStack(Labels) })),
  );
  return [...mounted, ...recorded];
}
