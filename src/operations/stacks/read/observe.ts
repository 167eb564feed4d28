import { within } from '../../../base/call.ts';
import { messageOf, ToolError } from '../../../base/errors.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Context } from '../../../context.ts';
import type { Located } from '../find.ts';
import type { ServiceState } from '../runtime/runtime.ts';
import { runtimeOf } from '../runtime/runtimes.ts';

/** Leaves the rest of the call's time for an environment that is slow to answer. */
export const TIME_FOR_SERVICES_MS = 12_000;

/** What runs of a stack. Undefined for an orphan, and with a note when its environment does not answer in time. */
export async function observeServices(
  ctx: Context,
  { stack, environment }: Located,
  source: StackSource,
): Promise<ServiceState[] | undefined> {
  if (!environment) return undefined;
  try {
    return await within(TIME_FOR_SERVICES_MS, () => runtimeOf(ctx, environment, source.type, stack).observe(source));
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    return void ctx.note(`The services of ${stack.Name} on ${environment.Name} are unknown: ${messageOf(error)}`);
  }
}
