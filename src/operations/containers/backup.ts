// The backup before a container's image changes, and the restore that goes with an earlier image.

import type { Context } from '../../context.ts';
import type { Container } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import { inspectImage } from '../../portainer/docker/pull.ts';
import { AGENT } from '../../toolkit/lifeline/docker.ts';
import type { Precaution } from '../data/backups/automatic.ts';
import type { RestorePlan } from '../data/backups/restore-plan.ts';
import { containerHoldings } from '../data/backups/subject.ts';
import { planDataUnder } from '../data/backups/with-image.ts';
import type { UpdatePlan } from './update-plan.ts';

export function precautionFor(environment: Environment, { container, role }: UpdatePlan, wish?: boolean): Precaution {
  const holdings = containerHoldings(environment, container);
  // An agent mounts the host's volumes only to browse them.
  return { holdings, services: role === AGENT ? [] : [holdings.subject.name], wish };
}

/** The data as it last was under that image. */
export async function planDataBack(
  ctx: Context,
  environment: Environment,
  container: Container,
  image: string | undefined,
): Promise<RestorePlan> {
  const id = image && (await inspectImage(ctx, environment, image, container))?.Id;
  return planDataUnder(ctx, containerHoldings(environment, container), container.Id, (ran) =>
    id ? ran.id === id : ran.reference === image,
  );
}
