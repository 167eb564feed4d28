import { currentCall, timeLeft } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { typeOf } from '../../model/stacks.ts';
import type { Result } from '../../output/result.ts';
import { placeOf } from '../../portainer/limits/stack-contents.ts';
import { readStored, type Stored, sourceOf } from '../../portainer/stacks/stored.ts';
import { checkStackLimits } from '../../toolkit/limits.ts';
import type { Lock } from '../../toolkit/locks.ts';
import { lock } from '../../toolkit/locks.ts';
import type { WayBack } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import { Authorship, readAtRest } from './authorship.ts';
import type { Located } from './find.ts';
import { type History, stackHistory } from './history/store.ts';
import { runtimeOf } from './runtime/runtimes.ts';

/** A stack that is being changed, as it was when the change began. */
export interface Session extends Stored {
  readonly ctx: Context;
  readonly environment: Environment;
  /** "stack web on local". */
  readonly label: string;
  readonly source: StackSource;
  readonly runtime: ReturnType<typeof runtimeOf>;
  readonly history: History;
  readonly authorship: Authorship;
}

export interface Steps<Plan> {
  plan(session: Session): Plan | Promise<Plan>;
  alsoLocks?(plan: Plan, session: Session): readonly Lock[];
  readonly wayBack?: WayBack;
  preview?(plan: Plan, session: Session): Result | Promise<Result>;
  apply(plan: Plan, session: Session): Promise<Result>;
}

export const stackLabel = (name: string, environment: Environment): string => `stack ${name} on ${environment.Name}`;

export function openSession(ctx: Context, environment: Environment, stored: Stored): Session {
  const { stack } = stored;
  return {
    ...stored,
    ctx,
    environment,
    label: stackLabel(stack.Name, environment),
    history: stackHistory(ctx),
    runtime: runtimeOf(ctx, environment, typeOf(stack), stack),
    source: sourceOf(stored),
    authorship: new Authorship(ctx, environment, stored),
  };
}

/** One write to an existing stack. It waits for a deploy in progress, and for this and other servers' writes. */
export async function changeStack<Plan>(
  ctx: Context,
  { stack, environment }: Located,
  steps: Steps<Plan>,
): Promise<Result> {
  if (!environment)
    refuse(
      `The stack ${stack.Name} is orphaned: its environment was deleted.`,
      'Give it another with stack_control, action migrate.',
    );
  const label = stackLabel(stack.Name, environment);
  const { mayWrite } = currentCall();
  const sessions = new WeakMap<Stored, Session>();
  const open = (stored: Stored): Session => {
    const session = sessions.get(stored) ?? openSession(ctx, environment, stored);
    sessions.set(stored, session);
    return session;
  };
  const { preview } = steps;
  return write<Stored, Plan>(ctx, {
    locks: [lock('stack', stack.Name, environment)],
    alsoLocks: (plan, stored) => steps.alsoLocks?.(plan, open(stored)) ?? [],
    check: 'stack_inspect',
    wayBack: () => steps.wayBack,
    async read() {
      const stored = await (mayWrite ? readAtRest(ctx, environment, stack) : readStored(ctx, stack, timeLeft()));
      if (stored.stack.EndpointId !== environment.Id || stored.stack.Name !== stack.Name)
        refuse(`The ${label} has just been moved or renamed.`, 'Find it with stack_list, and call again.');
      return stored;
    },
    async plan(stored) {
      const session = open(stored);
      if (session.source.type === 'kubernetes') await checkStackLimits(ctx, placeOf(stored.stack), session.source);
      return steps.plan(session);
    },
    preview: preview && ((plan, stored) => preview(plan, open(stored))),
    apply: (plan, stored) => steps.apply(plan, open(stored)),
  });
}
