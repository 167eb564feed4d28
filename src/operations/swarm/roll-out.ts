// // Sending a service its new spec, and seeing what becomes of it.
import { isDeepStrictEqual } from 'node:util';
import { toolError } from '../../base/errors.ts';
import { parseImage } from '../../base/image-reference.ts';
import type { Context } from '../../context.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { registryAuth } from '../../portainer/docker/pull.ts';
import { sendSpec } from '../../portainer/docker/swarm.ts';
import { DEPLOY_LIMIT_MS } from '../../portainer/stacks/deploying.ts';
import type { Watchdog } from '../../toolkit/lifeline/watchdog.ts';
import type { Converged } from '../../toolkit/waiting/services.ts';
import { convergeServices } from '../../toolkit/waiting/services.ts';
import { carry } from '../data/carry.ts';
import type { DataPlan } from '../data/decide.ts';
import { keepingVolumes, withVolumesNamed } from '../data/swarm-volumes.ts';
import type { ServiceUpdate } from './service-spec.ts';
import { describeSpec, mergeSpec } from './service-spec.ts';

export interface Rolled {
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

export async function rollOut(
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
