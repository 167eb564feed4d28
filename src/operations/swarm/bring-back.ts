// Making a removed service again.
import { refuse } from '../../base/errors.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Decorated, Service } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { type Result, text } from '../../output/result.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { listVolumes } from '../../portainer/docker/objects.ts';
import { copyOwners } from '../../portainer/docker/owners.ts';
import { registryAuth } from '../../portainer/docker/pull.ts';
import { serviceLocks } from '../../toolkit/locks.ts';
import { convergeServices, describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';

export function bringBackService(ctx: Context, environment: Environment, earlier: Service): Promise<Result> {
  const { ID, Spec, Portainer } = earlier;
  const { Image = '', Mounts } = Spec.TaskTemplate.ContainerSpec ?? {};
  return write(ctx, {
    locks: serviceLocks(environment, earlier),
    check: 'docker_list with kind "services"',
    read: () => listVolumes(ctx, environment),
    plan(volumes) {
      const named = (Mounts ?? []).flatMap(({ Type, Source }) =>
        Type === 'volume' && Source && !Source.includes('{{') ? Source : [],
      );
      const gone = named.find((name) => !volumes.some(({ Name }) => Name === name));
      if (gone)
        refuse(
          `The volume ${gone} is not to be seen, so ${Spec.Name} might start on empty storage.`,
          'Bring it back with data_restore, or make an empty one of that name with docker_save.',
        );
    },
    preview: () => text(`Would make the service ${Spec.Name} again on ${environment.Name}.`),
    async apply() {
      const reference = parseImage(Image);
      const headers = reference && (await registryAuth(ctx, environment, reference));
      const made = await docker(ctx, environment).post<Decorated>('/services/create', Spec, { headers });
      await copyOwners(ctx, { Id: ID, kind: 'service', name: Spec.Name, Portainer }, made);
      const now = await convergeServices(ctx, environment, (each) => each.Spec.Name === Spec.Name);
      return text(
        [`Made the service ${Spec.Name} again on ${environment.Name}.`, ...now.map(describeService)].join('\n'),
        {
          failed: now.some(({ outcome }) => outcome === 'failed'),
        },
      );
    },
  });
}
