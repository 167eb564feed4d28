import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { STATUS, typeOf } from '../../../model/stacks.ts';
import { type Result, text } from '../../../output/result.ts';
import type { DataChoice } from '../../data/decide.ts';
import { findStack, type StackName } from '../find.ts';
import { outcome, serviceLines } from '../runtime/report.ts';
import type { Restart, ServiceState } from '../runtime/runtime.ts';
import { changeStack, type Steps } from '../session.ts';
import { migrateStack } from './migrate.ts';
import { renameStack } from './rename.ts';
import { startSteps } from './start.ts';
import { stopSteps } from './stop.ts';

export const ACTIONS = ['start', 'stop', 'restart', 'migrate', 'rename'] as const;

export interface Control extends StackName {
  readonly action: (typeof ACTIONS)[number];
  readonly target_environment?: string;
  readonly new_name?: string;
  readonly data?: DataChoice;
}

type Before = readonly ServiceState[];

const WHEN_UNWELL = 'See logs, then fix it with stack_update.';

const KUBERNETES_INSTEAD: Partial<Record<Control['action'], string>> = {
  migrate: 'Deploy its manifest there with stack_deploy.',
  rename: 'Keep the name, or remove it with stack_delete and deploy its manifest under the new one.',
};

export async function controlStack(ctx: Context, args: Control): Promise<Result> {
  const { action, target_environment: target, new_name: name } = args;
  if ((action === 'migrate') !== (target !== undefined))
    refuse('target_environment goes with action migrate, which needs it.', 'Give both or neither.');
  if ((action === 'rename') !== (name !== undefined))
    refuse('new_name goes with action rename, which needs it.', 'Give both or neither.');
  const located = await findStack(ctx, args);
  if (action !== 'restart' && typeOf(located.stack) === 'kubernetes')
    refuse(
      `Portainer cannot ${action} a Kubernetes stack.`,
      KUBERNETES_INSTEAD[action] ?? 'Scale its workloads with k8s_control.',
    );
  if (action === 'migrate') return migrateStack(ctx, located, target ?? '', args.data);
  if (action === 'rename') return renameStack(ctx, located, name ?? '', args.data);
  if (action === 'start') return changeStack(ctx, located, startSteps(args.data));
  if (action === 'stop') return changeStack(ctx, located, stopSteps(args.data));
  return changeStack(ctx, located, restartSteps(args.data));
}

const restartSteps = (choice?: DataChoice): Steps<Restart & { readonly before: Before }> => ({
  async plan({ stack, source, runtime, label }) {
    if (stack.Status === STATUS.stopped) refuse(`The ${label} is stopped.`, 'Use action start.');
    const before = await runtime.observe(source);
    if (!before.some(({ instance }) => instance))
      refuse(`Nothing of the ${label} exists to restart.`, 'Deploy it again with stack_update.');
    return { ...(await runtime.planRestart(source, choice)), before };
  },
  alsoLocks: ({ locks = [] }) => locks,
  preview: ({ before }, { label }) => text([`Would restart ${label}, which runs:`, ...serviceLines(before)].join('\n')),
  async apply({ run }, { ctx, source, runtime, label }) {
    const { after, others } = (await run()) ?? { after: await runtime.settle(source, []), others: [] };
    return outcome(ctx, { done: `Restarted ${label}`, after, others, whenUnwell: WHEN_UNWELL });
  },
});
