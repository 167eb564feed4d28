// The backup before a service's image changes, and the restore that goes with an earlier image.

import { type Neighbour, neededAmong } from '../../compose/needs.ts';
import type { Context } from '../../context.ts';
import type { Service } from '../../model/docker.ts';
import { SWARM_STACK } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import type { ServiceMount } from '../../model/storage.ts';
import { listContainers } from '../../portainer/docker/containers.ts';
import { listServices, nameInStack } from '../../portainer/docker/services.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import { type Precaution, takePrecaution } from '../data/backups/automatic.ts';
import { type RestorePlan, toStop } from '../data/backups/restore-plan.ts';
import { type Holdings, isOwn } from '../data/backups/subject.ts';
import { onRestoredData, planDataUnder } from '../data/backups/with-image.ts';
import { awaitHealthAgain, settleTasksOf } from '../data/hold.ts';
import { runningMounts } from '../data/swarm-volumes.ts';
import { type Rolled, type Rolling, rollOut } from './roll-out.ts';
import { imageOf, mergeSpec, type SpecChange } from './service-spec.ts';

/** What it mounts, and so do the services of its stack that it needs, such as its database. */
export async function serviceHoldings(ctx: Context, environment: Environment, service: Service): Promise<Holdings> {
  const { Name: name, Labels } = service.Spec;
  const stack = Labels?.[SWARM_STACK];
  const all = stack ? await listServices(ctx, environment) : [];
  const kin = [service, ...all.filter(({ ID, Spec }) => ID !== service.ID && Spec.Labels?.[SWARM_STACK] === stack)];
  const neighbours = kin.map((each): Neighbour => {
    const { Env, Command, Args } = each.Spec.TaskTemplate.ContainerSpec ?? {};
    const settings = [Env?.map((pair) => pair.replace(/^[^=]*/, '')), Command, Args];
    return { name: each.Spec.Name, image: imageOf(each.Spec), hosts: [each.Spec.Name, nameInStack(each)], settings };
  });
  const needed = neededAmong(neighbours, [name]);
  const mounts = new Map<string, ServiceMount[]>();
  for (const each of kin.filter(({ Spec }) => needed.has(Spec.Name)))
    mounts.set(each.Spec.Name, await runningMounts(ctx, environment, each));
  const images = { [name]: { reference: imageOf(service.Spec) } };
  return { environment, subject: { kind: 'service', name }, mounts, images };
}

export async function precautionFor(
  ctx: Context,
  environment: Environment,
  service: Service,
  wish?: boolean,
): Promise<Precaution> {
  const holdings = await serviceHoldings(ctx, environment, service);
  return { holdings, services: [...holdings.mounts.keys()], wish };
}

export async function backUpFirst(ctx: Context, precaution: Precaution): Promise<void> {
  const { environment, subject } = precaution.holdings;
  const paused = await takePrecaution(ctx, precaution, 'undo with data: "restore" goes back to it.');
  await awaitHealthAgain(
    ctx,
    environment,
    paused.filter((each) => !isOwn(subject, each)),
  );
}

/** A restore stops the service by changing its spec, so the new one is sent whole. */
export async function rollOutOnRestored(
  ctx: Context,
  restore: RestorePlan,
  service: Service,
  change: SpecChange,
  rolling: Rolling,
): Promise<Rolled> {
  const { environment } = restore.holdings;
  const stopped = toStop(restore, await listContainers(ctx, environment));
  const whole = { service: change.service, spec: mergeSpec(service, change, rolling.pinned) };
  const rolled = await onRestoredData(ctx, restore, () => rollOut(ctx, environment, service, whole, rolling));
  for (const each of await settleTasksOf(ctx, environment, stopped))
    if (each.service.ID !== service.ID) ctx.note(`Restarted on its restored data: ${describeService(each)}.`);
  return rolled;
}

/** The data as it last was under that image. A tag without a digest stands for any of its builds. */
export async function planDataBack(
  ctx: Context,
  environment: Environment,
  service: Service,
  image: string,
): Promise<RestorePlan> {
  return planDataUnder(
    ctx,
    await serviceHoldings(ctx, environment, service),
    service.ID,
    ({ reference }) => reference === image || reference.startsWith(`${image}@`),
  );
}
