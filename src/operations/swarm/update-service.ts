import { isDeepStrictEqual } from 'node:util';
import { messageOf, refuse, toolError } from '../../base/errors.ts';
import { parseImage, requireImage, shortImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import { serviceMode } from '../../health/service.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { type Result, text } from '../../output/result.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { shortId } from '../../portainer/docker/objects.ts';
import { inspectImage, pullImage, registryAuth } from '../../portainer/docker/pull.ts';
import { Registries } from '../../portainer/docker/registry.ts';
import { sendSpec } from '../../portainer/docker/swarm.ts';
import { route } from '../../portainer/route.ts';
import { DEPLOY_LIMIT_MS } from '../../portainer/stacks/deploying.ts';
import { maskedChanges } from '../../secrets/diff.ts';
import type { Cut } from '../../toolkit/lifeline/docker.ts';
import { guardService, serviceLifeline } from '../../toolkit/lifeline/docker.ts';
import type { Watchdog } from '../../toolkit/lifeline/watchdog.ts';
import { locateService } from '../../toolkit/locate.ts';
import { serviceLocks } from '../../toolkit/locks.ts';
import type { Converged } from '../../toolkit/waiting/services.ts';
import { convergeServices, describeService } from '../../toolkit/waiting/services.ts';
import { write } from '../../toolkit/write.ts';
import { type EnvChange, mergeEnv } from '../containers/blueprint.ts';
import { carry } from '../data/carry.ts';
import type { DataChoice, DataPlan } from '../data/decide.ts';
import { keepingVolumes, withVolumesNamed } from '../data/swarm-volumes.ts';
import { planServiceData } from './service-data.ts';
import { watchingServices } from './watch-services.ts';

export interface ServiceUpdate extends EnvChange {
  readonly service: string;
  readonly environment?: string;
  readonly replicas?: number;
  readonly image?: string;
  readonly pull?: boolean;
  readonly action?: 'restart' | 'rollback';
  readonly data?: DataChoice;
}

const ENDINGS = { ok: 'is done', finished: 'is done', failed: 'failed', pending: 'is under way' };

const imageOf = ({ TaskTemplate }: ServiceSpec): string => TaskTemplate.ContainerSpec?.Image ?? '';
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

interface Rolled {
  readonly now: Converged;
  readonly isPutBack?: boolean;
  readonly isOvertaken?: boolean;
}

interface Rolling {
  readonly pinned?: string;
  readonly data: DataPlan & { readonly left: readonly Storage[] };
  readonly isSame: boolean;
  readonly watchdog?: Watchdog;
}

async function rollOut(
  ctx: Context,
  environment: Environment,
  service: Service,
  request: ServiceUpdate,
  { pinned, data, isSame, watchdog }: Rolling,
): Promise<Rolled> {
  const { Name } = service.Spec;
  const converge = async (isRollback: boolean): Promise<Converged> =>
    (
      await convergeServices(ctx, environment, ({ ID }) => ID === service.ID, {
        isRollback,
        limitMs: watchdog && DEPLOY_LIMIT_MS,
      })
    )[0] ?? toolError(`Someone else has removed ${Name} meanwhile.`, 'See docker_list with kind "services".');
  if (isSame) return { now: await converge(true) };
  const sent = await keepingVolumes(
    ctx,
    environment,
    [...data.attachments.map(({ mount }) => mount), ...data.left],
    async () => {
      await carry(ctx, { environment, copies: data.copies, service: Name });
      const spec = await send(ctx, environment, service, request, pinned, data);
      if (data.attachments.length > 0) await converge(true);
      return spec;
    },
  );
  const isRollback = request.action === 'rollback';
  const now = await converge(isRollback);
  if (await watchdog?.hasActed()) return { now: await converge(true), isPutBack: true };
  const isOwn = isRollback || /^roll(ed|ing)_back|^rollback/.test(now.verdict.state);
  return { now, isOvertaken: !isOwn && !isDeepStrictEqual(describeSpec(sent), describeSpec(now.service.Spec)) };
}

function hostCommand(name: string, { replicas, image, action }: ServiceUpdate): string {
  if (replicas === 0) return `docker service scale ${name}=0`;
  return action === 'rollback'
    ? `docker service rollback ${name}`
    : `docker service update ${image ? `--image ${image}` : '<options>'} ${name}`;
}

/** The whole spec as it should be, since Swarm drops whatever it is not sent. */
function mergeSpec(service: Service, request: ServiceUpdate, image: string | undefined): ServiceSpec {
  const { Spec, PreviousSpec } = service;
  const { replicas, action } = request;
  if (action === 'rollback')
    return (
      PreviousSpec ??
      refuse(`Swarm holds no earlier version of ${Spec.Name}.`, 'Set what you want with image or set_env.')
    );
  if (replicas !== undefined && serviceMode(service) !== 'replicated')
    refuse(`${Spec.Name} is a ${serviceMode(service)} service, which has no replica count.`, 'Leave out replicas.');
  const { ContainerSpec: container, ForceUpdate = 0 } = Spec.TaskTemplate;
  const changesEnv = request.set_env?.size || request.unset_env?.length;
  return {
    ...Spec,
    Mode: replicas === undefined ? Spec.Mode : { Replicated: { ...Spec.Mode?.Replicated, Replicas: replicas } },
    TaskTemplate: {
      ...Spec.TaskTemplate,
      ForceUpdate: ForceUpdate + Number(action === 'restart'),
      ContainerSpec: container && {
        ...container,
        Image: image ?? container.Image,
        Env: changesEnv ? mergeEnv(container.Env, request) : container.Env,
      },
    },
  };
}

function describeSpec(spec: ServiceSpec): object {
  const digest = parseImage(imageOf(spec))?.digest;
  return {
    replicas: spec.Mode?.Replicated?.Replicas,
    image: shortImage(imageOf(spec)),
    digest: digest && shortId(digest),
    env: spec.TaskTemplate.ContainerSpec?.Env,
  };
}

/** The image with its digest, so that every node runs the same one. A wrong name is refused before any task stops. */
async function pinImage(
  ctx: Context,
  environment: Environment,
  { Spec }: Service,
  request: ServiceUpdate,
  mayPull: boolean,
): Promise<string | undefined> {
  if (!request.image && !request.pull) return undefined;
  const image = request.image ?? imageOf(Spec).replace(/(:[\w.-]+)@.*/, '$1');
  const reference = requireImage(image);
  const pin = (digest: string | undefined): string => (digest && !reference.digest ? `${image}@${digest}` : image);
  const remote = await new Registries(ctx).lookUp(environment, reference);
  if (!remote.problem) return pin(remote.digest);
  const isLocal = !request.pull && (await inspectImage(ctx, environment, image));
  if (remote.problem === 'missing' && !isLocal)
    refuse(`No registry has ${image}. ${Spec.Name} was not touched.`, 'Check the name and tag.');
  if (!mayPull) return request.image;
  try {
    return pin((await pullImage(ctx, environment, image)).digest);
  } catch (error) {
    if (!isLocal) throw error;
    ctx.note(`Only nodes that already have the image can run it. ${messageOf(error)}`);
    return image;
  }
}

async function send(
  ctx: Context,
  environment: Environment,
  service: Service,
  request: ServiceUpdate,
  image: string | undefined,
  { attachments, copies }: DataPlan,
): Promise<ServiceSpec> {
  const kept = attachments.map(({ mount }) => mount);
  if (request.action === 'rollback') {
    // Swarm's own rollback takes the earlier spec as it is, and stopping the service for a copy has replaced that.
    const isOwn = kept.length + copies.length === 0;
    const query = { ...(isOwn && { rollback: 'previous' }), registryAuthFrom: 'previous-spec' };
    return sendSpec(
      ctx,
      environment,
      service.ID,
      ({ Spec }) => (isOwn ? Spec : withVolumesNamed(mergeSpec(service, request, image), kept)),
      { query },
    );
  }
  const reference = parseImage(image ?? '');
  const headers = reference && (await registryAuth(ctx, environment, reference));
  return sendSpec(ctx, environment, service.ID, (now) => withVolumesNamed(mergeSpec(now, request, image), kept), {
    headers,
  });
}
