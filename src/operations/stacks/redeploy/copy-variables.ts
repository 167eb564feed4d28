// Giving a stack variables that another has, without their values passing through the caller.

import { refuse } from '../../../base/errors.ts';
import { mappingOf, textAt } from '../../../compose/plain.ts';
import { projectOf } from '../../../compose/project.ts';
import { variableValues } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import { concealVariables, readStored, sourceOf } from '../../../portainer/stacks/stored.ts';
import { findStack } from '../find.ts';

/** `from` is a stack, or environment/stack. A name stands for its entry in `services`, or else for the stack's variable. */
export async function variablesFrom(
  ctx: Context,
  from: string | undefined,
  names: readonly string[],
  services: readonly string[] = [],
): Promise<Map<string, string>> {
  if (!from) refuse('copy_env needs from.', 'Name the stack that has the variables, as stack or environment/stack.');
  const slash = from.lastIndexOf('/');
  const { stack } = await findStack(ctx, {
    stack: from.slice(slash + 1),
    environment: from.slice(0, Math.max(slash, 0)) || undefined,
  });
  const source = sourceOf(await readStored(ctx, stack, 0));
  if (source.type === 'kubernetes') refuse('copy_env reads Compose and Swarm stacks.', 'Give the values in set_env.');
  concealVariables(ctx, stack.Name, source);
  const [project, variables] = [projectOf(source), variableValues(source)];
  const copyOf = (name: string): string => {
    const entries = services.flatMap((each) => textAt(mappingOf(project.services.get(each)?.environment), name) ?? []);
    const [value = variables.get(name), other] = new Set(entries);
    if (other !== undefined) refuse(`Those services of ${stack.Name} differ in ${name}.`, 'Make a call for each.');
    return (
      value ??
      refuse(`${stack.Name} has no variable ${name.slice(0, 100)}.`, 'If a service sets it, name that in services.')
    );
  };
  return new Map(names.map((name) => [name, copyOf(name)]));
}
