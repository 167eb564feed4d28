// Making a removed container again, on the volumes that it left.
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Container } from '../../model/docker.ts';
import { nodeOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { describeStorage, storageMounts } from '../../model/storage.ts';
import { type Result, text } from '../../output/result.ts';
import { concealEnv, sendAction } from '../../portainer/docker/containers.ts';
import { lock } from '../../toolkit/locks.ts';
import { describeSettled, settleContainers } from '../../toolkit/waiting/containers.ts';
import { write } from '../../toolkit/write.ts';
import { volumeExists } from '../data/measure.ts';
import { createAgain } from './recreate.ts';

const LAYER_NOTE = 'Files outside its volumes and mounts went with the removed container.';

export function bringBack(ctx: Context, environment: Environment, earlier: Container): Promise<Result> {
  const name = earlier.Name.slice(1);
  concealEnv(ctx, name, earlier.Config);
  return write(ctx, {
    locks: [{ ...lock('container', name, environment), within: nodeOf(earlier) }],
    check: 'container_inspect',
    read: async () => undefined,
    async plan() {
      for (const mount of storageMounts(earlier.Mounts, nodeOf(earlier)))
        if (mount.kind === 'volume' && !(await volumeExists(ctx, environment, mount)))
          refuse(
            `The ${describeStorage(mount)} has been removed since, so ${name} would start on empty storage.`,
            'Bring it back with data_restore, or make an empty one of that name with docker_save.',
          );
    },
    preview: () => text(`Would make ${name} again on ${environment.Name}, on its volumes.`, { notes: [LAYER_NOTE] }),
    async apply() {
      const made = {
        Id: await createAgain(ctx, environment, earlier),
        Names: [earlier.Name],
        Portainer: earlier.Portainer,
      };
      if (earlier.State.Running) await sendAction(ctx, environment, made, 'start');
      const settled = earlier.State.Running ? await settleContainers(ctx, environment, [made]) : [];
      return text([`Made ${name} again on ${environment.Name}.`, ...settled.map(describeSettled)].join('\n'), {
        failed: settled.some(({ outcome }) => outcome === 'failed'),
        notes: [LAYER_NOTE],
      });
    },
  });
}
