import { refuse, toolError } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { isFromGit, STATUS, typeOf } from '../../../model/stacks.ts';
import { some } from '../../../output/format.ts';
import { type Result, text } from '../../../output/result.ts';
import { blockingFailure, isSwarmTaskFailure, setRunning } from '../../../portainer/stacks/requests.ts';
import { guardStack } from '../../../toolkit/lifeline/docker.ts';
import { findStack, type StackName } from '../find.ts';
import { AS_FOUND, keep } from '../history/revisions.ts';
import { redeploy } from '../redeploy/redeploy.ts';
import { planUpdate } from '../redeploy/update.ts';
import { outcome, serviceLines } from '../runtime/report.ts';
import type { Restart, ServiceState } from '../runtime/runtime.ts';
import { changeStack, type Session, type Steps } from '../session.ts';
import { migrateStack } from './migrate.ts';
import { awaitRemoval, volumesOf } from './remains.ts';

export const ACTIONS = ['start', 'stop', 'restart', 'migrate'] as const;

export interface Control extends StackName {
  readonly action: (typeof ACTIONS)[number];
  readonly target_environment?: string;
}

type Before = readonly ServiceState[];

const WHEN_UNWELL = 'See logs, then fix it with stack_update.';

export async function controlStack(ctx: Context, args: Control): Promise<Result> {
  const { action, target_environment: target } = args;
  if ((action === 'migrate') !== (target !== undefined))
    refuse('target_environment goes with action migrate, which needs it.', 'Give both or neither.');
  const located = await findStack(ctx, args);
  if (action !== 'restart' && typeOf(located.stack) === 'kubernetes')
    refuse(
      `Portainer cannot ${action} a Kubernetes stack.`,
      action === 'migrate' ? 'Deploy its manifest there with stack_deploy.' : 'Scale its workloads with k8s_control.',
    );
  if (action === 'migrate') return migrateStack(ctx, located, target ?? '');
  if (action === 'restart') return changeStack(ctx, located, RESTART);
  const steps: Steps<Before> = {
    plan: (session) => plan(session, action),
    preview: async (before, session) =>
      text([`Would ${action} ${session.label}, which runs:`, ...serviceLines(before)].join('\n'), {
        notes: action === 'stop' ? await stopNotes(session) : [],
      }),
    apply: { start, stop }[action],
  };
  return changeStack(ctx, located, steps);
}

async function plan({ ctx, environment, stack, source, runtime }: Session, action: string): Promise<Before> {
  if (action === 'stop') await guardStack(ctx, environment, stack.Name, 'stop');
  if (action === 'start') await runtime.check(source);

  return runtime.observe(source);
}

async function start(before: Before, session: Session): Promise<Result> {
  const { ctx, environment, stack, source, runtime, label } = session;
  const isRunning =
    before.some(({ running }) => running > 0) && before.every(({ running, wanted }) => running >= wanted);
  if (isRunning)
    return outcome(ctx, { done: `The ${label} is running already`, before, after: before, whenUnwell: WHEN_UNWELL });
  if (stack.Status !== STATUS.stopped) {
    // Portainer starts only what it stopped itself. A redeploy starts the rest and leaves alone what runs.
    if (!isFromGit(stack))
      return redeploy({ ...(await planUpdate(session, { start: true })), verb: 'Started' }, session);
    await guardStack(ctx, environment, stack.Name, 'recreate');
    await setRunning(ctx, stack, 'stop');
  }
  const failure = await blockingFailure(setRunning(ctx, stack, 'start'));
  if (failure && !isSwarmTaskFailure(failure))
    toolError(
      `The ${label} did not start: ${failure}\n`,
      'Remove the cause, or change it with stack_update and start: true.',
    );
  return outcome(ctx, {
    done: `Started ${label}`,
    before,
    after: await runtime.settle(source, []),
    whenUnwell: WHEN_UNWELL,
  });
}

async function stop(before: Before, session: Session): Promise<Result> {
  const { ctx, stack, history, label } = session;
  if (stack.Status === STATUS.stopped) return text(`The ${label} is stopped already.`);
  await keep(history, session, before, AS_FOUND);
  const notes = await stopNotes(session);
  await setRunning(ctx, stack, 'stop');
  const left = await awaitRemoval(session);
  if (left.length > 0)
    toolError(`Portainer stopped the ${label}, but ${some(left)} still exist.`, 'See stack_inspect.');
  return text([`Stopped ${label}.`, ...serviceLines([], before)].join('\n'), { notes });
}

async function stopNotes(session: Session): Promise<(string | false)[]> {
  const { anonymous } = await volumesOf(session);
  return [
    `Portainer removes a stopped stack's ${session.source.type === 'swarm' ? 'services' : 'containers'}; its file, variables and named volumes stay.`,
    anonymous.length > 0 &&
      `Its anonymous volumes stay too, but a start makes new, empty ones: ${some(anonymous)}. container_control stops containers without removing them.`,
  ];
}

const RESTART: Steps<Restart & { readonly before: Before }> = {
  async plan({ stack, source, runtime, label }) {
    if (stack.Status === STATUS.stopped) refuse(`The ${label} is stopped.`, 'Use action start.');
    const before = await runtime.observe(source);
    if (!before.some(({ instance }) => instance))
      refuse(`Nothing of the ${label} exists to restart.`, 'Deploy it again with stack_update.');
    return { ...(await runtime.planRestart(source)), before };
  },
  alsoLocks: ({ locks = [] }) => locks,
  preview: ({ before }, { label }) => text([`Would restart ${label}, which runs:`, ...serviceLines(before)].join('\n')),
  async apply({ run }, { ctx, source, runtime, label }) {
    const { after, others } = (await run()) ?? { after: await runtime.settle(source, []), others: [] };
    return outcome(ctx, { done: `Restarted ${label}`, after, others, whenUnwell: WHEN_UNWELL });
  },
};
