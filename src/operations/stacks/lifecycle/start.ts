// Starting a stack, with its data and the images that it ran.

import { byName } from '../../../base/collections.ts';
import { projectOf } from '../../../compose/project.ts';
import { servicesOf } from '../../../compose/services.ts';
import { summaryVerdict } from '../../../health/container.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { STATUS } from '../../../model/stacks.ts';
import { text } from '../../../output/result.ts';
import { isUp, listContainers } from '../../../portainer/docker/containers.ts';
import type { Waves } from '../../../toolkit/control/plan.ts';
import { locksOfWaves, planControl } from '../../../toolkit/control/plan.ts';
import { sendWaves } from '../../../toolkit/control/run.ts';
import type { DataChoice } from '../../data/decide.ts';
import { pinMovedTags } from '../history/pins.ts';
import type { Redeploy, Target } from '../redeploy/plan.ts';
import { planRedeploy } from '../redeploy/plan.ts';
import { redeploy } from '../redeploy/redeploy.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import { outcome, serviceLines } from '../runtime/report.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import type { Session, Steps } from '../session.ts';

type Plan = { readonly before: readonly ServiceState[] } & ({ readonly deploy: Redeploy } | { readonly waves: Waves });

const WHEN_UNWELL = 'See logs, then fix it with stack_update.';

export function startSteps(choice?: DataChoice): Steps<Plan> {
  return {
    async plan(session) {
      const { stack, source, runtime } = session;
      const before = await runtime.observe(source);
      const isWhole =
        stack.Status !== STATUS.stopped && before.every(({ instance, wanted }) => instance || wanted === 0);
      if (isWhole && source.type === 'compose') return { before, waves: await planStarts(session) };
      if (isWhole && before.every(({ running, wanted, level }) => running >= wanted || level === 'idle'))
        return { before, waves: [] };
      const event = { event: 'update', summary: 'started' } as const;
      const target = {
        ...(await withItsImages(session, before)),
        starts: 'only',
        choice,
        verb: 'Started',
        event,
        lines: [],
      } as const;
      return { before, deploy: await planRedeploy(session, target, before) };
    },
    alsoLocks: (plan, { environment }) => ('waves' in plan ? locksOfWaves(environment, plan.waves) : []),
    preview: (plan, { label }) =>
      text([`Would start ${label}, which runs:`, ...serviceLines(plan.before)].join('\n'), {
        notes: 'deploy' in plan ? plan.deploy.data.notes : [],
      }),
    async apply(plan, session) {
      if ('deploy' in plan) return redeploy(plan.deploy, session);
      const { ctx, environment, source, runtime, label } = session;
      const { before, waves } = plan;
      if (waves.length === 0)
        return outcome(ctx, {
          done: `The ${label} is running already`,
          before,
          after: before,
          whenUnwell: WHEN_UNWELL,
        });
      await sendWaves(ctx, environment, waves);
      const untouched = before.filter(
        ({ containerIds }) => !waves.flat().some(({ container }) => containerIds?.includes(container.Id)),
      );
      return outcome(ctx, {
        done: `Started ${label}`,
        after: await runtime.settle(source, untouched),
        whenUnwell: WHEN_UNWELL,
      });
    },
  };
}

/** Swarm gives a new service what its tag means now. A Compose deploy holds the tags instead. */
async function withItsImages(
  { ctx, environment, stack, source, history }: Session,
  before: readonly ServiceState[],
): Promise<Pick<Target, 'source' | 'pins' | 'notes'>> {
  const latest = source.type === 'swarm' ? await history.latest(stack) : undefined;
  return latest ? pinMovedTags(ctx, environment, latest, source, before) : { source, notes: [] };
}

/** Containers that exist are started as they are. A job that has finished runs again only if the whole stack was down. */
async function planStarts({ ctx, environment, stack, source, runtime }: Session): Promise<Waves> {
  const project = new ComposeProject(ctx, environment, stack.Name);
  const all = await listContainers(ctx, environment);
  const own = all.filter((each) => project.holds(each));
  const stopped = await project.stoppedAmong(own);
  const isFinished = (container: ContainerSummary): boolean =>
    summaryVerdict(container).exitCode === 0 && !stopped.some(({ Id }) => Id === container.Id);
  const declared = byName(servicesOf(source));
  const isDropped = ({ Labels }: ContainerSummary): boolean =>
    projectOf(source).unread.length === 0 && !declared.has(composeService(Labels));
  const down = own.filter((each) => !isUp(each) && !isDropped(each) && !(own.some(isUp) && isFinished(each)));
  if (down.length > 0) await runtime.check(source);
  return planControl(ctx, environment, down, all, 'start');
}
