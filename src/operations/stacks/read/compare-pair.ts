// Finding the two stacks of a comparison.

import { refuse } from '../../../base/errors.ts';
import { isSameName } from '../../../base/names.ts';
import type { Both } from '../../../compose/compare.ts';
import type { Context } from '../../../context.ts';
import { knownEnvironments } from '../../../portainer/environments.ts';
import { takeOverCall } from '../../../toolkit/take-over-call.ts';
import type { Located, StackName } from '../find.ts';
import { findProjects, hasStackNamed, pickStack, stacksIn } from '../find.ts';

export interface Comparison extends StackName {
  /** A stack, `environment/stack`, or an environment that has a stack of the same name. */
  readonly against: string;
}

export async function findPair(ctx: Context, args: Comparison): Promise<Both<Located>> {
  const [own, all] = await Promise.all([stacksIn(ctx, args.environment), stacksIn(ctx, undefined)]);
  const other = await meaningOf(ctx, args.against.trim(), all);
  const pool = other.environment === undefined ? all : await stacksIn(ctx, other.environment);
  const without = (stacks: readonly Located[], left: readonly Located[]): Located[] =>
    stacks.filter(({ stack }) => !left.some((each) => each.stack.Id === stack.Id));
  // Of two stacks with one name, `against` takes one, which leaves no doubt about the other.
  const rest = without(
    own,
    pool.filter((each) => hasStackNamed([each], other.stack ?? args.stack)),
  );
  const first = await pickManaged(ctx, hasStackNamed(rest, args.stack) ? rest : own, args);
  const name = other.stack ?? first.stack.Name;
  const others = without(pool, [first]);
  const second = await pickManaged(ctx, hasStackNamed(others, name) ? others : pool, { ...other, stack: name });
  if (first.stack.Id === second.stack.Id)
    refuse(
      `against names ${first.stack.Name} itself.`,
      'Name another stack from stack_list, as name or environment/name.',
    );
  return [first, second];
}

async function meaningOf(ctx: Context, against: string, all: readonly Located[]): Promise<Partial<StackName>> {
  if (hasStackNamed(all, against)) return { stack: against };
  if ((await knownEnvironments(ctx)).some(({ Name }) => isSameName(Name, against))) return { environment: against };
  const [, environment, stack = against] = /^(.+)\/(.+)$/.exec(against) ?? [];
  return { environment: environment?.trim(), stack: stack.trim() };
}

async function pickManaged(ctx: Context, stacks: readonly Located[], wanted: StackName): Promise<Located> {
  if (hasStackNamed(stacks, wanted.stack)) return pickStack(stacks, wanted.stack);
  const [project] = await findProjects(ctx, wanted);
  if (project)
    refuse(
      `${project.name} on ${project.environment.Name} was started outside Portainer, which has no file to compare.`,
      `Take it over first: ${takeOverCall(project.name, project.environment)}.`,
    );
  return pickStack(stacks, wanted.stack);
}
