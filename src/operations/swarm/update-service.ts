import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import { type Result, text } from '../../output/result.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { route } from '../../portainer/route.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import type { Cut } from '../../toolkit/lifeline/docker.ts';
import { guardService, serviceLifeline } from '../../toolkit/lifeline/docker.ts';
import type { Watchdog } from '../../toolkit/lifeline/watchdog.ts';
import { locateService } from '../../toolkit/locate.ts';
import { serviceLocks } from '../../toolkit/locks.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';
import type { Rolled } from './roll-out.ts';
import { rollOut } from './roll-out.ts';
import { planServiceData } from './service-data.ts';
import type { ServiceUpdate } from './service-spec.ts';
import { describeSpec, mergeSpec, pinImage } from './service-spec.ts';
import { watchingServices } from './watch-services.ts';

const ENDINGS = { ok: 'is done', finished: 'is done', failed: 'failed', pending: 'is under way' };
const changesTasks = ({ image, pull, set_env, unset_env }: ServiceUpdate): boolean =>
  Boolean(image || pull || set_env?.size || unset_env?.length);

export async function updateService(ctx: Context, request: ServiceUpdate): Promise<Result> {
  const isEdit = changesTasks(request) || request.replicas !== undefined;
  if (!isEdit && !request.action) refuse('No change was asked for.', 'Pass replicas, image, pull, set_env or action.');
  if (isEdit && request.action === 'rollback') refuse('A rollback takes no other change.', 'Make two calls.');
  const { environment, value } = await locateService(ctx, request.environment, request.service);
  const {
    ID,
    Spec: { Name },
  } = value;
  const read = async (): Promise<Service> => {
    const service = await docker(ctx, environment).get<Service>(route`/services/${ID}`);
    concealEnv(ctx, Name, service.Spec.TaskTemplate.ContainerSpec);
    return service;
  };
  const changes = (from: ServiceSpec, to: ServiceSpec): string[] =>
    maskedChanges(describeSpec(from), describeSpec(to), ctx.policy(), [...(request.set_env?.keys() ?? [])]);
  const stack = value.Spec.Labels?.[SWARM_STACK];
  const drift =
    stack &&
    isEdit &&
    `The file of the stack ${stack} is unchanged, and its next deploy undoes this. To keep it, use stack_update.`;
  const verb = request.action ?? 'update';
  return write(ctx, {
    locks: serviceLocks(environment, value),
    check: 'docker_list with kind "services"',
    read,
    async plan(service) {
      const isCut = changesTasks(request) || request.replicas === 0 || request.action === 'rollback';
      const lifeline = isCut ? await serviceLifeline(ctx, environment, service) : undefined;
      const spec = mergeSpec(service, request, request.image);
      const guard = (cut: Cut): Promise<void> =>
        guardService(ctx, environment, service, cut, hostCommand(Name, request));
      if (lifeline && (request.replicas === 0 || !lifeline.role))
        await guard(request.replicas === 0 ? 'stop' : 'recreate');
      const data = await planServiceData(ctx, environment, service, spec, request);
      if (lifeline && data.copies.length > 0) await guard('stop');
      return { spec, data, isLifeline: lifeline !== undefined };
    },
    async preview({ spec, data }, service) {
      const pinned = await pinImage(ctx, environment, service, request, false);
      const lines = changes(service.Spec, pinned ? mergeSpec(service, request, pinned) : spec);
      return text(
        [`Would ${verb.replace('rollback', 'roll back')} ${Name} on ${environment.Name}.`, ...lines].join('\n'),
        { notes: [...data.notes.map((note) => `Once applied: ${note}`), drift] },
      );
    },
    async apply({ data, isLifeline }, service) {
      const pinned = await pinImage(ctx, environment, service, request, true);
      // Sending the same spec would still replace the one that a rollback returns to.
      const isSame = !request.action && changes(service.Spec, mergeSpec(service, request, pinned)).length === 0;
      const roll = (watchdog?: Watchdog): Promise<Rolled> =>
        rollOut(ctx, environment, service, request, { pinned, data, isSame, watchdog });
      const { now, isPutBack, isOvertaken } = await (isLifeline && !isSame
        ? watchingServices(ctx, environment, [service], roll)
        : roll());
      if (isPutBack || isOvertaken) {
        const why = isPutBack
          ? 'failed: our connection did not come back through its new tasks, so a helper on the host put the old spec back.'
          : 'was sent, and someone else has changed the service since. What runs is theirs:';
        return text(
          [
            `The ${verb} of ${Name} on ${environment.Name} ${why}`,
            ...changes(service.Spec, now.service.Spec),
            describeService(now),
          ].join('\n'),
          {
            failed: true,
            notes: [`See logs with service ${Name}, and call again if the change is still wanted.`],
          },
        );
      }
      const failed = now.outcome === 'failed';
      const head = isSame
        ? `Nothing to change on ${Name}.`
        : `The ${verb} of ${Name} on ${environment.Name} ${ENDINGS[now.outcome]}.`;
      const canUndo = !isSame && !request.action && !/^roll(ed|ing)_back/.test(now.verdict.state);
      return text([head, ...changes(service.Spec, now.service.Spec), describeService(now)].join('\n'), {
        failed,
        notes: [
          ...(isSame ? [] : data.notes),
          !isSame && !failed && drift,
          now.outcome === 'pending' && 'Swarm is still at it: see docker_list with kind "services".',
          failed &&
            `See logs with service ${Name}${canUndo ? ', or go back with service_update and action rollback' : ''}.`,
        ],
      });
    },
  });
}

function hostCommand(name: string, { replicas, image, action }: ServiceUpdate): string {
  if (replicas === 0) return `docker service scale ${name}=0`;
  return action === 'rollback'
    ? `docker service rollback ${name}`
    : `docker service update ${image ? `--image ${image}` : '<options>'} ${name}`;
}
