import { nodeName } from '../../health/service.ts';
import type { Labels, Service, SwarmNode } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import type { Result } from '../../output/result.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { listServices } from '../../portainer/docker/services.ts';
import { listNodes } from '../../portainer/docker/swarm.ts';
import type { State } from '../../toolkit/undo/record.ts';
import type { Present, Reversal, Undoing } from '../../toolkit/undo/reversal.ts';
import { bringBackService } from '../swarm/bring-back.ts';
import { updateService } from '../swarm/update-service.ts';

function stateOf(service: Service): State {
  const { TaskTemplate, ...rest } = service.Spec;
  const { ForceUpdate: _, ContainerSpec, ...task } = TaskTemplate;
  return {
    settings: { ...rest, ...task, container: ContainerSpec },
    source: service,
    stack: rest.Labels?.[SWARM_STACK],
  };
}

export const services: Reversal = {
  async read(ctx, environment, things) {
    const all = await listServices(ctx, environment);
    return things.map(({ name }) => {
      const found = all.find(({ Spec }) => Spec.Name === name);
      if (found) concealEnv(ctx, name, found.Spec.TaskTemplate.ContainerSpec);
      return found ? stateOf(found) : null;
    });
  },

  async putBack(undoing, changes) {
    const results: Result[] = [];
    for (const change of changes) results.push(await restoreService(undoing, change));
    return results;
  },
};

function restoreService(
  { ctx, invoke, data }: Undoing,
  { thing: { name }, before, now, environment }: Present,
): Promise<Result> {
  if (!before) return invoke({ tool: 'docker_remove', args: { kind: 'service', name, environment: environment.Name } });
  const earlier = before.source as Service;
  concealEnv(ctx, name, earlier.Spec.TaskTemplate.ContainerSpec);
  if (!now) return bringBackService(ctx, environment, earlier);
  const choice = data === 'copy' || data === 'leave' || data === 'restore' ? data : undefined;
  return updateService(ctx, { service: name, environment: environment.Name, spec: earlier.Spec, data: choice });
}

export const nodes: Reversal = {
  async read(ctx, environment, things) {
    const all = await listNodes(ctx, environment);
    return things.map(({ name }) => {
      const found = all.find((each) => nodeName(each) === name);
      return found ? { settings: { Availability: found.Spec.Availability, Labels: found.Spec.Labels ?? {} } } : null;
    });
  },

  async putBack({ invoke }, changes) {
    const results: Result[] = [];
    for (const { thing, before, now, environment } of changes) {
      const [wanted, current] = [before, now].map((each) => each?.settings as SwarmNode['Spec'] & { Labels: Labels });
      const args = {
        ...{ kind: 'node', name: thing.name, environment: environment.Name, availability: wanted?.Availability },
        add_labels: wanted?.Labels,
        remove_labels: Object.keys(current?.Labels ?? {}).filter((key) => !Object.hasOwn(wanted?.Labels ?? {}, key)),
      };
      results.push(await invoke({ tool: 'docker_save', args }));
    }
    return results;
  },
};
