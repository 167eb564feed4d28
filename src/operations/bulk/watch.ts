// An update ends once all has come up. A new version that crashes a few seconds later must still stop the others.
import pLimit from 'p-limit';
import { poll } from '../../base/call.ts';
import { durableStep } from '../../base/durable.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import { containerVerdict } from '../../health/container.ts';
import { isRunning } from '../../health/service.ts';
import type { Service } from '../../model/docker.ts';
import { COMPOSE_PROJECT, owningStack, SWARM_STACK, serviceOf } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { containerName, inspectContainer, listContainers } from '../../portainer/docker/containers.ts';
import { listServices, nameInStack } from '../../portainer/docker/services.ts';
import { judgeServices } from '../../portainer/docker/swarm.ts';
import { orMissing } from '../../portainer/failure.ts';
import { serviceLog } from '../../toolkit/logs/docker.ts';
import { containerEvidence, describeSettled, logEvidence } from '../../toolkit/waiting/containers.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import type { Update } from './plan.ts';

export const WATCH_MS = 15_000;

/** A container or a Swarm service at one moment. */
interface Sight {
  readonly id: string;
  readonly service: string;
  /** Changes whenever it starts again. */
  readonly runs: readonly string[];
  readonly isUp: boolean;
  readonly isFaulty: boolean;
  describe(): Promise<string>;
}

/** What went wrong, with its evidence. Nothing if all that was well stayed so. */
export function watchUpdate(ctx: Context, environment: Environment, update: Update): Promise<string[]> {
  const { subject, moves, variables } = update;
  return durableStep('watch', async () => {
    const look = await lookerFor(ctx, environment, update);
    const first = new Map((await look()).map((each) => [each.id, each]));
    const isWrong = ({ id, service, runs, isUp, isFaulty }: Sight): boolean => {
      const [was, isMoved] = [first.get(id), moves.some((move) => move.service === service)];
      if (!was || (was.isFaulty && !isMoved)) return false;
      // A variable also reaches what was stopped, and a neighbour may be a job that ends.
      const mustRun = isMoved && (!variables || was.isUp);
      if (!isUp && !was.isUp) return mustRun;
      return isFaulty || (isUp ? was.isUp && was.runs.some((run) => !runs.includes(run)) : mustRun);
    };
    ctx.progress(`watching ${subject.name} on ${environment.Name}`);
    const wrong = (await poll(look, (all) => all.some(isWrong), WATCH_MS)).filter(isWrong);
    return Promise.all(wrong.map((each) => each.describe()));
  });
}

async function lookerFor(ctx: Context, environment: Environment, { subject }: Update): Promise<() => Promise<Sight[]>> {
  const { kind, name } = subject;
  const isMeant = ({ Spec }: Service): boolean =>
    (kind === 'service' ? Spec.Name : Spec.Labels?.[SWARM_STACK]) === name;
  if (kind !== 'container' && (await listServices(ctx, environment)).some(isMeant))
    return async () =>
      (await judgeServices(ctx, environment, isMeant)).map((judged) => {
        const { service, tasks, verdict } = judged;
        return {
          ...{ id: service.ID, service: nameInStack(service), runs: tasks.filter(isRunning).map(({ ID }) => ID) },
          ...{ isUp: verdict.running > 0, isFaulty: verdict.level === 'fault' && verdict.running < verdict.wanted },
          describe: async () =>
            describeService({ ...judged, evidence: await logEvidence(ctx, serviceLog(ctx, environment, service)) }),
        };
      });
  const listed = await listContainers(
    ctx,
    environment,
    kind === 'stack' ? { label: [`${COMPOSE_PROJECT}=${name}`] } : undefined,
  );
  const own = listed.filter((each) => (kind === 'stack' ? owningStack(each.Labels) : containerName(each)) === name);
  return () =>
    pLimit(REQUESTS_AT_ONCE).map(own, async (summary): Promise<Sight> => {
      const label = containerName(summary);
      const known = { id: summary.Id, service: kind === 'stack' ? (serviceOf(summary.Labels) ?? label) : label };
      const container = await orMissing(inspectContainer(ctx, environment, summary));
      if (!container)
        return { ...known, runs: [], isUp: false, isFaulty: true, describe: async () => `${label}: removed` };
      const verdict = containerVerdict(container);
      return {
        ...known,
        runs: [container.State.StartedAt],
        isUp: container.State.Running,
        isFaulty: verdict.level === 'fault',
        describe: async () =>
          describeSettled({
            name: label,
            verdict:
              verdict.level !== 'fault' && container.State.Running ? { ...verdict, state: 'restarted' } : verdict,
            evidence: await containerEvidence(ctx, environment, container),
          }),
      };
    });
}
