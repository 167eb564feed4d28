// The stack_update that does to a stack's container what container_update was asked to do.

import { parseMemory } from '../../base/sizes.ts';
import { remedyEdits } from '../../compose/remedy-edits.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import type { Stack } from '../../model/stacks.ts';
import { readStored, sourceOf } from '../../portainer/stacks/stored.ts';
import { maskFile } from '../../secrets/file.ts';
import type { ContainerUpdate } from './update-plan.ts';

export async function stackUpdateAdvice(
  ctx: Context,
  environment: Environment,
  stack: Stack,
  service: string,
  request: ContainerUpdate,
): Promise<string> {
  const { image, pull, backup, set_env, unset_env, memory, cpus, restart_policy, add_networks, remove_networks } =
    request;
  const byHand = `Use stack_update with stack ${stack.Name}, and edits for the service ${service}.`;
  const { add_ports, remove_ports, add_mounts, log_limit } = request;
  if ([add_networks, remove_networks, add_ports, remove_ports, add_mounts, log_limit].some((each) => each?.length))
    return byHand;
  const lines = Object.entries({
    mem_limit: memory && (parseMemory(memory) ? memory.replaceAll(' ', '') : '0'),
    cpus,
    restart: restart_policy && JSON.stringify(restart_policy),
  }).flatMap(([key, value]) => (value === undefined ? [] : { kind: 'set' as const, key, value: String(value) }));
  const source = sourceOf(await readStored(ctx, stack, 0));
  if (source.isFileFixed && (image || lines.length > 0))
    return `Change the service ${service} in git, then call stack_update with stack ${stack.Name}.`;
  const [line, another] = lines;
  const file = maskFile(source.file, ctx.policy());
  // Compose refuses a limit that is also given under deploy, and two edits of one place would clash.
  const isPlain = source.type === 'compose' && !another && (restart_policy || !/\blimits:/.test(file));
  const edits = line && isPlain ? remedyEdits(file, [service], line) : undefined;
  if (line && !edits) return byHand;
  const variables = [set_env?.size && 'set_env', unset_env?.length && 'unset_env'].filter(Boolean);
  const call = {
    ...{ stack: stack.Name, environment: environment.Name },
    services: pull || variables.length > 0 ? [service] : undefined,
    ...{ images: image && [`${service}=${image}`], edits, pull, backup },
  };
  return `Use stack_update ${JSON.stringify(call)}${variables.length > 0 ? `, with the same ${variables.join(' and ')}` : ''}.`;
}
