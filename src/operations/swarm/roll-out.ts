// Sending a service its new spec, and seeing what becomes of it.
import { isDeepStrictEqual } from 'node:util';
import { toolError } from '../../base/errors.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import { limitsIn } from '../../health/service.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { concealEnv } from '../../portainer/docker/containers.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { registryAuth } from '../../portainer/docker/pull.ts';
import { sendSpec } from '../../portainer/docker/swarm.ts';
import { route } from '../../portainer/route.ts';
import { DEPLOY_LIMIT_MS } from '../../portainer/stacks/deploying.ts';
import { type Cut, guardService, serviceLifeline } from '../../toolkit/lifeline/docker.ts';
import type { Watchdog } from '../../toolkit/lifeline/watchdog.ts';
import type { Converged } from '../../toolkit/waiting/services.ts';
import { convergeServices } from '../../toolkit/waiting/services.ts';
import { carry } from '../data/carry.ts';
import type { DataPlan } from '../data/decide.ts';
import { keepingVolumes, withVolumesNamed } from '../data/swarm-volumes.ts';
import { planServiceData } from './service-data.ts';
import { changesFiles } from './service-files.ts';
import type { SpecChange } from './service-spec.ts';
import { describeSpec, mergeSpec } from './service-spec.ts';
import { watchingServices } from './watch-services.ts';

export interface Rolled {
  readonly now: Converged;
  readonly isSame?: boolean;
  readonly isPutBack?: boolean;
  readonly isOvertaken?: boolean;
}

export interface RollOutPlan {
  readonly spec: ServiceSpec;
  readonly data: DataPlan & { readonly left: readonly Storage[] };
  /** Our own connection goes through it. */
  readonly isLifeline: boolean;
}

export interface Rolling extends RollOutPlan {
  readonly pinned?: string;
  /** By default, the wait ends in time for the answer. */
  readonly limitMs?: number;
}

export async function readService(ctx: Context, environment: Environment, id: string): Promise<Service> {
  const service = await docker(ctx, environment).get<Service>(route`/services/${id}`);
  concealEnv(ctx, service.Spec.Name, service.Spec.TaskTemplate.ContainerSpec);
  return service;
}

export const changesTasks = (change: SpecChange): boolean =>
  Boolean(
    change.spec || change.image || change.pull || change.set_env?.size || change.unset_env?.length || change.edit,
  ) ||
  changesFiles(change) ||
  (change.memory ?? change.cpus) !== undefined;

/** Refuses a change that would cut our connection or leave data behind. */
export async function planRollOut(
  ctx: Context,
  environment: Environment,
  service: Service,
  change: SpecChange,
): Promise<RollOutPlan> {
  const isCut = changesTasks(change) || change.replicas === 0 || change.action === 'rollback';
  const lifeline = isCut ? await serviceLifeline(ctx, environment, service) : undefined;
  const spec = mergeSpec(service, change, change.image);
  const guard = (cut: Cut): Promise<void> =>
    guardService(ctx, environment, service, cut, hostCommand(service.Spec.Name, change));
  if (lifeline && (change.replicas === 0 || !lifeline.role)) await guard(change.replicas === 0 ? 'stop' : 'recreate');
  const data = await planServiceData(ctx, environment, service, spec, change);
  if (lifeline && data.copies.length > 0) await guard('stop');
  return { spec, data, isLifeline: lifeline !== undefined };
}

function hostCommand(name: string, { replicas, image, action }: SpecChange): string {
  if (replicas === 0) return `docker service scale ${name}=0`;
  return action === 'rollback'
    ? `docker service rollback ${name}`
    : `docker service update ${image ? `--image ${image}` : '<options>'} ${name}`;
}

export function rollOut(
  ctx: Context,
  environment: Environment,
  service: Service,
  change: SpecChange,
  rolling: Rolling,
): Promise<Rolled> {
  // Sending the same spec would still replace the one that a rollback returns to.
  const isSame = !change.action && !change.spec && isSameSpec(service.Spec, mergeSpec(service, change, rolling.pinned));
  const work = (watchdog?: Watchdog): Promise<Rolled> =>
    roll(ctx, environment, service, change, { ...rolling, isSame, watchdog });
  return rolling.isLifeline && !isSame ? watchingServices(ctx, environment, [service], work) : work();
}

const isSameSpec = (one: ServiceSpec, other: ServiceSpec): boolean => isDeepStrictEqual(factsOf(one), factsOf(other));

/** What we can change, exactly: a description rounds limits. */
function factsOf(spec: ServiceSpec): unknown {
  const env = spec.TaskTemplate.ContainerSpec?.Env?.toSorted() ?? [];
  return [{ ...describeSpec(spec), env }, limitsIn(spec.TaskTemplate)];
}

async function roll(
  ctx: Context,
  environment: Environment,
  service: Service,
  request: SpecChange,
  { pinned, data, limitMs, isSame, watchdog }: Rolling & { isSame: boolean; watchdog?: Watchdog },
): Promise<Rolled> {
  const { Name } = service.Spec;
  const converge = async (isRollback: boolean): Promise<Converged> =>
    (
      await convergeServices(ctx, environment, ({ ID }) => ID === service.ID, {
        isRollback,
        isUntouched: isSame,
        limitMs: limitMs ?? (watchdog && DEPLOY_LIMIT_MS),
      })
    )[0] ?? toolError(`Someone else has removed ${Name} meanwhile.`, 'See docker_list with kind "services".');
  if (isSame) return { now: await converge(true), isSame };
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
  return { now, isOvertaken: !isOwn && !isSameSpec(sent, now.service.Spec) };
}

async function send(
  ctx: Context,
  environment: Environment,
  service: Service,
  request: SpecChange,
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
  const reference = parseImage(image ?? request.spec?.TaskTemplate.ContainerSpec?.Image ?? '');
  const headers = reference && (await registryAuth(ctx, environment, reference));
  return sendSpec(ctx, environment, service.ID, (now) => withVolumesNamed(mergeSpec(now, request, image), kept), {
    headers,
  });
}
