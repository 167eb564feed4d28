// stack_deploy with `from`.

import { refuse } from '../../../base/errors.ts';
import type { Context } from '../../../context.ts';
import { isFromGit, typeOf } from '../../../model/stacks.ts';
import type { Result } from '../../../output/result.ts';
import { environmentById, resolveEnvironment } from '../../../toolkit/environments.ts';
import { newStackName } from '../find.ts';
import type { From } from '../lifecycle/deploy.ts';
import { refuseSeveralSources } from '../lifecycle/deploy.ts';
import { copyStack } from './copy.ts';
import { findOrigin } from './origin.ts';
import { takeOver } from './take-over.ts';

export async function deployFrom(ctx: Context, given: From): Promise<Result> {
  const args = { ...given, stack: newStackName(given.stack) };
  refuseSeveralSources(args);
  const origin = await findOrigin(ctx, args.from, args.environment);
  const isStack = 'stack' in origin;
  const type = isStack ? typeOf(origin.stack) : origin.kind === 'swarm' ? 'swarm' : 'compose';
  const stray = [
    ...(['reference', 'file_path', 'git_username'] as const),
    ...(isStack && isFromGit(origin.stack) ? [] : (['git_token', 'auto_update'] as const)),
    ...(type === 'kubernetes' ? [] : (['namespace'] as const)),
    ...(args.type === type ? [] : (['type'] as const)),
  ].find((name) => args[name]);
  if (stray) refuse(`${stray} does not go with from, which makes a ${type} stack like ${args.from}.`, 'Leave it out.');
  const home =
    origin.environment ??
    refuse(
      `The stack ${args.from} is orphaned: its environment was deleted.`,
      'Give it another with stack_control, action migrate.',
    );
  const environment = await resolveEnvironment(
    ctx,
    args.environment ?? environmentById(home.Id),
    type === 'kubernetes' ? type : 'docker',
  );
  if (isStack) return copyStack(ctx, origin.stack, home, environment, args);
  if (environment.Id !== home.Id && origin.kind !== 'swarm')
    refuse(
      `${origin.name} runs on ${home.Name}, and can be taken over only there.`,
      `Call again with environment ${home.Name}. Then move the stack by stack_control, action migrate.`,
    );
  return takeOver(ctx, origin, args);
}
