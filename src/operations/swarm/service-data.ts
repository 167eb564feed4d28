// The rule for data, applied to one Swarm service.

import type { Attachment } from '../../compose/keep-storage.ts';
import type { Context } from '../../context.ts';
import { limitsIn } from '../../health/service.ts';
import type { Service, ServiceSpec } from '../../model/docker.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Storage } from '../../model/storage.ts';
import { isAnonymous, isSystemPath } from '../../model/storage.ts';
import type { Move } from '../data/continuity.ts';
import type { DataChoice, DataPlan } from '../data/decide.ts';
import { decideData, NO_DATA } from '../data/decide.ts';
import { runningMounts, sortForSwarm, specMounts } from '../data/swarm-volumes.ts';

interface Change {
  readonly replicas?: number;
  readonly pull?: boolean;
  readonly data?: DataChoice;
}

/** `left` is the storage that the service leaves. */
export async function planServiceData(
  ctx: Context,
  environment: Environment,
  service: Service,
  next: ServiceSpec,
  { replicas, pull, data: choice }: Change,
): Promise<DataPlan & { left: readonly Storage[] }> {
  const { Spec } = service;
  const template = ({ TaskTemplate }: ServiceSpec): string =>
    JSON.stringify([TaskTemplate.ContainerSpec, TaskTemplate.ForceUpdate ?? 0, limitsIn(TaskTemplate)]);
  const removesTasks = replicas !== undefined && replicas < (Spec.Mode?.Replicated?.Replicas ?? 0);
  if (!pull && !removesTasks && template(next) === template(Spec)) return { ...NO_DATA, left: [] };
  const [had, has] = [specMounts(Spec), specMounts(next)];
  const [anonymous, moves]: [Attachment[], Move[]] = [[], []];
  for (const mount of (await runningMounts(ctx, environment, service)).filter((each) => !isSystemPath(each))) {
    const [was, will] = [had, has].map((mounts) => mounts.find(({ path }) => path === mount.path));
    const move = { service: Spec.Name, from: mount, isForReading: mount.isReadOnly };
    if (will?.name && will.name !== was?.name && will.name !== mount.name)
      moves.push({ ...move, to: { kind: will.kind, name: will.name, node: mount.node } });
    else if (!will?.name && isAnonymous(mount)) anonymous.push({ service: Spec.Name, mount });
    else if (!will?.name && was && !mount.isReadOnly) moves.push({ ...move, to: 'unnamed' });
  }
  // Several replicas must not come to share the one volume.
  const sorted = await sortForSwarm(ctx, environment, anonymous, () => (next.Mode?.Replicated?.Replicas ?? 1) <= 1);
  return { ...(await decideData(ctx, { environment, choice, moves, ...sorted })), left: moves.map(({ from }) => from) };
}
